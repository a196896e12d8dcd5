//! One screen a file.

pub(super) mod bind;
pub(super) mod bindings;
mod chart;
pub(super) mod exchanges;
pub(super) mod findings;
pub(super) mod freeze;
pub(super) mod get;
pub(super) mod journal;
pub(super) mod overview;
pub(super) mod publish;
pub(super) mod queue;
pub(super) mod queues;
mod rates;
pub(super) mod remove;
pub(super) mod repair;
pub(super) mod routing;
pub(super) mod sign_in;
pub(super) mod timeline;
