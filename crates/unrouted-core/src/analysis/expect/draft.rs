//! Writes a first contract file from what a topology does today.
//!
//! A *contract* says which queues must get a set of keys, and is one `[[route]]` in the file. A
//! queue is *temporary* if it is exclusive or the broker chose its name. Any other queue is
//! *lasting*.

use std::collections::BTreeSet;

use crate::analysis::audit::witness;
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Binding, ExchangeType};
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
/// lasting queues that are proved to get all of them.
///
/// Returns the text of the file, and how many contracts it has.
pub fn draft_contracts(snapshot: &Snapshot) -> (String, usize) {
    let mut routes = Vec::new();
    for (name, vhost) in &snapshot.vhosts {
        let router = Router::of(snapshot, name, vhost);
        for (exchange, bindings) in &vhost.bindings {
            if router.is_internal(exchange) {
                continue;
            }
            for messages in bound_messages(router.kind(exchange), bindings) {
                let queues = queues_that_get_all(&router, exchange, &messages);
                if let Some(route) = route_as_toml(name, exchange, &messages, &queues) {
                    routes.push(route);
                }
            }
        }
    }
    (format!("{FILE_START}{}", routes.concat()), routes.len())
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

/// The lasting queues that are proved to get every one of the messages.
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
    let route = router.route(&Message {
        exchange,
        routing_key: &example_key,
        headers,
    });

    let mut queues = Vec::new();
    for &queue in &route.queues {
        if router.vhost.is_temporary_queue(queue) {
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

/// One `[[route]]`. `None` if there is no queue to promise, or if TOML cannot express the route.
fn route_as_toml(
    vhost: &Name,
    exchange: &Name,
    messages: &ContractMessages,
    queues: &[Name],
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
    text += &format!("vhost = {}\n", name_as_toml(vhost)?);
    text += &format!("exchange = {}\n", name_as_toml(exchange)?);
    text += &format!("{keys_field} = {}\n", name_as_toml(messages.keys.text())?);
    if !messages.headers.is_empty() {
        text += &format!("headers = {}\n", headers_as_toml(&messages.headers)?);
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
    if !tables_alike(&Table::from_json(fields), headers) || fields.contains_key("CC") {
        return None;
    }
    serde_json::from_value(json).ok()
}
