//! `--user`: what refuses a publish, what is not known, and what the advice grants.

use serde_json::{Value, json};

use super::{definitions, explain, publish_to, snapshot};
use crate::support::{Ran, text};

fn publish_as(source: &Value, user: &str, exchange: &str, key: &str) -> Ran {
    let options = ["--user", user, "--exchange", exchange, "--routing-key", key];
    explain(source, "").args(options).run()
}

fn set_write_pattern(source: &mut Value, list: &str, user: &str, pattern: &str) {
    for permission in source[list].as_array_mut().unwrap() {
        if permission["user"] == user {
            permission["write"] = json!(pattern);
        }
    }
}

#[test]
fn a_refusal_names_the_pattern_and_has_no_queues() {
    let options = "--user orders-only --exchange amq.topic --routing-key site7 --queue site";
    let answer = explain(&definitions(), options).json().exits(1).value();
    assert_eq!(answer["outcome"], "refused");
    assert_eq!(answer["queues"], json!([]));
    assert_eq!(answer["onward"], json!([]));
    assert_eq!(answer["reaches_intended"], false);
    let write = &answer["way_in"]["permissions"][1];
    assert_eq!(write["permission"], "write");
    assert_eq!(write["allowed"], false);
    assert_eq!(write["pattern"], "^orders$");
    assert!(text(&answer["way_in"]["client_sees"]).contains("403"));

    publish_as(&definitions(), "orders-only", "orders", "new").exits(0);
}

#[test]
fn the_advised_write_pattern_adds_only_that_exchange() {
    let mut source = definitions();
    let advised = r"^amq\.topic$|^orders$";
    publish_as(&source, "orders-only", "amq.topic", "site7")
        .exits(1)
        .says(&[advised]);

    set_write_pattern(&mut source, "permissions", "orders-only", advised);
    publish_as(&source, "orders-only", "amq.topic", "site7").exits(0);
    publish_as(&source, "orders-only", "orders", "new").exits(0);
    publish_as(&source, "orders-only", "inner", "k").exits(1);
}

#[test]
fn the_default_exchange_is_called_amq_default_and_opens_every_queue() {
    let mut source = definitions();
    let ran = publish_as(&source, "reader", "", "plain").exits(1);
    ran.says(&[r#""^amq\.default$""#, "every queue in the vhost"]);
    set_write_pattern(&mut source, "permissions", "reader", r"^amq\.default$");
    publish_as(&source, "reader", "", "plain").exits(0);
}

#[test]
fn a_topic_pattern_with_slashes_is_corrected_and_not_widened() {
    let ask = |user| {
        publish_to(&definitions(), "mqtt", "site7/x")
            .args(["--user", user])
            .run()
    };
    ask("sensor").exits(1).says(&[
        r#"may write only "^site7/.*""#,
        r#"Change the write pattern to "^site7\..*""#,
        "QoS 0",
    ]);
    ask("fixed-sensor").exits(0);
}

#[test]
fn a_refused_user_also_learns_of_a_miss_behind_the_refusal() {
    let ran = publish_as(&definitions(), "reader", "orders", "New").exits(1);
    ran.says(&["[write-permission]", "[case]", "is not yet allowed"]);
}

#[test]
fn a_client_id_is_needed_only_if_it_can_change_the_answer() {
    let ask = |topic| publish_to(&definitions(), "mqtt", topic).args(["--user", "device"]);
    ask("users/d7/x").run().exits(3).says(&["MQTT client's id"]);
    ask("users/d7/x").args(["--client-id", "d7"]).run().exits(0);
    let ran = ask("users/d7/x").args(["--client-id", "d8"]).run();
    ran.exits(1).says(&[r#"(here "^users\.d8\.")"#]);
    ask("site7/x").run().exits(1).says(&["[topic-permission]"]);
}

#[test]
fn permissions_that_were_not_read_are_neither_allowed_nor_refused() {
    for list in ["permissions", "topic_permissions"] {
        let mut source = definitions();
        source.as_object_mut().unwrap().remove(list);
        let ran = publish_as(&source, "sensor", "amq.topic", "site7").exits(3);
        ran.says(&["UNKNOWN", "were not read", r#"routes it to queue "site""#]);
        // A message that no queue gets is lost either way.
        publish_as(&source, "sensor", "amq.topic", "nobody")
            .exits(1)
            .says(&["UNROUTABLE"]);
    }
}

#[test]
fn a_user_is_unknown_only_if_the_broker_has_no_other_backend() {
    let ask = |source: &Value, user| publish_as(source, user, "orders", "new");
    ask(&definitions(), "nobody")
        .exits(3)
        .says(&["LDAP or OAuth 2"]);
    ask(&definitions(), "outsider")
        .exits(1)
        .says(&["[no-vhost-permission]"]);

    let mut source = snapshot();
    ask(&source, "nobody").exits(1).says(&["[unknown-user]"]);

    let [internal, ldap] = ["rabbit_auth_backend_internal", "rabbit_auth_backend_ldap"];
    source["accounts"]["authorisation_backends"] = json!([internal, ldap]);
    ask(&source, "nobody").exits(3).says(&[ldap]);
    ask(&source, "reader").exits(1);
    ask(&source, "all").exits(0);

    source["accounts"]["authorisation_backends"] = json!([ldap, internal]);
    ask(&source, "reader").exits(3);
    ask(&source, "all").exits(3);
}

#[test]
fn a_pattern_that_cannot_be_evaluated_is_not_known() {
    for list in ["permissions", "topic_permissions"] {
        let mut source = definitions();
        set_write_pattern(&mut source, list, "fixed-sensor", "(\u{1b}[2J");
        let ran = publish_as(&source, "fixed-sensor", "amq.topic", "site7.x").exits(3);
        ran.says(&["cannot evaluate"]).never_says("\u{1b}");
    }
}

#[test]
fn a_result_that_depends_on_an_unread_version_is_not_known() {
    let mut source = definitions();
    publish_as(&source, "a.b", "amq.topic", "users.in.aXb").exits(1);
    source.as_object_mut().unwrap().remove("rabbit_version");
    publish_as(&source, "a.b", "amq.topic", "users.in.aXb").exits(3);
    publish_as(&source, "a.b", "amq.topic", "users.in.a.b").exits(0);
}

#[test]
fn a_pattern_is_evaluated_only_if_the_brokers_erlang_cannot_change_the_answer() {
    for (pattern, key, exit) in [
        (r"^site7\.a{,2}$", "site7.a", 3),
        (r"^site7\.\d{1, 2}$", "site7.1", 3),
        (r"^site7\.\d{1,2}$", "site7.1", 0),
        (r"^site7\.a\{,2}$", "site7.a{,2}", 0),
        (r"^[\w-.]+$", "site7.a-b", 0),
        (r"^[\w-.]+$", "site7.a+b", 1),
    ] {
        let mut source = definitions();
        set_write_pattern(&mut source, "topic_permissions", "fixed-sensor", pattern);
        publish_as(&source, "fixed-sensor", "amq.topic", key).exits(exit);
    }
}

#[test]
fn a_misspelt_exchange_is_not_added_to_the_write_pattern() {
    publish_as(&definitions(), "orders-only", "ordrs", "new")
        .exits(1)
        .says(&["check its name", "publish to exchange \"orders\""])
        .never_says("^ordrs$");
}
