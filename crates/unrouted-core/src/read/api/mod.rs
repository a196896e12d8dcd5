//! Adds what the management API says about links, accounts and clients to a snapshot.
//!
//! Each method takes the objects of one reply. A list that is never added stays unread.

mod accounts;
mod clients;
mod links;

use serde_json::Value as Json;

use crate::model::name::Name;
use crate::model::snapshot::Snapshot;

/// A snapshot that has its vhosts, while further replies of the management API are added to it.
pub struct ApiReading<'a> {
    snapshot: &'a mut Snapshot,
}

impl<'a> ApiReading<'a> {
    pub fn new(snapshot: &'a mut Snapshot) -> Self {
        Self { snapshot }
    }

    /// Sorts what was added, and counts it for a comparison with an older snapshot.
    pub fn finish(self) {
        self.snapshot.finish_settings();
    }
}

/// `None` unless the value is a string.
fn text(value: &Json) -> Option<Name> {
    value.as_str().map(Name::from)
}
