//! One entry of `ignore` in the config file, which is a string as for `--ignore`, or a table.

use std::fmt;

use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use unrouted_core::Ignores;

/// A valid entry, in the form of `--ignore`.
#[derive(Clone)]
pub(crate) struct IgnoreEntry(pub(crate) String);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct IgnoreTable {
    /// Without it, every rule is ignored.
    rule: Option<String>,
    vhost: Option<String>,
    exchange: Option<String>,
    queue: Option<String>,
    cause: Option<String>,
    reason: Option<String>,
}

impl IgnoreTable {
    fn into_text(self) -> String {
        let mut text = self.rule.unwrap_or_else(|| "*".into());
        for (field, pattern) in [
            ("vhost", self.vhost),
            ("exchange", self.exchange),
            ("queue", self.queue),
            ("cause", self.cause),
        ] {
            if let Some(pattern) = pattern {
                // After a colon, a `=` would start another condition.
                text += &format!(":{field}={}", pattern.replace('=', "?"));
            }
        }
        if let Some(reason) = self.reason {
            text += &format!(":reason={reason}");
        }
        text
    }
}

/// Fails if the entry names no rule, or has a condition that is not valid.
pub(crate) fn check(entry: &str) -> Result<(), String> {
    let rule = entry.split(':').next().unwrap_or_default();
    if rule != "*" && !unrouted_core::rule_ids().any(|known| known == rule) {
        return Err(format!(
            "`ignore` names {rule:?}, which is not a rule. Use the id that `check` prints in \
             brackets, such as \"dead-binding\""
        ));
    }
    Ignores::check_conditions(entry)
        .map_err(|error| format!("`ignore` has the entry {entry:?}: {error}"))
}

impl<'de> Deserialize<'de> for IgnoreEntry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(StringOrTable)
    }
}

/// An untagged enum would hide which field of a table is misspelt.
struct StringOrTable;

impl<'de> Visitor<'de> for StringOrTable {
    type Value = IgnoreEntry;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a rule's id, or a table such as { rule = \"leaky-hop\", vhost = \"shop\" }")
    }

    fn visit_str<E: Error>(self, entry: &str) -> Result<IgnoreEntry, E> {
        check(entry).map_err(E::custom)?;
        Ok(IgnoreEntry(entry.into()))
    }

    fn visit_map<M: MapAccess<'de>>(self, map: M) -> Result<IgnoreEntry, M::Error> {
        let table = IgnoreTable::deserialize(MapAccessDeserializer::new(map))?;
        self.visit_str(&table.into_text())
    }
}
