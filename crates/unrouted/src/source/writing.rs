//! Opens the gate to a source's broker, with its guards, its journal and the author of the writes.
//!
//! The *gate* is the only way to write to a broker. It applies the guards, and records each write
//! in the journal.

use anyhow::Result;
use unrouted_broker::gate::{Action, Author, Gate, Guard, Mode};
use unrouted_broker::journal::Journal;
use unrouted_core::Name;

use super::Source;
use crate::refusal_advice;

#[derive(Clone, Default, clap::Args)]
pub(crate) struct AuthorOptions {
    /// Why you make this change, for the journal. Every removal and repair needs a reason, and so
    /// does any write in a guarded environment
    #[arg(long, env = "UNROUTED_REASON", value_name = "TEXT")]
    reason: Option<String>,
    /// Who makes this change, for the journal [default: your login name]
    #[arg(long, env = "UNROUTED_ACTOR", value_name = "NAME")]
    actor: Option<String>,
}

impl Source {
    pub(crate) fn gate(&self, options: AuthorOptions) -> Result<Gate> {
        let broker = self.broker("a write")?.clone();
        // This refuses an empty config file, which may have lost its guards.
        self.config.require_settings()?;
        let journal = Journal::open(&self.config.journal(self.journal.clone())?)?;
        let author = Author {
            actor: options.actor.unwrap_or_else(login_name),
            reason: options.reason,
        };
        let connection = self.connection.clone();
        let gate = Gate::new(broker, self.guards()?, connection, journal, author);
        Ok(gate.with_refusal_advice(refusal_advice::for_refusal))
    }

    pub(crate) async fn vhost_to_write(&self, gate: &Gate, action: Action) -> Name {
        match self.named_vhost() {
            Some(vhost) => vhost,
            None => gate.default_vhost(action).await,
        }
    }

    fn guards(&self) -> Result<Vec<Guard>> {
        let mut guards = self.config.guards()?;
        // Flags can overrule `UNROUTED_CONNECTION` and still lead to its broker, as through a
        // port-forward. So if that connection restricts writes, its guard is copied for the flags'
        // address.
        let is_replaced =
            |guard: &&Guard| Some(&guard.connection) == self.unused_connection.as_ref();
        if let Some(replaced) = guards.iter().find(is_replaced)
            && (replaced.frozen || replaced.mode != Mode::Open)
        {
            guards.push(Guard {
                identity: self.access.identity()?,
                ..replaced.clone()
            });
        }
        Ok(guards)
    }
}

/// Under sudo, this is the person who ran it.
fn login_name() -> String {
    for variable in ["SUDO_USER", "USER", "LOGNAME", "USERNAME"] {
        if let Ok(name) = std::env::var(variable)
            && !name.is_empty()
        {
            return name;
        }
    }
    "unknown".into()
}
