//! A check's report with what its formats need besides: the detail to show, and counts for JSON.

use std::io::{self, Write};

use serde::Serialize;
use unrouted_core::{Report, Severity};

use super::check::{self, Detail};
use super::fleet::Summary;
use super::markdown;
use super::verdict::Verdict;

#[derive(Serialize)]
pub(crate) struct CheckSummary {
    #[serde(flatten)]
    report: Report,
    severities: SeverityCounts,
    #[serde(skip)]
    detail: Detail,
}

#[derive(Serialize)]
struct SeverityCounts {
    error: usize,
    warning: usize,
    info: usize,
}

impl CheckSummary {
    pub(crate) fn new(report: Report, detail: Detail) -> Self {
        let severities = SeverityCounts {
            error: report.count(Severity::Error),
            warning: report.count(Severity::Warning),
            info: report.count(Severity::Info),
        };
        Self {
            report,
            severities,
            detail,
        }
    }
}

impl Summary for CheckSummary {
    const TITLE: &str = "Routing check";

    fn verdict(&self) -> Verdict {
        let report = &self.report;
        check::verdict(report, report.findings.iter(), report.complete)
    }

    fn weight(&self) -> [usize; 2] {
        [self.severities.error, self.severities.warning]
    }

    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        check::write(out, &self.report, self.detail)
    }

    fn write_markdown(&self, out: &mut dyn Write, marks: &str) -> io::Result<()> {
        writeln!(out, "{}", markdown::verdict(&self.verdict()))?;
        markdown::write_findings(out, &self.report, self.detail, marks)
    }
}
