//! Turns results into text and JSON on stdout.

pub(crate) mod check;
pub(crate) mod check_summary;
pub(crate) mod diff;
pub(crate) mod explain;
pub(crate) mod fleet;
pub(crate) mod github;
pub(crate) mod journal;
pub(crate) mod junit;
pub(crate) mod losses;
mod markdown;
pub(crate) mod progress;
pub(crate) mod repair;
mod repeats;
pub(crate) mod replay;
pub(crate) mod sarif;
pub(crate) mod survey;
pub(crate) mod verdict;

use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use anstyle::{AnsiColor, Style};
use serde::Serialize;
use unrouted_core::Name;

pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default().bold();
pub(crate) const BAD: Style = AnsiColor::Red.on_default().bold();
pub(crate) const DOUBTFUL: Style = AnsiColor::Yellow.on_default().bold();
pub(crate) const NOTABLE: Style = AnsiColor::Cyan.on_default();

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum OutputFormat {
    Text,
    Json,
}

#[derive(clap::Args)]
pub(crate) struct FormatOption {
    /// The format of the result
    #[arg(long, env = "UNROUTED_FORMAT", default_value = "text")]
    pub(crate) format: OutputFormat,
}

impl FormatOption {
    /// Prints `value` as JSON, or else what `text` writes.
    pub(crate) fn print(
        &self,
        value: &impl Serialize,
        text: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        print_as(self.format, |out| match self.format {
            OutputFormat::Text => text(out),
            OutputFormat::Json => {
                serde_json::to_writer_pretty(&mut *out, value)?;
                writeln!(out)
            }
        })
    }
}

/// The formats of a report that people may pass on.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum DocumentFormat {
    Text,
    Json,
    Markdown,
}

impl DocumentFormat {
    fn print(
        self,
        value: &impl Serialize,
        text: impl FnOnce(&mut dyn Write) -> io::Result<()>,
        markdown: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        let format = match self {
            Self::Text => OutputFormat::Text,
            Self::Json => OutputFormat::Json,
            Self::Markdown => return print_unfiltered(markdown),
        };
        FormatOption { format }.print(value, text)
    }
}

/// A result's JSON with one more field, which names the cluster.
#[derive(Serialize)]
pub(crate) struct WithClusterName<'r, T> {
    #[serde(flatten)]
    pub(crate) result: &'r T,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cluster: Option<&'r Name>,
}

/// Adds a colour. Printing removes it again, unless the output is a terminal that wants it.
pub(crate) fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

/// Prints text on stdout, through the filter that removes colours where they are not wanted.
pub(crate) fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    print_as(OutputFormat::Text, write)
}

/// Prints byte for byte, as JSON is printed. For other formats that programs read, such as CSV.
pub(crate) fn print_unfiltered(
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    print_as(OutputFormat::Json, write)
}

/// Prints on stdout. Only text passes the filter that removes colours.
///
/// A reader that closes the pipe early causes no error, so the exit code stays that of the result.
pub(crate) fn print_as(
    format: OutputFormat,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    // JSON has no colour to remove, and the filter would also remove a DEL character from a name.
    let stdout: Box<dyn Write> = if format == OutputFormat::Json {
        Box::new(io::stdout().lock())
    } else {
        Box::new(anstream::stdout().lock())
    };
    let mut out = BufWriter::with_capacity(1 << 16, stdout);
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// Prints `label: text` on stderr, where it does not mix with the result.
pub(crate) fn remark(label: &str, text: impl Display) {
    let label = paint(DOUBTFUL, format_args!("{label}:"));
    let _ = writeln!(anstream::stderr(), "{label} {text}");
}
