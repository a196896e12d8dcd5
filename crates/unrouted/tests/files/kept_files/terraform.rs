//! Terraform's JSON, with the attributes of the provider's schema.

use serde_json::{Value, json};

use super::{assert_is_the_clean_topology, on_inputs};
use crate::support::{Run, Scratch, items, read, unrouted};

fn resource(kind: &str, values: &Value) -> Value {
    json!({"address": format!("{kind}.it"), "mode": "managed", "type": kind, "values": values})
}

/// The clean file, as the provider's resources.
fn clean_resources() -> Vec<Value> {
    let export: Value = serde_json::from_str(&read("inputs/reference-definitions.json")).unwrap();
    let mut resources = Vec::new();
    for exchange in items(&export["exchanges"]) {
        let settings = json!([{"type": exchange["type"], "durable": true, "arguments": null}]);
        let values = json!({"name": exchange["name"], "vhost": "/", "settings": settings});
        resources.push(resource("rabbitmq_exchange", &values));
    }
    for queue in items(&export["queues"]) {
        let settings = json!([{"durable": true, "arguments_json": queue["arguments"].to_string()}]);
        let values = json!({"name": queue["name"], "vhost": "/", "settings": settings});
        resources.push(resource("rabbitmq_queue", &values));
    }
    for binding in items(&export["bindings"]) {
        resources.push(resource("rabbitmq_binding", binding));
    }
    resources
}

/// `field` is `values` for a state, and `planned_values` for a plan.
fn shown(field: &str, resources: &[Value]) -> Value {
    let root = json!({"child_modules": [{"resources": resources}]});
    json!({"format_version": "1.0", "terraform_version": "1.9.0", field: {"root_module": root}})
}

fn check(document: &Value) -> Run {
    unrouted("check --from -").stdin(document.to_string())
}

#[test]
fn a_state_and_a_plan_give_what_the_provider_declares() {
    let scratch = Scratch::new();
    for field in ["values", "planned_values"] {
        let document = shown(field, &clean_resources()).to_string();
        assert_is_the_clean_topology(&scratch.write("shown.json", &document));
        let pasted = format!("$ terraform show -json\n{document}\n");
        assert_is_the_clean_topology(&scratch.write("pasted.txt", pasted));
    }
    let mut resources = clean_resources();
    for resource in &mut resources {
        resource["instances"] = json!([{"attributes": resource["values"]}]);
        resource.as_object_mut().unwrap().remove("values");
    }
    let state = json!({"version": 4, "terraform_version": "1.9.0", "resources": resources});
    assert_is_the_clean_topology(&scratch.write("terraform.tfstate", state.to_string()));
}

#[test]
fn numbers_are_strings_in_arguments_but_not_in_a_policy() {
    let policy = json!([{
        "pattern": "^q", "apply_to": "queues", "priority": 0, "definition": {"message-ttl": "5"},
    }]);
    let policy = resource(
        "rabbitmq_policy",
        &json!({"name": "p", "vhost": "/", "policy": policy}),
    );
    let report = check(&shown("values", &[policy])).json().exits(0).value();
    assert_eq!(report["counts"]["policies"], 1);

    let settings = json!([{"durable": true, "arguments": {"x-message-ttl": "5"}}]);
    let queue = resource(
        "rabbitmq_queue",
        &json!({"name": "q", "settings": settings}),
    );
    let refused = check(&shown("planned_values", &[queue])).json().exits(1);
    assert_eq!(refused.findings("invalid-definition").len(), 1);
}

#[test]
fn a_shovel_is_followed_and_its_password_is_not_shown() {
    let uri = "amqp://mover:hunter2@/%2f";
    let info = json!([{
        "source_uri": "amqp://", "source_queue": "audit", "source_exchange": "",
        "destination_uri": "amqp://", "destination_queue": "parked", "destination_exchange": null,
    }]);
    let mut resources = clean_resources();
    resources.push(resource(
        "rabbitmq_shovel",
        &json!({"name": "s", "vhost": "/", "info": info}),
    ));
    let upstream = json!({"name": "u", "vhost": "/", "definition": [{"uri": uri}]});
    resources.push(resource("rabbitmq_federation_upstream", &upstream));
    let explain = unrouted("explain --from - --exchange orders --routing-key order.paid.eu");
    let explained = explain
        .stdin(shown("values", &resources).to_string())
        .json();
    let onward = explained.never_says("hunter2").value()["onward"].clone();
    assert_eq!(onward[0]["queue"], "parked", "{onward}");
}

#[test]
fn what_terraform_has_not_worked_out_is_refused() {
    let code = on_inputs("check --from topology.tf").run();
    code.exits(2).says(&["terraform show -json"]);

    let mut plan = shown("planned_values", &clean_resources());
    let change = |unknown: Value| {
        json!([{
            "address": "rabbitmq_binding.it", "type": "rabbitmq_binding",
            "change": {"after_unknown": unknown},
        }])
    };
    plan["resource_changes"] = change(json!({"id": true, "properties_key": true}));
    check(&plan).run().exits(0);
    plan["resource_changes"] = change(json!({"id": true, "routing_key": true}));
    let unknown = check(&plan).run().exits(2);
    unknown.says(&["`routing_key` of rabbitmq_binding.it"]);
}
