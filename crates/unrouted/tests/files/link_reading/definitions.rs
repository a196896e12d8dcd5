//! Links and permissions in a definitions export, and in saved lists.

use serde_json::{Value, json};

use super::{address, export_with, parameter, snapshot_of, vhost};
use crate::support::unrouted;

fn shovel(definition: Value) -> Value {
    let export = export_with(&[parameter("shovel", "s", definition)]);
    let snapshot = snapshot_of(&[("export.json", export)]);
    vhost(&snapshot, "a")["links"]["shovels"][0].clone()
}

#[test]
fn a_shovel_keeps_its_ends_its_key_and_its_ack_mode() {
    let shovel = shovel(json!({
        "src-uri": "amqp://", "src-exchange": "events", "src-exchange-key": "order.#",
        "dest-uri": ["amqps://u:hunter2@EU.example.com/h%2Fq?password=hunter2", "amqp://[::1]:7"],
        "dest-exchange": "hq", "dest-exchange-key": "orders",
        "ack-mode": "no-ack", "delete-after": "queue-length",
    }));
    let source = json!({"exchange": {"name": "events", "binding_key": "order.#"}});
    assert_eq!(shovel["source"]["place"], source);
    // A shovel's URI without a path means `/`, although the shovel is declared in `a`.
    let local = address(Value::Null, "/");
    assert_eq!(shovel["source"]["addresses"], json!([local]));
    let remote = [
        address(json!(["eu.example.com", 5671]), "h/q"),
        address(json!(["::1", 7]), "/"),
    ];
    assert_eq!(shovel["destination"]["addresses"], json!(remote));
    let destination = json!({"exchange": {"name": "hq", "key": "orders", "headers": null}});
    assert_eq!(shovel["destination"]["place"], destination);
    assert_eq!(shovel["ack_mode"], "no-ack");
    assert_eq!(shovel["is_temporary"], true);
    assert_eq!(shovel["status"], Value::Null);
}

#[test]
fn each_protocol_of_a_shovel_reads_its_uri_in_its_own_way() {
    let shovel = shovel(json!({
        "src-protocol": "local", "src-uri": "amqp://ignored.example.com/b", "src-queue": "q",
        "src-delete-after": "never", "delete-after": 5,
        "dest-protocol": "amqp10", "dest-address": "/queues/z",
        "dest-uri": ["amqp://u:hunter2@eu.example.com?hostname=vhost:hq", "amqp://unused"],
    }));
    let local = address(Value::Null, "b");
    assert_eq!(shovel["source"]["addresses"], json!([local]));
    let remote = address(json!(["eu.example.com", 5672]), "hq");
    assert_eq!(shovel["destination"]["addresses"], json!([remote]));
    assert_eq!(shovel["destination"]["place"]["address"], "/queues/z");
    assert_eq!(shovel["ack_mode"], "on-confirm");
    assert_eq!(shovel["is_temporary"], false);
}

#[test]
fn an_upstream_without_a_path_is_in_the_vhost_that_declares_it() {
    let uris = json!({"uri": ["amqp://eu.example.com", "amqp:///b"], "max-hops": 2});
    let members = json!([{"upstream": "eu", "exchange": "other"}]);
    let export = export_with(&[
        parameter("federation-upstream", "eu", uris),
        parameter("federation-upstream-set", "set", members),
    ]);
    let snapshot = snapshot_of(&[("export.json", export)]);
    let links = &vhost(&snapshot, "a")["links"];
    let addresses = [
        address(json!(["eu.example.com", 5672]), "a"),
        address(Value::Null, "b"),
    ];
    assert_eq!(links["upstreams"][0]["addresses"], json!(addresses));
    assert_eq!(links["upstreams"][0]["max_hops"], 2);
    assert_eq!(links["upstream_sets"][0]["members"][0]["exchange"], "other");
    assert_eq!(vhost(&snapshot, "b")["links"]["upstreams"], json!([]));
}

#[test]
fn a_definition_that_cannot_be_understood_makes_a_check_incomplete() {
    let check = |change: Value| {
        let mut definition = json!({
            "src-uri": "amqp://eu.example.com", "src-queue": "q",
            "dest-uri": "amqp:///a", "dest-queue": "z",
        });
        for (field, value) in change.as_object().unwrap() {
            definition[field] = value.clone();
        }
        let export = export_with(&[parameter("shovel", "s", definition)]);
        unrouted("check --from").file("export.json", export).run()
    };
    check(json!({})).exits(0);
    for (change, cause) in [
        (json!({"src-exchange": "x"}), "it has both `src-queue` and"),
        (json!({"src-queue": null}), "it has neither `src-queue` nor"),
        (json!({"dest-uri": null}), "it has no `dest-uri`"),
        (json!({"src-protocol": "mqtt"}), "`src-protocol` is not"),
        (json!({"dest-queue": 7}), "`dest-queue` is not a string"),
    ] {
        let named = "shovel \"s\" in vhost \"a\" could not be read";
        check(change).exits(3).says(&[named, cause]);
    }
}

#[test]
fn only_the_links_that_a_file_does_not_list_are_named_as_not_examined() {
    let check = |export: String| unrouted("check --from").file("export.json", export).run();
    check(json!({"vhosts": [{"name": "a"}]}).to_string()).says(&["shovels; federation links;"]);
    check(export_with(&[]))
        .says(&["shovels in the nodes' config files"])
        .never_says("federation links");
}

#[test]
fn the_parts_of_a_split_export_are_merged() {
    let topology = json!({"queues": [{"vhost": "a", "name": "q"}]});
    let permissions = json!({
        "users": [{"name": "app", "tags": "monitoring,management", "password_hash": "hunter2"}],
        "permissions": [
            {"vhost": "a", "user": "app", "configure": "", "write": "^x$", "read": ".*"},
            {"vhost": "gone", "user": "app", "configure": "", "write": "", "read": ""},
        ],
        "topic_permissions": [
            {"vhost": "a", "user": "app", "exchange": "x", "write": "^k", "read": ""},
        ],
    });
    // rabbitmqctl gives a parameter's value as a string.
    let definition = json!({"uri": "amqp://u:hunter2@eu.example.com"}).to_string();
    let listed = json!([{"component": "federation-upstream", "name": "eu", "value": definition}]);
    let snapshot = snapshot_of(&[
        ("permissions.json", permissions.to_string()),
        ("parameters.json", listed.to_string()),
        ("topology.json", topology.to_string()),
    ]);
    assert_eq!(snapshot["vhosts"].as_array().unwrap().len(), 1);
    let vhost = vhost(&snapshot, "a");
    assert_eq!(vhost["permissions"]["users"][0]["write"], "^x$");
    assert_eq!(vhost["permissions"]["topics"][0]["write"], "^k");
    assert_eq!(vhost["links"]["upstreams"][0]["name"], "eu");
    assert_eq!(vhost["links"]["shovels"], Value::Null);
    let user = json!({"name": "app", "tags": ["management", "monitoring"]});
    assert_eq!(snapshot["accounts"]["users"], json!([user]));
}

#[test]
fn an_export_whose_users_were_removed_does_not_show_who_exists() {
    let permission = json!({"vhost": "a", "user": "app", "configure": "", "write": "", "read": ""});
    let export = json!({
        "vhosts": [{"name": "a"}], "users": [{"name": "admin"}], "permissions": [permission],
    });
    let snapshot = snapshot_of(&[("export.json", export.to_string())]);
    assert_eq!(snapshot["accounts"], Value::Null);
}

#[test]
fn a_permission_without_a_pattern_is_refused_with_its_line() {
    let export = "{\"vhosts\": [{\"name\": \"a\"}], \"permissions\": [\n{\"user\": \"app\"}]}";
    let ran = unrouted("check --from").file("export.json", export).run();
    ran.exits(2)
        .says(&["line 2", "`permissions` has no string `configure`"]);
}

#[test]
fn listings_of_permissions_consumers_and_link_states_are_not_taken_for_queues() {
    let session = "\
$ rabbitmqctl list_permissions -p a
Listing permissions for vhost \"a\" ...
user\tconfigure\twrite\tread
app\t.*\t.*\t.*
$ rabbitmqctl list_consumers -p a
Listing consumers in vhost a ...
queue_name\tchannel_pid\tconsumer_tag\tack_required\tprefetch_count\tactive\targuments
jobs\t<rabbit@mq.1.2.0>\tctag\ttrue\t1\ttrue\t[]
$ rabbitmqctl list_parameters -p a
Listing runtime parameters for vhost \"a\" ...
component\tname\tvalue
shovel\ts\t{\"src-uri\":\"amqp://u:hunter2@eu.example.com\"}
$ curl mq.example.com/api/shovels
[{\"node\":\"n\",\"timestamp\":\"t\",\"name\":\"s\",\"vhost\":\"a\",\"type\":\"dynamic\",\"state\":\"running\"}]
$ rabbitmqctl list_queues -p a
name\tmessages
jobs\t0
";
    let snapshot = snapshot_of(&[("session.txt", session.into())]);
    let vhost = vhost(&snapshot, "a");
    assert_eq!(vhost["queues"].as_array().unwrap().len(), 1);
    for unread in ["links", "permissions", "clients"] {
        assert_eq!(vhost[unread], Value::Null, "{unread}");
    }
}
