//! A repair's bridge that is still standing. If it is linked, it may be all that carries some messages.

use super::{Rule, Subject};
use crate::analysis::bridge::Bridge;
use crate::model::finding::Finding;

pub(super) const RULE: Rule = Rule {
    id: "unfinished-repair",
    check,
};

fn check(subject: &Subject<'_, '_>) -> Vec<Finding> {
    let finding = |bridge: Bridge| {
        let message = format!(
            "a repair of exchange {} is under way or was interrupted: its bridge {} is standing",
            bridge.source, bridge.name
        );
        let advice = format!(
            "{}. `unrouted repair --apply` removes it safely.",
            bridge.state(subject.audit).describe()
        );
        subject
            .warning(&RULE, message, advice)
            .at_exchange(bridge.source)
    };
    Bridge::all(subject.vhost).map(finding).collect()
}
