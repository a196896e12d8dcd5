//! Finds shovels that bring a message back to their own source.
//!
//! Unlike federation, shovels count no hops, so such a message goes round until a consumer takes
//! it. A loop is reported only with an example message that the router has followed all the way.

use std::collections::BTreeSet;

use super::{LinkContext, LinkResults, vhosts_of, with_other_vhosts};
use crate::analysis::audit::witness;
use crate::model::digraph::cycles;
use crate::model::finding::{Finding, Severity};
use crate::model::name::Name;
use crate::model::rule::Rule;
use crate::model::topology::{Binding, Destination, ExchangeType};
use crate::model::value::Table;
use crate::routing::keyset::Keys;
use crate::routing::links::{Intake, ResolvedShovel};
use crate::routing::route::{Message, Route};

/// The most bindings of one source queue for which an example key is followed.
const MAX_KEYS_PER_SHOVEL: usize = 50;

const ADVICE: &str = "Change the destination or the key of a shovel, or a binding on the way, so \
                      that a message does not come back. To exchange messages in both directions, \
                      use federation, which counts hops.";

/// A message as a shovel receives it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Received {
    /// A position in the index of links.
    shovel: usize,
    exchange: Name,
    key: Name,
    headers: Table,
}

/// Makes example messages for each shovel, follows them from shovel to shovel, and reports each
/// cycle under the shovel in it that comes first in the index.
pub(super) fn check(context: &LinkContext<'_, '_>, results: &mut LinkResults) {
    let mut starts = Vec::new();
    for (position, shovel) in context.links.shovels().iter().enumerate() {
        let mut examples = examples(context, position, shovel);
        if examples.len() > MAX_KEYS_PER_SHOVEL {
            examples.truncate(MAX_KEYS_PER_SHOVEL);
            let vhost = context.vhost_of(shovel);
            let unfinished = vhost.map(|vhost| (Rule::ShovelLoop, vhost));
            results.unfinished.extend(unfinished);
        }
        starts.append(&mut examples);
    }

    let mut reported = BTreeSet::new();
    for mut cycle in cycles(starts, |received| passed_on(context, received)) {
        let first = (0..cycle.len()).min_by_key(|position| cycle[*position].shovel);
        cycle.rotate_left(first.unwrap_or_default());
        // A finding is known by its first shovel, so each shovel starts only one.
        if reported.insert(cycle[0].shovel) {
            results.findings.extend(describe(context, &cycle));
        }
    }
}

/// The binding by which a shovel takes from an exchange. The name of its queue does not matter.
fn private_binding(key: &Name) -> Binding {
    let private_queue = Destination::queue(Name::default());
    Binding::new(key.clone(), private_queue, Table::default())
}

/// Messages that a shovel can receive.
fn examples<'a>(
    context: &LinkContext<'_, 'a>,
    position: usize,
    shovel: &ResolvedShovel<'a>,
) -> Vec<Received> {
    let Some((_, router)) = context.router_at(shovel.source_site) else {
        return Vec::new();
    };
    // A message cannot be followed past a destination that was not read.
    if context.router_at(shovel.destination_site).is_none() {
        return Vec::new();
    }
    let example = |exchange: &Name, binding: &Binding| {
        let witness = witness::simplest(router.kind(exchange), binding)?;
        Some(Received {
            shovel: position,
            exchange: exchange.clone(),
            key: witness.key,
            headers: witness.headers,
        })
    };
    let mut examples = Vec::new();
    match &shovel.intake {
        Intake::Queue(queue) => {
            // The default exchange binds each queue with its name.
            examples.extend(example(&Name::default(), &private_binding(queue)));
            for (exchange, binding) in LinkContext::bindings_to(router, queue) {
                examples.extend(example(exchange, binding));
            }
        }
        Intake::Exchange { name, binding_key } => {
            examples.extend(example(name, &private_binding(binding_key)));
        }
        Intake::Address(_) => {}
    }
    examples
}

/// The copies that shovels receive after one shovel has published a message.
fn passed_on(context: &LinkContext<'_, '_>, received: &Received) -> Vec<Received> {
    let shovels = context.links.shovels();
    let shovel = &shovels[received.shovel];
    // A shovel that deletes itself ends the loop.
    if shovel.declared.is_temporary {
        return Vec::new();
    }
    let Some((vhost, router)) = context.router_at(shovel.destination_site) else {
        return Vec::new();
    };
    let Some(sent) = shovel.republish(&received.exchange, &received.key, &received.headers) else {
        return Vec::new();
    };
    let route = router.route(&Message {
        exchange: &sent.exchange,
        routing_key: &sent.routing_key,
        headers: &sent.headers,
    });
    let mut copies = Vec::new();
    for (position, next) in shovels.iter().enumerate() {
        let is_in_this_vhost =
            next.source_site.is_here() && next.source_site.vhost() == Some(vhost);
        // A file may lack the queue that this shovel declares, and then the route misses it.
        let to_declared_queue = || shovel.outlet.declares_queue_for(&next.intake);
        if is_in_this_vhost && (takes(next, &route, &sent.routing_key) || to_declared_queue()) {
            copies.push(Received {
                shovel: position,
                exchange: sent.exchange.clone(),
                key: sent.routing_key.clone(),
                headers: sent.headers.clone(),
            });
        }
    }
    copies
}

/// Whether a shovel certainly gets a message that takes this route in its source's vhost.
fn takes(shovel: &ResolvedShovel<'_>, route: &Route<'_>, key: &Name) -> bool {
    match &shovel.intake {
        Intake::Queue(queue) => route.queues.contains(&queue),
        Intake::Exchange { name, binding_key } => route.hops.iter().any(|hop| {
            hop.certain
                && hop.exchange == name
                && hop.kind.is_some_and(ExchangeType::is_standard)
                && Keys::of(hop.kind, &private_binding(binding_key)).contains(key)
        }),
        Intake::Address(_) => false,
    }
}

fn describe(context: &LinkContext<'_, '_>, cycle: &[Received]) -> Option<Finding> {
    let shovels = context.links.shovels();
    let first = cycle.first()?;
    let titles: Vec<String> = cycle
        .iter()
        .chain([first])
        .map(|received| context.shovel_title(&shovels[received.shovel]))
        .collect();
    let message = format!(
        "a message with key {} moves in a loop, {}, and shovels have no limit on hops",
        first.key,
        titles.join(" -> ")
    );
    let shovel = &shovels[first.shovel];
    let mut finding =
        context.shovel_finding(shovel, Rule::ShovelLoop, Severity::Warning, message, ADVICE)?;
    finding.witness_key = Some(first.key.clone());
    if !first.headers.is_empty() {
        finding.witness_headers = Some(first.headers.clone());
    }
    let vhosts = cycle
        .iter()
        .flat_map(|received| vhosts_of(&shovels[received.shovel]));
    Some(with_other_vhosts(finding, vhosts))
}
