//! Reads and compares the JSON that the binary prints.

use std::collections::BTreeSet;

use serde_json::Value;

#[track_caller]
pub(crate) fn text(value: &Value) -> &str {
    match value {
        Value::String(text) => text,
        _ => panic!("{value} is not a string"),
    }
}

#[track_caller]
pub(crate) fn items(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        _ => panic!("{value} is not a list"),
    }
}

#[track_caller]
pub(crate) fn texts(value: &Value) -> Vec<&str> {
    items(value).iter().map(text).collect()
}

/// The items as a set of strings, for comparisons in which order does not matter.
pub(crate) fn set<T: ToString>(items: impl IntoIterator<Item = T>) -> BTreeSet<String> {
    items.into_iter().map(|item| item.to_string()).collect()
}

/// Asserts that an answer of `explain` predicts what a real broker did. `case` is a message with
/// the `outcome` and the `queues` that the broker gave it.
///
/// In these cases, a queue whose name starts with `full.` rejects every message.
#[track_caller]
pub(crate) fn agrees_with_broker(case: &Value, answer: &Value) {
    let (rejecting, accepting): (Vec<&str>, Vec<&str>) = texts(&answer["queues"])
        .into_iter()
        .partition(|queue| queue.starts_with("full."));
    let predicted_outcome = match text(&answer["outcome"]) {
        "routed" if rejecting.is_empty() => "confirmed",
        "routed" => "nacked",
        "unroutable" => "returned",
        "refused" => "channel-error",
        other => other,
    };
    assert_eq!(predicted_outcome, case["outcome"], "{case}");
    assert_eq!(set(accepting), set(texts(&case["queues"])), "{case}");
    if answer["outcome"] != "routed" {
        assert!(answer["hints"][0].is_object(), "no hint for {case}");
    }
}
