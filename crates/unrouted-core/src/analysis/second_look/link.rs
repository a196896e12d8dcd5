//! Judges each suspected binding of a link by its own rows, so that a busy twin can neither hide nor fake a fault.

use super::Judgement;
use super::answer::{Answer, Sample};
use super::link_state::LinkState;
use super::suspect::{Attempt, LinkSuspect, Suspicion};
use crate::model::coverage::{Gap, GapKind};
use crate::model::snapshot::{Recheck, Snapshot, Subject};
use crate::model::topology::Binding;
use crate::model::value::Table;
use crate::read::runtime::{Role, Store};

/// One node's first read of the link, and its samples.
struct Look<'l> {
    /// The position in the snapshot's nodes. The topology was read from the first.
    node: usize,
    first: LinkState,
    answer: &'l Answer,
    /// The routing table drops arguments, so that all twins share one row.
    shares_rows: bool,
    is_ring: bool,
    /// Khepri stores every binding, and Mnesia only those between durable ends.
    stores_all: bool,
}

/// One binding under suspicion.
#[derive(Clone, Copy)]
struct Own<'o> {
    arguments: &'o Table,
    suspicion: Suspicion,
}

/// Whether each table has the binding; `None` for a table that is not looked at.
#[derive(Clone, Copy, PartialEq)]
struct Presence {
    listed: Option<bool>,
    stored: Option<bool>,
    routed: Option<bool>,
}

pub(super) fn settle(
    link: &LinkSuspect,
    attempt: Attempt,
    answers: &[Answer],
    snapshot: &mut Snapshot,
) -> Judgement {
    let looks: Vec<Look<'_>> = answers
        .iter()
        .filter_map(|answer| Look::new(snapshot, link, answer))
        .collect();
    if link.is_blind {
        return settle_blind(link, &looks, snapshot);
    }
    if looks.iter().all(Look::is_quiet) {
        record_quiet(link, &looks, snapshot);
        return Judgement::Confirmed;
    }

    let bindings = link.bindings.iter().map(|(arguments, suspicion)| Own {
        arguments,
        suspicion: *suspicion,
    });
    let judgements: Vec<(Own<'_>, Judgement)> =
        bindings.map(|own| (own, judge(own, &looks))).collect();
    let any_is = |wanted| judgements.iter().any(|(_, judgement)| *judgement == wanted);
    if attempt == Attempt::Quick && any_is(Judgement::Unsettled) {
        return Judgement::Unsettled;
    }
    for (own, judgement) in &judgements {
        record_busy(link, *own, *judgement, &looks, snapshot);
    }
    if any_is(Judgement::Confirmed) {
        Judgement::Confirmed
    } else {
        Judgement::Dismissed
    }
}

fn judge(own: Own<'_>, looks: &[Look<'_>]) -> Judgement {
    let is_unchanged = looks.iter().all(|look| look.keeps(own));
    let if_complete = if looks.iter().all(|look| look.answer.is_complete) {
        Judgement::Confirmed
    } else {
        Judgement::Unsettled
    };
    let entry = looks.iter().find(|look| look.node == 0);

    if own.suspicion == Suspicion::EndMissing {
        let has_same_ends =
            entry.is_some_and(|look| look.states().all(|state| state.ends == look.first.ends));
        return if is_unchanged && has_same_ends {
            if_complete
        } else {
            Judgement::Dismissed
        };
    }
    // An exchange that was deleted, or made again with another type, no longer routes with the table in question.
    if entry.is_some_and(|look| {
        look.states()
            .any(|state| state.ends.exchange_type != look.first.ends.exchange_type)
    }) {
        return Judgement::Dismissed;
    }
    if let Some(judgement) = looks.iter().find_map(|look| look.judge_shared_row(own)) {
        return judgement;
    }
    // A client's change ends with the binding in every table of every node, or in none.
    if [true, false]
        .into_iter()
        .any(|is_there| looks.iter().all(|look| look.was_consistent(own, is_there)))
    {
        return Judgement::Dismissed;
    }
    if is_unchanged {
        if_complete
    } else {
        Judgement::Unsettled
    }
}

impl<'l> Look<'l> {
    fn new(snapshot: &Snapshot, link: &LinkSuspect, answer: &'l Answer) -> Option<Self> {
        let node = snapshot
            .nodes
            .iter()
            .position(|node| node.name == answer.node)?;
        let layout = &snapshot.nodes[node].layout;
        Some(Self {
            node,
            first: LinkState::first(snapshot, link, node),
            answer,
            shares_rows: link.roles[node].is_some_and(|role| !layout.keeps_arguments(role)),
            is_ring: link.roles[node] == Some(Role::Ring),
            stores_all: layout.store == Some(Store::Khepri),
        })
    }

    fn states(&self) -> impl Iterator<Item = &LinkState> {
        self.answer
            .samples
            .iter()
            .filter_map(|(sample, _)| match sample {
                Sample::Link(state) => Some(state),
                _ => None,
            })
    }

    /// Nothing about the link has changed since the first read.
    fn is_quiet(&self) -> bool {
        let is_as_first = |state: &LinkState| {
            state.tables() == self.first.tables()
                && (self.node > 0 || state.ends == self.first.ends)
        };
        self.answer.is_complete && self.states().all(is_as_first)
    }

    /// A shared row that is left over has no arguments to compare, so any twin stands for it.
    fn is_any_twin(&self, own: Own<'_>) -> bool {
        self.shares_rows && own.suspicion == Suspicion::RowLeftOver
    }

    fn presence(&self, own: Own<'_>, state: &LinkState) -> Presence {
        let holds = |rows: &Option<Vec<Table>>, any_will_do: bool| {
            rows.as_ref().map(|rows| {
                if any_will_do {
                    !rows.is_empty()
                } else {
                    rows.contains(own.arguments)
                }
            })
        };
        Presence {
            listed: holds(&state.listing, self.is_any_twin(own)),
            stored: holds(&state.stored, self.is_any_twin(own)),
            routed: holds(&state.routing, self.shares_rows),
        }
    }

    /// The binding's own rows have not changed since the first read.
    fn keeps(&self, own: Own<'_>) -> bool {
        self.states()
            .all(|state| self.presence(own, state) == self.presence(own, &self.first))
    }

    /// In some sample, all tables agreed that the binding is there, or all that it is not.
    fn was_consistent(&self, own: Own<'_>, is_there: bool) -> bool {
        self.states().any(|state| {
            let presence = self.presence(own, state);
            let agrees = |has_it: Option<bool>| has_it.is_none_or(|has_it| has_it == is_there);
            let need_not_be_stored =
                self.is_any_twin(own) || !(self.stores_all || state.ends.are_durable());
            let row_is_a_twins = self.shares_rows && self.may_have_twin(own, state);
            agrees(presence.listed)
                && (agrees(presence.stored) || (is_there && need_not_be_stored))
                && (agrees(presence.routed)
                    || (!is_there && row_is_a_twins && !self.is_any_twin(own)))
        })
    }

    /// A ring's row is also shared with the destination's other keys, which are not sampled.
    fn may_have_twin(&self, own: Own<'_>, state: &LinkState) -> bool {
        self.is_ring
            || state
                .listing
                .iter()
                .flatten()
                .any(|arguments| arguments != own.arguments)
    }

    /// Where twins share a row, binding a twin revives a dead binding and unbinding it kills it again. One sample in
    /// which it routes then proves nothing. `None` if that is not the case here.
    fn judge_shared_row(&self, own: Own<'_>) -> Option<Judgement> {
        let is_listed = |state: &LinkState| self.presence(own, state).listed == Some(true);
        let is_unrouted = |state: &LinkState| self.presence(own, state).routed == Some(false);
        let applies = self.shares_rows
            && own.suspicion == Suspicion::RowMissing
            && is_listed(&self.first)
            && is_unrouted(&self.first)
            && self.states().all(is_listed)
            && self.states().any(|state| self.may_have_twin(own, state));
        if !applies {
            return None;
        }
        let misses = self
            .answer
            .times(|sample| matches!(sample, Sample::Link(state) if is_unrouted(state)));
        match misses {
            _ if !self.answer.is_complete => Some(Judgement::Unsettled),
            0 => None,
            1 => Some(Judgement::Unsettled),
            _ => Some(Judgement::Confirmed),
        }
    }
}

fn new_recheck(link: &LinkSuspect) -> Recheck {
    let subject = Subject::Link(link.key.clone(), link.destination.clone());
    let witness = link.witness.as_ref().map(|witness| witness.key.clone());
    Recheck {
        witness,
        ..Recheck::new(&link.vhost, &link.exchange, subject)
    }
}

/// The routers' answers hold for the whole link, and so does the Khepri store's.
fn record_quiet(link: &LinkSuspect, looks: &[Look<'_>], snapshot: &mut Snapshot) {
    let mut recheck = new_recheck(link);
    for look in looks {
        match look.answer.reaches {
            Some(true) => recheck.reached_on.push(look.answer.node.clone()),
            Some(false) => recheck.missed_on.push(look.answer.node.clone()),
            None => {}
        }
        for arguments in &look.answer.in_store {
            add_stored(link, look.node, arguments, snapshot);
        }
    }
    recheck.reached_on.sort();
    recheck.missed_on.sort();
    snapshot.rechecks.push(recheck);
}

/// A router cannot say which twin it followed, so its answer is left out.
fn record_busy(
    link: &LinkSuspect,
    own: Own<'_>,
    judgement: Judgement,
    looks: &[Look<'_>],
    snapshot: &mut Snapshot,
) {
    snapshot.rechecks.push(Recheck {
        arguments: Some(own.arguments.clone()),
        changed: judgement != Judgement::Confirmed,
        witness: None,
        ..new_recheck(link)
    });
    match judgement {
        Judgement::Confirmed => {
            for look in looks
                .iter()
                .filter(|look| look.answer.in_store.contains(own.arguments))
            {
                add_stored(link, look.node, own.arguments, snapshot);
            }
        }
        Judgement::Unsettled => {
            let message = format!(
                "binding {} of exchange {} in vhost {} changed while it was read, and its tables never agreed. \
                 It may be dead or stale: check again",
                Binding::new(
                    link.key.clone(),
                    link.destination.clone(),
                    own.arguments.clone()
                ),
                link.exchange,
                link.vhost
            );
            snapshot.gaps.push(
                Gap::new(GapKind::Undecided, message)
                    .in_vhost(&link.vhost)
                    .at_exchange(&link.exchange),
            );
        }
        Judgement::Dismissed => {}
    }
}

fn add_stored(link: &LinkSuspect, node: usize, arguments: &Table, snapshot: &mut Snapshot) {
    let binding = Binding::new(
        link.key.clone(),
        link.destination.clone(),
        arguments.clone(),
    );
    snapshot.nodes[node]
        .tables_mut(&link.vhost, &link.exchange)
        .stored
        .push(binding);
}

/// The link is dead where the router missed it throughout. The unread table is a gap whatever comes of this.
fn settle_blind(link: &LinkSuspect, looks: &[Look<'_>], snapshot: &mut Snapshot) -> Judgement {
    let stays_listed = |look: &Look<'_>| {
        let is_kept = |arguments: &Table| {
            look.states().all(|state| {
                state
                    .listing
                    .as_ref()
                    .is_some_and(|listed| listed.contains(arguments))
            })
        };
        look.first.listing.iter().flatten().all(is_kept)
    };
    let has_missed = |look: &&Look<'_>| {
        look.answer.is_complete && look.states().all(|state| state.router == Some(false))
    };
    let mut missed_on: Vec<_> = looks
        .iter()
        .filter(has_missed)
        .map(|look| look.answer.node.clone())
        .collect();
    if missed_on.is_empty() || !looks.iter().all(stays_listed) {
        return Judgement::Dismissed;
    }
    missed_on.sort();
    snapshot.rechecks.push(Recheck {
        missed_on,
        ..new_recheck(link)
    });
    Judgement::Confirmed
}
