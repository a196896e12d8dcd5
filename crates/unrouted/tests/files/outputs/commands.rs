//! The text and the JSON of every command that needs no broker.
//!
//! A transcript is the command lines with all that they print. Each is compared with a reviewed
//! copy, which insta calls a snapshot. The command `snapshot` and its files are something else:
//! they hold what was read from a broker.

use serde_json::json;

use crate::support::{Scratch, Transcript, data};

/// The lab's example topology, with one dead binding.
const LAB: &str = "--from format-1/snapshot.json";
const DAMAGED: &str = "--from dumps/3.13.7-mnesia/damaged --vhost lab";
const HEALTHY: &str = "--from dumps/3.13.7-mnesia/healthy --vhost lab";

fn as_text_and_json(lines: &[&str]) -> String {
    let mut transcript = Transcript::default();
    for line in lines {
        transcript.run(line);
        transcript.run(&format!("{line} --format json"));
    }
    transcript.text().to_owned()
}

#[test]
fn check() {
    insta::assert_snapshot!(as_text_and_json(&[
        &format!("check --all {LAB}"),
        &format!("check {HEALTHY}"),
        &format!("check --expect format-1/routes.toml {LAB}"),
        "check --from no-such-file",
    ]));
}

#[test]
fn check_for_ci_systems() {
    let mut transcript = Transcript::default();
    for format in ["junit", "sarif", "github"] {
        transcript.run(&format!("check {LAB} --format {format}"));
    }
    insta::assert_snapshot!(transcript.text());
}

#[test]
fn explain() {
    insta::assert_snapshot!(as_text_and_json(&[
        &format!("explain --exchange orders --routing-key order.shipped.eu {LAB}"),
        &format!("explain --exchange orders --routing-key order.created.eu --queue billing {LAB}"),
        &format!("explain --exchange reports --header format=csv {LAB}"),
        &format!("explain --exchange jobs --keys '#' {LAB}"),
    ]));
}

#[test]
fn explain_a_batch() {
    let line = |key| json!({"exchange": "jobs", "routing_key": key});
    let batch = format!("{}\n{}\nnot JSON\n", line("resize"), line("resise"));
    let mut transcript = Transcript::default();
    for format in ["text", "json"] {
        transcript.run_with(
            &format!("explain --batch - {LAB} --format {format}"),
            |run| run.stdin(batch.clone()),
        );
    }
    insta::assert_snapshot!(transcript.text());
}

#[test]
fn diff() {
    insta::assert_snapshot!(as_text_and_json(&[
        "diff dumps/3.13.7-mnesia/healthy dumps/3.13.7-mnesia/damaged --vhost lab",
        "diff format-1/snapshot.json format-1/snapshot.json",
    ]));
}

#[test]
fn contracts() {
    insta::assert_snapshot!(as_text_and_json(&[&format!("contracts {LAB}")]));
}

#[test]
fn paths() {
    insta::assert_snapshot!(as_text_and_json(&[&format!(
        "paths --exchange orders {LAB}"
    )]));
}

#[test]
fn graph() {
    let mut transcript = Transcript::default();
    for format in ["svg", "dot", "mermaid", "json"] {
        transcript.run(&format!("graph --through orders {LAB} --format {format}"));
    }
    insta::assert_snapshot!(transcript.text());
}

#[test]
fn snapshot() {
    let mut transcript = Transcript::default();
    for format in ["text", "json"] {
        let scratch = Scratch::new();
        transcript.run_with(
            &format!("snapshot --output saved.json --format {format}"),
            |run| {
                run.from([data("format-1/snapshot.json")])
                    .in_folder(scratch.path(""))
            },
        );
    }
    insta::assert_snapshot!(transcript.text());
}

#[test]
fn the_plan_of_a_repair() {
    insta::assert_snapshot!(as_text_and_json(&[
        &format!("repair {DAMAGED}"),
        &format!("repair {HEALTHY}")
    ]));
}

#[test]
fn dry_runs() {
    insta::assert_snapshot!(as_text_and_json(&[
        &format!("bind --source jobs --destination printer --routing-key print --dry-run {LAB}"),
        &format!("unbind --source jobs --destination exports --routing-key export --dry-run {LAB}"),
        &format!("delete-exchange --name logistics --dry-run {LAB}"),
        &format!("delete-exchange --name logistics --even-if-used --dry-run {LAB}"),
        &format!("publish --exchange jobs --routing-key resize --body b --dry-run {LAB}"),
    ]));
}

/// Opening a database writes files beside it, so the test works on copies of the samples.
#[test]
fn journal_and_history() {
    let scratch = Scratch::new();
    for file in ["journal.sqlite", "history.sqlite"] {
        scratch.write(
            file,
            std::fs::read(data(&format!("format-1/{file}"))).unwrap(),
        );
    }
    let mut transcript = Transcript::default();
    for line in [
        "journal --journal journal.sqlite",
        "history --since 2026-01-01 --history history.sqlite",
    ] {
        for format in ["text", "json"] {
            transcript.run_with(&format!("{line} --format {format}"), |run| {
                run.in_folder(scratch.path(""))
            });
        }
    }
    insta::assert_snapshot!(transcript.text());
}

#[test]
fn demo() {
    let mut transcript = Transcript::default();
    transcript.run("demo");
    insta::assert_snapshot!(transcript.text());
}
