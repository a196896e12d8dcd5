//! When a watcher counted each exchange's drops, and when it saw dead bindings.
//!
//! A *drop* is a message that reached no queue. The counters do not say why, so a drop can only be
//! explained by what was true at its time. Times are seconds since 1970.

use std::collections::{BTreeMap, VecDeque};

use crate::model::name::Name;
use crate::model::topology::Binding;
use crate::model::traffic::Traffic;

/// A channel reports its counters every five seconds, so a drop can be older than its poll.
const COUNTER_DELAY: f64 = 10.0;
const MAX_FAULT_AGE: f64 = 24.0 * 3600.0;

/// The drops of the last minutes, and the bindings that were dead meanwhile.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DropTimeline {
    /// Oldest first.
    polls: VecDeque<PolledDrops>,
    pub(crate) faults: Vec<PastFault>,
    /// When the last check began to read.
    last_check: Option<f64>,
    check_before_last: Option<f64>,
}

#[derive(Clone, Debug, PartialEq)]
struct PolledDrops {
    time: f64,
    /// The time since the previous poll.
    seconds: f64,
    /// By vhost and exchange.
    drops: BTreeMap<(Name, Name), u64>,
}

/// A binding that a check found dead.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct DeadBinding {
    pub(crate) vhost: Name,
    pub(crate) exchange: Name,
    /// `None` if only a repair of the exchange was seen.
    pub(crate) binding: Option<Binding>,
    pub(crate) nodes: Vec<Name>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PastFault {
    pub(crate) dead: DeadBinding,
    pub(crate) period: Period,
}

/// The time in which a binding may have been dead: from the last check before it was found, until
/// the first check that no longer found it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Period {
    since: f64,
    /// `None` while no such check has ended.
    until: Option<f64>,
}

impl Period {
    fn overlaps(self, poll: &PolledDrops) -> bool {
        let earliest_drop = poll.time - poll.seconds - COUNTER_DELAY;
        self.since <= poll.time && self.until.is_none_or(|until| earliest_drop <= until)
    }
}

impl DropTimeline {
    /// Adds the traffic that a poll at `now` has counted. Polls are kept as far as they make up the
    /// last `kept_seconds` of counted time.
    pub fn add_poll(&mut self, now: f64, traffic: &Traffic, kept_seconds: f64) {
        let mut drops = BTreeMap::new();
        for (place, flow) in &traffic.flows {
            if flow.drops.total() > 0 {
                drops.insert(place.clone(), flow.drops.total());
            }
        }
        self.polls.push_back(PolledDrops {
            time: now,
            seconds: traffic.seconds.unwrap_or_default(),
            drops,
        });
        // The half second allows for rounding, since the caller has added up the same times.
        let mut excess = self.polls.iter().map(|poll| poll.seconds).sum::<f64>() - kept_seconds;
        while excess > 0.5
            && let Some(oldest) = self.polls.pop_front()
        {
            excess -= oldest.seconds;
        }
        if let Some(oldest) = self.polls.front() {
            let may_matter = |fault: &PastFault| {
                fault.period.since > oldest.time || fault.period.overlaps(oldest)
            };
            self.faults.retain(may_matter);
        }
    }

    /// Notes that an exchange is being repaired. No check may have seen its fault.
    pub(crate) fn add_repair(&mut self, time: f64, vhost: &Name, exchange: &Name) {
        let is_known = self.faults.iter().any(|fault| {
            fault.dead.vhost == *vhost
                && fault.dead.exchange == *exchange
                && fault.period.until.is_none_or(|until| time <= until)
        });
        if is_known {
            return;
        }
        let dead = DeadBinding {
            vhost: vhost.clone(),
            exchange: exchange.clone(),
            binding: None,
            nodes: Vec::new(),
        };
        let mut period = self.since_last_check();
        // The news of a repair can arrive after the check that followed it.
        if period.since > time {
            period.since = self.check_before_last.unwrap_or_default();
        }
        self.faults.push(PastFault { dead, period });
    }

    /// Adds the dead bindings of a check that read the broker from `began` until `ended`.
    pub(crate) fn add_dead_bindings(&mut self, began: f64, ended: f64, found: &[DeadBinding]) {
        let mut new: BTreeMap<&DeadBinding, Period> = BTreeMap::new();
        for dead in found {
            new.insert(dead, self.since_last_check());
        }
        for fault in &mut self.faults {
            if fault.period.until.is_none() && new.remove(&fault.dead).is_none() {
                fault.period.until = Some(ended);
            }
        }
        for (dead, period) in new {
            let dead = dead.clone();
            self.faults.push(PastFault { dead, period });
        }
        // Polls remove old faults sooner, unless the counters cannot be read.
        let is_recent = |until| ended - until < MAX_FAULT_AGE;
        self.faults
            .retain(|fault| fault.period.until.is_none_or(is_recent));
        self.check_before_last = self.last_check.replace(began);
    }

    /// The period of a fault that the last check did not see.
    pub(crate) fn since_last_check(&self) -> Period {
        Period {
            since: self.last_check.unwrap_or_default(),
            until: None,
        }
    }

    /// How many of an exchange's drops may have happened in one of the periods.
    pub(crate) fn drops_during(&self, place: &(Name, Name), periods: &[Period]) -> u64 {
        let mut sum = 0_u64;
        for poll in &self.polls {
            if let Some(drops) = poll.drops.get(place)
                && periods.iter().any(|period| period.overlaps(poll))
            {
                sum = sum.saturating_add(*drops);
            }
        }
        sum
    }
}
