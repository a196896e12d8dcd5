//! Gives expired messages to the one set of queues whose shortfalls add up to their count.

use super::Claim;
use crate::analysis::losses::account::Account;
use crate::analysis::losses::books::Books;
use crate::analysis::losses::evidence::{Round, limit};
use crate::analysis::losses::placing::only_set_with_sum;
use crate::analysis::losses::report::Basis;
use crate::model::traffic::{Death, DeathCounter};

/// With more queues, some set of them adds up to almost any count.
const MOST_QUEUES_TO_MATCH: usize = 6;
/// So many messages of a busy queue can seem missing only because they are on their way.
const FEW: u64 = 2;

impl Books {
    /// No setting shows that messages have their own expiration, so a purge looks the same.
    pub(super) fn match_counts(&self, shortfalls: &[(usize, u64)]) -> Vec<Claim> {
        let earlier = self.unplaced_earlier();
        let before_last_read = self.unplaced_before_last_read();
        let mut claims = Vec::new();
        for (counter, count) in self.unplaced_beyond_queues() {
            // Deaths can be so new that their queue does not show them yet.
            let is_settled = match count > FEW {
                true => before_last_read.get(&counter) >= Some(&count),
                false => earlier.get(&counter) == Some(&count),
            };
            if counter.death != Death::Expired || count == 0 || !is_settled {
                continue;
            }
            // Lower bounds add up to a count only by chance.
            if self.accounts.iter().any(|account| {
                self.has_only_a_lower_bound(account, counter)
                    || self.has_letters_to_book(account, counter)
            }) {
                continue;
            }
            let mut candidates = shortfalls.to_vec();
            candidates.retain(|(index, size)| {
                let account = &self.accounts[*index];
                let is_taken = claims.iter().any(|claim: &Claim| claim.account == *index);
                // A busy queue's last message or two match too easily.
                let is_clear = *size > FEW
                    || (account.most_returned() == 0
                        && account.pending(self.last.origin).sure == *size);
                !is_taken
                    && is_clear
                    && limit(account, counter, Round::Elimination) > 0
                    && limit(account, counter, Round::Sure) == 0
            });
            if candidates.len() > MOST_QUEUES_TO_MATCH {
                continue;
            }
            let mut sizes: Vec<u64> = candidates.iter().map(|(_, size)| *size).collect();
            let elsewhere = self.pending_elsewhere().filter(|it| *it > 0);
            sizes.extend(elsewhere.map(i64::unsigned_abs));
            let is_alone = sizes.len() == 1;
            // The rest of a shortfall that was booked without a reason fits only by chance.
            let is_a_rest = |(index, _): &(usize, u64)| self.accounts[*index].has_unexplained;
            if candidates.iter().any(is_a_rest) {
                continue;
            }
            for position in only_set_with_sum(&sizes, count) {
                if let Some(&(account, count)) = candidates.get(position)
                    && self.accounts[account].profile.is_some()
                {
                    let basis = match is_alone {
                        true => Basis::Counters,
                        false => Basis::EqualCount,
                    };
                    claims.push(Claim {
                        account,
                        counter,
                        count,
                        basis,
                        is_death_known: true,
                    });
                }
            }
        }
        claims
    }

    /// Whether a queue has lost messages, could have had these deaths, and does not show yet how
    /// many.
    fn has_only_a_lower_bound(&self, account: &Account, counter: DeathCounter) -> bool {
        let was_asked = account.samples.last().is_some_and(|it| it.contents.is_live);
        // The count to match is without what such a queue has just answered.
        let is_deducted = was_asked && limit(account, counter, Round::Sure) > 0;
        if is_deducted || limit(account, counter, Round::Elimination) == 0 {
            return false;
        }
        let pending = account.pending(self.last.origin);
        let has_lost = pending.likely + account.booked() > 0;
        account.newest_deaths() > pending.likely + FEW
            || (has_lost && !account.is_exactly(pending, self.last.origin))
    }

    /// Whether a queue has dead letters that are not booked yet, and may have had these deaths in
    /// the queue that they went to. That queue's own counts do not show them.
    fn has_letters_to_book(&self, account: &Account, counter: DeathCounter) -> bool {
        if account.pending(self.last.origin).likely == 0 && account.newest_deaths() == 0 {
            return false;
        }
        let profile = account.profile.as_deref();
        let letters = profile.and_then(|it| it.dead_letters.as_ref());
        let mut targets = letters.into_iter().flat_map(|it| self.targets_of(&it.path));
        targets.any(|target| limit(target, counter, Round::Sure) > 0)
    }
}
