//! Route contracts: when they hold, when they are broken, and when they cannot be decided.
//!
//! A contract states which routing keys must, or must not, reach which queues. `shop` in `mod.rs`
//! is the topology that most tests use.
//!
//! Topologies are in the short form of `crate::topology`: each entry declares an exchange ("x"), a
//! queue ("q"), a binding to a queue ("b") or to an exchange ("e"), or a policy ("p").

use serde_json::{Value, json};

use super::{check_against, contract, shop};
use crate::support::{Ran, data, read, set, text, texts, unrouted};

fn check_file(topology: &Value, contracts: &str) -> Ran {
    check_against(topology, "routes.toml", contracts, "")
}

fn check_shop(fields: &str) -> Ran {
    check_file(&shop(), &contract(fields))
}

#[test]
fn a_contract_that_holds_passes() {
    check_shop("keys = 'order.*'\nreaches = ['billing']\nnever = ['audit']\nonly = true").exits(0);
}

#[test]
fn a_wildcard_in_a_literal_key_is_a_plain_word() {
    check_shop("key = 'order.#'\nreaches = ['billing']").exits(0);
}

#[test]
fn a_broken_contract_gives_the_shortest_key_its_trace_and_the_line() {
    let ran = check_shop("keys = 'order.*.#'\nreaches = ['billing']").exits(1);
    let finding = &ran.findings("broken-route")[0];
    assert_eq!(finding["witness_key"], "order.x.x");
    assert_eq!(finding["destination"], "billing");
    // `contract` starts its `[[route]]` on line 3.
    assert_eq!(finding["line"], 3);
    let first_hop = texts(&finding["trace"])[0];
    assert!(
        first_hop.contains("alternate exchange \"strays\""),
        "{finding}"
    );
}

#[test]
fn each_queue_that_breaks_only_gets_a_finding() {
    let ran = check_shop("keys = '#'\nonly = ['billing']").exits(1);
    let findings = ran.findings("broken-route");
    let queues = set(findings.iter().map(|finding| text(&finding["destination"])));
    assert_eq!(queues, set(["audit", "lost"]));
}

#[test]
fn a_contract_that_only_the_routing_tables_break_names_the_nodes() {
    let incident = || [data("dumps/natural-3.13.7")];
    let contracts = unrouted("contracts").from(incident()).run().exits(0).stdout;
    let check = |line| {
        unrouted(line)
            .file("routes.toml", &contracts)
            .from(incident())
    };

    let ran = check("check --expect").json().exits(1);
    let broken = ran.findings("broken-route");
    assert_eq!(broken.len(), 1);
    assert_eq!(broken[0]["destination"], "q0000");
    assert_eq!(texts(&broken[0]["nodes"]).len(), 3);
    assert_eq!(ran.findings("dead-binding")[0]["lost_keys"], "all");

    // The listed bindings keep the contract, so it holds if the routing tables are left out.
    check("check --declared-only --expect").run().exits(0);
}

#[test]
fn a_contract_whose_keys_pass_an_unpredictable_exchange_never_passes() {
    for kind in ["x-jms-topic", "x-consistent-hash"] {
        let topology = json!([
            ["x", "orders", "topic"],
            ["x", "odd", kind],
            ["e", "orders", "odd", "odd.#"],
            ["b", "odd", "a", "1"],
            ["b", "odd", "b", "1"],
            ["b", "orders", "a", "plain"]
        ]);
        for promise in ["reaches = ['a']", "never = ['a']", "only = ['b']"] {
            check_file(&topology, &contract(&format!("keys = 'odd.#'\n{promise}")))
                .exits(3)
                .says(&["not decided", "odd"]);
        }
        let elsewhere = contract("keys = 'plain'\nreaches = ['a']\nonly = true");
        check_file(&topology, &elsewhere).exits(0);
    }
}

#[test]
fn never_does_not_pass_for_an_exchange_that_nobody_can_publish_to() {
    // The first exchange is misspelt, and the second is internal.
    for exchange in ["ordres", "amq.rabbitmq.trace"] {
        let file = format!("[[route]]\nexchange = '{exchange}'\nkeys = '#'\nnever = ['audit']");
        check_file(&shop(), &file)
            .exits(3)
            .says(&["there is no exchange"]);
    }
}

#[test]
fn a_queue_in_never_that_does_not_exist_gets_a_note() {
    check_shop("keys = '#'\nnever = ['biling']")
        .exits(0)
        .says(&["Check the spelling"]);
}

#[test]
fn a_contract_file_that_could_promise_less_than_meant_is_refused() {
    let cases = [
        (
            contract("keys = '#'\nreach = ['billing']"),
            "line 6: unknown field `reach`",
        ),
        (contract("keys = '#'"), "promises nothing"),
        (contract("reaches = ['billing']"), "either `keys`"),
        (
            contract("keys = '#'\nreaches = ['a']\nnever = ['a']"),
            "in both",
        ),
        (contract("keys = #\nreaches = ['a']"), "line 5"),
        ("# nothing yet\n".into(), "no [[route]]"),
        ("format = 2\n[[way]]\n".into(), "format 2"),
    ];
    for (content, error) in cases {
        check_file(&shop(), &content).exits(2).says(&[error]);
    }
}

#[test]
fn a_contract_file_of_format_1_is_read() {
    check_file(&shop(), &read("format-1/routes.toml"))
        .exits(0)
        .says(&["\"contracts\": 3"]);
}
