//! A shovel, which consumes messages at one end and publishes them at the other.

use serde::{Deserialize, Serialize};

use super::{BrokerAddress, LinkStatus};
use crate::model::name::Name;
use crate::model::value::Table;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Shovel {
    pub(crate) name: Name,
    pub(crate) source: ShovelEnd<ShovelSource>,
    pub(crate) destination: ShovelEnd<ShovelDestination>,
    pub(crate) ack_mode: AckMode,
    /// Whether the shovel deletes itself after it has moved a certain number of messages.
    pub(crate) is_temporary: bool,
    /// The milliseconds that the shovel sets as the expiration of each message, if it does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) expiration: Option<u64>,
    /// `None` if the source does not say, as a file does not.
    pub(crate) status: Option<LinkStatus>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ShovelEnd<Place> {
    /// The shovel connects to one of these. Empty if they could not be read.
    pub(crate) addresses: Vec<BrokerAddress>,
    pub(crate) place: Place,
    /// Whether the shovel expects its queue to exist, and does not declare it.
    pub(crate) is_predeclared: bool,
    /// Whether this end is in a vhost that the reader may not see. It then has no addresses, and
    /// its place is an empty `Address`.
    pub(crate) is_hidden: bool,
}

impl Shovel {
    /// The addresses of both ends.
    pub(crate) fn addresses(&self) -> impl Iterator<Item = &BrokerAddress> {
        let source = self.source.addresses.iter();
        source.chain(&self.destination.addresses)
    }

    /// Gives every shovel that does not run the same status.
    pub(super) fn forget_error(&mut self) {
        if let Some(status) = &mut self.status
            && *status != LinkStatus::Running
        {
            *status = LinkStatus::Absent;
        }
    }
}

impl<Place> ShovelEnd<Place> {
    /// An end that was not read.
    pub(crate) fn unknown(empty_place: Place) -> Self {
        Self {
            addresses: Vec::new(),
            place: empty_place,
            is_predeclared: false,
            is_hidden: false,
        }
    }

    pub(crate) fn hidden(empty_place: Place) -> Self {
        Self {
            is_hidden: true,
            ..Self::unknown(empty_place)
        }
    }
}

/// What a shovel consumes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ShovelSource {
    Queue(Name),
    /// The shovel binds a private queue to the exchange with this key, while it runs.
    Exchange {
        name: Name,
        binding_key: Name,
    },
    /// An AMQP 1.0 address, as it was written.
    Address(Name),
}

/// Where a shovel publishes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ShovelDestination {
    /// The shovel declares the queue if it is missing, and publishes by the default exchange.
    Queue(Name),
    /// Where the exchange or the key is `None`, a message keeps the one that it came with.
    Exchange {
        name: Option<Name>,
        key: Option<Name>,
        /// The headers that replace those of the message, if the shovel sets any.
        headers: Option<Table>,
    },
    /// An AMQP 1.0 address, as it was written.
    Address(Name),
}

/// When a shovel acknowledges a message at its source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum AckMode {
    OnConfirm,
    OnPublish,
    NoAck,
}
