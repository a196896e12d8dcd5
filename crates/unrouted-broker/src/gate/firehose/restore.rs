//! Switches tracing off where a probe or a sample was killed before it could do so itself.
//!
//! Such a *run* switches tracing on in one *scope*, which is one vhost on one node. It leaves two
//! records, and either is enough to find the scope:
//!
//! - A *mark*: an internal exchange in the vhost, named after the node. It is found even if the run
//!   used another journal.
//! - A journal entry that has no outcome yet. It is the only record if the vhost was deleted, and
//!   the mark with it, or if the run was made by an older unrouted that declared no marks.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::json;
use unrouted_core::{Name, TracingMark};

use super::{TracingScope, tracing_left_on};
use crate::amqp::Amqp;
use crate::error::Error;
use crate::gate::{Gate, GateError, Intent};
use crate::journal::action::Action;
use crate::journal::outcome::WriteOutcome;

/// A row of `/api/exchanges`.
#[derive(Deserialize)]
struct ListedExchange {
    vhost: Name,
    name: Name,
    internal: bool,
}

/// How the restore of one scope ended.
enum TracingRestore {
    Done,
    /// Tracing is left on, because the vhost was deleted and there is no node access. The node
    /// keeps the setting under the vhost's name, and the API would create the vhost again in order
    /// to change it.
    VhostIsDeleted,
}

/// What has to be undone in one vhost on one node.
struct TracingLeftovers {
    must_switch_off: bool,
    /// The AMQP address through which to delete the mark. `None` if there is no mark.
    amqp_to_delete_mark: Option<Amqp>,
}

impl Gate {
    /// Switches tracing off wherever a killed probe or sample has left it on, and returns those
    /// vhosts. With `only`, it looks at that vhost alone.
    ///
    /// After a failure it goes on with the other vhosts and nodes, and fails at the end.
    pub async fn restore_tracing(
        &mut self,
        only: Option<&Name>,
    ) -> Result<BTreeSet<Name>, GateError> {
        self.identify_broker().await;
        let scopes = match self.scopes_with_leftovers().await {
            Ok(scopes) => scopes,
            Err(error) => return Err(self.fail(&restore_intent(only), error)),
        };
        let mut restored = BTreeSet::new();
        let mut failures = Vec::new();
        for scope in scopes {
            if only.is_some_and(|only| *only != scope.vhost) {
                continue;
            }
            let result = self.restore_scope(&scope).await;
            match self.record_early_failure(result) {
                Ok(TracingRestore::Done) => {
                    restored.insert(scope.vhost);
                }
                Ok(TracingRestore::VhostIsDeleted) => {}
                Err(GateError::Failed(error)) => failures.push(scope.describe_left_on(&error)),
                Err(refusal) => return Err(refusal),
            }
        }
        if !failures.is_empty() {
            return Err(tracing_left_on(failures.join("; ")).into());
        }
        Ok(restored)
    }

    /// The vhosts in which tracing has still to be put back, according to the journal.
    ///
    /// After [`Self::restore_tracing`] has succeeded, these are vhosts that have been deleted.
    /// They would be traced if they were created again.
    pub fn unrestored_tracing(&self) -> Result<BTreeSet<Name>, Error> {
        let runs = self.unfinished_runs()?;
        Ok(runs.into_iter().map(|run| run.scope.vhost).collect())
    }

    /// The scopes that have an unfinished journal entry or a mark.
    async fn scopes_with_leftovers(&self) -> Result<BTreeSet<TracingScope>, Error> {
        let mut scopes = BTreeSet::new();
        for run in self.unfinished_runs()? {
            scopes.insert(run.scope);
        }
        let path = "exchanges?columns=vhost,name,internal&disable_stats=true";
        let exchanges: Vec<ListedExchange> = self.api_session()?.get_json(path).await?;
        for exchange in exchanges {
            if exchange.internal
                && let Some(node) = TracingMark::node_of(&exchange.name)
            {
                scopes.insert(TracingScope {
                    vhost: exchange.vhost,
                    node,
                });
            }
        }
        Ok(scopes)
    }

    /// Switches tracing off in one scope if a killed run left it on. It also deletes the mark, and
    /// closes the journal entries of the killed runs.
    async fn restore_scope(&mut self, scope: &TracingScope) -> Result<TracingRestore, GateError> {
        let intent = restore_intent(Some(&scope.vhost));
        self.admit(&intent).await?;
        // The nodes are listed first. An account that may list them also sees every vhost, so a
        // vhost that is missing from its list has really been deleted.
        let node_is_in_cluster = self.node_names().await?.contains(&scope.node);
        let vhost_exists = self.vhost_names().await?.contains(&scope.vhost);

        let mut lock_connection = None;
        let mut amqp_to_delete_mark = None;
        if vhost_exists {
            self.find_api_node(&intent).await?;
            let amqp = self.amqp_for_firehose()?;
            // The lock cannot be taken while a run in this scope is still alive, so such a run
            // keeps its tracing.
            lock_connection = Some(self.lock_tracing(&amqp, scope).await?);
            if self.has_mark(&amqp, scope).await? {
                amqp_to_delete_mark = Some(amqp);
            }
        }
        let runs = self.unfinished_runs_in(scope)?;
        let has_mark = amqp_to_delete_mark.is_some();
        let was_left_on = has_mark || runs.iter().any(|run| run.must_switch_off);
        // A node that has left the cluster cannot be reached through it, so switching its tracing
        // off would fail every time. Its mark and its journal entries are still cleared.
        let must_switch_off = node_is_in_cluster && was_left_on;
        if must_switch_off && !vhost_exists && self.node_access_for_writes().is_none() {
            return Ok(TracingRestore::VhostIsDeleted);
        }

        let entry = self.record_start(&intent, json!({"node": scope.node}))?;
        let leftovers = TracingLeftovers {
            must_switch_off,
            amqp_to_delete_mark,
        };
        let result = self.remove_leftovers(scope, &leftovers).await;
        if let Some(connection) = lock_connection {
            connection.close().await;
        }
        if let Err(error) = result {
            let summary = format!(
                "restore tracing: did not finish: {error}. Tracing may still be on. Fix that \
                 problem, and run `unrouted probe --restore` again"
            );
            self.journal
                .conclude(entry, WriteOutcome::Failed, &summary)?;
            return Err(error.into());
        }
        for run in runs {
            self.journal.mark_interrupted(run.entry)?;
        }
        let summary = "restore tracing: cleaned up after the unfinished probes and samples in this \
                       vhost, for one node";
        self.journal
            .conclude(entry, WriteOutcome::Applied, summary)?;
        Ok(TracingRestore::Done)
    }

    /// Switches tracing off and deletes the mark. The mark goes last, so that it stays for as long
    /// as tracing may be on.
    async fn remove_leftovers(
        &self,
        scope: &TracingScope,
        leftovers: &TracingLeftovers,
    ) -> Result<(), Error> {
        if leftovers.must_switch_off {
            self.switch_tracing_off(scope).await?;
        }
        if let Some(amqp) = &leftovers.amqp_to_delete_mark {
            self.remove_mark(amqp, scope).await?;
        }
        Ok(())
    }
}

/// For the guards and the journal, a restore counts as a probe.
fn restore_intent(vhost: Option<&Name>) -> Intent {
    Intent::new(Action::Probe, vhost, "restore tracing")
}
