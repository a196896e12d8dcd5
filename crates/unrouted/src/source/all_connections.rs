//! `--all-connections` and `--environment`: one source for each connection of the config file.

use anyhow::{Result, bail, ensure};
use clap::builder::BoolishValueParser;
use unrouted_core::phrase::{agree, list, named};

use super::Source;
use super::options::{Reading, SourceOptions};
use crate::render;

#[derive(clap::Args)]
#[command(next_help_heading = "Several clusters")]
pub(crate) struct AllConnections {
    /// Work on every connection of the config file, side by side
    #[arg(long, env = "UNROUTED_ALL_CONNECTIONS", value_parser = BoolishValueParser::new())]
    all_connections: bool,
    /// Work on the connections of this environment, side by side
    #[arg(long, env = "UNROUTED_ENVIRONMENT", value_name = "NAME")]
    environment: Option<String>,
}

/// A connection whose secrets cannot be read has an error in place of its source.
pub(crate) struct NamedSource {
    pub(crate) name: String,
    pub(crate) source: Result<Source>,
}

impl AllConnections {
    pub(crate) fn is_chosen(&self) -> bool {
        self.all_connections || self.environment.is_some()
    }

    /// In the order of their names. There is at least one.
    pub(crate) fn resolve(
        &self,
        options: &SourceOptions,
        reading: Reading,
    ) -> Result<Vec<NamedSource>> {
        // A variable that was exported long ago must not narrow "all" in silence.
        ensure!(
            !self.all_connections || self.environment.is_none(),
            "--all-connections and --environment, or their variables, contradict each other. Give \
             only one"
        );
        let unused_variables = options.choices.require_no_single_source()?;
        if !unused_variables.is_empty() {
            let variables = list(unused_variables);
            let note = format!("not using {variables}, because the config file names the brokers");
            render::remark("note", note);
        }
        let config = options.settings.load_config()?;
        let mut sources = Vec::new();
        let mut without_address = Vec::new();
        for (name, access) in config.connections() {
            if self.environment.is_some() && access.environment != self.environment {
                continue;
            }
            if !access.has_an_address() {
                without_address.push(format!("{name:?}"));
                continue;
            }
            let open = || {
                // Otherwise the default API on this machine would stand in for the connection.
                ensure!(
                    access.names_a_broker() || reading != Reading::Everything,
                    "the connection has only `prometheus`. Add `api`, `dist` or `ctl` to it"
                );
                let chosen = options.choices.one_of_all(name, access);
                let mut source = options
                    .settings
                    .source_for(reading, chosen, config.clone())?;
                source.journal.clone_from(&options.journal);
                source.is_one_of_several = true;
                Ok(source)
            };
            sources.push(NamedSource {
                name: name.clone(),
                source: open(),
            });
        }
        if !without_address.is_empty() {
            let has = agree(without_address.len(), "has", "have");
            let connections = named("connection", without_address);
            render::remark(
                "note",
                format!("passed over {connections}, which {has} no address"),
            );
        }
        match &self.environment {
            _ if !sources.is_empty() => Ok(sources),
            Some(environment) => bail!(
                "no connection with an address has the environment {environment:?}. Correct the \
                 name, or use --config to name a file that has it"
            ),
            None => bail!(
                "no config file defines a connection with an address. Add [connections.NAME] to \
                 your config file, or use --config to name a file that has some"
            ),
        }
    }
}
