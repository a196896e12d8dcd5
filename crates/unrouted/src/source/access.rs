//! How to reach one broker. The options and a connection in the config file are the same structure.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use etcetera::home_dir;
use serde::Deserialize;
use unrouted_broker::gate::Identity;
use unrouted_broker::{Amqp, Api, Broker, Ctl, Dist, Login, NodeAccess, Secret, Tls};

use crate::files;

const DEFAULT_API: &str = "http://guest:guest@localhost:15672";
const LOGIN: &str = "Accounts and TLS";

#[derive(Clone, Default, clap::Args, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Access {
    /// Node access over Erlang distribution: HOST:PORT, or NAME@HOST to ask epmd
    #[arg(long, env = "UNROUTED_DIST", value_name = "ADDRESS")]
    dist: Option<String>,
    /// The cluster's Erlang cookie; or set UNROUTED_COOKIE [default: ~/.erlang.cookie]
    #[arg(long, env = "UNROUTED_COOKIE_FILE", value_name = "FILE")]
    cookie_file: Option<PathBuf>,
    /// Node access through a command that runs rabbitmqctl, such as 'kubectl exec rabbitmq-0 -- rabbitmqctl'
    #[arg(
        long,
        env = "UNROUTED_CTL",
        value_name = "COMMAND",
        hide_env_values = true
    )]
    ctl: Option<String>,
    /// The management API, which shows only what is declared [default: http://guest:guest@localhost:15672]
    #[arg(long, env = "UNROUTED_API", value_name = "URL", hide_env_values = true)]
    api: Option<String>,
    /// Where to publish and bind [default: the API's host, its AMQP listener and its account]
    #[arg(
        long,
        env = "UNROUTED_AMQP",
        value_name = "URI",
        hide_env_values = true
    )]
    amqp: Option<String>,
    /// A node's Prometheus plugin, for drops by exchange; one for each node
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
    /// Only in the config file: freezes this connection in any environment.
    #[arg(skip)]
    pub(crate) read_only: bool,
    /// Only in the config file: where `watch` keeps this connection's history.
    #[arg(skip)]
    pub(crate) history: Option<PathBuf>,
    /// Only in the config file: tells this broker by its own name, however it is reached.
    #[arg(skip)]
    cluster_name: Option<String>,

    /// The account, if the URL has none; its password may be in UNROUTED_PASSWORD
    #[arg(long, env = "UNROUTED_USERNAME", value_name = "NAME", help_heading = LOGIN)]
    username: Option<String>,
    /// A file with the account's password
    #[arg(long, env = "UNROUTED_PASSWORD_FILE", value_name = "FILE", help_heading = LOGIN)]
    password_file: Option<PathBuf>,
    /// A file with a bearer token, used instead of a password; or set UNROUTED_TOKEN
    #[arg(long, env = "UNROUTED_TOKEN_FILE", value_name = "FILE", help_heading = LOGIN)]
    token_file: Option<PathBuf>,
    /// The nodes talk to each other over TLS
    #[arg(long, env = "UNROUTED_DIST_TLS", help_heading = LOGIN, value_parser = clap::builder::BoolishValueParser::new())]
    dist_tls: bool,
    /// Trust this CA (PEM) instead of the system's
    #[arg(long, env = "UNROUTED_TLS_CA_CERT_FILE", value_name = "FILE", help_heading = LOGIN)]
    tls_ca_cert_file: Option<PathBuf>,
    /// A client certificate (PEM)
    #[arg(long, env = "UNROUTED_TLS_CERT_FILE", value_name = "FILE", help_heading = LOGIN)]
    tls_cert_file: Option<PathBuf>,
    /// The client certificate's key (PEM)
    #[arg(long, env = "UNROUTED_TLS_KEY_FILE", value_name = "FILE", help_heading = LOGIN)]
    tls_key_file: Option<PathBuf>,
    /// The name to expect in a node's certificate, when it is reached through a port-forward
    #[arg(long, env = "UNROUTED_TLS_SERVER_NAME", value_name = "NAME", help_heading = LOGIN)]
    tls_server_name: Option<String>,
}

fn one_or_many<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Urls {
        One(String),
        Many(Vec<String>),
    }
    Ok(match Urls::deserialize(from)? {
        Urls::One(url) => vec![url],
        Urls::Many(urls) => urls,
    })
}

/// A secret from its file, or else from its variable.
fn secret(file: Option<&Path>, variable: &str) -> Result<Option<Secret>> {
    let Some(file) = file else {
        return Ok(std::env::var(variable)
            .ok()
            .filter(|text| !text.is_empty())
            .map(Secret::from));
    };
    let secret = Secret::from(read_secret(file)?);
    // A pipe can be read only once.
    if file == Path::new("-") || !file.is_file() {
        return Ok(Some(secret));
    }
    // A token expires, and whoever issues it replaces the file while `watch` or `serve` runs.
    let file = file.to_owned();
    Ok(Some(secret.renewed_by(move || read_secret(&file).ok())))
}

fn read_secret(file: &Path) -> Result<String> {
    let text = files::read_text(file)?.trim_end_matches('\n').to_owned();
    ensure!(!text.is_empty(), "{} is empty", files::shown(file));
    Ok(text)
}

impl Access {
    /// The files are the CA, the client's certificate and its key.
    pub(super) fn by_api(
        url: String,
        [tls_ca_cert_file, tls_cert_file, tls_key_file]: [Option<PathBuf>; 3],
    ) -> Self {
        Self {
            api: Some(url),
            tls_ca_cert_file,
            tls_cert_file,
            tls_key_file,
            ..Self::default()
        }
    }

    /// Paths in a config file are relative to it.
    pub(crate) fn resolve_paths(&mut self, folder: &Path) {
        let secrets = [
            &mut self.history,
            &mut self.cookie_file,
            &mut self.password_file,
            &mut self.token_file,
        ];
        for path in secrets
            .into_iter()
            .chain([
                &mut self.tls_ca_cert_file,
                &mut self.tls_cert_file,
                &mut self.tls_key_file,
            ])
            .flatten()
        {
            *path = folder.join(&*path);
        }
    }

    /// Moves out the options that `is_chosen` accepts. It is given clap's id, which is the field's name.
    pub(super) fn split_off(&mut self, is_chosen: impl Fn(&str) -> bool) -> Self {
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

    /// Removes the addresses, and returns the variables of those that were set.
    pub(super) fn remove_addresses(&mut self) -> Vec<&'static str> {
        let addresses = [
            ("UNROUTED_DIST", self.dist.take().is_some()),
            ("UNROUTED_CTL", self.ctl.take().is_some()),
            ("UNROUTED_API", self.api.take().is_some()),
            ("UNROUTED_AMQP", self.amqp.take().is_some()),
            (
                "UNROUTED_PROMETHEUS",
                !std::mem::take(&mut self.prometheus).is_empty(),
            ),
        ];
        addresses
            .into_iter()
            .filter(|(_, was_set)| *was_set)
            .map(|(variable, _)| variable)
            .collect()
    }

    /// These options, with the others wherever they are silent. `--dist` and `--ctl` count as one option.
    pub(crate) fn or(self, other: Self) -> Self {
        let (dist, ctl) = if self.dist.is_some() || self.ctl.is_some() {
            (self.dist, self.ctl)
        } else {
            (other.dist, other.ctl)
        };
        Self {
            dist,
            ctl,
            cookie_file: self.cookie_file.or(other.cookie_file),
            api: self.api.or(other.api),
            amqp: self.amqp.or(other.amqp),
            prometheus: if self.prometheus.is_empty() {
                other.prometheus
            } else {
                self.prometheus
            },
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
        }
    }

    pub(crate) fn names_a_broker(&self) -> bool {
        self.dist.is_some() || self.ctl.is_some() || self.api.is_some() || self.amqp.is_some()
    }

    pub(crate) fn broker(&self, timeout: Duration) -> Result<Broker> {
        let tls = self.tls()?;
        let node = match (&self.dist, &self.ctl) {
            (Some(address), _) => Some(NodeAccess::Dist(Dist::new(
                address,
                self.cookie()?,
                self.dist_tls.then(|| tls.clone()),
            )?)),
            (None, Some(command)) => Some(NodeAccess::Ctl(Ctl::parse(command)?)),
            (None, None) => None,
        };
        let url = self
            .api
            .as_deref()
            .or((!self.names_a_broker()).then_some(DEFAULT_API));
        let login = self.login()?;
        let api = url
            .map(|url| Api::new(url, tls.clone(), &login))
            .transpose()?;
        let amqp = self
            .amqp
            .as_deref()
            .map(|uri| Amqp::new(uri, tls.clone(), &login))
            .transpose()?;
        let mut broker = Broker::new(node, api, amqp, timeout);
        broker.cluster_name = self.cluster_name.as_deref().map(Into::into);
        broker.prometheus = self
            .prometheus
            .iter()
            .map(|url| Api::prometheus(url, tls.clone()))
            .collect::<Result<_, _>>()?;
        Ok(broker)
    }

    /// The names that the broker goes by. No secret is read for this: they may be for other people's eyes.
    pub(crate) fn identity(&self) -> Result<Identity> {
        let nobody = |_, _| Login::Token(String::new().into());
        let dist = self
            .dist
            .as_deref()
            .map(|address| Dist::new(address, String::new().into(), None).map(NodeAccess::Dist));
        let ctl = self
            .ctl
            .as_deref()
            .map(|command| Ctl::parse(command).map(NodeAccess::Ctl));
        let url = self
            .api
            .as_deref()
            .or((!self.names_a_broker()).then_some(DEFAULT_API));
        let api = url
            .map(|url| Api::new(url, Tls::default(), nobody))
            .transpose()?;
        let amqp = self
            .amqp
            .as_deref()
            .map(|uri| Amqp::new(uri, Tls::default(), nobody))
            .transpose()?;
        let nodes = dist.into_iter().chain(ctl).collect::<Result<Vec<_>, _>>()?;
        Ok(Identity::new(
            &nodes,
            api.as_ref(),
            amqp.as_ref(),
            self.cluster_name.clone(),
        ))
    }

    /// Tells brokers apart in a file's name. Commands that start alike may lead to different ones.
    pub(crate) fn fingerprint(&self) -> Result<String> {
        let mut command = flate2::Crc::new();
        self.ctl
            .iter()
            .for_each(|words| command.update(words.as_bytes()));
        let command = self.ctl.as_ref().map(|_| format!("-{:08x}", command.sum()));
        Ok(self.identity()?.label() + &command.unwrap_or_default())
    }

    /// Decides between the account in a URL and the one given beside it, which wins.
    fn login(&self) -> Result<impl Fn(Option<String>, Option<Secret>) -> Login + use<>> {
        let token = secret(self.token_file.as_deref(), "UNROUTED_TOKEN")?;
        let (username, password) = (
            self.username.clone(),
            secret(self.password_file.as_deref(), "UNROUTED_PASSWORD")?,
        );
        Ok(
            move |user_in_url: Option<String>, password_in_url: Option<Secret>| match token.clone()
            {
                Some(token) => Login::Token(token),
                None => Login::Password(
                    username
                        .clone()
                        .or(user_in_url)
                        .unwrap_or_else(|| "guest".into()),
                    password
                        .clone()
                        .or(password_in_url)
                        .unwrap_or_else(|| String::from("guest").into()),
                ),
            },
        )
    }

    fn cookie(&self) -> Result<Secret> {
        let usual = home_dir()
            .ok()
            .map(|home| home.join(".erlang.cookie"))
            .filter(|path| path.exists());
        let cookie = match secret(self.cookie_file.as_deref(), "UNROUTED_COOKIE")? {
            None => secret(usual.as_deref(), "UNROUTED_COOKIE")?,
            given => given,
        };
        cookie.context(
            "--dist needs the cluster's Erlang cookie: give --cookie-file, or set UNROUTED_COOKIE",
        )
    }

    fn tls(&self) -> Result<Tls> {
        ensure!(
            self.tls_cert_file.is_some() == self.tls_key_file.is_some(),
            "--tls-cert-file and --tls-key-file go together"
        );
        let mut tls = Tls::default();
        tls.ca_file.clone_from(&self.tls_ca_cert_file);
        tls.identity = self.tls_cert_file.clone().zip(self.tls_key_file.clone());
        tls.server_name.clone_from(&self.tls_server_name);
        Ok(tls)
    }
}
