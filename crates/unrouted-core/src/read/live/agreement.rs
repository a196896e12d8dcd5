//! Compares what the nodes of a cluster hold, and which members each works with.

use std::collections::{BTreeMap, BTreeSet};

use super::Page;
use crate::model::cluster_state::{
    Alarm, Disagreement, Resource, SharedKind, SharedObject, Split, SplitKind,
};
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Policy, Queue, Vhost};
use crate::read::term::Term;

/// What the nodes have told so far.
#[derive(Default)]
pub(super) struct Agreement {
    /// The members that the first node works with.
    first_peers: Option<BTreeSet<Name>>,
    disagreements: BTreeSet<Disagreement>,
}

impl Agreement {
    /// Takes in a node's `cluster_state` page.
    pub(super) fn add_state(&mut self, page: &Page<'_>, snapshot: &mut Snapshot) -> Option<()> {
        let names = |field| {
            page.body
                .field(field)?
                .as_list()?
                .iter()
                .map(Term::as_name)
                .collect::<Option<Vec<Name>>>()
        };
        let connected = names("peers")?;
        let (peers, absent): (Vec<Name>, Vec<Name>) = snapshot
            .members
            .iter()
            .cloned()
            .partition(|member| connected.contains(member));

        // A node goes on reporting a partition for a while after the other node has joined it again.
        let reported: Vec<Name> = names("partitions")?
            .into_iter()
            .filter(|other| absent.contains(other))
            .collect();
        if !reported.is_empty() {
            snapshot.add_split(Split {
                node: page.node.clone(),
                kind: SplitKind::Reported,
                others: reported,
            });
        }
        if page.body.field("needs_majority")?.as_flag()? && peers.len() <= absent.len() {
            snapshot.add_split(Split {
                node: page.node.clone(),
                kind: SplitKind::Minority,
                others: absent,
            });
        }
        let peers = BTreeSet::from_iter(peers);
        if *self.first_peers.get_or_insert_with(|| peers.clone()) != peers {
            self.disagreements.insert(Disagreement::Peers);
        }

        // Not a list if the node's alarm handler did not answer.
        if let Some(alarms) = page.body.field("alarms")?.as_list() {
            snapshot
                .cluster_state
                .add_alarms(alarms.iter().map(alarm).collect::<Option<Vec<_>>>()?);
        }
        Some(())
    }

    /// Notes what another node holds differently from the entry node. The audit compares their bindings.
    pub(super) fn compare(&mut self, entry: &BTreeMap<Name, Vhost>, other: &BTreeMap<Name, Vhost>) {
        for name in entry.keys().chain(other.keys()).collect::<BTreeSet<_>>() {
            let mut add = |kind, objects: Vec<Name>| {
                let object = |object| SharedObject {
                    kind,
                    vhost: name.clone(),
                    name: object,
                };
                self.disagreements
                    .extend(objects.into_iter().map(object).map(Disagreement::Object));
            };
            let (Some(entry), Some(other)) = (entry.get(name), other.get(name)) else {
                add(SharedKind::Vhost, vec![name.clone()]);
                continue;
            };
            add(
                SharedKind::Exchange,
                differing(&entry.exchanges, &other.exchanges, PartialEq::eq),
            );
            add(
                SharedKind::Queue,
                differing(&entry.queues, &other.queues, have_same_settings),
            );
            add(
                SharedKind::Policy,
                differing_policies(&entry.policies, &other.policies),
            );
            add(
                SharedKind::OperatorPolicy,
                differing_policies(&entry.operator_policies, &other.operator_policies),
            );
        }
    }

    pub(super) fn finish(self, snapshot: &mut Snapshot) {
        snapshot.cluster_state.unconfirmed = self.disagreements.into_iter().collect();
    }
}

fn alarm(term: &Term) -> Option<Alarm> {
    let [resource, node] = term.as_tuple()?;
    let resource = if resource.is_atom("memory") {
        Resource::Memory
    } else {
        Resource::Disk
    };
    Some(Alarm {
        resource,
        node: node.as_name()?,
    })
}

/// The names that only one side has, or that stand for different things.
fn differing<T>(
    left: &BTreeMap<Name, T>,
    right: &BTreeMap<Name, T>,
    is_same: impl Fn(&T, &T) -> bool,
) -> Vec<Name> {
    let changed = left
        .iter()
        .filter(|(name, own)| !right.get(*name).is_some_and(|other| is_same(own, other)));
    let added = right.keys().filter(|name| !left.contains_key(*name));
    changed
        .map(|(name, _)| name)
        .chain(added)
        .cloned()
        .collect()
}

fn differing_policies(left: &[Policy], right: &[Policy]) -> Vec<Name> {
    let by_name = |policies: &[Policy]| {
        policies
            .iter()
            .map(|policy| (policy.name.clone(), policy.clone()))
            .collect()
    };
    differing(&by_name(left), &by_name(right), PartialEq::eq)
}

/// A queue's leader, state and counts change all the time.
fn have_same_settings(left: &Queue, right: &Queue) -> bool {
    left.type_name == right.type_name
        && left.durable == right.durable
        && left.auto_delete == right.auto_delete
        && left.exclusive == right.exclusive
        && left.arguments == right.arguments
        && left.policy == right.policy
}
