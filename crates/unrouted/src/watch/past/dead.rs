//! Says since when a binding on a message's way was dead.

use unrouted_core::Name;
use unrouted_core::explain::{Explanation, Hint, HintCause, MatchStep};
use unrouted_core::phrase::list;

use crate::clock::to_rfc3339;
use crate::watch::findings::OpenFinding;
use crate::watch::recorder::StateRemarks;

impl StateRemarks {
    /// A hint for each dead binding on the message's way, which says since when it was dead.
    pub(super) fn dead_since_hints(&self, explanation: &Explanation) -> Vec<Hint> {
        let mut hints = Vec::new();
        for hop in &explanation.trace.hops {
            for step in &hop.matched {
                if !step.dead_on.is_empty()
                    && let Some(open) = self.dead_binding(&hop.exchange, step)
                {
                    hints.push(dead_since_hint(step, open));
                }
            }
        }
        hints
    }

    pub(super) fn has_dead_binding(&self, vhost: &Name, exchange: &Name) -> bool {
        let mut identities = self.dead.iter().map(|open| &open.identity);
        identities.any(|it| it.vhost == *vhost && it.exchange.as_ref() == Some(exchange))
    }

    fn dead_binding(&self, exchange: &Name, step: &MatchStep) -> Option<&OpenFinding> {
        self.dead.iter().find(|open| {
            let identity = &open.identity;
            identity.exchange.as_ref() == Some(exchange)
                && identity.destination.as_ref() == Some(&step.destination)
                && identity.routing_key.as_ref() == Some(&step.routing_key)
        })
    }
}

fn dead_since_hint(step: &MatchStep, open: &OpenFinding) -> Hint {
    // `after` is the change of a node that probably killed the binding. Without one, we know only
    // when the watcher first saw the fault.
    let since = match &open.after {
        Some(change) => {
            let node = if open.nodes == [change.node.clone()] {
                "that node".into()
            } else {
                change.node.bare()
            };
            let verb = if change.is_restart {
                "restarted"
            } else {
                "stopped answering"
            };
            format!("{node} {verb} at {}", to_rfc3339(change.time))
        }
        None => format!("{} or earlier", to_rfc3339(open.since)),
    };
    let nodes = list(open.nodes.iter().map(Name::bare));
    let message = format!(
        "The binding {} was dead on {nodes} since {since}.",
        step.summary
    );
    Hint::of(HintCause::DeadSince, message)
}
