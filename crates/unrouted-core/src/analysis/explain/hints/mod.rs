//! Ranked guesses at why a message misses. A fix is offered only after the router has shown that it works.

mod alignment;
mod alternates;
mod cause;
mod dead_letters;
mod entry;
mod headers;
mod keys;
mod nodes;
mod stop;

use std::collections::BTreeSet;

use serde::Serialize;

pub use cause::HintCause;
pub(super) use entry::other_vhosts;

use super::trace::doubt_in_words;
use super::{Explainer, Place, Question, Routes};
use crate::model::name::Name;
use crate::model::topology::{Binding, Destination};
use crate::model::value::Table;
use crate::routing::route::{DECLARED, Hop, Message, Outcome, Overlay, Route, Router};

const MOST_HINTS: usize = 5;

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Hint {
    /// A stable id.
    pub cause: &'static str,
    /// The culprit, and then the fixes.
    pub message: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fixes: Vec<Fix>,
    #[serde(skip)]
    rank: Rank,
    /// Orders hints of one rank.
    #[serde(skip)]
    distance: u32,
}

/// How sure a hint is to be the cause, the surest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Certain,
    /// The topology shows an intent that a slip defeats.
    Slip,
    /// A safety net that does not hold.
    Net,
    Near,
    Plain,
    Aside,
}

/// One change, to the message or to the topology. The fields that do not change are left out.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Fix {
    pub summary: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vhost: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exchange: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub routing_key: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub headers: Option<serde_json::Value>,
    /// A binding to add, as in a definitions file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bind: Option<serde_json::Value>,
}

impl Fix {
    fn new(summary: String) -> Self {
        Self {
            summary,
            ..Self::default()
        }
    }

    fn binding(exchange: &Name, binding: &Binding) -> Self {
        let (destination, arguments) = (&binding.destination, &binding.arguments);
        let how = if arguments.is_empty() {
            format!("key {}", binding.key)
        } else {
            format!("arguments {arguments}")
        };
        let bind = serde_json::json!({
            "source": exchange, "destination": destination.name, "destination_type": destination.kind,
            "routing_key": binding.key, "arguments": arguments.to_json(),
        });
        Self {
            bind: Some(bind),
            ..Self::new(format!(
                "bind {destination} to exchange {exchange} with {how}"
            ))
        }
    }
}

impl Hint {
    fn new(
        rank: Rank,
        cause: &'static str,
        culprit: String,
        fixes: impl IntoIterator<Item = Option<Fix>>,
    ) -> Self {
        let fixes: Vec<Fix> = fixes.into_iter().flatten().collect();
        let summaries: Vec<&str> = fixes.iter().map(|fix| fix.summary.as_str()).collect();
        let message = if fixes.is_empty() {
            culprit
        } else {
            format!("{culprit} Fix: {}.", summaries.join(", or "))
        };
        Self {
            cause,
            message,
            fixes,
            rank,
            distance: 0,
        }
    }

    /// The message without its fixes.
    pub fn culprit(&self) -> &str {
        let split = self
            .message
            .rsplit_once(" Fix: ")
            .filter(|_| !self.fixes.is_empty());
        split.map_or(&self.message, |(culprit, _)| culprit)
    }

    /// A hint without a fix.
    pub fn plain(cause: &'static str, message: String) -> Self {
        Self::new(Rank::Certain, cause, message, [])
    }

    /// A hint with a known cause and without a fix.
    pub fn of(cause: HintCause, message: String) -> Self {
        Self::plain(cause.id(), message)
    }

    /// The cause as an enum. `None` only if [`Hint::plain`] was given an id that is not ours.
    pub fn kind(&self) -> Option<HintCause> {
        HintCause::from_id(self.cause)
    }

    /// Whether the hint has this cause.
    pub fn is(&self, cause: HintCause) -> bool {
        self.kind() == Some(cause)
    }

    /// For a guess that is worth making only if a fix bears it out.
    fn if_fixable(self) -> Option<Self> {
        (!self.fixes.is_empty()).then_some(self)
    }
}

/// One miss under investigation.
struct Inquiry<'i, 'a> {
    explainer: &'i Explainer<'a>,
    place: &'i Place<'a>,
    router: &'i Router<'a>,
    question: &'i Question<'i>,
    message: Message<'i>,
    /// By the declared bindings.
    route: &'i Route<'i>,
    intended: Option<Destination>,
    /// The exchanges from which the intended queue can be reached at all.
    upstream: BTreeSet<&'a Name>,
}

fn succeeds(route: &Route<'_>, intended: Option<&[u8]>) -> bool {
    match intended {
        Some(intended) => route
            .queues
            .iter()
            .chain(&route.candidates)
            .any(|queue| ***queue == *intended),
        None => route.outcome() == Outcome::Routed,
    }
}

impl<'i> Inquiry<'i, '_> {
    fn succeeds(&self, route: &Route<'_>) -> bool {
        succeeds(route, self.question.intended)
    }

    /// A changed message has to get through on every node as it really is.
    fn works(&self, message: &Message<'_>) -> bool {
        let fits = message.routing_key.len() <= crate::model::name::MAX_NAME_BYTES;
        fits && self
            .place
            .overlays()
            .all(|overlay| self.succeeds(&self.router.publish(message, overlay)))
    }

    fn works_if(&self, change: impl Fn(Overlay) -> Overlay) -> bool {
        self.place.overlays().all(|overlay| {
            self.succeeds(&self.router.publish(&self.message, &change(overlay.clone())))
        })
    }

    fn with_key(&self, key: &[u8]) -> Option<Fix> {
        let fix = || Fix {
            routing_key: Some(key.into()),
            ..Fix::new(format!("publish with key {}", Name::from(key)))
        };
        self.works(&Message {
            routing_key: key,
            ..self.message
        })
        .then(fix)
    }

    fn with_exchange(&self, exchange: &Name) -> Option<Fix> {
        let fix = || Fix {
            exchange: Some(exchange.clone()),
            ..Fix::new(format!("publish to exchange {exchange}"))
        };
        self.works(&Message {
            exchange,
            ..self.message
        })
        .then(fix)
    }

    fn with_headers(&self, headers: &Table) -> Option<Fix> {
        let fix = || Fix {
            headers: Some(headers.to_json()),
            ..Fix::new(format!("publish with headers {headers}"))
        };
        self.works(&Message {
            headers,
            ..self.message
        })
        .then(fix)
    }

    fn with_binding(&self, exchange: &Name, binding: &Binding) -> Option<Fix> {
        (!exchange.is_empty()
            && self.works_if(|overlay| overlay.binding(exchange, binding.clone())))
        .then(|| Fix::binding(exchange, binding))
    }

    fn key(&self) -> Name {
        self.message.routing_key.into()
    }

    /// Whether a binding that did not match could have taken the message towards its goal.
    fn is_promising(&self, hop: &Hop<'_>, binding: &Binding) -> bool {
        let leads_there = |intended: &Destination| {
            binding.destination == *intended
                || (!binding.destination.is_queue()
                    && self.upstream.contains(&binding.destination.name))
        };
        !hop.matched.contains(&binding) && self.intended.as_ref().is_none_or(leads_there)
    }

    /// The hops at which bindings were really compared.
    fn hops(&self) -> impl Iterator<Item = &'i Hop<'i>> + use<'i> {
        self.route
            .hops
            .iter()
            .filter(|hop| hop.doubt.is_none() && !hop.exchange.is_empty())
    }
}

pub(super) fn hints<'a>(
    explainer: &Explainer<'a>,
    place: &Place<'a>,
    question: &Question<'_>,
    routes: &Routes<'_>,
) -> Vec<Hint> {
    let (router, route) = (&place.router, &routes.declared);
    let intended = question.intended.map(Destination::queue);
    let sources = intended
        .iter()
        .flat_map(|queue| router.bindings_to(queue))
        .map(|(source, _)| *source);
    let upstream = router.upstream(sources);
    let inquiry = Inquiry {
        explainer,
        place,
        router,
        question,
        message: question.message,
        route,
        intended,
        upstream,
    };

    let mut hints = nodes::hints(&inquiry, routes);
    hints.extend(
        route
            .hops
            .iter()
            .filter_map(|hop| doubt_in_words(router, hop))
            .map(|doubt| Hint::plain("undecidable", doubt)),
    );
    if !inquiry.succeeds(route) && route.outcome() != Outcome::Unknown {
        hints.extend(entry::hints(&inquiry));
        hints.extend(keys::hints(&inquiry));
        hints.extend(headers::hints(&inquiry));
        hints.extend(alternates::hints(&inquiry));
        hints.extend(dead_letters::hints(&inquiry));
        hints.extend(stop::hints(&inquiry));
    }
    hints.sort_by_key(|hint| (hint.rank, hint.distance));
    let mut said = BTreeSet::new();
    hints.retain(|hint| said.insert(hint.message.clone()));
    hints.truncate(MOST_HINTS);
    hints
}

/// The declared route of a message that the broker itself publishes.
fn follow<'r>(router: &'r Router<'_>, message: &Message<'_>) -> Route<'r> {
    router.follow(message, &DECLARED)
}
