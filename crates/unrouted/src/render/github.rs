//! A report as workflow commands, which GitHub Actions shows as annotations.
//!
//! A *gap* is something that the check could not read or decide.

use std::io::{self, Write};

use unrouted_core::{Finding, Report, Severity};

use super::check::{coverage, full_text, place};

pub(crate) fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    for finding in &report.findings {
        write_finding(out, finding)?;
    }
    for gap in &report.gaps {
        writeln!(
            out,
            "::error title=not examined::{}",
            escape_message(&gap.message)
        )?;
    }
    writeln!(
        out,
        "::notice title=unrouted::{}",
        escape_message(&coverage(report))
    )
}

fn write_finding(out: &mut dyn Write, finding: &Finding) -> io::Result<()> {
    let level = match finding.severity {
        Severity::Info => "notice",
        other => other.as_str(),
    };
    write!(out, "::{level} ")?;
    if let Some(location) = &finding.location {
        write!(
            out,
            "file={},line={},",
            escape_property(&location.file),
            location.line
        )?;
    }
    let title = escape_property(&format!("{} ({})", finding.rule, place(finding)));
    writeln!(
        out,
        "title={title}::{}",
        escape_message(&full_text(finding))
    )
}

/// No line break is left, so a name from the broker cannot start a workflow command of its own.
fn escape_message(text: &str) -> String {
    text.replace('%', "%25")
        .replace('\r', "%0D")
        .replace('\n', "%0A")
}

fn escape_property(text: &str) -> String {
    escape_message(text).replace(':', "%3A").replace(',', "%2C")
}
