//! Hints for a link that is near the message's way and does not carry it.
//!
//! A *feed* is one federation link: it fetches from an *upstream* exchange or queue for a
//! *downstream* one. The *goal* is the intended queue, which the user says the message is meant
//! for. For each exchange and queue that the message passes, there can be a hint about a link that
//! takes from it, and one about a feed that only leads into it.

use super::clusters::Place;
use super::event::Event;
use super::hints::{LINK_DOWN_ADVICE, path_cause};
use super::itinerary::CarriedMessage;
use super::link::{Link, LinkKind};
use super::spread::{Sender, route};
use super::walk::{Walk, sender_of};
use crate::analysis::explain::hints::{Hint, HintCause, HintRank};
use crate::model::name::Name;
use crate::model::phrase::sentence;
use crate::model::topology::Destination;
use crate::routing::links::{Feed, Intake};
use crate::routing::route::DECLARED;

/// An exchange or a queue that a copy gets to.
pub(super) struct Passage<'p, 'e, 'a> {
    pub(super) place: Place<'e, 'a>,
    pub(super) object: Destination,
    pub(super) message: &'p CarriedMessage,
}

impl<'e, 'a> Walk<'e, 'a> {
    pub(super) fn unused_link_hints(&self) -> Vec<Hint> {
        let mut hints = Vec::new();
        let mut clusters = 0..self.explainer.cluster_count();
        if clusters.all(|cluster| self.explainer.cluster(cluster).links().is_empty()) {
            return hints;
        }
        for passage in self.passages() {
            let Passage { place, object, .. } = &passage;
            let links = if object.is_queue() {
                self.explainer.links_from_queue(*place, &object.name)
            } else {
                self.explainer.links_from_exchange(*place, &object.name)
            };
            for link in &links {
                hints.extend(self.unused_link(&passage, *link));
            }
            // With a link out as well, the federation runs both ways.
            if !links
                .iter()
                .any(|link| matches!(link.kind, LinkKind::Feed(_)))
            {
                let declared = self.explainer.cluster(place.cluster).links();
                for feed in declared.feeds_into(place.vhost(), object) {
                    hints.extend(self.wrong_direction(&passage, feed));
                }
            }
        }
        hints
    }

    pub(super) fn passages(&self) -> Vec<Passage<'_, 'e, 'a>> {
        let mut passages = exchanges_passed(self.home, &self.published, Sender::Client);
        for event in &self.events {
            let message = &event.traveller.message;
            if let Some(queue) = event.queue() {
                passages.push(Passage {
                    place: event.place,
                    object: Destination::queue(queue.clone()),
                    message,
                });
            } else if event.is_published() {
                passages.extend(exchanges_passed(event.place, message, sender_of(event)));
            }
        }
        passages
    }

    /// Why a link that takes from the passage does not help. `None` if there is nothing to say.
    fn unused_link(&self, passage: &Passage<'_, 'e, 'a>, link: Link<'e, 'a>) -> Option<Hint> {
        let takes = |event: &Event<'e, 'a>| event.link().is_some_and(|taker| taker.is(link));
        let is_used = self.events.iter().any(takes);
        let source = format!("{}{}", passage.object, self.away_from_home(passage.place));
        let label = link.label();
        match link.kind {
            // This comes before `is_used`, because the journey follows the link to a federated goal
            // even if that queue has no consumer.
            LinkKind::Feed(feed) if feed.downstream.is_queue() && !link.is_down() => {
                let downstream = self.explainer.place(link.declared_in, feed.vhost)?;
                let queue = &feed.downstream.name;
                if !self.is_goal(downstream, queue) || self.has_demand(downstream, queue)? {
                    return None;
                }
                let message = format!(
                    "The message stays in {source}, because queue {queue}{} has no consumer. {} \
                     Start a consumer on queue {queue}.",
                    self.away_from_home(downstream),
                    sentence(&format!(
                        "{label} fetches messages only while that queue has a consumer"
                    )),
                );
                Some(Hint::of(HintCause::FederationPath, message))
            }
            _ if is_used => None,
            LinkKind::Feed(feed) if !passage.object.is_queue() => {
                self.unfederated(passage, link, feed)
            }
            _ if link.is_down() && passage.object.is_queue() => {
                let fault = self.describe_fault(link);
                let problem = sentence(&format!("{label} should take from {source}, but {fault}"));
                let message = format!("{problem} {LINK_DOWN_ADVICE}");
                Some(Hint::of(HintCause::LinkDown, message).with_rank(HintRank::SmallMistake))
            }
            // A shovel that takes from this exchange, and whose binding did not match.
            LinkKind::Shovel(shovel) if !link.is_hidden => {
                let Intake::Exchange { binding_key, .. } = &shovel.intake else {
                    return None;
                };
                if passage.object.is_queue() {
                    return None;
                }
                let problem = sentence(&format!(
                    "{label} takes from {source} only the messages that match its key \
                     {binding_key}, and this message does not"
                ));
                let message = format!(
                    "{problem} If the shovel should take it, change the \
                    shovel's source key (\"src-exchange-key\" in a dynamic shovel)."
                );
                // The greatest distance puts it after the other near misses.
                let hint = Hint::of(path_cause(link), message).with_rank(HintRank::NearMiss);
                Some(hint.with_distance(u32::MAX))
            }
            _ => None,
        }
    }

    /// A hint for a message that is published downstream, and may be meant for the upstream.
    fn wrong_direction(&self, passage: &Passage<'_, 'e, 'a>, feed: &Feed<'a>) -> Option<Hint> {
        let came_by_it = |event: &Event<'e, 'a>| {
            let kind = event.link().map(|link| link.kind);
            matches!(kind, Some(LinkKind::Feed(used)) if std::ptr::eq(used, feed))
        };
        if self.events.iter().any(came_by_it) {
            return None;
        }
        let located = self.explainer.locate(passage.place.cluster, feed.site);
        let upstream = located
            .zip(feed.site.vhost())
            .and_then(|(located, vhost)| self.explainer.place(located.cluster, vhost));
        // The direction is certainly wrong if the goal is in the upstream. It may be if the
        // upstream was not read (`None`) and the goal is not here. Without a goal, it is suggested
        // only for a message that is routed nowhere, and so has no events.
        let rank = match (&self.goal, upstream) {
            (Some(goal), Some(upstream)) if goal.is_in(upstream) => HintRank::Certain,
            (Some(goal), None) if !goal.is_in(passage.place) => HintRank::SmallMistake,
            (None, _) if self.events.is_empty() => HintRank::NearMiss,
            _ => return None,
        };
        let site = if upstream.is_none() && self.explainer.is_restricted {
            String::new()
        } else {
            format!(" ({})", feed.site)
        };
        let message = format!(
            "Policy {} makes {}{} a downstream of upstream {}{site}: it receives messages from \
             there, and sends none there. To send messages the other way, declare an upstream and \
             a policy on the side that should receive them.",
            feed.policy,
            passage.object,
            self.away_from_home(passage.place),
            feed.upstream.name,
        );
        let hint = Hint::of(HintCause::FederationDirection, message).with_rank(rank);
        match rank {
            HintRank::NearMiss => Some(hint.with_distance(u32::MAX)),
            _ => Some(hint),
        }
    }

    /// A hint for an intended queue in another vhost than the question's, which nothing leads to.
    pub(super) fn no_way_to_vhost(&self) -> Option<Hint> {
        let goal = self.goal.as_ref()?;
        let vhost: &Name = goal
            .vhost
            .as_ref()
            .filter(|vhost| *vhost != self.home.vhost())?;
        let clusters = 0..self.explainer.cluster_count();
        let places: Vec<_> = clusters
            .filter_map(|cluster| self.explainer.place(cluster, vhost))
            .collect();
        let queue = Destination::queue(goal.queue.clone());
        let lacks_queue =
            |place: &Place<'_, '_>| place.prepared.topology().has(&queue) == Some(false);
        if !places.is_empty() && places.iter().all(lacks_queue) {
            let message = format!(
                "What was read holds no {queue} in vhost {vhost}. Check the name of the \
                         queue and of its vhost."
            );
            return Some(
                Hint::of(HintCause::MissingQueue, message).with_rank(HintRank::SmallMistake),
            );
        }
        if self.events.iter().any(|event| event.place.vhost() == vhost) {
            let message = format!(
                "The message gets to vhost {vhost}, but no binding there leads it to {queue}. Check \
                 the bindings of that queue."
            );
            return Some(Hint::of(HintCause::NotBound, message).with_rank(HintRank::EndOfRoute));
        }
        let message = format!(
            "No shovel or federation link that was read takes the message to vhost {vhost}, and a \
             binding cannot lead into another vhost. Publish in that vhost, or add a link."
        );
        Some(Hint::of(HintCause::NotBound, message).with_rank(HintRank::EndOfRoute))
    }
}

fn exchanges_passed<'p, 'e, 'a>(
    place: Place<'e, 'a>,
    message: &'p CarriedMessage,
    sender: Sender,
) -> Vec<Passage<'p, 'e, 'a>> {
    let route = route(place, &message.as_message(), sender, &DECLARED);
    let passages = route.hops.iter().map(|hop| Passage {
        place,
        object: Destination::exchange(hop.exchange.clone()),
        message,
    });
    passages.collect()
}
