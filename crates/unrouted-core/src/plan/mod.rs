//! What a change to a broker will do, worked out before it is made. Making it is the gate's business.

mod change;
mod repair;
mod restore;
mod steps;

pub use change::{Change, Objection, Plan};
pub(crate) use repair::bridge::Bridge;
pub use repair::{Filter, Job, Mend, Refusal, Repair};
pub use restore::{Declaration, Declarations, Restore};
pub use steps::{Receipt, Steps};
