//! Turns what brokers send and what people save into a snapshot.

pub(crate) mod api;
pub(crate) mod clients;
pub(crate) mod events;
pub mod import;
pub(crate) mod links;
pub(crate) mod live;
mod queue_counts;
pub(crate) mod runtime;
pub(crate) mod scrape;
pub mod term;
