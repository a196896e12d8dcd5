//! Reads a live broker into a snapshot. Nothing here publishes or changes anything.
//!
//! *Node access* means running scripts on the nodes, over Erlang distribution or rabbitmqctl. Only
//! node access shows the routing tables.

mod api;
mod api_settings;
mod consumers;
mod counters;
pub(crate) mod event_exchange;
mod link_states;
mod losses;
mod nodes;
mod tracing_marks;

use std::time::Duration;

use unrouted_core::plan::{Change, ReadScope};
use unrouted_core::{Name, Snapshot};

pub use consumers::QueueConsumer;
pub use counters::Poll;

use crate::broker::Broker;
use crate::error::{Error, ErrorKind};
use crate::http::Api;
use crate::node::NodeAccess;
use crate::progress::Observer;

/// How much a read asks the broker for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ReadDepth {
    LinksOnly,
    WithoutClients,
    WithClients,
}

impl Broker {
    /// Reads one vhost, or all of them.
    ///
    /// With node access the API is asked only for the cluster's name. Listing 100,000 bindings
    /// through it would cost the broker about 950 MB.
    pub async fn snapshot(
        &self,
        vhost: Option<&Name>,
        observer: Observer<'_>,
    ) -> Result<Snapshot, Error> {
        self.read_and_settle(
            ReadScope::of_vhost(vhost),
            ReadDepth::WithoutClients,
            observer,
        )
        .await
    }

    /// As [`Self::snapshot`], and also reads who consumes and who publishes. On a broker with many
    /// connections that costs more, so do not poll with it.
    pub async fn snapshot_with_clients(
        &self,
        vhost: Option<&Name>,
        observer: Observer<'_>,
    ) -> Result<Snapshot, Error> {
        self.read_and_settle(ReadScope::of_vhost(vhost), ReadDepth::WithClients, observer)
            .await
    }

    /// As [`Self::snapshot_with_clients`] of all vhosts, but it may leave out what a message to
    /// this exchange cannot reach. [`ReadScope::is_partial`] says whether it did.
    #[doc(hidden)]
    pub async fn snapshot_for_message(
        &self,
        vhost: &Name,
        exchange: &Name,
        observer: Observer<'_>,
    ) -> Result<Snapshot, Error> {
        let scope = match self.reads_cheaply() {
            true => ReadScope::of_message(vhost, exchange),
            false => ReadScope::of_vhost(None),
        };
        self.read_and_settle(scope, ReadDepth::WithClients, observer)
            .await
    }

    /// Reads enough of a vhost to plan this change.
    #[doc(hidden)]
    pub async fn snapshot_for_change(
        &self,
        vhost: &Name,
        change: &Change,
        observer: Observer<'_>,
    ) -> Result<Snapshot, Error> {
        let mut scope = self.scope_of_change(vhost, change);
        self.read_scope_and_verify(&mut scope, ReadDepth::WithoutClients, observer)
            .await
    }

    pub(crate) fn scope_of_change(&self, vhost: &Name, change: &Change) -> ReadScope {
        match self.reads_cheaply() {
            true => ReadScope::of_change(vhost, change),
            false => ReadScope::of_vhost(Some(vhost)),
        }
    }

    /// Whether a narrow read is worth the risk of a second one. To start rabbitmqctl takes longer
    /// than to read a large vhost.
    fn reads_cheaply(&self) -> bool {
        matches!(self.node, Some(NodeAccess::Dist(_)))
    }

    /// A snapshot in which every vhost has nothing but its links.
    async fn read_links(&self) -> Result<Snapshot, Error> {
        match (&self.node, &self.api) {
            (Some(node), _) => self.read_links_of_nodes(node).await,
            (None, Some(api)) => api::read_links(&api.session(self.timeout)?).await,
            (None, None) => Err(nothing_to_read_with()),
        }
    }

    /// Reads the broker, and then reads the states of its links (shovels and federation) again
    /// until they have settled. One read could catch a link in the middle of a restart.
    async fn read_and_settle(
        &self,
        mut scope: ReadScope,
        depth: ReadDepth,
        observer: Observer<'_>,
    ) -> Result<Snapshot, Error> {
        let mut snapshot = self
            .read_scope_and_verify(&mut scope, depth, observer)
            .await?;
        self.confirm_link_states(&mut snapshot, scope.vhost(), observer)
            .await;
        Ok(snapshot)
    }

    /// Reads the broker, and verifies that it is the right one: node access and the API must lead
    /// to one cluster, which must be the one that the config file names.
    ///
    /// Unlike [`Self::snapshot`], it reads the states of links only once. A write does not depend
    /// on them, and should not wait for a broken link.
    pub(crate) async fn read_and_verify(
        &self,
        vhost: Option<&Name>,
        depth: ReadDepth,
        observer: Observer<'_>,
    ) -> Result<Snapshot, Error> {
        self.read_scope_and_verify(&mut ReadScope::of_vhost(vhost), depth, observer)
            .await
    }

    /// As [`Self::read_and_verify`]. Afterwards `scope` is what was read, which may be more.
    pub(crate) async fn read_scope_and_verify(
        &self,
        scope: &mut ReadScope,
        depth: ReadDepth,
        observer: Observer<'_>,
    ) -> Result<Snapshot, Error> {
        let (snapshot, api_cluster) = tokio::join!(
            self.read(scope, depth, observer),
            self.api_cluster_name_to_compare()
        );
        let mut snapshot = snapshot?;
        if let Some(api_cluster) = api_cluster {
            require_same_cluster(&mut snapshot, &api_cluster)?;
        }
        self.require_expected_cluster(&snapshot)?;
        tracing::info!(
            vhosts = snapshot.vhosts.len(),
            nodes_with_routing_tables = snapshot.nodes.len(),
            gaps = snapshot.gaps.len(),
            "read the broker"
        );
        Ok(snapshot)
    }

    /// Reads through node access if there is any, and otherwise through the API. With node access,
    /// whatever seems wrong in the routing tables is read a second time to confirm it.
    async fn read(
        &self,
        scope: &mut ReadScope,
        depth: ReadDepth,
        observer: Observer<'_>,
    ) -> Result<Snapshot, Error> {
        match (&self.node, &self.api) {
            (Some(node), _) => self.read_and_confirm(node, scope, depth, observer).await,
            (None, Some(api)) => {
                self.read_through_api(api, scope.vhost(), depth, observer)
                    .await
            }
            (None, None) => Err(nothing_to_read_with()),
        }
    }

    async fn read_through_api(
        &self,
        api: &Api,
        vhost: Option<&Name>,
        depth: ReadDepth,
        observer: Observer<'_>,
    ) -> Result<Snapshot, Error> {
        let mut snapshot = api::read(&api.session(self.timeout)?, vhost, depth, observer).await?;
        // Adds the counters of the Prometheus plugins, if any were given. A failure is only a note.
        match self.scrape_all().await {
            Ok(poll) => snapshot.set_counters(&poll.nodes, poll.notes),
            Err(error) => snapshot.set_counters(
                &[],
                [format!(
                    "it is not known how many messages were dropped: {error}. Check each \
                     --prometheus address, and the plugin rabbitmq_prometheus"
                )],
            ),
        }
        // A Prometheus plugin counts in every vhost, also in those that were not read.
        let flows = &mut snapshot.traffic.flows;
        flows.retain(|(vhost, _), _| snapshot.vhosts.contains_key(vhost));
        Ok(snapshot)
    }

    /// The name of the API's cluster, to compare with the cluster that node access reads. `None`
    /// unless both were given. The read does not need the API, so it gets little time and may fail.
    async fn api_cluster_name_to_compare(&self) -> Option<Name> {
        let (Some(_), Some(api)) = (&self.node, &self.api) else {
            return None;
        };
        let timeout = self.timeout.min(Duration::from_secs(3));
        api::cluster_name(&api.session(timeout).ok()?).await.ok()
    }

    /// Fails if the config file names a cluster, and the snapshot cannot be of that cluster.
    fn require_expected_cluster(&self, snapshot: &Snapshot) -> Result<(), Error> {
        let (Some(expected), Some(found)) = (&self.cluster_name, &snapshot.cluster) else {
            return Ok(());
        };
        if snapshot.may_be_cluster(expected) {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::WrongBroker,
            format!(
                "the address leads to cluster {found}, but the connection's `cluster_name` is \
                 {expected}"
            ),
            "Check the address and any port-forward. If the cluster was renamed, change \
             `cluster_name`.",
        ))
    }

    /// The broker's vhost. `None` if it has several, or cannot be read. The API gets at most five
    /// seconds. Without an API, the whole broker is read.
    pub(crate) async fn only_vhost(&self) -> Option<Name> {
        let mut names = if let Some(api) = &self.api {
            let timeout = self.timeout.min(Duration::from_secs(5));
            api::vhost_names(&api.session(timeout).ok()?).await.ok()?
        } else {
            let node = self.node.as_ref()?;
            let snapshot = self.read_once(node, None, &|_| {}).await.ok()?;
            snapshot.vhosts.into_keys().collect()
        };
        if names.len() == 1 { names.pop() } else { None }
    }
}

fn nothing_to_read_with() -> Error {
    Error::new(
        ErrorKind::NeedsAddress,
        "the broker cannot be read through AMQP alone",
        "Give node access, or the address of the management API.",
    )
}

/// Fails if node access and the API lead to different clusters. If both names have the form of a
/// node's name, a difference proves nothing, and only adds a note to the snapshot.
fn require_same_cluster(snapshot: &mut Snapshot, api_cluster: &Name) -> Result<(), Error> {
    if snapshot.may_be_cluster(api_cluster) {
        return Ok(());
    }
    let cluster = snapshot.cluster.clone().unwrap_or_default();
    let mismatch =
        format!("node access leads to cluster {cluster}, but the API to cluster {api_cluster}");
    // In a cluster that was never named, each node answers with `rabbit@` and its own machine. A
    // node need not be named after its machine, so the two may still be one cluster.
    if cluster.contains(&b'@') && api_cluster.contains(&b'@') {
        snapshot.notes.push(format!(
            "{mismatch}. They may be two nodes of one cluster. If they are not, the API's \
             cluster was not read. Check that both addresses lead to the same cluster"
        ));
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::WrongBroker,
        mismatch,
        "Give addresses of one cluster.",
    ))
}
