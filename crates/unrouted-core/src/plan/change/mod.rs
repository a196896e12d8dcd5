//! One bind, unbind or deletion: whether it can be done, and what it leads to.

mod cascade;
mod consequence;
mod remainder;
mod twins;
mod verify;

use super::steps::{Step, Steps};
use crate::analysis::audit::{Audit, Defect};
use crate::analysis::diff::Effects;
use crate::model::name::Name;
use crate::model::phrase::{count, list};
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Binding, Destination, ExchangeType, Vhost, series};
use crate::routing::route::headers::{Mode, conditions, tables_alike};
use crate::routing::route::{Router, topic};
use cascade::Cascade;
use remainder::Remainder;

#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Change {
    Bind { source: Name, binding: Binding },
    Unbind { source: Name, binding: Binding },
    DeleteExchange { name: Name, only_if_unused: bool },
}

/// Why a change is not made.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Objection {
    /// A rule forbids it.
    #[error("{0}")]
    Forbidden(String),
    /// It names something that is not there, or not only one thing.
    #[error("{0}")]
    Mistaken(String),
}

/// A change that has been checked against what the broker holds.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Plan {
    pub vhost: Name,
    /// An unbind holds the binding as the broker has it, with its own argument types.
    pub change: Change,
    /// The act, and then its consequence.
    pub summary: String,
    pub warnings: Vec<String>,
    /// Which queues gain or lose keys. `None` when the topology could not be read.
    #[serde(flatten)]
    pub effects: Option<Effects>,
    /// The destination is an exclusive queue, which only its own connection or a node can bind.
    pub needs_node_access: bool,
    /// The auto-delete exchanges that go too, because they lose their last binding.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub also_deleted: Vec<Name>,
    /// The binding in `change`, or those of a deleted exchange, have their real argument types, and not those that
    /// JSON suggests.
    pub exact_argument_types: bool,
    /// The listing has several bindings that look like the one to remove, and does not hold their types. Only an
    /// unbind with exactly the types in `change` is sure not to remove another.
    #[serde(skip)]
    pub is_ambiguous: bool,
    /// What the change does to messages can be verified only in routing tables, and not in a listing.
    #[serde(skip)]
    pub needs_routing_tables: bool,
    /// On this broker the unbind can kill bindings that stay listed.
    #[serde(skip)]
    pub may_kill_others: bool,
    /// Every exchange that goes, with the bindings from it and to it: enough to declare them again.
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
                format!("delete exchange {name}, deliberately also if it is in use")
            }
        }
    }

    /// What no broker allows.
    pub fn forbidden(&self) -> Option<String> {
        let is_default = |name: &Name| name.is_empty() || name == "amq.default";
        match self {
            Self::Bind { source, binding } | Self::Unbind { source, binding } => {
                let touches =
                    is_default(source) || (!binding.destination.is_queue() && is_default(&binding.destination.name));
                touches.then(|| "nothing can be bound to or from the default exchange: it routes to every queue by its name, and in no other way".into())
            }
            Self::DeleteExchange { name, .. } if is_default(name) => {
                Some("the default exchange cannot be deleted: it is part of every vhost".into())
            }
            Self::DeleteExchange { name, .. } => name
                .starts_with(b"amq.")
                .then(|| format!("exchange {name} cannot be deleted: names that start with amq. are the broker's own")),
        }
    }
}

impl Plan {
    /// Without a snapshot, the broker's own checks are the only ones.
    pub fn new(
        snapshot: Option<&Snapshot>,
        vhost: &Name,
        change: Change,
    ) -> Result<Self, Objection> {
        change
            .forbidden()
            .map_or(Ok(()), |why| Err(Objection::Forbidden(why)))?;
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
        let Some(snapshot) = snapshot else {
            plan.warnings.push(
                "with only --amqp, the effect cannot be worked out before or verified after; add --api or node access"
                    .into(),
            );
            plan.warn_of_open_headers(None);
            plan.set_consequence(consequence::unread(&plan.change));
            return Ok(plan);
        };
        let before = snapshot
            .vhost(vhost)
            .map_err(|error| Objection::Mistaken(error.to_string()))?;
        let router = Router::of(snapshot, vhost, before);
        let audit = Audit::new(snapshot, vhost, before);
        plan.examine(&audit, &router)?;

        let (mut after, sources) = plan.applied_to(before);
        let cascade = Cascade::follow(&mut after, sources);
        plan.record_cascade(cascade, &router);
        plan.effects = Some(consequence::effects(&audit, &after));
        let mut remainder = plan.remainder(&audit, &after);
        if let Some(doubt) = plan.doubt_about_twin(snapshot, &router) {
            plan.add_doubt(doubt);
            remainder = Some(Remainder::Undecided(doubt.into()));
        }
        plan.set_consequence(plan.summarise(snapshot, &router, remainder));
        Ok(plan)
    }

    /// What the change leads to: the summary without the act.
    pub fn consequence(&self) -> &str {
        &self.consequence
    }

    fn set_consequence(&mut self, consequence: String) {
        self.summary = format!("{}: {consequence}", self.change.act());
        self.consequence = consequence;
    }

    /// The vhost with the change itself made, and the exchanges that it takes a binding from.
    fn applied_to(&self, vhost: &Vhost) -> (Vhost, Vec<Name>) {
        let mut after = vhost.clone();
        let sources = match &self.change {
            Change::Bind { source, binding } => {
                after.bind(source, binding.clone());
                Vec::new()
            }
            Change::Unbind { source, binding } => {
                // Without types, two twins can be equal. Only one of them goes.
                let bindings = after.bindings.entry(source.clone()).or_default();
                let is_like = |other: &Binding| {
                    other.link() == binding.link()
                        && twins::look_alike(&other.arguments, &binding.arguments)
                };
                let exact = bindings.iter().position(|other| other == binding);
                if let Some(place) = exact.or_else(|| bindings.iter().position(is_like)) {
                    bindings.remove(place);
                }
                vec![source.clone()]
            }
            Change::DeleteExchange { name, .. } => cascade::remove_exchange(&mut after, name),
        };
        (after, sources)
    }

    fn record_cascade(&mut self, cascade: Cascade, router: &Router<'_>) {
        for name in &cascade.deleted {
            let mut warning = format!(
                "exchange {name} is auto-delete and loses its last binding, so the broker will delete it too"
            );
            for role in roles(router, name) {
                warning += &format!("; {role}");
            }
            self.warnings.push(warning);
        }
        for name in &cascade.undecided {
            self.warnings.push(format!(
                "exchange {name} loses its last binding, and the broker will delete it if it is auto-delete. The source \
                 does not say whether it is"
            ));
        }
        self.also_deleted = cascade.deleted;
        self.record_removals(router);
    }

    fn record_removals(&mut self, before: &Router<'_>) {
        let mut gone: Vec<&Name> = self.also_deleted.iter().collect();
        if let Change::DeleteExchange { name, .. } = &self.change {
            gone.push(name);
        }
        if gone.is_empty() {
            self.removes = None;
            return;
        }
        self.removes = Some(cascade::with_bindings(before, gone));
    }

    fn examine(&mut self, audit: &Audit<'_>, router: &Router<'_>) -> Result<(), Objection> {
        let vhost = audit.vhost;
        let require = |object: &Destination| match vhost.has(object) {
            Some(false) => Err(Objection::Mistaken(format!(
                "there is no {object} in vhost {}",
                audit.name
            ))),
            _ => Ok(()),
        };
        let (source, binding) = match self.change.clone() {
            Change::DeleteExchange {
                name,
                only_if_unused,
            } => {
                require(&Destination::exchange(name.clone()))?;
                let down = list(
                    audit
                        .snapshot
                        .coverage()
                        .queues_with_hidden_bindings(audit.name),
                );
                if !down.is_empty() {
                    return Err(Objection::Forbidden(format!(
                        "the node of queue {down} is down, and this RabbitMQ does not list such a queue's bindings. \
                         The deletion could remove them unseen: start the node first"
                    )));
                }
                self.exact_argument_types = vhost.known.argument_types;
                return self.examine_deletion(router, &name, only_if_unused);
            }
            Change::Bind { source, binding } | Change::Unbind { source, binding } => {
                (source, binding)
            }
        };
        require(&Destination::exchange(source.clone()))?;
        require(&binding.destination)?;
        let queue = vhost
            .queues
            .get(&binding.destination.name)
            .filter(|_| binding.destination.is_queue());
        self.needs_node_access = queue.is_some_and(|queue| queue.exclusive == Some(true));
        if matches!(self.change, Change::Bind { .. }) {
            self.warn_of_open_headers(router.kind(&source));
            return Ok(());
        }
        self.examine_unbind(audit, router, source, &binding)
    }

    fn examine_unbind(
        &mut self,
        audit: &Audit<'_>,
        router: &Router<'_>,
        source: Name,
        wanted: &Binding,
    ) -> Result<(), Objection> {
        let vhost = audit.vhost;
        let held = twins::the_one_meant(vhost, &source, wanted)?;
        let look_alikes = twins::look_alikes(vhost, &source, &held).len();
        if look_alikes > 1 {
            self.is_ambiguous = !vhost.known.argument_types;
            let unread = if self.is_ambiguous {
                ", and their types were not read"
            } else {
                ""
            };
            self.warnings.push(format!(
                "{look_alikes} bindings look alike{unread}; only the one with the types {} will be removed",
                twins::with_types(&held.arguments)
            ));
        }
        self.exact_argument_types = vhost.known.argument_types
            || self.is_ambiguous
            || held.arguments.is_empty()
            || twins::has_a_type_that_json_lacks(&held.arguments);

        let is_near = |defect: &Defect| match defect {
            Defect::Undercounted(path) => topic::prefixes(&held.key).any(|own| *own == **path),
            _ => false,
        };
        let is_fragile = audit
            .faults
            .iter()
            .any(|fault| fault.exchange == source && is_near(&fault.defect));
        if shares_a_ring(router, &source, &held)
            || is_fragile
            || shares_an_index_row(audit.snapshot, router, &source, &held)
        {
            self.may_kill_others = true;
            self.warnings.push(
                "on this broker the unbind can kill other bindings of the exchange; run `unrouted repair` afterwards"
                    .into(),
            );
        }
        self.change = Change::Unbind {
            source,
            binding: held,
        };
        Ok(())
    }

    /// Why a similar binding that an unbind leaves cannot be trusted to carry the same messages, if so.
    fn doubt_about_twin(&self, before: &Snapshot, router: &Router<'_>) -> Option<&'static str> {
        let Change::Unbind { source, binding } = &self.change else {
            return None;
        };
        if shares_an_index_row(before, router, source, binding) {
            Some(
                "on a broker that uses Khepri, before RabbitMQ 4.2, the unbind also kills the twin that stays listed",
            )
        } else if shares_a_ring(router, source, binding) {
            Some(
                "the unbind takes the destination out of the hash ring, although its other binding stays listed",
            )
        } else if self.is_ambiguous && router.kind(source) == Some(ExchangeType::Headers) {
            Some(
                "a twin stays, and its argument types, which decide what it matches, were not read",
            )
        } else {
            None
        }
    }

    fn add_doubt(&mut self, why: &str) {
        self.needs_routing_tables = true;
        if let Some(effects) = &mut self.effects {
            effects
                .undecided
                .insert(format!("the effect is not decided: {why}"));
        }
    }

    /// The broker's own "if unused" looks only at the bindings from an exchange. Whatever leads into it counts here too.
    fn examine_deletion(
        &mut self,
        router: &Router<'_>,
        name: &Name,
        only_if_unused: bool,
    ) -> Result<(), Objection> {
        let own = router.vhost.bindings_from(name);
        let inbound = router.bindings_to(&Destination::exchange(name.clone()));
        let mut uses = Vec::new();
        if !own.is_empty() {
            uses.push(format!("it has {}", count(own.len(), "binding")));
        }
        if !inbound.is_empty() {
            uses.push(format!(
                "exchange {} routes into it",
                list(inbound.iter().map(|(source, _)| source))
            ));
        }
        uses.extend(roles(router, name));
        if uses.is_empty() {
            return Ok(());
        }
        let in_use = format!("exchange {name} is in use: {}", list(uses));
        if only_if_unused {
            return Err(Objection::Forbidden(format!(
                "{in_use}. --even-if-used deletes it all the same"
            )));
        }
        self.warnings.push(in_use);
        Ok(())
    }

    fn warn_of_open_headers(&mut self, kind: Option<ExchangeType>) {
        let Change::Bind { source, binding } = &self.change else {
            return;
        };
        let looks_like_headers = source == "amq.headers"
            || source == "amq.match"
            || binding.arguments.get("x-match").is_some();
        if kind.map_or(looks_like_headers, |kind| kind == ExchangeType::Headers)
            && conditions(&binding.arguments).next().is_none()
        {
            let takes = if Mode::of(&binding.arguments).any {
                "no message"
            } else {
                "every message"
            };
            self.warnings.push(format!(
                "this headers binding has nothing to match on, so it will match {takes}"
            ));
        }
    }

    /// The change as calls on the node that the snapshot was read through.
    pub fn steps(&self, snapshot: &Snapshot) -> Option<Steps> {
        let step = match self.change.clone() {
            Change::Bind { source, binding } => Step::Bind(source, binding),
            Change::Unbind { source, binding } => Step::Unbind(source, binding),
            Change::DeleteExchange {
                name,
                only_if_unused,
            } => Step::Delete {
                exchange: name,
                only_if_unused,
            },
        };
        Some(Steps {
            node: snapshot.nodes.first()?.name.clone(),
            vhost: self.vhost.clone(),
            requires: None,
            steps: vec![step],
        })
    }

    /// Whether it binds what is listed already, which cures no dead binding.
    pub fn repeats(&self, before: &Snapshot) -> bool {
        let (Change::Bind { source, binding }, Ok(vhost)) =
            (&self.change, before.vhost(&self.vhost))
        else {
            return false;
        };
        let twins = Binding::twins_in(vhost.bindings_from(source), binding.link());
        twins
            .iter()
            .any(|twin| tables_alike(&twin.arguments, &binding.arguments))
    }
}

/// What depends on an exchange without being bound to it, in words.
fn roles(router: &Router<'_>, name: &Name) -> Vec<String> {
    let has_it_as_alternate = |other: &&Name| {
        router
            .alternate(other)
            .name()
            .is_some_and(|(own, _)| own == name)
    };
    let dead_letters_to_it = |queue: &&Name| {
        router
            .dead_letter_target(queue)
            .is_some_and(|own| own.exchange == name)
    };
    let exchanges = list(router.vhost.exchanges.keys().filter(has_it_as_alternate));
    let queues = list(router.vhost.queues.keys().filter(dead_letters_to_it));
    let mut roles = Vec::new();
    if !exchanges.is_empty() {
        roles.push(format!("it is the alternate exchange of {exchanges}"));
    }
    if !queues.is_empty() {
        roles.push(format!("it is the dead-letter exchange of {queues}"));
    }
    roles
}

/// A consistent-hash ring holds a destination once, however many bindings lead to it, and any unbind removes it.
fn shares_a_ring(router: &Router<'_>, source: &Name, binding: &Binding) -> bool {
    let to_same_destination = |other: &&Binding| other.destination == binding.destination;
    router.kind(source) == Some(ExchangeType::ConsistentHash)
        && router
            .vhost
            .bindings_from(source)
            .iter()
            .filter(to_same_destination)
            .count()
            > 1
}

/// Khepri before 4.2 keeps one index row for all twins of a direct or fanout exchange, and any unbind removes it.
/// Without routing tables the store may not be known.
fn shares_an_index_row(
    snapshot: &Snapshot,
    router: &Router<'_>,
    source: &Name,
    binding: &Binding,
) -> bool {
    let is_indexed = matches!(
        router.kind(source),
        Some(ExchangeType::Direct | ExchangeType::Fanout)
    );
    if !is_indexed
        || Binding::twins_in(router.vhost.bindings_from(source), binding.link()).len() < 2
    {
        return false;
    }
    if snapshot.nodes.is_empty() {
        let version = snapshot.rabbitmq_version.as_deref().and_then(series);
        return snapshot.uses_khepri != Some(false)
            && version.is_some_and(|version| ((3, 13)..(4, 2)).contains(&version));
    }
    snapshot
        .nodes
        .iter()
        .any(|node| node.layout.index_drops_arguments)
}
