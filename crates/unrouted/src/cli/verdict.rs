//! Turns a report into output and an exit code, as the options of `check` and `probe` ask.
//!
//! A *baseline* is a file of findings that the user has accepted. A *gap* is something that could
//! not be read or decided.

use std::io;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use unrouted_core::{Report, Scope, Severity, Snapshot};

use crate::baseline::Baseline;
use crate::exit::Exit;
use crate::render::check::Detail;
use crate::render::check_summary::CheckSummary;
use crate::render::fleet::Summary;
use crate::render::{self, DocumentFormat};

#[derive(clap::Args)]
pub(super) struct VerdictOptions {
    /// Exit with code 1 if a finding has this severity or a higher one
    #[arg(
        long,
        env = "UNROUTED_FAIL_ON",
        default_value = "error",
        value_name = "SEVERITY"
    )]
    fail_on: FailOn,
    /// In text output, show every finding, including those of severity info
    #[arg(long, env = "UNROUTED_ALL", value_parser = clap::builder::BoolishValueParser::new())]
    all: bool,
    /// Leave out the findings in this baseline file, so that only new findings fail the check
    #[arg(long, env = "UNROUTED_BASELINE", value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Save the current findings to this file as accepted, for use with --baseline
    #[arg(
        long,
        env = "UNROUTED_WRITE_BASELINE",
        value_name = "FILE",
        conflicts_with = "baseline"
    )]
    write_baseline: Option<PathBuf>,
    /// The output format. github writes annotations for GitHub Actions
    #[arg(long, env = "UNROUTED_FORMAT", default_value = "text")]
    format: ReportFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FailOn {
    Error,
    Warning,
    Info,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ReportFormat {
    Text,
    Json,
    Junit,
    Sarif,
    Github,
    Markdown,
}

/// Judges and prints reports.
pub(super) struct Reporter {
    options: VerdictOptions,
    /// The lowest severity that fails.
    threshold: Severity,
    baseline: Option<Baseline>,
}

impl VerdictOptions {
    pub(super) fn is_json(&self) -> bool {
        matches!(self.format, ReportFormat::Json)
    }

    /// Fails for the options that are about one broker.
    pub(super) fn format_for_several(&self) -> Result<DocumentFormat> {
        ensure!(
            self.baseline.is_none() && self.write_baseline.is_none(),
            "a baseline is for one cluster. With several connections, use `ignore` in each \
             connection of the config file"
        );
        match self.format {
            ReportFormat::Text => Ok(DocumentFormat::Text),
            ReportFormat::Json => Ok(DocumentFormat::Json),
            ReportFormat::Markdown => Ok(DocumentFormat::Markdown),
            _ => bail!(
                "with several connections, the format must be text, json or markdown. For this \
                 format, check each with --connection"
            ),
        }
    }

    pub(super) fn resolve(self) -> Result<Reporter> {
        let threshold = match self.fail_on {
            FailOn::Error => Severity::Error,
            FailOn::Warning => Severity::Warning,
            FailOn::Info => Severity::Info,
        };
        let baseline = match &self.baseline {
            Some(path) => Some(Baseline::load(path)?),
            None => None,
        };
        Ok(Reporter {
            options: self,
            threshold,
            baseline,
        })
    }
}

impl Reporter {
    /// Removes the baseline's findings from the report, and gives the exit code for the rest.
    pub(super) fn judge(&self, report: &mut Report) -> Exit {
        if let Some(baseline) = &self.baseline {
            baseline.subtract_from(report);
        }
        let has_fault = report
            .findings
            .iter()
            .any(|finding| finding.severity >= self.threshold);
        Exit::of(has_fault, report.complete)
    }

    /// Writes a baseline if one was asked for, prints the report, and gives the exit code.
    pub(super) fn deliver(self, mut report: Report) -> Result<Exit> {
        if let Some(path) = &self.options.write_baseline {
            let baseline = Baseline::of(&report);
            baseline.save(path)?;
            baseline.subtract_from(&mut report);
        }
        let exit = self.judge(&mut report);
        self.print(report)?;
        Ok(exit)
    }

    pub(super) fn summarise(&self, report: Report) -> CheckSummary {
        // A finding that fails the check must be shown, even if its severity is only info.
        let detail = if self.options.all || self.threshold == Severity::Info {
            Detail::All
        } else {
            Detail::Brief
        };
        CheckSummary::new(report, detail)
    }

    fn print(&self, report: Report) -> io::Result<()> {
        match self.options.format {
            ReportFormat::Text => self.summarise(report).print(DocumentFormat::Text),
            ReportFormat::Json => self.summarise(report).print(DocumentFormat::Json),
            ReportFormat::Markdown => self.summarise(report).print(DocumentFormat::Markdown),
            ReportFormat::Junit => {
                render::print_unfiltered(|out| render::junit::write(out, &report, self.threshold))
            }
            ReportFormat::Sarif => {
                render::print_unfiltered(|out| render::sarif::write(out, &report))
            }
            ReportFormat::Github => render::print(|out| render::github::write(out, &report)),
        }
    }
}

/// For a command that reports no findings: prints the gaps in a scope, and gives the exit code.
pub(super) fn report_gaps(snapshot: &Snapshot, scope: Scope<'_>) -> Exit {
    let coverage = snapshot.coverage();
    for gap in coverage.gaps(scope) {
        render::remark("not examined", &gap.message);
    }
    let has_fault = false;
    Exit::of(has_fault, coverage.is_known(scope))
}
