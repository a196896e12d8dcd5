//! Puts tracing back wherever a probe or a sample was cut off.
//!
//! The marks on the broker say where, also to a new journal. The journal adds what has no mark: a vhost that was
//! deleted, and the runs of releases that set none.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::json;
use unrouted_core::{Name, TracingMark};

use super::OpenEntry;
use crate::Error;
use crate::gate::{Action, Gate, GateError, Intent};

pub(super) const ADVICE: &str =
    "Run `unrouted probe --restore` with that node's own --api, or add --dist or --ctl.";

#[derive(Deserialize)]
struct ListedExchange {
    vhost: Name,
    name: Name,
    internal: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    vhost: Name,
    node: Name,
}

enum Restored {
    AsBefore,
    /// The node keeps the setting under the vhost's name, and the API would create the vhost to change it.
    VhostIsDeleted,
}

impl Gate {
    /// Puts tracing back wherever a probe or a sample was cut off, and returns those vhosts. A failure in one place
    /// does not keep it from the others, and is returned at the end.
    pub async fn restore_tracing(
        &mut self,
        only: Option<&Name>,
    ) -> Result<BTreeSet<Name>, GateError> {
        self.acquaint().await;
        let mut restored = BTreeSet::new();
        let mut failures = Vec::new();
        let intent = |vhost| Intent {
            action: Action::Probe,
            vhost,
            act: "restore tracing".into(),
        };
        let places = self
            .traced_places()
            .await
            .map_err(|error| self.fail(&intent(only), error))?;
        for place in &places {
            if only.is_some_and(|only| *only != place.vhost) {
                continue;
            }
            let outcome = self.restore_at(&intent(Some(&place.vhost)), place).await;
            match self.journal_failure(outcome) {
                Ok(Restored::AsBefore) => {
                    restored.insert(place.vhost.clone());
                }
                Ok(Restored::VhostIsDeleted) => {}
                Err(GateError::Failed(error)) => {
                    failures.push(super::still_on(&place.vhost, &place.node, &error))
                }
                Err(refusal) => return Err(refusal),
            }
        }
        if failures.is_empty() {
            Ok(restored)
        } else {
            Err(Error::new(failures.join("; "), ADVICE).into())
        }
    }

    /// The vhosts in which the journal still has tracing to put back. After [`Self::restore_tracing`] has
    /// succeeded, these have been deleted, and would be traced if they were created again.
    pub fn unrestored_tracing(&self) -> Result<BTreeSet<Name>, Error> {
        Ok(self
            .open_entries()?
            .into_iter()
            .map(|entry| entry.vhost)
            .collect())
    }

    async fn traced_places(&self) -> Result<BTreeSet<Place>, Error> {
        let mut places = BTreeSet::new();
        for OpenEntry { vhost, node, .. } in self.open_entries()? {
            places.insert(Place { vhost, node });
        }
        let path = "exchanges?columns=vhost,name,internal&disable_stats=true";
        for exchange in self
            .api_session()?
            .get_json::<Vec<ListedExchange>>(path)
            .await?
        {
            if let Some(node) = TracingMark::node_of(&exchange.name)
                && exchange.internal
            {
                places.insert(Place {
                    vhost: exchange.vhost,
                    node,
                });
            }
        }
        Ok(places)
    }

    async fn restore_at(
        &mut self,
        intent: &Intent<'_>,
        place: &Place,
    ) -> Result<Restored, GateError> {
        let Place { vhost, node } = place;
        self.admit(intent).await?;
        // The list of nodes needs a tag with which the list of vhosts is complete too.
        let is_member = self.names_of("nodes").await?.contains(node);
        let vhost_exists = self.names_of("vhosts").await?.contains(vhost);
        let mut lock = None;
        // The way to the mark, if there is one.
        let mut marked = None;
        if vhost_exists {
            let (amqp, _) = self.firehose_access(intent).await?;
            lock = Some(self.claim(&amqp, vhost, node).await?);
            if self.has_mark(&amqp, vhost, node).await? {
                marked = Some(amqp);
            }
        }
        let entries = self.open_entries_at(vhost, node)?;
        let must_stop =
            is_member && (marked.is_some() || entries.iter().any(|entry| !entry.was_on));
        if must_stop && !vhost_exists && self.own_node_access().is_none() {
            return Ok(Restored::VhostIsDeleted);
        }

        let own_entry = self.record(intent, "started", &intent.act, json!({"node": node}))?;
        let undo = async {
            if must_stop {
                self.stop_tracing(vhost, node).await?;
            }
            if let Some(amqp) = &marked {
                self.remove_mark(amqp, vhost, node).await?;
            }
            Ok::<_, Error>(())
        };
        let undone = undo.await;
        if let Some(lock) = lock {
            lock.0.close().await;
        }
        if let Err(error) = undone {
            self.journal.conclude(
                own_entry,
                "failed",
                &format!("restore tracing: it may still be on: {error}"),
            )?;
            return Err(error.into());
        }
        for entry in entries {
            self.journal.set_outcome(entry.id, "interrupted")?;
        }
        self.journal.conclude(
            own_entry,
            "applied",
            "restore tracing: it is as it was before any probe",
        )?;
        Ok(Restored::AsBefore)
    }
}
