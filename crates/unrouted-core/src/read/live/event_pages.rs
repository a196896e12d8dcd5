//! Decodes the pages that `follow_relay.erl` and `follow.erl` send.

use super::{Page, names_in};
use crate::model::changes::Interruption;
use crate::model::name::Name;
use crate::model::value::Table;

pub(crate) enum EventPage {
    Members(Vec<Name>),
    Events(EventRound),
    /// The node's job has ended, or could not begin. The relay tries again.
    Ended {
        why: Interruption,
        dropped: u64,
    },
    /// Only for the transport.
    Lease,
}

/// The events that a node has gathered in one round. All times are by the node's clock.
pub(crate) struct EventRound {
    /// Each event's fields, or `None` where they are not understood.
    pub(crate) events: Vec<Option<Table>>,
    pub(crate) dropped: u64,
    /// When the round began.
    pub(crate) from_ms: i64,
    /// Every event before this time is in this round or an earlier one.
    pub(crate) until_ms: i64,
    pub(crate) sent_ms: i64,
    /// The same moment as `sent_ms`, by a clock that is never set.
    pub(crate) steady_ms: i64,
    /// The nodes that this node's metadata store works with.
    pub(crate) peers: Vec<Name>,
}

impl EventPage {
    pub(crate) fn decode(page: &Page<'_>) -> Option<Self> {
        let body = page.body;
        let time = |field| body.field(field)?.as_integer::<i64>();
        match page.tag {
            b"members" => Some(Self::Members(page.names()?)),
            b"lease" => Some(Self::Lease),
            b"events" => {
                let events = body.field("events")?.as_list()?.iter();
                Some(Self::Events(EventRound {
                    events: events.map(|event| event.as_untyped_table()).collect(),
                    dropped: body.field("dropped")?.as_integer()?,
                    from_ms: time("from")?,
                    until_ms: time("until")?,
                    sent_ms: time("sent")?,
                    steady_ms: time("steady")?,
                    peers: names_in(body.field("peers")?)?,
                }))
            }
            b"ended" => {
                let [why, dropped] = body.as_tuple()?;
                let why = match why.as_atom()? {
                    b"down" => Interruption::Unreachable,
                    b"not_running" => Interruption::Stopped,
                    b"overflow" => Interruption::Overflow,
                    b"abandoned" => Interruption::Silent,
                    _ => Interruption::Unreadable,
                };
                let dropped = dropped.as_integer()?;
                Some(Self::Ended { why, dropped })
            }
            _ => None,
        }
    }
}
