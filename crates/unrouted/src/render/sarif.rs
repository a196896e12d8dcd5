//! A report as SARIF 2.1.0.

use std::collections::BTreeSet;
use std::io::{self, Write};

use serde_json::{Value, json};
use unrouted_core::{Finding, Report, Severity};

pub(crate) fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let rules: BTreeSet<&str> = report.findings.iter().map(|finding| finding.rule).collect();
    let gaps: Vec<Value> = report
        .gaps
        .iter()
        .map(|gap| json!({"level": "error", "message": {"text": gap.message}}))
        .collect();
    let driver = json!({"name": "unrouted", "version": env!("CARGO_PKG_VERSION"), "rules": rules.iter().map(|id| json!({"id": id})).collect::<Vec<_>>()});
    let run = json!({
        "tool": {"driver": driver},
        "invocations": [{"executionSuccessful": report.complete, "toolExecutionNotifications": gaps}],
        "results": report.findings.iter().map(result).collect::<Vec<_>>(),
    });
    writeln!(
        out,
        "{:#}",
        json!({"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]})
    )
}

fn result(finding: &Finding) -> Value {
    let mut location = json!({"logicalLocations": [{"fullyQualifiedName": super::check::place(finding), "kind": "resource"}]});
    if let Some(at) = &finding.location {
        let segment = |part: &str| {
            url::form_urlencoded::byte_serialize(part.as_bytes())
                .collect::<String>()
                .replace('+', "%20")
        };
        let uri = at
            .file
            .split('/')
            .map(segment)
            .collect::<Vec<_>>()
            .join("/");
        location["physicalLocation"] =
            json!({"artifactLocation": {"uri": uri}, "region": {"startLine": at.line}});
    }
    json!({
        "ruleId": finding.rule,
        "level": if finding.severity == Severity::Info { "note" } else { finding.severity.as_str() },
        "message": {"text": super::check::in_full(finding)},
        "locations": [location],
        "partialFingerprints": {"unrouted/v1": finding.fingerprint()},
    })
}
