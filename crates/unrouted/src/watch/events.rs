//! The events that `watch` prints and the history keeps.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use unrouted_core::diff::{Difference, ObjectChange, changed_objects};
use unrouted_core::phrase::{agree, count};
use unrouted_core::{Gap, Snapshot};

use super::status::{CheckedSnapshot, WatchStatus};
use crate::clock;

/// Besides all removals, one event names so many changes in its message, and lists so many in its
/// `changes` field.
const MAX_NAMED_CHANGES: usize = 5;
const MAX_LISTED_CHANGES: usize = 50;

/// What an event is about. Its id is the `event` field of the JSON, and never changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum EventKind {
    FindingAppeared,
    FindingCleared,
    NodeJoined,
    NodeLeft,
    NodeBack,
    NodeRestarted,
    NodeChangedVersion,
    BrokerAway,
    BrokerBack,
    /// A check has a new gap.
    NotExamined,
    /// The last gap has closed.
    CheckComplete,
    /// Two checks differ.
    TopologyChanged,
    /// The broker told of one change.
    ObjectChanged,
    ChangesMissed,
    ChangesFollowed,
    DroppedKey,
    RepairDone,
    RepairFailed,
    /// A dead binding is not repaired now.
    RepairLeft,
    Note,
}

impl EventKind {
    /// `None` for an id that this release does not know.
    pub(crate) fn from_id(id: &str) -> Option<Self> {
        serde_json::from_value(json!(id)).ok()
    }
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Event {
    time: String,
    #[serde(rename = "event")]
    pub(super) kind: EventKind,
    pub(super) message: String,
    #[serde(flatten)]
    pub(super) fields: Map<String, Value>,
}

impl Event {
    /// `time` is in seconds since 1970.
    pub(crate) fn new(time: i64, kind: EventKind, message: impl Into<String>) -> Self {
        Self {
            time: clock::to_rfc3339(time),
            kind,
            message: message.into(),
            fields: Map::new(),
        }
    }

    /// The event as a watcher of several connections prints it. A client's connection to the
    /// broker moves to another field.
    pub(crate) fn of_connection(&self, name: &str) -> Self {
        let mut event = self.clone();
        if let Some(of_client) = event.fields.insert("connection".into(), name.into()) {
            event.fields.insert("client_connection".into(), of_client);
        }
        event
    }

    /// Adds the fields of a JSON object. The event keeps its own `message`.
    pub(crate) fn with_fields(mut self, object: Value) -> Self {
        if let Value::Object(mut fields) = object {
            fields.remove("message");
            self.fields.extend(fields);
        }
        self
    }
}

/// Events for a broker that stops or starts answering, and for gaps that open or close.
pub(super) fn about_reachability(
    now: i64,
    before: &WatchStatus,
    check: &Result<Arc<CheckedSnapshot>, String>,
) -> Vec<Event> {
    let was_away = before.failure.is_some();
    let report = match check {
        Ok(checked) => &checked.report,
        // Only the first of several failures in a row is an event.
        Err(_) if was_away => return Vec::new(),
        Err(cause) => return vec![Event::new(now, EventKind::BrokerAway, cause)],
    };
    let mut events = Vec::new();
    if was_away {
        let message = "the broker answers again";
        events.push(Event::new(now, EventKind::BrokerBack, message));
    }
    let known_gaps: &[Gap] = match &before.checked {
        Some(previous) => &previous.report.gaps,
        None => &[],
    };
    for gap in &report.gaps {
        if !known_gaps.contains(gap) {
            let event = Event::new(now, EventKind::NotExamined, &gap.message);
            events.push(event.with_fields(json!(gap)));
        }
    }
    if report.complete && !known_gaps.is_empty() {
        let message = "everything can be checked again";
        events.push(Event::new(now, EventKind::CheckComplete, message));
    }
    events
}

/// Events for each vhost in which objects changed, or a note if it is now another cluster.
pub(super) fn about_topology(now: i64, before: &Snapshot, after: &Snapshot) -> Vec<Event> {
    if let (Some(old_cluster), Some(new_cluster)) = (&before.cluster, &after.cluster)
        && !after.may_be_cluster(old_cluster)
    {
        let message = format!(
            "the address now leads to cluster {new_cluster}, and no longer to {old_cluster}. The \
             findings of {old_cluster} stay open, because that cluster is no longer checked. \
             Check where the address or port-forward leads. If the cluster was only renamed, \
             restart the watcher"
        );
        return vec![Event::new(now, EventKind::Note, message)];
    }
    let all = changed_objects(before, after);
    let mut events = Vec::new();
    for changes in all.chunk_by(|left, right| left.vhost == right.vhost) {
        let (temporary, lasting): (Vec<_>, Vec<_>) = changes.iter().partition(|change| {
            is_of_temporary_queue(change, before) || is_of_temporary_queue(change, after)
        });
        if !lasting.is_empty() {
            events.push(topology_changed(now, &lasting));
        }
        // These have their own event, so that the history can let their churn go first.
        if !temporary.is_empty() {
            events.push(topology_changed(now, &temporary).with_fields(json!({"temporary": true})));
        }
    }
    events
}

fn is_of_temporary_queue(change: &ObjectChange, snapshot: &Snapshot) -> bool {
    let Some(target) = change.target() else {
        return false;
    };
    let vhost = snapshot.vhosts.get(&change.vhost);
    target.is_queue() && vhost.is_some_and(|vhost| vhost.is_temporary_queue(&target.name))
}

/// `changes` are those of one vhost, and there is at least one. Every removal is named.
fn topology_changed(now: i64, changes: &[&ObjectChange]) -> Event {
    let mut named = Vec::new();
    let mut listed = Vec::new();
    let mut others = 0;
    for change in changes {
        let is_removal = change.change == Difference::Removed;
        others += usize::from(!is_removal);
        if is_removal || others <= MAX_NAMED_CHANGES {
            named.push(describe_change(change));
        }
        if is_removal || others <= MAX_LISTED_CHANGES {
            listed.push(change);
        }
    }
    let unnamed = changes.len() - named.len();
    if unnamed > 0 {
        let objects = count(unnamed, "other object");
        named.push(format!(
            "{objects} {} added or changed",
            agree(unnamed, "was", "were")
        ));
    }
    let last = named.pop().unwrap_or_default();
    let mut message = format!("{}: ", count(changes.len(), "change"));
    if !named.is_empty() {
        message += &format!("{} and ", named.join(", "));
    }
    let mut fields = json!({"vhost": changes[0].vhost, "count": changes.len(), "changes": listed});
    if listed.len() < changes.len() {
        // An event of an earlier release may have left removals out.
        fields["lists_every_removal"] = json!(true);
    }
    Event::new(now, EventKind::TopologyChanged, message + &last).with_fields(fields)
}

pub(crate) fn describe_change(change: &ObjectChange) -> String {
    let verb = match change.change {
        Difference::Added => "added",
        Difference::Removed => "removed",
        _ => "changed",
    };
    format!("{} was {verb}", change.subject())
}
