//! For each exchange, the queues that gain or lose keys from one network to another.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use foldhash::HashSet;
use serde::Serialize;

use crate::analysis::audit::witness;
use crate::model::name::Name;
use crate::model::topology::{Binding, Destination, ExchangeType, Extent};
use crate::model::value::Table;
use crate::routing::keyset::{Answer, Goal, Keys, Network, Query, Slice};

/// How many sets of headers are tried for one exchange and queue.
const MOST_HEADER_SETS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Direction {
    Lost,
    Gained,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Effect {
    pub vhost: Name,
    pub exchange: Name,
    pub queue: Name,
    pub effect: Direction,
    /// A key of the fewest words that shows it.
    pub witness_key: Name,
    #[serde(
        skip_serializing_if = "Option::is_none",
        serialize_with = "crate::model::finding::plain"
    )]
    pub witness_headers: Option<Table>,
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = if self.effect == Direction::Lost {
            "loses"
        } else {
            "gains"
        };
        write!(
            f,
            "queue {} {verb} messages published to exchange {}, such as key {}",
            self.queue, self.exchange, self.witness_key
        )?;
        self.witness_headers
            .iter()
            .try_for_each(|headers| write!(f, " with headers {headers}"))
    }
}

/// What a change does to messages. With neither effects nor doubts, it is proved to do nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Effects {
    pub effects: Vec<Effect>,
    /// What could not be decided, and why.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub undecided: BTreeSet<String>,
}

impl Effects {
    pub(crate) fn between(vhost: &Name, sides: [Network<'_, '_>; 2]) -> Self {
        let mut effects = Self::default();
        effects.add(vhost, sides);
        effects
    }

    /// A sentence for each effect and each doubt.
    pub fn lines(&self) -> Vec<String> {
        let lines: Vec<String> = self
            .effects
            .iter()
            .map(Effect::to_string)
            .chain(self.undecided.iter().cloned())
            .collect();
        if lines.is_empty() {
            vec!["no queue gains or loses any key".into()]
        } else {
            lines
        }
    }

    pub(crate) fn add(&mut self, vhost: &Name, sides: [Network<'_, '_>; 2]) {
        if sides
            .iter()
            .any(|side| side.router.vhost.known.bindings == Extent::Unread)
        {
            self.undecided.insert(format!(
                "the effects in vhost {vhost} are not decided: one side lacks the bindings"
            ));
            return;
        }
        for (exchange, queues) in affected(sides) {
            let downstream: BTreeSet<Name> = sides
                .iter()
                .flat_map(|side| side.downstream([exchange.clone()]))
                .collect();
            for queue in queues {
                let (header_sets, are_all) = header_sets(sides, &downstream, &queue);
                for effect in [Direction::Lost, Direction::Gained] {
                    let mut doubt = (!are_all)
                        .then(|| "not every combination of headers can be tried".to_owned());
                    let found = header_sets.iter().find_map(|headers| {
                        match witness(sides, &exchange, &queue, headers, effect) {
                            Answer::Found(key) => Some((
                                key,
                                Some(headers.clone()).filter(|headers| !headers.is_empty()),
                            )),
                            Answer::Undecided(why) => doubt.replace(why).and(None),
                            Answer::Nothing => None,
                        }
                    });
                    let Some((witness_key, witness_headers)) = found else {
                        self.undecided.extend(doubt.map(|why| {
                            format!(
                                "the effect on queue {queue} of publishing to exchange {exchange} is not decided: {why}"
                            )
                        }));
                        continue;
                    };
                    let (vhost, exchange, queue) = (vhost.clone(), exchange.clone(), queue.clone());
                    self.effects.push(Effect {
                        vhost,
                        exchange,
                        queue,
                        effect,
                        witness_key,
                        witness_headers,
                    });
                }
            }
        }
        let identity =
            |effect: &Effect| (effect.exchange.clone(), effect.queue.clone(), effect.effect);
        self.effects.sort_by_key(identity);
        self.effects.dedup_by_key(|effect| identity(effect));
    }
}

fn witness(
    sides: [Network<'_, '_>; 2],
    exchange: &Name,
    queue: &Name,
    headers: &Table,
    effect: Direction,
) -> Answer {
    let mut query = Query::new(Keys::all(), headers);
    // An exchange that is internal on both sides still takes dead letters, so only turning internal closes it.
    let is_always_internal = sides.iter().all(|side| side.router.is_internal(exchange));
    let [before, after] =
        sides.map(
            |side| match side.router.is_internal(exchange) && !is_always_internal {
                true => Slice::default(),
                false => query.slice(side, exchange, Goal::Queue(queue)),
            },
        );
    if effect == Direction::Lost {
        query.only_through(&before, &after)
    } else {
        query.only_through(&after, &before)
    }
}

/// For each exchange, the queues that lie behind something that differs. No other pair can have changed.
fn affected(sides: [Network<'_, '_>; 2]) -> BTreeMap<Name, BTreeSet<Name>> {
    let vhosts = sides.map(|side| side.router.vhost);
    let declared = vhosts
        .iter()
        .flat_map(|vhost| vhost.exchanges.keys().chain(vhost.bindings.keys()));
    let patched = sides
        .iter()
        .flat_map(|side| side.overlay.extras())
        .map(|(source, _)| source);
    let mut affected = BTreeMap::<Name, BTreeSet<Name>>::new();
    for exchange in declared.chain(patched).collect::<BTreeSet<_>>() {
        let changed = changed_destinations(sides, exchange);
        if changed.is_empty() {
            continue;
        }
        let queues: BTreeSet<Name> = sides
            .iter()
            .flat_map(|side| side.queues_behind(changed.iter().cloned()))
            .collect();
        for entry in sides
            .iter()
            .flat_map(|side| side.upstream([exchange.clone()]))
            .filter(|entry| !entry.is_empty())
        {
            affected
                .entry(entry)
                .or_default()
                .extend(queues.iter().cloned());
        }
    }
    affected
}

fn changed_destinations(sides: [Network<'_, '_>; 2], exchange: &Name) -> BTreeSet<Destination> {
    let [old, new] = sides.map(|side| {
        side.bindings(exchange)
            .into_iter()
            .collect::<HashSet<&Binding>>()
    });
    let [old_nature, new_nature] = sides.map(|side| {
        let (router, name) = (
            side.router,
            side.router
                .vhost
                .exchange(exchange)
                .map(|own| &own.type_name),
        );
        (
            name,
            router.knows(exchange),
            router.kind(exchange),
            router.is_internal(exchange),
            side.alternate(exchange),
        )
    });
    let compares_each = new_nature.2.is_some_and(ExchangeType::is_standard);
    // An export leaves exclusive queues out, so their absence from one says nothing.
    let is_unexported = |to: &Destination| {
        let vhosts = sides.map(|side| side.router.vhost);
        to.is_queue()
            && vhosts
                .iter()
                .any(|vhost| vhost.known.queues == Extent::Exported)
            && vhosts.iter().any(|vhost| {
                vhost
                    .queues
                    .get(&to.name)
                    .is_some_and(|queue| queue.exclusive == Some(true))
            })
    };
    let comes_or_goes = |binding: &&&Binding| {
        let [was, is] = sides.map(|side| side.router.leads_somewhere(&binding.destination));
        was != is
    };
    let differing = old
        .symmetric_difference(&new)
        .chain(old.iter().filter(comes_or_goes));
    let mut changed: BTreeSet<Destination> = differing
        .map(|binding| binding.destination.clone())
        .filter(|to| !is_unexported(to))
        .collect();
    if old_nature != new_nature || (!changed.is_empty() && !compares_each) {
        changed.insert(Destination::exchange(exchange.clone()));
    } else if !changed.is_empty() {
        changed.extend(new_nature.4.cloned().map(Destination::exchange));
    }
    changed
}

/// Headers worth trying, and whether they are enough for a proof. More headers only match more bindings, so with one
/// headers exchange and no alternate of it, the least that each binding needs is enough.
fn header_sets(
    sides: [Network<'_, '_>; 2],
    exchanges: &BTreeSet<Name>,
    queue: &Name,
) -> (Vec<Table>, bool) {
    let (mut sets, mut involved, mut has_alternate) =
        (BTreeSet::from([Table::default()]), BTreeSet::new(), false);
    for side in sides {
        for exchange in exchanges
            .iter()
            .filter(|exchange| side.router.kind(exchange) == Some(ExchangeType::Headers))
        {
            has_alternate |= side.alternate(exchange).is_some();
            let matters = |binding: &&Binding| {
                let to = &binding.destination;
                !to.is_queue() || to.name == *queue || side.alternate(exchange).is_some()
            };
            for binding in side.bindings(exchange).into_iter().filter(matters) {
                involved.insert(exchange);
                sets.extend(
                    witness::candidates(Some(ExchangeType::Headers), binding)
                        .into_iter()
                        .map(|own| own.headers),
                );
            }
        }
    }
    let are_all = sets.len() <= MOST_HEADER_SETS
        && (sets.len() == 1 || (involved.len() == 1 && !has_alternate));
    (sets.into_iter().take(MOST_HEADER_SETS).collect(), are_all)
}
