//! Describes an exchange from which the message does not go on to where it should.
//!
//! The *intended* queue is the one that the user says the message is meant for. A binding is
//! *helpful* if it did not match, but leads towards that queue. Without an intended queue, every
//! binding that did not match is helpful.

use std::cmp::Reverse;

use super::cause::HintCause;
use super::context::{HintContext, HintGoal};
use super::hint::{Fix, Hint, HintRank};
use super::lookups::bindings_between;
use super::patterns::{SEPARATORS, with_dots};
use super::reserved::{Reservation, is_super_stream};
use crate::model::name::Name;
use crate::model::phrase::{agree, named};
use crate::model::topology::{Binding, Destination, ExchangeType};
use crate::model::value::Table;
use crate::routing::route::{Hop, topic};

const MAX_KEYS_SHOWN: usize = 5;
/// At most this many bindings to one destination are looked at.
const MAX_BINDINGS_COMPARED: usize = 50;

pub(super) struct RouteEnd<'e, 'c, 'a> {
    context: &'e HintContext<'c, 'a>,
    hop: &'e Hop<'e>,
    /// Helpful bindings with different keys, the one most like the message's key first.
    helpful_bindings: Vec<&'a Binding>,
}

impl<'e, 'c, 'a> RouteEnd<'e, 'c, 'a> {
    pub(super) fn new(context: &'e HintContext<'c, 'a>, hop: &'e Hop<'e>) -> Self {
        let mut bindings = bindings_to_consider(context, hop);
        bindings.retain(|binding| context.would_help(hop, binding));
        let key = with_dots(context.message.routing_key, SEPARATORS);
        bindings.sort_by_cached_key(|binding| {
            (
                Reverse(count_shared_words(&binding.key, &key)),
                &binding.key,
            )
        });
        bindings.dedup_by_key(|binding| &binding.key);
        Self {
            context,
            hop,
            helpful_bindings: bindings,
        }
    }

    /// The hint that says what this exchange lacks. Its fixes are, in this order: another exchange,
    /// another key, and a new binding.
    pub(super) fn hint(&self) -> Hint {
        let context = self.context;
        let exchange = self.hop.exchange;
        let (cause_at_first_exchange, what_it_lacks) = self.diagnose();
        let goes_on = !self.hop.matched.is_empty() || self.hop.alternate.is_some();
        let verb = if goes_on { "passes" } else { "stops at" };
        let subject = if context.some_node_differs {
            "By the declared bindings, the message"
        } else {
            "The message"
        };
        let mut problem = format!("{subject} {verb} exchange {exchange}, which {what_it_lacks}");
        let other_sources = self.other_sources_of_intended();
        if let Some(remark) = self.remark(cause_at_first_exchange, &other_sources) {
            problem += &format!(" {remark}");
        }
        // The specific cause is kept only for the exchange that the message was published to.
        let cause = if exchange[..] == *context.message.exchange {
            cause_at_first_exchange
        } else {
            HintCause::PathStops
        };
        let mut fixes = context.try_exchanges(other_sources.into_iter().take(MAX_KEYS_SHOWN));
        fixes.push(context.try_naming_intended().or_else(|| self.fix_by_key()));
        fixes.push(self.fix_by_binding());
        Hint::new(HintRank::EndOfRoute, cause, problem, fixes).or_advice(&self.advice())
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
        let no_binding = match &context.intended_here {
            Some(queue) if self.helpful_bindings.is_empty() && !self.leads_through_a_wait() => {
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
            let keys = self.bound_keys();
            let what_it_lacks = format!("{no_binding} for the message's empty key.{keys}");
            (HintCause::EmptyKey, what_it_lacks)
        } else {
            let what_it_lacks =
                format!("{no_binding} that matches key {key}.{}", self.bound_keys());
            (HintCause::NoMatchingBinding, what_it_lacks)
        }
    }

    /// Whether only a delay queue that the message misses leads from here to the intended queue.
    fn leads_through_a_wait(&self) -> bool {
        let exchange = self.hop.exchange;
        self.hop.matched.is_empty()
            && self.context.leads_to_intended(exchange)
            && !self.context.leads_without_wait(exchange)
    }

    /// A sentence on how such a miss usually comes about: the first that applies, or `None`. Facts
    /// about the intended queue come before guesses about the publisher.
    fn remark(&self, cause: HintCause, other_sources: &[&Name]) -> Option<String> {
        let context = self.context;
        if !other_sources.is_empty() {
            let exchanges = named("exchange", other_sources);
            return Some(format!("The intended queue is bound to {exchanges}."));
        }
        if let Some(queue) = &context.intended_here
            && context.router.vhost.has(queue) == Some(true)
            && context.router.bindings_to(queue).is_empty()
        {
            return Some(format!(
                "No exchange has a binding to {queue}. If that queue was deleted and declared \
                 again, it has lost its bindings, and they must be applied again."
            ));
        }
        if cause == HintCause::NoBindings && context.goal != HintGoal::QueueElsewhere {
            return Some(
                "A subscriber may not have started yet. An exchange keeps nothing for a queue that \
                 is bound later."
                    .into(),
            );
        }
        let key_is_exchange_name = context.message.routing_key == context.message.exchange;
        if cause == HintCause::NoMatchingBinding && key_is_exchange_name && self.routes_by_key() {
            return Some(
                "The key is the exchange's name. That is the default of frameworks such as Spring \
                 Cloud Stream, if the producer sets no key for its messages."
                    .into(),
            );
        }
        None
    }

    /// What to do if there is no fix. It warns against a binding where one would do harm.
    fn advice(&self) -> String {
        let context = self.context;
        if let Some(queue) = &context.intended_here
            && let Some(reservation) = Reservation::of(context.router, queue)
        {
            return reservation.advice(queue);
        }
        let must_wait = context.intended_here.is_some() && context.intent().must_wait();
        if must_wait || context.is_before_a_wait(self.hop.exchange) {
            return "The message should first wait in a delay queue, which dead-letters it when it \
                    expires. Check the key, and that queue's bindings and dead-letter settings. \
                    Do not add a binding straight to the intended queue, because that skips the \
                    delay."
                .into();
        }
        "Check that the publisher uses the right exchange and key, or bind the queue that should \
         get the message."
            .into()
    }

    fn routes_by_key(&self) -> bool {
        matches!(
            self.hop.kind,
            Some(ExchangeType::Direct | ExchangeType::Topic)
        )
    }

    /// A sentence, after a space, that lists the keys of the helpful bindings.
    fn bound_keys(&self) -> String {
        let shown = self.helpful_bindings.iter().take(MAX_KEYS_SHOWN);
        let mut keys: Vec<String> = shown.map(|binding| binding.key.to_string()).collect();
        if keys.is_empty() {
            return String::new();
        }
        if self.helpful_bindings.len() > MAX_KEYS_SHOWN {
            keys.push("and more".into());
        }
        let bindings = agree(keys.len(), "a binding", "bindings");
        format!(" It has {bindings} for {}.", keys.join(", "))
    }

    /// The exchanges that the intended queue is bound to, if no binding here leads to it.
    fn other_sources_of_intended(&self) -> Vec<&'a Name> {
        match &self.context.intended_here {
            Some(queue) if self.helpful_bindings.is_empty() => {
                self.context.router.sources_of(queue).collect()
            }
            _ => Vec::new(),
        }
    }

    /// The fix of publishing with the key of the one helpful binding.
    ///
    /// A key usually says what the message is, and another key would say something else. So this
    /// is a fix only if the message's key says nothing, or the binding's only names its queue.
    fn fix_by_key(&self) -> Option<Fix> {
        let context = self.context;
        let [binding] = self.helpful_bindings[..] else {
            return None;
        };
        if !self.routes_by_key() || topic::words(&binding.key).any(topic::is_wildcard) {
            return None;
        }
        let key = context.message.routing_key;
        let says_nothing = key.is_empty()
            || key == context.message.exchange
            || Some(key) == context.question.intended;
        // In a topic exchange a key is a subject, even if a queue has the same name.
        let names_intended = self.hop.kind == Some(ExchangeType::Direct)
            && Some(&binding.key[..]) == context.question.intended;
        if !says_nothing && !names_intended {
            return None;
        }
        // One fixed key would send all messages to one partition of a super stream.
        let route = context.router.route(&context.with_key(&binding.key));
        let mut hops = route.hops.iter();
        if hops.any(|hop| is_super_stream(context.router, hop.exchange)) {
            return None;
        }
        context.try_key(&binding.key)
    }

    /// The fix of binding the intended queue to this exchange, if it is direct, topic or fanout.
    fn fix_by_binding(&self) -> Option<Fix> {
        let queue = self.context.intended_here.clone()?;
        let key = match self.hop.kind? {
            ExchangeType::Direct | ExchangeType::Topic => self.context.key(),
            ExchangeType::Fanout => Name::default(),
            _ => return None,
        };
        let binding = Binding::new(key, queue, Table::default());
        self.context.try_binding(self.hop.exchange, &binding)
    }
}

/// The bindings that are near the key, and those that lead to the intended queue without a wait.
fn bindings_to_consider<'a>(context: &HintContext<'_, 'a>, hop: &Hop<'_>) -> Vec<&'a Binding> {
    let router = context.router;
    let mut bindings = context.bindings_near_key(hop.exchange);
    // Either list can be very long, so the shorter one is gone through.
    let hops = router.exchange_bindings_from(hop.exchange);
    let mut exchanges: Vec<&Name> = match hops.len() < context.sources_without_wait.len() {
        true => hops.iter().map(|hop| &hop.destination.name).collect(),
        false => context.sources_without_wait.iter().copied().collect(),
    };
    exchanges.retain(|name| context.leads_without_wait(name));
    exchanges.sort_unstable();
    exchanges.dedup();
    let exchanges = exchanges
        .into_iter()
        .map(|name| Destination::exchange(name.clone()));
    for destination in context.intended_here.clone().into_iter().chain(exchanges) {
        let between = bindings_between(router, hop.exchange, &destination);
        bindings.extend(between.take(MAX_BINDINGS_COMPARED));
    }
    bindings
}

/// `dotted_key` has a dot in place of every separator.
fn count_shared_words(pattern: &[u8], dotted_key: &[u8]) -> usize {
    let pattern = with_dots(pattern, SEPARATORS);
    let is_shared =
        |word: &&[u8]| topic::words(dotted_key).any(|own| own.eq_ignore_ascii_case(word));
    topic::words(&pattern).filter(is_shared).count()
}
