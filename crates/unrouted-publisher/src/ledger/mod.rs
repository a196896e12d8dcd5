//! Tracks the messages in flight on one channel, and decides what became of each.
//!
//! This is a state machine without I/O. The driver tells it what was sent and what the broker
//! answered. A *tag* is AMQP's delivery tag: the number of a message on its channel, from 1.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

/// The code and the text with which a broker returns a message or closes a channel.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct BrokerReply {
    pub(crate) code: u16,
    pub(crate) text: String,
}

/// What became of a message. `Ticket::resolve` turns it into the public `Outcome`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Resolution {
    Confirmed,
    Returned(BrokerReply),
    Nacked,
    ChannelError(BrokerReply),
    /// The message was sent, but no answer is expected any more. The text says why.
    Unknown(String),
    /// The message was never written to a connection, so no ledger has seen it. The text says why.
    NotSent(String),
    /// The message was not sent, because the publisher has stopped sending. The text says why.
    Stopped(String),
}

/// A `basic.ack` or `basic.nack` from the broker.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ConfirmFrame {
    pub(crate) kind: ConfirmKind,
    pub(crate) tag: u64,
    /// Whether the frame also applies to every unanswered message with a lower tag. With tag 0, it
    /// then applies to all.
    pub(crate) multiple: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ConfirmKind {
    Ack,
    Nack,
}

impl ConfirmKind {
    fn resolution(self) -> Resolution {
        match self {
            Self::Ack => Resolution::Confirmed,
            Self::Nack => Resolution::Nacked,
        }
    }
}

struct InFlight<T> {
    item: T,
    /// A returned message stays in flight until its confirm comes. Otherwise that confirm could be
    /// taken for another message's.
    returned: Option<BrokerReply>,
}

impl<T> InFlight<T> {
    /// A message that was returned resolves as returned, whatever happened after that.
    fn resolve(self, unless_returned: Resolution) -> (T, Resolution) {
        match self.returned {
            Some(reply) => (self.item, Resolution::Returned(reply)),
            None => (self.item, unless_returned),
        }
    }
}

/// The *ledger*: the messages that were sent and have no confirm yet, by tag. `T` is what the
/// caller keeps for each message, and comes back with the message's resolution.
pub(crate) struct ConfirmLedger<T> {
    in_flight: BTreeMap<u64, InFlight<T>>,
    last_sent: u64,
    /// The highest tag that the broker has answered. It has processed every message up to this one.
    last_answered: u64,
}

impl<T> Default for ConfirmLedger<T> {
    fn default() -> Self {
        Self {
            in_flight: BTreeMap::new(),
            last_sent: 0,
            last_answered: 0,
        }
    }
}

impl<T> ConfirmLedger<T> {
    pub(crate) fn is_empty(&self) -> bool {
        self.in_flight.is_empty()
    }

    pub(crate) fn oldest(&self) -> Option<&T> {
        self.in_flight.values().next().map(|message| &message.item)
    }

    /// The tag of the message that was sent last.
    pub(crate) fn last_tag(&self) -> u64 {
        self.last_sent
    }

    /// The tag that the next message will have.
    pub(crate) fn next_tag(&self) -> u64 {
        self.last_sent + 1
    }

    pub(crate) fn sent(&mut self, item: T) {
        self.last_sent += 1;
        let message = InFlight {
            item,
            returned: None,
        };
        self.in_flight.insert(self.last_sent, message);
    }

    /// Notes that a message was returned. A return carries no tag, so the caller takes `tag` from a
    /// header that it has added to the message.
    pub(crate) fn returned(&mut self, tag: u64, reply: BrokerReply) {
        if let Some(message) = self.in_flight.get_mut(&tag) {
            message.returned = Some(reply);
            self.last_answered = self.last_answered.max(tag);
        }
    }

    /// Moves the messages that `confirm` applies to into `resolved`. Confirms come in any order.
    pub(crate) fn confirmed(&mut self, confirm: ConfirmFrame, resolved: &mut Vec<(T, Resolution)>) {
        let tag = if confirm.multiple && confirm.tag == 0 {
            self.last_sent
        } else {
            confirm.tag
        };
        // A tag that was never sent must not count later messages as answered.
        self.last_answered = self.last_answered.max(tag.min(self.last_sent));
        if confirm.multiple {
            while let Some(oldest) = self.in_flight.first_entry()
                && *oldest.key() <= tag
            {
                resolved.push(oldest.remove().resolve(confirm.kind.resolution()));
            }
        } else if let Some(message) = self.in_flight.remove(&tag) {
            resolved.push(message.resolve(confirm.kind.resolution()));
        }
    }

    /// Stops waiting for the oldest message. Any later answer to it is ignored.
    pub(crate) fn give_up_oldest(&mut self, reason: &str) -> Option<(T, Resolution)> {
        let (_, message) = self.in_flight.pop_first()?;
        Some(message.resolve(Resolution::Unknown(reason.into())))
    }

    /// Resolves every message of a channel that has ended. `refusal` is the broker's reply if the
    /// broker closed the channel.
    ///
    /// The broker does not say which message it refused, and it may have stored earlier messages
    /// without confirming them. So a message gets the refusal only if the broker is known to have
    /// processed all the others. Every other message is unknown, for `reason`.
    pub(crate) fn closed(
        self,
        refusal: Option<BrokerReply>,
        reason: &str,
    ) -> impl Iterator<Item = (T, Resolution)> {
        let last_sent = self.last_sent;
        // The broker processes messages in order. If it has answered the last but one, only the
        // last can be the cause.
        let only_last_is_unanswered = last_sent == self.last_answered + 1;
        self.in_flight.into_iter().map(move |(tag, message)| {
            let is_the_cause = only_last_is_unanswered && tag == last_sent;
            match &refusal {
                Some(reply) if is_the_cause => {
                    message.resolve(Resolution::ChannelError(reply.clone()))
                }
                _ => message.resolve(Resolution::Unknown(reason.into())),
            }
        })
    }
}
