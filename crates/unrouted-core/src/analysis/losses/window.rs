//! Bounds on a queue's shortfall, from its last few samples.
//!
//! The shortfall is what went in, less the depth, less what was consumed. Those are never read at
//! one moment, and a message on its way is in none of them. But what went in *earlier*, less the
//! depth, less what was consumed *later*, cannot be too high. The reverse order cannot be too low.

use crate::model::traffic::{Contents, CountOrigin, CountedType, Moved, positive, signed};

/// The seconds that we allow a message between a channel and a queue.
pub(super) const ON_ITS_WAY: f64 = 0.25;
/// The same for a quorum queue, whose members must first write the message to disk.
const ON_ITS_WAY_TO_QUORUM: f64 = 1.0;
/// How often a queue renews its statistics, and how often the management agent collects them.
pub(super) const STATISTICS_INTERVAL: f64 = 5.0;
/// The API's depths pass both. If it shows no rate, one interval has passed already.
pub(super) const API_AT_REST: f64 = STATISTICS_INTERVAL + 1.0;
const FEWEST_SAMPLES: usize = 4;
const MOST_SAMPLES: usize = 40;

#[derive(Clone, Copy, Debug)]
pub(super) struct Sample {
    pub(super) at: f64,
    pub(super) moved: Moved,
    pub(super) movement: u64,
    pub(super) contents: Contents,
    pub(super) is_busy: bool,
}

/// The two counts of what went into a queue. Each misses something.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Inflow {
    /// Misses dead letters, and the publishes of clients without a channel.
    Published,
    /// Misses what went straight to a consumer that does not acknowledge.
    Entered,
}

impl Sample {
    /// The shortfall, if it were all of one moment.
    pub(super) fn shortfall(&self, inflow: Inflow) -> Option<i64> {
        self.shortfall_between(inflow, self, self)
    }

    /// By how much the depth can be too high. A quorum queue's depth has one more for each command
    /// that waits for the disk, and it still has all the messages that such a command acknowledges.
    fn most_excess_depth(&self) -> u64 {
        // A classic queue numbers its messages.
        let may_be_quorum = self.contents.entered.is_none();
        match self.contents.is_live && may_be_quorum && self.movement > 0 {
            true => self.movement.saturating_add(self.contents.unacknowledged),
            false => 0,
        }
    }

    /// By how much more the shortfall may be than this sample shows.
    pub(super) fn blur(&self) -> u64 {
        self.movement.max(self.most_excess_depth())
    }

    /// With this sample's depth, what `of_inflow` had published, and what `of_outflow` consumed.
    fn shortfall_between(
        &self,
        inflow: Inflow,
        of_inflow: &Self,
        of_outflow: &Self,
    ) -> Option<i64> {
        let went_in = match inflow {
            Inflow::Published => of_inflow.moved.published,
            Inflow::Entered => self.contents.entered?,
        };
        let consumed = of_outflow.moved.consumed();
        Some(signed(went_in) - signed(self.contents.messages) - signed(consumed))
    }
}

/// What the samples say about one shortfall.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Bounds {
    /// It is at least this.
    pub(super) lower: Option<i64>,
    /// It was at most this, at that time.
    pub(super) upper: Option<(i64, f64)>,
    /// The smallest that any live sample allows, and what most of them show. A message on its way
    /// can put both off by a few.
    pub(super) likely: Option<(i64, i64)>,
    /// Several live samples, each with nothing moving, all show this.
    pub(super) steady: Option<i64>,
    /// The smallest that any of several live samples shows.
    pub(super) least_live: Option<i64>,
    /// The most that it can have been when the window began.
    pub(super) most: Option<i64>,
}

/// The seconds that a window must span, so that statistics alone give bounds.
pub(super) fn full_span(origin: CountOrigin) -> f64 {
    match origin {
        CountOrigin::Api => 3.0 * STATISTICS_INTERVAL,
        _ => 2.0 * STATISTICS_INTERVAL,
    }
}

/// Adds an item, and drops the oldest ones that the span does not need.
pub(super) fn slide<T>(items: &mut Vec<T>, item: T, time: fn(&T) -> f64, origin: CountOrigin) {
    let now = time(&item);
    // The clock was set back.
    items.retain(|earlier| time(earlier) <= now);
    items.push(item);
    while items.len() > FEWEST_SAMPLES && now - time(&items[1]) >= full_span(origin) {
        items.remove(0);
    }
    if items.len() > MOST_SAMPLES {
        items.remove(MOST_SAMPLES / 2);
    }
}

pub(super) fn unacknowledged_deliveries(moved: Moved, contents: Option<Contents>) -> i64 {
    let held = contents.map_or(0, |contents| contents.unacknowledged);
    signed(moved.delivered) - signed(moved.redelivered) - signed(moved.acked) - signed(held)
}

/// The lower of the two middle values, if there are two.
pub(super) fn median(mut values: Vec<i64>) -> Option<i64> {
    values.sort_unstable();
    values.get(values.len().checked_sub(1)? / 2).copied()
}

pub(super) struct Window<'a> {
    pub(super) samples: &'a [Sample],
    pub(super) origin: CountOrigin,
    pub(super) kind: Option<CountedType>,
    /// The deliveries that are known to have ended without an acknowledgement.
    pub(super) returns_booked: i64,
}

impl Window<'_> {
    pub(super) fn bounds(&self, inflow: Inflow) -> Bounds {
        let mut bounds = Bounds::default();
        for (index, depth) in self.samples.iter().enumerate() {
            let Some((earlier, later)) = self.around(index) else {
                continue;
            };
            bounds.lower = bounds
                .lower
                .max(depth.shortfall_between(inflow, earlier, later));
            if let Some(upper) = depth.shortfall_between(inflow, later, earlier) {
                let excess = depth
                    .most_excess_depth()
                    .max(self.held_although_acked(depth));
                bounds.upper = Some((upper + signed(later.movement) + signed(excess), depth.at));
            }
        }
        // A message that was on its way for longer than we allow may have arrived by now.
        if let (Some(first), Some(last)) = (self.samples.first(), self.samples.last()) {
            let outflow = if last.contents.is_live { last } else { first };
            if let Some(now) = last.shortfall_between(inflow, last, outflow) {
                let now = now + signed(last.movement);
                bounds.lower = bounds.lower.map(|lower| lower.min(now));
            }
        }
        self.add_live_figures(inflow, &mut bounds);
        if bounds.most.is_none() && inflow == Inflow::Published {
            bounds.most = bounds.upper.map(|(upper, _)| upper).or(self.rough_most());
        }
        bounds
    }

    /// How many messages the queue still has as unacknowledged, although by the channels' counts
    /// no consumer holds them.
    fn held_although_acked(&self, sample: &Sample) -> u64 {
        let returned = unacknowledged_deliveries(sample.moved, Some(sample.contents));
        positive(self.returns_booked - returned).min(sample.contents.unacknowledged)
    }

    /// Whether every answer of a quorum queue was unsure by more messages than its traffic explains.
    pub(super) fn is_waiting_for_disk(&self) -> bool {
        let live = || self.samples.iter().filter(|sample| sample.contents.is_live);
        // The first answer follows the read before it at once, so those two give no rate.
        let first = self.samples.iter().position(|it| it.contents.is_live);
        let samples = &self.samples[first.unwrap_or(0)..];
        let on_their_way = Window { samples, ..*self }.most_on_their_way();
        let is_behind = |sample: &Sample| {
            let unsure = sample
                .movement
                .saturating_add(self.held_although_acked(sample));
            sample.movement > 0 && unsure > on_their_way
        };
        self.kind == Some(CountedType::Quorum) && live().count() > 1 && live().all(is_behind)
    }

    fn seconds_on_the_way(&self) -> f64 {
        match self.kind {
            Some(CountedType::Classic) => ON_ITS_WAY,
            _ => ON_ITS_WAY_TO_QUORUM,
        }
    }

    /// How many messages can be on their way at the highest rate that the samples show.
    pub(super) fn most_on_their_way(&self) -> u64 {
        let pairs = self.samples.windows(2).map(|pair| {
            let traffic = |sample: &Sample| sample.moved.published + sample.moved.auto_acked;
            let moved = traffic(&pair[1]).saturating_sub(traffic(&pair[0]));
            let share = self.seconds_on_the_way() / (pair[1].at - pair[0].at);
            (moved as f64 * share).ceil() as u64
        });
        pairs.max().unwrap_or(0)
    }

    /// The nearest samples whose counts are surely from before and from after this one's depth.
    fn around(&self, index: usize) -> Option<(&Sample, &Sample)> {
        let depth = &self.samples[index];
        let before = &self.samples[..index];
        let after = |seconds: f64| {
            let mut later = self.samples[index..].iter();
            later.find(|later| later.at - depth.at >= seconds)
        };
        let before_by = |seconds: f64| before.iter().rfind(|early| depth.at - early.at >= seconds);
        if depth.contents.is_live {
            return before_by(self.seconds_on_the_way()).zip(after(ON_ITS_WAY));
        }
        let age = full_span(self.origin) - STATISTICS_INTERVAL;
        // A queue that nobody has used meanwhile has renewed its statistics.
        let is_long_enough = |early: &&Sample| match self.origin {
            CountOrigin::Api if !early.is_busy => depth.at - early.at >= API_AT_REST,
            _ => depth.at - early.at >= age,
        };
        if let Some(early) = before.iter().rfind(is_long_enough)
            && early.moved == depth.moved
        {
            return Some((early, depth));
        }
        // An operator can make the interval longer, so a busy queue must show that it renewed them.
        let previous = before.last()?;
        if previous.contents.is_live || previous.contents.stamp == depth.contents.stamp {
            return None;
        }
        before_by(age).zip(after(STATISTICS_INTERVAL))
    }

    fn add_live_figures(&self, inflow: Inflow, bounds: &mut Bounds) {
        if !self
            .samples
            .last()
            .is_some_and(|last| last.contents.is_live)
        {
            return;
        }
        // Each live sample's shortfall, and by how much more it may be.
        let live: Vec<(i64, i64)> = self
            .samples
            .iter()
            .filter(|sample| sample.contents.is_live)
            .filter_map(|sample| Some((sample.shortfall(inflow)?, signed(sample.movement))))
            .collect();
        let highs = live.iter().map(|(low, movement)| low + movement);
        bounds.most = highs.clone().max();
        let still = |samples: &[(i64, i64)]| -> Vec<i64> {
            let still = samples.iter().filter(|(_, movement)| *movement == 0);
            still.map(|(low, _)| *low).collect()
        };
        if let [earlier @ .., _] = &live[..]
            && earlier.len() >= 2
        {
            // Without the last sample, so that its dead letters have arrived by the last one.
            let lows = earlier.iter().map(|(low, _)| *low).collect();
            let best = still(earlier);
            let usual = median(if best.len() >= 2 { best } else { lows });
            bounds.likely = highs.min().zip(usual);
        }
        if live.len() >= FEWEST_SAMPLES {
            bounds.least_live = live.iter().map(|(low, _)| *low).min();
        }
        let recent = still(&live[live.len().saturating_sub(FEWEST_SAMPLES + 1)..]);
        if recent.len() >= 3 && recent.iter().all(|value| *value == recent[0]) {
            bounds.steady = Some(recent[0]);
        }
    }

    /// Without a depth that can be trusted, a queue in use may be empty.
    fn rough_most(&self) -> Option<i64> {
        let first = self.samples.first()?;
        let last = self.samples.last()?;
        if self.is_unchanged() {
            return last.shortfall(Inflow::Published);
        }
        Some(signed(last.moved.published) - signed(first.moved.consumed()))
    }

    pub(super) fn is_unchanged(&self) -> bool {
        self.samples.windows(2).all(|pair| {
            pair[0].moved == pair[1].moved && pair[0].contents.messages == pair[1].contents.messages
        })
    }
}
