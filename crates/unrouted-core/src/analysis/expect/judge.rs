//! Decides contracts for all their keys, by the declared bindings and on each node.
//!
//! A *contract* makes *promises* about a set of keys: they reach a queue, never reach one, or reach
//! only certain queues. A *breach* is a key that breaks a promise. An *overlay* says how one node's
//! routing differs from the declared bindings. A *network* is the exchanges and bindings of a
//! vhost, as declared or as one node routes them. A *slice* is the part of a network that decides
//! whether a message gets to a queue.

use super::contract::Contract;
use super::linked::LinkedJudge;
use crate::analysis::audit::Audit;
use crate::analysis::explain::Explainer;
use crate::model::coverage::{Gap, GapKind};
use crate::model::finding::Finding;
use crate::model::name::Name;
use crate::model::phrase::{agree, list, named};
use crate::model::topology::{Destination, Vhost};
use crate::routing::keyset::{Goal, KeySearch, Network, Query, Slice};
use crate::routing::route::topic::words;
use crate::routing::route::{Message, Overlay, Route, Router};

/// The most queues that are reported for one contract because they break `only`.
pub(super) const MAX_UNWANTED_QUEUES: usize = 20;

pub(super) const MISSING_QUEUE_ADVICE: &str = "The queue does not exist. Check its name and its \
    vhost in the contract. If they are right, declare the queue and bind it.";

/// What the contracts of one vhost add to a report.
#[derive(Default)]
pub(super) struct ContractResults {
    pub(super) findings: Vec<Finding>,
    pub(super) gaps: Vec<Gap>,
    pub(super) notes: Vec<String>,
}

pub(super) fn judge_contracts(
    explainer: &Explainer<'_>,
    name: &Name,
    contracts: &[&Contract],
) -> ContractResults {
    let snapshot = explainer.snapshot();
    let mut results = ContractResults::default();
    if snapshot.coverage().hides_vhost(name) {
        for contract in contracts {
            let gap = undecided(
                contract,
                name,
                "its vhost was not read. Use node access, an account that may see that vhost, or \
                 a file that holds it",
            );
            results.gaps.push(gap);
        }
        return results;
    }

    let empty = Vhost::known_empty();
    let vhost = snapshot.vhosts.get(name).unwrap_or(&empty);
    let router = Router::of(snapshot, name, vhost);
    let groups = group_nodes(&Audit::new(snapshot, name, vhost), &router);
    let has_links = explainer.has_links();
    for contract in contracts {
        if contract
            .queue_vhost
            .as_ref()
            .is_some_and(|other| other != name)
        {
            LinkedJudge::new(explainer, name, contract).judge_other_vhost(&mut results);
            continue;
        }
        let linked = has_links.then(|| LinkedJudge::new(explainer, name, contract));
        let judge = ContractJudge {
            linked: linked.as_ref(),
            contract,
            vhost: name,
            router: &router,
            groups: &groups,
        };
        judge.note_missing_queues(&mut results);
        judge.judge_all_promises(&mut results);
    }
    results
}

pub(super) fn undecided(contract: &Contract, vhost: &Name, why: &str) -> Gap {
    let message = format!(
        "it is not decided whether the contract at {} holds: {why}",
        contract.location
    );
    Gap::new(GapKind::Undecided, message).in_vhost(vhost)
}

/// Nodes that all route in the same way.
struct RoutingGroup {
    /// How the nodes' routing differs from the declared bindings.
    overlay: Overlay,
    nodes: Vec<Name>,
}

/// Groups the nodes by how they route. The first group routes by the declared bindings, and is
/// there even if it has no node.
fn group_nodes(audit: &Audit<'_>, router: &Router<'_>) -> Vec<RoutingGroup> {
    let mut groups = vec![RoutingGroup {
        overlay: Overlay::default(),
        nodes: Vec::new(),
    }];
    for (node, overlay) in audit.snapshot.nodes.iter().zip(&audit.overlays) {
        let overlay = overlay.clone().with_shared_root(node, audit.name, router);
        match groups.iter_mut().find(|group| group.overlay == overlay) {
            Some(group) => group.nodes.push(node.name.clone()),
            None => groups.push(RoutingGroup {
                overlay,
                nodes: vec![node.name.clone()],
            }),
        }
    }
    groups
}

/// One promise of a contract.
#[derive(Clone, Copy)]
enum Promise<'c> {
    Reaches(&'c Name),
    Never(&'c Name),
    Only(&'c [Name]),
}

/// A key that breaks a promise in one group of nodes.
struct Breach<'g> {
    key: Name,
    group: &'g RoutingGroup,
}

struct ContractJudge<'j, 'a, 's> {
    /// `None` if the cluster has no links.
    linked: Option<&'j LinkedJudge<'j, 's>>,
    contract: &'j Contract,
    vhost: &'j Name,
    router: &'j Router<'a>,
    groups: &'j [RoutingGroup],
}

impl ContractJudge<'_, '_, '_> {
    /// Adds a note if a queue in `never` does not exist. A misspelt name would keep that promise
    /// for ever.
    fn note_missing_queues(&self, results: &mut ContractResults) {
        let is_missing = |queue: &&Name| {
            let queue = Destination::queue((*queue).clone());
            self.router.vhost.has(&queue) == Some(false)
        };
        let missing: Vec<&Name> = self.contract.never.iter().filter(is_missing).collect();
        if !missing.is_empty() {
            results.notes.push(format!(
                "the contract at {} has {} in `never`, but {} not exist. Check the spelling",
                self.contract.location,
                named("queue", &missing),
                agree(missing.len(), "that queue does", "those queues do")
            ));
        }
    }

    /// Judges `reaches`, `never` and `only`, by the bindings and, where links matter, through
    /// those.
    fn judge_all_promises(&self, results: &mut ContractResults) {
        let contract = self.contract;
        for queue in &contract.reaches {
            match self.linked {
                // The links decide only if they can affect this queue, and the bindings alone do
                // not bring it every key.
                Some(linked) if linked.is_about(queue) && !self.bindings_bring_all_to(queue) => {
                    linked.judge_reaches(queue, results);
                }
                _ => {
                    self.judge(Promise::Reaches(queue), results);
                }
            }
        }
        for queue in &contract.never {
            // `None` means that no breach was found in the bindings. A link may still cause one.
            if self.judge(Promise::Never(queue), results).is_none()
                && let Some(linked) = self.linked
            {
                linked.judge_never(queue, results);
            }
        }

        // One search finds one queue that breaks `only`. The next search then allows that queue.
        // Those in `never` are allowed from the start, because they were judged above.
        let Some(only) = &contract.only else {
            return;
        };
        let mut allowed = [&only[..], &contract.never[..]].concat();
        allowed.extend(self.linked.into_iter().flat_map(LinkedJudge::link_queues));
        for _ in 0..MAX_UNWANTED_QUEUES {
            match self.judge(Promise::Only(&allowed), results) {
                Some(queue) => allowed.push(queue),
                None => break,
            }
        }
        if let Some(linked) = self.linked {
            linked.judge_only(allowed, results);
        }
    }

    /// Whether the declared bindings alone take every key to the queue.
    fn bindings_bring_all_to(&self, queue: &Name) -> bool {
        let network = Network::declared(self.router);
        self.find_breaking_key(Promise::Reaches(queue), network) == KeySearch::Nothing
    }

    /// Adds a finding if the promise is broken, and then returns the queue of that finding.
    ///
    /// A breach in one group of nodes counts even if another group is undecided. Without a breach,
    /// an undecided group gives a gap.
    fn judge(&self, promise: Promise<'_>, results: &mut ContractResults) -> Option<Name> {
        let mut breaches = Vec::new();
        let mut doubt = None;
        for group in self.groups {
            match self.find_breaking_key(promise, Network::new(self.router, &group.overlay)) {
                KeySearch::Found(key) => breaches.push(Breach { key, group }),
                KeySearch::Undecided(why) => doubt = Some(why),
                KeySearch::Nothing => {}
            }
        }

        // The example is a key that fails on a real node if there is one, and as short as possible.
        let example = breaches
            .iter()
            .min_by_key(|breach| (breach.group.nodes.is_empty(), words(&breach.key).count()));
        let Some(example) = example else {
            if let Some(why) = doubt {
                results
                    .gaps
                    .push(undecided(self.contract, self.vhost, &why));
            }
            return None;
        };
        let finding = self.finding(promise, example, &breaches);
        let queue = finding.destination.clone();
        results.findings.push(finding);
        queue
    }

    fn find_breaking_key(&self, promise: Promise<'_>, network: Network<'_, '_>) -> KeySearch {
        let contract = self.contract;
        let exchange = &contract.exchange;
        let mut query = Query::new(contract.keys.clone(), &contract.headers);
        let goal = match promise {
            Promise::Reaches(queue) | Promise::Never(queue) => Goal::Queue(queue),
            Promise::Only(allowed) => Goal::AnyQueueBut(allowed),
        };
        let accepts_publishes =
            self.router.may_have_exchange(exchange) && !self.router.is_internal(exchange);
        let slice = if accepts_publishes {
            query.slice(network, exchange, goal)
        } else {
            // No key passes an empty slice.
            Slice::default()
        };
        match promise {
            Promise::Reaches(_) => query.missing(&slice),
            Promise::Never(_) | Promise::Only(_) if accepts_publishes => query.reaching(&slice),
            // A misspelt exchange reaches nothing, and so would keep every such promise.
            Promise::Never(_) | Promise::Only(_) => KeySearch::Undecided(format!(
                "there is no exchange {exchange} that clients can publish to. Check the exchange \
                 and the vhost in the contract"
            )),
        }
    }

    /// The finding for a broken promise. It shows the key of `example`, and names the nodes of all
    /// `breaches`.
    fn finding(&self, promise: Promise<'_>, example: &Breach, breaches: &[Breach]) -> Finding {
        let contract = self.contract;
        let overlay = &example.group.overlay;
        let message = Message {
            exchange: &contract.exchange,
            routing_key: &example.key,
            headers: &contract.headers,
        };
        let route = self.router.publish(&message, overlay);
        let queue = match promise {
            Promise::Reaches(queue) | Promise::Never(queue) => queue.clone(),
            Promise::Only(allowed) => {
                let mut reached = route.queues.iter().copied();
                let unwanted = reached.find(|queue| !allowed.contains(queue));
                unwanted.cloned().unwrap_or_default()
            }
        };
        let queue = Destination::queue(queue);

        let mut nodes = Vec::new();
        for breach in breaches {
            nodes.extend_from_slice(&breach.group.nodes);
        }
        nodes.sort();
        // A group with an empty overlay routes by the declared bindings. If no such group has a
        // breach, the declared bindings keep the promise, and only routing tables break it.
        let is_only_on_nodes = breaches
            .iter()
            .all(|breach| !breach.group.overlay.is_empty());

        let mut what_happens = match promise {
            Promise::Reaches(_) => format!("does not reach {queue}"),
            Promise::Never(_) | Promise::Only(_) => format!("reaches {queue}"),
        };
        if is_only_on_nodes {
            what_happens += &format!(" on {}", list(nodes.iter().map(Name::bare)));
        }

        let mut finding = contract.finding(self.vhost, &queue, &example.key, &what_happens);
        if is_only_on_nodes {
            finding.advice = advice_for_nodes(&example.key, &route, overlay).into();
        } else if let Some(advice) = advice_for_exchange(self.router, &contract.exchange) {
            finding.advice = advice.into();
        } else if matches!(promise, Promise::Reaches(_)) && !self.router.leads_somewhere(&queue) {
            finding.advice = MISSING_QUEUE_ADVICE.into();
        }
        finding.nodes = nodes;
        finding.trace = trace(self.router, &contract.exchange, &route);
        if !self.router.leads_somewhere(&queue) {
            finding.details.push(format!("There is no {queue}."));
        }
        finding
    }
}

/// The advice for a contract whose exchange refuses every publish, which no binding can fix.
/// `None` if clients can publish to the exchange.
pub(super) fn advice_for_exchange(router: &Router<'_>, exchange: &Name) -> Option<&'static str> {
    if !router.may_have_exchange(exchange) {
        Some(
            "The exchange does not exist. Check `exchange` and `vhost` in the contract. If they \
             are right, declare the exchange and bind the queue to it.",
        )
    } else if router.is_internal(exchange) {
        Some(
            "The exchange is internal, so clients cannot publish to it. In the contract, set \
             `exchange` to the one that the publishers use.",
        )
    } else {
        None
    }
}

/// The advice for a contract that the declared bindings keep, and the routing tables break.
fn advice_for_nodes(key: &Name, route: &Route<'_>, overlay: &Overlay) -> &'static str {
    // `shared` and `foreign` hold the destinations, in this vhost and in others, that an exchange
    // has only because the v4 topic tables share one root.
    let shares_the_empty_key = route
        .hops
        .iter()
        .filter_map(|hop| overlay.get(hop.exchange))
        .any(|patch| !patch.shared.is_empty() || !patch.foreign.is_empty());
    if key.is_empty() && shares_the_empty_key {
        "Enable the feature flag topic_binding_projection_v5, which needs RabbitMQ 4.3.1 or \
         later. The declared bindings are not the cause: this broker's topic routing tables (v4) \
         share the empty key among all topic exchanges."
    } else {
        "Run `unrouted repair` for a plan. The declared bindings are not the cause: the routing \
         tables of these nodes differ from them."
    }
}

/// The route in words, with a line for each exchange on the way.
fn trace(router: &Router<'_>, entry: &Name, route: &Route<'_>) -> Vec<String> {
    if route.refusal.is_some() {
        let why = if router.may_have_exchange(entry) {
            "is internal"
        } else {
            "does not exist"
        };
        return vec![format!(
            "exchange {entry} {why}, so a publish to it closes the channel"
        )];
    }

    let mut lines = Vec::new();
    for hop in &route.hops {
        let mut line = if hop.matched.is_empty() {
            format!("exchange {}: no binding matches", hop.exchange)
        } else {
            format!("exchange {}: {}", hop.exchange, list(&hop.matched))
        };
        if let Some((alternate, _origin)) = hop.alternate {
            line += &format!(", so the message goes to the alternate exchange {alternate}");
        }
        lines.push(line);
    }
    if route.queues.is_empty() {
        lines.push("the message reaches no queue".into());
    } else {
        lines.push(format!(
            "the message reaches {}",
            named("queue", &route.queues)
        ));
    }
    lines
}
