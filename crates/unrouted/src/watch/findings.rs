//! Which findings are open, and since when.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;
use unrouted_core::{Finding, GapKind, Identity, Name, Report};

use super::nodes::{Nodes, Upheaval};
use super::status::Tally;
use super::{Event, Examined};
use crate::clock;

/// Within so many seconds of a fault's first sighting, a restart that is noticed late may still be its cause.
const HINDSIGHT: i64 = 120;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Open {
    pub(super) identity: Identity,
    severity: String,
    message: String,
    pub(super) nodes: Vec<Name>,
    pub(super) since: i64,
    /// What happened to a node just before.
    pub(super) after: Option<Upheaval>,
}

impl Open {
    fn event(&self, event: &'static str) -> Event {
        let fields = json!({"severity": self.severity, "nodes": self.nodes, "since": clock::written(self.since)});
        Event::new(event, &self.message).with(json!(self.identity)).with(fields)
    }

    /// A finding clears only by being looked for and not found.
    fn is_hidden_in(&self, report: &Report) -> bool {
        report.gaps.iter().any(|gap| match gap.kind {
            GapKind::UnreadNode | GapKind::UnknownLayout => {
                gap.node.as_ref().is_some_and(|node| self.nodes.contains(node))
            }
            GapKind::UnreadVhost => gap.vhost.as_ref() == Some(&self.identity.vhost),
            GapKind::UnreadTables => !self.nodes.is_empty(),
            GapKind::Undecided => {
                self.identity.rule == "broken-route" && gap.vhost.as_ref() == Some(&self.identity.vhost)
            }
            _ => false,
        })
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Findings(Vec<Open>);

impl Findings {
    pub(super) fn observe(&mut self, examined: &Examined, nodes: &Nodes) -> Vec<Event> {
        let found: BTreeMap<Identity, &Finding> =
            examined.report.findings.iter().map(|own| (own.identity(), own)).collect();
        let mut earlier: BTreeMap<Identity, Open> =
            self.0.drain(..).map(|open| (open.identity.clone(), open)).collect();
        let (mut events, upheaval) = (Vec::new(), nodes.recent_upheaval(examined.time));
        for (identity, finding) in found {
            let known = earlier.remove(&identity);
            let is_new = known.is_none();
            let (since, mut after) =
                known.map_or((examined.time, upheaval.cloned()), |known| (known.since, known.after));
            let is_the_same = |restart: &&Upheaval| match &after {
                Some(going) => !going.is_restart && going.node == restart.node,
                None => examined.time - since <= HINDSIGHT && restart.time <= since + HINDSIGHT,
            };
            after = upheaval.filter(is_the_same).cloned().or(after);
            let (severity, message) = (finding.severity.as_str().into(), finding.message.clone());
            let open = Open { identity, severity, message, nodes: finding.nodes.clone(), since, after };
            events.extend(is_new.then(|| open.event("finding-appeared").with(json!(finding))));
            self.0.push(open);
        }
        for open in earlier.into_values() {
            if open.is_hidden_in(&examined.report) {
                self.0.push(open)
            } else {
                events.push(open.event("finding-cleared"))
            }
        }
        self.0.sort_by(|left, right| left.identity.cmp(&right.identity));
        events
    }

    /// Sorted.
    pub(super) fn identities(&self) -> Vec<Identity> {
        self.0.iter().map(|open| open.identity.clone()).collect()
    }

    pub(super) fn announcements(&self, sorted: &[Identity]) -> Vec<Event> {
        self.0
            .iter()
            .filter(|open| sorted.binary_search(&open.identity).is_ok())
            .map(|open| open.event("finding-appeared"))
            .collect()
    }

    pub(super) fn dead(&self) -> Vec<Open> {
        self.0.iter().filter(|open| open.identity.rule == "dead-binding").cloned().collect()
    }

    pub(super) fn tally(&self) -> Vec<Tally> {
        let mut tally = BTreeMap::<[String; 4], u64>::new();
        for Open { identity, severity, .. } in &self.0 {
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
