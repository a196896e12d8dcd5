//! What the lints must know about shovels and federation, so that they accuse no working link.
//!
//! A link's *own objects* are the queues and exchanges that it declares for itself. Nobody chose
//! their names or their bindings, and nobody can change them.

use std::collections::BTreeSet;

use super::context::{AlternateSetting, LintContext, exchanges_leading_to};
use crate::analysis::audit::Audit;
use crate::model::finding::Finding;
use crate::model::name::Name;
use crate::model::topology::{Destination, Vhost};
use crate::routing::links::LinkIndex;

impl LintContext<'_, '_> {
    pub(super) fn is_own_object(&self, object: &Destination) -> bool {
        if object.is_queue() && Vhost::is_event_queue(&object.name) {
            return true;
        }
        self.links
            .is_own_object(self.audit.name, self.vhost, object)
    }

    pub(super) fn is_about_own_object(&self, finding: &Finding) -> bool {
        let exchange = finding.exchange.clone().map(Destination::exchange);
        let kind_and_name = finding.destination_type.zip(finding.destination.clone());
        let destination = kind_and_name.map(|(kind, name)| Destination { kind, name });
        let mut objects = exchange.iter().chain(&destination);
        objects.any(|object| self.is_own_object(object))
    }

    pub(super) fn feeds_a_link(&self, exchange: &Name) -> bool {
        let exchange = Destination::exchange(exchange.clone());
        self.links
            .feeds_a_link(self.audit.name, self.vhost, &exchange)
    }
}

/// The exchanges that lead to a link whose queue the snapshot does not show.
pub(super) fn exchanges_before_unseen_queues<'a>(
    audit: &Audit<'a>,
    links: &LinkIndex<'a>,
    alternates: &[AlternateSetting<'a>],
) -> BTreeSet<&'a Name> {
    let vhost = audit.vhost;
    let declared = vhost.all_exchanges().map(|(name, _)| name);
    // An export can have the bindings of an exchange that it leaves out.
    let mut starts: Vec<&Name> = declared.chain(vhost.bindings.keys()).collect();
    starts.retain(|exchange| links.has_unseen_queue(audit.name, vhost, exchange));
    if starts.is_empty() {
        return BTreeSet::new();
    }
    exchanges_leading_to(vhost, alternates, starts)
}
