//! The fields of a query or a form. They are bytes, because a broker's names need not be UTF-8.
//! axum's `Query` and `Form` would replace such bytes.

use percent_encoding::percent_decode;
use unrouted_core::Name;

/// Fields and their values, in the order in which they were sent. A field may repeat.
#[derive(Clone, Default, Hash)]
pub(super) struct Params(Vec<(Name, Name)>);

impl Params {
    /// Adds the fields of a query string or a URL-encoded form.
    pub(super) fn add_encoded(&mut self, encoded: &[u8]) {
        for pair in encoded.split(|byte| *byte == b'&') {
            if pair.is_empty() {
                continue;
            }
            let mut halves = pair.splitn(2, |byte| *byte == b'=');
            let field = decode(halves.next().unwrap_or_default());
            let value = decode(halves.next().unwrap_or_default());
            self.0.push((field, value));
        }
    }

    /// Replaces all values of the field with one.
    pub(super) fn set(&mut self, field: &str, value: &[u8]) {
        self.remove(field);
        self.add(field, value);
    }

    pub(super) fn add(&mut self, field: &str, value: &[u8]) {
        self.0.push((field.into(), value.into()));
    }

    pub(super) fn remove(&mut self, field: &str) {
        self.0.retain(|(name, _)| name != field);
    }

    pub(super) fn keep_only(&mut self, fields: &[&str]) {
        self.0
            .retain(|(name, _)| fields.iter().any(|field| name == *field));
    }

    pub(super) fn pairs(&self) -> &[(Name, Name)] {
        &self.0
    }

    /// Every value of the field.
    pub(super) fn all(&self, field: &str) -> impl Iterator<Item = &Name> {
        self.0
            .iter()
            .filter(move |(name, _)| name == field)
            .map(|(_, value)| value)
    }

    /// The first value of the field.
    pub(super) fn get(&self, field: &str) -> Option<Name> {
        self.all(field).next().cloned()
    }

    pub(super) fn has(&self, field: &str) -> bool {
        self.get(field).is_some()
    }

    /// Whether any value of the field is not empty.
    pub(super) fn has_non_empty(&self, field: &str) -> bool {
        self.all(field).any(|value| !value.is_empty())
    }

    /// The first value as bytes. Empty if the field is absent.
    pub(super) fn name(&self, field: &str) -> Name {
        self.get(field).unwrap_or_default()
    }

    /// The first value as text. Empty if the field is absent.
    pub(super) fn text(&self, field: &str) -> String {
        self.name(field).lossy().into_owned()
    }

    /// The first value, trimmed. `None` if the field is absent or blank.
    pub(super) fn non_blank(&self, field: &str) -> Option<String> {
        let text = self.text(field);
        match text.trim() {
            "" => None,
            trimmed => Some(trimmed.to_owned()),
        }
    }
}

fn decode(encoded: &[u8]) -> Name {
    let with_spaces: Vec<u8> = encoded
        .iter()
        .map(|&byte| if byte == b'+' { b' ' } else { byte })
        .collect();
    let decoded: Vec<u8> = percent_decode(&with_spaces).collect();
    decoded.into()
}
