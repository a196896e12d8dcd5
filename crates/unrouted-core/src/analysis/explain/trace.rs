//! A route as a value that the terminal and JSON both render.

use serde::Serialize;

use super::crossing::{ForeignQueue, foreign_queues};
use super::{Place, Question, Routes, admission};
use crate::model::coverage::{Omission, Scope};
use crate::model::name::Name;
use crate::model::phrase::list;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Binding, DestinationKind, ExchangeType};
use crate::read::runtime::TrieVersion;
use crate::routing::policy::Setting;
use crate::routing::route::{Doubt, Hop, Message, Outcome, Router};

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Trace {
    pub vhost: Name,
    pub exchange: Name,
    pub routing_key: Name,
    /// By the declared bindings, in the order in which the exchanges are reached.
    pub hops: Vec<HopStep>,
    /// Each queue that the declared bindings or any node reach.
    pub queues: Vec<QueueStep>,
    /// The nodes whose real route is another.
    pub departures: Vec<NodeStep>,
    /// The nodes whose routing tables were read.
    pub nodes: Vec<Name>,
    /// What the source cannot tell.
    pub caveats: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Name>,
    /// What bears on the message and was left out, though nothing went wrong.
    pub not_examined: Vec<Omission>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct HopStep {
    pub exchange: Name,
    #[serde(rename = "type")]
    pub type_name: Option<Name>,
    /// How many bindings the exchange has.
    pub bindings: usize,
    pub matched: Vec<MatchStep>,
    /// Only one of the matched bindings gets the message.
    pub picks_one: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alternate: Option<AlternateStep>,
    /// Nothing matched, and the source cannot show whether there is an alternate exchange.
    #[serde(skip)]
    pub may_have_alternate: bool,
    /// Why the hop cannot be decided.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unknown: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct MatchStep {
    pub routing_key: Name,
    pub destination: Name,
    pub destination_type: DestinationKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<serde_json::Value>,
    pub destination_exists: bool,
    /// The nodes that do not route this binding.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dead_on: Vec<Name>,
    #[serde(skip)]
    pub binding: Binding,
    /// The binding in words.
    pub summary: String,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct AlternateStep {
    pub exchange: Name,
    pub set_by: String,
    pub exists: bool,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct QueueStep {
    pub name: Name,
    pub ready: Option<u64>,
    pub consumers: Option<u64>,
    /// `None` when that depends on something that the source does not tell.
    pub would_reject: Option<bool>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remarks: Vec<String>,
    pub dead_letters: DeadLetterStep,
}

/// What becomes of the message if it later expires in the queue, is rejected, or is pushed out.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct DeadLetterStep {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exchange: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub routing_key: Option<Name>,
    pub queues: Vec<Name>,
    /// Whether it would then be in another queue.
    pub kept: Option<bool>,
    pub summary: String,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct NodeStep {
    pub nodes: Vec<Name>,
    pub outcome: Outcome,
    pub queues: Vec<Name>,
    /// Only the empty key gets there, on the v4 topic tables of RabbitMQ 4.3.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_vhosts: Vec<ForeignQueue>,
    pub hops: Vec<HopStep>,
}

fn owned(names: &[&Name]) -> Vec<Name> {
    names.iter().copied().cloned().collect()
}

impl Trace {
    pub(super) fn empty(question: &Question<'_>) -> Self {
        let [vhost, exchange, routing_key] = [
            question.vhost,
            question.message.exchange,
            question.message.routing_key,
        ]
        .map(Name::from);
        Self {
            vhost,
            exchange,
            routing_key,
            hops: Vec::new(),
            queues: Vec::new(),
            departures: Vec::new(),
            nodes: Vec::new(),
            caveats: Vec::new(),
            cluster: None,
            not_examined: Vec::new(),
        }
    }

    pub(super) fn new(
        snapshot: &Snapshot,
        place: &Place<'_>,
        question: &Question<'_>,
        routes: &Routes<'_>,
    ) -> Self {
        let steps = |hops: &[Hop]| {
            let mut steps: Vec<HopStep> = hops.iter().map(|hop| hop_step(place, hop)).collect();
            // The router has no name for an entry exchange that the source never mentions.
            if let Some(entry) = steps.first_mut() {
                entry.exchange = question.message.exchange.into();
            }
            steps
        };
        let mut reached: Vec<&Name> = routes
            .all()
            .chain([&routes.declared])
            .flat_map(|route| route.queues.iter().chain(&route.candidates))
            .copied()
            .collect();
        reached.sort();
        reached.dedup();
        let departures = routes.departures().map(|(route, _, nodes)| NodeStep {
            nodes: nodes.to_vec(),
            outcome: route.outcome(),
            queues: owned(&route.queues),
            other_vhosts: foreign_queues(route),
            hops: steps(&route.hops),
        });
        let mut nodes: Vec<Name> = snapshot
            .nodes
            .iter()
            .map(|node| node.name.clone())
            .collect();
        nodes.sort();
        Self {
            hops: steps(&routes.declared.hops),
            queues: reached
                .into_iter()
                .map(|queue| queue_step(place, queue, &question.message))
                .collect(),
            departures: departures.collect(),
            nodes,
            caveats: routes
                .declared
                .hops
                .iter()
                .flat_map(|hop| caveats(snapshot, place, hop, &question.message))
                .collect(),
            cluster: snapshot.cluster.clone(),
            not_examined: snapshot
                .coverage()
                .omissions(Scope::everything().in_vhost(place.name)),
            ..Self::empty(question)
        }
    }
}

pub(super) fn doubt_in_words(router: &Router<'_>, hop: &Hop<'_>) -> Option<String> {
    let exchange = hop.exchange;
    Some(match hop.doubt.as_ref()? {
        Doubt::UnreadType => {
            let which = if router.knows(exchange) { format!("exchange {exchange}") } else { "that exchange".into() };
            format!("The source does not say which type {which} has. Add `rabbitmqctl list_exchanges`.")
        }
        Doubt::PluginType => {
            let kind =
                router.vhost.exchange(exchange).and_then(|exchange| exchange.type_name.clone()).unwrap_or_default();
            format!("Exchange {exchange} has the plugin type {kind}, whose routing is not known.")
        }
        Doubt::UnreadBindings => format!("The source does not hold the bindings of exchange {exchange}."),
        Doubt::UnreadQueues => {
            "The default exchange routes by queue name, and the source does not hold the queues.".into()
        }
        Doubt::DirectReply => {
            "The key is a direct reply-to address. It needs no queue: the requester gets the reply if it is still \
             connected. Before RabbitMQ 4.2 such a reply is counted as unroutable, and returned if it is mandatory, \
             even when it arrives."
                .into()
        }
        Doubt::PerhapsOtherVhosts => {
            format!("If the message gets to exchange {exchange}, the v4 topic tables also send it to other vhosts.")
        }
        Doubt::AmbiguousAlternate(policies) => format!(
            "It is ambiguous which alternate exchange {exchange} has: it depends on whether {} applies, and {}.",
            list(policies.iter().map(|policy| format!("policy {policy}"))).replace(" and ", " or "),
            "their priorities tie or a pattern cannot be evaluated here"
        ),
    })
}

fn hop_step(place: &Place<'_>, hop: &Hop<'_>) -> HopStep {
    let vhost = place.router.vhost;
    let step = |binding: &&Binding| MatchStep {
        routing_key: binding.key.clone(),
        destination: binding.destination.name.clone(),
        destination_type: binding.destination.kind,
        arguments: (!binding.arguments.is_empty()).then(|| binding.arguments.to_json()),
        destination_exists: place.router.leads_somewhere(&binding.destination),
        dead_on: place.dead_on(hop.exchange, binding),
        binding: (*binding).clone(),
        summary: match hop.kind {
            Some(ExchangeType::Direct | ExchangeType::Topic) => {
                format!("{} -> {}", binding.key, binding.destination)
            }
            Some(ExchangeType::Headers) => {
                format!("{} -> {}", binding.arguments, binding.destination)
            }
            _ => format!("-> {}", binding.destination),
        },
    };
    HopStep {
        exchange: hop.exchange.clone(),
        type_name: vhost
            .exchange(hop.exchange)
            .and_then(|exchange| exchange.type_name.clone()),
        bindings: vhost.bindings_from(hop.exchange).len(),
        matched: hop.matched.iter().map(step).collect(),
        picks_one: hop.picks_one,
        alternate: hop.alternate.map(|(name, origin)| AlternateStep {
            exchange: name.clone(),
            set_by: origin.to_string(),
            exists: place.router.knows(name),
        }),
        may_have_alternate: may_have_alternate(place, hop),
        unknown: doubt_in_words(&place.router, hop),
    }
}

fn may_have_alternate(place: &Place<'_>, hop: &Hop<'_>) -> bool {
    !hop.exchange.is_empty()
        && hop.matched.is_empty()
        && *place.router.alternate(hop.exchange) == Setting::Unseen
}

fn caveats(
    snapshot: &Snapshot,
    place: &Place<'_>,
    hop: &Hop<'_>,
    message: &Message<'_>,
) -> Vec<String> {
    let (exchange, mut caveats) = (hop.exchange, Vec::new());
    if exchange.is_empty() || hop.doubt.is_some() {
        return caveats;
    }
    if may_have_alternate(place, hop) {
        caveats.push(format!("The source lacks policies or arguments, so exchange {exchange} may have an alternate exchange that is not shown."));
    }
    let kind = snapshot.exchange_type(place.name, exchange);
    match kind {
        Some(ExchangeType::Delayed) => caveats.push(format!(
            "Exchange {exchange} delays messages. It returns a delayed one at once and routes it when it is due, so a return from it proves nothing."
        )),
        Some(ExchangeType::RecentHistory) => caveats.push(format!("Exchange {exchange} also keeps the message for queues that are bound later.")),
        _ => {}
    }
    let has_shared_root = snapshot
        .nodes
        .iter()
        .any(|node| node.layout.trie == Some(TrieVersion::V4));
    if has_shared_root
        && hop.kind == Some(ExchangeType::Topic)
        && message.keys().any(<[u8]>::is_empty)
    {
        caveats.push(format!(
            "On the v4 topic tables, exchange {exchange} sends the empty key to the empty-key bindings of every vhost. \
             Only those in this source are shown."
        ));
    }
    let unread = snapshot.nodes.iter().filter(|node| {
        kind.and_then(|kind| node.layout.routes_with(kind))
            .is_none()
    });
    let unread = list(unread.map(|node| node.name.bare()));
    if !unread.is_empty() && !hop.matched.is_empty() {
        caveats.push(format!(
            "The table with which {unread} routes exchange {exchange} was not read."
        ));
    }
    caveats
}

fn queue_step(place: &Place<'_>, name: &Name, message: &Message<'_>) -> QueueStep {
    let known = place.router.vhost.queues.get(name);
    QueueStep {
        name: name.clone(),
        ready: known.and_then(|queue| queue.ready),
        consumers: known.and_then(|queue| queue.consumers),
        would_reject: admission::would_reject(&place.router, name),
        remarks: admission::remarks(&place.router, name),
        dead_letters: dead_letter_step(place, name, message),
    }
}

fn dead_letter_step(place: &Place<'_>, queue: &Name, message: &Message<'_>) -> DeadLetterStep {
    let step = |kept, summary| DeadLetterStep {
        exchange: None,
        routing_key: None,
        queues: Vec::new(),
        kept,
        summary,
    };
    let Some(target) = place.router.dead_letter_target(queue) else {
        return match place.router.dead_letter_setting(queue) {
            Setting::Ambiguous(policies) => step(
                None,
                format!(
                    "ambiguous: it depends on which of the policies {} applies",
                    list(policies)
                ),
            ),
            Setting::Unseen => step(
                None,
                "not known: the source lacks its arguments or the policies".into(),
            ),
            _ => step(
                Some(false),
                "dropped: it has no dead-letter exchange".into(),
            ),
        };
    };
    let letter = target.letter(message);
    let routes: Vec<_> = place
        .overlays()
        .map(|overlay| letter.route(&place.router, overlay))
        .collect();
    let Some(route) = routes.iter().min_by_key(|route| route.queues.len()) else {
        return step(None, String::new());
    };
    let (kept, end) = match route.outcome() {
        Outcome::Routed => (
            Some(true),
            format!(
                "and from there to {}",
                list(route.queues.iter().chain(&route.candidates))
            ),
        ),
        Outcome::Unknown => (None, "and what that does with it is not known".into()),
        Outcome::Refused => (Some(false), "which does not exist, so it is dropped".into()),
        Outcome::Unroutable => (
            Some(false),
            "which routes it nowhere, so it is dropped".into(),
        ),
    };
    let summary = format!(
        "to exchange {} (set by {}) with key {}, {end}",
        target.exchange, target.origin, letter.key
    );
    DeadLetterStep {
        exchange: Some(letter.exchange),
        routing_key: Some(letter.key),
        queues: owned(&route.queues),
        kept,
        summary,
    }
}
