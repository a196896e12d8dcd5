//! What a deployment is expected to have and to do, and where a snapshot falls short of it.

mod contract;
mod draft;
mod file;
mod objects;

use std::collections::BTreeMap;

pub use draft::draft_contracts;

pub(crate) use contract::Contract;

use crate::analysis::audit::Audit;
use crate::analysis::check::Report;
use crate::model::finding::Identity;
use crate::model::name::Name;
use crate::model::phrase::list;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Destination, Vhost};
use crate::read::import::{Chosen, ImportError, Importer, decode};
use crate::routing::route::Router;

pub(crate) const RULES: [&str; 12] = [
    "missing-exchange",
    "missing-queue",
    "missing-binding",
    "missing-policy",
    "different-exchange",
    "different-queue",
    "different-policy",
    "extra-exchange",
    "extra-queue",
    "extra-binding",
    "extra-policy",
    contract::RULE,
];

/// Expected objects and route contracts, from any number of files.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Expected {
    /// Also report what is there and not expected.
    pub report_extra: bool,
    pub(crate) vhosts: BTreeMap<Name, Vhost>,
    pub(crate) contracts: Vec<Contract>,
    notes: Vec<String>,
}

impl Expected {
    /// Adds contracts, definitions, a snapshot or the topology operator's YAML. `vhost` is for what names none.
    pub fn add(
        &mut self,
        name: &str,
        bytes: Vec<u8>,
        chosen: Chosen,
        vhost: Option<&Name>,
    ) -> Result<(), ImportError> {
        let text = decode(name, bytes)?;
        if file::is_contracts(name, &text) {
            self.contracts.extend(file::read(name, &text, vhost)?);
            return Ok(());
        }
        let mut importer = Importer::default();
        importer.add(name, text.into_bytes(), chosen)?;
        if let Some(note) = importer.passed_over() {
            self.notes.push(note);
            return Ok(());
        }
        let snapshot = importer.finish(vhost)?;
        let unread = snapshot
            .coverage()
            .gaps(crate::model::coverage::Scope::topology());
        self.notes
            .extend(unread.map(|gap| format!("{name} is not whole: {}", gap.message)));
        for (name, part) in snapshot.vhosts {
            objects::merge(self.vhosts.entry(name).or_default(), part);
        }
        Ok(())
    }

    /// Forgets what is expected of other vhosts.
    pub fn keep_only(&mut self, vhost: &Name) {
        self.vhosts.retain(|name, _| name == vhost);
        self.contracts
            .retain(|contract| contract.vhost.as_ref().is_none_or(|own| own == vhost));
    }

    /// Whether there is nothing that could fail.
    pub fn is_empty(&self) -> bool {
        let is_empty = |vhost: &Vhost| {
            vhost.exchanges.is_empty()
                && vhost.queues.is_empty()
                && vhost.bindings.is_empty()
                && vhost.policies.is_empty()
        };
        self.contracts.is_empty() && self.vhosts.values().all(is_empty)
    }

    /// Whether a finding is about something that other files expected, and these do not.
    pub fn leaves_out(&self, finding: &Identity) -> bool {
        if finding.rule == contract::RULE {
            let is_about_it = |contract: &Contract| {
                contract
                    .vhost
                    .as_ref()
                    .is_none_or(|vhost| *vhost == finding.vhost)
                    && finding.exchange.as_ref() == Some(&contract.exchange)
                    && finding.routing_key.as_ref() == Some(contract.keys.text())
            };
            return !self.contracts.iter().any(is_about_it);
        }
        RULES.contains(&finding.rule.as_str()) && !objects::could_report(self, finding)
    }

    /// Adds to a report what is missing or differs, and the contracts that fail or cannot be decided.
    pub fn check(&self, snapshot: &Snapshot, report: &mut Report) {
        let (mut findings, mut gaps) = (Vec::new(), Vec::new());
        objects::compare(self, snapshot, &mut findings, &mut gaps);
        let mut by_vhost = BTreeMap::<Name, Vec<&Contract>>::new();
        for contract in &self.contracts {
            by_vhost
                .entry(contract.vhost_in(snapshot))
                .or_default()
                .push(contract);
        }
        let nothing = Vhost::nothing();
        for (name, contracts) in &by_vhost {
            if snapshot.coverage().hides_vhost(name) {
                gaps.extend(
                    contracts
                        .iter()
                        .map(|contract| contract.undecided(name, "its vhost was not read")),
                );
                continue;
            }
            let vhost = snapshot.vhosts.get(name).unwrap_or(&nothing);
            let (audit, router) = (
                Audit::new(snapshot, name, vhost),
                Router::of(snapshot, name, vhost),
            );
            for contract in contracts {
                let absent = list(contract.never.iter().filter(|queue| {
                    vhost.has(&Destination::queue((*queue).clone())) == Some(false)
                }));
                report.notes.extend((!absent.is_empty()).then(|| {
                    format!(
                        "the contract at {} bars queue {absent}, which does not exist; is it misspelt?",
                        contract.location
                    )
                }));
            }
            contract::decide(contracts, &audit, &router, &mut findings, &mut gaps);
        }
        report.counts.contracts += self.contracts.len();
        report.notes.extend(self.notes.iter().cloned());
        report.add(findings, gaps);
    }
}
