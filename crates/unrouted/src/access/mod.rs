//! How to reach one broker. The command line's options and a connection in the config file are the
//! same structure.

mod open;
mod secrets;

use std::path::{Path, PathBuf};

use clap::builder::BoolishValueParser;
use serde::Deserialize;

use crate::ignore_entry::IgnoreEntry;

/// The heading in `--help` of the options for logging in.
const LOGIN: &str = "Accounts and TLS";

#[derive(Clone, Default, clap::Args, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Access {
    /// Read the nodes over Erlang distribution, so that dead bindings can be found. Give HOST:PORT,
    /// or a node's NAME@HOST to have the port looked up
    #[arg(long, env = "UNROUTED_DIST", value_name = "ADDRESS")]
    dist: Option<String>,
    /// The file with the cluster's Erlang cookie, for --dist. You can also put the cookie itself in
    /// UNROUTED_COOKIE [default: ~/.erlang.cookie]
    #[arg(long, env = "UNROUTED_COOKIE_FILE", value_name = "FILE")]
    cookie_file: Option<PathBuf>,
    /// Read the nodes through rabbitmqctl, so that dead bindings can be found. Give a command that
    /// runs it, such as 'kubectl exec rabbitmq-0 -- rabbitmqctl'
    #[arg(
        long,
        env = "UNROUTED_CTL",
        value_name = "COMMAND",
        hide_env_values = true
    )]
    ctl: Option<String>,
    /// The URL of the management API. It lists bindings, but cannot show whether they work
    /// [default: http://guest:guest@localhost:15672]
    #[arg(long, env = "UNROUTED_API", value_name = "URL", hide_env_values = true)]
    api: Option<String>,
    /// The AMQP address for publishing and binding [default: the API's host and account, with the
    /// AMQP port that the API shows]
    #[arg(
        long,
        env = "UNROUTED_AMQP",
        value_name = "URI",
        hide_env_values = true
    )]
    amqp: Option<String>,
    /// The URL of a node's Prometheus plugin, which shows the exchanges that drop messages. Give
    /// it once for each node
    #[arg(
        long,
        env = "UNROUTED_PROMETHEUS",
        value_name = "URL",
        value_delimiter = ' ',
        hide_env_values = true
    )]
    #[serde(deserialize_with = "one_or_many")]
    prometheus: Vec<String>,

    /// Only in the config file: the environment, whose mode guards this connection.
    #[arg(skip)]
    pub(crate) environment: Option<String>,
    /// Only in the config file: refuses every write, whatever the environment allows.
    #[arg(skip)]
    pub(crate) read_only: bool,
    /// Only in the config file: where `watch` keeps this connection's history.
    #[arg(skip)]
    pub(crate) history: Option<PathBuf>,
    /// Only in the config file: the cluster's own name, which identifies it at any address.
    #[arg(skip)]
    cluster_name: Option<String>,
    /// Only in the config file: what is ignored for this connection, besides the file's own list.
    #[arg(skip)]
    pub(crate) ignore: Vec<IgnoreEntry>,
    /// Only in the config file: the files that every check of this connection compares with.
    #[arg(skip)]
    #[serde(deserialize_with = "one_or_many")]
    pub(crate) expect: Vec<PathBuf>,
    /// Only in the config file: the names that comparisons pass over.
    #[arg(skip)]
    #[serde(deserialize_with = "one_or_many")]
    pub(crate) exclude: Vec<String>,
    /// Only in the config file: a check of this connection can pass without its routing tables.
    #[arg(skip)]
    pub(crate) declared_only: bool,
    /// Whether a secret may come only from this connection itself, and not from a variable.
    #[arg(skip)]
    #[serde(skip)]
    ignores_variables: bool,

    /// The user to log in as. Put the password in --password-file or UNROUTED_PASSWORD
    #[arg(long, env = "UNROUTED_USERNAME", value_name = "NAME", help_heading = LOGIN)]
    username: Option<String>,
    /// A file that holds the user's password
    #[arg(long, env = "UNROUTED_PASSWORD_FILE", value_name = "FILE", help_heading = LOGIN)]
    password_file: Option<PathBuf>,
    /// A file that holds a bearer token, to use in place of a password. You can also put the token
    /// itself in UNROUTED_TOKEN
    #[arg(long, env = "UNROUTED_TOKEN_FILE", value_name = "FILE", help_heading = LOGIN)]
    token_file: Option<PathBuf>,
    /// Use TLS for --dist. This is needed when the nodes use TLS between themselves
    #[arg(long, env = "UNROUTED_DIST_TLS", help_heading = LOGIN)]
    #[arg(value_parser = BoolishValueParser::new())]
    dist_tls: bool,
    /// Trust the CA in this PEM file, and not the system's CAs
    #[arg(long, env = "UNROUTED_TLS_CA_CERT_FILE", value_name = "FILE", help_heading = LOGIN)]
    tls_ca_cert_file: Option<PathBuf>,
    /// A PEM file with your client certificate
    #[arg(long, env = "UNROUTED_TLS_CERT_FILE", value_name = "FILE", help_heading = LOGIN)]
    tls_cert_file: Option<PathBuf>,
    /// A PEM file with the key of your client certificate
    #[arg(long, env = "UNROUTED_TLS_KEY_FILE", value_name = "FILE", help_heading = LOGIN)]
    tls_key_file: Option<PathBuf>,
    /// The name to expect in the node's certificate, if you reach the node through a port-forward
    #[arg(long, env = "UNROUTED_TLS_SERVER_NAME", value_name = "NAME", help_heading = LOGIN)]
    tls_server_name: Option<String>,
}

/// In the config file, one value may be written without the brackets of a list.
fn one_or_many<'de, D, T>(deserializer: D) -> Result<Vec<T>, D::Error>
where
    D: serde::Deserializer<'de>,
    T: Deserialize<'de>,
{
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "give a string, or a list of strings")]
    enum OneOrMany<T> {
        One(T),
        Many(Vec<T>),
    }
    Ok(match OneOrMany::deserialize(deserializer)? {
        OneOrMany::One(value) => vec![value],
        OneOrMany::Many(values) => values,
    })
}

/// The PEM files for TLS.
pub(crate) struct TlsFiles {
    pub(crate) ca: Option<PathBuf>,
    pub(crate) certificate: Option<PathBuf>,
    pub(crate) key: Option<PathBuf>,
}

impl Access {
    pub(crate) fn by_api(url: String, tls_files: TlsFiles) -> Self {
        Self {
            api: Some(url),
            tls_ca_cert_file: tls_files.ca,
            tls_cert_file: tls_files.certificate,
            tls_key_file: tls_files.key,
            ..Self::default()
        }
    }

    /// Makes relative paths start from `folder`, which is the config file's.
    pub(crate) fn resolve_paths(&mut self, folder: &Path) {
        let paths = [
            &mut self.history,
            &mut self.cookie_file,
            &mut self.password_file,
            &mut self.token_file,
            &mut self.tls_ca_cert_file,
            &mut self.tls_cert_file,
            &mut self.tls_key_file,
        ];
        for path in paths.into_iter().flatten().chain(&mut self.expect) {
            *path = folder.join(&*path);
        }
    }

    /// Moves out the options that `is_chosen` accepts. It is given the name of each field, which is
    /// also clap's id for the option.
    pub(crate) fn split_off(&mut self, is_chosen: impl Fn(&str) -> bool) -> Self {
        let mut chosen = Self::default();
        macro_rules! move_if_chosen {
            ($($field:ident),+) => {$(
                if is_chosen(stringify!($field)) {
                    chosen.$field = std::mem::take(&mut self.$field);
                }
            )+};
        }
        move_if_chosen!(dist, ctl, api, amqp, prometheus);
        move_if_chosen!(cookie_file, username, password_file, token_file);
        move_if_chosen!(
            dist_tls,
            tls_ca_cert_file,
            tls_cert_file,
            tls_key_file,
            tls_server_name
        );
        chosen
    }

    /// Removes the addresses, and returns the names of the variables for those that were set.
    pub(crate) fn remove_addresses(&mut self) -> Vec<&'static str> {
        let mut removed = Vec::new();
        for (variable, address) in [
            ("UNROUTED_DIST", &mut self.dist),
            ("UNROUTED_CTL", &mut self.ctl),
            ("UNROUTED_API", &mut self.api),
            ("UNROUTED_AMQP", &mut self.amqp),
        ] {
            if address.take().is_some() {
                removed.push(variable);
            }
        }
        if !self.prometheus.is_empty() {
            self.prometheus.clear();
            removed.push("UNROUTED_PROMETHEUS");
        }
        removed
    }

    /// These options, with those of `other` for whatever is not set. `--dist` and `--ctl` count as
    /// one option.
    pub(crate) fn or(self, other: Self) -> Self {
        let (dist, ctl) = if self.dist.is_some() || self.ctl.is_some() {
            (self.dist, self.ctl)
        } else {
            (other.dist, other.ctl)
        };
        let prometheus = if self.prometheus.is_empty() {
            other.prometheus
        } else {
            self.prometheus
        };
        Self {
            dist,
            ctl,
            cookie_file: self.cookie_file.or(other.cookie_file),
            api: self.api.or(other.api),
            amqp: self.amqp.or(other.amqp),
            prometheus,
            username: self.username.or(other.username),
            password_file: self.password_file.or(other.password_file),
            token_file: self.token_file.or(other.token_file),
            dist_tls: self.dist_tls || other.dist_tls,
            tls_ca_cert_file: self.tls_ca_cert_file.or(other.tls_ca_cert_file),
            tls_cert_file: self.tls_cert_file.or(other.tls_cert_file),
            tls_key_file: self.tls_key_file.or(other.tls_key_file),
            tls_server_name: self.tls_server_name.or(other.tls_server_name),
            environment: self.environment.or(other.environment),
            read_only: self.read_only || other.read_only,
            history: self.history.or(other.history),
            cluster_name: self.cluster_name.or(other.cluster_name),
            ignore: [self.ignore, other.ignore].concat(),
            expect: [self.expect, other.expect].concat(),
            exclude: [self.exclude, other.exclude].concat(),
            declared_only: self.declared_only || other.declared_only,
            ignores_variables: self.ignores_variables || other.ignores_variables,
        }
    }

    /// For a broker that the user did not name. The secrets in variables are for the one they did.
    pub(crate) fn without_secrets_from_variables(self) -> Self {
        Self {
            ignores_variables: true,
            ..self
        }
    }

    pub(crate) fn cluster_name(&self) -> Option<&str> {
        self.cluster_name.as_deref()
    }

    /// Also true for a connection that has only the addresses of the Prometheus plugin.
    pub(crate) fn has_an_address(&self) -> bool {
        self.names_a_broker() || !self.prometheus.is_empty()
    }

    pub(crate) fn names_a_broker(&self) -> bool {
        self.dist.is_some() || self.ctl.is_some() || self.api.is_some() || self.amqp.is_some()
    }
}
