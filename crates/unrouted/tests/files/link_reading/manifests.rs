//! Links and permissions in the YAML of the topology operator.

use serde_json::{Value, json};

use super::{address, snapshot_of, vhost};
use crate::support::{read, unrouted};

fn manifests() -> (&'static str, String) {
    ("manifests.yaml", read("links/manifests.yaml"))
}

#[test]
fn uris_and_user_names_come_from_the_secrets_in_another_file() {
    let snapshot = snapshot_of(&[manifests(), ("secrets.yaml", read("links/secrets.yaml"))]);
    assert_eq!(snapshot["notes"], json!([]));
    let vhost = vhost(&snapshot, "a");

    let shovel = &vhost["links"]["shovels"][0];
    assert_eq!(shovel["name"], "outbox-to-hq");
    assert_eq!(shovel["ack_mode"], "on-publish");
    let local = address(Value::Null, "a");
    assert_eq!(shovel["source"]["addresses"], json!([local]));
    let second = address(json!(["two.example.com", 5672]), "hq");
    assert_eq!(shovel["destination"]["addresses"][1], second);
    // The operator leaves out an empty key, so messages keep theirs.
    let destination = json!({"exchange": {"name": "hq", "key": null, "headers": null}});
    assert_eq!(shovel["destination"]["place"], destination);

    let upstream = &vhost["links"]["upstreams"][0];
    let remote = address(json!(["eu.example.com", 5671]), "eu");
    assert_eq!(upstream["addresses"], json!([remote]));
    assert_eq!(upstream["max_hops"], 2);

    let permission = json!({"user": "till-7", "configure": "", "write": "^tills$", "read": ""});
    assert_eq!(vhost["permissions"]["users"], json!([permission]));
    assert_eq!(vhost["permissions"]["topics"][0]["write"], "^site7\\.");
}

#[test]
fn without_the_secrets_a_link_has_no_address_and_the_permissions_are_unread() {
    let snapshot = snapshot_of(&[manifests()]);
    let vhost = vhost(&snapshot, "a");
    let source = &vhost["links"]["shovels"][0]["source"];
    assert_eq!(source["addresses"], json!([]));
    assert_eq!(source["place"]["queue"], "outbox");
    assert_eq!(vhost["permissions"]["users"], Value::Null);
    assert_eq!(vhost["permissions"]["topics"][0]["user"], "sensor");

    let (name, text) = manifests();
    unrouted("check --from").file(name, text).run().says(&[
        "Add Secret \"outbox-uris\"",
        "the name of the user in Permission \"till\"",
    ]);
}

#[test]
fn a_key_that_yaml_takes_for_a_comment_is_refused() {
    let (name, text) = manifests();
    let text = text.replace("destExchangeKey: \"\"", "destExchangeKey: #");
    let ran = unrouted("check --from").file(name, text).run();
    ran.exits(2)
        .says(&["Shovel \"outbox\"", "`destExchangeKey` is null"]);
}

#[test]
fn a_kind_in_the_wrong_case_is_refused_and_not_skipped() {
    let (name, text) = manifests();
    let text = text.replace("kind: Shovel", "kind: shovel");
    let ran = unrouted("check --from").file(name, text).run();
    ran.exits(2).says(&["Write it as Shovel"]);
}
