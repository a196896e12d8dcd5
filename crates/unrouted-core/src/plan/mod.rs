//! What a change to a broker will do, worked out before it is made. Making it is the gate's business.

mod change;
mod repair;
mod restore;
mod steps;

pub(crate) use crate::analysis::bridge::Bridge; // TRANSITIONAL
pub use change::{Change, Objection, Plan};
pub use repair::{Filter, Job, Mend, Refusal, Repair};
pub use restore::{Declaration, Declarations, Restore};
pub use steps::{Receipt, Steps};
