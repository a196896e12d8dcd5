//! The options that spell out one message, for `explain` and `publish`.

use anyhow::Result;
use unrouted_core::{Name, Table, Value};

use crate::header;

#[derive(clap::Args)]
pub(super) struct MessageOptions {
    /// The exchange; '' is the default exchange
    #[arg(
        long,
        env = "UNROUTED_EXCHANGE",
        value_name = "NAME",
        required_unless_present = "batch"
    )]
    exchange: Option<String>,
    /// The routing key; on the default exchange, a queue's name
    #[arg(
        long,
        env = "UNROUTED_ROUTING_KEY",
        value_name = "KEY",
        default_value = "",
        allow_hyphen_values = true
    )]
    routing_key: String,
    #[arg(long, env = "UNROUTED_HEADER", value_name = "NAME=VALUE", value_parser = header::parse, help = header::HELP)]
    header: Vec<(Name, Value)>,
}

impl MessageOptions {
    /// The exchange, the key and the headers.
    pub(super) fn resolve(self) -> Result<(String, String, Table)> {
        let exchange = self.exchange.unwrap_or_default();
        header::short("the exchange's name", exchange.as_bytes())?;
        header::short("the routing key", self.routing_key.as_bytes())?;
        Ok((exchange, self.routing_key, header::table(self.header)?))
    }
}
