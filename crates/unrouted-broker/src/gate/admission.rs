//! Decides whether a write may begin, by the freezes and guards that apply to this broker.
//!
//! A *guard* is what the config file allows for one of its connections. A *freeze* is a journal
//! entry that stops all writes to a broker until it is thawed.
//!
//! A broker can have several addresses and names, so it is not always certain that a guard or a
//! freeze is about this broker. [`BrokerMatch`] says what to do then.
//!
//! The *chosen connection* is the connection of the config file that the user has named, if any.
//! Its guard always applies. An `Intent` describes the write that somebody wants to make.

use unrouted_core::{Name, Snapshot};

use super::guard::{self, Guard};
use super::identity::Identity;
use super::refusal::{RefusalKind, WriteRefusal};
use super::{Gate, GateError, Intent, partition};
use crate::amqp::Amqp;
use crate::error::{Error, ErrorKind};
use crate::journal::Entry;
use crate::journal::action::Action;

/// How well the broker of a guard or a freeze must match this one, for it to apply.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum BrokerMatch {
    /// They have the same address, the same cluster name, or the same command line for running
    /// rabbitmqctl. Used before the broker is contacted, because its answers may still rule out a
    /// match that is only possible.
    Certain,
    /// It is enough that they share a host and nothing tells them apart. Used once the broker has
    /// answered.
    Possible,
}

impl Gate {
    /// Decides whether the write may begin, and records a refusal in the journal. The steps are:
    ///
    /// 1. Remember the write, so that a failure before it has a journal entry is recorded too.
    /// 2. Ask the freezes and guards before any contact: an obvious refusal needs no broker.
    /// 3. Ask each address (API, node and AMQP) which cluster it leads to, and resolve the hosts.
    /// 4. Ask the freezes and guards again, now that the broker's other names are known.
    /// 5. Refuse if the addresses lead to different clusters, or not to the configured one.
    pub(super) async fn admit(&mut self, intent: &Intent) -> Result<(), GateError> {
        self.unrecorded_write.begin(intent);
        self.ask_guards(intent, BrokerMatch::Certain)?;
        self.ask_every_address(intent).await?;
        self.resolve_guarded_hosts().await;
        self.ask_guards(intent, BrokerMatch::Possible)?;
        if let Some(why) = self.cluster_conflict() {
            return Err(self.refuse(
                intent,
                WriteRefusal::new(RefusalKind::DifferentClusters, why),
            ));
        }
        tracing::debug!(action = intent.action.name(), "the guards allow the write");
        Ok(())
    }

    /// Admits a write that only AMQP can make, and returns the address to use.
    pub(super) async fn admit_over_amqp(&mut self, intent: &Intent) -> Result<Amqp, GateError> {
        self.admit(intent).await?;
        let Some(amqp) = self.amqp()? else {
            let action = intent.action.name();
            return Err(GateError::Failed(Error::new(
                ErrorKind::NeedsAmqp,
                format!("{action} needs AMQP, and only node access was given"),
                "Give the address of AMQP or of the management API.",
            )));
        };
        Ok(amqp)
    }

    /// Asks the guards once more, since a snapshot can show new names of the broker. It also
    /// refuses to change a partitioned cluster.
    pub(super) async fn admit_after_read(
        &mut self,
        intent: &Intent,
        snapshot: &Snapshot,
    ) -> Result<(), GateError> {
        self.identity.learn_from(snapshot);
        self.cluster_in_snapshot.clone_from(&snapshot.cluster);
        self.resolve_guarded_hosts().await;
        self.ask_guards(intent, BrokerMatch::Possible)?;
        match partition::refusal(intent.action, snapshot) {
            Some(refusal) => Err(self.refuse(intent, refusal)),
            None => Ok(()),
        }
    }

    /// The broker's only vhost, or else `/`. The broker is not contacted if `action` is certain
    /// to be refused.
    pub async fn default_vhost(&self, action: Action) -> Name {
        let may_be_allowed = matches!(self.refusal(action, BrokerMatch::Certain), Ok(None));
        if may_be_allowed && let Some(vhost) = self.broker.only_vhost().await {
            return vhost;
        }
        "/".into()
    }

    /// Refuses the write if a freeze or a guard forbids it, by what is known of the broker so far.
    pub(super) fn ask_guards(
        &self,
        intent: &Intent,
        required_match: BrokerMatch,
    ) -> Result<(), GateError> {
        match self.refusal(intent.action, required_match)? {
            Some(refusal) => Err(self.refuse(intent, refusal)),
            None => Ok(()),
        }
    }

    /// Why the action is refused, if it is. A freeze comes before any guard. Nothing is recorded.
    pub(super) fn refusal(
        &self,
        action: Action,
        required_match: BrokerMatch,
    ) -> Result<Option<WriteRefusal>, Error> {
        if let Some(refusal) = self.refusal_by_freeze(required_match)? {
            return Ok(Some(refusal));
        }
        let guards = self.matching_guards(required_match);
        Ok(guard::refusal(
            &guards,
            action,
            self.author.reason.as_deref(),
        ))
    }

    pub(super) fn refusal_by_freeze(
        &self,
        required_match: BrokerMatch,
    ) -> Result<Option<WriteRefusal>, Error> {
        let freezes = self.matching_freezes(required_match)?;
        let Some(freeze) = freezes.first() else {
            return Ok(None);
        };
        let mut why = format!(
            "user {:?} froze this broker at {}",
            freeze.actor, freeze.time
        );
        if let Some(reason) = &freeze.reason {
            why += &format!(", with the reason {reason:?}");
        }
        Ok(Some(WriteRefusal::new(RefusalKind::Frozen, why)))
    }

    /// The chosen connection's guard, and the guard of each connection that matches this broker.
    pub(super) fn matching_guards(&self, required_match: BrokerMatch) -> Vec<&Guard> {
        // If every address comes from the chosen connection, we know which broker this is. Another
        // connection's guard then applies only if its match is certain.
        let required_match = if self.is_exactly_chosen_connection {
            BrokerMatch::Certain
        } else {
            required_match
        };
        self.guards
            .iter()
            .filter(|guard| {
                self.is_chosen_connection(&guard.connection)
                    || self.matches_broker(&guard.identity, required_match)
            })
            .collect()
    }

    pub(super) fn matching_freezes(
        &self,
        required_match: BrokerMatch,
    ) -> Result<Vec<Entry>, Error> {
        let mut freezes = self.journal.active_freezes()?;
        freezes.retain(|freeze| self.freeze_applies(freeze, required_match));
        Ok(freezes)
    }

    /// A freeze applies if it was made under the chosen connection's name, or if its broker matches
    /// this one and is not proven to be a different one.
    fn freeze_applies(&self, freeze: &Entry, required_match: BrokerMatch) -> bool {
        // A freeze whose broker cannot be read from the journal applies to every broker.
        let Some(frozen) = frozen_broker(freeze) else {
            return true;
        };
        if self.is_chosen_connection(&freeze.connection) {
            return true;
        }
        self.matches_broker(&frozen, required_match) && !self.identity.is_proven_different(&frozen)
    }

    fn matches_broker(&self, other: &Identity, required_match: BrokerMatch) -> bool {
        self.identity.matches(other)
            || (required_match == BrokerMatch::Possible && self.identity.may_match(other))
    }

    /// Looks up the IP addresses of hosts, but only if a freeze or a guard could depend on them.
    pub(super) async fn resolve_guarded_hosts(&mut self) {
        let has_freezes = self
            .journal
            .active_freezes()
            .is_ok_and(|freezes| !freezes.is_empty());
        if has_freezes {
            self.identity.resolve_hosts().await;
        }
        for guard in &mut self.guards {
            if guard.restricts() {
                guard.identity.resolve_hosts().await;
                self.identity.resolve_hosts().await;
            }
        }
    }
}

/// The broker that a freeze's journal entry is about.
pub(super) fn frozen_broker(freeze: &Entry) -> Option<Identity> {
    serde_json::from_value(freeze.details["broker"].clone()).ok()
}
