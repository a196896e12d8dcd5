//! Takes the messages of the source queue one after the other, and acks or holds each.
//!
//! A message that stays is *held*: it is not acked, and goes back when its channel closes. To give
//! it back at once would only bring it again, and would count against a delivery limit each time.
//!
//! Held messages use up a consumer's prefetch, so a new consumer takes over when too little is
//! left. Each has a channel of its own, for two reasons. A channel searches all its unacked
//! messages for every ack. And a quorum queue keeps the order only within one consumer's messages,
//! so the channels must be closed one after the other.
//!
//! The channels are in transaction mode, since only the answer to a commit shows that the broker
//! has the acks.

use std::collections::{BTreeSet, VecDeque};

use unrouted_core::Name;
use unrouted_publisher::wire::protocol::{AMQPClass, basic, channel, queue, tx};
use unrouted_publisher::wire::{
    Arrival, CHANNEL, Connection, Incoming, Received, require_open_channel,
};
use unrouted_publisher::{Error as WireError, Options};

use crate::gate::amqp_methods;
use crate::gate::outlet::QueueState;
use crate::gate::renewing::{select_transactions, try_default_exchange};

const CONSUMER_TAG: &str = "unrouted-replay";
/// Each consumer has so many times the prefetch of the last, so that few channels are needed.
const PREFETCH_GROWTH: u16 = 4;
const LARGEST_GROWN_PREFETCH: u16 = 2048;

/// Which delivery a message came in.
#[derive(Clone, Copy)]
pub(super) struct Handle {
    /// A position in `Intake::consumers`.
    consumer: usize,
    tag: u64,
}

pub(super) enum IntakeEvent {
    Message {
        handle: Handle,
        is_redelivered: bool,
        received: Received,
    },
    /// The answer to [`Intake::ask_depth`].
    Depth(u64),
    /// More messages would have to be held than the broker allows channels for.
    OutOfChannels,
}

#[derive(Clone, Copy, PartialEq)]
enum ConsumerState {
    Consuming,
    /// It gets no ack until its prefetch is used up. A quorum queue would take back a message that
    /// is on its way at the cancel, and give it another place.
    Draining,
    /// It is cancelled, but messages may still be on their way to us.
    Ending,
    Ended,
}

/// Why a commit was sent.
enum Commit {
    Acks(usize),
    /// Its answer comes after the consumer's last message.
    AfterCancel,
}

struct Consumer {
    state: ConsumerState,
    prefetch: u16,
    held: u16,
    /// The tags that are neither acked nor held.
    undecided: BTreeSet<u64>,
    to_ack: Vec<u64>,
    commits: VecDeque<Commit>,
}

impl Consumer {
    /// How many more messages the broker sends without a further ack, if it has them.
    fn on_their_way(&self) -> usize {
        usize::from(self.prefetch.saturating_sub(self.held)).saturating_sub(self.undecided.len())
    }
}

pub(super) struct Intake {
    connection: Connection,
    queue: Name,
    window: u16,
    consumers: Vec<Consumer>,
    /// While this is set, it asks for no further message. Some may still arrive.
    pub(super) is_stopped: bool,
    /// How many messages of those at the start have not been delivered yet.
    expected: u64,
    /// The acks that the broker is not yet known to have.
    pub(super) unsure_acks: usize,
}

impl Intake {
    pub(super) async fn open(
        options: &Options,
        queue: &Name,
        window: u16,
    ) -> Result<Self, WireError> {
        Ok(Self {
            connection: Connection::open_plain(options).await?,
            queue: queue.clone(),
            window,
            consumers: Vec::new(),
            is_stopped: false,
            expected: 0,
            unsure_acks: 0,
        })
    }

    /// Fails unless the account may publish to the default exchange. Nothing is published.
    pub(super) async fn try_default_exchange(&mut self) -> Result<(), WireError> {
        try_default_exchange(&mut self.connection, &self.queue).await
    }

    pub(super) fn ask_depth(&mut self) -> Result<(), WireError> {
        let request = amqp_methods::ask_about_queue(&self.queue)?;
        self.connection.queue_on(CHANNEL, request)
    }

    /// Only for a time at which no consumer runs.
    pub(super) async fn queue_state(&mut self) -> Result<QueueState, WireError> {
        self.ask_depth()?;
        loop {
            if let AMQPClass::Queue(queue::AMQPMethod::DeclareOk(answer)) = self.method().await? {
                return Ok(answer.into());
            }
        }
    }

    async fn method(&mut self) -> Result<AMQPClass, WireError> {
        loop {
            if let Incoming::Method(_, method) = self.connection.wait_for_incoming().await? {
                require_open_channel(&method)?;
                return Ok(method);
            }
        }
    }

    /// `expected` is how many messages the queue has ready.
    pub(super) fn start(&mut self, expected: u64, prefetch: u16) -> Result<(), WireError> {
        self.expected = expected;
        self.start_consumer(prefetch)
    }

    fn start_consumer(&mut self, prefetch: u16) -> Result<(), WireError> {
        let prefetch = self.expected.clamp(1, prefetch.into()) as u16;
        let qos = basic::Qos {
            prefetch_count: prefetch,
            global: false,
        };
        let consume = basic::Consume {
            queue: amqp_methods::object_name(&self.queue)?,
            consumer_tag: CONSUMER_TAG.into(),
            ..Default::default()
        };
        for method in [
            AMQPClass::Channel(channel::AMQPMethod::Open(channel::Open {})),
            select_transactions(),
            AMQPClass::Basic(basic::AMQPMethod::Qos(qos)),
            AMQPClass::Basic(basic::AMQPMethod::Consume(consume)),
        ] {
            let channel = channel_of(self.consumers.len());
            self.connection.queue_on(channel, method)?;
        }
        self.consumers.push(Consumer {
            state: ConsumerState::Consuming,
            prefetch,
            held: 0,
            undecided: BTreeSet::new(),
            to_ack: Vec::new(),
            commits: VecDeque::new(),
        });
        Ok(())
    }

    /// Waits until bytes have been read, or all queued bytes written. It is safe to cancel.
    pub(super) async fn transfer(&mut self) -> Result<(), WireError> {
        self.connection.transfer().await
    }

    /// The next event in the bytes that have arrived. This does not wait for more.
    pub(super) fn next_event(&mut self) -> Result<Option<IntakeEvent>, WireError> {
        while let Some(incoming) = self.connection.next_incoming()? {
            let event = match incoming {
                Incoming::Message(received) => self.event_of_message(received),
                Incoming::Method(channel, method) => self.event_of_method(channel, method)?,
            };
            if event.is_some() {
                return Ok(event);
            }
        }
        Ok(None)
    }

    fn event_of_message(&mut self, received: Received) -> Option<IntakeEvent> {
        let Arrival::Delivered { tag, redelivered } = received.arrival else {
            return None;
        };
        let consumer = self.consumer_on(received.channel)?;
        self.consumers[consumer].undecided.insert(tag);
        self.expected = self.expected.saturating_sub(1);
        Some(IntakeEvent::Message {
            handle: Handle { consumer, tag },
            is_redelivered: redelivered,
            received,
        })
    }

    fn event_of_method(
        &mut self,
        channel: u16,
        method: AMQPClass,
    ) -> Result<Option<IntakeEvent>, WireError> {
        require_open_channel(&method)?;
        match (method, self.consumer_on(channel)) {
            (AMQPClass::Queue(queue::AMQPMethod::DeclareOk(answer)), _) => {
                return Ok(Some(IntakeEvent::Depth(answer.message_count.into())));
            }
            (AMQPClass::Basic(basic::AMQPMethod::CancelOk(_)), Some(consumer)) => {
                self.commit(consumer, Commit::AfterCancel)?;
            }
            (AMQPClass::Tx(tx::AMQPMethod::CommitOk(_)), Some(consumer)) => {
                match self.consumers[consumer].commits.pop_front() {
                    Some(Commit::Acks(count)) => self.unsure_acks -= count,
                    Some(Commit::AfterCancel) => return self.replace_consumer(consumer),
                    None => {}
                }
            }
            _ => {}
        }
        Ok(None)
    }

    fn consumer_on(&self, channel: u16) -> Option<usize> {
        let position = usize::from(channel.checked_sub(channel_of(0))?);
        (position < self.consumers.len()).then_some(position)
    }

    fn replace_consumer(&mut self, ended: usize) -> Result<Option<IntakeEvent>, WireError> {
        self.consumers[ended].state = ConsumerState::Ended;
        if self.is_stopped {
            return Ok(None);
        }
        if channel_of(ended) >= self.connection.highest_channel() {
            return Ok(Some(IntakeEvent::OutOfChannels));
        }
        let grown = self.consumers[ended]
            .prefetch
            .saturating_mul(PREFETCH_GROWTH);
        self.start_consumer(grown.min(LARGEST_GROWN_PREFETCH.max(self.window)))?;
        Ok(None)
    }

    /// Removes a message from the queue, with the next [`Self::flush`].
    pub(super) fn ack(&mut self, handle: Handle) {
        self.consumers[handle.consumer].to_ack.push(handle.tag);
        self.unsure_acks += 1;
    }

    pub(super) fn hold(&mut self, handle: Handle) {
        let consumer = &mut self.consumers[handle.consumer];
        consumer.undecided.remove(&handle.tag);
        consumer.held += 1;
    }

    pub(super) fn expects_more(&self) -> bool {
        self.expected > 0
    }

    /// Queues what the calls since the last flush have asked for. `is_overdue` says that messages
    /// which should be on their way will not come.
    pub(super) fn flush(&mut self, is_overdue: bool) -> Result<(), WireError> {
        // The cancel comes first, so that the acks bring no further messages.
        self.end_consumer_if_due(is_overdue)?;
        for position in 0..self.consumers.len() {
            let consumer = &self.consumers[position];
            let most = match consumer.state {
                ConsumerState::Draining => 0,
                // A newer message, such as a renewed copy, would be worn for nothing.
                ConsumerState::Consuming if !is_overdue => {
                    (self.expected as usize).saturating_sub(consumer.on_their_way())
                }
                _ => usize::MAX,
            };
            let count = consumer.to_ack.len().min(most);
            if count > 0 {
                self.send_acks(position, count)?;
            }
        }
        Ok(())
    }

    fn end_consumer_if_due(&mut self, is_overdue: bool) -> Result<(), WireError> {
        let Some(last) = self.consumers.last_mut() else {
            return Ok(());
        };
        let needed = (self.window.min(last.prefetch) / 2).max(1);
        let is_due = self.is_stopped || last.prefetch.saturating_sub(last.held) < needed;
        if last.state == ConsumerState::Ended && !self.is_stopped {
            // A message has stayed after all, and those behind it must be passed over.
            return self.start_consumer(self.window);
        }
        if last.state == ConsumerState::Consuming && is_due {
            last.state = ConsumerState::Draining;
        }
        if last.state != ConsumerState::Draining || (last.on_their_way() > 0 && !is_overdue) {
            return Ok(());
        }
        last.state = ConsumerState::Ending;
        let cancel = basic::AMQPMethod::Cancel(basic::Cancel {
            consumer_tag: CONSUMER_TAG.into(),
            nowait: false,
        });
        let channel = channel_of(self.consumers.len() - 1);
        self.connection.queue_on(channel, AMQPClass::Basic(cancel))
    }

    fn send_acks(&mut self, position: usize, count: usize) -> Result<(), WireError> {
        let consumer = &mut self.consumers[position];
        let mut tags: Vec<u64> = consumer.to_ack.drain(..count).collect();
        tags.sort_unstable();
        // One ack can stand for all earlier ones, but it would take a held message with it.
        let mut leading = 0;
        if consumer.held == 0 {
            let pairs = tags.iter().zip(&consumer.undecided);
            leading = pairs.take_while(|(tag, oldest)| tag == oldest).count();
        }
        for (index, tag) in tags.iter().enumerate() {
            consumer.undecided.remove(tag);
            if index + 1 >= leading {
                let ack = basic::AMQPMethod::Ack(basic::Ack {
                    delivery_tag: *tag,
                    multiple: index + 1 == leading,
                });
                self.connection
                    .queue_on(channel_of(position), AMQPClass::Basic(ack))?;
            }
        }
        self.commit(position, Commit::Acks(tags.len()))
    }

    fn commit(&mut self, position: usize, why: Commit) -> Result<(), WireError> {
        self.consumers[position].commits.push_back(why);
        let commit = AMQPClass::Tx(tx::AMQPMethod::Commit(tx::Commit {}));
        self.connection.queue_on(channel_of(position), commit)
    }

    /// Whether the broker would deliver a message now, if it had one.
    pub(super) fn is_consuming(&self) -> bool {
        let last = self.consumers.last();
        last.is_some_and(|last| last.state == ConsumerState::Consuming)
    }

    /// Whether it has stopped, and waits for no answer.
    pub(super) fn has_ended(&self) -> bool {
        let last = self.consumers.last();
        self.is_stopped
            && self.unsure_acks == 0
            && last.is_none_or(|last| last.state == ConsumerState::Ended)
    }

    /// How many messages each consumer holds, the earliest consumer first.
    pub(super) fn held_by_consumer(&self) -> Vec<u64> {
        self.consumers.iter().map(|it| it.held.into()).collect()
    }

    /// Gives back the messages that one consumer holds.
    pub(super) async fn close_consumer(&mut self, position: usize) -> Result<(), WireError> {
        let close = channel::AMQPMethod::Close(channel::Close {
            reply_code: 200,
            ..Default::default()
        });
        self.connection
            .queue_on(channel_of(position), AMQPClass::Channel(close))?;
        while !matches!(
            self.method().await?,
            AMQPClass::Channel(channel::AMQPMethod::CloseOk(_))
        ) {}
        Ok(())
    }

    pub(super) async fn close(self) {
        self.connection.close().await;
    }
}

/// The first channel is for questions about the queue.
fn channel_of(consumer: usize) -> u16 {
    CHANNEL + 1 + consumer as u16
}
