//! Which findings are open, and since when. A finding clears only by being looked for and not found.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;
use unrouted_core::phrase::count;
use unrouted_core::{Finding, Identity, Name};

use super::counted::Counted;
use super::nodes::{Nodes, Upheaval};
use super::status::Tally;
use super::{Event, Examined};
use crate::checking::Criteria;
use crate::clock;

/// Within so many seconds of a fault's first sighting, a restart that is noticed late may still be its cause.
const HINDSIGHT: i64 = 120;
/// The rule whose findings come from the counters.
const COUNTED_RULE: &str = "losing-messages";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Open {
    pub(super) identity: Identity,
    severity: String,
    message: String,
    pub(super) nodes: Vec<Name>,
    pub(super) since: i64,
    /// What happened to a node just before.
    pub(super) after: Option<Upheaval>,
    /// Where it was last seen. An address can come to lead to another cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cluster: Option<Name>,
    #[serde(skip)]
    was_seen_by_this_run: bool,
    /// For a finding from the counters: the nodes that were counted when it was last seen.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    counted_on: Vec<Name>,
    /// For the same: when this run last saw it.
    #[serde(skip)]
    last_seen: Option<f64>,
    /// It is kept for a later run, because this run's options or its cluster leave it out.
    #[serde(skip)]
    is_left_out: bool,
}

/// One check, and what the watcher was told to look at.
pub(super) struct Search<'s> {
    pub(super) examined: &'s Examined,
    pub(super) criteria: &'s Criteria,
    pub(super) vhost: Option<&'s Name>,
    pub(super) counted: &'s Counted,
    /// In seconds, as `counted` has them.
    pub(super) now: f64,
}

impl Search<'_> {
    fn leaves_out(&self, open: &Open) -> bool {
        let identity = &open.identity;
        let is_elsewhere =
            !identity.vhost.is_empty() && self.vhost.is_some_and(|only| *only != identity.vhost);
        // What this run has seen itself stays in its metrics, or a stale port-forward would end an alert.
        let is_inherited = self.is_of_other_cluster(open) && !open.was_seen_by_this_run;
        is_elsewhere
            || is_inherited
            || self.criteria.ignore.contains(&identity.rule)
            || self.criteria.expected.leaves_out(identity)
            || (self.criteria.declared_only && identity.rests_on_routing_tables(&open.nodes))
    }

    fn is_of_other_cluster(&self, open: &Open) -> bool {
        open.cluster
            .as_ref()
            .is_some_and(|cluster| !self.examined.snapshot.may_be_cluster(cluster))
    }

    fn has_looked_for(&self, open: &Open) -> bool {
        let snapshot = &self.examined.snapshot;
        let has_counted = open.identity.rule != COUNTED_RULE
            || self.counted.would_show(
                self.now,
                open.last_seen,
                &open.counted_on,
                &snapshot.members,
            );
        has_counted
            && !self.is_of_other_cluster(open)
            && self
                .examined
                .report
                .has_looked_for(snapshot, &open.identity, &open.nodes)
    }
}

impl Open {
    fn event(&self, event: &'static str) -> Event {
        let fields = json!({"severity": self.severity, "nodes": self.nodes, "since": clock::written(self.since)});
        Event::new(event, &self.message)
            .with(json!(self.identity))
            .with(fields)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Findings(Vec<Open>);

impl Findings {
    pub(super) fn observe(&mut self, search: &Search<'_>, nodes: &Nodes) -> Vec<Event> {
        let examined = search.examined;
        let found: BTreeMap<Identity, &Finding> = examined
            .report
            .findings
            .iter()
            .map(|own| (own.identity(), own))
            .collect();
        let mut earlier: BTreeMap<Identity, Open> = self
            .0
            .drain(..)
            .map(|open| (open.identity.clone(), open))
            .collect();
        let (mut events, upheaval) = (Vec::new(), nodes.recent_upheaval(examined.time));
        for (identity, finding) in found {
            let known = earlier.remove(&identity);
            let is_new = known.is_none();
            let (since, mut after) = known.map_or((examined.time, upheaval.cloned()), |known| {
                (known.since, known.after)
            });
            let is_the_same = |restart: &&Upheaval| match &after {
                Some(going) => !going.is_restart && going.node == restart.node,
                None => examined.time - since <= HINDSIGHT && restart.time <= since + HINDSIGHT,
            };
            after = upheaval.filter(is_the_same).cloned().or(after);
            let (severity, message) = (finding.severity.as_str().into(), finding.message.clone());
            let is_counted = finding.rule == COUNTED_RULE;
            let open = Open {
                identity,
                severity,
                message,
                nodes: finding.nodes.clone(),
                since,
                after,
                counted_on: if is_counted {
                    search.counted.nodes()
                } else {
                    Vec::new()
                },
                last_seen: is_counted.then_some(search.now),
                is_left_out: false,
                cluster: examined.snapshot.cluster.clone(),
                was_seen_by_this_run: true,
            };
            events.extend(is_new.then(|| open.event("finding-appeared").with(json!(finding))));
            self.0.push(open);
        }
        let mut newly_left_out = 0;
        for mut open in earlier.into_values() {
            let is_left_out = search.leaves_out(&open);
            newly_left_out += usize::from(is_left_out && !open.is_left_out);
            open.is_left_out = is_left_out;
            if !is_left_out && search.has_looked_for(&open) {
                events.push(open.event("finding-cleared"));
                continue;
            }
            self.0.push(open);
        }
        if newly_left_out > 0 {
            let message = format!(
                "the history has {} still open, from a run with other options or another cluster. This run does not check that",
                count(newly_left_out, "finding")
            );
            events.push(Event::new("note", message));
        }
        self.0
            .sort_by(|left, right| left.identity.cmp(&right.identity));
        events
    }

    fn watched(&self) -> impl Iterator<Item = &Open> {
        self.0.iter().filter(|open| !open.is_left_out)
    }

    /// Sorted.
    pub(super) fn identities(&self) -> Vec<Identity> {
        self.0.iter().map(|open| open.identity.clone()).collect()
    }

    pub(super) fn announcements(&self, sorted: &[Identity]) -> Vec<Event> {
        self.watched()
            .filter(|open| sorted.binary_search(&open.identity).is_ok())
            .map(|open| open.event("finding-appeared"))
            .collect()
    }

    pub(super) fn dead(&self) -> Vec<Open> {
        self.watched()
            .filter(|open| open.identity.rule == "dead-binding")
            .cloned()
            .collect()
    }

    pub(super) fn tally(&self) -> Vec<Tally> {
        let mut tally = BTreeMap::<[String; 4], u64>::new();
        for Open {
            identity, severity, ..
        } in self.watched()
        {
            let exchange = identity.exchange.clone().unwrap_or_default();
            *tally
                .entry([
                    identity.rule.clone(),
                    severity.clone(),
                    identity.vhost.lossy().into(),
                    exchange.lossy().into(),
                ])
                .or_default() += 1;
        }
        tally.into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use unrouted_core::Snapshot;

    use super::*;

    fn observe(findings: &mut Findings, snapshot: Snapshot) -> Vec<String> {
        let criteria = Criteria::default();
        let examined = Examined::new(snapshot, &criteria);
        let search = Search {
            examined: &examined,
            criteria: &criteria,
            vhost: None,
            counted: &Counted::default(),
            now: 0.0,
        };
        let events = findings.observe(&search, &Nodes::default());
        events
            .iter()
            .map(|event| json!(event)["event"].as_str().unwrap().to_owned())
            .collect()
    }

    /// The incident's cluster, or another, with the damaged vhost gone.
    fn emptied(cluster: Option<&str>) -> Snapshot {
        let mut snapshot = crate::cli::demo::incident().unwrap();
        snapshot.retain_vhosts(|_| false);
        snapshot.cluster = cluster.map(Name::from).or(snapshot.cluster);
        snapshot
    }

    #[test]
    fn another_cluster_behind_the_same_address_clears_nothing() {
        let mut running = Findings::default();
        observe(&mut running, crate::cli::demo::incident().unwrap());
        let dead = running.dead().len();
        assert!(dead > 0);
        let mut restarted: Findings = serde_json::from_value(json!(running)).unwrap();

        assert_eq!(observe(&mut running, emptied(Some("staging"))), [""; 0]);
        assert_eq!(running.dead().len(), dead);
        assert_eq!(observe(&mut restarted, emptied(Some("staging"))), ["note"]);
        assert_eq!(restarted.tally(), []);

        for findings in [&mut running, &mut restarted] {
            assert!(observe(findings, emptied(None)).contains(&"finding-cleared".to_owned()));
            assert!(findings.dead().is_empty());
        }
    }
}
