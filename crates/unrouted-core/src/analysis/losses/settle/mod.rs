//! Books what has become certain, and makes the rows for it.
//!
//! Counted deaths are placed first. A shortfall that is left has no reason, and deaths that are
//! left have no place. The two can be the same messages, so they are never both booked in full.

mod deaths;
mod remainders;
mod shortfalls;

use std::collections::BTreeMap;

use super::account::Existence;
use super::books::Books;
use super::report::Loss;
use super::window::Inflow;
use crate::model::traffic::{CountOrigin, CountedType, Place, signed};

/// How long a watcher waits for a read that is still enough to give an exact count.
const LONGEST_HOLD_SECONDS: f64 = 120.0;

#[derive(Default)]
pub(super) struct Settled {
    pub(super) recent: Vec<Loss>,
    pub(super) earlier: Vec<Loss>,
    /// Shortfalls that may be no loss.
    pub(super) in_doubt: Vec<(Place, u64)>,
    /// What full queues refused.
    pub(super) refused: Vec<(Place, u64)>,
    /// Dead letters that may or may not have reached a queue.
    pub(super) unfollowed: u64,
}

pub(super) struct Settling<'b> {
    books: &'b mut Books,
    now: f64,
    origin: CountOrigin,
    /// The shortfalls without a reason that were booked now, by the type of their queue.
    booked_without_reason: BTreeMap<Option<CountedType>, u64>,
    /// Those that wait to be booked.
    waiting: u64,
    settled: Settled,
}

impl<'b> Settling<'b> {
    pub(super) fn run(books: &'b mut Books, now: f64) -> Settled {
        let mut settling = Self {
            origin: books.last.origin,
            books,
            now,
            booked_without_reason: BTreeMap::new(),
            waiting: 0,
            settled: Settled::default(),
        };
        settling.book_deaths();
        settling.check_arrivals();
        settling.book_shortfalls();
        settling.book_remainders();
        settling.correct_offsets();
        settling.settled
    }

    fn correct_offsets(&mut self) {
        let books = &mut *self.books;
        let (Some(first), Some(last)) = (books.moments.first(), books.moments.last()) else {
            return;
        };
        let mut missing_publishes = 0;
        for account in &mut books.accounts {
            missing_publishes += account.correct_offsets(self.origin);
            let has_bounds = account.window(self.origin).bounds(Inflow::Published).upper;
            if has_bounds.is_some() && account.pending(self.origin).most == 0 {
                account.unseen = first.unseen;
                account.opening = 0;
                account.was_deleted &= account.existence != Existence::Exists;
            }
        }
        let highest = books.moments.iter().filter_map(|it| it.elsewhere).max();
        let highest = highest.map(|highest| highest + last.traffic - first.traffic);
        let offset = books.offset_elsewhere;
        books.offset_elsewhere = offset.map(|offset| offset + signed(missing_publishes));
        // What is in doubt in a forgotten queue will yet be added to the figure for elsewhere.
        let mut accounts = books.accounts.iter();
        let is_open =
            accounts.any(|it| it.existence == Existence::Forgotten && it.waiting.is_some());
        if books.is_window_full()
            && !is_open
            && let Some(highest) = highest
            && books
                .offset_elsewhere
                .is_none_or(|offset| offset >= highest)
        {
            books.offset_elsewhere = Some(highest);
        }
    }

    fn add_of_account(&mut self, index: usize, mut loss: Loss) {
        let account = &mut self.books.accounts[index];
        let earlier = take(&mut account.opening, loss.count);
        if account.is_own() || !self.books.is_shown(&self.books.accounts[index].place.0) {
            return;
        }
        self.settled.earlier.push(Loss {
            count: earlier,
            ..loss.clone()
        });
        loss.count -= earlier;
        self.settled.recent.push(loss);
    }

    /// Adds a row that is not known to belong to one account.
    fn add(&mut self, loss: Loss) {
        let is_shown = match &loss.vhost {
            Some(vhost) => self.books.is_shown(vhost),
            None => self.books.settings.only_vhost.is_none(),
        };
        match (is_shown, self.books.is_past_opening) {
            (true, true) => self.settled.recent.push(loss),
            (true, false) => self.settled.earlier.push(loss),
            (false, _) => {}
        }
    }
}

/// Takes up to `wanted` out of `supply`, and returns how much that was.
fn take(supply: &mut u64, wanted: u64) -> u64 {
    let taken = wanted.min(*supply);
    *supply -= taken;
    taken
}
