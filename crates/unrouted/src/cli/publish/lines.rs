//! The lines of a batch as messages to publish.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use unrouted_core::phrase::excerpt;
use unrouted_core::{Name, Table, Value};
use unrouted_publisher::{Message, Properties};

use super::{Outgoing, properties};
use crate::batch::{self, Batch, Line};
use crate::{direct_reply, header, render};

pub(super) struct Lines {
    batch: Batch,
    pub(super) start_line: usize,
    /// It is no pipe, so its end cannot be that of a writer who was stopped.
    pub(super) is_file: bool,
    options: Properties,
    has_started: bool,
    warned_of: BTreeSet<Concern>,
    /// The previous line's field names. Most lines have the same.
    field_names: Vec<String>,
}

/// What is worth a warning, once in a batch.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Concern {
    NamesAQueue,
    NoBody,
    TwoBodies,
    DirectReply,
    StrayProperty(&'static str),
}

/// How many different bodies a line gives, as `body` and as `payload`.
#[derive(Clone, Copy, PartialEq)]
enum Bodies {
    None,
    One,
    Two,
}

impl Bodies {
    fn of(line: &Line<'_>) -> Self {
        match (&line.body, &line.payload) {
            (None, None) => Self::None,
            (Some(body), Some(payload)) if body.get() != payload.get() => Self::Two,
            _ => Self::One,
        }
    }
}

impl Lines {
    pub(super) fn open(path: &Path, start_line: usize, options: Properties) -> Result<Self> {
        let batch = Batch::open(path)?;
        if start_line > 1 {
            render::remark(
                "note",
                format_args!("the lines before line {start_line} are skipped."),
            );
        }
        Ok(Self {
            batch,
            start_line,
            is_file: path != Path::new("-") && path.is_file(),
            options,
            has_started: false,
            warned_of: BTreeSet::new(),
            field_names: Vec::new(),
        })
    }

    pub(super) fn name(&self) -> &str {
        &self.batch.name
    }

    /// The number of the line after the last message.
    pub(super) fn next_line(&self) -> usize {
        self.batch.next_line()
    }

    /// The next message with its line number. The inner error is one bad line; the outer ends the batch.
    pub(super) fn next(&mut self) -> Result<Option<(usize, Result<Outgoing>)>> {
        loop {
            let Some((number, line)) = self.batch.next()? else {
                ensure!(
                    self.has_started,
                    "{} has no message at or after line {}",
                    self.name(),
                    self.start_line
                );
                return Ok(None);
            };
            if number < self.start_line {
                continue;
            }
            self.has_started = true;
            let bodies = line.as_ref().map_or(Bodies::One, Bodies::of);
            let outgoing = line.and_then(|line| outgoing(number, line, &self.options));
            if let Ok(outgoing) = &outgoing {
                self.warn_of_surprises(number, outgoing, bodies);
            }
            return Ok(Some((number, outgoing)));
        }
    }

    fn warn_of_surprises(&mut self, number: usize, outgoing: &Outgoing, bodies: Bodies) {
        let message = &outgoing.message;
        if let Some(queue) = &outgoing.queue
            && !(message.exchange.is_empty() && **queue == *message.routing_key.as_bytes())
        {
            let words = format_args!(
                "it names queue {queue}, but a message goes to every queue that its exchange and key lead to, so other \
                 queues may get a duplicate. --dry-run lists them. To reach one queue only, use the exchange \"\" with \
                 the queue's name as the routing_key"
            );
            self.warn_once(Concern::NamesAQueue, number, words);
        }
        match bodies {
            Bodies::None => {
                self.warn_once(
                    Concern::NoBody,
                    number,
                    "it has no body or payload, so its message is empty",
                );
            }
            Bodies::Two => {
                self.warn_once(
                    Concern::TwoBodies,
                    number,
                    "its body and its payload differ, and only body is sent",
                );
            }
            Bodies::One => {}
        }
        if direct_reply::is_one(message) {
            self.warn_once(Concern::DirectReply, number, direct_reply::CAVEAT);
        }
        let field_names = self.batch.field_names();
        if field_names == self.field_names {
            return;
        }
        // Beside the other fields, `headers` is read, and `timestamp` is the time of a log's line.
        for property in properties::NAMES
            .into_iter()
            .filter(|name| !["headers", "timestamp"].contains(name))
        {
            if field_names
                .iter()
                .any(|name| batch::plain(name) == batch::plain(property))
            {
                let words = format_args!(
                    "its field {property} is not sent. To send it, put it in properties"
                );
                self.warn_once(Concern::StrayProperty(property), number, words);
            }
        }
        self.field_names = field_names;
    }

    fn warn_once(&mut self, concern: Concern, number: usize, words: impl std::fmt::Display) {
        if self.warned_of.insert(concern) {
            render::remark(
                "warning",
                format_args!("line {number}: {words}. This is not repeated for later lines."),
            );
        }
    }
}

fn outgoing(number: usize, line: Line<'_>, options: &Properties) -> Result<Outgoing> {
    let headers = line.headers()?;
    require_short_names(&headers)?;
    let mut message = Message::new(&*line.exchange, &*line.routing_key, body(&line)?);
    message.properties = properties::of_line(line.properties.as_ref(), options)?;
    Ok(Outgoing {
        line: Some(number),
        vhost: line.vhost.as_deref().map(Name::from),
        queue: line.queue.as_deref().map(Name::from),
        message,
        headers,
    })
}

fn require_short_names(headers: &Table) -> Result<()> {
    fn within(value: &Value) -> Result<()> {
        match value {
            Value::Table(table) => require_short_names(table),
            Value::Array(items) => items.iter().try_for_each(within),
            _ => Ok(()),
        }
    }
    for (name, value) in headers.iter() {
        header::short("a header's name", name)?;
        within(value)?;
    }
    Ok(())
}

fn body(line: &Line<'_>) -> Result<Vec<u8>> {
    let text = match line
        .body
        .as_ref()
        .or(line.payload.as_ref())
        .map(|given| given.get())
    {
        None => String::new(),
        Some(string) if string.starts_with('"') => serde_json::from_str(string)
            .map_err(|_| anyhow!("its body has an escape that is no character"))?,
        // What is not a string is sent as its JSON.
        Some(json) => json.to_owned(),
    };
    if Bodies::of(line) == Bodies::Two {
        // The encoding and the size are those of the payload, which is not sent.
        return Ok(text.into_bytes());
    }
    let bytes = match line.payload_encoding.as_ref() {
        None => text.into_bytes(),
        Some(encoding) if encoding == "string" => text.into_bytes(),
        Some(encoding) if encoding == "base64" => {
            // Some versions of the management API break it into lines.
            let unbroken = text.replace(|character: char| character.is_ascii_whitespace(), "");
            BASE64_STANDARD
                .decode(unbroken)
                .context("its payload is not base64")?
        }
        Some(other) => {
            bail!(
                "its payload_encoding is {}; use \"string\" or \"base64\"",
                excerpt(&other.to_string(), 40)
            )
        }
    };
    if let Some(stated) = &line.payload_bytes {
        let stated =
            properties::whole_number(stated).context("its payload_bytes is not a whole number")?;
        ensure!(
            stated == bytes.len() as u64,
            "its payload has {} bytes, and payload_bytes says {stated}. If it was cut short, get the message again \
             without `truncate`. If you edited it, remove payload_bytes",
            bytes.len()
        );
    }
    Ok(bytes)
}
