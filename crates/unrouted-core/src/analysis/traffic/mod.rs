//! A broker's message counters, counts that outlast them, and why an exchange loses messages.

mod diagnosis;
mod ledger;

pub(crate) use diagnosis::diagnose;
pub use ledger::{Count, Ledger, Window};

// These live in lower layers. Other crates reach them through `unrouted_core::traffic`.
pub use crate::model::traffic::{Counters, Drops, Flow, Measure, Traffic};
pub use crate::read::scrape::ScrapeError;
