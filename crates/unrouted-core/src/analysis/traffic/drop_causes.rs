//! Says why an exchange's messages reached no queue, as far as that can still be known.
//!
//! A *drop* is a message that reached no queue, whether the broker dropped or returned it. Today's
//! routing tables do not explain an earlier drop: a binding may have been repaired or added since.
//! Only a watcher's *timeline* says when the drops were counted, and what was dead then. A single
//! check knows only which exchanges unrouted has repaired.

use std::collections::BTreeSet;

use super::diagnosis::{Diagnosis, count_messages};
use crate::analysis::audit::Defect;
use crate::analysis::bridge::Bridge;
use crate::model::changes::{Change, Object};
use crate::model::coverage::{Evidence, Scope};
use crate::model::drop_timeline::{DeadBinding, DropTimeline};
use crate::model::finding::{Finding, Severity};
use crate::model::name::Name;
use crate::model::phrase::{agree, list, named};
use crate::model::rule::Cause;
use crate::model::topology::Binding;

impl DropTimeline {
    /// A repair begins by declaring a temporary exchange. That shows a fault which began and was
    /// repaired between two checks.
    pub fn add_change(&mut self, change: &Change) {
        if let Object::Exchange {
            name,
            definition: Some(exchange),
        } = &change.object
            && let Some(bridge) = Bridge::from_exchange(name, exchange)
        {
            let time = change.time_ms as f64 / 1000.0;
            self.add_repair(time, &change.vhost, bridge.source);
        }
    }
}

/// Dead bindings that an exchange's messages can lead to, and the nodes on which they are dead.
#[derive(Default)]
struct DeadBindings<'d> {
    bindings: BTreeSet<(&'d Name, &'d Binding)>,
    nodes: BTreeSet<&'d Name>,
}

impl DeadBindings<'_> {
    /// Such as `binding "a" -> queue "b" is dead on rabbit@c`.
    fn describe(&self, one: &str, many: &str) -> String {
        format!(
            "{} {} dead on {}",
            named("binding", self.bindings.iter().map(|(_, binding)| binding)),
            agree(self.bindings.len(), one, many),
            list(self.nodes.iter().map(|node| node.bare()))
        )
    }
}

impl<'d> Diagnosis<'d, '_> {
    /// At most one finding about dead bindings, and one about the drops that those cannot explain.
    pub(super) fn drop_causes(&self) -> Vec<Finding> {
        let downstream = self.network.downstream([self.exchange.clone()]);
        let dead_now = self.dead_now(&downstream);
        let is_dead_now = !dead_now.bindings.is_empty();
        let drops = self.flow.drops.total();
        let Some(timeline) = &self.audit.snapshot.drop_timeline else {
            if is_dead_now {
                return vec![self.dead_binding(&dead_now, drops)];
            }
            if drops == 0 {
                return Vec::new();
            }
            return vec![self.drops_of_any_age(drops, &downstream)];
        };

        let place = (self.audit.name.clone(), self.exchange.clone());
        let mut periods = Vec::new();
        let mut dead_before = DeadBindings::default();
        for fault in &timeline.faults {
            let dead = &fault.dead;
            if dead.vhost == *self.audit.name
                && downstream.contains(&dead.exchange)
                && timeline.drops_during(&place, &[fault.period]) > 0
            {
                periods.push(fault.period);
                add_past_fault(&mut dead_before, dead);
            }
        }
        if is_dead_now {
            periods.push(timeline.since_last_check());
        }
        let while_dead = timeline.drops_during(&place, &periods).min(drops);

        let mut findings = Vec::new();
        if is_dead_now {
            findings.push(self.dead_binding(&dead_now, while_dead));
        } else if while_dead > 0 {
            findings.push(self.formerly_dead_binding(&dead_before, while_dead));
        }
        if drops > while_dead {
            findings.push(self.no_matching_binding(drops - while_dead));
        }
        findings
    }

    fn dead_now(&self, downstream: &BTreeSet<Name>) -> DeadBindings<'d> {
        let audit = self.audit;
        let mut dead = DeadBindings::default();
        for fault in &audit.faults {
            if fault.defect == Defect::Dead && downstream.contains(&fault.exchange) {
                dead.bindings.insert((&fault.exchange, &fault.binding));
                for node in &fault.nodes {
                    dead.nodes.insert(&audit.snapshot.nodes[*node].name);
                }
            }
        }
        dead
    }

    /// A dead binding is reported even without drops. If one of two queues misses its messages, no
    /// counter shows a drop.
    fn dead_binding(&self, dead: &DeadBindings<'_>, drops: u64) -> Finding {
        let effect = match drops {
            0 => "messages are published here".into(),
            _ => format!("{} reached no queue", count_messages(drops)),
        };
        let message = format!("{effect}, and {}", dead.describe("is", "are"));
        let advice = "Run `unrouted repair` for a plan, and then again with --apply. If messages \
                      are dropped after the repair, run `unrouted sample` to see their keys.";
        let mut finding = self.finding(Cause::DeadBinding, Severity::Warning, message, advice);
        finding.nodes = dead.nodes.iter().copied().cloned().collect();
        if drops > 0 && self.audit.snapshot.drop_timeline.is_none() {
            let doubt = "The counters name no key and no time, so a drop can have another cause.";
            finding.details.push(doubt.into());
        }
        finding
    }

    fn formerly_dead_binding(&self, dead: &DeadBindings<'_>, drops: u64) -> Finding {
        let lost = format!("{} reached no queue", count_messages(drops));
        let message = if dead.bindings.is_empty() {
            format!("{lost} around the time of a repair, so a binding was probably dead")
        } else {
            format!("{lost} while {}", dead.describe("was", "were"))
        };
        let advice = "This check found no dead binding here. A repair brings no message back, so \
                      ask the publishers to send the messages again if they matter.";
        let mut finding = self.finding(Cause::DeadBinding, Severity::Warning, message, advice);
        finding.nodes = dead.nodes.iter().copied().cloned().collect();
        finding
    }

    /// Drops that the broker's counters hold, without a timeline. `downstream` has the exchanges
    /// that the messages could pass.
    fn drops_of_any_age(&self, drops: u64, downstream: &BTreeSet<Name>) -> Finding {
        let mut repaired = Vec::new();
        for (vhost, exchange) in &self.audit.snapshot.repaired_exchanges {
            if vhost == self.audit.name && downstream.contains(exchange) {
                repaired.push(exchange);
            }
        }
        if repaired.is_empty() {
            let mut finding = self.no_matching_binding(drops);
            // The default exchange has no bindings that could have been dead.
            if !self.exchange.is_empty() && self.unchecked_tables().is_none() {
                let doubt = "No binding on the way is dead now, and unrouted has repaired none. \
                             The counters cannot show a dead binding that was fixed by hand.";
                finding.details.push(doubt.into());
            }
            return finding;
        }
        let message = format!(
            "{} reached no queue, perhaps because of a dead binding: the counters go back to \
             before a repair of {}",
            count_messages(drops),
            named("exchange", &repaired)
        );
        let advice = "A repair brings no message back, so ask the publishers to send the messages \
                      again if they matter. If the count still rises, run `unrouted sample` to \
                      see the keys.";
        self.finding(Cause::Unknown, Severity::Warning, message, advice)
    }

    fn no_matching_binding(&self, drops: u64) -> Finding {
        let keys = agree(drops as usize, "its key", "their keys");
        let reason = if self.exchange.is_empty() {
            format!("{keys} named no queue at that time")
        } else if let Some(doubt) = self.unchecked_tables() {
            format!("{keys} matched no binding at that time, or a dead one, {doubt}")
        } else {
            format!("{keys} matched no binding that led to a queue at that time")
        };
        let message = format!("{} reached no queue: {reason}", count_messages(drops));
        let advice = "Run `unrouted sample` to see the keys and who sends them. Then run \
                      `unrouted explain` with one of the keys to see the smallest fix.";
        self.finding(Cause::NoMatchingBinding, Severity::Warning, message, advice)
    }

    /// Why a dead binding is not ruled out, if the routing tables were not read and checked.
    fn unchecked_tables(&self) -> Option<&'static str> {
        let snapshot = self.audit.snapshot;
        let tables = Scope::of(Evidence::Audit)
            .in_vhost(self.audit.name)
            .at_exchange(self.exchange);
        if snapshot.nodes.is_empty() {
            Some("which only node access shows (--dist or --ctl)")
        } else if !snapshot.coverage().is_known(tables) {
            Some("in a routing table that could not be checked")
        } else {
            None
        }
    }
}

fn add_past_fault<'d>(all: &mut DeadBindings<'d>, dead: &'d DeadBinding) {
    if let Some(binding) = &dead.binding {
        all.bindings.insert((&dead.exchange, binding));
        all.nodes.extend(&dead.nodes);
    }
}
