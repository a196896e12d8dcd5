//! Says until when an object was there, and who removed it.

use unrouted_broker::history::Check;
use unrouted_core::changes::{Change, Object, Reason};

use super::basis::time_of;
use super::removals::{Origin, Removal};
use crate::clock::{ms_to_rfc3339, to_rfc3339};

/// `seen_by` is the last check that saw the object.
pub(super) fn describe(removal: &Removal, seen_by: Option<Check>) -> String {
    let change = &removal.change;
    if let (Origin::Check, Some(check)) = (removal.origin, seen_by) {
        let clause = format!(
            "at {}, and was gone at {}, with no event to say who removed it",
            time_of(check),
            to_rfc3339(change.time_ms / 1000)
        );
        return existed(change, &clause);
    }
    let who = change
        .user
        .as_ref()
        .map_or("the broker".into(), |user| user.bare());
    let what = match change.object {
        Object::Binding { .. } if change.reasons == [Reason::QueueDeleted] => {
            "it went with its queue".into()
        }
        Object::Binding { .. } if change.reasons == [Reason::ExchangeDeleted] => {
            "it went with its exchange".into()
        }
        Object::Binding { .. } => format!("{who} removed it{}", change.because()),
        _ => format!("{who} deleted it{}", change.because()),
    };
    existed(
        change,
        &format!("until {}, when {what}", ms_to_rfc3339(change.time_ms)),
    )
}

/// Sentences that begin with the object, and say `when` it was there.
pub(super) fn existed(change: &Change, when: &str) -> String {
    let Object::Binding { source, binding } = &change.object else {
        return format!(
            "The {} {} existed {when}.",
            change.object.noun(),
            change.name()
        );
    };
    // The bindings of headers and fanout exchanges mostly have no key.
    let start = if binding.key.is_empty() {
        "A binding with an empty key existed".into()
    } else {
        format!("{} was bound", binding.key)
    };
    let mut text = format!(
        "{start} {when}. That binding led from exchange {source} to {}",
        binding.destination
    );
    if !binding.arguments.is_empty() {
        text += &format!(", with arguments {}", binding.arguments);
    }
    text + "."
}
