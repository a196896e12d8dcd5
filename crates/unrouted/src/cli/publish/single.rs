//! Publishes one message.
//!
//! The *gate* is the only way to write to a broker. It applies the guards, and records each write
//! in the journal.

use anyhow::Result;
use tokio::sync::mpsc;
use unrouted_broker::gate::Gate;
use unrouted_core::Name;

use super::Outgoing;
use super::answers::{AnswerPrinter, AwaitedAnswer};
use crate::exit::Exit;
use crate::render::OutputFormat;
use crate::source::Source;

pub(super) async fn publish(
    gate: Gate,
    vhost: Name,
    outgoing: Outgoing,
    source: &Source,
    format: OutputFormat,
) -> Result<Exit> {
    let Outgoing {
        message, headers, ..
    } = outgoing;
    let exchange = Name::from(message.exchange.as_str());
    let routing_key = Name::from(message.routing_key.as_str());
    let description = format!("publish to exchange {exchange} with key {routing_key}");
    let is_single = true;
    let mut publishing = gate.publish(&vhost, description, is_single).await?;
    let receipt = match publishing.send(&vhost, message, &headers).await {
        Ok(receipt) => receipt,
        Err(error) => {
            publishing.finish(Some(error.to_string())).await?;
            return Err(error.into());
        }
    };

    // The printer takes a stream of messages. Here that stream ends after one.
    let (sender, awaited) = mpsc::channel(1);
    let _ = sender.try_send(AwaitedAnswer {
        line: None,
        vhost,
        headers,
        receipt,
    });
    drop(sender);
    let printer = AnswerPrinter {
        source,
        format,
        cluster: publishing.cluster_name(),
    };
    let never_halted = std::future::pending::<()>();
    let answers = printer.print_all(awaited, never_halted).await;

    publishing.finish(None).await?;
    match answers.print_error {
        Some(error) => Err(error.into()),
        None => Ok(answers.exit()),
    }
}
