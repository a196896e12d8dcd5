//! What a change to a broker will do, worked out before it is made.
//!
//! Nothing here writes to a broker. The `Gate` in `unrouted-broker` makes the change.

mod change;
mod receipt;
mod repair;
mod restore;
mod steps;

pub use change::{Change, Objection, Plan};
pub use receipt::Receipt;
pub use repair::{Filter, Job, Mend, Refusal, Repair};
pub use restore::{Declaration, Declarations, Restore};
pub use steps::Steps;
