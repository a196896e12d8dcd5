//! What became of a message.

use std::fmt;

use crate::message::Message;

/// What became of a message. Each message gets exactly one outcome.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[must_use = "a message that was not confirmed may be lost"]
pub enum Outcome {
    /// The broker accepted the message and did not return it. This does not prove that a queue has
    /// it, or that a consumer got it.
    ///
    /// Usually a queue took it. But the broker also confirms a direct reply whose requester has
    /// gone, and a message that an MQTT QoS 0 queue drops.
    Confirmed,
    /// The message was unroutable, and no queue has it.
    ///
    /// There are two exceptions. A delayed-message exchange also returns messages that it routes
    /// later, and some brokers return a direct reply that its requester does get.
    Returned(Box<Failure>),
    /// A queue is full, or its node is down. Any other queue that got the message keeps its copy.
    Nacked(Box<Failure>),
    /// The broker refused the message and closed the channel. For example, the exchange does not
    /// exist or is internal, or the account may not publish to it.
    ChannelError(Box<Failure>),
    /// No answer came before the deadline, or before the channel or the connection was lost.
    /// Unless [`Failure::was_sent`] is false, the message may be in a queue or still get there.
    Unknown(Box<Failure>),
}

/// A message that was not confirmed, and why.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Failure {
    /// The message as it was given to the publisher.
    pub message: Message,
    /// The broker's code, if it gave one for this message. For example, 312 is a return and 404 is
    /// a missing exchange.
    pub reply_code: Option<u16>,
    /// The broker's text for that code. Without a code, it is the publisher's own explanation.
    pub reply_text: String,
    /// False if the message never left the publisher. Sending it again then makes no duplicate.
    pub was_sent: bool,
    /// What became of the copy for the [fallback exchange](crate::Options::fallback_exchange).
    pub fallback: Option<Outcome>,
}

impl Outcome {
    /// `confirmed`, `returned`, `nacked`, `channel-error` or `unknown`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Confirmed => "confirmed",
            Self::Returned(_) => "returned",
            Self::Nacked(_) => "nacked",
            Self::ChannelError(_) => "channel-error",
            Self::Unknown(_) => "unknown",
        }
    }

    /// `None` for a confirmed message.
    pub fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Confirmed => None,
            Self::Returned(failure)
            | Self::Nacked(failure)
            | Self::ChannelError(failure)
            | Self::Unknown(failure) => Some(failure),
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(failure) = self.failure() else {
            return f.write_str("confirmed: the broker accepted it and did not return it");
        };
        // The broker's text repeats names, which can hold control characters.
        let text = failure.reply_text.replace(char::is_control, " ");
        let code = match failure.reply_code {
            Some(code) => format!("{code} "),
            None => String::new(),
        };
        match self {
            Self::Returned(_) => write!(f, "returned: no queue took it ({code}{text})"),
            Self::ChannelError(_) => write!(f, "channel error: no queue took it ({code}{text})"),
            Self::Unknown(_) if failure.was_sent => {
                write!(
                    f,
                    "unknown: {text}. A queue may have the message, so sending it again \
                     can make a duplicate"
                )
            }
            // A nack, or a message that was never sent. Its text needs no addition.
            _ => write!(f, "{}: {text}", self.name()),
        }
    }
}
