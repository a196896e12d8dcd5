//! One bind, unbind or deletion: whether it can be done, and what it leads to.

use super::steps::{Step, Steps};
use crate::audit::{Audit, Defect};
use crate::diff::Effects;
use crate::keyset::Network;
use crate::phrase::{count, list};
use crate::route::headers::{Mode, conditions, tables_alike};
use crate::{Binding, Destination, ExchangeType, Name, Router, Snapshot, Vhost};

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
    /// What a deletion takes with it, enough to declare it again.
    #[serde(skip_serializing_if = "Option::is_none")]
    removes: Option<Vhost>,
}

impl Change {
    /// The change in words, without its consequence.
    pub fn act(&self) -> String {
        match self {
            Self::Bind { source, binding } => format!("bind {binding} on exchange {source}"),
            Self::Unbind { source, binding } => format!("unbind {binding} from exchange {source}"),
            Self::DeleteExchange { name, only_if_unused: true } => format!("delete exchange {name} if it is unused"),
            Self::DeleteExchange { name, .. } => format!("delete exchange {name}, deliberately also if it is in use"),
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
    pub fn new(snapshot: Option<&Snapshot>, vhost: &Name, change: Change) -> Result<Self, Objection> {
        change.forbidden().map_or(Ok(()), |why| Err(Objection::Forbidden(why)))?;
        let mut plan = Self {
            vhost: vhost.clone(),
            change,
            summary: String::new(),
            warnings: Vec::new(),
            effects: None,
            needs_node_access: false,
            removes: None,
        };
        let consequence = match snapshot {
            Some(snapshot) => {
                let topology = snapshot.vhost(vhost).map_err(|error| Objection::Mistaken(error.to_string()))?;
                let router = Router::of(snapshot, vhost, topology);
                let consequence = plan.examine(&Audit::new(snapshot, vhost, topology), &router)?;
                let after = plan.applied_to(topology);
                let after = Router::of(snapshot, vhost, &after);
                plan.effects = Some(Effects::between(vhost, [&router, &after].map(Network::declared)));
                consequence
            }
            None => {
                plan.warnings.push("with only --amqp, the effect cannot be worked out before or verified after; add --api or node access".into());
                plan.warn_of_open_headers(None);
                plan.consequence(None)
            }
        };
        plan.summary = format!("{}: {consequence}", plan.change.act());
        Ok(plan)
    }

    fn applied_to(&self, vhost: &Vhost) -> Vhost {
        let mut after = vhost.clone();
        let gone = match &self.change {
            Change::Bind { source, binding } => {
                after.bind(source, binding.clone());
                None
            }
            Change::Unbind { source, binding } => {
                after.bindings.entry(source.clone()).or_default().retain(|other| other != binding);
                self.removes.is_some().then_some(source)
            }
            Change::DeleteExchange { name, .. } => Some(name),
        };
        if let Some(name) = gone {
            after.exchanges.remove(name);
            after.bindings.remove(name);
            let target = Destination::exchange(name.clone());
            after.bindings.values_mut().for_each(|bindings| bindings.retain(|binding| binding.destination != target));
        }
        after
    }

    fn examine(&mut self, audit: &Audit<'_>, router: &Router<'_>) -> Result<String, Objection> {
        let vhost = audit.vhost;
        let require = |object: &Destination| match vhost.has(object) {
            Some(false) => Err(Objection::Mistaken(format!("there is no {object} in vhost {}", audit.name))),
            _ => Ok(()),
        };
        let (source, binding) = match self.change.clone() {
            Change::DeleteExchange { name, only_if_unused } => {
                require(&Destination::exchange(name.clone()))?;
                return self.examine_deletion(router, &name, only_if_unused);
            }
            Change::Bind { source, binding } | Change::Unbind { source, binding } => (source, binding),
        };
        require(&Destination::exchange(source.clone()))?;
        require(&binding.destination)?;
        let kind = router.kind(&source);
        let queue = vhost.queues.get(&binding.destination.name).filter(|_| binding.destination.is_queue());
        self.needs_node_access = queue.is_some_and(|queue| queue.exclusive == Some(true));
        let Change::Unbind { binding: held, .. } = &mut self.change else {
            self.warn_of_open_headers(kind);
            return Ok(self.consequence(kind));
        };

        let all = vhost.bindings_from(&source);
        *held = the_one_meant(Binding::twins_in(all, binding.link()), &binding, &source)?.clone();
        let twins = all.iter().filter(|other| *other != held && other.destination == held.destination);
        let has_twin = twins.clone().any(|other| {
            other.key == held.key
                && (kind != Some(ExchangeType::Headers) || tables_alike(&other.arguments, &held.arguments))
        });
        let shares_a_row = match kind {
            Some(ExchangeType::ConsistentHash) => twins.count() > 0,
            Some(ExchangeType::Direct | ExchangeType::Fanout) => {
                has_twin && audit.snapshot.nodes.iter().any(|node| node.layout.index_drops_arguments)
            }
            _ => false,
        };
        let is_near = |defect: &Defect| matches!(defect, Defect::Undercounted(path) if crate::route::topic::prefixes(&binding.key).any(|own| *own == **path));
        if shares_a_row || audit.faults.iter().any(|fault| fault.exchange == source && is_near(&fault.defect)) {
            self.warnings.push(
                "on this broker the unbind can kill other bindings of the exchange; run `unrouted repair` afterwards"
                    .into(),
            );
        }
        Ok(if all.len() == 1 && vhost.exchange(&source).is_some_and(|exchange| exchange.auto_delete == Some(true)) {
            self.removes = Some(surroundings(router, &source));
            format!(
                "it is the last binding, so the auto-delete exchange {source} goes too, and {}",
                self.consequence(kind)
            )
        } else if has_twin {
            format!(
                "a twin with other arguments remains, so {} are still routed to {}",
                messages(kind, &binding),
                binding.destination
            )
        } else {
            self.consequence(kind)
        })
    }

    /// The broker's own "if unused" looks only at the bindings from an exchange. Whatever leads into it counts here too.
    fn examine_deletion(
        &mut self,
        router: &Router<'_>,
        name: &Name,
        only_if_unused: bool,
    ) -> Result<String, Objection> {
        let vhost = router.vhost;
        let (own, inbound) = (vhost.bindings_from(name), router.bindings_to(&Destination::exchange(name.clone())));
        let alternate_of = list(
            vhost
                .exchanges
                .keys()
                .filter(|other| router.alternate(other).name().is_some_and(|(alternate, _)| alternate == name)),
        );
        let dead_letters_of = list(
            vhost
                .queues
                .keys()
                .filter(|queue| router.dead_letter_target(queue).is_some_and(|target| target.exchange == name)),
        );
        let uses = [
            (!own.is_empty()).then(|| format!("it has {}", count(own.len(), "binding"))),
            (!inbound.is_empty())
                .then(|| format!("exchange {} routes into it", list(inbound.iter().map(|(source, _)| source)))),
            (!alternate_of.is_empty()).then(|| format!("it is the alternate exchange of {alternate_of}")),
            (!dead_letters_of.is_empty()).then(|| format!("it is the dead-letter exchange of {dead_letters_of}")),
        ];
        let uses = list(uses.into_iter().flatten());
        if only_if_unused && !uses.is_empty() {
            return Err(Objection::Forbidden(format!(
                "exchange {name} is in use: {uses}. --even-if-used deletes it all the same"
            )));
        }
        self.warnings.extend((!uses.is_empty()).then(|| format!("exchange {name} is in use: {uses}")));
        self.removes = Some(surroundings(router, name));
        let mut destinations: Vec<&Destination> = own.iter().map(|binding| &binding.destination).collect();
        destinations.sort();
        destinations.dedup();
        let lost = if own.is_empty() {
            String::new()
        } else {
            format!(", and its messages are no longer routed to {}", list(destinations))
        };
        Ok(self.consequence(None) + &lost)
    }

    fn warn_of_open_headers(&mut self, kind: Option<ExchangeType>) {
        let Change::Bind { source, binding } = &self.change else { return };
        let looks_like_headers =
            source == "amq.headers" || source == "amq.match" || binding.arguments.get("x-match").is_some();
        if kind.map_or(looks_like_headers, |kind| kind == ExchangeType::Headers)
            && conditions(&binding.arguments).next().is_none()
        {
            let takes = if Mode::of(&binding.arguments).any { "no message" } else { "every message" };
            self.warnings.push(format!("this headers binding has nothing to match on, so it will match {takes}"));
        }
    }

    fn consequence(&self, kind: Option<ExchangeType>) -> String {
        match &self.change {
            Change::Bind { binding, .. } => {
                format!("{} are now routed to {}", messages(kind, binding), binding.destination)
            }
            Change::Unbind { binding, .. } => {
                format!("{} are no longer routed to {}", messages(kind, binding), binding.destination)
            }
            Change::DeleteExchange { name, .. } => format!("a publish to {name} now closes the channel"),
        }
    }

    /// The change as calls on the node that the snapshot was read through.
    pub fn steps(&self, snapshot: &Snapshot) -> Option<Steps> {
        let step = match self.change.clone() {
            Change::Bind { source, binding } => Step::Bind(source, binding),
            Change::Unbind { source, binding } => Step::Unbind(source, binding),
            Change::DeleteExchange { name, only_if_unused } => Step::Delete { exchange: name, only_if_unused },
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
        let (Change::Bind { source, binding }, Ok(vhost)) = (&self.change, before.vhost(&self.vhost)) else {
            return false;
        };
        let twins = Binding::twins_in(vhost.bindings_from(source), binding.link());
        twins.iter().any(|twin| tables_alike(&twin.arguments, &binding.arguments))
    }

    /// Whether the broker now is as planned. If not, what is wrong.
    pub fn verify(&self, before: &Snapshot, after: &Snapshot) -> Result<(), String> {
        let [old, new] = [before, after].map(|snapshot| snapshot.vhost(&self.vhost).map_err(|error| error.to_string()));
        let (old, new) = (old?, new?);
        let (source, binding) = match &self.change {
            Change::DeleteExchange { name, .. } => {
                return new.exchange(name).map_or(Ok(()), |_| Err("the exchange is still there".into()));
            }
            Change::Bind { source, binding } | Change::Unbind { source, binding } => (source, binding),
        };
        let [twins_before, twins] =
            [old, new].map(|vhost| Binding::twins_in(vhost.bindings_from(source), binding.link()).len());
        let is_bind = matches!(self.change, Change::Bind { .. });
        if (is_bind && twins == 0) || (!is_bind && twins >= twins_before) {
            return Err(format!(
                "the broker agreed, but the binding is {} listed",
                if is_bind { "not" } else { "still" }
            ));
        }
        let (earlier, now) = (Audit::new(before, &self.vhost, old).faults, Audit::new(after, &self.vhost, new).faults);
        let harmful = now
            .iter()
            .filter(|fault| fault.exchange == *source && matches!(fault.defect, Defect::Dead | Defect::Stale));
        let is_ours = |fault: &&crate::audit::Fault| {
            fault.binding.link() == binding.link()
                || earlier.iter().all(|old| (&old.binding, &old.defect) != (&fault.binding, &fault.defect))
        };
        match list(harmful.filter(is_ours).map(|fault| &fault.binding)) {
            faults if faults.is_empty() => Ok(()),
            faults => {
                Err(format!("the routing tables disagree with the listing about {faults}; run `unrouted repair`"))
            }
        }
    }
}

fn messages(kind: Option<ExchangeType>, binding: &Binding) -> String {
    match kind {
        Some(ExchangeType::Fanout | ExchangeType::RecentHistory) => "its messages".into(),
        Some(ExchangeType::Headers) => format!("messages matching the headers {}", binding.arguments),
        Some(ExchangeType::ConsistentHash | ExchangeType::ModulusHash | ExchangeType::Random) => {
            "some of its messages".into()
        }
        _ => format!("messages matching {}", binding.key),
    }
}

/// Nobody knows how wide a client made its numbers, and a broker quietly ignores an unbind that gets that wrong.
fn the_one_meant<'a>(twins: &'a [Binding], wanted: &Binding, source: &Name) -> Result<&'a Binding, Objection> {
    let exact: Vec<&Binding> = twins.iter().filter(|twin| *twin == wanted).collect();
    let alike: Vec<&Binding> = twins.iter().filter(|twin| tables_alike(&twin.arguments, &wanted.arguments)).collect();
    match (exact.as_slice(), alike.as_slice(), twins) {
        ([one, ..], ..) | (_, [one], _) => Ok(one),
        (.., [only]) if wanted.arguments.is_empty() => Ok(only),
        (.., []) => Err(Objection::Mistaken(format!("exchange {source} has no binding {wanted}"))),
        _ => Err(Objection::Mistaken(format!(
            "exchange {source} binds {} with key {} with the arguments {}; choose one with --argument",
            wanted.destination,
            wanted.key,
            list(twins.iter().map(|twin| &twin.arguments))
        ))),
    }
}

/// An exchange with the bindings from it and to it.
fn surroundings(router: &Router<'_>, name: &Name) -> Vhost {
    let mut part = Vhost::default();
    part.exchanges.extend(router.vhost.exchange(name).map(|exchange| (name.clone(), exchange.clone())));
    for (source, binding) in router.bindings_to(&Destination::exchange(name.clone())) {
        part.bindings.entry((*source).clone()).or_default().push((*binding).clone());
    }
    part.bindings.insert(name.clone(), router.vhost.bindings_from(name).to_vec());
    part
}
