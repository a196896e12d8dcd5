//! Builds the counters of all queues from the pages of `queue_counts.erl`, which describes them.
//!
//! The script reads the channels' counts in one *pass*, or in two with the depths in between.

use std::collections::BTreeMap;

use super::declared::ResourceName;
use super::{LiveError, NodeFailure, Page, names_in};
use crate::model::name::Name;
use crate::model::traffic::{
    Contents, CountOrigin, CountedType, Moved, NodeDeaths, Place, QueueCounters, QueueCounts,
    positive, signed,
};
use crate::read::term::Term;

/// A read of the queues' counters that is in progress. Give it every page, and then call `finish`.
#[derive(Default)]
pub struct QueueCounting {
    counters: QueueCounters,
    /// The nodes' totals from before the queues' counts were read.
    at_start: QueueCounters,
    queues: BTreeMap<Place, QueueRows>,
    has_second_pass: bool,
    failure: Option<LiveError>,
    is_finished: bool,
}

/// What the pages say about one queue.
#[derive(Default)]
struct QueueRows {
    counts: QueueCounts,
    /// The node of the queue or of its leader. `None` for a queue that is not listed.
    home: Option<Name>,
    passes: [Sums; 2],
    statistics: Vec<(Name, Contents)>,
}

/// `Moved` while it is added up. Some rows are subtracted.
#[derive(Clone, Copy, Default)]
struct Sums {
    published: i64,
    delivered: i64,
    redelivered: i64,
    acked: i64,
    auto_acked: i64,
}

/// Reads a `failed` page. The script fails with `{Member, Why}` if a member does not answer it.
fn error_of(page: &Page<'_>) -> LiveError {
    let why = match page.body.as_record("error") {
        Some([reason]) => reason.as_tuple().map_or(reason, |[_member, why]| why),
        None => page.body,
    };
    if why.is_atom("timeout") || why.is_atom("nodedown") {
        let node = page.node.clone();
        return LiveError::Silent { node };
    }
    NodeFailure::of(page).into_error()
}

impl QueueCounting {
    /// Reads the next page.
    pub fn accept(&mut self, page: &[u8]) -> Result<(), LiveError> {
        Page::open(page, |page| self.handle(page))
    }

    pub fn finish(mut self) -> Result<QueueCounters, LiveError> {
        if let Some(failure) = self.failure {
            return Err(failure);
        }
        if !self.is_finished {
            return Err(LiveError::Unfinished);
        }
        if self.counters.origin == CountOrigin::Nowhere {
            return Ok(self.counters);
        }
        let keeps_deleted = self.counters.origin.is_exact();
        for (place, rows) in self.queues {
            // The agent drops a deleted queue's counts, and what is left of them is only a part.
            if rows.home.is_some() || keeps_deleted {
                let counts = rows.finish(place, self.has_second_pass);
                self.counters.queues.push(counts);
            }
        }
        Ok(self.counters)
    }

    fn handle(&mut self, page: &Page<'_>) -> Option<()> {
        match page.tag {
            b"cluster" => self.add_cluster(page.body)?,
            b"node" => self.add_node(page.body)?,
            b"rows" => {
                let [about, rows] = page.body.as_tuple()?;
                for row in rows.as_list()? {
                    self.add_row(about, row)?;
                }
            }
            b"failed" => self.failure = Some(error_of(page)),
            b"finished" => self.is_finished = true,
            _ => {}
        }
        Some(())
    }

    fn add_cluster(&mut self, body: &Term) -> Option<()> {
        self.counters.version = Some(body.field("version")?.as_name()?.bare());
        self.counters.unread = names_in(body.field("unread")?)?;
        self.counters.origin = match body.field("origin")?.as_atom()? {
            b"node" => CountOrigin::Node,
            b"agent" => CountOrigin::Agent,
            _ => CountOrigin::Nowhere,
        };
        Some(())
    }

    fn add_node(&mut self, body: &Term) -> Option<()> {
        let mut node = NodeDeaths {
            node: body.field("node")?.as_name()?,
            seconds: body.field("seconds")?.as_integer(),
            ..NodeDeaths::default()
        };
        node.restart_signs.incarnation = body.field("incarnation")?.as_integer();
        // What was routed is from before the queues' counts, and all else from after them.
        for (field, is_first) in [("first", true), ("last", false)] {
            for group in body.field(field)?.as_list()? {
                let [labels, counters] = group.as_tuple()?;
                let labels = atom_pairs(labels)?;
                for (name, value) in atom_pairs(counters)? {
                    let name = str::from_utf8(name).ok()?;
                    let label = |key: &str| labels.get(key.as_bytes())?.as_atom();
                    let value = value.as_integer().unwrap_or(0);
                    if (name == "messages_routed_total") == is_first {
                        self.counters.add_global(&mut node, name, label, value);
                    } else if is_first {
                        let unused = &mut NodeDeaths::default();
                        self.at_start.add_global(unused, name, label, value);
                    }
                }
            }
        }
        if let Some(totals) = &mut self.counters.totals {
            let deleted = body.field("deleted_queues")?.as_integer()?;
            totals.deleted_queues = totals.deleted_queues.saturating_add(deleted);
            let at_start = self.at_start.totals.unwrap_or_default();
            totals.consumed_meanwhile = totals.consumed.saturating_sub(at_start.consumed);
        }
        self.counters.nodes.push(node);
        Some(())
    }

    fn queue(&mut self, resource: &Term) -> Option<&mut QueueRows> {
        Some(self.queues.entry(place_of(resource)?).or_default())
    }

    fn add_row(&mut self, about: &Term, row: &Term) -> Option<()> {
        if let Some([pass, table, sign]) = about.as_tuple() {
            let is_second_pass = pass.is_atom("second");
            self.has_second_pass |= is_second_pass;
            let pass = usize::from(is_second_pass);
            return self.add_counts(pass, table.as_atom()?, sign.as_integer()?, row);
        }
        let [what, node] = about.as_tuple()?;
        match what.as_atom()? {
            b"queues" => {
                let [resource, kind, home, process] = row.as_tuple()?;
                let queue = self.queue(resource)?;
                queue.home = Some(home.as_name()?);
                queue.counts.kind = CountedType::parse(kind.as_atom()?);
                if queue.counts.kind == Some(CountedType::Classic) {
                    queue.counts.incarnation = Some(fingerprint(&process.encode()));
                }
            }
            b"statistics" => {
                let [resource, messages, unacknowledged, reductions] = row.as_tuple()?;
                let contents = Contents {
                    messages: messages.as_integer()?,
                    unacknowledged: unacknowledged.as_integer()?,
                    stamp: reductions.as_integer()?,
                    ..Contents::default()
                };
                let of_node = (node.as_name()?, contents);
                self.queue(resource)?.statistics.push(of_node);
            }
            b"live" => {
                let [resource, messages, unacknowledged, entered, unapplied] = row.as_tuple()?;
                let messages: u64 = messages.as_integer()?;
                // Each command in a quorum queue's log may add a message, or take one away.
                let unapplied: u64 = unapplied.as_integer()?;
                let counts = &mut self.queue(resource)?.counts;
                counts.movement = unapplied.saturating_mul(2);
                counts.contents = Some(Contents {
                    messages: messages.saturating_add(unapplied),
                    unacknowledged: unacknowledged.as_integer()?,
                    is_live: true,
                    stamp: 0,
                    entered: entered.as_integer(),
                });
            }
            b"fresh" => self.queue(row)?.counts.is_fresh = true,
            b"older_queues" => self.queue(row)?.counts.predates_restart = true,
            b"older_vhosts" => self.counters.predates_restart = true,
            _ => return None,
        }
        Some(())
    }

    /// Adds a row of `{Key, Counts}`, or subtracts it if `sign` is -1.
    fn add_counts(&mut self, pass: usize, table: &[u8], sign: i8, row: &Term) -> Option<()> {
        let [key, Term::Tuple(counts)] = row.as_tuple()? else {
            return None;
        };
        let count = |index: usize| {
            let value: i64 = counts.get(index)?.as_integer()?;
            Some(value.clamp(0, 1 << 44) * i64::from(sign))
        };
        // The key of a channel's row starts with the channel.
        let key = match key.as_tuple() {
            Some([_channel, key]) => key,
            None => key,
        };
        let is_first_pass = pass == 0;
        let lasting = &mut self.counters.lasting;
        match table {
            b"channel_queue_exchange_metrics" => {
                let [queue, exchange] = key.as_tuple()?;
                if is_first_pass {
                    *lasting.routed.entry(place_of(exchange)?).or_default() += count(0)?;
                }
                // A direct reply goes to something that is not a queue.
                if let Some(queue) = self.queue(queue) {
                    queue.passes[pass].published += count(0)?;
                }
            }
            b"queue_stats_publish" => self.queue(key)?.passes[pass].published += count(0)?,
            b"channel_queue_metrics" | b"queue_stats_deliver_stats" => {
                if let Some(queue) = self.queue(key) {
                    let sums = &mut queue.passes[pass];
                    sums.delivered += count(0)? + count(2)?;
                    sums.auto_acked += count(1)? + count(3)?;
                    sums.redelivered += count(4)?;
                    sums.acked += count(5)?;
                }
            }
            _ if !is_first_pass => {}
            b"channel_exchange_metrics" => {
                let place = place_of(key)?;
                *lasting.drops.entry(place.0.clone()).or_default() += count(2)? + count(3)?;
                *lasting.published.entry(place).or_default() += count(0)?;
            }
            b"exchange_stats_publish_in" => {
                *lasting.published.entry(place_of(key)?).or_default() += count(0)?;
            }
            b"exchange_stats_publish_out" => {
                *lasting.routed.entry(place_of(key)?).or_default() += count(0)?;
            }
            b"vhost_stats_fine_stats" => {
                *lasting.drops.entry(key.as_name()?).or_default() += count(2)? + count(3)?;
            }
            b"vhost_stats_deliver_stats" => {
                *lasting.deliveries.entry(key.as_name()?).or_default() += count(6)?;
            }
            _ => return None,
        }
        Some(())
    }
}

impl QueueRows {
    fn finish(self, place: Place, has_second_pass: bool) -> QueueCounts {
        let before = self.passes[0];
        let after = self.passes[usize::from(has_second_pass)];
        let through = |sums: Sums| sums.published + sums.acked + sums.auto_acked;
        // A node that was once the queue's home can still have its old statistics.
        let of_home = self
            .statistics
            .iter()
            .find(|(node, _)| Some(node) == self.home.as_ref());
        let statistics = of_home.map(|(_, contents)| *contents);
        QueueCounts {
            place,
            moved: Moved {
                published: positive(before.published),
                delivered: positive(after.delivered),
                redelivered: positive(after.redelivered),
                acked: positive(after.acked),
                auto_acked: positive(after.auto_acked),
            },
            movement: positive(through(after) - through(before) + signed(self.counts.movement)),
            contents: self.counts.contents.or(statistics),
            is_deleted: self.home.is_none(),
            ..self.counts
        }
    }
}

fn place_of(resource: &Term) -> Option<Place> {
    let resource = ResourceName::decode(resource)?;
    Some((resource.vhost, resource.name))
}

/// Reads a map, or a list of pairs, whose keys are atoms.
fn atom_pairs<'t, 'a>(term: &'t Term<'a>) -> Option<BTreeMap<&'t [u8], &'t Term<'a>>> {
    let mut pairs = BTreeMap::new();
    if let Term::Map(entries) = term {
        for (key, value) in entries {
            pairs.insert(key.as_atom()?, value);
        }
        return Some(pairs);
    }
    for pair in term.as_list()? {
        let [key, value] = pair.as_tuple()?;
        pairs.insert(key.as_atom()?, value);
    }
    Some(pairs)
}

/// A hash that stays the same from one release to the next, since books are stored (FNV-1a).
fn fingerprint(bytes: &[u8]) -> u64 {
    let hash = bytes.iter().fold(0x811c_9dc5_u32, |hash, byte| {
        (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193)
    });
    hash.into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::read::live::fake_cluster::page;

    #[test]
    fn the_entry_node_is_not_blamed_alone_for_a_silent_member() {
        for (body, is_silence) in [
            ("timeout", true),
            ("{error,{b,timeout}}", true),
            ("{error,{b,nodedown}}", true),
            ("{error,undef}", false),
        ] {
            let mut counting = QueueCounting::default();
            counting.accept(&page("a", "failed", body)).unwrap();
            let error = counting.finish().unwrap_err().to_string();
            assert_eq!(error.contains("or a member"), is_silence, "{error}");
        }
    }
}
