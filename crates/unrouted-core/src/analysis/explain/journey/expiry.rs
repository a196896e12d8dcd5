//! When a queue gives up a copy that nothing consumes, and the dead letter that the copy becomes.
//!
//! A *copy* is the message on one branch of its journey. A `Death` is why the queue gives the copy
//! up, and the *target* is the queue's dead-letter exchange and key. The *goal* is the queue that
//! the user asks about. A copy that gets there is not followed to its expiry, unless the queue
//! certainly gives it up at once.

use super::event::{Death, Reason, Traveller};
use super::itinerary::CarriedMessage;
use super::steps::Ending;
use super::walk::{DeadLetters, Walk};
use crate::model::name::Name;
use crate::model::queue_type::QueueType;
use crate::model::version::release;
use crate::routing::dead_letter::DeadLetterTarget;
use crate::routing::policy::Setting;
use crate::routing::queue::QueueSettings;

/// What a queue does with a copy that nothing consumes.
pub(super) enum Fate<'a> {
    Rests,
    DeadLettered(DeadLetterTarget<'a>, Death<'a>),
    Ends(Ending, Reason<'a>),
}

impl<'a> Walk<'_, 'a> {
    /// What `queue` does with the copy of the event at `index` if nothing consumes it.
    /// `applications` is the number of its consumers that are not links. Only `Some(0)` makes it
    /// certain that no consumer gets the copy before a TTL or limit of 0 removes it.
    pub(super) fn fate(
        &self,
        index: usize,
        queue: &Name,
        settings: Option<&QueueSettings<'a>>,
        applications: Option<u64>,
    ) -> Fate<'a> {
        let event = &self.events[index];
        let Some(settings) = settings else {
            return Fate::Rests;
        };
        if self.dead_letters == DeadLetters::Ignored {
            return Fate::Rests;
        }
        let death = death_in(settings, event.traveller.message.expiration);
        let dies_at_once =
            applications == Some(0) && death.is_some_and(|death| death.wait_ms() == 0);
        if self.is_goal(event.place, queue) && !dies_at_once {
            return Fate::Rests;
        }
        let target = event.place.prepared.router.dead_letter_target(queue);
        // A setting is ambiguous if policies of equal priority disagree about it. That matters only
        // if the copy may be dead-lettered.
        let is_exchange_ambiguous = matches!(settings.dead_letter_exchange, Setting::Ambiguous(_));
        let is_ttl_ambiguous = matches!(settings.ttl, Setting::Ambiguous(_));
        let is_ambiguous = is_exchange_ambiguous
            || is_ttl_ambiguous
            || matches!(settings.dead_letter_key, Setting::Ambiguous(_));
        let may_die = death.is_some() || is_ttl_ambiguous;
        let may_have_target = target.is_some() || is_exchange_ambiguous;
        if is_ambiguous && may_die && may_have_target {
            return Fate::Ends(Ending::Unknown, Reason::AmbiguousPolicy);
        }
        let Some(death) = death else {
            return Fate::Rests;
        };
        let Some(target) = target else {
            // Without a target, only a certain drop at once is reported. A consumer may come before
            // a later one.
            let has_no_exchange = settings.dead_letter_exchange == Setting::Unset;
            if dies_at_once && has_no_exchange {
                return Fate::Ends(Ending::NotKept, Reason::KeepsNothing(death));
            }
            return Fate::Rests;
        };
        // A publish does not count as a use of the queue, and a deleted queue dead-letters nothing.
        match settings.expires {
            Setting::Set(idle_ms, set_by) if idle_ms <= death.wait_ms() => {
                let reason = Reason::QueueDeleted {
                    idle_ms,
                    set_by,
                    death,
                };
                Fate::Ends(Ending::QueueDeleted, reason)
            }
            _ => Fate::DeadLettered(target, death),
        }
    }

    /// The copy of the event at `index`, as its queue dead-letters it.
    pub(super) fn dead_letter(
        &self,
        index: usize,
        target: DeadLetterTarget<'a>,
        death: Death<'a>,
    ) -> Traveller {
        let event = &self.events[index];
        let before = &event.traveller;
        let letter = target.letter_for(&before.message.as_message(), death.header_value());
        // Before 3.13, a dead-letter routing key removes the `CC` header. From 3.13, or if the
        // version is not known, the header stays and is only overruled.
        let version = event
            .place
            .snapshot
            .rabbitmq_version
            .as_deref()
            .and_then(release);
        let mut overruled_cc = before.overruled_cc.clone();
        if target.key.is_some() && version.is_none_or(|version| version >= (3, 13, 0)) {
            overruled_cc = overruled_cc.or(before.message.headers.get("CC").cloned());
        }
        let is_new_death = !self.visits.has_died_in(&self.events, event, target.queue);
        Traveller {
            message: CarriedMessage {
                exchange: letter.exchange,
                key: letter.key,
                headers: letter.headers,
                expiration: None,
            },
            overruled_cc,
            deaths: before.deaths + usize::from(is_new_death),
            deaths_from: before.deaths_from,
            delay_ms: before.delay_ms.saturating_add(death.wait_ms()),
            was_dead_lettered: true,
        }
    }
}

/// Why and when a queue gives up a message that nothing consumes. `None` if it keeps it.
pub(super) fn death_in<'a>(
    settings: &QueueSettings<'a>,
    expiration: Option<u64>,
) -> Option<Death<'a>> {
    if let Setting::Set(0, set_by) = settings.max_length
        && settings.rejects_when_full() == Some(false)
    {
        return Some(Death::PushedOut(set_by));
    }
    if let Setting::Set(0, set_by) = settings.max_bytes
        && settings.rejects_when_full() == Some(false)
        && !settings.is(QueueType::Stream)
    {
        return Some(Death::TooBig(set_by));
    }
    // The shorter of the queue's TTL and the message's own expiration applies.
    let expiration = if settings.expires_messages {
        expiration
    } else {
        None
    };
    match (&settings.ttl, expiration) {
        (Setting::Set(ttl, set_by), own) if own.is_none_or(|own| *ttl <= own) => {
            Some(Death::Expires(*ttl, Some(*set_by)))
        }
        // The message's own expiration is shorter, or the queue has no known TTL.
        (_, own) => Some(Death::Expires(own?, None)),
    }
}
