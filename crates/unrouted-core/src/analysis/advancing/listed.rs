//! Turns the difference between two checks into changes, which lack a user and an exact time.

use serde::Deserialize;

use super::links;
use crate::analysis::diff::{Difference, Object as Kind, ObjectChange};
use crate::model::changes::{Action, Change, ChangedLink, Object};
use crate::model::links::LinkComponent;
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Binding, Destination, DestinationKind};
use crate::model::value::Table;

/// An [`ObjectChange`] as it is written in JSON.
#[derive(Deserialize)]
struct Listed {
    vhost: Name,
    object: Kind,
    change: Difference,
    name: Name,
    binding: Option<ListedBinding>,
}

#[derive(Deserialize)]
struct ListedBinding {
    destination: Name,
    destination_type: DestinationKind,
    routing_key: Name,
    arguments: serde_json::Map<String, serde_json::Value>,
}

impl ObjectChange {
    /// Reads back what `Serialize` wrote, without the fields and the types of arguments.
    pub fn from_json(json: &serde_json::Value) -> Option<Self> {
        let listed = Listed::deserialize(json).ok()?;
        let binding = listed.binding.map(|binding| {
            let destination = Destination {
                kind: binding.destination_type,
                name: binding.destination,
            };
            let arguments = Table::from_json(&binding.arguments);
            Binding::new(binding.routing_key, destination, arguments)
        });
        Some(Self {
            vhost: listed.vhost,
            object: listed.object,
            change: listed.change,
            name: listed.name,
            binding,
            fields: Vec::new(),
        })
    }

    /// The same as a change without a definition. `None` for a static shovel, which has no event.
    pub fn as_change(&self, time_ms: i64) -> Option<Change> {
        let name = self.name.clone();
        let link = |component| {
            Object::Link(ChangedLink {
                component,
                name: self.name.clone(),
                definition: None,
            })
        };
        let object = match self.object {
            Kind::Binding => Object::Binding {
                source: name,
                binding: self.binding.clone()?,
            },
            Kind::Queue => Object::Queue {
                name,
                definition: None,
            },
            Kind::Exchange => Object::Exchange {
                name,
                definition: None,
            },
            Kind::Policy => Object::Policy {
                name,
                definition: None,
            },
            Kind::OperatorPolicy => Object::OperatorPolicy {
                name,
                definition: None,
            },
            Kind::Shovel => link(LinkComponent::Shovel),
            Kind::Upstream => link(LinkComponent::Upstream),
            Kind::UpstreamSet => link(LinkComponent::UpstreamSet),
            Kind::StaticShovel => return None,
        };
        let action = match self.change {
            Difference::Removed => Action::Deleted,
            Difference::Added | Difference::Changed => Action::Declared,
        };
        let mut change = Change::new(time_ms, self.vhost.clone(), action, object);
        change.lacks_detail = true;
        Some(change)
    }
}

impl Snapshot {
    /// The change that declares the object of `removal` as this snapshot has it.
    pub(crate) fn declaration_of(&self, removal: &Change) -> Option<Change> {
        let vhost = self.vhosts.get(&removal.vhost)?;
        let mut object = removal.object.clone();
        match &mut object {
            Object::Binding { .. } | Object::Vhost => {}
            Object::Queue { name, definition } => {
                *definition = Some(Box::new(vhost.queues.get(name)?.clone()));
            }
            Object::Exchange { name, definition } => {
                *definition = Some(vhost.exchanges.get(name)?.clone());
            }
            Object::Policy { name, definition } => {
                let mut policies = vhost.policies.iter();
                *definition = Some(policies.find(|policy| policy.name == *name)?.clone());
            }
            Object::OperatorPolicy { name, definition } => {
                let mut policies = vhost.operator_policies.iter();
                *definition = Some(policies.find(|policy| policy.name == *name)?.clone());
            }
            Object::Link(link) => link.definition = Some(links::definition(&vhost.links, link)?),
        }
        let vhost = removal.vhost.clone();
        Some(Change::new(
            removal.time_ms,
            vhost,
            Action::Declared,
            object,
        ))
    }
}
