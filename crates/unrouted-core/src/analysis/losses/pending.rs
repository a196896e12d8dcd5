//! How much of an account's shortfall is *pending*: neither booked nor excused.
//!
//! Traffic blurs that figure, so it comes as what is sure, what is likely and the most it can be.

use super::account::Account;
use super::window::{Bounds, Inflow, Sample, median, unacknowledged_deliveries};
use crate::model::traffic::{CountOrigin, CountedType, positive, signed};

/// A busy queue's shortfall is no message on its way once so many answers have shown it.
const ENOUGH_ANSWERS: usize = 6;
/// The same for a single message in a queue that has never lost one.
const ENOUGH_FOR_ONE_MESSAGE: usize = 12;
const ENOUGH_STILL_ANSWERS: usize = 4;
const MOST_UNCLEAR_IN_A_ROW: usize = 3;

/// What a queue has answered since it last showed that nothing is pending.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Answers {
    /// How many showed more missing than is booked.
    pub(super) short: usize,
    /// In how many of the latest ones the traffic during the read could hide a shortfall.
    unclear: usize,
    /// The shortfall that the latest answers with nothing moving have shown, and how many they are.
    /// On a busy broker they are too far apart for one window.
    still: Option<(i64, usize)>,
}

impl Answers {
    /// `pending` is by this sample. Its movement is by how much more may be missing.
    pub(super) fn add(&mut self, pending: i64, sample: &Sample) {
        let movement = sample.movement;
        let shortfall = sample.shortfall(Inflow::Published).unwrap_or(0);
        let allowed = shortfall..=shortfall + signed(movement);
        self.still.take_if(|(it, _)| !allowed.contains(it));
        if movement == 0 {
            self.still.get_or_insert((shortfall, 0)).1 += 1;
        }
        if pending > 0 {
            self.short += 1;
            self.unclear = 0;
        } else if pending + signed(movement) > 0 && self.unclear < MOST_UNCLEAR_IN_A_ROW {
            self.unclear += 1;
        } else {
            *self = Self::default();
        }
    }

    /// The shortfall by `Inflow::Published`, if enough answers agree on it exactly.
    fn steady(&self) -> Option<i64> {
        let (shortfall, answers) = self.still?;
        (answers >= ENOUGH_STILL_ANSWERS).then_some(shortfall)
    }
}

/// What is pending in an account.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Pending {
    pub(super) sure: u64,
    pub(super) likely: u64,
    pub(super) most: u64,
}

impl Pending {
    fn or_larger(self, other: Self) -> Self {
        Self {
            sure: self.sure.max(other.sure),
            likely: self.likely.max(other.likely),
            most: self.most.max(other.most),
        }
    }
}

impl Account {
    fn base(&self, inflow: Inflow) -> Option<i64> {
        let offset = match inflow {
            Inflow::Published => self.offset.unwrap_or(0),
            Inflow::Entered => self.offset_of_entered?,
        };
        Some(offset + self.booked)
    }

    pub(super) fn pending(&self, origin: CountOrigin) -> Pending {
        let by_entered = self.pending_by(Inflow::Entered, origin);
        self.pending_by(Inflow::Published, origin)
            .or_larger(by_entered)
    }

    pub(super) fn pending_by(&self, inflow: Inflow, origin: CountOrigin) -> Pending {
        let Some(base) = self.base(inflow) else {
            return Pending::default();
        };
        let bounds = self.window(origin).bounds(inflow);
        let above = |figure: Option<i64>| figure.map_or(0, |figure| positive(figure - base));
        let mut pending = Pending {
            most: above(bounds.most),
            ..Pending::default()
        };
        if self.samples.is_empty() && inflow == Inflow::Published {
            let if_empty = signed(self.moved.published) - signed(self.moved.consumed());
            pending.most = above(Some(if_empty));
        }
        if !self.has_books() {
            return pending;
        }
        pending.sure = above(bounds.lower);
        // A queue numbers a message when it has it. So by that count a message can be on its way
        // only to a consumer that does not acknowledge.
        let has_none_on_the_way = inflow == Inflow::Entered && self.moved.auto_acked == 0;
        let steady = above(match inflow {
            Inflow::Published => bounds.steady.or(self.answers.steady()),
            Inflow::Entered => bounds.steady,
        });
        if pending.sure > 0 || has_none_on_the_way || self.has_lasted(steady) {
            pending.sure = pending.sure.max(steady);
        }
        // No read finds a very busy queue still, and its polls are many messages apart.
        let least = above(bounds.least_live);
        let exceeds_traffic = || {
            let has_lasted = self.booked > 0 || self.answers.short >= ENOUGH_ANSWERS;
            has_lasted && least > self.window(origin).most_on_their_way()
        };
        if pending.sure > 0 || (least > 2 && (has_none_on_the_way || exceeds_traffic())) {
            pending.sure = pending.sure.max(least);
        }
        pending.likely = pending.sure;
        // A message on its way is seldom in every sample.
        if let Some((least, usual)) = bounds.likely {
            pending.likely = pending.sure.max(above(Some(usual.min(least))));
        }
        pending.most = pending.most.max(pending.likely);
        pending
    }

    /// Whether `pending.likely` is all that is missing. The first answers of a busy queue give only
    /// a part, so most of its answers must show that figure.
    pub(super) fn is_exactly(&self, pending: Pending, origin: CountOrigin) -> bool {
        let usual = |inflow| {
            let (_, usual) = self.window(origin).bounds(inflow).likely?;
            Some(positive(usual - self.base(inflow)?))
        };
        let usual = usual(Inflow::Published).max(usual(Inflow::Entered));
        pending.most == pending.likely || usual == Some(pending.likely)
    }

    /// Whether every answer was short by more messages than are booked, although so few that they
    /// could be on their way.
    pub(super) fn is_too_busy_to_tell(&self, origin: CountOrigin) -> bool {
        let least = self.window(origin).bounds(Inflow::Published).least_live;
        let pending = least.zip(self.base(Inflow::Published));
        self.answers.short >= ENOUGH_ANSWERS && pending.is_some_and(|(it, base)| it - base > 2)
    }

    /// Whether a shortfall that the last few answers agree on is more than messages on their way.
    ///
    /// A publisher that waits for each confirm often has one on its way. With a quorum queue, it
    /// can be a whole batch.
    fn has_lasted(&self, shortfall: u64) -> bool {
        match shortfall {
            2.. if self.kind() == Some(CountedType::Classic) => true,
            1 if self.booked == 0 => self.answers.short >= ENOUGH_FOR_ONE_MESSAGE,
            _ => self.answers.short >= ENOUGH_ANSWERS,
        }
    }

    /// What is pending if the dead letters that were sent here count as messages that went in. It
    /// is for a queue that does not number its messages. `on_their_way` may have come too.
    pub(super) fn pending_with_letters(&self, on_their_way: u64, origin: CountOrigin) -> Pending {
        let mut pending = self.pending(origin);
        if self.is_numbered() || !self.has_books() {
            return pending;
        }
        let bounds = self.window(origin).bounds(Inflow::Published);
        let with = |letters: u64, shortfall: Option<i64>| {
            shortfall.map_or(0, |it| positive(it + signed(letters) - self.booked))
        };
        if self.is_from_zero {
            let usual = bounds.likely.map(|(_, usual)| usual).or(bounds.lower);
            pending.likely = pending.likely.max(with(self.letters_received, usual));
        }
        // In a retry loop, only the deliveries show how many messages went round.
        if self.messages == 0 || bounds.likely.is_some() {
            pending.likely = pending.likely.max(self.returned());
        }
        let most = with(self.letters_possible + on_their_way, bounds.most);
        pending.most = pending.most.max(pending.likely).max(most);
        pending
    }

    /// Whether `Inflow::Entered` covers all that is pending.
    fn is_numbered(&self) -> bool {
        let last = self.samples.last();
        self.is_entered_from_zero && last.is_some_and(|last| last.contents.entered.is_some())
    }

    /// How many more deaths than are booked the queue had at the last read, if it was asked then.
    pub(super) fn newest_deaths(&self) -> u64 {
        let Some(last) = self.samples.last().filter(|last| last.contents.is_live) else {
            return 0;
        };
        let mut deaths = self.apparent();
        if self.letters_received > 0 && self.is_from_zero && !self.is_numbered() {
            let shortfall = last.shortfall(Inflow::Published).unwrap_or(0);
            deaths = deaths.max(shortfall + signed(self.letters_received) - self.booked);
        }
        positive(deaths)
    }

    /// How many more messages the queue has had, by its last sample, than channels published.
    pub(super) fn came_without_channel(&self) -> u64 {
        let last = self.samples.last();
        let shortfall = last.and_then(|last| last.shortfall(Inflow::Published));
        positive(self.booked - shortfall.unwrap_or(self.booked))
    }

    /// What the last sample shows as pending, which is below zero if more came out than went in.
    pub(super) fn apparent(&self) -> i64 {
        let pending = |inflow| Some(self.samples.last()?.shortfall(inflow)? - self.base(inflow)?);
        let larger = pending(Inflow::Published).max(pending(Inflow::Entered));
        larger.unwrap_or(0)
    }

    /// How many more messages the queue may have had than channels are known to have published.
    pub(super) fn surplus(&self, origin: CountOrigin) -> u64 {
        let Bounds { lower, likely, .. } = self.window(origin).bounds(Inflow::Published);
        let seen = self.samples.iter();
        let usual = median(
            seen.filter_map(|s| s.shortfall(Inflow::Published))
                .collect(),
        );
        let mut shortfall = likely.map(|(_, usual)| usual).or(lower).or(usual);
        // What is booked can be newer than those figures.
        if self.booked > 0
            && let Some(last) = self.samples.last().filter(|last| last.contents.is_live)
        {
            shortfall = shortfall.max(last.shortfall(Inflow::Published));
        }
        match shortfall.zip(self.offset) {
            Some((shortfall, offset)) => positive(offset + self.booked - shortfall),
            None => 0,
        }
    }

    /// How many messages a consumer got, did not acknowledge, and did not get again. A delivery on
    /// its way looks the same, so one sample is no evidence.
    pub(super) fn returned(&self) -> u64 {
        let live = self.samples.iter().filter(|sample| sample.contents.is_live);
        let live: Vec<i64> = live.map(returned_at).collect();
        let figure = match live.len() {
            0..3 => self.samples.iter().map(returned_at).min(),
            _ => median(live),
        };
        positive(figure.unwrap_or(0) - self.returns_booked)
    }

    /// The most that [`Self::returned`] can be.
    pub(super) fn most_returned(&self) -> u64 {
        let has_live = self.samples.iter().any(|sample| sample.contents.is_live);
        let best = self.samples.iter();
        let best = best.filter(|sample| sample.contents.is_live == has_live);
        let figures = best.map(|sample| returned_at(sample) + signed(sample.movement));
        positive(figures.max().unwrap_or(0) - self.returns_booked)
    }
}

fn returned_at(sample: &Sample) -> i64 {
    unacknowledged_deliveries(sample.moved, Some(sample.contents))
}
