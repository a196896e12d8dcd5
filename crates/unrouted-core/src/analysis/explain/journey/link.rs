//! One shovel or federation link, as a journey sees it.
//!
//! A *feed* is one federation link: it fetches from an *upstream* exchange or queue for a
//! *downstream* one. A *static* shovel is declared in the broker's config file, and so belongs to
//! no vhost.

use super::itinerary::LinkOnPath;
use super::steps::Via;
use crate::model::links::{AckMode, LinkStatus};
use crate::model::name::Name;
use crate::routing::links::{Feed, ResolvedShovel, SourceBinding};

#[derive(Clone, Copy)]
pub(super) enum LinkKind<'e, 'a> {
    Shovel(&'e ResolvedShovel<'a>),
    Feed(&'e Feed<'a>),
}

impl<'a> LinkKind<'_, 'a> {
    /// The vhost that declares the link. `None` for a static shovel.
    pub(super) fn vhost(self) -> Option<&'a Name> {
        match self {
            Self::Shovel(shovel) => shovel.vhost,
            Self::Feed(feed) => Some(feed.vhost),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Link<'e, 'a> {
    pub(super) kind: LinkKind<'e, 'a>,
    /// The number of the cluster that declares the link, and its connection.
    pub(super) declared_in: usize,
    pub(super) connection: Option<&'e str>,
    /// Whether the link is declared where the explainer may not look.
    pub(super) is_hidden: bool,
    /// False if the address of its source may also lead to another broker.
    pub(super) is_source_certain: bool,
    /// Whether it takes from an exchange, and the queue that it has bound there was read.
    pub(super) has_own_queue: bool,
    pub(super) source_binding: SourceBinding,
}

impl<'e, 'a> Link<'e, 'a> {
    pub(super) fn via(self) -> Via {
        match self.kind {
            LinkKind::Shovel(_) => Via::Shovel,
            LinkKind::Feed(_) => Via::Federation,
        }
    }

    pub(super) fn is(self, other: Self) -> bool {
        match (self.kind, other.kind) {
            (LinkKind::Shovel(left), LinkKind::Shovel(right)) => std::ptr::eq(left, right),
            (LinkKind::Feed(left), LinkKind::Feed(right)) => std::ptr::eq(left, right),
            _ => false,
        }
    }

    /// `None` if it was not read, as from a file.
    pub(super) fn status(self) -> Option<&'a LinkStatus> {
        match self.kind {
            LinkKind::Shovel(shovel) => shovel.status(),
            LinkKind::Feed(feed) => feed.status,
        }
    }

    /// Whether the link is known to move no messages.
    pub(super) fn is_down(self) -> bool {
        self.status().is_some_and(LinkStatus::is_down) || self.has_lost_binding()
    }

    /// Whether it is a running shovel whose own queue is no longer bound to its source exchange.
    pub(super) fn has_lost_binding(self) -> bool {
        self.source_binding == SourceBinding::Lost
    }

    pub(super) fn is_starting(self) -> bool {
        self.status() == Some(&LinkStatus::Starting)
    }

    /// Whether the link deletes itself after some messages.
    pub(super) fn is_temporary(self) -> bool {
        matches!(self.kind, LinkKind::Shovel(shovel) if shovel.declared.is_temporary)
    }

    /// Whether it is in doubt that the link takes a message which gets to its source.
    pub(super) fn is_doubtful(self) -> bool {
        !self.is_source_certain
            || self.is_starting()
            || self.is_temporary()
            || self.source_binding == SourceBinding::MayBeLost
    }

    /// The feed, if this is the link of a federated queue.
    pub(super) fn as_queue_feed(self) -> Option<&'e Feed<'a>> {
        match self.kind {
            LinkKind::Feed(feed) if feed.downstream.is_queue() => Some(feed),
            _ => None,
        }
    }

    /// The feed, if this is the link of a federated exchange.
    pub(super) fn as_exchange_feed(self) -> Option<&'e Feed<'a>> {
        match self.kind {
            LinkKind::Feed(feed) if !feed.downstream.is_queue() => Some(feed),
            _ => None,
        }
    }

    pub(super) fn ack_mode(self) -> AckMode {
        match self.kind {
            LinkKind::Shovel(shovel) => shovel.declared.ack_mode,
            LinkKind::Feed(feed) => feed.upstream.ack_mode,
        }
    }

    /// Such as `shovel "x"`. A federation link goes by the name of its upstream.
    pub(super) fn label(self) -> String {
        let label = match self.kind {
            LinkKind::Shovel(_) if self.is_hidden => return "a shovel".into(),
            LinkKind::Feed(_) if self.is_hidden => return "a federation link".into(),
            LinkKind::Shovel(shovel) if shovel.vhost.is_none() => {
                format!("static shovel {}", shovel.name())
            }
            LinkKind::Shovel(shovel) => format!("shovel {}", shovel.name()),
            LinkKind::Feed(feed) => format!("federation link {}", feed.upstream.name),
        };
        match self.connection {
            Some(connection) => format!("{label} of connection {}", Name::from(connection)),
            None => label,
        }
    }

    pub(super) fn on_path(self) -> LinkOnPath {
        LinkOnPath {
            label: self.label(),
            ack_mode: self.ack_mode(),
        }
    }
}
