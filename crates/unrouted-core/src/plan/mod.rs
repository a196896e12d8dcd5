//! What a change to a broker will do, worked out before it is made.
//!
//! Nothing here writes to a broker. The `Gate` in `unrouted-broker` makes the change.

// The hidden modules are public only for the `unrouted` tool, and can change in any release.
#[doc(hidden)]
pub mod catch;
mod change;
mod read_scope;
mod receipt;
mod repair;
#[doc(hidden)]
pub mod replay;
mod restore;
mod steps;

pub use change::{Change, Objection, Plan};
#[doc(hidden)]
pub use read_scope::ReadScope;
pub use receipt::Receipt;
#[doc(hidden)]
pub use repair::hosted;
pub use repair::{Filter, Job, Mend, Refusal, Repair};
pub use restore::{Declaration, Declarations, Restore};
pub use steps::Steps;
