//! An ignore can name a place, and give a reason.

use serde_json::json;

use crate::support::{Ran, set, text};
use crate::topology::on_topology;

fn check_with(config: &str) -> Ran {
    let topology = json!([
        ["b", "amq.direct", "audit.eu", "a.#"],
        ["b", "amq.direct", "billing", "b.#"],
        ["x", "other", "direct"],
        ["b", "other", "billing", "c.#"],
    ]);
    on_topology(&topology, "check --config")
        .file("config.toml", config)
        .json()
}

#[test]
fn only_the_findings_at_the_named_place_are_ignored() {
    for (entry, keys_left) in [
        (
            r#"{ rule = "literal-wildcard", queue = "audit.*" }"#,
            "b.# c.#",
        ),
        (
            r#"{ rule = "literal-wildcard", exchange = "amq.*" }"#,
            "c.#",
        ),
        (
            r#"{ exchange = "amq.direct", queue = "billing" }"#,
            "a.# c.#",
        ),
        (r#"{ vhost = "/" }"#, ""),
        (r#"{ vhost = "shop" }"#, "a.# b.# c.#"),
        (r#"{ rule = "leaky-hop", vhost = "/" }"#, "a.# b.# c.#"),
        (r#""literal-wildcard:exchange=other""#, "a.# b.#"),
    ] {
        let findings = check_with(&format!("ignore = [{entry}]")).findings("literal-wildcard");
        let keys = set(findings.iter().map(|finding| text(&finding["routing_key"])));
        assert_eq!(keys, set(keys_left.split_whitespace()), "{entry}");
    }
}

#[test]
fn the_report_says_what_was_ignored_and_why() {
    let ran = check_with(r#"ignore = [{ queue = "billing", reason = "old: goes in May, a=b" }]"#);
    assert_eq!(ran.value()["counts"]["ignored"], 2);
    ran.says(&["2 findings are ignored", "(old: goes in May, a=b)"]);
}

#[test]
fn a_mistake_in_an_entry_stops_the_check() {
    for (entry, cause) in [
        (r#"{ rule = "leaky-hop", vhots = "/" }"#, "vhots"),
        (r#"{ rule = "leaky" }"#, "not a rule"),
        (r#"{ reason = "noise" }"#, "every finding"),
    ] {
        check_with(&format!("ignore = [{entry}]"))
            .exits(2)
            .says(&["line 1", cause]);
    }
}
