//! Finds policies whose routing setting is lost because another policy has a higher priority.
//!
//! Only one policy applies to an object. It hides the others even if it lacks their settings.

use std::collections::BTreeMap;

use super::context::LintContext;
use crate::model::finding::{Finding, Involved, ShortList};
use crate::model::name::Name;
use crate::model::phrase::list;
use crate::model::rule::Rule;
use crate::model::topology::Destination;
use crate::routing::policy::{DEAD_LETTER_KEY, HiddenPolicy};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct HiddenSetting<'a> {
    /// The policy that has the setting.
    hidden: &'a Name,
    /// The policy that applies.
    winner: &'a Name,
    setting: &'static str,
}

pub(super) fn check(context: &LintContext<'_, '_>) -> Vec<Finding> {
    let mut affected = BTreeMap::<HiddenSetting<'_>, Vec<Destination>>::new();
    for setting in context.contested_settings() {
        // This rule reports only a hidden alternate exchange or dead-letter exchange.
        if setting.key == DEAD_LETTER_KEY {
            continue;
        }
        // Equal priorities are reported by `policy-tie`.
        if let Some(HiddenPolicy { hidden, winner }) = context
            .router
            .policies
            .hidden_policy(setting.object, setting.key)
            && hidden.priority < winner.priority
        {
            let hidden_setting = HiddenSetting {
                hidden: &hidden.name,
                winner: &winner.name,
                setting: setting.key.policy,
            };
            affected
                .entry(hidden_setting)
                .or_default()
                .push(setting.owner);
        }
    }
    affected
        .into_iter()
        .map(|(hidden_setting, objects)| describe(context, hidden_setting, &objects))
        .collect()
}

fn describe(
    context: &LintContext<'_, '_>,
    hidden_setting: HiddenSetting<'_>,
    objects: &[Destination],
) -> Finding {
    let HiddenSetting {
        hidden,
        winner,
        setting,
    } = hidden_setting;
    let message = format!(
        "\"{setting}\" is not set for {}, because policy {winner} has a higher priority and hides \
         policy {hidden}",
        list(objects)
    );
    let advice = format!(
        "If the setting is needed, add \"{setting}\" to policy {winner}. Everything that policy \
         {winner} applies to then gets the setting. RabbitMQ applies only the policy with the \
         highest priority."
    );
    let involved = Involved::HiddenPolicy {
        hidden: hidden.clone(),
        winner: winner.clone(),
        setting: setting.into(),
        objects: ShortList::of(objects),
    };
    context
        .warning(Rule::HiddenPolicy, message, advice)
        .involving(involved)
}
