//! Reads the topology and the routing tables through node access.
//!
//! The nodes send their tables in pieces, called *pages*. Clients can change bindings during that
//! read, so a *second look* asks the nodes again about whatever seems wrong.

use unrouted_core::live::{LinkReading, Reading, SecondLook};
use unrouted_core::plan::ReadScope;
use unrouted_core::{Name, Snapshot};

use super::ReadDepth;
use crate::broker::Broker;
use crate::clock;
use crate::error::Error;
use crate::node::{NodeAccess, NodeJob};
use crate::progress::{Observer, Progress, Stage};

impl Broker {
    /// One read, with no second look. A binding that a client changes meanwhile may seem faulty in
    /// it, but it is enough to see that a given binding is there.
    pub(crate) async fn read_once(
        &self,
        node: &NodeAccess,
        vhost: Option<&Name>,
        observer: Observer<'_>,
    ) -> Result<Snapshot, Error> {
        let mut scope = ReadScope::of_vhost(vhost);
        self.read_scope(node, &mut scope, ReadDepth::WithoutClients, observer)
            .await
    }

    /// Reads with no second look. If what was read shows that `scope` is too narrow for its
    /// purpose, this widens it and reads again.
    async fn read_scope(
        &self,
        node: &NodeAccess,
        scope: &mut ReadScope,
        depth: ReadDepth,
        observer: Observer<'_>,
    ) -> Result<Snapshot, Error> {
        loop {
            let request = scope.request();
            let job = match depth {
                ReadDepth::WithClients => NodeJob::ReadWithClients(&request),
                // This is `WithoutClients`. For `LinksOnly` there is `read_links_of_nodes`.
                _ => NodeJob::Read(&request),
            };
            let read = self.run_read(node, job, observer).await?;
            if let Some(snapshot) = scope.accept(read).map_err(Error::no_such_vhost)? {
                return Ok(snapshot);
            }
            tracing::debug!(?scope, "widening the read");
        }
    }

    async fn run_read(
        &self,
        node: &NodeAccess,
        job: NodeJob<'_>,
        observer: Observer<'_>,
    ) -> Result<Snapshot, Error> {
        let started_at = clock::now();
        let mut reading = Reading::default();
        let mut accept_page = |page: &[u8]| {
            reading.accept(page)?;
            let (done, total) = reading.progress();
            observer(Progress::new(Stage::RoutingTables, done, total));
            Ok(())
        };
        node.run(job, self.timeout, &mut accept_page).await?;
        Ok(reading.finish(started_at)?)
    }

    pub(super) async fn read_links_of_nodes(&self, node: &NodeAccess) -> Result<Snapshot, Error> {
        let mut reading = LinkReading::default();
        node.run(NodeJob::Links, self.timeout, &mut |page| {
            reading.accept(page)
        })
        .await?;
        Ok(reading.finish()?)
    }

    /// Reads once, and then asks the nodes again about everything that seems wrong.
    pub(super) async fn read_and_confirm(
        &self,
        node: &NodeAccess,
        scope: &mut ReadScope,
        depth: ReadDepth,
        observer: Observer<'_>,
    ) -> Result<Snapshot, Error> {
        let mut snapshot = self.read_scope(node, scope, depth, observer).await?;
        let mut second_look = SecondLook::new(&snapshot);
        // `waiting` counts the possible faults that the nodes have not been asked about yet.
        let total = second_look.waiting() as u64;
        tracing::debug!(possible_faults = total, "finished the first read");
        loop {
            let done = total - second_look.waiting() as u64;
            let next_batch = second_look.next_batch(&snapshot, node.largest_request());
            let Some((mut batch, request)) = next_batch else {
                break;
            };
            observer(Progress::new(Stage::SecondLook, done, total));
            let job = NodeJob::SecondLook(&request);
            node.run(job, self.timeout, &mut |page| batch.accept(page))
                .await?;
            second_look.record(batch, &mut snapshot)?;
        }
        second_look.finish(&mut snapshot);
        Ok(snapshot)
    }
}
