//! Plans one bind, unbind or deletion of an exchange: whether it can be done, and what it leads to.
//!
//! A *cascade* is the auto-delete exchanges that the broker deletes after the change. The
//! *remainder* of an unbind is the messages that still reach the destination by another way.
//! *Twins* are bindings with the same key and destination, which differ only in their arguments. An
//! *overlay* says how one node's routing differs from the declared bindings. A *network* is the
//! exchanges and bindings of a vhost, as declared or as one node routes them.

mod cascade;
mod checks;
mod remainder;
mod twins;
mod verify;
mod wording;

use serde::Serialize;

use super::steps::{Step, Steps};
use crate::analysis::audit::Audit;
use crate::analysis::diff::{BeforeAndAfter, Effects};
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Binding, Vhost};
use crate::routing::keyset::Network;
use crate::routing::route::headers::tables_alike;
use crate::routing::route::{Overlay, Router};
use cascade::Cascade;
use remainder::Remainder;

/// A change that an operator asks for.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Change {
    Bind { source: Name, binding: Binding },
    Unbind { source: Name, binding: Binding },
    DeleteExchange { name: Name, only_if_unused: bool },
}

/// Why a change is not made. The text names no flag, and has no final full stop.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Objection {
    /// A rule forbids the change.
    #[error("{0}")]
    Forbidden(String),
    /// The change names something that does not exist, or it fits several bindings.
    #[error("{0}")]
    Mistaken(String),
}

/// A change that has been checked against what the broker has.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Plan {
    pub vhost: Name,
    /// The change to make. An unbind names the binding as the broker has it, with the broker's
    /// argument types.
    pub change: Change,
    /// [`Change::act`], a colon, and [`Plan::consequence`].
    pub summary: String,
    pub warnings: Vec<String>,
    /// Which queues gain or lose keys. `None` when the topology could not be read.
    #[serde(flatten)]
    pub effects: Option<Effects>,
    /// The destination is an exclusive queue, which only its own connection or a node can bind.
    pub needs_node_access: bool,
    /// The auto-delete exchanges that are deleted too, because they lose their last binding.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub also_deleted: Vec<Name>,
    /// Whether the binding in `change`, or the bindings of a deleted exchange, have their real
    /// argument types. Otherwise the types are guessed from JSON.
    pub exact_argument_types: bool,
    /// Several listed bindings look like the one to remove, and their argument types were not
    /// read. Only an unbind with exactly the types in `change` is sure not to remove another.
    #[serde(skip)]
    pub is_ambiguous: bool,
    /// Only the routing tables can show what the change did to messages. The listing cannot.
    #[serde(skip)]
    pub needs_routing_tables: bool,
    /// On this broker the unbind can leave other bindings dead: listed, but not routing.
    #[serde(skip)]
    pub may_kill_others: bool,
    /// Every exchange that is deleted, with the bindings from it and to it. The journal keeps them,
    /// so that they can be declared again.
    #[serde(skip_serializing_if = "Option::is_none")]
    removes: Option<Vhost>,
    #[serde(skip)]
    consequence: String,
}

impl Change {
    /// The change in words, without its consequence.
    pub fn act(&self) -> String {
        match self {
            Self::Bind { source, binding } => format!("bind {binding} on exchange {source}"),
            Self::Unbind { source, binding } => format!("unbind {binding} from exchange {source}"),
            Self::DeleteExchange {
                name,
                only_if_unused: true,
            } => format!("delete exchange {name} if it is unused"),
            Self::DeleteExchange { name, .. } => {
                format!("delete exchange {name} deliberately, even if it is in use")
            }
        }
    }

    /// Why no broker would allow the change, if that is so.
    pub fn forbidden(&self) -> Option<String> {
        match self {
            Self::Bind { source, binding } | Self::Unbind { source, binding } => {
                let destination = &binding.destination;
                let to_default = !destination.is_queue() && is_default_exchange(&destination.name);
                if is_default_exchange(source) || to_default {
                    let why = "the default exchange cannot have bindings. It routes to every \
                               queue by its name, and in no other way. Name another exchange";
                    return Some(why.into());
                }
            }
            Self::DeleteExchange { name, .. } => {
                if is_default_exchange(name) {
                    let why = "the default exchange cannot be deleted: it is part of every vhost";
                    return Some(why.into());
                }
                if name.starts_with(b"amq.") {
                    return Some(format!(
                        "exchange {name} cannot be deleted: names that start with amq. are the \
                         broker's own"
                    ));
                }
            }
        }
        None
    }
}

fn is_default_exchange(name: &Name) -> bool {
    name.is_empty() || name == "amq.default"
}

impl Plan {
    /// Checks a change, and works out what it leads to. Without a snapshot, only the broker will
    /// check it.
    pub fn new(
        snapshot: Option<&Snapshot>,
        vhost: &Name,
        change: Change,
    ) -> Result<Self, Objection> {
        if let Some(why) = change.forbidden() {
            return Err(Objection::Forbidden(why));
        }
        let mut plan = Self {
            vhost: vhost.clone(),
            change,
            summary: String::new(),
            warnings: Vec::new(),
            effects: None,
            needs_node_access: false,
            also_deleted: Vec::new(),
            exact_argument_types: true,
            is_ambiguous: false,
            needs_routing_tables: false,
            may_kill_others: false,
            removes: None,
            consequence: String::new(),
        };
        match snapshot {
            Some(snapshot) => plan.work_out(snapshot)?,
            None => plan.work_out_without_snapshot(),
        }
        Ok(plan)
    }

    /// What the change leads to, in words.
    pub fn consequence(&self) -> &str {
        &self.consequence
    }

    /// The change as calls on the node that the snapshot was read through. `None` without node
    /// access.
    pub fn steps(&self, snapshot: &Snapshot) -> Option<Steps> {
        let node = snapshot.nodes.first()?;
        let step = match self.change.clone() {
            Change::Bind { source, binding } => Step::Bind(source, binding),
            Change::Unbind { source, binding } => Step::Unbind(source, binding),
            Change::DeleteExchange {
                name,
                only_if_unused,
            } => Step::DeleteExchange {
                name,
                only_if_unused,
            },
        };
        Some(Steps::new(&node.name, &self.vhost, vec![step]))
    }

    /// Whether the change binds what is listed already. That does not fix a dead binding.
    pub fn repeats(&self, before: &Snapshot) -> bool {
        let Change::Bind { source, binding } = &self.change else {
            return false;
        };
        let Ok(vhost) = before.vhost(&self.vhost) else {
            return false;
        };
        Binding::twins_in(vhost.bindings_from(source), binding.link())
            .iter()
            .any(|twin| tables_alike(&twin.arguments, &binding.arguments))
    }

    fn work_out_without_snapshot(&mut self) {
        self.warnings.push(
            "AMQP alone cannot list bindings, so the effect of this change cannot be predicted or \
             verified. For that, add --api, --dist or --ctl"
                .into(),
        );
        self.warn_of_headers_without_conditions(None);
        self.set_consequence(wording::without_snapshot(&self.change));
    }

    /// Checks the change, and makes it and its cascade in a copy of the vhost. The effects and the
    /// remainder come from comparing that copy with the vhost. If the unbind may break a twin that
    /// stays listed, both are marked as not known.
    fn work_out(&mut self, snapshot: &Snapshot) -> Result<(), Objection> {
        let name = self.vhost.clone();
        let before = snapshot
            .vhost(&name)
            .map_err(|error| Objection::Mistaken(error.to_string()))?;
        let router = Router::of(snapshot, &name, before);
        let audit = Audit::new(snapshot, &name, before);
        self.check(&audit, &router)?;

        let mut after = before.clone();
        let unbound_sources = self.apply_to(&mut after);
        let cascade = Cascade::follow(&mut after, unbound_sources);
        self.warnings.extend(cascade.warnings(&router));
        self.also_deleted = cascade.deleted;
        self.record_removals(&router);

        let mut effects = effects_on_every_node(&audit, &after);
        let remainder = match self.doubt_about_twin(snapshot, &router) {
            Some(doubt) => {
                self.needs_routing_tables = true;
                effects.undecided.insert(format!(
                    "the effect of the unbind on messages is not known: {doubt}"
                ));
                Remainder::Undecided(doubt.into())
            }
            None => self.remainder(&audit, &after),
        };
        self.effects = Some(effects);
        self.set_consequence(wording::consequence(self, snapshot, &router, &remainder));
        Ok(())
    }

    fn set_consequence(&mut self, consequence: String) {
        self.summary = format!("{}: {consequence}", self.change.act());
        self.consequence = consequence;
    }

    /// Makes the change itself in `vhost`, and returns the exchanges that lose a binding by it.
    fn apply_to(&self, vhost: &mut Vhost) -> Vec<Name> {
        match &self.change {
            Change::Bind { source, binding } => {
                vhost.bind(source, binding.clone());
                Vec::new()
            }
            Change::Unbind { source, binding } => {
                let bindings = vhost.bindings.entry(source.clone()).or_default();
                twins::remove_one(bindings, binding);
                vec![source.clone()]
            }
            Change::DeleteExchange { name, .. } => cascade::remove_exchange(vhost, name),
        }
    }

    /// Sets `removes`. `before` routes the vhost as it was before the change.
    fn record_removals(&mut self, before: &Router<'_>) {
        let mut deleted: Vec<&Name> = self.also_deleted.iter().collect();
        if let Change::DeleteExchange { name, .. } = &self.change {
            deleted.push(name);
        }
        self.removes = if deleted.is_empty() {
            None
        } else {
            Some(cascade::exchanges_with_bindings(before, &deleted))
        };
    }

    /// Whether both delete the same exchanges, with the same bindings from them and to them.
    #[doc(hidden)]
    pub fn removes_the_same_as(&self, other: &Self) -> bool {
        self.also_deleted == other.also_deleted
            && self.removed_bindings().eq(other.removed_bindings())
    }

    fn removed_bindings(&self) -> impl Iterator<Item = (&Name, &Binding)> {
        self.removes.iter().flat_map(Vhost::all_bindings)
    }
}

/// The effects by the declared bindings, and on each damaged node. On such a node, a dead binding
/// cannot take over the messages of one that is removed.
fn effects_on_every_node(audit: &Audit<'_>, after: &Vhost) -> Effects {
    let router_before = Router::of(audit.snapshot, audit.name, audit.vhost);
    let router_after = Router::of(audit.snapshot, audit.name, after);
    let declared = BeforeAndAfter {
        before: Network::declared(&router_before),
        after: Network::declared(&router_after),
    };
    let mut effects = Effects::between(audit.name, declared);
    for overlay in &distinct_overlays(audit) {
        // A node with an empty overlay routes as declared, which was compared above.
        if !overlay.is_empty() {
            let on_node = BeforeAndAfter {
                before: Network::new(&router_before, overlay),
                after: Network::new(&router_after, overlay),
            };
            effects.add(audit.name, on_node);
        }
    }
    effects
}

/// Each way in which some node routes. Without routing tables, that is by the declared bindings.
fn distinct_overlays(audit: &Audit<'_>) -> Vec<Overlay> {
    let mut distinct = Vec::new();
    for overlay in &audit.overlays {
        if !distinct.contains(overlay) {
            distinct.push(overlay.clone());
        }
    }
    if distinct.is_empty() {
        distinct.push(Overlay::default());
    }
    distinct
}
