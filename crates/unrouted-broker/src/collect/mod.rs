//! Reads a live broker into a snapshot. Nothing here publishes or changes anything.

mod api;
mod counters;
mod tracing;

pub use counters::Poll;

use std::time::{Duration, SystemTime};

use unrouted_core::live::{Reading, SecondLook};
use unrouted_core::{Name, Snapshot};

use crate::node::Job;
use crate::{Amqp, Api, Error, NodeAccess};

/// The ways to reach one cluster.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Broker {
    pub node: Option<NodeAccess>,
    pub api: Option<Api>,
    pub amqp: Option<Amqp>,
    /// Nodes' Prometheus plugins.
    pub prometheus: Vec<Api>,
    /// How long any one answer may take to come.
    pub timeout: Duration,
    /// If it is given, a snapshot of a cluster with another name is an error.
    pub cluster_name: Option<Name>,
}

/// How far a read, a probe or a repair has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    pub stage: Stage,
    /// The stage in words, for a progress bar.
    pub doing: &'static str,
    pub done: u64,
    pub total: u64,
}

impl Progress {
    pub(crate) fn new(stage: Stage, done: u64, total: u64) -> Self {
        let doing = match stage {
            Stage::Vhosts => "reading vhosts",
            Stage::RoutingTables => "reading routing tables",
            Stage::SecondLook => "checking possible faults again",
            Stage::Probing => "probing",
            Stage::AddingBridges => "adding temporary routes",
            Stage::FixingBindings => "fixing bindings",
            Stage::RemovingBridges => "removing temporary routes",
        };
        Self {
            stage,
            doing,
            done,
            total,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Listing each vhost's objects through the management API.
    Vhosts,
    /// Reading each node's tables.
    RoutingTables,
    /// Asking the nodes again about what looked wrong. Most of this time is spent waiting.
    SecondLook,
    Probing,
    AddingBridges,
    FixingBindings,
    RemovingBridges,
}

/// Told of each step of a read.
pub type Observer<'a> = &'a (dyn Fn(Progress) + Sync);

impl Broker {
    pub fn new(
        node: Option<NodeAccess>,
        api: Option<Api>,
        amqp: Option<Amqp>,
        timeout: Duration,
    ) -> Self {
        Self {
            node,
            api,
            amqp,
            prometheus: Vec::new(),
            timeout,
            cluster_name: None,
        }
    }

    /// With node access the API is left alone: listing 100,000 bindings through it costs a broker about 950 MB.
    pub async fn snapshot(
        &self,
        vhost: Option<&Name>,
        observer: Observer<'_>,
    ) -> Result<Snapshot, Error> {
        let (snapshot, api_cluster) =
            tokio::join!(self.read(vhost, observer), self.cluster_of_unused_api());
        let mut snapshot = snapshot?;
        if let Some(api_cluster) = api_cluster {
            require_same_cluster(&mut snapshot, &api_cluster)?;
        }
        match (&self.cluster_name, &snapshot.cluster) {
            (Some(meant), Some(found)) if !snapshot.may_be_cluster(meant) => Err(Error::new(
                format!(
                    "the address leads to cluster {found}, but the connection's `cluster_name` is {meant}"
                ),
                "Check the address and any port-forward. If the cluster was renamed, change `cluster_name`.",
            )),
            _ => Ok(snapshot),
        }
    }

    /// With node access the API is not needed, so it is not waited for long, and may fail.
    async fn cluster_of_unused_api(&self) -> Option<Name> {
        self.node.as_ref()?;
        api::cluster_name(
            &self
                .api
                .as_ref()?
                .session(self.timeout.min(Duration::from_secs(3)))
                .ok()?,
        )
        .await
        .ok()
    }

    async fn read(&self, vhost: Option<&Name>, observer: Observer<'_>) -> Result<Snapshot, Error> {
        match (&self.node, &self.api) {
            (Some(node), _) => self.read_nodes(node, vhost, observer).await,
            (None, Some(api)) => {
                let mut snapshot = api::read(&api.session(self.timeout)?, vhost, observer).await?;
                let poll = self.scrape_all().await.unwrap_or_else(|error| Poll {
                    notes: vec![format!("no drops were counted: {error}")],
                    ..Poll::default()
                });
                snapshot.set_counters(&poll.nodes, poll.notes);
                snapshot
                    .traffic
                    .flows
                    .retain(|(vhost, _), _| snapshot.vhosts.contains_key(vhost));
                Ok(snapshot)
            }
            (None, None) => Err(Error::new(
                "there is nothing to read the broker through",
                "Give --dist, --ctl or --api.",
            )),
        }
    }

    /// `None` if there are several, or the broker does not say at once.
    pub(crate) async fn only_vhost(&self) -> Option<Name> {
        let names: Vec<Name> = match (&self.api, &self.node) {
            (Some(api), _) => {
                api::vhosts(&api.session(self.timeout.min(Duration::from_secs(5))).ok()?)
                    .await
                    .ok()?
            }
            (None, node) => self
                .glance(node.as_ref()?, None, &|_| {})
                .await
                .ok()?
                .vhosts
                .into_keys()
                .collect(),
        };
        <[Name; 1]>::try_from(names).ok().map(|[only]| only)
    }

    /// One read, which may show faults that are none. It is enough to see that a given row is there.
    pub(crate) async fn glance(
        &self,
        node: &NodeAccess,
        vhost: Option<&Name>,
        observer: Observer<'_>,
    ) -> Result<Snapshot, Error> {
        let (mut reading, started) = (Reading::default(), now());
        let mut accept = |page: &[u8]| {
            reading.accept(page)?;
            let (done, total) = reading.progress();
            observer(Progress::new(Stage::RoutingTables, done, total));
            Ok(())
        };
        node.run(Job::Read, self.timeout, &mut accept).await?;
        let mut snapshot = reading.finish(started)?;
        if let Some(vhost) = vhost {
            snapshot.keep_only(vhost).map_err(no_such_vhost)?;
        }

        Ok(snapshot)
    }

    async fn read_nodes(
        &self,
        node: &NodeAccess,
        vhost: Option<&Name>,
        observer: Observer<'_>,
    ) -> Result<Snapshot, Error> {
        let mut snapshot = self.glance(node, vhost, observer).await?;
        let mut second_look = SecondLook::new(&snapshot);
        let total = second_look.waiting() as u64;
        loop {
            let done = total - second_look.waiting() as u64;
            let Some((mut batch, request)) =
                second_look.next_batch(&snapshot, node.largest_request())
            else {
                break;
            };
            observer(Progress::new(Stage::SecondLook, done, total));
            node.run(Job::SecondLook(&request), self.timeout, &mut |page| {
                batch.accept(page)
            })
            .await?;
            second_look.record(batch, &mut snapshot)?;
        }
        second_look.finish(&mut snapshot);
        Ok(snapshot)
    }
}

fn require_same_cluster(snapshot: &mut Snapshot, api_cluster: &Name) -> Result<(), Error> {
    if snapshot.may_be_cluster(api_cluster) {
        return Ok(());
    }
    let cluster = snapshot.cluster.clone().unwrap_or_default();
    let mismatch =
        format!("node access leads to cluster {cluster}, but the API to cluster {api_cluster}");
    // Two nodes of a cluster without a name answer differently, and need not be named after their machines.
    if cluster.contains(&b'@') && api_cluster.contains(&b'@') {
        snapshot.notes.push(format!(
            "{mismatch}. Unless these are two nodes of one cluster, the second was not read"
        ));
        return Ok(());
    }
    Err(Error::new(mismatch, "Give addresses of one cluster."))
}

pub(crate) fn now() -> String {
    humantime::format_rfc3339_seconds(SystemTime::now()).to_string()
}

fn no_such_vhost(error: impl ToString) -> Error {
    Error::new(error.to_string(), "Check --vhost.")
}
