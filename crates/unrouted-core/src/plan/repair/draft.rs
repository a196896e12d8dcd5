//! Works one exchange's faults out into steps.

mod shadows;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use super::hash_limit::{self, HashLimit};
use super::job::{Job, Mend};
use super::trie::{Side, Tries};
use crate::analysis::audit::{Audit, Defect, Fault};
use crate::analysis::bridge::{self, Bridge, BridgeState};
use crate::model::name::Name;
use crate::model::phrase::list;
use crate::model::topology::{Binding, Destination, ExchangeType};
use crate::model::value::Table;
use crate::plan::steps::Step;
use crate::read::runtime::{Role, Store, TrieVersion};
use crate::routing::route::Router;
use shadows::Shadows;

/// They are noted in the bridge's arguments. The rest wait for the next round.
const MOST_STALE: usize = 500;

pub(super) struct Draft<'d, 'a> {
    audit: &'d Audit<'a>,
    router: &'d Router<'a>,
    exchange: &'a Name,
    kind: ExchangeType,
    bridge: Name,
    /// Of the bridge, if an earlier run left it.
    left: Option<BridgeState>,
    limit: HashLimit,
    /// On Mnesia a call works from the tables of the node that makes it, so only a damaged node sees what to mend.
    node: usize,
    rebind: BTreeMap<Binding, &'static str>,
    stale: BTreeSet<Binding>,
    /// Stale routes of an earlier run that are listed now. That run may have bound one, but so may its owner.
    adopted: Vec<Binding>,
}

impl<'d, 'a> Draft<'d, 'a> {
    /// `left` is a bridge that an earlier run left standing; without one, the bridge gets the name `fresh`.
    pub(super) fn new(
        audit: &'d Audit<'a>,
        router: &'d Router<'a>,
        exchange: &'a Name,
        faults: &[&Fault],
        left: Option<&Bridge<'a>>,
        fresh: Name,
    ) -> Self {
        let kind = audit
            .snapshot
            .exchange_type(audit.name, exchange)
            .unwrap_or(ExchangeType::Other);
        let damage_on = |node: &usize| {
            faults
                .iter()
                .filter(|fault| fault.nodes.contains(node))
                .count()
        };
        let node = (0..audit.snapshot.nodes.len())
            .rev()
            .max_by_key(damage_on)
            .unwrap_or_default();
        let mut draft = Self {
            audit,
            router,
            exchange,
            kind,
            node,
            bridge: left.map_or(fresh, |left| left.name.clone()),
            left: left.map(|left| left.state(audit)),
            limit: if kind == ExchangeType::Topic {
                HashLimit::of(audit.snapshot)
            } else {
                HashLimit::None
            },
            rebind: left
                .iter()
                .flat_map(|left| left.covered_bindings(audit.vhost))
                .map(|binding| (binding.clone(), "unfinished"))
                .collect(),
            stale: BTreeSet::new(),
            adopted: left.iter().flat_map(|left| left.stale_routes()).collect(),
        };
        draft
            .adopted
            .retain(|binding| audit.vhost.bindings_from(exchange).contains(binding));
        // The broker was upgraded while the bridge stood. What is bound can stay so, and could not be made again.
        let is_bound = |binding: &Binding| {
            audit
                .vhost
                .bindings_from(exchange)
                .binary_search(binding)
                .is_ok()
        };
        draft
            .rebind
            .retain(|binding, _| draft.limit.allows(&binding.key) || !is_bound(binding));
        for fault in faults {
            let why = match fault.defect {
                Defect::Dead => "dead",
                Defect::Unlisted => "unlisted",
                Defect::Dormant => "dormant",
                Defect::Unpersisted | Defect::Undercounted(_) => "fragile",
                // A standing bridge cannot note more.
                Defect::Stale if draft.is_resumed() || draft.stale.len() >= MOST_STALE => continue,
                Defect::Stale => {
                    let weight = (kind == ExchangeType::ConsistentHash).then(|| "1".into());
                    draft.stale.insert(Binding {
                        key: weight.unwrap_or(fault.binding.key.clone()),
                        ..fault.binding.clone()
                    });
                    continue;
                }
            };
            draft.rebind.insert(fault.binding.clone(), why);
        }
        draft
    }

    fn is_resumed(&self) -> bool {
        self.left.is_some()
    }

    fn declared(&self) -> &'a [Binding] {
        self.audit.vhost.bindings_from(self.exchange)
    }

    /// As the node that makes the calls lists them.
    fn listed(&self) -> Cow<'a, [Binding]> {
        self.audit.snapshot.nodes[self.node]
            .view(self.audit.name, self.exchange, self.declared())
            .rows(Role::Listing)
    }

    fn to_bridge(&self, key: Name, arguments: Table) -> Binding {
        Binding::new(key, Destination::exchange(self.bridge.clone()), arguments)
    }

    fn leads_to_bridge(&self, binding: &Binding) -> bool {
        !binding.destination.is_queue() && binding.destination.name == self.bridge
    }

    /// The job, or why there is no safe one together with the remedy.
    pub(super) fn finish(mut self) -> Result<Job, String> {
        let tries =
            (self.kind == ExchangeType::Topic).then(|| Tries::new(self.audit, self.exchange));
        self.add_neighbours(tries.as_ref());
        let links = self.links(tries.as_ref())?;
        self.object()?;

        let source = self
            .audit
            .vhost
            .exchange(self.exchange)
            .cloned()
            .unwrap_or_default();
        // A bridge that is not linked only holds the record. A fanout takes any binding.
        let kind = source
            .type_name
            .filter(|_| !links.is_empty())
            .unwrap_or_else(|| "fanout".into());
        let alternate = self
            .router
            .alternate(self.exchange)
            .name()
            .map(|(name, _)| name)
            .filter(|_| tries.is_some());
        let stale: Vec<Binding> = self.stale.iter().cloned().collect();
        let arguments = bridge::arguments(self.exchange, alternate.unwrap_or(&self.bridge), &stale);
        let mut building = vec![Step::Declare(self.bridge.clone(), kind, arguments)];
        let mut covered = Step::require_one_of(self.exchange, links.iter());
        if links.is_empty()
            && !self.rebind.is_empty()
            && matches!(self.left, None | Some(BridgeState::RecordOnly))
        {
            let anchor = bridge::anchor(self.exchange);
            building.push(Step::Bind(self.bridge.clone(), anchor.clone()));
            covered = Some(Step::RequireOneOf(self.bridge.clone(), vec![anchor]));
        }
        let shadows = if alternate.is_some() {
            self.shadows(&links, tries.as_ref())
        } else {
            Shadows::default()
        };
        for binding in self.rebind.keys().chain(&shadows.bindings) {
            building.push(Step::BindIfThere(self.bridge.clone(), binding.clone()));
        }
        building.extend(
            links
                .iter()
                .map(|link| Step::Bind(self.exchange.clone(), link.clone())),
        );

        Ok(Job {
            vhost: self.audit.name.clone(),
            exchange: self.exchange.clone(),
            bridge: self.bridge.clone(),
            resumed: self.is_resumed(),
            effects: Default::default(),
            node: self.audit.snapshot.nodes[self.node].name.clone(),
            rebind: self
                .rebind
                .iter()
                .map(|(binding, why)| Mend::new(binding, why))
                .collect(),
            remove: stale
                .iter()
                .map(|binding| Mend::new(binding, "stale"))
                .collect(),
            discarded: Vec::new(),
            left: self.left,
            notes: self.notes(alternate, &links, &shadows),
            mending: self.mending(tries.as_ref()),
            before_building: self.unchanged(),
            before_mending: covered.unwrap_or(Step::RequireBridge(self.bridge.clone())),
            links,
            building,
        })
    }

    /// Asks for bindings that the read saw, and that would have gone with the exchange.
    fn unchanged(&self) -> Option<Step> {
        let listed = self.listed();
        match self.left {
            None => Step::require_one_of(
                self.exchange,
                listed
                    .iter()
                    .filter(|binding| self.rebind.contains_key(*binding)),
            ),
            Some(BridgeState::RecordOnly) => {
                let anchor = bridge::anchor(self.exchange);
                let own = self.audit.vhost.bindings_from(&self.bridge);
                Step::require_one_of(
                    &self.bridge,
                    own.iter().filter(|binding| **binding == anchor),
                )
            }
            Some(_) => Step::require_one_of(
                self.exchange,
                listed
                    .iter()
                    .filter(|binding| self.leads_to_bridge(binding)),
            ),
        }
    }

    /// Adds the healthy bindings that an unbind would take with it.
    fn add_neighbours(&mut self, tries: Option<&Tries<'a>>) {
        let scratch = self
            .declared()
            .iter()
            .filter(|binding| self.leads_to_bridge(binding) && bridge::is_scratch_binding(binding));
        let touched: Vec<Binding> = self
            .rebind
            .keys()
            .chain(&self.stale)
            .chain(scratch)
            .cloned()
            .collect();
        let mut neighbours = tries
            .map(|tries| tries.neighbours(touched.iter().map(|binding| &*binding.key)))
            .unwrap_or_default();
        // Twins share a row in some layouts, and all bindings to one destination share its place in a ring.
        neighbours.extend(
            touched
                .iter()
                .flat_map(|binding| Binding::twins_in(self.declared(), binding.link())),
        );
        if self.kind == ExchangeType::ConsistentHash {
            neighbours.extend(self.declared().iter().filter(|other| {
                touched
                    .iter()
                    .any(|binding| binding.destination == other.destination)
            }));
        }
        let neighbours: Vec<&Binding> = neighbours
            .into_iter()
            .filter(|binding| !self.leads_to_bridge(binding) && !self.stale.contains(binding))
            .collect();
        for binding in neighbours {
            self.rebind.entry(binding.clone()).or_insert("neighbour");
        }
    }

    fn is_auto_delete(&self) -> bool {
        self.audit
            .vhost
            .exchange(self.exchange)
            .is_some_and(|exchange| exchange.auto_delete == Some(true))
    }

    fn links(&self, tries: Option<&Tries<'_>>) -> Result<Vec<Binding>, String> {
        let (none, bindings) = (Table::default, self.rebind.keys());
        let Some(first) = bindings.clone().next() else {
            return Ok(Vec::new());
        };
        let links: BTreeSet<Binding> = match (self.kind, tries) {
            (_, Some(tries)) => {
                let keys = Side::of(&first.key).links(bindings.clone().map(|binding| &binding.key));
                if tries.has_version(TrieVersion::V4)
                    && keys.iter().chain([&first.key]).any(|key| key.is_empty())
                {
                    return Err("its cover needs the empty key, which the v4 tables share among all exchanges. Enable the feature flag topic_binding_projection_v5, which builds them anew".into());
                }
                if !keys.iter().all(|key| tries.is_safe(key)) {
                    return Err(format!(
                        "the trie is damaged also where its cover would hang. {}",
                        super::RESTART
                    ));
                }
                keys.into_iter()
                    .map(|key| self.to_bridge(key, none()))
                    .collect()
            }
            (ExchangeType::Direct, _) => bindings
                .map(|binding| self.to_bridge(binding.key.clone(), none()))
                .collect(),
            (ExchangeType::Headers, _) => bindings
                .map(|binding| self.to_bridge("".into(), binding.arguments.clone()))
                .collect(),
            (ExchangeType::Fanout, _) => [self.to_bridge("".into(), none())].into(),
            (ExchangeType::ConsistentHash, _) => return self.ring_links(),
            _ => {
                return Err(format!(
                    "a bridge would change how this type of exchange chooses or replays. {}",
                    super::RESTART
                ));
            }
        };
        Ok(links.into_iter().collect())
    }

    /// A link would take a share of the ring. But a destination that is not in the ring has nothing to lose, and a
    /// ring that keeps another destination never drops a message.
    fn ring_links(&self) -> Result<Vec<Binding>, String> {
        let others = self
            .declared()
            .iter()
            .any(|binding| !self.rebind.contains_key(binding) && !self.leads_to_bridge(binding));
        let is_linked = self
            .declared()
            .iter()
            .any(|binding| self.leads_to_bridge(binding));
        let faults = self
            .audit
            .faults
            .iter()
            .filter(|fault| fault.exchange == *self.exchange && fault.defect == Defect::Dead);
        let dead: Vec<&Binding> = faults
            .filter(|fault| fault.nodes.len() == self.audit.snapshot.nodes.len())
            .map(|fault| &fault.binding)
            .collect();
        if !others && (!self.is_resumed() || is_linked || self.bridge_is_a_ring()) {
            Ok(vec![self.to_bridge("1".into(), Table::default())])
        } else if self.is_resumed() || self.rebind.keys().all(|binding| dead.contains(&binding)) {
            Ok(Vec::new())
        } else {
            Err(format!(
                "it is still in the ring, and taking it out would send its keys to other queues for a moment. {}",
                super::RESTART
            ))
        }
    }

    fn bridge_is_a_ring(&self) -> bool {
        self.router.kind(&self.bridge) == Some(ExchangeType::ConsistentHash)
    }

    fn object(&self) -> Result<(), String> {
        let vhost = self.audit.vhost;
        let is_down = |binding: &&Binding| {
            binding.destination.is_queue()
                && vhost
                    .queues
                    .get(&binding.destination.name)
                    .is_some_and(|queue| queue.outage.is_some())
        };
        if let Some(binding) = self.rebind.keys().chain(&self.stale).find(is_down) {
            return Err(format!(
                "{} is down, and could not be bound again. Bring it back first",
                binding.destination
            ));
        }
        if let Some(binding) = self
            .rebind
            .keys()
            .chain(&self.stale)
            .find(|binding| !self.limit.allows(&binding.key))
        {
            return Err(hash_limit::objection(binding));
        }
        let keeps_a_binding = !self.rebind.is_empty()
            || self
                .declared()
                .iter()
                .any(|binding| !self.leads_to_bridge(binding) && !self.stale.contains(binding));
        if self.is_auto_delete() && !keeps_a_binding && !self.is_resumed() {
            return Err("the exchange is auto-delete and has no other binding, so unbinding would delete it. Bind a queue to it first".into());
        }
        Ok(())
    }

    fn nodes_without(&self, binding: &Binding) -> usize {
        let patches = self
            .audit
            .overlays
            .iter()
            .filter_map(|node| node.get(self.exchange));
        patches
            .filter(|patch| patch.absent.contains(binding))
            .count()
    }

    fn mending(&self, tries: Option<&Tries<'_>>) -> Vec<Step> {
        let (exchange, node) = (self.exchange, &self.audit.snapshot.nodes[self.node]);
        let bind = |binding: &Binding| Step::BindIfThere(exchange.clone(), binding.clone());
        let unbind = |binding: &Binding| Step::Unbind(exchange.clone(), binding.clone());
        // A queue that was deleted and declared again since the check has lost its cover.
        let cover_and_unbind = |binding: &Binding| {
            [
                Step::BindIfThere(self.bridge.clone(), binding.clone()),
                unbind(binding),
            ]
        };
        let listed = self.listed();
        // Mnesia would lower a count for a binding that it has only on disk. Binding alone brings that one back.
        let is_held = |binding: &&Binding| {
            node.layout.store == Some(Store::Khepri) || listed.binary_search(binding).is_ok()
        };
        let mut going: Vec<&Binding> = self.rebind.keys().filter(is_held).collect();
        let mut steps: Vec<Step> = self
            .stale
            .iter()
            .map(|binding| Step::Flush(exchange.clone(), binding.clone()))
            .collect();
        let mut scratch: Vec<Binding> = self
            .declared()
            .iter()
            .filter(|b| self.leads_to_bridge(b) && bridge::is_scratch_binding(b))
            .cloned()
            .collect();
        if let Some(tries) = tries {
            tries.sort_for_unbinding(self.node, &mut going);
            let lifts = tries.lifts(
                self.node,
                &going.iter().map(|binding| &binding.key).collect(),
                &self.bridge,
            );
            steps.extend(lifts.iter().map(bind));
            scratch.extend(lifts);
        }
        if tries.is_some_and(|tries| tries.has_version(TrieVersion::V3)) {
            // Trie v3 miscounts when it unbinds along a broken path, so a twin first makes the path whole.
            steps.extend(std::mem::take(&mut scratch).iter().map(unbind));
            for same_key in going.chunk_by(|left, right| left.key == right.key) {
                let twin = bridge::scratch_binding(same_key[0].key.clone(), &self.bridge, -1);
                steps.extend(
                    [bind(&twin)]
                        .into_iter()
                        .chain(same_key.iter().copied().flat_map(cover_and_unbind))
                        .chain([unbind(&twin)]),
                );
            }
        } else {
            steps.extend(
                going
                    .into_iter()
                    .flat_map(cover_and_unbind)
                    .chain(scratch.iter().map(unbind)),
            );
        }
        steps.extend(self.rebind.keys().map(bind));
        steps
    }

    fn notes(&self, alternate: Option<&Name>, links: &[Binding], shadows: &Shadows) -> Vec<String> {
        // No shadow suits a binding that is dead on some nodes only: on those it would swallow the messages.
        let is_half_dead = |binding: &&Binding| {
            (1..self.audit.overlays.len()).contains(&self.nodes_without(binding))
                && !self.rebind.contains_key(*binding)
                && !links.is_empty()
        };
        let doubled: Vec<&Binding> = alternate
            .iter()
            .flat_map(|_| self.declared())
            .filter(is_half_dead)
            .collect();
        let notes = [
            (!doubled.is_empty()).then(|| format!("while the bridge stands, the alternate exchange can also get the messages of {}, dead on some nodes only", list(doubled))),
            (!shadows.unbindable.is_empty()).then(|| format!("while the bridge stands, the alternate exchange can also get the messages that match {}, since this version binds no key with more than two `#`", list(&shadows.unbindable))),
            shadows.is_partial.then(|| "while the bridge stands, the alternate exchange can also get a message with CC or BCC keys, since the exchange has too many keys to copy them all".to_owned()),
            (!self.adopted.is_empty()).then(|| format!("left as it is, since it was a stale route and is now a listed binding: {}. Unbind it if nobody wants it", list(&self.adopted))),
            self.is_resumed().then(|| "an earlier run left this bridge; what it covers is bound again, even if someone has unbound it since".to_owned()),
            alternate.filter(|_| !self.rebind.is_empty()).map(|name| format!("the bridge passes what nothing matches to the alternate exchange {name}, as the exchange does")),
            (!self.stale.is_empty()).then(|| "for a moment every node routes the stale routes, since only a listed binding can be unbound".to_owned()),
            (self.kind == ExchangeType::ConsistentHash).then(|| "changing the ring moves some keys to other queues".to_owned()),
        ];
        notes.into_iter().flatten().collect()
    }
}
