//! A report as SARIF 2.1.0, the format that code-scanning tools read.
//!
//! A *gap* is something that the check could not read or decide.

use std::collections::BTreeSet;
use std::io::{self, Write};

use serde_json::{Value, json};
use unrouted_core::{Finding, Gap, Report, Severity};

use super::check::{full_text, place};

pub(crate) fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let notifications: Vec<Value> = report.gaps.iter().map(notification).collect();
    let results: Vec<Value> = report.findings.iter().map(result).collect();
    let log = json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": driver(report)},
            "invocations": [{
                "executionSuccessful": report.complete,
                "toolExecutionNotifications": notifications,
            }],
            "results": results,
        }],
    });
    writeln!(out, "{log:#}")
}

/// Describes this program, with the rules that have findings.
fn driver(report: &Report) -> Value {
    let ids: BTreeSet<&str> = report.findings.iter().map(|finding| finding.rule).collect();
    let rules: Vec<Value> = ids.iter().map(|id| json!({"id": id})).collect();
    json!({"name": "unrouted", "version": env!("CARGO_PKG_VERSION"), "rules": rules})
}

fn notification(gap: &Gap) -> Value {
    json!({"level": "error", "message": {"text": gap.message}})
}

fn result(finding: &Finding) -> Value {
    let level = match finding.severity {
        Severity::Info => "note",
        other => other.as_str(),
    };
    json!({
        "ruleId": finding.rule,
        "level": level,
        "message": {"text": full_text(finding)},
        "locations": [location(finding)],
        "partialFingerprints": {"unrouted/v1": finding.fingerprint()},
    })
}

fn location(finding: &Finding) -> Value {
    let mut location = json!({
        "logicalLocations": [{"fullyQualifiedName": place(finding), "kind": "resource"}],
    });
    if let Some(contract) = &finding.location {
        location["physicalLocation"] = json!({
            "artifactLocation": {"uri": path_as_uri(&contract.file)},
            "region": {"startLine": contract.line},
        });
    }
    location
}

fn path_as_uri(path: &str) -> String {
    let segments: Vec<String> = path.split('/').map(percent_encode).collect();
    segments.join("/")
}

fn percent_encode(segment: &str) -> String {
    let as_form_value: String = url::form_urlencoded::byte_serialize(segment.as_bytes()).collect();
    // Only a form writes a space as `+`.
    as_form_value.replace('+', "%20")
}
