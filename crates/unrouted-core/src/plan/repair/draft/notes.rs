//! The side effects of a job that an operator should know before agreeing to it.
//!
//! A *job* repairs some bindings of one exchange, through one bridge. A *bridge* is a temporary
//! exchange that carries the messages during a repair. A *link* is a binding from the exchange
//! under repair to the bridge. A *shadow* is a binding from the bridge to itself, which keeps a
//! message that the exchange has matched from also going to the alternate exchange.
//!
//! A *stale route* is in a node's routing table, although no such binding is listed. A *resumed*
//! job finishes an earlier repair.

use super::Draft;
use super::shadows::Shadows;
use crate::model::phrase::{agree, list, named};
use crate::model::topology::{Binding, ExchangeType};

const EXTRA_COPY: &str = "during the repair, the alternate exchange can get an extra copy of";
const EXPECT_COPIES: &str = "Check that the consumers there can handle such copies";

impl Draft<'_, '_> {
    /// The job's notes. Each starts in lower case, and has no final full stop.
    pub(super) fn notes(&self, links: &[Binding], shadows: &Shadows) -> Vec<String> {
        let mut notes = self.notes_on_extra_copies(links, shadows);
        notes.extend(self.note_on_upstreams(links));
        if !self.formerly_stale.is_empty() {
            let number = self.formerly_stale.len();
            let them = agree(number, "it", "them");
            notes.push(format!(
                "{} {}. A client may have bound {them}, so the repair leaves {them}. Unbind \
                 {them} if no application needs {them}",
                list(&self.formerly_stale),
                agree(
                    number,
                    "was a stale route (it routed, but was not listed) and is now a listed \
                     binding",
                    "were stale routes (they routed, but were not listed) and are now listed \
                     bindings"
                ),
            ));
        }
        if self.restores_removed {
            notes.push(
                "this finishes an earlier repair. The bindings of that repair are made again, \
                 even if someone has removed them since. Afterwards, unbind any that no \
                 application needs"
                    .into(),
            );
        }
        if let Some(alternate) = self.shared_alternate()
            && !self.rebind.is_empty()
        {
            notes.push(format!(
                "during the repair, messages that match no binding still go to the alternate \
                 exchange {alternate}"
            ));
        }
        if !self.stale.is_empty() {
            notes.push(
                "a stale route is a route with no listed binding. RabbitMQ can only remove a \
                 listed binding, so the repair first adds each stale route to the list. For that \
                 moment, every node uses the route"
                    .into(),
            );
        }
        if self.kind == ExchangeType::ConsistentHash {
            notes.push(
                "the repair changes how this consistent-hash exchange spreads its keys, so some \
                 keys move to other queues. If the order of a key's messages matters, first pause \
                 the publishers and let the queues empty"
                    .into(),
            );
        }
        notes
    }

    /// A note for each kind of key that cannot have a shadow.
    fn notes_on_extra_copies(&self, links: &[Binding], shadows: &Shadows) -> Vec<String> {
        let mut notes = Vec::new();
        if self.shared_alternate().is_none() || links.is_empty() {
            return notes;
        }

        // A binding that is dead on some nodes only gets no shadow. On those nodes, a shadow would
        // keep its messages from the alternate exchange, and so lose them.
        let node_count = self.audit.overlays.len();
        let partly_dead: Vec<&Binding> = self
            .declared()
            .iter()
            .filter(|binding| (1..node_count).contains(&self.dead_node_count(binding)))
            .filter(|binding| !self.rebind.contains_key(*binding))
            .collect();
        if !partly_dead.is_empty() {
            notes.push(format!(
                "{EXTRA_COPY} the messages of {}, because {} dead on some nodes only. \
                 {EXPECT_COPIES}",
                named("binding", &partly_dead),
                agree(partly_dead.len(), "that binding is", "those bindings are")
            ));
        }
        if !shadows.unbindable_keys.is_empty() {
            notes.push(format!(
                "{EXTRA_COPY} the messages that match {}, because the bridge needs the same key \
                 to prevent that, and this RabbitMQ version rejects a key with more than two `#`. \
                 {EXPECT_COPIES}",
                list(&shadows.unbindable_keys)
            ));
        }
        if shadows.leaves_out_cc {
            notes.push(format!(
                "{EXTRA_COPY} a message with CC or BCC keys, because the exchange has too many \
                 keys to copy them all to the bridge. {EXPECT_COPIES}"
            ));
        }
        notes
    }
}
