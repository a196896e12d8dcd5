//! Words a fault as a finding.

use super::witness::{self, Witness};
use super::{Audit, Defect, Fault};
use crate::model::coverage::{Gap, GapKind};
use crate::model::finding::{Break, Finding, Missing, Severity};
use crate::model::name::Name;
use crate::model::phrase::{count, list};
use crate::model::snapshot::Recheck;
use crate::read::runtime::Role;
use crate::routing::route::{Overlay, Router, topic};

const REPAIR: &str = "Run `unrouted repair` for a plan that loses no message.";

impl Audit<'_> {
    /// A message that shows the fault: the one that the broker was asked about, if it was.
    pub(crate) fn witness(&self, router: &Router<'_>, fault: &Fault) -> Option<Witness> {
        let declared = Overlay::default();
        let without_it: Vec<&Overlay> = match fault.defect {
            Defect::Dead => fault
                .nodes
                .iter()
                .map(|node| &self.overlays[*node])
                .collect(),
            _ => vec![&declared],
        };
        let witness = witness::sole(router, &fault.exchange, &fault.binding, &without_it)?;
        let asked = self
            .recheck(fault)
            .and_then(|recheck| recheck.witness.clone());
        Some(Witness {
            key: asked.unwrap_or(witness.key),
            ..witness
        })
    }

    fn node_names(&self, nodes: &[usize]) -> Vec<Name> {
        let mut names: Vec<Name> = nodes
            .iter()
            .map(|node| self.snapshot.nodes[*node].name.clone())
            .collect();
        names.sort();
        names
    }

    fn on_nodes(&self, nodes: &[usize]) -> String {
        let names = list(self.node_names(nodes).iter().map(Name::bare));
        match self.snapshot.nodes.len() {
            all if all > nodes.len() => {
                format!("on {names} ({} of {})", nodes.len(), count(all, "node"))
            }
            _ => format!("on {names}"),
        }
    }
}

pub(super) fn finding(
    audit: &Audit<'_>,
    router: &Router<'_>,
    fault: &Fault,
    gaps: &mut Vec<Gap>,
) -> Option<Finding> {
    let recheck = audit.recheck(fault);
    let witness = audit.witness(router, fault);
    let mut fault = fault.clone();
    if let (Some(recheck), Some(witness)) = (recheck, &witness) {
        let contradicted = contradicted(audit, router, &fault, recheck, witness);
        for name in audit.node_names(&contradicted) {
            let message = format!(
                "{}'s tables and its own router disagree about the binding {} of exchange {} in vhost {}",
                name.bare(),
                fault.binding,
                fault.exchange,
                audit.name
            );
            gaps.push(
                Gap::new(GapKind::Undecided, message)
                    .on_node(&name)
                    .in_vhost(audit.name)
                    .at_exchange(&fault.exchange),
            );
        }
        fault.nodes.retain(|node| !contradicted.contains(node));
    }
    fault.nodes.first()?;

    let (rule, severity, message, advice) = wording(audit, router, &fault);
    let mut finding = Finding::new(rule, severity, audit.name, message, advice)
        .at_binding(&fault.exchange, &fault.binding);
    finding.nodes = audit.node_names(&fault.nodes);
    finding.confirmed = Some(recheck.is_some());
    if fault.defect == Defect::Dead {
        add_break(audit, &fault, &mut finding);
        if let Some(witness) = &witness {
            add_loss(audit, router, &fault, witness, &mut finding);
        }
    }
    if let Some(witness) = witness {
        finding.witness_key = Some(witness.key);
        finding.witness_headers = Some(witness.headers).filter(|headers| !headers.is_empty());
    }
    if fault.defect == Defect::Dead {
        super::cost::add_cost(audit, router, &fault, &mut finding);
    }
    Some(finding)
}

/// The nodes whose own router does the opposite of what their tables, as we read them, say.
fn contradicted(
    audit: &Audit<'_>,
    router: &Router<'_>,
    fault: &Fault,
    recheck: &Recheck,
    witness: &Witness,
) -> Vec<usize> {
    let contradicts = |node: &usize| {
        let route = router.follow(&witness.message(&fault.exchange), &audit.overlays[*node]);
        let matched = route.hops.first().map_or(&[][..], |hop| &hop.matched);
        let expected = matched
            .iter()
            .any(|binding| binding.destination == fault.binding.destination);
        let name = &audit.snapshot.nodes[*node].name;
        match fault.defect {
            // The router was asked about one message for all twins, and twins on a headers exchange match different ones.
            _ if !witness.headers.is_empty() && has_twin(audit, fault) => false,
            Defect::Dead => !expected && recheck.reached_on.contains(name),
            Defect::Stale => expected && recheck.missed_on.contains(name),
            _ => false,
        }
    };
    fault.nodes.iter().copied().filter(contradicts).collect()
}

fn has_twin(audit: &Audit<'_>, fault: &Fault) -> bool {
    let twins = crate::model::topology::Binding::twins_in(
        audit.vhost.bindings_from(&fault.exchange),
        fault.binding.link(),
    );
    twins.iter().any(|twin| *twin != fault.binding)
}

fn wording(
    audit: &Audit<'_>,
    router: &Router<'_>,
    fault: &Fault,
) -> (&'static str, Severity, String, String) {
    let (binding, nodes) = (&fault.binding, audit.on_nodes(&fault.nodes));
    let listed = !crate::model::topology::Binding::twins_in(
        audit.vhost.bindings_from(&fault.exchange),
        binding.link(),
    )
    .is_empty();
    let gone = audit.vhost.has(&binding.destination) == Some(false);
    match &fault.defect {
        Defect::Dead => (
            "dead-binding",
            Severity::Error,
            match listed {
                true => format!("binding {binding} is listed but does not route {nodes}"),
                false => format!("binding {binding} is in the metadata store but is neither listed nor routed {nodes}"),
            },
            format!("Binding it again changes nothing, and unbinding it first loses messages. {REPAIR}"),
        ),
        Defect::Stale if audit.is_harmless(router, fault) => (
            "leftover-route",
            Severity::Info,
            format!("a route {binding} is left over {nodes}; its destination no longer exists"),
            "It carries nothing now. It would feed a new destination of that name, and keep an alternate exchange from being used.".into(),
        ),
        Defect::Stale if gone => (
            "stale-route",
            Severity::Error,
            format!("{binding} is not listed and leads nowhere, but keeps its messages from the alternate exchange {nodes}"),
            format!("Declare the destination again, so that the route can be removed. {REPAIR}"),
        ),
        Defect::Stale => (
            "stale-route",
            Severity::Error,
            format!("{binding} is not listed but still routes {nodes}"),
            format!("The destination gets messages that nobody bound it for, and unbinding does nothing. {REPAIR}"),
        ),
        Defect::Unlisted => (
            "stale-route",
            Severity::Error,
            format!("binding {binding} routes but is missing from the listing {nodes}"),
            format!("The broker still holds this binding, so do not remove it: it needs to be listed again. {REPAIR}"),
        ),
        Defect::Dormant => (
            "dormant-binding",
            Severity::Warning,
            format!("binding {binding} is neither listed nor routed {nodes}, but is on disk and returns with a restart"),
            "If it is wanted, bind it now: until then its messages are lost. If not, bind it and then unbind it.".into(),
        ),
        Defect::Unpersisted => (
            "fragile-binding",
            Severity::Warning,
            format!("binding {binding} routes now, but is not on disk {nodes} and will vanish in a restart"),
            REPAIR.into(),
        ),
        Defect::Undercounted(path) => (
            "fragile-binding",
            Severity::Warning,
            format!("binding {binding} routes now, but an unbind at or below {path} can kill it {nodes}"),
            format!("The trie counts less on that branch than it holds, and will prune it too early. {REPAIR}"),
        ),
    }
}

/// Says, for each group of nodes with the same damage, what is missing.
fn add_break(audit: &Audit<'_>, fault: &Fault, finding: &mut Finding) {
    let key = &fault.binding.key;
    let words: Vec<&[u8]> = topic::words(key).collect();
    let mut groups: Vec<(String, Vec<usize>)> = Vec::new();
    for &node in &fault.nodes {
        let detail = match audit.role(&fault.exchange, node) {
            None => "The node's own router does not follow it".to_owned(),
            Some(Role::Trie) => {
                let tables = audit.snapshot.nodes[node]
                    .view(audit.name, &fault.exchange, &[])
                    .tables;
                let position = topic::prefixes(key)
                    .take_while(|path| tables.branch(path).is_some())
                    .count();
                let word: Name = words
                    .get(position)
                    .or(words.last())
                    .copied()
                    .unwrap_or_default()
                    .into();
                let (missing, detail) = match position < words.len() {
                    true => (
                        Missing::Edge,
                        format!(
                            "The path breaks at word {}, {word}: its edge is missing from the topic trie",
                            position + 1
                        ),
                    ),
                    false => (
                        Missing::Binding,
                        format!(
                            "The path is whole up to its last word, {word}, but the binding's row is missing there"
                        ),
                    ),
                };
                let at = Break {
                    position,
                    word,
                    missing,
                };
                finding.breaks_at.get_or_insert_with(|| at.clone());
                finding
                    .breaks_by_node
                    .push((audit.snapshot.nodes[node].name.clone(), at));
                detail
            }
            Some(role) => format!("Its row is missing from the {}", role.describe()),
        };
        match groups.iter_mut().find(|(known, _)| *known == detail) {
            Some((_, nodes)) => nodes.push(node),
            None => groups.push((detail, vec![node])),
        }
    }
    let several = groups.len() > 1;
    let sentence = |(detail, nodes): (String, Vec<usize>)| {
        if several {
            format!("{detail} {}.", audit.on_nodes(&nodes))
        } else {
            detail + "."
        }
    };
    finding.details.extend(groups.into_iter().map(sentence));
}

fn add_loss(
    audit: &Audit<'_>,
    router: &Router<'_>,
    fault: &Fault,
    witness: &Witness,
    finding: &mut Finding,
) {
    let destination = &fault.binding.destination;
    let route_on =
        |node: &usize| router.follow(&witness.message(&fault.exchange), &audit.overlays[*node]);
    let routes: Vec<_> = fault.nodes.iter().map(route_on).collect();
    let subject = match witness.headers.is_empty() {
        true => format!("A message with key {}", witness.key),
        false => format!("A message with headers {}", witness.headers),
    };
    let lost = routes.iter().find(|route| !route.reaches(destination));
    finding.still_carried = Some(lost.is_none());
    let mut matched = routes
        .iter()
        .flat_map(|route| &route.hops)
        .flat_map(|hop| &hop.matched);
    finding.details.push(match (lost, matched.find(|binding| binding.destination == *destination)) {
        (None, Some(other)) => format!("{subject} still reaches {destination}, through the binding with key {}.", other.key),
        (None, None) => format!("{subject} still reaches {destination}, as an alternate exchange."),
        (Some(route), _) if route.queues.is_empty() => format!("{subject} is lost: no other binding carries it to {destination}."),
        (Some(route), _) => format!(
            "{subject} is lost to {destination}: no other binding carries it there. It reaches {}, so it is not returned.",
            list(&route.queues)
        ),
    });
}

/// A ring is one row, so one read is proof.
pub(super) fn broken_rings(audit: &Audit<'_>) -> Vec<Finding> {
    let broken = |exchange: &Name| {
        let nodes: Vec<usize> = (0..audit.snapshot.nodes.len())
            .filter(|node| audit.ring_with_holes(exchange, *node).is_some())
            .collect();
        let ring = audit.ring_with_holes(exchange, *nodes.first()?)?;
        let message = format!(
            "{} of the {} in the hash ring belong to nobody {}, so the keys that hash to them are lost",
            ring.holes,
            count(ring.buckets, "bucket"),
            audit.on_nodes(&nodes)
        );
        let advice =
            "Move the publishers to a new exchange with the same bindings, one for each queue.";
        Some(Finding {
            nodes: audit.node_names(&nodes),
            ..Finding::new("broken-ring", Severity::Error, audit.name, message, advice)
                .at_exchange(exchange)
        })
    };
    audit.broken_rings().filter_map(broken).collect()
}
