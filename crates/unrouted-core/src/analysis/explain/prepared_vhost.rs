//! One vhost with what every question about it needs: its router, and how each node really routes.
//!
//! An *overlay* says how one node's routing tables differ from the declared bindings. Nodes with
//! equal overlays form a *group*, so that a message is routed once for all of them.

use std::sync::OnceLock;

use super::hints::{DelayIndex, HintIndex};
use super::journey::RestlessQueues;
use super::routes::{ClusterRoutes, NodeRoute};
use crate::analysis::audit::Audit;
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Binding, Vhost};
use crate::routing::route::{DECLARED, Message, Overlay, Router};

pub(crate) struct PreparedVhost<'a> {
    pub(crate) name: &'a Name,
    pub(crate) router: Router<'a>,
    /// Empty when all nodes route by the declared bindings.
    node_groups: Vec<NodeGroup>,
    /// The queues whose bindings the broker does not list, because their node is down.
    pub(super) queues_with_hidden_bindings: Vec<&'a Name>,
    /// Built for the first hint that needs it.
    pub(super) delay_index: OnceLock<DelayIndex<'a>>,
    pub(super) hint_index: HintIndex<'a>,
    /// Built for the first fast answer.
    pub(super) restless_queues: OnceLock<RestlessQueues<'a>>,
}

/// Nodes whose routing tables differ from the declared bindings in the same way.
struct NodeGroup {
    overlay: Overlay,
    /// Sorted.
    nodes: Vec<Name>,
}

impl<'a> PreparedVhost<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot, name: &'a Name, vhost: &'a Vhost) -> Self {
        let router = Router::of(snapshot, name, vhost);
        Self {
            name,
            node_groups: group_nodes(snapshot, name, &router),
            router,
            queues_with_hidden_bindings: snapshot.coverage().queues_with_hidden_bindings(name),
            delay_index: OnceLock::new(),
            hint_index: HintIndex::default(),
            restless_queues: OnceLock::new(),
        }
    }

    /// The declared exchanges, queues, bindings and policies.
    pub(crate) fn topology(&self) -> &'a Vhost {
        self.router.vhost
    }

    /// The nodes whose routing tables differ from the declared bindings anywhere in the vhost.
    pub(super) fn differing_nodes(&self) -> Vec<Name> {
        let mut nodes = Vec::new();
        for group in &self.node_groups {
            if !group.overlay.is_empty() {
                nodes.extend_from_slice(&group.nodes);
            }
        }
        nodes.sort();
        nodes
    }

    /// The nodes that do not route by this declared binding.
    pub(crate) fn dead_on(&self, exchange: &Name, binding: &Binding) -> Vec<Name> {
        let mut nodes = Vec::new();
        for group in &self.node_groups {
            if group.overlay.lacks(exchange, binding) {
                nodes.extend_from_slice(&group.nodes);
            }
        }
        nodes
    }

    /// A message's routes inside this vhost.
    pub(super) fn routes(&self, message: &Message<'_>) -> ClusterRoutes<'_> {
        let on_nodes = self.node_groups.iter().map(|group| NodeRoute {
            route: self.router.publish(message, &group.overlay),
            overlay: &group.overlay,
            nodes: &group.nodes,
        });
        ClusterRoutes {
            declared: self.router.route(message),
            on_nodes: on_nodes.collect(),
        }
    }

    /// One overlay for each way in which nodes route. There is always at least one.
    pub(crate) fn overlays(&self) -> Vec<&Overlay> {
        if self.node_groups.is_empty() {
            return vec![&DECLARED];
        }
        let groups = self.node_groups.iter();
        groups.map(|group| &group.overlay).collect()
    }

    pub(super) fn overlay_of(&self, node: &Name) -> &Overlay {
        let mut groups = self.node_groups.iter();
        match groups.find(|group| group.nodes.contains(node)) {
            Some(group) => &group.overlay,
            None => &DECLARED,
        }
    }
}

/// Groups the nodes by equal overlays. There are no groups if every overlay is empty.
fn group_nodes(snapshot: &Snapshot, vhost_name: &Name, router: &Router<'_>) -> Vec<NodeGroup> {
    // The audit gives one overlay for each node, in the order of `snapshot.nodes`.
    let overlays = Audit::new(snapshot, vhost_name, router.vhost).overlays;
    let mut groups: Vec<NodeGroup> = Vec::new();
    for (overlay, node) in overlays.into_iter().zip(&snapshot.nodes) {
        // With the v4 topic tables of RabbitMQ 4.3, a node also routes the empty key by the
        // bindings of other exchanges.
        let overlay = overlay.with_shared_root(node, vhost_name, router);
        match groups.iter_mut().find(|group| group.overlay == overlay) {
            Some(group) => group.nodes.push(node.name.clone()),
            None => groups.push(NodeGroup {
                overlay,
                nodes: vec![node.name.clone()],
            }),
        }
    }
    if groups.iter().all(|group| group.overlay.is_empty()) {
        return Vec::new();
    }
    for group in &mut groups {
        group.nodes.sort();
    }
    groups
}
