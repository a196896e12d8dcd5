//! Publishes one batch of messages at a time.

use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::error::Error;
use crate::message::Message;
use crate::outcome::{Failure, Outcome};
use crate::publisher::Publisher;

const MAX_BATCH_SIZE: usize = 1 << 24;

/// Collects messages into batches. [`Publisher::batches`] makes one.
#[derive(Debug)]
pub struct Batches {
    publisher: Publisher,
    messages: mpsc::Sender<Message>,
    task: JoinHandle<()>,
}

impl Publisher {
    /// Publishes in batches. A batch is sent when it has `size` messages, or `linger` after its
    /// first message, whichever comes first.
    ///
    /// `on_batch` gets the outcomes of a batch in the order of its messages. The next batch is sent
    /// after that.
    pub fn batches(
        &self,
        size: usize,
        linger: Duration,
        mut on_batch: impl FnMut(Vec<Outcome>) + Send + 'static,
    ) -> Batches {
        let size = size.clamp(1, MAX_BATCH_SIZE);
        let (messages, mut inbox) = mpsc::channel(size);
        let publisher = self.clone();
        let task = tokio::spawn(async move {
            while let Some(first) = inbox.recv().await {
                let mut batch = vec![first];
                // When the time is up, the batch is sent as it is.
                let _ = tokio::time::timeout(linger, fill(&mut batch, size, &mut inbox)).await;
                on_batch(publisher.publish_all(batch).await);
            }
        });
        Batches {
            publisher: self.clone(),
            messages,
            task,
        }
    }

    async fn publish_all(&self, batch: Vec<Message>) -> Vec<Outcome> {
        let mut receipts = Vec::with_capacity(batch.len());
        for message in batch {
            receipts.push(self.send_valid(message).await);
        }
        let mut outcomes = Vec::with_capacity(receipts.len());
        for receipt in receipts {
            let outcome = match receipt {
                Ok(receipt) => receipt.await,
                Err(message) => not_sent(*message),
            };
            outcomes.push(outcome);
        }
        outcomes
    }
}

/// Adds messages to the batch until it has `size` of them, or the inbox is closed.
async fn fill(batch: &mut Vec<Message>, size: usize, inbox: &mut mpsc::Receiver<Message>) {
    while batch.len() < size {
        let room = size - batch.len();
        if inbox.recv_many(batch, room).await == 0 {
            break;
        }
    }
}

/// The outcome of a message that was still waiting for its batch when the publisher was closed.
fn not_sent(message: Message) -> Outcome {
    Outcome::Unknown(Box::new(Failure {
        message,
        reply_code: None,
        reply_text: format!("it was not sent: {}", Error::Closed),
        was_sent: false,
        fallback: None,
    }))
}

impl Batches {
    /// Adds a message. The call waits if the next batch is full while the previous one is in
    /// flight.
    pub async fn push(&self, message: Message) -> Result<(), Error> {
        self.publisher.validate(&message)?;
        self.messages.send(message).await.map_err(|_| Error::Closed)
    }

    /// Publishes the remaining messages, and waits until `on_batch` has had their outcomes.
    pub async fn finish(self) {
        drop(self.messages);
        let _ = self.task.await;
    }
}
