//! How `publish` reads a batch, as its dry run shows.
//!
//! A batch is a file with one message a line, as JSON or CSV. A forecast is the dry run's answer
//! for one line.
//!
//! Topologies are in the short form of `crate::topology`: each entry declares an exchange ("x"), a
//! queue ("q"), a binding to a queue ("b") or to an exchange ("e"), or a policy ("p").

use serde_json::{Value, json};

use crate::support::{Run, read, text};
use crate::topology::on_topology;

/// A command on a broker with three queues.
fn on_broker(line: &str) -> Run {
    let topology = json!([
        ["b", "amq.topic", "billing", "order.#"],
        ["b", "amq.topic", "audit", "*.paid"],
        ["b", "amq.match", "printer", "", {"format": "pdf"}],
    ]);
    on_topology(&topology, line)
}

fn dry_run(batch: impl AsRef<[u8]>) -> Run {
    on_broker("publish --dry-run --batch").file("batch", batch)
}

/// A line with these fields, addressed to the queue `billing`.
fn line(fields: &Value) -> String {
    let mut line = fields.clone();
    line["exchange"] = "".into();
    line["routing_key"] = "billing".into();
    format!("{line}\n")
}

#[test]
fn saved_messages_are_read_unless_their_format_is_newer_or_their_two_keys_differ() {
    let saved = read("format-1/saved-messages.jsonl");
    let forecasts = dry_run(&saved).json().exits(0).lines();
    let sizes = forecasts.iter().map(|it| it["body_bytes"].clone());
    assert_eq!(Vec::from_iter(sizes), [5, 3]);

    let newer = dry_run(saved.replace("message-1", "message-2")).run();
    newer.exits(2).says(&["line 1", "Use a newer release"]);
    let edited = dry_run(saved.replace("a\u{fffd}", "other")).run();
    edited
        .exits(2)
        .says(&["line 2", "remove routing_key_base64"]);
}

#[test]
fn a_body_is_read_in_every_form() {
    // "é" is 2 bytes in UTF-8, `{"n":1}` is 7, and each "AP8A" is 3 bytes in base64.
    for (fields, body_bytes) in [
        (json!({"body": "é"}), 2),
        (json!({"body": {"n": 1}}), 7),
        (
            json!({"payload": "abc", "payload_encoding": "string", "payload_bytes": 3}),
            3,
        ),
        (
            json!({"payload": "AP8A\nAP8A", "payload_encoding": "base64", "payload_bytes": 6}),
            6,
        ),
        (
            json!({"payload": "AP8A", "body": "AP8A", "payload_encoding": "base64"}),
            3,
        ),
    ] {
        let ran = dry_run(line(&fields)).json().exits(0);
        assert_eq!(ran.lines()[0]["body_bytes"], body_bytes, "{fields}");
        assert!(!ran.stderr.contains("warning"), "{fields}: {}", ran.stderr);
    }
}

#[test]
fn a_field_that_is_not_sent_gets_a_warning() {
    for (fields, body_bytes, warning) in [
        (
            json!({"payload": "AP8A", "body": "other", "payload_encoding": "base64"}),
            5,
            "only body is sent",
        ),
        (json!({"message": "abc"}), 0, "its message is empty"),
        (
            json!({"body": "abc", "message_id": "m1"}),
            3,
            "its field message_id is not sent",
        ),
    ] {
        let ran = dry_run(line(&fields)).json().exits(0).says(&[warning]);
        assert_eq!(ran.lines()[0]["body_bytes"], body_bytes, "{fields}");
        assert!(ran.stderr.contains("warning"), "{fields}: {}", ran.stderr);
    }
}

#[test]
fn the_properties_of_a_line_override_the_options() {
    let properties =
        json!({"app_id": "shop", "delivery_mode": "1", "expiration": 5.0, "type": null});
    let lines = [
        line(&json!({"body": ""})),
        line(&json!({"body": "", "properties": []})),
        line(&json!({"body": "", "properties": properties})),
    ];
    let options = ["--persistent", "--app-id", "replay"];
    let forecasts = dry_run(lines.concat())
        .args(options)
        .json()
        .exits(0)
        .lines();
    let sent: Value = forecasts
        .iter()
        .map(|forecast| forecast["properties"].clone())
        .collect();
    // A line that has `properties` gets no default content type. Delivery mode 2 is persistent.
    let expected = json!([
        {"app_id": "replay", "delivery_mode": 2, "content_type": "text/plain"},
        {"app_id": "replay", "delivery_mode": 2},
        {"app_id": "shop", "delivery_mode": 1, "expiration": "5"},
    ]);
    assert_eq!(sent, expected);
}

#[test]
fn headers_among_the_properties_are_used_for_routing() {
    let message = json!({
        "exchange": "amq.match",
        "routing_key": "",
        "properties": {"headers": {"format": "pdf"}},
    });
    let publish = dry_run(message.to_string()).json().exits(0);
    assert_eq!(publish.lines()[0]["queues"], json!(["printer"]));
    let explain = on_broker("explain --batch")
        .file("batch", message.to_string())
        .json();
    assert_eq!(explain.lines()[0]["queues"], json!(["printer"]));
}

#[test]
fn a_line_that_would_lose_something_is_refused_with_its_cause() {
    let property = |name: &str, value: Value| json!({"properties": {name: value}});
    let cases = [
        (
            json!({"payload": "!", "payload_encoding": "base64"}),
            "not base64",
        ),
        (
            json!({"payload": "00", "payload_encoding": "hex"}),
            "payload_encoding is \"hex\"",
        ),
        (
            json!({"payload": "ab", "payload_bytes": "50001"}),
            "payload_bytes says 50001",
        ),
        (
            json!({"properties": "persistent"}),
            "properties must be a JSON object",
        ),
        (
            property("messageId", json!("m1")),
            "no property \"messageId\"",
        ),
        (property("message_id", json!("m".repeat(256))), "256 bytes"),
        (property("delivery_mode", json!(3)), "2 for persistent"),
        (property("priority", json!(256)), "from 0 to 255"),
        (
            property("timestamp", json!("today")),
            "whole number of seconds",
        ),
        (
            property("expiration", json!("-1")),
            "whole number of milliseconds",
        ),
        (property("headers", json!("a=1")), "the property headers"),
        (
            json!({"properties": {"headers": {"a": 1}}, "headers": {"a": 2}}),
            "another in properties",
        ),
    ];
    let batch: String = cases.iter().map(|(fields, _)| line(fields)).collect();
    let answers = dry_run(batch).json().exits(2).lines();
    assert_eq!(answers.len(), cases.len());
    for (answer, (_, cause)) in answers.iter().zip(cases) {
        let error = text(&answer["error"]);
        assert!(error.contains(cause), "no {cause:?} in {error}");
    }
}

#[test]
fn a_json_array_is_read_as_its_items() {
    let message = r#"{"exchange": "", "routing_key": "q"}"#;
    for array in [format!("[{message}]"), format!("[\n{message}\n]")] {
        dry_run(array)
            .run()
            .exits(1)
            .says(&["is a JSON array", "PLAN: 1 line"]);
    }
}

#[test]
fn a_dry_run_counts_what_each_queue_would_get() {
    // The first message takes lines 2 and 3.
    let batch = "exchange,routing_key,queue,body\n\
                 amq.topic,order.paid,billing,\"two\nlines\"\n\
                 amq.topic,refund.paid,billing,b\n\
                 amq.topic,order.created,billing,c\n";
    dry_run(batch).run().exits(1).says(&[
        "line 4: a message to exchange \"amq.topic\" with key \"refund.paid\" would be routed to \
         queue \"audit\", and not",
        "3 lines: 2 would be routed and 1 would not be routed as intended. Nothing has been sent.",
        "queue \"audit\" in vhost \"/\" would get 2 messages, 2 of them meant for another queue\n",
        "queue \"billing\" in vhost \"/\" would get 2 messages\n",
    ]);
    let from_line = |number| dry_run(batch).args(["--start-line", number]).run();
    from_line("5").exits(0).says(&["1 line: 1 would be routed"]);
    from_line("6")
        .exits(2)
        .says(&["no message at or after line 6"]);
}

#[test]
fn spaces_after_commas_are_dropped_only_if_the_csv_header_has_them() {
    let first_forecast = |batch: &str| dry_run(batch).json().lines().remove(0);

    let spaced =
        first_forecast("exchange, routing_key, body\namq.topic, order.paid, \"a, \"\" b\n c\"\n");
    assert_eq!(spaced["routing_key"], "order.paid");
    // The body is `a, " b`, a line break, and ` c`.
    assert_eq!(spaced["body_bytes"], 9);

    let unspaced = first_forecast("exchange,routing_key,body\namq.topic, order.paid, a\n");
    assert_eq!(unspaced["routing_key"], " order.paid");
    assert_eq!(unspaced["body_bytes"], 2);
}
