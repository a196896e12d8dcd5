//! `check`: runs every analysis on a snapshot, and reports what was and was not examined.
//!
//! A *gap* is something that should have been checked and could not be. An *omission* is something
//! that is left out although nothing went wrong. The *coverage* says which parts of a snapshot are
//! known.

mod left_out;
mod looked_for;
mod queue_losses;

use std::cmp::{Ordering, Reverse};
use std::collections::BTreeSet;

use serde::Serialize;

use crate::analysis::audit::{self, Audit, Defect};
use crate::analysis::{links, lint, traffic};
use crate::model::coverage::{Coverage, Gap, GapKind, Omission, OmissionKind, Scope};
use crate::model::drop_timeline::{DeadBinding, DropTimeline};
use crate::model::file_fault::FileFault;
use crate::model::finding::{Finding, Severity};
use crate::model::ignore::{Ignores, Subject};
use crate::model::name::Name;
use crate::model::node::Node;
use crate::model::phrase::named;
use crate::model::rule::Rule;
use crate::model::snapshot::Snapshot;
use crate::model::topology::Vhost;
use crate::routing::links::LinkIndex;
use crate::routing::route::Router;
use left_out::LeftOut;

/// The id for ignoring the gap that an exchange of a plugin's type leaves. The id names no rule,
/// but users can close that gap in no other way.
const PLUGIN_EXCHANGE: &str = "plugin-exchange";

/// Replaces the advice of every finding in a vhost while the cluster is partitioned.
const END_THE_PARTITION: &str = "The cluster is partitioned. End the partition first, and then \
                                 check again. A change during a partition could do harm.";

/// The ids that a check can be told to ignore.
pub fn rule_ids() -> impl Iterator<Item = &'static str> {
    Rule::ALL
        .iter()
        .map(|rule| rule.id())
        .chain([PLUGIN_EXCHANGE])
}

/// The result of a [`check`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// False when there are gaps.
    pub complete: bool,
    pub counts: Counts,
    /// Sorted by vhost and exchange. For each exchange, the most severe come first.
    pub findings: Vec<Finding>,
    /// What should have been checked, and could not be.
    pub gaps: Vec<Gap>,
    /// Limits of the source that do not make the check incomplete.
    pub notes: Vec<String>,
    /// What could affect the answer and was left out, although nothing went wrong.
    pub not_examined: Vec<Omission>,
    /// The nodes whose routing tables were examined.
    pub nodes: Vec<NodeSummary>,
    pub cluster: Option<Name>,
    pub taken_at: Option<String>,
    /// How many exchanges have bindings but no routing table, in files that hold other tables.
    pub unaudited_exchanges: usize,
    /// The nodes through which a probe sent its messages.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub probed_nodes: Vec<Name>,
    #[serde(skip)]
    ignores: Ignores,
    #[serde(skip)]
    left_out: LeftOut,
    #[serde(skip)]
    unfinished_lints: Vec<UnfinishedLint>,
    #[serde(skip)]
    is_partitioned: bool,
    /// Also those whose findings are ignored.
    #[serde(skip)]
    dead_bindings: Vec<DeadBinding>,
}

/// A lint that did not look at everything in a vhost.
#[derive(Clone, Debug)]
struct UnfinishedLint {
    rule: Rule,
    vhost: Name,
}

/// How many objects a check examined, and how many findings it left out.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Counts {
    pub vhosts: usize,
    pub exchanges: usize,
    pub queues: usize,
    /// The bindings of the default exchange are not counted.
    pub bindings: usize,
    pub policies: usize,
    /// Findings that were left out because their rule is ignored.
    pub ignored: usize,
    /// Findings that were left out because a baseline has them.
    pub accepted: usize,
    pub contracts: usize,
    pub probes: usize,
}

impl Counts {
    fn of(snapshot: &Snapshot) -> Self {
        let mut counts = Self::default();
        for vhost in snapshot.vhosts.values() {
            counts.vhosts += 1;
            counts.exchanges += vhost.exchanges.len();
            counts.queues += vhost.queues.len();
            counts.bindings += vhost.bindings.values().map(Vec::len).sum::<usize>();
            counts.policies += vhost.policies.len();
        }
        counts
    }
}

/// A node whose routing tables were examined.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct NodeSummary {
    pub name: Name,
    pub version: Option<String>,
    /// The metadata store: Mnesia or Khepri.
    pub store: Option<&'static str>,
    /// The tables that were read from the node, in words.
    #[serde(skip)]
    pub tables: Vec<&'static str>,
}

impl NodeSummary {
    fn of(node: &Node) -> Self {
        Self {
            name: node.name.clone(),
            version: node.version.clone(),
            store: node.store(),
            tables: node.layout.tables(),
        }
    }
}

/// Finds the faults and risks in a snapshot. `ignore` holds ids from [`rule_ids`], or other
/// entries that [`Ignores`](crate::model::ignore::Ignores) understands.
///
/// In each vhost it runs the *audit* (declared bindings against routing tables), the *lints* (rules
/// about the declared topology), and the diagnosis of dropped messages. Then it checks the shovels
/// and federation links, the partitions and alarms of the cluster, and last the losses in queues.
pub fn check(snapshot: &Snapshot, ignore: &[String]) -> Report {
    let mut results = CheckResults {
        gaps: snapshot.gaps.clone(),
        notes: snapshot.notes.clone(),
        ..CheckResults::default()
    };
    let ignores = Ignores::new(ignore);
    let links = LinkIndex::new(snapshot);
    for (name, vhost) in &snapshot.vhosts {
        results.check_vhost(snapshot, &links, &ignores, name, vhost);
    }
    results.check_links(snapshot, &links);

    let cluster = &snapshot.cluster_state;
    let mut findings = results.findings;
    if let Some(partition) = cluster.partition_finding(results.one_sided_bindings) {
        findings.push(partition);
    }
    findings.extend(cluster.alarm_findings());
    findings.extend(snapshot.file_faults.iter().map(FileFault::finding));

    let mut unfinished_lints = results.unfinished_lints;
    unfinished_lints.retain(|lint| !ignores.covers_rule(lint.rule, Some(&lint.vhost)));
    let mut nodes: Vec<NodeSummary> = snapshot.nodes.iter().map(NodeSummary::of).collect();
    nodes.sort_by(|left, right| left.name.cmp(&right.name));

    // `Report::add` below fills in `findings`, `gaps` and `complete`, and applies `ignore`.
    let mut report = Report {
        complete: true,
        counts: Counts::of(snapshot),
        findings: Vec::new(),
        gaps: Vec::new(),
        notes: results.notes,
        not_examined: omissions(snapshot, &unfinished_lints),
        nodes,
        cluster: snapshot.cluster.clone(),
        taken_at: snapshot.taken_at.clone(),
        unaudited_exchanges: results.unaudited_exchanges,
        probed_nodes: Vec::new(),
        ignores,
        left_out: results.left_out,
        unfinished_lints,
        is_partitioned: cluster.is_partitioned(),
        dead_bindings: results.dead_bindings,
    };
    report.add(findings, results.gaps);
    report.add_counted_losses(snapshot);
    report
}

/// What the analyses have found so far, before anything is ignored or sorted.
#[derive(Default)]
struct CheckResults {
    findings: Vec<Finding>,
    gaps: Vec<Gap>,
    notes: Vec<String>,
    unaudited_exchanges: usize,
    unfinished_lints: Vec<UnfinishedLint>,
    /// A sentence for each binding that only one side of a partition lists.
    one_sided_bindings: Vec<String>,
    dead_bindings: Vec<DeadBinding>,
    left_out: LeftOut,
}

impl CheckResults {
    fn check_links<'a>(&mut self, snapshot: &'a Snapshot, links: &LinkIndex<'a>) {
        let checked = links::check(snapshot, links);
        self.findings.extend(checked.findings);
        self.gaps.extend(checked.gaps);
        for (rule, vhost) in BTreeSet::from_iter(checked.unfinished) {
            self.unfinished_lints.push(UnfinishedLint { rule, vhost });
        }
    }

    fn check_vhost<'a>(
        &mut self,
        snapshot: &'a Snapshot,
        links: &LinkIndex<'a>,
        ignores: &Ignores,
        name: &'a Name,
        vhost: &'a Vhost,
    ) {
        let audit = Audit::new(snapshot, name, vhost);
        let router = Router::of(snapshot, name, vhost);
        audit.report(&router, &mut self.findings, &mut self.gaps);
        self.one_sided_bindings.extend(audit.one_sided_bindings());
        for fault in &audit.faults {
            if fault.defect == Defect::Dead {
                let nodes = fault.nodes.iter();
                self.dead_bindings.push(DeadBinding {
                    vhost: name.clone(),
                    exchange: fault.exchange.clone(),
                    binding: Some(fault.binding.clone()),
                    nodes: nodes.map(|at| snapshot.nodes[*at].name.clone()).collect(),
                });
            }
        }

        let linted = lint::lint(&audit, &router, links, ignores);
        for rule in linted.skipped {
            self.left_out.add_skipped(ignores, rule, name);
        }
        self.findings.extend(linted.findings);
        for rule in linted.unfinished {
            self.unfinished_lints.push(UnfinishedLint {
                rule,
                vhost: name.clone(),
            });
        }

        // A diagnosis explains every node's counters by one topology. The sides of a partition
        // have different topologies.
        if !snapshot.cluster_state.is_partitioned() {
            self.findings
                .extend(traffic::diagnose(&audit, &router, links));
        }
        self.unaudited_exchanges += audit::coverage(&audit, None, &mut self.gaps, &mut self.notes);
    }
}

fn omissions(snapshot: &Snapshot, unfinished_lints: &[UnfinishedLint]) -> Vec<Omission> {
    let coverage = snapshot.coverage();
    let mut omissions = coverage.omissions(Scope::everything());
    if let Some(uncounted) = coverage.uncounted() {
        omissions.push(uncounted);
    }
    for rule in Rule::ALL {
        let of_rule = unfinished_lints.iter().filter(|lint| lint.rule == *rule);
        let vhosts: Vec<&Name> = of_rule.map(|lint| &lint.vhost).collect();
        if !vhosts.is_empty() {
            let vhosts = named("vhost", vhosts);
            let message = format!(
                "rule {}, which did not finish in {vhosts} (a node that is down can hide \
                 bindings, so start any such node and check again. If all nodes are up, the \
                 topology is too large or complex for this rule: check by hand what docs/rules.md \
                 describes for it)",
                rule.id()
            );
            omissions.push(Omission::new(OmissionKind::Rule, message));
        }
    }
    omissions.sort();
    omissions
}

/// By vhost, then by exchange with the findings that have none last, then the most severe first.
fn report_order(left: &Finding, right: &Finding) -> Ordering {
    fn sort_key(finding: &Finding) -> impl Ord {
        (
            &finding.vhost,
            finding.exchange.is_none(),
            &finding.exchange,
            Reverse(finding.severity),
            finding.rule,
            &finding.message,
        )
    }
    sort_key(left).cmp(&sort_key(right))
}

impl Report {
    /// Adds findings and gaps. An ignored finding is only counted, and an ignored gap becomes a
    /// note.
    pub fn add(&mut self, findings: Vec<Finding>, gaps: Vec<Gap>) {
        let outdated_notes = self.left_out.notes();
        for mut finding in findings {
            if self.left_out.takes_as_meant(&finding) {
                continue;
            }
            if let Some(entry) = self.ignores.entry_for(finding.subject()) {
                self.counts.ignored += 1;
                self.left_out.add_ignored(entry, &finding);
                continue;
            }
            // A finding without a vhost is about the cluster, such as the partition itself, and
            // keeps its advice.
            if self.is_partitioned && !finding.vhost.is_empty() {
                finding.advice = END_THE_PARTITION.into();
            }
            self.findings.push(finding);
        }
        self.findings.sort_by(report_order);
        self.notes.retain(|note| !outdated_notes.contains(note));
        self.notes.extend(self.left_out.notes());

        for gap in gaps {
            if gap.is_ignored(&self.ignores) {
                self.notes.push(gap.message);
            } else {
                self.gaps.push(gap);
            }
        }
        self.gaps.sort();
        self.gaps.dedup();
        self.complete = self.gaps.is_empty();
    }

    /// How many findings have this severity.
    pub fn count(&self, severity: Severity) -> usize {
        self.findings
            .iter()
            .filter(|finding| finding.severity == severity)
            .count()
    }

    /// What is known of the snapshot from which this report was made, with the gaps that the
    /// analyses added.
    pub fn coverage<'a>(&'a self, snapshot: &'a Snapshot) -> Coverage<'a> {
        Coverage::new(snapshot, &self.gaps)
    }
}

impl DropTimeline {
    /// Adds the dead bindings of a check that ran from `began` until `ended`.
    pub fn add_check(&mut self, began: f64, ended: f64, report: &Report) {
        self.add_dead_bindings(began, ended, &report.dead_bindings);
    }
}

impl Gap {
    /// Whether the user has ignored the id that this gap belongs to. Only two kinds of gap have
    /// one.
    pub(crate) fn is_ignored(&self, ignores: &Ignores) -> bool {
        let rule = match self.kind {
            GapKind::PluginExchange => PLUGIN_EXCHANGE,
            GapKind::UnreadLinks => Rule::LinkDown.id(),
            _ => return false,
        };
        let subject = Subject {
            rule,
            vhost: self.vhost.as_ref(),
            exchange: self.exchange.as_ref(),
            ..Subject::default()
        };
        ignores.entry_for(subject).is_some()
    }
}
