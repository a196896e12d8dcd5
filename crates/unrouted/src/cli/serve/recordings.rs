//! What the console shows without a broker: files, or the demo.

use std::io::{self, Read};
use std::path::PathBuf;

use anyhow::Result;
use flate2::read::GzDecoder;
use tempfile::TempDir;
use unrouted_core::import::{Chosen, Importer};
use unrouted_core::{Ignores, Snapshot};

use crate::checking::Criteria;
use crate::cli::demo;
use crate::console::connection::{ConnectionSetup, ConsoleSource, RecordedVisit};
use crate::console::state::Connections;
use crate::render;
use crate::watch::{CheckedSnapshot, WatchHandle, WatchStatus};

// The example `record_demo` writes these three.
const SHOP_SNAPSHOT: &[u8] = include_bytes!("../../../assets/shop/snapshot.json.gz");
const SHOP_HISTORY: &[u8] = include_bytes!("../../../assets/shop/history.sqlite.gz");
const SHOP_VISIT: &[u8] = include_bytes!("../../../assets/shop/visit.json.gz");

pub(super) fn checked_once(
    name: String,
    snapshot: Snapshot,
    criteria: &Criteria,
    visit: Option<Box<RecordedVisit>>,
) -> ConnectionSetup {
    let check = CheckedSnapshot::new(snapshot, criteria);
    ConnectionSetup {
        id: None,
        source: ConsoleSource::Recording { name, visit },
        watcher: WatchHandle::fixed(WatchStatus::of(check)),
        ignores: Ignores::new(&criteria.ignore),
    }
}

pub(super) fn demo() -> Result<Connections> {
    let criteria = Criteria::default();
    let incident = checked_once("Demo incident".into(), demo::incident()?, &criteria, None);

    let mut importer = Importer::default();
    importer.add("the built-in shop", SHOP_SNAPSHOT.to_vec(), Chosen::ByName)?;
    let mut visit: Box<RecordedVisit> = serde_json::from_reader(GzDecoder::new(SHOP_VISIT))?;
    match write_temporary_file(GzDecoder::new(SHOP_HISTORY)) {
        Ok(file) => visit.history = Some(file),
        // A container may have no folder to write to.
        Err(error) => render::remark("note", format!("the demo has no history: {error}")),
    }
    let snapshot = importer.finish(None)?;
    let shop = checked_once("Demo shop".into(), snapshot, &criteria, Some(visit));

    let with_id = |id: &str, setup| ConnectionSetup {
        id: Some(id.into()),
        ..setup
    };
    Ok(Connections {
        served: vec![with_id("incident", incident), with_id("shop", shop)],
        unserved: Vec::new(),
        has_default: true,
    })
}

/// SQLite may put further files beside its own, so the file gets a folder.
fn write_temporary_file(mut content: impl Read) -> io::Result<(TempDir, PathBuf)> {
    let folder = TempDir::with_prefix("unrouted-demo-")?;
    let path = folder.path().join("history.sqlite");
    io::copy(&mut content, &mut std::fs::File::create(&path)?)?;
    Ok((folder, path))
}
