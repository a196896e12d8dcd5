//! Names and keys, which the broker treats as bytes.

use std::borrow::{Borrow, Cow};
use std::fmt::{self, Write};
use std::ops::Deref;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::de::{self, MapAccess, Visitor};
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The most bytes that AMQP 0-9-1 allows in a name or a routing key.
pub const MAX_NAME_BYTES: usize = 255;

/// The name of a vhost, exchange, queue or node, or a key. Cheap to clone.
///
/// It displays quoted and escaped, so that it is safe on a terminal and stray white space shows.
/// In JSON it is a string, or `{"base64": ...}` when it is not UTF-8.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(Arc<[u8]>);

impl Name {
    /// The name as text, with U+FFFD for bytes that are not UTF-8.
    pub fn lossy(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.0)
    }

    /// The name escaped for a terminal, without the quotes.
    pub fn bare(&self) -> String {
        escape(&self.0)
    }
}

/// Makes control characters, invisible characters and invalid UTF-8 visible.
pub fn escape(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                // Names are shown in double quotes, so a single quote needs no escape.
                '\'' => text.push(character),
                _ => text.extend(character.escape_debug()),
            }
        }
        for byte in chunk.invalid() {
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    text
}

impl Deref for Name {
    type Target = [u8];
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl Borrow<[u8]> for Name {
    fn borrow(&self) -> &[u8] {
        &self.0
    }
}

impl From<&[u8]> for Name {
    fn from(bytes: &[u8]) -> Self {
        Self(bytes.into())
    }
}

impl From<Vec<u8>> for Name {
    fn from(bytes: Vec<u8>) -> Self {
        Self(bytes.into())
    }
}

impl From<&str> for Name {
    fn from(text: &str) -> Self {
        text.as_bytes().into()
    }
}

impl From<String> for Name {
    fn from(text: String) -> Self {
        text.into_bytes().into()
    }
}

impl PartialEq<str> for Name {
    fn eq(&self, text: &str) -> bool {
        *self.0 == *text.as_bytes()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.bare())
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Name {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if let Ok(text) = str::from_utf8(&self.0) {
            return serializer.serialize_str(text);
        }
        let mut map = serializer.serialize_map(Some(1))?;
        map.serialize_entry("base64", &BASE64_STANDARD.encode(&self.0))?;
        map.end()
    }
}

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NameVisitor)
    }
}

struct NameVisitor;

impl<'de> Visitor<'de> for NameVisitor {
    type Value = Name;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Name, E> {
        Ok(text.into())
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Name, M::Error> {
        match map.next_entry::<String, String>()? {
            Some((key, encoded)) if key == "base64" => {
                let bytes = BASE64_STANDARD.decode(encoded).map_err(de::Error::custom)?;
                Ok(bytes.into())
            }
            _ => Err(de::Error::invalid_type(de::Unexpected::Map, &self)),
        }
    }
}

/// Makes equal names share one allocation. The same key occurs in several tables of every node.
#[derive(Default)]
pub(crate) struct Interner(foldhash::HashSet<Name>);

impl Interner {
    /// The name with these bytes, shared with any equal name that was asked for earlier.
    pub(crate) fn name(&mut self, bytes: &[u8]) -> Name {
        if let Some(shared) = self.0.get(bytes) {
            return shared.clone();
        }
        let name = Name::from(bytes);
        self.0.insert(name.clone());
        name
    }
}

/// Stores a map keyed by names as a list of pairs, because a JSON key must be UTF-8.
pub(crate) mod pairs {
    use std::collections::BTreeMap;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::Name;

    pub(crate) fn serialize<S: Serializer, V: Serialize>(
        map: &BTreeMap<Name, V>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(map)
    }

    pub(crate) fn deserialize<'de, D, V>(deserializer: D) -> Result<BTreeMap<Name, V>, D::Error>
    where
        D: Deserializer<'de>,
        V: Deserialize<'de>,
    {
        let pairs = Vec::<(Name, V)>::deserialize(deserializer)?;
        Ok(pairs.into_iter().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_and_invisible_characters_are_escaped() {
        // After "café": a terminal's code to clear the screen, a quote, a newline, a byte that is
        // not UTF-8, a right-to-left override and a no-break space.
        let name = Name::from(&b"caf\xc3\xa9 \x1b[2J\"\n\xff\xe2\x80\xae\xc2\xa0"[..]);
        assert_eq!(
            name.to_string(),
            r#""café \u{1b}[2J\"\n\xff\u{202e}\u{a0}""#
        );
    }

    #[test]
    fn bytes_that_are_not_utf8_survive_json() {
        let name = Name::from(&b"a\xff"[..]);
        let json = serde_json::to_string(&name).unwrap();
        assert_eq!(json, r#"{"base64":"Yf8="}"#);
        assert_eq!(serde_json::from_str::<Name>(&json).unwrap(), name);
    }
}
