//! The one task that owns the connection. It turns tickets into frames, and frames into verdicts.

use std::collections::{HashSet, VecDeque};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep, sleep_until};

use crate::ledger::{Ledger, Reply, Verdict};
use crate::ticket::Ticket;
use crate::wire::{Connection, Event};
use crate::{Error, Options, Status};

const FIRST_RETRY: Duration = Duration::from_millis(100);
const SLOWEST_RETRY: Duration = Duration::from_secs(5);
const MOST_PROVEN: usize = 10_000;

#[allow(clippy::large_enum_variant, reason = "nearly every order is a ticket")]
pub(crate) enum Order {
    Publish(Ticket),
    /// The sender is dropped instead if sending has stopped.
    TellWhenSent(oneshot::Sender<()>),
    StopSending(String),
    StopWaiting(String),
    Close,
}

pub(crate) struct Driver {
    options: Arc<Options>,
    inbox: mpsc::UnboundedReceiver<Order>,
    is_closing: bool,
    status: watch::Sender<Status>,
    waiting: VecDeque<Ticket>,
    ledger: Ledger<Ticket>,
    /// The exchanges that have taken a publish on this connection. The first message to any other goes alone, so
    /// that if it closes the channel it is known to be the cause, and no other message is left unknown.
    proven: HashSet<String>,
    /// The message in flight has to stay alone.
    is_alone: bool,
    /// Why nothing more is sent.
    stopped: Option<String>,
    /// Those who wait for `waiting` to be empty.
    to_tell: Vec<oneshot::Sender<()>>,
}

impl Driver {
    pub(crate) fn new(
        options: Arc<Options>,
        inbox: mpsc::UnboundedReceiver<Order>,
        status: watch::Sender<Status>,
    ) -> Self {
        Self {
            options,
            inbox,
            is_closing: false,
            status,
            waiting: VecDeque::new(),
            ledger: Ledger::default(),
            proven: HashSet::new(),
            is_alone: false,
            stopped: None,
            to_tell: Vec::new(),
        }
    }

    pub(crate) async fn run(mut self, first: Connection) {
        let mut next = Some(first);
        while let Some(mut connection) = next {
            self.status.send_replace(Status::Connected);
            let Err(error) = self.serve(&mut connection).await else {
                let is_blocked = matches!(*self.status.borrow(), Status::Blocked(_));
                // A blocked broker would never answer.
                if !is_blocked {
                    connection.close().await;
                }
                break;
            };
            drop(connection);
            self.channel_gone(None, &format!("the connection was lost ({error})"));
            next = self.reconnect(error).await;
        }
        self.status.send_replace(Status::Closed);
    }

    fn is_done(&self) -> bool {
        self.is_closing && self.waiting.is_empty() && self.ledger.is_empty()
    }

    /// Returns when the publisher is done, or with why the connection can no longer be used.
    async fn serve(&mut self, connection: &mut Connection) -> Result<(), Error> {
        let (mut orders, mut settled) = (Vec::new(), Vec::new());
        let mut timer = pin!(sleep_until(Instant::now()));
        while !self.is_done() {
            self.write_waiting(connection)?;
            self.tell_if_all_sent();
            let deadline = self.next_deadline();
            // The timer may fire early, but never late. Setting it for every message would cost more than the message.
            if let Some(deadline) =
                deadline.filter(|deadline| timer.is_elapsed() || *deadline < timer.deadline())
            {
                timer.as_mut().reset(deadline);
            }
            tokio::select! {
                taken = self.inbox.recv_many(&mut orders, 256), if !self.is_closing => self.take(&mut orders, taken),
                moved = connection.exchange_bytes() => {
                    moved?;
                    while let Some(event) = connection.next_event()? {
                        self.handle(event, connection, &mut settled)?;
                        settled.drain(..).for_each(|(ticket, verdict)| self.settle(ticket, verdict));
                    }
                }
                () = &mut timer, if deadline.is_some() => {
                    // Without a stamp, the late return of one message would be taken for the next one's.
                    if self.expire() && !self.options.stamps {
                        return Err(Error::Connection("it was dropped after a message went unanswered".into()));
                    }
                }
            }
        }
        Ok(())
    }

    fn take(&mut self, orders: &mut Vec<Order>, taken: usize) {
        self.is_closing |= taken == 0;
        for order in orders.drain(..) {
            match order {
                Order::Publish(ticket) => self.enqueue(ticket),
                Order::TellWhenSent(tell) => self.to_tell.push(tell),
                Order::StopSending(why) => self.stop_sending(why),
                Order::StopWaiting(why) => {
                    self.stop_sending(why.clone());
                    while let Some((ticket, verdict)) = self.ledger.give_up_oldest(why.clone()) {
                        self.settle(ticket, verdict);
                    }
                }
                // What is already in the inbox still comes out of it.
                Order::Close => self.inbox.close(),
            }
        }
    }

    fn enqueue(&mut self, ticket: Ticket) {
        match &self.stopped {
            None => self.waiting.push_back(ticket),
            Some(why) => drop(ticket.settle(Verdict::Stopped(why.clone()), None)),
        }
    }

    fn stop_sending(&mut self, why: String) {
        self.stopped.get_or_insert(why);
        for ticket in std::mem::take(&mut self.waiting) {
            self.enqueue(ticket);
        }
    }

    fn tell_if_all_sent(&mut self) {
        if self.stopped.is_some() {
            self.to_tell.clear();
        } else if self.waiting.is_empty() {
            for tell in self.to_tell.drain(..) {
                let _ = tell.send(());
            }
        }
    }

    fn write_waiting(&mut self, connection: &mut Connection) -> Result<(), Error> {
        if *self.status.borrow() != Status::Connected {
            return Ok(());
        }
        while let Some(next) = self.waiting.front().filter(|_| connection.has_room()) {
            let message = &next.message;
            let goes_alone = !self.options.stamps
                || !self.proven.contains(&message.exchange)
                || message.is_risky(&self.options.user);
            if (goes_alone || self.is_alone) && !self.ledger.is_empty() {
                break;
            }
            connection.publish(message, self.options.stamps.then(|| self.ledger.next_tag()))?;
            self.is_alone = goes_alone;
            self.waiting
                .pop_front()
                .into_iter()
                .for_each(|ticket| self.ledger.sent(ticket));
        }
        Ok(())
    }

    fn handle(
        &mut self,
        event: Event,
        connection: &mut Connection,
        settled: &mut Vec<(Ticket, Verdict)>,
    ) -> Result<(), Error> {
        match event {
            Event::Confirm(confirm, tag, multiple) => {
                self.ledger.confirmed(confirm, tag, multiple, settled);
                if let Some((ticket, _)) = settled
                    .first()
                    .filter(|_| self.is_alone && self.proven.len() < MOST_PROVEN)
                {
                    self.proven.insert(ticket.message.exchange.clone());
                }
            }
            Event::Returned(reply, stamp) => {
                let tag = if self.options.stamps {
                    stamp
                } else {
                    Some(self.ledger.next_tag() - 1)
                };
                // Its ack would pass for a success, so nothing in flight can be trusted any longer.
                self.ledger.returned(
                    tag.ok_or_else(|| {
                        Error::Connection("a returned message has lost its sequence header".into())
                    })?,
                    reply,
                );
            }
            Event::ChannelClosed(reply) => {
                let why = format!(
                    "the broker closed the channel for this or another message in flight ({} {})",
                    reply.0, reply.1
                );
                self.channel_gone(Some(reply), &why);
                connection.reopen_channel()?;
            }
            Event::Blocked(reason) => drop(self.status.send_replace(Status::Blocked(reason))),
            Event::Unblocked => drop(self.status.send_replace(Status::Connected)),
        }
        Ok(())
    }

    fn channel_gone(&mut self, refusal: Option<Reply>, why: &str) {
        // Unless one message went alone and is to blame, an exchange that was proven may have gone.
        if !self.is_alone || refusal.is_none() {
            self.proven.clear();
        }
        for (ticket, verdict) in std::mem::take(&mut self.ledger).closed(refusal, why) {
            self.settle(ticket, verdict);
        }
    }

    fn settle(&mut self, ticket: Ticket, verdict: Verdict) {
        if let Some(mut copy) = ticket.settle(verdict, self.options.fallback_exchange.as_deref()) {
            copy.deadline = Instant::now() + self.options.deadline;
            self.enqueue(copy);
        }
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.ledger
            .oldest()
            .into_iter()
            .chain(self.waiting.front())
            .map(|ticket| ticket.deadline)
            .min()
    }

    /// Gives up on what is overdue, and says whether any of it was in flight.
    fn expire(&mut self) -> bool {
        let (now, mut was_in_flight) = (Instant::now(), false);
        let cause = match &*self.status.borrow() {
            Status::Blocked(reason) => {
                format!(", while the broker blocked the connection ({reason})")
            }
            Status::Reconnecting(reason) => format!(", while there was no connection ({reason})"),
            _ => String::new(),
        };
        let why = format!("the deadline of {:?} passed{cause}", self.options.deadline);
        if self.options.patience.is_some()
            && self.next_deadline().is_some_and(|deadline| deadline <= now)
        {
            self.stop_sending(format!(
                "the broker did not answer within {:?}{cause}",
                self.options.deadline
            ));
        }
        while self
            .ledger
            .oldest()
            .is_some_and(|ticket| ticket.deadline <= now)
        {
            was_in_flight = true;
            self.ledger
                .give_up_oldest(why.clone())
                .into_iter()
                .for_each(|(ticket, verdict)| self.settle(ticket, verdict));
        }
        while self
            .waiting
            .front()
            .is_some_and(|ticket| ticket.deadline <= now)
        {
            self.waiting
                .pop_front()
                .into_iter()
                .for_each(|ticket| self.settle(ticket, Verdict::NotSent(why.clone())));
        }
        was_in_flight
    }

    /// Tries until it works, or until there is nothing left to publish and nobody to ask for more.
    async fn reconnect(&mut self, mut error: Error) -> Option<Connection> {
        let (mut pause, mut orders) = (FIRST_RETRY, Vec::new());
        let mut out_of_patience = None;
        loop {
            self.status
                .send_replace(Status::Reconnecting(error.to_string()));
            let options = Arc::clone(&self.options);
            let mut attempt = pin!(async move {
                sleep(pause).await;
                Connection::open(&options).await
            });
            error = loop {
                if self.is_done() {
                    return None;
                }
                self.tell_if_all_sent();
                let deadline = self.next_deadline();
                if self.waiting.is_empty() {
                    out_of_patience = None;
                } else if out_of_patience.is_none() {
                    out_of_patience = self
                        .options
                        .patience
                        .map(|patience| Instant::now() + patience);
                }
                tokio::select! {
                    () = sleep_until(out_of_patience.unwrap_or_else(Instant::now)), if out_of_patience.is_some() => {
                        self.stop_sending(format!("the connection was lost and cannot be made again ({error})"));
                    }
                    taken = self.inbox.recv_many(&mut orders, 256), if !self.is_closing => self.take(&mut orders, taken),
                    () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => { self.expire(); }
                    opened = &mut attempt => match opened {
                        Ok(connection) => return Some(connection),
                        Err(error) => break error,
                    },
                }
            };
            pause = (pause * 2).min(SLOWEST_RETRY);
        }
    }
}
