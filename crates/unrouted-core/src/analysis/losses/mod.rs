//! Where messages went missing: books for every queue, reconciled with each node's counters.
//!
//! A queue's *shortfall* is what went in, less what was consumed and what is still there. The
//! shortfall gives the place. A node's counters of *deaths* (expiry, length limit, delivery limit,
//! rejection) give the reason. [`LossSurvey`] answers once, and [`Books`] go on from poll to poll.
//!
//! | File | Job |
//! |---|---|
//! | `window` | Bounds on one shortfall, from counts and depths of different moments |
//! | `account`, `pending`, `books` | What is known of one queue and of the cluster, from read to read |
//! | `profile` | What a queue's settings can explain, and where its dead letters go |
//! | `claims`, `evidence`, `placing` | Which queue each counted death belongs to |
//! | `arrivals` | Whether dead letters reached a queue |
//! | `settle`, `wording` | The rows, and their sentences |

mod account;
mod arrivals;
mod books;
mod claims;
mod closer_look;
mod evidence;
mod lacks;
mod pending;
mod placing;
mod profile;
mod report;
mod settle;
mod survey;
#[cfg(test)]
mod tests;
mod unroutable;
mod window;
mod wording;

pub use books::{Books, NewLosses};
pub use closer_look::CloserLook;
pub use report::{Basis, Loss, Losses, Period, Reason};
pub use survey::LossSurvey;

// These live in lower layers. Other crates reach them through `unrouted_core::losses`.
pub use crate::model::traffic::QueueCounters;
pub use crate::read::live::QueueCounting;
