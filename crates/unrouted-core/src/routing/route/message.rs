//! The parts of a published message that decide its route.

use crate::model::value::{Table, Value};

/// The headers that hold more routing keys.
pub(super) const COPY_HEADERS: [&str; 2] = ["CC", "BCC"];

/// The parts of a published message that decide its route.
#[derive(Clone, Copy, Debug)]
pub struct Message<'m> {
    /// The exchange that the message is published to. The empty name is the default exchange.
    pub exchange: &'m [u8],
    pub routing_key: &'m [u8],
    pub headers: &'m Table,
}

impl<'m> Message<'m> {
    /// The routing key, and then the strings in the `CC` and `BCC` headers.
    pub(crate) fn keys(&self) -> impl Iterator<Item = &'m [u8]> {
        let headers = self.headers;
        let copies = COPY_HEADERS
            .into_iter()
            .flat_map(move |name| array_items(headers, name))
            .filter_map(as_key);
        std::iter::once(self.routing_key).chain(copies)
    }

    pub(crate) fn has_empty_key(&self) -> bool {
        self.keys().any(<[u8]>::is_empty)
    }
}

fn array_items<'m>(headers: &'m Table, name: &str) -> &'m [Value] {
    match headers.get(name) {
        Some(Value::Array(items)) => items,
        _ => &[],
    }
}

/// An item of `CC` or `BCC` counts as a key only if it is a string.
fn as_key(item: &Value) -> Option<&[u8]> {
    match item {
        Value::LongStr(key) => Some(key),
        _ => None,
    }
}
