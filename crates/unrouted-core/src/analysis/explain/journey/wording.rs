//! Puts each event of a journey into words.
//!
//! A place is named only where it changes, so most sentences name no vhost.
//!
//! An *event* is one step of a copy: it enters a queue, or it *moves*, which means that dead-
//! lettering or a link publishes it again. A *place* is one vhost of one cluster, and *home* is the
//! one that is published to.

use super::clusters::Place;
use super::event::{Away, Death, Event, EventKind, Mover, Reason};
use super::link::{Link, LinkKind};
use super::steps::{Ending, Via};
use super::walk::Walk;
use crate::model::links::LinkStatus;
use crate::model::name::Name;
use crate::model::phrase::{excerpt, milliseconds, named};
use crate::routing::queue::names::{EXPIRES, MAX_BYTES, MAX_LENGTH, TTL};

const MAX_ERROR_CHARACTERS: usize = 200;

impl<'e, 'a> Walk<'e, 'a> {
    /// One event as a clause that can follow its parent's.
    pub(super) fn describe(&self, event: &Event<'e, 'a>) -> String {
        match &event.kind {
            EventKind::Enters(queue) => match describe_stay(event) {
                Some(stay) => format!("queue {queue}: {stay}"),
                None => format!("queue {queue}"),
            },
            EventKind::Moves(mover) => self.describe_move(event, mover, ""),
        }
    }

    /// One event as a clause that can stand alone.
    pub(super) fn describe_alone(&self, event: &Event<'e, 'a>) -> String {
        let mover = match &event.kind {
            EventKind::Moves(mover) => mover,
            EventKind::Enters(queue) => {
                let queue = format!("queue {queue}{}", self.away_from_home(event.place));
                return match describe_stay(event) {
                    Some(stay) => format!("the message gets to {queue}, but {stay}"),
                    None => format!("the message gets to {queue}"),
                };
            }
        };
        let parent = event.parent.map(|parent| &self.events[parent]);
        let source = match parent.and_then(|parent| Some((parent.queue()?, parent.place))) {
            Some((queue, place)) => format!("queue {queue}{}", self.away_from_home(place)),
            None => String::new(),
        };
        self.describe_move(event, mover, &source)
    }

    /// `source` is the queue that the copy leaves, in words. It is empty if it is not to be named.
    fn describe_move(&self, event: &Event<'e, 'a>, mover: &Mover<'e, 'a>, source: &str) -> String {
        let (subject, from, within) = match source {
            "" => ("it", String::new(), String::new()),
            _ => (
                "the message",
                format!(" from {source}"),
                format!(" in {source}"),
            ),
        };
        let by = describe_mover(mover);
        match (mover, &event.reason) {
            (Mover::DeadLetter { death, .. }, _) => format!(
                "{subject} {}, and is dead-lettered to {}{}",
                describe_death(*death, &within),
                self.describe_target(event),
                describe_landing(event),
            ),
            (Mover::Link(link), Some(Reason::LinkDown)) => {
                // `Ending::LinkDown` is a loss for lack of a queue. A lost binding is reason
                // enough, and with any other ending the copy waits in a queue.
                let result = match event.ending {
                    _ if link.has_lost_binding() => "",
                    Some(Ending::LinkDown) => ". It has no queue to keep messages in meanwhile",
                    _ => "",
                };
                let fault = self.describe_fault(*link);
                format!("{by} should take {subject}{from}, but {fault}{result}")
            }
            (_, Some(Reason::Leaves(away))) if event.ending == Some(Ending::WaitsForLink) => {
                let away = describe_away(away);
                format!(
                    "{by} should take {subject}{from} to {away}, but that link is not connected"
                )
            }
            (_, Some(Reason::Leaves(away))) => {
                let away = describe_away(away);
                format!(
                    "{by} takes {subject}{from}, and it leaves for {away}, which was not examined"
                )
            }
            (Mover::Link(link), Some(Reason::LinkRefuses)) => {
                format!(
                    "{by} does not carry {subject}{from}, {}",
                    describe_hop_limit(*link)
                )
            }
            (_, Some(Reason::UnknownOutlet)) => format!(
                "{by} takes {subject}{from} to an AMQP 1.0 address that unrouted cannot follow"
            ),
            _ => format!(
                "{by} takes {subject}{from} to {}{}",
                self.describe_target(event),
                describe_landing(event)
            ),
        }
    }

    /// Where a move publishes: `exchange "x" in vhost "eu" with key "k"`.
    fn describe_target(&self, event: &Event<'e, 'a>) -> String {
        let message = &event.traveller.message;
        let parent = event.parent.map(|parent| &self.events[parent]);
        let place = describe_place(event.place, parent.map_or(self.home, |parent| parent.place));
        if message.exchange.is_empty() {
            return format!("the default exchange{place} with key {}", message.key);
        }
        let before = parent.map_or(&self.published, |parent| &parent.traveller.message);
        // The key is named only if it has changed, or if the copy may end here.
        if before.key == message.key && event.ending.is_none() {
            return format!("exchange {}{place}", message.exchange);
        }
        format!(
            "exchange {}{place} with key {}",
            message.exchange, message.key
        )
    }

    /// ` in vhost "eu"`, or nothing in the question's vhost.
    pub(super) fn away_from_home(&self, place: Place<'e, 'a>) -> String {
        describe_place(place, self.home)
    }

    /// Why a link is down. Its error can name any vhost, so a restricted explainer leaves it out.
    pub(super) fn describe_fault(&self, link: Link<'e, 'a>) -> String {
        match link.status() {
            _ if link.has_lost_binding() => "it has lost its binding to the exchange, as happens \
                when an exchange is deleted while a shovel runs"
                .into(),
            Some(LinkStatus::Down { error }) if !self.explainer.is_restricted => {
                format!("it is down ({})", excerpt(error, MAX_ERROR_CHARACTERS))
            }
            Some(LinkStatus::PluginOff) => "its plugin is not enabled".into(),
            _ => "it is not running".into(),
        }
    }
}

/// ` in vhost "eu" of connection "us"`, or nothing if `place` is where the copy was before.
fn describe_place<'e, 'a>(place: Place<'e, 'a>, before: Place<'e, 'a>) -> String {
    let vhost = place.vhost();
    match place.connection {
        _ if place.is(before) => String::new(),
        Some(connection) => format!(" in vhost {vhost} of connection {}", Name::from(connection)),
        None if before.connection.is_some() => format!(" in vhost {vhost} of the first cluster"),
        None => format!(" in vhost {vhost}"),
    }
}

/// The argument, policy or link that moves a copy.
pub(super) fn describe_mover(mover: &Mover<'_, '_>) -> String {
    match mover {
        Mover::DeadLetter { death, .. } => cite(*death),
        Mover::Link(link) => link.label(),
        Mover::UnreadLink(Via::Federation) => "a federation link".into(),
        Mover::UnreadLink(_) => "a shovel".into(),
    }
}

fn cite(death: Death<'_>) -> String {
    match death {
        Death::Expires(ttl, Some(set_by)) => TTL.cite(ttl, set_by),
        Death::Expires(_, None) => "its own expiration".into(),
        Death::PushedOut(set_by) => MAX_LENGTH.cite(0, set_by),
        Death::TooBig(set_by) => MAX_BYTES.cite(0, set_by),
        Death::Rejected => "overflow reject-publish-dlx".into(),
    }
}

/// What follows "the message". `within` is empty, or such as ` in queue "q"`.
fn describe_death(death: Death<'_>, within: &str) -> String {
    let what = match death {
        Death::Expires(0, _) => format!("expires{within} at once"),
        Death::Expires(ttl, _) => format!("expires{within} after {}", milliseconds(ttl)),
        Death::PushedOut(_) => format!("is over the length limit{within}"),
        Death::TooBig(_) => {
            format!("is over the size limit{within} with any body that is not empty")
        }
        Death::Rejected => format!("is rejected{within}"),
    };
    format!("{what} ({})", cite(death))
}

/// What is special about a copy's stay in a queue.
fn describe_stay(event: &Event<'_, '_>) -> Option<String> {
    Some(match event.reason.as_ref()? {
        Reason::QueueRejects if event.ending == Some(Ending::Held) => {
            "the queue rejects new messages now, so the message is sent again until the queue has \
             room or is running again"
                .into()
        }
        Reason::QueueRejects => "the queue rejects new messages now".into(),
        Reason::KeepsNothing(death) => format!(
            "no consumer is there, so the message {} and is dropped",
            describe_death(*death, "")
        ),
        Reason::QueueDeleted {
            idle_ms,
            set_by,
            death,
        } => format!(
            "the queue is deleted after {} without a consumer ({}), before the message {}. A \
             deleted queue dead-letters nothing, so its messages go with it",
            milliseconds(*idle_ms),
            EXPIRES.cite(idle_ms, *set_by),
            describe_death(*death, ""),
        ),
        Reason::AmbiguousPolicy => "it is not known which policy applies to that queue, and the \
            policy decides when the message expires or where it then goes"
            .into(),
        Reason::LinkStarting => "the link that should pass it on has not connected yet".into(),
        reason => describe_repeat(reason)?.into(),
    })
}

fn describe_repeat(reason: &Reason<'_>) -> Option<&'static str> {
    match reason {
        Reason::Loop => Some("it has been there before, and goes round this loop for ever"),
        Reason::AsBefore => Some("it goes on as the earlier copy does"),
        Reason::TooManyCopies => Some("so many copies get there that this one is not followed"),
        _ => None,
    }
}

/// How a move ends at its exchange, starting with a comma. Empty if it is simply routed.
fn describe_landing(event: &Event<'_, '_>) -> String {
    let Some(reason) = &event.reason else {
        return String::new();
    };
    let is_default_exchange = event.traveller.message.exchange.is_empty();
    let problem = match reason {
        Reason::NoMatch if is_default_exchange => ", but no queue has that name".into(),
        Reason::NoMatch => ", but no binding leads it to a queue".into(),
        Reason::DeadBinding => {
            ", but the matching binding is dead (missing from the routing tables)".into()
        }
        Reason::DropsOnSomeNodes => ", which some nodes route to no queue".into(),
        Reason::NoSuchExchange => ", but that exchange does not exist".into(),
        Reason::Refused => ", but the broker refuses that publish".into(),
        Reason::HopLimit => ", where federation's hop limit stops it".into(),
        Reason::UnknownRoute => ", and its route from there is not known".into(),
        Reason::Cycle(queues) => format!(
            ", but the broker keeps it out of {}, because it has been dead-lettered from there \
             before (a dead-letter cycle)",
            named("queue", queues)
        ),
        // The other reasons of a published move are the three of `describe_repeat`.
        other => format!(", but {}", describe_repeat(other).unwrap_or_default()),
    };
    // A held move without a link is a dead letter.
    let result = match (event.ending, event.link()) {
        (Some(Ending::Held), None) => {
            ". At-least-once dead-lettering keeps it, out of the reach of consumers"
        }
        (Some(Ending::Held), Some(_)) => {
            ". The link fails and tries again, so the message is stuck"
        }
        (Some(ending), _) if ending.is_drop() => ", so it is dropped",
        _ => "",
    };
    problem + result
}

/// Why a federation link filters a message out.
pub(super) fn describe_hop_limit(link: Link<'_, '_>) -> String {
    let limit = match link.kind {
        LinkKind::Feed(feed) if !link.is_hidden => format!("max-hops = {}", feed.max_hops),
        _ => "max-hops".into(),
    };
    format!(
        "because it has passed as many federation links as {limit} allows, or has been in the \
         downstream vhost before"
    )
}

pub(super) fn describe_away(away: &Away<'_>) -> String {
    match away {
        Away::Address(address) => match address.endpoint() {
            Some(endpoint) => format!("{endpoint} (vhost {})", address.vhost),
            None => format!("vhost {}", address.vhost),
        },
        Away::Vhost(vhost) => format!("vhost {vhost}"),
        Away::Cluster(name) => format!("cluster {name}"),
        Away::Namesake(name) => format!("another vhost in cluster {name}"),
        Away::Consumer(Some(host)) => {
            format!("the destination of a link that runs on {}", host.bare())
        }
        Away::Consumer(None) | Away::Unnamed => "another vhost or broker".into(),
    }
}
