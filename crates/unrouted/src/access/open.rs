//! Turns the options for reaching a broker into the library's `Broker` and `Identity`. Nothing is
//! contacted yet.

use std::time::Duration;

use anyhow::{Result, bail};
use unrouted_broker::gate::Identity;
use unrouted_broker::{Amqp, Api, Broker, Ctl, Dist, Login, NodeAccess, Secret, Tls};

use super::Access;

const DEFAULT_API: &str = "http://guest:guest@localhost:15672";

impl Access {
    pub(crate) fn broker(&self, timeout: Duration) -> Result<Broker> {
        let tls = self.tls()?;
        let mut broker = Broker::new(self.node_access(&tls)?, None, None, timeout);
        let account = self.account()?;
        let login = |user, password| account.login(user, password);
        if let Some(url) = self.api_url() {
            broker.api = Some(Api::new(url, tls.clone(), login)?);
        }
        if let Some(uri) = &self.amqp {
            broker.amqp = Some(Amqp::new(uri, tls.clone(), login)?);
        }
        for url in &self.prometheus {
            broker.prometheus.push(Api::prometheus(url, tls.clone())?);
        }
        broker.cluster_name = self.cluster_name.as_deref().map(Into::into);
        Ok(broker)
    }

    /// Another node of the same cluster. An address without an account gets that of the first.
    pub(crate) fn other_node(&self, url: &str, uri: Option<&str>) -> Result<(Api, Option<Amqp>)> {
        let tls = self.tls()?;
        let account = self.account()?;
        let mut first = account.login(None, None);
        if let Some(first_url) = self.api_url() {
            Api::new(first_url, tls.clone(), |user, password| {
                first = account.login(user, password);
                first.clone()
            })?;
        }
        let login = |user: Option<String>, password| match user {
            Some(_) => account.login(user, password),
            None => first.clone(),
        };
        let amqp = uri.map(|uri| Amqp::new(uri, tls.clone(), login));
        Ok((Api::new(url, tls.clone(), login)?, amqp.transpose()?))
    }

    /// The names and addresses by which guards recognise the broker.
    pub(crate) fn identity(&self) -> Result<Identity> {
        let broker = self.addresses_only()?;
        // `broker.node` is only `--dist`. If `--ctl` is given too, a guard may match either.
        let mut nodes = Vec::from_iter(broker.node);
        if let Some(command) = &self.ctl {
            nodes.push(NodeAccess::Ctl(Ctl::parse(command)?));
        }
        Ok(Identity::new(
            &nodes,
            broker.api.as_ref(),
            broker.amqp.as_ref(),
            self.cluster_name.clone(),
        ))
    }

    /// The hosts by which shovels and federation may know the broker.
    pub(crate) fn link_addresses(&self) -> Result<Vec<(String, Option<u16>)>> {
        Ok(self.addresses_only()?.link_addresses())
    }

    /// The broker without `--ctl`, and without any secret, since a connection's secret files may
    /// belong to somebody else.
    fn addresses_only(&self) -> Result<Broker> {
        let no_secret = || Secret::from(String::new());
        let no_login = |_, _| Login::Token(no_secret());
        let api = match self.api_url() {
            Some(url) => Some(Api::new(url, Tls::default(), no_login)?),
            None => None,
        };
        let amqp = match &self.amqp {
            Some(uri) => Some(Amqp::new(uri, Tls::default(), no_login)?),
            None => None,
        };
        let node = match &self.dist {
            Some(address) => Some(NodeAccess::Dist(Dist::new(address, no_secret(), None)?)),
            None => None,
        };
        Ok(Broker::new(node, api, amqp, Duration::ZERO))
    }

    /// A text that tells this broker from others, for the name of its history file.
    pub(crate) fn fingerprint(&self) -> Result<String> {
        let label = self.identity()?.label();
        let Some(command) = &self.ctl else {
            return Ok(label);
        };
        // Two commands that start alike may lead to different brokers.
        let mut checksum = flate2::Crc::new();
        checksum.update(command.as_bytes());
        Ok(format!("{label}-{:08x}", checksum.sum()))
    }

    /// [`DEFAULT_API`] applies only when no other address is given.
    fn api_url(&self) -> Option<&str> {
        if self.names_a_broker() {
            self.api.as_deref()
        } else {
            Some(DEFAULT_API)
        }
    }

    /// `--dist` wins over `--ctl`.
    fn node_access(&self, tls: &Tls) -> Result<Option<NodeAccess>> {
        if let Some(address) = &self.dist {
            let tls = self.dist_tls.then(|| tls.clone());
            let dist = Dist::new(address, self.cookie()?, tls)?;
            return Ok(Some(NodeAccess::Dist(dist)));
        }
        match &self.ctl {
            Some(command) => Ok(Some(NodeAccess::Ctl(Ctl::parse(command)?))),
            None => Ok(None),
        }
    }

    fn tls(&self) -> Result<Tls> {
        let mut tls = Tls::default();
        tls.ca_file.clone_from(&self.tls_ca_cert_file);
        tls.server_name.clone_from(&self.tls_server_name);
        tls.identity = match (&self.tls_cert_file, &self.tls_key_file) {
            (Some(certificate), Some(key)) => Some((certificate.clone(), key.clone())),
            (None, None) => None,
            _ => bail!("--tls-cert-file and --tls-key-file go together. Give both, or neither"),
        };
        Ok(tls)
    }
}
