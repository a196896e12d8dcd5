//! How a report or a snapshot's coverage becomes output and an exit code.

use std::path::PathBuf;

use anyhow::Result;
use unrouted_core::{Report, Scope, Severity, Snapshot};

use crate::baseline::Baseline;
use crate::exit::Exit;
use crate::render::check::Detail;
use crate::render::{self, Format, FormatOption};

#[derive(clap::Args)]
pub(super) struct VerdictOptions {
    /// The least severity that gives exit 1
    #[arg(
        long,
        env = "UNROUTED_FAIL_ON",
        default_value = "error",
        value_name = "SEVERITY"
    )]
    fail_on: FailOn,
    /// In text, show every finding, also those of severity info
    #[arg(long, env = "UNROUTED_ALL", value_parser = clap::builder::BoolishValueParser::new())]
    all: bool,
    /// Leave out the findings that this file has, so that only new ones fail
    #[arg(long, env = "UNROUTED_BASELINE", value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Accept today's findings into this file
    #[arg(
        long,
        env = "UNROUTED_WRITE_BASELINE",
        value_name = "FILE",
        conflicts_with = "baseline"
    )]
    write_baseline: Option<PathBuf>,
    /// How to write the result; github is annotations for GitHub Actions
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
}

pub(super) struct Verdict {
    options: VerdictOptions,
    threshold: Severity,
    baseline: Option<Baseline>,
}

impl VerdictOptions {
    pub(super) fn resolve(self) -> Result<Verdict> {
        let threshold = match self.fail_on {
            FailOn::Error => Severity::Error,
            FailOn::Warning => Severity::Warning,
            FailOn::Info => Severity::Info,
        };
        Ok(Verdict {
            threshold,
            baseline: self.baseline.as_deref().map(Baseline::load).transpose()?,
            options: self,
        })
    }
}

impl Verdict {
    pub(super) fn judge(&self, report: &mut Report) -> Exit {
        self.baseline
            .iter()
            .for_each(|baseline| baseline.subtract_from(report));
        Exit::of(
            report
                .findings
                .iter()
                .any(|finding| finding.severity >= self.threshold),
            report.complete,
        )
    }

    pub(super) fn deliver(self, mut report: Report) -> Result<Exit> {
        if let Some(path) = &self.options.write_baseline {
            let baseline = Baseline::of(&report);
            baseline.save(path)?;
            baseline.subtract_from(&mut report);
        }
        let exit = self.judge(&mut report);
        let detail = if self.options.all || self.threshold == Severity::Info {
            Detail::All
        } else {
            Detail::Brief
        };
        let print = |format| {
            FormatOption { format }.print(&report, |out| render::check::write(out, &report, detail))
        };
        match self.options.format {
            ReportFormat::Text => print(Format::Text)?,
            ReportFormat::Json => print(Format::Json)?,
            ReportFormat::Junit => render::print_as(Format::Json, |out| {
                render::junit::write(out, &report, self.threshold)
            })?,
            ReportFormat::Sarif => {
                render::print_as(Format::Json, |out| render::sarif::write(out, &report))?
            }
            ReportFormat::Github => render::print(|out| render::github::write(out, &report))?,
        }
        Ok(exit)
    }
}

/// For a command that judges nothing: says what it could not read, and gives its exit code.
pub(super) fn name_gaps(snapshot: &Snapshot, scope: Scope<'_>) -> Exit {
    let coverage = snapshot.coverage();
    for gap in coverage.gaps(scope) {
        render::remark("not examined", &gap.message);
    }
    Exit::of(false, coverage.is_known(scope))
}
