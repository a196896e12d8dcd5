//! The other clusters into which an explainer may follow a message.

use crate::analysis::explain::Explainer;
use crate::model::snapshot::Snapshot;

/// A cluster that was read through a connection in the config file.
pub(in crate::analysis::explain) struct OtherCluster<'a> {
    pub(super) connection: String,
    pub(super) explainer: Explainer<'a>,
}

impl<'a> Explainer<'a> {
    /// Names the hosts and AMQP ports by which links know this explainer's own cluster.
    pub fn known_as(mut self, addresses: &[(String, u16)]) -> Self {
        for (host, port) in addresses {
            self.addresses.push((host.to_ascii_lowercase(), *port));
        }
        self
    }

    /// Lets journeys go on in another cluster. `addresses` are the hosts and AMQP ports by which
    /// links know that cluster, and `connection` is the name that answers show for it.
    pub fn with_cluster(
        mut self,
        connection: &str,
        addresses: &[(String, u16)],
        snapshot: &'a Snapshot,
    ) -> Self {
        self.other_clusters.push(OtherCluster {
            connection: connection.to_owned(),
            explainer: Explainer::new(snapshot).known_as(addresses),
        });
        self
    }
}
