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

impl Books {
    /// No setting shows that messages have their own expiration, so a purge looks the same.
    pub(super) fn match_counts(&self, shortfalls: &[(usize, u64)]) -> Vec<Claim> {
        let earlier = self.unplaced_earlier();
        let mut claims = Vec::new();
        for (counter, count) in self.unplaced_beyond_queues() {
            // A few deaths can be so new that their queue does not show them yet.
            let is_settled = count > 2 || earlier.get(&counter) == Some(&count);
            if counter.death != Death::Expired || count == 0 || !is_settled {
                continue;
            }
            // Lower bounds add up to a count only by chance.
            let mut accounts = self.accounts.iter();
            if accounts.any(|account| self.has_only_a_lower_bound(account, counter)) {
                continue;
            }
            let mut candidates = shortfalls.to_vec();
            candidates.retain(|(index, size)| {
                let account = &self.accounts[*index];
                let is_taken = claims.iter().any(|claim: &Claim| claim.account == *index);
                // A busy queue's last message or two match too easily.
                let is_clear = *size > 2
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

    /// Whether a queue has lost messages, could have had these deaths, and has too old a depth to
    /// show how many.
    fn has_only_a_lower_bound(&self, account: &Account, counter: DeathCounter) -> bool {
        let was_asked = account.samples.last().is_some_and(|it| it.contents.is_live);
        if was_asked || limit(account, counter, Round::Elimination) == 0 {
            return false;
        }
        let pending = account.pending(self.last.origin);
        pending.most > pending.likely && pending.likely + account.booked() > 0
    }
}
