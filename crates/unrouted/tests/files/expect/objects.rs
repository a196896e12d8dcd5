//! Expected objects, from a definitions export and from the topology operator's YAML.
//!
//! An expected object is an exchange, queue, binding or policy that a file given to `--expect` says
//! must exist. The topology operator is RabbitMQ's Kubernetes operator for those objects.
//!
//! Topologies are in the short form of `crate::topology`: each entry declares an exchange ("x"), a
//! queue ("q"), a binding to a queue ("b") or to an exchange ("e"), or a policy ("p").

use serde_json::{Value, json};

use super::{check_against, shop};
use crate::support::{Ran, Scratch, set, text};
use crate::topology::{definitions, on_topology};

/// The rule of each warning and each error.
fn rules(ran: &Ran) -> Vec<String> {
    let report = ran.value();
    let findings = report["findings"].as_array().unwrap().iter();
    findings
        .filter(|finding| finding["severity"] != "info")
        .map(|finding| text(&finding["rule"]).into())
        .collect()
}

fn check_against_export(topology: &Value, options: &str) -> Ran {
    let expected = definitions(&json!([
        ["x", "x", "topic"],
        ["x", "y", "direct"],
        ["b", "x", "q", "k"],
        ["b", "x", "r", "k"],
        ["p", "p", "^q", 1, {"max-length": 5}]
    ]));
    check_against(topology, "d.json", &expected.to_string(), options)
}

#[test]
fn order_and_the_brokers_defaults_are_no_difference() {
    let topology = json!([
        ["p", "p", "^q", 1, {"max-length": 5}],
        ["x", "y", "direct"],
        ["x", "x", "topic"],
        ["x", "amq.topic", "topic"],
        ["b", "x", "r", "k", {}, {"arguments": {}}],
        ["b", "x", "q", "k"],
        ["q", "q", {"x-queue-type": "classic"}]
    ]);
    let ran = check_against_export(&topology, "--extra --ignore dead-end-exchange").exits(0);
    assert_eq!(rules(&ran), Vec::<String>::new());
}

#[test]
fn objects_are_reported_as_missing_or_different_and_on_request_as_extra() {
    let topology = json!([
        ["x", "x", "fanout"],
        ["b", "x", "q", "other"],
        ["q", "z"],
        ["p", "p", "^q", 1, {"max-length": 6}]
    ]);
    let by_default = set(rules(&check_against_export(&topology, "").exits(1)));
    let expected = [
        "different-exchange",
        "different-policy",
        "missing-binding",
        "missing-exchange",
        "missing-queue",
    ];
    assert_eq!(by_default, set(expected));

    let with_extra = set(rules(&check_against_export(&topology, "--extra")));
    assert_eq!(
        &with_extra - &by_default,
        set(["extra-binding", "extra-queue"])
    );
}

#[test]
fn a_file_that_expects_nothing_of_the_chosen_vhost_is_refused() {
    let export = r#"{"queues": [{"vhost": "other", "name": "q"}]}"#;
    check_against(&shop(), "d.json", export, "--vhost /")
        .exits(2)
        .says(&["names no exchange"]);
}

/// One object of the topology operator, as YAML.
fn operator_object(kind: &str, spec: &[&str]) -> String {
    format!(
        "apiVersion: rabbitmq.com/v1beta1\nkind: {kind}\nmetadata:\n  name: it\nspec:\n  {}\n",
        spec.join("\n  ")
    )
}

/// A folder of Kubernetes YAML with an exchange, a queue, a binding between them and a Deployment.
/// `key` is the binding's key, as it is written in YAML. The queue is called "no", which YAML can
/// take for false.
fn operator_folder(key: &str) -> Scratch {
    let exchange = operator_object(
        "Exchange",
        &["name: orders", "type: topic", "durable: true"],
    );
    let queue = operator_object("Queue", &["name: no", "type: quorum", "durable: true"]);
    let key = format!("routingKey: {key}");
    let binding = operator_object(
        "Binding",
        &[
            "source: orders",
            "destination: 'no'",
            "destinationType: queue",
            &key,
        ],
    );
    let deployment =
        "apiVersion: apps/v1\nkind: Deployment\nspec:\n  alert: '{{ $labels.queue }}'\n";

    let folder = Scratch::new();
    folder.write("k8s/a.yaml", format!("---\n{exchange}---\n{queue}---\n"));
    folder.write("k8s/app.yaml", deployment);
    folder.write("k8s/more/b.yaml", binding);
    folder
}

fn check_against_folder(folder: &Scratch, bound_key: &str) -> Ran {
    let topology = json!([
        ["x", "orders", "topic"],
        ["q", "no", {"x-queue-type": "quorum"}],
        ["b", "orders", "no", bound_key]
    ]);
    on_topology(&topology, "check --expect")
        .args([folder.path("k8s")])
        .json()
}

#[test]
fn the_topology_operators_yaml_is_read_from_a_folder() {
    let folder = operator_folder("'#.created'");
    check_against_folder(&folder, "#.created")
        .exits(0)
        .says(&["app.yaml was skipped"]);

    let ran = check_against_folder(&folder, "*.created").exits(1);
    assert_eq!(rules(&ran), ["missing-binding"]);
}

#[test]
fn a_key_that_yaml_does_not_read_as_written_is_refused() {
    for (key, error) in [
        ("#.created", "is null"),
        ("'{{ .Values.key }}'", "template"),
        ("*.created", "invalid YAML"),
        ("{{ .Values.key }}", "template"),
        ("7", "must be a string"),
    ] {
        check_against_folder(&operator_folder(key), "#.created")
            .exits(2)
            .says(&["b.yaml", error]);
    }
}

#[test]
fn the_topology_operators_objects_are_also_read_as_json() {
    let check = |kind: &str, spec_field: &str| {
        let object = json!({
            "apiVersion": "rabbitmq.com/v1beta1",
            "kind": kind,
            spec_field: {"name": "amq.gone"},
        });
        check_against(&shop(), "object.json", &object.to_string(), "")
    };
    check("Exchange", "spec")
        .exits(1)
        .says(&["missing-exchange"]);
    // `spec` is misspelt on purpose, so the object has no name.
    check("Queue", "sepc").exits(2).says(&["has no `name`"]);
}
