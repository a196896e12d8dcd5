//! The table of losses: its rows, the period that it covers, and what it lacks.

use std::cmp::Reverse;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::name::Name;
use crate::model::phrase::milliseconds;

/// Why messages went missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Reason {
    Unroutable,
    Expired,
    MaxLength,
    DeliveryLimit,
    Rejected,
    DeadLetterUnroutable,
    QueueDeleted,
    Unexplained,
}

impl Reason {
    pub const ALL: &[Self] = &[
        Self::Unroutable,
        Self::Expired,
        Self::MaxLength,
        Self::DeliveryLimit,
        Self::Rejected,
        Self::DeadLetterUnroutable,
        Self::QueueDeleted,
        Self::Unexplained,
    ];

    /// The name in JSON and in metrics.
    pub fn id(self) -> &'static str {
        match self {
            Self::Unroutable => "unroutable",
            Self::Expired => "expired",
            Self::MaxLength => "max-length",
            Self::DeliveryLimit => "delivery-limit",
            Self::Rejected => "rejected",
            Self::DeadLetterUnroutable => "dead-letter-unroutable",
            Self::QueueDeleted => "queue-deleted",
            Self::Unexplained => "unexplained",
        }
    }
}

/// How a row is known.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Basis {
    /// The broker counted these messages under this reason.
    Counters,
    /// More messages went in than were consumed or are still there. No counter gives a reason.
    Books,
    /// As `Books`, and the reason is the only one that the queue's settings and counts suggest.
    Settings,
    /// As `Books`, and a node counted exactly as many under this reason, which no other queues'
    /// missing messages add up to.
    EqualCount,
}

/// The messages that went missing at one place for one reason.
///
/// A row with neither an exchange nor a queue holds what could not be tied to a place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Loss {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vhost: Option<Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exchange: Option<Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queue: Option<Name>,
    pub reason: Reason,
    pub count: u64,
    /// The true count may be higher.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub at_least: bool,
    /// Why dead letters that reached no queue had left their queue, if there is one known reason.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub died_of: Option<Reason>,
    pub basis: Basis,
    /// The setting that is responsible, with what sets it: `max-length = 5 in policy "cap"`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub setting: Option<String>,
    /// What happened, as a clause that has neither the count nor the place.
    pub message: String,
    /// What to do, as sentences.
    pub advice: String,
}

impl Loss {
    /// Whether the two have the same place and reason.
    pub fn same_row(&self, other: &Self) -> bool {
        self.row_key() == other.row_key()
    }

    fn row_key(&self) -> (bool, &Option<Name>, &Option<Name>, &Option<Name>, Reason) {
        let has_no_place = self.exchange.is_none() && self.queue.is_none();
        (
            has_no_place,
            &self.vhost,
            &self.queue,
            &self.exchange,
            self.reason,
        )
    }

    /// Adds a later count of the same row. Its words replace these, as they have newer settings.
    fn add(&mut self, mut later: Self) {
        later.count = later.count.saturating_add(self.count);
        later.at_least |= self.at_least;
        if later.died_of != self.died_of {
            later.died_of = None;
        }
        *self = later;
    }
}

/// Joins the rows that have the same place and reason, and puts the largest first.
pub(super) fn merged(mut losses: Vec<Loss>) -> Vec<Loss> {
    losses.retain(|loss| loss.count > 0);
    losses.sort_by(|a, b| a.row_key().cmp(&b.row_key()));
    let mut rows: Vec<Loss> = Vec::new();
    for loss in losses {
        match rows.last_mut() {
            Some(row) if row.same_row(&loss) => row.add(loss),
            _ => rows.push(loss),
        }
    }
    rows.sort_by_key(|row| Reverse(row.count));
    rows
}

/// How far back the broker's counters go. Each node counts from its own start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Period {
    /// For the node that has counted longest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds: Option<u64>,
    /// For the node that started last.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shortest_seconds: Option<u64>,
}

impl fmt::Display for Period {
    /// The words that follow "lost".
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Some(longest), Some(shortest)) = (self.seconds, self.shortest_seconds) else {
            return f.write_str("since RabbitMQ last started");
        };
        let longest = rounded(longest);
        let shortest = rounded(shortest);
        if longest == shortest {
            write!(f, "since RabbitMQ last started, up to {longest} ago")
        } else {
            write!(
                f,
                "since each node last started, between {shortest} and {longest} ago"
            )
        }
    }
}

/// A length of time, rounded up so that it has at most two units.
fn rounded(seconds: u64) -> String {
    let unit = match seconds {
        0..60 => 1,
        60..86_400 => 60,
        _ => 3600,
    };
    milliseconds(seconds.max(1).div_ceil(unit).saturating_mul(unit * 1000))
}

/// Where messages went missing.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Losses {
    /// False if a loss could have been missed.
    pub complete: bool,
    /// One row for each place and reason, largest first.
    pub losses: Vec<Loss>,
    pub period: Period,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Name>,
    /// What could not be counted, and what to do about it. Each makes the table incomplete.
    pub lacks: Vec<String>,
    /// What else a reader should know.
    pub notes: Vec<String>,
}

impl Losses {
    /// Joins rows of one place and reason, and sorts them.
    pub fn new(losses: Vec<Loss>, period: Period, lacks: Vec<String>, notes: Vec<String>) -> Self {
        Self {
            complete: lacks.is_empty(),
            losses: merged(losses),
            period,
            cluster: None,
            lacks,
            notes,
        }
    }
}
