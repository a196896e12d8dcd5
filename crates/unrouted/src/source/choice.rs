//! Which source is meant, when flags, a connection and variables each name one.
//!
//! A flag beats the connection, which beats a variable. A variable may have been exported long ago for another broker,
//! so its address never stands beside one from a flag or a connection. Its secrets still apply.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, FromArgMatches};
use unrouted_core::Name;

use super::{Access, rabbitmqadmin};
use crate::config::Config;

/// The options that name a source.
#[derive(Default, clap::Args)]
struct Naming {
    /// A file, a folder, or - for stdin: snapshots, exports, listings, table dumps. Nothing is contacted
    #[arg(long, env = "UNROUTED_FROM", value_name = "PATH")]
    from: Vec<PathBuf>,
    /// A connection of the config file
    #[arg(long, env = "UNROUTED_CONNECTION", value_name = "NAME")]
    connection: Option<String>,
    /// A section of rabbitmqadmin's config file, such as default
    #[arg(long, env = "UNROUTED_RABBITMQADMIN", value_name = "SECTION")]
    rabbitmqadmin: Option<String>,
    /// That file [default: ~/.rabbitmqadmin.conf]
    #[arg(long, env = "UNROUTED_RABBITMQADMIN_CONFIG", value_name = "FILE")]
    rabbitmqadmin_config: Option<PathBuf>,
    #[command(flatten)]
    access: Access,
}

/// Those options, by where their values came from.
pub(super) struct Choices {
    flags: Naming,
    variables: Naming,
}

/// The source that is meant.
#[derive(Default)]
pub(super) struct Chosen {
    /// If there are any, no broker is contacted.
    pub(super) files: Vec<PathBuf>,
    pub(super) access: Access,
    pub(super) connection: Option<String>,
    /// The vhost in rabbitmqadmin's config file.
    pub(super) usual_vhost: Option<Name>,
    /// The variables that named a source, and lost.
    pub(super) unused: Vec<&'static str>,
    /// The connection of a variable that lost. The flags may still lead to its broker.
    pub(super) unused_connection: Option<String>,
}

impl Args for Choices {
    fn augment_args(command: Command) -> Command {
        Naming::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Naming::augment_args_for_update(command)
    }
}

impl FromArgMatches for Choices {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let is_variable = |id: &str| matches.value_source(id) == Some(ValueSource::EnvVariable);
        let mut flags = Naming::from_arg_matches(matches)?;
        let mut variables = Naming {
            access: flags.access.split_off(is_variable),
            ..Naming::default()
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
        // As a variable it may wait for a section that is given only at times.
        let has_section = flags.rabbitmqadmin.is_some() || variables.rabbitmqadmin.is_some();
        if flags.rabbitmqadmin_config.is_some()
            && !is_variable("rabbitmqadmin_config")
            && !has_section
        {
            let message = "--rabbitmqadmin-config needs --rabbitmqadmin SECTION";
            return Err(clap::Error::raw(
                ErrorKind::MissingRequiredArgument,
                message,
            ));
        }
        variables
            .rabbitmqadmin_config
            .clone_from(&flags.rabbitmqadmin_config);
        Ok(Self { flags, variables })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

impl Naming {
    fn names_a_connection(&self) -> bool {
        self.connection.is_some() || self.rabbitmqadmin.is_some()
    }

    fn open_connection(&self, config: &Config) -> Result<Chosen> {
        let mut chosen = Chosen {
            connection: self.connection.clone(),
            ..Chosen::default()
        };
        match (&self.connection, &self.rabbitmqadmin) {
            (Some(_), Some(_)) => {
                bail!(
                    "--connection and --rabbitmqadmin, or their variables, both name a broker; give only one"
                )
            }
            (Some(name), None) => chosen.access = config.connection(name)?.clone(),
            (None, Some(section)) => {
                (chosen.access, chosen.usual_vhost) =
                    rabbitmqadmin::connection(self.rabbitmqadmin_config.as_deref(), section)?;
            }
            (None, None) => {}
        }
        Ok(chosen)
    }
}

impl Chosen {
    /// For `@CONNECTION`. Two sides share the variables, so those only fill in the secrets that a connection lacks.
    pub(super) fn connection(name: &str, config: &Config) -> Result<Self> {
        let only_variables =
            Access::augment_args(Command::new("unrouted")).try_get_matches_from(["unrouted"])?;
        let mut variables = Access::from_arg_matches(&only_variables)?;
        variables.remove_addresses();
        let access = config.connection(name)?.clone().or(variables);
        Ok(Self {
            access,
            connection: Some(name.into()),
            ..Self::default()
        })
    }
}

impl Choices {
    pub(super) fn choose(self, config: &Config) -> Result<Chosen> {
        let Self {
            flags,
            mut variables,
        } = self;
        let is_named_by_flag = flags.access.names_a_broker() || flags.names_a_connection();
        let is_broker_named = is_named_by_flag || variables.names_a_connection();
        if !flags.from.is_empty() || (!variables.from.is_empty() && !is_broker_named) {
            return Ok(Chosen {
                files: if flags.from.is_empty() {
                    variables.from
                } else {
                    flags.from
                },
                access: flags.access.or(variables.access),
                connection: flags.connection.or(variables.connection),
                ..Chosen::default()
            });
        }

        let mut unused = Vec::new();
        let mut unused_connection = None;
        if !variables.from.is_empty() {
            unused.push("UNROUTED_FROM");
        }
        if is_named_by_flag && variables.rabbitmqadmin.take().is_some() {
            unused.push("UNROUTED_RABBITMQADMIN");
        }
        if let Some(name) = &variables.connection {
            if flags.names_a_connection() {
                unused.push("UNROUTED_CONNECTION");
            } else if is_named_by_flag && config.connection(name)?.names_a_broker() {
                unused.push("UNROUTED_CONNECTION");
                unused_connection = variables.connection.take();
            }
        }
        let chosen = if flags.names_a_connection() {
            &flags
        } else {
            &variables
        }
        .open_connection(config)?;

        // A connection may hold only a guard and an account, and leave the address to a variable.
        let is_addressed = flags.access.names_a_broker() || chosen.access.names_a_broker();
        let unused_addresses = if is_addressed {
            variables.access.remove_addresses()
        } else {
            Vec::new()
        };
        // Secrets that were exported with another address are more likely to be that broker's.
        let fallback = if unused_addresses.is_empty() {
            variables.access.or(chosen.access)
        } else {
            chosen.access.or(variables.access)
        };
        unused.extend(unused_addresses);
        Ok(Chosen {
            access: flags.access.or(fallback),
            unused,
            unused_connection,
            ..chosen
        })
    }
}
