//! Topologies in the forms in which teams keep them. `inputs/reference-definitions.json` is the
//! clean file that several of them hold.

mod folders;
mod kubernetes;
mod terraform;
mod tickets;

use crate::support::{Run, data, unrouted};

const CLEAN: &str = "reference-definitions.json";

/// A command that runs in the folder of the samples.
fn on_inputs(line: &str) -> Run {
    unrouted(line).in_folder(data("inputs"))
}

#[track_caller]
fn assert_is_the_clean_topology(path: &str) {
    let diff = on_inputs("diff")
        .args([CLEAN, path])
        .json()
        .exits(0)
        .value();
    assert_eq!(diff["changes"], serde_json::json!([]));
}

#[test]
fn a_json_array_and_a_padded_csv_get_the_answers_of_json_lines() {
    let answers = |batch: &str| {
        let explain = on_inputs(&format!("explain --from {CLEAN} --batch")).args([batch]);
        let lines = explain.json().exits(0).lines();
        Vec::from_iter(
            lines
                .iter()
                .map(|it| (it["outcome"].clone(), it["queues"].clone())),
        )
    };
    let array = crate::support::read("inputs/batch-json-array.json");
    let items: Vec<serde_json::Value> = serde_json::from_str(&array).unwrap();
    let scratch = crate::support::Scratch::new();
    let lines: String = items.iter().map(|item| format!("{item}\n")).collect();
    let expected = answers(&scratch.write("lines.jsonl", lines));
    assert_eq!(expected.len(), 3);
    assert_eq!(answers("batch-json-array.json"), expected);
    assert_eq!(answers("batch-space-after-comma.csv")[..3], expected);

    let awkward = r#"[{"exchange":"x","routing_key":"a\",]\\"},{"exchange":"","routing_key":""}]"#;
    assert_eq!(answers(&scratch.write("awkward.json", awkward)).len(), 2);
    for (damaged, cause) in [
        (&array[..array.len() - 3], "cut short"),
        (&format!("{array}{array}"), "other text follows"),
    ] {
        let explain = on_inputs(&format!("explain --from {CLEAN} --batch"));
        explain
            .file("damaged.json", damaged)
            .run()
            .exits(2)
            .says(&[cause]);
    }
}

#[test]
fn padding_that_a_spreadsheet_has_kept_is_not_a_part_of_the_key() {
    let explain = |csv: &str| on_inputs(&format!("explain --from {CLEAN} --batch -")).stdin(csv);
    for csv in [
        "\"exchange\",\" routing_key\"\n\"orders\",\" order.paid\"\n",
        "exchange , routing_key , note\norders   , order.paid  , x\n",
        " routing_key,exchange\n order.paid,orders\n",
        "exchange, routing_key,\norders, order.paid,\n",
    ] {
        assert_eq!(explain(csv).json().lines()[0]["outcome"], "routed", "{csv}");
    }
    let mixed_line_ends = explain("exchange,routing_key\norders,a\rorders,b\r").run();
    mixed_line_ends.says(&["carriage return"]);
    let meant = explain("exchange,routing_key\norders, order.paid\n").json();
    assert_eq!(meant.lines()[0]["outcome"], "unroutable");
}

#[test]
fn a_character_that_a_person_cannot_see_is_named() {
    let comma = on_inputs("check --from definitions-trailing-comma.json").run();
    comma.exits(2).says(&["line 85", "comma"]);
    let contract = on_inputs(&format!("check --from {CLEAN} --expect contract-nbsp.toml")).run();
    contract.exits(2).says(&["line 3", "no-break space"]);

    let manifest = "apiVersion: rabbitmq.com/v1beta1\nkind: Queue\nspec:\n\u{a0} name: q\n";
    for (flag, content, cause) in [
        ("--from", "{\"queues\":\u{a0}[]}", "no-break space"),
        ("--from", "{\"queues\": [{“name”: \"q\"}]}", "curly quote"),
        ("--from", manifest, "no-break space"),
        ("--config", "format =\u{a0}1\n", "no-break space"),
    ] {
        let check = on_inputs(&format!("check --from {CLEAN} {flag}"));
        check.file("file", content).run().exits(2).says(&[cause]);
    }
}
