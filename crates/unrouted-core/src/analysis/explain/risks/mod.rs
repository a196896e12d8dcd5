//! How a routed message can still be lost or go astray, and what to look at next.

use serde::Serialize;

use super::{Details, Explainer, Explanation, Question};
use crate::model::name::Name;

/// One way in which the message can still be lost or go astray.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Risk {
    /// The stable id of the cause.
    pub cause: &'static str,
    pub queue: Name,
    pub message: String,
}

/// Fills in `risks` and `next_steps` of an explanation that is otherwise complete.
pub(super) fn add(
    _explainer: &Explainer<'_>,
    _question: &Question<'_>,
    _details: &Details<'_>,
    _explanation: &mut Explanation,
) {
}
