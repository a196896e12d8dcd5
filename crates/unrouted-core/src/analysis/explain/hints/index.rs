//! What the hints look up in one vhost, kept from one miss to the next, because a batch has many.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use foldhash::HashMap;

use super::headers::spelling_of;
use crate::model::name::Name;
use crate::model::spelling_index::SpellingIndex;
use crate::model::topology::{Binding, Destination};
use crate::routing::route::Router;
use crate::routing::route::headers::conditions;

/// A set of exchanges is kept only if it is at least this large, and only so many sets are kept.
const LARGE_SET: usize = 64;
const MAX_SETS: usize = 64;

type Exchanges<'a> = Arc<BTreeSet<&'a Name>>;

/// Each part is built for the first hint that needs it.
#[derive(Default)]
pub(in crate::analysis::explain) struct HintIndex<'a> {
    exchanges: OnceLock<SpellingIndex<&'a Name>>,
    queues: OnceLock<SpellingIndex<&'a Name>>,
    /// For each headers exchange, its bindings under each of their conditions.
    conditions: Mutex<HashMap<Name, SpellingIndex<&'a Binding>>>,
    /// By the exchanges that they lead to.
    upstream: Mutex<HashMap<Vec<&'a Name>, Exchanges<'a>>>,
}

impl<'a> HintIndex<'a> {
    /// The exchanges whose names are worth comparing with this one, sorted.
    pub(super) fn exchanges_near(&self, router: &Router<'a>, name: &[u8]) -> Vec<&'a Name> {
        let names = router
            .vhost
            .all_exchanges()
            .map(|(name, _)| (&**name, name));
        self.exchanges
            .get_or_init(|| SpellingIndex::new(names))
            .near(name)
    }

    /// The queues whose names are worth comparing with this one, sorted.
    pub(super) fn queues_near(&self, router: &Router<'a>, name: &[u8]) -> Vec<&'a Name> {
        let names = router.vhost.queues.keys().map(|name| (&**name, name));
        self.queues
            .get_or_init(|| SpellingIndex::new(names))
            .near(name)
    }

    /// The bindings of a headers exchange with a condition that is spelt much like this.
    pub(super) fn bindings_near_header(
        &self,
        router: &Router<'a>,
        exchange: &Name,
        spelling: &[u8],
    ) -> Vec<&'a Binding> {
        let mut known = self
            .conditions
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let index = known.entry(exchange.clone()).or_insert_with(|| {
            let bindings = router.vhost.bindings_from(exchange).iter();
            SpellingIndex::new(bindings.flat_map(|binding| {
                conditions(&binding.arguments).map(move |wanted| (spelling_of(wanted), binding))
            }))
        });
        index.near(spelling)
    }

    /// The exchanges from which some key could reach the queue, with no queue on the way.
    pub(super) fn exchanges_before(
        &self,
        router: &Router<'a>,
        queue: &Destination,
    ) -> Exchanges<'a> {
        let sources: Vec<&Name> = router.sources_of(queue).collect();
        let mut known = self.upstream.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(exchanges) = known.get(&sources) {
            return Arc::clone(exchanges);
        }
        let exchanges = Arc::new(router.upstream(sources.iter().copied()));
        if exchanges.len() >= LARGE_SET && known.len() < MAX_SETS {
            known.insert(sources, Arc::clone(&exchanges));
        }
        exchanges
    }
}
