//! The handle that applications hold.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::sync::{Semaphore, mpsc, oneshot, watch};
use tokio::time::Instant;

use crate::driver::{Driver, Order};
use crate::ticket::Ticket;
use crate::wire::Connection;
use crate::{Error, Failure, Message, Options, Outcome};

/// How long a full window waits for more than one free place.
const REFILL_WAIT: Duration = Duration::from_millis(20);

/// The state of the connection.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Status {
    /// Messages flow.
    Connected,
    /// The broker has stopped reading, for this reason, such as "low on memory". New messages wait.
    Blocked(String),
    /// The connection was lost or cannot be made, for this reason. New messages wait.
    Reconnecting(String),
    /// Every message has its outcome, and the connection is closed.
    Closed,
}

/// One connection with one channel. Clones share it; when the last is dropped it finishes its messages and closes.
///
/// Messages are sent in the order in which they are given.
#[derive(Clone, Debug)]
pub struct Publisher {
    orders: mpsc::UnboundedSender<Order>,
    window: Arc<Semaphore>,
    status: watch::Receiver<Status>,
    options: Arc<Options>,
    frame_size: usize,
}

/// The outcome of one message, when it comes. Dropping it does not take the message back.
#[derive(Debug)]
pub struct Receipt(oneshot::Receiver<Outcome>);

impl Future for Receipt {
    type Output = Outcome;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Outcome> {
        // A ticket answers even when it is dropped, so this is for one that was leaked.
        let lost = |_| {
            let reply_text = "the publisher's task has ended".into();
            Outcome::Unknown(Box::new(Failure {
                message: Message::default(),
                reply_code: None,
                reply_text,
                was_sent: true,
                fallback: None,
            }))
        };
        Pin::new(&mut self.0)
            .poll(context)
            .map(|outcome| outcome.unwrap_or_else(lost))
    }
}

impl Publisher {
    /// Connects, and starts the publisher's task on the current tokio runtime. Only this first connection can fail:
    /// later ones are tried again until they work.
    pub async fn connect(options: Options) -> Result<Self, Error> {
        if options
            .fallback_exchange
            .as_ref()
            .is_some_and(|exchange| exchange.len() > 255)
        {
            return Err(Error::Options(
                "the fallback exchange's name is longer than 255 bytes".into(),
            ));
        }
        let connection = Connection::open(&options).await?;
        let (options, frame_size) = (Arc::new(options), connection.frame_size());
        let ((orders, inbox), (announce, status)) =
            (mpsc::unbounded_channel(), watch::channel(Status::Connected));
        tokio::spawn(Driver::new(Arc::clone(&options), inbox, announce).run(connection));
        Ok(Self {
            orders,
            window: Arc::new(Semaphore::new(options.window)),
            status,
            options,
            frame_size,
        })
    }

    /// Publishes one message and waits for its outcome.
    pub async fn publish(&self, message: Message) -> Result<Outcome, Error> {
        Ok(self.send(message).await?.await)
    }

    /// Hands a message over, waiting only while the [window](Options::window) is full.
    ///
    /// If this future is dropped before it is ready, the message is not sent.
    pub async fn send(&self, message: Message) -> Result<Receipt, Error> {
        self.validate(&message)?;
        self.send_or_return(message)
            .await
            .map_err(|_| Error::Closed)
    }

    /// Gives a valid message back if the publisher has been closed.
    pub(crate) async fn send_or_return(&self, message: Message) -> Result<Receipt, Box<Message>> {
        if self.window.available_permits() == 0 {
            // Refilling place by place makes many small writes, each of which wakes the broker.
            let quarter = u32::try_from(self.options.window / 4).unwrap_or(u32::MAX);
            drop(tokio::time::timeout(REFILL_WAIT, self.window.acquire_many(quarter)).await);
        }
        let Ok(place) = Arc::clone(&self.window).acquire_owned().await else {
            return Err(message.into());
        };
        let (ticket, outcome) = Ticket::new(
            message,
            Instant::now() + self.options.deadline,
            self.options.handler.clone(),
            place,
        );
        if let Err(mpsc::error::SendError(Order::Publish(ticket))) =
            self.orders.send(Order::Publish(ticket))
        {
            ticket.settle(
                crate::ledger::Verdict::NotSent(Error::Closed.to_string()),
                None,
            );
        }
        Ok(Receipt(outcome))
    }

    pub(crate) fn validate(&self, message: &Message) -> Result<(), Error> {
        message.validate(self.frame_size)
    }

    /// Tells of a blocked or lost connection. A broker announces a block only after the first publish that it holds.
    pub fn status(&self) -> watch::Receiver<Status> {
        self.status.clone()
    }

    /// Waits until no message that was handed over is still waiting to be sent. False if the publisher has stopped
    /// sending, so that some may never be.
    #[doc(hidden)]
    pub async fn has_sent_all(&self) -> bool {
        let (tell, told) = oneshot::channel();
        self.orders.send(Order::TellWhenSent(tell)).is_ok() && told.await.is_ok()
    }

    /// Sends nothing more. What has not been sent ends as `Unknown`, with `was_sent` false and this reason.
    #[doc(hidden)]
    pub fn stop_sending(&self, why: &str) {
        let _ = self.orders.send(Order::StopSending(why.into()));
    }

    /// The same, and what is in flight ends as `Unknown` at once.
    #[doc(hidden)]
    pub fn stop_waiting(&self, why: &str) {
        let _ = self.orders.send(Order::StopWaiting(why.into()));
    }

    /// Takes no more messages, from any clone, waits until each has its outcome, and closes the connection.
    pub async fn close(mut self) {
        self.window.close();
        let _ = self.orders.send(Order::Close);
        let _ = self
            .status
            .wait_for(|status| *status == Status::Closed)
            .await;
    }
}
