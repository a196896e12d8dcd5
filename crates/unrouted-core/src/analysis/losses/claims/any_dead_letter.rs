//! Places dead letters that fit several counters.
//!
//! Beside a retry loop, a message that passed a delivery limit may as well have been rejected, so
//! neither counter alone must have it. But one of them must, and it takes the same path for both.

use super::{Claim, Deaths};
use crate::analysis::losses::account::Account;
use crate::analysis::losses::books::Books;
use crate::analysis::losses::evidence::{Round, limit};
use crate::analysis::losses::placing::{Claimant, MOST_COUNTERS, place};
use crate::analysis::losses::report::Basis;
use crate::model::traffic::{Death, DeathCounter};

impl Books {
    pub(super) fn claims_on_any_dead_letter(
        &self,
        deaths: Deaths,
        shortfalls: &[(usize, u64)],
    ) -> Vec<Claim> {
        let mut left: Vec<(DeathCounter, u64)> = deaths.into_iter().collect();
        left.retain(|(counter, _)| counter.forwarded);
        // The scarcest counter first. What is left of a large one is taken for a retry loop's.
        left.sort_by_key(|(_, count)| *count);
        left.truncate(MOST_COUNTERS);
        let counts: Vec<u64> = left.iter().map(|(_, count)| *count).collect();
        let claimants: Vec<Claimant> = shortfalls
            .iter()
            .map(|(index, shortfall)| claimant(&self.accounts[*index], *shortfall, &left))
            .collect();
        let placement = place(&counts, &claimants);
        let mut claims = Vec::new();
        for (position, (account, _)) in shortfalls.iter().enumerate() {
            let own = &self.accounts[*account];
            if own.profile.is_none() {
                continue;
            }
            // In a retry loop, a message that was requeued looks like one that went round.
            let missing = own.pending(self.last.origin).likely;
            let mut wanted = placement.forced_in_all[position].min(missing);
            for ((counter, available), limit) in left.iter_mut().zip(&claimants[position].limits) {
                let count = wanted.min(*limit).min(*available);
                wanted -= count;
                *available -= count;
                if count > 0 {
                    claims.push(Claim {
                        account: *account,
                        counter: *counter,
                        count,
                        basis: Basis::Counters,
                        is_death_known: false,
                    });
                }
            }
        }
        claims
    }
}

fn claimant(account: &Account, shortfall: u64, deaths: &[(DeathCounter, u64)]) -> Claimant {
    let mut limits = Vec::new();
    let mut by_settings = 0;
    for (counter, count) in deaths {
        let most = limit(account, *counter, Round::AnyDeadLetter).min(shortfall);
        if matches!(counter.death, Death::Expired | Death::MaxLength) {
            by_settings += most.min(*count);
        }
        limits.push(most);
    }
    // Rejections and deaths at a delivery limit rest on the same deliveries.
    let shortfall = shortfall.min(by_settings + account.returned());
    Claimant { shortfall, limits }
}
