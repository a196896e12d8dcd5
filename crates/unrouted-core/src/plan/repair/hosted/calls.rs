//! The order in which a client unbinds and binds, when it cannot see the routing table.
//!
//! A topic trie prunes a branch when an unbind takes the branch's counts to exactly zero. A count
//! that is too low passes zero unnoticed, and would later prune the new bindings too early. So the
//! branches of a damaged key are *flushed*: short-lived *scratch bindings* raise each count above
//! zero, and their unbinds take it down again one at a time.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::draft::Rebinds;
use super::wildcards::{HASH, LinkPlace, STAR, is_on_branch};
use crate::analysis::bridge::{is_scratch_binding, scratch_binding_by_client};
use crate::model::name::{MAX_NAME_BYTES, Name};
use crate::model::topology::{Binding, Destination};
use crate::model::value::Table;
use crate::plan::repair::job::RepairReason;
use crate::routing::route::topic::prefixes;

/// With so many scratch bindings, a count that is too low by one is taken through zero.
const FEWEST_SCRATCH_BINDINGS: usize = 2;

/// One change to the exchange under repair.
#[derive(Clone, Debug, PartialEq)]
pub enum Call {
    Bind(Binding),
    Unbind(Binding),
    /// Binds it on the bridge, and only then unbinds it. Its queue may have been declared again
    /// since the bridge was built.
    MoveToBridge(Binding),
    /// Waits for the messages that are being routed.
    Pause,
}

pub(super) fn for_plain_table(rebind: &Rebinds) -> Vec<Call> {
    let unbinds = rebind.keys().cloned().map(Call::MoveToBridge);
    unbinds
        .chain(rebind.keys().cloned().map(Call::Bind))
        .collect()
}

/// One job's way into a topic exchange's trie.
pub(super) struct Trie<'t> {
    pub(super) bridge: &'t Name,
    pub(super) place: LinkPlace,
    /// The links and scratch bindings that an earlier run has left.
    pub(super) left: Vec<&'t Binding>,
    /// The links of this run.
    pub(super) links: &'t [Binding],
}

impl Trie<'_> {
    pub(super) fn calls(&self, rebind: &Rebinds) -> Vec<Call> {
        let scratch = self.left.iter().filter(|it| is_scratch_binding(it));
        let mut calls: Vec<Call> = scratch.map(|it| Call::Unbind((*it).clone())).collect();
        if !self.place.takes_turns() || rebind.is_empty() {
            calls.extend(remake(rebind, self.bridge));
            return calls;
        }
        let (under_hash, others) = with_wildcards_as_dead(rebind)
            .partition::<Rebinds, _>(|(binding, _)| is_on_branch(binding, HASH));
        if self.place == LinkPlace::InTurn {
            calls.extend(self.unlink(HASH));
            // If the link's unbind would prune the branch, this one does so while it is covered.
            let trial = scratch_binding_by_client(HASH, self.bridge, 0);
            calls.extend([Call::Bind(trial.clone()), Call::Unbind(trial)]);
            calls.extend(remake(&under_hash, self.bridge));
            let bridge = Destination::exchange(self.bridge.clone());
            let link = Binding::new(HASH, bridge, Table::default());
            calls.extend([Call::Bind(link), Call::Pause]);
        }
        calls.extend(self.unlink(STAR));
        calls.extend(remake(&others, self.bridge));
        calls
    }

    fn unlink(&self, first_word: &str) -> Vec<Call> {
        let mut links: BTreeSet<&Binding> = self.left.iter().copied().chain(self.links).collect();
        links.retain(|link| is_on_branch(link, first_word) && !is_scratch_binding(link));
        links.into_iter().cloned().map(Call::Unbind).collect()
    }
}

/// The unbind of a link may have killed them.
fn with_wildcards_as_dead(rebind: &Rebinds) -> impl Iterator<Item = (Binding, RepairReason)> {
    rebind.iter().map(|(binding, reason)| {
        match is_on_branch(binding, HASH) || is_on_branch(binding, STAR) {
            true => (binding.clone(), RepairReason::Dead),
            false => (binding.clone(), *reason),
        }
    })
}

fn remake(rebind: &Rebinds, bridge: &Name) -> Vec<Call> {
    let mut calls = Vec::new();
    // How many damaged bindings each key has.
    let mut damaged = BTreeMap::<&[u8], usize>::new();
    for (binding, reason) in rebind {
        if *reason != RepairReason::Neighbour {
            *damaged.entry(&binding.key).or_default() += 1;
        }
    }
    let mut longest_first: Vec<&Binding> = rebind.keys().collect();
    longest_first.sort_by_key(|binding| (Reverse(binding.key.len()), *binding));
    for same_key in longest_first.chunk_by(|left, right| left.key == right.key) {
        // Khepri miscounts when it unbinds along a broken path, and any unbind can break the next
        // one's. A scratch binding completes the path.
        let scratch = scratch_binding_by_client(same_key[0].key.clone(), bridge, 0);
        calls.push(Call::Bind(scratch.clone()));
        calls.extend(same_key.iter().map(|it| Call::MoveToBridge((*it).clone())));
        calls.push(Call::Unbind(scratch));
    }

    let paths: BTreeSet<&[u8]> = damaged.keys().flat_map(|key| prefixes(key)).collect();
    // A path sorts after its prefixes, so this takes each branch before its parent.
    for path in paths.into_iter().rev() {
        let missing = damaged.get(path).copied().unwrap_or(0);
        calls.extend(flush(
            path,
            FEWEST_SCRATCH_BINDINGS.max(missing + 1),
            bridge,
        ));
    }
    calls.extend(rebind.keys().cloned().map(Call::Bind));
    calls
}

/// Takes a branch's count of children through zero, and then its count of bindings.
fn flush(path: &[u8], scratch_bindings: usize, bridge: &Name) -> Vec<Call> {
    let child = |number| {
        let key = [path, format!(".unrouted-{number}").as_bytes()].concat();
        (key.len() <= MAX_NAME_BYTES).then(|| scratch_binding_by_client(key, bridge, 0))
    };
    let children: Vec<Binding> = (0..FEWEST_SCRATCH_BINDINGS).filter_map(child).collect();
    let on_branch = |number| scratch_binding_by_client(path, bridge, number);
    let own: Vec<Binding> = (0..scratch_bindings).map(on_branch).collect();
    let mut calls = Vec::new();
    for bindings in [children, own] {
        calls.extend(bindings.iter().cloned().map(Call::Bind));
        calls.extend(bindings.into_iter().map(Call::Unbind));
    }
    calls
}
