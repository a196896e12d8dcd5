//! What a link does to a copy that it takes: where it publishes it, and with which key and headers.
//!
//! A *copy* is the message on one branch of its journey. A *feed* is one federation link: it
//! fetches from an *upstream* exchange or queue for a *downstream* one. A *site* is where a link's
//! address leads, and a *place* is a vhost that was read. A copy's *deaths* are the queues that it
//! was dead-lettered from, by which the broker finds a cycle.

use super::clusters::Place;
use super::event::{Away, Chance, Event, EventKind, Mover, Reason, Traveller};
use super::itinerary::CarriedMessage;
use super::link::{Link, LinkKind};
use super::steps::Ending;
use super::walk::Walk;
use crate::model::name::Name;
use crate::model::value::Table;
use crate::model::version::release;
use crate::routing::links::{Feed, ResolvedShovel, Site};
use crate::routing::route::hop_filter::{HopFilter, HopRefusal, after_hop};

/// How a copy ends if a link does not publish it in what was read.
type Undelivered<'a> = (Ending, Reason<'a>);

/// A copy as a link publishes it.
struct Delivery<'e, 'a> {
    place: Place<'e, 'a>,
    message: CarriedMessage,
    /// False if the link's address may also lead to another broker.
    is_place_certain: bool,
}

impl<'e, 'a> Walk<'e, 'a> {
    /// The move by which `link` takes a copy from `from`.
    pub(super) fn carry(
        &self,
        parent: Option<usize>,
        chance: Chance,
        from: Place<'e, 'a>,
        traveller: &Traveller,
        link: Link<'e, 'a>,
    ) -> Event<'e, 'a> {
        // A `CC` header that dead-lettering overruled is still in the message, so the link gets it.
        let mut received = traveller.message.clone();
        if let Some(cc) = &traveller.overruled_cc {
            received.headers = received.headers.with("CC", cc.clone());
        }
        let delivery = match link.kind {
            _ if link.is_down() => Err((Ending::WaitsForLink, Reason::LinkDown)),
            LinkKind::Shovel(shovel) => self.by_shovel(link, shovel, received),
            LinkKind::Feed(feed) => self.by_federation(link, feed, from, received),
        };
        let kind = EventKind::Moves(Mover::Link(link));
        let delivery = match delivery {
            Ok(delivery) => delivery,
            Err((ending, reason)) => {
                let mut event = self.event_after(parent, chance, from, traveller.clone(), kind);
                event.end(ending, reason);
                return event;
            }
        };
        let chance = if delivery.is_place_certain {
            chance
        } else {
            Chance::Perhaps
        };
        let traveller = Traveller {
            message: delivery.message,
            overruled_cc: None,
            ..*traveller
        };
        let mut event = self.event_after(parent, chance, delivery.place, traveller, kind);
        if forgets_deaths(delivery.place) {
            event.traveller.deaths = 0;
            event.traveller.deaths_from = event.depth;
        }
        event
    }

    fn by_shovel(
        &self,
        link: Link<'e, 'a>,
        shovel: &ResolvedShovel<'a>,
        received: CarriedMessage,
    ) -> Result<Delivery<'e, 'a>, Undelivered<'a>> {
        let site = shovel.destination_site;
        // The copy leaves what was read in two cases. First, the destination broker was not read.
        let Some((located, vhost)) = self
            .explainer
            .locate(link.declared_in, site)
            .zip(site.vhost())
        else {
            return Err(leaves(match site {
                Site::Elsewhere(address) if !link.is_hidden => Away::Address(address),
                _ => Away::Unnamed,
            }));
        };
        // Second, the destination vhost was not read, or is hidden from this user.
        let Some(place) = self.explainer.place(located.cluster, vhost) else {
            return Err(leaves(match site {
                Site::Undecided(address) if !self.explainer.is_restricted => Away::Address(address),
                _ => self.unread_vhost(vhost),
            }));
        };
        let Some(sent) = shovel.republish(&received.exchange, &received.key, &received.headers)
        else {
            return Err((Ending::Unknown, Reason::UnknownOutlet));
        };
        Ok(Delivery {
            place,
            message: CarriedMessage {
                exchange: sent.exchange,
                key: sent.routing_key,
                headers: sent.headers,
                expiration: shovel.declared.expiration.or(received.expiration),
            },
            is_place_certain: located.is_certain,
        })
    }

    /// `rabbit_federation_exchange_link` and `rabbit_federation_queue_link`, 3.8 to 4.3.
    fn by_federation(
        &self,
        link: Link<'e, 'a>,
        feed: &Feed<'a>,
        from: Place<'e, 'a>,
        mut message: CarriedMessage,
    ) -> Result<Delivery<'e, 'a>, Undelivered<'a>> {
        let Some(place) = self.explainer.place(link.declared_in, feed.vhost) else {
            return Err(leaves(self.unread_vhost(feed.vhost)));
        };
        if feed.downstream.is_queue() {
            // The link renames `CC`, so that only the downstream queue gets the message.
            let others = message.headers.iter().filter(|(name, _)| name != "CC");
            message.headers = others.cloned().collect();
            // It publishes to that queue by name, through the default exchange.
            message.exchange = Name::default();
            message.key = feed.downstream.name.clone();
        } else if hop_refusal(feed, place, &message.headers).is_some() {
            return Err((Ending::NotFederated, Reason::LinkRefuses));
        } else {
            message.exchange = feed.downstream.name.clone();
        }
        message.headers = after_hop(&message.headers, &from.cluster_name(), from.vhost());
        Ok(Delivery {
            place,
            message,
            is_place_certain: true,
        })
    }

    fn unread_vhost(&self, vhost: &'a Name) -> Away<'a> {
        if self.explainer.is_restricted {
            Away::Unnamed
        } else {
            Away::Vhost(vhost)
        }
    }
}

/// Why the link of a federated exchange in `downstream` does not forward a message.
pub(super) fn hop_refusal(
    feed: &Feed<'_>,
    downstream: Place<'_, '_>,
    headers: &Table,
) -> Option<HopRefusal> {
    let filter = HopFilter {
        max_hops: feed.max_hops,
        downstream: Some((&downstream.cluster_name(), downstream.vhost())),
    };
    filter.refusal(headers)
}

fn leaves(away: Away<'_>) -> Undelivered<'_> {
    (Ending::Leaves, Reason::Leaves(away))
}

/// From 4.0, the broker ignores the `x-death` header of a published message (`mc_amqpl`). So a cycle
/// that passes a link is not found. An unknown version counts as a new one.
fn forgets_deaths(place: Place<'_, '_>) -> bool {
    let version = place.snapshot.rabbitmq_version.as_deref().and_then(release);
    version.is_none_or(|version| version >= (4, 0, 0))
}
