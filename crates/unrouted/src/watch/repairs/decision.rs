//! Decides from one check whether to repair, and says why the rest is left. Nothing here touches
//! the broker or the journal.
//!
//! A *dead* binding is listed, but does not route. A *job* repairs one exchange, through a
//! *bridge*: a temporary exchange that carries the messages meanwhile.

use std::collections::{BTreeMap, BTreeSet};

use unrouted_core::phrase::{agree, count, named};
use unrouted_core::plan::{Job, Repair};
use unrouted_core::{Binding, Finding, Name, Rule, Snapshot, Table};

use super::counts::RepairOutcome;
use super::limits::{BindingEnds, BindingName, Hold, Limits, Tries};
use crate::clock;
use crate::watch::status::CheckedSnapshot;

/// After a job that failed or may still be running, a wait of up to this many seconds is not worth
/// an event.
const SHORT_WAIT: i64 = 30;

/// Something that is not repaired now.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Left {
    pub(super) vhost: Name,
    pub(super) exchange: Name,
    pub(super) bindings: Vec<BindingEnds>,
    pub(super) cause: LeftCause,
    /// What is left, why, and what happens next.
    pub(super) why: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum LeftCause {
    /// A freeze or a guard.
    Guard,
    /// The plan has no safe job, or none in the cluster's present state.
    Unsafe,
    Budget,
    BackOff,
}

impl LeftCause {
    pub(super) fn id(self) -> &'static str {
        match self {
            Self::Guard => "guard",
            Self::Unsafe => "unsafe",
            Self::Budget => "budget",
            Self::BackOff => "back-off",
        }
    }

    pub(super) fn outcome(self) -> RepairOutcome {
        match self {
            Self::Guard | Self::Unsafe => RepairOutcome::Refused,
            Self::Budget | Self::BackOff => RepairOutcome::Postponed,
        }
    }
}

#[derive(Default)]
pub(super) struct Decision {
    /// Whether some job may run now.
    pub(super) has_job: bool,
    pub(super) left: BTreeSet<Left>,
    /// When the first wait ends.
    pub(super) retry_at: Option<i64>,
}

impl Decision {
    /// `plan` was made from the check, with the filter of `limits`. `began` is when the check
    /// began, and `refusal` is why the gate would refuse every repair.
    pub(super) fn new(
        checked: &CheckedSnapshot,
        began: i64,
        plan: &Repair,
        mut limits: Limits,
        refusal: Option<String>,
    ) -> Self {
        let mut decision = Self::default();
        let mut backed_off = BTreeMap::<_, (Tries, Vec<BindingEnds>)>::new();
        let mut refused = BTreeMap::<_, Vec<BindingEnds>>::new();
        for dead in dead_bindings(checked) {
            if let Some(tries) = limits.back_off(&dead) {
                decision.retry_by(tries.next());
                // A check from before the last job shows the death that the job was for.
                let is_news = tries.last < began;
                if is_news && (tries.failures == 0 || tries.next() - limits.now > SHORT_WAIT) {
                    let group = (dead.vhost, dead.exchange, tries.failures, tries.next());
                    let (_, bindings) = backed_off.entry(group).or_insert((tries, Vec::new()));
                    bindings.push(dead.ends);
                }
            } else if !plan.jobs.iter().any(|job| repairs(job, &dead)) {
                let bindings = refused.entry((dead.vhost, dead.exchange)).or_default();
                bindings.push(dead.ends);
            }
        }

        for ((vhost, exchange, ..), (tries, bindings)) in backed_off {
            decision.left.insert(Left {
                vhost,
                exchange,
                cause: LeftCause::BackOff,
                why: why_backed_off(&bindings, tries),
                bindings,
            });
        }
        for refusal in &plan.refused {
            let place = (refusal.vhost.clone(), refusal.exchange.clone());
            decision.left.insert(Left {
                bindings: refused.get(&place).cloned().unwrap_or_default(),
                vhost: place.0,
                exchange: place.1,
                cause: LeftCause::Unsafe,
                why: refusal.message.clone(),
            });
        }
        for job in &plan.jobs {
            match &refusal {
                Some(why) => {
                    let reason = format!("{why}. The repair waits until writes are allowed");
                    decision.leave(job, LeftCause::Guard, &reason);
                }
                None => decision.add_job(job, &mut limits),
            }
        }
        decision
    }

    fn add_job(&mut self, job: &Job, limits: &mut Limits) {
        match limits.take(job) {
            Ok(()) => self.has_job = true,
            Err(Hold::Budget {
                jobs_an_hour,
                until,
            }) => {
                self.retry_by(until);
                let reason = format!(
                    "the budget of {} an hour is used up until {}. To repair sooner, run \
                     `unrouted repair`, or raise --repair-budget",
                    count(jobs_an_hour, "repair"),
                    clock::to_rfc3339(until)
                );
                self.leave(job, LeftCause::Budget, &reason);
            }
            Err(Hold::Bridge { until }) => {
                self.retry_by(until);
                if until - limits.now > SHORT_WAIT {
                    let reason = format!(
                        "earlier attempts did not finish. Do not delete their bridge (a temporary \
                         exchange) {}. The next attempt is at {}. To try sooner, run `unrouted \
                         repair`",
                        job.bridge,
                        clock::to_rfc3339(until)
                    );
                    self.leave(job, LeftCause::BackOff, &reason);
                }
            }
        }
    }

    fn leave(&mut self, job: &Job, cause: LeftCause, reason: &str) {
        let bindings = bindings_of(job);
        let what = if bindings.is_empty() {
            "an earlier repair cannot be finished".into()
        } else {
            format!("{} cannot be repaired", describe(&bindings))
        };
        self.left.insert(Left {
            vhost: job.vhost.clone(),
            exchange: job.exchange.clone(),
            bindings,
            cause,
            why: format!("{what} now, because {reason}"),
        });
    }

    fn retry_by(&mut self, time: i64) {
        self.retry_at = Some(self.retry_at.map_or(time, |earlier| earlier.min(time)));
    }
}

fn why_backed_off(bindings: &[BindingEnds], tries: Tries) -> String {
    let number = bindings.len();
    let what_happened = if tries.failures == 0 {
        format!(
            "{} dead again after a repair at {}. Look for what keeps breaking {}, such as a node \
             that restarts",
            agree(number, "is", "are"),
            clock::to_rfc3339(tries.last),
            agree(number, "it", "them")
        )
    } else {
        format!(
            "{} still dead after {}. `unrouted journal` shows how far each came",
            agree(number, "is", "are"),
            count(tries.failures as usize, "attempt")
        )
    };
    format!(
        "{} {what_happened}. The next attempt is at {}. To repair sooner, run `unrouted repair`",
        describe(bindings),
        clock::to_rfc3339(tries.next())
    )
}

/// Such as `binding "a.b" -> queue "q"`.
pub(super) fn describe(bindings: &[BindingEnds]) -> String {
    let as_binding = |ends: &BindingEnds| {
        Binding::new(
            ends.routing_key.clone(),
            ends.to_destination(),
            Table::default(),
        )
    };
    named("binding", bindings.iter().map(as_binding))
}

/// The bindings that the job is for, without the healthy ones that it makes again too.
pub(super) fn bindings_of(job: &Job) -> Vec<BindingEnds> {
    let mut bindings = Vec::new();
    for change in job.rebind.iter().filter(|change| !change.is_neighbour()) {
        bindings.push(BindingEnds {
            routing_key: change.routing_key.clone(),
            destination: change.destination.clone(),
            destination_type: change.destination_type,
        });
    }
    bindings.dedup();
    bindings
}

fn repairs(job: &Job, binding: &BindingName) -> bool {
    job.vhost == binding.vhost
        && job.exchange == binding.exchange
        && job.rebind.iter().any(|change| {
            change.routing_key == binding.ends.routing_key
                && change.destination == binding.ends.destination
        })
}

pub(super) fn dead_bindings(checked: &CheckedSnapshot) -> BTreeSet<BindingName> {
    let findings = checked.report.findings.iter();
    findings
        .filter(|finding| finding.has_rule(Rule::DeadBinding))
        .filter_map(binding_of_finding)
        .collect()
}

fn binding_of_finding(finding: &Finding) -> Option<BindingName> {
    Some(BindingName {
        vhost: finding.vhost.clone(),
        exchange: finding.exchange.clone()?,
        ends: BindingEnds {
            routing_key: finding.routing_key.clone()?,
            destination: finding.destination.clone()?,
            destination_type: finding.destination_type?,
        },
    })
}

/// The exchanges that are named like a bridge. The snapshot is asked and not the report, because
/// to ignore the finding about an unfinished repair must not leave that repair unfinished.
pub(super) fn bridges(snapshot: &Snapshot) -> BTreeSet<&Name> {
    let vhosts = snapshot.vhosts.values();
    vhosts
        .flat_map(|vhost| vhost.exchanges.keys())
        .filter(|name| name.starts_with(b"unrouted.bridge."))
        .collect()
}
