//! Repairs that no person attends, one round at a time.
//!
//! The caller decides when to try, and how much. A *job* repairs one exchange, and a *round* runs
//! at most one job for each exchange. A *freeze* is a journal entry that stops all writes.

use std::time::SystemTime;

use unrouted_core::plan::{Filter, Job, Repair, Steps};
use unrouted_core::{Name, Snapshot};

use super::report::JobReport;
use super::round::RepairRound;
use super::{jobs_for_next_round, needs_node_access};
use crate::collect::ReadDepth;
use crate::error::Error;
use crate::gate::admission::BrokerMatch;
use crate::gate::{Gate, GateError, Intent, guard, new_run_id};
use crate::journal::action::Action;
use crate::journal::{Entry, Selection};

impl Gate {
    /// Prepares the gate for unattended repairs, and fails if it could never allow one. The broker
    /// is not contacted. A freeze is no obstacle here, since it can be lifted.
    ///
    /// From now on, the same refusal or early failure is recorded at most once an hour.
    pub fn begin_unattended(&mut self) -> Result<(), GateError> {
        self.is_unattended = true;
        if self.broker.node.is_none() {
            return Err(needs_node_access().into());
        }
        self.journal.require_writable()?;
        let guards = self.matching_guards(BrokerMatch::Certain);
        match guard::refusal(&guards, Action::Repair, self.author.reason.as_deref()) {
            Some(refusal) => {
                Err(self.refuse(&Intent::new(Action::Repair, None, "repair"), refusal))
            }
            None => Ok(()),
        }
    }

    /// The journal's entries of unattended jobs on the broker that `snapshot` was read from, oldest
    /// first. The details of each are its [`Job`].
    pub fn unattended_repairs(
        &mut self,
        snapshot: &Snapshot,
        since: SystemTime,
    ) -> Result<Vec<Entry>, Error> {
        // The journal may know the broker by its cluster's name alone.
        self.identity.learn_from(snapshot);
        let mut entries = self.entries(Selection {
            since: Some(since),
            action: Some(Action::Repair.name().into()),
            ..Selection::default()
        })?;
        entries.retain(|entry| entry.details["unattended"] == true);
        Ok(entries)
    }

    /// Why a freeze or a guard would certainly refuse a repair now, as a clause that can follow
    /// "because". Nothing is recorded, and the broker is not contacted.
    pub fn repair_refusal(&self) -> Result<Option<String>, Error> {
        let refusal = self.refusal(Action::Repair, BrokerMatch::Certain)?;
        Ok(refusal.map(|refusal| refusal.why))
    }

    /// What an unattended repair would do about `snapshot`. Nothing is written or recorded. The
    /// broker is contacted only to ask whether the members that were not read are stopped.
    pub async fn plan_unattended(
        &self,
        snapshot: &Snapshot,
        mut filter: Filter,
    ) -> Result<Repair, Error> {
        filter.set_stopped_members(self.stopped_members(snapshot).await?);
        Ok(Repair::plan(snapshot, &filter, &new_run_id()?))
    }

    /// Reads the broker, plans an unattended repair, and runs one round with the jobs for which
    /// `may_run` returns true. Refused exchanges are left out, and not recorded.
    ///
    /// Nothing is written before `may_run` has returned true. It is safe to stop at any point.
    pub async fn repair_unattended(
        &mut self,
        vhost: Option<&Name>,
        filter: Filter,
        may_run: impl FnMut(&Job) -> bool,
    ) -> Result<Vec<JobReport>, GateError> {
        let result = self.try_repair_unattended(vhost, filter, may_run).await;
        self.record_early_failure(result)
    }

    async fn try_repair_unattended(
        &mut self,
        vhost: Option<&Name>,
        filter: Filter,
        mut may_run: impl FnMut(&Job) -> bool,
    ) -> Result<Vec<JobReport>, GateError> {
        let intent = Intent::new(Action::Repair, vhost, "repair");
        self.admit(&intent).await?;
        let node = self.broker.node.clone().ok_or_else(needs_node_access)?;
        let snapshot = self
            .broker
            .read_and_verify(vhost, ReadDepth::WithoutClients, &|_| {})
            .await?;
        self.admit_after_read(&intent, &snapshot).await?;
        let plan = self.plan_unattended(&snapshot, filter).await?;

        let mut jobs = jobs_for_next_round(&plan, &[]);
        jobs.retain(|report| may_run(&report.job));
        if jobs.is_empty() {
            return Ok(jobs);
        }
        let round = RepairRound {
            gate: self,
            node: &node,
            vhost,
            observer: &|_| {},
            jobs,
        };
        Ok(round.run().await?)
    }

    /// The members that were not read, and on which RabbitMQ certainly does not run.
    async fn stopped_members(&self, snapshot: &Snapshot) -> Result<Vec<Name>, Error> {
        let mut unread = snapshot.members.clone();
        unread.retain(|member| snapshot.nodes.iter().all(|node| node.name != *member));
        match (&self.broker.node, snapshot.nodes.first()) {
            (Some(access), Some(entry_node)) if !unread.is_empty() => {
                let steps = Steps::list_stopped(&entry_node.name, unread);
                // If the node fails to answer, no member counts as stopped.
                let receipt = self.ask_with_steps(access, &steps).await?;
                Ok(receipt.stopped_members().to_vec())
            }
            _ => Ok(Vec::new()),
        }
    }

    /// A person who freezes the broker can stop their own repair. This stops an unattended one.
    pub(super) fn require_no_freeze(&self) -> Result<(), String> {
        match self.refusal_by_freeze(BrokerMatch::Possible) {
            Ok(None) => Ok(()),
            Ok(Some(refusal)) => Err(refusal.why),
            Err(error) => Err(error.to_string()),
        }
    }
}
