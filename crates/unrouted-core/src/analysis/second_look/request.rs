//! Encodes suspects as the request that `second_look.erl` takes.
//!
//! A *suspect* is something that seemed wrong in the first read. Each node *samples* it: reads it
//! again several times. A *link* is one key and one destination of an exchange, and its *witness*
//! is an example message that it matches. A *branch* is one prefix of a key in a topic trie. The
//! comments below show the Erlang term that each function builds.

use super::link_state::LinkState;
use super::suspect::{BranchSuspect, LinkSuspect, Sampling, Suspect, SuspectKind, Suspicion};
use crate::model::cluster_state::{Disagreement, SharedKind};
use crate::model::node::{MetadataStore, Role};
use crate::model::snapshot::Snapshot;
use crate::model::topology::DestinationKind;
use crate::model::value::Table;
use crate::read::term::Term;
use crate::routing::route::topic;

/// A map from each node's name to its questions.
pub(super) fn request<'a>(snapshot: &'a Snapshot, suspects: &'a [Suspect]) -> Term<'a> {
    let mut by_node = Vec::new();
    for (position, node) in snapshot.nodes.iter().enumerate() {
        let questions = questions_for(position, snapshot, suspects);
        if !questions.is_empty() {
            by_node.push((Term::Atom((&*node.name).into()), Term::List(questions)));
        }
    }
    Term::Map(by_node)
}

/// The questions for the node at this position, each as `{Number, MayStopEarly, Question}`. The
/// node repeats the number in its answer.
fn questions_for<'a>(node: usize, snapshot: &Snapshot, suspects: &'a [Suspect]) -> Vec<Term<'a>> {
    let mut questions = Vec::new();
    for (number, suspect) in suspects.iter().enumerate() {
        let question = match &suspect.kind {
            SuspectKind::Link(link) => about_link(snapshot, link, node),
            SuspectKind::Branch(branch) if branch.nodes.contains(&node) => about_branch(branch),
            SuspectKind::Branch(_) => continue,
            SuspectKind::Disagreement(disagreement) => about_disagreement(disagreement),
        };
        let number = Term::Integer(number as i128);
        let may_stop_early = Term::flag(suspect.sampling == Sampling::Quick);
        questions.push(Term::tuple([number, may_stop_early, question]));
    }
    questions
}

/// `{branch, Source, Path, Words}`
fn about_branch(branch: &BranchSuspect) -> Term<'_> {
    let words = branch.path.split(|byte| *byte == b'.');
    Term::tuple([
        Term::atom("branch"),
        Term::resource(&branch.vhost, DestinationKind::Exchange, &branch.exchange),
        Term::binary(&branch.path),
        Term::List(words.map(Term::binary).collect()),
    ])
}

/// `peers`, or `{object, Kind, VHost, Name}`
fn about_disagreement(disagreement: &Disagreement) -> Term<'_> {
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

/// `{link, {Source, Key, Destination}, Words, Witness, Seen}`
fn about_link<'a>(snapshot: &Snapshot, link: &'a LinkSuspect, node: usize) -> Term<'a> {
    let source = Term::resource(&link.vhost, DestinationKind::Exchange, &link.exchange);
    let destination = Term::resource(&link.vhost, link.destination.kind, &link.destination.name);
    let witness = match &link.witness {
        Some(witness) => Term::tuple([Term::binary(&witness.key), Term::table(&witness.headers)]),
        None => Term::atom("none"),
    };
    Term::tuple([
        Term::atom("link"),
        Term::tuple([source, Term::binary(&link.key), destination]),
        Term::List(topic::words(&link.key).map(Term::binary).collect()),
        witness,
        seen_in_first_read(snapshot, link, node),
    ])
}

/// A map from each thing that the node should sample to what the first read saw there. For a
/// table, that is the number of the link's rows.
fn seen_in_first_read(snapshot: &Snapshot, link: &LinkSuspect, node: usize) -> Term<'static> {
    let state = LinkState::in_first_read(snapshot, link, node);
    let row_count = |rows: Vec<Table>| Term::Integer(rows.len() as i128);
    let durability = |is_durable: Option<bool>| is_durable.map_or(Term::atom("none"), Term::flag);

    let mut seen = Vec::new();
    let mut add = |name: &'static str, value| seen.push((Term::atom(name), value));
    if let Some(rows) = state.listing {
        add(listing_name(link, node), row_count(rows));
    }
    if let Some(rows) = state.stored {
        let is_khepri = snapshot.nodes[node].layout.store == Some(MetadataStore::Khepri);
        let name = if is_khepri { "in_store" } else { "stored" };
        add(name, row_count(rows));
    }
    if let Some(rows) = state.routing {
        add(routing_table_name(link, node), row_count(rows));
    }
    if let Some(reaches) = state.router_reaches {
        add("router", Term::flag(reaches));
    }
    add(
        "type",
        Term::Binary(state.ends.exchange_type.to_vec().into()),
    );
    add("source_durable", durability(state.ends.source_durable));
    add(
        "destination_durable",
        durability(state.ends.destination_durable),
    );
    Term::Map(seen)
}

fn listing_name(link: &LinkSuspect, node: usize) -> &'static str {
    // A hash ring holds destinations without keys. So a binding with any key would explain a row
    // that seems left over in it.
    let is_left_over = link
        .bindings
        .values()
        .any(|suspicion| *suspicion == Suspicion::RowLeftOver);
    if is_left_over && link.routing_tables[node] == Some(Role::Ring) {
        "listing_of_any_key"
    } else {
        "listing"
    }
}

fn routing_table_name(link: &LinkSuspect, node: usize) -> &'static str {
    match link.routing_tables[node] {
        Some(Role::Index) => "index",
        Some(Role::BySource) => "by_source",
        Some(Role::Ring) => "ring",
        // Only `Role::Trie` gets here. The caller does not ask for the name of a routing table that
        // was not read, or that is the listing.
        _ => "trie",
    }
}
