//! `--expect` compares the links of a file with those that exist.

use serde_json::{Value, json};

use super::{federated_stock, on_export, shovel, tills, upstream_with_link_objects};
use crate::support::{Ran, text, texts};

fn expect(command: &str, actual: &Value, expected: &Value) -> Ran {
    on_export(actual, &format!("{command} --expect"))
        .file("expected.json", expected.to_string())
        .json()
}

#[test]
fn links_as_expected_pass() {
    for export in [
        tills(&[shovel(&json!({}))]),
        federated_stock("amqp:///%2F", "#"),
    ] {
        let ran = expect("check --extra", &export, &export).exits(0);
        assert!(ran.findings("extra-link").is_empty());
    }
}

#[test]
fn a_missing_shovel_is_an_error_and_an_extra_one_a_warning() {
    let linked = tills(&[shovel(&json!({}))]);
    let missing = expect("check", &tills(&[]), &linked).exits(1);
    assert_eq!(
        text(&missing.findings("missing-link")[0]["message"]),
        r#"shovel "to-hq" is expected, but does not exist"#
    );
    let extra = expect("check --extra", &linked, &tills(&[])).exits(0);
    assert_eq!(extra.findings("extra-link").len(), 1);
}

#[test]
fn an_upstream_that_points_elsewhere_is_not_as_expected() {
    let actual = federated_stock("amqp://user:secret@staging.example.com/%2F", "#");
    let expected = federated_stock("amqp://production.example.com/%2F", "#");
    let ran = expect("check", &actual, &expected)
        .exits(1)
        .never_says("secret");
    assert_eq!(
        texts(&ran.findings("different-link")[0]["details"]),
        [
            "Its URI is vhost \"/\" on staging.example.com:5672, and vhost \"/\" on \
          production.example.com:5672 is expected."
        ]
    );
}

#[test]
fn a_repair_declares_neither_a_link_nor_what_a_link_declares() {
    let without_shovel = expect("repair", &tills(&[]), &tills(&[shovel(&json!({}))]));
    without_shovel.says(&["a repair declares no link"]);

    let linked = upstream_with_link_objects("A", "count.*");
    let mut unlinked = linked.clone();
    unlinked["queues"].as_array_mut().unwrap().truncate(1);
    unlinked["bindings"].as_array_mut().unwrap().truncate(1);
    let plan = expect("repair", &unlinked, &linked);
    let plan = plan.says(&["only its federation link can declare it"]);
    assert_eq!(plan.value()["declare"], json!([]));
}

#[test]
fn what_federation_declares_is_not_extra_and_survives_a_restart_of_the_link() {
    let linked = upstream_with_link_objects("A", "count.*");
    let restarted = upstream_with_link_objects("B", "count.*");
    assert!(
        expect("check", &restarted, &linked)
            .findings("missing-binding")
            .is_empty()
    );

    let mut unlinked = linked.clone();
    unlinked["queues"].as_array_mut().unwrap().truncate(1);
    unlinked["bindings"].as_array_mut().unwrap().truncate(1);
    assert_eq!(
        expect("check", &unlinked, &linked)
            .findings("missing-binding")
            .len(),
        1
    );
    let with_extra = expect("check --extra", &linked, &unlinked);
    assert!(with_extra.findings("extra-queue").is_empty());
    assert!(with_extra.findings("extra-binding").is_empty());
}
