//! The screens, one in each file. The private modules hold what several screens share.

pub(super) mod bind;
pub(super) mod bindings;
pub(super) mod catch;
pub(super) mod connections;
pub(super) mod exchanges;
pub(super) mod findings;
pub(super) mod freeze;
pub(super) mod get_messages;
pub(super) mod journal;
pub(super) mod overview;
pub(super) mod publish;
pub(super) mod queue;
pub(super) mod queues;
pub(super) mod remove;
pub(super) mod repair;
pub(super) mod replay;
pub(super) mod routing;
pub(super) mod sign_in;
pub(super) mod snapshot;
pub(super) mod timeline;

mod change;
mod chart;
mod consumers;
mod key_tester;
mod losing_exchanges;
mod loss_table;
mod rates;
mod replay_report;
mod unroutable_rate;
