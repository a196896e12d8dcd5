//! The options of `explain` that say more about a message than its exchange, key and headers.

use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};
use unrouted_core::explain::{ClientProtocol, Details};

use crate::batch::{MAX_EXPIRATION, parse_protocol};

#[derive(clap::Args)]
pub(super) struct DetailOptions {
    /// The protocol of the client that publishes to --address
    #[arg(
        long,
        env = "UNROUTED_PROTOCOL",
        value_parser = protocol_parser(),
        ignore_case = true,
        requires = "address",
        conflicts_with_all = ["exchange", "routing_key", "keys", "batch"]
    )]
    protocol: Option<ClientProtocol>,
    /// The MQTT topic, STOMP destination or AMQP 1.0 address, as the client writes it. It takes
    /// the place of --exchange and --routing-key
    #[arg(
        long,
        env = "UNROUTED_ADDRESS",
        value_name = "TEXT",
        allow_hyphen_values = true,
        requires = "protocol",
        conflicts_with_all = ["exchange", "routing_key", "keys", "batch"]
    )]
    address: Option<String>,
    /// The subject of the AMQP 1.0 message. It is the key if the address has none, such as
    /// /exchange/NAME
    #[arg(
        long,
        env = "UNROUTED_SUBJECT",
        value_name = "TEXT",
        allow_hyphen_values = true,
        conflicts_with_all = ["exchange", "routing_key", "keys"]
    )]
    subject: Option<String>,
    /// The id of the MQTT client. With it, a topic permission that contains {client_id} can be
    /// checked
    #[arg(
        long,
        env = "UNROUTED_CLIENT_ID",
        value_name = "ID",
        conflicts_with_all = ["exchange", "routing_key", "keys"]
    )]
    client_id: Option<String>,
    /// The user who publishes the message, whose permissions are then checked. To log in to the
    /// broker, use --username
    #[arg(
        long,
        env = "UNROUTED_USER",
        value_name = "NAME",
        value_parser = NonEmptyStringValueParser::new(),
        conflicts_with = "keys"
    )]
    user: Option<String>,
    /// Show what happens to a message that has this expiration, which is how long it may wait in a
    /// queue
    #[arg(
        long,
        env = "UNROUTED_EXPIRATION",
        value_name = "MILLISECONDS",
        value_parser = clap::value_parser!(u64).range(..=MAX_EXPIRATION)
    )]
    expiration: Option<u64>,
    /// The vhost of --queue, if a shovel or federation should take the message to another vhost
    #[arg(
        long,
        env = "UNROUTED_QUEUE_VHOST",
        value_name = "NAME",
        conflicts_with = "keys"
    )]
    queue_vhost: Option<String>,
}

fn protocol_parser() -> impl TypedValueParser<Value = ClientProtocol> {
    PossibleValuesParser::new(["mqtt", "stomp", "amqp10"])
        .try_map(|name| parse_protocol(&name).ok_or("the protocol is not known"))
}

impl DetailOptions {
    pub(super) fn as_details(&self) -> Details<'_> {
        let mut details = Details::default();
        details.user = self.user.as_deref().map(str::as_bytes);
        details.address = self
            .protocol
            .zip(self.address.as_deref().map(str::as_bytes));
        details.subject = self.subject.as_deref().map(str::as_bytes);
        details.client_id = self.client_id.as_deref().map(str::as_bytes);
        details.expiration = self.expiration;
        details.queue_vhost = self.queue_vhost.as_deref().map(str::as_bytes);
        details
    }
}
