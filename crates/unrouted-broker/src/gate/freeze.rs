//! A switch that stops every write to one broker. It is an entry in the journal, so it holds for every process that
//! shares the journal, and across restarts.

use serde_json::json;

use super::{Action, Denial, Gate, GateError, Identity, Intent, Mode, RefusalKind, guard};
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

pub(super) fn objection(freeze: &Entry) -> Denial {
    let reason = freeze
        .reason
        .as_ref()
        .map(|reason| format!(" ({reason:?})"))
        .unwrap_or_default();
    let why = format!(
        "{:?} froze this broker at {}{reason}",
        freeze.actor, freeze.time
    );
    Denial::new(RefusalKind::Frozen, why)
}

fn frozen_broker(freeze: &Entry) -> Option<Identity> {
    serde_json::from_value(freeze.details["broker"].clone()).ok()
}

impl Gate {
    pub(super) fn freezes(&self, also_in_doubt: bool) -> Result<Vec<Entry>, Error> {
        let mut freezes = self.journal.freezes()?;
        freezes.retain(|freeze| {
            // One that cannot be understood holds for every broker.
            let Some(frozen) = frozen_broker(freeze) else {
                return true;
            };
            let is_named = self.named.as_ref() == Some(&freeze.connection);
            is_named
                || (self.is_meant(&freeze.connection, &frozen, also_in_doubt)
                    && !self.identity.is_disproven(&frozen))
        });
        Ok(freezes)
    }

    pub fn standing(&self) -> Result<Standing, Error> {
        let guards = self.applicable(true);
        let strictest = guards
            .iter()
            .max_by_key(|guard| (guard.mode == Mode::ReadOnly, guard.mode == Mode::Guarded));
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
        let intent = Intent {
            action: Action::Freeze,
            vhost: None,
            act: "freeze".into(),
        };
        self.find_out_which(&intent).await?;
        self.record(
            &intent,
            "applied",
            "freeze: every write is now refused",
            json!({"broker": self.identity}),
        )?;
        Ok(())
    }

    /// Lifts the freezes that are certainly this broker's, and returns whether there was one. A freeze that may be
    /// another broker's stays, as does what the config file says.
    pub async fn thaw(&mut self) -> Result<bool, GateError> {
        let intent = self.begin_thaw().await?;
        let mut freezes = self.journal.freezes()?;
        freezes.retain(|freeze| self.is_own(freeze));
        if freezes.is_empty() {
            return Ok(false);
        }
        self.lift(&intent, freezes.iter().map(|freeze| freeze.id).collect())?;
        Ok(true)
    }

    /// Lifts the freeze with this id in the journal, if it holds for this broker, even though it may be another's.
    pub async fn thaw_entry(&mut self, id: i64) -> Result<(), GateError> {
        let intent = self.begin_thaw().await?;
        if !self.freezes(true)?.iter().any(|freeze| freeze.id == id) {
            let cause =
                format!("entry {id} of the journal is not a freeze that holds for this broker");
            return Err(self.fail(
                &intent,
                Error::new(
                    cause,
                    "Run `unrouted thaw` without --entry to see which does.",
                ),
            ));
        }
        Ok(self.lift(&intent, vec![id])?)
    }

    async fn begin_thaw(&mut self) -> Result<Intent<'static>, GateError> {
        let intent = Intent {
            action: Action::Thaw,
            vhost: None,
            act: "thaw".into(),
        };
        if let Some(why) = guard::objection(&[], Action::Thaw, self.author.reason.as_deref()) {
            return Err(self.refuse(&intent, why));
        }
        self.find_out_which(&intent).await?;
        Ok(intent)
    }

    async fn find_out_which(&mut self, intent: &Intent<'_>) -> Result<(), GateError> {
        if !self.acquaint().await && self.named.is_none() && self.identity.labels().next().is_none()
        {
            let cause = "the broker does not answer, and a command alone does not tell which it is";
            return Err(self.fail(
                intent,
                Error::new(cause, "Name it with --connection, --api or --dist."),
            ));
        }
        Ok(())
    }

    fn is_own(&self, freeze: &Entry) -> bool {
        let Some(frozen) = frozen_broker(freeze) else {
            return false;
        };
        let has_same_name = self.is_as_named && self.named.as_ref() == Some(&freeze.connection);
        self.identity.is_proven(&frozen)
            || (has_same_name && self.identity.is_same_connection(&frozen))
    }

    fn lift(&self, intent: &Intent<'_>, lifts: Vec<i64>) -> Result<(), Error> {
        let consequence = if self
            .freezes(true)?
            .iter()
            .all(|freeze| lifts.contains(&freeze.id))
        {
            "writes are again as the config file allows"
        } else {
            "another freeze still holds"
        };
        self.record(
            intent,
            "applied",
            &format!("thaw: {consequence}"),
            json!({"lifts": lifts}),
        )
        .map(drop)
    }
}
