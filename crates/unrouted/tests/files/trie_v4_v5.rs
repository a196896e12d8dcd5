//! The topic tables of RabbitMQ 4.3, as brokers built from the tags v4.3.0 (v4) and v4.3.5 (v5) held them.
//!
//! Damage that the samples lack is made by editing one captured row.

use serde_json::Value;

use crate::dumps::{trie_files, truth};
use crate::support::{Ran, data, read, set, text, unrouted};

const V4: &str = "4.3.0-khepri";
const V5: &str = "4.3.5-khepri";

fn snapshot(broker: &str, state: &str) -> String {
    data(&format!("snapshots/{broker}-{state}.json.gz"))
}

#[test]
fn a_snapshot_gives_the_faults_that_publishes_showed() {
    for broker in [V4, V5] {
        let check = |state| unrouted("check").from([snapshot(broker, state)]).json();
        assert_eq!(check("damaged").exits(1).audit(), truth(&format!("dumps/{broker}/damaged")), "{broker}");
        assert_eq!(check("healthy").exits(0).audit(), set::<&str>([]), "{broker}");
    }
}

#[test]
fn explain_agrees_with_the_publishes() {
    for (broker, state) in [(V4, "healthy"), (V4, "damaged"), (V5, "healthy"), (V5, "damaged")] {
        let truth: Value = serde_json::from_str(&read(&format!("dumps/{broker}/{state}/truth.json"))).unwrap();
        // The headers that were sent to `match` are not recorded.
        for probe in truth["probes"].as_array().unwrap().iter().filter(|probe| probe["exchange"] != "match") {
            let key = text(&probe["key"]).replace(['*', '#'], "any");
            let answer = unrouted("explain --vhost lab --exchange")
                .args([text(&probe["exchange"]), "--routing-key", &key, "--queue", text(&probe["queue"])])
                .from([snapshot(broker, state)])
                .json();
            assert_eq!(answer.value()["reaches_intended"], probe["delivered"], "{broker} {state} {probe}");
        }
    }
}

/// Checks the healthy dump with one piece of its edges or its bindings replaced.
fn check_edited(broker: &str, old: &str, new: &str) -> Ran {
    let file = |name: &str| read(&format!("dumps/{broker}/healthy/{name}"));
    let tables: String = trie_files(broker).iter().map(|name| file(name) + "\n").collect();
    assert_eq!(tables.matches(old).count(), 1, "{old}");
    unrouted("check --from -").stdin(file("list_bindings.txt") + &tables.replace(old, new)).json()
}

#[test]
fn a_count_that_is_too_low_makes_the_bindings_below_it_fragile() {
    for (broker, provisioning) in [(V4, "148338>"), (V5, "230083>")] {
        assert_eq!(
            check_edited(broker, &format!("{provisioning},2}}"), &format!("{provisioning},1}}")).audit(),
            set([
                "fragile-binding lab events exact m.event.provisioning.completed",
                "fragile-binding lab events prov m.event.provisioning.#"
            ])
        );
    }
}

#[test]
fn a_wrong_row_on_the_root_is_found_though_v4_names_no_exchange_for_it() {
    for (broker, before, exchange) in [(V4, "<<>>,", "amq.topic"), (V5, "<<>>,\n   ", "events")] {
        let row = |queue| format!(r#"{before}{{resource,<<"lab">>,queue,<<"{queue}">>}}"#);
        assert_eq!(
            check_edited(broker, &row("other"), &row("prov")).audit(),
            set(["dead-binding lab events other ".into(), format!("stale-route lab {exchange} prov ")])
        );
    }
}

#[test]
fn the_empty_key_is_a_risk_only_on_v4() {
    let warnings = |broker| unrouted("check").from([snapshot(broker, "healthy")]).json().findings("shared-empty-key");
    assert_eq!([V4, V5].map(|broker| warnings(broker).len()), [1, 0]);
}
