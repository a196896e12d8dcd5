//! What `graph` draws, and where.
//!
//! A vertex is an exchange or a queue. An edge is a binding, or leads to an alternate or
//! dead-letter exchange.
//!
//! Topologies are in the short form of `crate::topology`: each entry declares an exchange ("x"), a
//! queue ("q"), a binding to a queue ("b") or to an exchange ("e"), or a policy ("p").

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{data, set, text, unrouted};
use crate::topology::on_topology;

fn shop() -> Value {
    json!([
        ["x", "orders", "topic", {"alternate-exchange": "strays"}],
        ["x", "strays", "fanout"],
        ["x", "sort", "headers"],
        ["q", "work", {"x-dead-letter-exchange": "orders"}],
        ["e", "orders", "sort", "a.#"],
        ["b", "orders", "work", "a.*"],
        ["b", "orders", "work", "b.*"],
        ["b", "sort", "work", "ignored", {"k": 1}],
        ["b", "strays", "lost", "ignored"],
        ["b", "amq.topic", "mqtt", "m"],
        ["e", "amq.direct", "strays", "k"],
        ["x", "federation: orders -> far", "x-federation-upstream"],
    ])
}

/// Each vertex as `name column`.
fn columns(graph: &Value) -> BTreeSet<String> {
    let describe = |vertex: &Value| format!("{} {}", text(&vertex["name"]), vertex["column"]);
    set(graph["vertices"].as_array().unwrap().iter().map(describe))
}

/// Each edge as `kind [label]`, followed by `back` if it runs backward.
fn edges(graph: &Value) -> BTreeSet<String> {
    let mut descriptions = BTreeSet::new();
    for edge in graph["edges"].as_array().unwrap() {
        let mut description = format!("{} [{}]", text(&edge["kind"]), text(&edge["label"]));
        if edge["backward"] == true {
            description += " back";
        }
        descriptions.insert(description);
    }
    descriptions
}

#[test]
fn each_vertex_stands_one_column_right_of_its_furthest_predecessor() {
    let graph = on_topology(&shop(), "graph").json().exits(0).value();
    assert_eq!(
        columns(&graph),
        set([
            "orders 0",
            "sort 1",
            "strays 1",
            "work 2",
            "lost 2",
            "amq.direct 0",
            "amq.topic 0",
            "mqtt 1"
        ])
    );
}

#[test]
fn each_binding_alternate_and_dead_letter_exchange_is_one_edge() {
    let expected = [
        "binding [a.#]",
        "binding [a.*]",
        "binding [b.*]",
        "binding [headers]",
        "binding []",
        "binding [k]",
        "binding [m]",
        "alternate [alternate]",
        "dead-letter [dead letters] back",
    ];
    let graph = on_topology(&shop(), "graph").json().exits(0).value();
    assert_eq!(edges(&graph), set(expected));
    let svg = on_topology(&shop(), "graph").run().stdout;
    assert_eq!(svg.matches("<path ").count(), expected.len());
}

#[test]
fn options_choose_what_is_drawn() {
    let from_strays = on_topology(&shop(), "graph --through strays")
        .json()
        .value();
    assert_eq!(columns(&from_strays), set(["strays 0", "lost 1"]));

    // The default exchange has the empty name.
    let with_default = on_topology(&shop(), "graph --include-default")
        .json()
        .value();
    assert!(columns(&with_default).contains(" 0"));

    on_topology(&shop(), "graph --include-built-in")
        .run()
        .says(&["amq.fanout", "federation: orders -&gt; far"]);
    on_topology(&shop(), "graph --through nowhere")
        .run()
        .exits(2)
        .says(&["no exchange or queue \"nowhere\""]);
}

#[test]
fn a_route_into_a_built_in_exchange_is_drawn_even_if_it_ends_there() {
    let topology = json!([["x", "orders", "topic"], ["e", "orders", "amq.topic", "#"]]);
    let graph = on_topology(&topology, "graph").json().exits(0).value();
    assert_eq!(columns(&graph), set(["orders 0", "amq.topic 1"]));
}

#[test]
fn vhosts_are_never_combined() {
    // With several vhosts and none chosen, `graph` draws `/` if it exists, and otherwise fails.
    let two_vhosts = |first| {
        json!({"queues": [{"name": "here", "vhost": first}, {"name": "there", "vhost": "b"}]})
            .to_string()
    };
    unrouted("graph --from -")
        .stdin(two_vhosts("a"))
        .run()
        .exits(2)
        .says(&["one vhost", "\"a\" and \"b\""]);
    let drawn = unrouted("graph --from -")
        .stdin(two_vhosts("/"))
        .run()
        .exits(0)
        .says(&["shows only vhost \"/\""]);
    assert!(!drawn.stdout.contains("there"));
}

#[test]
fn dead_bindings_are_marked_in_every_format() {
    for format in ["svg", "dot", "mermaid"] {
        let count_marks = |state| {
            let drawn = unrouted("graph --vhost lab --format")
                .args([format])
                .from([data(&format!("dumps/4.2.5-khepri/{state}"))])
                .run()
                .exits(0);
            drawn.stdout.matches("(dead)").count()
        };
        // The damaged sample has four dead bindings.
        assert_eq!(count_marks("damaged"), 4, "{format}");
        assert_eq!(count_marks("healthy"), 0, "{format}");
    }
}

#[test]
fn special_characters_in_names_are_escaped_in_every_format() {
    let name = "\"]; <script>&`x`\u{1}";
    let topology = json!([
        ["x", name, "topic"],
        ["b", name, name, name],
        ["e", name, name, "self"]
    ]);
    let draw = |format| {
        on_topology(&topology, "graph --format")
            .args([format])
            .run()
            .exits(0)
    };
    let svg = draw("svg").says(&["\\&quot;]; &lt;script&gt;&amp;`x`\\u{1}"]);
    assert!(!svg.stdout.contains("<script"));
    draw("dot").says(&[r#"label="\\\"]; <script>&amp;`x`\\u{1}""#]);
    draw("mermaid").says(&["|\"#92;#34;]#59; #60;script#62;#38;#96;x#96;#92;u{1}\"|"]);
}
