//! A repair's bridge that is still standing. It carries messages rightly, and may be all that does.

use super::{Rule, Subject};
use crate::Finding;
use crate::plan::Bridge;

pub(super) const RULE: Rule = Rule { id: "unfinished-repair", check };

fn check(subject: &Subject<'_, '_>) -> Vec<Finding> {
    let finding = |bridge: Bridge| {
        let message = format!(
            "a repair of exchange {} is under way or was interrupted: its bridge {} is standing",
            bridge.source, bridge.name
        );
        subject
            .warning(
                &RULE,
                message,
                "Do not delete the bridge. `unrouted repair --apply` finishes the job and removes it.",
            )
            .at_exchange(bridge.source)
    };
    Bridge::all(subject.vhost).map(finding).collect()
}
