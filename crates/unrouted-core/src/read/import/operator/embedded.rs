//! Finds definitions inside a ConfigMap or a Secret, from where a broker loads them at its start.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::Manifest;
use crate::model::phrase::excerpt;

/// Definitions have one of these fields, and an application's own settings rarely do.
const TELLING_FIELDS: [&str; 5] = [
    "\"rabbit_version\"",
    "\"rabbitmq_version\"",
    "\"vhosts\"",
    "\"auto_delete\"",
    "\"destination_type\"",
];

pub(in crate::read::import) struct EmbeddedDefinitions {
    /// Such as `definitions.json of ConfigMap "mq"`.
    pub(in crate::read::import) place: String,
    pub(in crate::read::import) bytes: Vec<u8>,
}

impl Manifest {
    pub(super) fn embedded_definitions(&self) -> Vec<EmbeddedDefinitions> {
        let (as_text, as_base64) = match self.kind.as_str() {
            "ConfigMap" => (&self.data, &self.binary_data),
            "Secret" => (&self.string_data, &self.data),
            _ => return Vec::new(),
        };
        let mut values = Vec::new();
        for (key, value) in as_text.as_object().into_iter().flatten() {
            values.extend(value.as_str().map(|text| (key, text.as_bytes().to_vec())));
        }
        for (key, value) in as_base64.as_object().into_iter().flatten() {
            // In a Secret, the text wins if a key has both forms.
            if let (Some(text), None) = (value.as_str(), as_text.get(key)) {
                let one_line: String = text.split_whitespace().collect();
                // What is not base64 is kept, so that the reader says what is wrong with it.
                let bytes = BASE64_STANDARD.decode(one_line);
                values.push((key, bytes.unwrap_or_else(|_| text.into())));
            }
        }

        let mut embedded = Vec::new();
        for (key, bytes) in values {
            if may_be_definitions(key, &String::from_utf8_lossy(&bytes)) {
                let place = excerpt(&format!("{key} of {}", self.label()), 200);
                embedded.push(EmbeddedDefinitions { place, bytes });
            }
        }
        embedded
    }
}

fn may_be_definitions(key: &str, text: &str) -> bool {
    let is_named_so = key.contains("definitions") && key.ends_with(".json");
    let is_json = text
        .trim_start_matches(['\u{feff}', ' ', '\r', '\n'])
        .starts_with('{');
    is_named_so || (is_json && TELLING_FIELDS.iter().any(|field| text.contains(field)))
}
