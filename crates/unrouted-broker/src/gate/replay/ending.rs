//! Ends a replay: gives back the messages that stay, and counts what is left.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use unrouted_core::phrase::{count, named};
use unrouted_publisher::Error as WireError;

use super::run::ReplayRun;
use super::sending::Sending;

const PAUSE_FOR_RETURNS: Duration = Duration::from_millis(10);
/// Messages that expire as they return, or go to other consumers, never show in the depth.
const PATIENCE_FOR_RETURNS: Duration = Duration::from_secs(2);

impl ReplayRun<'_> {
    /// Returns how many messages are ready afterwards.
    ///
    /// A quorum queue takes a channel's messages back a moment after the channel has closed. The
    /// next channel must wait for that, or its messages could get ahead of them.
    async fn close_consumers_in_order(&mut self) -> Result<u64, WireError> {
        let gate = self.gate;
        let mut state = gate.with_timeout(self.intake.queue_state()).await?;
        let mut may_wait = true;
        for (position, held) in self.intake.held_by_consumer().into_iter().enumerate() {
            let closing = self.intake.close_consumer(position);
            gate.with_timeout(closing).await?;
            let awaited = state.ready + held;
            let closed_at = Instant::now();
            loop {
                state = gate.with_timeout(self.intake.queue_state()).await?;
                may_wait &= closed_at.elapsed() < PATIENCE_FOR_RETURNS;
                if state.ready >= awaited || !may_wait {
                    break;
                }
                sleep(PAUSE_FOR_RETURNS).await;
            }
        }
        Ok(state.ready)
    }

    pub(super) async fn give_back(&mut self) -> Result<(), WireError> {
        let ready = self.close_consumers_in_order().await?;
        let has_ended_early = self.is_halted() || self.has_enough();
        let originals = if has_ended_early {
            self.at_start
        } else {
            self.seen
        };
        self.report.left = originals - self.report.replayed;
        self.report.missed = self.at_start - originals;
        if self.has_enough() && self.seen < self.at_start {
            self.report.notes.push(format!(
                "as many messages were found as were asked for, so the last {} not examined",
                match self.at_start - self.seen {
                    1 => "message was".to_owned(),
                    more => format!("{} were", count(more as usize, "message")),
                }
            ));
        }
        if ready > self.report.left && self.has_seen_priority && !has_ended_early {
            self.halt(format!(
                "{} came after the start, and those with a higher priority may have been taken in \
                 place of older ones. Run the command again for the rest",
                count((ready - self.report.left) as usize, "message")
            ));
            self.report.left = ready;
        } else if ready > self.report.left {
            self.report.notes.push(format!(
                "the queue now also holds {} that came after the start. If replayed messages have \
                 come back, the next plan shows that",
                count((ready - self.report.left) as usize, "message")
            ));
        }
        Ok(())
    }

    /// The broker takes back every message for which it has no ack.
    pub(super) fn lose_source(&mut self, error: &WireError) {
        let why = format!("reading from the queue failed: {error}");
        self.lose_outlet(&why);
        let waiting = std::mem::take(&mut self.backlog).into_iter();
        let unsent = waiting.map(|waiting| waiting.taken);
        for taken in unsent.chain(std::mem::take(&mut self.to_renew)) {
            self.rescue(taken);
        }
        self.report.in_doubt += self.intake.unsure_acks as u64;
        self.report.left = self.at_start - self.report.replayed;
    }

    pub(super) async fn close_outlet(&mut self) {
        let Sending {
            outlet,
            own_exchanges,
            ..
        } = &mut self.sending;
        if let Some(mut outlet) = outlet.take() {
            if self.options.apply {
                // What could not be deleted is named below.
                let _ = self
                    .gate
                    .with_timeout(own_exchanges.delete_all(&mut outlet))
                    .await;
            }
            outlet.close().await;
        }
        if self.options.apply && !own_exchanges.undeleted().is_empty() {
            self.report.notes.push(format!(
                "the temporary {} could not be deleted. The next replay of this queue tries again",
                named("exchange", own_exchanges.undeleted())
            ));
        }
    }
}
