//! The findings that a team has accepted, so that only new ones fail a deployment.

use std::collections::BTreeSet;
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
    findings: BTreeSet<Identity>,
}

impl Baseline {
    pub(crate) fn of(report: &Report) -> Self {
        Self {
            format: FORMAT.into(),
            version: VERSION,
            findings: report.findings.iter().map(Finding::identity).collect(),
        }
    }

    pub(crate) fn load(path: &Path) -> Result<Self> {
        let (name, text) = (files::shown(path), files::read_text(path)?);
        let json: serde_json::Value = serde_json::from_str(&text)
            .with_context(|| format!("the baseline {name} is not JSON"))?;
        ensure!(
            json["format"] == FORMAT,
            "{name} is not a baseline; --write-baseline makes one"
        );
        ensure!(
            json["version"] == VERSION,
            "{name} is a baseline of format {}, and this release reads format {VERSION}; upgrade unrouted",
            json["version"]
        );
        serde_json::from_value(json).with_context(|| format!("the baseline {name} is damaged"))
    }

    pub(crate) fn save(&self, path: &Path) -> Result<()> {
        let text = serde_json::to_string_pretty(self)? + "\n";
        files::replace(path, |mut file| {
            std::io::Write::write_all(&mut file, text.as_bytes())
        })
    }

    /// Gaps stay: what was not read cannot have been accepted.
    pub(crate) fn subtract_from(&self, report: &mut Report) {
        report.counts.accepted += report
            .findings
            .extract_if(.., |finding| self.findings.contains(&finding.identity()))
            .count();
    }
}
