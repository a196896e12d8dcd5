//! Publishing a batch at a time.

use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::{Error, Failure, Message, Outcome, Publisher};

/// Collects messages into batches. Made by [`Publisher::batches`].
#[derive(Debug)]
pub struct Batches {
    publisher: Publisher,
    messages: mpsc::Sender<Message>,
    task: JoinHandle<()>,
}

impl Publisher {
    /// Publishes in batches: every `size` messages, or `linger` after the first of a batch, whichever comes first.
    /// `on_batch` gets a batch's outcomes in the order of its messages, and then the next batch goes out.
    pub fn batches(
        &self,
        size: usize,
        linger: Duration,
        mut on_batch: impl FnMut(Vec<Outcome>) + Send + 'static,
    ) -> Batches {
        let size = size.clamp(1, 1 << 24);
        let ((messages, mut inbox), publisher) = (mpsc::channel(size), self.clone());
        let task = tokio::spawn(async move {
            while let Some(first) = inbox.recv().await {
                let mut batch = vec![first];
                let fill = async {
                    while let room @ 1.. = size - batch.len() {
                        if inbox.recv_many(&mut batch, room).await == 0 {
                            break;
                        }
                    }
                };
                let _ = tokio::time::timeout(linger, fill).await;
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
            receipts.push(self.send_or_return(message).await);
        }
        let mut outcomes = Vec::with_capacity(receipts.len());
        for receipt in receipts {
            outcomes.push(match receipt {
                Ok(receipt) => receipt.await,
                Err(message) => {
                    let reply_text = format!("it was not sent: {}", Error::Closed);
                    Outcome::Unknown(Box::new(Failure {
                        message: *message,
                        reply_code: None,
                        reply_text,
                        was_sent: false,
                        fallback: None,
                    }))
                }
            });
        }
        outcomes
    }
}

impl Batches {
    /// Adds a message, waiting while the next batch is full and the one before it is still out.
    pub async fn push(&self, message: Message) -> Result<(), Error> {
        self.publisher.validate(&message)?;
        self.messages.send(message).await.map_err(|_| Error::Closed)
    }

    /// Publishes what is left, and waits until its outcomes have been handed over.
    pub async fn finish(self) {
        drop(self.messages);
        let _ = self.task.await;
    }
}
