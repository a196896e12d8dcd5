//! Books the deaths that have a queue. A dead letter is a loss only if it reaches no other queue.

use super::Settling;
use crate::analysis::losses::arrivals::PathBooks;
use crate::analysis::losses::claims::Claim;
use crate::analysis::losses::evidence::Round;
use crate::analysis::losses::profile::Fate;
use crate::analysis::losses::report::{Basis, Loss};
use crate::analysis::losses::wording;
use crate::model::traffic::{Death, signed};

impl Settling<'_> {
    pub(super) fn book_deaths(&mut self) {
        let mut claims = Vec::new();
        if self.books.last.counts_deaths() {
            let elsewhere = self.books.most_unseen();
            // The second `Likely` is for queues whose dead letters the rounds before have found.
            for round in [
                Round::OverLimit,
                Round::Sure,
                Round::Likely,
                Round::AnyDeadLetter,
                Round::Likely,
                Round::EqualCount,
                Round::Elimination,
                Round::AnyReason,
            ] {
                let of_round = self.books.claims_on_counters(round, elsewhere);
                self.book_claims(&of_round);
                if round != Round::Sure {
                    for claim in &of_round {
                        self.books.accounts[claim.account].estimated += signed(claim.count);
                    }
                }
                claims.extend(of_round);
            }
        } else {
            claims = self.books.claims_by_settings();
            self.book_claims(&claims);
        }
        let unplaced = self.books.unplaced_now();
        for claim in &claims {
            let has_room = self.books.accounts[claim.account].pending(self.origin).most > 0;
            let may_be_more =
                claim.basis == Basis::Settings || unplaced.contains_key(&claim.counter);
            if let Some(mut loss) = self.loss_of(claim) {
                loss.at_least |= has_room && may_be_more;
                self.add_of_account(claim.account, loss);
            } else {
                let opening = &mut self.books.accounts[claim.account].opening;
                *opening = opening.saturating_sub(claim.count);
            }
        }
    }

    fn book_claims(&mut self, claims: &[Claim]) {
        for claim in claims {
            let account = &mut self.books.accounts[claim.account];
            account.book_deaths(claim.count, self.now);
            if matches!(claim.counter.death, Death::Rejected | Death::DeliveryLimit) {
                account.returns_booked += signed(claim.count);
            }
            let profile = account.profile.clone();
            if claim.counter.forwarded
                && let Some(letters) = profile.as_ref().and_then(|it| it.dead_letters.as_ref())
            {
                self.books.add_letters(letters, claim.count);
            }
            if claim.basis != Basis::Settings {
                self.books.mark_placed(claim.counter, claim.count);
            }
        }
    }

    /// The row for some deaths. `None` if they are no loss, or not yet known to be one.
    fn loss_of(&mut self, claim: &Claim) -> Option<Loss> {
        let account = &self.books.accounts[claim.account];
        let profile = account.profile.clone();
        let death = claim.counter.death;
        if death == Death::MaxLength && profile.as_ref().is_some_and(|it| it.refuses) {
            let refused = (account.place.clone(), claim.count);
            self.settled.refused.push(refused);
            return None;
        }
        let letters = profile.as_ref().and_then(|it| it.dead_letters.as_ref());
        let Some(letters) = letters else {
            if claim.counter.forwarded {
                self.settled.unfollowed += claim.count;
                return None;
            }
            return Some(wording::died(account, claim));
        };
        match (letters.fate, claim.counter.forwarded) {
            (Fate::NoExchange, false) => Some(wording::lost_letters(account, letters, claim)),
            (_, false) => Some(wording::died(account, claim)),
            (Fate::NoExchange, true) => {
                self.settled.unfollowed += claim.count;
                None
            }
            (Fate::Cycle, true) if death == Death::Rejected => None,
            (Fate::NoQueue | Fate::Cycle, true) => {
                let mut loss = wording::lost_letters(account, letters, claim);
                if self.books.settings.is_final {
                    let strays = self.books.stray_arrivals(&account.place.0, claim.count);
                    loss.count -= strays;
                    loss.at_least = strays > 0;
                    self.settled.unfollowed += strays;
                }
                Some(loss)
            }
            (Fate::Kept, true) => None,
            (Fate::Arrives | Fate::Depends, true) => {
                let source = account.place.1.clone();
                let paths = &mut self.books.paths;
                let position = paths.iter().position(|known| known.path == letters.path);
                let position = position.unwrap_or_else(|| {
                    paths.push(PathBooks::new(letters.path.clone()));
                    paths.len() - 1
                });
                let path = &mut paths[position];
                path.sent += signed(claim.count);
                path.unchecked += claim.count;
                path.is_in_doubt |= letters.fate == Fate::Depends;
                path.sources.insert(source);
                None
            }
        }
    }

    pub(super) fn check_arrivals(&mut self) {
        let mut paths = std::mem::take(&mut self.books.paths);
        paths.retain(|known| self.books.profiles.targets.contains_key(&known.path));
        for path in paths.iter_mut().filter(|path| path.unchecked > 0) {
            let Some(missing) = self.books.missing_on(path) else {
                if path.is_in_doubt {
                    self.settled.unfollowed += path.unchecked;
                }
                path.sources
                    .retain(|name| self.books.has_queue(&path.path.vhost, name));
                continue;
            };
            let loss = wording::missing_letters(path, &self.books.profiles, missing);
            self.add(loss);
            path.unchecked = 0;
            path.is_in_doubt = false;
            path.sources.clear();
        }
        self.books.paths = paths;
    }
}
