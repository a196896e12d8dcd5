//! A broker's message counters, and the traffic through each exchange that they add up to.

mod counters;
mod flows;
mod replies;
mod restart;

pub use counters::{Counters, Drops, Measure};
pub(crate) use counters::{DropPeriod, Series};
pub use flows::{Flow, Traffic};
pub(crate) use replies::counts_replies_as_drops;
pub(crate) use restart::RestartSigns;
