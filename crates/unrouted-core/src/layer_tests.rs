//! Checks that each layer imports only from itself and the layers below it. Tests are exempt.
//!
//! A layer is one of the top folders of `src`.

use std::fs;
use std::path::{Path, PathBuf};

/// From the lowest to the highest.
const LAYERS: [&str; 5] = ["model", "read", "routing", "analysis", "plan"];

#[test]
fn no_layer_imports_from_above_or_through_lib_rs() {
    let source_folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut violations = Vec::new();
    for (index, layer) in LAYERS.iter().enumerate() {
        for file in files_without_tests(&source_folder.join(layer)) {
            let text = fs::read_to_string(&file).unwrap();
            let path = file.strip_prefix(&source_folder).unwrap();
            for line in lines_of_code(&text) {
                if breaks_layering(line, path, &LAYERS[..=index]) {
                    violations.push(format!("{}: {}", path.display(), line.trim()));
                }
            }
        }
    }
    assert!(violations.is_empty(), "\n{}", violations.join("\n"));
}

#[test]
fn the_check_sees_each_kind_of_violation() {
    let breaks = |line| breaks_layering(line, Path::new("read/term/mod.rs"), &LAYERS[..2]);
    assert!(!breaks("use crate::model::name::Name;"));
    assert!(!breaks("use super::import::Importer;"));
    assert!(breaks("use crate::routing::route::Router;"));
    assert!(breaks("use crate::Name;"));
    assert!(breaks("use super::super::Name;"));
}

/// Whether a line of code imports from a layer that is not allowed, or through `lib.rs`. `path` is
/// that of the line's file, below `src`.
fn breaks_layering(line: &str, path: &Path, allowed_layers: &[&str]) -> bool {
    let mut module_depth = path.components().count();
    if path.ends_with("mod.rs") {
        module_depth -= 1;
    }
    // As many `super::` as the module is deep lead to `lib.rs`.
    if line.contains(&"super::".repeat(module_depth)) {
        return true;
    }
    let is_allowed = |import: &str| allowed_layers.iter().any(|layer| import.starts_with(layer));
    !line.split("crate::").skip(1).all(is_allowed)
}

/// The lines above a file's unit tests, without the comments.
fn lines_of_code(text: &str) -> impl Iterator<Item = &str> {
    text.lines()
        .take_while(|line| *line != "mod tests {")
        .filter(|line| !line.trim_start().starts_with("//"))
}

/// Test code is in files or folders whose names end in `tests` or start with `fake_`.
fn files_without_tests(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_string_lossy();
        if name.ends_with("tests") || name.starts_with("fake_") {
            continue;
        }
        if path.is_dir() {
            files.extend(files_without_tests(&path));
        } else if path.extension().is_some_and(|ending| ending == "rs") {
            files.push(path);
        }
    }
    files
}
