//! Tests of what a snapshot is said to know, on clusters that could be read only in part.
//!
//! `FakeNode::mnesia` is given the bindings that the node lists, and then those that it routes
//! with. `read` is given the nodes that answer, and then the names of those that are down.

use super::{Evidence, GapKind, Scope};
use crate::analysis::check::check;
use crate::analysis::explain::{Explainer, Question};
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::value::Table;
use crate::read::live::fake_cluster::{FakeNode, read};
use crate::routing::route::{Message, Outcome};

/// Key, queue and arguments.
const BINDING: (&str, &str, &str) = ("k", "q", "[]");

#[test]
fn a_node_that_is_down_leaves_the_topology_and_the_other_nodes_known() {
    let snapshot = read(&[FakeNode::mnesia(&[BINDING], &[BINDING])], &["b"]);
    let coverage = snapshot.coverage();
    let tables = Scope::of(Evidence::RoutingTables).in_vhost(b"/");
    assert!(coverage.is_known(Scope::topology().in_vhost(b"/")));
    assert!(coverage.is_known(tables.on_node(b"a")));
    assert!(!coverage.is_known(tables.on_node(b"b")));
    assert!(!coverage.is_known(tables));
    assert!(!coverage.is_known(Scope::everything()));
}

#[test]
fn a_snapshot_of_one_vhost_knows_nothing_of_the_others() {
    let mut snapshot = read(&[FakeNode::mnesia(&[], &[])], &[]);
    // All vhosts were read, and there is none called `other`.
    let other_vhost = Scope::topology().in_vhost(b"other");
    assert!(
        snapshot.coverage().is_known(other_vhost),
        "it is known not to exist"
    );

    snapshot.keep_only(&"/".into()).unwrap();
    assert!(!snapshot.coverage().is_known(other_vhost));
    // "Everything" means all that was asked for, which is now only the vhost `/`.
    assert!(snapshot.coverage().is_known(Scope::everything()));
}

#[test]
fn a_listing_that_could_not_be_read_is_not_an_empty_one() {
    let mut node = FakeNode::mnesia(&[BINDING], &[BINDING]);
    // The first table is the listing, `rabbit_route`. A row of an unknown shape makes it
    // unreadable.
    let (_, listed_rows) = &mut node.tables[0];
    *listed_rows = vec!["{route_of_a_later_release}".into()];
    let mut snapshot = read(&[node], &[]);
    let message = Message {
        exchange: b"jobs",
        routing_key: b"k",
        headers: &Table::default(),
    };
    let explanation = Explainer::new(&snapshot).explain(&Question {
        vhost: b"/",
        message,
        intended: None,
    });
    // If the listing were taken as empty, the binding in the routing table would look stale.
    assert_eq!(explanation.outcome, Outcome::Unknown);
    assert_eq!(check(&snapshot, &[]).findings, []);

    // This removes the gap about the unreadable table. The gap about the vhost's bindings must
    // stay.
    snapshot.forget_routing_tables();
    let gaps = check(&snapshot, &[]).gaps;
    let kinds: Vec<GapKind> = gaps.iter().map(|gap| gap.kind).collect();
    assert_eq!(kinds, [GapKind::UnreadVhost]);
}

#[test]
fn a_dead_binding_has_been_looked_for_only_where_its_nodes_tables_were_read() {
    let healthy_a = FakeNode::mnesia(&[BINDING], &[BINDING]);
    let healthy_b = FakeNode {
        name: "b",
        ..healthy_a.clone()
    };
    // This node lists the binding but does not route with it, so the binding is dead there.
    let damaged_b = FakeNode {
        name: "b",
        ..FakeNode::mnesia(&[BINDING], &[])
    };
    let damaged = read(&[healthy_a.clone(), damaged_b], &[]);
    let dead = check(&damaged, &[]).findings.remove(0);
    assert_eq!(dead.rule, "dead-binding");
    assert_eq!(dead.nodes, [Name::from("b")]);
    // Whether a check of `snapshot` would have found that dead binding on `b`, if it were still
    // there.
    let has_looked = |snapshot: &Snapshot| {
        check(snapshot, &[]).has_looked_for(snapshot, &dead.identity(), &dead.nodes)
    };

    let b_is_down = read(std::slice::from_ref(&healthy_a), &["b"]);
    assert!(!has_looked(&b_is_down));

    let mut complete = read(&[healthy_a, healthy_b], &[]);
    assert!(has_looked(&complete));
    complete.forget_routing_tables();
    assert!(!has_looked(&complete));
}
