//! Listens to the firehose for a limited time, to find the messages that reach no queue.
//!
//! That is a *sample*. The *firehose* is RabbitMQ's tracing: while it is on, a node sends a copy of
//! each publish, with the queues that it was routed to.
//!
//! Bodies are never kept. A `#` binding on the exchange cannot do this job: it would route the
//! messages that are being dropped, and so hide them.

mod tally;

use std::time::Duration;

use tokio::time::{Instant, timeout_at};
use unrouted_core::Name;
use unrouted_core::phrase::count;

use super::firehose::Firehose;
use super::{Gate, GateError, Intent};
use crate::error::Error;
use crate::journal::action::Action;
use crate::journal::outcome::WriteOutcome;
use tally::SampleTally;
pub use tally::{Sampled, Stray};

/// A sample ends when it reaches either of these limits.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    pub duration: Duration,
    /// Counts all messages, routed or not.
    pub messages: u64,
}

impl Gate {
    /// Samples the publishes to `exchanges`, or to all exchanges if it is empty, on the node that
    /// the API leads to. If `stop` becomes ready, the sample ends early with what it has seen.
    pub async fn sample(
        &mut self,
        vhost: &Name,
        exchanges: &[&Name],
        bounds: Bounds,
        stop: impl Future<Output = ()>,
    ) -> Result<Sampled, GateError> {
        let result = self.try_sample(vhost, exchanges, bounds, stop).await;
        self.record_early_failure(result)
    }

    /// Asks the guards, listens with tracing on, and puts tracing back whatever the result. Last,
    /// it judges the messages to the default exchange by which queues existed.
    async fn try_sample(
        &mut self,
        vhost: &Name,
        exchanges: &[&Name],
        bounds: Bounds,
        stop: impl Future<Output = ()>,
    ) -> Result<Sampled, GateError> {
        let description = "sample the firehose";
        let intent = Intent::new(Action::Sample, Some(vhost), description);
        self.admit(&intent).await?;
        let mut firehose = self.reserve_firehose(&intent, vhost).await?;

        let mut tally = SampleTally::new(firehose.node().clone());
        let listening = self.listen(&mut firehose, vhost, exchanges, bounds, &mut tally);
        let listened = tokio::select! {
            listened = listening => listened,
            () = stop => Ok(()),
        };
        let seen = count(tally.seen() as usize, "message");
        let (outcome, result) = match &listened {
            Ok(()) => (
                WriteOutcome::Applied,
                format!("{seen} seen; sampling changes no route"),
            ),
            Err(error) => (WriteOutcome::Failed, format!("failed: {error}")),
        };
        self.end_tracing(firehose, outcome, &format!("{description}: {result}"))
            .await?;
        listened?;

        if tally.has_messages_to_named_queues() {
            let queues_after = self.queue_names(vhost).await?;
            tally.judge_messages_to_named_queues(&queues_after);
        }
        Ok(tally.finish())
    }

    async fn listen(
        &self,
        firehose: &mut Firehose,
        vhost: &Name,
        exchanges: &[&Name],
        bounds: Bounds,
        tally: &mut SampleTally,
    ) -> Result<(), Error> {
        let includes_default_exchange =
            exchanges.is_empty() || exchanges.iter().any(|exchange| exchange.is_empty());
        // For the default exchange, the firehose lists the queue that the key names even if there
        // is no such queue. So we list the queues ourselves, before and after the sample.
        if includes_default_exchange {
            tally.queues_before = self.queue_names(vhost).await?;
        }
        self.start_tracing(firehose, exchanges).await?;
        let deadline = Instant::now() + bounds.duration;
        while tally.seen() < bounds.messages {
            let Ok(traced) = timeout_at(deadline, firehose.next()).await else {
                break;
            };
            tally.add(traced?);
        }
        Ok(())
    }
}
