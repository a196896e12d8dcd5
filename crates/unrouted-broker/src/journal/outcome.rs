//! How a write ended.

use unrouted_publisher::Outcome;

/// How a write ended. The journal stores its [id](Self::id).
///
/// Outcomes sort by their ids, and summaries list them in that order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum WriteOutcome {
    /// The write was made, and nothing contradicts that.
    Applied,
    /// The broker refused every message of a publish.
    ChannelError,
    /// The broker accepted every message of a publish, and returned none.
    Confirmed,
    Failed,
    /// The write's process died, and a later run took over its work.
    Interrupted,
    /// The messages of a batch had different outcomes, or the batch stopped early.
    Mixed,
    /// The broker nacked every message of a publish.
    Nacked,
    /// A guard or a rule did not allow the write. Nothing was changed.
    Refused,
    /// The broker returned every message of a publish.
    Returned,
    /// The write is running, or its process died.
    Started,
    /// The broker did not answer, so it may or may not have acted.
    Unknown,
    /// The broker accepted a change, but its effect could not be checked.
    Unverified,
}

impl WriteOutcome {
    pub const ALL: &[Self] = &[
        Self::Applied,
        Self::ChannelError,
        Self::Confirmed,
        Self::Failed,
        Self::Interrupted,
        Self::Mixed,
        Self::Nacked,
        Self::Refused,
        Self::Returned,
        Self::Started,
        Self::Unknown,
        Self::Unverified,
    ];

    /// The outcome as the journal and JSON have it.
    pub fn id(self) -> &'static str {
        match self {
            Self::Applied => "applied",
            Self::ChannelError => "channel-error",
            Self::Confirmed => "confirmed",
            Self::Failed => "failed",
            Self::Interrupted => "interrupted",
            Self::Mixed => "mixed",
            Self::Nacked => "nacked",
            Self::Refused => "refused",
            Self::Returned => "returned",
            Self::Started => "started",
            Self::Unknown => "unknown",
            Self::Unverified => "unverified",
        }
    }

    /// `None` for an id that this release does not know.
    pub fn from_id(id: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|outcome| outcome.id() == id)
    }
}

/// The outcome of publishing one message.
impl From<&Outcome> for WriteOutcome {
    fn from(outcome: &Outcome) -> Self {
        match outcome {
            Outcome::Confirmed => Self::Confirmed,
            Outcome::Returned(_) => Self::Returned,
            Outcome::Nacked(_) => Self::Nacked,
            Outcome::ChannelError(_) => Self::ChannelError,
            // `Unknown` is the only other outcome, but the enum is non-exhaustive.
            _ => Self::Unknown,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_ids_stay_and_sort_as_the_outcomes_do() {
        let ids: Vec<&str> = WriteOutcome::ALL
            .iter()
            .map(|outcome| outcome.id())
            .collect();
        assert_eq!(
            ids.join(" "),
            "applied channel-error confirmed failed interrupted mixed nacked refused returned \
             started unknown unverified"
        );
        assert!(ids.is_sorted());
        assert!(WriteOutcome::ALL.is_sorted());
    }
}
