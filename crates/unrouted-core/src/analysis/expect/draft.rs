//! Writes a first contract file from what a topology does today.
//!
//! A *contract* says which queues must get a set of keys, and is one `[[route]]` in the file. A
//! queue is *temporary* if it is exclusive or the broker chose its name. Any other queue is
//! *lasting*.

use std::collections::{BTreeMap, BTreeSet};

use crate::analysis::across_links::{Arrival, InVhost, Region};
use crate::analysis::audit::witness;
use crate::analysis::explain::Explainer;
use crate::model::exclusions::{Exclusions, PassedOver};
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Binding, Destination, ExchangeType};
use crate::model::value::Table;
use crate::routing::keyset::{Goal, KeySearch, Keys, Network, Query};
use crate::routing::route::headers::tables_alike;
use crate::routing::route::{Message, Router};

const FILE_START: &str = "\
# Route contracts for `unrouted check --expect`.
# Keep those that matter, and add `never` and `only` where a queue must not get the keys.
format = 1
";

/// Drafts one contract for each key that an exchange binds. The contract promises the keys to the
/// lasting queues that are proved to get all of them. Where links take the keys into another vhost,
/// the queues there get a contract of their own.
///
/// Returns the text of the file, and how many contracts it has.
pub fn draft_contracts(snapshot: &Snapshot) -> (String, usize) {
    let (text, contracts, _notes) = draft_contracts_excluding(snapshot, &Exclusions::default());
    (text, contracts)
}

/// As [`draft_contracts`], without these queues and exchanges. It also returns the notes that say
/// what was passed over.
pub fn draft_contracts_excluding(
    snapshot: &Snapshot,
    exclusions: &Exclusions,
) -> (String, usize, Vec<String>) {
    let mut passed_over = PassedOver::default();
    let explainer = Explainer::new(snapshot);
    let has_links = explainer.has_links();
    let mut routes = Vec::new();
    for (name, vhost) in &snapshot.vhosts {
        let router = Router::of(snapshot, name, vhost);
        for (exchange, bindings) in &vhost.bindings {
            let is_federation_object =
                vhost.is_federation_object(&Destination::exchange(exchange.clone()));
            if router.is_internal(exchange)
                || is_federation_object
                || passed_over.takes(exclusions, Destination::exchange(exchange.clone()))
            {
                continue;
            }
            for binding in bindings {
                passed_over.takes(exclusions, binding.destination.clone());
            }
            let entry = InVhost::new(name, exchange);
            let region = has_links.then(|| Region::new(&explainer, entry.clone()));
            for messages in bound_messages(router.kind(exchange), bindings) {
                // The queues behind links come first. Those that bindings alone reach are then
                // added to the exchange's own vhost.
                let mut by_vhost = match &region {
                    Some(region) => queues_that_get_all_by_links(region, &messages),
                    None => BTreeMap::new(),
                };
                let local_queues = by_vhost.entry(name.clone()).or_default();
                local_queues.extend(queues_that_get_all(&router, exchange, &messages));
                for (queue_vhost, queues) in &mut by_vhost {
                    queues.retain(|queue| !exclusions.covers(&Destination::queue(queue.clone())));
                    routes.extend(route_as_toml(&entry, &messages, queue_vhost, queues));
                }
            }
        }
    }
    let text = format!("{FILE_START}{}", routes.concat());
    (text, routes.len(), passed_over.notes())
}

/// The messages that one contract is about.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ContractMessages {
    keys: Keys,
    headers: Table,
}

/// The messages that these bindings match. A headers binding can give several sets of headers.
fn bound_messages(kind: Option<ExchangeType>, bindings: &[Binding]) -> BTreeSet<ContractMessages> {
    let mut messages = BTreeSet::new();
    for binding in bindings {
        let mut examples = witness::candidates(kind, binding);
        // Only an example's headers are used, and those differ only for a headers binding.
        if kind != Some(ExchangeType::Headers) {
            examples.truncate(1);
        }
        for example in examples {
            messages.insert(ContractMessages {
                keys: Keys::of(kind, binding),
                headers: example.headers,
            });
        }
    }
    messages
}

/// The lasting queues that are proved to get all the messages.
fn queues_that_get_all(
    router: &Router<'_>,
    exchange: &Name,
    messages: &ContractMessages,
) -> Vec<Name> {
    let ContractMessages { keys, headers } = messages;
    // A queue that gets every key also gets any one example key. So only the queues that the
    // example reaches need a proof.
    let Some(example_key) = Query::new(keys.clone(), headers).any_key().found() else {
        return Vec::new();
    };
    let reached = router.queues_reached(&Message {
        exchange,
        routing_key: &example_key,
        headers,
    });

    let mut queues = Vec::new();
    for queue in reached {
        let is_federation_object = router
            .vhost
            .is_federation_object(&Destination::queue(queue.clone()));
        if is_federation_object || router.vhost.is_temporary_queue(queue) {
            continue;
        }
        let mut query = Query::new(keys.clone(), headers);
        // The slice is the part of the vhost that decides whether a key gets to the queue.
        let slice = query.slice(Network::declared(router), exchange, Goal::Queue(queue));
        if query.missing(&slice) == KeySearch::Nothing {
            queues.push(queue.clone());
        }
    }
    queues
}

/// For each vhost, the lasting queues behind links that are proved to get all the messages.
fn queues_that_get_all_by_links(
    region: &Region<'_, '_>,
    messages: &ContractMessages,
) -> BTreeMap<Name, BTreeSet<Name>> {
    let ContractMessages { keys, headers } = messages;
    let mut by_vhost = BTreeMap::<Name, BTreeSet<Name>>::new();
    if region.queues_behind_links.is_empty() {
        return by_vhost;
    }
    let Some(example_key) = Query::new(keys.clone(), headers).any_key().found() else {
        return by_vhost;
    };
    for stay in region.follow(&example_key, headers).stays {
        let vhost = stay.prepared.name;
        // A stay is one copy in one queue. Without `via` it is in a first queue, which
        // `queues_that_get_all` covers.
        if stay.via.is_none() || stay.prepared.topology().is_temporary_queue(&stay.queue) {
            continue;
        }
        let is_wanted = |in_vhost: &Name, name: &Name| in_vhost == vhost && *name == stay.queue;
        // The queue gets every key if there is no key that fails to arrive.
        if region.find_key(keys, headers, &is_wanted, &Arrival::No) == KeySearch::Nothing {
            by_vhost
                .entry(vhost.clone())
                .or_default()
                .insert(stay.queue);
        }
    }
    by_vhost
}

/// One `[[route]]`. `None` if there is no queue to promise, or if TOML cannot express the route.
fn route_as_toml(
    exchange: &InVhost,
    messages: &ContractMessages,
    queue_vhost: &Name,
    queues: &BTreeSet<Name>,
) -> Option<String> {
    let reaches: Vec<toml::Value> = queues.iter().filter_map(name_as_toml).collect();
    if reaches.is_empty() {
        return None;
    }
    let keys_field = match messages.keys {
        Keys::Literal(_) => "key",
        Keys::Pattern(_) => "keys",
    };

    let mut text = String::from("\n[[route]]\n");
    text += &format!("vhost = {}\n", name_as_toml(&exchange.vhost)?);
    text += &format!("exchange = {}\n", name_as_toml(&exchange.name)?);
    text += &format!("{keys_field} = {}\n", name_as_toml(messages.keys.text())?);
    if !messages.headers.is_empty() {
        text += &format!("headers = {}\n", headers_as_toml(&messages.headers)?);
    }
    if *queue_vhost != exchange.vhost {
        text += &format!("queue_vhost = {}\n", name_as_toml(queue_vhost)?);
    }
    text += &format!("reaches = {}\n", toml::Value::from(reaches));
    Some(text)
}

/// `None` if the name is not UTF-8.
fn name_as_toml(name: &Name) -> Option<toml::Value> {
    Some(str::from_utf8(name).ok()?.into())
}

/// `None` if the headers would be different, or refused, when the file is read back.
fn headers_as_toml(headers: &Table) -> Option<toml::Value> {
    let json = headers.to_json();
    let fields = json.as_object()?;
    let adds_keys = fields.contains_key("CC") || fields.contains_key("BCC");
    if !tables_alike(&Table::from_json(fields), headers) || adds_keys {
        return None;
    }
    serde_json::from_value(json).ok()
}
