//! How many of a counter's deaths a queue's type, settings and deliveries allow it to have had.

use super::account::Account;
use crate::model::traffic::{CountedType, Death, DeathCounter};

/// Deaths are placed in these rounds. Each accepts weaker evidence than the one before.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Round {
    /// Deaths at a delivery limit. Their deliveries would fit a rejection too, so they come first.
    OverLimit,
    /// Shortfalls that are sure, for reasons that the queue's settings or deliveries show.
    Sure,
    /// The same for the shortfalls of busy queues, which can be off by a few.
    Likely,
    /// Dead letters that one of several counters must have.
    AnyDeadLetter,
    /// Expired messages that are exactly as many as the shortfalls of one set of queues.
    EqualCount,
    /// Deaths that fit in no other queue. Any queue can hold messages that have an expiration.
    Elimination,
    /// The same for any reason, since settings can have been different at the time.
    AnyReason,
}

/// The most deaths of one counter that a queue can have had.
pub(super) fn limit(account: &Account, counter: DeathCounter, round: Round) -> u64 {
    let kind = account.kind();
    if kind.is_some_and(|kind| kind != counter.kind) {
        return 0;
    }
    let returned = || match round {
        Round::Elimination => account.most_returned(),
        _ => account.returned(),
    };
    let profile = account.profile.as_deref();
    let is_as_set = profile.is_none_or(|profile| profile.forwards() == counter.forwarded);
    // A queue whose settings are not known may have any of them.
    let is_set = match (counter.death, profile) {
        _ if round == Round::AnyReason => true,
        _ if !is_as_set => false,
        (Death::Rejected, _) => return returned(),
        (Death::DeliveryLimit, _) => return over_delivery_limit(account, returned()),
        (Death::Expired, _) | (Death::MaxLength, None) if round == Round::Elimination => true,
        (Death::Expired, Some(profile)) => profile.ttl.is_some(),
        (Death::MaxLength, Some(profile)) => {
            profile.length.is_some() || kind == Some(CountedType::Other)
        }
        (Death::Expired | Death::MaxLength, None) => false,
    };
    if is_set { u64::MAX } else { 0 }
}

/// As [`limit`], by the queue's settings and by the most that its deliveries allow.
pub(super) fn limit_by_evidence(account: &Account, counter: DeathCounter) -> u64 {
    match counter.death {
        Death::Rejected | Death::DeliveryLimit => limit(account, counter, Round::Elimination),
        Death::Expired | Death::MaxLength => limit(account, counter, Round::Sure),
    }
}

/// The most messages that were delivered as often as the queue allows.
pub(super) fn over_delivery_limit(account: &Account, returned: u64) -> u64 {
    let redeliveries = match &account.profile {
        Some(profile) => match &profile.deliveries {
            Some(limit) => limit.value,
            None => return 0,
        },
        None => 1,
    };
    let enough_for = account.moved.redelivered.checked_div(redeliveries);
    returned.min(enough_for.unwrap_or(u64::MAX))
}
