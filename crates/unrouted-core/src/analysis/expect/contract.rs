//! Decides a route contract for all its keys, by the declared bindings and on each node.

use crate::analysis::audit::Audit;
use crate::model::coverage::{Gap, GapKind};
use crate::model::finding::{Finding, Location, Severity};
use crate::model::name::Name;
use crate::model::phrase::list;
use crate::model::snapshot::Snapshot;
use crate::model::topology::Destination;
use crate::model::value::Table;
use crate::routing::keyset::{Answer, Goal, Keys, Network, Query, Slice};
use crate::routing::route::{DECLARED, Hop, Message, Overlay, Route, Router};

pub(crate) const RULE: &str = "broken-route";

#[derive(Clone, Debug)]
pub(crate) struct Contract {
    pub(crate) vhost: Option<Name>,
    pub(crate) exchange: Name,
    pub(crate) keys: Keys,
    pub(crate) headers: Table,
    pub(crate) reaches: Vec<Name>,
    pub(crate) never: Vec<Name>,
    /// No queue but these may get any of the keys.
    pub(crate) only: Option<Vec<Name>>,
    pub(crate) location: Location,
}

/// One promise of a contract.
#[derive(Clone, Copy)]
enum Clause<'c> {
    Reaches(&'c Name),
    Never(&'c Name),
    Only(&'c [Name]),
}

/// How many queues beyond `only` are named for one contract.
const MOST_STRANGERS: usize = 20;

/// The declared bindings, and each way in which nodes depart from them, with those nodes.
type Views<'v> = Vec<(&'v Overlay, Vec<Name>)>;

pub(super) fn decide(
    contracts: &[&Contract],
    audit: &Audit<'_>,
    router: &Router<'_>,
    findings: &mut Vec<Finding>,
    gaps: &mut Vec<Gap>,
) {
    let overlays: Vec<Overlay> = (audit.overlays.iter().zip(&audit.snapshot.nodes))
        .map(|(overlay, node)| overlay.clone().with_shared_root(node, audit.name, router))
        .collect();
    let mut views: Views = vec![(&DECLARED, Vec::new())];
    for (overlay, node) in overlays.iter().zip(&audit.snapshot.nodes) {
        match views.iter_mut().find(|(known, _)| *known == overlay) {
            Some((_, nodes)) => nodes.push(node.name.clone()),
            None => views.push((overlay, vec![node.name.clone()])),
        }
    }
    for contract in contracts {
        let mut judge = |clause| match contract.judge(clause, audit.name, router, &views) {
            Ok(breach) => breach,
            Err(why) => {
                gaps.push(contract.undecided(audit.name, &why));
                None
            }
        };
        let clauses = contract
            .reaches
            .iter()
            .map(Clause::Reaches)
            .chain(contract.never.iter().map(Clause::Never));
        findings.extend(clauses.filter_map(&mut judge));
        let Some(only) = &contract.only else { continue };
        let mut named = [only.clone(), contract.never.clone()].concat();
        for _ in 0..MOST_STRANGERS {
            match contract.judge(Clause::Only(&named), audit.name, router, &views) {
                Ok(Some(finding)) => {
                    named.extend(finding.destination.clone());
                    findings.push(finding);
                }
                last => {
                    gaps.extend(last.err().map(|why| contract.undecided(audit.name, &why)));
                    break;
                }
            }
        }
    }
}

impl Contract {
    pub(crate) fn vhost_in(&self, snapshot: &Snapshot) -> Name {
        self.vhost
            .clone()
            .unwrap_or_else(|| snapshot.default_vhost())
    }

    pub(super) fn undecided(&self, vhost: &Name, why: &str) -> Gap {
        let message = format!("the contract at {} is not decided: {why}", self.location);
        Gap::new(GapKind::Undecided, message).in_vhost(vhost)
    }

    /// A breach in any view counts, even if another view is undecided.
    fn judge(
        &self,
        clause: Clause<'_>,
        vhost: &Name,
        router: &Router<'_>,
        views: &Views<'_>,
    ) -> Result<Option<Finding>, String> {
        let (mut breaches, mut doubt) = (Vec::new(), None);
        for (overlay, nodes) in views {
            match self.breach(clause, Network { router, overlay }) {
                Answer::Found(key) => breaches.push((key, *overlay, nodes)),
                Answer::Undecided(why) => doubt = Some(why),
                Answer::Nothing => {}
            }
        }
        let Some((key, overlay, _)) = breaches.iter().min_by_key(|(key, _, nodes)| {
            (
                nodes.is_empty(),
                crate::routing::route::topic::words(key).count(),
            )
        }) else {
            return doubt.map_or(Ok(None), Err);
        };
        let route = router.publish(
            &Message {
                exchange: &self.exchange,
                routing_key: key,
                headers: &self.headers,
            },
            overlay,
        );
        let queue = match clause {
            Clause::Reaches(queue) | Clause::Never(queue) => Some(queue),
            Clause::Only(allowed) => route
                .queues
                .iter()
                .copied()
                .find(|queue| !allowed.contains(queue)),
        };
        let queue = Destination::queue(queue.cloned().unwrap_or_default());
        let mut nodes: Vec<Name> = breaches
            .iter()
            .flat_map(|(.., nodes)| nodes.iter().cloned())
            .collect();
        nodes.sort();
        let as_declared = breaches[0].1.is_empty();
        let place = if as_declared {
            String::new()
        } else {
            format!(" on {}", list(nodes.iter().map(Name::bare)))
        };
        let verb = if matches!(clause, Clause::Reaches(_)) {
            "does not reach"
        } else {
            "reaches"
        };
        let mut finding = self.finding(vhost, &queue, key, &format!("{verb} {queue}{place}"));
        let is_shared = |hop: &Hop<'_>| {
            overlay
                .get(hop.exchange)
                .is_some_and(|patch| !patch.shared.is_empty() || !patch.foreign.is_empty())
        };
        if !as_declared && key.is_empty() && route.hops.iter().any(is_shared) {
            finding.advice = "The declared bindings keep this contract, but the v4 topic tables share the empty key \
                              between all exchanges. Enable the feature flag topic_binding_projection_v5."
                .into();
        } else if !as_declared {
            finding.advice =
                "The declared bindings keep this contract and the nodes do not. Run `unrouted repair`.".into();
        }
        finding.nodes = nodes;
        finding.trace = trace(router, &self.exchange, &route);
        if !router.leads_somewhere(&queue) {
            finding.details.push(format!("There is no {queue}."));
        }
        Ok(Some(finding))
    }

    pub(crate) fn finding(
        &self,
        vhost: &Name,
        queue: &Destination,
        key: &Name,
        what: &str,
    ) -> Finding {
        let message = format!(
            "key {key} {what}, against the contract for {} at {}",
            self.keys.text(),
            self.location
        );
        let advice = "Mend the bindings, or the contract if it is out of date. `unrouted explain` with this key and --queue suggests the smallest fix.";
        Finding {
            routing_key: Some(self.keys.text().clone()),
            witness_key: Some(key.clone()),
            witness_headers: Some(self.headers.clone()).filter(|headers| !headers.is_empty()),
            location: Some(self.location.clone()),
            ..Finding::new(RULE, Severity::Error, vhost, message, advice)
                .at_exchange(&self.exchange)
                .at_destination(queue)
        }
    }

    fn breach(&self, clause: Clause<'_>, network: Network<'_, '_>) -> Answer {
        let mut query = Query::new(self.keys.clone(), &self.headers);
        let goal = match clause {
            Clause::Reaches(queue) | Clause::Never(queue) => Goal::Queue(queue),
            Clause::Only(allowed) => Goal::AnyQueueBut(allowed),
        };
        let is_open =
            network.router.knows(&self.exchange) && !network.router.is_internal(&self.exchange);
        let slice = if is_open {
            query.slice(network, &self.exchange, goal)
        } else {
            Slice::default()
        };
        match clause {
            Clause::Reaches(_) => query.missing(&slice),
            // A misspelt exchange reaches nothing, and would keep every such promise.
            _ if !is_open => Answer::Undecided(format!(
                "there is no exchange {} that clients can publish to",
                self.exchange
            )),
            _ => query.reaching(&slice),
        }
    }
}

/// The route in words, a line for each hop.
fn trace(router: &Router<'_>, entry: &Name, route: &Route<'_>) -> Vec<String> {
    if route.refusal.is_some() {
        let why = if router.knows(entry) {
            "is internal"
        } else {
            "does not exist"
        };
        return vec![format!(
            "exchange {entry} {why}, so the publish closes the channel"
        )];
    }
    let hops = route.hops.iter().map(|hop| {
        let matched = if hop.matched.is_empty() {
            "no binding matches".into()
        } else {
            list(&hop.matched)
        };
        let alternate = hop
            .alternate
            .map(|(name, _)| format!("; on to the alternate exchange {name}"));
        format!(
            "exchange {}: {matched}{}",
            hop.exchange,
            alternate.unwrap_or_default()
        )
    });
    let end = if route.queues.is_empty() {
        "no queue".into()
    } else {
        list(&route.queues)
    };
    hops.chain([format!("it reaches {end}")]).collect()
}
