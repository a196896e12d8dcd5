//! Where a command reads from: options, resolved once into files or a broker.

mod access;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use unrouted_broker::{Broker, Progress};
use unrouted_core::{Name, Snapshot};

pub(crate) use access::Access;

use crate::config::Config;
use crate::files;

#[derive(clap::Args)]
#[command(next_help_heading = "Where to read from")]
pub(crate) struct SourceOptions {
    /// A file, a folder, or - for stdin: snapshots, exports, listings, table dumps. Nothing is contacted
    #[arg(long, env = "UNROUTED_FROM", value_name = "PATH")]
    from: Vec<PathBuf>,
    /// A connection of the config file
    #[arg(long, env = "UNROUTED_CONNECTION", value_name = "NAME")]
    connection: Option<String>,
    /// The config file [default: ~/.config/unrouted/config.toml]
    #[arg(long, env = "UNROUTED_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// One vhost
    #[arg(long, env = "UNROUTED_VHOST", value_name = "NAME")]
    vhost: Option<String>,
    /// How long to wait for any one answer
    #[arg(long, env = "UNROUTED_TIMEOUT", value_name = "DURATION", default_value = "60s", value_parser = duration)]
    timeout: Duration,
    #[command(flatten)]
    access: Access,
}

/// `90s`, `2m`, or a bare number of seconds.
pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    let duration = text
        .parse()
        .map(Duration::from_secs)
        .or_else(|_| humantime::parse_duration(text))
        .map_err(|error| error.to_string())?;
    let is_sane = !duration.is_zero() && duration <= Duration::from_secs(30 * 24 * 3600);
    is_sane.then_some(duration).ok_or_else(|| "it must be more than zero and at most 30 days".into())
}

pub(crate) enum Origin {
    Files(Vec<PathBuf>),
    Live(Box<Broker>),
}

pub(crate) struct Source {
    pub(crate) origin: Origin,
    pub(crate) vhost: Option<Name>,
    pub(crate) config: Config,
}

impl SourceOptions {
    pub(crate) fn resolve(self) -> Result<Source> {
        let config = Config::load(self.config.as_deref())?;
        let origin = if self.from.is_empty() {
            let connection = self.connection.map(|name| config.connection(&name).cloned()).transpose()?;
            Origin::Live(Box::new(self.access.or(connection.unwrap_or_default()).broker(self.timeout)?))
        } else {
            Origin::Files(self.from)
        };
        Ok(Source { origin, vhost: self.vhost.map(Name::from), config })
    }
}

impl Source {
    /// The chosen vhost, or all of them.
    pub(crate) async fn snapshot(&self) -> Result<Snapshot> {
        self.read(self.vhost.as_ref()).await
    }

    pub(crate) async fn every_vhost(&self) -> Result<Snapshot> {
        self.read(None).await
    }

    /// The vhost of a command that works on one.
    pub(crate) fn chosen_vhost(&self, snapshot: &Snapshot) -> Name {
        self.vhost.clone().unwrap_or_else(|| snapshot.default_vhost())
    }

    /// Stdin can be read only once.
    pub(crate) fn leave_stdin_to(&self, other: &Path) -> Result<()> {
        let is_taken = matches!(&self.origin, Origin::Files(paths) if paths.iter().any(|path| path == other));
        ensure!(!(is_taken && other == Path::new("-")), "--from and --batch cannot both read stdin");
        Ok(())
    }

    async fn read(&self, only: Option<&Name>) -> Result<Snapshot> {
        match &self.origin {
            Origin::Files(paths) => {
                let mut snapshot = files::import(paths, self.vhost.as_ref())?;
                only.map(|vhost| snapshot.keep_only(vhost)).transpose()?;
                Ok(snapshot)
            }
            Origin::Live(broker) => {
                // Draws on stderr, and only if that is a terminal.
                let bar = ProgressBar::no_length()
                    .with_style(ProgressStyle::with_template("{spinner} {msg} {wide_bar} {percent:>3}%")?);
                bar.set_message("connecting");
                bar.enable_steady_tick(Duration::from_millis(120));
                let show = |progress: Progress| {
                    bar.set_message(progress.doing);
                    bar.set_length(progress.total);
                    bar.set_position(progress.done);
                };
                let snapshot = broker.snapshot(only, &show).await;
                bar.finish_and_clear();
                Ok(snapshot?)
            }
        }
    }

    /// Whether this is a live broker whose routing tables are out of reach.
    pub(crate) fn lacks_node_access(&self) -> bool {
        matches!(&self.origin, Origin::Live(broker) if broker.node.is_none())
    }
}
