//! Declares the exchanges, queues and bindings that are expected but missing.
//!
//! The *expected* objects are those that the user has listed in a file. Declaring them is called a
//! *restore*, and counts as a repair for the guards and the journal.

use serde_json::json;
use unrouted_core::phrase::list;
use unrouted_core::plan::{Declarations, Restore};
use unrouted_core::{Expected, Name, Snapshot};
use unrouted_publisher::wire::Connection;

use super::calls::{amqp_write_failure, no_address_to_write_to};
use super::{Gate, GateError, Intent, amqp_methods};
use crate::collect::ReadDepth;
use crate::error::{Error, ErrorKind};
use crate::journal::action::Action;
use crate::journal::outcome::WriteOutcome;
use crate::progress::Observer;

/// What was declared, and what is still missing.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Restored {
    /// One item for each vhost.
    pub declared: Vec<Declarations>,
    /// What is still to be done, according to the last read.
    #[serde(flatten)]
    pub left: Restore,
}

impl Restored {
    /// The result of a plan that has not been applied.
    pub fn planned(plan: Restore) -> Self {
        Self {
            declared: Vec::new(),
            left: plan,
        }
    }
}

impl Gate {
    /// Declares what `expected` has and the broker lacks, with one journal entry for each vhost.
    ///
    /// Declaring is idempotent, so it is safe to stop at any point and to run this again.
    pub async fn restore(
        &mut self,
        vhost: Option<&Name>,
        expected: &Expected,
        observer: Observer<'_>,
    ) -> Result<Restored, GateError> {
        let result = self.try_restore(vhost, expected, observer).await;
        self.record_early_failure(result)
    }

    async fn try_restore(
        &mut self,
        vhost: Option<&Name>,
        expected: &Expected,
        observer: Observer<'_>,
    ) -> Result<Restored, GateError> {
        let intent = Intent::new(Action::Repair, vhost, "declare the expected objects");
        self.admit(&intent).await?;
        let before = self
            .broker
            .read_and_verify(vhost, ReadDepth::WithoutClients, observer)
            .await?;
        self.admit_after_read(&intent, &before).await?;
        let plan = Restore::plan(&before, expected);
        if plan.declare.is_empty() {
            return Ok(Restored::planned(plan));
        }

        let mut entries = Vec::new();
        for vhost_plan in &plan.declare {
            match self.record_and_declare(vhost_plan, &before).await {
                Ok(entry) => entries.push(entry),
                Err(error) => return Err(self.leave_unverified(&plan, entries, error)),
            }
        }

        let after = self
            .broker
            .read_and_verify(vhost, ReadDepth::WithoutClients, observer)
            .await;
        let after = match after {
            Ok(after) => after,
            Err(error) => return Err(self.leave_unverified(&plan, entries, error)),
        };
        let left = Restore::plan(&after, expected);
        for (vhost_plan, entry) in plan.declare.iter().zip(entries) {
            self.conclude_declarations(entry, vhost_plan, &left)?;
        }
        Ok(Restored {
            declared: plan.declare,
            left,
        })
    }

    /// Concludes the entries of the vhosts that were declared before `error` ended the restore.
    /// Returns the error to report.
    fn leave_unverified(&self, plan: &Restore, entries: Vec<i64>, error: Error) -> GateError {
        for (vhost_plan, entry) in plan.declare.iter().zip(entries) {
            let summary = format!(
                "{}: the broker accepted this, but the result was not checked, because the repair \
                 then failed: {error}. Run the repair again",
                describe(vhost_plan)
            );
            let concluded = self
                .journal
                .conclude(entry, WriteOutcome::Unverified, &summary);
            if let Err(journal_error) = concluded {
                return journal_error.into();
            }
        }
        error.into()
    }

    /// Returns the id of the journal entry, which stays open until the result has been read.
    async fn record_and_declare(
        &self,
        vhost_plan: &Declarations,
        before: &Snapshot,
    ) -> Result<i64, Error> {
        let intent = Intent::new(
            Action::Repair,
            Some(&vhost_plan.vhost),
            describe(vhost_plan),
        );
        let entry = self.record_start(&intent, json!({"declarations": vhost_plan.declarations}))?;
        // A node is preferred. `steps` is `None` if `before` was read without node access.
        let result = match (&self.broker.node, vhost_plan.steps(before)) {
            (Some(node), Some(steps)) => self
                .run_on_node(node, &steps)
                .await
                .map_err(with_declare_advice),
            _ => self.declare_over_amqp(vhost_plan).await,
        };
        if let Err(error) = result {
            self.conclude_with_error(entry, &intent.description, &error)?;
            return Err(error);
        }
        Ok(entry)
    }

    async fn declare_over_amqp(&self, vhost_plan: &Declarations) -> Result<(), Error> {
        let amqp = self.amqp()?.ok_or_else(no_address_to_write_to)?;
        let failure = |error| amqp.failure(&error);
        let options = amqp.options(&vhost_plan.vhost, self.broker.timeout)?;
        let mut connection = Connection::open(&options).await.map_err(failure)?;
        for declaration in &vhost_plan.declarations {
            let method = amqp_methods::for_declaration(declaration).map_err(failure)?;
            self.with_timeout(connection.call(method))
                .await
                .map_err(|error| amqp_write_failure(&amqp, &error))?;
        }
        connection.close().await;
        Ok(())
    }

    /// Records one vhost's outcome. `remaining` was planned from a read after the declarations, so
    /// they have failed if it still has something to declare in that vhost.
    fn conclude_declarations(
        &self,
        entry: i64,
        vhost_plan: &Declarations,
        remaining: &Restore,
    ) -> Result<(), Error> {
        let description = describe(vhost_plan);
        let still_to_declare = remaining
            .declare
            .iter()
            .find(|other| other.vhost == vhost_plan.vhost);
        match still_to_declare {
            None => {
                let summary = format!("{description}: {}", list(vhost_plan.effects.lines()));
                self.journal
                    .conclude(entry, WriteOutcome::Applied, &summary)
            }
            Some(rest) => {
                let summary = format!(
                    "{description}: the broker still lacks {}. Check whether a client deletes \
                     what is missing, and run the repair again",
                    list(&rest.missing)
                );
                self.journal.conclude(entry, WriteOutcome::Failed, &summary)
            }
        }
    }
}

fn describe(vhost_plan: &Declarations) -> String {
    format!("declare {}", list(&vhost_plan.missing))
}

/// When a node does not declare an object, the cause is most often in the object's definition.
fn with_declare_advice(error: Error) -> Error {
    if error.kind() != ErrorKind::WriteFailed || error.is_unanswered() {
        return error;
    }
    let advice = "If the broker refused an object, correct it in the file of expected objects and \
                  repair again. Otherwise look at the node's log.";
    Error::new(error.kind(), error.to_string(), advice).caused_by(error)
}
