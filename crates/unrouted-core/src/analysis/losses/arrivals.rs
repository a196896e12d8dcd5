//! Finds dead letters that left their queue and reached no other.
//!
//! No counter has them. But what a queue got beyond the publishes is what arrived there as a dead
//! letter, and that can be compared with what its *sources* sent along one path.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::account::{Account, Existence};
use super::books::Books;
use super::profile::{DeadLetterPath, DeadLetters};
use super::window::{Inflow, ON_ITS_WAY, Sample};
use crate::model::name::Name;
use crate::model::traffic::{CountedType, Place, positive, signed};

/// A target's name, when its account was opened, and whether it numbers its messages.
type Counted = (Name, f64, bool);

/// The dead letters of one path.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct PathBooks {
    pub(super) path: DeadLetterPath,
    pub(super) sent: i64,
    /// The part of `sent` that has not been compared with arrivals yet.
    pub(super) unchecked: u64,
    /// Whether the bindings leave it open that those arrived.
    pub(super) is_in_doubt: bool,
    /// The queues that sent those.
    pub(super) sources: BTreeSet<Name>,
    /// What was sent and did not arrive, as far as that is booked or is no loss.
    offset: Option<i64>,
    /// How the arrivals of each target were counted. Another way needs another offset.
    counted: Vec<Counted>,
}

impl PathBooks {
    pub(super) fn new(path: DeadLetterPath) -> Self {
        Self {
            path,
            sent: 0,
            unchecked: 0,
            is_in_doubt: false,
            sources: BTreeSet::new(),
            offset: None,
            counted: Vec::new(),
        }
    }
}

/// How many dead letters have arrived in some queues.
#[derive(Default)]
struct Arrivals {
    least: i64,
    most: i64,
    is_from_zero: bool,
    counted: Vec<Counted>,
}

impl Books {
    /// Notes in the accounts of their targets that some dead letters were sent.
    pub(super) fn add_letters(&mut self, letters: &DeadLetters, count: u64) {
        for name in self
            .profiles
            .targets
            .get(&letters.path)
            .into_iter()
            .flatten()
        {
            let place = (letters.path.vhost.clone(), name.clone());
            if let Some(position) = self.positions.get(&place) {
                let target = &mut self.accounts[*position];
                target.letters_possible += count;
                if letters.sure_targets.contains(name) {
                    target.letters_received += count;
                }
            }
        }
    }

    /// Compares one path's dead letters with their arrivals, and returns how many are missing.
    /// `None` if that cannot be told now.
    pub(super) fn missing_on(&self, books: &mut PathBooks) -> Option<u64> {
        let arrivals = self.arrivals_on(books)?;
        if books.counted != arrivals.counted {
            let is_first = books.counted.is_empty();
            books.offset = (is_first && arrivals.is_from_zero).then_some(0);
            books.counted = arrivals.counted;
        }
        // Copies for several queues, and dead letters of other paths, would hide later losses.
        let on_their_way: u64 = self.unplaced_now().values().sum();
        let highest = books.sent + signed(on_their_way) - arrivals.least;
        let offset = books.offset.map_or(highest, |offset| offset.min(highest));
        let missing = positive(books.sent - arrivals.most - offset).min(books.unchecked);
        let was_known = books.offset.replace(offset + signed(missing)).is_some();
        was_known.then_some(missing)
    }

    fn arrivals_on(&self, books: &PathBooks) -> Option<Arrivals> {
        let names = self.profiles.targets.get(&books.path)?;
        let vhost = &books.path.vhost;
        if names.is_empty() || !self.last.unread.is_empty() {
            return None;
        }
        let mut arrivals = Arrivals {
            is_from_zero: true,
            ..Arrivals::default()
        };
        let mut has_old_depths = false;
        for name in names {
            let target = self.account(&(vhost.clone(), name.clone()))?;
            let first = target.samples.iter().find(|it| it.contents.is_live);
            let first = first.or(target.samples.first())?;
            let last = target.samples.last()?;
            let profile = target.profile.as_ref()?;
            let is_numbered = first.contents.entered.is_some() && last.contents.entered.is_some();
            // What leaves such a queue by itself, or by a purge, would look as if it never came.
            let keeps_all = !profile.has_ttl_or_length()
                && profile.dead_letters.is_none()
                && target.has_books()
                && target.returned() == 0;
            let can_count = is_numbered || (keeps_all && books.is_in_doubt);
            if !can_count || last.at - target.samples[0].at < ON_ITS_WAY || profile.turns_away() {
                return None;
            }
            if !last.contents.is_live {
                if !self.is_at_rest(target) {
                    return None;
                }
                has_old_depths = true;
            }
            arrivals.least += least_received(first) - signed(last.moved.published + last.movement);
            arrivals.most += most_received(last) - signed(first.moved.published);
            arrivals.is_from_zero &= match is_numbered {
                true => target.is_entered_from_zero,
                false => target.is_from_zero && self.doubt(target) == 0,
            };
            let counted = (name.clone(), target.since, is_numbered);
            arrivals.counted.push(counted);
        }
        let is_source_at_rest = |name: &Name| {
            let source = self.account(&(vhost.clone(), name.clone()));
            source.is_some_and(|source| self.is_at_rest(source))
        };
        (!has_old_depths || books.sources.iter().all(is_source_at_rest)).then_some(arrivals)
    }

    fn is_at_rest(&self, account: &Account) -> bool {
        let window = account.window(self.last.origin);
        let has_bounds = window.bounds(Inflow::Published).lower;
        has_bounds.is_some() && window.is_unchanged()
    }

    pub(super) fn has_queue(&self, vhost: &Name, name: &Name) -> bool {
        self.positions.contains_key(&(vhost.clone(), name.clone()))
    }

    /// The accounts of the queues that a path can lead to.
    pub(super) fn targets_of(&self, path: &DeadLetterPath) -> impl Iterator<Item = &Account> {
        let names = self.profiles.targets.get(path).into_iter().flatten();
        names.filter_map(|name| self.account(&(path.vhost.clone(), name.clone())))
    }

    fn account(&self, place: &Place) -> Option<&Account> {
        self.accounts.get(*self.positions.get(place)?)
    }

    /// The most that one queue of a vhost got beyond its publishes, although no dead letters lead
    /// there now. Those may be dead letters of a binding that has since been removed.
    pub(super) fn stray_arrivals(&self, vhost: &Name, at_most: u64) -> u64 {
        let totals = self.last.totals.unwrap_or_default();
        let mut strays = 0;
        for account in &self.accounts {
            if account.place.0 != *vhost
                || account.existence != Existence::Exists
                || account.kind() != Some(CountedType::Classic)
                || !account.is_entered_from_zero
                || account.is_own()
                || self.profiles.all_targets.contains(&account.place)
            {
                continue;
            }
            let beyond_publishes = |sample: &Sample| {
                let published = sample.moved.published + sample.movement;
                Some(signed(sample.contents.entered?) - signed(published))
            };
            let arrived = account.samples.iter().filter_map(beyond_publishes).min();
            let arrived = positive(arrived.unwrap_or(0) - signed(totals.routed_without_channel));
            if arrived <= at_most {
                strays = strays.max(arrived);
            }
        }
        strays
    }
}

fn least_received(sample: &Sample) -> i64 {
    match sample.contents.entered {
        Some(entered) => signed(entered),
        None => most_received(sample) - signed(sample.blur()),
    }
}

fn most_received(sample: &Sample) -> i64 {
    match sample.contents.entered {
        Some(entered) => signed(entered) + signed(sample.moved.auto_acked),
        None => signed(sample.contents.messages) + signed(sample.moved.consumed()),
    }
}
