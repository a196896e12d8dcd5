//! Infers a reason from a queue's settings, for sources that lack the nodes' counters.

use super::Claim;
use crate::analysis::losses::books::Books;
use crate::analysis::losses::evidence::over_delivery_limit;
use crate::analysis::losses::report::Basis;
use crate::model::traffic::{Death, DeathCounter};

impl Books {
    pub(in crate::analysis::losses) fn claims_by_settings(&self) -> Vec<Claim> {
        let mut claims = Vec::new();
        for (index, (account, pending)) in self.accounts.iter().zip(self.all_pending()).enumerate()
        {
            let Some(profile) = &account.profile else {
                continue;
            };
            if profile.refuses || account.was_deleted || self.is_within_error(account, pending.sure)
            {
                continue;
            }
            let mut claim = |death, count| {
                let counter = DeathCounter {
                    death,
                    kind: profile.kind,
                    forwarded: profile.forwards(),
                };
                if count > 0 {
                    claims.push(Claim {
                        account: index,
                        counter,
                        count,
                        basis: Basis::Settings,
                        is_death_known: true,
                    });
                }
            };
            let returned = account.returned().min(pending.sure);
            let rest = pending.sure - returned;
            match (&profile.ttl, &profile.length) {
                (Some(_), None) => claim(Death::Expired, rest),
                (None, Some(_)) => claim(Death::MaxLength, rest),
                _ => {}
            }
            if over_delivery_limit(account, returned) >= returned {
                claim(Death::DeliveryLimit, returned);
            } else if over_delivery_limit(account, returned) == 0 && !profile.has_ttl_or_length() {
                claim(Death::Rejected, returned);
            }
        }
        claims
    }
}
