//! Puts a gate's writes, refusals and early failures into the journal, and reads them back.
//!
//! An `Intent` describes a write that somebody wants to make. An *early failure* is an error before
//! the write has its journal entry, when nothing has been changed yet.
//!
//! The *chosen connection* is the connection of the config file that the user has named, if any. A
//! *guard* is what the config file allows for one of its connections.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use serde_json::{Value as Json, json};
use unrouted_core::Name;

use super::admission::BrokerMatch;
use super::refusal::{RefusalKind, WriteRefusal};
use super::{Gate, GateError, Intent};
use crate::error::Error;
use crate::journal::action::Action;
use crate::journal::outcome::WriteOutcome;
use crate::journal::{Entry, NewEntry, Selection};

/// Holds a write from its start until the journal has an entry for it. If the write fails in that
/// time, [`Gate::record_early_failure`] finds it here.
#[derive(Default)]
pub(super) struct UnrecordedWrite(Mutex<Option<Intent>>);

/// A copy of a gate has not begun a write.
impl Clone for UnrecordedWrite {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl UnrecordedWrite {
    pub(super) fn begin(&self, intent: &Intent) {
        *self.lock() = Some(intent.clone());
    }

    fn take(&self) -> Option<Intent> {
        self.lock().take()
    }

    pub(super) fn clear(&self) {
        *self.lock() = None;
    }

    fn lock(&self) -> MutexGuard<'_, Option<Intent>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Gate {
    /// What the journal calls this broker: a connection of the config file, or else an address.
    pub fn connection_name(&self) -> String {
        if let Some(connection) = &self.chosen_connection {
            return connection.clone();
        }
        if let Some(guard) = self.matching_guards(BrokerMatch::Possible).first() {
            return guard.connection.clone();
        }
        match &self.given_address {
            Some(address) => address.clone(),
            None => self.identity.label(),
        }
    }

    /// The journal's entries about this broker, under any of its names.
    pub fn entries(&self, mut selection: Selection) -> Result<Vec<Entry>, Error> {
        let mut names = self.identity.labels();
        names.push(self.connection_name());
        for guard in self.matching_guards(BrokerMatch::Possible) {
            names.push(guard.connection.clone());
        }
        selection.connections = Some(names);
        self.journal.entries(&selection)
    }

    /// Records a refusal that the caller has decided, and returns it as an error. `act` says in
    /// words what was tried, and `why` is a clause that can follow "because".
    pub fn turn_down(
        &self,
        action: Action,
        vhost: Option<&Name>,
        act: &str,
        why: &str,
    ) -> GateError {
        let intent = Intent::new(action, vhost, act);
        self.refuse(&intent, WriteRefusal::new(RefusalKind::Other, why))
    }

    /// Records a refusal, and returns it as an error with the program's advice.
    pub(super) fn refuse(&self, intent: &Intent, refusal: WriteRefusal) -> GateError {
        let why = self.record_refusal(intent, &refusal.why);
        match (self.refusal_advice)(refusal.kind) {
            Some(advice) => GateError::Refused(format!("{why}. {advice}")),
            None => GateError::Refused(why),
        }
    }

    /// Records a refusal, and returns `why`. A refusal holds even if the journal fails, so that
    /// failure is only added to the text.
    pub(super) fn record_refusal(&self, intent: &Intent, why: &str) -> String {
        let description = &intent.description;
        let summary = format!("{description}: refused, because {why}; nothing was changed");
        if self.is_needless_repeat(intent, &summary) {
            return why.to_owned();
        }
        match self.record(intent, WriteOutcome::Refused, &summary, Json::Null) {
            Ok(_) => why.to_owned(),
            Err(journal_error) => {
                format!("{why} (this refusal could not be recorded: {journal_error})")
            }
        }
    }

    /// Records a failure if its write has no entry yet. Every public write passes its result
    /// through here.
    pub(super) fn record_early_failure<T>(
        &self,
        result: Result<T, GateError>,
    ) -> Result<T, GateError> {
        match (self.unrecorded_write.take(), result) {
            (Some(intent), Err(GateError::Failed(error))) => Err(self.fail(&intent, error)),
            (_, result) => result,
        }
    }

    /// Records that a write could not begin, and returns the error.
    pub(super) fn fail(&self, intent: &Intent, error: Error) -> GateError {
        let description = &intent.description;
        let summary =
            format!("{description}: failed before it began, because {error}; nothing was changed");
        if self.is_needless_repeat(intent, &summary) {
            return error.into();
        }
        let Err(journal_error) = self.record(intent, WriteOutcome::Failed, &summary, json!({}))
        else {
            return error.into();
        };
        let message = format!("{error} (this failure could not be recorded: {journal_error})");
        let both = Error::new(error.kind(), message, error.advice());
        both.caused_by(error).into()
    }

    /// Concludes the entry of a write that ended with an error.
    pub(super) fn conclude_with_error(
        &self,
        entry: i64,
        description: &str,
        error: &Error,
    ) -> Result<(), Error> {
        if error.is_unanswered() {
            let summary = format!(
                "{description}: the broker gave no clear answer, so it may or may not have made \
                 the change: {error}. Check the broker before you repeat it"
            );
            return self
                .journal
                .conclude(entry, WriteOutcome::Unknown, &summary);
        }
        let summary = format!("{description}: failed: {error}");
        self.journal.conclude(entry, WriteOutcome::Failed, &summary)
    }

    /// Commits a write's intent, and returns the entry's id. The broker must not be changed
    /// before this has succeeded.
    pub(super) fn record_start(&self, intent: &Intent, details: Json) -> Result<i64, Error> {
        self.record(intent, WriteOutcome::Started, &intent.description, details)
    }

    /// Adds an entry to the journal, and returns its id.
    pub(super) fn record(
        &self,
        intent: &Intent,
        outcome: WriteOutcome,
        summary: &str,
        mut details: Json,
    ) -> Result<i64, Error> {
        self.unrecorded_write.clear();
        if let Some(account) = self.account_name()
            && let Some(fields) = details.as_object_mut()
        {
            fields.insert("account".into(), account.into());
        }
        let vhost = intent.vhost.as_ref().map(|vhost| vhost.lossy());
        self.journal.add(&NewEntry {
            actor: &self.author.actor,
            connection: &self.connection_name(),
            action: intent.action,
            vhost: vhost.as_deref(),
            reason: self.author.reason.as_deref(),
            outcome,
            summary,
            details,
        })
    }

    /// Whether an unattended repair has recorded this refusal or failure within the last hour. It
    /// tries again and again, also in a process that keeps crashing.
    fn is_needless_repeat(&self, intent: &Intent, summary: &str) -> bool {
        if !self.is_unattended {
            return false;
        }
        let recent = self.entries(Selection {
            since: SystemTime::now().checked_sub(Duration::from_secs(3600)),
            vhost: intent.vhost.as_ref().map(|vhost| vhost.lossy().into()),
            containing: Some(summary.into()),
            last: Some(1),
            ..Selection::default()
        });
        recent.is_ok_and(|entries| !entries.is_empty())
    }

    /// The broker's user that a write is made as. Node access has none.
    fn account_name(&self) -> Option<&str> {
        match (&self.broker.amqp, &self.broker.api) {
            (Some(amqp), _) => Some(amqp.user()),
            (None, Some(api)) => Some(api.login.user()),
            (None, None) => None,
        }
    }
}
