//! A first contract file, from what a topology does today.

use std::collections::BTreeSet;
use std::fmt::Write;

use crate::analysis::audit::witness;
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::ExchangeType;
use crate::model::value::Table;
use crate::routing::keyset::{Answer, Goal, Keys, Network, Query};
use crate::routing::route::{Message, Router};

/// One contract for each key that an exchange binds, with the lasting queues that are proved to get all of it.
/// Returns the text of the file and how many contracts it has.
pub fn draft_contracts(snapshot: &Snapshot) -> (String, usize) {
    let mut text = "# Route contracts for `unrouted check --expect`. Keep those that matter, and add `never` and `only`.\nformat = 1\n".to_owned();
    let mut contracts = 0;
    for (name, vhost) in &snapshot.vhosts {
        let router = Router::of(snapshot, name, vhost);
        for (exchange, bindings) in vhost
            .bindings
            .iter()
            .filter(|(exchange, _)| !router.is_internal(exchange))
        {
            let kind = router.kind(exchange);
            let mut subjects = BTreeSet::new();
            for binding in bindings {
                let examples = witness::candidates(kind, binding).into_iter();
                let examples = examples.take(if kind == Some(ExchangeType::Headers) {
                    usize::MAX
                } else {
                    1
                });
                subjects.extend(examples.map(|example| (Keys::of(kind, binding), example.headers)));
            }
            for (keys, headers) in subjects {
                if let Some(entry) = entry(&router, name, exchange, &keys, &headers) {
                    let _ = write!(text, "\n[[route]]\n{entry}");
                    contracts += 1;
                }
            }
        }
    }
    (text, contracts)
}

/// `None` if nothing can be promised, or TOML cannot spell it.
fn entry(
    router: &Router<'_>,
    vhost: &Name,
    exchange: &Name,
    keys: &Keys,
    headers: &Table,
) -> Option<String> {
    let example = Query::new(keys.clone(), headers)
        .find(|_| crate::routing::keyset::Verdict::Witness)
        .found()?;
    let gets_all = |queue: &&&Name| {
        let mut query = Query::new(keys.clone(), headers);
        let slice = query.slice(Network::declared(router), exchange, Goal::Queue(queue));
        !router.vhost.is_fleeting(queue) && query.missing(&slice) == Answer::Nothing
    };
    let route = router.route(&Message {
        exchange,
        routing_key: &example,
        headers,
    });
    let quoted = |name: &Name| Some(toml::Value::from(str::from_utf8(name).ok()?));
    let reaches: Vec<_> = route
        .queues
        .iter()
        .filter(gets_all)
        .filter_map(|queue| quoted(queue))
        .collect();
    reaches.first()?;
    let field = if matches!(keys, Keys::Literal(_)) {
        "key"
    } else {
        "keys"
    };
    let mut entry = format!(
        "vhost = {}\nexchange = {}\n{field} = {}\n",
        quoted(vhost)?,
        quoted(exchange)?,
        quoted(keys.text())?
    );
    if !headers.is_empty() {
        let json = headers.to_json();
        let is_spelt = json.as_object().is_some_and(|fields| {
            crate::routing::route::headers::tables_alike(&Table::from_json(fields), headers)
                && !fields.contains_key("CC")
        });
        let table: toml::Value = serde_json::from_value(json).ok().filter(|_| is_spelt)?;
        let _ = writeln!(entry, "headers = {table}");
    }
    Some(entry + &format!("reaches = {}\n", toml::Value::from(reaches)))
}
