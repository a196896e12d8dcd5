//! Reads a batch, which is a file of messages in JSON lines, a JSON array or CSV.
//!
//! The file is streamed, so the memory that is needed does not grow with its size.

mod csv_format;
mod details;
pub(crate) mod exact;
mod json_array;
mod line;
pub(crate) mod saving;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use flate2::bufread::MultiGzDecoder;
use serde::de::IgnoredAny;
use unrouted_core::import::utf8_reader;

pub(crate) use csv_format::normalized_name;
pub(crate) use details::{
    IgnoredField, MAX_EXPIRATION, PublishTarget, parse_protocol, whole_number,
};
pub(crate) use line::Line;

use crate::{files, render};
use csv_format::CsvHeader;

/// A little more than RabbitMQ's own limit for a message, which is 512 MiB.
const MAX_LINE_BYTES: u64 = 600 << 20;
/// The last line on which a CSV header can be. A title can stand above it.
const LAST_LINE_FOR_HEADER: usize = 10;
const BUFFER_BYTES: usize = 512 << 10;
const GZIP_SIGNATURE: [u8; 2] = [0x1f, 0x8b];

enum BatchFormat {
    /// No line has shown the format yet.
    Unknown,
    JsonLines,
    Csv(CsvHeader),
}

pub(crate) struct BatchReader {
    /// The file's name, for messages.
    pub(crate) name: String,
    reader: BufReader<Box<dyn Read + Send>>,
    format: BatchFormat,
    /// The text of the current message. In CSV that can be several lines.
    text: Vec<u8>,
    lines_read: usize,
    has_messages: bool,
}

impl BatchReader {
    /// Opens a file, or stdin for `-`. The file can be gzipped.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let name = files::display_name(path);
        let mut file = BufReader::new(files::open(path)?);
        let start = file
            .fill_buf()
            .with_context(|| format!("cannot read {name}"))?;
        let text: Box<dyn Read + Send> = if start.starts_with(&GZIP_SIGNATURE) {
            Box::new(MultiGzDecoder::new(file))
        } else {
            Box::new(file)
        };
        let buffered = |text: Box<dyn Read + Send>| BufReader::with_capacity(BUFFER_BYTES, text);
        let mut reader = buffered(Box::new(utf8_reader(text)));
        // An error comes again at the first line, which can say more about it.
        if reader.fill_buf().is_ok_and(json_array::starts) {
            let note = format!("{name} is a JSON array, so its items are numbered as lines");
            render::remark("note", note);
            reader = buffered(Box::new(json_array::ItemsAsLines::new(reader)));
        }
        Ok(Self {
            name,
            reader,
            format: BatchFormat::Unknown,
            text: Vec::new(),
            lines_read: 0,
            has_messages: false,
        })
    }

    /// The number of the next message's first line, and the message. `None` at the end.
    ///
    /// The inner error is about that one message. The outer error ends the batch.
    pub(crate) fn next(&mut self) -> Result<Option<(usize, Result<Line<'_>>)>> {
        loop {
            self.text.clear();
            let number = self.next_line();
            if !self.read_line()? {
                self.check_end(number)?;
                return Ok(None);
            }
            // A file with only CR line ends is read as one line, with the CRs inside it.
            if number == 1 && self.text.trim_ascii_end().contains(&b'\r') {
                bail!(
                    "{}: its lines end in a carriage return alone. Save it with LF or CRLF line \
                     ends",
                    self.name
                );
            }
            if has_no_values(&self.text) {
                continue;
            }
            // The first JSON object is already a message. A CSV header or a title is not, so the
            // loop goes on to the next line.
            match self.format {
                BatchFormat::Unknown if self.text.trim_ascii_start().starts_with(b"{") => {
                    self.format = BatchFormat::JsonLines;
                }
                BatchFormat::Unknown => {
                    self.look_for_csv_header(number)?;
                    continue;
                }
                BatchFormat::JsonLines => {}
                BatchFormat::Csv(_) => self.read_rest_of_csv_row()?,
            }
            self.has_messages = true;
            return Ok(Some((number, self.parse())));
        }
    }

    /// The whole JSON lines that have been read ahead, from the next one on.
    pub(crate) fn json_lines_at_hand(&self) -> Vec<&[u8]> {
        if !matches!(self.format, BatchFormat::JsonLines) {
            return Vec::new();
        }
        let lines = self.reader.buffer().split_inclusive(|byte| *byte == b'\n');
        lines.filter(|line| line.ends_with(b"\n")).collect()
    }

    /// Passes over the first of [`Self::json_lines_at_hand`], which has this many bytes.
    pub(crate) fn skip_line(&mut self, bytes: usize) {
        self.reader.consume(bytes);
        self.lines_read += 1;
    }

    /// Whether reading the next line may have to wait. The caller should then flush its output.
    pub(crate) fn may_have_to_wait(&self) -> bool {
        !self.reader.buffer().contains(&b'\n')
    }

    /// The number of the line after the current message.
    pub(crate) fn next_line(&self) -> usize {
        self.lines_read + 1
    }

    /// The names of the current message's fields, including those that are ignored.
    pub(crate) fn field_names(&self) -> Vec<String> {
        if let BatchFormat::Csv(header) = &self.format {
            return header.names.clone();
        }
        let fields: BTreeMap<String, IgnoredAny> =
            serde_json::from_slice(&self.text).unwrap_or_default();
        fields.into_keys().collect()
    }

    /// Fails if the file ended without any message. What a failed export leaves behind must not
    /// look like a batch in which everything went well.
    fn check_end(&self, line_after_last: usize) -> Result<()> {
        // The file had lines, but none was a JSON object or a CSV header.
        if matches!(self.format, BatchFormat::Unknown) && line_after_last > 1 {
            return Err(self.unrecognised());
        }
        ensure!(
            self.has_messages,
            "{} has no messages. Check that it is the right input, and \
             that the program which wrote it did not fail",
            self.name
        );
        Ok(())
    }

    /// Takes the current line as the CSV header if it is one, and otherwise as a title.
    fn look_for_csv_header(&mut self, line_number: usize) -> Result<()> {
        // Only an array at the very start is read, and not one below a title.
        ensure!(
            !json_array::starts(&self.text),
            "{}, line {line_number}: other text stands before the JSON array. Remove it",
            self.name
        );
        let header = CsvHeader::parse(&self.text)
            .with_context(|| format!("{}, line {line_number}", self.name))?;
        match header {
            Some(header) => self.format = BatchFormat::Csv(header),
            None if line_number >= LAST_LINE_FOR_HEADER => return Err(self.unrecognised()),
            None => {}
        }
        Ok(())
    }

    /// Reads more lines while a quoted cell is open, because such a cell can hold a newline.
    fn read_rest_of_csv_row(&mut self) -> Result<()> {
        // The format never changes here. The loop borrows it anew because `read_line` needs `self`.
        while let BatchFormat::Csv(header) = &self.format {
            header.remove_padding(&mut self.text);
            if !header.has_open_quote(&self.text) || !self.read_line()? {
                break;
            }
        }
        Ok(())
    }

    /// Appends the next line to `text`. Returns false at the end of the file.
    fn read_line(&mut self) -> Result<bool> {
        let number = self.next_line();
        let room = MAX_LINE_BYTES - self.text.len() as u64;
        let mut limited = self.reader.by_ref().take(room);
        let bytes_read = limited
            .read_until(b'\n', &mut self.text)
            .with_context(|| format!("{}, line {number}: cannot read the line", self.name))?;
        ensure!(
            (bytes_read as u64) < room,
            "{}, line {number}: the line is longer than 600 MiB, which is the limit. Check that \
             the file has one message on each line",
            self.name
        );
        self.lines_read += 1;
        Ok(bytes_read > 0)
    }

    fn parse(&self) -> Result<Line<'_>> {
        let Ok(text) = str::from_utf8(&self.text) else {
            bail!("the line is not UTF-8. Save the file as UTF-8");
        };
        match &self.format {
            BatchFormat::Csv(header) => header.parse_row(text),
            BatchFormat::JsonLines | BatchFormat::Unknown => Line::from_json(text),
        }
    }

    fn unrecognised(&self) -> anyhow::Error {
        anyhow!(
            "{}: the format is not recognised. Give one JSON object on each line, or CSV with the \
             columns exchange and routing_key, saved as UTF-8",
            self.name
        )
    }
}

/// Whether a line is blank, or is a row of empty CSV cells.
fn has_no_values(line: &[u8]) -> bool {
    line.iter().all(|byte| b" \t\r\n,;".contains(byte))
}
