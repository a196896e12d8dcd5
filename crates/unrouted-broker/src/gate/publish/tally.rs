//! Counts the outcomes of a publish's messages, and sums them up for the journal.

use std::collections::BTreeMap;

use unrouted_core::phrase::{count, list};
use unrouted_publisher::Outcome;

use crate::journal::outcome::WriteOutcome;

/// The messages that the broker did not confirm.
#[derive(Clone, Default)]
pub(super) struct Unconfirmed {
    by_outcome: BTreeMap<WriteOutcome, usize>,
    /// Messages of a batch that never left the publisher. They have no outcome.
    unsent: usize,
    /// The broker's text when it first closed the channel.
    first_channel_error: Option<String>,
}

impl Unconfirmed {
    pub(super) fn add(&mut self, outcome: &Outcome) {
        *self.by_outcome.entry(outcome.into()).or_default() += 1;
        if let Outcome::ChannelError(failure) = outcome
            && self.first_channel_error.is_none()
        {
            self.first_channel_error = Some(failure.reply_text.clone());
        }
    }

    pub(super) fn add_unsent(&mut self) {
        self.unsent += 1;
    }
}

/// What happened to all of the messages of a publish that has ended.
pub(super) struct PublishTally {
    /// How many messages had each outcome. An outcome that no message had is left out.
    by_outcome: BTreeMap<WriteOutcome, usize>,
    first_channel_error: String,
    /// Why the publish stopped early, if it did.
    stopped_because: Option<String>,
}

impl PublishTally {
    /// `handed_over` counts the messages that a publisher took, and `withheld` those that were
    /// kept back because their exchange is internal.
    pub(super) fn new(
        unconfirmed: Unconfirmed,
        handed_over: usize,
        withheld: usize,
        mut stopped_because: Option<String>,
    ) -> Self {
        let Unconfirmed {
            mut by_outcome,
            unsent,
            first_channel_error,
        } = unconfirmed;
        let confirmed = handed_over - unsent - by_outcome.values().sum::<usize>();
        by_outcome.insert(WriteOutcome::Confirmed, confirmed);
        by_outcome.insert(WriteOutcome::Refused, withheld);
        by_outcome.retain(|_, messages| *messages > 0);
        if unsent > 0 && stopped_because.is_none() {
            stopped_because = Some(format!("{} could not be sent", count(unsent, "message")));
        }
        Self {
            by_outcome,
            first_channel_error: first_channel_error.unwrap_or_default(),
            stopped_because,
        }
    }

    /// The one outcome that the journal records for the whole publish. It is `Failed` if no message
    /// has an outcome, and `Mixed` if the outcomes differ or the publish stopped early.
    pub(super) fn outcome(&self) -> WriteOutcome {
        let outcomes: Vec<WriteOutcome> = self.by_outcome.keys().copied().collect();
        match outcomes[..] {
            [] => WriteOutcome::Failed,
            [only] if self.stopped_because.is_none() => only,
            _ => WriteOutcome::Mixed,
        }
    }

    /// Such as "2 confirmed and 1 returned (taken by no queue)".
    pub(super) fn summary(&self) -> String {
        let mut parts = Vec::new();
        for (outcome, messages) in &self.by_outcome {
            parts.push(format!("{messages} {}", self.describe(*outcome)));
        }
        let counts = if parts.is_empty() {
            "nothing was sent".to_owned()
        } else {
            list(parts)
        };
        match &self.stopped_because {
            Some(why) => format!("stopped early ({why}); {counts}"),
            None => counts,
        }
    }

    fn describe(&self, outcome: WriteOutcome) -> String {
        match outcome {
            WriteOutcome::Returned => "returned (taken by no queue)".into(),
            WriteOutcome::Refused => "not sent (the exchange is internal)".into(),
            WriteOutcome::ChannelError => {
                format!("refused by the broker ({})", self.first_channel_error)
            }
            other => other.id().into(),
        }
    }
}
