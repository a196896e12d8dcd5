//! What a journey assumes, and what could not be read on its way.
//!
//! An *event* is one step of a copy: it enters a queue, or it *moves*, which means that dead-
//! lettering or a link publishes it again. A *caveat* is a sentence about an assumption. A *place*
//! is one vhost of one cluster, and *home* is the one that is published to.

use std::collections::{BTreeMap, BTreeSet};

use super::clusters::HOME;
use super::event::{Death, Event, Mover, Reason};
use super::link::LinkKind;
use super::steps::Ending;
use super::walk::Walk;
use crate::model::coverage::Scope;
use crate::model::name::Name;
use crate::model::phrase::{agree, list, named, sentence};
use crate::routing::links::SourceBinding;

impl<'e, 'a> Walk<'e, 'a> {
    /// In the order in which they are shown.
    pub(super) fn caveats(&self) -> Vec<String> {
        let mut caveats = Vec::new();
        let without_status = self.distinct(|event| {
            let link = event.link()?;
            link.status().is_none().then(|| link.label())
        });
        if !without_status.is_empty() {
            caveats.push(format!(
                "What was read does not show whether {} {}. This answer assumes so. To be sure, \
                 run `unrouted check` on the running broker.",
                list(&without_status),
                agree(without_status.len(), "runs", "run"),
            ));
        }
        let assumed_idle =
            self.distinct(|event| Some(format!("queue {}", assumed_unconsumed(event)?)));
        if !assumed_idle.is_empty() {
            caveats.push(format!(
                "What was read does not show consumers. This answer assumes that nothing consumes \
                 from {}. To be sure, look up the consumers in the management UI.",
                list(assumed_idle)
            ));
        }
        for exchange in &self.unused_alternates {
            caveats.push(format!(
                "The alternate exchange of {exchange} is not used, because a link binds a queue \
                 of its own to {exchange}. That queue is not in what was read, but its binding \
                 matches the message."
            ));
        }
        caveats.extend(self.distinct(|event| self.caveat_of_link(event)));
        caveats.extend(self.caveat_of_unplaced_shovels());
        caveats.extend(self.caveat_of_duplicates());
        caveats
    }

    /// An *unplaced* shovel does not run, and its source is not known. It matters only if a copy
    /// stays in a queue. With an intended queue (the *goal*), a hint says this instead.
    pub(super) fn caveat_of_unplaced_shovels(&self) -> Option<String> {
        if self.goal.is_some() || !self.has(Ending::Rests) {
            return None;
        }
        self.describe_unplaced_shovels()
    }

    /// Sentences about the shovels that do not run and whose source is not known, in the vhosts
    /// that the message gets to. `None` if there are none.
    pub(super) fn describe_unplaced_shovels(&self) -> Option<String> {
        let places = self.events.iter().map(|event| event.place);
        let mut seen = BTreeSet::new();
        let mut shovels = Vec::new();
        for place in std::iter::once(self.home).chain(places) {
            let wires = self
                .explainer
                .wiring()
                .of_vhost(place.cluster, place.vhost());
            if let Some(wires) = wires
                && !wires.unplaced_shovels.is_empty()
                && seen.insert((place.cluster, place.vhost()))
            {
                let names = wires.unplaced_shovels.iter();
                shovels.extend(names.map(|name| format!("{name}{}", self.away_from_home(place))));
            }
        }
        if shovels.is_empty() {
            return None;
        }
        let number = shovels.len();
        Some(sentence(&format!(
            "{} {} not running, and this account may not read what {} from. So the message may \
             be meant for {}. To find out, ask again with --dist, or with an account that also \
             has the tag policymaker",
            named("shovel", shovels),
            agree(number, "is", "are"),
            agree(number, "it takes", "they take"),
            agree(number, "that shovel", "one of them"),
        )))
    }

    /// A sentence about the queues in which several copies certainly stay.
    fn caveat_of_duplicates(&self) -> Option<String> {
        let mut copies = BTreeMap::<String, usize>::new();
        for (index, event) in self.events.iter().enumerate() {
            if let Some(queue) = event.queue()
                && event.is_certain
                && self.is_safe(index, event)
            {
                let queue = format!("queue {queue}{}", self.away_from_home(event.place));
                *copies.entry(queue).or_default() += 1;
            }
        }
        copies.retain(|_, number| *number > 1);
        if copies.is_empty() {
            return None;
        }
        // For these reasons a copy is not followed further, so there may be more than were counted.
        let is_cut_short = self.events.iter().any(|event| {
            matches!(
                event.reason,
                Some(Reason::Loop | Reason::AsBefore | Reason::TooManyCopies)
            )
        });
        let at_least = if is_cut_short { "at least " } else { "" };
        let clauses = copies
            .iter()
            .map(|(queue, number)| format!("{queue} gets {at_least}{number} copies"));
        Some(format!(
            "The message takes several ways, so {}. If one copy is enough, remove a binding or a \
             link, or lower \"max-hops\" where the ways are federation links.",
            list(clauses)
        ))
    }

    /// The first reason why a link that is not down may still not carry the copy as shown.
    fn caveat_of_link(&self, event: &Event<'e, 'a>) -> Option<String> {
        let link = event.link().filter(|link| !link.is_down())?;
        let label = link.label();
        let is_destination_doubtful = match link.kind {
            LinkKind::Shovel(shovel) => {
                let located = self
                    .explainer
                    .locate(link.declared_in, shovel.destination_site);
                event.is_published() && located.is_some_and(|located| !located.is_certain)
            }
            LinkKind::Feed(_) => false,
        };
        let clause = if !link.is_source_certain || is_destination_doubtful {
            format!(
                "{label} has an address that may lead to this cluster or to another broker. To \
                 find out, ask the running broker"
            )
        } else if link.source_binding == SourceBinding::MayBeLost {
            format!(
                "{label} or another shovel with the same source and key has lost its binding to \
                 the exchange. Restart each of them"
            )
        } else if link.is_starting() {
            format!("{label} is still connecting. Ask again in a few seconds")
        } else if link.is_temporary() {
            format!("{label} deletes itself after some messages, so it may not take this one")
        } else if link.as_queue_feed().is_some() {
            format!(
                "{label} fetches messages only while its downstream queue has a consumer and is \
                 empty. Consumers of the upstream queue come first"
            )
        } else {
            return None;
        };
        Some(sentence(&clause))
    }

    /// What could not be read in the other vhosts and clusters that the journey passes.
    pub(super) fn gaps(&self) -> Vec<String> {
        // Home counts as seen, so that only the gaps of other places are listed.
        let mut seen = BTreeSet::from([(HOME, self.home.vhost())]);
        let mut gaps = BTreeSet::new();
        for place in self.events.iter().map(|event| event.place) {
            if !seen.insert((place.cluster, place.vhost())) {
                continue;
            }
            let scope = Scope::everything().in_vhost(place.vhost());
            for gap in place.snapshot.coverage().gaps(scope) {
                match place.connection {
                    Some(connection) => {
                        let connection = Name::from(connection);
                        gaps.insert(format!("connection {connection}: {}", gap.message));
                    }
                    // In the home cluster, a gap without a vhost is a gap of the question's vhost
                    // too, so it is not repeated here.
                    None if gap.vhost.is_none() => {}
                    None => {
                        gaps.insert(gap.message.clone());
                    }
                }
            }
        }
        gaps.into_iter().collect()
    }
}

/// The queue that an event dead-letters from, if its consumers are not known. A full queue
/// rejects a message whether it has consumers or not, so that case assumes nothing.
fn assumed_unconsumed<'a>(event: &Event<'_, 'a>) -> Option<&'a Name> {
    let Mover::DeadLetter { target, death, .. } = event.mover()? else {
        return None;
    };
    let vhost = event.place.prepared.topology();
    let is_known =
        vhost.clients.consumers.is_some() || vhost.queues.get(target.queue)?.consumers.is_some();
    (!is_known && !matches!(death, Death::Rejected)).then_some(target.queue)
}
