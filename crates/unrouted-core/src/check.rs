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
    let others = crate::expect::RULES.into_iter().chain(crate::probe::RULES).chain([crate::traffic::RULE]);
    audit::RULES.into_iter().chain(lint::ids()).chain(others).chain([PLUGIN_EXCHANGE])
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
    /// The node through which a probe sent its messages.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub probed_nodes: Vec<Name>,
    #[serde(skip)]
    ignore: Vec<String>,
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
    /// Findings that were left out because a baseline has them.
    pub accepted: usize,
    pub contracts: usize,
    pub probes: usize,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct NodeSummary {
    pub name: Name,
    pub version: Option<String>,
    pub store: Option<&'static str>,
    /// What was read from it.
    #[serde(skip)]
    pub tables: Vec<&'static str>,
}

impl Report {
    /// Takes in more findings and gaps, less those that are to be ignored.
    pub fn add(&mut self, mut findings: Vec<Finding>, mut gaps: Vec<Gap>) {
        let is_ignored = |finding: &mut Finding| self.ignore.iter().any(|ignored| ignored == finding.rule);
        self.counts.ignored += findings.extract_if(.., is_ignored).count();
        self.notes.extend(gaps.extract_if(.., |gap| gap.is_ignored(&self.ignore)).map(|gap| gap.message));
        self.findings.append(&mut findings);
        self.findings.sort_by(|left, right| {
            let key = |f: &'_ Finding| {
                (f.vhost.clone(), f.exchange.is_none(), f.exchange.clone(), Reverse(f.severity), f.rule)
            };
            key(left).cmp(&key(right)).then_with(|| left.message.cmp(&right.message))
        });
        self.gaps.append(&mut gaps);
        self.gaps.sort();
        self.gaps.dedup();
        self.complete = self.gaps.is_empty();
    }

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
        findings.extend(crate::traffic::diagnose(&audit, &router));
        unaudited_exchanges += audit::coverage(&audit, None, &mut gaps, &mut notes);
    }

    let summary = |node: &crate::Node| NodeSummary {
        name: node.name.clone(),
        version: node.version.clone(),
        store: node.store(),
        tables: node.layout.tables(),
    };
    let mut nodes: Vec<NodeSummary> = snapshot.nodes.iter().map(summary).collect();
    nodes.sort_by(|left, right| left.name.cmp(&right.name));
    let mut report = Report {
        complete: true,
        counts,
        findings: Vec::new(),
        gaps: Vec::new(),
        probed_nodes: Vec::new(),
        ignore: ignore.to_vec(),
        notes,
        nodes,
        cluster: snapshot.cluster.clone(),
        taken_at: snapshot.taken_at.clone(),
        unaudited_exchanges,
    };
    report.add(findings, gaps);
    report
}
