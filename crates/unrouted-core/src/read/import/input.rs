//! The text of one input, and errors that point at a line in it.
//!
//! An input is one file or one reply of the management API.

use super::error::{ImportError, ImportErrorKind};

/// The decoded text of one input. An offset is a position in `text`, in bytes.
pub(super) struct InputText {
    /// What messages call the input. For a file, its path.
    pub(super) name: String,
    pub(super) text: String,
}

impl InputText {
    /// An error at the line that holds `offset`. Blank lines at the end of the text do not count.
    pub(super) fn error(
        &self,
        offset: usize,
        kind: ImportErrorKind,
        message: impl Into<String>,
    ) -> ImportError {
        let offset = offset.min(self.text.trim_end().len());
        ImportError::of(kind, message)
            .with_input(&self.name)
            .with_line(line_at(self.text.as_bytes(), offset))
    }

    /// The offset at which `part` starts. `part` must be a slice of `text`.
    pub(super) fn offset_of(&self, part: &str) -> usize {
        let start_of_text = self.text.as_ptr().addr();
        part.as_ptr().addr().saturating_sub(start_of_text)
    }

    /// The lines from `offset` on, each with its newline.
    pub(super) fn lines_from(&self, offset: usize) -> impl Iterator<Item = &str> {
        self.text[offset..].split_inclusive('\n')
    }

    /// The last part of the input's path.
    pub(super) fn file_name(&self) -> &str {
        last_part_of_path(&self.name)
    }
}

/// The number of the line that holds `offset`. The first line is 1.
pub(super) fn line_at(text: &[u8], offset: usize) -> usize {
    1 + text[..offset].iter().filter(|byte| **byte == b'\n').count()
}

/// What follows the last `/` or `\`, so that the paths of both Unix and Windows work.
pub(super) fn last_part_of_path(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}
