//! The rows for messages that reached no queue, by all that the counters hold.
//!
//! Before RabbitMQ 4.0, an exchange's count of them goes with the channel. The management agent
//! still has a count for the vhost. And an exchange that took more messages than it made copies
//! has dropped at least the difference.

use std::collections::BTreeMap;

use super::report::Loss;
use super::window::median;
use crate::analysis::traffic::Ledger;
use crate::model::name::Name;
use crate::model::phrase::{agree, count};
use crate::model::traffic::{
    Counters, LastingCounts, Place, counts_replies_as_drops, positive, signed,
};
use crate::model::version;

/// The rows, and notes about possible direct replies in `only_vhost` or in any vhost.
pub(super) fn unroutable_losses(
    counters: &[Counters],
    reads: &[&LastingCounts],
    only_vhost: Option<&Name>,
) -> (Vec<Loss>, Vec<String>) {
    let mut ledger = Ledger::default();
    ledger.observe(0.0, counters, usize::MAX);
    let mut lost = BTreeMap::<Place, u64>::new();
    let mut replies = BTreeMap::<Name, u64>::new();
    let mut unplaced: u64 = 0;
    for counted in ledger.counts() {
        let sum = match counted.place {
            Some((vhost, _)) if counted.may_be_replies => replies.entry(vhost).or_default(),
            Some(place) => lost.entry(place).or_default(),
            None => &mut unplaced,
        };
        *sum = sum.saturating_add(counted.drops.total());
    }

    let version = counters.iter().find_map(|node| node.version.as_deref());
    // Before 3.12 the default exchange counts a copy even if the queue does not exist.
    let counts_missing_queues = version
        .and_then(version::series)
        .is_some_and(|it| it < (3, 12));
    // Before 3.9 a node has no total of its own.
    let has_totals = counters.iter().any(|node| node.totals.is_some());
    let mut rows = Vec::new();
    let no_counts = LastingCounts::default();
    let last = reads.last().copied().unwrap_or(&no_counts);
    for (vhost, drops) in &last.drops {
        let placed = lost.iter().filter(|(place, _)| place.0 == *vhost);
        let placed: u64 = placed.map(|(_, count)| count).sum();
        let known_replies = replies.get(vhost).copied().unwrap_or(0);
        let mut left = positive(drops - signed(placed) - signed(known_replies));
        if has_totals {
            left = left.min(unplaced);
        }
        unplaced = unplaced.saturating_sub(left);
        // Nobody replies without having received a request.
        let may_reply = counts_replies_as_drops(version)
            && last.deliveries.get(vhost).is_some_and(|it| *it > 0);
        let of_vhost = last.published.keys().filter(|place| place.0 == *vhost);
        // The default exchange comes last, since its figure is the least exact.
        for place in of_vhost.rev() {
            let may_be_replies = place.1.is_empty() && may_reply;
            let without_copy = |read: &&LastingCounts| {
                let routed = match may_be_replies && counts_missing_queues {
                    true => 0,
                    false => read.routed.get(place).copied().unwrap_or(0),
                };
                read.published.get(place).copied().unwrap_or(0) - routed
            };
            let dropped = median(reads.iter().map(without_copy).collect()).unwrap_or(0);
            let mut known = lost.get(place).copied().unwrap_or(0);
            if place.1.is_empty() {
                known += known_replies;
            }
            let more = positive(dropped - signed(known)).min(left);
            left -= more;
            if may_be_replies {
                *replies.entry(vhost.clone()).or_default() += more;
            } else {
                *lost.entry(place.clone()).or_default() += more;
            }
        }
        let mut rest = Loss::unroutable(None, left);
        rest.vhost = Some(vhost.clone());
        rows.push(rest);
    }
    for (place, count) in lost {
        let has_rest = |rest: &Loss| {
            rest.exchange.is_none() && rest.count > 0 && rest.vhost.as_ref() == Some(&place.0)
        };
        let at_least = rows.iter().any(has_rest);
        let mut row = Loss::unroutable(Some(place), count);
        row.at_least = at_least;
        rows.push(row);
    }
    rows.push(Loss::unroutable(None, unplaced));

    replies.retain(|vhost, count| *count > 0 && only_vhost.is_none_or(|only| only == vhost));
    let notes = replies.iter().map(|(vhost, replies)| {
        let replies = *replies as usize;
        format!(
            "the default exchange of vhost {vhost} counted {} as unroutable. {} in no row, because \
             before RabbitMQ 4.2 a direct reply that arrives is counted in the same way",
            count(replies, "message"),
            agree(replies, "It is", "They are")
        )
    });
    (rows, notes.collect())
}
