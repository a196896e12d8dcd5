//! The lines that `watch` writes, and that the history keeps.

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Map, Value, json};
use unrouted_core::diff::{Difference, changed_objects};
use unrouted_core::phrase::{count, list};
use unrouted_core::{Gap, Snapshot};

use super::{Examined, Status};
use crate::clock;

/// How many changed objects one event spells out.
const MOST_CHANGES: usize = 50;

#[derive(Serialize)]
pub(crate) struct Event {
    time: String,
    event: &'static str,
    pub(crate) message: String,
    #[serde(flatten)]
    fields: Map<String, Value>,
}

impl Event {
    pub(crate) fn new(event: &'static str, message: impl Into<String>) -> Self {
        Self {
            time: clock::written(clock::now()),
            event,
            message: message.into(),
            fields: Map::new(),
        }
    }

    /// Adds the fields of a JSON object.
    pub(super) fn with(mut self, fields: Value) -> Self {
        if let Value::Object(fields) = fields {
            self.fields
                .extend(fields.into_iter().filter(|(name, _)| name != "message"));
        }
        self
    }
}

/// The broker going and coming, and what can no longer be read of it.
pub(super) fn about_reach(was: &Status, now: &Result<Arc<Examined>, String>) -> Vec<Event> {
    let examined = match (now, &was.failure) {
        (Err(cause), None) => return vec![Event::new("broker-away", cause)],
        (Err(_), Some(_)) => return Vec::new(),
        (Ok(examined), _) => examined,
    };
    let known: &[Gap] = was
        .examined
        .as_ref()
        .map_or(&[], |before| &before.report.gaps);
    let back = was
        .failure
        .as_ref()
        .map(|_| Event::new("broker-back", "the broker answers again"));
    let gaps = examined
        .report
        .gaps
        .iter()
        .filter(|gap| !known.contains(gap));
    let whole = (examined.report.complete && !known.is_empty())
        .then(|| Event::new("check-complete", "everything is examined again"));
    back.into_iter()
        .chain(gaps.map(|gap| Event::new("not-examined", &gap.message).with(json!(gap))))
        .chain(whole)
        .collect()
}

/// One event for each vhost in which objects changed, unless it is another cluster altogether.
pub(super) fn about_topology(before: &Snapshot, after: &Snapshot) -> Vec<Event> {
    if let (Some(earlier), Some(later)) = (&before.cluster, &after.cluster)
        && !after.may_be_cluster(earlier)
    {
        let message = format!(
            "the address now leads to cluster {later}, and led to {earlier} before. The findings of {earlier} stay open. \
             If it was only renamed, restart the watcher"
        );
        return vec![Event::new("note", message)];
    }
    let changes = changed_objects(before, after);
    let event = |changes: &[unrouted_core::diff::ObjectChange]| {
        let words = changes.iter().map(|change| match change.change {
            Difference::Added => format!("{} was added", change.subject()),
            Difference::Removed => format!("{} was removed", change.subject()),
            _ => format!("{} was changed", change.subject()),
        });
        let fields = json!({"vhost": changes[0].vhost, "count": changes.len(), "changes": changes[..changes.len().min(MOST_CHANGES)]});
        Event::new(
            "topology-changed",
            format!("{}: {}", count(changes.len(), "change"), list(words)),
        )
        .with(fields)
    };
    changes
        .chunk_by(|left, right| left.vhost == right.vhost)
        .map(event)
        .collect()
}
