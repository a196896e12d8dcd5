//! `explain --batch` reads JSON lines and CSV, and answers each line in its place.
//!
//! Topologies are in the short form of `crate::topology`: each entry declares an exchange ("x"), a
//! queue ("q"), a binding to a queue ("b") or to an exchange ("e"), or a policy ("p").

use std::io::{BufRead, BufReader, Write};

use serde_json::{Value, json};

use crate::support::{Ran, Scratch, data, unrouted};
use crate::topology::on_topology;

const JSON_LINES: &str = r#"{"exchange":"amq.topic","routing_key":"a.b","time":1}

{"exchange":"amq.topic","routing_key":"A.b"}
{"exchange":"amq.match","routing_key":"","headers":{"n":3}}"#;

/// The same messages, with a cell of two lines and a cell with a stray quote.
const CSV: &str = r#"exchange,routing_key,headers,note
amq.topic,a.b,,"two
lines"
amq.topic,A.b,,
amq.match,,"{""n"":3}",5" disk
"#;

/// The CSV as a spreadsheet may save it: a title, semicolons, CRLF, and UTF-16 with a byte order
/// mark.
fn spreadsheet_export() -> Vec<u8> {
    let table = CSV.replace(',', ";").replace("routing_key", "Routing Key");
    let text = format!("\u{feff}Failed events\n\n{table}").replace('\n', "\r\n");
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

fn field_of_each_answer(ran: &Ran, field: &str) -> Value {
    let answers = ran.lines().into_iter();
    answers.map(|answer| answer[field].clone()).collect()
}

#[test]
fn a_batch_reads_the_same_as_json_lines_and_as_csv() {
    let scratch = Scratch::new();
    let topology = json!([["b", "amq.topic", "q", "a.#"], ["b", "amq.match", "h", "", {"n": 3}]]);
    for content in [JSON_LINES.into(), CSV.into(), spreadsheet_export()] {
        let file = scratch.write("batch", &content);
        let explain = || on_topology(&topology, "explain --batch").args([&file]);
        // "A.b" reaches no queue. The summary counts it once, under the cause `case`.
        let queues = field_of_each_answer(&explain().json().exits(0), "queues");
        assert_eq!(queues, json!([["q"], [], ["h"]]));
        explain()
            .run()
            .exits(0)
            .says(&["3 lines: 2 routed as meant, 1 not", "1  case"]);
    }
}

#[test]
fn a_bad_line_keeps_its_place_and_the_rest_are_answered() {
    let good = r#"{"exchange":"","routing_key":"q"}"#;
    let lines = [good, r#"{"exchange":"x"}"#, r#"{"exchange":"#, good];
    let ran = on_topology(&json!([["q", "q"]]), "explain --batch")
        .file("batch", lines.join("\n"))
        .json()
        .exits(2)
        .says(&[
            "line 2: missing field `routing_key`",
            "line 3: the JSON is cut short",
        ]);
    let outcomes = field_of_each_answer(&ran, "outcome");
    assert_eq!(outcomes, json!(["routed", "unknown", "unknown", "routed"]));
}

#[test]
fn a_file_without_usable_lines_is_an_error() {
    for (content, phrase) in [
        ("hello\n", "not recognised"),
        ("", "no messages"),
        ("exchange,routing_key\n", "no messages"),
        ("exchange,routing_key\r,q\r", "carriage return"),
    ] {
        on_topology(&json!([]), "explain --batch")
            .file("unusable", content)
            .run()
            .exits(2)
            .says(&[phrase]);
    }
}

#[test]
fn a_batch_on_stdin_is_answered_line_by_line() {
    let (mut child, _home) = unrouted("explain --format json --batch -")
        .from([data("reports/hash-on-direct/definitions.json")])
        .spawn();
    let mut questions = child.stdin.take().unwrap();
    let mut answers = BufReader::new(child.stdout.take().unwrap()).lines();
    for (key, outcome) in [("#", "\"routed\""), ("a", "\"unroutable\"")] {
        let question = json!({"exchange": "billing", "routing_key": key});
        writeln!(questions, "{question}").unwrap();
        let answer = answers.next().unwrap().unwrap();
        assert!(answer.contains(outcome), "{answer}");
    }
    drop(questions);
    assert!(child.wait().unwrap().success());
}
