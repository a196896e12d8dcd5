//! The queues behind shovels and federation that gain or lose messages between two snapshots.
//!
//! A *side* is one of the two snapshots. A *region* is everything that the messages of one exchange
//! can get to.
//!
//! An *entry* is an exchange that clients can publish to, and whose messages can get to a link. A
//! *feed* is one federation link. A *doubt* is the reason why a comparison may have missed an
//! effect.

use std::collections::{BTreeMap, BTreeSet};

use super::effects::{Direction, Effect, MAX_HEADER_SETS};
use super::{BeforeAndAfter, Diff};
use crate::analysis::across_links::{Arrival, InVhost, Region, example_keys};
use crate::analysis::audit::witness;
use crate::analysis::explain::Explainer;
use crate::model::coverage::{Gap, GapKind};
use crate::model::name::Name;
use crate::model::topology::{Destination, ExchangeType};
use crate::model::value::Table;
use crate::routing::keyset::{Keys, Network};

type Regions<'s, 'r, 'a> = BeforeAndAfter<&'s Region<'r, 'a>>;

impl Diff {
    /// For each entry whose region a change touches, compares what every queue behind a link gets
    /// before and after. The result replaces an effect that was found without following links.
    ///
    /// Needs the changes, and the effects within each vhost, to be there already.
    pub(super) fn add_link_effects(&mut self, explainers: BeforeAndAfter<&Explainer<'_>>) {
        let touched = Touched::by(self);
        let mut entries: Vec<InVhost> = explainers.both().into_iter().flat_map(entries).collect();
        // The default exchange, whose name is empty, comes last. Its effect on a queue is reported
        // only if no other exchange has the same effect on that queue.
        entries.sort_by_key(|entry| (entry.name.is_empty(), entry.clone()));
        entries.dedup();

        let mut reported = BTreeSet::new();
        for entry in entries {
            let before = Region::new(explainers.before, entry.clone());
            let after = Region::new(explainers.after, entry.clone());
            let regions = BeforeAndAfter {
                before: &before,
                after: &after,
            };
            if !regions.any(|region| touched.includes_any_of(region)) {
                continue;
            }
            let header_sets = HeadersToTry::new(regions);
            for queue in before.queues_behind_links.union(&after.queues_behind_links) {
                let mut comparison = compare(regions, &header_sets, &entry, queue);
                // Every effect is recorded in `reported`, but only the default exchange drops one
                // that is there already.
                comparison.effects.retain(|direction, _| {
                    reported.insert((queue.clone(), *direction)) || !entry.name.is_empty()
                });
                self.add_comparison(&entry, queue, comparison);
            }
        }
        self.effects.sort_by_key(|effect| effect.vhost.clone());
    }

    /// Puts the effects of a comparison in place of the earlier ones for the same entry and queue,
    /// and adds a gap for its doubt.
    fn add_comparison(&mut self, entry: &InVhost, queue: &InVhost, comparison: Comparison) {
        // An effect that was found within the vhost does not hold if a link makes up for it.
        let is_about_both = |effect: &Effect| {
            effect.vhost == entry.vhost
                && effect.exchange == entry.name
                && effect.queue == queue.name
                && *effect.queue_vhost.as_ref().unwrap_or(&effect.vhost) == queue.vhost
        };
        // A comparison without a doubt replaces every earlier effect. One with a doubt replaces
        // only those in a direction that it found itself. Earlier effects of the default exchange
        // always stay.
        self.effects.retain(|effect| {
            let is_replaced =
                comparison.doubt.is_none() || comparison.effects.contains_key(&effect.effect);
            !(is_about_both(effect) && is_replaced && !entry.name.is_empty())
        });
        if let Some(why) = comparison.doubt {
            let message = format!(
                "it is not decided whether queue {} in vhost {} gains or loses messages that \
                 links bring from exchange {}: {why}",
                queue.name, queue.vhost, entry.name
            );
            let gap = Gap::new(GapKind::Undecided, message).in_vhost(&entry.vhost);
            self.gaps.push(gap);
        }
        for effect in comparison.effects.into_values() {
            if !self.effects.contains(&effect) {
                self.effects.push(effect);
            }
        }
    }
}

/// The exchanges whose messages can get to a link of their own vhost.
fn entries(explainer: &Explainer<'_>) -> Vec<InVhost> {
    let links = explainer.links();
    let mut sources = BTreeMap::<&Name, BTreeSet<Destination>>::new();
    for shovel in links.shovels() {
        if let Some(vhost) = shovel.source_site.vhost() {
            sources.entry(vhost).or_default().extend(shovel.source());
        }
    }
    for feed in links.feeds() {
        if let Some(vhost) = feed.site.vhost() {
            sources
                .entry(vhost)
                .or_default()
                .insert(feed.source.clone());
        }
    }

    let mut entries = Vec::new();
    for (vhost, sources) in sources {
        let Some(prepared) = explainer.prepared(vhost) else {
            continue;
        };
        let router = &prepared.router;
        let mut exchanges = Vec::new();
        for source in sources {
            if source.is_queue() {
                // A queue gets messages from the default exchange, and from those it is bound to.
                exchanges.push(Name::default());
                let bindings = router.bindings_to(&source).iter();
                exchanges.extend(bindings.map(|(exchange, _)| (*exchange).clone()));
            } else {
                exchanges.push(source.name);
            }
        }
        for exchange in Network::declared(router).upstream(exchanges) {
            if !router.is_internal(&exchange) {
                entries.push(InVhost::new(vhost, &exchange));
            }
        }
    }
    entries
}

/// What the changes so far can have an effect on.
struct Touched {
    /// Exchanges and queues.
    objects: BTreeSet<InVhost>,
    /// A link or a policy has changed, which can matter in any vhost.
    is_everything: bool,
}

impl Touched {
    fn by(diff: &Diff) -> Self {
        let mut objects = BTreeSet::new();
        for change in &diff.changes {
            objects.insert(InVhost::new(&change.vhost, &change.name));
        }
        for effect in &diff.effects {
            objects.insert(InVhost::new(&effect.vhost, &effect.exchange));
        }
        Self {
            objects,
            is_everything: diff.changes.iter().any(|change| change.target().is_none()),
        }
    }

    fn includes_any_of(&self, region: &Region<'_, '_>) -> bool {
        self.is_everything
            || !self.objects.is_disjoint(&region.exchanges)
            || !self.objects.is_disjoint(&region.queues)
    }
}

/// No headers, and the fewest that each headers binding of the regions needs.
struct HeadersToTry {
    sets: BTreeSet<Table>,
    /// More headers can only match more bindings. So the sets are enough for a proof if there is
    /// only one headers exchange, and it has no alternate exchange.
    suffice_for_proof: bool,
}

impl HeadersToTry {
    fn new(regions: Regions<'_, '_, '_>) -> Self {
        let kind = Some(ExchangeType::Headers);
        let mut sets = BTreeSet::from([Table::default()]);
        let mut exchanges = BTreeSet::new();
        let mut any_has_alternate = false;
        for region in regions.both() {
            for exchange in &region.exchanges {
                let Some(prepared) = region.explainer.prepared(&exchange.vhost) else {
                    continue;
                };
                if prepared.router.kind(&exchange.name) != kind {
                    continue;
                }
                exchanges.insert(exchange);
                any_has_alternate |= prepared.router.alternate(&exchange.name).name().is_some();
                for binding in prepared.topology().bindings_from(&exchange.name) {
                    let examples = witness::candidates(kind, binding);
                    sets.extend(examples.into_iter().map(|example| example.headers));
                }
            }
        }
        // A single set is the empty one that `sets` began with, so headers play no part.
        let is_simple = sets.len() == 1 || (exchanges.len() == 1 && !any_has_alternate);
        Self {
            suffice_for_proof: is_simple && sets.len() <= MAX_HEADER_SETS,
            sets,
        }
    }
}

/// What one queue gains and loses of the messages of one exchange.
#[derive(Default)]
struct Comparison {
    effects: BTreeMap<Direction, Effect>,
    /// Why there may be effects that were not found.
    doubt: Option<String>,
}

/// Follows one example key of each class on both sides, with each set of headers. A key that
/// certainly arrives on one side and certainly does not on the other is an effect.
fn compare(
    regions: Regions<'_, '_, '_>,
    header_sets: &HeadersToTry,
    entry: &InVhost,
    queue: &InVhost,
) -> Comparison {
    let is_wanted = |vhost: &Name, name: &Name| *vhost == queue.vhost && *name == queue.name;
    let mut comparison = Comparison::default();
    if !header_sets.suffice_for_proof {
        let why = "not every combination of headers can be tried. To test one message, run \
                   `unrouted explain` with its key and headers";
        comparison.doubt = Some(why.into());
    }
    for headers in header_sets.sets.iter().take(MAX_HEADER_SETS) {
        let examples = example_keys(&regions.both(), &Keys::all(), headers, &is_wanted);
        comparison.doubt = comparison.doubt.or(examples.doubt);
        for key in examples.keys {
            let arrivals = regions.map(|region| region.arrival(&key, headers, &is_wanted));
            let direction = match (arrivals.before, arrivals.after) {
                (Arrival::Yes, Arrival::No) => Direction::Lost,
                (Arrival::No, Arrival::Yes) => Direction::Gained,
                // Arrival depends on chance, a consumer or the node on both sides, which counts as
                // no change.
                (Arrival::Sometimes(_), Arrival::Sometimes(_)) => continue,
                (Arrival::Sometimes(why) | Arrival::Unknown(why), _)
                | (_, Arrival::Sometimes(why) | Arrival::Unknown(why)) => {
                    comparison.doubt.get_or_insert(why);
                    continue;
                }
                // The key arrives on both sides, or on neither.
                _ => continue,
            };
            comparison
                .effects
                .entry(direction)
                .or_insert_with(|| Effect {
                    vhost: entry.vhost.clone(),
                    exchange: entry.name.clone(),
                    queue: queue.name.clone(),
                    queue_vhost: (queue.vhost != entry.vhost).then(|| queue.vhost.clone()),
                    effect: direction,
                    witness_key: key,
                    witness_headers: (!headers.is_empty()).then(|| headers.clone()),
                });
        }
    }
    comparison
}
