//! Chooses, for each binding, a message that reaches a queue through it and in no other way.

use std::collections::BTreeSet;

use super::{Probe, ProbePlan, Subject};
use crate::analysis::audit::witness;
use crate::analysis::expect::{Contract, Expected};
use crate::model::coverage::{Gap, GapKind};
use crate::model::name::Name;
use crate::model::snapshot::{NoSuchVhost, Snapshot};
use crate::model::topology::{Binding, ExchangeType};
use crate::model::value::Table;
use crate::routing::keyset::{Goal, Keys, Network, Query, Verdict};
use crate::routing::route::{Overlay, Router};

/// How many queues behind a hop are used to prove it, in case their own bindings are dead.
const PROOFS: usize = 3;
/// How many queues behind a hop, and how many exchanges before an internal one, are tried.
const TRIES: usize = 50;

impl ProbePlan {
    /// With contracts and no expected objects, only the messages that they cover are sent. `only` narrows it to one exchange's bindings.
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
            subjects: Vec::new(),
            probes: BTreeSet::new(),
            gaps: Vec::new(),
            is_narrowed: false,
        };
        let is_chosen = |exchange: &Name| only.is_none_or(|only| only == exchange);
        if !expected.contracts.is_empty() {
            let own = |contract: &&Contract| {
                contract.vhost_in(snapshot) == *name && is_chosen(&contract.exchange)
            };
            expected
                .contracts
                .iter()
                .filter(own)
                .for_each(|contract| plan.add_contract(network, contract));
            if expected.vhosts.is_empty() {
                plan.is_narrowed = true;
                return Ok(plan);
            }
        }
        for (source, bindings) in router
            .vhost
            .bindings
            .iter()
            .filter(|(source, _)| is_chosen(source))
        {
            let entries = match router.is_internal(source) {
                true => network.upstream([source.clone()]),
                false => [source.clone()].into(),
            };
            let refusals: Vec<_> = entries
                .iter()
                .map(|entry| refusal(network, entry))
                .collect();
            let open: Vec<&Name> = entries
                .iter()
                .zip(&refusals)
                .filter(|(_, why)| why.is_none())
                .map(|(entry, _)| entry)
                .take(TRIES)
                .collect();
            let picks = !router.kind(source).is_some_and(ExchangeType::is_standard);
            match refusals.iter().flatten().next() {
                // Those are the broker's own, and one of the bindings there is the probe's.
                _ if source.starts_with(b"amq.rabbitmq.") => {}
                Some(why) if open.is_empty() => {
                    plan.skip(&format!("the bindings of exchange {source}"), why)
                }
                _ if picks => plan.skip(
                    &format!("the bindings of exchange {source}"),
                    "it picks its destinations itself",
                ),
                _ => {
                    for binding in bindings {
                        let header_sets = witness::candidates(router.kind(source), binding)
                            .into_iter()
                            .map(|own| own.headers);
                        let ways = header_sets.collect::<BTreeSet<Table>>();
                        let ways = ways
                            .iter()
                            .flat_map(|headers| open.iter().map(move |entry| (*entry, headers)));
                        plan.add_binding(
                            network,
                            source,
                            binding,
                            &Keys::of(router.kind(source), binding),
                            ways.collect(),
                        );
                    }
                }
            }
        }
        Ok(plan)
    }

    /// For a real delivery, which could push the oldest message out of a queue that is full.
    pub fn spare_bounded_queues(&mut self, snapshot: &Snapshot) {
        let Ok(router) = Router::new(snapshot, &self.vhost) else {
            return;
        };
        let (network, mut spared) = (Network::declared(&router), BTreeSet::new());
        let pushes_out = |name: &Name| {
            router
                .queue_settings(name)
                .is_some_and(|settings| settings.may_push_out())
        };
        self.probes.retain(|probe| {
            let route = router.route(&probe.message());
            // Past a dead binding, the message goes to an alternate.
            let alternates = route
                .hops
                .iter()
                .filter_map(|hop| network.alternate(hop.exchange))
                .cloned();
            let mut reached = network
                .queues_behind(alternates.map(crate::model::topology::Destination::exchange));
            reached.extend(
                route
                    .queues
                    .iter()
                    .chain(&route.candidates)
                    .copied()
                    .cloned(),
            );
            reached.retain(pushes_out);
            let is_safe = reached.is_empty();
            spared.append(&mut reached);
            is_safe
        });
        if !spared.is_empty() {
            let what = format!("the routes to queue {}", crate::model::phrase::list(spared));
            self.skip(
                &what,
                "a real message can push the oldest out of a queue with a length limit",
            );
        }
    }

    fn skip(&mut self, what: &str, why: &str) {
        let message = format!("{what} in vhost {} were not probed: {why}", self.vhost);
        self.gaps
            .push(Gap::new(GapKind::Undecided, message).in_vhost(&self.vhost));
    }

    fn add_contract(&mut self, network: Network<'_, '_>, contract: &Contract) {
        let (entry, headers) = (&contract.exchange, &contract.headers);
        if let Some(why) = refusal(network, entry) {
            return self.skip(
                &format!("the keys of the contract at {}", contract.location),
                &why,
            );
        }
        self.add_example(entry, &contract.keys, headers);
        let promised: Vec<_> = contract
            .reaches
            .iter()
            .cloned()
            .map(crate::model::topology::Destination::queue)
            .collect();
        for source in network.downstream([entry.clone()]) {
            let finals = promised
                .iter()
                .flat_map(|queue| network.bindings_between(&source, queue));
            for binding in finals.chain(network.hops(&source)) {
                let proofs = proofs(
                    network,
                    &source,
                    binding,
                    &contract.keys,
                    &[(entry, headers)],
                );
                if !proofs.is_empty() {
                    self.add_subject(&source, binding, proofs);
                }
            }
        }
    }

    fn add_binding(
        &mut self,
        network: Network<'_, '_>,
        source: &Name,
        binding: &Binding,
        keys: &Keys,
        ways: Vec<(&Name, &Table)>,
    ) {
        let proofs = proofs(network, source, binding, keys, &ways);
        // Bindings that cover each other may all be dead, which any of their keys shows.
        if let Some((entry, headers)) = ways.first().filter(|_| proofs.is_empty()) {
            self.add_example(entry, keys, headers);
        }
        self.add_subject(source, binding, proofs);
    }

    fn add_subject(&mut self, source: &Name, binding: &Binding, proofs: Vec<(Probe, Name)>) {
        self.probes
            .extend(proofs.iter().map(|(probe, _)| probe.clone()));
        self.subjects.push(Subject {
            source: source.clone(),
            binding: binding.clone(),
            proofs,
        });
    }

    fn add_example(&mut self, exchange: &Name, keys: &Keys, headers: &Table) {
        let key = Query::new(keys.clone(), headers)
            .find(|_| Verdict::Witness)
            .found();
        self.probes.extend(key.map(|routing_key| Probe {
            exchange: exchange.clone(),
            routing_key,
            headers: headers.clone(),
        }));
    }
}

/// Why nothing may be sent to an exchange. A rollback does not undo what a plugin has stored, and a dead binding can
/// send a message anywhere that an alternate leads, so everything behind the exchange counts.
fn refusal(network: Network<'_, '_>, entry: &Name) -> Option<String> {
    let router = network.router;
    if entry.is_empty() || !router.knows(entry) || router.is_internal(entry) {
        return Some(format!(
            "exchange {entry} is internal, the default one, or missing"
        ));
    }
    network.downstream([entry.clone()]).iter().find_map(|exchange| {
        let declared = router.vhost.exchange(exchange)?;
        let stores = matches!(
            declared.kind(),
            None | Some(ExchangeType::RecentHistory | ExchangeType::Delayed | ExchangeType::Other)
        );
        let is_ambiguous = matches!(router.alternate(exchange), crate::routing::policy::Setting::Ambiguous(_));
        let kind = declared.type_name.clone().unwrap_or_default();
        (stores
            .then(|| format!("exchange {exchange} has the type {kind}, which may keep a message that is rolled back")))
        .or(is_ambiguous.then(|| format!("policies tie over the alternate exchange of {exchange}")))
    })
}

fn proofs(
    network: Network<'_, '_>,
    source: &Name,
    binding: &Binding,
    keys: &Keys,
    ways: &[(&Name, &Table)],
) -> Vec<(Probe, Name)> {
    let without = Overlay::default().unbinding(source, binding);
    let proof = |queue: Name| {
        let probe = ways.iter().find_map(|(entry, headers)| {
            let mut query = Query::new(keys.clone(), headers);
            let [whole, rest] = [
                network,
                Network {
                    overlay: &without,
                    ..network
                },
            ]
            .map(|side| query.slice(side, entry, Goal::Queue(&queue)));
            let routing_key = query.only_through(&whole, &rest).found()?;
            Some(Probe {
                exchange: (*entry).clone(),
                routing_key,
                headers: (*headers).clone(),
            })
        });
        Some((probe?, queue))
    };
    network
        .queues_behind([binding.destination.clone()])
        .into_iter()
        .take(TRIES)
        .filter_map(proof)
        .take(PROOFS)
        .collect()
}
