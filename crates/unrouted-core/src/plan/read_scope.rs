//! How much of a cluster a question needs, so that the nodes send no more than that.
//!
//! Which exchanges matter shows only in what was read. So a scope starts with the exchanges that
//! the question names, and grows until a read shows no other that matters.

use std::collections::BTreeSet;

use super::Change;
use crate::analysis::audit::Audit;
use crate::analysis::second_look::SecondLook;
use crate::model::name::Name;
use crate::model::node::TrieVersion;
use crate::model::snapshot::{NoSuchVhost, Snapshot};
use crate::model::topology::Destination;
use crate::read::term::Term;
use crate::routing::keyset::Network;
use crate::routing::route::Router;

/// Beyond either limit, one read of the whole vhost is cheaper.
const MAX_EXCHANGES: usize = 32;
const MAX_NARROW_READS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Purpose {
    /// Needs every exchange that the message can get to, also as a dead letter.
    Message,
    /// Needs every exchange that is joined to the changed one, in either direction.
    Change,
    Everything,
}

/// The vhost to read, and the exchanges whose bindings to read. Its other objects are all read.
#[derive(Clone, Debug)]
pub struct ReadScope {
    vhost: Option<Name>,
    exchanges: Option<BTreeSet<Name>>,
    purpose: Purpose,
    narrow_reads: usize,
}

impl ReadScope {
    /// One whole vhost, or all of them.
    pub fn of_vhost(vhost: Option<&Name>) -> Self {
        Self {
            vhost: vhost.cloned(),
            exchanges: None,
            purpose: Purpose::Everything,
            narrow_reads: 0,
        }
    }

    /// Enough to follow a message to its end, but not for the hints about a miss.
    pub fn of_message(vhost: &Name, exchange: &Name) -> Self {
        Self {
            exchanges: Some(BTreeSet::from([exchange.clone()])),
            purpose: Purpose::Message,
            ..Self::of_vhost(Some(vhost))
        }
    }

    /// Enough to plan and to verify a change.
    pub fn of_change(vhost: &Name, change: &Change) -> Self {
        let (Change::Bind { source, binding } | Change::Unbind { source, binding }) = change else {
            return Self::of_vhost(Some(vhost));
        };
        let mut exchanges = BTreeSet::from([source.clone()]);
        if !binding.destination.is_queue() {
            exchanges.insert(binding.destination.name.clone());
        }
        Self {
            exchanges: Some(exchanges),
            purpose: Purpose::Change,
            ..Self::of_vhost(Some(vhost))
        }
    }

    /// Whether a snapshot leaves out some vhosts.
    pub fn is_partial(snapshot: &Snapshot) -> bool {
        snapshot.only_vhost.is_some()
    }

    pub fn vhost(&self) -> Option<&Name> {
        self.vhost.as_ref()
    }

    /// The encoded request to every member, in the form that `read.erl` describes.
    pub fn request(&self) -> Vec<u8> {
        let vhost = self.vhost.as_ref().map(|name| Term::binary(name));
        let exchanges = self
            .exchanges
            .as_ref()
            .map(|names| Term::List(names.iter().map(|name| Term::binary(name)).collect()));
        let request = Term::tuple([
            vhost.unwrap_or(Term::atom("all")),
            exchanges.unwrap_or(Term::atom("all")),
            Term::flag(self.purpose == Purpose::Change),
        ]);
        Term::tuple([Term::atom("each"), request]).encode()
    }

    /// Cuts what was read down to this scope. `None` if it shows that more is needed: the scope has
    /// then grown, and must be read again.
    pub fn accept(&mut self, mut snapshot: Snapshot) -> Result<Option<Snapshot>, NoSuchVhost> {
        let Some(vhost) = self.vhost.clone() else {
            return Ok(Some(snapshot));
        };
        let is_for_message = self.purpose == Purpose::Message;
        // A federation link that takes messages from here is declared where it brings them.
        let mut links = snapshot.vhosts.values().map(|vhost| &vhost.links);
        let may_federate =
            links.any(|links| links.upstreams.as_ref().is_none_or(|all| !all.is_empty()));
        let kept = snapshot.keep_only(&vhost);
        let may_leave_vhost = may_federate || snapshot.shovels().next().is_some();
        if is_for_message && (kept.is_err() || may_leave_vhost || has_shared_root(&snapshot)) {
            *self = Self::of_vhost(None);
            return Ok(None);
        }
        kept?;
        if !self.keep_only_exchanges(&mut snapshot, &vhost) {
            return Ok(None);
        }
        // A message that meets a fault needs hints. This way, the fault is confirmed only once.
        if is_for_message && SecondLook::new(&snapshot).waiting() > 0 {
            *self = Self::of_vhost(None);
            return Ok(None);
        }
        Ok(Some(snapshot))
    }

    /// Returns false if other exchanges matter too, and adds them to the scope.
    fn keep_only_exchanges(&mut self, snapshot: &mut Snapshot, vhost: &Name) -> bool {
        let Some(read) = self.exchanges.take() else {
            return true;
        };
        if has_shared_root(snapshot) {
            return false;
        }
        let needed = self.needed_exchanges(snapshot, vhost, &read);
        if needed == read {
            snapshot.keep_only_bindings_of(&read);
            self.exchanges = Some(read);
            return true;
        }
        self.narrow_reads += 1;
        if self.narrow_reads < MAX_NARROW_READS && needed.len() <= MAX_EXCHANGES {
            self.exchanges = Some(needed);
        }
        false
    }

    /// The exchanges that were read, and those that the read shows to matter too.
    fn needed_exchanges(
        &self,
        snapshot: &Snapshot,
        name: &Name,
        read: &BTreeSet<Name>,
    ) -> BTreeSet<Name> {
        let Some(vhost) = snapshot.vhosts.get(name) else {
            return read.clone();
        };
        let router = Router::of(snapshot, name, vhost);
        let declared = Network::declared(&router);
        let mut needed = declared.downstream(read.iter().cloned());
        if self.purpose == Purpose::Change {
            needed.extend(declared.upstream(read.iter().cloned()));
            // A node can still route by a binding that is no longer listed.
            for overlay in Audit::new(snapshot, name, vhost).overlays {
                needed.extend(Network::new(&router, &overlay).downstream(read.iter().cloned()));
            }
            return needed;
        }
        // The default exchange leads to every queue.
        let queues = match needed.contains(&Name::default()) {
            true => vhost.queues.keys().cloned().collect(),
            false => declared.queues_behind(needed.iter().cloned().map(Destination::exchange)),
        };
        let targets = queues
            .iter()
            .filter_map(|queue| router.dead_letter_target(queue));
        needed.extend(declared.downstream(targets.map(|target| target.exchange.clone())));
        needed
    }
}

/// In this version of the topic tables, an exchange also routes by the bindings of all others.
fn has_shared_root(snapshot: &Snapshot) -> bool {
    let mut nodes = snapshot.nodes.iter();
    nodes.any(|node| node.layout.trie == Some(TrieVersion::V4))
}
