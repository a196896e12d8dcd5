//! A contract holds or breaks by where links take its keys.

use serde_json::{Value, json};

use super::{federated_stock, on_export, shovel, tills, upstream_with_link_objects};
use crate::support::{Ran, texts};

/// Checks one contract for an exchange of vhost `/`.
fn check(export: &Value, exchange: &str, fields: &str) -> Ran {
    let contract = format!("[[route]]\nvhost = '/'\nexchange = '{exchange}'\n{fields}\n");
    check_file(export, &contract)
}

fn check_file(export: &Value, contracts: &str) -> Ran {
    on_export(export, "check --expect")
        .file("routes.toml", contracts)
        .json()
}

fn check_tills(fields: &str) -> Ran {
    check(&tills(&[shovel(&json!({}))]), "tills", fields)
}

#[test]
fn a_queue_behind_a_shovel_is_reached_only_while_the_shovel_is_there() {
    let promise = "keys = 'receipt.*'\nreaches = ['outbox', 'receipts']";
    check_tills(promise).exits(0);
    check(&tills(&[]), "tills", promise).exits(1);
}

#[test]
fn a_key_that_is_dropped_behind_a_shovel_breaks_the_contract() {
    let ran = check_tills("keys = 'receipt.*.#'\nreaches = ['receipts']").exits(1);
    let finding = &ran.findings("broken-route")[0];
    assert_eq!(finding["witness_key"], "receipt.x.x");
    assert!(
        texts(&finding["trace"]).concat().contains("to-hq"),
        "{finding}"
    );
}

#[test]
fn never_and_only_see_the_queues_behind_a_shovel() {
    check_tills("key = 'receipt.paid'\nnever = ['fraud']\nonly = ['outbox', 'receipts']").exits(0);
    for promise in ["never = ['fraud']", "only = ['outbox', 'receipts']"] {
        let ran = check_tills(&format!("keys = 'receipt.#'\n{promise}")).exits(1);
        let findings = ran.findings("broken-route");
        assert_eq!(findings.len(), 1);
        assert_eq!(findings[0]["destination"], "fraud");
        assert_eq!(findings[0]["witness_key"], "receipt.void");
    }
}

#[test]
fn a_key_that_the_shovel_sets_counts_in_place_of_the_published_one() {
    let export = tills(&[shovel(&json!({"dest-exchange-key": "receipt.all"}))]);
    let promise = "keys = 'receipt.#'\nreaches = ['receipts']\nnever = ['fraud']";
    check(&export, "tills", promise).exits(0);
}

#[test]
fn a_queue_that_may_be_on_another_broker_is_not_decided() {
    let export = tills(&[shovel(&json!({"dest-uri": "amqp://mq.example.com"}))]);
    check(&export, "tills", "keys = 'receipt.*'\nreaches = ['far']").exits(3);
    check(
        &export,
        "tills",
        "keys = 'receipt.*'\nreaches = ['receipts']",
    )
    .exits(1);
}

#[test]
fn queue_vhost_follows_federation_into_another_vhost() {
    let export = federated_stock("amqp:///%2F", "count.*");
    let promise = |keys: &str, vhost: &str| {
        let fields = format!("keys = '{keys}'\nqueue_vhost = '{vhost}'\nreaches = ['counts']");
        check(&export, "stock", &fields)
    };
    promise("count.*", "office").exits(0);
    let broken = promise("count.#", "office").exits(1);
    assert_eq!(broken.findings("broken-route")[0]["witness_key"], "count");
    promise("count.*", "ofice")
        .exits(3)
        .says(&["holds no vhost"]);
}

#[test]
fn the_queue_of_a_federation_link_does_not_break_only() {
    let mut export = upstream_with_link_objects("A", "count.*");
    let internal_exchange = json!({
        "vhost": "/",
        "name": "federation: stock -> far A",
        "type": "x-federation-upstream",
        "durable": true,
        "internal": true,
    });
    export["exchanges"]
        .as_array_mut()
        .unwrap()
        .push(internal_exchange);
    check(
        &export,
        "stock",
        "keys = '#'\nreaches = ['local']\nonly = true",
    )
    .exits(0);
    check(&export, "stock", "keys = '#'\nonly = []").exits(1);
}

#[test]
fn drafted_contracts_hold_and_notice_a_lost_link() {
    let export = federated_stock("amqp:///%2F", "#");
    let draft = on_export(&export, "contracts").run().exits(0);
    let draft = draft.says(&["queue_vhost = \"office\""]);
    check_file(&export, &draft.stdout).exits(0);

    let mut without_policy = export;
    without_policy["policies"] = json!([]);
    let ran = check_file(&without_policy, &draft.stdout).exits(1);
    assert_eq!(ran.findings("broken-route")[0]["destination"], "counts");
}

#[test]
fn a_way_out_and_back_through_a_vhost_that_was_left_out_is_not_decided() {
    let out = shovel(&json!({"dest-uri": "amqp:///office", "dest-exchange": "amq.fanout"}));
    let mut back = shovel(&json!({"src-uri": "amqp:///office", "src-queue": "passing"}));
    back["vhost"] = json!("office");
    let check_one_vhost = |shovels: &[Value]| {
        let contract = "[[route]]\nexchange = 'tills'\nkeys = 'receipt.#'\nnever = ['fraud']\n";
        let run = on_export(&tills(shovels), "check --vhost / --expect");
        run.file("routes.toml", contract).json()
    };
    check_one_vhost(&[out.clone(), back])
        .exits(3)
        .says(&["can bring it back"]);
    check_one_vhost(&[out]).exits(0);
}
