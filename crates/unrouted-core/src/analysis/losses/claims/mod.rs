//! Finds the reason for each queue's shortfall.
//!
//! The nodes' counters are placed in rounds, from the best evidence to the weakest. Without such
//! counters, a reason is given only if the queue's settings leave no other.

mod any_dead_letter;
mod by_settings;
mod equal_count;

use std::collections::BTreeMap;

use super::books::Books;
use super::evidence::{Round, limit, limit_by_evidence};
use super::pending::Pending;
use super::placing::{Claimant, MOST_COUNTERS, place};
use super::report::Basis;
use crate::model::traffic::{Death, DeathCounter, positive, signed};

pub(super) type Deaths = BTreeMap<DeathCounter, u64>;

/// How many of some deaths went on to a dead-letter exchange.
pub(super) fn forwarded_among(deaths: &Deaths) -> u64 {
    let forwarded = deaths.iter().filter(|(counter, _)| counter.forwarded);
    forwarded.map(|(_, count)| count).sum()
}

/// Messages of one account that died in one way.
pub(super) struct Claim {
    pub(super) account: usize,
    pub(super) counter: DeathCounter,
    pub(super) count: u64,
    pub(super) basis: Basis,
    /// False if another counter of dead letters would fit as well.
    pub(super) is_death_known: bool,
}

impl Books {
    /// `elsewhere` is the most that can have died in queues that have no account.
    pub(super) fn claims_on_counters(&self, round: Round, elsewhere: u64) -> Vec<Claim> {
        // Elimination needs deaths that every queue's samples include.
        let mut deaths = match round {
            Round::Elimination | Round::AnyReason => self.unplaced_earlier(),
            _ => self.unplaced_now(),
        };
        if round == Round::OverLimit {
            deaths.retain(|counter, _| counter.death == Death::DeliveryLimit);
        }
        if deaths.is_empty() {
            return Vec::new();
        }
        let mut shortfalls = Vec::new();
        for (index, pending) in self.all_pending().into_iter().enumerate() {
            let shortfall = match round {
                Round::Sure => pending.sure,
                Round::Elimination | Round::AnyReason => pending.most,
                _ => pending.likely,
            };
            if shortfall > 0 {
                shortfalls.push((index, shortfall));
            }
        }
        match round {
            Round::AnyDeadLetter => self.claims_on_any_dead_letter(deaths, &shortfalls),
            Round::EqualCount => self.match_counts(&shortfalls),
            // Dead letters that fit nowhere must not keep the other deaths from being placed.
            Round::Elimination => {
                let (forwarded, dropped): (Deaths, Deaths) = deaths
                    .into_iter()
                    .partition(|(counter, _)| counter.forwarded);
                let mut claims = self.play(round, dropped, shortfalls.clone(), elsewhere);
                shortfalls.retain(|(index, _)| claims.iter().all(|it| it.account != *index));
                claims.extend(self.play(round, forwarded, shortfalls, elsewhere));
                claims
            }
            _ => self.play(round, deaths, shortfalls, elsewhere),
        }
    }

    /// The dead letters that no queue is known to have sent, so that any target may have got them.
    fn letters_without_source(&self) -> u64 {
        forwarded_among(&self.unplaced_now()) + positive(self.booked_without_place.forwarded)
    }

    /// The most that can have died in queues whose accounts cannot show it.
    pub(super) fn most_unseen(&self) -> u64 {
        let totals = self.last.totals.unwrap_or_default();
        let mut without_channel = totals.routed_without_channel;
        for account in &self.accounts {
            if !self.profiles.all_targets.contains(&account.place) {
                without_channel = without_channel.saturating_sub(account.came_without_channel());
            }
        }
        let mut most = positive(self.pending_elsewhere().unwrap_or(0) + signed(without_channel));
        // A queue that is in no snapshot yet may be the target of dead letters.
        if self.accounts.iter().any(|it| self.awaits_settings(it)) {
            most += self.letters_without_source();
        }
        most
    }

    fn all_pending(&self) -> Vec<Pending> {
        let on_their_way = self.letters_without_source();
        let mut all = Vec::new();
        for account in &self.accounts {
            let mut pending = account.pending(self.last.origin);
            if self.profiles.all_targets.contains(&account.place) {
                let may_lose = account
                    .profile
                    .as_ref()
                    .is_some_and(|it| it.has_ttl_or_length());
                if may_lose || account.returned() > 0 {
                    pending = account.pending_with_letters(on_their_way, self.last.origin);
                }
            }
            // What is missing may have been consumed through a node that was not read.
            if !self.last.unread.is_empty() {
                pending.sure = 0;
                pending.likely = 0;
            }
            all.push(pending);
        }
        all
    }

    /// The deaths that are not booked, less those that queues which keep losing have just had.
    pub(super) fn unplaced_beyond_queues(&self) -> Deaths {
        let mut deaths = self.unplaced_now();
        for account in &self.accounts {
            let mut newest = account.newest_deaths();
            if newest == 0 {
                continue;
            }
            for (counter, count) in &mut deaths {
                let own = newest.min(limit_by_evidence(account, *counter)).min(*count);
                *count -= own;
                newest -= own;
            }
        }
        deaths
    }

    /// How many of a counter's deaths may yet turn out to be in queues that we know.
    pub(super) fn room_for(&self, counter: DeathCounter) -> u64 {
        let mut room = 0;
        for account in &self.accounts {
            let was_asked = account.samples.last().is_some_and(|it| it.contents.is_live);
            let round = if was_asked {
                Round::Elimination
            } else {
                Round::Sure
            };
            let limit = limit(account, counter, round);
            if limit > 0 {
                room += limit.min(account.pending(self.last.origin).most);
            }
        }
        room
    }

    fn play(
        &self,
        round: Round,
        deaths: Deaths,
        shortfalls: Vec<(usize, u64)>,
        elsewhere: u64,
    ) -> Vec<Claim> {
        let is_elimination = round >= Round::Elimination;
        let limit_of = |(index, shortfall): (usize, u64), counter: DeathCounter| {
            limit(&self.accounts[index], counter, round).min(shortfall)
        };
        let mut deaths: Vec<(DeathCounter, u64)> = deaths.into_iter().collect();
        // If a counter's deaths do not fit, some were in a place that we cannot see, and then
        // elimination proves nothing.
        deaths.retain(|(counter, count)| {
            let room: u64 = shortfalls.iter().map(|own| limit_of(*own, *counter)).sum();
            *count > 0 && room > 0 && (!is_elimination || *count <= room + elsewhere)
        });
        deaths.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        deaths.truncate(MOST_COUNTERS);
        let counts: Vec<u64> = deaths.iter().map(|(_, count)| *count).collect();
        let mut claimants = Vec::new();
        for own in &shortfalls {
            let limits = deaths.iter().map(|(counter, _)| limit_of(*own, *counter));
            claimants.push(Claimant {
                shortfall: own.1,
                limits: limits.collect(),
            });
        }
        if is_elimination {
            claimants.push(Claimant {
                shortfall: elsewhere,
                limits: vec![elsewhere; deaths.len()],
            });
        }
        let placement = place(&counts, &claimants);
        let mut claims = Vec::new();
        if is_elimination && placement.placeable < counts.iter().sum() {
            return claims;
        }
        for ((account, _), forced) in shortfalls.into_iter().zip(placement.forced) {
            let own = &self.accounts[account];
            for ((counter, _), mut count) in deaths.iter().zip(forced) {
                // Dead letters that go round between quorum queues are hard to place. They must not
                // become the loss of a queue that is merely busy, or of the one behind it. Only a
                // queue that gets dead letters can send more of them than its shortfall shows.
                let would_be_lost = own.profile.as_ref().is_some_and(|it| !it.may_hand_on());
                let gets_letters = self.profiles.all_targets.contains(&own.place);
                // A busy consumer always seems to have some deliveries that it may have rejected.
                let rests_on_deliveries =
                    matches!(counter.death, Death::Rejected | Death::DeliveryLimit);
                let needs_shortfall = match counter.forwarded {
                    true => would_be_lost || !gets_letters,
                    false => rests_on_deliveries,
                };
                if is_elimination && count > 0 && needs_shortfall {
                    count = count.min(own.pending(self.last.origin).likely);
                }
                // Elimination is only as good as the other queues' bounds. Where nothing else
                // speaks for a reason, it must explain the queue's whole shortfall.
                if is_elimination && count > 0 && limit_by_evidence(own, *counter) == 0 {
                    let whole = own.pending(self.last.origin).likely;
                    count = if whole > 2 && count >= whole {
                        whole
                    } else {
                        0
                    };
                }
                if count > 0 && !self.awaits_settings(own) {
                    claims.push(Claim {
                        account,
                        counter: *counter,
                        count,
                        basis: Basis::Counters,
                        is_death_known: true,
                    });
                }
            }
        }
        claims
    }
}
