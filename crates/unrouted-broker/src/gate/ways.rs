//! Asks each way of access which cluster it leads to.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use unrouted_core::Name;
use unrouted_publisher::wire::Connection;

use super::answers::{AmqpAnswer, Answers, ApiAnswer};
use super::{Action, Denial, Gate, GateError, Guard, Intent, RefusalKind};
use crate::amqp::Overview;
use crate::node::Job;
use crate::{Amqp, Error};

/// The longest wait for a way of access that the write can do without.
const BRIEF: Duration = Duration::from_secs(15);

/// A write must not fail for a way that it does not use: a repair is wanted most when the API is down.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    Required,
    Optional,
}

/// What the ways of access have told, for the write that is under way.
#[derive(Clone, Default)]
pub(super) struct Contact {
    answers: Answers,
    /// Why AMQP could not be asked. It is then not written through either.
    amqp_failure: Option<Arc<Error>>,
}

impl Gate {
    /// What the cluster calls itself, once a write or [`Self::acquaint`] has been in touch with it.
    pub fn cluster_name(&self) -> Option<Name> {
        self.contact
            .answers
            .cluster_name()
            .map(Name::from)
            .or_else(|| self.cluster_read.clone())
    }

    /// Where AMQP is to be had, if anywhere.
    pub(super) fn amqp(&self) -> Result<Option<Amqp>, Error> {
        if let Some(failure) = &self.contact.amqp_failure {
            return Err(Error::new(failure.to_string(), failure.advice()));
        }
        match (&self.broker.amqp, &self.broker.api, &self.overview) {
            (None, Some(api), Some(overview)) => Amqp::beside(api, overview).map(Some),
            (given, ..) => Ok(given.clone()),
        }
    }

    /// Learns the broker's other names, as far as it answers. Returns whether it did.
    pub async fn acquaint(&mut self) -> bool {
        self.contact = Contact::default();
        let timeout = self.broker.timeout;
        if self.ask_api(timeout).await.is_ok() {
            self.ask_api_for_id(timeout).await;
        }
        if self.contact.answers.api.is_none() {
            let _ = self.ask_node(Job::Identify, timeout).await;
        }
        if let (None, Some(amqp)) = (self.contact.answers.cluster_name(), &self.broker.amqp) {
            let _ = self.ask_amqp(&amqp.clone(), &amqp.vhost(), timeout).await;
        }
        self.identity.resolve().await;
        self.resolve_hosts().await;
        self.contact.answers.cluster_name().is_some()
    }

    /// Asks every way that a write could take or rely on. One that does not answer is an error if the write needs it.
    pub(super) async fn ask_every_way(&mut self, intent: &Intent<'_>) -> Result<(), Error> {
        self.contact = Contact::default();
        self.overview = None;

        let need = self.need_of_api(intent.action)?;
        let asked = self.ask_api(self.patience(need)).await;
        if need == Need::Required {
            asked?;
        }

        // With node access alone there is nothing to compare, and the read that follows tells the name.
        if self.broker.api.is_some()
            || self.broker.amqp.is_some()
            || self.configured_name().is_some()
        {
            let need = need_of_node(intent.action);
            let asked = self.ask_node(Job::Identify, self.patience(need)).await;
            if need == Need::Required {
                asked?;
            }
        }
        if self.contact.answers.node.is_some() && self.contact.answers.api.is_some() {
            self.ask_api_for_id(self.patience(Need::Optional)).await;
        }

        if let Err(failure) = self.ask_amqp_for(intent).await {
            self.contact.amqp_failure = Some(Arc::new(failure));
        }
        if self.conflict().is_some() {
            self.ask_for_members().await;
        }
        Ok(())
    }

    pub(super) fn require_one_cluster(&self, intent: &Intent<'_>) -> Result<(), GateError> {
        self.conflict().map_or(Ok(()), |why| {
            Err(self.refuse(intent, Denial::new(RefusalKind::DifferentClusters, why)))
        })
    }

    fn conflict(&self) -> Option<String> {
        self.contact.answers.conflict(self.configured_name())
    }

    /// The `cluster_name` of the connection that was asked for.
    fn configured_name(&self) -> Option<&str> {
        let connection = self
            .guards
            .iter()
            .find(|guard| self.named.as_ref() == Some(&guard.connection))?;
        connection.identity.cluster_name()
    }

    fn patience(&self, need: Need) -> Duration {
        match need {
            Need::Required => self.broker.timeout,
            Need::Optional => self.broker.timeout.min(BRIEF),
        }
    }

    fn need_of_api(&self, action: Action) -> Result<Need, Error> {
        let has_node = self.broker.node.is_some();
        let has_amqp = self.broker.amqp.is_some();
        let can_do_without = match action {
            Action::Repair => has_node,
            Action::Publish | Action::Get | Action::Take => has_amqp,
            Action::Bind | Action::Unbind | Action::DeleteExchange => {
                has_node && has_amqp && !self.is_delegated
            }
            _ => false,
        };
        // A guard or a freeze may be known by an address that only the API tells.
        let is_guarded =
            self.guards.iter().any(Guard::restricts) || !self.journal.freezes()?.is_empty();
        Ok(if can_do_without && !is_guarded {
            Need::Optional
        } else {
            Need::Required
        })
    }

    async fn ask_api(&mut self, timeout: Duration) -> Result<(), Error> {
        let Some(api) = &self.scout else {
            return Ok(());
        };
        let overview: Overview = api.session(timeout)?.get_json("overview").await?;
        self.identity.learn_listeners(&overview);
        self.contact.answers.api = overview.cluster_name.clone().map(|cluster_name| ApiAnswer {
            address: api.shown().into(),
            cluster_name,
            cluster_id: None,
            node: Some(overview.node.clone()).filter(|node| !node.is_empty()),
            members: overview
                .listeners
                .iter()
                .map(|listener| listener.node.clone())
                .collect(),
        });
        self.overview = Some(overview);
        Ok(())
    }

    async fn ask_api_for_id(&mut self, timeout: Duration) {
        let (Some(api), Some(answer)) = (&self.scout, &mut self.contact.answers.api) else {
            return;
        };
        if let Ok(session) = api.session(timeout) {
            answer.cluster_id = session.cluster_id().await;
            self.identity.learn_cluster_id(answer.cluster_id.clone());
        }
    }

    async fn ask_node(&mut self, job: Job<'_>, timeout: Duration) -> Result<(), Error> {
        let Some(node) = &self.broker.node else {
            return Ok(());
        };
        let membership = node.membership(job, timeout).await?;
        self.identity.learn_membership(&membership);
        self.contact.answers.node = Some(membership);
        Ok(())
    }

    async fn ask_amqp_for(&mut self, intent: &Intent<'_>) -> Result<(), Error> {
        let has_node = self.broker.node.is_some();
        if intent.action == Action::Repair && has_node && self.broker.amqp.is_none() {
            // AMQP was not given and is not needed, so it is not looked for.
            self.overview = None;
        }
        let Some(amqp) = self.amqp()? else {
            return Ok(());
        };
        let goes_through_node = match intent.action {
            Action::Repair => has_node,
            Action::Unbind => has_node && !self.is_delegated,
            _ => false,
        };
        let need = if goes_through_node {
            Need::Optional
        } else {
            Need::Required
        };
        let vhost = intent.vhost.cloned().unwrap_or_else(|| amqp.vhost());
        self.ask_amqp(&amqp, &vhost, self.patience(need)).await
    }

    async fn ask_amqp(
        &mut self,
        amqp: &Amqp,
        vhost: &Name,
        timeout: Duration,
    ) -> Result<(), Error> {
        let expected = self
            .contact
            .answers
            .cluster_name()
            .or(self.configured_name());
        let asked = Connection::ask_cluster_name(&amqp.options(vhost, timeout)?, expected).await;
        let cluster_name = asked.map_err(|error| amqp.failure(&error))?;
        self.identity.learn_cluster_name(cluster_name.clone());
        let (host, port) = amqp.address();
        // What does not say its name is not RabbitMQ, so it agrees with no other way.
        let cluster_name = cluster_name.unwrap_or_default();
        self.contact.answers.amqp = Some(AmqpAnswer {
            address: format!("{host}:{port}"),
            cluster_name,
        });
        Ok(())
    }

    /// Names that differ may yet be those of one cluster's members. If this fails, the difference stands.
    async fn ask_for_members(&mut self) {
        #[derive(Deserialize)]
        struct Member {
            name: String,
        }
        let timeout = self.patience(Need::Optional);
        if self.contact.answers.node.is_some() {
            let _ = self.ask_node(Job::IdentifyAll, timeout).await;
        } else if let (Some(api), Some(answer)) = (&self.scout, &mut self.contact.answers.api)
            && answer.node.is_some()
            && let Ok(session) = api.session(timeout)
            && let Ok(members) = session.get_json::<Vec<Member>>("nodes?columns=name").await
        {
            answer
                .members
                .extend(members.into_iter().map(|member| member.name));
        }
    }
}

fn need_of_node(action: Action) -> Need {
    match action {
        Action::Publish | Action::Get | Action::Take | Action::Sample => Need::Optional,
        _ => Need::Required,
    }
}
