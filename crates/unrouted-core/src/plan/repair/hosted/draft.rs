//! Chooses the bindings of one exchange that are made again, and the bridge that covers them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::wildcards::{HASH, LinkPlace, STAR};
use super::{HostedJob, calls};
use crate::analysis::audit::Audit;
use crate::analysis::bridge::{self, Bridge};
use crate::analysis::diff::{BeforeAndAfter, Effects};
use crate::model::name::Name;
use crate::model::topology::{Binding, Destination, Exchange, ExchangeType};
use crate::model::value::Table;
use crate::model::version::release;
use crate::plan::repair::draft::is_queue_down;
use crate::plan::repair::hash_limit::HashLimit;
use crate::plan::repair::job::{Job, Mend, RepairReason};
use crate::plan::repair::refusal::Obstacle;
use crate::plan::repair::trie::KeyGroup;
use crate::routing::keyset::Network;
use crate::routing::links::LinkIndex;
use crate::routing::route::topic::words;
use crate::routing::route::{Overlay, Router};

pub(super) type Rebinds = BTreeMap<Binding, RepairReason>;

/// Damage on one branch cannot reach another. For an exchange without a trie, each key is a branch.
type Branch = (KeyGroup, Name);

pub(super) struct HostedDraft<'d, 'a> {
    pub(super) audit: &'d Audit<'a>,
    pub(super) router: &'d Router<'a>,
    pub(super) federation: &'d LinkIndex<'a>,
    pub(super) exchange: &'d Name,
    pub(super) bridge: Name,
    pub(super) earlier: Option<Bridge<'a>>,
    /// With the nodes on which each is dead.
    pub(super) dead: &'d [(&'d Binding, &'d [Name])],
}

impl HostedDraft<'_, '_> {
    fn kind(&self) -> Option<ExchangeType> {
        self.audit.vhost.exchange(self.exchange)?.kind()
    }

    fn is_topic(&self) -> bool {
        self.kind() == Some(ExchangeType::Topic)
    }

    fn declared(&self) -> impl Iterator<Item = &Binding> {
        let vhost = self.audit.vhost;
        let bridges: Vec<&Name> = Bridge::all(vhost).map(|bridge| bridge.name).collect();
        let bindings = vhost.bindings_from(self.exchange).iter();
        bindings
            .filter(move |it| it.destination.is_queue() || !bridges.contains(&&it.destination.name))
    }

    /// The bindings that need repair. What an earlier run began is finished first, and as a whole.
    pub(super) fn seeds_by_branch(&self) -> BTreeMap<Branch, Rebinds> {
        let mut seeds = BTreeMap::<Branch, Rebinds>::new();
        if let Some(bridge) = &self.earlier {
            for binding in bridge.covered_bindings(self.audit.vhost) {
                let all = seeds.entry((KeyGroup::Other, Name::default())).or_default();
                all.insert(binding.clone(), RepairReason::Unfinished);
            }
            return seeds;
        }
        for (binding, _) in self.dead {
            let of_branch = seeds.entry(self.branch_of(&binding.key)).or_default();
            of_branch.insert((*binding).clone(), RepairReason::Dead);
        }
        seeds
    }

    fn is_dead(&self, binding: &Binding) -> bool {
        self.dead.iter().any(|(dead, _)| *dead == binding)
    }

    fn branch_of(&self, key: &Name) -> Branch {
        match words(key).next() {
            Some(word) if self.is_topic() => (KeyGroup::of(key), word.into()),
            _ => (KeyGroup::Other, key.clone()),
        }
    }

    pub(super) fn with_neighbours(&self, mut rebind: Rebinds) -> Rebinds {
        let mut branches: BTreeSet<Branch> =
            rebind.keys().map(|it| self.branch_of(&it.key)).collect();
        if self.is_topic() && self.link_place(&rebind).takes_turns() {
            branches.extend([HASH, STAR].map(|word| self.branch_of(&word.into())));
        }
        // Twins differ only in their arguments, and some routing tables give them one row.
        let is_twin =
            |binding: &Binding, of: &Rebinds| of.keys().any(|it| it.link() == binding.link());
        for binding in self.declared() {
            if branches.contains(&self.branch_of(&binding.key))
                && (self.is_topic() || is_twin(binding, &rebind))
            {
                let reason = match self.is_dead(binding) {
                    true => RepairReason::Dead,
                    false => RepairReason::Neighbour,
                };
                rebind.entry(binding.clone()).or_insert(reason);
            }
        }
        rebind
    }

    pub(super) fn require_safe(&self, rebind: &Rebinds) -> Result<(), Obstacle> {
        let snapshot = self.audit.snapshot;
        let vhost = self.audit.vhost;
        let itself = Destination::exchange(self.exchange.clone());
        let is_federated = self
            .federation
            .feeds_into(self.audit.name, &itself)
            .next()
            .is_some()
            || self
                .federation
                .unresolved_into(self.audit.name, &itself)
                .next()
                .is_some();
        if is_federated || !self.kind().is_some_and(ExchangeType::is_standard) {
            return Err(Obstacle::NotPlain);
        }
        for binding in rebind.keys() {
            let destination = &binding.destination;
            let queue = vhost.queues.get(&destination.name);
            if destination.is_queue() && queue.is_some_and(|it| it.exclusive == Some(true)) {
                return Err(Obstacle::ExclusiveQueue(destination.clone()));
            }
            if is_queue_down(vhost, destination) {
                return Err(Obstacle::QueueDown(destination.clone()));
            }
            if self.is_topic() && !HashLimit::of(snapshot).allows(&binding.key) {
                return Err(Obstacle::TooManyHashes(binding.key.clone()));
            }
        }
        // From outside, the topic tables that share the empty key look like those that do not.
        let version = snapshot.rabbitmq_version.as_deref().and_then(release);
        let links = self.links(rebind);
        if self.is_topic()
            && version.is_none_or(|version| version >= (4, 3, 0))
            && rebind.keys().chain(&links).any(|it| it.key.is_empty())
        {
            return Err(Obstacle::SharedEmptyKey);
        }
        Ok(())
    }

    /// The exchange's bindings to the bridge, which an earlier run has left.
    fn left_on_exchange(&self) -> Vec<&Binding> {
        let bridge = Destination::exchange(self.bridge.clone());
        let bindings = self.audit.vhost.bindings_from(self.exchange).iter();
        bindings.filter(|it| it.destination == bridge).collect()
    }

    fn link_place(&self, rebind: &Rebinds) -> LinkPlace {
        let bindings: Vec<&Binding> = self.declared().chain(rebind.keys()).collect();
        let mut links = self.left_on_exchange();
        links.retain(|it| !bridge::is_scratch_binding(it));
        LinkPlace::choose(&bindings, &links)
    }

    fn links(&self, rebind: &Rebinds) -> Vec<Binding> {
        let place = self.link_place(rebind);
        let mut links = BTreeSet::new();
        for binding in rebind.keys() {
            let keys = match self.kind() {
                Some(ExchangeType::Topic) => place.keys_to_cover(&binding.key),
                Some(ExchangeType::Direct) => [binding.key.clone()].into(),
                _ => [Name::default()].into(),
            };
            let arguments = match self.kind() {
                Some(ExchangeType::Headers) => binding.arguments.clone(),
                _ => Table::default(),
            };
            links.extend(
                keys.into_iter()
                    .map(|key| self.to_bridge(key, arguments.clone())),
            );
        }
        links.into_iter().collect()
    }

    fn to_bridge(&self, key: Name, arguments: Table) -> Binding {
        Binding::new(key, Destination::exchange(self.bridge.clone()), arguments)
    }

    fn alternate(&self) -> Option<&Name> {
        let alternate = self.router.alternate(self.exchange).name();
        self.is_topic().then_some(alternate?.0)
    }

    /// Bindings from the bridge to itself. They keep a message that another binding of the exchange
    /// has taken from going to the alternate exchange too.
    fn shadows(&self, rebind: &Rebinds) -> BTreeSet<Binding> {
        if self.alternate().is_none() {
            return BTreeSet::new();
        }
        let limit = HashLimit::of(self.audit.snapshot);
        self.declared()
            .filter(|it| !rebind.contains_key(*it) && !self.is_dead(it) && !it.key.is_empty())
            .filter_map(|binding| limit.equivalent_key(&binding.key))
            .map(|key| self.to_bridge(key, Table::default()))
            .collect()
    }

    pub(super) fn job(&self, rebind: &Rebinds, first_node: &Name) -> HostedJob {
        // On Mnesia a call works from the tables of the node that gets it, so it must be damaged.
        let mut faults_by_node = BTreeMap::<&Name, usize>::new();
        for node in self.dead.iter().flat_map(|(_, nodes)| *nodes) {
            *faults_by_node.entry(node).or_default() += 1;
        }
        let most_damaged = faults_by_node.into_iter().min_by_key(|it| Reverse(it.1));
        let node = most_damaged.map_or(first_node, |(node, _)| node);

        let links = self.links(rebind);
        let mut job = Job::without_steps(self.audit.name, self.exchange, &self.bridge, node);
        job.rebind = rebind.iter().map(|(it, why)| Mend::new(it, *why)).collect();
        job.links.clone_from(&links);
        job.resumed = self.earlier.is_some();
        job.earlier_bridge = self.earlier.as_ref().map(|it| it.state(self.audit));
        job.notes = self.notes(rebind);
        job.effects = self.effects(rebind);

        let declaration = Exchange {
            type_name: self
                .audit
                .vhost
                .exchange(self.exchange)
                .and_then(|it| it.type_name.clone()),
            internal: Some(true),
            // A bridge that is its own alternate exchange has none in effect.
            arguments: Some(bridge::arguments(
                self.exchange,
                self.alternate().unwrap_or(&self.bridge),
                &[],
            )),
            ..Exchange::default()
        };
        let trie = calls::Trie {
            bridge: &self.bridge,
            place: self.link_place(rebind),
            left: self.left_on_exchange(),
            links: &links,
        };
        let fix = match self.is_topic() {
            true => trie.calls(rebind),
            false => calls::for_plain_table(rebind),
        };
        HostedJob {
            declaration: self.earlier.is_none().then_some(declaration),
            on_bridge: rebind.keys().cloned().chain(self.shadows(rebind)).collect(),
            links,
            fix,
            job,
        }
    }

    fn effects(&self, rebind: &Rebinds) -> Effects {
        let mut damaged = Overlay::default();
        for (binding, reason) in rebind {
            if *reason == RepairReason::Dead {
                damaged = damaged.without_binding(self.exchange, binding);
            }
        }
        let networks = BeforeAndAfter {
            before: Network::new(self.router, &damaged),
            after: Network::declared(self.router),
        };
        Effects::between(self.audit.name, networks)
    }

    fn notes(&self, rebind: &Rebinds) -> Vec<String> {
        let mut notes = vec![
            "only without the bridge can a probe test the bindings themselves. If one fails that \
             test, its messages are lost for the seconds until the bridge is linked again"
                .to_owned(),
        ];
        if self.earlier.is_some() {
            notes.push(
                "this finishes an earlier repair. The bindings of that repair are made again, \
                 even if someone has removed them since"
                    .into(),
            );
        }
        if rebind.keys().any(|binding| !binding.arguments.is_empty()) {
            notes.push(
                "the management API does not show the types of arguments. So each copy on the \
                 bridge is first compared with its binding, and the repair is refused if they \
                 differ"
                    .into(),
            );
        }
        if let Some(alternate) = self.alternate() {
            notes.push(format!(
                "during the repair, messages that match no binding still go to the alternate \
                 exchange {alternate}"
            ));
        }
        notes
    }
}
