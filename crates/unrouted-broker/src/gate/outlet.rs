//! Publishes exact copies of messages, and says what the broker did with each.
//!
//! It has a connection of its own. A broker with an alarm stops reading from a connection that
//! publishes, and must still get the acks for the messages that it has confirmed.

use std::collections::BTreeMap;

use unrouted_core::Name;
use unrouted_core::phrase::excerpt;
use unrouted_core::plan::replay::{ExactMessage, REPLAY_ID_HEADER};
use unrouted_publisher::wire::protocol::{AMQPClass, basic, channel, connection, queue};
use unrouted_publisher::wire::{Arrival, CHANNEL, Connection, Incoming, Received};
use unrouted_publisher::{Error as WireError, Options};

use super::amqp_methods;
use crate::amqp::properties;

const MAX_REPLY_CHARACTERS: usize = 300;

/// What became of one copy.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Answer {
    /// It was confirmed, and not returned.
    Stored,
    Returned,
    Nacked,
    /// No queue has it. Holds the broker's reply code, if the broker refused it.
    Refused(Option<u16>, String),
    /// A queue may have it.
    Unknown(String),
}

impl Answer {
    /// A clause.
    pub(super) fn describe(&self) -> String {
        match self {
            Self::Stored => "the broker confirmed it".into(),
            Self::Returned => "the broker returned it, because it reached no queue".into(),
            Self::Nacked => "the broker nacked it, because a queue is full or down".into(),
            Self::Refused(_, why) => format!("it was refused ({why})"),
            Self::Unknown(why) => format!("the broker gave no answer for it ({why})"),
        }
    }
}

/// The answer to a passive `queue.declare`.
#[derive(Clone, Copy)]
pub(super) struct QueueState {
    pub(super) ready: u64,
    pub(super) consumers: u32,
}

impl From<queue::DeclareOk> for QueueState {
    fn from(answer: queue::DeclareOk) -> Self {
        Self {
            ready: answer.message_count.into(),
            consumers: answer.consumer_count,
        }
    }
}

struct Unanswered<T> {
    item: T,
    id: Option<Name>,
    was_returned: bool,
}

/// `T` is what the caller keeps for each copy. It comes back with the answer.
pub(super) struct Outlet<T> {
    connection: Connection,
    /// By the number of the publish on the channel.
    unanswered: BTreeMap<u64, Unanswered<T>>,
    last_number: u64,
    answers: Vec<(T, Answer)>,
    /// The broker's reason for not reading from this connection.
    pub(super) blocked_because: Option<String>,
}

impl<T> Outlet<T> {
    pub(super) async fn open(options: &Options) -> Result<Self, WireError> {
        Ok(Self {
            connection: Connection::open(options).await?,
            unanswered: BTreeMap::new(),
            last_number: 0,
            answers: Vec::new(),
            blocked_because: None,
        })
    }

    /// How many copies have no answer that the caller has taken.
    pub(super) fn in_flight(&self) -> usize {
        self.unanswered.len() + self.answers.len()
    }

    /// Queues a copy. [`Self::transfer`] writes it.
    pub(super) fn send(&mut self, copy: &ExactMessage, item: T) {
        let queued = match properties::encode(&copy.routing_key, &copy.properties) {
            Some(verbatim) => {
                self.connection
                    .publish_verbatim(&copy.exchange, &verbatim, &copy.body)
            }
            None => Err(WireError::InvalidMessage("AMQP cannot carry it".into())),
        };
        if let Err(error) = queued {
            let refusal = Answer::Refused(None, error.to_string());
            return self.answers.push((item, refusal));
        }
        self.last_number += 1;
        let unanswered = Unanswered {
            item,
            id: copy.text_header(REPLAY_ID_HEADER).cloned(),
            was_returned: false,
        };
        self.unanswered.insert(self.last_number, unanswered);
    }

    /// Waits until bytes have been read, or all queued bytes written. It is safe to cancel.
    pub(super) async fn transfer(&mut self) -> Result<(), WireError> {
        self.connection.transfer().await
    }

    /// The answers that have arrived. This does not wait for more.
    pub(super) fn take_answers(&mut self) -> Result<Vec<(T, Answer)>, WireError> {
        while let Some(incoming) = self.connection.next_incoming()? {
            match incoming {
                Incoming::Message(returned) => self.note_return(returned),
                Incoming::Method(_, method) => self.handle(&method)?,
            }
        }
        Ok(std::mem::take(&mut self.answers))
    }

    fn handle(&mut self, method: &AMQPClass) -> Result<(), WireError> {
        match method {
            AMQPClass::Basic(basic::AMQPMethod::Ack(ack)) => {
                self.settle(ack.delivery_tag, ack.multiple, &Answer::Stored);
            }
            AMQPClass::Basic(basic::AMQPMethod::Nack(nack)) => {
                self.settle(nack.delivery_tag, nack.multiple, &Answer::Nacked);
            }
            AMQPClass::Channel(channel::AMQPMethod::Close(close)) => {
                let text = excerpt(close.reply_text.as_str(), MAX_REPLY_CHARACTERS);
                // The broker does not say which publish it refuses.
                let answer = match self.unanswered.len() {
                    1 => Answer::Refused(Some(close.reply_code), text),
                    _ => Answer::Unknown(text),
                };
                self.settle(self.last_number, true, &answer);
                self.last_number = 0;
                self.connection.reopen_channel()?;
            }
            AMQPClass::Connection(connection::AMQPMethod::Blocked(blocked)) => {
                self.blocked_because = Some(blocked.reason.to_string());
            }
            AMQPClass::Connection(connection::AMQPMethod::Unblocked(_)) => {
                self.blocked_because = None;
            }
            _ => {}
        }
        Ok(())
    }

    /// The ack that follows a return must not count as a success. If several copies could be the
    /// returned one, none of them does.
    fn note_return(&mut self, returned: Received) {
        if !matches!(returned.arrival, Arrival::Returned { .. }) {
            return;
        }
        let message = properties::decode(returned);
        for copy in self.unanswered.values_mut() {
            copy.was_returned |= message
                .as_ref()
                .is_none_or(|message| message.text_header(REPLAY_ID_HEADER) == copy.id.as_ref());
        }
    }

    fn settle(&mut self, number: u64, with_earlier: bool, answer: &Answer) {
        let first = if with_earlier { 0 } else { number };
        for (_, copy) in self.unanswered.extract_if(first..=number, |_, _| true) {
            let answer = match copy.was_returned {
                true => Answer::Returned,
                false => answer.clone(),
            };
            self.answers.push((copy.item, answer));
        }
    }

    /// Sends a request and waits for its answer. No copy may be in flight, because a refusal closes
    /// the channel. The channel is open again afterwards.
    pub(super) async fn ask(&mut self, request: AMQPClass) -> Result<AMQPClass, WireError> {
        self.connection.queue_on(CHANNEL, request)?;
        loop {
            let Incoming::Method(_, method) = self.connection.wait_for_incoming().await? else {
                continue;
            };
            self.handle(&method)?;
            unrouted_publisher::wire::require_open_channel(&method)?;
            if matches!(method, AMQPClass::Queue(_) | AMQPClass::Exchange(_)) {
                return Ok(method);
            }
        }
    }

    pub(super) async fn ask_about_queue(&mut self, name: &Name) -> Result<QueueState, WireError> {
        match self.ask(amqp_methods::ask_about_queue(name)?).await? {
            AMQPClass::Queue(queue::AMQPMethod::DeclareOk(answer)) => Ok(answer.into()),
            _ => Err(WireError::Connection(
                "the broker answered another request".into(),
            )),
        }
    }

    /// Sends a copy, and waits for its answer. No other may be in flight.
    pub(super) async fn send_alone(
        &mut self,
        copy: &ExactMessage,
        item: T,
    ) -> Result<Answer, WireError> {
        self.send(copy, item);
        loop {
            if let Some((_, answer)) = self.take_answers()?.pop() {
                return Ok(answer);
            }
            self.transfer().await?;
        }
    }

    /// Gives up on a connection that has failed. Returns every answer that was not taken yet.
    pub(super) fn abandon(mut self, why: &str) -> Vec<(T, Answer)> {
        self.settle(self.last_number, true, &Answer::Unknown(why.into()));
        self.answers
    }

    pub(super) async fn close(self) {
        self.connection.close().await;
    }
}
