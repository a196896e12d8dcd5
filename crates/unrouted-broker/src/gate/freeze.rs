//! Freezes and thaws a broker. A freeze refuses every write until it is thawed.
//!
//! A freeze is an entry in the journal. So it outlasts a restart, and it applies to every process
//! that shares the journal.
//!
//! A *guard* is what the config file allows for one of its connections. A thaw does not change it.
//!
//! The *chosen connection* is the connection of the config file that the user has named, if any. A
//! freeze *applies* to every broker that may be the frozen one, but a plain thaw lifts it only if
//! the broker is certainly that one.

use serde_json::json;

use super::admission::{BrokerMatch, frozen_broker};
use super::guard::{self, Mode};
use super::{Gate, GateError, Intent};
use crate::error::{Error, ErrorKind};
use crate::journal::Entry;
use crate::journal::action::Action;
use crate::journal::outcome::WriteOutcome;

/// What the guards and the freezes allow at this moment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GuardStatus {
    /// What the journal calls this broker.
    pub connection: String,
    /// The environment of the strictest guard that applies.
    pub environment: Option<String>,
    pub mode: Mode,
    /// The config file has `read_only = true` for this broker. A thaw does not lift that.
    pub frozen_by_config: bool,
    /// The oldest freeze that applies to this broker.
    pub freeze: Option<Entry>,
}

impl GuardStatus {
    /// Whether a write with a reason would pass.
    pub fn allows_writes(&self) -> bool {
        self.mode != Mode::ReadOnly && !self.frozen_by_config && self.freeze.is_none()
    }
}

impl Gate {
    /// What the guards and the freezes allow at this moment. The broker is not contacted.
    pub fn guard_status(&self) -> Result<GuardStatus, Error> {
        let guards = self.matching_guards(BrokerMatch::Possible);
        let strictest = guards.iter().max_by_key(|guard| guard.mode.strictness());
        let freezes = self.matching_freezes(BrokerMatch::Possible)?;
        Ok(GuardStatus {
            connection: self.connection_name(),
            environment: strictest.and_then(|guard| guard.environment.clone()),
            mode: strictest.map(|guard| guard.mode).unwrap_or_default(),
            frozen_by_config: guards.iter().any(|guard| guard.frozen),
            freeze: freezes.into_iter().next(),
        })
    }

    #[deprecated(note = "renamed to `guard_status`")]
    pub fn standing(&self) -> Result<GuardStatus, Error> {
        self.guard_status()
    }

    /// Refuses every write to this broker from now on. It also works while the broker is down, if
    /// a connection or an address says which broker is meant.
    pub async fn freeze(&mut self) -> Result<(), GateError> {
        let intent = Intent::new(Action::Freeze, None, "freeze");
        self.require_known_broker(&intent).await?;
        let summary = "freeze: every write to this broker is now refused, for everyone who uses \
                       unrouted with this journal";
        let details = json!({"broker": self.identity});
        self.record(&intent, WriteOutcome::Applied, summary, details)?;
        Ok(())
    }

    /// Lifts the freezes that are certainly this broker's, and returns whether there was one.
    ///
    /// A freeze that may be another broker's stays. So does whatever the config file forbids.
    pub async fn thaw(&mut self) -> Result<bool, GateError> {
        self.thaw_chosen(|_| true).await
    }

    /// As [`Self::thaw`], for only those freezes that `is_chosen` accepts.
    #[doc(hidden)]
    pub async fn thaw_chosen(
        &mut self,
        is_chosen: impl Fn(&Entry) -> bool,
    ) -> Result<bool, GateError> {
        let intent = self.begin_thaw().await?;
        let mut ids = Vec::new();
        for freeze in self.journal.active_freezes()? {
            if is_chosen(&freeze) && self.is_certainly_this_broker(&freeze) {
                ids.push(freeze.id);
            }
        }
        if ids.is_empty() {
            return Ok(false);
        }
        self.lift_freezes(&intent, &ids)?;
        Ok(true)
    }

    /// Lifts the freeze that has this id in the journal, even if it may be another broker's. The
    /// freeze must apply to this broker.
    pub async fn thaw_entry(&mut self, id: i64) -> Result<(), GateError> {
        let intent = self.begin_thaw().await?;
        let freezes = self.matching_freezes(BrokerMatch::Possible)?;
        if !freezes.iter().any(|freeze| freeze.id == id) {
            let error = Error::new(
                ErrorKind::InvalidRequest,
                format!("entry {id} of the journal is not a freeze that applies to this broker"),
                "Check the entry's number in the journal. Or thaw without a number: if a freeze \
                 still applies afterwards, the result gives its number.",
            );
            return Err(self.fail(&intent, error));
        }
        Ok(self.lift_freezes(&intent, &[id])?)
    }

    async fn begin_thaw(&mut self) -> Result<Intent, GateError> {
        let intent = Intent::new(Action::Thaw, None, "thaw");
        // A thaw needs a reason. No connection's guard applies, since a thaw changes only the
        // journal.
        if let Some(refusal) = guard::refusal(&[], Action::Thaw, self.author.reason.as_deref()) {
            return Err(self.refuse(&intent, refusal));
        }
        self.require_known_broker(&intent).await?;
        Ok(intent)
    }

    /// Fails unless something says which broker this is: its own answer, a chosen connection, or an
    /// address.
    async fn require_known_broker(&mut self, intent: &Intent) -> Result<(), GateError> {
        let has_answered = self.identify_broker().await;
        if has_answered || self.chosen_connection.is_some() || !self.identity.labels().is_empty() {
            return Ok(());
        }
        let error = Error::new(
            ErrorKind::UnidentifiedBroker,
            "the broker does not answer, and a rabbitmqctl command alone does not say which \
             broker is meant",
            "Name its connection in the config file, or give the address of its management API \
             or of a node.",
        );
        Err(self.fail(intent, error))
    }

    /// True if the frozen broker is proven to be this one, or if the freeze was made through the
    /// very connection that is in use now. False if the entry's broker cannot be read.
    fn is_certainly_this_broker(&self, freeze: &Entry) -> bool {
        let Some(frozen) = frozen_broker(freeze) else {
            return false;
        };
        if self.identity.is_proven_same(&frozen) {
            return true;
        }
        self.is_exactly_chosen_connection
            && self.is_chosen_connection(&freeze.connection)
            && self.identity.is_same_connection(&frozen)
    }

    fn lift_freezes(&self, intent: &Intent, ids: &[i64]) -> Result<(), Error> {
        let freezes = self.matching_freezes(BrokerMatch::Possible)?;
        let summary = if freezes.iter().all(|freeze| ids.contains(&freeze.id)) {
            "thaw: the writes that the config file allows are possible again"
        } else {
            "thaw: another freeze still applies, so writes are still refused"
        };
        self.record(
            intent,
            WriteOutcome::Applied,
            summary,
            json!({"lifts": ids}),
        )?;
        Ok(())
    }
}
