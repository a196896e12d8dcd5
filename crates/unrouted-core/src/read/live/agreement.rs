//! Looks for signs of a partition: nodes that hold different objects, or see different members.
//!
//! The entry node runs our script and is read first, and the other nodes are compared with it. A
//! node's peers are the members that it works with. A page is one message from our Erlang script on
//! a node: a tag and a body. A function that returns `Option` gives `None` for data that it does
//! not understand.

use std::collections::{BTreeMap, BTreeSet};

use super::{Page, names_in};
use crate::model::cluster_state::{
    Alarm, Disagreement, Resource, SharedKind, SharedObject, Split, SplitKind,
};
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Policy, Queue, Vhost};
use crate::read::term::Term;

/// How far the nodes that have been read agree with each other.
#[derive(Default)]
pub(super) struct Agreement {
    /// The members that the entry node works with.
    entry_peers: Option<BTreeSet<Name>>,
    disagreements: BTreeSet<Disagreement>,
}

impl Agreement {
    /// Reads a node's `cluster_state` page: records its signs of a partition, and its alarms.
    pub(super) fn add_state(&mut self, page: &Page<'_>, snapshot: &mut Snapshot) -> Option<()> {
        let connected = names_in(page.body.field("peers")?)?;
        let (peers, absent): (Vec<Name>, Vec<Name>) = snapshot
            .members
            .iter()
            .cloned()
            .partition(|member| connected.contains(member));

        // A node goes on reporting a partition for a while after the other node has come back.
        let mut reported = names_in(page.body.field("partitions")?)?;
        reported.retain(|other| absent.contains(other));
        if !reported.is_empty() {
            snapshot.add_split(Split {
                node: page.node.clone(),
                kind: SplitKind::Reported,
                others: reported,
            });
        }
        // The node has no majority if it works with only half of the members, or fewer.
        let needs_majority = page.body.field("needs_majority")?.as_flag()?;
        if needs_majority && peers.len() <= absent.len() {
            snapshot.add_split(Split {
                node: page.node.clone(),
                kind: SplitKind::Minority,
                others: absent,
            });
        }
        self.compare_peers(peers.into_iter().collect());

        // The field is not a list if the node's alarm handler did not answer.
        if let Some(alarms) = page.body.field("alarms")?.as_list() {
            let alarms: Vec<Alarm> = alarms.iter().map(decode_alarm).collect::<Option<_>>()?;
            snapshot.cluster_state.add_alarms(alarms);
        }
        Some(())
    }

    /// The first call is for the entry node, and stores its peers. Later calls compare with them.
    fn compare_peers(&mut self, peers: BTreeSet<Name>) {
        let Some(entry_peers) = &self.entry_peers else {
            self.entry_peers = Some(peers);
            return;
        };
        if *entry_peers != peers {
            self.disagreements.insert(Disagreement::Peers);
        }
    }

    /// Records the objects in which another node differs from the entry node. Their bindings are
    /// compared later, with the routing tables.
    pub(super) fn compare(&mut self, entry: &BTreeMap<Name, Vhost>, other: &BTreeMap<Name, Vhost>) {
        let names: BTreeSet<&Name> = entry.keys().chain(other.keys()).collect();
        for name in names {
            match (entry.get(name), other.get(name)) {
                (Some(entry), Some(other)) => self.compare_vhost(name, entry, other),
                // Only one of the two nodes has this vhost.
                _ => self.add_objects(SharedKind::Vhost, name, vec![name.clone()]),
            }
        }
    }

    fn compare_vhost(&mut self, vhost: &Name, entry: &Vhost, other: &Vhost) {
        let exchanges = differing_names(&entry.exchanges, &other.exchanges, PartialEq::eq);
        self.add_objects(SharedKind::Exchange, vhost, exchanges);

        let queues = differing_names(&entry.queues, &other.queues, have_same_settings);
        self.add_objects(SharedKind::Queue, vhost, queues);

        let policies = differing_policies(&entry.policies, &other.policies);
        self.add_objects(SharedKind::Policy, vhost, policies);

        let policies = differing_policies(&entry.operator_policies, &other.operator_policies);
        self.add_objects(SharedKind::OperatorPolicy, vhost, policies);
    }

    fn add_objects(&mut self, kind: SharedKind, vhost: &Name, names: Vec<Name>) {
        for name in names {
            let object = SharedObject {
                kind,
                vhost: vhost.clone(),
                name,
            };
            self.disagreements.insert(Disagreement::Object(object));
        }
    }

    /// Leaves the disagreements in the snapshot. They count only if a second read shows them too.
    pub(super) fn finish(self, snapshot: &mut Snapshot) {
        snapshot.cluster_state.unconfirmed = self.disagreements.into_iter().collect();
    }
}

fn decode_alarm(term: &Term) -> Option<Alarm> {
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

/// The names that only one side has, or whose objects are not the same.
fn differing_names<T>(
    left: &BTreeMap<Name, T>,
    right: &BTreeMap<Name, T>,
    are_same: impl Fn(&T, &T) -> bool,
) -> Vec<Name> {
    let mut names = Vec::new();
    for (name, on_left) in left {
        if !right
            .get(name)
            .is_some_and(|on_right| are_same(on_left, on_right))
        {
            names.push(name.clone());
        }
    }
    let only_on_right = right.keys().filter(|name| !left.contains_key(*name));
    names.extend(only_on_right.cloned());
    names
}

fn differing_policies(left: &[Policy], right: &[Policy]) -> Vec<Name> {
    differing_names(&by_name(left), &by_name(right), PartialEq::eq)
}

fn by_name(policies: &[Policy]) -> BTreeMap<Name, &Policy> {
    policies
        .iter()
        .map(|policy| (policy.name.clone(), policy))
        .collect()
}

/// Whether two copies of a queue agree. The leader, the state and the counts are not compared,
/// because they change all the time.
fn have_same_settings(left: &Queue, right: &Queue) -> bool {
    left.type_name == right.type_name
        && left.durable == right.durable
        && left.auto_delete == right.auto_delete
        && left.exclusive == right.exclusive
        && left.arguments == right.arguments
        && left.policy == right.policy
}
