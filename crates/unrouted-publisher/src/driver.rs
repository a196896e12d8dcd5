//! The task that owns the connection. It sends each ticket's message, and resolves the ticket when
//! the broker answers or its deadline passes.
//!
//! A *ticket* is an accepted message that has no outcome yet, and to *resolve* it is to give it
//! one. The *ledger* holds the tickets that are in flight: sent, and not yet answered. The
//! *sequence header* numbers each message, because a return does not say which publish it belongs
//! to.

use std::collections::{HashSet, VecDeque};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep, sleep_until};

use crate::error::Error;
use crate::ledger::{BrokerReply, ConfirmLedger, Resolution};
use crate::message::Message;
use crate::options::Options;
use crate::status::Status;
use crate::ticket::Ticket;
use crate::wire::{BrokerEvent, Connection};

const FIRST_RETRY_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(5);
const MAX_KNOWN_EXCHANGES: usize = 10_000;
/// How many commands are taken from the inbox at a time.
const COMMAND_BATCH: usize = 256;

/// What a `Publisher` asks of its driver.
#[allow(
    clippy::large_enum_variant,
    reason = "nearly every command is a ticket"
)]
pub(crate) enum DriverCommand {
    Publish(Ticket),
    /// Answer when no message is waiting to be sent. If sending has stopped, drop the sender.
    TellWhenSent(oneshot::Sender<()>),
    /// Send nothing more. The text becomes the reason in the outcome of each unsent message.
    StopSending(String),
    /// Send nothing more, and also give up on the messages in flight.
    StopWaiting(String),
    /// Finish the messages that were accepted, and close the connection.
    Close,
}

pub(crate) struct Driver {
    options: Arc<Options>,
    inbox: mpsc::UnboundedReceiver<DriverCommand>,
    /// Whether the inbox is closed and empty.
    is_closing: bool,
    status: watch::Sender<Status>,
    /// The messages that have not been sent yet, oldest first.
    unsent: VecDeque<Ticket>,
    ledger: ConfirmLedger<Ticket>,
    /// The exchanges that have accepted a publish on this connection.
    ///
    /// A message to an exchange that is not in this set is sent *alone*: with nothing else in
    /// flight. If the broker closes the channel, we then know which message is the cause, and no
    /// other message gets an unknown outcome.
    known_exchanges: HashSet<String>,
    /// Whether the last message was sent alone, so that no other may follow while it is in flight.
    last_was_alone: bool,
    /// Why nothing more is sent, once sending has stopped.
    stop_reason: Option<String>,
    /// The callers who wait for `unsent` to become empty.
    waiting_until_sent: Vec<oneshot::Sender<()>>,
}

impl Driver {
    pub(crate) fn new(
        options: Arc<Options>,
        inbox: mpsc::UnboundedReceiver<DriverCommand>,
        status: watch::Sender<Status>,
    ) -> Self {
        Self {
            options,
            inbox,
            is_closing: false,
            status,
            unsent: VecDeque::new(),
            ledger: ConfirmLedger::default(),
            known_exchanges: HashSet::new(),
            last_was_alone: false,
            stop_reason: None,
            waiting_until_sent: Vec::new(),
        }
    }

    /// Runs until the publisher is closed and every message has its outcome.
    pub(crate) async fn run(mut self, first: Connection) {
        let mut next = Some(first);
        while let Some(mut connection) = next {
            self.status.send_replace(Status::Connected);
            let Err(error) = self.serve(&mut connection).await else {
                // A broker that blocks the connection would never answer the close.
                let is_blocked = matches!(*self.status.borrow(), Status::Blocked(_));
                if !is_blocked {
                    connection.close().await;
                }
                break;
            };
            drop(connection);
            self.end_channel(None, &format!("the connection was lost ({error})"));
            next = self.reconnect(error).await;
        }
        self.status.send_replace(Status::Closed);
    }

    fn is_done(&self) -> bool {
        self.is_closing && self.unsent.is_empty() && self.ledger.is_empty()
    }

    /// Publishes on this connection until the publisher is done, or the connection fails. Each turn
    /// sends what it can, and then waits for a command, the broker or a message's deadline.
    async fn serve(&mut self, connection: &mut Connection) -> Result<(), Error> {
        // Both buffers are reused, so that a turn of the loop allocates nothing.
        let mut commands = Vec::new();
        let mut resolved = Vec::new();
        let mut timer = pin!(sleep_until(Instant::now()));
        while !self.is_done() {
            self.send_unsent(connection)?;
            self.notify_if_all_sent();
            let deadline = self.next_deadline();
            // Resetting the timer for every message would cost more than sending the message. So it
            // is reset only if it has fired, or would fire too late. If it fires too early, nothing
            // is overdue yet, and the next turn resets it.
            if let Some(deadline) = deadline
                && (timer.is_elapsed() || deadline < timer.deadline())
            {
                timer.as_mut().reset(deadline);
            }
            tokio::select! {
                _ = self.inbox.recv_many(&mut commands, COMMAND_BATCH), if !self.is_closing => {
                    self.handle_commands(&mut commands);
                }
                transferred = connection.transfer() => {
                    transferred?;
                    while let Some(event) = connection.next_event()? {
                        self.handle_event(event, connection, &mut resolved)?;
                    }
                }
                () = &mut timer, if deadline.is_some() => {
                    let gave_up_in_flight = self.expire_overdue();
                    // Without the sequence header, a late return for the expired message would be
                    // taken for the next message's. A new connection rules that out.
                    if gave_up_in_flight && !self.options.adds_sequence_header {
                        let reason = "the publisher closed the connection after a message got no \
                                      answer";
                        return Err(Error::Connection(reason.into()));
                    }
                }
            }
        }
        Ok(())
    }

    /// Carries out the commands that the inbox gave. It gives none only when it is closed.
    fn handle_commands(&mut self, commands: &mut Vec<DriverCommand>) {
        if commands.is_empty() {
            self.is_closing = true;
        }
        for command in commands.drain(..) {
            match command {
                DriverCommand::Publish(ticket) => self.enqueue(ticket),
                DriverCommand::TellWhenSent(caller) => self.waiting_until_sent.push(caller),
                DriverCommand::StopSending(reason) => self.stop_sending(reason),
                DriverCommand::StopWaiting(reason) => {
                    self.stop_sending(reason.clone());
                    while let Some((ticket, resolution)) = self.ledger.give_up_oldest(&reason) {
                        self.resolve(ticket, resolution);
                    }
                }
                // A closed inbox still gives the commands that are already in it.
                DriverCommand::Close => self.inbox.close(),
            }
        }
    }

    fn enqueue(&mut self, ticket: Ticket) {
        match &self.stop_reason {
            None => self.unsent.push_back(ticket),
            Some(reason) => ticket.resolve(Resolution::Stopped(reason.clone())),
        }
    }

    /// If sending has stopped before, the first reason stays.
    fn stop_sending(&mut self, reason: String) {
        let reason = self.stop_reason.get_or_insert(reason);
        for ticket in self.unsent.drain(..) {
            ticket.resolve(Resolution::Stopped(reason.clone()));
        }
    }

    /// Answers the callers who wait for `unsent` to become empty. If sending has stopped, their
    /// senders are dropped, which they take as a no.
    fn notify_if_all_sent(&mut self) {
        if self.stop_reason.is_some() {
            self.waiting_until_sent.clear();
        } else if self.unsent.is_empty() {
            for caller in self.waiting_until_sent.drain(..) {
                let _ = caller.send(());
            }
        }
    }

    /// Writes as many unsent messages as the connection and the messages in flight allow.
    fn send_unsent(&mut self, connection: &mut Connection) -> Result<(), Error> {
        if *self.status.borrow() != Status::Connected {
            return Ok(());
        }
        while connection.has_room()
            && let Some(next) = self.unsent.front()
        {
            let message = &next.message;
            let must_go_alone = !self.gets_sequence_header(message)
                || !self.known_exchanges.contains(&message.exchange)
                || message.may_close_channel(&self.options.user);
            // Wait if this message, or the one in flight, must be the only one in flight.
            if (must_go_alone || self.last_was_alone) && !self.ledger.is_empty() {
                break;
            }
            let sequence = if self.gets_sequence_header(message) {
                Some(self.ledger.next_tag())
            } else {
                None
            };
            // The ticket stays in `unsent` if this fails.
            connection.publish(message, sequence)?;
            self.last_was_alone = must_go_alone;
            if let Some(ticket) = self.unsent.pop_front() {
                self.ledger.sent(ticket);
            }
        }
        Ok(())
    }

    /// Acts on one event from the broker. `resolved` is an empty buffer, and is left empty.
    fn handle_event(
        &mut self,
        event: BrokerEvent,
        connection: &mut Connection,
        resolved: &mut Vec<(Ticket, Resolution)>,
    ) -> Result<(), Error> {
        match event {
            BrokerEvent::Confirm(confirm) => {
                self.ledger.confirmed(confirm, resolved);
                // A message that went alone has been answered, so its exchange takes publishes.
                if self.last_was_alone
                    && self.known_exchanges.len() < MAX_KNOWN_EXCHANGES
                    && let Some((ticket, _)) = resolved.first()
                {
                    self.known_exchanges.insert(ticket.message.exchange.clone());
                }
                for (ticket, resolution) in resolved.drain(..) {
                    self.resolve(ticket, resolution);
                }
            }
            BrokerEvent::Returned { reply, sequence } => {
                let tag = self.tag_of_return(sequence)?;
                self.ledger.returned(tag, reply);
            }
            BrokerEvent::ChannelClosed(reply) => {
                let reason = format!(
                    "the broker closed the channel because of this message or another one in \
                     flight ({} {})",
                    reply.code, reply.text
                );
                self.end_channel(Some(reply), &reason);
                connection.reopen_channel()?;
            }
            BrokerEvent::Blocked(reason) => {
                self.status.send_replace(Status::Blocked(reason));
            }
            BrokerEvent::Unblocked => {
                self.status.send_replace(Status::Connected);
            }
        }
        Ok(())
    }

    fn gets_sequence_header(&self, message: &Message) -> bool {
        self.options.adds_sequence_header && message.verbatim.is_none()
    }

    /// Finds which message was returned: by its sequence header, or, if we added none, the last one
    /// sent. It fails if we added the header and the return lacks it.
    fn tag_of_return(&self, sequence: Option<u64>) -> Result<u64, Error> {
        if self.last_was_alone {
            return Ok(self.ledger.last_tag());
        }
        // A return without the header cannot be matched, and the ack that follows it would look
        // like a success. So no ack on this connection can be trusted any more.
        sequence.ok_or_else(|| {
            Error::Connection(
                "the broker returned a message without its sequence header, so the publisher \
                 cannot tell which message was returned"
                    .into(),
            )
        })
    }

    /// Resolves the messages in flight. `refusal` is the broker's reply if it closed the channel.
    fn end_channel(&mut self, refusal: Option<BrokerReply>, reason: &str) {
        // If the broker refused a message that went alone, that message is the cause. In any other
        // case a known exchange may have been deleted, so we forget them all.
        let is_cause_known = self.last_was_alone && refusal.is_some();
        if !is_cause_known {
            self.known_exchanges.clear();
        }
        for (ticket, resolution) in std::mem::take(&mut self.ledger).closed(refusal, reason) {
            self.resolve(ticket, resolution);
        }
    }

    /// Gives the ticket its outcome, unless a copy must first go to the fallback exchange.
    fn resolve(&mut self, ticket: Ticket, resolution: Resolution) {
        let Some(exchange) = &self.options.fallback_exchange else {
            return ticket.resolve(resolution);
        };
        if let Some(mut copy) = ticket.resolve_or_fall_back(resolution, exchange) {
            copy.deadline = Instant::now() + self.options.deadline;
            self.enqueue(copy);
        }
    }

    /// The earliest deadline of any message, or `None` if there is no message. All messages get the
    /// same time limit, so only the first in flight and the first unsent one are looked at.
    fn next_deadline(&self) -> Option<Instant> {
        let in_flight = self.ledger.oldest().map(|ticket| ticket.deadline);
        let unsent = self.unsent.front().map(|ticket| ticket.deadline);
        [in_flight, unsent].into_iter().flatten().min()
    }

    /// Gives up on each message whose deadline has passed. Returns whether one was in flight.
    fn expire_overdue(&mut self) -> bool {
        let now = Instant::now();
        let limit = self.options.deadline;
        let circumstance = match &*self.status.borrow() {
            Status::Blocked(reason) => {
                format!(", while the broker blocked the connection ({reason})")
            }
            Status::Reconnecting(reason) => format!(", while there was no connection ({reason})"),
            _ => String::new(),
        };
        // Only `Options::without_gaps` sets `max_outage`. With that option, the first deadline that
        // passes stops all sending, so that no message follows one that may be missing.
        let must_not_skip_messages = self.options.max_outage.is_some();
        if must_not_skip_messages && self.next_deadline().is_some_and(|deadline| deadline <= now) {
            self.stop_sending(format!(
                "the broker did not answer within {limit:?}{circumstance}"
            ));
        }

        let reason = format!("the deadline of {limit:?} passed{circumstance}");
        let is_overdue = |ticket: &Ticket| ticket.deadline <= now;
        let mut gave_up_in_flight = false;
        while self.ledger.oldest().is_some_and(is_overdue)
            && let Some((ticket, resolution)) = self.ledger.give_up_oldest(&reason)
        {
            gave_up_in_flight = true;
            self.resolve(ticket, resolution);
        }
        while self.unsent.front().is_some_and(is_overdue)
            && let Some(ticket) = self.unsent.pop_front()
        {
            ticket.resolve(Resolution::NotSent(reason.clone()));
        }
        gave_up_in_flight
    }

    /// Tries to connect until it succeeds. Returns `None` if the publisher is done before that.
    async fn reconnect(&mut self, mut error: Error) -> Option<Connection> {
        let mut pause = FIRST_RETRY_PAUSE;
        let mut outage_deadline = None;
        loop {
            self.status
                .send_replace(Status::Reconnecting(error.to_string()));
            let attempt = self.try_to_connect(pause, &error, &mut outage_deadline);
            match attempt.await? {
                Ok(connection) => return Some(connection),
                Err(new_error) => error = new_error,
            }
            pause = (pause * 2).min(LONGEST_RETRY_PAUSE);
        }
    }

    /// Makes one attempt after `pause`, and handles commands and deadlines meanwhile. Returns
    /// `None` if the publisher is done first.
    ///
    /// `outage_deadline` is when `Options::without_gaps` stops the sending. It outlasts an attempt.
    async fn try_to_connect(
        &mut self,
        pause: Duration,
        last_error: &Error,
        outage_deadline: &mut Option<Instant>,
    ) -> Option<Result<Connection, Error>> {
        let options = Arc::clone(&self.options);
        let mut attempt = pin!(async move {
            sleep(pause).await;
            Connection::open(&options).await
        });
        let mut commands = Vec::new();
        while !self.is_done() {
            self.notify_if_all_sent();
            let message_deadline = self.next_deadline();
            // An outage counts only while messages are waiting.
            if self.unsent.is_empty() {
                *outage_deadline = None;
            } else if let Some(max_outage) = self.options.max_outage {
                outage_deadline.get_or_insert_with(|| Instant::now() + max_outage);
            }
            tokio::select! {
                () = sleep_until_some(*outage_deadline) => self.stop_sending(format!(
                    "the connection was lost and could not be made again in time ({last_error})"
                )),
                _ = self.inbox.recv_many(&mut commands, COMMAND_BATCH), if !self.is_closing => {
                    self.handle_commands(&mut commands);
                }
                () = sleep_until_some(message_deadline) => {
                    self.expire_overdue();
                }
                opened = &mut attempt => return Some(opened),
            }
        }
        None
    }
}

/// Sleeps for ever if there is no deadline.
async fn sleep_until_some(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}
