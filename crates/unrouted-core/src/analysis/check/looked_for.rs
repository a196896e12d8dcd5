//! Whether a check would have found an earlier finding again, so that its absence means something.

use super::{Report, UnfinishedLint};
use crate::analysis::links;
use crate::model::coverage::{Evidence, Gap, GapKind, Scope};
use crate::model::finding::Identity;
use crate::model::name::Name;
use crate::model::rule::Rule;
use crate::model::snapshot::Snapshot;

impl Report {
    /// Whether this check read everything that would show an earlier finding on these nodes.
    ///
    /// Only then does the finding's absence from this report mean that the fault is gone.
    pub fn has_looked_for(&self, snapshot: &Snapshot, finding: &Identity, nodes: &[Name]) -> bool {
        let coverage = self.coverage(snapshot);
        let is_known_on_nodes = |evidence| {
            let scope = scope_of(snapshot, finding, evidence);
            nodes
                .iter()
                .all(|node| coverage.is_known(scope.on_node(node)))
        };
        if finding.has_rule(Rule::Partition) {
            // Any node that does not answer may be the other side of the partition, even if the
            // finding did not name it.
            return coverage.is_known(Scope::of(Evidence::ClusterState));
        }
        if finding.has_rule(Rule::ResourceAlarm) {
            return is_known_on_nodes(Evidence::ClusterState);
        }
        let could_have_found_it =
            |lint: &UnfinishedLint| finding.has_rule(lint.rule) && lint.vhost == finding.vhost;
        if self.unfinished_lints.iter().any(could_have_found_it) {
            return false;
        }

        // A finding about a link also needs the links of its vhost to have been read.
        if Rule::from_id(&finding.rule).is_some_and(Rule::is_about_link_health) {
            let hides_link = |gap: &Gap| {
                // A gap that names no vhost is about all of them.
                let vhost = gap.vhost.as_ref();
                gap.kind == GapKind::UnreadLinks && vhost.is_none_or(|name| *name == finding.vhost)
            };
            if !links::were_read(snapshot, &finding.vhost) || self.gaps.iter().any(hides_link) {
                return false;
            }
        }

        // Every remaining finding needs two things to be known: its vhost, and each of its nodes.
        // The rule decides how much of each.
        let vhost_evidence = if Rule::from_id(&finding.rule).is_some_and(Rule::needs_expectations) {
            Evidence::Expectations
        } else {
            Evidence::Topology
        };
        let node_evidence = if finding.rests_on_routing_tables(nodes) {
            Evidence::Audit
        } else {
            Evidence::Running
        };
        coverage.is_known(scope_of(snapshot, finding, vhost_evidence))
            && is_known_on_nodes(node_evidence)
    }
}

fn scope_of<'a>(snapshot: &'a Snapshot, finding: &'a Identity, evidence: Evidence) -> Scope<'a> {
    // A finding about the whole cluster has no vhost, and a read of any one vhost shows it.
    let vhost = match &snapshot.only_vhost {
        Some(only) if finding.vhost.is_empty() => only,
        _ => &finding.vhost,
    };
    let scope = Scope::of(evidence).in_vhost(vhost);
    match &finding.exchange {
        Some(exchange) => scope.at_exchange(exchange),
        None => scope,
    }
}

impl Identity {
    /// Whether only the routing tables of these nodes can show this finding.
    pub fn rests_on_routing_tables(&self, nodes: &[Name]) -> bool {
        let Some(rule) = Rule::from_id(&self.rule) else {
            return false;
        };
        let is_about_tables = matches!(
            rule,
            Rule::DeadBinding
                | Rule::StaleRoute
                | Rule::FragileBinding
                | Rule::DormantBinding
                | Rule::LeftoverRoute
                | Rule::BrokenRing
        );
        // These rules name nodes only when a damaged table is the cause.
        let can_come_from_tables = rule.needs_expectations() || rule == Rule::LosingMessages;
        (is_about_tables || can_come_from_tables) && !nodes.is_empty()
    }
}
