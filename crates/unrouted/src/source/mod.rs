//! Where a command reads from: options, resolved once into files or a broker.

mod access;
mod choice;
mod rabbitmqadmin;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use unrouted_broker::Broker;
use unrouted_broker::gate::{Action, Author, Gate, Guard, Mode};
use unrouted_broker::journal::Journal;
use unrouted_core::phrase::list;
use unrouted_core::{Name, Snapshot};

pub(crate) use access::Access;
use choice::{Choices, Chosen};

use crate::config::Config;
use crate::files;
use crate::render::{self, progress::Bar};

#[derive(clap::Args)]
#[command(next_help_heading = "Where to read from")]
pub(crate) struct SourceOptions {
    #[command(flatten)]
    choices: Choices,
    /// The journal of writes [default: the config file's, or ~/.local/share/unrouted/journal.sqlite]
    #[arg(long, env = "UNROUTED_JOURNAL", value_name = "FILE")]
    journal: Option<PathBuf>,
    #[command(flatten)]
    side: SideOptions,
}

/// What a source needs besides its address.
#[derive(Clone, clap::Args)]
pub(crate) struct SideOptions {
    /// The config file [default: ~/.config/unrouted/config.toml]
    #[arg(long, env = "UNROUTED_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// One vhost
    #[arg(long, env = "UNROUTED_VHOST", value_name = "NAME")]
    vhost: Option<String>,
    /// How long to wait for any one answer
    #[arg(long, env = "UNROUTED_TIMEOUT", value_name = "DURATION", default_value = "60s", value_parser = duration)]
    timeout: Duration,
}

#[derive(Clone, Default, clap::Args)]
pub(crate) struct AuthorOptions {
    /// Why, for the journal. Needed to remove or repair, and for any write in a guarded environment
    #[arg(long, env = "UNROUTED_REASON", value_name = "TEXT")]
    reason: Option<String>,
    /// Who, for the journal [default: your login name]
    #[arg(long, env = "UNROUTED_ACTOR", value_name = "NAME")]
    actor: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct HistoryOption {
    /// The history that `watch` keeps [default: the connection's, or one for each broker in ~/.local/share/unrouted]
    #[arg(long, env = "UNROUTED_HISTORY", value_name = "FILE")]
    history: Option<PathBuf>,
}

impl HistoryOption {
    pub(crate) fn is_given(&self) -> bool {
        self.history.is_some()
    }

    pub(crate) fn path(&self, source: &Source) -> Result<PathBuf> {
        if let Some(path) = self.history.as_ref().or(source.access.history.as_ref()) {
            return Ok(path.clone());
        }
        let broker = source
            .connection
            .clone()
            .unwrap_or(source.access.fingerprint()?);
        let name = format!(
            "history-{}.sqlite",
            broker.replace(|c: char| !c.is_alphanumeric() && c != '.', "-")
        );
        crate::config::data_file(&name)
            .context("there is no home folder for the history; give --history")
    }
}

/// `90s`, `2m`, or a bare number of seconds.
pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    let duration = text
        .parse()
        .map(Duration::from_secs)
        .or_else(|_| humantime::parse_duration(text))
        .map_err(|error| error.to_string())?;
    let is_sane = !duration.is_zero() && duration <= Duration::from_secs(30 * 24 * 3600);
    is_sane
        .then_some(duration)
        .ok_or_else(|| "it must be more than zero and at most 30 days".into())
}

pub(crate) enum Origin {
    Files(Vec<PathBuf>),
    Live(Box<Broker>),
}

pub(crate) struct Source {
    pub(crate) origin: Origin,
    pub(crate) vhost: Option<Name>,
    /// For the commands that work on one. Unlike `vhost`, it never narrows a check.
    usual_vhost: Option<Name>,
    pub(crate) config: Config,
    access: Access,
    connection: Option<String>,
    /// The connection that `UNROUTED_CONNECTION` names, if flags have replaced it.
    unused_connection: Option<String>,
    journal: Option<PathBuf>,
}

impl SideOptions {
    pub(crate) fn vhost(&self) -> Option<Name> {
        self.vhost.as_deref().map(Name::from)
    }

    /// A path, or `@CONNECTION`.
    pub(crate) fn resolve(&self, side: &Path) -> Result<Source> {
        let config = Config::load(self.config.as_deref())?;
        let chosen = match side.to_str().and_then(|side| side.strip_prefix('@')) {
            Some(connection) => Chosen::connection(connection, &config)?,
            None => Chosen {
                files: vec![side.to_owned()],
                ..Chosen::default()
            },
        };
        self.source(chosen, config, open)
    }

    fn source(&self, chosen: Chosen, config: Config, open: Opener) -> Result<Source> {
        if !chosen.unused.is_empty() {
            let variables = list(&chosen.unused);
            render::remark(
                "note",
                format_args!(
                    "not using {variables}, because a flag or a connection names the broker"
                ),
            );
        }
        let origin = if chosen.files.is_empty() {
            open(&chosen.access, self.timeout)?
        } else {
            Origin::Files(chosen.files)
        };
        Ok(Source {
            origin,
            vhost: self.vhost(),
            usual_vhost: chosen.usual_vhost,
            config,
            access: chosen.access,
            connection: chosen.connection,
            unused_connection: chosen.unused_connection,
            journal: None,
        })
    }
}

type Opener = fn(&Access, Duration) -> Result<Origin>;

fn open(access: &Access, timeout: Duration) -> Result<Origin> {
    Ok(Origin::Live(Box::new(access.broker(timeout)?)))
}

impl SourceOptions {
    pub(crate) fn resolve(self) -> Result<Source> {
        self.resolve_with(open)
    }

    /// For a command that only wants to know which broker is meant, and so needs none of its secrets.
    pub(crate) fn resolve_unopened(self) -> Result<Source> {
        self.resolve_with(|_, _| Ok(Origin::Files(Vec::new())))
    }

    fn resolve_with(self, open: Opener) -> Result<Source> {
        let config = Config::load(self.side.config.as_deref())?;
        let chosen = self.choices.choose(&config)?;
        Ok(Source {
            journal: self.journal,
            ..self.side.source(chosen, config, open)?
        })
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
        self.vhost
            .clone()
            .or(self.usual_vhost.clone())
            .unwrap_or_else(|| snapshot.default_vhost())
    }

    /// As chosen, or the AMQP URI's.
    pub(crate) fn named_vhost(&self) -> Option<Name> {
        let of_uri = || Some(self.broker("").ok()?.amqp.as_ref()?.vhost());
        self.vhost
            .clone()
            .or_else(of_uri)
            .or(self.usual_vhost.clone())
    }

    pub(crate) async fn vhost_to_write(&self, gate: &Gate, action: Action) -> Name {
        match self.named_vhost() {
            Some(named) => named,
            None => gate.default_vhost(action).await,
        }
    }

    pub(crate) fn broker(&self, purpose: &str) -> Result<&Broker> {
        let Origin::Live(broker) = &self.origin else {
            bail!("--from names files, and {purpose} needs a broker")
        };
        Ok(broker)
    }

    pub(crate) fn gate(&self, author: AuthorOptions) -> Result<Gate> {
        let broker = self.broker("a write")?;
        self.config.require_settings()?;
        let journal = Journal::open(&self.config.journal(self.journal.clone())?)?;
        let login = || {
            ["SUDO_USER", "USER", "LOGNAME", "USERNAME"]
                .into_iter()
                .find_map(|name| std::env::var(name).ok().filter(|name| !name.is_empty()))
        };
        let author = Author {
            actor: author
                .actor
                .or_else(login)
                .unwrap_or_else(|| "unknown".into()),
            reason: author.reason,
        };
        Ok(Gate::new(
            Broker::clone(broker),
            self.guards()?,
            self.connection.clone(),
            journal,
            author,
        ))
    }

    fn guards(&self) -> Result<Vec<Guard>> {
        let mut guards = self.config.guards()?;
        // The flags may be a port-forward to the broker of the connection that they replaced, so its guard stays.
        if let Some(replaced) = guards
            .iter()
            .find(|guard| self.unused_connection.as_ref() == Some(&guard.connection))
            && (replaced.frozen || replaced.mode != Mode::Open)
        {
            guards.push(Guard {
                identity: self.access.identity()?,
                ..replaced.clone()
            });
        }
        Ok(guards)
    }

    /// Whether the options name a source, or only the default stands.
    pub(crate) fn is_named(&self) -> bool {
        matches!(self.origin, Origin::Files(_)) || self.access.names_a_broker()
    }

    /// Stdin can be read only once.
    pub(crate) fn leave_stdin_to(&self, other: &Path) -> Result<()> {
        let is_taken =
            matches!(&self.origin, Origin::Files(paths) if paths.iter().any(|path| path == other));
        ensure!(
            !(is_taken && other == Path::new("-")),
            "--from and another option cannot both read stdin"
        );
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
                let bar = Bar::new();
                Ok(broker
                    .snapshot(only, &|progress| bar.show(progress))
                    .await?)
            }
        }
    }

    /// Whether this is a live broker whose routing tables are out of reach.
    pub(crate) fn lacks_node_access(&self) -> bool {
        matches!(&self.origin, Origin::Live(broker) if broker.node.is_none())
    }
}
