//! Which messages of a removed binding still reach its destination by another way.
//!
//! Those messages are the *remainder* of the unbind. A *network* is the exchanges and bindings of a
//! vhost, as declared or as one node routes them. A *slice* is the part of a network that decides
//! whether a message gets to a queue.

use super::{Change, Plan, distinct_overlays};
use crate::analysis::audit::{Audit, witness};
use crate::model::name::{MAX_NAME_BYTES, Name};
use crate::model::topology::{Binding, Destination, Exchange, ExchangeType, Queue, Vhost};
use crate::model::value::Table;
use crate::routing::keyset::{Goal, KeySearch, Keys, Network, Query};
use crate::routing::route::Router;

/// The name of a made-up queue. It is too long to be the name of a real one.
const STAND_IN_QUEUE: [u8; MAX_NAME_BYTES + 1] = [b'?'; MAX_NAME_BYTES + 1];

/// The messages of a removed binding that still reach its destination.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Remainder {
    Nothing,
    /// The messages with some keys, but not all.
    SomeKeys {
        example: Name,
    },
    /// Only the messages whose headers match another binding.
    ByHeaders,
    Everything,
    /// The remainder is not known, for this reason.
    Undecided(String),
}

impl Remainder {
    pub(super) fn relies_on_other_bindings(&self) -> bool {
        !matches!(self, Self::Nothing | Self::Undecided(_))
    }
}

impl Plan {
    /// The remainder of an unbind, if all nodes agree on it. Any other change has none.
    ///
    /// `after` is the vhost after the change, and `audit` says which bindings are dead on a node.
    pub(super) fn remainder(&self, audit: &Audit<'_>, after: &Vhost) -> Remainder {
        let Change::Unbind { source, binding } = &self.change else {
            return Remainder::Nothing;
        };
        if self.also_deleted.contains(source) {
            return Remainder::Nothing;
        }

        let mut vhost = after.clone();
        let queue = if binding.destination.is_queue() {
            binding.destination.name.clone()
        } else {
            add_stand_in_queue(&mut vhost, &binding.destination.name)
        };
        let router = Router::of(audit.snapshot, audit.name, &vhost);
        let mut remainders: Vec<Remainder> = distinct_overlays(audit)
            .iter()
            .map(|overlay| {
                remainder_on_one_node(Network::new(&router, overlay), source, binding, &queue)
            })
            .collect();
        remainders.dedup();
        match remainders.as_slice() {
            [on_every_node] => on_every_node.clone(),
            _ => Remainder::Undecided(
                "the nodes route them differently. Run `unrouted check` to see why".into(),
            ),
        }
    }
}

/// Makes an exchange pass every message to one new queue, and returns that queue's name. A search
/// for keys can only ask whether they reach a queue.
fn add_stand_in_queue(vhost: &mut Vhost, exchange: &Name) -> Name {
    let queue = Name::from(&STAND_IN_QUEUE[..]);
    let fanout = Exchange {
        type_name: Some("fanout".into()),
        ..Exchange::default()
    };
    let binding = Binding::new("", Destination::queue(queue.clone()), Table::default());
    vhost.exchanges.insert(exchange.clone(), fanout);
    vhost.queues.insert(queue.clone(), Queue::default());
    vhost.bind(exchange, binding);
    queue
}

/// Searches the keys of the removed binding for one that still reaches `queue`, and for one that
/// does not. Which of the two exist decides the remainder, unless headers can change the answer.
fn remainder_on_one_node(
    network: Network<'_, '_>,
    source: &Name,
    removed: &Binding,
    queue: &Name,
) -> Remainder {
    let kind = network.router.kind(source);
    // A key that still reaches the queue, and whether any key does not, over all sets of headers.
    let mut reaching_key = None;
    let mut some_key_misses = false;
    for headers in &fewest_matching_headers(kind, removed) {
        let mut query = Query::new(Keys::of(kind, removed), headers);
        let slice = query.slice(network, source, Goal::Queue(queue));
        match (query.reaching(&slice), query.missing(&slice)) {
            (KeySearch::Undecided(why), _) | (_, KeySearch::Undecided(why)) => {
                return Remainder::Undecided(why);
            }
            (KeySearch::Found(key), missing) => {
                reaching_key = Some(key);
                some_key_misses |= matches!(missing, KeySearch::Found(_));
            }
            (KeySearch::Nothing, _) => some_key_misses = true,
        }
    }

    // Only the fewest headers were tried. A message with more can match more bindings, which can
    // take it to the queue, or keep it from an alternate exchange that leads there.
    let headers_exchanges = headers_exchanges_between(network, source, queue);
    // No key reached the queue, so only a message with more headers still could.
    let Some(example) = reaching_key else {
        return if headers_exchanges.is_empty() {
            Remainder::Nothing
        } else {
            Remainder::ByHeaders
        };
    };
    // Some key reached it. If more headers could keep a message from an alternate exchange, that
    // proves too little. Otherwise the misses decide. A headers exchange ignores the key, so for it
    // an example key would say nothing.
    let has_alternate = |exchange: &Name| network.alternate(exchange).is_some();
    if headers_exchanges.iter().any(has_alternate) {
        Remainder::Undecided(
            "it depends on their other headers. To test one message, run `unrouted explain` with \
             its key and headers"
                .into(),
        )
    } else if !some_key_misses {
        Remainder::Everything
    } else if kind == Some(ExchangeType::Headers) {
        Remainder::ByHeaders
    } else {
        Remainder::SomeKeys { example }
    }
}

/// The smallest sets of headers that match a binding. There is always at least one set to try.
fn fewest_matching_headers(kind: Option<ExchangeType>, binding: &Binding) -> Vec<Table> {
    let mut header_sets = Vec::new();
    if kind == Some(ExchangeType::Headers) {
        for example in witness::candidates(kind, binding) {
            header_sets.push(example.headers);
        }
    }
    if header_sets.is_empty() {
        header_sets.push(Table::default());
    }
    header_sets
}

/// The headers exchanges on some way from `source` to `queue`, whatever the keys.
fn headers_exchanges_between(network: Network<'_, '_>, source: &Name, queue: &Name) -> Vec<Name> {
    let leads_to_queue = |exchange: &Name| {
        let behind = network.queues_behind([Destination::exchange(exchange.clone())]);
        behind.contains(queue)
    };
    network
        .downstream([source.clone()])
        .into_iter()
        .filter(|exchange| network.router.kind(exchange) == Some(ExchangeType::Headers))
        .filter(leads_to_queue)
        .collect()
}
