//! What `graph` draws, and where.

use serde_json::{Value, json};

use crate::support::{data, set, text, unrouted};
use crate::topology::on;

fn shop() -> Value {
    json!([
        ["x", "orders", "topic", {"alternate-exchange": "strays"}], ["x", "strays", "fanout"], ["x", "sort", "headers"],
        ["q", "work", {"x-dead-letter-exchange": "orders"}],
        ["e", "orders", "sort", "a.#"], ["b", "orders", "work", "a.*"], ["b", "orders", "work", "b.*"], ["b", "sort", "work", "ignored", {"k": 1}],
        ["b", "strays", "lost", "ignored"], ["b", "amq.topic", "mqtt", "m"], ["e", "amq.direct", "strays", "k"],
        ["x", "federation: orders -> far", "x-federation-upstream"],
    ])
}

fn columns(graph: &Value) -> std::collections::BTreeSet<String> {
    set(graph["vertices"]
        .as_array()
        .unwrap()
        .iter()
        .map(|vertex| format!("{} {}", text(&vertex["name"]), vertex["column"])))
}

#[test]
fn each_vertex_stands_one_column_right_of_its_furthest_predecessor() {
    let graph = on(&shop(), "graph").json().exits(0).value();
    assert_eq!(
        columns(&graph),
        set([
            "orders 0",
            "sort 1",
            "strays 1",
            "work 2",
            "lost 2",
            "amq.topic 0",
            "mqtt 1"
        ])
    );
    let edge = |edge: &Value| {
        format!(
            "{} [{}]{}",
            text(&edge["kind"]),
            text(&edge["label"]),
            if edge["backward"] == true {
                " back"
            } else {
                ""
            }
        )
    };
    let expected = [
        "binding [a.#]",
        "binding [a.*]",
        "binding [b.*]",
        "binding [headers]",
        "binding []",
        "binding [m]",
        "alternate [alternate]",
        "dead-letter [dead letters] back",
    ];
    assert_eq!(
        set(graph["edges"].as_array().unwrap().iter().map(edge)),
        set(expected)
    );
    assert_eq!(
        on(&shop(), "graph").run().stdout.matches("<path ").count(),
        expected.len()
    );
}

#[test]
fn options_choose_what_is_drawn() {
    assert_eq!(
        columns(&on(&shop(), "graph --through strays").json().value()),
        set(["strays 0", "lost 1"])
    );
    assert!(columns(&on(&shop(), "graph --include-default").json().value()).contains(" 0"));
    on(&shop(), "graph --include-built-in")
        .run()
        .says(&["amq.direct", "federation: orders -&gt; far"]);
    on(&shop(), "graph --through nowhere")
        .run()
        .exits(2)
        .says(&["no exchange or queue \"nowhere\""]);
}

#[test]
fn vhosts_are_never_combined() {
    let two = |first| {
        json!({"queues": [{"name": "here", "vhost": first}, {"name": "there", "vhost": "b"}]})
            .to_string()
    };
    unrouted("graph --from -")
        .stdin(two("a"))
        .run()
        .exits(2)
        .says(&["one vhost", "\"a\" and \"b\""]);
    assert!(
        !unrouted("graph --from -")
            .stdin(two("/"))
            .run()
            .exits(0)
            .says(&["never combined"])
            .stdout
            .contains("there")
    );
}

#[test]
fn dead_bindings_are_marked_in_every_format() {
    for format in ["svg", "dot", "mermaid"] {
        let marks = |state| {
            unrouted("graph --vhost lab --format")
                .args([format])
                .from([data(&format!("dumps/4.2.5-khepri/{state}"))])
                .run()
                .exits(0)
                .stdout
                .matches("(dead)")
                .count()
        };
        assert_eq!((marks("damaged"), marks("healthy")), (4, 0), "{format}");
    }
}

#[test]
fn names_stay_text() {
    let name = "\"]; <script>&`x`\u{1}";
    let topology = json!([
        ["x", name, "topic"],
        ["b", name, name, name],
        ["e", name, name, "self"]
    ]);
    let drawn = |format| {
        on(&topology, "graph --format")
            .args([format])
            .run()
            .exits(0)
    };
    assert!(
        !drawn("svg")
            .says(&["\\&quot;]; &lt;script&gt;&amp;`x`\\u{1}"])
            .stdout
            .contains("<script")
    );
    drawn("dot").says(&[r#"label="\\\"]; <script>&amp;`x`\\u{1}""#]);
    drawn("mermaid").says(&["|\"#92;#34;]#59; #60;script#62;#38;#96;x#96;#92;u{1}\"|"]);
}
