//! Messages from a file, one a line, as JSON lines or CSV. Streamed, so memory does not grow with the file.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value as Json;
use serde_json::value::RawValue;
use unrouted_core::Table;
use unrouted_core::phrase::excerpt;

use crate::{files, header};

/// RabbitMQ's own limit on a message is 512 MiB.
const LONGEST_LINE: u64 = 600 << 20;
/// How far down a CSV header may stand, below a title.
const HEADER_WITHIN: usize = 10;
const COLUMNS: [&str; 12] = [
    "vhost",
    "exchange",
    "routing_key",
    "headers",
    "queue",
    "body",
    "time",
    "timestamp",
    "payload",
    "payload_encoding",
    "payload_bytes",
    "properties",
];

/// Where each of [`COLUMNS`] stands in a row.
type Places = [Option<usize>; COLUMNS.len()];

/// One message. Other fields of its line are ignored.
#[derive(Deserialize)]
pub(crate) struct Line<'l> {
    #[serde(borrow, default)]
    pub(crate) vhost: Option<Cow<'l, str>>,
    #[serde(borrow)]
    pub(crate) exchange: Cow<'l, str>,
    #[serde(borrow)]
    pub(crate) routing_key: Cow<'l, str>,
    #[serde(default)]
    headers: Option<serde_json::Map<String, Json>>,
    #[serde(borrow, default)]
    pub(crate) queue: Option<Cow<'l, str>>,
    #[serde(default)]
    /// Kept as it was written, so that large numbers and the order of fields survive.
    pub(crate) body: Option<Box<RawValue>>,
    /// The management API's name for the body. `explain` needs neither it nor the next two, so they may hold anything.
    #[serde(default)]
    pub(crate) payload: Option<Box<RawValue>>,
    #[serde(default)]
    pub(crate) payload_encoding: Option<Json>,
    #[serde(default)]
    pub(crate) payload_bytes: Option<Json>,
    #[serde(default)]
    pub(crate) properties: Option<Json>,
    #[serde(default)]
    time: Option<Json>,
    #[serde(default)]
    timestamp: Option<Json>,
}

impl Line<'_> {
    /// When it was published, if the line says.
    pub(crate) fn time(&self) -> Result<Option<i64>> {
        let text = |time: &Json| time.as_str().map_or_else(|| time.to_string(), String::from);
        self.time
            .as_ref()
            .or(self.timestamp.as_ref())
            .map(|time| crate::clock::instant(&text(time)).map_err(anyhow::Error::msg))
            .transpose()
    }

    pub(crate) fn has_time(&self) -> bool {
        self.time.is_some() || self.timestamp.is_some()
    }

    /// Those in `headers`, and those in `properties`, where the management API has them.
    pub(crate) fn headers(&self) -> Result<Table> {
        let nested = self
            .properties
            .as_ref()
            .and_then(|properties| properties.get("headers")?.as_object());
        let Some(nested) = nested else {
            return Ok(self
                .headers
                .as_ref()
                .map(Table::from_json)
                .unwrap_or_default());
        };
        let mut all = nested.clone();
        for (name, value) in self.headers.iter().flatten() {
            let other = all.insert(name.clone(), value.clone());
            ensure!(
                other.is_none_or(|other| other == *value),
                "the header {:?} has one value in headers and another in properties",
                excerpt(name, 40)
            );
        }
        Ok(Table::from_json(&all))
    }
}

enum Layout {
    Undecided,
    Json,
    /// The delimiter, the number of cells in a row, and the columns.
    Csv(u8, usize, Box<Places>),
}

pub(crate) struct Batch {
    pub(crate) name: String,
    reader: BufReader<Box<dyn Read + Send>>,
    layout: Layout,
    /// The names in a CSV header.
    columns: Vec<String>,
    /// The header has a space after each delimiter, so spaces there are no part of a cell.
    is_spaced: bool,
    text: Vec<u8>,
    lines_read: usize,
    has_messages: bool,
}

impl Batch {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let (name, mut raw) = (files::shown(path), BufReader::new(files::open(path)?));
        let is_packed = raw
            .fill_buf()
            .with_context(|| format!("cannot read {name}"))?
            .starts_with(&[0x1f, 0x8b]);
        let plain: Box<dyn Read + Send> = if is_packed {
            Box::new(MultiGzDecoder::new(raw))
        } else {
            Box::new(raw)
        };
        let decoded = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(plain);
        Ok(Self {
            name,
            reader: BufReader::with_capacity(1 << 16, Box::new(decoded)),
            layout: Layout::Undecided,
            columns: Vec::new(),
            is_spaced: false,
            text: Vec::new(),
            lines_read: 0,
            has_messages: false,
        })
    }

    /// Whether the next line has to be waited for, which is the moment to flush what has been written.
    pub(crate) fn is_drained(&self) -> bool {
        !self.reader.buffer().contains(&b'\n')
    }

    /// The number of the line after the last message, which in CSV may have taken several.
    pub(crate) fn next_line(&self) -> usize {
        self.lines_read + 1
    }

    /// The names of the last message's fields, also of those that are ignored.
    pub(crate) fn field_names(&self) -> Vec<String> {
        if let Layout::Csv(..) = self.layout {
            return self.columns.clone();
        }
        serde_json::from_slice::<BTreeMap<String, IgnoredAny>>(&self.text)
            .unwrap_or_default()
            .into_keys()
            .collect()
    }

    /// The next message with its line number. The inner error is one bad line; the outer ends the batch.
    pub(crate) fn next(&mut self) -> Result<Option<(usize, Result<Line<'_>>)>> {
        loop {
            self.text.clear();
            let number = self.lines_read + 1;
            if !self.read_line()? {
                ensure!(
                    !matches!(self.layout, Layout::Undecided) || number == 1,
                    "{}",
                    self.unrecognised()
                );
                // What a failed export leaves must not pass as a batch in which all went well.
                ensure!(self.has_messages, "{} holds no messages", self.name);
                return Ok(None);
            }
            ensure!(
                number > 1 || !self.text.trim_ascii_end().contains(&b'\r'),
                "{}: its lines end in a carriage return alone; save it with LF or CRLF",
                self.name
            );
            match self.layout {
                _ if self.text.iter().all(|byte| b" \t\r\n,;".contains(byte)) => continue,
                Layout::Undecided if self.text.trim_ascii_start().starts_with(b"{") => {
                    self.layout = Layout::Json
                }
                Layout::Undecided if opens_a_json_array(&self.text) => {
                    bail!(
                        "{} is a JSON array, and a batch has one object a line; `jq -c '.[]'` converts it",
                        self.name
                    )
                }
                Layout::Undecided => {
                    self.layout = csv_header(&self.text)?.unwrap_or(Layout::Undecided);
                    if let Layout::Csv(delimiter, ..) = self.layout {
                        self.columns = cells(&self.text, delimiter)?
                            .iter()
                            .map(String::from)
                            .collect();
                        self.is_spaced = self.columns[1..].iter().all(|name| name.starts_with(' '));
                    }
                    ensure!(
                        !matches!(self.layout, Layout::Undecided) || number < HEADER_WITHIN,
                        "{}",
                        self.unrecognised()
                    );
                    continue;
                }
                Layout::Json => {}
                Layout::Csv(delimiter, ..) => self.complete_row(delimiter)?,
            }
            self.has_messages = true;
            return Ok(Some((number, self.parse())));
        }
    }

    /// Reads on while a quoted cell is open, since it may hold a newline.
    fn complete_row(&mut self, delimiter: u8) -> Result<()> {
        loop {
            if self.is_spaced {
                let mut place = Place::CellStart;
                self.text.retain(|&byte| {
                    let is_padding = place == Place::CellStart && byte == b' ';
                    if !is_padding {
                        place = place.after(byte, delimiter);
                    }
                    !is_padding
                });
            }
            if !ends_in_quotes(&self.text, delimiter) || !self.read_line()? {
                return Ok(());
            }
        }
    }

    fn unrecognised(&self) -> String {
        format!(
            "{}: not recognised. Expected one JSON object a line, or CSV whose header has exchange and routing_key",
            self.name
        )
    }

    fn read_line(&mut self) -> Result<bool> {
        let room = LONGEST_LINE - self.text.len() as u64;
        let read = (&mut self.reader)
            .take(room)
            .read_until(b'\n', &mut self.text);
        let read = read.with_context(|| {
            format!(
                "{}, line {}: cannot read on",
                self.name,
                self.lines_read + 1
            )
        })?;
        ensure!(
            (read as u64) < room,
            "{}, line {}: the line is longer than 600 MiB",
            self.name,
            self.lines_read + 1
        );
        self.lines_read += 1;
        Ok(read > 0)
    }

    fn parse(&self) -> Result<Line<'_>> {
        let text = str::from_utf8(&self.text)
            .map_err(|_| anyhow!("it is not UTF-8; save the file as UTF-8"))?;
        let line = match self.layout {
            Layout::Csv(delimiter, width, ref places) => {
                csv_line(text, delimiter, width, **places)?
            }
            _ if !text.trim_start().starts_with('{') => {
                bail!("`{}` is not a JSON object", excerpt(text, 40))
            }
            _ => serde_json::from_str(text).map_err(|error| {
                let message = error.to_string();
                let cause = message
                    .rsplit_once(" at line ")
                    .map_or(&*message, |(cause, _)| cause);
                if error.is_eof() {
                    anyhow!("the JSON is cut short")
                } else {
                    anyhow!("{} at column {}", excerpt(cause, 120), error.column())
                }
            })?,
        };
        header::short("the exchange's name", line.exchange.as_bytes())?;
        header::short("the routing key", line.routing_key.as_bytes())?;
        Ok(line)
    }
}

/// As the management API answers a request for messages.
fn opens_a_json_array(text: &[u8]) -> bool {
    let Some(rest) = text.trim_ascii().strip_prefix(b"[") else {
        return false;
    };
    matches!(rest.trim_ascii_start().first(), None | Some(b'{' | b']'))
}

/// Where a reader stands in a row of CSV.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    CellStart,
    Unquoted,
    Quoted,
    /// After a quote that ends the cell, unless another follows.
    AfterQuote,
}

impl Place {
    /// A quote opens a cell only at the cell's start.
    fn after(self, byte: u8, delimiter: u8) -> Self {
        match self {
            Self::Quoted if byte == b'"' => Self::AfterQuote,
            Self::Quoted => Self::Quoted,
            Self::CellStart | Self::AfterQuote if byte == b'"' => Self::Quoted,
            _ if byte == delimiter => Self::CellStart,
            _ => Self::Unquoted,
        }
    }
}

fn ends_in_quotes(text: &[u8], delimiter: u8) -> bool {
    text.iter().fold(Place::CellStart, |place, &byte| {
        place.after(byte, delimiter)
    }) == Place::Quoted
}

fn cells(text: &[u8], delimiter: u8) -> Result<csv::StringRecord> {
    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .delimiter(delimiter)
        .buffer_capacity(text.len() + 1)
        .from_reader(text);
    Ok(reader.records().next().transpose()?.unwrap_or_default())
}

/// What `Routing Key`, `routingKey` and `routing_key` have in common.
pub(crate) fn plain(name: &str) -> String {
    name.to_lowercase()
        .replace(|character: char| !character.is_alphanumeric(), "")
}

fn csv_header(text: &[u8]) -> Result<Option<Layout>> {
    for delimiter in *b",;\t|" {
        let names: Vec<String> = cells(text, delimiter)
            .unwrap_or_default()
            .iter()
            .map(plain)
            .collect();
        let places = COLUMNS.map(|column| names.iter().position(|name| *name == plain(column)));
        if let [_, Some(_), Some(_), ..] = places {
            let twice = COLUMNS
                .iter()
                .find(|column| names.iter().filter(|name| **name == plain(column)).count() > 1);
            ensure!(
                twice.is_none(),
                "the header has the column {} twice",
                twice.unwrap_or(&"")
            );
            return Ok(Some(Layout::Csv(
                delimiter,
                names.len()
                    - names
                        .iter()
                        .rev()
                        .take_while(|name| name.is_empty())
                        .count(),
                Box::new(places),
            )));
        }
    }
    Ok(None)
}

fn csv_line(text: &str, delimiter: u8, width: usize, places: Places) -> Result<Line<'static>> {
    ensure!(
        !ends_in_quotes(text.as_bytes(), delimiter),
        "a quoted cell is never closed"
    );
    let row = cells(text.as_bytes(), delimiter)?;
    ensure!(
        row.len() >= width && row.iter().skip(width).all(str::is_empty),
        "the row has {} cells and the header {width}",
        row.len()
    );
    let [
        vhost,
        exchange,
        routing_key,
        headers,
        queue,
        body,
        time,
        timestamp,
        payload,
        encoding,
        bytes,
        properties,
    ] = places.map(|place| {
        row.get(place?)
            .filter(|cell| !cell.is_empty())
            .map(String::from)
    });
    let json_or_text = |cell: String| serde_json::from_str(&cell).unwrap_or(Json::String(cell));
    Ok(Line {
        payload: payload
            .as_ref()
            .map(serde_json::value::to_raw_value)
            .transpose()?,
        payload_encoding: encoding.map(Json::from),
        payload_bytes: bytes.map(json_or_text),
        properties: properties.map(json_or_text),
        vhost: vhost.map(Cow::from),
        exchange: exchange.unwrap_or_default().into(),
        routing_key: routing_key.unwrap_or_default().into(),
        headers: headers
            .map(|cell| serde_json::from_str(&cell))
            .transpose()
            .context("the headers cell must be a JSON object")?,
        queue: queue.map(Cow::from),
        time: time.map(Json::from),
        timestamp: timestamp.map(Json::from),
        body: body
            .as_ref()
            .map(serde_json::value::to_raw_value)
            .transpose()?,
    })
}
