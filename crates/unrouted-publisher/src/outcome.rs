//! What became of a message.

use std::fmt;

use crate::Message;

/// The one answer that each message gets.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[must_use = "a message that was not confirmed may be lost"]
pub enum Outcome {
    /// The broker accepted it and did not return it. That does not say that a queue has it, nor that a consumer got it.
    ///
    /// Usually a queue took it. But the broker also confirms a direct reply whose requester has gone, and what an
    /// MQTT QoS 0 queue drops.
    Confirmed,
    /// It was unroutable, and no queue has it. (A delayed-message exchange returns even what it routes later, and
    /// some brokers return a direct reply that its requester does get.)
    Returned(Box<Failure>),
    /// A queue is full, or its node is down. Other queues that it was routed to keep their copies.
    Nacked(Box<Failure>),
    /// The broker refused it and closed the channel: no such exchange, an internal one, or no permission.
    ChannelError(Box<Failure>),
    /// No answer came: the deadline passed, or the channel or the connection went. It may be in a queue or get
    /// there yet, unless [`Failure::was_sent`] is false.
    Unknown(Box<Failure>),
}

/// A message that was not confirmed, and why.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Failure {
    /// As it was given to the publisher.
    pub message: Message,
    /// The broker's code, where it gave one for this message: 312 for a return, 404 for a missing exchange.
    pub reply_code: Option<u16>,
    /// The broker's text beside that code, or else our own account.
    pub reply_text: String,
    /// False if it never left the publisher. Then sending it again cannot make a duplicate.
    pub was_sent: bool,
    /// What became of the copy that went to the [fallback exchange](crate::Options::fallback_exchange).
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
        // The broker repeats the names that it was given, control characters and all.
        let text = failure.reply_text.replace(char::is_control, " ");
        let code = failure
            .reply_code
            .map(|code| format!("{code} "))
            .unwrap_or_default();
        match self {
            Self::Returned(_) => write!(f, "returned: no queue took it ({code}{text})"),
            Self::ChannelError(_) => write!(f, "channel error: no queue took it ({code}{text})"),
            Self::Unknown(_) if failure.was_sent => {
                write!(f, "unknown: {text}; a queue may have it")
            }
            _ => write!(f, "{}: {text}", self.name()),
        }
    }
}
