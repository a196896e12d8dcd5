//! How `publish` reads a batch, as its dry run shows.

use serde_json::{Value, json};

use crate::support::{Run, Scratch};
use crate::topology::on;

fn dry_run(batch: impl AsRef<[u8]>) -> Run {
    let topology = json!([
        ["b", "amq.topic", "billing", "order.#"],
        ["b", "amq.topic", "audit", "*.paid"],
        ["b", "amq.match", "printer", "", {"format": "pdf"}],
    ]);
    on(&topology, "publish --dry-run --batch").file("batch", batch)
}

/// A line to the queue `billing`, with these fields too.
fn line(mut fields: Value) -> String {
    fields["exchange"] = "".into();
    fields["routing_key"] = "billing".into();
    format!("{fields}\n")
}

#[test]
fn a_body_is_read_in_every_form() {
    let cases = [
        (json!({"body": "é"}), 2, ""),
        (json!({"body": {"n": 1}}), 7, ""),
        (
            json!({"payload": "abc", "payload_encoding": "string", "payload_bytes": 3}),
            3,
            "",
        ),
        (
            json!({"payload": "AP8A\nAP8A", "payload_encoding": "base64", "payload_bytes": 6}),
            6,
            "",
        ),
        (
            json!({"payload": "AP8A", "body": "AP8A", "payload_encoding": "base64"}),
            3,
            "",
        ),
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
    ];
    for (fields, bytes, warning) in cases {
        let ran = dry_run(line(fields.clone()))
            .json()
            .exits(0)
            .says(&[warning]);
        assert_eq!(ran.lines()[0]["body_bytes"], bytes, "{fields}");
        assert_eq!(
            ran.stderr.contains("warning"),
            !warning.is_empty(),
            "{fields}: {}",
            ran.stderr
        );
    }
}

#[test]
fn the_properties_of_a_line_come_before_the_options() {
    let lines = [
        line(json!({"body": ""})),
        line(json!({"body": "", "properties": []})),
        line(
            json!({"body": "", "properties": {"app_id": "shop", "delivery_mode": "1", "expiration": 5.0, "type": null}}),
        ),
    ];
    let forecasts = dry_run(lines.concat())
        .args(["--persistent", "--app-id", "replay"])
        .json()
        .exits(0)
        .lines();
    assert_eq!(
        forecasts
            .iter()
            .map(|forecast| forecast["properties"].clone())
            .collect::<Value>(),
        json!([
            {"app_id": "replay", "delivery_mode": 2, "content_type": "text/plain"},
            {"app_id": "replay", "delivery_mode": 2},
            {"app_id": "shop", "delivery_mode": 1, "expiration": "5"},
        ])
    );
}

#[test]
fn headers_among_the_properties_are_routed_on() {
    let message = r#"{"exchange": "amq.match", "routing_key": "", "properties": {"headers": {"format": "pdf"}}}"#;
    assert_eq!(
        dry_run(message).json().exits(0).lines()[0]["queues"],
        json!(["printer"])
    );
    let scratch = Scratch::new();
    let explain = on(
        &json!([["b", "amq.match", "printer", "", {"format": "pdf"}]]),
        "explain --batch",
    );
    assert_eq!(
        explain
            .args([scratch.write("batch", message)])
            .json()
            .lines()[0]["queues"],
        json!(["printer"])
    );
}

#[test]
fn a_line_that_would_lose_something_is_refused_with_its_cause() {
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
            json!({"properties": {"messageId": "m1"}}),
            "no property \"messageId\"",
        ),
        (
            json!({"properties": {"message_id": "m".repeat(256)}}),
            "256 bytes",
        ),
        (
            json!({"properties": {"delivery_mode": 3}}),
            "2 for persistent",
        ),
        (json!({"properties": {"priority": 256}}), "from 0 to 255"),
        (
            json!({"properties": {"timestamp": "today"}}),
            "whole number of seconds",
        ),
        (
            json!({"properties": {"expiration": "-1"}}),
            "whole number of milliseconds",
        ),
        (
            json!({"properties": {"headers": "a=1"}}),
            "the property headers",
        ),
        (
            json!({"properties": {"headers": {"a": 1}}, "headers": {"a": 2}}),
            "another in properties",
        ),
    ];
    let lines: String = cases
        .iter()
        .map(|(fields, _)| line(fields.clone()))
        .collect();
    let answers = dry_run(lines).json().exits(2).lines();
    assert_eq!(answers.len(), cases.len());
    for (answer, (_, cause)) in answers.iter().zip(cases) {
        assert!(
            answer["error"]
                .as_str()
                .is_some_and(|error| error.contains(cause)),
            "no {cause:?} in {answer}"
        );
    }
    for array in [
        "[{\"exchange\": \"\", \"routing_key\": \"q\"}]",
        "[\n{\"exchange\": \"\", \"routing_key\": \"q\"}\n]",
    ] {
        dry_run(array)
            .run()
            .exits(2)
            .says(&["is a JSON array", "jq -c"]);
    }
}

#[test]
fn a_dry_run_counts_what_each_queue_would_get() {
    let batch = "exchange,routing_key,queue,body\n\
                 amq.topic,order.paid,billing,\"two\nlines\"\n\
                 amq.topic,refund.paid,billing,b\n\
                 amq.topic,order.created,billing,c\n";
    dry_run(batch).run().exits(1).says(&[
        "line 4: a message to exchange \"amq.topic\" with key \"refund.paid\" would be routed to queue \"audit\", and not",
        "3 lines: 2 would be routed and 1 would miss. Nothing has been sent.",
        "queue \"audit\" in vhost \"/\" would get 2 messages, 2 of them meant for another queue\n",
        "queue \"billing\" in vhost \"/\" would get 2 messages\n",
    ]);
    dry_run(batch)
        .args(["--start-line", "5"])
        .run()
        .exits(0)
        .says(&["1 line: 1 would be routed"]);
    dry_run(batch)
        .args(["--start-line", "6"])
        .run()
        .exits(2)
        .says(&["no message at or after line 6"]);
}

#[test]
fn spaces_after_the_commas_of_a_csv_file_are_not_sent() {
    let read = |batch: &str| {
        let forecast = dry_run(batch).json().lines().remove(0);
        json!([forecast["routing_key"], forecast["body_bytes"]])
    };
    assert_eq!(
        read("exchange, routing_key, body\namq.topic, order.paid, \"a, \"\" b\n c\"\n"),
        json!(["order.paid", 9])
    );
    assert_eq!(
        read("exchange,routing_key,body\namq.topic, order.paid, a\n"),
        json!([" order.paid", 2])
    );
}
