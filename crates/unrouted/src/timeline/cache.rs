//! Keeps a history's entries for a moment, because each open page asks for them again and again.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use anyhow::Result;
use unrouted_core::Name;

use super::Entry;
use crate::watch::past::Past;

/// Entries are used for this many times as long as it took to read them.
const KEEP_FACTOR: u32 = 20;

struct Cached {
    entries: Arc<[Entry]>,
    check: u64,
    until: Instant,
}

#[derive(Default)]
pub(crate) struct TimelineCache(Mutex<HashMap<Name, Cached>>);

impl TimelineCache {
    /// The entries of one vhost, oldest first. They were read after the check that has the number
    /// `check`.
    pub(crate) fn entries(&self, history: &Path, vhost: &Name, check: u64) -> Result<Arc<[Entry]>> {
        let mut by_vhost = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let began = Instant::now();
        by_vhost.retain(|_, cached| cached.check >= check && cached.until > began);
        if let Some(cached) = by_vhost.get(vhost) {
            return Ok(Arc::clone(&cached.entries));
        }
        let entries: Arc<[Entry]> = super::read(&mut Past::open(history)?, 0, Some(vhost))?.into();
        let cached = Cached {
            entries: Arc::clone(&entries),
            check,
            until: Instant::now() + KEEP_FACTOR * began.elapsed(),
        };
        by_vhost.insert(vhost.clone(), cached);
        Ok(entries)
    }
}
