//! Each kind of miss gets the right cause as its first hint, with a fix that works.
//!
//! A hint is a reason that `explain` gives why a message misses a queue. Its cause is a fixed id,
//! such as `one-word-off`.
//!
//! Topologies are in the short form of `crate::topology`: each entry declares an exchange ("x"), a
//! queue ("q"), a binding to a queue ("b") or to an exchange ("e"), or a policy ("p").

use serde_json::{Value, json};

use crate::support::{text, unrouted};
use crate::topology::on_topology;

/// Runs `explain`, and asserts the cause and some phrases of its first hint. `arguments` start with
/// the name of the exchange.
#[track_caller]
fn assert_first_hint(topology: &Value, arguments: &[&str], cause: &str, phrases: &[&str]) {
    let answer = on_topology(topology, "explain --exchange")
        .args(arguments)
        .json()
        .exits(1)
        .value();
    let hint = &answer["hints"][0];
    assert_eq!(hint["cause"], cause, "{arguments:?}: {}", answer["hints"]);
    for phrase in phrases {
        assert!(
            text(&hint["message"]).contains(phrase),
            "no {phrase:?} in {hint}"
        );
    }
}

/// A key that nearly matches the one binding of queue "q".
struct NearKey {
    exchange_type: &'static str,
    binding: &'static str,
    key: &'static str,
    cause: &'static str,
    /// The last phrase is the fix, which is required only when "q" is named as the intended queue.
    phrases: &'static [&'static str],
}

const NEAR_KEYS: &[NearKey] = &[
    NearKey {
        exchange_type: "topic",
        binding: "orders.#",
        key: "order.created",
        cause: "one-word-off",
        phrases: &["\"[order].created\"", "key \"orders.created\""],
    },
    NearKey {
        exchange_type: "topic",
        binding: "m.events.*.done",
        key: "m.event.7.done",
        cause: "one-word-off",
        phrases: &["\"m.[event].7.done\"", "key \"m.events.7.done\""],
    },
    NearKey {
        exchange_type: "direct",
        binding: "events",
        key: "event",
        cause: "one-word-off",
        phrases: &["key \"events\""],
    },
    NearKey {
        exchange_type: "topic",
        binding: "orders.*",
        key: "Orders.Eu",
        cause: "case",
        phrases: &["key \"orders.Eu\""],
    },
    NearKey {
        exchange_type: "direct",
        binding: "run",
        key: "run\n",
        cause: "white-space",
        phrases: &["\"run\\n\"", "key \"run\""],
    },
    NearKey {
        exchange_type: "topic",
        binding: " a.b",
        key: "a.b",
        cause: "white-space",
        phrases: &["with key \"a.b\""],
    },
    NearKey {
        exchange_type: "topic",
        binding: "a.*",
        key: "a.b.c",
        cause: "too-many-words",
        phrases: &["with key \"a.#\""],
    },
    NearKey {
        exchange_type: "topic",
        binding: "a.*.c",
        key: "a.c",
        cause: "too-few-words",
        phrases: &["\"a.[].c\"", "with key \"a.#.c\""],
    },
    NearKey {
        exchange_type: "direct",
        binding: "a.*",
        key: "a.b",
        cause: "wildcard-on-direct",
        phrases: &["with key \"a.b\""],
    },
    NearKey {
        exchange_type: "topic",
        binding: "order*",
        key: "order.created",
        cause: "wildcard-inside-word",
        phrases: &["with key \"order.#\""],
    },
    NearKey {
        exchange_type: "topic",
        binding: "a.ord*",
        key: "a.orders",
        cause: "wildcard-inside-word",
        phrases: &["with key \"a.*\""],
    },
    NearKey {
        exchange_type: "direct",
        binding: "a.b",
        key: "a.#",
        cause: "wildcard-in-key",
        phrases: &["key \"a.b\""],
    },
    NearKey {
        exchange_type: "topic",
        binding: "a.b.*",
        key: "a:b:c_d",
        cause: "separator",
        phrases: &["key \"a.b.c_d\""],
    },
    NearKey {
        exchange_type: "topic",
        binding: "home/+/temp",
        key: "home.attic.temp",
        cause: "separator",
        phrases: &["MQTT", "with key \"home.*.temp\""],
    },
];

#[test]
fn a_key_that_nearly_matches_names_the_binding_and_the_smallest_fix() {
    for case in NEAR_KEYS {
        // A few bindings are all compared with the key. Among many, an index finds the near ones.
        for other_bindings in [1, 300] {
            let mut entries = vec![
                json!(["x", "x", case.exchange_type]),
                json!(["b", "x", "q", case.binding]),
            ];
            for number in 0..other_bindings {
                let key = format!("zone.{number}.unrelated.thing");
                entries.push(json!(["b", "x", "other", key]));
            }
            let topology = Value::from(entries);

            let for_queue = ["x", "--routing-key", case.key, "--queue", "q"];
            assert_first_hint(&topology, &for_queue, case.cause, case.phrases);

            let for_any_queue = ["x", "--routing-key", case.key];
            let without_fix = &case.phrases[..case.phrases.len() - 1];
            assert_first_hint(&topology, &for_any_queue, case.cause, without_fix);
        }
    }
}

#[test]
fn headers_that_nearly_match_name_the_header() {
    let topology = json!([["b", "amq.match", "q", "", {"pages": 3, "format": "pdf"}]]);
    let assert_miss = |[first, second]: [&str; 2], cause, phrases| {
        let arguments = ["amq.match", "--header", first, "--header", second];
        assert_first_hint(&topology, &arguments, cause, phrases);
    };
    assert_miss(
        ["pages=3", "format=pdf"],
        "header-type",
        &["the string \"3\"", "the number 3"],
    );
    assert_miss(
        ["pages:double=3", "format=pdf"],
        "header-type",
        &["floating-point"],
    );
    assert_miss(
        ["pages:int=3", "Format=pdf"],
        "header-name",
        &["\"Format\""],
    );
    assert_miss(["pages:int=3", "format=PDF"], "header-value", &["\"PDF\""]);
    assert_miss(
        ["pages:int=3", "size=a4"],
        "header-missing",
        &["no header \"format\""],
    );

    let explain = |headers| {
        on_topology(
            &topology,
            &format!("explain --exchange amq.match {headers}"),
        )
        .run()
    };
    explain("--header pages:int=3 --header format=pdf").exits(0);
    explain("--header pages:int=three")
        .exits(2)
        .says(&["not a whole number"]);
}

#[test]
fn a_publish_to_the_wrong_exchange_names_the_right_one() {
    let topology = json!([
        ["x", "orders", "topic"],
        ["x", "Orders", "topic"],
        ["b", "orders", "q", "a.#"],
        ["x", "inner", "fanout", {}, {"internal": true}],
        ["e", "orders", "inner", "a.#"],
        ["e", "orders", "hop", "h.#"],
        ["x", "hop", "direct"],
        ["b", "hop", "far", "zzz"],
    ]);
    let assert_miss = |exchange, key, cause, phrases: &[&str]| {
        assert_first_hint(&topology, &[exchange, "--routing-key", key], cause, phrases);
    };
    let use_orders = "publish to exchange \"orders\"";
    assert_miss("ordres", "a.b", "like-named-exchange", &["404", use_orders]);
    assert_miss("Orders", "a.b", "like-named-exchange", &[use_orders]);
    assert_miss("invoices", "a.b", "missing-exchange", &["404"]);
    assert_miss("inner", "a.b", "internal-exchange", &["403", use_orders]);
    assert_miss("", "a.b", "default-exchange", &[use_orders]);
    assert_miss(
        "orders",
        "h.1",
        "path-stops",
        &["stops at exchange \"hop\""],
    );
    assert_first_hint(
        &topology,
        &["orders", "--routing-key", "a.b", "--header", "CC=x"],
        "copy-header",
        &["406", "[\"x\"]"],
    );
    assert_first_hint(
        &topology,
        &["orders", "--routing-key", "a.b", "--queue", "fra"],
        "missing-queue",
        &["no queue \"fra\""],
    );
    assert_first_hint(
        &topology,
        &["Orders", "--routing-key", "zzz", "--queue", "far"],
        "no-bindings",
        &["publish to exchange \"hop\""],
    );
}

/// Exchange "x" with these arguments, an exchange "strays" that could catch its misses, and more.
fn with_strays_exchange(arguments: Value, more: &[Value]) -> Value {
    let mut entries = vec![
        json!(["x", "x", "direct", arguments]),
        json!(["b", "x", "q", "k"]),
        json!(["x", "strays", "fanout"]),
        json!(["b", "strays", "caught", ""]),
    ];
    entries.extend_from_slice(more);
    entries.into()
}

#[test]
fn an_alternate_exchange_that_catches_nothing_is_named() {
    let miss = ["x", "--routing-key", "unknown"];

    let misspelt = with_strays_exchange(json!({"alternate-exchange": "stray"}), &[]);
    assert_first_hint(
        &misspelt,
        &miss,
        "alternate-missing",
        &["make \"strays\" the alternate"],
    );

    let direct = with_strays_exchange(json!({"alternate-exchange": "amq.direct"}), &[]);
    assert_first_hint(&direct, &miss, "alternate-also-misses", &["\"amq.direct\""]);

    let dead_end = [json!(["e", "x", "amq.fanout", "unknown"])];
    let suppressed = with_strays_exchange(json!({"alternate-exchange": "strays"}), &dead_end);
    assert_first_hint(
        &suppressed,
        &miss,
        "alternate-suppressed",
        &["exchange \"amq.fanout\""],
    );

    let policies = [
        json!(["p", "net", "^x$", 0, {"alternate-exchange": "strays"}]),
        json!(["p", "all", "", 1, {"max-length": 5}]),
    ];
    let hidden = with_strays_exchange(json!({}), &policies);
    assert_first_hint(&hidden, &miss, "hidden-policy", &["policy \"all\" hides"]);
}

#[test]
fn a_dead_letter_route_to_the_intended_queue_is_explained() {
    let with_argument = |name: &str, exchange| {
        json!([
            ["q", "work", {name: exchange}],
            ["x", "failed", "fanout"],
            ["b", "failed", "morgue", ""],
        ])
    };
    let miss = ["", "--routing-key", "work", "--queue", "morgue"];
    assert_first_hint(
        &with_argument("x-dead-letter-exchange", "failed"),
        &miss,
        "only-dead-lettered",
        &["from queue \"work\""],
    );
    assert_first_hint(
        &with_argument("x-dead-letter-exchange", "faild"),
        &miss,
        "dead-letter-path",
        &["does not exist", "make \"failed\""],
    );
    assert_first_hint(
        &with_argument("dead-letter-exchange", "failed"),
        &miss,
        "misspelt-argument",
        &["\"x-dead-letter-exchange\""],
    );
}

#[test]
fn a_fix_that_would_not_work_is_not_offered() {
    // The key is one word off at the first exchange, but corrected it would stop at the second.
    let topology = json!([
        ["x", "x", "topic"],
        ["x", "hop", "direct"],
        ["e", "x", "hop", "orders.#"],
        ["b", "hop", "q", "unrelated"]
    ]);
    let explain = "explain --exchange x --routing-key order.created --queue q";
    let answer = on_topology(&topology, explain).json().exits(1).stdout;
    assert!(!answer.contains("orders.created"), "{answer}");
}

#[test]
fn a_name_that_reads_like_one_of_our_sentences_is_shown_complete() {
    let topology = json!([["b", "amq.direct", "a Fix: b", "orders"]]);
    on_topology(
        &topology,
        "explain --exchange amq.direct --routing-key order",
    )
    .run()
    .exits(1)
    .says(&["where the binding has \"orders\". [one-word-off]"]);
}

#[test]
fn the_hint_for_another_vhost_names_the_queues_behind_a_hash_exchange() {
    let bind = |queue| {
        json!({
            "vhost": "live",
            "source": "ring",
            "destination": queue,
            "destination_type": "queue",
            "routing_key": "1",
        })
    };
    let definitions = json!({
        "vhosts": [{"name": "/"}, {"name": "live"}],
        "exchanges": [{"vhost": "live", "name": "ring", "type": "x-consistent-hash"}],
        "queues": [{"vhost": "live", "name": "a"}, {"vhost": "live", "name": "b"}],
        "bindings": [bind("a"), bind("b")],
    });
    unrouted("explain --from - --vhost / --exchange ring")
        .stdin(definitions.to_string())
        .run()
        .exits(1)
        .says(&["would route it to queue \"a\" or \"b\"."]);
}
