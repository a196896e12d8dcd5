//! Shovels and federation: the *links* that move messages on without any client.
//!
//! "The source" is where the data came from: a live cluster, or files. Nothing here holds a user
//! name or a password. Those are removed when a URI is read.

mod address;
mod federation;
mod shovel;
mod status;

use serde::{Deserialize, Serialize};

use crate::model::name::Name;

pub(crate) use address::{BrokerAddress, Listener, percent_decoded};
pub(crate) use federation::{FederationLink, Upstream, UpstreamSet, UpstreamSetMember};
pub(crate) use shovel::{AckMode, Shovel, ShovelDestination, ShovelEnd, ShovelSource};
pub(crate) use status::LinkStatus;

/// The links that are declared in one vhost. A list is `None` if the source did not give it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Links {
    /// The dynamic shovels, sorted by name. Their ends can be in any vhost, or on another broker.
    pub(crate) shovels: Option<Vec<Shovel>>,
    /// The shovels that are known only from their state, because the account may not read their
    /// definitions. There may be more. One that does not run has no addresses, and the ack mode of
    /// each is assumed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) reported_shovels: Vec<Shovel>,
    /// Sorted by name.
    pub(crate) upstreams: Option<Vec<Upstream>>,
    pub(crate) upstream_sets: Vec<UpstreamSet>,
    /// The federation links that the nodes report, sorted by upstream and downstream. `None` if
    /// their state was not read, as from a file. If it was, a link that a policy asks for and that
    /// is not listed does not run.
    pub(crate) federation: Option<Vec<FederationLink>>,
    /// Whether `federation` lacks the reports of some node. A link that is not listed may then run.
    #[serde(default)]
    pub(crate) federation_is_partial: bool,
    /// Whether the plugin for federated exchanges is known to be off on every node that was read.
    pub(crate) exchange_federation_is_off: bool,
    /// The same for federated queues. From 4.2 the two have a plugin each.
    pub(crate) queue_federation_is_off: bool,
    /// The links whose definitions could not be understood. Each has a gap too.
    pub(crate) unreadable: Vec<UnreadableLink>,
}

/// A declared link that may move messages in a way that is not known.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct UnreadableLink {
    pub(crate) component: LinkComponent,
    pub(crate) name: Name,
}

/// The kinds of runtime parameter that declare links.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum LinkComponent {
    Shovel,
    Upstream,
    UpstreamSet,
}

impl LinkComponent {
    /// The kind for a parameter's `component`.
    pub(crate) fn named(component: &[u8]) -> Option<Self> {
        match component {
            b"shovel" => Some(Self::Shovel),
            b"federation-upstream" => Some(Self::Upstream),
            b"federation-upstream-set" => Some(Self::UpstreamSet),
            _ => None,
        }
    }

    pub(crate) fn noun(self) -> &'static str {
        match self {
            Self::Shovel => "shovel",
            Self::Upstream => "federation upstream",
            Self::UpstreamSet => "federation upstream set",
        }
    }
}

impl Links {
    pub(crate) fn is_unread(&self) -> bool {
        *self == Self::default()
    }

    /// Records that the source gave the list of this kind, even if that is empty.
    pub(crate) fn mark_read(&mut self, component: LinkComponent) {
        match component {
            LinkComponent::Shovel => {
                self.shovels.get_or_insert_default();
            }
            LinkComponent::Upstream => {
                self.upstreams.get_or_insert_default();
            }
            LinkComponent::UpstreamSet => {}
        }
    }

    /// A copy that says only whether each link runs. A broken link changes between starting, down
    /// and absent as it retries, and that is no change to where messages go.
    pub(crate) fn without_errors(&self) -> Self {
        let mut links = self.clone();
        let shovels = links.shovels.iter_mut().flatten();
        for shovel in shovels.chain(&mut links.reported_shovels) {
            shovel.forget_error();
        }
        if let Some(federation) = &mut links.federation {
            federation.retain(|link| link.status == LinkStatus::Running);
        }
        links
    }
}

/// What a cluster says about links outside any vhost.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ClusterLinks {
    /// The shovels in the nodes' config files. `None` without node access.
    pub(crate) static_shovels: Option<Vec<Shovel>>,
    /// Shovels that have an end in a vhost of the snapshot, but are declared in a vhost that was
    /// left out of it. Each comes with that vhost's name.
    pub(crate) declared_elsewhere: Vec<(Name, Shovel)>,
    /// The AMQP ports of the nodes. They show which addresses lead back to this cluster.
    pub(crate) listeners: Vec<Listener>,
}

impl ClusterLinks {
    /// A port is listed once for each address that it listens on, and is kept once.
    pub(crate) fn set_listeners(&mut self, mut listeners: Vec<Listener>) {
        listeners.sort();
        listeners.dedup();
        self.listeners = listeners;
    }

    /// See [`Links::without_errors`].
    pub(crate) fn without_errors(&self) -> Self {
        let mut links = self.clone();
        let elsewhere = links
            .declared_elsewhere
            .iter_mut()
            .map(|(_, shovel)| shovel);
        for shovel in elsewhere.chain(links.static_shovels.iter_mut().flatten()) {
            shovel.forget_error();
        }
        links
    }

    pub(crate) fn is_unread(&self) -> bool {
        *self == Self::default()
    }
}
