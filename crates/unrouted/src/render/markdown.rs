//! Reports in Markdown, to hand to the team of an application.

use std::io::{self, Write};

use unrouted_core::Report;

use super::check::{self, Detail};
use super::verdict::Verdict;

/// Text that stays text, also in a table's cell. It must not start a line.
pub(super) fn text(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if "\\`*_[]<>|~&$#@".contains(character) {
            escaped.push('\\');
        }
        escaped.push(if character.is_control() {
            ' '
        } else {
            character
        });
    }
    escaped
}

pub(super) fn verdict(verdict: &Verdict) -> String {
    format!("**{}:** {}", verdict.word, text(&verdict.text))
}

/// Writes nothing if there are no remarks.
pub(super) fn write_remarks<'r>(
    out: &mut dyn Write,
    label: &str,
    remarks: impl IntoIterator<Item = &'r String>,
) -> io::Result<()> {
    for remark in remarks {
        writeln!(out, "\n**{label}:** {}", text(remark))?;
    }
    Ok(())
}

/// Writes what follows the verdict of a check.
pub(super) fn write_findings(
    out: &mut dyn Write,
    report: &Report,
    detail: Detail,
    marks: &str,
) -> io::Result<()> {
    let shown = check::shown_findings(report, detail);
    for group in check::by_exchange(&shown) {
        writeln!(out, "\n{marks} {}\n", text(&check::heading(group)))?;
        for finding in group {
            let severity = finding.severity.as_str();
            let message = text(&finding.message);
            writeln!(out, "- **{severity}** `{}`: {message}", finding.rule)?;
            for line in finding.details.iter().chain(&finding.trace) {
                writeln!(out, "  - Detail: {}", text(line.trim()))?;
            }
            writeln!(out, "  - **What to do:** {}", text(&finding.advice))?;
        }
    }
    writeln!(out, "\n{marks} What was examined\n")?;
    writeln!(out, "{}", text(&check::coverage(report)))?;
    write_remarks(
        out,
        "Not examined",
        report.gaps.iter().map(|gap| &gap.message),
    )?;
    write_remarks(out, "Note", &report.notes)?;
    write_remarks(out, "Note", &check::note_on_hidden_findings(report, detail))
}
