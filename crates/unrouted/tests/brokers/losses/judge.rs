//! Compares the rows that a source gives with what was really lost.

use std::fmt;

use serde_json::Value;

use super::mix::{Case, DeadLetters, Death, Story, Stray};

const UNEXPLAINED: &str = "unexplained";

pub(super) struct TrueLoss {
    story: Story,
    vhost: &'static str,
    exchange: Option<String>,
    queue: Option<String>,
    reason: &'static str,
    count: u64,
    /// How many other messages the queue's consumer acknowledged.
    consumed: u64,
}

impl TrueLoss {
    pub(super) fn of(case: &Case, count: u64, consumed: u64) -> Self {
        let reason = match case.story {
            Story::Dies(death, DeadLetters::NoExchange) | Story::KeepsDying(death) => {
                death.reason()
            }
            Story::Dies(_, DeadLetters::ParkedUntilTtl) => "expired",
            Story::Dies(..) => "dead-letter-unroutable",
            Story::Purged => UNEXPLAINED,
            Story::Deleted | Story::Unused => "queue-deleted",
            Story::Unroutable(_) => "unroutable",
            Story::Healthy(_) => panic!("{case:?} loses nothing"),
        };
        let name = Some(case.name.clone());
        let (exchange, queue) = match case.story {
            Story::Unroutable(Stray::Mqtt) => (Some("amq.topic".into()), None),
            Story::Unroutable(_) => (name, None),
            Story::Dies(_, DeadLetters::ParkedUntilTtl) => (None, Some(case.second_queue())),
            _ => (None, name),
        };
        Self {
            story: case.story,
            vhost: case.vhost,
            exchange,
            queue,
            reason,
            count,
            consumed,
        }
    }

    /// Whether a row may count these messages. It may leave out what it does not know.
    fn fits(&self, row: &Row) -> bool {
        // A node counts a dead letter without an exchange under the reason of its death.
        let is_reason_of_death = match self.story {
            Story::Dies(death, DeadLetters::MissingExchange) => {
                row.queue.is_none() && row.reason == death.reason()
            }
            _ => false,
        };
        let is_place = match (&row.queue, &row.exchange) {
            (Some(_), _) => row.queue == self.queue,
            (None, Some(_)) => row.exchange == self.exchange,
            (None, None) => true,
        };
        is_place
            && row.vhost.as_ref().is_none_or(|vhost| vhost == self.vhost)
            && (row.reason == self.reason || row.reason == UNEXPLAINED || is_reason_of_death)
    }
}

impl fmt::Debug for TrueLoss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = self.queue.as_ref().or(self.exchange.as_ref()).unwrap();
        write!(f, "{} {:?} {place}", self.count, self.story)
    }
}

pub(super) struct Row {
    vhost: Option<String>,
    exchange: Option<String>,
    queue: Option<String>,
    reason: String,
    count: u64,
}

impl Row {
    pub(super) fn from_json(row: &Value) -> Self {
        let field = |name: &str| row[name].as_str().map(String::from);
        Self {
            vhost: field("vhost"),
            exchange: field("exchange"),
            queue: field("queue"),
            reason: field("reason").unwrap(),
            count: row["count"].as_u64().unwrap(),
        }
    }

    /// Reads a sample such as `name{vhost="/",reason="expired"} 3`. An empty label is no label.
    /// Only the metric of unroutable messages has no reason.
    pub(super) fn from_metric(line: &str) -> Self {
        let label = |name: &str| {
            let (_, rest) = line.split_once(&format!("{name}=\""))?;
            let (value, _) = rest.split_once('"')?;
            (!value.is_empty()).then(|| value.to_owned())
        };
        let (_series, count) = line.rsplit_once(' ').unwrap();
        Self {
            vhost: label("vhost"),
            exchange: label("exchange"),
            queue: label("queue"),
            reason: label("reason").unwrap_or("unroutable".into()),
            count: count.parse::<f64>().unwrap() as u64,
        }
    }

    pub(super) fn is_zero(&self) -> bool {
        self.count == 0
    }
}

impl fmt::Debug for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = self.queue.as_ref().or(self.exchange.as_ref());
        let place = place.map_or("-", String::as_str);
        write!(f, "{} {} {place}", self.count, self.reason)
    }
}

/// What a source can know. `docs/losses.md` states the same limits.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sight {
    /// The counts and the settings of each queue.
    pub(super) has_queues: bool,
    /// Those counts are the nodes' own. The API's can miss a few acknowledgements.
    pub(super) has_exact_counts: bool,
    /// It asks queues for their depth. Statistics are too old to give a busy queue's count.
    pub(super) has_current_depths: bool,
    /// Each node's exact counters, which give the reasons.
    pub(super) has_node_counters: bool,
    /// Each node's total of unroutable messages, which has every protocol.
    pub(super) has_node_totals: bool,
    /// It saw the queues that are gone now.
    pub(super) has_memory: bool,
}

impl Sight {
    /// No setting shows a message's own expiration, so it can look like a purge.
    fn must_know_reason(self, loss: &TrueLoss) -> bool {
        let has_own_expiration = matches!(
            loss.story,
            Story::Dies(Death::MessageTtl, _) | Story::KeepsDying(Death::MessageTtl)
        );
        self.has_node_counters && !has_own_expiration
    }

    fn must_count(self, loss: &TrueLoss) -> bool {
        let is_large_enough = self.has_exact_counts || loss.count > loss.consumed / 16;
        match loss.story {
            Story::Deleted | Story::Unused => self.has_memory && self.has_exact_counts,
            // With only the API, a watcher before 4.2 can take a drop for a direct reply.
            Story::Unroutable(_) if self.has_memory && !self.has_node_counters => false,
            Story::Unroutable(Stray::Mqtt) => self.has_node_totals,
            Story::Unroutable(Stray::FromClosedChannel) => {
                self.has_node_totals || !self.has_node_counters
            }
            Story::Unroutable(_) => true,
            Story::Dies(_, DeadLetters::NoBinding | DeadLetters::OtherKey) | Story::Purged => {
                self.has_queues && is_large_enough
            }
            // Without current depths, a message's own expiration looks like a purge. Its death in
            // the second queue may then be among the messages of a row without a reason.
            Story::Dies(Death::MessageTtl, DeadLetters::ParkedUntilTtl) => self.has_current_depths,
            // No count of publishes has the dead letters that went into this queue.
            Story::Dies(_, DeadLetters::ParkedUntilTtl) => self.has_node_counters,
            _ => self.has_node_counters || is_large_enough,
        }
    }
}

/// The rows that count more than was lost. No source may have one, at any time.
pub(super) fn overstatements(rows: &[Row], truth: &[TrueLoss]) -> Vec<String> {
    let mut faults = Vec::new();
    for row in rows {
        let lost = true_sum(truth, |loss| loss.fits(row));
        if row.count > lost {
            faults.push(format!("{row:?}: only {lost} were lost"));
        }
    }
    // Rows that are each possible may still count one message twice.
    for loss in truth.iter().filter(|loss| loss.queue.is_some()) {
        let counted = row_sum(rows, |row| row.queue == loss.queue);
        if counted > loss.count {
            faults.push(format!("{loss:?}: its rows count {counted}"));
        }
    }
    let counted = row_sum(rows, |_| true);
    let lost = true_sum(truth, |_| true);
    if counted > lost {
        faults.push(format!("the rows count {counted}, and {lost} were lost"));
    }
    faults
}

/// What is happening in the queues that lose messages. The healthy traffic goes on beside them.
#[derive(Clone, Copy, Debug)]
pub(super) enum Stage {
    /// Messages pass through them, and one of them still loses some.
    Losing,
    /// Messages pass through them, and no more are lost.
    Busy,
    AtRest,
}

/// What the source could know, and does not say.
pub(super) fn omissions(
    rows: &[Row],
    truth: &[TrueLoss],
    sight: Sight,
    stage: Stage,
) -> Vec<String> {
    match stage {
        Stage::Losing | Stage::Busy if !sight.has_current_depths => Vec::new(),
        Stage::Losing => unnamed_queues(rows, truth),
        Stage::Busy | Stage::AtRest => short_counts(rows, truth, sight),
    }
}

fn short_counts(rows: &[Row], truth: &[TrueLoss], sight: Sight) -> Vec<String> {
    let mut faults = Vec::new();
    for loss in truth {
        if loss.queue.is_none() || !sight.has_queues || !sight.must_count(loss) {
            continue;
        }
        let counted = row_sum(rows, |row| row.queue == loss.queue);
        let explained = row_sum(rows, |row| {
            row.queue == loss.queue && row.reason == loss.reason
        });
        if counted < loss.count {
            faults.push(format!("{loss:?}: its rows count {counted}"));
        } else if explained < loss.count && sight.must_know_reason(loss) {
            faults.push(format!("{loss:?}: only {explained} have the reason"));
        }
    }
    let counted = row_sum(rows, |row| row.reason == "unroutable");
    let lost = true_sum(truth, |loss| loss.queue.is_none() && sight.must_count(loss));
    if counted < lost {
        faults.push(format!("{lost} were unroutable, and {counted} are counted"));
    }
    let counted = row_sum(rows, |_| true);
    let lost = true_sum(truth, |loss| sight.must_count(loss));
    if counted < lost {
        faults.push(format!("the rows count {counted}, and {lost} were lost"));
    }
    faults
}

/// The queues that have lost messages, and have no row at all.
fn unnamed_queues(rows: &[Row], truth: &[TrueLoss]) -> Vec<String> {
    let mut faults = Vec::new();
    for loss in truth {
        let is_named = rows.iter().any(|row| row.queue == loss.queue);
        if loss.queue.is_some() && !is_named {
            faults.push(format!("{loss:?}: it has no row"));
        }
    }
    faults
}

fn true_sum(truth: &[TrueLoss], is_counted: impl Fn(&TrueLoss) -> bool) -> u64 {
    let counted = truth.iter().filter(|loss| is_counted(loss));
    counted.map(|loss| loss.count).sum()
}

fn row_sum(rows: &[Row], is_counted: impl Fn(&Row) -> bool) -> u64 {
    let counted = rows.iter().filter(|row| is_counted(row));
    counted.map(|row| row.count).sum()
}
