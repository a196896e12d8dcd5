//! Recognises the differences between two checks that the broker has also told of as changes.

use std::collections::HashMap;
use std::rc::Rc;

use unrouted_broker::history::Check;
use unrouted_core::changes::{Action, Change, Subject};

use super::stretch::SLACK_MS;

/// A check's event has a time at most this long after the check's end.
const EVENT_DELAY_MS: i64 = 5000;

/// The changes that no check has noticed yet. Use it in the order of time.
pub(crate) struct KnownChanges {
    /// Oldest first.
    checks: Rc<[Check]>,
    told: HashMap<Subject, Told>,
}

/// The last change of an object, and the one before it.
struct Told {
    action: Action,
    time_ms: i64,
    earlier: Option<Action>,
}

impl KnownChanges {
    pub(crate) fn new(checks: Rc<[Check]>) -> Self {
        let told = HashMap::new();
        Self { checks, told }
    }

    pub(crate) fn add(&mut self, change: &Change) {
        let subject = change.subject();
        let told = Told {
            action: change.action,
            time_ms: change.time_ms,
            earlier: self.told.get(&subject).map(|told| told.action),
        };
        self.told.insert(subject, told);
    }

    /// Whether what a check has noticed is a change that was added before. `noticed` has the time
    /// of the check's event.
    pub(crate) fn explains(&mut self, noticed: &Change) -> bool {
        let subject = noticed.subject();
        let read_began_ms = self.start_of_read(noticed.time_ms);
        let Some(told) = self.told.get_mut(&subject) else {
            return false;
        };
        if told.action == noticed.action {
            self.told.remove(&subject);
            return true;
        }
        // The check may have read the object before its last change, which the next one notices.
        let may_be_unseen = told.time_ms >= read_began_ms.saturating_sub(SLACK_MS);
        may_be_unseen && told.earlier.take() == Some(noticed.action)
    }

    fn start_of_read(&self, event_ms: i64) -> i64 {
        let ended = self.checks.partition_point(|it| it.until_ms <= event_ms);
        match self.checks[..ended].last() {
            Some(check) if event_ms.saturating_sub(check.until_ms) <= EVENT_DELAY_MS => {
                check.from_ms
            }
            _ => event_ms,
        }
    }
}
