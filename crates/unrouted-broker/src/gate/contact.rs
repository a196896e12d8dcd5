//! Asks each of the broker's addresses (the API, a node and AMQP) which cluster it leads to.
//!
//! An address's answer is its *claim*. `same_cluster` compares the claims. The answers also add to
//! the gate's `identity`, by which the broker's guards and freezes are found.
//!
//! A *guard* is what the config file allows for one of its connections, and a *freeze* stops all
//! writes to a broker. The *chosen connection* is the one that the user has named, if any.

use std::time::Duration;

use serde::Deserialize;
use unrouted_core::Name;
use unrouted_publisher::wire::Connection;

use super::guard::Guard;
use super::same_cluster::{AmqpClaim, ApiClaim, ClusterClaims};
use super::{Gate, Intent};
use crate::amqp::{Amqp, Overview};
use crate::error::Error;
use crate::journal::action::Action;
use crate::node::NodeJob;

/// The longest wait for an address that the write can do without.
const OPTIONAL_TIMEOUT: Duration = Duration::from_secs(15);

/// Whether an address must answer. A write must not fail because of an address that it does not
/// use: a repair is needed most when the API is down.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    Required,
    Optional,
}

/// What the addresses have answered, for the write that is under way.
#[derive(Clone, Default)]
pub(super) struct Contact {
    claims: ClusterClaims,
    /// Why AMQP could not be asked. Nothing may then be written through it.
    amqp_failure: Option<Error>,
}

/// A row of `/api/nodes`.
#[derive(Deserialize)]
struct ListedNode {
    name: String,
}

impl Gate {
    /// The cluster's name. It is known once a write or [`Self::identify_broker`] has contacted
    /// the broker.
    pub fn cluster_name(&self) -> Option<Name> {
        match self.contact.claims.cluster_name() {
            Some(name) => Some(name.into()),
            None => self.cluster_in_snapshot.clone(),
        }
    }

    /// Asks the broker for its cluster's name and its other addresses, by which its guards and
    /// freezes are found. Returns whether it gave a name.
    pub async fn identify_broker(&mut self) -> bool {
        self.contact = Contact::default();
        let timeout = self.broker.timeout;
        // One answer is enough. The API is asked first, then the node, then AMQP.
        if self.ask_api(timeout).await.is_ok() {
            self.ask_api_for_cluster_id(timeout).await;
        }
        if self.contact.claims.api.is_none() {
            let _ = self.ask_node(NodeJob::Identify, timeout).await;
        }
        if self.contact.claims.cluster_name().is_none()
            && let Some(amqp) = self.broker.amqp.clone()
        {
            let _ = self.ask_amqp(&amqp, &amqp.vhost(), timeout).await;
        }
        self.identity.resolve_hosts().await;
        self.resolve_guarded_hosts().await;
        self.contact.claims.cluster_name().is_some()
    }

    #[deprecated(note = "renamed to `identify_broker`")]
    pub async fn acquaint(&mut self) -> bool {
        self.identify_broker().await
    }

    /// The AMQP address to write to: the one that was given, or else the one that the API shows.
    pub(super) fn amqp(&self) -> Result<Option<Amqp>, Error> {
        if let Some(failure) = &self.contact.amqp_failure {
            return Err(failure.clone());
        }
        if let Some(given) = &self.broker.amqp {
            return Ok(Some(given.clone()));
        }
        match (&self.broker.api, &self.overview) {
            (Some(api), Some(overview)) => Amqp::from_listeners(api, overview).map(Some),
            _ => Ok(None),
        }
    }

    /// Asks every address that the write could use or rely on. It fails if one that the write
    /// needs does not answer.
    pub(super) async fn ask_every_address(&mut self, intent: &Intent) -> Result<(), Error> {
        self.contact = Contact::default();
        self.overview = None;

        let api_need = self.need_for_api(intent.action)?;
        let api_result = self.ask_api(self.timeout_for(api_need)).await;
        if api_need == Need::Required {
            api_result?;
        }

        // With node access alone there is nothing to compare. The read that follows gives the name.
        let has_something_to_compare = self.broker.api.is_some()
            || self.broker.amqp.is_some()
            || self.configured_cluster_name().is_some();
        if has_something_to_compare {
            let node_need = need_for_node(intent.action);
            let node_result = self
                .ask_node(NodeJob::Identify, self.timeout_for(node_need))
                .await;
            if node_need == Need::Required {
                node_result?;
            }
        }
        // Two clusters can have the same name. The API's cluster id can tell them apart, but only a
        // node gives an id to compare it with.
        if self.contact.claims.node.is_some() && self.contact.claims.api.is_some() {
            self.ask_api_for_cluster_id(self.timeout_for(Need::Optional))
                .await;
        }

        // AMQP's failure is kept for later, because it stops only a write that uses AMQP.
        if let Err(failure) = self.ask_amqp_for_write(intent).await {
            tracing::debug!(kind = ?failure.kind(), "AMQP cannot be used for this write");
            self.contact.amqp_failure = Some(failure);
        }
        if self.cluster_conflict().is_some() {
            self.ask_for_all_members().await;
        }
        Ok(())
    }

    /// Why the addresses cannot all belong to one cluster, if they cannot.
    pub(super) fn cluster_conflict(&self) -> Option<String> {
        self.contact.claims.conflict(self.configured_cluster_name())
    }

    /// The `cluster_name` that the config file gives the chosen connection.
    fn configured_cluster_name(&self) -> Option<&str> {
        let guard = self
            .guards
            .iter()
            .find(|guard| self.is_chosen_connection(&guard.connection))?;
        guard.identity.cluster_name()
    }

    fn timeout_for(&self, need: Need) -> Duration {
        match need {
            Need::Required => self.broker.timeout,
            Need::Optional => self.broker.timeout.min(OPTIONAL_TIMEOUT),
        }
    }

    /// The API is optional only if the write can do without it, no guard restricts writes, and no
    /// freeze is active.
    fn need_for_api(&self, action: Action) -> Result<Need, Error> {
        let has_node = self.broker.node.is_some();
        let has_amqp = self.broker.amqp.is_some();
        let works_without_api = match action {
            Action::Repair => has_node,
            Action::Publish | Action::Get | Action::Take => has_amqp,
            Action::Bind | Action::Unbind | Action::DeleteExchange | Action::Replay => {
                has_node && has_amqp && !self.uses_authors_account
            }
            // A probe and a sample switch tracing through the API. A freeze and a thaw do not come
            // here.
            _ => false,
        };
        // A guard or a freeze may know this broker by an address that only the API shows.
        let may_be_guarded =
            self.guards.iter().any(Guard::restricts) || !self.journal.active_freezes()?.is_empty();
        if works_without_api && !may_be_guarded {
            Ok(Need::Optional)
        } else {
            Ok(Need::Required)
        }
    }

    /// AMQP is optional for the writes that prefer node access. This decides only how long to wait.
    fn need_for_amqp(&self, action: Action) -> Need {
        let has_node = self.broker.node.is_some();
        match action {
            Action::Repair if has_node => Need::Optional,
            Action::Unbind if has_node && !self.uses_authors_account => Need::Optional,
            _ => Need::Required,
        }
    }

    /// Stores the API's claim. Without an API address, it does nothing and succeeds.
    async fn ask_api(&mut self, timeout: Duration) -> Result<(), Error> {
        let Some(api) = &self.discovery_api else {
            return Ok(());
        };
        tracing::debug!("asking the API which cluster it leads to");
        let overview: Overview = api.session(timeout)?.get_json("overview").await?;
        self.identity.learn_listeners(&overview);
        self.contact.claims.api = ApiClaim::from_overview(api.base_url(), &overview);
        self.overview = Some(overview);
        Ok(())
    }

    async fn ask_api_for_cluster_id(&mut self, timeout: Duration) {
        if let Some(api) = &self.discovery_api
            && let Some(claim) = &mut self.contact.claims.api
            && let Ok(session) = api.session(timeout)
        {
            claim.cluster_id = session.cluster_id().await;
            self.identity.learn_cluster_id(claim.cluster_id.clone());
        }
    }

    /// Stores the node's claim. Without node access, it does nothing and succeeds.
    async fn ask_node(&mut self, job: NodeJob<'_>, timeout: Duration) -> Result<(), Error> {
        let Some(node) = &self.broker.node else {
            return Ok(());
        };
        tracing::debug!("asking the node which cluster it is in");
        let membership = node.membership(job, timeout).await?;
        self.identity.learn_membership(&membership);
        self.contact.claims.node = Some(membership);
        Ok(())
    }

    async fn ask_amqp_for_write(&mut self, intent: &Intent) -> Result<(), Error> {
        let repairs_through_node = intent.action == Action::Repair && self.broker.node.is_some();
        if repairs_through_node && self.broker.amqp.is_none() {
            // AMQP was not given and is not needed. Without the overview, `amqp` finds no address.
            self.overview = None;
        }
        let Some(amqp) = self.amqp()? else {
            return Ok(());
        };
        let vhost = intent.vhost.clone().unwrap_or_else(|| amqp.vhost());
        let timeout = self.timeout_for(self.need_for_amqp(intent.action));
        self.ask_amqp(&amqp, &vhost, timeout).await
    }

    async fn ask_amqp(
        &mut self,
        amqp: &Amqp,
        vhost: &Name,
        timeout: Duration,
    ) -> Result<(), Error> {
        tracing::debug!("asking AMQP which cluster it leads to");
        // If AMQP gives a name other than this one, the account is not sent to it.
        let expected = self
            .contact
            .claims
            .cluster_name()
            .or(self.configured_cluster_name());
        let options = amqp.options(vhost, timeout)?;
        let cluster_name = Connection::ask_cluster_name(&options, expected)
            .await
            .map_err(|error| amqp.failure(&error))?;
        self.identity.learn_cluster_name(cluster_name.clone());
        let (host, port) = amqp.address();
        self.contact.claims.amqp = Some(AmqpClaim {
            address: format!("{host}:{port}"),
            cluster_name: cluster_name.unwrap_or_default(),
        });
        Ok(())
    }

    /// Learns the cluster's members from the node, or else from the API. In a cluster that was
    /// never named, each member calls the cluster by its own name, so the members can explain a
    /// conflict of names. If they cannot be listed, the conflict stays.
    async fn ask_for_all_members(&mut self) {
        let timeout = self.timeout_for(Need::Optional);
        if self.contact.claims.node.is_some() {
            let _ = self.ask_node(NodeJob::IdentifyAll, timeout).await;
            return;
        }
        if let Some(api) = &self.discovery_api
            && let Some(claim) = &mut self.contact.claims.api
            // Only a monitoring account is told which node answers, and only it may list the nodes.
            && claim.node.is_some()
            && let Ok(session) = api.session(timeout)
            && let Ok(nodes) = session
                .get_json::<Vec<ListedNode>>("nodes?columns=name")
                .await
        {
            claim
                .members
                .extend(nodes.into_iter().map(|node| node.name));
        }
    }
}

/// The node is optional for the actions that only send or read messages.
fn need_for_node(action: Action) -> Need {
    match action {
        Action::Publish | Action::Get | Action::Take | Action::Sample | Action::Listen => {
            Need::Optional
        }
        _ => Need::Required,
    }
}
