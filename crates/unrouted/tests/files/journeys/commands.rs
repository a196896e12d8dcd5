//! Journeys in a batch, and for the keys of a pattern.

use serde_json::{Value, json};

use super::{delay, explain, one_vhost, shovel};

fn topology() -> Value {
    let to = |exchange| {
        shovel(json!({"src-queue": format!("to.{exchange}"), "dest-exchange": exchange}))
    };
    one_vhost(json!([
        ["x", "in", "topic"],
        ["x", "void", "direct"],
        ["x", "out", "fanout"],
        ["b", "out", "end", ""],
        ["q", "late", delay(1, "out", None)],
        ["q", "lost", delay(1, "void", None)],
        ["b", "in", "late", "good.late"],
        ["b", "in", "to.out", "good.moved"],
        ["b", "in", "lost", "bad.late"],
        ["b", "in", "to.void", "bad.moved"],
        ["shovel", "good", to("out")],
        ["shovel", "bad", to("void")],
    ]))
}

fn batch(lines: &[Value]) -> crate::support::Run {
    let lines: Vec<String> = lines.iter().map(Value::to_string).collect();
    explain(&topology(), "--batch").file("lines.jsonl", lines.join("\n"))
}

#[test]
fn a_plain_line_is_short_only_if_the_message_is_not_dropped_further_on() {
    let keys = ["good.late", "good.moved", "bad.late", "bad.moved"];
    let lines = keys.map(|key| json!({"exchange": "in", "routing_key": key}));
    let answers = batch(&lines).json().exits(0).lines();
    assert_eq!(answers[0], json!({"outcome": "routed", "queues": ["late"]}));
    assert_eq!(
        answers[1],
        json!({"outcome": "routed", "queues": ["to.out"]})
    );
    assert_eq!(answers[2]["journey"]["outcome"], "dropped");
    assert_eq!(answers[3]["journey"]["outcome"], "dropped");
    batch(&lines)
        .run()
        .says(&["2 routed as meant, 2 not", "dropped-onward", "shovel-path"]);
}

#[test]
fn a_line_with_a_queue_gets_the_whole_journey() {
    let line = json!({"exchange": "in", "routing_key": "good.late", "queue": "end"});
    let answer = batch(std::slice::from_ref(&line)).json().value();
    assert_eq!(answer["onward"][0]["queue"], "end");
    assert!(answer["risks"].is_array() && answer["next_steps"].is_array());
    batch(&[line]).run().says(&["1 routed as meant, 0 not"]);
}

#[test]
fn the_example_keys_of_a_pattern_are_followed() {
    let ask = |pattern| explain(&topology(), &format!("--exchange in --keys {pattern}")).run();
    ask("good.late")
        .exits(0)
        .says(&["it ends in queue \"end\""]);
    ask("bad.moved")
        .exits(1)
        .says(&["dropped at exchange \"void\""]);
}
