//! Of policies with equal priority one applies, and which one differs between releases.

use super::subject::grouped;
use super::{Rule, Subject};
use crate::model::finding::{Finding, Involved, ShortList};
use crate::model::phrase::list;

pub(super) const RULE: Rule = Rule {
    id: "policy-tie",
    check,
};

fn check(subject: &Subject<'_, '_>) -> Vec<Finding> {
    let ties = subject.routing_settings().map(|(name, object, key)| {
        (
            (subject.router.policies.tied(object, key), key.policy),
            name,
        )
    });
    let finding = |((policies, setting), objects): ((Vec<_>, &str), Vec<_>)| {
        let involved = Involved::TiedPolicies {
            policies: ShortList::of(policies.iter().copied()),
            setting: setting.into(),
            objects: ShortList::of(&objects),
        };
        let message = format!(
            "policies {} tie in priority for {} and disagree about \"{setting}\", so it is ambiguous which applies",
            list(policies),
            list(objects)
        );
        subject
            .warning(&RULE, message, "Give them different priorities.")
            .involving(involved)
    };
    grouped(ties.filter(|((policies, _), _)| !policies.is_empty()))
        .into_iter()
        .map(finding)
        .collect()
}
