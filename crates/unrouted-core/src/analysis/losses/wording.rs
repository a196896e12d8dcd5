//! The rows of the table: what happened, the setting that is responsible, and what to do.

use super::account::{Account, Existence};
use super::arrivals::PathBooks;
use super::claims::Claim;
use super::profile::{DeadLetters, Fate, Profiles};
use super::report::{Basis, Loss, Reason};
use crate::model::name::Name;
use crate::model::phrase::{list_or, named};
use crate::model::traffic::{CountedType, Death, DeathCounter, QueueCounters};

const KEEP_THEM: &str = "To keep such messages, set a dead-letter exchange in the queue's policy, \
                         and bind a queue to it.";
const ONLY_IN_A_NEW_QUEUE: &str = "Only a new queue can have a higher limit, and deleting this one \
                                   would lose what it holds.";
const WATCH: &str = "Run `unrouted watch` with node access, which can tie most later losses to \
                     their queue.";

impl Loss {
    /// A row for messages that reached no queue. `place` is their vhost and their exchange.
    pub fn unroutable(place: Option<(Name, Name)>, count: u64) -> Self {
        let Some((vhost, exchange)) = place else {
            return Self::without_words(Reason::Unroutable, count, Basis::Counters).saying(
                "they reached no queue, and no counter names their exchange. That is so for MQTT, \
                 AMQP 1.0, deleted exchanges, and closed channels before RabbitMQ 4.0",
                "Run `unrouted check`, which finds exchanges that lead to no queue.",
            );
        };
        let advice = if exchange.is_empty() {
            "Check the publisher's routing key, and that the queue is declared before it is used."
        } else {
            "Run `unrouted explain` with the publisher's routing key. To keep such messages, set \
             an alternate exchange in the exchange's policy, and bind a queue to it."
        };
        Self {
            vhost: Some(vhost),
            exchange: Some(exchange),
            ..Self::without_words(Reason::Unroutable, count, Basis::Counters)
        }
        .saying(
            "they reached no queue, and were dropped or returned",
            advice,
        )
    }

    fn without_words(reason: Reason, count: u64, basis: Basis) -> Self {
        Self {
            vhost: None,
            exchange: None,
            queue: None,
            reason,
            count,
            at_least: false,
            died_of: None,
            basis,
            setting: None,
            message: String::new(),
            advice: String::new(),
        }
    }

    fn of_queue(account: &Account, reason: Reason, count: u64, basis: Basis) -> Self {
        Self {
            vhost: Some(account.place.0.clone()),
            queue: Some(account.place.1.clone()),
            ..Self::without_words(reason, count, basis)
        }
    }

    fn saying(mut self, message: impl Into<String>, advice: impl Into<String>) -> Self {
        self.message = message.into();
        self.advice = advice.into();
        self
    }
}

fn reason_of(death: Death) -> Reason {
    match death {
        Death::Expired => Reason::Expired,
        Death::MaxLength => Reason::MaxLength,
        Death::DeliveryLimit => Reason::DeliveryLimit,
        Death::Rejected => Reason::Rejected,
    }
}

fn what_happened(death: Death) -> &'static str {
    match death {
        Death::Expired => "they expired",
        Death::MaxLength => "they were pushed out of a full queue",
        Death::DeliveryLimit => "they were delivered more often than the delivery limit allows",
        Death::Rejected => "a consumer rejected them without requeueing",
    }
}

fn how_it_is_known(basis: Basis) -> &'static str {
    match basis {
        Basis::Settings => {
            ". The reason is inferred from the queue's settings and counts, and a purge would look \
             the same"
        }
        Basis::EqualCount => {
            ". The reason is inferred, because only so do the queues' figures add up to the \
             broker's count of expired messages"
        }
        Basis::Counters | Basis::Books => "",
    }
}

/// Messages that died in a queue, and had no dead-letter exchange to go to.
pub(super) fn died(account: &Account, claim: &Claim) -> Loss {
    let death = claim.counter.death;
    let profile = account.profile.as_deref();
    let limit = profile.and_then(|profile| match death {
        Death::Expired => profile.ttl.as_ref(),
        Death::MaxLength => profile.length.as_ref(),
        Death::DeliveryLimit => profile.deliveries.as_ref(),
        Death::Rejected => None,
    });
    let mut message = what_happened(death).to_owned();
    let is_fixed = limit.is_some_and(|limit| limit.is_argument);
    let mut advice = match death {
        Death::Expired if is_fixed => "Consume them sooner.",
        Death::MaxLength if is_fixed => "Consume faster.",
        Death::Expired => "Consume them sooner, or allow them more time.",
        Death::MaxLength => "Consume faster, or raise the limit if the node has room for more.",
        Death::DeliveryLimit => "Find out why the consumer does not acknowledge them.",
        Death::Rejected => "Find out why the consumer rejects them.",
    }
    .to_owned();
    if claim.counter.kind == CountedType::Other {
        message = "the subscriber did not take them in time, and its queue stores nothing".into();
        advice = "Subscribe with QoS 1, so that messages wait in a queue.".into();
    } else if profile.is_some_and(|profile| profile.forwards()) {
        message += " at a time when the queue had no dead-letter exchange that existed";
        advice = "The queue has a dead-letter exchange now.".into();
    } else {
        if profile.is_some() && limit.is_none() {
            message += match death {
                Death::Expired => ", by their own expiration or by a TTL that has been removed",
                Death::MaxLength | Death::DeliveryLimit => ", by a limit that has been removed",
                Death::Rejected => "",
            };
        }
        advice = format!("{advice} {KEEP_THEM}");
        if is_fixed && matches!(death, Death::Expired | Death::MaxLength) {
            advice = format!("{advice} {ONLY_IN_A_NEW_QUEUE}");
        }
    }
    let mut loss = Loss::of_queue(account, reason_of(death), claim.count, claim.basis);
    loss.setting = limit.map(|limit| limit.cited.clone());
    loss.saying(message + how_it_is_known(claim.basis), advice)
}

/// Dead letters that the bindings lead to no other queue.
pub(super) fn lost_letters(account: &Account, letters: &DeadLetters, claim: &Claim) -> Loss {
    let exchange = &letters.path.exchange;
    let (problem, advice) = match (letters.fate, &letters.path.key) {
        (Fate::NoExchange, _) => (
            format!("the dead-letter exchange {exchange} does not exist"),
            format!("Declare exchange {exchange}, and bind a queue to it."),
        ),
        (Fate::Cycle, _) => (
            "its dead letters lead only back to it, which RabbitMQ does not allow".into(),
            "Send the dead letters to another queue.".into(),
        ),
        (_, Some(key)) if exchange.is_empty() => (
            format!("its dead letters are sent to queue {key}, which does not exist"),
            format!("Declare queue {key}, or correct the dead-letter routing key."),
        ),
        (_, Some(key)) => (
            format!("the dead-letter exchange {exchange} routes the key {key} to no queue"),
            format!("Bind a queue to exchange {exchange} with the key {key}."),
        ),
        (_, None) => (
            format!("the dead-letter exchange {exchange} leads to no queue"),
            format!("Bind a queue to exchange {exchange}."),
        ),
    };
    let reason = Reason::DeadLetterUnroutable;
    let mut loss = Loss::of_queue(account, reason, claim.count, claim.basis);
    loss.died_of = claim.is_death_known.then(|| reason_of(claim.counter.death));
    loss.setting = Some(letters.cited.clone());
    let message = format!("they became dead letters, but {problem}");
    loss.saying(message + how_it_is_known(claim.basis), advice)
}

/// Dead letters that could have reached a queue, and did not.
pub(super) fn missing_letters(books: &PathBooks, profiles: &Profiles, count: u64) -> Loss {
    let vhost = &books.path.vhost;
    let exchange = &books.path.exchange;
    let mut loss = Loss::without_words(Reason::DeadLetterUnroutable, count, Basis::Books);
    loss.vhost = Some(vhost.clone());
    let mut message = format!(
        "they went to the dead-letter exchange {exchange}, and did not arrive in a queue behind it"
    );
    if let (1, Some(source)) = (books.sources.len(), books.sources.first()) {
        loss.queue = Some(source.clone());
        let profile = profiles.queues.get(&(vhost.clone(), source.clone()));
        let letters = profile.and_then(|profile| profile.dead_letters.as_ref());
        loss.setting = letters.map(|letters| letters.cited.clone());
    } else {
        loss.exchange = Some(exchange.clone());
        if !books.sources.is_empty() {
            message += &format!(". They came from {}", named("queue", &books.sources));
        }
    }
    loss.saying(
        message,
        "Run `unrouted explain` with the key of such a message. It shows whether a binding is \
         missing, or the dead letters go round in a cycle.",
    )
}

pub(super) fn went_with_queue(account: &Account, count: u64) -> Loss {
    let mut loss = Loss::of_queue(account, Reason::QueueDeleted, count, Basis::Books);
    let profile = account.profile.as_deref();
    loss.setting = profile.and_then(|profile| profile.removal.clone());
    let message = match account.existence {
        Existence::Exists => {
            "they were not consumed before an earlier queue of this name was deleted"
        }
        _ => "they were not consumed before the queue was deleted",
    };
    loss.saying(
        message,
        "A queue dead-letters nothing when it is deleted. If its messages matter, use a durable \
         queue that is not exclusive and has neither auto-delete nor an expiry.",
    )
}

pub(super) fn unexplained(account: &Account, count: u64, read: &QueueCounters) -> Loss {
    let loss = Loss::of_queue(account, Reason::Unexplained, count, Basis::Books);
    if read.counts_deaths() {
        loss.saying(
            "they went in, were not consumed and are gone, and no counter ties a reason to them. \
             A purge looks like this",
            "Ask who purged the queue, and whether its publishers set an expiration.",
        )
    } else {
        loss.saying(
            "they went in and are gone, and no consumer is counted for them. They may have been \
             purged or have expired. The statistics also miss consumers of AMQP 1.0, and now and \
             then one whose channel has just closed",
            "With RabbitMQ 3.10 or later, add --dist or --ctl to see the reason.",
        )
    }
}

/// Rewords an unexplained row that may hold deaths which a node counted, and which have no row.
pub(super) fn may_have_died(loss: &mut Loss, deaths: &[Death]) {
    let reasons = list_or(deaths.iter().map(|death| reason_of(*death).id()));
    loss.message = format!(
        "they went in, were not consumed and are gone. They may have been purged, or be among the \
         {reasons} messages that a node counted without naming their queue"
    );
    loss.advice = "Ask whether the queue's policy has changed, whether its publishers set an \
                   expiration, and whether someone purged it."
        .into();
}

/// Deaths that a node counted, and that fit no queue for sure.
pub(super) fn unplaced_deaths(counter: DeathCounter, count: u64) -> Loss {
    let loss = Loss::without_words(reason_of(counter.death), count, Basis::Counters);
    if counter.kind == CountedType::Other {
        return loss.saying(
            "a subscriber with MQTT QoS 0, or a client that waited for direct replies, did not \
             take them in time",
            "Let such clients read faster, or give them a queue that stores messages.",
        );
    }
    let what = what_happened(counter.death);
    let message = format!("{what}. A node counted them, but the counts do not show in which queue");
    loss.saying(message, WATCH)
}

/// A shortfall that fits no one queue.
pub(super) fn unplaced(reason: Reason, count: u64) -> Loss {
    let message = match reason {
        Reason::QueueDeleted => {
            "they went into queues that have been deleted, and were not consumed. The broker no \
             longer has those queues' names"
        }
        _ => "they are gone from some of several queues, and no counter gives a reason",
    };
    Loss::without_words(reason, count, Basis::Books).saying(message, WATCH)
}
