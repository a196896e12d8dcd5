//! A baseline: a file of accepted findings, so that only new findings fail a deployment.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use unrouted_core::{Finding, Identity, Report};

use crate::files;

const FORMAT: &str = "unrouted-baseline";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(crate) struct Baseline {
    format: String,
    version: u32,
    /// Reading an [`Identity`] migrates one that an old release stored in another form.
    findings: BTreeSet<Identity>,
}

impl Baseline {
    /// Accepts every finding of the report.
    pub(crate) fn of(report: &Report) -> Self {
        Self {
            format: FORMAT.into(),
            version: VERSION,
            findings: report.findings.iter().map(Finding::identity).collect(),
        }
    }

    pub(crate) fn load(path: &Path) -> Result<Self> {
        let name = files::display_name(path);
        let text = files::read_text(path)?;
        let json: serde_json::Value = serde_json::from_str(&text).with_context(|| {
            format!(
                "the baseline {name} is not JSON. Check the path, restore the file, or make a new \
                 one with --write-baseline. The JSON error is"
            )
        })?;
        ensure!(
            json["format"] == FORMAT,
            "{name} is not a baseline. Check the path, or create one with --write-baseline"
        );
        ensure!(
            json["version"] == VERSION,
            "{name} is a baseline of format {}, but this release reads only format {VERSION}. If \
             a newer release wrote it, upgrade unrouted. Otherwise make a new one with \
             --write-baseline",
            json["version"]
        );
        serde_json::from_value(json).with_context(|| {
            format!(
                "the baseline {name} is damaged. Restore it, or make a new one with \
                 --write-baseline. The JSON error is"
            )
        })
    }

    pub(crate) fn save(&self, path: &Path) -> Result<()> {
        let text = serde_json::to_string_pretty(self)? + "\n";
        files::replace(path, |mut file| file.write_all(text.as_bytes()))
    }

    /// Removes the accepted findings from a report, and counts them.
    ///
    /// Gaps stay, because nobody can have accepted what was not checked.
    pub(crate) fn subtract_from(&self, report: &mut Report) {
        let before = report.findings.len();
        report
            .findings
            .retain(|finding| !self.findings.contains(&finding.identity()));
        report.counts.accepted += before - report.findings.len();
    }
}
