//! A broker's message counters, and the traffic through each exchange that they add up to.

mod counters;
mod flows;
mod queues;
mod replies;
mod restart;

pub use counters::{Counters, Drops, Measure};
pub(crate) use counters::{DropPeriod, Series};
pub use flows::{Flow, Traffic};
#[cfg(test)]
pub(crate) use queues::ClusterTotals;
pub use queues::QueueCounters;
pub(crate) use queues::{
    Contents, CountOrigin, CountedType, Death, DeathCounter, LastingCounts, Moved, NodeDeaths,
    Place, QueueCounts, positive, signed,
};
pub(crate) use replies::counts_replies_as_drops;
pub(crate) use restart::RestartSigns;
