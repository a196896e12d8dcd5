//! Turns what the probes showed on each node into a report.

use std::collections::BTreeSet;

use unrouted_core::probe::ProbePlan;
use unrouted_core::{Gap, GapKind, Name, Report, Snapshot};

use super::{NodeEvidence, ProbeOptions};

/// The report of a check in which the observations take the place of the routing tables.
pub(in crate::gate) fn build_report(
    mut snapshot: Snapshot,
    probed: Vec<(ProbePlan, Vec<NodeEvidence>)>,
    options: &ProbeOptions,
) -> Report {
    let evidence = probed.iter().flat_map(|(_, evidence)| evidence);
    let nodes: BTreeSet<Name> = evidence.map(|it| it.node.clone()).collect();
    snapshot.forget_routing_tables();
    // The snapshot may show a node's tracing mark (the exchange that says that we have switched
    // tracing on), which has been removed since.
    for vhost in snapshot.vhosts.values_mut() {
        vhost.tracing.retain(|mark| !nodes.contains(&mark.node));
    }
    let mut report = unrouted_core::check(&snapshot, &options.ignore);
    options.expected.check(&snapshot, &mut report);
    for (plan, evidence) in probed {
        for on_node in evidence {
            let mut plan = plan.clone();
            plan.leave_out_refused(&on_node.refused);
            plan.judge(
                &on_node.snapshot,
                &options.expected,
                &on_node.node,
                &on_node.observations,
                &mut report,
            );
        }
    }

    let unprobed = snapshot.members.iter().filter(|it| !nodes.contains(*it));
    let mut gaps: Vec<Gap> = unprobed.map(unprobed_node_gap).collect();
    if nodes.is_empty() {
        let message = "nothing was probed. No vhost that could be probed has a binding, or one \
                       that a contract is about";
        gaps = vec![Gap::new(GapKind::Undecided, message)];
    }
    report.add(Vec::new(), gaps);
    report.probed_nodes = nodes.into_iter().collect();
    report
}

fn unprobed_node_gap(node: &Name) -> Gap {
    let message = format!(
        "node {} was not probed, and each node has its own routing tables. Give that node's \
         address with --other-node",
        node.bare()
    );
    Gap::new(GapKind::UnreadNode, message).on_node(node)
}
