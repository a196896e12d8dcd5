//! What a dead binding costs: which messages its destination does not get.
//!
//! Other bindings may carry some or all of the same keys.
//!
//! A *witness* is an example message that a binding matches. An *overlay* says how one node's
//! routing differs from the declared bindings. A *network* is the exchanges and bindings of a
//! vhost, as declared or as one node routes them.

use super::witness::Witness;
use super::{Audit, BindingFault};
use crate::model::finding::{Cost, Finding};
use crate::model::name::Name;
use crate::model::phrase::{named, sentence};
use crate::model::topology::{Destination, ExchangeType};
use crate::model::value::Table;
use crate::routing::keyset::{Goal, KeySearch, Keys, Network, Query};
use crate::routing::route::{Router, topic};

/// Adds to the finding what happens to the witness, and for a topic binding what happens to all its
/// keys.
pub(super) fn add_to(
    finding: &mut Finding,
    audit: &Audit<'_>,
    router: &Router<'_>,
    fault: &BindingFault,
    witness: Option<&Witness>,
) {
    let examples = search_keys(audit, router, fault);

    if let Some(witness) = witness {
        let outcome = follow_witness(audit, router, fault, witness);
        let lost_key = examples
            .as_ref()
            .and_then(|examples| examples.lost.as_ref());
        if outcome.arrives && lost_key.is_some() {
            // The witness happens to arrive, so the key that was found is a better example.
            finding.witness_key = lost_key.cloned();
            finding.still_carried = Some(false);
        } else {
            finding.still_carried = Some(outcome.arrives);
            finding.details.push(outcome.sentence);
        }
    }

    if let Some(examples) = examples {
        finding.lost_keys = Some(examples.cost());
        // A binding without wildcards matches one key, and the witness has shown what happens to
        // it.
        if topic::words(&fault.binding.key).any(topic::is_wildcard) {
            finding
                .details
                .push(examples.describe(&fault.binding.destination));
        }
    }
}

struct WitnessOutcome {
    /// Whether the message reaches the destination on every affected node.
    arrives: bool,
    sentence: String,
}

fn follow_witness(
    audit: &Audit<'_>,
    router: &Router<'_>,
    fault: &BindingFault,
    witness: &Witness,
) -> WitnessOutcome {
    let destination = &fault.binding.destination;
    let message = witness.message(&fault.exchange);
    let routes: Vec<_> = fault
        .nodes
        .iter()
        .map(|node| router.follow(&message, &audit.overlays[*node]))
        .collect();
    let a_message = if witness.headers.is_empty() {
        format!("A message with key {}", witness.key)
    } else {
        format!("A message with headers {}", witness.headers)
    };

    if let Some(failed) = routes.iter().find(|route| !route.reaches(destination)) {
        let sentence = if failed.queues.is_empty() {
            format!("{a_message} is lost: no other binding takes it to {destination}.")
        } else {
            format!(
                "{a_message} does not reach {destination}. It reaches {}, so RabbitMQ does not \
                 return it to the publisher.",
                named("queue", &failed.queues)
            )
        };
        return WitnessOutcome {
            arrives: false,
            sentence,
        };
    }

    // The message arrives on every affected node. If no binding that it matched leads to the
    // destination, it got there as the alternate of some exchange.
    let hops = routes.iter().flat_map(|route| &route.hops);
    let mut matched = hops.flat_map(|hop| &hop.matched);
    let how = match matched.find(|binding| binding.destination == *destination) {
        Some(other) => format!("through the binding with key {}", other.key),
        None => "which is an alternate exchange".to_owned(),
    };
    WitnessOutcome {
        arrives: true,
        sentence: format!("{a_message} still reaches {destination}, {how}."),
    }
}

/// Examples from all the keys that a dead topic binding matches.
#[derive(Default)]
struct KeyExamples {
    /// A key that does not reach the queue on some affected node.
    lost: Option<Name>,
    /// A key that reaches the queue by another route on some affected node.
    arriving: Option<Name>,
}

/// `None` unless the binding leads from a topic exchange to a queue, and the search succeeds.
fn search_keys(
    audit: &Audit<'_>,
    router: &Router<'_>,
    fault: &BindingFault,
) -> Option<KeyExamples> {
    let kind = router.kind(&fault.exchange);
    let queue = &fault.binding.destination;
    if kind != Some(ExchangeType::Topic) || !queue.is_queue() {
        return None;
    }
    let mut overlays: Vec<_> = fault
        .nodes
        .iter()
        .map(|node| &audit.overlays[*node])
        .collect();
    // Nodes with the same damage give the same answer. This only saves searches.
    overlays.dedup();

    let no_headers = Table::default();
    let mut examples = KeyExamples::default();
    for overlay in overlays {
        let mut query = Query::new(Keys::of(kind, &fault.binding), &no_headers);
        let network = Network::new(router, overlay);
        // The slice is the part of the network that decides whether a key gets to the queue.
        let to_queue = query.slice(network, &fault.exchange, Goal::Queue(&queue.name));
        let lost = query.missing(&to_queue);
        let arriving = query.reaching(&to_queue);
        if matches!(lost, KeySearch::Undecided(_)) || matches!(arriving, KeySearch::Undecided(_)) {
            return None;
        }
        examples.lost = examples.lost.or(lost.found());
        examples.arriving = examples.arriving.or(arriving.found());
    }
    Some(examples)
}

impl KeyExamples {
    fn cost(&self) -> Cost {
        match (&self.lost, &self.arriving) {
            (None, _) => Cost::None,
            (Some(_), None) => Cost::All,
            (Some(_), Some(_)) => Cost::Some,
        }
    }

    fn describe(&self, queue: &Destination) -> String {
        sentence(&match (&self.lost, &self.arriving) {
            (None, _) => format!(
                "{queue} misses nothing for now: every key of this binding reaches it by another \
                 route"
            ),
            (Some(_), None) => format!("{queue} misses every key that this binding matches"),
            (Some(lost), Some(arriving)) => format!(
                "{queue} misses some keys of this binding, such as {lost}. Others, such as \
                 {arriving}, reach it by another route"
            ),
        })
    }
}
