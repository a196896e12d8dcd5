//! A switch that stops every write to one broker. It is an entry in the journal, so it holds for every process that
//! shares the journal, and across restarts.

use serde_json::json;

use super::{Action, Gate, GateError, Identity, Intent, Mode, guard};
use crate::Error;
use crate::journal::Entry;

/// What the guards allow at this moment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Standing {
    pub connection: String,
    pub environment: Option<String>,
    pub mode: Mode,
    /// The config file freezes it, which no thaw lifts.
    pub frozen_by_config: bool,
    pub freeze: Option<Entry>,
}

impl Standing {
    pub fn allows_writes(&self) -> bool {
        self.mode != Mode::ReadOnly && !self.frozen_by_config && self.freeze.is_none()
    }
}

pub(super) fn objection(freeze: &Entry) -> String {
    let reason = freeze.reason.as_ref().map(|reason| format!(" ({reason:?})")).unwrap_or_default();
    format!("{:?} froze this broker at {}{reason}", freeze.actor, freeze.time)
}

impl Gate {
    pub(super) fn freezes(&self, also_in_doubt: bool) -> Result<Vec<Entry>, Error> {
        let mut freezes = self.journal.freezes()?;
        freezes.retain(|freeze| {
            // One that cannot be understood holds for every broker.
            let identity = serde_json::from_value::<Identity>(freeze.details["broker"].clone()).ok();
            identity.is_none_or(|identity| self.is_meant(&freeze.connection, &identity, also_in_doubt))
        });
        Ok(freezes)
    }

    /// Learns the broker's other names, as far as it answers. Returns whether it did.
    pub async fn acquaint(&mut self) -> bool {
        let mut is_known = false;
        if let Some(api) = &self.broker.api {
            let overview = async { api.session(self.broker.timeout)?.get_json("overview").await }.await;
            is_known = overview.map(|overview| self.identity.learn_listeners(&overview)).is_ok();
        }
        if let Some(node) = self.broker.node.as_ref().filter(|_| !is_known) {
            is_known =
                self.broker.glance(node, None, &|_| {}).await.map(|read| self.identity.learn_from(&read)).is_ok();
        }
        self.identity.resolve().await;
        self.resolve_hosts().await;
        is_known
    }

    pub fn standing(&self) -> Result<Standing, Error> {
        let guards = self.applicable(true);
        let strictest = guards.iter().max_by_key(|guard| (guard.mode == Mode::ReadOnly, guard.mode == Mode::Guarded));
        Ok(Standing {
            connection: self.connection_name(),
            environment: strictest.and_then(|guard| guard.environment.clone()),
            mode: strictest.map(|guard| guard.mode).unwrap_or_default(),
            frozen_by_config: guards.iter().any(|guard| guard.frozen),
            freeze: self.freezes(true)?.into_iter().next(),
        })
    }

    /// It works while the broker is away, too, if there is an address to know it by.
    pub async fn freeze(&mut self) -> Result<(), GateError> {
        if !self.acquaint().await && self.named.is_none() && self.identity.labels().next().is_none() {
            let cause = "the broker does not answer, and a command alone does not tell which it is";
            return Err(Error::new(cause, "Name it with --connection, --api or --dist.").into());
        }
        let intent = Intent { action: Action::Freeze, vhost: None, act: "freeze".into() };
        self.record(&intent, "applied", "freeze: every write is now refused", json!({"broker": self.identity}))?;
        Ok(())
    }

    /// Returns whether there was a freeze to lift. What the config file says stays.
    pub async fn thaw(&mut self) -> Result<bool, GateError> {
        let intent = Intent { action: Action::Thaw, vhost: None, act: "thaw".into() };
        guard::objection(&[], Action::Thaw, self.author.reason.as_deref())
            .map_or(Ok(()), |why| Err(self.refuse(&intent, why)))?;
        self.acquaint().await;
        let lifts: Vec<i64> = self.freezes(true)?.iter().map(|freeze| freeze.id).collect();
        if !lifts.is_empty() {
            self.record(
                &intent,
                "applied",
                "thaw: writes are again as the config file allows",
                json!({"lifts": lifts}),
            )?;
        }
        Ok(!lifts.is_empty())
    }
}
