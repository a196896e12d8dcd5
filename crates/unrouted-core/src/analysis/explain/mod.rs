//! Says where a message goes and why it misses a queue, without publishing it.
//!
//! The *source* is the broker or file that the snapshot was read from. A message has one route by
//! the declared bindings, and one on each group of nodes whose routing tables agree. A node's route
//! that ends elsewhere than the declared one is a *departure*. A vhost is *prepared* once its
//! router is built and those groups are known.

mod admission;
mod cluster;
mod crossing;
mod details;
mod doubts;
mod effective_settings;
mod hints;
pub(super) mod journey;
mod outline;
pub(super) mod prepared_vhost;
mod risks;
mod routes;
mod survey;
pub(super) mod trace;
mod trace_builder;
mod vhost_index;
mod way_in;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use serde::Serialize;

pub use crate::routing::route::ForeignQueue;
pub(crate) use admission::would_reject;
pub use details::{ClientProtocol, Details};
#[doc(hidden)]
pub use effective_settings::EffectiveSetting;
pub use hints::{Fix, Footprint, Hint, HintCause, Miss, Restoration};
pub use journey::{
    Ending, Journey, JourneyEvent, JourneyOutcome, JourneyStep, Onward, UnreadBroker, Via,
};
pub use outline::{Diversion, Outline};
pub use risks::{Risk, RiskCause};
pub use survey::{KeyJourney, Share, Survey};
pub use trace::{AlternateStep, DeadLetterStep, HopStep, MatchStep, NodeStep, QueueStep, Trace};
pub use way_in::{MqttSubscription, PermissionCheck, Translation, WayIn};

use crate::model::coverage::Scope;
use crate::model::name::Name;
use crate::model::phrase::sentence;
use crate::model::snapshot::Snapshot;
use crate::model::topology::Vhost;
use crate::routing::links::LinkIndex;
use crate::routing::route::{Message, Outcome};
use prepared_vhost::PreparedVhost;

/// A message to explain.
#[derive(Clone, Copy, Debug)]
pub struct Question<'q> {
    pub vhost: &'q [u8],
    pub message: Message<'q>,
    /// The queue that the message is meant for. Without one, any queue counts as success.
    pub intended: Option<&'q [u8]>,
}

/// Where a message goes, and why.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    /// What the broker does. If the source has routing tables, the worst outcome on any node.
    pub outcome: Outcome,
    /// The queues that every node routes the message to, sorted.
    ///
    /// The list includes a queue that would then reject the message. It also includes a queue in
    /// another vhost, for which [`Trace::departures`] names the vhost.
    pub queues: Vec<Name>,
    /// Queues behind a hash or random exchange, of which only some get the message.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub candidates: Vec<Name>,
    /// Whether the message certainly gets to the intended queue, at once or on its journey. `None`
    /// if no queue is intended, or if the journey leaves that open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reaches_intended: Option<bool>,
    /// The likeliest cause first.
    pub hints: Vec<Hint>,
    /// The message's path, exchange by exchange.
    pub trace: Trace,
    /// The translation of the client's address, and the user's permissions, if either was given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub way_in: Option<WayIn>,
    /// Each queue that the message goes on to with no client acting.
    pub onward: Vec<Onward>,
    pub journey: Journey,
    /// How the message can still be lost or go astray.
    pub risks: Vec<Risk>,
    /// What to look at next, if the message did not arrive although it is routed.
    pub next_steps: Vec<String>,
}

/// Answers any number of questions about one snapshot.
pub struct Explainer<'a> {
    snapshot: &'a Snapshot,
    /// The vhosts that this explainer may look at. Each is prepared for its first question.
    vhosts: BTreeMap<&'a [u8], Arc<OnceLock<PreparedVhost<'a>>>>,
    /// The hosts and AMQP ports by which links know this cluster, besides those in the snapshot.
    addresses: Vec<(String, Option<u16>)>,
    other_clusters: Vec<journey::OtherCluster<'a>>,
    /// Whether the caller could still read another cluster.
    expects_clusters: bool,
    /// Whether some vhost of the snapshot is hidden, so that answers must not name it.
    is_restricted: bool,
    links: Arc<OnceLock<LinkIndex<'a>>>,
    vhost_index: Arc<OnceLock<vhost_index::VhostIndex<'a>>>,
    /// Covers the other clusters too.
    wiring: Arc<OnceLock<journey::Wiring>>,
}

impl<'a> Explainer<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let names = snapshot.vhosts.keys();
        Self {
            snapshot,
            vhosts: names.map(|name| (&**name, Arc::default())).collect(),
            addresses: Vec::new(),
            other_clusters: Vec::new(),
            expects_clusters: false,
            is_restricted: false,
            links: Arc::default(),
            vhost_index: Arc::default(),
            wiring: Arc::default(),
        }
    }

    /// An explainer that sees only the vhosts which `keep` accepts, even in its hints.
    /// It shares this explainer's indexes, and sees no other cluster.
    pub fn restricted(&self, keep: impl Fn(&[u8]) -> bool) -> Self {
        let mut vhosts = self.vhosts.clone();
        vhosts.retain(|name, _| keep(name));
        // The wiring covers the other clusters, so it can be shared only if there are none.
        let wiring = if self.other_clusters.is_empty() {
            Arc::clone(&self.wiring)
        } else {
            Arc::default()
        };
        Self {
            snapshot: self.snapshot,
            is_restricted: vhosts.len() < self.snapshot.vhosts.len(),
            vhosts,
            addresses: self.addresses.clone(),
            other_clusters: Vec::new(),
            expects_clusters: false,
            links: Arc::clone(&self.links),
            vhost_index: Arc::clone(&self.vhost_index),
            wiring,
        }
    }

    /// A fast answer for a message that needs no explanation: the queues that it goes to.
    ///
    /// That is a message which is routed, in the same way on every node, and to the intended queue
    /// if there is one. The cluster must have no partition and no alarm, and no queue may depend on
    /// the pick of a hash or random exchange. Some copy must stay in a queue or leave by a link,
    /// and no link on its way may be down. Otherwise the result is `None`: ask [`Self::explain`].
    pub fn plainly_routed(&self, question: &Question<'_>) -> Option<Vec<&Name>> {
        let prepared = self.prepared(question.vhost)?;
        let routes = prepared.routes(&question.message);
        let is_plain = routes.declared.outcome() == Outcome::Routed
            && !self.snapshot.cluster_state.is_troubled()
            && routes.declared.candidates.is_empty()
            && routes.departures().next().is_none()
            && self.ends_plainly(prepared, question, &routes.declared);
        if !is_plain {
            return None;
        }
        let queues = routes.declared.queues;
        match question.intended {
            Some(intended) if !includes(&queues, intended) => None,
            _ => Some(queues),
        }
    }

    /// Where a message goes, with its path and the likely causes if it misses.
    pub fn explain(&self, question: &Question<'_>) -> Explanation {
        self.explain_with(question, &Details::default())
    }

    /// As [`Self::explain`], for a message of which more is known.
    pub fn explain_with(&self, question: &Question<'_>, details: &Details<'_>) -> Explanation {
        way_in::explain(self, question, details)
    }

    /// Explains a message from its first exchange on. `details.address` has been translated.
    fn explain_published(&self, question: &Question<'_>, details: &Details<'_>) -> Explanation {
        let followed = self.follow_to_explain(question, details);
        let mut explanation = match self.prepared(question.vhost) {
            Some(prepared) => self.explain_in(prepared, question, details, &followed),
            None => self.explain_unknown_vhost(question),
        };
        cluster::add_partition_and_alarms(&self.snapshot.cluster_state, &mut explanation);
        risks::add(
            self,
            &followed.itinerary,
            question,
            details,
            &mut explanation,
        );
        explanation
    }

    fn explain_in(
        &self,
        prepared: &PreparedVhost<'a>,
        question: &Question<'_>,
        details: &Details<'_>,
        followed: &journey::Followed<'_, 'a>,
    ) -> Explanation {
        let itinerary = &followed.itinerary;
        let routes = self.routes_across_vhosts(prepared, &question.message);
        let local_queues = routes.queues_on_every_node();
        let mut queues = to_owned_names(&local_queues);
        queues.extend(routes.foreign_queues_on_every_node());
        queues.sort();
        queues.dedup();

        let mut explanation = Explanation {
            outcome: routes.outcome(),
            queues,
            candidates: to_owned_names(&routes.first().candidates),
            reaches_intended: None,
            hints: hints::hints(self, prepared, question, details, &routes, itinerary),
            trace: trace_builder::trace(self.snapshot, prepared, question, &routes),
            way_in: None,
            onward: Vec::new(),
            journey: Journey::default(),
            risks: Vec::new(),
            next_steps: Vec::new(),
        };
        followed.add_to(&mut explanation);
        cluster::blame_down_queues(prepared, question, &mut explanation);
        explanation
    }

    fn explain_unknown_vhost(&self, question: &Question<'_>) -> Explanation {
        let vhost = Name::from(question.vhost);
        let scope = Scope::topology().in_vhost(&vhost);
        // A file or a snapshot of one vhost cannot show that the broker lacks this vhost, so the
        // outcome is unknown. A gap is a recorded reason why something was not read.
        let message = match self.snapshot.coverage().gaps(scope).next() {
            Some(gap) => format!(
                "{} Ask again with an account or a file that shows vhost {vhost}.",
                sentence(&gap.message)
            ),
            None => format!(
                "What was read holds no vhost {vhost}. Check the name, or read a broker or file \
                 that has this vhost."
            ),
        };
        let mut hints = vec![Hint::of(HintCause::UnknownVhost, message)];
        hints.extend(hints::other_vhosts(self, question));
        Explanation {
            outcome: Outcome::Unknown,
            queues: Vec::new(),
            candidates: Vec::new(),
            reaches_intended: None,
            hints,
            trace: trace_builder::empty_trace(self.snapshot, question),
            way_in: None,
            onward: Vec::new(),
            journey: Journey::default(),
            risks: Vec::new(),
            next_steps: Vec::new(),
        }
    }

    pub(crate) fn snapshot(&self) -> &'a Snapshot {
        self.snapshot
    }

    /// Whether answers must not name this vhost, or anything in it.
    pub(crate) fn hides(&self, vhost: &[u8]) -> bool {
        self.is_restricted && !self.vhosts.contains_key(vhost)
    }

    fn visible_vhosts(&self) -> impl Iterator<Item = (&'a Name, &'a Vhost)> {
        let vhosts = self.snapshot.vhosts.iter();
        vhosts.filter(|(name, _)| self.vhosts.contains_key(&***name))
    }

    /// `None` if the snapshot lacks the vhost, or this explainer may not look at it.
    pub(crate) fn prepared(&self, vhost: &[u8]) -> Option<&PreparedVhost<'a>> {
        let cell = self.vhosts.get(vhost)?;
        if let Some(prepared) = cell.get() {
            return Some(prepared);
        }
        let (name, vhost) = self.snapshot.vhosts.get_key_value(vhost)?;
        Some(cell.get_or_init(|| PreparedVhost::new(self.snapshot, name, vhost)))
    }
}

fn includes(names: &[&Name], wanted: &[u8]) -> bool {
    names.iter().any(|name| name[..] == *wanted)
}

fn to_owned_names(names: &[&Name]) -> Vec<Name> {
    names.iter().copied().cloned().collect()
}
