//! A job in words, for the plan that an operator reads and for the journal.
//!
//! A *job* repairs some bindings of one exchange, through one bridge. A *bridge* is a temporary
//! exchange that carries the messages during a repair. A *link* is a binding from the exchange
//! under repair to the bridge. A [`Mend`] is one binding that the job changes. A *neighbour* is a
//! healthy binding that is made again because an unbind could break it.

use super::{Job, Mend};
use crate::model::name::Name;
use crate::model::phrase::{agree, count, list, named};
use crate::model::topology::{Binding, Vhost};
use crate::plan::repair::refusal::RESTART_THE_NODE;

impl Job {
    /// The five steps as commands: build the bridge, check, make the bindings again, check, and
    /// remove the bridge.
    pub fn describe(&self) -> [String; 5] {
        let bridge = &self.bridge;
        if self.discards_bridge() {
            return [
                "add no new bridge".into(),
                "check that every node can be read".into(),
                "change no binding of the exchange".into(),
                "check that every node can still be read".into(),
                format!("remove the old bridge {bridge}, unless another repair now uses it"),
            ];
        }

        let build;
        let check_bridge;
        if self.links.is_empty() {
            build =
                format!("add the bridge {bridge}, a temporary exchange that records this repair");
            check_bridge = "check that every node can be read and has that record";
        } else {
            build = format!(
                "add the bridge {bridge}, a temporary exchange that carries the messages of {}",
                count(self.rebind.len(), "binding")
            );
            check_bridge = "check that every node routes through the bridge";
        }
        let check_changes = if self.rebind.is_empty() {
            "check that every node can still be read"
        } else {
            "check that every node routes the repaired bindings"
        };
        [
            build,
            check_bridge.into(),
            format!("{}, on {}", self.describe_changes(), self.node.bare()),
            check_changes.into(),
            format!("remove the bridge {bridge}"),
        ]
    }

    fn describe_changes(&self) -> String {
        let mut changes = Vec::new();
        if !self.remove.is_empty() {
            changes.push(format!(
                "remove {}",
                count(self.remove.len(), "stale route")
            ));
        }
        if !self.rebind.is_empty() {
            changes.push(format!(
                "unbind {} and bind {} again",
                count(self.rebind.len(), "binding"),
                agree(self.rebind.len(), "it", "them")
            ));
        }
        if changes.is_empty() {
            return "change no binding".into();
        }
        changes.join(", then ")
    }

    /// What the job does and what that leads to, in one line for the journal.
    pub fn summary(&self) -> String {
        let mut results = Vec::new();
        for change in self.rebind.iter().filter(|change| !change.is_neighbour()) {
            results.push(format!(
                "messages matching {} are reliably routed to {} again",
                change.routing_key, change.binding.destination
            ));
        }
        for change in &self.remove {
            results.push(format!(
                "messages matching {} are no longer routed to {}",
                change.routing_key, change.binding.destination
            ));
        }
        for change in &self.withdrawn {
            results.push(format!(
                "a client removed binding {} meanwhile, so it was not brought back",
                change.binding
            ));
        }
        if results.is_empty() {
            let removed = "the bridge (a temporary exchange) of an earlier repair is removed";
            results.push(removed.into());
        }
        format!("repair exchange {}: {}", self.exchange, list(results))
    }

    /// What to tell an operator when the repair has ended and this job is still not done. The
    /// sentence has no final full stop.
    pub fn remedy(&self) -> &'static str {
        match self.earlier_bridge {
            Some(state) => state.describe(),
            None => RESTART_THE_NODE,
        }
    }
}

/// The notes of a job that removes an abandoned bridge of `exchange`.
pub(super) fn notes_on_discarding(
    vhost: &Vhost,
    exchange: &Name,
    discarded: &[Mend],
) -> Vec<String> {
    let cause = if vhost.exchange(exchange).is_none() {
        "an earlier repair left this bridge (a temporary exchange), and the exchange that it was \
         repairing has been deleted since"
    } else {
        "an earlier repair left this bridge (a temporary exchange), and the exchange that it was \
         repairing does not use it. Either that repair was interrupted, or the exchange was \
         declared again since"
    };
    let mut notes = vec![cause.to_owned()];

    let declared = vhost.bindings_from(exchange);
    let gone: Vec<&Binding> = discarded
        .iter()
        .map(|change| &change.binding)
        .filter(|binding| declared.binary_search(binding).is_err())
        .collect();
    if !gone.is_empty() {
        notes.push(format!(
            "the exchange no longer has {}, and the repair does not bring {} back. Bind again \
             what your applications still need",
            named("binding", &gone),
            agree(gone.len(), "it", "them")
        ));
    }
    notes
}
