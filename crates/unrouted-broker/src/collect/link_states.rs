//! Reads the states of shovels and federation links again, until each has settled.
//!
//! A link that is starting or restarting can seem up or down in a single read. A *look* is one such
//! read. `LinkLooks` collects them, and decides when the states are certain enough, or *settled*.

use unrouted_core::live::LinkLooks;
use unrouted_core::plan::ReadScope;
use unrouted_core::{Name, Snapshot};

use super::ReadDepth;
use crate::broker::Broker;
use crate::error::Error;
use crate::progress::{Observer, Progress, Stage};

impl Broker {
    /// Replaces the state of each link in the snapshot with what several reads show. It reads
    /// nothing if there are no links. If a read fails, the states that it would have settled are
    /// marked as not known.
    pub(crate) async fn confirm_link_states(
        &self,
        snapshot: &mut Snapshot,
        vhost: Option<&Name>,
        observer: Observer<'_>,
    ) {
        let mut looks = LinkLooks::new(snapshot);
        if let Err(error) = self.look_at_links(&mut looks, vhost, observer).await {
            snapshot.notes.push(format!(
                "the state of some shovels or federation links may be unknown, because the read \
                 that should confirm it failed: {error}. Run the command again"
            ));
        }
        looks.finish(snapshot);
    }

    /// Reads the links again, with pauses, until they have settled or the looks are used up.
    async fn look_at_links(
        &self,
        looks: &mut LinkLooks,
        vhost: Option<&Name>,
        observer: Observer<'_>,
    ) -> Result<(), Error> {
        while let Some(pause) = looks.next_pause() {
            observer(Progress::new(Stage::SecondLook, 0, 1));
            tokio::time::sleep(pause).await;
            looks.record(&self.read_links().await?);
        }
        // A link that seems absent may have been deleted with its queue, exchange or policy. A
        // shovel that seems to lack its queue or binding may have started after the first read.
        // Only a new read of the topology shows either.
        if looks.needs_topology() {
            // To an observer this read is part of the second look.
            let observer: Observer<'_> = &|_| {};
            let later = match &self.node {
                Some(node) => self.read_once(node, vhost, observer).await?,
                None => {
                    self.read(
                        &mut ReadScope::of_vhost(vhost),
                        ReadDepth::WithoutClients,
                        observer,
                    )
                    .await?
                }
            };
            looks.record_topology(&later);
        }
        Ok(())
    }
}
