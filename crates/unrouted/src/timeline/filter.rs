//! Chooses the entries of a history that are about one queue or one exchange, by their fields.

use serde_json::Value;
use unrouted_core::diff::ObjectChange;

use crate::watch::{EventKind, describe_change};

#[derive(clap::Args)]
pub(crate) struct Filter {
    /// Show only what names this queue: its changes, its bindings, its findings and its losses
    #[arg(long, value_name = "NAME")]
    queue: Option<String>,
    /// Show only what names this exchange: its changes, its bindings, its findings and its drops
    #[arg(long, value_name = "NAME")]
    exchange: Option<String>,
}

impl Filter {
    pub(crate) fn of_queue(name: String) -> Self {
        Self {
            queue: Some(name),
            exchange: None,
        }
    }

    pub(crate) fn is_given(&self) -> bool {
        self.queue.is_some() || self.exchange.is_some()
    }

    /// Whether an event is shown. A list of changes is cut to those that are chosen.
    pub(crate) fn narrow(&self, event: &mut Value) -> bool {
        if !self.is_given() {
            return true;
        }
        match kind_of(event) {
            // Any object may have changed in such a span.
            Some(EventKind::ChangesMissed | EventKind::ChangesFollowed) => true,
            Some(EventKind::TopologyChanged) => self.narrow_list(event),
            _ => self.chooses(event),
        }
    }

    fn narrow_list(&self, event: &mut Value) -> bool {
        let unlisted = count_unlisted(event);
        let Some(changes) = event["changes"].as_array_mut() else {
            return false;
        };
        changes.retain(|change| self.chooses(change));
        let listed = changes.iter().filter_map(ObjectChange::from_json);
        let clauses: Vec<String> = listed.map(|change| describe_change(&change)).collect();
        event["count"] = (clauses.len() + unlisted).into();
        if !clauses.is_empty() {
            event["message"] = clauses.join(", and ").into();
        }
        !clauses.is_empty() || (unlisted > 0 && event["lists_every_removal"] != true)
    }

    /// For an event, a listed change or a row of losses.
    pub(crate) fn chooses(&self, entry: &Value) -> bool {
        self.queue
            .as_deref()
            .is_none_or(|queue| names_queue(entry, queue))
            && self
                .exchange
                .as_deref()
                .is_none_or(|exchange| names_exchange(entry, exchange))
    }

    /// A drop whose exchange is not known may be that of the chosen one. No drop has a queue.
    pub(crate) fn chooses_drops(&self, sum: &Value) -> bool {
        self.queue.is_none() && (sum["exchange"].is_null() || self.chooses(sum))
    }
}

pub(crate) fn kind_of(event: &Value) -> Option<EventKind> {
    EventKind::from_id(event["event"].as_str()?)
}

/// How many changes a `topology-changed` event counts, but does not list.
pub(super) fn count_unlisted(event: &Value) -> usize {
    let listed = event["changes"].as_array().map_or(0, Vec::len);
    (event["count"].as_u64().unwrap_or_default() as usize).saturating_sub(listed)
}

fn names_queue(entry: &Value, queue: &str) -> bool {
    let is_key_of_default_exchange = entry["exchange"] == "" && entry["routing_key"] == queue;
    entry["queue"] == queue
        || (entry["object"] == "queue" && entry["name"] == queue)
        || is_key_of_default_exchange
        || bindings_of(entry).any(|binding| {
            binding["destination"] == queue && binding["destination_type"] != "exchange"
        })
}

fn names_exchange(entry: &Value, exchange: &str) -> bool {
    // A listed binding has the name of its source.
    let has_name_of_exchange = entry["object"] == "exchange" || entry["object"] == "binding";
    entry["exchange"] == exchange
        || (has_name_of_exchange && entry["name"] == exchange)
        || bindings_of(entry).any(|binding| {
            binding["destination"] == exchange && binding["destination_type"] == "exchange"
        })
}

/// The places in which an entry can have the fields of a binding.
fn bindings_of(entry: &Value) -> impl Iterator<Item = &Value> {
    let of_repair = entry["bindings"].as_array().into_iter().flatten();
    [entry, &entry["binding"]].into_iter().chain(of_repair)
}
