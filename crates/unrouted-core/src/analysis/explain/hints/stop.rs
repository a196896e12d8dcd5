//! Where the path stops, said plainly. This is the hint that remains when nothing is near.

use super::{Hint, Inquiry, Rank};
use crate::analysis::audit::witness;
use crate::model::phrase::list;
use crate::model::topology::{Binding, ExchangeType};
use crate::model::value::Table;
use crate::routing::route::Hop;

pub(super) fn hints(inquiry: &Inquiry<'_, '_>) -> Vec<Hint> {
    let hops: Vec<&Hop> = inquiry.hops().collect();
    let stops: Vec<&Hop> = match &inquiry.intended {
        // The last exchange from which the queue could still have been reached, or else the first.
        Some(_) => hops
            .iter()
            .rev()
            .find(|hop| inquiry.upstream.contains(hop.exchange))
            .or(hops.first())
            .copied()
            .into_iter()
            .collect(),
        None => hops
            .iter()
            .copied()
            .filter(|hop| hop.matched.is_empty())
            .take(2)
            .collect(),
    };
    let mut hints: Vec<Hint> = stops.into_iter().map(|hop| stop_at(inquiry, hop)).collect();
    for hop in &hops {
        let dangling = hop
            .matched
            .iter()
            .filter(|binding| !inquiry.router.leads_somewhere(&binding.destination));
        hints.extend(dangling.map(|binding| {
            let culprit = format!(
                "The binding {binding} of exchange {} matches, but there is no {}.",
                hop.exchange, binding.destination
            );
            Hint::new(
                if inquiry.intended.is_none() {
                    Rank::Certain
                } else {
                    Rank::Aside
                },
                "dangling-binding",
                culprit,
                [],
            )
        }));
    }
    if hints.is_empty() && !hops.is_empty() {
        let culprit = format!(
            "The bindings that match lead only from exchange to exchange, among {}.",
            list(hops.iter().map(|hop| hop.exchange))
        );
        hints.push(Hint::new(Rank::Plain, "exchange-cycle", culprit, []));
    }
    hints
}

fn stop_at(inquiry: &Inquiry<'_, '_>, hop: &Hop<'_>) -> Hint {
    let (exchange, key) = (hop.exchange, inquiry.key());
    let bound = inquiry.router.vhost.bindings_from(exchange);
    let promising: Vec<&Binding> = bound
        .iter()
        .filter(|binding| inquiry.is_promising(hop, binding))
        .take(6)
        .collect();
    let is_later_hop = **exchange != *inquiry.message.exchange;
    let start = if is_later_hop {
        format!("The path stops at exchange {exchange}, which")
    } else {
        format!("Exchange {exchange}")
    };
    let keyed = matches!(hop.kind, Some(ExchangeType::Direct | ExchangeType::Topic));
    let towards = inquiry
        .intended
        .as_ref()
        .map(|queue| format!(" towards {queue}"))
        .unwrap_or_default();
    let keys = || {
        promising
            .iter()
            .take(5)
            .map(|binding| binding.key.to_string())
            .collect::<Vec<_>>()
            .join(", ")
            + if promising.len() > 5 { ", ..." } else { "" }
    };

    let (cause, mut culprit) = match &inquiry.intended {
        _ if bound.is_empty() => ("no-bindings", format!("{start} has no bindings at all.")),
        Some(queue) if promising.is_empty() => (
            "not-bound",
            format!("{start} has no binding that leads to {queue}."),
        ),
        _ if !keyed => (
            "no-matching-binding",
            format!(
                "{start} has no binding{towards} that matches the headers {}.",
                inquiry.message.headers
            ),
        ),
        _ if key.is_empty() => (
            "empty-key",
            format!(
                "{start} has no binding{towards} for the empty key that the message has. It has {}.",
                keys()
            ),
        ),
        _ => (
            "no-matching-binding",
            format!(
                "{start} has no binding{towards} that matches key {key}. It has {}.",
                keys()
            ),
        ),
    };
    let sources = inquiry
        .intended
        .iter()
        .filter(|_| promising.is_empty())
        .flat_map(|queue| inquiry.router.bindings_to(queue));
    let mut sources: Vec<_> = sources.map(|(source, _)| *source).collect();
    sources.dedup();
    if !sources.is_empty() {
        culprit += &format!(" That queue is bound to {}.", list(&sources));
    }

    let by_exchange = sources
        .into_iter()
        .find_map(|source| inquiry.with_exchange(source));
    let keys_that_match = promising
        .iter()
        .filter(|_| keyed)
        .flat_map(|binding| witness::candidates(hop.kind, binding));
    let by_key = keys_that_match
        .take(3)
        .find_map(|witness| inquiry.with_key(&witness.key));
    let by_binding = inquiry
        .intended
        .as_ref()
        .filter(|_| keyed || hop.kind == Some(ExchangeType::Fanout))
        .and_then(|queue| {
            inquiry.with_binding(
                exchange,
                &Binding::new(
                    if keyed { key.clone() } else { "".into() },
                    queue.clone(),
                    Table::default(),
                ),
            )
        });
    let cause = if is_later_hop { "path-stops" } else { cause };
    Hint::new(
        Rank::Plain,
        cause,
        culprit,
        [by_exchange, by_binding, by_key],
    )
}
