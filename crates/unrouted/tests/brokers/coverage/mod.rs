//! A report names what was not examined, and nothing passes or clears without being examined.

mod busy_twins;
mod reports;
mod watcher;
