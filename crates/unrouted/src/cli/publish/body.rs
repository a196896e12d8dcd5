//! Reads a message's body, from the options or from a line of a batch.

use std::io::IsTerminal;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value as Json;
use unrouted_core::phrase::{count, excerpt};

use crate::batch::{Line, whole_number};
use crate::files;

/// How many different bodies a line has in its fields `body` and `payload`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum BodyCount {
    None,
    One,
    Two,
}

impl BodyCount {
    pub(super) fn of(line: &Line<'_>) -> Self {
        match (&line.body, &line.payload) {
            (None, None) => Self::None,
            (Some(body), Some(payload)) if body.get() != payload.get() => Self::Two,
            _ => Self::One,
        }
    }
}

/// Without `text` or `file`, the body is what is piped in.
pub(super) fn from_options(text: Option<String>, file: Option<&Path>) -> Result<Vec<u8>> {
    match (text, file) {
        (Some(text), _) => Ok(text.into_bytes()),
        (None, Some(file)) => files::read(file),
        (None, None) if std::io::stdin().is_terminal() => Ok(Vec::new()),
        (None, None) => files::read(Path::new("-")),
    }
}

/// The errors here follow the words "line N:", so they call the line "it".
pub(super) fn from_line(line: &Line<'_>) -> Result<Vec<u8>> {
    let text = body_text(line)?;
    if BodyCount::of(line) == BodyCount::Two {
        // The line's encoding and size describe `payload`, but it is `body` that is sent.
        return Ok(text.into_bytes());
    }
    let bytes = decode(text, line.payload_encoding.as_ref())?;
    if let Some(stated_size) = &line.payload_bytes {
        require_size(&bytes, stated_size)?;
    }
    Ok(bytes)
}

/// A body that is not a JSON string is sent as its JSON text.
fn body_text(line: &Line<'_>) -> Result<String> {
    let Some(field) = line.body.as_ref().or(line.payload.as_ref()) else {
        return Ok(String::new());
    };
    let json = field.get();
    if !json.starts_with('"') {
        return Ok(json.to_owned());
    }
    serde_json::from_str(json).map_err(|_| {
        anyhow!(
            "its body has an escape sequence that is not a valid character. Correct it. For \
             bytes that are not text, use a payload with the payload_encoding \"base64\""
        )
    })
}

fn decode(text: String, encoding: Option<&Json>) -> Result<Vec<u8>> {
    let Some(encoding) = encoding else {
        return Ok(text.into_bytes());
    };
    match encoding.as_str() {
        Some("string") => Ok(text.into_bytes()),
        Some("base64") => {
            // Some versions of the management API break base64 into lines.
            let joined = text.replace(|character: char| character.is_ascii_whitespace(), "");
            BASE64_STANDARD.decode(joined).context(
                "its payload is not base64, but its payload_encoding is base64. \
                     Correct the payload, or use the payload_encoding \"string\" for plain \
                     text. The base64 error is",
            )
        }
        _ => {
            let encoding = excerpt(&encoding.to_string(), 40);
            bail!("its payload_encoding is {encoding}. Use \"string\" or \"base64\"")
        }
    }
}

/// Keeps a message that the management API has truncated from being sent.
fn require_size(bytes: &[u8], stated_size: &Json) -> Result<()> {
    let stated_size = whole_number(stated_size).context(
        "its payload_bytes is not a whole number. Give the payload's size in bytes, or remove \
         payload_bytes",
    )?;
    ensure!(
        stated_size == bytes.len() as u64,
        "its payload has {}, but payload_bytes says {stated_size}. If the payload was truncated, \
         get the message again without `truncate`. If you edited it, remove payload_bytes",
        count(bytes.len(), "byte")
    );
    Ok(())
}
