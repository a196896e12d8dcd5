//! `check --expect` as a deployment gate: baselines, and the formats of CI systems.
//!
//! A contract states which routing keys must, or must not, reach which queues. A baseline is a file
//! of accepted findings, which no longer fail a check. A gap is something that a check could not
//! read or decide.

use super::{check_against, contract, shop};
use crate::support::{Ran, Scratch, data, text};
use crate::topology::on_topology;

fn broken_contract() -> String {
    contract("keys = 'order.#'\nreaches = ['billing']")
}

fn check_with_baseline(contracts: &str, baseline: &str) -> Ran {
    check_against(
        &shop(),
        "r.toml",
        contracts,
        &format!("--baseline {baseline}"),
    )
}

#[test]
fn a_baseline_lets_only_new_findings_fail() {
    let scratch = Scratch::new();
    let baseline = scratch.path("baseline.json");
    let accepted = broken_contract();
    let write_baseline = format!("--write-baseline {baseline}");
    check_against(&shop(), "r.toml", &accepted, &write_baseline).exits(0);

    let on_another_line = format!("# moved down\n{accepted}");
    check_with_baseline(&on_another_line, &baseline).exits(0);

    let with_a_new_one = accepted + &contract("keys = 'eu.#'\nreaches = ['audit']");
    let ran = check_with_baseline(&with_a_new_one, &baseline).exits(1);
    assert_eq!(ran.findings("broken-route").len(), 1);
}

#[test]
fn a_baseline_of_format_1_is_read_and_a_newer_one_is_refused() {
    check_with_baseline(&broken_contract(), &data("format-1/baseline.json")).exits(0);

    let scratch = Scratch::new();
    let content = r#"{"format": "unrouted-baseline", "version": 2}"#;
    let newer = scratch.write("baseline.json", content);
    check_with_baseline(&broken_contract(), &newer)
        .exits(2)
        .says(&["format 2"]);
}

/// A report with one finding and one gap. The finding names a queue whose name is markup in XML and
/// a command in GitHub Actions.
fn report_as(format: &str) -> Ran {
    let broken = contract("keys = 'a'\nreaches = [\"<b>&\\n::stop-commands::x\"]");
    let undecided = "[[route]]\nexchange = 'gone'\nkeys = '#'\nnever = ['a']";
    on_topology(&shop(), &format!("check --format {format} --expect"))
        .file("my routes.toml", broken + undecided)
        .run()
        .exits(1)
}

#[test]
fn junit_carries_findings_and_gaps_and_escapes_names() {
    let ran = report_as("junit").says(&["failures=\"1\"", "errors=\"1\"", "&lt;b&gt;&amp;"]);
    assert!(!ran.stdout.contains("<b>"));
}

#[test]
fn sarif_locates_a_finding_and_counts_a_gap_as_an_unsuccessful_run() {
    let run = &report_as("sarif").value()["runs"][0];
    let mut results = run["results"].as_array().unwrap().iter();
    let result = results.find(|result| result["ruleId"] == "broken-route");
    let location = &result.unwrap()["locations"][0]["physicalLocation"];
    assert!(text(&location["artifactLocation"]["uri"]).ends_with("my%20routes.toml"));
    // `contract` starts its `[[route]]` on line 3.
    assert_eq!(location["region"]["startLine"], 3);
    assert_eq!(run["invocations"][0]["executionSuccessful"], false);
}

#[test]
fn github_annotations_carry_findings_and_gaps_and_a_name_is_no_command() {
    let ran = report_as("github").says(&[
        "routes.toml,line=3,title=broken-route",
        "::error title=not examined::",
    ]);
    for line in ran.stdout.lines() {
        assert!(
            line.starts_with("::error ") || line.starts_with("::notice "),
            "{ran:?}"
        );
    }
}
