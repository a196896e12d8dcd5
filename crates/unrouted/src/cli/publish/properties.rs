//! A message's properties, from options and from a batch line.

use anyhow::{Context, Result, bail};
use serde_json::Value as Json;
use unrouted_core::phrase::excerpt;
use unrouted_publisher::Properties;

use crate::header;

/// AMQP's names, as the management API writes them.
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

#[derive(clap::Args)]
#[command(next_help_heading = "Properties")]
pub(super) struct PropertyOptions {
    /// Ask durable queues to keep it on disk
    #[arg(long, env = "UNROUTED_PERSISTENT", value_parser = clap::builder::BoolishValueParser::new())]
    persistent: bool,
    /// [default: text/plain, except for a batch line that has `properties`]
    #[arg(long, env = "UNROUTED_CONTENT_TYPE", value_name = "TYPE")]
    content_type: Option<String>,
    #[arg(long, env = "UNROUTED_CONTENT_ENCODING", value_name = "ENCODING")]
    content_encoding: Option<String>,
    #[arg(long, env = "UNROUTED_PRIORITY", value_name = "0..255")]
    priority: Option<u8>,
    #[arg(long, env = "UNROUTED_CORRELATION_ID", value_name = "ID")]
    correlation_id: Option<String>,
    #[arg(long, env = "UNROUTED_REPLY_TO", value_name = "QUEUE")]
    reply_to: Option<String>,
    #[arg(long, env = "UNROUTED_EXPIRATION", value_name = "MILLISECONDS")]
    expiration: Option<u32>,
    #[arg(long, env = "UNROUTED_MESSAGE_ID", value_name = "ID")]
    message_id: Option<String>,
    #[arg(long, env = "UNROUTED_TIMESTAMP", value_name = "SECONDS")]
    timestamp: Option<u64>,
    #[arg(long = "type", env = "UNROUTED_TYPE", value_name = "TYPE")]
    message_type: Option<String>,
    #[arg(long, env = "UNROUTED_USER_ID", value_name = "NAME")]
    user_id: Option<String>,
    #[arg(long, env = "UNROUTED_APP_ID", value_name = "ID")]
    app_id: Option<String>,
}

impl PropertyOptions {
    pub(super) fn resolve(self) -> Result<Properties> {
        let mut own = Properties::default();
        own.persistent = self.persistent;
        own.priority = self.priority;
        own.timestamp = self.timestamp;
        own.expiration = self.expiration.map(|milliseconds| milliseconds.to_string());
        own.content_type = short("--content-type", self.content_type)?;
        own.content_encoding = short("--content-encoding", self.content_encoding)?;
        own.correlation_id = short("--correlation-id", self.correlation_id)?;
        own.reply_to = short("--reply-to", self.reply_to)?;
        own.message_id = short("--message-id", self.message_id)?;
        own.message_type = short("--type", self.message_type)?;
        own.user_id = short("--user-id", self.user_id)?;
        own.app_id = short("--app-id", self.app_id)?;
        Ok(own)
    }
}

fn short(what: &str, text: Option<String>) -> Result<Option<String>> {
    header::short(what, text.as_deref().unwrap_or_default().as_bytes())?;
    Ok(text)
}

/// For a message that states no properties of its own.
pub(super) fn plain(options: &Properties) -> Properties {
    let mut own = options.clone();
    own.content_type.get_or_insert_with(|| "text/plain".into());
    own
}

/// A line's `properties`, with the options for those that it leaves out. Headers are read elsewhere.
pub(super) fn of_line(given: Option<&Json>, options: &Properties) -> Result<Properties> {
    let Some(given) = given else {
        return Ok(plain(options));
    };
    let mut own = options.clone();
    if is_empty_list(given) {
        return Ok(own);
    }
    for (name, value) in given
        .as_object()
        .context("properties must be a JSON object")?
    {
        if !NAMES.contains(&name.as_str()) {
            bail!(
                "AMQP has no property {:?}; it has {}",
                excerpt(name, 40),
                NAMES.join(", ")
            );
        }
        if !value.is_null() {
            let shown = || format!("the property {name} is {}", excerpt(&value.to_string(), 40));
            set(&mut own, name, value).with_context(shown)?;
        }
    }
    Ok(own)
}

/// The management API writes an empty object as `[]`.
fn is_empty_list(value: &Json) -> bool {
    value.as_array().is_some_and(Vec::is_empty)
}

/// Also as `"2"` or `2.0`, which is how some exports write it.
pub(super) fn whole_number(value: &Json) -> Option<u64> {
    let text = value
        .as_str()
        .map_or_else(|| value.to_string(), String::from);
    text.strip_suffix(".0").unwrap_or(&text).parse().ok()
}

fn set(own: &mut Properties, name: &str, value: &Json) -> Result<()> {
    let text = || {
        short(
            "it",
            Some(value.as_str().context("it must be a string")?.to_owned()),
        )
    };
    match name {
        "content_type" => own.content_type = text()?,
        "content_encoding" => own.content_encoding = text()?,
        "correlation_id" => own.correlation_id = text()?,
        "reply_to" => own.reply_to = text()?,
        "message_id" => own.message_id = text()?,
        "type" => own.message_type = text()?,
        "user_id" => own.user_id = text()?,
        "app_id" => own.app_id = text()?,
        "cluster_id" => own.cluster_id = text()?,
        "delivery_mode" => match whole_number(value) {
            Some(1) => own.persistent = false,
            Some(2) => own.persistent = true,
            _ => bail!("it must be 1 for transient, or 2 for persistent"),
        },
        "priority" => {
            let priority = whole_number(value).and_then(|number| u8::try_from(number).ok());
            own.priority = Some(priority.context("it must be a whole number from 0 to 255")?);
        }
        "timestamp" => {
            own.timestamp = Some(
                whole_number(value).context("it must be a whole number of seconds since 1970")?,
            )
        }
        "expiration" => {
            let milliseconds = whole_number(value);
            own.expiration = Some(
                milliseconds
                    .context("it must be a whole number of milliseconds")?
                    .to_string(),
            );
        }
        _ if value.is_object() || is_empty_list(value) => {}
        _ => bail!("it must be a JSON object"),
    }
    Ok(())
}

/// The properties under AMQP's names, without the headers.
pub(super) fn to_json(own: &Properties) -> serde_json::Map<String, Json> {
    let all: [(&str, Json); 13] = [
        ("content_type", own.content_type.clone().into()),
        ("content_encoding", own.content_encoding.clone().into()),
        ("delivery_mode", if own.persistent { 2 } else { 1 }.into()),
        ("priority", own.priority.into()),
        ("correlation_id", own.correlation_id.clone().into()),
        ("reply_to", own.reply_to.clone().into()),
        ("expiration", own.expiration.clone().into()),
        ("message_id", own.message_id.clone().into()),
        ("timestamp", own.timestamp.into()),
        ("type", own.message_type.clone().into()),
        ("user_id", own.user_id.clone().into()),
        ("app_id", own.app_id.clone().into()),
        ("cluster_id", own.cluster_id.clone().into()),
    ];
    all.into_iter()
        .filter(|(_, value)| !value.is_null())
        .map(|(name, value)| (name.into(), value))
        .collect()
}
