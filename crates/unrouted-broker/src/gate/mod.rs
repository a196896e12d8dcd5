//! The only way to write to a broker.
//!
//! Each write asks the guards, makes sure that all ways of access lead to one cluster, is planned against a fresh
//! read, has its intent committed to the journal, is carried out, is verified, and has its outcome recorded. A refusal
//! or an early failure is recorded too. Whatever can write is private to this crate, so the compiler sees to it that
//! nothing goes round.

mod answers;
mod attempt;
mod change;
mod firehose;
mod freeze;
mod get;
mod guard;
mod identity;
mod partition;
mod probe;
mod publish;
mod refusal;
mod repair;
mod restore;
mod sample;
#[cfg(test)]
mod tests;
mod ways;

pub use change::Changed;
pub use freeze::Standing;
pub use get::{GetMode, Got};
pub use guard::{Action, Guard, Mode};
pub use identity::Identity;
pub use probe::{Delivery, ProbeOptions};
pub use publish::{Brake, Publishing};
pub use refusal::RefusalKind;
use refusal::{Denial, RefusalAdvice};
pub use repair::{JobReport, Repaired, StepReport};
pub use restore::Restored;
pub use sample::{Bounds, Sampled, Stray};
use std::sync::Arc;

use unrouted_core::plan::{Receipt, Steps};
use unrouted_core::{Name, Scope, Snapshot};

use unrouted_publisher::Error as WireError;

use crate::amqp::Overview;
use crate::journal::{Entry, Journal, Selection};
use crate::node::Job;
use crate::{Amqp, Broker, Error, Login, NodeAccess};

/// Who writes, and why.
#[derive(Clone, Debug)]
pub struct Author {
    pub actor: String,
    pub reason: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum GateError {
    /// By a guard or a rule. It is in the journal, and nothing was changed.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Failed(#[from] Error),
}

/// A write as the journal knows it.
struct Intent<'i> {
    action: Action,
    vhost: Option<&'i Name>,
    /// In words, such as "bind ...".
    act: String,
}

/// One author's access to one broker.
#[derive(Clone)]
pub struct Gate {
    broker: Broker,
    guards: Vec<Guard>,
    /// The connection that was asked for by name, if one was.
    named: Option<String>,
    /// No option has replaced an address of that connection, so there is no doubt which broker this is.
    is_as_named: bool,
    identity: Identity,
    /// The address that was given, before any other was learnt.
    address: Option<String>,
    journal: Arc<Journal>,
    author: Author,
    overview: Option<Overview>,
    contact: ways::Contact,
    /// The cluster's name in the last snapshot.
    cluster_read: Option<Name>,
    unrecorded: attempt::Unrecorded,
    /// The author acts with an account of their own, whose rights node access must not widen.
    is_delegated: bool,
    /// The API with the first account, since only a monitor is told where the nodes listen.
    scout: Option<crate::Api>,
    refusal_advice: RefusalAdvice,
}

/// Unlike that of any other run.
fn run_id() -> Result<String, Error> {
    let failure = |error| {
        Error::new(
            format!("no random numbers: {error}"),
            "Check the system's random source.",
        )
    };
    Ok(format!("{:08x}", getrandom::u32().map_err(failure)?))
}

impl Gate {
    /// `guards` are all the connections of the config file: any of them may be this broker under another name.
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
        let is_as_named = guards.iter().any(|guard| {
            named.as_ref() == Some(&guard.connection) && identity.is_within(&guard.identity)
        });
        let address = identity.labels().next();
        Self {
            scout: broker.api.clone(),
            address,
            identity,
            broker,
            guards,
            named,
            is_as_named,
            journal: Arc::new(journal),
            author,
            overview: None,
            contact: ways::Contact::default(),
            cluster_read: None,
            unrecorded: attempt::Unrecorded::default(),
            is_delegated: false,
            refusal_advice: |_| None,
        }
    }

    /// Lets a program say, in terms of its own options or forms, what to do about a refusal.
    ///
    /// What `advice` returns is added after the sentence in [`GateError::Refused`], and like that
    /// sentence it has no last full stop. The journal does not get it.
    #[must_use]
    pub fn with_refusal_advice(self, advice: fn(RefusalKind) -> Option<&'static str>) -> Self {
        Self {
            refusal_advice: advice,
            ..self
        }
    }

    /// The same gate for someone with their own account. Nodes are then only read, except by a repair.
    pub fn on_behalf(&self, login: &Login, author: Author) -> Self {
        Self {
            broker: self.broker.as_account(login),
            author,
            is_delegated: true,
            ..self.clone()
        }
    }

    /// Records a refusal that was decided elsewhere. `act` says in words what was tried.
    pub fn turn_down(
        &self,
        action: Action,
        vhost: Option<&Name>,
        act: &str,
        why: &str,
    ) -> GateError {
        self.refuse(
            &Intent {
                action,
                vhost,
                act: act.into(),
            },
            Denial::new(RefusalKind::Other, why),
        )
    }

    /// The journal's entries about this broker, under any of its names.
    pub fn entries(&self, mut selection: Selection) -> Result<Vec<Entry>, Error> {
        let known = self
            .applicable(true)
            .into_iter()
            .map(|guard| guard.connection.clone());
        selection.among = Some(
            known
                .chain(self.identity.labels())
                .chain([self.connection_name()])
                .collect(),
        );
        self.journal.entries(&selection)
    }

    fn is_meant(&self, connection: &str, identity: &Identity, also_in_doubt: bool) -> bool {
        let in_doubt = also_in_doubt && self.identity.may_be(identity);
        self.named.as_deref() == Some(connection) || self.identity.is_surely(identity) || in_doubt
    }

    fn applicable(&self, also_in_doubt: bool) -> Vec<&Guard> {
        let applies = |guard: &&Guard| {
            self.is_meant(
                &guard.connection,
                &guard.identity,
                also_in_doubt && !self.is_as_named,
            )
        };
        self.guards.iter().filter(applies).collect()
    }

    /// Asks the guards with what is known so far. `also_in_doubt` is for when nothing more will be learnt.
    fn ask(&self, intent: &Intent<'_>, also_in_doubt: bool) -> Result<(), GateError> {
        self.objection(intent.action, also_in_doubt)?
            .map_or(Ok(()), |why| Err(self.refuse(intent, why)))
    }

    fn objection(&self, action: Action, also_in_doubt: bool) -> Result<Option<Denial>, Error> {
        let frozen = self.freezes(also_in_doubt)?.first().map(freeze::objection);
        Ok(frozen.or_else(|| {
            guard::objection(
                &self.applicable(also_in_doubt),
                action,
                self.author.reason.as_deref(),
            )
        }))
    }

    /// The broker's only vhost, or else `/`. For a write that will plainly be refused, the broker is not asked.
    pub async fn default_vhost(&self, action: Action) -> Name {
        let only = if let Ok(None) = self.objection(action, false) {
            self.broker.only_vhost().await
        } else {
            None
        };
        only.unwrap_or_else(|| "/".into())
    }

    /// Asks the guards before any contact, so that a plain refusal needs no broker, and again with what it tells.
    async fn admit(&mut self, intent: &Intent<'_>) -> Result<(), GateError> {
        self.unrecorded.begin(intent);
        self.ask(intent, false)?;
        self.ask_every_way(intent).await?;
        self.resolve_hosts().await;
        self.ask(intent, true)?;
        self.require_one_cluster(intent)
    }

    /// The same, for a write that only AMQP can make.
    async fn admit_to_amqp(&mut self, intent: &Intent<'_>) -> Result<Amqp, GateError> {
        self.admit(intent).await?;
        let cause = format!(
            "a {} needs AMQP, and only node access was given",
            intent.action.name()
        );
        Ok(self
            .amqp()?
            .ok_or_else(|| Error::new(cause, "Add --amqp or --api."))?)
    }

    async fn resolve_hosts(&mut self) {
        if self
            .journal
            .freezes()
            .is_ok_and(|freezes| !freezes.is_empty())
        {
            self.identity.resolve().await;
        }
        for guard in self.guards.iter_mut().filter(|guard| guard.restricts()) {
            guard.identity.resolve().await;
            self.identity.resolve().await;
        }
    }

    /// Asks once more, with what a read has told.
    async fn admit_again(
        &mut self,
        intent: &Intent<'_>,
        snapshot: &Snapshot,
    ) -> Result<(), GateError> {
        self.identity.learn_from(snapshot);
        self.cluster_read.clone_from(&snapshot.cluster);
        self.resolve_hosts().await;
        self.ask(intent, true)?;
        partition::objection(intent.action, snapshot)
            .map_or(Ok(()), |why| Err(self.refuse(intent, why)))
    }

    fn refuse(&self, intent: &Intent<'_>, denial: Denial) -> GateError {
        let why = &denial.why;
        let recorded = self.record(
            intent,
            "refused",
            &format!(
                "{}: refused, because {why}; nothing was changed",
                intent.act
            ),
            serde_json::Value::Null,
        );
        let why = match recorded {
            Ok(_) => denial.why,
            Err(error) => format!("{why} (and {error})"),
        };
        self.refusal_error(&Denial::new(denial.kind, why))
    }

    fn refusal_error(&self, denial: &Denial) -> GateError {
        match (self.refusal_advice)(denial.kind) {
            Some(advice) => GateError::Refused(format!("{}. {advice}", denial.why)),
            None => GateError::Refused(denial.why.clone()),
        }
    }

    fn record(
        &self,
        intent: &Intent<'_>,
        outcome: &str,
        summary: &str,
        details: serde_json::Value,
    ) -> Result<i64, Error> {
        self.unrecorded.clear();
        let account = self
            .broker
            .amqp
            .as_ref()
            .map(Amqp::user)
            .or_else(|| Some(self.broker.api.as_ref()?.login.user()));
        self.journal.add(&Entry {
            id: 0,
            time: String::new(),
            actor: self.author.actor.clone(),
            connection: self.connection_name(),
            action: intent.action.name().into(),
            vhost: intent.vhost.map(|vhost| vhost.lossy().into_owned()),
            reason: self.author.reason.clone(),
            outcome: outcome.into(),
            summary: summary.into(),
            details: match (details, account) {
                (serde_json::Value::Object(mut fields), Some(account)) => {
                    fields.insert("account".into(), account.into());
                    fields.into()
                }
                (details, _) => details,
            },
        })
    }

    /// What the journal calls this broker.
    pub fn connection_name(&self) -> String {
        let known = || {
            self.applicable(true)
                .first()
                .map(|guard| guard.connection.clone())
        };
        self.named
            .clone()
            .or_else(known)
            .or_else(|| self.address.clone())
            .unwrap_or_else(|| self.identity.label())
    }

    /// A snapshot that does hold the vhost.
    async fn read_vhost(
        &self,
        vhost: &Name,
        observer: crate::Observer<'_>,
    ) -> Result<Snapshot, Error> {
        let snapshot = self.broker.snapshot(Some(vhost), observer).await?;
        if snapshot.vhosts.contains_key(vhost) {
            return Ok(snapshot);
        }
        let gap = snapshot
            .coverage()
            .gaps(Scope::topology().in_vhost(vhost))
            .next();
        let cause = gap.map_or_else(
            || format!("vhost {vhost} was not read"),
            |gap| gap.message.clone(),
        );
        Err(Error::new(
            cause,
            "Give the account a permission in that vhost.",
        ))
    }

    async fn in_time<T>(
        &self,
        call: impl Future<Output = Result<T, WireError>>,
    ) -> Result<T, WireError> {
        let late = |_| WireError::Connection("timed out, and the broker may yet do it".into());
        tokio::time::timeout(self.broker.timeout, call)
            .await
            .map_err(late)
            .flatten()
    }

    async fn take_steps(&self, node: &NodeAccess, steps: &Steps) -> Result<(), Error> {
        for request in steps.requests(
            &format!("unrouted ({})", self.author.actor),
            node.largest_request(),
        ) {
            let mut receipt = Receipt::default();
            node.run(Job::Write(&request), self.broker.timeout, &mut |page| {
                receipt.accept(page)
            })
            .await?;
            receipt.result().map_err(|cause| {
                Error::new(cause, "Look at the node's log, and run `unrouted check`.")
            })?;
        }
        Ok(())
    }
}
