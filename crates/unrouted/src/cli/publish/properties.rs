//! Reads a message's properties, from the options and from a line of a batch.

use anyhow::{Context, Result, bail};
use clap::builder::BoolishValueParser;
use serde_json::Value as Json;
use unrouted_core::phrase::excerpt;
use unrouted_publisher::Properties;

use crate::batch::whole_number;
use crate::header;

/// AMQP's properties, as the management API spells them.
pub(super) const NAMES: [&str; 14] = [
    "content_type",
    "content_encoding",
    "headers",
    "delivery_mode",
    "priority",
    "correlation_id",
    "reply_to",
    "expiration",
    "message_id",
    "timestamp",
    "type",
    "user_id",
    "app_id",
    "cluster_id",
];

/// The values of `delivery_mode`.
const TRANSIENT: u64 = 1;
const PERSISTENT: u64 = 2;

#[derive(clap::Args)]
#[command(next_help_heading = "Properties")]
pub(super) struct PropertyOptions {
    /// Ask durable queues to keep the message on disk
    #[arg(long, env = "UNROUTED_PERSISTENT", value_parser = BoolishValueParser::new())]
    persistent: bool,
    /// The body's media type [default: text/plain, except for a batch line that has `properties`]
    #[arg(long, env = "UNROUTED_CONTENT_TYPE", value_name = "TYPE")]
    content_type: Option<String>,
    /// The body's encoding, such as gzip. The body itself is not changed
    #[arg(long, env = "UNROUTED_CONTENT_ENCODING", value_name = "ENCODING")]
    content_encoding: Option<String>,
    /// The message's priority, for queues that support priorities
    #[arg(long, env = "UNROUTED_PRIORITY", value_name = "0..255")]
    priority: Option<u8>,
    /// An id that links a reply to its request
    #[arg(long, env = "UNROUTED_CORRELATION_ID", value_name = "ID")]
    correlation_id: Option<String>,
    /// The queue that replies should be sent to
    #[arg(long, env = "UNROUTED_REPLY_TO", value_name = "QUEUE")]
    reply_to: Option<String>,
    /// How long the message may wait in a queue before it expires
    #[arg(long, env = "UNROUTED_EXPIRATION", value_name = "MILLISECONDS")]
    expiration: Option<u32>,
    /// An id by which consumers can recognise the message
    #[arg(long, env = "UNROUTED_MESSAGE_ID", value_name = "ID")]
    message_id: Option<String>,
    /// The message's time, in seconds since 1970
    #[arg(long, env = "UNROUTED_TIMESTAMP", value_name = "SECONDS")]
    timestamp: Option<u64>,
    /// The application's name for this kind of message
    #[arg(long = "type", env = "UNROUTED_TYPE", value_name = "TYPE")]
    message_type: Option<String>,
    /// Tell consumers who published the message. The broker normally refuses the message if this is
    /// not the account that logged in
    #[arg(long, env = "UNROUTED_USER_ID", value_name = "NAME")]
    user_id: Option<String>,
    /// The name of the publishing application
    #[arg(long, env = "UNROUTED_APP_ID", value_name = "ID")]
    app_id: Option<String>,
}

impl PropertyOptions {
    pub(super) fn resolve(self) -> Result<Properties> {
        let mut properties = Properties::default();
        properties.persistent = self.persistent;
        properties.priority = self.priority;
        properties.timestamp = self.timestamp;
        properties.expiration = self.expiration.map(|milliseconds| milliseconds.to_string());
        properties.content_type = short_option("--content-type", self.content_type)?;
        properties.content_encoding = short_option("--content-encoding", self.content_encoding)?;
        properties.correlation_id = short_option("--correlation-id", self.correlation_id)?;
        properties.reply_to = short_option("--reply-to", self.reply_to)?;
        properties.message_id = short_option("--message-id", self.message_id)?;
        properties.message_type = short_option("--type", self.message_type)?;
        properties.user_id = short_option("--user-id", self.user_id)?;
        properties.app_id = short_option("--app-id", self.app_id)?;
        Ok(properties)
    }
}

/// Fails if the option's value is too long for AMQP.
fn short_option(flag: &str, value: Option<String>) -> Result<Option<String>> {
    if let Some(text) = &value {
        header::check_length(flag, text.as_bytes())?;
    }
    Ok(value)
}

/// The properties of a message that has only those of the options.
pub(super) fn with_default_content_type(options: &Properties) -> Properties {
    let mut properties = options.clone();
    if properties.content_type.is_none() {
        properties.content_type = Some("text/plain".into());
    }
    properties
}

/// A line's `properties`, with the options for those that it leaves out. Only a line without
/// `properties` gets the default content type.
pub(super) fn from_line(given: Option<&Json>, options: &Properties) -> Result<Properties> {
    let Some(given) = given else {
        return Ok(with_default_content_type(options));
    };
    let mut properties = options.clone();
    if is_empty_list(given) {
        return Ok(properties);
    }
    let fields = given
        .as_object()
        .context("properties must be a JSON object")?;
    for (name, value) in fields {
        if !NAMES.contains(&name.as_str()) {
            let name = excerpt(name, 40);
            let known = NAMES.join(", ");
            bail!("AMQP has no property {name:?}. Its properties are {known}");
        }
        if value.is_null() {
            continue;
        }
        set_property(&mut properties, name, value).with_context(|| {
            let value = excerpt(&value.to_string(), 40);
            format!("the property {name} is {value}")
        })?;
    }
    Ok(properties)
}

/// `name` is one of [`NAMES`]. The caller's context names the property, so errors call it "it".
fn set_property(properties: &mut Properties, name: &str, value: &Json) -> Result<()> {
    match name {
        "content_type" => properties.content_type = Some(short_text(value)?),
        "content_encoding" => properties.content_encoding = Some(short_text(value)?),
        "correlation_id" => properties.correlation_id = Some(short_text(value)?),
        "reply_to" => properties.reply_to = Some(short_text(value)?),
        "message_id" => properties.message_id = Some(short_text(value)?),
        "type" => properties.message_type = Some(short_text(value)?),
        "user_id" => properties.user_id = Some(short_text(value)?),
        "app_id" => properties.app_id = Some(short_text(value)?),
        "cluster_id" => properties.cluster_id = Some(short_text(value)?),
        "delivery_mode" => match whole_number(value) {
            Some(TRANSIENT) => properties.persistent = false,
            Some(PERSISTENT) => properties.persistent = true,
            _ => bail!("it must be 1 for transient, or 2 for persistent"),
        },
        "priority" => match whole_number(value).map(u8::try_from) {
            Some(Ok(priority)) => properties.priority = Some(priority),
            _ => bail!("it must be a whole number from 0 to 255"),
        },
        "timestamp" => match whole_number(value) {
            Some(seconds) => properties.timestamp = Some(seconds),
            None => bail!("it must be a whole number of seconds since 1970"),
        },
        "expiration" => match whole_number(value) {
            Some(milliseconds) => properties.expiration = Some(milliseconds.to_string()),
            None => bail!("it must be a whole number of milliseconds"),
        },
        // Only `headers` is left. The batch's reader takes its contents.
        _ if value.is_object() || is_empty_list(value) => {}
        _ => bail!("it must be a JSON object"),
    }
    Ok(())
}

fn short_text(value: &Json) -> Result<String> {
    let text = value.as_str().context("it must be a string")?;
    header::check_length("it", text.as_bytes())?;
    Ok(text.to_owned())
}

/// The management API writes an empty object as `[]`.
fn is_empty_list(value: &Json) -> bool {
    value.as_array().is_some_and(Vec::is_empty)
}

/// The properties that are set, apart from the headers, under AMQP's names.
pub(super) fn to_json(properties: &Properties) -> serde_json::Map<String, Json> {
    let delivery_mode = if properties.persistent {
        PERSISTENT
    } else {
        TRANSIENT
    };
    let all: [(&str, Json); 13] = [
        ("content_type", properties.content_type.clone().into()),
        (
            "content_encoding",
            properties.content_encoding.clone().into(),
        ),
        ("delivery_mode", delivery_mode.into()),
        ("priority", properties.priority.into()),
        ("correlation_id", properties.correlation_id.clone().into()),
        ("reply_to", properties.reply_to.clone().into()),
        ("expiration", properties.expiration.clone().into()),
        ("message_id", properties.message_id.clone().into()),
        ("timestamp", properties.timestamp.into()),
        ("type", properties.message_type.clone().into()),
        ("user_id", properties.user_id.clone().into()),
        ("app_id", properties.app_id.clone().into()),
        ("cluster_id", properties.cluster_id.clone().into()),
    ];
    all.into_iter()
        .filter(|(_, value)| !value.is_null())
        .map(|(name, value)| (name.into(), value))
        .collect()
}
