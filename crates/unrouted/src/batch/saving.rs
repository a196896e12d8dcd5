//! Writes messages to a file, as lines that `publish --batch` sends exactly.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;
use unrouted_core::Name;
use unrouted_core::phrase::count;
use unrouted_core::plan::replay::ExactMessage;

use super::exact;
use crate::{config, files};

pub(crate) struct SavedLines {
    file: BufWriter<std::fs::File>,
    path: PathBuf,
    vhost: Name,
    lines: usize,
}

impl SavedLines {
    /// An existing file may hold the only copies of other messages, so it is never replaced.
    pub(crate) fn create(path: &Path, vhost: &Name) -> Result<Self> {
        ensure!(
            path != Path::new("-"),
            "--output needs a file, because the plan goes to stdout. Give a file's name"
        );
        let mut options = std::fs::File::options();
        options.write(true).create_new(true);
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let file = options.open(path).with_context(|| {
            let name = files::display_name(path);
            format!("--output needs a new file, and {name} cannot be created")
        })?;
        Ok(Self {
            file: BufWriter::new(file),
            path: path.into(),
            vhost: vhost.clone(),
            lines: 0,
        })
    }

    pub(crate) fn write(&mut self, message: &ExactMessage) -> io::Result<()> {
        exact::write_line(&mut self.file, &self.vhost, message)?;
        self.lines += 1;
        // The message may be moved next, so its line must not wait in the buffer.
        self.file.flush()
    }

    /// Returns a note that says what was saved. A file without a line is removed.
    pub(crate) fn finish(self) -> Result<String> {
        let name = files::display_name(&self.path);
        if self.lines == 0 {
            let _ = std::fs::remove_file(&self.path);
            return Ok(format!("no message was saved, so there is no file {name}"));
        }
        let synced = self.file.get_ref().sync_all();
        synced.with_context(|| format!("{name} may be incomplete"))?;
        Ok(format!("saved {} in {name}", count(self.lines, "message")))
    }
}

/// Keeps messages that the broker may have dropped, and returns a note that says where.
pub(crate) fn keep_rescued(messages: &[ExactMessage], vhost: &Name) -> String {
    let write_all = |mut out: &mut dyn Write| {
        let mut each = messages.iter();
        each.try_for_each(|message| exact::write_line(&mut out, vhost, message))
    };
    let to_file = || -> Result<PathBuf> {
        let folder = config::data_file("").context("there is no home folder")?;
        std::fs::create_dir_all(&folder)?;
        let mut file: NamedTempFile = tempfile::Builder::new()
            .prefix("rescued-")
            .suffix(".jsonl")
            .tempfile_in(folder)?;
        write_all(&mut file)?;
        file.as_file().sync_all()?;
        Ok(file.keep()?.1)
    };
    let place = match to_file() {
        Ok(path) => format!("in {}", files::display_name(&path)),
        Err(error) => {
            let _ = write_all(&mut io::stderr());
            format!("on stderr, because no file could be written ({error})")
        }
    };
    format!(
        "the queue has probably dropped or dead-lettered {} at its delivery limit. Copies are \
         {place}. Unless they have arrived as dead letters, put them back with `unrouted publish \
         --batch`",
        count(messages.len(), "message")
    )
}
