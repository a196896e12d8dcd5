//! Sample files, and temporary folders.

use std::fs;
use std::path::Path;

/// The full path of a sample in `tests/data`.
pub(crate) fn data(path: &str) -> String {
    format!("{}/tests/data/{path}", env!("CARGO_MANIFEST_DIR"))
}

/// The text of a sample in `tests/data`.
pub(crate) fn read(path: &str) -> String {
    fs::read_to_string(data(path)).unwrap()
}

/// A temporary folder, which is removed when this value is dropped.
pub(crate) struct Scratch(tempfile::TempDir);

impl Scratch {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// The full path of a file in the folder. The file need not exist.
    pub(crate) fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().into()
    }

    /// Writes a file into the folder, and returns its full path.
    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.path(name);
        fs::create_dir_all(Path::new(&path).parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }
}
