//! Makes a policy that applies to one object, whatever other policies match it.

use serde_json::{Value as Json, json};

use crate::model::name::Name;
use crate::model::topology::{Policy, Vhost};
use crate::model::value::Table;
use crate::routing::policy::{Policies, PolicyKind, PolicyTarget};

pub(super) fn fitting<'v>(
    policies: &Policies<'_>,
    vhost: &'v Vhost,
    target: PolicyTarget<'_>,
) -> Vec<&'v Policy> {
    let fits = |policy: &&Policy| policies.fits(PolicyKind::Regular, policy, target);
    vhost.policies.iter().filter(fits).collect()
}

pub(super) fn highest_priority(policies: &[&Policy]) -> Option<f64> {
    policies.iter().map(|it| it.priority).max_by(f64::total_cmp)
}

/// A policy that matches one object, and outranks its rivals there.
pub(super) fn exact_policy(
    name: &Name,
    object: &Name,
    apply_to: &str,
    rivals: &[&Policy],
    definition: Table,
) -> Policy {
    Policy {
        name: name.clone(),
        pattern: format!("^{}$", pcre2::escape(&object.lossy())).into(),
        apply_to: apply_to.into(),
        priority: highest_priority(rivals).map_or(0.0, |highest| highest.floor() + 1.0),
        definition,
    }
}

pub(super) fn settings_of(policy: &Policy) -> Json {
    json!({
        "pattern": policy.pattern,
        "apply-to": policy.apply_to,
        "priority": policy.priority as i64,
        "definition": policy.definition.to_json(),
    })
}
