//! Baselines that hold a finding's message as its identity go on accepting the same findings.
//!
//! A baseline is a file of accepted findings, which no longer fail a check. A finding's identity is
//! what matches it with an entry there. Old baselines identify some findings by their message, and
//! new ones by the names of objects.

use serde_json::{Value, json};

use crate::support::{Ran, Run, Scratch, data, read, set, text, texts, unrouted};

/// How many findings `policies-baseline.json` holds.
const POLICY_FINDINGS: usize = 11;

fn sample(name: &str) -> Value {
    serde_json::from_str(&read(&format!("old-identities/{name}"))).unwrap()
}

/// Checks definitions with the options with which `policies-baseline.json` was written.
fn check_policies(definitions: &Value) -> Run {
    unrouted("check --from - --extra --fail-on info --expect expected.json")
        .in_folder(data("old-identities"))
        .stdin(definitions.to_string())
}

fn check_against_old_baseline(definitions: &Value) -> Ran {
    check_policies(definitions)
        .args(["--baseline", "policies-baseline.json"])
        .json()
}

fn add(definitions: &mut Value, list: &str, object: Value) {
    definitions[list].as_array_mut().unwrap().push(object);
}

#[test]
fn an_old_baseline_accepts_every_finding_that_it_holds() {
    let ran = check_against_old_baseline(&sample("definitions.json"));
    assert_eq!(ran.exits(0).value()["counts"]["accepted"], POLICY_FINDINGS);
}

#[test]
fn an_old_baseline_does_not_accept_the_same_fault_for_one_more_queue() {
    // The old message names five of the `tie.` queues, and only counts the others.
    for (queue, rule) in [
        ("tie.9", "policy-tie"),
        ("hidden.c", "hidden-policy"),
        ("classic.c", "ineffective-policy"),
    ] {
        let mut definitions = sample("definitions.json");
        let arguments = json!({"x-queue-type": "classic"});
        let queue = json!({"vhost": "/", "name": queue, "durable": true, "arguments": arguments});
        add(&mut definitions, "queues", queue);
        let ran = check_against_old_baseline(&definitions);
        assert_eq!(ran.findings(rule).len(), 1, "{ran:?}");
    }
}

#[test]
fn an_old_baseline_does_not_accept_another_policy() {
    // The baseline accepts an operator policy of this name.
    let policy =
        json!({"vhost": "/", "name": "mirror", "pattern": "^$", "definition": {"max-length": 1}});
    let mut definitions = sample("definitions.json");
    add(&mut definitions, "policies", policy);
    let ran = check_against_old_baseline(&definitions);
    assert_eq!(ran.findings("extra-policy").len(), 1, "{ran:?}");
}

#[test]
fn an_old_baseline_accepts_tracing_only_on_the_node_that_it_names() {
    for (node, finding_count) in [("rabbit@a", 0), ("rabbit@b", 1)] {
        let mut snapshot: Value = serde_json::from_str(&read("format-1/snapshot.json")).unwrap();
        snapshot["members"] = json!([]);
        snapshot["vhosts"][0][1]["tracing"] = json!([{"node": node, "is_on": true}]);
        let ran = unrouted("check --from - --baseline")
            .args([data("old-identities/tracing-baseline.json")])
            .stdin(snapshot.to_string())
            .json();
        assert_eq!(
            ran.findings("tracing-left-on").len(),
            finding_count,
            "{ran:?}"
        );
    }
}

/// The sample file pins a stored format. If that format changes, users' baselines stop matching.
#[test]
fn a_new_baseline_holds_names_and_no_sentence() {
    let definitions = sample("definitions.json");
    let scratch = Scratch::new();
    let path = scratch.path("baseline.json");
    for option in ["--write-baseline", "--baseline"] {
        let ran = check_policies(&definitions).args([option, &path]).json();
        assert_eq!(ran.exits(0).value()["counts"]["accepted"], POLICY_FINDINGS);
    }
    let written: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    assert_eq!(written, sample("policies-baseline-migrated.json"));
}

#[test]
fn sarif_fingerprints_are_those_of_the_old_release() {
    let sarif = check_policies(&sample("definitions.json"))
        .args(["--format", "sarif"])
        .run()
        .value();
    let results = sarif["runs"][0]["results"].as_array().unwrap();
    let fingerprints = results
        .iter()
        .map(|result| text(&result["partialFingerprints"]["unrouted/v1"]));
    assert_eq!(set(fingerprints), set(texts(&sample("fingerprints.json"))));
}
