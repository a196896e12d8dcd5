use super::{Evidence, GapKind, Scope};
use crate::analysis::check::check;
use crate::analysis::explain::{Explainer, Question};
use crate::analysis::live::fake_cluster::{FakeNode, read};
use crate::model::name::Name;
use crate::model::value::Table;
use crate::routing::route::{Message, Outcome};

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
    assert!(
        snapshot
            .coverage()
            .is_known(Scope::topology().in_vhost(b"other")),
        "it is known not to exist"
    );
    snapshot.keep_only(&"/".into()).unwrap();
    assert!(
        !snapshot
            .coverage()
            .is_known(Scope::topology().in_vhost(b"other"))
    );
    assert!(snapshot.coverage().is_known(Scope::everything()));
}

#[test]
fn a_listing_that_could_not_be_read_is_not_an_empty_one() {
    let mut node = FakeNode::mnesia(&[BINDING], &[BINDING]);
    node.tables[0].1 = vec!["{route_of_a_later_release}".into()];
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
    assert_eq!(explanation.outcome, Outcome::Unknown);
    assert_eq!(check(&snapshot, &[]).findings, []);

    snapshot.forget_routing_tables();
    assert_eq!(
        check(&snapshot, &[])
            .gaps
            .iter()
            .map(|gap| gap.kind)
            .collect::<Vec<_>>(),
        [GapKind::UnreadVhost]
    );
}

#[test]
fn a_dead_binding_has_been_looked_for_only_where_its_nodes_tables_were_read() {
    let damaged = FakeNode {
        name: "b",
        ..FakeNode::mnesia(&[BINDING], &[])
    };
    let healthy = FakeNode::mnesia(&[BINDING], &[BINDING]);
    let dead = check(&read(&[healthy.clone(), damaged], &[]), &[])
        .findings
        .remove(0);
    assert_eq!(
        (dead.rule, &dead.nodes),
        ("dead-binding", &vec![Name::from("b")])
    );
    let has_looked =
        |snapshot| check(&snapshot, &[]).has_looked_for(&snapshot, &dead.identity(), &dead.nodes);

    let mut whole = read(
        &[
            healthy.clone(),
            FakeNode {
                name: "b",
                ..healthy.clone()
            },
        ],
        &[],
    );
    assert!(has_looked(whole.clone()));
    assert!(!has_looked(read(&[healthy], &["b"])));
    whole.forget_routing_tables();
    assert!(!has_looked(whole));
}
