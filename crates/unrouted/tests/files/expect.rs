//! Expected objects, contracts, and the deployment gate's outputs.

use serde_json::{Value, json};

use crate::support::{Ran, Scratch, data, set, text, texts, unrouted};
use crate::topology::{definitions, on};

fn shop() -> Value {
    json!([
        ["x", "orders", "topic", {"alternate-exchange": "strays"}], ["x", "strays", "fanout"], ["x", "eu", "topic"],
        ["b", "orders", "billing", "order.*"], ["e", "orders", "eu", "eu.#"], ["b", "eu", "audit", "eu.*.#"],
        ["b", "strays", "lost", ""]
    ])
}

fn against(topology: &Value, name: &str, expected: impl AsRef<[u8]>, more: &str) -> Ran {
    on(topology, &format!("check {more} --expect"))
        .file(name, expected)
        .json()
}

fn route(rest: &str) -> String {
    format!("# ours\n\n[[route]]\nexchange = 'orders'\n{rest}\n")
}

fn rules(ran: &Ran) -> Vec<String> {
    let all = ran.value()["findings"].as_array().unwrap().clone();
    all.iter()
        .filter(|finding| finding["severity"] != "info")
        .map(|finding| text(&finding["rule"]).into())
        .collect()
}

#[test]
fn a_broken_contract_gives_the_shortest_key_its_trace_and_the_line() {
    against(
        &shop(),
        "routes.toml",
        route("keys = 'order.*'\nreaches = ['billing']\nnever = ['audit']\nonly = true"),
        "",
    )
    .exits(0);
    let ran = against(
        &shop(),
        "routes.toml",
        route("keys = 'order.*.#'\nreaches = ['billing']"),
        "",
    )
    .exits(1);
    let finding = &ran.findings("broken-route")[0];
    assert_eq!(
        [
            &finding["witness_key"],
            &finding["destination"],
            &finding["line"]
        ],
        [&json!("order.x.x"), &json!("billing"), &json!(3)]
    );
    assert!(
        texts(&finding["trace"])[0].contains("alternate exchange \"strays\""),
        "{finding}"
    );

    let ran = against(
        &shop(),
        "routes.toml",
        route("keys = '#'\nonly = ['billing']"),
        "",
    )
    .exits(1);
    assert_eq!(
        set(ran
            .findings("broken-route")
            .iter()
            .map(|own| text(&own["destination"]))),
        set(["audit", "lost"])
    );
    against(
        &shop(),
        "routes.toml",
        route("key = 'order.#'\nreaches = ['billing']"),
        "",
    )
    .exits(0);
}

#[test]
fn a_contract_that_only_the_routing_tables_break_names_the_nodes() {
    let contracts = unrouted("contracts")
        .from([data("dumps/natural-3.13.7")])
        .run()
        .exits(0)
        .stdout;
    let ran = unrouted("check --expect")
        .file("routes.toml", &contracts)
        .from([data("dumps/natural-3.13.7")])
        .json()
        .exits(1);
    let broken = ran.findings("broken-route");
    assert_eq!(
        (
            broken.len(),
            text(&broken[0]["destination"]),
            texts(&broken[0]["nodes"]).len()
        ),
        (1, "q0000", 3)
    );
    assert_eq!(ran.findings("dead-binding")[0]["lost_keys"], "all");
    unrouted("check --declared-only --expect")
        .file("routes.toml", &contracts)
        .from([data("dumps/natural-3.13.7")])
        .run()
        .exits(0);
}

#[test]
fn what_cannot_be_decided_never_passes() {
    for kind in ["x-jms-topic", "x-consistent-hash"] {
        let topology = json!([
            ["x", "orders", "topic"],
            ["x", "odd", kind],
            ["e", "orders", "odd", "odd.#"],
            ["b", "odd", "a", "1"],
            ["b", "odd", "b", "1"],
            ["b", "orders", "a", "plain"]
        ]);
        for promise in ["reaches = ['a']", "never = ['a']", "only = ['b']"] {
            against(
                &topology,
                "r.toml",
                route(&format!("keys = 'odd.#'\n{promise}")),
                "",
            )
            .exits(3)
            .says(&["not decided", "odd"]);
        }
        against(
            &topology,
            "r.toml",
            route("keys = 'plain'\nreaches = ['a']\nonly = true"),
            "",
        )
        .exits(0);
    }
    let misspelt = "[[route]]\nexchange = 'ordres'\nkeys = '#'\nnever = ['audit']";
    against(&shop(), "r.toml", misspelt, "")
        .exits(3)
        .says(&["there is no exchange"]);
    against(
        &shop(),
        "r.toml",
        route("keys = '#'\nnever = ['biling']"),
        "",
    )
    .exits(0)
    .says(&["is it misspelt?"]);
    let internal = "[[route]]\nexchange = 'amq.rabbitmq.trace'\nkeys = '#'\nnever = ['audit']";
    against(&shop(), "r.toml", internal, "").exits(3);
}

#[test]
fn a_contract_file_that_could_promise_less_than_meant_is_refused() {
    for (content, cause) in [
        (
            route("keys = '#'\nreach = ['billing']"),
            "line 6: unknown field `reach`",
        ),
        (route("keys = '#'"), "promises nothing"),
        (route("reaches = ['billing']"), "either `keys`"),
        (
            route("keys = '#'\nreaches = ['a']\nnever = ['a']"),
            "in both",
        ),
        (route("keys = #\nreaches = ['a']"), "line 5"),
        ("# nothing yet\n".into(), "no [[route]]"),
        ("format = 2\n[[way]]\n".into(), "format 2"),
    ] {
        against(&shop(), "routes.toml", content, "")
            .exits(2)
            .says(&[cause]);
    }
    against(
        &shop(),
        "routes.toml",
        crate::support::read("format-1/routes.toml"),
        "",
    )
    .exits(0)
    .says(&["\"contracts\": 3"]);
}

#[test]
fn expected_objects_are_missing_different_or_extra_and_defaults_are_no_difference() {
    let wanted = definitions(&json!([["x", "x", "topic"], ["x", "y", "direct"], ["b", "x", "q", "k"], ["b", "x", "r", "k"], ["p", "p", "^q", 1, {"max-length": 5}]])).to_string();
    let classic = json!({"x-queue-type": "classic"});
    let same = json!([["p", "p", "^q", 1, {"max-length": 5}], ["x", "y", "direct"], ["x", "x", "topic"], ["x", "amq.topic", "topic"], ["b", "x", "r", "k", {}, {"arguments": {}}], ["b", "x", "q", "k"], ["q", "q", classic]]);
    assert_eq!(
        rules(
            &against(
                &same,
                "d.json",
                &wanted,
                "--extra --ignore dead-end-exchange"
            )
            .exits(0)
        ),
        [""; 0]
    );

    let other = json!([["x", "x", "fanout"], ["b", "x", "q", "other"], ["q", "z"], ["p", "p", "^q", 1, {"max-length": 6}]]);
    let found = set(rules(&against(&other, "d.json", &wanted, "").exits(1)));
    assert_eq!(
        found,
        set([
            "different-exchange",
            "different-policy",
            "missing-binding",
            "missing-exchange",
            "missing-queue"
        ])
    );
    let more = set(rules(&against(&other, "d.json", &wanted, "--extra")));
    assert_eq!(&more - &found, set(["extra-binding", "extra-queue"]));
    against(
        &other,
        "d.json",
        r#"{"queues": [{"vhost": "other", "name": "q"}]}"#,
        "--vhost /",
    )
    .exits(2)
    .says(&["names no exchange"]);
}

#[test]
fn the_topology_operators_yaml_is_read_from_a_folder() {
    let object = |kind: &str, spec: &str| {
        format!(
            "apiVersion: rabbitmq.com/v1beta1\nkind: {kind}\nmetadata:\n  name: it\nspec:\n{spec}\n"
        )
    };
    let binding = |key: &str| {
        object(
            "Binding",
            &format!(
                "  source: orders\n  destination: 'no'\n  destinationType: queue\n  routingKey: {key}"
            ),
        )
    };
    let folder = Scratch::new();
    let exchange = object("Exchange", "  name: orders\n  type: topic\n  durable: true");
    folder.write(
        "k8s/a.yaml",
        format!(
            "---\n{exchange}---\n{}---\n",
            object("Queue", "  name: no\n  type: quorum\n  durable: true")
        ),
    );
    folder.write(
        "k8s/app.yaml",
        "apiVersion: apps/v1\nkind: Deployment\nspec:\n  alert: '{{ $labels.queue }}'\n",
    );
    folder.write("k8s/more/b.yaml", binding("'#.created'"));
    let check = |key: &str| {
        let topology = json!([["x", "orders", "topic"], ["q", "no", {"x-queue-type": "quorum"}], ["b", "orders", "no", key]]);
        on(&topology, "check --expect")
            .args([folder.path("k8s")])
            .json()
    };
    check("#.created")
        .exits(0)
        .says(&["app.yaml was passed over"]);
    assert_eq!(rules(&check("*.created").exits(1)), ["missing-binding"]);
    let as_json = |kind, spec| {
        format!(
            r#"{{"apiVersion": "rabbitmq.com/v1beta1", "kind": "{kind}", "{spec}": {{"name": "amq.gone"}}}}"#
        )
    };
    against(&shop(), "x.json", as_json("Exchange", "spec"), "")
        .exits(1)
        .says(&["missing-exchange"]);
    against(&shop(), "q.json", as_json("Queue", "sepc"), "")
        .exits(2)
        .says(&["has no `name`"]);
    for (key, cause) in [
        ("#.created", "is null"),
        ("'{{ .Values.key }}'", "template"),
        ("*.created", "invalid YAML"),
        ("{{ .Values.key }}", "template"),
        ("7", "must be a string"),
    ] {
        folder.write("k8s/more/b.yaml", binding(key));
        check("#.created").exits(2).says(&["b.yaml", cause]);
    }
}

#[test]
fn a_baseline_lets_only_new_findings_fail() {
    let (scratch, old) = (
        Scratch::new(),
        route("keys = 'order.#'\nreaches = ['billing']"),
    );
    let baseline = scratch.path("baseline.json");
    against(
        &shop(),
        "r.toml",
        &old,
        &format!("--write-baseline {baseline}"),
    )
    .exits(0);
    let with_baseline = format!("--baseline {baseline}");
    against(
        &shop(),
        "r.toml",
        format!("# moved down\n{old}"),
        &with_baseline,
    )
    .exits(0);
    let ran = against(
        &shop(),
        "r.toml",
        old.clone() + &route("keys = 'eu.#'\nreaches = ['audit']"),
        &with_baseline,
    )
    .exits(1);
    assert_eq!(ran.findings("broken-route").len(), 1);
    against(
        &shop(),
        "r.toml",
        &old,
        &format!("--baseline {}", data("format-1/baseline.json")),
    )
    .exits(0);
    scratch.write(
        "baseline.json",
        r#"{"format": "unrouted-baseline", "version": 2}"#,
    );
    against(&shop(), "r.toml", &old, &with_baseline)
        .exits(2)
        .says(&["format 2"]);
}

#[test]
fn ci_formats_carry_findings_and_gaps_and_names_stay_text() {
    let contracts = route("keys = 'a'\nreaches = [\"<b>&\\n::stop-commands::x\"]")
        + "[[route]]\nexchange = 'gone'\nkeys = '#'\nnever = ['a']";
    let print = |format| {
        on(&shop(), "check --format")
            .args([format, "--expect"])
            .file("my routes.toml", &contracts)
            .run()
            .exits(1)
    };
    let junit = print("junit").says(&["failures=\"1\"", "errors=\"1\"", "&lt;b&gt;&amp;"]);
    assert!(!junit.stdout.contains("<b>"));
    let run = &print("sarif").value()["runs"][0];
    let result = run["results"]
        .as_array()
        .unwrap()
        .iter()
        .find(|result| result["ruleId"] == "broken-route")
        .unwrap();
    let place = &result["locations"][0]["physicalLocation"];
    assert!(text(&place["artifactLocation"]["uri"]).ends_with("my%20routes.toml"));
    assert_eq!(
        [
            &place["region"]["startLine"],
            &run["invocations"][0]["executionSuccessful"]
        ],
        [&json!(3), &json!(false)]
    );
    let github = print("github").says(&[
        "routes.toml,line=3,title=broken-route",
        "::error title=not examined::",
    ]);
    assert!(
        github
            .stdout
            .lines()
            .all(|line| line.starts_with("::error ") || line.starts_with("::notice ")),
        "{github:?}"
    );
}

#[test]
fn a_diff_shows_effects_and_a_rewrite_has_none() {
    let scratch = Scratch::new();
    let diff = |before: Value, after: Value, more: &str| {
        let sides = [("a", before), ("b", after)]
            .map(|(name, side)| scratch.write(name, definitions(&side).to_string()));
        unrouted(&format!("diff {more}")).args(sides).json()
    };
    let bound = |keys: &[&str]| {
        keys.iter()
            .map(|key| json!(["b", "amq.topic", "q", key]))
            .collect::<Value>()
    };
    assert_eq!(
        diff(shop(), shop(), "").exits(0).value()["changes"],
        json!([])
    );
    let rewrite = diff(bound(&["a.#"]), bound(&["a", "a.*.#"]), "")
        .exits(1)
        .value();
    assert_eq!(
        (
            rewrite["changes"].as_array().unwrap().len(),
            &rewrite["effects"]
        ),
        (3, &json!([]))
    );
    diff(bound(&["a.#"]), bound(&["a", "a.*.#"]), "--fail-on effect").exits(0);
    let effect = |effect, key| json!({"vhost": "/", "exchange": "amq.topic", "queue": "q", "effect": effect, "witness_key": key});
    assert_eq!(
        diff(bound(&["a.#"]), bound(&["a.*.#", "b"]), "")
            .exits(1)
            .value()["effects"],
        json!([effect("lost", "a"), effect("gained", "b")])
    );

    let on_header = |value| json!([["b", "amq.headers", "q", "", {"a": value}]]);
    assert_eq!(
        diff(on_header(json!(null)), on_header(json!("x")), "").value()["effects"][0]["effect"],
        "lost"
    );
    let removed = diff(
        json!([["q", "q"], ["q", "rpc"]]),
        json!([["q", "q"]]),
        "--fail-on effect",
    )
    .exits(1)
    .value();
    assert_eq!(
        [
            &removed["effects"][0]["exchange"],
            &removed["effects"][0]["witness_key"]
        ],
        ["", "rpc"]
    );
    let sides = [
        "dumps/natural-3.13.7/definitions.json",
        "dumps/natural-3.13.7",
    ]
    .map(data);
    let effects = &unrouted("diff").args(sides).json().exits(1).value()["effects"];
    assert_eq!(
        (
            effects.as_array().unwrap().len(),
            text(&effects[0]["queue"])
        ),
        (1, "q0000")
    );
}

#[test]
fn the_engine_finds_redundant_bindings_closed_hops_and_dropped_keys() {
    let check = |topology: Value| on(&topology, "check").json().exits(0);
    let covered = |second| {
        json!([
            ["b", "amq.topic", "q", "a.*.b"],
            ["b", "amq.topic", "q", second]
        ])
    };
    assert_eq!(
        check(covered("a.#")).findings("redundant-binding")[0]["routing_key"],
        "a.*.b"
    );
    assert_eq!(
        check(covered("a.x.#")).findings("redundant-binding").len(),
        0
    );
    let hop = |onward| {
        json!([
            ["x", "x", "topic"],
            ["e", "amq.topic", "x", "a.#"],
            ["b", "x", "q", onward]
        ])
    };
    let counts = |onward| {
        ["impassable-hop", "leaky-hop"].map(|rule| check(hop(onward)).findings(rule).len())
    };
    assert_eq!(
        [counts("b.#"), counts("*.*"), counts("a.#")],
        [[1, 0], [0, 1], [0, 0]]
    );

    let survey = on(&shop(), "explain --exchange orders --keys eu.#")
        .json()
        .exits(1)
        .value();
    assert_eq!(
        (&survey["dropped"], &survey["queues"]),
        (
            &json!(["eu"]),
            &json!([{"queue": "audit", "all": false, "gets": "eu.x", "misses": "eu"}])
        )
    );
    on(&shop(), "explain --exchange orders --keys order.#")
        .run()
        .exits(0)
        .says(&["takes every key"]);
    on(
        &shop(),
        "unbind --dry-run --source eu --destination audit --routing-key eu.*.#",
    )
    .run()
    .exits(0)
    .says(&["loses messages published to exchange \"orders\", such as key \"eu.x\""]);
}
