//! One message of a batch.

use std::borrow::Cow;

use anyhow::{Result, anyhow, ensure};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value as Json};
use unrouted_core::Table;
use unrouted_core::phrase::excerpt;

use crate::clock;

/// The fields of one message. Any other field of its line is ignored.
///
/// `explain` does not use the body or the payload fields, so those can hold any JSON here.
#[derive(Deserialize)]
pub(crate) struct Line<'l> {
    #[serde(borrow, default)]
    pub(crate) vhost: Option<Cow<'l, str>>,
    /// A line needs an exchange and a key, or a protocol and an address. See [`Self::target`].
    #[serde(borrow, default)]
    pub(super) exchange: Option<BorrowedText<'l>>,
    #[serde(borrow, default)]
    pub(super) routing_key: Option<BorrowedText<'l>>,
    #[serde(default)]
    pub(super) headers: Option<Map<String, Json>>,
    /// The queue that the message is meant to reach.
    #[serde(borrow, default)]
    pub(crate) queue: Option<Cow<'l, str>>,
    /// Kept as it was written, so that large numbers and the order of fields do not change.
    #[serde(default)]
    pub(crate) body: Option<Box<RawValue>>,
    /// The management API's name for the body.
    #[serde(default)]
    pub(crate) payload: Option<Box<RawValue>>,
    #[serde(default)]
    pub(crate) payload_encoding: Option<Json>,
    #[serde(default)]
    pub(crate) payload_bytes: Option<Json>,
    #[serde(default)]
    pub(crate) properties: Option<Json>,
    #[serde(default)]
    pub(super) time: Option<Json>,
    /// Another name for `time`.
    #[serde(default)]
    pub(super) timestamp: Option<Json>,

    // Most lines lack the fields below. The boxes keep such a line small.
    #[serde(default)]
    pub(super) protocol: Option<Box<Json>>,
    #[serde(default)]
    pub(super) address: Option<Box<Json>>,
    #[serde(default)]
    pub(super) subject: Option<Box<Json>>,
    #[serde(default)]
    pub(super) client_id: Option<Box<Json>>,
    #[serde(default)]
    pub(super) user: Option<Box<Json>>,
    #[serde(default)]
    pub(super) expiration: Option<Box<Json>>,
    #[serde(default)]
    pub(super) queue_vhost: Option<Box<Json>>,
    #[serde(default)]
    pub(super) format: Option<Box<Json>>,
    #[serde(default)]
    pub(super) routing_key_base64: Option<Box<Json>>,
}

/// Serde copies the text of an `Option<Cow<str>>`. With this type between them, it borrows.
#[derive(Deserialize)]
#[serde(transparent)]
pub(super) struct BorrowedText<'l>(#[serde(borrow)] pub(super) Cow<'l, str>);

impl<'l> Line<'l> {
    pub(crate) fn from_json(text: &'l str) -> Result<Self> {
        ensure!(
            text.trim_start().starts_with('{'),
            "`{}` is not a JSON object. Write each message as one JSON object on one line",
            excerpt(text, 40)
        );
        serde_json::from_str(text).map_err(|error| describe_json_error(&error))
    }

    /// When the message was published, if the line says so.
    pub(crate) fn time(&self) -> Result<Option<clock::Period>> {
        let text = match self.time.as_ref().or(self.timestamp.as_ref()) {
            None => return Ok(None),
            Some(Json::String(text)) => text.clone(),
            Some(number) => number.to_string(),
        };
        let time = clock::parse_log_time(&text).map_err(anyhow::Error::msg)?;
        Ok(Some(time))
    }

    pub(crate) fn has_time(&self) -> bool {
        self.time.is_some() || self.timestamp.is_some()
    }

    /// The headers in the field `headers`, together with those in `properties.headers`, where the
    /// management API puts them.
    pub(crate) fn headers(&self) -> Result<Table> {
        if let Some(exact) = self.exact_properties()? {
            return Ok(exact.headers.unwrap_or_default());
        }
        let Some(in_properties) = self.headers_in_properties() else {
            return Ok(self
                .headers
                .as_ref()
                .map(Table::from_json)
                .unwrap_or_default());
        };
        let mut all = in_properties.clone();
        for (name, value) in self.headers.iter().flatten() {
            let previous = all.insert(name.clone(), value.clone());
            ensure!(
                previous.is_none_or(|previous| previous == *value),
                "the header {:?} has one value in headers and another in properties. Remove one \
                 of them",
                excerpt(name, 40)
            );
        }
        Ok(Table::from_json(&all))
    }

    fn headers_in_properties(&self) -> Option<&Map<String, Json>> {
        self.properties.as_ref()?.get("headers")?.as_object()
    }
}

fn describe_json_error(error: &serde_json::Error) -> anyhow::Error {
    if error.is_eof() {
        return anyhow!(
            "the JSON is cut short. Write each message as one complete JSON object \
             on one line"
        );
    }
    // serde_json ends its message with a line number, which is wrong for the file as a whole.
    let position = format!(" at line {} column {}", error.line(), error.column());
    let cause = excerpt(error.to_string().trim_end_matches(&position), 120);
    anyhow!(
        "{cause} at column {}. Correct the JSON on this line",
        error.column()
    )
}
