//! Watches a broker, for `unrouted watch` and for the console.
//!
//! Only the [`Watcher`] reads the broker. Everyone else reads its status through a [`WatchHandle`],
//! so more readers cost the broker nothing.
//!
//! A *poll* reads the message counters. It is cheap and frequent, and also shows that a node has
//! restarted. A *check* reads the whole broker and looks for findings. A check follows each
//! interval, and also at once when a poll shows that the nodes have changed. A *round* is one pass
//! of the watcher's loop: a poll if one is due, and then a check if one is due.

pub(crate) mod background_writer;
mod broker;
mod counted_nodes;
pub(crate) mod endpoints;
mod events;
mod findings;
pub(crate) mod follower;
mod losses;
mod metrics;
mod nodes;
mod options;
mod pace;
pub(crate) mod past;
pub(crate) mod rates;
mod recent_traffic;
mod recorder;
pub(crate) mod repairs;
pub(crate) mod sampler;
mod side_events;
mod status;
#[cfg(test)]
mod tests;
mod timed_read;
mod tracker;
mod unsettled;
mod watcher;

pub(crate) use events::{Event, EventKind, describe_change};
pub(crate) use options::WatchOptions;
pub(crate) use side_events::SideEvents;
pub(crate) use status::{ChartPoint, CheckedSnapshot, WatchHandle, WatchStatus};
pub(crate) use watcher::Watcher;
