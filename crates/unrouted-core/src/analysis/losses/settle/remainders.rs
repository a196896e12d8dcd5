//! Books what has no queue, so that the sum is right.

use super::{LONGEST_HOLD_SECONDS, Settling, take};
use crate::analysis::losses::claims::forwarded_among;
use crate::analysis::losses::report::Reason;
use crate::analysis::losses::wording;
use crate::model::traffic::{Death, DeathCounter, positive, signed};

impl Settling<'_> {
    /// How many messages surely went missing in queues that have been deleted.
    fn lost_elsewhere(&self) -> u64 {
        let books = &*self.books;
        let totals = books.last.totals.unwrap_or_default();
        if !self.origin.can_ask_queues()
            || books.moments.len() < 3
            || !books.last.unread.is_empty()
            || totals.deleted_queues <= books.deleted_queues
        {
            return 0;
        }
        // Publishes that are missing from a queue's counts look as if they went elsewhere.
        let mut of_targets: u64 = 0;
        let mut of_others: u64 = 0;
        for account in &books.accounts {
            match books.profiles.all_targets.contains(&account.place) {
                true => of_targets += account.surplus(self.origin),
                false => of_others += account.surplus(self.origin),
            }
        }
        if books.settings.is_final {
            let forwarded = books.moments.last().map(|last| forwarded_among(&last.died));
            of_targets = of_targets.saturating_sub(forwarded.unwrap_or(0));
            of_others = of_others.saturating_sub(totals.routed_without_channel);
        }
        positive(books.pending_elsewhere().unwrap_or(0)).saturating_sub(of_targets + of_others)
    }

    /// A row cannot be taken back, and a busy queue can take some polls to show its exact count.
    fn less_what_may_find_a_queue(&mut self, counter: DeathCounter, count: u64) -> u64 {
        if count > 0 && !self.books.settings.is_final {
            let room = self.books.room_for(counter);
            let since = *self.books.held_since.entry(counter).or_insert(self.now);
            if room > 0 && (0.0..LONGEST_HOLD_SECONDS).contains(&(self.now - since)) {
                return count.saturating_sub(room);
            }
        }
        self.books.held_since.remove(&counter);
        count
    }

    /// These deaths are taken to be in the rows without a reason, so only those can tell of them.
    fn name_possible_reasons(&mut self, deaths: &[Death]) {
        let settled = &mut self.settled;
        for loss in settled.recent.iter_mut().chain(&mut settled.earlier) {
            if !deaths.is_empty() && loss.reason == Reason::Unexplained && loss.queue.is_some() {
                wording::may_have_died(loss, deaths);
            }
        }
    }

    /// Books the deaths that fit no queue, and what went with queues that have no account.
    pub(super) fn book_remainders(&mut self) {
        let is_due = self.books.settings.is_final || self.books.is_window_full();
        let elsewhere = if is_due { self.lost_elsewhere() } else { 0 };
        let mut unexplained_elsewhere = elsewhere;
        let mut held_back = self.waiting;
        for account in &self.books.accounts {
            if self.books.awaits_settings(account) {
                held_back += account.pending(self.origin).most;
            }
        }
        let is_any_in_doubt = self.books.profiles.may_lose_letters();
        let due = self.books.unplaced_earlier();
        self.books
            .held_since
            .retain(|counter, _| due.contains_key(counter));
        let beyond_queues = self.books.unplaced_beyond_queues();
        let mut without_row = Vec::new();
        for (counter, count) in self.books.unplaced_now() {
            let due = due.get(&counter).copied().unwrap_or(0);
            let beyond = beyond_queues.get(&counter).copied().unwrap_or(0);
            let of_elsewhere = take(&mut unexplained_elsewhere, beyond);
            let mut rest = count - of_elsewhere;
            let mut in_rows = 0;
            if !counter.forwarded {
                // Not the deaths of a queue that keeps losing, which it will claim later.
                let old = beyond.min(due).saturating_sub(of_elsewhere);
                for kind in [Some(counter.kind), None] {
                    let booked = self.booked_without_reason.entry(kind).or_default();
                    in_rows += take(booked, old - in_rows);
                }
                rest -= in_rows;
            }
            if in_rows > 0 && !without_row.contains(&counter.death) {
                without_row.push(counter.death);
            }
            let rest = rest.min(due.saturating_sub(of_elsewhere + in_rows));
            let rest = rest - take(&mut held_back, rest);
            let rest = self.less_what_may_find_a_queue(counter, rest);
            self.books
                .mark_placed(counter, of_elsewhere + in_rows + rest);
            let unseen = &mut self.books.booked_without_place;
            if counter.forwarded {
                unseen.forwarded += signed(rest);
                if is_any_in_doubt {
                    self.settled.unfollowed += of_elsewhere + rest;
                }
            } else {
                unseen.otherwise += signed(rest);
                self.add(wording::unplaced_deaths(counter, of_elsewhere + rest));
            }
        }
        self.name_possible_reasons(&without_row);
        let mut deleted = wording::unplaced(Reason::QueueDeleted, unexplained_elsewhere);
        // Traffic during a read lowers the figure.
        let moments = &self.books.moments;
        deleted.at_least |= moments.windows(2).any(|it| it[0].traffic != it[1].traffic);
        self.add(deleted);
        if let Some(offset) = &mut self.books.offset_elsewhere {
            *offset += signed(elsewhere);
        }
        self.books.is_past_opening |= is_due;
    }
}
