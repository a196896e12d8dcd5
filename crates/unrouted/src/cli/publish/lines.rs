//! Turns the lines of a batch into messages, and warns about lines that may not do what is meant.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use unrouted_broker::gate::Publishing;
use unrouted_core::{Name, Table, Value};
use unrouted_publisher::{Message, Properties};

use super::body::{self, BodyCount};
use super::{Outgoing, properties};
use crate::batch::{self, BatchReader, Line, PublishTarget};
use crate::{direct_reply, header, render};

pub(super) struct BatchLines {
    reader: BatchReader,
    pub(super) start_line: usize,
    /// False for a pipe, which also ends when the program that writes to it is stopped.
    pub(super) is_file: bool,
    /// The properties from the command line.
    default_properties: Properties,
    has_reached_start: bool,
    warnings_given: BTreeSet<LineWarning>,
    /// The field names of the previous line. Most lines have the same, and need no second check.
    previous_fields: Vec<String>,
}

/// One line of a batch.
pub(super) struct ParsedLine {
    pub(super) number: usize,
    /// The line's message, or why it has none.
    pub(super) outgoing: Result<Outgoing>,
}

/// Each of these warnings is given only once in a batch.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum LineWarning {
    NamesAQueue,
    NoBody,
    TwoBodies,
    DirectReply,
    /// This property is a field of the line, and not one of its `properties`.
    MisplacedProperty(&'static str),
}

impl BatchLines {
    pub(super) fn open(
        path: &Path,
        start_line: usize,
        default_properties: Properties,
    ) -> Result<Self> {
        let reader = BatchReader::open(path)?;
        if start_line > 1 {
            let note = format!("the lines before line {start_line} are skipped.");
            render::remark("note", note);
        }
        Ok(Self {
            reader,
            start_line,
            is_file: path != Path::new("-") && path.is_file(),
            default_properties,
            has_reached_start: false,
            warnings_given: BTreeSet::new(),
            previous_fields: Vec::new(),
        })
    }

    /// The name of the batch's file, for errors and notes.
    pub(super) fn name(&self) -> &str {
        &self.reader.name
    }

    /// The number of the line after the last message that was read.
    pub(super) fn next_line(&self) -> usize {
        self.reader.next_line()
    }

    /// The next line, or `None` at the end. After an error, no further line can be read.
    pub(super) fn next(&mut self) -> Result<Option<ParsedLine>> {
        while let Some((number, line)) = self.reader.next()? {
            if number < self.start_line {
                continue;
            }
            self.has_reached_start = true;
            let line = match line {
                Ok(line) => line,
                Err(error) => {
                    return Ok(Some(ParsedLine {
                        number,
                        outgoing: Err(error),
                    }));
                }
            };
            let body_count = BodyCount::of(&line);
            let outgoing = to_outgoing(number, &line, &self.default_properties);
            if let Ok(outgoing) = &outgoing {
                self.warn_about_message(number, outgoing, body_count);
                self.warn_about_misplaced_properties(number);
            }
            return Ok(Some(ParsedLine { number, outgoing }));
        }
        ensure!(
            self.has_reached_start,
            "{} has no message at or after line {}. Check the file and --start-line",
            self.name(),
            self.start_line
        );
        Ok(None)
    }

    fn warn_about_message(&mut self, number: usize, outgoing: &Outgoing, body_count: BodyCount) {
        let message = &outgoing.message;
        if let Some(queue) = &outgoing.intended_queue
            && !is_addressed_to_queue(message, queue)
        {
            let text = format_args!(
                "it names queue {queue}, but a message goes to every queue that its exchange and \
                 key lead to. If it was published before, other queues may get a duplicate. \
                 --dry-run lists the queues. To reach only one queue, use the exchange \"\" and \
                 the queue's name as the routing_key"
            );
            self.warn_once(LineWarning::NamesAQueue, number, text);
        }
        match body_count {
            BodyCount::None => {
                let text = "it has no body or payload, so its message is empty. If you did not \
                    mean that, put the content in the field body";
                self.warn_once(LineWarning::NoBody, number, text);
            }
            BodyCount::One => {}
            BodyCount::Two => {
                let text = "its body and its payload differ, and only body is sent. To send the \
                    payload, remove body";
                self.warn_once(LineWarning::TwoBodies, number, text);
            }
        }
        if direct_reply::is_direct_reply(message) {
            self.warn_once(LineWarning::DirectReply, number, direct_reply::CAVEAT);
        }
    }

    fn warn_about_misplaced_properties(&mut self, number: usize) {
        let fields = self.reader.field_names();
        if fields == self.previous_fields {
            return;
        }
        for property in properties::NAMES {
            // As fields of a line, `headers` is sent, and `timestamp` is the time of a log entry.
            if matches!(property, "headers" | "timestamp") {
                continue;
            }
            let wanted = batch::normalized_name(property);
            if fields
                .iter()
                .any(|field| batch::normalized_name(field) == wanted)
            {
                let text = format_args!(
                    "its field {property} is not sent. To send it, move it into a JSON object in \
                     the field `properties`"
                );
                self.warn_once(LineWarning::MisplacedProperty(property), number, text);
            }
        }
        self.previous_fields = fields;
    }

    fn warn_once(&mut self, warning: LineWarning, number: usize, text: impl fmt::Display) {
        if self.warnings_given.insert(warning) {
            let text =
                format!("line {number}: {text}. This warning is not repeated for later lines.");
            render::remark("warning", text);
        }
    }
}

/// Whether the default exchange takes the message to this queue and to no other.
fn is_addressed_to_queue(message: &Message, queue: &Name) -> bool {
    message.exchange.is_empty() && **queue == *message.routing_key.as_bytes()
}

fn to_outgoing(
    number: usize,
    line: &Line<'_>,
    default_properties: &Properties,
) -> Result<Outgoing> {
    let PublishTarget::Exchange { name, routing_key } = line.target()? else {
        bail!(
            "the line has a protocol and an address, but `publish` sends only by AMQP 0-9-1. \
             Give an exchange and a routing_key instead. To find them, run `unrouted explain` \
             with --protocol and --address"
        );
    };
    let headers = line.headers()?;
    check_header_names(&headers)?;
    let mut message = Message::new(name, routing_key, body::from_line(line)?);
    match line.exact_properties()? {
        Some(exact) => {
            let routing_key = line.exact_key(&message.routing_key)?;
            Publishing::make_exact(&mut message, &routing_key, &exact)?;
        }
        None => {
            let given = line.properties.as_ref();
            message.properties = properties::from_line(given, default_properties)?;
        }
    }
    Ok(Outgoing {
        line: Some(number),
        vhost: line.vhost.as_deref().map(Name::from),
        intended_queue: line.queue.as_deref().map(Name::from),
        message,
        headers,
    })
}

/// Fails if a name is too long for AMQP, also in a nested table.
fn check_header_names(headers: &Table) -> Result<()> {
    for (name, value) in headers.iter() {
        header::check_length("a header's name", name)?;
        check_nested_names(value)?;
    }
    Ok(())
}

fn check_nested_names(value: &Value) -> Result<()> {
    match value {
        Value::Table(table) => check_header_names(table)?,
        Value::Array(items) => {
            for item in items {
                check_nested_names(item)?;
            }
        }
        _ => {}
    }
    Ok(())
}
