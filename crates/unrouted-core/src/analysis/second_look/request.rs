//! Suspects in the form that `second_look.erl` takes.

use super::link_state::LinkState;
use super::suspect::{Attempt, BranchSuspect, LinkSuspect, Question, Suspect, Suspicion};
use crate::model::cluster_state::{Disagreement, SharedKind};
use crate::model::snapshot::Snapshot;
use crate::model::topology::DestinationKind;
use crate::model::value::Table;
use crate::read::runtime::{Role, Store};
use crate::read::term::Term;
use crate::routing::route::topic;

/// For each node, its probes.
pub(super) fn request<'a>(snapshot: &'a Snapshot, suspects: &'a [Suspect]) -> Term<'a> {
    let mut requests = Vec::new();
    for (position, node) in snapshot.nodes.iter().enumerate() {
        let mut probes = Vec::new();
        for (number, suspect) in suspects.iter().enumerate() {
            let probe = match &suspect.question {
                Question::Link(link) => link_probe(snapshot, link, position),
                Question::Branch(branch) if branch.nodes.contains(&position) => {
                    branch_probe(branch)
                }
                Question::Branch(_) => continue,
                Question::Shared(disagreement) => shared_probe(disagreement),
            };
            let may_stop_early = Term::flag(suspect.attempt == Attempt::Quick);
            probes.push(Term::tuple([
                Term::Integer(number as i128),
                may_stop_early,
                probe,
            ]));
        }
        if !probes.is_empty() {
            requests.push((Term::Atom((&*node.name).into()), Term::List(probes)));
        }
    }
    Term::Map(requests)
}

fn branch_probe(branch: &BranchSuspect) -> Term<'_> {
    Term::tuple([
        Term::atom("branch"),
        Term::resource(&branch.vhost, DestinationKind::Exchange, &branch.exchange),
        Term::binary(&branch.path),
        Term::List(
            branch
                .path
                .split(|byte| *byte == b'.')
                .map(Term::binary)
                .collect(),
        ),
    ])
}

fn shared_probe(disagreement: &Disagreement) -> Term<'_> {
    let Disagreement::Object(object) = disagreement else {
        return Term::atom("peers");
    };
    let kind = match object.kind {
        SharedKind::Vhost => "vhost",
        SharedKind::Exchange => "exchange",
        SharedKind::Queue => "queue",
        SharedKind::Policy => "policy",
        SharedKind::OperatorPolicy => "operator_policy",
    };
    Term::tuple([
        Term::atom("object"),
        Term::atom(kind),
        Term::binary(&object.vhost),
        Term::binary(&object.name),
    ])
}

fn link_probe<'a>(snapshot: &Snapshot, link: &'a LinkSuspect, node: usize) -> Term<'a> {
    let witness = match &link.witness {
        Some(witness) => Term::tuple([Term::binary(&witness.key), Term::table(&witness.headers)]),
        None => Term::atom("none"),
    };
    Term::tuple([
        Term::atom("link"),
        Term::tuple([
            Term::resource(&link.vhost, DestinationKind::Exchange, &link.exchange),
            Term::binary(&link.key),
            Term::resource(&link.vhost, link.destination.kind, &link.destination.name),
        ]),
        Term::List(topic::words(&link.key).map(Term::binary).collect()),
        witness,
        seen_at_first(snapshot, link, node),
    ])
}

/// What the node is to look at, each with what the first read saw there. A table is given as its number of rows.
fn seen_at_first(snapshot: &Snapshot, link: &LinkSuspect, node: usize) -> Term<'static> {
    let first = LinkState::first(snapshot, link, node);
    let role = link.roles[node];
    // A ring holds destinations and no keys, so a binding with any key would account for a leftover in it.
    let is_left_in_ring = role == Some(Role::Ring)
        && link
            .bindings
            .values()
            .any(|own| *own == Suspicion::RowLeftOver);
    let listing = if is_left_in_ring {
        "listing_of_any_key"
    } else {
        "listing"
    };
    let stored = if snapshot.nodes[node].layout.store == Some(Store::Khepri) {
        "in_store"
    } else {
        "stored"
    };
    let routing = match role {
        Some(Role::Index) => "index",
        Some(Role::BySource) => "by_source",
        Some(Role::Ring) => "ring",
        _ => "trie",
    };

    let number = |rows: Vec<Table>| Term::Integer(rows.len() as i128);
    let durability = |is_durable: Option<bool>| is_durable.map_or(Term::atom("none"), Term::flag);
    let seen = [
        (listing, first.listing.map(number)),
        (stored, first.stored.map(number)),
        (routing, first.routing.map(number)),
        ("router", first.router.map(Term::flag)),
        (
            "type",
            Some(Term::Binary(first.ends.exchange_type.to_vec().into())),
        ),
        (
            "source_durable",
            Some(durability(first.ends.source_durable)),
        ),
        (
            "destination_durable",
            Some(durability(first.ends.destination_durable)),
        ),
    ];
    Term::Map(
        seen.into_iter()
            .filter_map(|(what, value)| Some((Term::atom(what), value?)))
            .collect(),
    )
}
