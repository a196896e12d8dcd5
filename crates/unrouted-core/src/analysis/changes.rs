//! Who changed what on a broker, from the broker's own events.

pub use crate::analysis::advancing::{Subject, made_by_repairs};
pub use crate::analysis::following::{Following, Moment};
pub use crate::model::changes::{
    Action, Change, ChangedLink, Followed, Interruption, Missed, News, Object, Reason,
};
