//! Answers once what the broker's counters hold, from a few reads in a row.

use std::time::Duration;

use super::account::Account;
use super::books::Books;
use super::closer_look::CloserLook;
use super::profile::Fate;
use super::report::{Loss, Losses, Period};
use super::settle::{Settled, Settling};
use super::unroutable::unroutable_losses;
use super::window::{API_AT_REST, Inflow, STATISTICS_INTERVAL};
use crate::model::gap::{Gap, GapKind};
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::traffic::{CountOrigin, Counters, LastingCounts, Moved, QueueCounters, signed};

const MOST_QUEUES_TO_ASK: usize = 1000;
const PAUSE_BETWEEN_ASKING: Duration = Duration::from_millis(300);
/// The first read asks no queue, and a busy queue needs several answers.
const READS_WITH_ASKING: usize = 7;
/// How many further reads wait for statistics.
const READS_OF_STATISTICS: usize = 3;

/// A few reads of the queues' counters. Read and [`record`](Self::record) for as long as
/// [`next_read`](Self::next_read) asks for it.
pub struct LossSurvey {
    books: Books,
    /// Each read, with its seconds since the first.
    reads: Vec<(f64, QueueCounters)>,
    is_thorough: bool,
}

impl LossSurvey {
    /// A survey for the whole table. Without a snapshot, no queue's settings are known.
    pub fn thorough(snapshot: Option<&Snapshot>) -> Self {
        let mut books = Books::default();
        books.settings.is_final = true;
        if let Some(snapshot) = snapshot {
            books.learn_settings(snapshot);
        }
        Self {
            books,
            reads: Vec::new(),
            is_thorough: true,
        }
    }

    /// A survey for a check. It pauses only while a queue seems to have lost messages.
    pub fn quick(snapshot: &Snapshot) -> Self {
        Self {
            is_thorough: false,
            ..Self::thorough(Some(snapshot))
        }
    }

    pub fn record(&mut self, seconds: f64, read: QueueCounters) {
        self.books.record(seconds, &read);
        self.reads.push((seconds, read));
    }

    /// How long to pause before the next read, and what it should look at. `None` at the end.
    pub fn next_read(&self) -> Option<(Duration, CloserLook)> {
        let look = CloserLook {
            queues: self.books.queues_to_ask(MOST_QUEUES_TO_ASK),
            with_exchanges: self.is_thorough,
        };
        let done = self.reads.len();
        let origin = self.books.last.origin;
        if done == 0 {
            return Some((Duration::ZERO, look));
        }
        let has_suspects = self.suspects().next().is_some();
        let with_asking = if origin.can_ask_queues() {
            READS_WITH_ASKING
        } else {
            1
        };
        // What went with deleted queues, and what exchanges dropped, is the middle of a few reads.
        let is_idle = origin == CountOrigin::Nowhere || self.has_nothing_to_count();
        let needs_more = self.is_thorough && !is_idle && done < 4;
        if done < with_asking && (has_suspects || needs_more) {
            let pause = match done {
                1 => Duration::ZERO,
                _ => PAUSE_BETWEEN_ASKING,
            };
            return Some((pause, look));
        }
        // A check waits once, and only for a queue that the API shows at rest.
        let most_reads = match (self.is_thorough, origin) {
            (true, _) => with_asking + READS_OF_STATISTICS,
            (false, CountOrigin::Api | CountOrigin::Prometheus) => 2,
            (false, _) => 0,
        };
        if done < most_reads && self.unsettled().next().is_some() {
            let pause = if done == 1 {
                API_AT_REST
            } else {
                STATISTICS_INTERVAL
            };
            return Some((Duration::from_secs_f64(pause), look));
        }
        let has_drops = self.books.last.lasting.drops.values().any(|it| *it > 0);
        (done == 1 && has_drops).then_some((PAUSE_BETWEEN_ASKING, look))
    }

    fn has_nothing_to_count(&self) -> bool {
        let totals = self.books.last.totals;
        totals.is_some_and(|it| it.routed == Some(0) && it.routed_without_channel == 0)
    }

    /// The accounts that may have lost messages, by all that has been read.
    fn suspects(&self) -> impl Iterator<Item = &Account> {
        let deaths = self.books.unplaced_now();
        let has_losses = deaths.keys().any(|counter| !counter.forwarded);
        self.books.accounts.iter().filter(move |account| {
            let profile = account.profile.as_deref();
            let is_harmless = profile.is_some_and(|profile| {
                profile.refuses || matches!(profile.fate(), Some(Fate::Arrives | Fate::Kept))
            });
            let Some(last) = account.samples.last() else {
                return false;
            };
            if !account.has_books() || account.is_own() || !self.books.is_shown(&account.place.0) {
                return false;
            }
            if !self.is_thorough && (is_harmless || last.is_busy && !last.contents.is_live) {
                return false;
            }
            let can_ask = self.books.last.origin.can_ask_queues();
            if can_ask && self.reads.len() == 1 {
                let has_setting = profile.is_some_and(|it| it.has_ttl_or_length());
                let was_used = account.moved.published > account.moved.consumed();
                return account.apparent() > 0 || (has_losses && (has_setting || was_used));
            }
            // One answer in which nothing is missing clears a queue.
            let is_cleared = account.samples.iter().any(|sample| {
                let shortfalls =
                    [Inflow::Published, Inflow::Entered].map(|it| sample.shortfall(it));
                let by_entered = shortfalls[1].filter(|_| account.is_entered_from_zero);
                let most = shortfalls[0].max(by_entered).unwrap_or(0) + signed(sample.blur());
                sample.contents.is_live && most <= 0
            });
            !is_cleared && (last.contents.is_live || account.apparent() > 0)
        })
    }

    /// The suspects for whose shortfall there is no bound yet.
    fn unsettled(&self) -> impl Iterator<Item = &Account> {
        self.suspects().filter(|account| {
            let window = account.window(self.books.last.origin);
            window.bounds(Inflow::Published).lower.is_none()
        })
    }

    /// Keeps the reads in the snapshot, for [`Losses::of_queues`]. A node that was read for the
    /// snapshot and has gone since becomes a gap.
    pub fn store_in(self, snapshot: &mut Snapshot) {
        // In a partition the counters leave out the other side, and the snapshot has that gap.
        let is_whole = !snapshot.cluster_state.is_partitioned();
        for node in &snapshot.nodes {
            if is_whole && self.books.last.unread.contains(&node.name) {
                let message = format!(
                    "the losses on node {} were not counted, because it stopped answering during \
                     the check. Check again",
                    node.name.bare()
                );
                snapshot.gaps.push(Gap::new(GapKind::UnreadNode, message));
            }
        }
        snapshot.queue_counters = self.reads;
        for (_, read) in &mut snapshot.queue_counters {
            read.lasting = LastingCounts::default();
            let targets = &self.books.profiles.all_targets;
            read.queues.retain(|queue| {
                let holds_some = queue.contents.is_some_and(|it| it.messages > 0);
                let is_numbered = queue.contents.is_some_and(|it| it.entered.is_some());
                let is_used = queue.moved != Moved::default() || holds_some || is_numbered;
                self.books.is_shown(&queue.place.0) && (is_used || targets.contains(&queue.place))
            });
        }
    }

    /// The whole table. `counters` is one read of the counters of unroutable messages. With
    /// `vhost`, the rows of other vhosts are left out.
    pub fn finish(mut self, counters: &[Counters], vhost: Option<&Name>) -> Losses {
        let unsettled: Vec<_> = self.unsettled().map(|it| it.place.clone()).collect();
        let has_other_vhosts = self.has_other_vhosts(vhost);
        // The rows without a vhost are needed here.
        self.books.settings.only_vhost = None;
        let mut settled = self.settle();
        let lasting: Vec<_> = self.reads.iter().map(|(_, read)| &read.lasting).collect();
        let (mut rows, mut notes) = unroutable_losses(counters, &lasting, vhost);
        rows.append(&mut settled.earlier);
        rows.append(&mut settled.recent);
        let mut lacks = self.books.lacks();
        super::lacks::explain(
            &self.books,
            settled,
            unsettled,
            vhost,
            &mut lacks,
            &mut notes,
        );
        if let Some((_, last)) = self.reads.last() {
            notes.extend(super::lacks::before_the_start(last, vhost));
        }
        if let Some(vhost) = vhost {
            let without_vhost = rows.iter().filter(|row| row.vhost.is_none());
            let unplaced: u64 = without_vhost.map(|row| row.count).sum();
            if unplaced > 0 && has_other_vhosts {
                lacks.push(super::lacks::outside_vhost(unplaced, vhost));
            }
            rows.retain(|row| match &row.vhost {
                Some(its_vhost) => its_vhost == vhost,
                None => !has_other_vhosts,
            });
        }
        Losses::new(rows, self.period(), lacks, notes)
    }

    fn has_other_vhosts(&self, vhost: Option<&Name>) -> bool {
        let vhosts = &self.books.settings.vhosts;
        self.books.settings.only_vhost.is_some() || !vhosts.iter().eq(vhost)
    }

    fn settle(&mut self) -> Settled {
        let now = self.reads.last().map_or(0.0, |(seconds, _)| *seconds);
        Settling::run(&mut self.books, now)
    }

    fn period(&self) -> Period {
        let seconds = self.books.last.nodes.iter().filter_map(|node| node.seconds);
        Period {
            seconds: seconds.clone().max(),
            shortest_seconds: seconds.min(),
        }
    }
}

impl Losses {
    /// The table that a saved snapshot gives. It is never complete, since a snapshot is taken
    /// without waiting for counters.
    pub fn of_snapshot(snapshot: &Snapshot) -> Self {
        let mut table = Self::of_queues(snapshot);
        for (place, flow) in &snapshot.traffic.flows {
            // In a snapshot of the first release, these drops may be direct replies.
            if !place.1.is_empty() || flow.possible_replies.is_some() {
                let row = Loss::unroutable(Some(place.clone()), flow.drops.total());
                table.losses.push(row);
            }
        }
        let lack = match snapshot.queue_counters.is_empty() {
            true => "the files have no counters of queues, so what queues lost is not known",
            false => {
                "a snapshot can miss what busy and deleted queues lost, and unroutable messages \
                 that no exchange's counter has"
            }
        };
        let lack = format!("{lack}. Run `unrouted losses` on the broker itself");
        table.lacks.push(lack);
        Self {
            cluster: snapshot.cluster.clone(),
            ..Self::new(table.losses, table.period, table.lacks, table.notes)
        }
    }

    /// What the queues have lost, by the counters in a snapshot. It has no unroutable messages, and
    /// is empty and incomplete if the snapshot has no such counters.
    pub fn of_queues(snapshot: &Snapshot) -> Self {
        if snapshot.queue_counters.is_empty() {
            return Self::default();
        }
        let mut survey = LossSurvey::quick(snapshot);
        for (seconds, read) in &snapshot.queue_counters {
            survey.record(*seconds, read.clone());
        }
        let mut settled = survey.settle();
        settled.recent.append(&mut settled.earlier);
        let lacks = survey.books.lacks();
        Self::new(settled.recent, survey.period(), lacks, Vec::new())
    }
}
