//! Shovels and federation: the *links* that move messages on without any client.
//!
//! "The source" is where the data came from: a live cluster, or files. Nothing here holds a user
//! name or a password. Those are removed when a URI is read.

mod address;
mod federation;
mod shovel;
mod status;

use serde::{Deserialize, Serialize};

pub(crate) use address::{BrokerAddress, Listener};
pub(crate) use federation::{FederationLink, Upstream, UpstreamSet};
pub(crate) use shovel::{AckMode, Shovel, ShovelDestination, ShovelEnd, ShovelSource};
pub(crate) use status::LinkStatus;

/// The links that are declared in one vhost. A list is `None` if the source did not give it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Links {
    /// The dynamic shovels, sorted by name. Their ends can be in any vhost, or on another broker.
    pub(crate) shovels: Option<Vec<Shovel>>,
    /// Sorted by name.
    pub(crate) upstreams: Option<Vec<Upstream>>,
    pub(crate) upstream_sets: Vec<UpstreamSet>,
    /// The federation links that the nodes report. Files have none.
    pub(crate) federation: Option<Vec<FederationLink>>,
}

impl Links {
    pub(crate) fn is_unread(&self) -> bool {
        *self == Self::default()
    }
}

/// What a cluster says about links outside any vhost.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ClusterLinks {
    /// The shovels in the nodes' config files. `None` without node access.
    pub(crate) static_shovels: Option<Vec<Shovel>>,
    /// The AMQP ports of the nodes. They show which addresses lead back to this cluster.
    pub(crate) listeners: Vec<Listener>,
}

impl ClusterLinks {
    pub(crate) fn is_unread(&self) -> bool {
        *self == Self::default()
    }
}
