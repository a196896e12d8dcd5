//! Merges a history's events, its changes, and the spans in which changes are missing.

pub(crate) mod cache;
pub(crate) mod filter;

use std::collections::HashSet;

use anyhow::Result;
use serde_json::{Value, json};
use unrouted_broker::history::Forgotten;
use unrouted_core::Name;
use unrouted_core::changes::{Change, Followed, Interruption, Missed, Subject, made_by_repairs};
use unrouted_core::diff::ObjectChange;
use unrouted_core::phrase::{agree, count};

use crate::clock::{self, ms_to_rfc3339};
use crate::watch::past::{KnownChanges, Past, Unexplained, describe_forgotten};
use crate::watch::{Event, EventKind, follower};
use filter::kind_of;

/// Changes from so long before the period can belong to a repair or a check within it.
const LOOK_BACK_MS: i64 = 600_000;

#[derive(Clone)]
pub(crate) struct Entry {
    time_ms: i64,
    /// As `watch` prints it.
    pub(crate) event: Value,
    /// Of the objects that a `topology-changed` event lists, those whose change the broker told of.
    told: HashSet<Subject>,
}

impl Entry {
    fn new(time_ms: i64, event: Value) -> Self {
        let told = HashSet::new();
        Self {
            time_ms,
            event,
            told,
        }
    }

    /// The differences between two checks that this entry lists, and that have no entry of their
    /// own because the broker did not tell of them.
    pub(crate) fn untold_changes(&self) -> impl Iterator<Item = ObjectChange> {
        let listed = self.event["changes"].as_array().into_iter().flatten();
        listed
            .filter_map(ObjectChange::from_json)
            .filter(|noticed| {
                let change = noticed.as_change(0);
                !change.is_some_and(|change| self.told.contains(&change.subject()))
            })
    }

    /// A clause about the differences that a `topology-changed` event counts, but does not list.
    pub(crate) fn unlisted_changes(&self) -> Option<String> {
        let unlisted = filter::count_unlisted(&self.event);
        if unlisted == 0 {
            return None;
        }
        let what = if self.event["lists_every_removal"] == true {
            "added or changed since the last check"
        } else {
            "added, changed or removed. The release that recorded this did not list them"
        };
        let were = agree(unlisted, "was", "were");
        Some(format!("{} {were} {what}", count(unlisted, "other object")))
    }
}

/// Everything from `since` onwards, oldest first. `since` is in seconds since 1970.
pub(crate) fn read(past: &mut Past, since: i64, vhost: Option<&Name>) -> Result<Vec<Entry>> {
    let since_ms = since.saturating_mul(1000);
    let is_wanted = |other: &Name| vhost.is_none_or(|vhost| vhost == other);
    let history = past.history();
    let changes = history.changes(since_ms.saturating_sub(LOOK_BACK_MS), i64::MAX)?;
    let mut entries = Vec::new();
    // The history gives the newest first.
    for event in history.events(since, vhost, u32::MAX)?.into_iter().rev() {
        let time_ms = clock::end_of_second(&event["time"]).unwrap_or(since_ms);
        entries.push(Entry::new(time_ms, event));
    }
    let unexplained = compare_checks_with_changes(past, &mut entries, &changes)?;
    entries.extend(unexplained);

    let mut add = |time_ms, event| entries.push(Entry::new(time_ms, event));
    for (change, is_of_repair) in changes.iter().zip(made_by_repairs(&changes)) {
        if change.time_ms >= since_ms && is_wanted(&change.vhost) && !change.is_of_own_object() {
            add(change.time_ms, of_change(change, is_of_repair));
        }
    }
    let history = past.history();
    let missed = history.missed(since_ms, i64::MAX)?;
    for span in &missed {
        if span.why != Interruption::NotYetFollowed || span.until_ms.is_none() {
            add(span.from_ms, of_missed(span));
        }
    }
    for pair in history.followed(i64::MIN, i64::MAX)?.windows(2) {
        if pair[1].from_ms >= since_ms && is_between_runs(&pair[0], &pair[1], &missed) {
            add(pair[0].until_ms, of_break(&pair[0], &pair[1]));
        }
    }
    for span in history.forgotten(since_ms, i64::MAX)? {
        if span
            .place
            .as_ref()
            .is_none_or(|(vhost, _)| is_wanted(vhost))
        {
            add(span.from_ms, of_forgotten(&span));
        }
    }
    entries.sort_by_key(|entry| entry.time_ms);
    Ok(entries)
}

/// Marks the differences between checks that the changes explain. Returns a span with missed events
/// for each check that found another one, although every event seemed to arrive.
fn compare_checks_with_changes(
    past: &mut Past,
    entries: &mut [Entry],
    changes: &[Change],
) -> Result<Vec<Entry>> {
    let mut known = KnownChanges::new(past.all_checks()?);
    let mut changes = changes.iter().peekable();
    // A check can give several events about one vhost.
    let mut compared = HashSet::new();
    let mut spans = Vec::new();
    for entry in entries {
        if kind_of(&entry.event) != Some(EventKind::TopologyChanged) {
            continue;
        }
        let time_ms = entry.time_ms;
        while let Some(change) = changes.next_if(|change| change.time_ms <= time_ms) {
            known.add(change);
        }
        let listed = entry.event["changes"].as_array().into_iter().flatten();
        let listed = listed.filter_map(ObjectChange::from_json);
        for noticed in listed.filter_map(|listed| listed.as_change(time_ms)) {
            if noticed.is_of_own_object() || known.explains(&noticed) {
                entry.told.insert(noticed.subject());
            } else if compared.insert((time_ms, noticed.vhost.clone()))
                && let Some(span) = past.unexplained(time_ms, &noticed.vhost)?
            {
                let event = of_unexplained(&span, &noticed.vhost);
                spans.push(Entry::new(span.from_ms, event));
            }
        }
    }
    Ok(spans)
}

fn of_unexplained(span: &Unexplained, vhost: &Name) -> Value {
    let message = format!(
        "changes in vhost {vhost} were missed between {} and {}: {}",
        ms_to_rfc3339(span.from_ms),
        ms_to_rfc3339(span.until_ms),
        span.why
    );
    let fields = json!({
        "from_ms": span.from_ms,
        "until_ms": span.until_ms,
        "why": "unexplained",
        "vhost": vhost,
    });
    changes_missed(span.from_ms, message, fields)
}

fn of_change(change: &Change, is_of_repair: bool) -> Value {
    let mut event = json!(follower::events::of_change(change));
    if is_of_repair {
        let message = event["message"].as_str().unwrap_or_default();
        event["message"] = format!("{message}, as a step of a repair").into();
        event["repair"] = true.into();
    }
    event
}

fn changes_missed(from_ms: i64, message: String, fields: Value) -> Value {
    json!(Event::new(from_ms / 1000, EventKind::ChangesMissed, message).with_fields(fields))
}

fn of_missed(span: &Missed) -> Value {
    let from = ms_to_rfc3339(span.from_ms);
    let time = match span.until_ms {
        Some(until_ms) => format!("from {from} to {}", ms_to_rfc3339(until_ms)),
        None => format!("since {from}"),
    };
    let node = span.node.bare();
    let mut message = format!(
        "changes on node {node} may have been missed {time}: {}",
        span.why
    );
    if span.dropped > 0 {
        let dropped = count(span.dropped as usize, "event");
        message += &format!(". The watcher dropped at least {dropped}");
    }
    changes_missed(span.from_ms, message, json!(span))
}

/// Whether one watcher ended and another began between two followed spans. Any other break has
/// missed spans that say why.
fn is_between_runs(earlier: &Followed, later: &Followed, missed: &[Missed]) -> bool {
    let mut reasons = Vec::new();
    for span in missed {
        let ends_after = span
            .until_ms
            .is_none_or(|until_ms| until_ms > earlier.until_ms);
        if span.from_ms <= later.from_ms && ends_after {
            reasons.push(span.why);
        }
    }
    reasons.is_empty() || reasons.contains(&Interruption::NotYetFollowed)
}

fn of_break(earlier: &Followed, later: &Followed) -> Value {
    let message = format!(
        "changes may have been missed from {} to {}: no watcher was following the broker's events",
        ms_to_rfc3339(earlier.until_ms),
        ms_to_rfc3339(later.from_ms)
    );
    let why = Interruption::NotYetFollowed;
    let fields = json!({"from_ms": earlier.until_ms, "until_ms": later.from_ms, "why": why});
    changes_missed(earlier.until_ms, message, fields)
}

fn of_forgotten(span: &Forgotten) -> Value {
    let mut fields = json!({
        "from_ms": span.from_ms,
        "until_ms": span.until_ms,
        "why": span.why,
        "dropped": span.changes,
    });
    if let Some((vhost, exchange)) = &span.place {
        fields["vhost"] = json!(vhost);
        fields["exchange"] = json!(exchange);
    }
    changes_missed(span.from_ms, describe_forgotten(span), fields)
}
