//! Says where a message goes and why it misses, without publishing it.

mod admission;
mod cluster;
mod crossing;
mod hints;
mod outline;
mod survey;
mod trace;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use serde::Serialize;

pub(crate) use admission::would_reject;
pub use crossing::ForeignQueue;
pub use hints::{Fix, Hint, HintCause};
pub use outline::{Diversion, Outline};
pub use survey::{Share, Survey};
pub use trace::{AlternateStep, DeadLetterStep, HopStep, MatchStep, NodeStep, QueueStep, Trace};

use crate::analysis::audit::Audit;
use crate::model::coverage::Scope;
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::routing::route::{DECLARED, Message, Outcome, Overlay, Route, Router};

/// A message, and perhaps the queue that it was meant for.
#[derive(Clone, Copy, Debug)]
pub struct Question<'q> {
    pub vhost: &'q [u8],
    pub message: Message<'q>,
    pub intended: Option<&'q [u8]>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    /// With routing tables at hand, the worst outcome on any node.
    pub outcome: Outcome,
    /// The queues that every node routes it to, sorted. One that would then reject it is among them.
    /// So is one in another vhost, which the trace's departures name with that vhost.
    pub queues: Vec<Name>,
    /// Queues behind a hash or random exchange, of which some get it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub candidates: Vec<Name>,
    /// Whether the intended queue is among `queues`, in the vhost that was asked about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reaches_intended: Option<bool>,
    /// The likeliest cause first.
    pub hints: Vec<Hint>,
    pub trace: Trace,
}

/// Answers any number of questions about one snapshot.
pub struct Explainer<'a> {
    snapshot: &'a Snapshot,
    vhosts: BTreeMap<&'a [u8], Arc<OnceLock<Place<'a>>>>,
}

/// One vhost, prepared when it is first asked about.
pub(crate) struct Place<'a> {
    pub(crate) name: &'a Name,
    pub(crate) router: Router<'a>,
    /// The nodes, grouped by how they depart from the declared bindings. Empty when none does.
    groups: Vec<(Overlay, Vec<Name>)>,
    queues_with_hidden_bindings: Vec<&'a Name>,
}

/// The route by the declared bindings, and on each group of nodes.
struct Routes<'r> {
    declared: Route<'r>,
    real: Vec<(Route<'r>, &'r Overlay, &'r [Name])>,
}

impl<'r> Routes<'r> {
    fn all(&self) -> impl Iterator<Item = &Route<'r>> {
        self.real
            .iter()
            .map(|(route, ..)| route)
            .chain(self.real.is_empty().then_some(&self.declared))
    }

    fn outcome(&self) -> Outcome {
        let worst_first = [Outcome::Refused, Outcome::Unroutable, Outcome::Unknown];
        worst_first
            .into_iter()
            .find(|outcome| self.all().any(|route| route.outcome() == *outcome))
            .unwrap_or(Outcome::Routed)
    }

    fn queues(&self) -> Vec<&'r Name> {
        let some = self.all().next().map_or(&[][..], |route| &route.queues);
        some.iter()
            .copied()
            .filter(|queue| {
                self.all()
                    .all(|route| route.queues.binary_search(queue).is_ok())
            })
            .collect()
    }

    fn departures(&self) -> impl Iterator<Item = &(Route<'r>, &'r Overlay, &'r [Name])> {
        self.real.iter().filter(|(route, ..)| {
            route.queues != self.declared.queues
                || route.candidates != self.declared.candidates
                || route.crossing.is_some()
        })
    }
}

impl<'a> Place<'a> {
    pub(crate) fn new(
        snapshot: &'a Snapshot,
        name: &'a Name,
        vhost: &'a crate::model::topology::Vhost,
    ) -> Self {
        let router = Router::of(snapshot, name, vhost);
        let mut groups: Vec<(Overlay, Vec<Name>)> = Vec::new();
        for (overlay, node) in Audit::new(snapshot, name, vhost)
            .overlays
            .into_iter()
            .zip(&snapshot.nodes)
        {
            let overlay = overlay.with_shared_root(node, name, &router);
            match groups.iter_mut().find(|(known, _)| *known == overlay) {
                Some((_, nodes)) => nodes.push(node.name.clone()),
                None => groups.push((overlay, vec![node.name.clone()])),
            }
        }
        groups.iter_mut().for_each(|(_, nodes)| nodes.sort());
        if groups.iter().all(|(overlay, _)| overlay.is_empty()) {
            groups.clear();
        }
        let queues_with_hidden_bindings = snapshot.coverage().queues_with_hidden_bindings(name);
        Self {
            name,
            router,
            groups,
            queues_with_hidden_bindings,
        }
    }

    pub(crate) fn dead_on(
        &self,
        exchange: &Name,
        binding: &crate::model::topology::Binding,
    ) -> Vec<Name> {
        let lacks_it = |overlay: &Overlay| {
            overlay
                .get(exchange)
                .is_some_and(|patch| patch.absent.contains(binding))
        };
        self.groups
            .iter()
            .filter(|(overlay, _)| lacks_it(overlay))
            .flat_map(|(_, nodes)| nodes)
            .cloned()
            .collect()
    }

    fn routes(&self, message: &Message<'_>) -> Routes<'_> {
        let real = self.groups.iter().map(|(overlay, nodes)| {
            (
                self.router.publish(message, overlay),
                overlay,
                nodes.as_slice(),
            )
        });
        Routes {
            declared: self.router.route(message),
            real: real.collect(),
        }
    }

    /// What each node holds, or the declared bindings if they all hold those.
    fn overlays(&self) -> impl Iterator<Item = &Overlay> {
        self.groups
            .iter()
            .map(|(overlay, _)| overlay)
            .chain(self.groups.is_empty().then(|| &*DECLARED))
    }
}

impl<'a> Explainer<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self {
            snapshot,
            vhosts: snapshot
                .vhosts
                .keys()
                .map(|name| (&**name, Arc::default()))
                .collect(),
        }
    }

    /// One that knows nothing of the other vhosts, not even for a hint. It shares this one's indexes.
    pub fn restricted(&self, keep: impl Fn(&[u8]) -> bool) -> Self {
        let kept = self.vhosts.iter().filter(|(name, _)| keep(name));
        Self {
            snapshot: self.snapshot,
            vhosts: kept
                .map(|(name, place)| (*name, Arc::clone(place)))
                .collect(),
        }
    }

    fn topologies(&self) -> impl Iterator<Item = (&'a Name, &'a crate::model::topology::Vhost)> {
        self.snapshot
            .vhosts
            .iter()
            .filter(|(name, _)| self.vhosts.contains_key(&***name))
    }

    fn place(&self, vhost: &[u8]) -> Option<&Place<'a>> {
        let slot = self.vhosts.get(vhost)?;
        slot.get().or_else(|| {
            let (name, vhost) = self.snapshot.vhosts.get_key_value(vhost)?;
            Some(slot.get_or_init(|| Place::new(self.snapshot, name, vhost)))
        })
    }

    /// The queues, if there is no more to say: routed, the same on every node, and to the intended queue if there is one.
    pub fn plainly_routed(&self, question: &Question<'_>) -> Option<Vec<&Name>> {
        let routes = self.place(question.vhost)?.routes(&question.message);
        let is_plain = routes.declared.outcome() == Outcome::Routed
            && !self.snapshot.cluster_state.is_troubled()
            && routes.declared.candidates.is_empty()
            && routes.departures().next().is_none();
        let queues = routes.declared.queues;
        (is_plain
            && question
                .intended
                .is_none_or(|intended| queues.iter().any(|queue| ***queue == *intended)))
        .then_some(queues)
    }

    pub fn explain(&self, question: &Question<'_>) -> Explanation {
        let mut explanation = match self.place(question.vhost) {
            Some(place) => self.in_vhost(place, question),
            None => self.without_vhost(question),
        };
        if let Some(place) = self.place(question.vhost) {
            cluster::add_hidden_bindings(
                &place.queues_with_hidden_bindings,
                question,
                &mut explanation,
            );
        }
        cluster::add_troubles(&self.snapshot.cluster_state, &mut explanation);
        explanation
    }

    fn in_vhost(&self, place: &Place<'a>, question: &Question<'_>) -> Explanation {
        let routes = self.routes(place, &question.message);
        let mut queues: Vec<Name> = routes.queues().into_iter().cloned().collect();
        let reaches_intended = question
            .intended
            .map(|intended| queues.iter().any(|queue| **queue == *intended));
        queues.extend(routes.foreign_queues());
        queues.sort();
        queues.dedup();
        Explanation {
            outcome: routes.outcome(),
            candidates: routes
                .all()
                .next()
                .into_iter()
                .flat_map(|route| &route.candidates)
                .map(|queue| (*queue).clone())
                .collect(),
            reaches_intended,
            queues,
            hints: hints::hints(self, place, question, &routes),
            trace: Trace::new(self.snapshot, place, question, &routes),
        }
    }

    fn without_vhost(&self, question: &Question<'_>) -> Explanation {
        let vhost = Name::from(question.vhost);
        let unread = self
            .snapshot
            .coverage()
            .gaps(Scope::topology().in_vhost(&vhost))
            .next();
        // Files, and a snapshot of one vhost, say nothing about the vhosts that they lack.
        let message = unread.map_or_else(
            || format!("The source holds no vhost {vhost}."),
            |gap| gap.message.clone(),
        );
        let mut hints = vec![Hint::plain("unknown-vhost", message)];
        hints.extend(hints::other_vhosts(self, question));
        let trace = Trace {
            cluster: self.snapshot.cluster.clone(),
            ..Trace::empty(question)
        };
        Explanation {
            outcome: Outcome::Unknown,
            queues: Vec::new(),
            candidates: Vec::new(),
            reaches_intended: None,
            hints,
            trace,
        }
    }
}
