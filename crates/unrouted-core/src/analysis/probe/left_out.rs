//! Takes probes out of a plan, and says what is then not probed.
//!
//! A *probe* is a test message. A *link* is a shovel or a federation link.

use std::collections::{BTreeMap, BTreeSet};

use super::{Probe, ProbePlan};
use crate::model::coverage::{Gap, GapKind};
use crate::model::digraph::reachable;
use crate::model::name::Name;
use crate::model::phrase::{agree, excerpt, named};
use crate::model::snapshot::Snapshot;
use crate::model::topology::Destination;
use crate::routing::keyset::Network;
use crate::routing::links::LinkIndex;
use crate::routing::policy::Setting;
use crate::routing::route::Router;

const MAX_REPLY_CHARACTERS: usize = 400;

impl ProbePlan {
    /// Removes the probes that could push the oldest message out of a full queue. Must be called
    /// before probes are really published.
    pub fn spare_bounded_queues(&mut self, snapshot: &Snapshot) {
        let Ok(router) = Router::new(snapshot, &self.vhost) else {
            return;
        };
        let may_push_out = |queue: &Name| {
            let settings = router.queue_settings(queue);
            settings.is_some_and(|settings| settings.may_push_out())
        };
        let mut spared = BTreeSet::new();
        self.probes.retain(|probe| {
            let mut at_risk = reachable_queues(&router, probe);
            at_risk.retain(may_push_out);
            let is_safe = at_risk.is_empty();
            spared.append(&mut at_risk);
            is_safe
        });
        if !spared.is_empty() {
            self.add_gap_with_advice(
                &format!("the routes to {}", named("queue", spared)),
                "in a queue with a length limit, a probe that is delivered as a real message can \
                 push the oldest out",
                "Probe without --deliver, so that no queue gets a message",
            );
        }
    }

    /// Removes the probes that a link could carry to another vhost or broker, whose queues and
    /// guards are not known here. Must be called before probes are really published.
    pub fn spare_links(&mut self, snapshot: &Snapshot) {
        let Ok(router) = Router::new(snapshot, &self.vhost) else {
            return;
        };
        let links = LinkIndex::new(snapshot);
        let feeds_a_link = |queue: &Name| {
            let queue = Destination::queue(queue.clone());
            links.feeds_a_link(&self.vhost, router.vhost, &queue)
        };
        let mut spared = BTreeSet::new();
        self.probes.retain(|probe| {
            // A probe can also get to a link later, when it expires and is dead-lettered.
            let first_queues = reachable_queues(&router, probe);
            let mut at_risk = reachable(first_queues, |queue| after_expiry(&router, queue));
            at_risk.retain(feeds_a_link);
            let is_safe = at_risk.is_empty();
            spared.append(&mut at_risk);
            is_safe
        });
        if !spared.is_empty() {
            let message = format!(
                "the routes to {} in vhost {} were not probed: a shovel or a federation link \
                 would carry a real message on from there. Probe without --deliver, so that no \
                 queue gets a message",
                named("queue", spared),
                self.vhost
            );
            let gap = Gap::new(GapKind::Undecided, message);
            self.gaps.push(gap.in_vhost(&self.vhost));
        }
    }

    /// Removes the probes that the account may not publish. Each comes with the broker's answer.
    pub fn leave_out_refused(&mut self, refused: &BTreeMap<Probe, String>) {
        let mut by_exchange = BTreeMap::<&Name, (BTreeSet<&Name>, &str)>::new();
        for (probe, reply) in refused {
            self.probes.remove(probe);
            let entry = by_exchange.entry(&probe.exchange);
            let (keys, _) = entry.or_insert((BTreeSet::new(), reply));
            keys.insert(&probe.routing_key);
        }
        for (exchange, (keys, first_reply)) in by_exchange {
            let message = format!(
                "{} of exchange {exchange} in vhost {} {} not probed, because the account may not \
                 publish {}: {}. Use an account whose permissions and topic permissions allow \
                 it, or run `unrouted check` with --dist or --ctl",
                named("key", &keys),
                self.vhost,
                agree(keys.len(), "was", "were"),
                agree(keys.len(), "it", "them"),
                excerpt(first_reply, MAX_REPLY_CHARACTERS)
            );
            let gap = Gap::new(GapKind::Undecided, message);
            self.gaps.push(gap.in_vhost(&self.vhost));
        }
    }

    /// Why the plan has no probe, and what to do.
    pub(super) fn why_nothing_is_probed(&self) -> String {
        if !self.gaps.is_empty() {
            return "every probe had to be left out. See the other reasons in this report".into();
        }
        // No probe was left out, so none was planned. Either no contract applies, or no key was
        // found for the bindings, or there are no bindings.
        match (&self.only_exchange, self.is_only_for_contracts) {
            (Some(exchange), true) => format!(
                "no contract in --expect is about exchange {exchange} in this vhost. Check \
                 --vhost and --exchange, or probe without --expect"
            ),
            (None, true) => "no contract in --expect is about this vhost. Check --vhost, or probe \
                             without --expect"
                .into(),
            (_, false) if !self.bindings.is_empty() => {
                "unrouted found no routing key that matches any of its bindings. To check them, \
                 run `unrouted check` with --dist or --ctl"
                    .into()
            }
            (Some(exchange), false) => format!(
                "exchange {exchange} has no bindings that a client's message can take. Check \
                 --exchange, or bind a queue to it and probe again"
            ),
            (None, false) => "it has no bindings that a client's message can take, apart from \
                              those of the default exchange. Check --vhost, or start the \
                              applications that declare the bindings and probe again"
                .into(),
        }
    }
}

/// The queues that a probe can reach. If a binding is dead, those include the queues behind an
/// alternate exchange.
fn reachable_queues(router: &Router<'_>, probe: &Probe) -> BTreeSet<Name> {
    let network = Network::declared(router);
    let route = router.route(&probe.message());
    let alternates = route
        .hops
        .iter()
        .filter_map(|hop| network.alternate(hop.exchange))
        .map(|alternate| Destination::exchange(alternate.clone()));
    let mut queues = network.queues_behind(alternates);
    for &queue in route.queues.iter().chain(&route.candidates) {
        queues.insert(queue.clone());
    }
    queues
}

/// The queues to which a message can move when it expires in `queue`.
fn after_expiry(router: &Router<'_>, queue: &Name) -> BTreeSet<Name> {
    let settings = router.queue_settings(queue);
    let may_expire = settings.is_some_and(|settings| settings.ttl != Setting::Unset);
    let Some(target) = router.dead_letter_target(queue) else {
        return BTreeSet::new();
    };
    if !may_expire {
        return BTreeSet::new();
    }
    // The default exchange routes to the queue that the dead-letter key names, if one is set.
    if target.exchange.is_empty() {
        return target.key.into_iter().cloned().collect();
    }
    Network::declared(router).queues_behind([Destination::exchange(target.exchange.clone())])
}
