//! Lines that hold a message with its exact bytes and types, as `replay --output` writes them.
//!
//! Plain JSON loses the width of a number, the order of headers, and bytes that are not UTF-8. So
//! such a line has a `format`, and its `properties` are typed as in a snapshot.

use std::io::{self, Write};

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use unrouted_core::Name;
use unrouted_core::phrase::excerpt;
use unrouted_core::plan::replay::{ExactMessage, ExactProperties};

use super::Line;

const FORMAT: &str = "unrouted-message-1";
const ANY_FORMAT: &str = "unrouted-message-";

#[derive(Serialize)]
struct ExactLine<'l> {
    format: &'static str,
    vhost: &'l Name,
    exchange: &'l Name,
    routing_key: &'l str,
    /// Only for a key that is not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    routing_key_base64: Option<String>,
    properties: &'l ExactProperties,
    payload_encoding: &'static str,
    payload: &'l str,
}

pub(crate) fn write_line(
    out: &mut impl Write,
    vhost: &Name,
    message: &ExactMessage,
) -> io::Result<()> {
    let key = &message.routing_key;
    let encoded;
    let (payload_encoding, payload) = match str::from_utf8(&message.body) {
        Ok(text) => ("string", text),
        Err(_) => {
            encoded = BASE64_STANDARD.encode(&message.body);
            ("base64", encoded.as_str())
        }
    };
    let line = ExactLine {
        format: FORMAT,
        vhost,
        exchange: &message.exchange,
        routing_key: &key.lossy(),
        routing_key_base64: str::from_utf8(key)
            .is_err()
            .then(|| BASE64_STANDARD.encode(&**key)),
        properties: &message.properties,
        payload_encoding,
        payload,
    };
    serde_json::to_writer(&mut *out, &line)?;
    out.write_all(b"\n")
}

impl Line<'_> {
    /// `None` for a line that is not of this format.
    pub(crate) fn exact_properties(&self) -> Result<Option<ExactProperties>> {
        let format = self.format.as_ref().and_then(|format| format.as_str());
        let Some(format) = format.filter(|format| format.starts_with(ANY_FORMAT)) else {
            return Ok(None);
        };
        ensure!(
            format == FORMAT,
            "its format is {:?}, and this release reads only {FORMAT:?}. Use a newer release",
            excerpt(format, 40)
        );
        ensure!(
            self.headers.is_none(),
            "a saved message has its headers in its properties. Move the field headers there"
        );
        let Some(properties) = &self.properties else {
            return Ok(Some(ExactProperties::default()));
        };
        let exact = ExactProperties::deserialize(properties);
        let exact = exact.context("its properties are not as `replay --output` writes them")?;
        Ok(Some(exact))
    }

    /// The bytes of a saved message's key. `written` is the line's `routing_key`.
    pub(crate) fn exact_key(&self, written: &str) -> Result<Name> {
        let Some(encoded) = &self.routing_key_base64 else {
            return Ok(written.into());
        };
        let key = encoded
            .as_str()
            .and_then(|text| BASE64_STANDARD.decode(text).ok());
        let key = Name::from(key.context("its routing_key_base64 is not base64")?);
        ensure!(
            key.lossy() == written,
            "its routing_key and its routing_key_base64 differ. If you have changed the key, \
             remove routing_key_base64"
        );
        Ok(key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn saved_messages_of_format_1_open_with_nothing_lost() {
        let stored = include_str!("../../tests/data/format-1/saved-messages.jsonl");
        let bodies = [&b"hello"[..], b"\0\xff\0"];
        let mut saved_again = Vec::new();
        for (text, body) in stored.lines().zip(bodies) {
            let line: Line<'_> = serde_json::from_str(text).unwrap();
            let key = line.routing_key.as_ref().unwrap();
            let message = ExactMessage {
                exchange: Name::default(),
                routing_key: line.exact_key(&key.0).unwrap(),
                properties: line.exact_properties().unwrap().unwrap(),
                body: body.into(),
            };
            write_line(&mut saved_again, &"/".into(), &message).unwrap();
        }
        assert_eq!(String::from_utf8(saved_again).unwrap(), stored);
    }
}
