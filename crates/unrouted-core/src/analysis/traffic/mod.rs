//! A broker's message counters, counts that outlast them, and why an exchange loses messages.

mod diagnosis;
mod drop_causes;
mod gauges;
mod holding_queues;
mod ledger;

pub(crate) use diagnosis::diagnose;
pub use gauges::{Gauges, HoldingQueue};
pub use ledger::{Count, Ledger, Window};

// These live in other modules. Other crates reach them through `unrouted_core::traffic`.
pub use crate::analysis::links::LinkHealth;
pub use crate::model::drop_timeline::DropTimeline;
pub use crate::model::traffic::{Counters, Drops, Flow, Measure, Traffic};
pub use crate::read::scrape::ScrapeError;
