//! Finds the bridges of repairs that have not finished.
//!
//! A bridge is a temporary route. While it is there, it may be the only route for some messages.

use super::context::LintContext;
use crate::analysis::bridge::Bridge;
use crate::model::finding::Finding;
use crate::model::rule::Rule;

pub(super) fn check(context: &LintContext<'_, '_>) -> Vec<Finding> {
    Bridge::all(context.vhost)
        .map(|bridge| describe(context, &bridge))
        .collect()
}

fn describe<'a>(context: &LintContext<'_, 'a>, bridge: &Bridge<'a>) -> Finding {
    let message = format!(
        "a repair of exchange {} is still running or was interrupted: its bridge, the temporary \
         exchange {}, is still there",
        bridge.source, bridge.name
    );
    let advice = format!(
        "{}. If no repair is running, run `unrouted repair --apply`, which removes the bridge \
         safely.",
        bridge.state(context.audit).describe()
    );
    context
        .warning(Rule::UnfinishedRepair, message, advice)
        .at_exchange(bridge.source)
}
