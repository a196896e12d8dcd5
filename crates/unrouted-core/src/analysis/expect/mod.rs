//! What a deployment is expected to have and to do, and where a snapshot differs from that.
//!
//! There are two kinds of expectation. *Objects* are the exchanges, queues, bindings, policies
//! and links that must exist. A *contract* says which queues must, or must not, get a set of keys.

mod contract;
mod draft;
mod exclusion;
mod file;
mod judge;
mod linked;
mod objects;

use std::collections::BTreeMap;

pub use draft::{draft_contracts, draft_contracts_excluding};

pub(crate) use contract::{Contract, ProbedContract};

use crate::analysis::check::Report;
use crate::analysis::explain::Explainer;
use crate::model::coverage::Scope;
use crate::model::exclusions::{Exclusions, PassedOver};
use crate::model::file_fault::FileFault;
use crate::model::finding::Identity;
use crate::model::name::Name;
use crate::model::rule::Rule;
use crate::model::snapshot::Snapshot;
use crate::model::topology::Vhost;
use crate::read::import::{Chosen, ImportError, Importer, SkippedFiles};
use linked::LinkedJudge;

/// Expected objects and route contracts, from any number of files.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Expected {
    /// Also report the objects that exist and are not expected.
    pub report_extra: bool,
    /// The expected objects.
    pub(crate) vhosts: BTreeMap<Name, Vhost>,
    pub(crate) contracts: Vec<Contract>,
    /// What the report should say about the files.
    notes: Vec<String>,
    skipped: SkippedFiles,
    file_faults: Vec<FileFault>,
    exclusions: Exclusions,
    passed_over: PassedOver,
    /// The queues of each vhost that were taken out of `vhosts` for their generated names.
    generated_queues: BTreeMap<Name, Vhost>,
}

impl Expected {
    /// Adds one file: contracts, a definitions export, a snapshot or the topology operator's YAML.
    /// `vhost` is used for what the file puts in no vhost.
    pub fn add(
        &mut self,
        name: &str,
        bytes: Vec<u8>,
        chosen: Chosen,
        vhost: Option<&Name>,
    ) -> Result<(), ImportError> {
        if let Some(text) = file::text_of_contracts(name, &bytes, chosen)? {
            self.contracts.extend(file::read(name, &text, vhost)?);
            self.drop_what_is_passed_over();
            return Ok(());
        }

        let mut importer = Importer::default();
        importer.add(name, bytes, chosen)?;
        if importer.move_skipped_files_to(&mut self.skipped) {
            return Ok(());
        }
        let mut snapshot = importer.finish(vhost)?;
        self.file_faults.append(&mut snapshot.file_faults);
        for gap in snapshot.coverage().gaps(Scope::topology()) {
            self.notes.push(format!(
                "{name} is not complete, so objects that it leaves out are not \
                    reported as missing: {}",
                gap.message
            ));
        }
        for (vhost, objects) in snapshot.vhosts {
            objects::merge(self.vhosts.entry(vhost).or_default(), objects);
        }
        self.drop_what_is_passed_over();
        Ok(())
    }

    /// Forgets what is expected of other vhosts.
    pub fn keep_only(&mut self, vhost: &Name) {
        self.vhosts.retain(|name, _| name == vhost);
        self.contracts.retain(|contract| contract.may_be_in(vhost));
        self.file_faults.retain(|fault| fault.vhost == *vhost);
        self.generated_queues.retain(|name, _| name == vhost);
    }

    /// Whether nothing is expected, so that no check could fail.
    pub fn is_empty(&self) -> bool {
        let has_no_objects = |vhost: &Vhost| {
            vhost.exchanges.is_empty()
                && vhost.queues.is_empty()
                && vhost.bindings.is_empty()
                && vhost.policies.is_empty()
                && !objects::has_links(vhost)
        };
        self.contracts.is_empty() && self.vhosts.values().all(has_no_objects)
    }

    /// Whether an earlier finding is about something that other files expected, and these do not.
    /// A check with these files then cannot tell whether that finding is fixed.
    pub fn leaves_out(&self, finding: &Identity) -> bool {
        match Rule::from_id(&finding.rule) {
            Some(Rule::BrokenRoute) => {
                let mut contracts = self.contracts.iter();
                !contracts.any(|contract| contract.could_report(finding))
            }
            Some(Rule::MissingQueue) if self.has_generated_queue(finding) => false,
            Some(rule) if rule.needs_expectations() => !objects::could_report(self, rule, finding),
            _ => false,
        }
    }

    /// The contracts of a vhost as a probe can test them. A probe sees only the first queues of a
    /// message, so the promises that depend on a link are taken out.
    pub(crate) fn contracts_for_probe(
        &self,
        snapshot: &Snapshot,
        vhost: &Name,
    ) -> Vec<ProbedContract> {
        let explainer = Explainer::new(snapshot);
        let contracts = self.contracts_for(snapshot, &mut PassedOver::default());
        contracts
            .iter()
            .filter(|contract| contract.vhost_in(snapshot) == *vhost)
            .map(|contract| LinkedJudge::new(&explainer, vhost, contract).for_probe())
            .collect()
    }

    /// Adds to a report the objects that are missing or differ, and the contracts that are broken
    /// or cannot be decided.
    pub fn check(&self, snapshot: &Snapshot, report: &mut Report) {
        let mut gaps = Vec::new();
        let mut passed_over = self.passed_over.clone();
        let mut findings = objects::findings(self, snapshot, &mut gaps, &mut passed_over);
        findings.extend(self.lost_subscriptions(snapshot));
        // The same file may be the source too, and is then reported already.
        let mut file_faults = self.file_faults.clone();
        file_faults.retain(|fault| !snapshot.file_faults.contains(fault));
        findings.extend(file_faults.iter().map(FileFault::finding));

        let contracts = self.contracts_for(snapshot, &mut passed_over);
        let mut by_vhost = BTreeMap::<Name, Vec<&Contract>>::new();
        for contract in &contracts {
            let vhost = contract.vhost_in(snapshot);
            by_vhost.entry(vhost).or_default().push(contract);
        }
        let explainer = Explainer::new(snapshot);
        for (vhost, contracts) in &by_vhost {
            let results = judge::judge_contracts(&explainer, vhost, contracts);
            findings.extend(results.findings);
            gaps.extend(results.gaps);
            report.notes.extend(results.notes);
        }

        report.counts.contracts += self.contracts.len();
        report.notes.extend(self.notes.iter().cloned());
        report.notes.extend(self.skipped.note());
        report.notes.extend(passed_over.notes());
        report.add(findings, gaps);
    }
}
