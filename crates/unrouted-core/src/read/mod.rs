//! Turns what brokers send and what people save into a snapshot.

pub(crate) mod api;
pub(crate) mod clients;
pub mod import;
pub(crate) mod links;
pub(crate) mod live;
pub(crate) mod runtime;
pub(crate) mod scrape;
pub mod term;
