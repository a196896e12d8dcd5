//! Definitions inside Kubernetes resources, and the operator's own resources.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use super::{CLEAN, assert_is_the_clean_topology, on_inputs};
use crate::support::{Run, Scratch, read, unrouted};

fn on_resource(line: &str, kind: &str, spec: &str) -> Run {
    let manifest = format!(
        "apiVersion: rabbitmq.com/v1beta1\nkind: {kind}\nmetadata: {{name: orders}}\nspec: {spec}\n"
    );
    unrouted(line).args(["--from", "-"]).stdin(manifest)
}

#[test]
fn definitions_are_found_in_a_config_map_and_in_a_secret() {
    assert_is_the_clean_topology("configmap-with-definitions.yaml");
    let clean = read(&format!("inputs/{CLEAN}"));
    let encoded = BASE64_STANDARD.encode(&clean);
    for (kind, field, value) in [
        ("Secret", "data", &encoded),
        ("Secret", "stringData", &clean),
        ("ConfigMap", "binaryData", &encoded),
    ] {
        let values = json!({"load.json": value, "rabbitmq.conf": "bG9nID0gMQ=="});
        let manifest = format!("apiVersion: v1\nkind: {kind}\n{field}: {values}\n");
        let folder = Scratch::new();
        assert_is_the_clean_topology(&folder.write("mq.yaml", manifest));
        assert_is_the_clean_topology(&folder.path(""));
    }
}

#[test]
fn damaged_definitions_in_a_config_map_are_refused_by_their_key() {
    let manifest = read("inputs/configmap-with-definitions.yaml");
    let folder = Scratch::new();
    folder.write("mq.yaml", manifest.replacen("\"fanout\",", "\"fanout\"", 1));
    let check = unrouted("check").from([folder.path("")]).run();
    check
        .exits(2)
        .says(&["definitions.json of ConfigMap \"mq\""]);
}

#[test]
fn a_super_stream_is_an_exchange_with_a_stream_for_each_key() {
    let queues_for = |spec: &str, key: &str| {
        let explain = format!("explain --exchange orders --routing-key {key}");
        on_resource(&explain, "SuperStream", spec).json().value()["queues"].clone()
    };
    assert_eq!(queues_for("{name: orders}", "2"), json!(["orders-2"]));
    assert_eq!(queues_for("{name: orders}", "3"), json!([]));
    let by_region = "{name: orders, partitions: 2, routingKeys: [eu, us]}";
    assert_eq!(queues_for(by_region, "us"), json!(["orders-us"]));

    let too_few_keys = on_resource("check", "SuperStream", "{name: orders, routingKeys: [eu]}");
    too_few_keys
        .run()
        .exits(2)
        .says(&["one string for each partition"]);
}

#[test]
fn a_field_or_a_kind_that_the_operator_lacks_is_named() {
    let misspelt = on_inputs("check --from operator-routing_key.yaml").run();
    misspelt.exits(2).says(&["`routing_key`", "`routingKey`"]);
    let outside = on_resource("check", "Queue", "{name: q}\ndurable: false").run();
    outside
        .exits(2)
        .says(&["`durable` stands outside the spec"]);
    let other_group = read("inputs/operator-same-policy-name.yaml").replacen(".com/", ".io/", 1);
    let other_group = unrouted("check --from -").stdin(other_group).run();
    other_group.exits(2).says(&["apiVersion"]);
    let plural = on_resource("check", "Queues", "{name: q}").run();
    plural.exits(2).says(&["Write it as Queue"]);

    for (kind, spec, named) in [
        ("Queue", "{name: q, messageTTL: 5}", "\"messageTTL\""),
        ("Topic", "{name: q}", "this kind"),
    ] {
        let check = on_resource("check", kind, spec).json().exits(1);
        assert_eq!(check.findings("invalid-definition").len(), 1);
        let text = on_resource("check", kind, spec).run();
        text.says(&[named]);
    }
    on_resource("check", "Queue", "{name: q, deletionPolicy: retain}")
        .run()
        .exits(0);
}
