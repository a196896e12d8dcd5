//! Finds the vhosts that have a certain queue or exchange, without a pass over all vhosts.

use foldhash::HashMap;

use super::Explainer;
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;

/// Each list of vhosts is sorted.
#[derive(Default)]
pub(super) struct VhostIndex<'a> {
    by_queue: HashMap<&'a [u8], Vec<&'a Name>>,
    by_exchange_with_bindings: HashMap<&'a [u8], Vec<&'a Name>>,
}

impl<'a> VhostIndex<'a> {
    fn new(snapshot: &'a Snapshot) -> Self {
        let mut index = Self::default();
        for (name, vhost) in &snapshot.vhosts {
            for queue in vhost.queues.keys() {
                index.by_queue.entry(queue).or_default().push(name);
            }
            for exchange in vhost.bindings.keys() {
                let vhosts = index.by_exchange_with_bindings.entry(exchange);
                vhosts.or_default().push(name);
            }
        }
        index
    }
}

impl<'a> Explainer<'a> {
    pub(super) fn vhosts_with_queue(&self, queue: &[u8]) -> impl Iterator<Item = &'a Name> {
        self.only_visible(self.vhost_index().by_queue.get(queue))
    }

    pub(super) fn vhosts_that_bind(&self, exchange: &[u8]) -> impl Iterator<Item = &'a Name> {
        self.only_visible(self.vhost_index().by_exchange_with_bindings.get(exchange))
    }

    fn vhost_index(&self) -> &VhostIndex<'a> {
        self.vhost_index
            .get_or_init(|| VhostIndex::new(self.snapshot))
    }

    fn only_visible(&self, vhosts: Option<&Vec<&'a Name>>) -> impl Iterator<Item = &'a Name> {
        let vhosts = vhosts.into_iter().flatten().copied();
        vhosts.filter(|name| self.vhosts.contains_key(&***name))
    }
}
