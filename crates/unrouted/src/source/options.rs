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
    choices: SourceChoices,
    /// The file in which every write is recorded. It also holds the freezes, so a freeze stops only
    /// those who use the same file [default: the config file's `journal`, or
    /// ~/.local/share/unrouted/journal.sqlite]
    #[arg(long, env = "UNROUTED_JOURNAL", value_name = "FILE")]
    journal: Option<PathBuf>,
    #[command(flatten)]
    settings: SourceSettings,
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

impl SourceOptions {
    pub(crate) fn resolve(self) -> Result<Source> {
        let config = Config::load(self.settings.config.as_deref())?;
        let chosen = self.choices.choose(&config)?;
        let mut source = self.settings.source(chosen, config)?;
        source.journal = self.journal;
        Ok(source)
    }

    /// For a command that can work with `--prometheus` alone. The default API is then not used.
    pub(crate) fn resolve_for_counters(self) -> Result<Source> {
        let mut source = self.resolve()?;
        if let SourceKind::Live(broker) = &mut source.kind
            && !source.access.names_a_broker()
            && !broker.prometheus.is_empty()
        {
            broker.api = None;
        }
        Ok(source)
    }

    /// For a command that only needs to know which broker is meant. No secret is read, and a broker
    /// is treated as an empty list of files, so that it cannot be contacted.
    pub(crate) fn resolve_offline(self) -> Result<Source> {
        let config = Config::load(self.settings.config.as_deref())?;
        let chosen = self.choices.choose(&config)?;
        let mut source = self.settings.offline_source(chosen, config);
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
        let config = Config::load(self.config.as_deref())?;
        let chosen = match side.to_str().and_then(|text| text.strip_prefix('@')) {
            Some(connection) => ChosenSource::connection(connection, &config)?,
            None => ChosenSource {
                files: vec![side.to_owned()],
                ..ChosenSource::default()
            },
        };
        self.source(chosen, config)
    }

    /// A source that can contact its broker, if it names one. Reads the secrets for that.
    fn source(&self, chosen: ChosenSource, config: Config) -> Result<Source> {
        let is_broker = chosen.files.is_empty();
        let mut source = self.offline_source(chosen, config);
        if is_broker {
            source.kind = SourceKind::Live(Box::new(source.access.broker(self.timeout)?));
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
        }
    }
}
