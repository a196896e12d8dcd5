//! Remembers where a journey has been, to find its cycles and to keep it finite.
//!
//! Events are visited depth first. The *path* is the events that lead to the present one. A
//! *station* is a queue, or the exchange to which a link without a known queue publishes.

use foldhash::HashMap;

use super::clusters::Place;
use super::event::{Event, Mover, Reason};
use crate::model::name::Name;
use crate::model::topology::Destination;

/// Each of so many copies in one queue is followed, even if an earlier one was just like it.
const COPIES_ALWAYS_FOLLOWED: usize = 4;
/// Queues that dead-letter to each other can multiply a message beyond what can be listed.
const MAX_COPIES_FOLLOWED: usize = 64;

#[derive(Default)]
pub(super) struct Visits {
    /// The index of the event at each depth.
    path: Vec<usize>,
    /// The depth and the position of each station on the path.
    stations_on_path: Vec<(usize, usize)>,
    /// The position in `stations`, by cluster, vhost and name.
    positions: HashMap<(usize, Name, Destination), usize>,
    stations: Vec<Station>,
}

#[derive(Default)]
struct Station {
    /// The events by which a copy got here and was followed on.
    entries: Vec<usize>,
    /// The positions of the stations that copies were routed to next.
    next: Vec<usize>,
}

impl Visits {
    /// Makes the event at `index` the present one. What the path held from `depth` on belongs to a
    /// branch that is finished, and is removed.
    pub(super) fn step_to(&mut self, index: usize, depth: usize) {
        self.path.truncate(depth);
        self.path.push(index);
        let earlier = self.stations_on_path.partition_point(|(at, _)| *at < depth);
        self.stations_on_path.truncate(earlier);
    }

    /// Records that the present copy is routed to this queue, although it does not enter it.
    pub(super) fn connect_to_queue(&mut self, place: Place<'_, '_>, queue: &Name) {
        self.connect(place, Destination::queue(queue.clone()));
    }

    /// Whether the broker remembers that the copy of `event` was dead-lettered from this queue.
    pub(super) fn has_died_in(
        &self,
        events: &[Event<'_, '_>],
        event: &Event<'_, '_>,
        queue: &Name,
    ) -> bool {
        let station = Destination::queue(queue.clone());
        let Some(position) = self.positions.get(&key(event.place, station)) else {
            return false;
        };
        // Look for an earlier entry into this queue that is on the present path, is recent enough
        // for the broker to remember, and was followed by a dead-letter move.
        self.stations[*position].entries.iter().any(|index| {
            let depth = events[*index].depth;
            let left_by = self.path.get(depth + 1).map(|next| events[*next].mover());
            self.is_on_path(events, *index)
                && depth >= event.traveller.deaths_from
                && matches!(left_by, Some(Some(Mover::DeadLetter { .. })))
        })
    }

    /// Records that the copy of the present event, at `index`, gets to a station and moves on.
    /// Gives the reason if it is not to be followed.
    pub(super) fn enter(
        &mut self,
        events: &[Event<'_, '_>],
        index: usize,
    ) -> Option<Reason<'static>> {
        let event = &events[index];
        let station = match event.queue() {
            Some(queue) => Destination::queue(queue.clone()),
            None => Destination::exchange(event.traveller.message.exchange.clone()),
        };
        let position = self.connect(event.place, station);
        let entries = &self.stations[position].entries;
        // A twin is an equal copy on another branch that is at least as certain as this one. An
        // equal copy on this path is a loop, unless it has been dead-lettered from a new queue
        // since.
        let mut has_twin = false;
        for earlier_index in entries {
            let earlier = &events[*earlier_index];
            if !earlier.traveller.is_like(&event.traveller) {
                continue;
            }
            if !self.is_on_path(events, *earlier_index) {
                has_twin |= earlier.is_certain || !event.is_certain;
            } else if earlier.traveller.deaths == event.traveller.deaths {
                return Some(Reason::Loop);
            }
        }
        // On a cycle, a copy's way depends on the queues that it has been dead-lettered from.
        if has_twin && entries.len() >= COPIES_ALWAYS_FOLLOWED && !self.is_on_a_cycle(position) {
            return Some(Reason::AsBefore);
        }
        if entries.len() >= MAX_COPIES_FOLLOWED {
            return Some(Reason::TooManyCopies);
        }
        self.stations[position].entries.push(index);
        self.stations_on_path.push((event.depth, position));
        None
    }

    fn is_on_path(&self, events: &[Event<'_, '_>], index: usize) -> bool {
        self.path.get(events[index].depth) == Some(&index)
    }

    fn is_on_a_cycle(&self, start: usize) -> bool {
        let mut is_seen = vec![false; self.stations.len()];
        let mut pending = self.stations[start].next.clone();
        while let Some(position) = pending.pop() {
            if position == start {
                return true;
            }
            if !std::mem::replace(&mut is_seen[position], true) {
                pending.extend(&self.stations[position].next);
            }
        }
        false
    }

    /// Records the way from the last station on the path to this one, and gives its position.
    fn connect(&mut self, place: Place<'_, '_>, station: Destination) -> usize {
        let entry = self.positions.entry(key(place, station));
        let position = *entry.or_insert_with(|| {
            self.stations.push(Station::default());
            self.stations.len() - 1
        });
        if let Some((_, last)) = self.stations_on_path.last()
            && !self.stations[*last].next.contains(&position)
        {
            self.stations[*last].next.push(position);
        }
        position
    }
}

fn key(place: Place<'_, '_>, station: Destination) -> (usize, Name, Destination) {
    (place.cluster, place.vhost().clone(), station)
}
