//! `check`: every analysis of a snapshot, with an account of what was examined.

use std::cmp::Reverse;

use serde::Serialize;

use crate::analysis::audit::{self, Audit};
use crate::analysis::expect;
use crate::analysis::lint;
use crate::model::cluster_state::{ALARM, PARTITION};
use crate::model::coverage::{Coverage, Evidence, Gap, GapKind, Omission, OmissionKind, Scope};
use crate::model::finding::{Finding, Identity, Severity};
use crate::model::name::Name;
use crate::model::phrase::list;
use crate::model::snapshot::Snapshot;
use crate::routing::route::Router;

/// What may be ignored besides rules: the gap that a plugin's exchange leaves, which nothing else can close.
const PLUGIN_EXCHANGE: &str = "plugin-exchange";

/// The ids that a check can be told to ignore.
pub fn rule_ids() -> impl Iterator<Item = &'static str> {
    let others = expect::RULES
        .into_iter()
        .chain(crate::analysis::probe::RULES)
        .chain([crate::analysis::traffic::RULE]);
    audit::RULES
        .into_iter()
        .chain(lint::ids())
        .chain(others)
        .chain([PARTITION, ALARM, PLUGIN_EXCHANGE])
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
    /// What bears on the answer and was left out, though nothing went wrong.
    pub not_examined: Vec<Omission>,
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
    /// Each lint that gave up, with the vhost.
    #[serde(skip)]
    unfinished: Vec<(&'static str, Name)>,
    #[serde(skip)]
    is_partitioned: bool,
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
        let is_ignored =
            |finding: &mut Finding| self.ignore.iter().any(|ignored| ignored == finding.rule);
        self.counts.ignored += findings.extract_if(.., is_ignored).count();
        self.notes.extend(
            gaps.extract_if(.., |gap| gap.is_ignored(&self.ignore))
                .map(|gap| gap.message),
        );
        if self.is_partitioned {
            for finding in findings
                .iter_mut()
                .filter(|finding| !finding.vhost.is_empty())
            {
                finding.advice =
                    "End the partition first, and check again. A change now could do harm.".into();
            }
        }
        self.findings.append(&mut findings);
        self.findings.sort_by(|left, right| {
            let key = |f: &'_ Finding| {
                (
                    f.vhost.clone(),
                    f.exchange.is_none(),
                    f.exchange.clone(),
                    Reverse(f.severity),
                    f.rule,
                )
            };
            key(left)
                .cmp(&key(right))
                .then_with(|| left.message.cmp(&right.message))
        });
        self.gaps.append(&mut gaps);
        self.gaps.sort();
        self.gaps.dedup();
        self.complete = self.gaps.is_empty();
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.findings
            .iter()
            .filter(|finding| finding.severity == severity)
            .count()
    }

    /// The coverage of the snapshot that this report was made of, with what the analyses could not decide.
    pub fn coverage<'a>(&'a self, snapshot: &'a Snapshot) -> Coverage<'a> {
        Coverage::new(snapshot, &self.gaps)
    }

    /// Whether everything was read that would show an earlier finding on these nodes. Only then does its absence
    /// mean that it is gone.
    pub fn has_looked_for(&self, snapshot: &Snapshot, finding: &Identity, nodes: &[Name]) -> bool {
        let coverage = self.coverage(snapshot);
        let rule = finding.rule.as_str();
        let scope = |evidence| {
            let scope = Scope::of(evidence).in_vhost(&finding.vhost);
            finding
                .exchange
                .as_ref()
                .map_or(scope, |exchange| scope.at_exchange(exchange))
        };
        let is_known_on_nodes = |evidence| {
            nodes
                .iter()
                .all(|node| coverage.is_known(scope(evidence).on_node(node)))
        };
        match rule {
            // A node that does not answer may be the other side of the partition, whichever nodes it named.
            PARTITION => coverage.is_known(Scope::of(Evidence::ClusterState)),
            ALARM => is_known_on_nodes(Evidence::ClusterState),
            _ if self
                .unfinished
                .iter()
                .any(|(own, vhost)| *own == rule && *vhost == finding.vhost) =>
            {
                false
            }
            _ => {
                let of_vhost = if expect::RULES.contains(&rule) {
                    Evidence::Expectations
                } else {
                    Evidence::Topology
                };
                let of_nodes = if finding.rests_on_routing_tables(nodes) {
                    Evidence::Audit
                } else {
                    Evidence::Running
                };
                coverage.is_known(scope(of_vhost)) && is_known_on_nodes(of_nodes)
            }
        }
    }
}

impl Identity {
    /// Whether only routing tables can show this finding on these nodes.
    pub fn rests_on_routing_tables(&self, nodes: &[Name]) -> bool {
        let rule = self.rule.as_str();
        let can_show_damage = audit::RULES.contains(&rule)
            || expect::RULES.contains(&rule)
            || rule == crate::analysis::traffic::RULE;
        can_show_damage && rule != audit::QUEUE_DOWN && !nodes.is_empty()
    }
}

impl Gap {
    pub(crate) fn is_ignored(&self, ignore: &[String]) -> bool {
        self.kind == GapKind::PluginExchange
            && ignore.iter().any(|ignored| ignored == PLUGIN_EXCHANGE)
    }
}

pub fn check(snapshot: &Snapshot, ignore: &[String]) -> Report {
    let (mut findings, mut gaps, mut notes) =
        (Vec::new(), snapshot.gaps.clone(), snapshot.notes.clone());
    let mut counts = Counts {
        vhosts: snapshot.vhosts.len(),
        ..Counts::default()
    };
    let mut unaudited_exchanges = 0;
    let mut unfinished = Vec::new();
    let mut one_sided_bindings = Vec::new();
    let is_partitioned = snapshot.cluster_state.is_partitioned();
    for (name, vhost) in &snapshot.vhosts {
        counts.exchanges += vhost.exchanges.len();
        counts.queues += vhost.queues.len();
        counts.bindings += vhost.bindings.values().map(Vec::len).sum::<usize>();
        counts.policies += vhost.policies.len();
        let (audit, router) = (
            Audit::new(snapshot, name, vhost),
            Router::of(snapshot, name, vhost),
        );
        audit.report(&router, &mut findings, &mut gaps);
        one_sided_bindings.extend(audit.one_sided_bindings());
        let linted = lint::lint(&audit, &router);
        findings.extend(linted.findings);
        unfinished.extend(
            linted
                .unfinished
                .into_iter()
                .map(|rule| (rule, name.clone())),
        );
        // A diagnosis joins every node's counters with one topology, which a partitioned cluster does not have.
        if !is_partitioned {
            findings.extend(crate::analysis::traffic::diagnose(&audit, &router));
        }
        unaudited_exchanges += audit::coverage(&audit, None, &mut gaps, &mut notes);
    }
    findings.extend(snapshot.cluster_state.partition_finding(one_sided_bindings));
    findings.extend(snapshot.cluster_state.alarm_findings());

    let summary = |node: &crate::read::runtime::Node| NodeSummary {
        name: node.name.clone(),
        version: node.version.clone(),
        store: node.store(),
        tables: node.layout.tables(),
    };
    let mut nodes: Vec<NodeSummary> = snapshot.nodes.iter().map(summary).collect();
    nodes.sort_by(|left, right| left.name.cmp(&right.name));
    unfinished.retain(|(rule, _)| !ignore.iter().any(|ignored| ignored == rule));
    let mut report = Report {
        complete: true,
        counts,
        findings: Vec::new(),
        gaps: Vec::new(),
        probed_nodes: Vec::new(),
        ignore: ignore.to_vec(),
        not_examined: omissions(snapshot, &unfinished),
        unfinished,
        is_partitioned,
        notes,
        nodes,
        cluster: snapshot.cluster.clone(),
        taken_at: snapshot.taken_at.clone(),
        unaudited_exchanges,
    };
    report.add(findings, gaps);
    report
}

fn omissions(snapshot: &Snapshot, unfinished: &[(&'static str, Name)]) -> Vec<Omission> {
    let mut omissions = snapshot.coverage().omissions(Scope::everything());
    omissions.extend(snapshot.coverage().uncounted());
    for rule in lint::ids() {
        let vhosts = list(
            unfinished
                .iter()
                .filter(|(own, _)| *own == rule)
                .map(|(_, vhost)| vhost),
        );
        if !vhosts.is_empty() {
            let message = format!("rule {rule}, which did not finish in vhost {vhosts}");
            omissions.push(Omission::new(OmissionKind::Rule, message));
        }
    }
    omissions.sort();
    omissions
}
