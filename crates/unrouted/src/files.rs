//! Reads the files and folders of `--from`.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use unrouted_core::import::{Chosen, Importer};
use unrouted_core::{Name, Snapshot};

/// A folder for each node is one level; more than this is a link that loops.
const DEEPEST: usize = 8;

pub(crate) fn import(paths: &[PathBuf], vhost: Option<&Name>) -> Result<Snapshot> {
    let mut importer = Importer::default();
    for path in paths {
        add(&mut importer, path, 0)?;
    }
    Ok(importer.finish(vhost)?)
}

/// A path for messages, in which `-` is stdin.
pub(crate) fn shown(path: &Path) -> String {
    if path == Path::new("-") { "stdin".into() } else { path.to_string_lossy().replace(char::is_control, "?") }
}

pub(crate) fn open(path: &Path) -> Result<Box<dyn Read + Send>> {
    if path == Path::new("-") {
        return Ok(Box::new(std::io::stdin()));
    }
    Ok(Box::new(fs::File::open(path).with_context(|| format!("cannot read {}", shown(path)))?))
}

pub(crate) fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path)?.read_to_end(&mut bytes).with_context(|| format!("cannot read {}", shown(path)))?;
    Ok(bytes)
}

/// Text, however it was saved.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    Ok(unrouted_core::import::decode(&shown(path), read(path)?)?)
}

fn add(importer: &mut Importer, path: &Path, depth: usize) -> Result<()> {
    if !path.is_dir() {
        let chosen = if depth == 0 { Chosen::ByName } else { Chosen::WithFolder };
        return Ok(importer.add(&shown(path), read(path)?, chosen)?);
    }
    ensure!(depth < DEEPEST, "{}: folders are nested more than {DEEPEST} deep", shown(path));
    let entries = fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<PathBuf> = entries.with_context(|| format!("cannot read {}", shown(path)))?;
    let is_hidden = |entry: &Path| entry.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    entries.retain(|entry| !is_hidden(entry));
    for notes in entries.extract_if(.., |entry| entry.extension().is_some_and(|ending| ending == "md")) {
        importer.pass_over(&shown(&notes), "a Markdown file is read only when --from names it");
    }
    ensure!(!entries.is_empty(), "{}: the folder is empty", shown(path));
    entries.sort();
    entries.iter().try_for_each(|entry| add(importer, entry, depth + 1))
}
