//! Only one policy applies to an object. It hides the others even where it has nothing to say itself.

use super::subject::grouped;
use super::{Rule, Subject};
use crate::model::finding::{Finding, Involved, ShortList};
use crate::model::name::Name;
use crate::model::phrase::list;
use crate::routing::policy::DEAD_LETTER_KEY;

pub(super) const RULE: Rule = Rule {
    id: "hidden-policy",
    check,
};

fn check(subject: &Subject<'_, '_>) -> Vec<Finding> {
    let hidden = subject
        .routing_settings()
        .filter(|(.., key)| *key != DEAD_LETTER_KEY)
        .filter_map(|(name, object, key)| {
            let (hidden, winner) = subject
                .router
                .policies
                .hidden(object, key)
                .filter(|(hidden, winner)| hidden.priority < winner.priority)?;
            Some(((&hidden.name, &winner.name, key.policy), name))
        });
    let finding = |((hidden, winner, setting), objects): ((&Name, &Name, &str), Vec<_>)| {
        let involved = Involved::HiddenPolicy {
            hidden: hidden.clone(),
            winner: winner.clone(),
            setting: setting.into(),
            objects: ShortList::of(&objects),
        };
        let message = format!(
            "policy {winner} hides policy {hidden}, so \"{setting}\" is not set for {}",
            list(objects)
        );
        subject
            .warning(
                &RULE,
                message,
                "If that is not meant, add the setting to the policy with the higher priority.",
            )
            .involving(involved)
    };
    grouped(hidden).into_iter().map(finding).collect()
}
