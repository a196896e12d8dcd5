//! Reads files and folders, and replaces a file whole.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use unrouted_core::import::{Chosen, Importer, LARGEST_INPUT};
use unrouted_core::{Name, Snapshot};

/// A folder for each node is one level; more than this is a link that loops.
const DEEPEST: usize = 8;

pub(crate) fn import(paths: &[PathBuf], vhost: Option<&Name>) -> Result<Snapshot> {
    let mut importer = Importer::default();
    for path in paths {
        for file in list(path)? {
            if file.is_notes() {
                importer.pass_over(
                    &shown(&file.path),
                    "a Markdown file is read only when --from names it",
                );
            } else {
                importer.add(&shown(&file.path), read(&file.path)?, file.chosen)?;
            }
        }
    }
    Ok(importer.finish(vhost)?)
}

/// A path for messages, in which `-` is stdin.
pub(crate) fn shown(path: &Path) -> String {
    if path == Path::new("-") {
        "stdin".into()
    } else {
        path.to_string_lossy().replace(char::is_control, "?")
    }
}

pub(crate) fn open(path: &Path) -> Result<Box<dyn Read + Send>> {
    if path == Path::new("-") {
        return Ok(Box::new(std::io::stdin()));
    }
    Ok(Box::new(
        fs::File::open(path).with_context(|| format!("cannot read {}", shown(path)))?,
    ))
}

pub(crate) fn read(path: &Path) -> Result<Vec<u8>> {
    let (mut bytes, stated) = (Vec::new(), path.metadata().map_or(0, |file| file.len()));
    let fits = |size: u64| {
        ensure!(
            size <= LARGEST_INPUT,
            "{} is larger than 1 GiB",
            shown(path)
        );
        Ok(())
    };
    fits(stated)?;
    // Without room, reading says so itself.
    let _ = bytes.try_reserve_exact(stated as usize);
    open(path)?
        .take(LARGEST_INPUT + 1)
        .read_to_end(&mut bytes)
        .with_context(|| format!("cannot read {}", shown(path)))?;
    fits(bytes.len() as u64).map(|()| bytes)
}

/// Text, however it was saved.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    Ok(unrouted_core::import::decode(&shown(path), read(path)?)?)
}

pub(crate) struct File {
    pub(crate) path: PathBuf,
    pub(crate) chosen: Chosen,
}

impl File {
    pub(crate) fn is_notes(&self) -> bool {
        self.chosen == Chosen::WithFolder
            && self.path.extension().is_some_and(|ending| ending == "md")
    }
}

/// The file itself, or all that a folder holds, less the hidden ones.
pub(crate) fn list(path: &Path) -> Result<Vec<File>> {
    list_at(path, 0)
}

fn list_at(path: &Path, depth: usize) -> Result<Vec<File>> {
    if !path.is_dir() {
        return Ok(vec![File {
            path: path.into(),
            chosen: if depth == 0 {
                Chosen::ByName
            } else {
                Chosen::WithFolder
            },
        }]);
    }
    ensure!(
        depth < DEEPEST,
        "{}: folders are nested more than {DEEPEST} deep",
        shown(path)
    );
    let entries =
        fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<PathBuf> =
        entries.with_context(|| format!("cannot read {}", shown(path)))?;
    entries.retain(|entry| {
        !entry
            .file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
    });
    entries.sort();
    let files: Vec<Vec<File>> = entries
        .iter()
        .map(|entry| list_at(entry, depth + 1))
        .collect::<Result<_>>()?;
    ensure!(
        files.iter().flatten().any(|file| !file.is_notes()),
        "{}: the folder is empty",
        shown(path)
    );
    Ok(files.into_iter().flatten().collect())
}

/// What was there survives a failure, because the new file is put in place whole.
pub(crate) fn replace(path: &Path, write: impl FnOnce(&fs::File) -> io::Result<()>) -> Result<()> {
    let replace = || {
        // A device, a pipe or a link must be written to, not replaced.
        if path
            .symlink_metadata()
            .is_ok_and(|existing| !existing.is_file())
        {
            return write(&fs::File::create(path)?);
        }
        let file = tempfile::NamedTempFile::new_in(
            std::path::absolute(path)?
                .parent()
                .unwrap_or(Path::new("/")),
        )?;
        write(file.as_file())?;
        file.as_file().sync_all()?;
        file.persist(path).map(drop).map_err(|error| error.error)
    };
    replace().with_context(|| format!("cannot write {}", shown(path)))
}
