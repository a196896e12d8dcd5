//! Compares where the probes were routed with where the bindings say they go.

use std::collections::{BTreeMap, BTreeSet};

use super::{Observation, Observations, Probe, ProbePlan, RULES};
use crate::analysis::check::Report;
use crate::analysis::expect::Expected;
use crate::model::coverage::{Gap, GapKind};
use crate::model::finding::{Finding, Severity};
use crate::model::name::Name;
use crate::model::phrase::{count, list};
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Binding, Destination};
use crate::routing::route::{Route, Router};

const REMEDY: &str = "With node access, `unrouted repair` mends it without losing a message. On a hosted broker, bind a second key that covers it until the provider can.";

type Link<'l> = (&'l Name, &'l Binding);

impl ProbePlan {
    /// The probes that did not go where this snapshot's bindings say.
    pub fn surprises<'o>(&self, snapshot: &Snapshot, observed: &'o Observations) -> Vec<&'o Probe> {
        let Ok(router) = Router::new(snapshot, &self.vhost) else {
            return Vec::new();
        };
        let surprises = |(probe, seen): &(&Probe, &Observation)| {
            let route = router.route(&probe.message());
            missed(&route, seen)
                .chain(strangers(&router, &route, seen))
                .next()
                .is_some()
        };
        observed
            .iter()
            .filter(surprises)
            .map(|(probe, _)| probe)
            .collect()
    }

    /// Adds to a report what the observations on one node show, by the bindings of this snapshot.
    pub fn judge(
        &self,
        snapshot: &Snapshot,
        expected: &Expected,
        node: &Name,
        observed: &Observations,
        report: &mut Report,
    ) {
        let Ok(router) = Router::new(snapshot, &self.vhost) else {
            return;
        };
        let (mut findings, mut gaps) = (Vec::new(), self.gaps.clone());
        let unanswered = self
            .probes
            .iter()
            .filter(|probe| !observed.contains_key(probe))
            .count();
        if unanswered > 0 {
            let message = format!(
                "{} in vhost {} got no answer",
                count(unanswered, "probe"),
                self.vhost
            );
            gaps.push(Gap::new(GapKind::Undecided, message).in_vhost(&self.vhost));
        }
        let is_proved = |(probe, queue): &(Probe, Name)| {
            observed
                .get(probe)
                .is_some_and(|seen| seen.queues.contains(queue))
        };
        let proved = self
            .subjects
            .iter()
            .filter(|subject| subject.proofs.iter().any(is_proved));
        let alive: BTreeSet<Link> = proved
            .map(|subject| (&subject.source, &subject.binding))
            .collect();

        let (mut dead, mut unsure) = (BTreeMap::<Link, &Probe>::new(), Vec::new());
        for (probe, seen) in observed {
            let route = router.route(&probe.message());
            for queue in missed(&route, seen) {
                let (suspects, are_all_dead) = suspects(&route, queue, &alive);
                if are_all_dead || suspects.len() == 1 {
                    dead.extend(suspects.into_iter().map(|link| (link, probe)));
                } else {
                    unsure.push((probe, queue.clone(), suspects));
                }
            }
            let mut others = self.contract_breaches(snapshot, expected, probe, seen);
            // A dead binding sends a message to the alternate exchange, whose queues are then no news.
            if missed(&route, seen).next().is_none() {
                others.extend(strangers(&router, &route, seen).map(|queue| {
                    let message = format!(
                        "key {} reaches queue {queue} on {}, and no listed binding says so",
                        probe.routing_key,
                        node.bare()
                    );
                    self.finding("stale-route", message, probe)
                        .at_destination(&Destination::queue(queue.clone()))
                }));
            }
            others.extend(seen.nacked.then(|| {
                let message = format!(
                    "key {} was routed to {}, and a queue did not take it",
                    probe.routing_key,
                    list(&seen.queues)
                );
                Finding {
                    advice: "A queue is full and rejects, or its node is down.".into(),
                    ..self.finding(RULES[0], message, probe)
                }
            }));
            findings.extend(others);
        }
        for ((source, binding), probe) in &dead {
            let message = format!(
                "binding {binding} is listed but does not route on {}",
                node.bare()
            );
            let details = vec![format!(
                "Two probes with key {} did not get through it.",
                probe.routing_key
            )];
            findings.push(Finding {
                details,
                ..self
                    .finding("dead-binding", message, probe)
                    .at_binding(source, binding)
            });
        }
        for (probe, queue, suspects) in unsure
            .iter()
            .filter(|(.., suspects)| !suspects.iter().any(|link| dead.contains_key(link)))
        {
            let message = format!(
                "key {} does not reach queue {queue} on {}: a listed binding on its way is dead",
                probe.routing_key,
                node.bare()
            );
            let details = suspects
                .iter()
                .map(|(source, binding)| format!("It may be {binding} of exchange {source}."))
                .collect();
            findings.push(Finding {
                details,
                ..self
                    .finding("dead-binding", message, probe)
                    .at_destination(&Destination::queue(queue.clone()))
            });
        }
        // A contract that the listed bindings already break is in the report.
        let mut said: BTreeSet<_> = report
            .findings
            .iter()
            .map(|own| (own.identity(), own.location.as_ref().map(|at| at.line)))
            .collect();
        findings.retain(|finding| {
            said.insert((
                finding.identity(),
                finding.location.as_ref().map(|at| at.line),
            ))
        });
        findings
            .iter_mut()
            .for_each(|finding| finding.nodes = vec![node.clone()]);

        for subject in self
            .subjects
            .iter()
            .filter(|subject| subject.proofs.is_empty())
        {
            if !dead.contains_key(&(&subject.source, &subject.binding)) {
                report.notes.push(format!(
                    "binding {} of exchange {} in vhost {} cannot be told apart from a neighbour: no key reaches a queue through it alone",
                    subject.binding, subject.source, self.vhost
                ));
            }
        }
        if self.probes.is_empty() {
            gaps.push(
                Gap::new(
                    GapKind::Undecided,
                    format!("nothing was probed in vhost {}", self.vhost),
                )
                .in_vhost(&self.vhost),
            );
        }
        report.notes.extend(
            self.is_narrowed
                .then(|| "only the bindings that the contracts need were probed".into()),
        );
        report.counts.probes += observed.len();
        report.add(findings, gaps);
    }

    fn finding(&self, rule: &'static str, message: String, probe: &Probe) -> Finding {
        Finding {
            witness_key: Some(probe.routing_key.clone()),
            witness_headers: Some(probe.headers.clone()).filter(|headers| !headers.is_empty()),
            confirmed: Some(true),
            ..Finding::new(rule, Severity::Error, &self.vhost, message, REMEDY)
                .at_exchange(&probe.exchange)
        }
    }

    fn contract_breaches(
        &self,
        snapshot: &Snapshot,
        expected: &Expected,
        probe: &Probe,
        seen: &Observation,
    ) -> Vec<Finding> {
        let mut findings = Vec::new();
        for contract in &expected.contracts {
            if (&contract.exchange, &contract.headers) != (&probe.exchange, &probe.headers)
                || contract.vhost_in(snapshot) != self.vhost
                || !contract.keys.contains(&probe.routing_key)
            {
                continue;
            }
            let is_barred = |queue: &&Name| {
                contract.never.contains(queue)
                    || contract
                        .only
                        .as_ref()
                        .is_some_and(|only| !only.contains(queue))
            };
            let missed = contract
                .reaches
                .iter()
                .filter(|queue| !seen.queues.contains(*queue))
                .map(|queue| (queue, "did not reach"));
            for (queue, verb) in missed.chain(
                seen.queues
                    .iter()
                    .filter(is_barred)
                    .map(|queue| (queue, "reached")),
            ) {
                let queue = Destination::queue(queue.clone());
                findings.push(contract.finding(
                    &self.vhost,
                    &queue,
                    &probe.routing_key,
                    &format!("{verb} {queue} when it was sent"),
                ));
            }
        }
        findings
    }
}

fn missed<'r>(route: &Route<'r>, seen: &Observation) -> impl Iterator<Item = &'r Name> {
    route
        .queues
        .iter()
        .copied()
        .filter(|queue| !seen.queues.contains(*queue))
}

/// The firehose also names queues that no longer exist, and those get nothing.
fn strangers<'s>(
    router: &Router<'_>,
    route: &Route<'_>,
    seen: &'s Observation,
) -> impl Iterator<Item = &'s Name> {
    let is_expected =
        |queue: &Name| route.queues.contains(&queue) || route.candidates.contains(&queue);
    seen.queues
        .iter()
        .filter(move |queue| !is_expected(queue) && router.vhost.queues.contains_key(*queue))
}

/// The bindings that may be at fault for a missed queue, and whether all of them certainly are.
fn suspects<'r>(
    route: &Route<'r>,
    queue: &Name,
    alive: &BTreeSet<Link<'_>>,
) -> (Vec<Link<'r>>, bool) {
    let matched = route
        .hops
        .iter()
        .flat_map(|hop| hop.matched.iter().map(|binding| (hop.exchange, *binding)));
    let on_the_way =
        |(_, binding): &Link| !binding.destination.is_queue() || binding.destination.name == *queue;
    let suspects: Vec<Link> = matched
        .filter(on_the_way)
        .filter(|link| !alive.contains(link))
        .collect();
    // The entry exchange certainly had the message, and so had every other if no hop is in doubt.
    let no_hop_in_doubt = suspects
        .iter()
        .all(|(_, binding)| binding.destination.is_queue());
    let is_certain = |(source, binding): &Link| {
        binding.destination.is_queue() && (no_hop_in_doubt || *source == route.hops[0].exchange)
    };
    match suspects
        .iter()
        .copied()
        .filter(is_certain)
        .collect::<Vec<_>>()
    {
        certain if certain.is_empty() => (suspects, false),
        certain => (certain, true),
    }
}
