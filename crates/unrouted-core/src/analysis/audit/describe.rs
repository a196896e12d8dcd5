//! Turns a fault of a binding into a finding: what is wrong, what it costs, and what to do.
//!
//! A *witness* is an example message that a binding matches. A *recheck* is the record of what the
//! nodes answered when they were asked a second time. A node's *own router* is RabbitMQ's routing
//! code, which is then asked about the witness. *Twins* are bindings with the same key and
//! destination, which differ only in their arguments.

use super::witness::Witness;
use super::{Audit, BindingFault, Defect, cost, missing_part};
use crate::model::coverage::{Gap, GapKind};
use crate::model::finding::{Finding, Severity};
use crate::model::name::Name;
use crate::model::phrase::sentence;
use crate::model::recheck::Recheck;
use crate::model::rule::Rule;
use crate::model::topology::Binding;
use crate::routing::route::Router;

const RUN_REPAIR: &str = "Run `unrouted repair` for a plan that fixes this and loses no message.";

/// The finding for a fault. Adds a gap for each node whose own router contradicts the fault, and
/// returns `None` if every affected node does.
pub(super) fn finding(
    audit: &Audit<'_>,
    router: &Router<'_>,
    fault: &BindingFault,
    gaps: &mut Vec<Gap>,
) -> Option<Finding> {
    let recheck = audit.recheck(fault);
    let witness = audit.witness(router, fault);
    let mut fault = fault.clone();
    if let Some(recheck) = recheck
        && let Some(witness) = &witness
    {
        let contradicting = contradicting_nodes(audit, router, &fault, recheck, witness);
        for node in audit.node_names(&contradicting) {
            gaps.push(contradiction_gap(audit, &fault, &node));
        }
        fault.nodes.retain(|node| !contradicting.contains(node));
    }
    if fault.nodes.is_empty() {
        return None;
    }

    let mut finding = describe(audit, router, &fault).at_binding(&fault.exchange, &fault.binding);
    finding.nodes = audit.node_names(&fault.nodes);
    finding.confirmed = Some(recheck.is_some());
    if let Some(witness) = &witness {
        finding.witness_key = Some(witness.key.clone());
        if !witness.headers.is_empty() {
            finding.witness_headers = Some(witness.headers.clone());
        }
    }
    if fault.defect == Defect::Dead {
        cost::add_to(&mut finding, audit, router, &fault, witness.as_ref());
        missing_part::add_to(&mut finding, audit, &fault);
    }
    Some(finding)
}

/// The nodes whose own router did the opposite of what we expect from their tables.
fn contradicting_nodes(
    audit: &Audit<'_>,
    router: &Router<'_>,
    fault: &BindingFault,
    recheck: &Recheck,
    witness: &Witness,
) -> Vec<usize> {
    // The router was asked about one message for all twins. On a headers exchange each twin
    // matches other messages, so the answer may be about another twin.
    let has_twin = declared_twins(audit, fault)
        .iter()
        .any(|twin| *twin != fault.binding);
    if has_twin && !witness.headers.is_empty() {
        return Vec::new();
    }

    let mut nodes = Vec::new();
    for &node in &fault.nodes {
        let route = router.follow(&witness.message(&fault.exchange), &audit.overlays[node]);
        // What the node's tables predict for the exchange itself, which is the first hop. A dead
        // binding's destination can still be reached, through a second binding that matches.
        let should_reach = route.hops.first().is_some_and(|hop| {
            hop.matched
                .iter()
                .any(|binding| binding.destination == fault.binding.destination)
        });
        let name = &audit.snapshot.nodes[node].name;
        let contradicts = match fault.defect {
            Defect::Dead => !should_reach && recheck.reached_on.contains(name),
            Defect::Stale => should_reach && recheck.missed_on.contains(name),
            // The remaining defects are about the listing, the disk or the trie's counts. Where one
            // message goes cannot disprove those.
            _ => false,
        };
        if contradicts {
            nodes.push(node);
        }
    }
    nodes
}

fn contradiction_gap(audit: &Audit<'_>, fault: &BindingFault, node: &Name) -> Gap {
    let message = format!(
        "it is not known whether binding {} of exchange {} in vhost {} routes on {}: the node's \
         routing table and RabbitMQ's answer for an example message disagree. Check again. If \
         they still disagree and the binding is listed, test it with `unrouted probe`",
        fault.binding,
        fault.exchange,
        audit.name,
        node.bare()
    );
    Gap::new(GapKind::Undecided, message)
        .on_node(node)
        .in_vhost(audit.name)
        .at_exchange(&fault.exchange)
}

/// The declared bindings with the fault's key and destination.
fn declared_twins<'a>(audit: &Audit<'a>, fault: &BindingFault) -> &'a [Binding] {
    Binding::twins_in(
        audit.vhost.bindings_from(&fault.exchange),
        fault.binding.link(),
    )
}

fn describe(audit: &Audit<'_>, router: &Router<'_>, fault: &BindingFault) -> Finding {
    let wording = FaultWording {
        vhost: audit.name,
        binding: &fault.binding,
        on_nodes: audit.on_nodes(&fault.nodes),
    };
    let is_destination_gone = audit.vhost.has(&fault.binding.destination) == Some(false);
    match &fault.defect {
        // With no declared twin, not even the binding itself is listed.
        Defect::Dead if declared_twins(audit, fault).is_empty() => wording.dead_and_unlisted(),
        Defect::Dead => wording.dead(),
        // The next two arms are both for a destination that is gone. Such a route is harmless
        // unless it keeps messages from an alternate exchange.
        Defect::Stale if audit.is_harmless(router, fault) => wording.leftover(),
        Defect::Stale if is_destination_gone => wording.stale_without_destination(),
        Defect::Stale => wording.stale(),
        Defect::Unlisted => wording.unlisted(),
        Defect::Dormant => wording.dormant(),
        Defect::Unpersisted => wording.unpersisted(),
        Defect::Undercounted(path) => wording.undercounted(path),
    }
}

/// The names that the sentences about a fault need. Each method words one kind of fault.
struct FaultWording<'w> {
    vhost: &'w Name,
    binding: &'w Binding,
    on_nodes: String,
}

impl FaultWording<'_> {
    fn dead(&self) -> Finding {
        self.dead_binding(format!("is listed but does not route {}", self.on_nodes))
    }

    fn dead_and_unlisted(&self) -> Finding {
        self.dead_binding(format!(
            "is in the broker's metadata store, but is not listed and does not route {}",
            self.on_nodes
        ))
    }

    fn dead_binding(&self, problem: String) -> Finding {
        let advice = format!(
            "{RUN_REPAIR} Binding it again by hand changes nothing, and unbinding it first loses \
             messages."
        );
        self.finding(Rule::DeadBinding, Severity::Error, problem, advice)
    }

    fn stale(&self) -> Finding {
        let problem = format!("is not listed but still routes {}", self.on_nodes);
        let advice = "If the destination needs these messages, create the binding with `unrouted \
                      bind`. If not, run `unrouted repair` for a plan that removes the route. \
                      Unbinding it by hand does nothing.";
        let cost = format!(
            "{} gets the matching messages, even if no listed binding sends them to it",
            self.binding.destination
        );
        Finding {
            details: vec![sentence(&cost)],
            ..self.finding(Rule::StaleRoute, Severity::Error, problem, advice)
        }
    }

    fn stale_without_destination(&self) -> Finding {
        let problem = format!(
            "is not listed and its destination is gone, but it still matches messages {}, so they \
             do not go to the alternate exchange",
            self.on_nodes
        );
        let advice = format!(
            "First declare the destination again, so that the route can be removed. {RUN_REPAIR}"
        );
        self.finding(Rule::StaleRoute, Severity::Error, problem, advice)
    }

    fn leftover(&self) -> Finding {
        let problem = format!(
            "is left over in the routing table {}, although its destination no longer exists",
            self.on_nodes
        );
        let advice = "Nothing for now, because this route carries no messages. But a new \
                      destination of that name would get the messages that match the route, and a \
                      new alternate exchange would not get them. To remove the route, declare the \
                      destination again, and run `unrouted repair` for a plan.";
        self.finding(Rule::LeftoverRoute, Severity::Info, problem, advice)
    }

    fn unlisted(&self) -> Finding {
        let problem = format!("routes, but is not listed {}", self.on_nodes);
        let advice = format!(
            "{RUN_REPAIR} Do not remove the binding: the broker still holds it, and it only needs \
             to be listed again."
        );
        self.finding(Rule::StaleRoute, Severity::Error, problem, advice)
    }

    fn dormant(&self) -> Finding {
        let problem = format!(
            "is not listed and does not route {}, but it is saved on disk and can come back after \
             a restart",
            self.on_nodes
        );
        let advice = "If you need the binding, run `unrouted bind` now, because until then it \
                      carries no messages. If you do not need it, run `unrouted bind` and then \
                      `unrouted unbind`, which removes it from the disk.";
        self.finding(Rule::DormantBinding, Severity::Warning, problem, advice)
    }

    fn unpersisted(&self) -> Finding {
        let problem = format!(
            "works now, but it is not saved on disk {}, so a restart can remove it",
            self.on_nodes
        );
        self.finding(Rule::FragileBinding, Severity::Warning, problem, RUN_REPAIR)
    }

    fn undercounted(&self, path: &Name) -> Finding {
        let problem = format!(
            "works now, but removing a similar binding can break it {}",
            self.on_nodes
        );
        let evidence = format!(
            "A binding is similar if its key is {path} or starts with those words. The routing \
             table counts too few entries for those words, so RabbitMQ can delete the words too \
             early, while this binding still needs them."
        );
        Finding {
            details: vec![evidence],
            ..self.finding(Rule::FragileBinding, Severity::Warning, problem, RUN_REPAIR)
        }
    }

    /// `problem` continues a message that starts with the binding.
    fn finding(
        &self,
        rule: Rule,
        severity: Severity,
        problem: String,
        advice: impl Into<String>,
    ) -> Finding {
        let message = format!("binding {} {problem}", self.binding);
        Finding::new(rule, severity, self.vhost, message, advice)
    }
}
