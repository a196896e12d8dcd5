//! Finds policies that have the same priority and disagree about a routing setting.
//!
//! Only one of them applies, and which one differs between RabbitMQ releases.

use std::collections::BTreeMap;

use super::context::LintContext;
use crate::model::finding::{Finding, Involved, ShortList};
use crate::model::name::Name;
use crate::model::phrase::list;
use crate::model::rule::Rule;
use crate::model::topology::Destination;

const ADVICE: &str = "Give these policies different priorities. Only one applies, and which one \
                      can change when you upgrade RabbitMQ.";

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct PolicyTie<'a> {
    policies: Vec<&'a Name>,
    setting: &'static str,
}

pub(super) fn check(context: &LintContext<'_, '_>) -> Vec<Finding> {
    let mut affected = BTreeMap::<PolicyTie<'_>, Vec<Destination>>::new();
    for setting in context.contested_settings() {
        // Empty unless the fitting policies of the highest priority disagree about the setting.
        let policies = context.router.policies.tied(setting.object, setting.key);
        if !policies.is_empty() {
            let tie = PolicyTie {
                policies,
                setting: setting.key.policy,
            };
            affected.entry(tie).or_default().push(setting.owner);
        }
    }
    affected
        .iter()
        .map(|(tie, objects)| describe(context, tie, objects))
        .collect()
}

fn describe(
    context: &LintContext<'_, '_>,
    tie: &PolicyTie<'_>,
    objects: &[Destination],
) -> Finding {
    let message = format!(
        "policies {} have the same priority and disagree about \"{}\", so it is not certain which \
         one applies to {}",
        list(&tie.policies),
        tie.setting,
        list(objects)
    );
    let involved = Involved::TiedPolicies {
        policies: ShortList::of(tie.policies.iter().copied()),
        setting: tie.setting.into(),
        objects: ShortList::of(objects),
    };
    context
        .warning(Rule::PolicyTie, message, ADVICE)
        .involving(involved)
}
