//! Judges the suspected bindings of a link from the evidence of all nodes, and records the result.
//!
//! A *link* is one key and one destination of an exchange. Its bindings are *twins*: they differ
//! only in their arguments. The link seemed wrong in the first read, so each node has read it again
//! several times. Each of those reads is a *sample*. A link is *quiet* if no sample shows a change.
//! The *entry node* is the node that the snapshot was read through. A *recheck* is the result, as
//! the snapshot keeps it.
//!
//! To *settle* a link is to judge it and record the result. *Quick* sampling lets a node stop
//! early, and *full* sampling does not.

use super::Judgement;
use super::answer::NodeAnswer;
use super::link_evidence::{LinkEvidence, SuspectedBinding};
use super::suspect::{LinkSuspect, Sampling, Suspicion};
use crate::model::coverage::{Gap, GapKind};
use crate::model::name::Name;
use crate::model::recheck::{Recheck, RecheckSubject};
use crate::model::snapshot::Snapshot;
use crate::model::topology::Binding;
use crate::model::value::Table;

/// Judges the link, and records the result unless the link is to be sampled again.
pub(super) fn settle(
    link: &LinkSuspect,
    sampling: Sampling,
    answers: &[NodeAnswer],
    snapshot: &mut Snapshot,
) -> Judgement {
    let nodes: Vec<LinkEvidence<'_>> = answers
        .iter()
        .filter_map(|answer| LinkEvidence::new(snapshot, link, answer))
        .collect();
    if link.only_asks_router {
        return settle_by_router(link, &nodes, snapshot);
    }
    if nodes.iter().all(LinkEvidence::is_quiet) {
        record_quiet_link(link, &nodes, snapshot);
        return Judgement::Confirmed;
    }

    // Clients are changing the link, so each of its bindings is judged alone.
    let mut judgements = Vec::new();
    for (arguments, &suspicion) in &link.bindings {
        judgements.push(judge(
            SuspectedBinding {
                arguments,
                suspicion,
            },
            &nodes,
        ));
    }
    // Nothing is recorded yet: the caller sends the link again, for full sampling.
    if sampling == Sampling::Quick && judgements.contains(&Judgement::Unsettled) {
        return Judgement::Unsettled;
    }
    for (arguments, judgement) in link.bindings.keys().zip(&judgements) {
        record_binding(link, arguments, *judgement, &nodes, snapshot);
    }
    if judgements.contains(&Judgement::Confirmed) {
        Judgement::Confirmed
    } else {
        Judgement::Dismissed
    }
}

/// Judges one binding of a link that clients are changing. It is confirmed if its own rows never
/// changed and every node took every sample. It is dismissed if the samples show that a client's
/// change explains the first read. Otherwise it is unsettled.
fn judge(binding: SuspectedBinding<'_>, nodes: &[LinkEvidence<'_>]) -> Judgement {
    let is_unchanged = nodes.iter().all(|node| node.is_unchanged(binding));
    let is_complete = nodes.iter().all(|node| node.answer.is_complete);
    let entry_node = nodes.iter().find(|node| node.is_entry_node());

    // The binding's exchange or destination was missing. Any change to the binding or to those two
    // dismisses it.
    if binding.suspicion == Suspicion::EndMissing {
        let still_dangles = is_unchanged && entry_node.is_some_and(LinkEvidence::has_same_ends);
        return if !still_dangles {
            Judgement::Dismissed
        } else if is_complete {
            Judgement::Confirmed
        } else {
            Judgement::Unsettled
        };
    }
    // An exchange that was deleted, or declared again with another type, no longer routes with the
    // table that seemed wrong.
    if entry_node.is_some_and(|node| !node.has_same_exchange_type()) {
        return Judgement::Dismissed;
    }
    // A binding that shares its row with a twin has a rule of its own, because the twin can make it
    // look healthy for a moment.
    if let Some(judgement) = nodes.iter().find_map(|node| node.judge_shared_row(binding)) {
        return judgement;
    }
    // A client's change ends with the binding in every table of every node, or in none.
    if nodes.iter().all(|node| node.was_fully_bound(binding))
        || nodes.iter().all(|node| node.was_fully_unbound(binding))
    {
        return Judgement::Dismissed;
    }
    if is_unchanged && is_complete {
        Judgement::Confirmed
    } else {
        Judgement::Unsettled
    }
}

/// Settles a link whose routing table could not be read. The link is dead on each node whose own
/// router always missed it. The unread table remains a gap, whatever the result.
fn settle_by_router(
    link: &LinkSuspect,
    nodes: &[LinkEvidence<'_>],
    snapshot: &mut Snapshot,
) -> Judgement {
    let mut missed_on: Vec<Name> = nodes
        .iter()
        .filter(|node| node.router_always_missed())
        .map(|node| node.answer.node.clone())
        .collect();
    // A binding that a client removed meanwhile would explain the misses too.
    if missed_on.is_empty() || !nodes.iter().all(LinkEvidence::stays_listed) {
        return Judgement::Dismissed;
    }
    missed_on.sort();
    snapshot.rechecks.push(Recheck {
        missed_on,
        ..recheck_of(link)
    });
    Judgement::Confirmed
}

/// Records a quiet link. Nothing changed, so what the routers and the Khepri store said holds for
/// the whole link.
fn record_quiet_link(link: &LinkSuspect, nodes: &[LinkEvidence<'_>], snapshot: &mut Snapshot) {
    let mut recheck = recheck_of(link);
    for evidence in nodes {
        let answer = evidence.answer;
        match answer.router_reaches {
            Some(true) => recheck.reached_on.push(answer.node.clone()),
            Some(false) => recheck.missed_on.push(answer.node.clone()),
            None => {}
        }
        for arguments in &answer.in_store {
            add_stored_row(link, arguments, evidence.node, snapshot);
        }
    }
    recheck.reached_on.sort();
    recheck.missed_on.sort();
    snapshot.rechecks.push(recheck);
}

/// Records one binding of a link that clients are changing. The routers' answers are left out,
/// because a router cannot say which twin it followed.
fn record_binding(
    link: &LinkSuspect,
    arguments: &Table,
    judgement: Judgement,
    nodes: &[LinkEvidence<'_>],
    snapshot: &mut Snapshot,
) {
    snapshot.rechecks.push(Recheck {
        arguments: Some(arguments.clone()),
        // An unsettled binding counts as changed too, so it gives a gap and no finding.
        changed: judgement != Judgement::Confirmed,
        witness: None,
        ..recheck_of(link)
    });
    match judgement {
        Judgement::Confirmed => {
            for evidence in nodes {
                if evidence.answer.in_store.contains(arguments) {
                    add_stored_row(link, arguments, evidence.node, snapshot);
                }
            }
        }
        Judgement::Unsettled => snapshot.gaps.push(unsettled_gap(link, arguments)),
        Judgement::Dismissed => {}
    }
}

fn unsettled_gap(link: &LinkSuspect, arguments: &Table) -> Gap {
    let message = format!(
        "binding {} of exchange {} in vhost {} could not be checked, because it or a similar \
         binding changed while it was read. It may be dead, or it may still route after it was \
         removed, so check again",
        binding_of(link, arguments),
        link.exchange,
        link.vhost
    );
    Gap::new(GapKind::Undecided, message)
        .in_vhost(&link.vhost)
        .at_exchange(&link.exchange)
}

fn add_stored_row(link: &LinkSuspect, arguments: &Table, node: usize, snapshot: &mut Snapshot) {
    let tables = snapshot.nodes[node].tables_mut(&link.vhost, &link.exchange);
    tables.stored.push(binding_of(link, arguments));
}

fn binding_of(link: &LinkSuspect, arguments: &Table) -> Binding {
    Binding::new(
        link.key.clone(),
        link.destination.clone(),
        arguments.clone(),
    )
}

fn recheck_of(link: &LinkSuspect) -> Recheck {
    let subject = RecheckSubject::Link(link.key.clone(), link.destination.clone());
    Recheck {
        witness: link.witness.as_ref().map(|witness| witness.key.clone()),
        ..Recheck::new(&link.vhost, &link.exchange, subject)
    }
}
