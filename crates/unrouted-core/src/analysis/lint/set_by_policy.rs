//! Names the policies behind a setting. An argument is visible on its object, but a policy's
//! pattern can fit more objects than its author meant.

use std::collections::BTreeSet;

use crate::model::phrase::list;
use crate::routing::policy::SetBy;

fn is_policy(origin: SetBy<'_>) -> bool {
    matches!(origin, SetBy::Policy(_) | SetBy::OperatorPolicy(_))
}

/// Such as ` (set by policy "a")`, with its leading space. Empty if no origin is a policy.
pub(in crate::analysis) fn set_by_policy<'a>(
    origins: impl IntoIterator<Item = SetBy<'a>>,
) -> String {
    let origins: Vec<SetBy<'_>> = origins.into_iter().collect();
    if !origins.iter().copied().any(is_policy) {
        return String::new();
    }
    let distinct: BTreeSet<String> = origins.iter().map(SetBy::to_string).collect();
    format!(" (set by {})", list(distinct))
}
