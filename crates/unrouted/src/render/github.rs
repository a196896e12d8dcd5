//! A report as workflow commands, which GitHub Actions shows as annotations.

use std::io::{self, Write};

use unrouted_core::{Report, Severity};

/// A name cannot start a command of its own, because no line end survives.
fn data(text: &str) -> String {
    text.replace('%', "%25")
        .replace('\r', "%0D")
        .replace('\n', "%0A")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}

pub(crate) fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    for finding in &report.findings {
        let level = if finding.severity == Severity::Info {
            "notice"
        } else {
            finding.severity.as_str()
        };
        let at = finding
            .location
            .as_ref()
            .map(|at| format!("file={},line={},", property(&at.file), at.line));
        let title = property(&format!(
            "{} ({})",
            finding.rule,
            super::check::place(finding)
        ));
        writeln!(
            out,
            "::{level} {}title={title}::{}",
            at.unwrap_or_default(),
            data(&super::check::in_full(finding))
        )?;
    }
    report
        .gaps
        .iter()
        .try_for_each(|gap| writeln!(out, "::error title=not examined::{}", data(&gap.message)))?;
    writeln!(
        out,
        "::notice title=unrouted::{}",
        data(&super::check::coverage(report))
    )
}
