//! One miss for each kind of hint: its cause, the culprit, and a fix that works.

use serde_json::{Value, json};

use crate::support::text;
use crate::topology::on;

#[track_caller]
fn first_hint(topology: &Value, arguments: &[&str], cause: &str, phrases: &[&str]) {
    let answer = on(topology, "explain --exchange")
        .args(arguments)
        .json()
        .exits(1)
        .value();
    let hint = &answer["hints"][0];
    assert_eq!(hint["cause"], cause, "{arguments:?}: {}", answer["hints"]);
    phrases.iter().for_each(|phrase| {
        assert!(
            text(&hint["message"]).contains(phrase),
            "no {phrase:?} in {hint}"
        )
    });
}

#[test]
fn a_key_that_nearly_matches_names_the_binding_and_the_smallest_fix() {
    let cases: [(&str, &str, &str, &str, &[&str]); 14] = [
        (
            "topic",
            "orders.#",
            "order.created",
            "one-word-off",
            &["\"[order].created\"", "key \"orders.created\""],
        ),
        (
            "topic",
            "m.events.*.done",
            "m.event.7.done",
            "one-word-off",
            &["\"m.[event].7.done\"", "key \"m.events.7.done\""],
        ),
        (
            "direct",
            "events",
            "event",
            "one-word-off",
            &["key \"events\""],
        ),
        (
            "topic",
            "orders.*",
            "Orders.Eu",
            "case",
            &["key \"orders.Eu\""],
        ),
        (
            "direct",
            "run",
            "run\n",
            "white-space",
            &["\"run\\n\"", "key \"run\""],
        ),
        ("topic", " a.b", "a.b", "white-space", &["with key \"a.b\""]),
        (
            "topic",
            "a.*",
            "a.b.c",
            "too-many-words",
            &["with key \"a.#\""],
        ),
        (
            "topic",
            "a.*.c",
            "a.c",
            "too-few-words",
            &["\"a.[].c\"", "with key \"a.#.c\""],
        ),
        (
            "direct",
            "a.*",
            "a.b",
            "wildcard-on-direct",
            &["with key \"a.b\""],
        ),
        (
            "topic",
            "order*",
            "order.created",
            "wildcard-inside-word",
            &["with key \"order.#\""],
        ),
        (
            "topic",
            "a.ord*",
            "a.orders",
            "wildcard-inside-word",
            &["with key \"a.*\""],
        ),
        ("direct", "a.b", "a.#", "wildcard-in-key", &["key \"a.b\""]),
        (
            "topic",
            "a.b.*",
            "a:b:c_d",
            "separator",
            &["key \"a.b.c_d\""],
        ),
        (
            "topic",
            "home/+/temp",
            "home.attic.temp",
            "separator",
            &["MQTT", "with key \"home.*.temp\""],
        ),
    ];
    for (kind, binding, key, cause, phrases) in cases {
        // Among few bindings all are compared; among many, those that the index finds near.
        for others in [1, 300] {
            let mut topology = vec![json!(["x", "x", kind]), json!(["b", "x", "q", binding])];
            topology.extend((0..others).map(|number| {
                json!(["b", "x", "other", format!("zone.{number}.unrelated.thing")])
            }));
            first_hint(
                &topology.clone().into(),
                &["x", "--routing-key", key, "--queue", "q"],
                cause,
                phrases,
            );
            first_hint(
                &topology.into(),
                &["x", "--routing-key", key],
                cause,
                &phrases[..phrases.len() - 1],
            );
        }
    }
}

#[test]
fn headers_that_nearly_match_name_the_header() {
    let topology = json!([["b", "amq.match", "q", "", {"pages": 3, "format": "pdf"}]]);
    let miss = |pages, format, cause, phrases| {
        first_hint(
            &topology,
            &["amq.match", "--header", pages, "--header", format],
            cause,
            phrases,
        )
    };
    miss(
        "pages=3",
        "format=pdf",
        "header-type",
        &["the string \"3\"", "the number 3"],
    );
    miss(
        "pages:double=3",
        "format=pdf",
        "header-type",
        &["floating-point"],
    );
    miss("pages:int=3", "Format=pdf", "header-name", &["\"Format\""]);
    miss("pages:int=3", "format=PDF", "header-value", &["\"PDF\""]);
    miss(
        "pages:int=3",
        "size=a4",
        "header-missing",
        &["no header \"format\""],
    );
    on(
        &topology,
        "explain --exchange amq.match --header pages:int=3 --header format=pdf",
    )
    .run()
    .exits(0);
    on(
        &topology,
        "explain --exchange amq.match --header pages:int=three",
    )
    .run()
    .exits(2)
    .says(&["not a whole number"]);
}

#[test]
fn the_wrong_way_in_names_the_right_one() {
    let topology = json!([
        ["x", "orders", "topic"], ["x", "Orders", "topic"], ["b", "orders", "q", "a.#"],
        ["x", "inner", "fanout", {}, {"internal": true}], ["e", "orders", "inner", "a.#"], ["e", "orders", "hop", "h.#"], ["x", "hop", "direct"], ["b", "hop", "far", "zzz"],
    ]);
    let miss = |exchange, key, cause, phrases| {
        first_hint(&topology, &[exchange, "--routing-key", key], cause, phrases)
    };
    miss(
        "ordres",
        "a.b",
        "like-named-exchange",
        &["404", "publish to exchange \"orders\""],
    );
    miss(
        "Orders",
        "a.b",
        "like-named-exchange",
        &["publish to exchange \"orders\""],
    );
    miss("invoices", "a.b", "missing-exchange", &["404"]);
    miss(
        "inner",
        "a.b",
        "internal-exchange",
        &["403", "publish to exchange \"orders\""],
    );
    miss(
        "",
        "a.b",
        "default-exchange",
        &["publish to exchange \"orders\""],
    );
    miss(
        "orders",
        "h.1",
        "path-stops",
        &["stops at exchange \"hop\""],
    );
    first_hint(
        &topology,
        &["orders", "--routing-key", "a.b", "--header", "CC=x"],
        "copy-header",
        &["406", "[\"x\"]"],
    );
    first_hint(
        &topology,
        &["orders", "--routing-key", "a.b", "--queue", "fra"],
        "missing-queue",
        &["no queue \"fra\""],
    );
    first_hint(
        &topology,
        &["Orders", "--routing-key", "zzz", "--queue", "far"],
        "no-bindings",
        &["publish to exchange \"hop\""],
    );
}

#[test]
fn a_net_that_does_not_hold_is_named() {
    let with = |arguments: Value, more: Value| {
        let start = json!([
            ["x", "x", "direct", arguments],
            ["b", "x", "q", "k"],
            ["x", "strays", "fanout"],
            ["b", "strays", "caught", ""]
        ]);
        Value::from(
            [
                start.as_array().unwrap().clone(),
                more.as_array().unwrap().clone(),
            ]
            .concat(),
        )
    };
    let miss = ["x", "--routing-key", "unknown"];
    first_hint(
        &with(json!({"alternate-exchange": "stray"}), json!([])),
        &miss,
        "alternate-missing",
        &["make \"strays\" the alternate"],
    );
    first_hint(
        &with(json!({"alternate-exchange": "amq.direct"}), json!([])),
        &miss,
        "alternate-also-misses",
        &["\"amq.direct\""],
    );
    let hop = json!([["e", "x", "amq.fanout", "unknown"]]);
    first_hint(
        &with(json!({"alternate-exchange": "strays"}), hop),
        &miss,
        "alternate-suppressed",
        &["exchange \"amq.fanout\""],
    );
    let policies = json!([["p", "net", "^x$", 0, {"alternate-exchange": "strays"}], ["p", "all", "", 1, {"max-length": 5}]]);
    first_hint(
        &with(json!({}), policies),
        &miss,
        "hidden-policy",
        &["policy \"all\" hides"],
    );

    let dead_letters = |name: &str, exchange| json!([["q", "work", {name: exchange}], ["x", "failed", "fanout"], ["b", "failed", "morgue", ""]]);
    let miss = ["", "--routing-key", "work", "--queue", "morgue"];
    first_hint(
        &dead_letters("x-dead-letter-exchange", "failed"),
        &miss,
        "only-dead-lettered",
        &["from queue \"work\""],
    );
    first_hint(
        &dead_letters("x-dead-letter-exchange", "faild"),
        &miss,
        "dead-letter-path",
        &["does not exist", "make \"failed\""],
    );
    first_hint(
        &dead_letters("dead-letter-exchange", "failed"),
        &miss,
        "misspelt-argument",
        &["\"x-dead-letter-exchange\""],
    );
}

#[test]
fn a_fix_that_would_not_work_is_not_offered() {
    // The key is one word off for the first hop, but the corrected key would stop at the second.
    let topology = json!([
        ["x", "x", "topic"],
        ["x", "hop", "direct"],
        ["e", "x", "hop", "orders.#"],
        ["b", "hop", "q", "unrelated"]
    ]);
    let answer = on(
        &topology,
        "explain --exchange x --routing-key order.created --queue q",
    )
    .json()
    .exits(1);
    assert!(
        !answer.stdout.contains("orders.created"),
        "{}",
        answer.stdout
    );
}
