//! Hints that say where the route ends. They remain when no smaller mistake is found.
//!
//! A *hop* is one exchange that the message passes. The *intended* queue is the one that the user
//! says the message is meant for. `context.upstream` holds the exchanges from which some key could
//! reach it. A binding is *helpful* if it did not match, but leads towards that queue. Without an
//! intended queue, every binding that did not match is helpful. Each `try_` method of the context
//! gives a fix only if that fix works.

use super::cause::HintCause;
use super::context::HintContext;
use super::hint::{Fix, Hint, HintRank};
use crate::analysis::audit::witness;
use crate::model::name::Name;
use crate::model::phrase::{agree, named};
use crate::model::topology::{Binding, ExchangeType};
use crate::model::value::Table;
use crate::routing::route::Hop;

const MAX_ROUTE_ENDS: usize = 2;
const MAX_KEYS_SHOWN: usize = 5;
const MAX_KEYS_TRIED: usize = 3;

pub(super) fn hints(context: &HintContext<'_, '_>) -> Vec<Hint> {
    let hops: Vec<&Hop> = context.compared_hops().collect();
    let mut hints = Vec::new();
    for hop in route_ends(context, &hops) {
        hints.push(RouteEnd::new(context, hop).hint());
    }
    for hop in &hops {
        for binding in &hop.matched {
            if !context.router.leads_somewhere(&binding.destination) {
                hints.push(dangling_binding(context, hop.exchange, binding));
            }
        }
    }
    // Every hop has a match and no destination is missing, yet no queue is reached. So the matching
    // bindings lead only to exchanges.
    if hints.is_empty() && !hops.is_empty() {
        hints.push(exchange_cycle(&hops));
    }
    hints
}

/// The hops at which the message should have gone on.
///
/// Without an intended queue, these are the first hops at which nothing matched. With one, it is
/// the last hop from which some key could reach that queue, or else the first hop.
fn route_ends<'h>(context: &HintContext<'_, '_>, hops: &[&'h Hop<'h>]) -> Vec<&'h Hop<'h>> {
    if context.intended.is_none() {
        let without_match = hops.iter().filter(|hop| hop.matched.is_empty());
        return without_match.take(MAX_ROUTE_ENDS).copied().collect();
    }
    let last_on_the_way = hops
        .iter()
        .rfind(|hop| context.upstream.contains(hop.exchange));
    match last_on_the_way.or(hops.first()) {
        Some(hop) => vec![hop],
        None => Vec::new(),
    }
}

fn dangling_binding(context: &HintContext<'_, '_>, exchange: &Name, binding: &Binding) -> Hint {
    let message = format!(
        "The binding {binding} of exchange {exchange} matches, but there is no {}, so the message \
         goes no further that way. Declare the missing {}, or bind to one that exists.",
        binding.destination,
        binding.destination.kind.as_str()
    );
    // This certainly explains why no queue is reached, but hardly why a named queue is not.
    let rank = match context.intended {
        None => HintRank::Certain,
        Some(_) => HintRank::Unlikely,
    };
    Hint::of(HintCause::DanglingBinding, message).with_rank(rank)
}

fn exchange_cycle(hops: &[&Hop<'_>]) -> Hint {
    let message = format!(
        "The message passes {} and reaches no queue, because the bindings that match lead only to \
         exchanges. Bind a queue to {}.",
        named("exchange", hops.iter().map(|hop| hop.exchange)),
        agree(hops.len(), "that exchange", "one of these exchanges")
    );
    Hint::of(HintCause::ExchangeCycle, message).with_rank(HintRank::EndOfRoute)
}

/// An exchange from which the message does not go on to where it should.
struct RouteEnd<'e, 'c, 'a> {
    context: &'e HintContext<'c, 'a>,
    hop: &'e Hop<'e>,
    /// The first few bindings that would help if they matched.
    helpful_bindings: Vec<&'a Binding>,
}

impl<'e, 'c, 'a> RouteEnd<'e, 'c, 'a> {
    fn new(context: &'e HintContext<'c, 'a>, hop: &'e Hop<'e>) -> Self {
        let bindings = context.router.vhost.bindings_from(hop.exchange);
        // One binding more than is shown reveals that the list is cut short.
        let helpful_bindings = bindings
            .iter()
            .filter(|binding| context.would_help(hop, binding))
            .take(MAX_KEYS_SHOWN + 1)
            .collect();
        Self {
            context,
            hop,
            helpful_bindings,
        }
    }

    fn hint(&self) -> Hint {
        let exchange = self.hop.exchange;
        let (cause_at_first_exchange, what_it_lacks) = self.diagnose();
        let goes_on = !self.hop.matched.is_empty() || self.hop.alternate.is_some();
        let verb = if goes_on { "passes" } else { "stops at" };
        let subject = if self.context.some_node_differs {
            "By the declared bindings, the message"
        } else {
            "The message"
        };
        let mut problem = format!("{subject} {verb} exchange {exchange}, which {what_it_lacks}");
        let other_sources = self.other_sources_of_intended();
        if !other_sources.is_empty() {
            problem += &format!(
                " The intended queue is bound to {}.",
                named("exchange", &other_sources)
            );
        }
        // The specific cause is kept only for the exchange that the message was published to.
        let cause = if exchange[..] == *self.context.message.exchange {
            cause_at_first_exchange
        } else {
            HintCause::PathStops
        };
        let by_exchange = other_sources
            .into_iter()
            .find_map(|source| self.context.try_exchange(source));
        let fixes = [by_exchange, self.fix_by_binding(), self.fix_by_key()];
        Hint::new(HintRank::EndOfRoute, cause, problem, fixes).or_advice(
            "Check that the publisher uses the right exchange, or add a binding that matches the \
             message.",
        )
    }

    /// The cause, and the words that follow "exchange X, which" in the hint. The cause is the first
    /// that holds: the exchange has no bindings, none leads to the intended queue, or none matches.
    fn diagnose(&self) -> (HintCause, String) {
        let context = self.context;
        if context
            .router
            .vhost
            .bindings_from(self.hop.exchange)
            .is_empty()
        {
            return (HintCause::NoBindings, "has no bindings at all.".into());
        }
        let no_binding = match &context.intended {
            Some(queue) if self.helpful_bindings.is_empty() => {
                let what_it_lacks = format!("has no binding that leads to {queue}.");
                return (HintCause::NotBound, what_it_lacks);
            }
            Some(queue) => format!("has no binding towards {queue}"),
            None => "has no binding".into(),
        };
        let key = context.key();
        if !self.routes_by_key() {
            let headers = context.message.headers;
            let what_it_lacks = format!("{no_binding} that matches the headers {headers}.");
            (HintCause::NoMatchingBinding, what_it_lacks)
        } else if key.is_empty() {
            let what_it_lacks = format!(
                "{no_binding} for the message's empty key. {}",
                self.bound_keys()
            );
            (HintCause::EmptyKey, what_it_lacks)
        } else {
            let what_it_lacks =
                format!("{no_binding} that matches key {key}. {}", self.bound_keys());
            (HintCause::NoMatchingBinding, what_it_lacks)
        }
    }

    fn routes_by_key(&self) -> bool {
        matches!(
            self.hop.kind,
            Some(ExchangeType::Direct | ExchangeType::Topic)
        )
    }

    /// A sentence that lists the keys of the helpful bindings.
    fn bound_keys(&self) -> String {
        let shown = self.helpful_bindings.iter().take(MAX_KEYS_SHOWN);
        let mut keys: Vec<String> = shown.map(|binding| binding.key.to_string()).collect();
        if self.helpful_bindings.len() > MAX_KEYS_SHOWN {
            keys.push("and more".into());
        }
        let bindings = agree(keys.len(), "a binding", "bindings");
        format!("It has {bindings} for {}.", keys.join(", "))
    }

    /// The exchanges that the intended queue is bound to, if no binding here leads to it.
    fn other_sources_of_intended(&self) -> Vec<&'a Name> {
        if !self.helpful_bindings.is_empty() {
            return Vec::new();
        }
        let bindings = self.context.bindings_to_intended();
        let mut sources: Vec<&Name> = bindings.iter().map(|(source, _)| *source).collect();
        sources.dedup();
        sources
    }

    /// The fix of publishing with a key that one of the helpful bindings matches.
    fn fix_by_key(&self) -> Option<Fix> {
        if !self.routes_by_key() {
            return None;
        }
        // A witness is an example of a message that matches the binding.
        self.helpful_bindings
            .iter()
            .flat_map(|binding| witness::candidates(self.hop.kind, binding))
            .take(MAX_KEYS_TRIED)
            .find_map(|witness| self.context.try_key(&witness.key))
    }

    /// The fix of binding the intended queue to this exchange, if it is direct, topic or fanout.
    fn fix_by_binding(&self) -> Option<Fix> {
        let queue = self.context.intended.clone()?;
        let key = match self.hop.kind? {
            ExchangeType::Direct | ExchangeType::Topic => self.context.key(),
            ExchangeType::Fanout => Name::default(),
            _ => return None,
        };
        let binding = Binding::new(key, queue, Table::default());
        self.context.try_binding(self.hop.exchange, &binding)
    }
}
