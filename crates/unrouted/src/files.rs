//! Reads files and folders, and replaces a file safely.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use unrouted_core::import::{Chosen, Importer, LARGEST_INPUT, decode};
use unrouted_core::{Name, Snapshot};

/// Real inputs are shallow, such as one folder for each node. A deep tree suggests a loop of links.
const MAX_FOLDER_DEPTH: usize = 8;

/// A file that the user named, or that is in a folder that the user named.
pub(crate) struct InputFile {
    pub(crate) path: PathBuf,
    /// Whether the user named the file itself, or its folder.
    pub(crate) chosen: Chosen,
}

impl InputFile {
    /// A Markdown file that was only found in a folder is taken to be notes, and is not read.
    pub(crate) fn is_markdown_in_folder(&self) -> bool {
        self.chosen == Chosen::WithFolder
            && self.path.extension().is_some_and(|ending| ending == "md")
    }
}

/// Reads files and folders into one snapshot. `vhost` is for the inputs that name none.
pub(crate) fn import(paths: &[PathBuf], vhost: Option<&Name>) -> Result<Snapshot> {
    let mut importer = Importer::default();
    for path in paths {
        for file in list(path)? {
            let name = display_name(&file.path);
            if file.is_markdown_in_folder() {
                importer.pass_over(&name, "a Markdown file is read only if --from names it");
            } else {
                importer.add(&name, read(&file.path)?, file.chosen)?;
            }
        }
    }
    Ok(importer.finish(vhost)?)
}

/// A path as messages show it: "stdin" for `-`, and without control characters.
pub(crate) fn display_name(path: &Path) -> String {
    if is_stdin(path) {
        "stdin".into()
    } else {
        path.to_string_lossy().replace(char::is_control, "?")
    }
}

/// Opens a file, or stdin for `-`.
pub(crate) fn open(path: &Path) -> Result<Box<dyn Read + Send>> {
    if is_stdin(path) {
        return Ok(Box::new(io::stdin()));
    }
    let file = fs::File::open(path).map_err(|error| cannot("read", path, &error))?;
    Ok(Box::new(file))
}

/// All the bytes of a file, or of stdin for `-`.
pub(crate) fn read(path: &Path) -> Result<Vec<u8>> {
    let stated_size = path.metadata().map_or(0, |file| file.len());
    check_size(path, stated_size)?;
    let mut bytes = Vec::new();
    // If there is not enough memory, the read below reports it.
    let _ = bytes.try_reserve_exact(stated_size as usize);
    // A pipe or a device states no size, so the read needs a limit of its own.
    let mut file = open(path)?.take(LARGEST_INPUT + 1);
    file.read_to_end(&mut bytes)
        .map_err(|error| cannot("read", path, &error))?;
    check_size(path, bytes.len() as u64)?;
    Ok(bytes)
}

/// The text of a file, in any of the forms that [`decode`] takes.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    Ok(decode(&display_name(path), read(path)?)?)
}

/// The file at `path`, or all the files below that folder except the hidden ones.
pub(crate) fn list(path: &Path) -> Result<Vec<InputFile>> {
    if path.is_dir() {
        return list_folder(path, 0);
    }
    Ok(vec![InputFile {
        path: path.into(),
        chosen: Chosen::ByName,
    }])
}

/// Replaces a file with what `write` writes. If that fails, the old file stays as it was.
pub(crate) fn replace(path: &Path, write: impl FnOnce(&fs::File) -> io::Result<()>) -> Result<()> {
    write_and_rename(path, write).map_err(|error| cannot("write", path, &error))
}

fn list_folder(folder: &Path, depth: usize) -> Result<Vec<InputFile>> {
    ensure!(
        depth < MAX_FOLDER_DEPTH,
        "{}: folders are nested more than {MAX_FOLDER_DEPTH} deep. Check for a symbolic link \
         that forms a loop, or name a deeper folder",
        display_name(folder)
    );
    let mut files = Vec::new();
    for path in visible_entries(folder).map_err(|error| cannot("read", folder, &error))? {
        if path.is_dir() {
            files.extend(list_folder(&path, depth + 1)?);
        } else {
            let chosen = Chosen::WithFolder;
            files.push(InputFile { path, chosen });
        }
    }
    ensure!(
        files.iter().any(|file| !file.is_markdown_in_folder()),
        "{}: the folder is empty, or has only hidden files and Markdown. Check the path, or name \
         a file",
        display_name(folder)
    );
    Ok(files)
}

/// The paths in a folder whose names do not start with a dot, sorted.
fn visible_entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if !entry.file_name().as_encoded_bytes().starts_with(b".") {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}

fn write_and_rename(
    path: &Path,
    write: impl FnOnce(&fs::File) -> io::Result<()>,
) -> io::Result<()> {
    // A rename would destroy a device, a pipe or a link, so those are written to directly.
    if path
        .symlink_metadata()
        .is_ok_and(|existing| !existing.is_file())
    {
        return write(&fs::File::create(path)?);
    }
    let absolute_path = std::path::absolute(path)?;
    let folder = absolute_path.parent().unwrap_or(Path::new("/"));
    let temporary = tempfile::NamedTempFile::new_in(folder)?;
    write(temporary.as_file())?;
    temporary.as_file().sync_all()?;
    temporary.persist(path)?;
    Ok(())
}

fn check_size(path: &Path, size: u64) -> Result<()> {
    ensure!(
        size <= LARGEST_INPUT,
        "{} is larger than 1 GiB, which is the limit for one input. Check that it is the right \
         file. For a snapshot or an export, save one vhost in each file",
        display_name(path)
    );
    Ok(())
}

fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// The error for a failed read or write, with advice for the usual causes.
fn cannot(verb: &str, path: &Path, error: &io::Error) -> anyhow::Error {
    let advice = match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => ". Check the path",
        io::ErrorKind::PermissionDenied => ". Check its permissions, and those of its folder",
        io::ErrorKind::IsADirectory => ". Name a file, and not a folder",
        io::ErrorKind::StorageFull | io::ErrorKind::ReadOnlyFilesystem => {
            ". Choose a path on a disk that is writable and has free space"
        }
        _ => "",
    };
    anyhow!("cannot {verb} {}: {error}{advice}", display_name(path))
}
