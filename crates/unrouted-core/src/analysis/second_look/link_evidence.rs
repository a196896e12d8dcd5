//! What one node's samples of a link show about one of its bindings.
//!
//! A *link* is one key and one destination of an exchange. Its bindings are *twins*: they differ
//! only in their arguments. The link's *ends* are its exchange and its destination. A *sample* is
//! one of the repeated reads that a node makes of a link that seemed wrong in the first read.
//!
//! A binding is judged by its own rows, so that a twin which clients bind and unbind can neither
//! hide a fault nor fake one.
//!
//! A binding can have a *row* in three tables. It is *listed* if the broker shows it, *stored* if a
//! restart reloads it, and *routed* if the routing table has it.

use super::Judgement;
use super::answer::{NodeAnswer, SampledState};
use super::link_state::LinkState;
use super::suspect::{LinkSuspect, Suspicion};
use crate::model::node::{MetadataStore, Role};
use crate::model::snapshot::Snapshot;
use crate::model::value::Table;

/// What one node showed of a link, in the first read and in its samples.
pub(super) struct LinkEvidence<'e> {
    /// The position in the snapshot's nodes.
    pub(super) node: usize,
    pub(super) first_read: LinkState,
    pub(super) answer: &'e NodeAnswer,
    /// The routing table keeps no arguments, so all twins share one row.
    twins_share_row: bool,
    is_hash_ring: bool,
    /// Khepri stores every binding. Mnesia stores only those whose two ends are durable.
    stores_every_binding: bool,
}

/// One of a link's bindings, and what seemed wrong with it.
#[derive(Clone, Copy)]
pub(super) struct SuspectedBinding<'b> {
    pub(super) arguments: &'b Table,
    pub(super) suspicion: Suspicion,
}

/// Whether each table has a binding. `None` for a table that is not looked at.
#[derive(Clone, Copy, PartialEq)]
struct Presence {
    listed: Option<bool>,
    stored: Option<bool>,
    routed: Option<bool>,
}

impl<'e> LinkEvidence<'e> {
    /// `None` if the node that answered is not in the snapshot.
    pub(super) fn new(
        snapshot: &Snapshot,
        link: &LinkSuspect,
        answer: &'e NodeAnswer,
    ) -> Option<Self> {
        let node = snapshot
            .nodes
            .iter()
            .position(|node| node.name == answer.node)?;
        let layout = &snapshot.nodes[node].layout;
        let routing_table = link.routing_tables[node];
        Some(Self {
            node,
            first_read: LinkState::in_first_read(snapshot, link, node),
            answer,
            twins_share_row: routing_table.is_some_and(|role| !layout.keeps_arguments(role)),
            is_hash_ring: routing_table == Some(Role::Ring),
            stores_every_binding: layout.store == Some(MetadataStore::Khepri),
        })
    }

    /// Whether the snapshot was read through this node. The snapshot's exchanges and queues come
    /// from that node, so only its samples can show that a link's ends have changed since.
    pub(super) fn is_entry_node(&self) -> bool {
        self.node == 0
    }

    pub(super) fn states(&self) -> impl Iterator<Item = &LinkState> {
        self.answer.states().filter_map(|state| match state {
            SampledState::Link(state) => Some(state),
            _ => None,
        })
    }

    /// Whether the node took every sample, and nothing about the link changed since the first read.
    pub(super) fn is_quiet(&self) -> bool {
        self.answer.is_complete
            && self
                .states()
                .all(|state| state.has_same_rows(&self.first_read))
            && (!self.is_entry_node() || self.has_same_ends())
    }

    pub(super) fn has_same_ends(&self) -> bool {
        self.states()
            .all(|state| state.ends == self.first_read.ends)
    }

    pub(super) fn has_same_exchange_type(&self) -> bool {
        self.states()
            .all(|state| state.ends.exchange_type == self.first_read.ends.exchange_type)
    }

    /// Whether every binding that the first read listed is listed in every sample.
    pub(super) fn stays_listed(&self) -> bool {
        let is_always_listed = |arguments| {
            self.states()
                .all(|state| state.listed().contains(arguments))
        };
        self.first_read.listed().iter().all(is_always_listed)
    }

    /// Whether the node took every sample, and its router reached the destination in none.
    pub(super) fn router_always_missed(&self) -> bool {
        self.answer.is_complete
            && self
                .states()
                .all(|state| state.router_reaches == Some(false))
    }

    /// Whether the binding's own rows are the same in every sample as in the first read.
    pub(super) fn is_unchanged(&self, binding: SuspectedBinding<'_>) -> bool {
        let at_first = self.presence(binding, &self.first_read);
        self.states()
            .all(|state| self.presence(binding, state) == at_first)
    }

    /// Whether some sample shows the binding in every table that should have it.
    pub(super) fn was_fully_bound(&self, binding: SuspectedBinding<'_>) -> bool {
        self.states().any(|state| {
            let presence = self.presence(binding, state);
            // A shared row names no particular twin, so the store is not tested for it. Below, `!=
            // Some(false)` means that the table has the binding, or is not looked at.
            let must_be_stored = !self.stands_for_any_twin(binding)
                && (self.stores_every_binding || state.ends.are_durable());
            presence.listed != Some(false)
                && presence.routed != Some(false)
                && (presence.stored != Some(false) || !must_be_stored)
        })
    }

    /// Whether some sample shows the binding in no table.
    pub(super) fn was_fully_unbound(&self, binding: SuspectedBinding<'_>) -> bool {
        self.states().any(|state| {
            let presence = self.presence(binding, state);
            // A row that twins share rightly stays after an unbind, as long as a twin needs it.
            let twin_explains_row = self.twins_share_row
                && self.may_have_twin(binding, state)
                && !self.stands_for_any_twin(binding);
            presence.listed != Some(true)
                && presence.stored != Some(true)
                && (presence.routed != Some(true) || twin_explains_row)
        })
    }

    /// Judges a binding that stays listed, seemed dead, and shares its row with a twin. `None` for
    /// any other binding, and for one that routed in every sample.
    ///
    /// Binding the twin makes a dead binding work, and unbinding the twin breaks it again. So one
    /// sample in which the binding routes proves nothing.
    pub(super) fn judge_shared_row(&self, binding: SuspectedBinding<'_>) -> Option<Judgement> {
        let is_listed = |state: &LinkState| self.presence(binding, state).listed == Some(true);
        let is_unrouted = |state: &LinkState| self.presence(binding, state).routed == Some(false);
        let applies = self.twins_share_row
            && binding.suspicion == Suspicion::RowMissing
            && is_listed(&self.first_read)
            && is_unrouted(&self.first_read)
            && self.states().all(is_listed)
            && self
                .states()
                .any(|state| self.may_have_twin(binding, state));
        if !applies {
            return None;
        }
        if !self.answer.is_complete {
            return Some(Judgement::Unsettled);
        }
        let times_unrouted = self.answer.count_samples(
            |state| matches!(state, SampledState::Link(state) if is_unrouted(state)),
        );
        // It takes two samples without the row to confirm the fault. One decides nothing.
        match times_unrouted {
            0 => None,
            1 => Some(Judgement::Unsettled),
            _ => Some(Judgement::Confirmed),
        }
    }

    /// Which tables have the binding in this state. A routing table that keeps no arguments has it
    /// if it has any row for the link.
    fn presence(&self, binding: SuspectedBinding<'_>, state: &LinkState) -> Presence {
        let has_any_row = |table: &Option<Vec<Table>>| table.as_ref().map(|rows| !rows.is_empty());
        let has_its_row = |table: &Option<Vec<Table>>| {
            table.as_ref().map(|rows| rows.contains(binding.arguments))
        };

        let routed = if self.twins_share_row {
            has_any_row(&state.routing)
        } else {
            has_its_row(&state.routing)
        };
        if self.stands_for_any_twin(binding) {
            Presence {
                listed: has_any_row(&state.listing),
                stored: has_any_row(&state.stored),
                routed,
            }
        } else {
            Presence {
                listed: has_its_row(&state.listing),
                stored: has_its_row(&state.stored),
                routed,
            }
        }
    }

    /// Whether the suspect is a shared row that seems left over. Such a row has no arguments, so
    /// any twin would explain it.
    fn stands_for_any_twin(&self, binding: SuspectedBinding<'_>) -> bool {
        self.twins_share_row && binding.suspicion == Suspicion::RowLeftOver
    }

    /// Whether another binding may share this one's row. In a hash ring that is always so: the row
    /// is also shared with the destination's other keys, which are not sampled.
    fn may_have_twin(&self, binding: SuspectedBinding<'_>, state: &LinkState) -> bool {
        self.is_hash_ring
            || state
                .listed()
                .iter()
                .any(|listed| listed != binding.arguments)
    }
}
