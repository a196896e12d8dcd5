//! The exchanges, queues, bindings and policies that differ between two topologies.
//!
//! What a broker adds by itself, such as the built-in exchanges, is no difference.
//!
//! A *side* is one of the two topologies. An *extent* says how completely a list of objects was
//! read.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize, Serializer};
use serde_json::json;

use super::BeforeAndAfter;
use super::fields::{self, FieldChange};
use super::internal_exchanges::without_internal_exchanges;
use super::links;
use crate::model::coverage::{Gap, GapKind};
use crate::model::exclusions::{Exclusions, PassedOver};
use crate::model::name::Name;
use crate::model::topology::{Binding, Destination, Exchange, Extent, Policy, Vhost};

/// The kind of object that differs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Object {
    Exchange,
    Queue,
    Binding,
    Policy,
    OperatorPolicy,
    Shovel,
    /// A shovel in a node's config file.
    StaticShovel,
    #[serde(rename = "federation-upstream")]
    Upstream,
    #[serde(rename = "federation-upstream-set")]
    UpstreamSet,
}

/// How an object differs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Difference {
    Added,
    Removed,
    /// Both sides have it, with different fields. A binding is never changed.
    Changed,
}

/// One object that differs.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ObjectChange {
    pub vhost: Name,
    pub object: Object,
    pub change: Difference,
    /// The object's name. A binding has the name of its source exchange.
    pub name: Name,
    #[serde(
        skip_serializing_if = "Option::is_none",
        serialize_with = "serialize_binding"
    )]
    pub binding: Option<Binding>,
    /// The fields that differ in a changed object.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<FieldChange>,
}

/// Writes a binding with the field names of the management API.
fn serialize_binding<S: Serializer>(
    binding: &Option<Binding>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let as_json = |binding: &Binding| {
        json!({
            "destination": binding.destination.name,
            "destination_type": binding.destination.kind,
            "routing_key": binding.key,
            "arguments": binding.arguments.to_json(),
        })
    };
    binding.as_ref().map(as_json).serialize(serializer)
}

impl ObjectChange {
    /// The object in words, such as `queue "audit"`.
    pub fn subject(&self) -> String {
        let name = &self.name;
        if let Some(binding) = &self.binding {
            return format!("binding {binding} of exchange {name}");
        }
        match self.object {
            Object::Exchange => format!("exchange {name}"),
            Object::Queue => format!("queue {name}"),
            Object::OperatorPolicy => format!("operator policy {name}"),
            Object::Shovel => format!("shovel {name}"),
            Object::StaticShovel => format!("static shovel {name}"),
            Object::Upstream => format!("federation upstream {name}"),
            Object::UpstreamSet => format!("federation upstream set {name}"),
            // A change to a binding always has `binding` set, and so has returned above.
            Object::Policy | Object::Binding => format!("policy {name}"),
        }
    }

    /// Whether the object is passed over, or is a binding from or to one that is.
    pub(crate) fn is_passed_over(&self, exclusions: &Exclusions, passed: &mut PassedOver) -> bool {
        let source = Destination::exchange(self.name.clone());
        self.target()
            .is_some_and(|target| passed.takes(exclusions, target))
            || (self.binding.is_some() && passed.takes(exclusions, source))
    }

    /// The queue or the exchange itself, or the destination of a binding. `None` for a policy or a
    /// link.
    pub fn target(&self) -> Option<Destination> {
        match self.object {
            Object::Exchange => Some(Destination::exchange(self.name.clone())),
            Object::Queue => Some(Destination::queue(self.name.clone())),
            _ => Some(self.binding.as_ref()?.destination.clone()),
        }
    }
}

/// The objects of one vhost that differ: first exchanges, then queues, bindings, policies and
/// links. Apart from links, a kind of object that one side has not read gives a gap.
pub(crate) fn object_changes(
    name: &Name,
    vhosts: BeforeAndAfter<&Vhost>,
    gaps: &mut Vec<Gap>,
) -> Vec<ObjectChange> {
    let simplified = vhosts.map(without_internal_exchanges);
    let mut comparison = VhostComparison {
        name,
        vhosts: simplified.as_deref(),
        changes: Vec::new(),
        gaps,
    };
    comparison.compare_exchanges();
    comparison.compare_queues();
    comparison.compare_bindings();
    comparison.compare_policies();
    comparison.changes.extend(links::changes(name, vhosts));
    comparison.changes
}

struct VhostComparison<'c> {
    name: &'c Name,
    vhosts: BeforeAndAfter<&'c Vhost>,
    changes: Vec<ObjectChange>,
    gaps: &'c mut Vec<Gap>,
}

impl VhostComparison<'_> {
    fn compare_exchanges(&mut self) {
        let either_side_has_any = self.vhosts.any(|vhost| !vhost.exchanges.is_empty());
        if self
            .vhosts
            .any(|vhost| vhost.known.exchanges == Extent::Unread)
        {
            if either_side_has_any {
                self.add_gap("exchanges");
            }
            return;
        }
        let exchanges = self.vhosts.map(|vhost| {
            let all = vhost.exchanges.iter();
            all.filter(|(name, _)| !Exchange::is_built_in(name))
                .collect()
        });
        self.compare_by_name(Object::Exchange, exchanges, fields::of_exchanges);
    }

    fn compare_queues(&mut self) {
        let either_side_has_any = self.vhosts.any(|vhost| !vhost.queues.is_empty());
        if self
            .vhosts
            .any(|vhost| vhost.known.queues == Extent::Unread)
        {
            if either_side_has_any {
                self.add_gap("queues");
            }
            return;
        }
        let queues = self.vhosts.map(|vhost| {
            let all = vhost.queues.iter();
            all.filter(|(name, _)| !self.is_left_out_of_an_export(vhost, name))
                .collect()
        });
        // A side that does not state the vhost's default type would be declared under the other's.
        let stated = self.vhosts.map(|vhost| vhost.default_queue_type.as_ref());
        let default_types = BeforeAndAfter {
            before: stated.before.or(stated.after),
            after: stated.after.or(stated.before),
        };
        self.compare_by_name(Object::Queue, queues, |before, after| {
            fields::of_queues(before, after, default_types)
        });
    }

    fn compare_bindings(&mut self) {
        let either_side_has_any = self.vhosts.any(|vhost| !vhost.bindings.is_empty());
        if self
            .vhosts
            .any(|vhost| vhost.known.bindings == Extent::Unread)
        {
            if either_side_has_any {
                self.add_gap("bindings");
            }
            return;
        }
        let BeforeAndAfter { before, after } = self.vhosts;
        self.add_bindings_only_in(before, after, Difference::Removed);
        self.add_bindings_only_in(after, before, Difference::Added);
    }

    fn add_bindings_only_in(&mut self, vhost: &Vhost, other: &Vhost, difference: Difference) {
        for (source, binding) in vhost.all_bindings() {
            let destination = &binding.destination;
            if destination.is_queue() && self.is_left_out_of_an_export(vhost, &destination.name) {
                continue;
            }
            let twins = Binding::twins_in(other.bindings_from(source), binding.link());
            let is_alike =
                |twin: &Binding| fields::are_same_arguments(&binding.arguments, &twin.arguments);
            // A headers exchange can have thousands of twins, and most are exactly the same.
            let other_has_it = twins.binary_search(binding).is_ok() || twins.iter().any(is_alike);
            if !other_has_it {
                self.changes.push(ObjectChange {
                    vhost: self.name.clone(),
                    object: Object::Binding,
                    change: difference,
                    name: source.clone(),
                    binding: Some(binding.clone()),
                    fields: Vec::new(),
                });
            }
        }
    }

    fn compare_policies(&mut self) {
        let either_side_has_any = self.vhosts.any(|vhost| !vhost.policies.is_empty());
        if self
            .vhosts
            .any(|vhost| vhost.known.policies == Extent::Unread)
        {
            if either_side_has_any {
                self.add_gap("policies");
            }
            return;
        }
        let policies = self.vhosts.map(|vhost| by_name(&vhost.policies));
        self.compare_by_name(Object::Policy, policies, fields::of_policies);
        if self.vhosts.any(|vhost| vhost.lacks_operator_policies) {
            if self.vhosts.any(|vhost| !vhost.operator_policies.is_empty()) {
                self.add_gap("operator policies");
            }
            return;
        }
        let policies = self.vhosts.map(|vhost| by_name(&vhost.operator_policies));
        self.compare_by_name(Object::OperatorPolicy, policies, fields::of_policies);
    }

    fn compare_by_name<T>(
        &mut self,
        object: Object,
        objects: BeforeAndAfter<BTreeMap<&Name, &T>>,
        changed_fields: impl Fn(&T, &T) -> Vec<FieldChange>,
    ) {
        let changes = changes_by_name(self.name, object, objects, changed_fields);
        self.changes.extend(changes);
    }

    /// A definitions export leaves exclusive queues out, so their absence from one says nothing.
    fn is_left_out_of_an_export(&self, vhost: &Vhost, queue: &Name) -> bool {
        // A watcher's own queue is no change to anything.
        if Vhost::is_event_queue(queue) {
            return true;
        }
        let has_export = self
            .vhosts
            .any(|side| side.known.queues == Extent::Exported);
        let queue = vhost.queues.get(queue);
        has_export && queue.is_some_and(|queue| queue.exclusive == Some(true))
    }

    fn add_gap(&mut self, objects: &str) {
        let vhost = self.name;
        let message = format!(
            "the {objects} of vhost {vhost} were not compared, because they were not read from \
             one of the sources. Use a broker or file that lists them"
        );
        self.gaps
            .push(Gap::new(GapKind::Undecided, message).in_vhost(vhost));
    }
}

/// The objects of one kind that only one side has, or whose fields differ.
pub(super) fn changes_by_name<T>(
    vhost: &Name,
    object: Object,
    objects: BeforeAndAfter<BTreeMap<&Name, &T>>,
    changed_fields: impl Fn(&T, &T) -> Vec<FieldChange>,
) -> Vec<ObjectChange> {
    let mut changes = Vec::new();
    let BeforeAndAfter { before, after } = objects;
    let names: BTreeSet<&Name> = before.keys().chain(after.keys()).copied().collect();
    for name in names {
        let mut fields = Vec::new();
        let change = match (before.get(name), after.get(name)) {
            (Some(old), Some(new)) => {
                fields = changed_fields(old, new);
                if fields.is_empty() {
                    continue;
                }
                Difference::Changed
            }
            (Some(_), None) => Difference::Removed,
            (None, _) => Difference::Added,
        };
        changes.push(ObjectChange {
            vhost: vhost.clone(),
            object,
            change,
            name: name.clone(),
            binding: None,
            fields,
        });
    }
    changes
}

fn by_name(policies: &[Policy]) -> BTreeMap<&Name, &Policy> {
    policies
        .iter()
        .map(|policy| (&policy.name, policy))
        .collect()
}
