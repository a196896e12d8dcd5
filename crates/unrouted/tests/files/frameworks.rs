//! What frameworks declare for themselves makes no noise, and what users exclude is passed over.

use serde_json::{Value, json};

use crate::support::{Scratch, data, items, unrouted};
use crate::topology::{definitions, on_topology};

/// A topology with one client of each kind, whose names depend on `id`.
fn with_clients(id: char) -> Value {
    let uuid = "cccccccc-cccc-cccc-cccc-cccccccccccc".replace('c', &id.to_string());
    definitions(&json!([
        ["q", "compute", {}, {"durable": false}],
        ["b", "amq.topic", "compute", "jobs.#"],
        ["b", "amq.topic", format!("celeryev.{uuid}"), "#"],
        ["b", "amq.topic", format!("stomp-subscription-{id}"), "jobs.#"],
        ["b", "amq.topic", format!("amq.gen-{id}"), "news"],
    ]))
}

#[test]
fn a_healthy_broker_has_no_finding_about_a_frameworks_own_objects() {
    let check = unrouted("check").from([data("snapshots/frameworks-healthy.json.gz")]);
    let ran = check.json().exits(0);
    let report = ran.value();
    let mut exchanges = items(&report["findings"])
        .iter()
        .map(|it| it["exchange"].to_string());
    assert!(exchanges.all(|exchange| !exchange.contains("celery")));
    assert_eq!(report["severities"]["warning"], 1);
    ran.says(&["31 findings are left out, because that is how Celery"]);

    let losses = unrouted("losses").from([data("snapshots/frameworks-healthy.json.gz")]);
    let table = losses.json().value();
    assert!(
        items(&table["losses"])
            .iter()
            .all(|it| it["vhost"] != "celery")
    );
    assert_eq!(items(&table["ignored"]).len(), 2);
}

#[test]
fn restarted_clients_change_nothing_but_a_fixed_name_still_counts() {
    let scratch = Scratch::new();
    let before = scratch.write("before.json", with_clients('a').to_string());
    let after = scratch.write("after.json", with_clients('b').to_string());
    let drafted = unrouted("contracts").from([&before]).run().exits(0);
    let only = drafted.stdout.replace("reaches", "only = true\nreaches");
    let contracts = scratch.write("routes.toml", only);
    drafted.says(&["passed over 3 objects"]);

    let said = ["generated for one client"];
    unrouted("diff")
        .args([&before, &after])
        .run()
        .exits(0)
        .says(&said);
    for expected in [&before, &contracts] {
        let check = unrouted("check --extra --fail-on warning --expect").args([expected]);
        check.from([&after]).run().exits(0).says(&said);
    }
    let repair = unrouted("repair --declared-only --expect").args([&before]);
    repair.from([&after]).run().exits(0).says(&said);

    let without_fixed_name = with_clients('b').to_string().replace("compute", "other");
    let after = scratch.write("after.json", without_fixed_name);
    unrouted("diff").args([&before, &after]).run().exits(1);
    for expected in [&before, &contracts] {
        let check = unrouted("check --expect").args([expected]);
        check.from([&after]).run().exits(1).says(&["\"compute\""]);
    }
}

#[test]
fn excluded_names_are_passed_over_and_named() {
    let scratch = Scratch::new();
    let kept = json!(["b", "amq.topic", "kept", "k"]);
    let more = json!([
        kept,
        ["x", "tmp.x", "fanout"],
        ["b", "tmp.x", "kept", ""],
        ["b", "amq.topic", "tmp.q", "k"]
    ]);
    let before = scratch.write("before.json", definitions(&more).to_string());
    let after = scratch.write("after.json", definitions(&json!([kept])).to_string());
    for line in [
        format!("diff {before} {after}"),
        format!("check --from {after} --expect {before}"),
        format!("check --from {before} --expect {after} --extra --fail-on warning"),
        format!("repair --declared-only --from {after} --expect {before}"),
    ] {
        unrouted(&line).run().exits(1);
        let excluding = unrouted(&line).args(["--exclude", "tmp.*"]).run();
        excluding
            .exits(0)
            .says(&["a name that is excluded", "\"tmp.q\"", "\"tmp.x\""]);
    }
    let contracts = unrouted("contracts --exclude tmp.*").from([&before]).run();
    assert!(!contracts.exits(0).stdout.contains("tmp."));
    let nothing_left = unrouted(&format!(
        "check --from {after} --expect {before} --exclude *"
    ));
    nothing_left.run().exits(2).says(&["nothing to compare"]);
}

#[test]
fn a_warning_that_many_exchanges_have_is_said_once_with_a_count() {
    let exchanges = (0..8)
        .map(|n| json!(["x", format!("x{n}"), "direct", {"x-alternate-exchange": "amq.fanout"}]));
    let topology = Value::from_iter(exchanges);
    let times_said = |line| {
        let ran = on_topology(&topology, line).run().exits(0);
        ran.stdout.matches("[misspelt-argument]").count()
    };
    assert_eq!(times_said("check"), 1);
    assert_eq!(times_said("check --all"), 8);
    on_topology(&topology, "check")
        .run()
        .says(&["8 warnings", "7 more findings"]);
    assert_eq!(
        on_topology(&topology, "check")
            .json()
            .findings("misspelt-argument")
            .len(),
        8
    );
}

#[test]
fn a_durable_subscription_that_is_gone_is_named_and_not_declared_again() {
    let scratch = Scratch::new();
    let queue = "mqtt-subscription-billingqos1";
    let kept = json!(["b", "amq.topic", "kept", "k"]);
    let subscribed =
        json!([kept, ["q", queue, {}, {"auto_delete": false}], ["b", "amq.topic", queue, "m"]]);
    let before = scratch.write("before.json", definitions(&subscribed).to_string());
    let after = scratch.write("after.json", definitions(&json!([kept])).to_string());
    let contract = format!("[[route]]\nexchange = 'amq.topic'\nkey = 'm'\nreaches = ['{queue}']\n");
    let contract = scratch.write("routes.toml", contract);
    let gate = |source: &str, expected: &str| {
        unrouted(&format!(
            "check --fail-on warning --from {source} --expect {expected}"
        ))
        .run()
    };
    for expected in [&before, &contract] {
        gate(&before, expected).exits(0);
        gate(&after, expected).exits(1).says(&[queue]);
    }
    unrouted("diff")
        .args([&before, &after])
        .run()
        .says(&["lost the durable subscription"]);
    let repair = unrouted(&format!(
        "repair --declared-only --from {after} --expect {before}"
    ));
    repair.run().exits(0);
}

#[test]
fn an_exclusion_hides_neither_a_removed_queue_nor_everything() {
    let scratch = Scratch::new();
    let before = definitions(&json!([["q", "other"], ["b", "amq.topic", "billing", "k"]]));
    let before = scratch.write("before.json", before.to_string());
    let after = scratch.write(
        "after.json",
        definitions(&json!([["q", "other"]])).to_string(),
    );
    let diff = |pattern| {
        unrouted(&format!(
            "diff {before} {after} --fail-on effect --exclude {pattern}"
        ))
    };
    diff("amq.topic").run().exits(1).says(&["\"billing\""]);
    diff("*").run().exits(3).says(&["every one is excluded"]);
}
