//! Faults of definitions that show before an import. `brokers/imports.rs` compares the refused
//! values with real imports.

use serde_json::json;

use crate::support::{Scratch, data, text, unrouted};
use crate::topology::{definitions, on_topology};

#[test]
fn an_invalid_value_is_reported_once_in_the_source_and_in_what_is_expected() {
    let invalid = "definitions-ttl-as-text.json";
    for line in [
        format!("check --from {invalid}"),
        format!("check --from reference-definitions.json --expect {invalid}"),
        format!("check --from {invalid} --expect {invalid}"),
    ] {
        let check = unrouted(&line).in_folder(data("inputs")).json().exits(1);
        let [finding] = &check.findings("invalid-definition")[..] else {
            panic!("{line}: {check:?}");
        };
        assert_eq!(finding["destination"], "billing");
        assert!(text(&finding["message"]).contains("`x-message-ttl` is the string \"60000\""));
    }
}

#[test]
fn two_objects_of_one_name_conflict_only_if_they_differ() {
    let in_one_file =
        unrouted("check --from").args([data("inputs/operator-same-policy-name.yaml")]);
    assert_eq!(
        in_one_file
            .json()
            .exits(1)
            .findings("conflicting-definition")
            .len(),
        1
    );

    let check_with = |arguments: serde_json::Value| {
        let folder = Scratch::new();
        folder.write("a.json", definitions(&json!([["q", "q", {}]])).to_string());
        folder.write(
            "b.json",
            definitions(&json!([["q", "q", arguments]])).to_string(),
        );
        unrouted("check").from([folder.path("")]).run()
    };
    check_with(json!({"x-queue-type": "classic"})).exits(0);
    let differing = check_with(json!({"x-max-length": 5})).exits(1);
    differing.says(&["conflicting-definition", "a.json and", "b.json"]);
}

#[test]
fn a_name_or_a_key_must_fit_in_255_bytes() {
    for (length, faults) in [(255, 0), (256, 3)] {
        let long = "x".repeat(length);
        let topology = json!([["x", long, "direct"], ["b", long, long, long]]);
        let check = on_topology(&topology, "check").json();
        assert_eq!(check.findings("invalid-definition").len(), faults);
    }
}

#[test]
fn keys_on_a_fanout_are_a_warning_only_if_somebody_chose_different_ones() {
    for (first, second, warnings) in [
        ("mail", "sms", 1),
        ("k", "k", 0),
        ("", "#", 0),
        ("a", "b", 0),
    ] {
        let topology = json!([
            ["b", "amq.fanout", "a", first],
            ["b", "amq.fanout", "b", second]
        ]);
        let check = on_topology(&topology, "check").json().exits(0);
        assert_eq!(
            check.findings("keys-on-fanout").len(),
            warnings,
            "{first} {second}"
        );
    }
}

#[test]
fn the_key_of_a_binding_to_a_hash_ring_is_a_number() {
    for (key, faults) in [("10", 0), ("orders", 1)] {
        let topology = json!([["x", "ring", "x-consistent-hash"], ["b", "ring", "q", key]]);
        let check = on_topology(&topology, "check").json();
        assert_eq!(check.findings("invalid-definition").len(), faults);
    }
}
