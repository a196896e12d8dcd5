//! One cluster, and all the addresses that lead to it.

use std::time::Duration;

use unrouted_core::Name;

use crate::amqp::Amqp;
use crate::http::Api;
use crate::login::Login;
use crate::node::NodeAccess;

/// The ways to reach one cluster.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Broker {
    pub node: Option<NodeAccess>,
    pub api: Option<Api>,
    pub amqp: Option<Amqp>,
    /// The Prometheus plugin of each node.
    pub prometheus: Vec<Api>,
    /// How long to wait for any one answer.
    pub timeout: Duration,
    /// If this is set, reading a cluster with another name is an error.
    pub cluster_name: Option<Name>,
}

impl Broker {
    pub fn new(
        node: Option<NodeAccess>,
        api: Option<Api>,
        amqp: Option<Amqp>,
        timeout: Duration,
    ) -> Self {
        Self {
            node,
            api,
            amqp,
            prometheus: Vec::new(),
            timeout,
            cluster_name: None,
        }
    }

    /// The hosts by which shovels and federation may know this cluster. Only the AMQP address says
    /// which port they use.
    pub fn link_addresses(&self) -> Vec<(String, Option<u16>)> {
        let mut addresses = Vec::new();
        if let Some(amqp) = &self.amqp {
            let (host, port) = amqp.address();
            addresses.push((host.to_owned(), Some(port)));
            addresses.push((host.to_owned(), None));
        }
        if let Some(host) = self.api.as_ref().and_then(|api| api.base.host_str()) {
            addresses.push((host.to_owned(), None));
        }
        if let Some(NodeAccess::Dist(dist)) = &self.node {
            addresses.push((dist.address().0.to_owned(), None));
        }
        addresses
    }

    /// The same broker, with this account for the API and for AMQP.
    pub(crate) fn as_account(&self, login: &Login) -> Self {
        let mut broker = self.clone();
        if let Some(api) = &mut broker.api {
            api.login = login.clone();
        }
        broker.amqp = self.amqp.as_ref().map(|amqp| amqp.as_account(login));
        broker
    }
}
