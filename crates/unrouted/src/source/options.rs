//! The options that say where to read from, and how they become a `Source`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use unrouted_core::Name;
use unrouted_core::phrase::list;

use super::choice::{ChosenSource, SourceChoices};
use super::duration::duration;
use super::{Source, SourceKind};
use crate::config::Config;
use crate::render;

#[derive(clap::Args)]
#[command(next_help_heading = "Where to read from")]
pub(crate) struct SourceOptions {
    #[command(flatten)]
    pub(super) choices: SourceChoices,
    /// The file in which every write is recorded. It also holds the freezes, so a freeze stops only
    /// those who use the same file [default: the config file's `journal`, or
    /// ~/.local/share/unrouted/journal.sqlite]
    #[arg(long, env = "UNROUTED_JOURNAL", value_name = "FILE")]
    pub(super) journal: Option<PathBuf>,
    #[command(flatten)]
    pub(super) settings: SourceSettings,
}

/// What a source needs besides its address. `diff` takes these once, for both of its sides.
#[derive(Clone, clap::Args)]
pub(crate) struct SourceSettings {
    /// The config file, with connections and guards [default: ~/.config/unrouted/config.toml]
    #[arg(long, env = "UNROUTED_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Work on this vhost only
    #[arg(long, env = "UNROUTED_VHOST", value_name = "NAME")]
    vhost: Option<String>,
    /// How long to wait for each answer from the broker
    #[arg(long, env = "UNROUTED_TIMEOUT", value_name = "DURATION")]
    #[arg(default_value = "60s", value_parser = duration)]
    timeout: Duration,
}

/// What a command will do with its source.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reading {
    Everything,
    /// It can work with `--prometheus` alone. The default API is then not used.
    Counters,
    /// It only needs to know which broker is meant. No secret is read, and a broker is treated as
    /// an empty list of files, so that it cannot be contacted.
    Nothing,
}

impl SourceOptions {
    pub(crate) fn resolve(self) -> Result<Source> {
        self.resolve_for(Reading::Everything)
    }

    pub(crate) fn resolve_offline(self) -> Result<Source> {
        self.resolve_for(Reading::Nothing)
    }

    pub(crate) fn resolve_for(self, reading: Reading) -> Result<Source> {
        let config = self.settings.load_config()?;
        let chosen = self.choices.choose(&config)?;
        let mut source = self.settings.source_for(reading, chosen, config)?;
        source.journal = self.journal;
        Ok(source)
    }
}

impl SourceSettings {
    pub(crate) fn vhost(&self) -> Option<Name> {
        self.vhost.as_deref().map(Name::from)
    }

    /// Resolves one side of `diff`, which is a path or `@CONNECTION`.
    pub(crate) fn resolve_diff_side(&self, side: &Path) -> Result<Source> {
        let config = self.load_config()?;
        let chosen = match side.to_str().and_then(|text| text.strip_prefix('@')) {
            Some(connection) => ChosenSource::connection(connection, &config)?,
            None => ChosenSource {
                files: vec![side.to_owned()],
                ..ChosenSource::default()
            },
        };
        self.source_for(Reading::Everything, chosen, config)
    }

    pub(super) fn load_config(&self) -> Result<Config> {
        Config::load(self.config.as_deref())
    }

    /// Reads the secrets of the broker, if the source names one and it is to be contacted.
    pub(super) fn source_for(
        &self,
        reading: Reading,
        chosen: ChosenSource,
        config: Config,
    ) -> Result<Source> {
        let is_broker = chosen.files.is_empty();
        let mut source = self.offline_source(chosen, config);
        if is_broker && reading != Reading::Nothing {
            let mut broker = source.access.broker(self.timeout)?;
            let has_only_prometheus =
                source.access.has_an_address() && !source.access.names_a_broker();
            if reading == Reading::Counters && has_only_prometheus {
                broker.api = None;
            }
            source.kind = SourceKind::Live(Box::new(broker));
        }
        Ok(source)
    }

    /// A source that cannot contact a broker. Also names the variables that were overruled.
    fn offline_source(&self, chosen: ChosenSource, config: Config) -> Source {
        if !chosen.unused_variables.is_empty() {
            let variables = list(&chosen.unused_variables);
            let note =
                format!("not using {variables}, because a flag or a connection names the broker");
            render::remark("note", note);
        }
        Source {
            // For a broker, this list is empty.
            kind: SourceKind::Files(chosen.files),
            vhost: self.vhost(),
            default_vhost: chosen.default_vhost,
            config,
            access: chosen.access,
            connection: chosen.connection,
            unused_connection: chosen.unused_connection,
            journal: None,
            is_one_of_several: false,
        }
    }
}
