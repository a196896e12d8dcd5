//! Which source is meant, when flags, a connection and variables each name one.
//!
//! A flag wins over the connection, which wins over a variable. A variable may have been exported
//! long ago for another broker, so its address is never used together with an address from a flag
//! or a connection. Secrets from variables still apply.
//!
//! A *connection* is a named set of addresses, in our config file or in that of rabbitmqadmin. A
//! *variable* is an environment variable such as `UNROUTED_API`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, FromArgMatches};
use unrouted_core::Name;

use super::rabbitmqadmin;
use crate::access::Access;
use crate::config::Config;

/// The options that can name a source.
#[derive(Default, clap::Args)]
struct SourceNames {
    /// Read files and contact no broker. Give a file, a folder, or - for stdin. It can hold a
    /// snapshot, a definitions export, rabbitmqctl's lists or dumps of routing tables. Repeatable
    #[arg(long, env = "UNROUTED_FROM", value_name = "PATH")]
    from: Vec<PathBuf>,
    /// Use the addresses, account and guards that the config file has under [connections.NAME]
    #[arg(long, env = "UNROUTED_CONNECTION", value_name = "NAME")]
    connection: Option<String>,
    /// Use the address and account in this section of rabbitmqadmin's config file, such as default
    #[arg(long, env = "UNROUTED_RABBITMQADMIN", value_name = "SECTION")]
    rabbitmqadmin: Option<String>,
    /// The config file for --rabbitmqadmin [default: ~/.rabbitmqadmin.conf]
    #[arg(long, env = "UNROUTED_RABBITMQADMIN_CONFIG", value_name = "FILE")]
    rabbitmqadmin_config: Option<PathBuf>,
    #[command(flatten)]
    access: Access,
}

/// The options that can name a source, split by where their values came from.
pub(super) struct SourceChoices {
    flags: SourceNames,
    variables: SourceNames,
}

/// The source that is meant.
#[derive(Default)]
pub(super) struct ChosenSource {
    /// If there are any files, no broker is contacted.
    pub(super) files: Vec<PathBuf>,
    pub(super) access: Access,
    pub(super) connection: Option<String>,
    /// The vhost in rabbitmqadmin's config file.
    pub(super) default_vhost: Option<Name>,
    /// The variables that named a source and were overruled.
    pub(super) unused_variables: Vec<&'static str>,
    /// The connection in an overruled `UNROUTED_CONNECTION`. The flags may lead to its broker.
    pub(super) unused_connection: Option<String>,
}

impl Args for SourceChoices {
    fn augment_args(command: Command) -> Command {
        SourceNames::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        SourceNames::augment_args_for_update(command)
    }
}

impl FromArgMatches for SourceChoices {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let is_variable = |id: &str| matches.value_source(id) == Some(ValueSource::EnvVariable);
        // clap has merged flags and variables. What came from a variable is moved out again.
        let mut flags = SourceNames::from_arg_matches(matches)?;
        let mut variables = SourceNames {
            access: flags.access.split_off(is_variable),
            // Both get the path, because the section may come from a flag or from a variable.
            rabbitmqadmin_config: flags.rabbitmqadmin_config.clone(),
            ..SourceNames::default()
        };
        if is_variable("from") {
            variables.from = std::mem::take(&mut flags.from);
        }
        if is_variable("connection") {
            variables.connection = flags.connection.take();
        }
        if is_variable("rabbitmqadmin") {
            variables.rabbitmqadmin = flags.rabbitmqadmin.take();
        }

        // Only the flag needs a section. UNROUTED_RABBITMQADMIN_CONFIG may be set permanently,
        // while a section is given only now and then.
        let has_config_flag =
            flags.rabbitmqadmin_config.is_some() && !is_variable("rabbitmqadmin_config");
        let has_section = flags.rabbitmqadmin.is_some() || variables.rabbitmqadmin.is_some();
        if has_config_flag && !has_section {
            return Err(clap::Error::raw(
                ErrorKind::MissingRequiredArgument,
                "--rabbitmqadmin-config needs --rabbitmqadmin SECTION, to say which section of \
                 that file to use",
            ));
        }
        Ok(Self { flags, variables })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

impl SourceChoices {
    /// `--from` always means files. `UNROUTED_FROM` does so unless a flag names a broker, or a
    /// variable names a connection. In every other case the source is a broker.
    pub(super) fn choose(self, config: &Config) -> Result<ChosenSource> {
        let is_broker_named = self.flags.names_a_broker() || self.variables.names_a_connection();
        let has_files_flag = !self.flags.from.is_empty();
        let has_files_variable = !self.variables.from.is_empty();
        if has_files_flag || (has_files_variable && !is_broker_named) {
            Ok(self.choose_files())
        } else {
            self.choose_broker(config)
        }
    }

    /// Fails if a flag names one source. Returns the variables that do, which are then not used.
    pub(super) fn require_no_single_source(&self) -> Result<Vec<&'static str>> {
        let flags = &self.flags;
        if flags.names_a_connection() || flags.access.has_an_address() || !flags.from.is_empty() {
            bail!(
                "--all-connections and --environment, or their variables, read the connections \
                 of the config file. Leave out --connection, --from and any address"
            );
        }
        let variables = &self.variables;
        let mut unused = variables.access.clone().remove_addresses();
        for (variable, is_set) in [
            ("UNROUTED_FROM", !variables.from.is_empty()),
            ("UNROUTED_CONNECTION", variables.connection.is_some()),
            ("UNROUTED_RABBITMQADMIN", variables.rabbitmqadmin.is_some()),
        ] {
            if is_set {
                unused.push(variable);
            }
        }
        Ok(unused)
    }

    /// One of all connections. Variables only fill in the secrets that it lacks.
    pub(super) fn one_of_all(&self, name: &str, connection: &Access) -> ChosenSource {
        let mut variables = self.variables.access.clone();
        variables.remove_addresses();
        ChosenSource {
            access: self
                .flags
                .access
                .clone()
                .or(connection.clone())
                .or(variables),
            connection: Some(name.into()),
            ..ChosenSource::default()
        }
    }

    /// The broker's options are kept, because they tell whose history belongs to the files.
    fn choose_files(self) -> ChosenSource {
        let Self { flags, variables } = self;
        let files = if flags.from.is_empty() {
            variables.from
        } else {
            flags.from
        };
        ChosenSource {
            files,
            access: flags.access.or(variables.access),
            connection: flags.connection.or(variables.connection),
            ..ChosenSource::default()
        }
    }

    /// Picks the connection, and drops the variables' addresses if a flag or that connection has
    /// one. Then it merges the three, with the flags first, and lists the overruled variables.
    fn choose_broker(self, config: &Config) -> Result<ChosenSource> {
        let flags = self.flags;
        let mut variables = self.variables;
        let mut unused_variables = Vec::new();
        let mut unused_connection = None;
        if !variables.from.is_empty() {
            unused_variables.push("UNROUTED_FROM");
        }
        if flags.names_a_broker() && variables.rabbitmqadmin.take().is_some() {
            unused_variables.push("UNROUTED_RABBITMQADMIN");
        }
        // `UNROUTED_CONNECTION` is overruled by a flag that names a connection. An address in a
        // flag overrules it only if the connection has an address too. Only that second case sets
        // `unused_connection`, which keeps the connection's guard on the flag's address.
        if let Some(name) = &variables.connection {
            if flags.names_a_connection() {
                unused_variables.push("UNROUTED_CONNECTION");
            } else if flags.names_a_broker() && config.connection(name)?.names_a_broker() {
                unused_variables.push("UNROUTED_CONNECTION");
                unused_connection = variables.connection.take();
            }
        }
        let connection = if flags.names_a_connection() {
            flags.look_up_connection(config)?
        } else {
            variables.look_up_connection(config)?
        };

        // The variables' addresses stay only if neither the flags nor the connection have one. A
        // connection may hold only a guard and an account.
        let mut unused_addresses = Vec::new();
        if flags.access.names_a_broker() || connection.access.names_a_broker() {
            unused_addresses = variables.access.remove_addresses();
        }
        // If the variables' address was just removed, their secrets probably belong to that
        // address. The connection's secrets then win. Otherwise those of the variables do.
        let without_flags = if unused_addresses.is_empty() {
            variables.access.or(connection.access)
        } else {
            connection.access.or(variables.access)
        };
        unused_variables.append(&mut unused_addresses);
        Ok(ChosenSource {
            access: flags.access.or(without_flags),
            unused_variables,
            unused_connection,
            ..connection
        })
    }
}

impl SourceNames {
    fn names_a_connection(&self) -> bool {
        self.connection.is_some() || self.rabbitmqadmin.is_some()
    }

    /// Whether an address or a connection names a broker.
    fn names_a_broker(&self) -> bool {
        self.access.names_a_broker() || self.names_a_connection()
    }

    /// The result is empty if no connection is named.
    fn look_up_connection(&self, config: &Config) -> Result<ChosenSource> {
        let mut chosen = ChosenSource::default();
        match (&self.connection, &self.rabbitmqadmin) {
            (Some(_), Some(_)) => bail!(
                "--connection and --rabbitmqadmin, or their variables, both name a broker; give \
                 only one"
            ),
            (Some(name), None) => {
                chosen.access = config.connection(name)?.clone();
                chosen.connection = Some(name.clone());
            }
            (None, Some(section)) => {
                let file = self.rabbitmqadmin_config.as_deref();
                let connection = rabbitmqadmin::connection(file, section)?;
                chosen.access = connection.access;
                chosen.default_vhost = connection.vhost;
            }
            (None, None) => {}
        }
        Ok(chosen)
    }
}

impl ChosenSource {
    /// For `@CONNECTION` in `diff`. Both sides see the same variables, so those only fill in the
    /// secrets that a connection lacks.
    pub(super) fn connection(name: &str, config: &Config) -> Result<Self> {
        // Parsing an empty command line gives the values of the variables.
        let parser = Access::augment_args(Command::new("unrouted"));
        let mut variables = Access::from_arg_matches(&parser.try_get_matches_from(["unrouted"])?)?;
        variables.remove_addresses();
        Ok(Self {
            access: config.connection(name)?.clone().or(variables),
            connection: Some(name.into()),
            ..Self::default()
        })
    }
}
