//! Which messages a replay is about.

use super::message::ExactMessage;
use super::origin::{Misfortune, Origin};
use crate::model::name::Name;
use crate::model::value::{Table, Value};
use crate::routing::route::topic;

/// A message must match every field that is set.
#[derive(Clone, Debug, Default)]
pub struct MessageFilter {
    /// A topic pattern.
    pub routing_key: Option<Name>,
    /// The queue that it died in, or the exchange that it was published to.
    pub origin: Option<Name>,
    pub misfortune: Option<Misfortune>,
    /// In seconds. A message without a time matches neither limit.
    pub older_than: Option<u64>,
    pub newer_than: Option<u64>,
    pub headers: Table,
}

impl MessageFilter {
    pub(super) fn asks_for_age(&self) -> bool {
        self.older_than.is_some() || self.newer_than.is_some()
    }

    pub(super) fn selects(
        &self,
        message: &ExactMessage,
        origin: &Origin,
        age: Option<u64>,
    ) -> bool {
        let has_header = |(name, wanted): &(Name, Value)| {
            let found = message
                .properties
                .headers
                .as_ref()
                .and_then(|it| it.get(&**name));
            found.is_some_and(|found| is_same(found, wanted))
        };
        let pattern = self.routing_key.as_ref();
        pattern.is_none_or(|pattern| topic::matches(pattern, origin.routing_key()))
            && self.origin.as_ref().is_none_or(|it| it == origin.name())
            && self.misfortune.is_none_or(|it| it == origin.misfortune())
            && self
                .older_than
                .is_none_or(|least| age.is_some_and(|age| age >= least))
            && self
                .newer_than
                .is_none_or(|most| age.is_some_and(|age| age <= most))
            && self.headers.iter().all(has_header)
    }
}

/// An operator cannot know how wide a publisher's integers are.
fn is_same(found: &Value, wanted: &Value) -> bool {
    found == wanted
        || found
            .as_integer()
            .is_some_and(|it| Some(it) == wanted.as_integer())
        || found
            .as_text()
            .is_some_and(|it| Some(it) == wanted.as_text())
}
