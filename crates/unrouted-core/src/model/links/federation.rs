//! Federation, which copies or moves messages from an *upstream* broker to a *downstream* one.
//!
//! All of it is declared downstream: the upstreams as parameters, and a policy that says which
//! exchanges and queues receive from them.

use serde::{Deserialize, Serialize};

use super::{AckMode, BrokerAddress, LinkStatus};
use crate::model::name::Name;
use crate::model::topology::Destination;

/// A broker or vhost from which federated exchanges and queues receive.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Upstream {
    pub(crate) name: Name,
    /// A link connects to one of these. Empty if they could not be read.
    pub(crate) addresses: Vec<BrokerAddress>,
    /// The exchange to receive from. Without one, it has the downstream exchange's name.
    pub(crate) exchange: Option<Name>,
    /// The queue to receive from. Without one, it has the downstream queue's name.
    pub(crate) queue: Option<Name>,
    /// How many federation links a message may pass, including this one.
    pub(crate) max_hops: u64,
    pub(crate) ack_mode: AckMode,
}

/// A named group of upstreams. The set `all` needs no declaration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct UpstreamSet {
    pub(crate) name: Name,
    pub(crate) members: Vec<UpstreamSetMember>,
}

/// An upstream in a set, with the settings that the set overrides.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct UpstreamSetMember {
    pub(crate) upstream: Name,
    pub(crate) exchange: Option<Name>,
    pub(crate) queue: Option<Name>,
    pub(crate) max_hops: Option<u64>,
    pub(crate) ack_mode: Option<AckMode>,
}

/// What a node reports of the link from one upstream to one exchange or queue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FederationLink {
    pub(crate) upstream: Name,
    pub(crate) downstream: Destination,
    pub(crate) status: LinkStatus,
}
