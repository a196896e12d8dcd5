//! Decides whether the API, the node and AMQP belong to one cluster. What each of them says about
//! its cluster is its *claim*.
//!
//! A cluster that was never named has no single name: each node answers with its own,
//! `rabbit@MACHINE` (`rabbit_nodes:cluster_name/0`, 3.8 to 4.3). Different names are then accepted
//! if they are those of members.
//!
//! `Snapshot::may_be_cluster` asks a similar question for reads, and says yes when unsure: it
//! ignores domains, and accepts any node if the members are not known. A write needs evidence.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use crate::amqp::Overview;
use crate::node::Membership;

/// What each address says about its cluster. `None` means that it was not given or did not answer.
#[derive(Clone, Debug, Default)]
pub(super) struct ClusterClaims {
    pub(super) node: Option<Membership>,
    pub(super) api: Option<ApiClaim>,
    pub(super) amqp: Option<AmqpClaim>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct ApiClaim {
    address: String,
    cluster_name: String,
    pub(super) cluster_id: Option<String>,
    /// The node that answered. The API shows it, and the members, only to a monitoring account.
    pub(super) node: Option<String>,
    pub(super) members: BTreeSet<String>,
}

#[derive(Clone, Debug)]
pub(super) struct AmqpClaim {
    pub(super) address: String,
    /// Empty if the server gave none. It is then not RabbitMQ, and agrees with no other address.
    pub(super) cluster_name: String,
}

impl ClusterClaims {
    /// The name from the most reliable address: the node, then the API, then AMQP.
    pub(super) fn cluster_name(&self) -> Option<&str> {
        match (&self.node, &self.api, &self.amqp) {
            (Some(node), _, _) => Some(&node.cluster_name),
            (None, Some(api), _) => Some(&api.cluster_name),
            (None, None, Some(amqp)) if !amqp.cluster_name.is_empty() => Some(&amqp.cluster_name),
            _ => None,
        }
    }

    /// The address that [`Self::cluster_name`] comes from, in words.
    fn source_of_name(&self) -> String {
        match (&self.node, &self.api, &self.amqp) {
            (None, Some(api), _) => format!("the API at {}", api.address),
            (None, None, Some(amqp)) => format!("AMQP at {}", amqp.address),
            _ => "node access".into(),
        }
    }

    /// Whether the most reliable address accepts `name` as a name of its cluster.
    fn is_name_of_cluster(&self, name: &str) -> bool {
        match (&self.node, &self.api) {
            (Some(node), _) => node.all_names.contains(name),
            (None, Some(api)) => api.cluster_name == name || api.is_default_name_of_member(name),
            // Only AMQP is left. If it gave no name either, nothing speaks against `name`.
            (None, None) => self.cluster_name().is_none_or(|known| known == name),
        }
    }

    /// Why the addresses cannot all belong to one cluster, if they cannot. `configured` is the
    /// `cluster_name` of the connection in the config file.
    ///
    /// The API's name, AMQP's name and `configured` must each be a name that the most reliable
    /// address accepts. The API's id and node must also fit the cluster that node access shows.
    pub(super) fn conflict(&self, configured: Option<&str>) -> Option<String> {
        // If no address gave a name, there is nothing to compare, and so no conflict.
        let name = self.cluster_name()?;
        if let Some(api) = &self.api {
            if !self.is_name_of_cluster(&api.cluster_name) {
                let other_source = format!("the API at {} leads to", api.address);
                return Some(self.describe_conflict(name, &other_source, &api.cluster_name));
            }
            if let Some(node) = &self.node
                && api.is_outside(node)
            {
                return Some(format!(
                    "node access and the API at {} lead to two clusters that are both called \
                     {name:?}. Give addresses of one cluster",
                    api.address
                ));
            }
        }
        if let Some(amqp) = &self.amqp
            && !self.is_name_of_cluster(&amqp.cluster_name)
        {
            let other_source = format!("AMQP at {} leads to", amqp.address);
            return Some(self.describe_conflict(name, &other_source, &amqp.cluster_name));
        }
        if let Some(configured) = configured
            && !self.is_name_of_cluster(configured)
        {
            let other_source = "the connection's `cluster_name` in the config file names";
            let mut why = self.describe_conflict(name, other_source, configured);
            why += ". If the cluster was renamed, change `cluster_name`";
            return Some(why);
        }
        None
    }

    /// `other_source` is a subject with its verb, such as "AMQP at mq:5672 leads to".
    fn describe_conflict(&self, name: &str, other_source: &str, other_name: &str) -> String {
        let source = self.source_of_name();
        let mut why = format!(
            "{source} leads to cluster {name:?}, but {other_source} cluster {other_name:?}. Give \
             addresses of one cluster"
        );
        let are_default_names = name.contains('@') && other_name.contains('@');
        if are_default_names {
            why += ". If these are two nodes of one cluster, name the cluster with \
                    `rabbitmqctl set_cluster_name`";
        }
        why
    }
}

impl ApiClaim {
    /// `None` if the overview has no cluster name.
    pub(super) fn from_overview(address: &str, overview: &Overview) -> Option<Self> {
        let mut claim = Self {
            address: address.into(),
            cluster_name: overview.cluster_name.clone()?,
            ..Self::default()
        };
        if !overview.node.is_empty() {
            claim.node = Some(overview.node.clone());
        }
        for listener in &overview.listeners {
            claim.members.insert(listener.node.clone());
        }
        Some(claim)
    }

    /// Whether the API's cluster id or its node shows that it is not part of `cluster`.
    fn is_outside(&self, cluster: &Membership) -> bool {
        if let Some(api_id) = &self.cluster_id
            && let Some(node_id) = &cluster.cluster_id
            && api_id != node_id
        {
            return true;
        }
        self.node
            .as_ref()
            .is_some_and(|node| !cluster.members.contains(node))
    }

    /// Whether the cluster was never named, and one of its members would call it `name`.
    ///
    /// The node `PREFIX@HOST` calls such a cluster `PREFIX@MACHINE`, where MACHINE is the name
    /// that its machine has for itself. HOST can be another name, such as `localhost`.
    fn is_default_name_of_member(&self, name: &str) -> bool {
        let Some((api_prefix, api_host)) =
            self.node.as_deref().and_then(|node| node.split_once('@'))
        else {
            return false;
        };
        // A cluster name that does not start with the answering node's `PREFIX@` was set by hand.
        let Some(api_machine) = self.cluster_name.strip_prefix(&format!("{api_prefix}@")) else {
            return false;
        };
        let Some((prefix, machine)) = name.split_once('@') else {
            return false;
        };
        self.members
            .iter()
            .any(|member| match member.split_once('@') {
                Some((member_prefix, _)) if member_prefix != prefix => false,
                // A member on the API's host has the API's machine name.
                Some((_, host)) if host == api_host => machine == api_machine,
                Some((_, host)) => is_same_host(host, machine),
                None => false,
            })
    }
}

/// Compares two host names, one of which may lack the domain.
fn is_same_host(left: &str, right: &str) -> bool {
    left.split('.')
        .zip(right.split('.'))
        .all(|(left, right)| left.eq_ignore_ascii_case(right))
}
