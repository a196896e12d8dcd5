//! The handle through which an application publishes.
//!
//! The handle gives each message, as a `Ticket`, to the *driver*: the task that owns the
//! connection. The *window* limits how many messages may be without an outcome.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::sync::mpsc::error::SendError;
use tokio::sync::{Semaphore, mpsc, oneshot, watch};
use tokio::time::Instant;

use crate::driver::{Driver, DriverCommand};
use crate::error::Error;
use crate::ledger::Resolution;
use crate::message::{MAX_SHORT_STRING, Message};
use crate::options::Options;
use crate::outcome::{Failure, Outcome};
use crate::status::Status;
use crate::ticket::{TASK_ENDED, Ticket};
use crate::wire::Connection;

/// When the window is full, a sender waits up to this long for a quarter of it to become free.
const REFILL_WAIT: Duration = Duration::from_millis(20);

/// One connection with one channel. Messages are sent in the order in which they are given.
///
/// Clones share the connection. When the last clone is dropped, the publisher finishes its
/// messages and closes.
#[derive(Clone, Debug)]
pub struct Publisher {
    commands: mpsc::UnboundedSender<DriverCommand>,
    /// Each message holds one permit until it has its outcome.
    window: Arc<Semaphore>,
    status: watch::Receiver<Status>,
    options: Arc<Options>,
    frame_size: usize,
}

/// A future for the outcome of one message. The message is sent even if this is dropped.
#[derive(Debug)]
pub struct Receipt(oneshot::Receiver<Outcome>);

impl Future for Receipt {
    type Output = Outcome;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Outcome> {
        let outcome = match ready!(Pin::new(&mut self.0).poll(context)) {
            Ok(outcome) => outcome,
            // A ticket gives an outcome even when it is dropped, so the channel should never close
            // without one.
            Err(_) => Outcome::Unknown(Box::new(Failure {
                message: Message::default(),
                reply_code: None,
                reply_text: TASK_ENDED.into(),
                was_sent: true,
                fallback: None,
            })),
        };
        Poll::Ready(outcome)
    }
}

impl Publisher {
    /// Connects, and starts the publisher's task on the current tokio runtime.
    ///
    /// Only this first connection can fail. If it is lost later, the publisher keeps trying to
    /// connect again.
    pub async fn connect(options: Options) -> Result<Self, Error> {
        if let Some(exchange) = &options.fallback_exchange
            && exchange.len() > MAX_SHORT_STRING
        {
            return Err(Error::Options(format!(
                "the fallback exchange's name is longer than {MAX_SHORT_STRING} bytes. Use a \
                 shorter name"
            )));
        }
        let connection = Connection::open(&options).await?;
        let frame_size = connection.frame_size();
        let options = Arc::new(options);
        let (commands, inbox) = mpsc::unbounded_channel();
        let (status_sender, status) = watch::channel(Status::Connected);
        let driver = Driver::new(Arc::clone(&options), inbox, status_sender);
        tokio::spawn(driver.run(connection));
        Ok(Self {
            commands,
            window: Arc::new(Semaphore::new(options.window)),
            status,
            options,
            frame_size,
        })
    }

    /// Publishes one message and waits for its outcome.
    pub async fn publish(&self, message: Message) -> Result<Outcome, Error> {
        let receipt = self.send(message).await?;
        Ok(receipt.await)
    }

    /// Gives a message to the publisher. This waits only while the [window](Options::window) is
    /// full.
    ///
    /// If this future is dropped before it is ready, the message is not sent.
    pub async fn send(&self, message: Message) -> Result<Receipt, Error> {
        self.validate(&message)?;
        self.send_valid(message).await.map_err(|_| Error::Closed)
    }

    /// Sends a message that has been validated. Gives it back if the publisher has been closed.
    pub(crate) async fn send_valid(&self, message: Message) -> Result<Receipt, Box<Message>> {
        if self.window.available_permits() == 0 {
            // Wait for a quarter of the window, and release it again. Refilling one place at a time
            // would make many small writes, and each wakes the broker.
            let quarter = u32::try_from(self.options.window / 4).unwrap_or(u32::MAX);
            drop(tokio::time::timeout(REFILL_WAIT, self.window.acquire_many(quarter)).await);
        }
        // This takes the message's own place. It fails only after `close` has closed the window.
        let Ok(place) = Arc::clone(&self.window).acquire_owned().await else {
            return Err(message.into());
        };
        let deadline = Instant::now() + self.options.deadline;
        let on_failure = self.options.on_failure.clone();
        let (ticket, outcome) = Ticket::new(message, deadline, on_failure, place);
        // If the driver has ended, the ticket comes back, and its receipt says that it was not
        // sent.
        let sent = self.commands.send(DriverCommand::Publish(ticket));
        if let Err(SendError(DriverCommand::Publish(ticket))) = sent {
            ticket.resolve(Resolution::NotSent(Error::Closed.to_string()));
        }
        Ok(Receipt(outcome))
    }

    pub(crate) fn validate(&self, message: &Message) -> Result<(), Error> {
        message.validate(self.frame_size)
    }

    /// Reports when the connection is blocked or lost. A broker announces that it blocks a
    /// connection only after a message has been published on it.
    pub fn status(&self) -> watch::Receiver<Status> {
        self.status.clone()
    }

    /// Waits until every message that was given to the publisher has been sent. Returns false if
    /// the publisher has stopped sending, so that some may never be sent.
    #[doc(hidden)]
    pub async fn has_sent_all(&self) -> bool {
        let (sender, all_sent) = oneshot::channel();
        let asked = self.commands.send(DriverCommand::TellWhenSent(sender));
        asked.is_ok() && all_sent.await.is_ok()
    }

    /// Sends nothing more. Each unsent message gets the outcome `Unknown`, with `why` as its text
    /// and with `was_sent` false.
    #[doc(hidden)]
    pub fn stop_sending(&self, why: &str) {
        let _ = self.commands.send(DriverCommand::StopSending(why.into()));
    }

    /// Like [`Self::stop_sending`], and each message in flight also gets `Unknown` at once.
    #[doc(hidden)]
    pub fn stop_waiting(&self, why: &str) {
        let _ = self.commands.send(DriverCommand::StopWaiting(why.into()));
    }

    /// Stops accepting messages, also from clones. Then waits until every message has its outcome,
    /// and closes the connection.
    pub async fn close(mut self) {
        self.window.close();
        // Both calls fail only if the driver has already ended.
        let _ = self.commands.send(DriverCommand::Close);
        let is_closed = |status: &Status| *status == Status::Closed;
        let _ = self.status.wait_for(is_closed).await;
    }
}
