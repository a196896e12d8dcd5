//! The queues and exchanges that a comparison passes over.
//!
//! Those are the ones that the user excludes, and always those whose names are generated for one
//! client. A restart of that client would otherwise look like a change.

use std::collections::BTreeSet;

use crate::model::glob;
use crate::model::name::Name;
use crate::model::phrase::{agree, count, list};
use crate::model::topology::Destination;

/// Patterns over the names of queues and exchanges. `*` stands for any characters, and `?` for one.
#[derive(Clone, Debug, Default)]
pub struct Exclusions {
    patterns: Vec<String>,
}

impl Exclusions {
    pub fn new(patterns: Vec<String>) -> Self {
        Self { patterns }
    }

    pub(crate) fn has_pattern_for(&self, name: &Name) -> bool {
        let mut patterns = self.patterns.iter();
        patterns.any(|pattern| glob::matches(pattern, &name.lossy()))
    }

    pub(crate) fn covers(&self, object: &Destination) -> bool {
        object.has_generated_name() || self.has_pattern_for(&object.name)
    }
}

/// What one comparison has passed over, so that its result can say so.
#[derive(Clone, Debug, Default)]
pub(crate) struct PassedOver {
    generated: BTreeSet<Destination>,
    excluded: BTreeSet<Destination>,
}

impl PassedOver {
    /// Whether to pass over the object. If so, it is remembered.
    pub(crate) fn takes(&mut self, exclusions: &Exclusions, object: Destination) -> bool {
        if object.has_generated_name() {
            self.generated.insert(object);
        } else if exclusions.has_pattern_for(&object.name) {
            self.excluded.insert(object);
        } else {
            return false;
        }
        true
    }

    pub(crate) fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        for (objects, reason) in [
            (&self.generated, "a name that is generated for one client"),
            (&self.excluded, "a name that is excluded"),
        ] {
            if !objects.is_empty() {
                notes.push(format!(
                    "passed over {} that {} {reason}: {}",
                    count(objects.len(), "object"),
                    agree(objects.len(), "has", "have"),
                    list(objects)
                ));
            }
        }
        notes
    }
}
