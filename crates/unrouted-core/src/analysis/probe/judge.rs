//! Compares where the broker routed the probes with where the listed bindings send them.
//!
//! A *probe* is a test message. An *observation* says which queues the broker routed one probe to.
//! A *proof* is a probe that can reach a queue through only one binding. A *suspect* is a binding
//! that may be the reason why a probe missed a queue.

use std::collections::{BTreeMap, BTreeSet};

use super::suspects::{Blame, SourcedBinding, blame};
use super::{Observation, Observations, Probe, ProbePlan, ProbedBinding, RouteProof};
use crate::analysis::check::Report;
use crate::analysis::expect::{Contract, Expected};
use crate::model::coverage::{Gap, GapKind};
use crate::model::finding::{Finding, Identity, Severity};
use crate::model::name::Name;
use crate::model::phrase::{count, named};
use crate::model::rule::Rule;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Binding, Destination};
use crate::routing::route::{Route, Router};

const DEAD_BINDING_ADVICE: &str = "Run `unrouted repair` with the same addresses, for a plan that \
                                   fixes the binding.";
const STALE_ROUTE_ADVICE: &str = "With node access, run `unrouted repair` for a plan that \
                                  removes the route. On a hosted broker, ask the provider to fix \
                                  or restart the node.";
const REJECTED_PROBE_ADVICE: &str =
    "Check whether a queue is full and rejects new messages, or whether its node is down.";

impl ProbePlan {
    /// The probes that did not go where this snapshot's bindings send them.
    pub fn surprises<'o>(&self, snapshot: &Snapshot, observed: &'o Observations) -> Vec<&'o Probe> {
        let Ok(router) = Router::new(snapshot, &self.vhost) else {
            return Vec::new();
        };
        let mut surprises = Vec::new();
        for (probe, observation) in observed {
            let route = router.route(&probe.message());
            if !missed_queues(&route, observation).is_empty()
                || !unexpected_queues(&router, &route, observation).is_empty()
            {
                surprises.push(probe);
            }
        }
        surprises
    }

    /// The bindings that are dead by these observations, or of which one is. Each comes with its
    /// exchange.
    pub(crate) fn suspects(
        &self,
        snapshot: &Snapshot,
        observed: &Observations,
    ) -> BTreeSet<(Name, Binding)> {
        let Ok(router) = Router::new(snapshot, &self.vhost) else {
            return BTreeSet::new();
        };
        let working = self.working_bindings(observed);
        let mut suspects = BTreeSet::new();
        for (probe, observation) in observed {
            let route = router.route(&probe.message());
            for queue in missed_queues(&route, observation) {
                let (Blame::All(blamed) | Blame::OneOf(blamed)) = blame(&route, queue, &working);
                suspects.extend(
                    blamed
                        .iter()
                        .map(|it| (it.source.clone(), it.binding.clone())),
                );
            }
        }
        suspects
    }

    /// Whether there is nothing to probe, and nothing that had to be left out.
    #[doc(hidden)]
    pub fn is_empty(&self) -> bool {
        self.probes.is_empty() && self.gaps.is_empty() && self.bindings.is_empty()
    }

    /// Adds to a report what the observations on one node show, by this snapshot's bindings.
    ///
    /// The findings are dead bindings, routes that no listed binding explains, broken contracts and
    /// rejected probes. A binding that could not be probed on its own gives a note, and a probe
    /// without an answer gives a gap.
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
        let contracts = expected.contracts_for_probe(snapshot, &self.vhost);
        let mut judge = ProbeJudge {
            vhost: &self.vhost,
            node,
            contracts: contracts.iter().map(|probed| &probed.contract).collect(),
            working: self.working_bindings(observed),
            dead: BTreeMap::new(),
            unexplained_misses: Vec::new(),
            findings: Vec::new(),
        };
        for (probe, observation) in observed {
            let route = router.route(&probe.message());
            judge.judge_probe(&router, &route, probe, observation);
        }
        judge.report_dead_bindings();
        judge.report_unexplained_misses();

        for probed in &self.bindings {
            // A binding without a proof can still be found dead, and then it needs no note.
            if probed.proofs.is_empty() && !judge.dead.contains_key(&probed.sourced()) {
                report.notes.push(format!(
                    "binding {} of exchange {} in vhost {} cannot be probed on its own, because \
                     no key was found that reaches a queue through this binding alone. To check \
                     it, run `unrouted check` with --dist or --ctl",
                    probed.binding, probed.source, self.vhost
                ));
            }
        }
        if self.is_only_for_contracts {
            let note = "only the bindings that the contracts need were probed. To probe the other \
                        bindings too, run `unrouted probe` without --expect";
            report.notes.push(note.into());
        }

        // Each node gives the same notes.
        let mut noted = BTreeSet::new();
        report.notes.retain(|note| noted.insert(note.clone()));

        let found: BTreeSet<_> = judge.findings.iter().map(identity_and_line).collect();
        for earlier in &mut report.findings {
            if !earlier.nodes.is_empty() && found.contains(&identity_and_line(earlier)) {
                earlier.nodes.push(node.clone());
                let also = format!("A probe shows the same on {}.", node.bare());
                earlier.details.push(also);
            }
        }
        // A contract that the listed bindings break is in the report already, and so is what
        // another node has shown.
        let mut reported: BTreeSet<_> = report.findings.iter().map(identity_and_line).collect();
        let mut findings = judge.findings;
        findings.retain(|finding| reported.insert(identity_and_line(finding)));
        for finding in &mut findings {
            finding.nodes = vec![node.clone()];
        }
        report.counts.probes += observed.len();
        report.add(findings, self.gaps_after(observed));
    }

    /// The bindings that some observation proves to route.
    fn working_bindings(&self, observed: &Observations) -> BTreeSet<SourcedBinding<'_>> {
        let has_arrived = |proof: &RouteProof| {
            let observation = observed.get(&proof.probe);
            observation.is_some_and(|observation| observation.queues.contains(&proof.queue))
        };
        self.bindings
            .iter()
            .filter(|probed| probed.proofs.iter().any(has_arrived))
            .map(ProbedBinding::sourced)
            .collect()
    }

    /// The gaps of the plan, and those that the observations leave.
    fn gaps_after(&self, observed: &Observations) -> Vec<Gap> {
        let vhost = &self.vhost;
        let gap = |message: String| Gap::new(GapKind::Undecided, message).in_vhost(vhost);
        let mut gaps = self.gaps.clone();
        let unanswered = self.probes().filter(|probe| !observed.contains_key(probe));
        let unanswered = unanswered.count();
        if unanswered > 0 {
            let probes = count(unanswered, "probe");
            gaps.push(gap(format!(
                "{probes} in vhost {vhost} got no answer. Run `unrouted check` to see the state \
                 of the broker, and then probe again"
            )));
        }
        if self.probes.is_empty() {
            gaps.push(gap(format!(
                "nothing was probed in vhost {vhost}, because {}",
                self.why_nothing_is_probed()
            )));
        }
        gaps
    }
}

impl ProbedBinding {
    fn sourced(&self) -> SourcedBinding<'_> {
        SourcedBinding {
            source: &self.source,
            binding: &self.binding,
        }
    }
}

/// A finding's identity, and the line of its contract in the file. Two contracts can give findings
/// with the same identity, and their lines tell them apart.
fn identity_and_line(finding: &Finding) -> (Identity, Option<usize>) {
    let line = finding.location.as_ref().map(|location| location.line);
    (finding.identity(), line)
}

/// A probe missed a queue, and any of several bindings may be the dead one.
struct UnexplainedMiss<'j> {
    probe: &'j Probe,
    queue: &'j Name,
    suspects: Vec<SourcedBinding<'j>>,
}

/// Collects the findings of one node's observations.
struct ProbeJudge<'j> {
    vhost: &'j Name,
    node: &'j Name,
    /// The contracts of the vhost.
    contracts: Vec<&'j Contract>,
    /// The bindings that some observation proves to route.
    working: BTreeSet<SourcedBinding<'j>>,
    /// Each binding that is certainly dead, with a probe that shows it.
    dead: BTreeMap<SourcedBinding<'j>, &'j Probe>,
    unexplained_misses: Vec<UnexplainedMiss<'j>>,
    findings: Vec<Finding>,
}

impl<'j> ProbeJudge<'j> {
    fn judge_probe(
        &mut self,
        router: &Router<'_>,
        route: &Route<'j>,
        probe: &'j Probe,
        observation: &Observation,
    ) {
        let missed = missed_queues(route, observation);
        for &queue in &missed {
            match blame(route, queue, &self.working) {
                Blame::All(bindings) => {
                    for binding in bindings {
                        self.dead.insert(binding, probe);
                    }
                }
                Blame::OneOf(suspects) => self.unexplained_misses.push(UnexplainedMiss {
                    probe,
                    queue,
                    suspects,
                }),
            }
        }

        self.report_broken_contracts(probe, observation);
        // A dead binding sends the message to the alternate exchange. So after a miss, an
        // unexpected queue is no sign of a stale route.
        if missed.is_empty() {
            for queue in unexpected_queues(router, route, observation) {
                self.report_stale_route(probe, queue);
            }
        }
        if observation.nacked {
            self.report_rejection(probe, observation);
        }
    }

    fn report_broken_contracts(&mut self, probe: &Probe, observation: &Observation) {
        for contract in &self.contracts {
            let is_about_probe = contract.exchange == probe.exchange
                && contract.headers == probe.headers
                && contract.keys.contains(&probe.routing_key);
            if !is_about_probe {
                continue;
            }
            let finding = |verb: &str, queue: &Name| {
                let queue = Destination::queue(queue.clone());
                let what_happened = format!("{verb} {queue} when it was sent as a probe");
                contract.finding(self.vhost, &queue, &probe.routing_key, &what_happened)
            };
            for queue in &contract.reaches {
                if !observation.queues.contains(queue) {
                    self.findings.push(finding("did not reach", queue));
                }
            }
            for queue in &observation.queues {
                if contract.forbids(queue) {
                    self.findings.push(finding("reached", queue));
                }
            }
        }
    }

    fn report_stale_route(&mut self, probe: &Probe, queue: &Name) {
        let queue = Destination::queue(queue.clone());
        let message = format!(
            "key {} reaches {queue} on {}, although no listed binding sends it there",
            probe.routing_key,
            self.node.bare()
        );
        let finding = self.finding(Rule::StaleRoute, probe, message, STALE_ROUTE_ADVICE);
        self.findings.push(finding.at_destination(&queue));
    }

    fn report_rejection(&mut self, probe: &Probe, observation: &Observation) {
        let mut message = format!(
            "the broker rejected (nacked) a probe with key {}, because a queue did not take it",
            probe.routing_key
        );
        if !observation.queues.is_empty() {
            let queues = named("queue", &observation.queues);
            message += &format!(". The probe was routed to {queues}");
        }
        let finding = self.finding(Rule::RejectedProbe, probe, message, REJECTED_PROBE_ADVICE);
        self.findings.push(finding);
    }

    fn report_dead_bindings(&mut self) {
        for (SourcedBinding { source, binding }, probe) in &self.dead {
            let message = format!(
                "binding {binding} is listed but does not route on {}",
                self.node.bare()
            );
            let mut finding = self.finding(Rule::DeadBinding, probe, message, DEAD_BINDING_ADVICE);
            // The gate sends a probe a second time before its miss is judged.
            finding.details.push(format!(
                "Two probes with key {} did not get through it.",
                probe.routing_key
            ));
            self.findings.push(finding.at_binding(source, binding));
        }
    }

    /// Reports each miss, unless one of its suspects is reported as dead already.
    fn report_unexplained_misses(&mut self) {
        for miss in &self.unexplained_misses {
            let mut suspects = miss.suspects.iter();
            if suspects.any(|suspect| self.dead.contains_key(suspect)) {
                continue;
            }
            let queue = Destination::queue(miss.queue.clone());
            let message = format!(
                "key {} does not reach {queue} on {}, because a listed binding on its way is dead",
                miss.probe.routing_key,
                self.node.bare()
            );
            let mut finding =
                self.finding(Rule::DeadBinding, miss.probe, message, DEAD_BINDING_ADVICE);
            for SourcedBinding { source, binding } in &miss.suspects {
                finding.details.push(format!(
                    "The dead binding may be {binding} of exchange {source}."
                ));
            }
            self.findings.push(finding.at_destination(&queue));
        }
    }

    fn finding(&self, rule: Rule, probe: &Probe, message: String, advice: &str) -> Finding {
        let mut finding = Finding::new(rule, Severity::Error, self.vhost, message, advice)
            .at_exchange(&probe.exchange);
        finding.confirmed = Some(true);
        finding.witness_key = Some(probe.routing_key.clone());
        if !probe.headers.is_empty() {
            finding.witness_headers = Some(probe.headers.clone());
        }
        finding
    }
}

/// The queues that the listed bindings send the probe to, and that the broker did not.
fn missed_queues<'r>(route: &Route<'r>, observation: &Observation) -> Vec<&'r Name> {
    let mut queues = route.queues.clone();
    queues.retain(|queue| !observation.queues.contains(*queue));
    queues
}

/// The queues that the broker sent the probe to, and that no listed binding does.
fn unexpected_queues<'o>(
    router: &Router<'_>,
    route: &Route<'_>,
    observation: &'o Observation,
) -> Vec<&'o Name> {
    // `candidates` are the queues behind a hash or random exchange. Any of them may get the probe.
    let is_expected =
        |queue: &Name| route.queues.contains(&queue) || route.candidates.contains(&queue);
    // The firehose also names queues that no longer exist, and those get nothing.
    let exists = |queue: &Name| router.vhost.queues.contains_key(queue);
    let queues = observation.queues.iter();
    queues
        .filter(|queue| !is_expected(queue) && exists(queue))
        .collect()
}
