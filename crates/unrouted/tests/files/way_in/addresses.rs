//! MQTT topics, STOMP destinations and AMQP 1.0 addresses, and the settings that change them.

use serde_json::{Value, json};

use super::{add, definitions, explain, publish_to, snapshot};
use crate::support::Ran;

fn on_version(version: &str) -> Value {
    let mut source = definitions();
    source["rabbit_version"] = json!(version);
    source
}

#[test]
fn an_address_is_shown_with_the_exchange_and_key_that_it_means() {
    let cases = [
        ("mqtt", "site7/humidity", "amq.topic", "site7.humidity"),
        (
            "stomp",
            "/topic/site7.humidity",
            "amq.topic",
            "site7.humidity",
        ),
        ("stomp", "/exchange/a%2Fb/k", "a/b", "k"),
        ("stomp", "/amq/queue/plain", "", "plain"),
        ("amqp10", "/exchanges/orders/caf%C3%A9", "orders", "café"),
        ("amqp10", "/queues/a%20b", "", "a b"),
    ];
    for (protocol, address, exchange, key) in cases {
        let ran = publish_to(&definitions(), protocol, address)
            .json()
            .exits(0);
        let translation = &ran.value()["way_in"]["address"];
        assert_eq!(translation["text"], address);
        assert_eq!(translation["exchange"], exchange);
        assert_eq!(translation["routing_key"], key);
    }
    publish_to(&definitions(), "mqtt", "site7/humidity")
        .run()
        .says(&[
            r#"MQTT topic "site7/humidity" means exchange "amq.topic" with key "site7.humidity"."#,
            "mqtt.exchange was not read",
        ]);
}

#[test]
fn a_bad_address_is_refused_with_the_reason() {
    let cases = [
        ("stomp", "/topic/site7/humidity", "too many slashes"),
        ("stomp", "topic/site7", "no known prefix"),
        ("stomp", "/queue/", "name or the key is missing"),
        ("stomp", "/temp-queue/r", "only in the reply-to header"),
        ("stomp", "/\u{1b}[2J/x", r#""/\u{1b}[2J/x""#),
        ("amqp10", "/exchanges/orders/a b", r#"it is "a%20b""#),
        ("amqp10", "/exchanges/orders/100%", r#"it is "100%25""#),
        (
            "amqp10",
            "/exchanges/amq.default/plain",
            "Write /queues/NAME",
        ),
    ];
    for (protocol, address, reason) in cases {
        let ran = publish_to(&definitions(), protocol, address).run().exits(1);
        ran.says(&["REFUSED", "[invalid-address]", reason])
            .never_says("\u{1b}");
    }
}

#[test]
fn the_version_decides_which_amqp10_addresses_work() {
    let ask = |version, address| publish_to(&on_version(version), "amqp10", address).run();
    ask("3.13.7", "/exchange/orders/new").exits(0);
    ask("3.13.7", "/exchanges/orders/new")
        .exits(1)
        .says(&["needs RabbitMQ 4.0"]);
    ask("3.13.7", "/exchange/orders")
        .exits(3)
        .says(&["Ask again with that subject"]);
    ask("4.3.5", "/exchanges/orders/new").exits(0);
    ask("4.3.5", "/exchange/orders/a b")
        .exits(1)
        .says(&["amqp_address_v1", r#"Write "/exchanges/orders/a%20b""#]);

    let mut source = snapshot();
    source["rabbitmq_version"] = json!("4.3.5");
    publish_to(&source, "amqp10", "/exchange/orders/new")
        .run()
        .exits(0);
    source["protocols"]["permits_amqp10_v1_addresses"] = json!(false);
    publish_to(&source, "amqp10", "/exchange/orders/new")
        .run()
        .exits(1);
}

#[test]
fn only_an_address_of_version_1_takes_its_key_from_the_subject() {
    let ask = |address| publish_to(&definitions(), "amqp10", address).args(["--queue", "plain"]);
    ask("/exchange/orders")
        .args(["--subject", "new"])
        .run()
        .exits(0);
    ask("/exchange/orders")
        .run()
        .exits(1)
        .says(&["No subject was given"]);
    let ran = ask("/exchanges/orders").args(["--subject", "new"]).run();
    ran.exits(1).says(&["never takes it from the subject"]);
}

#[test]
fn a_link_without_an_address_needs_the_messages_to_field() {
    publish_to(&definitions(), "amqp10", "")
        .run()
        .exits(3)
        .says(&["`to` field"]);
}

#[test]
fn the_configured_exchanges_are_used_where_they_were_read() {
    let mut source = snapshot();
    source["protocols"]["mqtt"]["exchange"] = json!("inner");
    source["protocols"]["stomp"]["topic_exchange"] = json!("inner");
    let cases = [
        ("mqtt", "site7", "behind"),
        ("stomp", "/topic/site7", "behind"),
        ("stomp", "/exchange/amq.topic/site7", "behind"),
        ("amqp10", "/topic/site7", "site"),
    ];
    for (protocol, address, queue) in cases {
        let ran = publish_to(&source, protocol, address)
            .json()
            .never_says("is assumed");
        assert_eq!(ran.value()["queues"], json!([queue]), "{address}");
    }
}

#[test]
fn sparkplug_keeps_the_version_in_one_word() {
    let key_of = |source: &Value, topic| {
        publish_to(source, "mqtt", topic).json().value()["trace"]["routing_key"].clone()
    };
    let mut source = snapshot();
    assert_eq!(key_of(&source, "spBv1.0/a.b"), "spBv1.0.a.b");
    source["protocols"]["mqtt"]["sparkplug"] = json!(true);
    assert_eq!(key_of(&source, "spBv1.0/a.b"), "spBv1___0.a.b");
    assert_eq!(key_of(&source, "spCv1.0/a"), "spCv1.0.a");
}

#[test]
fn a_topic_that_is_too_long_for_amqp_is_routed_with_a_warning() {
    let ask = |length| {
        publish_to(
            &definitions(),
            "mqtt",
            &format!("site7/{}", "x".repeat(length)),
        )
    };
    ask(250).run().exits(0).says(&["longer than the 255 bytes"]);
    ask(249).run().exits(0).never_says("longer than");
}

#[test]
fn a_protocol_whose_plugin_is_off_is_refused() {
    let mut source = snapshot();
    source["protocols"]["mqtt"] = Value::Null;
    let ran = publish_to(&source, "mqtt", "site7").run();
    ran.exits(1).says(&["rabbitmq_mqtt is not running"]);
    publish_to(&source, "stomp", "/topic/site7").run().exits(0);
}

#[test]
fn a_stomp_queue_is_declared_on_send_and_gets_its_policy() {
    let mut source = definitions();
    let policy = json!({"name": "cap", "pattern": "^plian$", "definition": {"max-length": 5}});
    add(&mut source, "policies", policy);
    publish_to(&source, "stomp", "/queue/plian")
        .run()
        .exits(0)
        .says(&[r#"There is no queue "plian" yet"#, r#"policy "cap""#]);
    publish_to(&source, "stomp", "/amq/queue/plian")
        .run()
        .exits(1)
        .says(&["UNROUTABLE", r#"STOMP destination "/amq/queue/plain""#]);
}

#[test]
fn a_stomp_queue_with_other_arguments_is_refused() {
    let ask = |address| publish_to(&definitions(), "stomp", address);
    let ran = ask("/queue/limited").run().exits(1);
    ran.says(&["x-max-length", r#"Publish to "/amq/queue/limited""#]);
    ask("/amq/queue/limited").run().exits(0);
    ask("/queue/limited")
        .args(["--header", "x-max-length=1000"])
        .run()
        .exits(0);
}

#[test]
fn a_quorum_queue_is_in_doubt_while_the_default_queue_type_is_not_known() {
    let mut source = definitions();
    publish_to(&source, "stomp", "/queue/replicated")
        .run()
        .exits(1);
    source["vhosts"] = json!([{"name": "in"}]);
    let ran = publish_to(&source, "stomp", "/queue/replicated").run();
    ran.exits(3).says(&["default queue type"]);
}

#[test]
fn a_fix_is_one_that_the_protocol_can_send() {
    let ran = publish_to(&definitions(), "mqtt", "Site7/a/b").run();
    ran.exits(1).says(&[r#"MQTT topic "site7/a/b""#]);

    let to_number = "--queue number-3 --header n=3";
    let by_amqp = explain(&definitions(), to_number).args(["--exchange", "by-header"]);
    by_amqp.run().exits(1).says(&["publish with headers"]);
    explain(&definitions(), to_number)
        .args(["--protocol", "stomp", "--address", "/exchange/by-header"])
        .run()
        .exits(1)
        .never_says("publish with headers");
}

#[test]
fn a_subscription_is_shown_as_its_client_wrote_it() {
    let mut source = definitions();
    let queue = "mqtt-subscription-gatewayqos1";
    add(
        &mut source,
        "queues",
        json!({"name": queue, "durable": true}),
    );
    let binding = json!({
        "source": "amq.topic", "routing_key": "devices.*.cmd.#",
        "destination": queue, "destination_type": "queue",
    });
    add(&mut source, "bindings", binding);
    let shown = r#"filter "devices/+/cmd/#" (binding key "devices.*.cmd.#") of client "gateway""#;

    let ran = publish_to(&source, "mqtt", "devices/7/cmd/reboot").run();
    ran.exits(0).says(&[&format!("{shown} matches")]);
    let ran = explain(
        &source,
        "--exchange amq.topic --routing-key devices/7/cmd/reboot",
    )
    .run();
    ran.exits(1).says(&[&format!("{shown} does not match")]);
    let ran = explain(&source, "--exchange amq.topic --routing-key site7").json();
    assert!(ran.value()["way_in"].is_null());
}

fn send_with_header(header: &str) -> Ran {
    let send = publish_to(&definitions(), "stomp", "/amq/queue/plain");
    send.args(["--header", header]).run()
}

#[test]
fn a_stomp_header_that_must_be_a_number_is_checked() {
    for header in [
        "expiration=abc",
        "expiration=",
        "expiration=-1",
        "expiration=315360000001",
        "priority=high",
        "timestamp=1.5",
    ] {
        let phrases = ["REFUSED", "[invalid-header]", "ERROR frame"];
        send_with_header(header).exits(1).says(&phrases);
    }
    for header in ["expiration=+5000", "priority=300", "timestamp=-1"] {
        send_with_header(header).exits(0);
    }
}

#[test]
fn a_stomp_client_is_told_to_remove_its_cc_header() {
    send_with_header("CC=plain")
        .exits(1)
        .says(&["remove the header"])
        .never_says("add a binding");
    send_with_header("cc=plain").exits(0);
}
