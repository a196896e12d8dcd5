//! How a message gets to its first exchange: the address as the client wrote it, and permissions.

use serde::Serialize;

use super::{Details, Explainer, Explanation, Question};

/// What stands between the client and the first exchange.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct WayIn {}

/// Explains the message that the client's address means, as far as the user's permissions let it in.
pub(super) fn explain(
    explainer: &Explainer<'_>,
    question: &Question<'_>,
    details: &Details<'_>,
) -> Explanation {
    explainer.explain_published(question, details)
}
