//! Why an input, which is a file or a reply of the management API, cannot be used.

use std::error::Error;
use std::fmt;
use std::panic::AssertUnwindSafe;

/// What kind of problem an input has. A program should test the kind, and never the message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ImportErrorKind {
    /// The input is empty, or every input was skipped.
    Empty,
    /// The input is not text in UTF-8, or in UTF-16 with a byte order mark.
    NotText,
    /// The input is beyond a limit, or does not fit in memory.
    TooLarge,
    /// The input is in none of the formats that can be read.
    Unrecognised,
    /// A part is missing: the input is cut short, was filtered, or is from a failed command.
    Incomplete,
    /// The format is known, but the content breaks its rules.
    Invalid,
    /// The input can be read in more than one way.
    Ambiguous,
    /// The input has a format version that this release cannot read.
    UnsupportedVersion,
    /// A snapshot was given together with other inputs.
    SnapshotNotAlone,
}

/// An input that cannot be used: which one, at which line, and why.
///
/// The message is complete by itself. It already includes the text of the error that caused it.
#[derive(Debug)]
pub struct ImportError {
    kind: ImportErrorKind,
    input: Option<String>,
    line: Option<usize>,
    message: String,
    // Callers may rely on this error being unwind safe, which a bare `dyn Error` is not.
    source: Option<AssertUnwindSafe<Box<dyn Error + Send + Sync>>>,
}

impl ImportError {
    pub fn kind(&self) -> ImportErrorKind {
        self.kind
    }

    pub(crate) fn of(kind: ImportErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            input: None,
            line: None,
            message: message.into(),
            source: None,
        }
    }

    /// The content of the input called `name` is not valid.
    pub(crate) fn in_input(name: &str, message: impl Into<String>) -> Self {
        Self::of(ImportErrorKind::Invalid, message).with_input(name)
    }

    /// One line of the input called `name` is not valid.
    pub(crate) fn at_line(name: &str, line: usize, message: impl Into<String>) -> Self {
        Self::in_input(name, message).with_line(line)
    }

    pub(crate) fn with_input(mut self, name: &str) -> Self {
        self.input = Some(name.into());
        self
    }

    pub(crate) fn with_line(mut self, line: usize) -> Self {
        self.line = Some(line);
        self
    }

    pub(crate) fn caused_by(mut self, source: impl Error + Send + Sync + 'static) -> Self {
        self.source = Some(AssertUnwindSafe(Box::new(source)));
        self
    }
}

impl fmt::Display for ImportError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.input, self.line) {
            (Some(input), Some(line)) => write!(f, "{input}, line {line}: {}", self.message),
            (Some(input), None) => write!(f, "{input}: {}", self.message),
            (None, _) => f.write_str(&self.message),
        }
    }
}

impl Error for ImportError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        let AssertUnwindSafe(source) = self.source.as_ref()?;
        Some(source.as_ref())
    }
}
