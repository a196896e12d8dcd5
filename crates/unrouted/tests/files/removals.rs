//! The plans of `unbind` and `delete-exchange`.

use serde_json::{Value, json};

use crate::support::{text, texts};
use crate::topology::on;

fn plan(topology: &Value, line: &str) -> Value {
    on(topology, line)
        .args(["--dry-run"])
        .json()
        .exits(0)
        .value()
}

#[test]
fn an_unbind_says_which_of_its_messages_still_arrive() {
    let (all, some, none) = (
        "are still routed",
        "only some are still routed",
        "are no longer routed",
    );
    let cases = [
        (json!([]), none),
        (json!([["b", "x", "other", "#"]]), none),
        (json!([["b", "x", "q", "n.#"]]), none),
        (json!([["b", "x", "q", "m.#"]]), all),
        (json!([["b", "x", "q", "m.*", {"twin": true}]]), all),
        (json!([["b", "x", "q", "m.created"]]), some),
        (
            json!([["e", "x", "amq.fanout", "#"], ["b", "amq.fanout", "q", ""]]),
            all,
        ),
        (
            json!([
                ["e", "x", "amq.direct", "#"],
                ["b", "amq.direct", "q", "m.created"]
            ]),
            some,
        ),
        (
            json!([["p", "net", "^x$", 0, {"alternate-exchange": "amq.fanout"}], ["b", "amq.fanout", "q", ""]]),
            all,
        ),
        (
            json!([["e", "x", "amq.match", "#"], ["b", "amq.match", "q", "", {"n": 1}]]),
            "only if their headers match",
        ),
        (
            json!([
                ["x", "odd", "x-unknown"],
                ["e", "x", "odd", "#"],
                ["b", "odd", "q", ""]
            ]),
            "it is not known whether",
        ),
    ];
    for (others, words) in cases {
        let mut topology = vec![json!(["x", "x", "topic"]), json!(["b", "x", "q", "m.*"])];
        topology.extend(others.as_array().unwrap().iter().cloned());
        let plan = plan(
            &topology.into(),
            "unbind --source x --destination q --routing-key m.*",
        );
        let summary = text(&plan["summary"]);
        assert!(
            summary.contains(words) && summary.contains(some) == (words == some),
            "{others}: {summary}"
        );
        let is_promise = words != none && !words.contains("not known");
        assert_eq!(
            summary.contains("That is by the listing"),
            is_promise,
            "{others}: {summary}"
        );
    }
}

#[test]
fn a_second_binding_in_a_hash_ring_is_not_trusted_to_carry_on() {
    let summary = |other_queue| {
        let topology = json!([
            ["x", "x", "x-consistent-hash"],
            ["b", "x", "q", "1"],
            ["b", "x", other_queue, "2"]
        ]);
        let unbind = on(
            &topology,
            "unbind --source x --destination q --routing-key 1 --dry-run",
        )
        .json();
        text(&unbind.value()["summary"]).to_owned()
    };
    assert!(
        summary("q").contains("out of the hash ring"),
        "{}",
        summary("q")
    );
    assert!(
        summary("other").contains("no longer routed"),
        "{}",
        summary("other")
    );
}

#[test]
fn an_unbind_between_exchanges_says_so_too() {
    let line = "unbind --source amq.topic --destination amq.fanout --destination-type exchange --routing-key m.a";
    for (other, words) in [
        ("m.#", "are still routed to exchange"),
        ("n.#", "are no longer routed to exchange"),
    ] {
        let topology = json!([
            ["e", "amq.topic", "amq.fanout", "m.a"],
            ["e", "amq.topic", "amq.fanout", other]
        ]);
        assert!(
            text(&plan(&topology, line)["summary"]).contains(words),
            "{other}"
        );
    }
}

#[test]
fn a_cascade_ends_at_an_exchange_with_another_binding_and_names_what_depends_on_it() {
    let auto_delete = |name| json!(["x", name, "fanout", {}, {"auto_delete": true}]);
    let topology = json!([
        ["x", "last", "fanout"],
        auto_delete("net"), ["e", "net", "last", "a"], ["e", "net", "last", "b"],
        auto_delete("ring"), ["e", "ring", "net", ""], ["e", "ring", "ring", ""],
        auto_delete("first"), ["e", "first", "net", ""], ["e", "first", "last", ""],
        auto_delete("never-bound"),
        ["x", "orders", "topic", {"alternate-exchange": "net"}],
    ]);
    let plan = plan(&topology, "delete-exchange --name last --even-if-used");
    assert_eq!(texts(&plan["also_deleted"]), ["net", "first"]);
    let warns = |warning: &&str| {
        warning.contains("auto-delete") && warning.contains("alternate exchange of \"orders\"")
    };
    assert!(texts(&plan["warnings"]).iter().any(warns), "{plan}");
}
