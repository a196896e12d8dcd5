//! Takes in a poll: the changes of the nodes, and the messages that reached no queue.

use std::sync::Arc;

use unrouted_broker::Poll;
use unrouted_core::Snapshot;
use unrouted_core::losses::Loss;
use unrouted_core::traffic::{Count, Counters, Window};

use super::Tracker;
use crate::watch::events::{Event, EventKind};
use crate::watch::status::ChartPoint;

/// What a poll has shown.
pub(in crate::watch) struct PollChanges {
    pub(in crate::watch) events: Vec<Event>,
    /// A node joined, left or restarted, or the counters became readable or unreadable.
    pub(in crate::watch) cluster_changed: bool,
}

impl Tracker {
    /// Notices changes of the nodes, counts a poll's drops, and writes both to the history and the
    /// status. A failed poll is treated as one in which no node answered. A *note* says which drops
    /// are not counted, and why.
    pub(in crate::watch) fn add_poll(&mut self, counters: Result<Poll, String>) -> PollChanges {
        let precise_now = self.clock.precise_now();
        let now = precise_now as i64;
        let before = self.status.borrow().clone();
        let (reads, mut notes) = match counters {
            Ok(poll) => (poll.nodes, poll.notes),
            Err(cause) => (
                Vec::new(),
                vec![format!("dropped messages cannot be counted now: {cause}")],
            ),
        };
        let is_counting = !reads.is_empty();
        self.drops_lack = if is_counting {
            None
        } else {
            notes.first().cloned()
        };
        if let Some(checked) = &before.checked {
            let on_unread = notes_on_unread_members(&checked.snapshot, &reads);
            self.drops_lack = self.drops_lack.take().or(on_unread.first().cloned());
            notes.extend(on_unread);
        }

        let mut events = self.nodes.observe(now, &reads);
        // So far, `events` holds only changes of nodes. The notes that follow are no such change.
        let cluster_changed = !events.is_empty() || is_counting != before.is_counting;
        // A note becomes an event only if the previous poll did not have it.
        for note in &notes {
            if !before.notes.contains(note) {
                events.push(Event::new(now, EventKind::Note, note));
            }
        }

        self.counted.observe(precise_now, &reads);
        // The window is what the counters have gained since the previous poll.
        let mut window = self.ledger.observe(precise_now, &reads, self.max_series);
        self.remove_other_vhosts(&mut window);
        self.note_unroutable(now, &window, &reads);
        self.recorder
            .record_poll(now, &events, &window.losses, &self.ledger, &self.nodes);

        let chart_point = ChartPoint::of(now, &window);
        let exchange_rates = self.last_minute.add_poll(&window.traffic);
        let rates = self.traffic.add_poll(precise_now, window.traffic);
        let mut counts = self.ledger.counts();
        counts.retain(|count| self.is_watched(count));
        self.status.send_modify(|status| {
            status.counts = counts.into();
            status.rates = Arc::new(rates);
            status.exchange_rates = exchange_rates.map(Arc::new);
            status.counts_by_channel = reads.iter().any(counts_by_channel);
            status.has_uncounted_node = self.drops_lack.is_some();
            status.notes = notes;
            status.is_counting = is_counting;
            status.counts_by_exchange = reads.iter().any(has_counts_by_exchange);
            if let Some(point) = chart_point {
                status.add_to_chart(point);
            }
        });
        PollChanges {
            events,
            cluster_changed,
        }
    }

    /// Gives the history the drops whose time is known, as rows of its table of losses.
    fn note_unroutable(&mut self, now: i64, window: &Window, reads: &[Counters]) {
        let mut rows = Vec::new();
        for count in &window.losses {
            if count.drops.total() > 0 && self.polled_nodes.contains(&count.node) {
                rows.push(Loss::unroutable(count.place.clone(), count.drops.total()));
            }
        }
        self.recorder.add_losses(now, &rows);
        let nodes = reads.iter().map(|read| read.node.clone());
        self.polled_nodes.extend(nodes);
    }

    /// A count whose exchange is not known may belong to any vhost, so it is always watched.
    fn is_watched(&self, count: &Count) -> bool {
        match (&self.vhost, &count.place) {
            (Some(watched), Some((vhost, _))) => vhost == watched,
            _ => true,
        }
    }

    /// If only one vhost is watched, takes the others out of the window's traffic, out of its total
    /// of drops (`recent`), and out of its losses.
    fn remove_other_vhosts(&self, window: &mut Window) {
        let Some(watched) = &self.vhost else {
            return;
        };
        let flows = &mut window.traffic.flows;
        for (_, flow) in flows.extract_if(.., |(vhost, _), _| vhost != watched) {
            window.recent = window.recent.saturating_sub(flow.drops.total());
        }
        window.losses.retain(|loss| self.is_watched(loss));
    }
}

/// False for the management API's counters, which have no node name, and for a node with a note,
/// which says that a setting keeps it from counting by exchange.
fn has_counts_by_exchange(read: &Counters) -> bool {
    !read.node.is_empty() && read.notes.is_empty()
}

/// Before RabbitMQ 4.0, a node forgets a channel's counts when the channel closes.
fn counts_by_channel(read: &Counters) -> bool {
    let major = read.version.as_deref().and_then(|it| it.split('.').next());
    !read.node.is_empty() && major.is_none_or(|major| major == "3")
}

/// A note for each member of the cluster that a successful poll has missed.
fn notes_on_unread_members(snapshot: &Snapshot, reads: &[Counters]) -> Vec<String> {
    // The management API's sum has no node name, and does not show which members it covers.
    let has_cluster_sum = reads.iter().any(|read| read.node.is_empty());
    if reads.is_empty() || has_cluster_sum {
        return Vec::new();
    }
    let mut notes = Vec::new();
    for member in &snapshot.members {
        if reads.iter().all(|read| read.node != *member) {
            notes.push(format!(
                "the drops on node {} are not counted, because its counters were not read. Check \
                 that the node is up, and that --prometheus, if you use it, has its address",
                member.bare()
            ));
        }
    }
    notes
}
