//! Finds alternate exchanges that lead to no queue, and so keep no message.

use std::collections::BTreeMap;

use super::context::LintContext;
use super::set_by_policy;
use crate::model::finding::Finding;
use crate::model::name::Name;
use crate::model::phrase::named;
use crate::model::rule::Rule;

pub(super) fn check(context: &LintContext<'_, '_>) -> Vec<Finding> {
    let mut exchanges_by_alternate = BTreeMap::<&Name, Vec<&Name>>::new();
    for setting in &context.alternates {
        if context.is_dead_end(setting.alternate) {
            let exchanges = exchanges_by_alternate.entry(setting.alternate).or_default();
            exchanges.push(setting.exchange);
        }
    }
    exchanges_by_alternate
        .iter()
        .map(|(alternate, exchanges)| describe(context, alternate, exchanges))
        .collect()
}

fn describe(context: &LintContext<'_, '_>, alternate: &Name, exchanges: &[&Name]) -> Finding {
    let settings = context.alternates.iter();
    let own_settings = settings.filter(|setting| setting.alternate == alternate);
    let origin = set_by_policy(own_settings.map(|setting| setting.origin));
    let message = format!(
        "the alternate exchange {alternate} of {}{origin} leads to no queue, so unroutable \
         messages are dropped",
        named("exchange", exchanges)
    );
    let advice = if alternate.is_empty() {
        "Use another alternate exchange, and bind a queue to it. The default exchange does not \
         route by queue name when it is an alternate exchange."
            .to_owned()
    } else {
        format!("Bind a queue to exchange {alternate}.")
    };
    context
        .warning(Rule::DeadEndAlternate, message, advice)
        .at_exchange(exchanges[0])
}
