//! `graph` draws each link from what it takes to where it publishes.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{federated_stock, on_export, shovel, tills, upstream_with_link_objects};
use crate::support::{items, set, text};

/// Each link as `from -kind [label]-> to`. An end in another place has that place in brackets.
fn links(export: &Value, options: &str) -> BTreeSet<String> {
    let graph = on_export(export, &format!("graph {options}")).json();
    let graph = graph.exits(0).value();
    let describe = |position: &Value| {
        let vertex = &graph["vertices"][usize::try_from(position.as_u64().unwrap()).unwrap()];
        match vertex["elsewhere"].as_str() {
            Some(place) => format!("{} ({place})", text(&vertex["name"])),
            None => text(&vertex["name"]).to_owned(),
        }
    };
    let edges = items(&graph["edges"]).iter();
    set(edges.filter(|edge| edge["kind"] != "binding").map(|edge| {
        let from = describe(&edge["from"]);
        let to = describe(&edge["to"]);
        format!(
            "{from} -{} [{}]-> {to}",
            text(&edge["kind"]),
            text(&edge["label"])
        )
    }))
}

#[test]
fn a_shovel_is_drawn_with_the_key_that_it_sets() {
    let export = tills(&[shovel(&json!({"dest-exchange-key": "receipt.all"}))]);
    assert_eq!(
        links(&export, "--vhost /"),
        set(["outbox -shovel [shovel to-hq as receipt.all]-> hq"])
    );
    assert!(links(&tills(&[]), "--vhost /").is_empty());
}

#[test]
fn through_goes_on_behind_a_link() {
    let command = "graph --vhost / --through tills --format dot";
    let linked = on_export(&tills(&[shovel(&json!({}))]), command).run();
    linked.exits(0).says(&["fraud"]);
    let unlinked = on_export(&tills(&[]), command).run();
    unlinked.exits(0).never_says("fraud");
}

#[test]
fn an_end_on_another_broker_is_named_without_its_credentials() {
    let uri = "amqp://robot:hunter2@mq.example.com/eu";
    let export = tills(&[shovel(&json!({"dest-uri": uri}))]);
    assert_eq!(
        links(&export, "--vhost /"),
        set([r#"outbox -shovel [shovel to-hq]-> hq (vhost "eu" at mq.example.com:5672)"#])
    );
    for format in ["svg", "dot", "mermaid"] {
        let drawn = on_export(&export, &format!("graph --vhost / --format {format}")).run();
        drawn
            .says(&["mq.example.com"])
            .never_says("hunter2")
            .never_says("robot");
    }
}

#[test]
fn federation_is_drawn_from_upstream_to_downstream_in_both_vhosts() {
    let export = federated_stock("amqp:///%2F", "count.*");
    assert_eq!(
        links(&export, "--vhost /"),
        set([r#"stock -federation [federation depot]-> stock (vhost "office")"#])
    );
    assert_eq!(
        links(&export, "--vhost office"),
        set([r#"stock (vhost "/") -federation [federation depot]-> stock"#])
    );
}

#[test]
fn an_upstream_shows_a_downstream_that_it_knows_only_by_its_queue() {
    assert_eq!(
        links(&upstream_with_link_objects("A", "count.*"), "--vhost /"),
        set([
            "stock -federation [federation]-> federation: stock -> far (a downstream that was \
              not read)"
        ])
    );
}
