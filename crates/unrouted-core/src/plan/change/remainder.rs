//! Which of a removed binding's messages still reach its destination, by any other way.

use crate::analysis::audit::witness;
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Binding, Destination, Exchange, ExchangeType, Queue, Vhost};
use crate::model::value::Table;
use crate::routing::keyset::{Answer, Goal, Keys, Network, Query};
use crate::routing::route::{Overlay, Router};

/// Stands for a destination that is an exchange. No real name is this long.
const STAND_IN: [u8; 256] = [b'?'; 256];

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Remainder {
    Nothing,
    /// Those with this key, and not all.
    Keys(Name),
    /// Only those whose headers match another binding.
    ByHeaders,
    Everything,
    Undecided(String),
}

/// A vhost after an unbind.
pub(super) struct Unbound<'u> {
    pub(super) snapshot: &'u Snapshot,
    pub(super) name: &'u Name,
    pub(super) vhost: &'u Vhost,
    /// What each node routes with. A dead binding carries nothing.
    pub(super) overlays: &'u [Overlay],
}

impl Unbound<'_> {
    pub(super) fn remainder(&self, source: &Name, removed: &Binding) -> Remainder {
        let mut vhost = self.vhost.clone();
        let queue = if removed.destination.is_queue() {
            removed.destination.name.clone()
        } else {
            end_in_a_queue(&mut vhost, &removed.destination.name)
        };
        let router = Router::of(self.snapshot, self.name, &vhost);
        let mut remainders: Vec<Remainder> = self
            .overlays
            .iter()
            .map(|overlay| {
                on_one_node(
                    Network {
                        router: &router,
                        overlay,
                    },
                    source,
                    removed,
                    &queue,
                )
            })
            .collect();
        remainders.dedup();
        match <[Remainder; 1]>::try_from(remainders) {
            Ok([same]) => same,
            Err(_) => Remainder::Undecided(
                "the nodes route them differently; run `unrouted check`".into(),
            ),
        }
    }
}

/// Makes an exchange pass everything to one new queue, since key sets are searched from an exchange to a queue.
fn end_in_a_queue(vhost: &mut Vhost, exchange: &Name) -> Name {
    let queue = Name::from(&STAND_IN[..]);
    let fanout = Exchange {
        type_name: Some("fanout".into()),
        ..Exchange::default()
    };
    vhost.exchanges.insert(exchange.clone(), fanout);
    vhost.queues.insert(queue.clone(), Queue::default());
    vhost.bind(
        exchange,
        Binding::new("", Destination::queue(queue.clone()), Table::default()),
    );
    queue
}

fn on_one_node(
    network: Network<'_, '_>,
    source: &Name,
    removed: &Binding,
    queue: &Name,
) -> Remainder {
    let kind = network.router.kind(source);
    let mut header_sets: Vec<Table> = Vec::new();
    if kind == Some(ExchangeType::Headers) {
        header_sets.extend(
            witness::candidates(kind, removed)
                .into_iter()
                .map(|witness| witness.headers),
        );
    }
    if header_sets.is_empty() {
        header_sets.push(Table::default());
    }
    let mut reaching_key = None;
    let mut some_miss = false;
    for headers in &header_sets {
        let mut query = Query::new(Keys::of(kind, removed), headers);
        let slice = query.slice(network, source, Goal::Queue(queue));
        match (query.reaching(&slice), query.missing(&slice)) {
            (Answer::Undecided(why), _) | (_, Answer::Undecided(why)) => {
                return Remainder::Undecided(why);
            }
            (Answer::Found(key), missing) => {
                reaching_key = Some(key);
                some_miss |= matches!(missing, Answer::Found(_));
            }
            (Answer::Nothing, _) => some_miss = true,
        }
    }

    // Only the fewest headers were tried. More can match more bindings, and so keep a message from an alternate.
    let mut headers_exchanges = network.downstream([source.clone()]);
    headers_exchanges.retain(|exchange| {
        network.router.kind(exchange) == Some(ExchangeType::Headers)
            && network
                .queues_behind([Destination::exchange(exchange.clone())])
                .contains(queue)
    });
    let has_alternate = headers_exchanges
        .iter()
        .any(|exchange| network.alternate(exchange).is_some());
    match reaching_key {
        Some(_) if has_alternate => {
            Remainder::Undecided("it depends on their other headers".into())
        }
        Some(_) if !some_miss => Remainder::Everything,
        Some(key) if kind != Some(ExchangeType::Headers) => Remainder::Keys(key),
        None if headers_exchanges.is_empty() => Remainder::Nothing,
        _ => Remainder::ByHeaders,
    }
}
