//! The options that describe one message, for `explain` and `publish`.

use anyhow::Result;
use unrouted_core::{Message, Name, Table, Value};

use crate::header;

#[derive(clap::Args)]
pub(super) struct MessageOptions {
    /// The exchange to publish to. Use '' for the default exchange
    #[arg(
        long,
        env = "UNROUTED_EXCHANGE",
        value_name = "NAME",
        required_unless_present = "batch"
    )]
    exchange: Option<String>,
    /// The routing key. For the default exchange, this is the name of a queue
    #[arg(
        long,
        env = "UNROUTED_ROUTING_KEY",
        value_name = "KEY",
        default_value = "",
        allow_hyphen_values = true
    )]
    routing_key: String,
    #[arg(
        long,
        env = "UNROUTED_HEADER",
        value_name = "NAME=VALUE",
        value_parser = header::parse,
        help = header::HELP
    )]
    header: Vec<(Name, Value)>,
}

/// The exchange, key and headers of a message, none of them too long for AMQP. It has no body.
pub(super) struct ValidatedMessage {
    pub(super) exchange: String,
    pub(super) routing_key: String,
    pub(super) headers: Table,
}

impl MessageOptions {
    pub(super) fn validate(self) -> Result<ValidatedMessage> {
        // The exchange is absent only with `--batch` or `--address`, which take its place.
        let exchange = self.exchange.unwrap_or_default();
        header::check_length("the exchange's name", exchange.as_bytes())?;
        header::check_length("the routing key", self.routing_key.as_bytes())?;
        Ok(ValidatedMessage {
            exchange,
            routing_key: self.routing_key,
            headers: header::table(self.header)?,
        })
    }
}

impl ValidatedMessage {
    pub(super) fn as_message(&self) -> Message<'_> {
        Message {
            exchange: self.exchange.as_bytes(),
            routing_key: self.routing_key.as_bytes(),
            headers: &self.headers,
        }
    }
}
