//! `check`: every analysis of a snapshot, with an account of what was examined.

use std::cmp::Reverse;

use serde::Serialize;

use crate::audit::{self, Audit};
use crate::lint;
use crate::{Finding, Gap, GapKind, Name, Router, Severity, Snapshot};

/// What may be ignored besides rules: the gap that a plugin's exchange leaves, which nothing else can close.
const PLUGIN_EXCHANGE: &str = "plugin-exchange";

/// The ids that a check can be told to ignore.
pub fn rule_ids() -> impl Iterator<Item = &'static str> {
    audit::RULES.into_iter().chain(lint::ids()).chain([PLUGIN_EXCHANGE])
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// False when there are gaps.
    pub complete: bool,
    pub counts: Counts,
    /// Sorted by vhost and exchange, the most severe first within each.
    pub findings: Vec<Finding>,
    pub gaps: Vec<Gap>,
    pub notes: Vec<String>,
    /// The nodes whose routing tables were examined.
    pub nodes: Vec<NodeSummary>,
    pub cluster: Option<Name>,
    pub taken_at: Option<String>,
    /// Exchanges with bindings for which the files hold no routing table, though they hold some.
    pub unaudited_exchanges: usize,
}

#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Counts {
    pub vhosts: usize,
    pub exchanges: usize,
    pub queues: usize,
    /// Without the default exchange's.
    pub bindings: usize,
    pub policies: usize,
    /// Findings that were left out on request.
    pub ignored: usize,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct NodeSummary {
    pub name: Name,
    pub version: Option<String>,
    pub store: Option<&'static str>,
}

impl Report {
    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }
}

impl Gap {
    pub(crate) fn is_ignored(&self, ignore: &[String]) -> bool {
        self.kind == GapKind::PluginExchange && ignore.iter().any(|ignored| ignored == PLUGIN_EXCHANGE)
    }
}

pub fn check(snapshot: &Snapshot, ignore: &[String]) -> Report {
    let (mut findings, mut gaps, mut notes) = (Vec::new(), snapshot.gaps.clone(), snapshot.notes.clone());
    let mut counts = Counts { vhosts: snapshot.vhosts.len(), ..Counts::default() };
    let mut unaudited_exchanges = 0;
    for (name, vhost) in &snapshot.vhosts {
        counts.exchanges += vhost.exchanges.len();
        counts.queues += vhost.queues.len();
        counts.bindings += vhost.bindings.values().map(Vec::len).sum::<usize>();
        counts.policies += vhost.policies.len();
        let (audit, router) = (Audit::new(snapshot, name, vhost), Router::of(snapshot, name, vhost));
        audit.report(&router, &mut findings, &mut gaps);
        findings.extend(lint::lint(&audit, &router));
        unaudited_exchanges += audit::coverage(&audit, None, &mut gaps, &mut notes);
    }

    let ignored = |id: &str| ignore.iter().any(|ignored| ignored == id);
    counts.ignored = findings.extract_if(.., |finding| ignored(finding.rule)).count();
    let accepted = gaps.extract_if(.., |gap| gap.is_ignored(ignore));
    notes.extend(accepted.map(|gap| gap.message));
    findings.sort_by(|left, right| {
        let key =
            |f: &'_ Finding| (f.vhost.clone(), f.exchange.is_none(), f.exchange.clone(), Reverse(f.severity), f.rule);
        key(left).cmp(&key(right)).then_with(|| left.message.cmp(&right.message))
    });
    gaps.sort();
    gaps.dedup();
    let summary = |node: &crate::Node| NodeSummary {
        name: node.name.clone(),
        version: node.version.clone(),
        store: node.store(),
    };
    let mut nodes: Vec<NodeSummary> = snapshot.nodes.iter().map(summary).collect();
    nodes.sort_by(|left, right| left.name.cmp(&right.name));
    Report {
        complete: gaps.is_empty(),
        counts,
        findings,
        gaps,
        notes,
        nodes,
        cluster: snapshot.cluster.clone(),
        taken_at: snapshot.taken_at.clone(),
        unaudited_exchanges,
    }
}
