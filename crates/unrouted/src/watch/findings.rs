//! Remembers which findings are open, and since when.
//!
//! A finding clears only when a check has looked for it and has not found it.
//!
//! A *run* is one process of the watcher. The history carries open findings from one run to the
//! next.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::json;
use unrouted_core::phrase::{agree, count};
use unrouted_core::{Finding, Identity, Ignores, Name, Rule};

use super::counted_nodes::CountedNodes;
use super::events::{Event, EventKind};
use super::nodes::NodeChange;
use super::status::{CheckedSnapshot, FindingCount, FindingLabels};
use crate::checking::Criteria;
use crate::clock;

/// A restart can be noticed after the fault that it caused, but at most this many seconds after.
const LATE_NOTICE_SECONDS: i64 = 120;

/// A finding that has appeared and not cleared. The field names are part of the history's format.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct OpenFinding {
    pub(super) identity: Identity,
    severity: String,
    message: String,
    pub(super) nodes: Vec<Name>,
    /// When the finding was first seen.
    pub(super) since: i64,
    /// What happened to a node shortly before, and is the likely cause.
    pub(super) after: Option<NodeChange>,
    /// Where the finding was last seen. The same address may later lead to another cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cluster: Option<Name>,
    /// For a finding that rests on counters: the nodes that were being counted when it was last seen.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    counted_on: Vec<Name>,
    /// For a finding that rests on counters: when this run last saw it.
    #[serde(skip)]
    last_seen: Option<f64>,
    #[serde(skip)]
    was_seen_by_this_run: bool,
    /// This run's options or its cluster exclude the finding, so it is only kept for a later run.
    #[serde(skip)]
    is_left_out: bool,
}

/// A check, with what the watcher was told to look at and what it knew at that time.
pub(super) struct CheckContext<'c> {
    pub(super) checked: &'c CheckedSnapshot,
    pub(super) criteria: &'c Criteria,
    pub(super) ignores: &'c Ignores,
    pub(super) vhost: Option<&'c Name>,
    /// Since when each node's drops have been counted, and since when its queues' losses.
    pub(super) counted: &'c CountedNodes,
    pub(super) counted_queues: &'c CountedNodes,
    /// The last change of a node, if it is recent enough to have caused a new fault.
    pub(super) node_change: Option<&'c NodeChange>,
    /// Seconds since 1970.
    pub(super) now: f64,
}

impl CheckContext<'_> {
    /// Whether this run does not look for the finding at all.
    fn leaves_out(&self, open: &OpenFinding) -> bool {
        let identity = &open.identity;
        let is_in_other_vhost = !identity.vhost.is_empty()
            && self.vhost.is_some_and(|watched| *watched != identity.vhost);
        // A finding that this run has seen stays in its metrics. Otherwise a port-forward that
        // begins to lead to another cluster would end an alert.
        let is_from_run_on_other_cluster =
            self.is_of_other_cluster(open) && !open.was_seen_by_this_run;
        is_in_other_vhost
            || is_from_run_on_other_cluster
            || identity.is_ignored(self.ignores)
            || self.criteria.expected.leaves_out(identity)
            || (self.criteria.declared_only && identity.rests_on_routing_tables(&open.nodes))
    }

    /// The counting that the finding rests on, if it rests on counters.
    fn counting_for(&self, identity: &Identity) -> Option<&CountedNodes> {
        if identity.has_rule(Rule::QueueLosesMessages) {
            return Some(self.counted_queues);
        }
        identity
            .has_rule(Rule::LosingMessages)
            .then_some(self.counted)
    }

    /// The management API answers for the cluster also while a queue's node is down.
    fn is_about_queue_that_is_down(&self, identity: &Identity) -> bool {
        let vhost = self.checked.snapshot.vhosts.get(&identity.vhost);
        let queue = vhost.zip(identity.destination.as_ref());
        let queue = queue.and_then(|(vhost, name)| vhost.queues.get(name));
        queue.is_some_and(|queue| queue.outage.is_some())
    }

    fn is_of_other_cluster(&self, open: &OpenFinding) -> bool {
        let cluster = open.cluster.as_ref();
        cluster.is_some_and(|cluster| !self.checked.snapshot.may_be_cluster(cluster))
    }

    /// Whether this check would have found the finding if it were still there.
    fn has_looked_for(&self, open: &OpenFinding) -> bool {
        if self.is_of_other_cluster(open) {
            return false;
        }
        let snapshot = &self.checked.snapshot;
        // This finding rests on counters, so it also disappears when its nodes are not counted.
        if let Some(counted) = self.counting_for(&open.identity) {
            let members = &snapshot.members;
            if !counted.would_show_loss(self.now, open.last_seen, &open.counted_on, members)
                || self.is_about_queue_that_is_down(&open.identity)
            {
                return false;
            }
        }
        let report = &self.checked.report;
        report.has_looked_for(snapshot, &open.identity, &open.nodes)
    }
}

impl OpenFinding {
    /// A finding that this check has found. `earlier` is the same finding from previous checks.
    fn seen(
        identity: Identity,
        finding: &Finding,
        earlier: Option<Self>,
        check: &CheckContext<'_>,
    ) -> Self {
        let mut open = Self {
            identity,
            severity: finding.severity.as_str().into(),
            message: finding.message.clone(),
            nodes: finding.nodes.clone(),
            since: check.checked.time,
            after: check.node_change.cloned(),
            cluster: check.checked.snapshot.cluster.clone(),
            counted_on: Vec::new(),
            last_seen: None,
            was_seen_by_this_run: true,
            is_left_out: false,
        };
        if let Some(earlier) = earlier {
            open.since = earlier.since;
            if !earlier.is_better_explained_by(check) {
                open.after = earlier.after;
            }
            if finding.has_rule(Rule::QueueLosesMessages) {
                open.counted_on = earlier.counted_on;
            }
        }
        if let Some(counted) = check.counting_for(&open.identity) {
            // A node that is not counted now may be the one with the loss, so it stays listed.
            open.counted_on.extend(counted.names());
            open.counted_on.sort();
            open.counted_on.dedup();
            open.last_seen = Some(check.now);
        }
        open
    }

    /// Whether the check's node change should replace the cause that was noted so far.
    fn is_better_explained_by(&self, check: &CheckContext<'_>) -> bool {
        let Some(change) = check.node_change else {
            return false;
        };
        match &self.after {
            // We knew only that the node had left. Now we may know that it restarted.
            Some(noted) => !noted.is_restart && noted.node == change.node,
            None => {
                // No cause was noted. A change counts only if it is noticed soon after the finding.
                let limit = self.since + LATE_NOTICE_SECONDS;
                check.checked.time <= limit && change.time <= limit
            }
        }
    }

    fn event(&self, now: i64, kind: EventKind) -> Event {
        Event::new(now, kind, &self.message)
            .with_fields(json!(self.identity))
            .with_fields(json!({
                "severity": self.severity,
                "nodes": self.nodes,
                "since": clock::to_rfc3339(self.since),
            }))
    }

    fn labels(&self) -> FindingLabels {
        let exchange = self.identity.exchange.clone().unwrap_or_default();
        FindingLabels {
            rule: self.identity.rule.clone(),
            severity: self.severity.clone(),
            vhost: self.identity.vhost.lossy().into(),
            exchange: exchange.lossy().into(),
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct OpenFindings(Vec<OpenFinding>);

impl OpenFindings {
    /// Takes in a check. Returns an event for each finding that has appeared or cleared, and a note
    /// if the history holds findings that this run does not look for.
    pub(super) fn observe(&mut self, check: &CheckContext<'_>) -> Vec<Event> {
        let now = check.now as i64;
        let mut found = BTreeMap::new();
        for finding in &check.checked.report.findings {
            found.insert(finding.identity(), finding);
        }
        // This starts with every open finding. The next loop takes out those that were found again.
        let mut not_found = BTreeMap::new();
        for open in self.0.drain(..) {
            not_found.insert(open.identity.clone(), open);
        }

        let mut events = Vec::new();
        for (identity, finding) in found {
            let earlier = not_found.remove(&identity);
            let is_new = earlier.is_none();
            let open = OpenFinding::seen(identity, finding, earlier, check);
            if is_new {
                let event = open.event(now, EventKind::FindingAppeared);
                events.push(event.with_fields(json!(finding)));
            }
            self.0.push(open);
        }

        // A finding that was not found again clears only if this check has looked for it.
        let mut newly_left_out = 0;
        for mut open in not_found.into_values() {
            let was_left_out = open.is_left_out;
            open.is_left_out = check.leaves_out(&open);
            if open.is_left_out && !was_left_out {
                newly_left_out += 1;
            }
            if !open.is_left_out && check.has_looked_for(&open) {
                events.push(open.event(now, EventKind::FindingCleared));
            } else {
                self.0.push(open);
            }
        }
        if newly_left_out > 0 {
            events.push(note_on_left_out(now, newly_left_out));
        }
        self.0
            .sort_by(|left, right| left.identity.cmp(&right.identity));
        events
    }

    pub(super) fn identities(&self) -> BTreeSet<Identity> {
        self.0.iter().map(|open| open.identity.clone()).collect()
    }

    /// A `finding-appeared` event for each of these findings that is still open.
    pub(super) fn reminders(&self, now: i64, identities: &BTreeSet<Identity>) -> Vec<Event> {
        self.watched()
            .filter(|open| identities.contains(&open.identity))
            .map(|open| open.event(now, EventKind::FindingAppeared))
            .collect()
    }

    pub(super) fn dead_bindings(&self) -> Vec<OpenFinding> {
        self.watched()
            .filter(|open| open.identity.has_rule(Rule::DeadBinding))
            .cloned()
            .collect()
    }

    /// The numbers of open findings, sorted by their labels.
    pub(super) fn counts(&self) -> Vec<FindingCount> {
        let mut counts = BTreeMap::new();
        for open in self.watched() {
            *counts.entry(open.labels()).or_default() += 1;
        }
        counts
            .into_iter()
            .map(|(labels, open)| FindingCount { labels, open })
            .collect()
    }

    /// The open findings, without those that are only kept for a later run.
    fn watched(&self) -> impl Iterator<Item = &OpenFinding> {
        self.0.iter().filter(|open| !open.is_left_out)
    }
}

fn note_on_left_out(now: i64, findings: usize) -> Event {
    let message = format!(
        "the history has {} from a run with other options or on another cluster. This run does \
         not check {}. To keep the runs apart, give each its own file with --history",
        count(findings, "open finding"),
        agree(findings, "it", "them")
    );
    Event::new(now, EventKind::Note, message)
}
