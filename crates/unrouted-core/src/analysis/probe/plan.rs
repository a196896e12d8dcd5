//! Chooses, for each binding, a message that reaches a queue through it and in no other way.
//!
//! Such a message is a *probe*, and together with that queue it is a *proof* of the binding. An
//! *entry* is the exchange that a probe is published to. A *hop* is a binding to another exchange.
//! A *network* is the exchanges and bindings of a vhost, as declared or as one node routes them. A
//! *slice* is the part of a network that decides whether a message gets to a queue.

use std::collections::BTreeSet;

use super::{Probe, ProbePlan, ProbedBinding, RouteProof};
use crate::analysis::audit::witness;
use crate::analysis::expect::{Contract, Expected};
use crate::model::coverage::{Gap, GapKind};
use crate::model::name::Name;
use crate::model::snapshot::{NoSuchVhost, Snapshot};
use crate::model::topology::{Binding, Destination, ExchangeType};
use crate::model::value::Table;
use crate::routing::keyset::{Goal, Keys, Network, Query};
use crate::routing::policy::Setting;
use crate::routing::route::{Overlay, Router};

/// A binding to an exchange is proved with several queues, in case their own bindings are dead.
const MAX_PROOFS: usize = 3;
/// How many of the queues behind a binding are tried for a proof.
const MAX_QUEUES_TRIED: usize = 50;
/// How many of the exchanges that lead to an internal exchange are tried as a way into it.
const MAX_ENTRIES_TRIED: usize = 50;

/// Where a probe is published, and with which headers. Only its key is still to be found.
#[derive(Clone, Copy)]
struct WayIn<'w> {
    exchange: &'w Name,
    headers: &'w Table,
}

impl WayIn<'_> {
    fn probe(self, routing_key: Name) -> Probe {
        Probe {
            exchange: self.exchange.clone(),
            routing_key,
            headers: self.headers.clone(),
        }
    }
}

impl ProbePlan {
    /// Plans the probes for the vhost `name`.
    ///
    /// If `expected` has contracts and no objects, only what the contracts need is probed. `only`
    /// narrows the plan to the bindings and contracts of one exchange.
    pub fn new(
        snapshot: &Snapshot,
        name: &Name,
        expected: &Expected,
        only: Option<&Name>,
    ) -> Result<Self, NoSuchVhost> {
        let router = Router::new(snapshot, name)?;
        let network = Network::declared(&router);
        let mut plan = Self {
            vhost: name.clone(),
            bindings: Vec::new(),
            probes: BTreeSet::new(),
            gaps: Vec::new(),
            is_only_for_contracts: !expected.contracts.is_empty() && expected.vhosts.is_empty(),
            only_exchange: only.cloned(),
        };
        let is_chosen = |exchange: &Name| only.is_none_or(|only| only == exchange);

        for probed in expected.contracts_for_probe(snapshot, name) {
            if !is_chosen(&probed.contract.exchange) {
                continue;
            }
            plan.add_contract(network, &probed.contract);
            if probed.depends_on_links {
                let location = &probed.contract.location;
                plan.add_gap(
                    &format!("the queues behind links in the contract at {location}"),
                    "a probe shows only the first queues that a message reaches",
                );
            }
        }
        if plan.is_only_for_contracts {
            return Ok(plan);
        }
        for (source, bindings) in &router.vhost.bindings {
            // These exchanges are the broker's own, and the queue that observes the probes is bound
            // to one of them.
            let belongs_to_broker = source.starts_with(b"amq.rabbitmq.");
            if is_chosen(source) && !belongs_to_broker {
                plan.add_exchange(network, source, bindings);
            }
        }
        Ok(plan)
    }

    /// Probes the bindings that take a contract's keys towards the queues in its `reaches`.
    fn add_contract(&mut self, network: Network<'_, '_>, contract: &Contract) {
        if let Some(why) = why_not_probe(network, &contract.exchange) {
            let what = format!("the keys of the contract at {}", contract.location);
            if network.router.may_have_exchange(&contract.exchange) {
                self.add_gap(&what, &why);
            } else {
                let advice = "Correct the contract or declare the exchange, and probe again";
                self.add_gap_with_advice(&what, &why, advice);
            }
            return;
        }
        let way_in = WayIn {
            exchange: &contract.exchange,
            headers: &contract.headers,
        };
        // One probe tests the contract itself, even if none of its bindings has a proof.
        self.add_any_key(way_in, &contract.keys);

        for source in network.downstream([contract.exchange.clone()]) {
            let mut bindings = Vec::new();
            for queue in &contract.reaches {
                let queue = Destination::queue(queue.clone());
                bindings.extend(network.bindings_between(&source, &queue));
            }
            // Every hop is tried. One that none of the contract's keys takes gets no proof below.
            bindings.extend(network.hops(&source));
            for binding in bindings {
                let proofs = find_proofs(network, &source, binding, &contract.keys, &[way_in]);
                if !proofs.is_empty() {
                    self.add_probed_binding(&source, binding, proofs);
                }
            }
        }
    }

    /// Probes all bindings of one exchange.
    fn add_exchange(&mut self, network: Network<'_, '_>, source: &Name, bindings: &[Binding]) {
        // Nothing is bound to a federation link's own exchange while the downstream has no binding.
        // No message can take its binding then.
        let exchange = Destination::exchange(source.clone());
        let is_of_federation = network.router.vhost.is_federation_object(&exchange);
        if is_of_federation && network.router.bindings_to(&exchange).is_empty() {
            return;
        }
        let what = format!("the bindings of exchange {source}");
        let entries = match entry_exchanges(network, source) {
            Ok(entries) => entries,
            Err(why) => return self.add_gap(&what, &why),
        };
        let kind = network.router.kind(source);
        if !kind.is_some_and(ExchangeType::is_standard)
            && kind != Some(ExchangeType::FederationUpstream)
        {
            return self.add_gap(
                &what,
                "this type of exchange chooses its destinations itself, so unrouted cannot know \
                 where a probe should go",
            );
        }

        for binding in bindings {
            // A headers binding matches only with the right headers. So each set of headers from
            // its example messages is tried at each entry.
            let examples = witness::candidates(kind, binding).into_iter();
            let header_sets: BTreeSet<Table> = examples.map(|example| example.headers).collect();
            let mut ways_in = Vec::new();
            for headers in &header_sets {
                for exchange in &entries {
                    ways_in.push(WayIn { exchange, headers });
                }
            }

            let keys = Keys::of(kind, binding);
            let proofs = find_proofs(network, source, binding, &keys, &ways_in);
            // Bindings that carry the same messages have no proof. But they may all be dead, and
            // any of their keys shows that.
            if proofs.is_empty()
                && let Some(way_in) = ways_in.first()
            {
                self.add_any_key(*way_in, &keys);
            }
            self.add_probed_binding(source, binding, proofs);
        }
    }

    fn add_probed_binding(&mut self, source: &Name, binding: &Binding, proofs: Vec<RouteProof>) {
        for proof in &proofs {
            self.probes.insert(proof.probe.clone());
        }
        self.bindings.push(ProbedBinding {
            source: source.clone(),
            binding: binding.clone(),
            proofs,
        });
    }

    fn add_any_key(&mut self, way_in: WayIn<'_>, keys: &Keys) {
        if let Some(key) = Query::new(keys.clone(), way_in.headers).any_key().found() {
            self.probes.insert(way_in.probe(key));
        }
    }

    /// Records that `what` was not probed. `what` must be in the plural.
    fn add_gap(&mut self, what: &str, why: &str) {
        let advice = "Try `unrouted check` with --dist or --ctl, which sends no message";
        self.add_gap_with_advice(what, why, advice);
    }

    /// As [`Self::add_gap`], for a cause that needs other advice than to use node access.
    pub(super) fn add_gap_with_advice(&mut self, what: &str, why: &str, advice: &str) {
        let message = format!(
            "{what} in vhost {} were not probed: {why}. {advice}",
            self.vhost
        );
        self.gaps
            .push(Gap::new(GapKind::Undecided, message).in_vhost(&self.vhost));
    }
}

/// The exchanges to publish to, so that a probe gets to `source`. That is `source` itself, unless
/// it is internal. If none of them may be probed, the error gives the reason for the first.
fn entry_exchanges(network: Network<'_, '_>, source: &Name) -> Result<Vec<Name>, String> {
    let candidates = if network.router.is_internal(source) {
        network.upstream([source.clone()])
    } else {
        BTreeSet::from([source.clone()])
    };
    let mut entries = Vec::new();
    let mut first_obstacle = None;
    for candidate in candidates {
        match why_not_probe(network, &candidate) {
            Some(why) => first_obstacle = first_obstacle.or(Some(why)),
            None => entries.push(candidate),
        }
    }
    entries.truncate(MAX_ENTRIES_TRIED);
    match first_obstacle {
        Some(why) if entries.is_empty() => Err(why),
        _ => Ok(entries),
    }
}

/// Why no probe may be published to an exchange, if that is so.
///
/// A probe can be sent in a transaction that is rolled back, but a rollback does not undo what a
/// plugin has stored. And a dead binding can send a message wherever an alternate exchange leads.
/// So every exchange behind `entry` counts.
fn why_not_probe(network: Network<'_, '_>, entry: &Name) -> Option<String> {
    let router = network.router;
    if entry.is_empty() {
        return Some("the default exchange has no bindings to probe".into());
    }
    if !router.may_have_exchange(entry) {
        return Some(format!("exchange {entry} does not exist"));
    }
    if router.is_internal(entry) {
        return Some(format!(
            "exchange {entry} is internal, so clients cannot publish to it"
        ));
    }
    for name in network.downstream([entry.clone()]) {
        let Some(exchange) = router.vhost.exchange(&name) else {
            continue;
        };
        let may_store_messages = matches!(
            exchange.kind(),
            None | Some(ExchangeType::RecentHistory | ExchangeType::Delayed | ExchangeType::Other)
        );
        if may_store_messages {
            let type_name = exchange.type_name.clone().unwrap_or_default();
            return Some(format!(
                "exchange {name} has the type {type_name}, which may keep a message, so a \
                 consumer could later get the probe"
            ));
        }
        if matches!(router.alternate(&name), Setting::Ambiguous(_)) {
            return Some(format!(
                "unrouted cannot tell which policy applies to exchange {name}, so its alternate \
                 exchange is not known"
            ));
        }
    }
    None
}

/// Probes with one of `keys` that reach a queue with the binding, and not without it.
fn find_proofs(
    network: Network<'_, '_>,
    source: &Name,
    binding: &Binding,
    keys: &Keys,
    ways_in: &[WayIn<'_>],
) -> Vec<RouteProof> {
    let unbound = Overlay::default().without_binding(source, binding);
    let without_binding = Network::new(network.router, &unbound);
    let find_probe = |way_in: &WayIn<'_>, queue: &Name| {
        let mut query = Query::new(keys.clone(), way_in.headers);
        let with = query.slice(network, way_in.exchange, Goal::Queue(queue));
        let without = query.slice(without_binding, way_in.exchange, Goal::Queue(queue));
        let key = query.only_through(&with, &without).found()?;
        Some(way_in.probe(key))
    };

    let queues = network.queues_behind([binding.destination.clone()]);
    let mut proofs = Vec::new();
    for queue in queues.into_iter().take(MAX_QUEUES_TRIED) {
        if let Some(probe) = ways_in.iter().find_map(|way_in| find_probe(way_in, &queue)) {
            proofs.push(RouteProof { probe, queue });
        }
        if proofs.len() == MAX_PROOFS {
            break;
        }
    }
    proofs
}
