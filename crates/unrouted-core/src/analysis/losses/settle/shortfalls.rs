//! Books the shortfalls that no counter gives a reason for.

use super::{LONGEST_HOLD_SECONDS, Settling};
use crate::analysis::losses::account::{Existence, Waiting};
use crate::analysis::losses::claims::forwarded_among;
use crate::analysis::losses::report::Reason;
use crate::analysis::losses::window::{Inflow, Sample};
use crate::analysis::losses::wording;
use crate::model::traffic::{CountOrigin, signed};

impl Settling<'_> {
    /// Books the shortfalls that no counter explains.
    pub(super) fn book_shortfalls(&mut self) {
        let forwarded = forwarded_among(&self.books.unplaced_now());
        let forwarded_elsewhere = forwarded_among(&self.books.unplaced_beyond_queues());
        // What is hidden in each of several queues, because the same doubt applies to all of them.
        let mut hidden = 0;
        let mut largest_doubt = 0;
        let mut most_handed_on = 0;
        for index in 0..self.books.accounts.len() {
            let shortfall = self.sure_shortfall(index);
            let account = &self.books.accounts[index];
            // A watcher leaves such a shortfall pending, since it may be the start of a larger one.
            let is_too_small =
                !self.books.settings.is_final && self.books.is_within_error(account, shortfall);
            if shortfall == 0 || is_too_small {
                self.books.accounts[index].waiting = None;
                continue;
            }
            let may_forward = account.profile.as_ref().is_none_or(|it| it.may_hand_on());
            let doubt = self.books.doubt(account);
            let handed_on = match (may_forward, &account.profile) {
                (false, _) => 0,
                (true, Some(_)) => forwarded,
                (true, None) => forwarded_elsewhere,
            };
            let is_own = account.is_own();
            // Without its settings, a queue may have refused these messages or sent them on.
            let is_unknown = account.profile.is_none() && account.existence == Existence::Exists;
            let cannot_tell = is_unknown
                || self.books.is_within_error(account, shortfall)
                || (may_forward && !self.books.last.counts_deaths());
            let waiting = account.waiting;
            let least_doubt = self.books.least_doubt(account);
            let Some(mut shortfall) = self.once_it_has_lasted(index, shortfall) else {
                self.waiting += shortfall;
                continue;
            };
            let mut lost = shortfall.saturating_sub(doubt + handed_on);
            if cannot_tell {
                lost = 0;
            } else if !is_own {
                most_handed_on = most_handed_on.max(handed_on);
                hidden += shortfall - lost;
                largest_doubt = largest_doubt.max(doubt);
            }
            // A watcher can wait until the dead letters are placed with the queues that sent them.
            let lasting_doubt = match self.books.settings.is_final {
                true => least_doubt + handed_on,
                false => least_doubt,
            };
            let may_be_more = !cannot_tell && shortfall > lost + lasting_doubt;
            let may_wait =
                |it: &Waiting| (0.0..LONGEST_HOLD_SECONDS).contains(&(self.now - it.since));
            if let Some(mut waiting) = waiting.filter(|it| may_be_more && may_wait(it)) {
                // Only traffic during the reads keeps the rest in doubt, and that may pass.
                waiting.shortfall = shortfall - lost;
                self.waiting += waiting.shortfall;
                self.books.accounts[index].waiting = Some(waiting);
                shortfall = lost;
            }
            if shortfall > 0 {
                self.book_shortfall(index, shortfall, lost);
            }
        }
        largest_doubt += most_handed_on;
        let is_api = self.origin == CountOrigin::Api;
        if self.books.settings.is_final && !is_api && hidden > largest_doubt {
            *self.booked_without_reason.entry(None).or_default() += hidden - largest_doubt;
            self.add(wording::unplaced(
                Reason::Unexplained,
                hidden - largest_doubt,
            ));
        }
    }

    /// What is pending in an account for sure, without what its queue never took.
    fn sure_shortfall(&mut self, index: usize) -> u64 {
        if !self.books.last.unread.is_empty() {
            return 0;
        }
        let account = &mut self.books.accounts[index];
        let by_entered = account.pending_by(Inflow::Entered, self.origin).sure;
        let by_published = account.pending_by(Inflow::Published, self.origin).sure;
        let refused = by_published.saturating_sub(by_entered);
        if account.profile.as_ref().is_some_and(|it| it.refuses) {
            // The nodes' counters may still explain them.
            if refused > 0 && (self.books.settings.is_final || account.samples.len() > 3) {
                account.excuse(refused);
                self.settled.refused.push((account.place.clone(), refused));
            }
            return by_entered;
        }
        by_published.max(by_entered)
    }

    /// A watcher books a shortfall only if it is still there after a new snapshot. That shows
    /// whether a new setting explains it.
    fn once_it_has_lasted(&mut self, index: usize, shortfall: u64) -> Option<u64> {
        if self.books.settings.is_final {
            return Some(shortfall);
        }
        let awaits_settings = self.books.awaits_settings(&self.books.accounts[index]);
        let number = self.books.settings.number;
        // Elimination may still find a reason, but it needs deaths that are a few reads old.
        let has_had_its_turn = match self.books.moments.first() {
            Some(first) if !self.books.unplaced_now().is_empty() => first.at,
            // What the agent has missed is known only when every recent read shows it.
            Some(first) if self.origin == CountOrigin::Agent => first.at,
            _ => self.now,
        };
        let account = &mut self.books.accounts[index];
        match account.waiting {
            _ if awaits_settings => None,
            Some(waiting)
                if waiting.since <= has_had_its_turn
                    && (waiting.snapshot < number || account.was_deleted) =>
            {
                account.waiting = None;
                Some(waiting.shortfall.min(shortfall))
            }
            _ => {
                account.waiting.get_or_insert(Waiting {
                    shortfall,
                    since: self.now,
                    snapshot: number,
                });
                None
            }
        }
    }

    fn book_shortfall(&mut self, index: usize, shortfall: u64, lost: u64) {
        let unseen = self.books.unseen;
        let account = &mut self.books.accounts[index];
        // What a fresh queue never numbered was published to an earlier queue of its name.
        let never_entered = |sample: &Sample| {
            let received = sample
                .contents
                .entered?
                .saturating_add(sample.moved.auto_acked);
            Some(sample.moved.published.saturating_sub(received))
        };
        let mut of_earlier_queue = 0;
        let takes_all = account.profile.as_ref().is_some_and(|it| !it.turns_away());
        if self.books.settings.is_final && account.is_entered_from_zero && takes_all {
            let figures = account.samples.iter().filter_map(never_entered);
            of_earlier_queue = figures.min().unwrap_or(0).min(lost);
        }
        let deleted = match account.was_deleted {
            true => lost,
            // The agent may have kept only a part of that queue's counts.
            false if !self.origin.is_exact() => 0,
            false => of_earlier_queue,
        };
        let unexplained = lost - deleted.max(of_earlier_queue);
        account.book(shortfall, self.now);
        account.has_unexplained |= unexplained > 0;
        let has_room = account.pending(self.origin).most > 0;
        if !has_room {
            account.unseen = unseen;
        }
        let in_doubt = shortfall - deleted - unexplained;
        // No counter shows dead letters as they arrive, so they can take the place of lost messages.
        let may_be_hidden = !self.books.settings.is_final
            && account.letters_possible > 0
            && account.offset_of_entered.is_none();
        let mut rows = [
            wording::went_with_queue(account, deleted),
            wording::unexplained(account, unexplained, &self.books.last),
        ];
        if in_doubt > 0 && !account.is_own() {
            let place = account.place.clone();
            self.settled.in_doubt.push((place, in_doubt));
        }
        // What happened to a forgotten queue after its last read is in the figures for elsewhere.
        if account.existence == Existence::Forgotten
            && let Some(offset) = &mut self.books.offset_elsewhere
        {
            *offset -= signed(in_doubt);
        }
        let kind = self.books.accounts[index].kind();
        *self.booked_without_reason.entry(kind).or_default() += deleted + unexplained;
        // A watcher books later what is still pending, but never what is in doubt.
        let is_pending = has_room && self.books.settings.is_final;
        for row in &mut rows {
            row.at_least = is_pending || in_doubt > 0 || may_be_hidden;
        }
        for row in rows {
            self.add_of_account(index, row);
        }
    }
}
