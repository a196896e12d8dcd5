//! Finds alternate exchanges that do not exist. RabbitMQ accepts such a setting without an error.

use std::collections::BTreeMap;

use super::context::LintContext;
use crate::model::finding::Finding;
use crate::model::name::Name;
use crate::model::phrase::named;
use crate::model::rule::Rule;

/// A missing alternate exchange, and one place that sets it. Each gets one finding.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct MissingAlternate<'a> {
    alternate: &'a Name,
    /// Where it is set, in words, such as the name of a policy.
    origin: String,
}

pub(super) fn check(context: &LintContext<'_, '_>) -> Vec<Finding> {
    let mut affected = BTreeMap::<MissingAlternate<'_>, Vec<&Name>>::new();
    for setting in &context.alternates {
        if !context.router.may_have_exchange(setting.alternate) {
            let missing = MissingAlternate {
                alternate: setting.alternate,
                origin: setting.origin.to_string(),
            };
            affected.entry(missing).or_default().push(setting.exchange);
        }
    }
    affected
        .iter()
        .map(|(missing, exchanges)| {
            describe(context, missing.alternate, &missing.origin, exchanges)
        })
        .collect()
}

fn describe(
    context: &LintContext<'_, '_>,
    alternate: &Name,
    origin: &str,
    exchanges: &[&Name],
) -> Finding {
    let message = format!(
        "the alternate exchange {alternate} of {} (set by {origin}) does not exist, so unroutable \
         messages are dropped",
        named("exchange", exchanges)
    );
    let advice =
        format!("Declare exchange {alternate}, usually as a fanout, and bind a queue to it.");
    context
        .warning(Rule::MissingAlternate, message, advice)
        .at_exchange(exchanges[0])
        .with_export_caveat(context.vhost.known.exchanges)
}
