//! Long chains and wide exchanges, where the analyses take shortcuts that small ones never need.
//!
//! Topologies are in the short form of `crate::topology`.

use serde_json::{Value, json};

use crate::support::{items, set, text, unrouted};
use crate::topology::{definitions, on_topology};

const LENGTH: usize = 100;

/// Exchanges in a row, each with a queue for its own key.
fn chain() -> Vec<Value> {
    let mut entries = Vec::new();
    for number in 0..LENGTH {
        let exchange = format!("x{number}");
        entries.push(json!(["x", exchange, "topic"]));
        if number > 0 {
            entries.push(json!(["e", format!("x{}", number - 1), exchange, "a.#"]));
        }
        entries.push(json!([
            "b",
            exchange,
            format!("q{number}"),
            format!("a.b{number}")
        ]));
    }
    entries
}

#[test]
fn a_queue_at_the_far_end_of_a_chain_decides_whether_its_hops_leak() {
    let mut topology = chain();
    let check = |topology: &[Value]| on_topology(&json!(topology), "check --all").json();
    assert_eq!(check(&topology).findings("leaky-hop").len(), LENGTH - 1);
    topology.push(json!(["b", "x99", "rest", "#"]));
    assert!(check(&topology).findings("leaky-hop").is_empty());
}

#[test]
fn an_ignored_search_does_not_run_and_the_report_says_so() {
    let ran = on_topology(&json!(chain()), "check --all --ignore leaky-hop").json();
    assert_eq!(ran.value()["counts"]["ignored"], 0);
    ran.says(&["rule leaky-hop did not run, because it is ignored"])
        .never_says("impassable-hop");
}

#[test]
fn a_contract_names_a_queue_at_the_far_end_of_a_chain() {
    let mut topology = chain();
    topology.push(json!(["b", "x99", "far", "*.b0"]));
    on_topology(&json!(topology), "contracts")
        .run()
        .says(&[r#"reaches = ["far", "q0"]"#]);
}

#[test]
fn a_removed_binding_matters_only_as_far_up_a_chain_as_its_key_passes() {
    let mut topology = chain();
    let hop = json!(["e", "x39", "x40", "a.#"]);
    *topology.iter_mut().find(|it| **it == hop).unwrap() = json!(["e", "x39", "x40", "z.#"]);
    let before = definitions(&json!(topology)).to_string();
    *topology.last_mut().unwrap() = json!(["q", "q99"]);
    let after = definitions(&json!(topology)).to_string();
    let diff = unrouted("diff")
        .file("before.json", before)
        .file("after.json", after);
    let answer = diff.json().value();
    let exchanges = items(&answer["effects"])
        .iter()
        .map(|effect| text(&effect["exchange"]));
    assert_eq!(
        set(exchanges),
        set((40..LENGTH).map(|number| format!("x{number}")))
    );
}

#[test]
fn a_misspelt_name_or_header_is_found_among_many() {
    let mut topology = vec![json!(["q", "q"])];
    for number in 0..1000 {
        let name = format!("shop.{number}.events");
        topology.push(json!(["x", name, "fanout"]));
        topology.push(json!(["b", "amq.match", "q", "", {"tenant": format!("{number}-north")}]));
    }
    let explain = |question: &str| on_topology(&json!(topology), &format!("explain {question}"));
    explain("--exchange hsop.777.events --routing-key k")
        .run()
        .says(&[r#""shop.777.events" has a similar"#]);
    explain("--exchange amq.match --routing-key k --header tenant=777-nroth")
        .run()
        .says(&[r#"needs the string "777-north""#]);
}

#[test]
fn a_long_batch_is_answered_in_order_whatever_stands_between_its_plain_lines() {
    let topology: Vec<Value> = (0..7)
        .map(|it| json!(["b", "amq.direct", format!("q{it}"), format!("k{it}")]))
        .collect();
    let mut batch = String::new();
    let mut expected = Vec::new();
    for number in 0..30_000 {
        let key = if number % 997 == 0 { 7 } else { number % 7 };
        batch += &json!({"exchange": "amq.direct", "routing_key": format!("k{key}")}).to_string();
        batch += if number % 1009 == 0 { "\r\n\n" } else { "\n" };
        expected.push(if key == 7 {
            json!([])
        } else {
            json!([format!("q{key}")])
        });
    }
    let last_line = batch.lines().count() + 1;
    let explain = on_topology(&json!(topology), "explain --batch").file("batch", batch + "{\n");
    let mut answers = explain.json().lines();
    assert_eq!(answers.pop().unwrap()["line"], last_line);
    assert!(answers.iter().map(|answer| &answer["queues"]).eq(&expected));
}
