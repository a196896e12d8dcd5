//! `check --target-version`, and a diff across versions.

use serde_json::{Value, json};

use crate::support::{Run, Scratch, text, unrouted};
use crate::topology::definitions;

/// Each hazard once, beside a twin that the same change leaves alone.
fn export_of(version: &str) -> Value {
    let quorum = json!({"x-queue-type": "quorum"});
    let mut export = definitions(&json!([
        ["p", "mirrored", "^ha", 0, {"ha-mode": "all"}],
        ["p", "limit", "^limited$", 0, {"delivery-limit": 5}],
        ["q", "unlimited", quorum],
        ["q", "limited", quorum],
        ["q", "transient", {}, {"durable": false}],
        ["b", "amq.direct", "twins", "k"],
        ["b", "amq.direct", "twins", "k", {"n": 1}],
        ["b", "amq.direct", "single", ""],
        ["b", "amq.topic", "empty", ""],
        ["b", "amq.topic", "three-hashes", "#.a.#.b.#"],
        ["b", "amq.topic", "two-hashes", "#.a#.#"],
        ["b", "amq.headers", "number", "", {"n": 1}],
        ["b", "amq.headers", "string", "", {"n": "1"}],
    ]));
    export["rabbit_version"] = version.into();
    export
}

fn check(current: &str, target: &str) -> Run {
    let check = unrouted(&format!("check --from - --target-version {target}"));
    check.stdin(export_of(current).to_string())
}

#[test]
fn each_hazard_is_named_only_for_the_upgrades_that_bring_it() {
    for (current, target, expected) in [
        ("3.12.13", "3.13", "number"),
        ("3.13.7", "3.13.7", ""),
        ("3.13.7", "4.1.3", "policy twins unlimited"),
        ("3.13.7", "4.2", "policy unlimited"),
        ("4.2.5", "4.3.0", "empty transient"),
        ("4.2.5", "4.3.4", "transient"),
        ("4.2.5", "4.3", "empty three-hashes transient"),
        ("4.3.1", "4.3.5", "three-hashes"),
    ] {
        let hazards = check(current, target)
            .json()
            .exits(0)
            .findings("upgrade-hazard");
        let mut named = Vec::new();
        for hazard in &hazards {
            named.push(hazard.get("destination").map_or("policy", text));
        }
        named.sort_unstable();
        assert_eq!(named.join(" "), expected, "{current} to {target}");
    }
}

#[test]
fn a_target_that_cannot_be_judged_is_never_called_safe() {
    check("4.2.5", "5.0")
        .run()
        .exits(3)
        .says(&["after RabbitMQ 4.3"]);
    check("4.2.5", "3.13")
        .run()
        .exits(3)
        .says(&["cannot be downgraded"]);
    check("4.2.5", "latest")
        .run()
        .exits(2)
        .says(&["such as 4.3"]);
    let only_names =
        unrouted("check --from - --target-version 4.3").stdin("name\tmessages\nq\t1\n");
    only_names.run().exits(3).says(&["some upgrade hazards"]);
}

#[test]
fn a_diff_names_a_change_of_version_and_store_without_failing() {
    let scratch = Scratch::new();
    let [before, after] =
        ["3.13.7", "4.3.5"].map(|it| scratch.write(it, export_of(it).to_string()));
    let diff = unrouted("diff").args([&before, &after]).run().exits(0);
    diff.says(&["from 3.13.7 to 4.3.5", "from Mnesia to Khepri"]);
    let same = unrouted("diff").args([&before, &before]).json().exits(0);
    assert_eq!(same.value()["broker_changes"], json!([]));
}
