//! The only way to write to a broker.
//!
//! Every write takes the same steps:
//!
//! 1. The guards and the freezes must allow it.
//! 2. All of the broker's addresses must lead to one cluster.
//! 3. It is planned against a fresh read.
//! 4. Its intent is committed to the journal.
//! 5. It is carried out and verified.
//! 6. Its outcome is recorded.
//!
//! A refusal or an early failure is recorded too. All code that can write is private to this
//! crate, so the compiler makes sure that no program skips a step.
//!
//! A *guard* is what the config file allows for one of its connections. A *freeze* is a journal
//! entry that stops all writes to a broker until it is thawed.

// The steps that all writes share.
mod admission;
mod amqp_methods;
mod calls;
mod contact;
mod guard;
mod identity;
mod other_nodes;
mod outlet;
mod partition;
mod recording;
mod refusal;
mod same_cluster;

// The writes.
mod catch;
mod change;
mod firehose;
mod freeze;
mod get;
mod listen;
mod probe;
mod publish;
mod renewing;
mod repair;
mod replay;
mod restore;
mod sample;

#[cfg(test)]
mod tests;

use std::sync::Arc;

use unrouted_core::Name;

use crate::amqp::{Amqp, Overview};
use crate::broker::Broker;
use crate::error::Error;
use crate::http::Api;
use crate::journal::Journal;
use crate::login::Login;
use contact::Contact;
use recording::UnrecordedWrite;
use refusal::RefusalAdvice;

pub use crate::journal::action::Action;
pub use change::Changed;
pub use freeze::GuardStatus;
pub use get::{GetMode, Got};
pub use guard::{Guard, Mode};
pub use identity::Identity;
pub use probe::{Delivery, ProbeOptions};
pub use publish::{Publishing, StopHandle};
pub use refusal::RefusalKind;
pub use repair::{JobReport, Repaired, StepOutcome, StepReport};
pub use restore::Restored;
pub use sample::{Bounds, Sampled, Stray};

// These are public only for the `unrouted` tool, and can change in any release.
#[doc(hidden)]
pub use {
    catch::Caught,
    replay::{ReplayOptions, Replayed, SaveMessage},
};

// The names of earlier releases.
pub use freeze::GuardStatus as Standing;
pub use publish::StopHandle as Brake;

/// Who writes, and why.
#[derive(Clone, Debug)]
pub struct Author {
    pub actor: String,
    pub reason: Option<String>,
}

/// Why a write was not made, or did not finish.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum GateError {
    /// A guard or a rule did not allow the write. Nothing was changed. The journal has the refusal,
    /// unless the text says that it could not be recorded. To act on its kind, see
    /// [`Gate::with_refusal_advice`].
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Failed(#[from] Error),
}

/// A write that somebody wants to make, as the guards and the journal see it.
#[derive(Clone)]
struct Intent {
    action: Action,
    vhost: Option<Name>,
    /// The start of the journal's summary, such as "delete exchange ...".
    description: String,
}

impl Intent {
    fn new(action: Action, vhost: Option<&Name>, description: impl Into<String>) -> Self {
        Self {
            action,
            vhost: vhost.cloned(),
            description: description.into(),
        }
    }
}

/// One author's access to one broker.
#[derive(Clone)]
pub struct Gate {
    broker: Broker,
    /// The API with the account that the gate was created with. Only an account with the
    /// `monitoring` tag is told where the nodes listen, and an author's own account may lack it.
    discovery_api: Option<Api>,
    /// The addresses of further members of the cluster, for a probe.
    other_nodes: Vec<(Api, Option<Amqp>)>,
    journal: Arc<Journal>,
    author: Author,
    /// Whether the author writes with their own account. Node access must then not be used to
    /// bypass that account's permissions.
    uses_authors_account: bool,
    refusal_advice: RefusalAdvice,
    /// Whether the gate has been used for repairs that no person attends.
    is_unattended: bool,

    /// One guard for each connection of the config file.
    guards: Vec<Guard>,
    /// The connection that was chosen by name, if one was.
    chosen_connection: Option<String>,
    /// Whether every address comes from the chosen connection, so that it is certain which broker
    /// this is.
    is_exactly_chosen_connection: bool,

    /// All that is known about which broker this is. It grows as the broker answers.
    identity: Identity,
    /// The first address that was given, from before the broker told of others.
    given_address: Option<String>,
    /// The API's last overview, which says where AMQP listens.
    overview: Option<Overview>,
    /// What each address has answered about its cluster, for the write that is under way.
    contact: Contact,
    /// The cluster's name in the last snapshot.
    cluster_in_snapshot: Option<Name>,
    /// The write that has begun, until the journal has an entry for it.
    unrecorded_write: UnrecordedWrite,
}

impl Gate {
    /// `guards` must hold every connection of the config file, because any of them may be this
    /// broker under another name. `named` is the connection that was chosen by name, if one was.
    pub fn new(
        broker: Broker,
        guards: Vec<Guard>,
        named: Option<String>,
        journal: Journal,
        author: Author,
    ) -> Self {
        let identity = Identity::new(
            broker.node.as_slice(),
            broker.api.as_ref(),
            broker.amqp.as_ref(),
            None,
        );
        let is_exactly_chosen_connection = guards.iter().any(|guard| {
            named.as_ref() == Some(&guard.connection) && identity.is_listed_in(&guard.identity)
        });
        let given_address = identity.labels().into_iter().next();
        Self {
            discovery_api: broker.api.clone(),
            broker,
            other_nodes: Vec::new(),
            journal: Arc::new(journal),
            author,
            uses_authors_account: false,
            refusal_advice: |_| None,
            is_unattended: false,
            guards,
            chosen_connection: named,
            is_exactly_chosen_connection,
            identity,
            given_address,
            overview: None,
            contact: Contact::default(),
            cluster_in_snapshot: None,
            unrecorded_write: UnrecordedWrite::default(),
        }
    }

    /// Lets a program say what to do about a refusal, in terms of its own options or forms.
    ///
    /// The text that `advice` returns is added after the sentence in [`GateError::Refused`]. Like
    /// that sentence, it has no last full stop. The journal does not store it.
    #[must_use]
    pub fn with_refusal_advice(self, advice: fn(RefusalKind) -> Option<&'static str>) -> Self {
        Self {
            refusal_advice: advice,
            ..self
        }
    }

    /// The same gate for an author with their own account. It uses node access only to read and
    /// to repair, so that the broker's permissions apply to every other write.
    pub fn on_behalf(&self, login: &Login, author: Author) -> Self {
        Self {
            broker: self.broker.as_account(login),
            author,
            uses_authors_account: true,
            ..self.clone()
        }
    }

    fn is_chosen_connection(&self, connection: &str) -> bool {
        self.chosen_connection.as_deref() == Some(connection)
    }
}

/// A random id for the names of a repair's temporary exchanges and a probe's messages. It keeps
/// different runs apart.
fn new_run_id() -> Result<String, Error> {
    let number = getrandom::u32().map_err(Error::no_random_numbers)?;
    Ok(format!("{number:08x}"))
}
