//! What the broker shows of the publishing side: who publishes how, and whether anything arrives.
//!
//! The broker forgets a channel when it closes, so the lack of a publisher proves nothing.
//!
//! A channel is *assured* if it uses confirms or transactions.

use super::clients::describe_connections;
use super::next_steps::{NextStep, Suspicion};
use crate::analysis::explain::{ClientProtocol, Details};
use crate::model::clients::{PublishAssurance, PublishingChannel};
use crate::model::name::Name;
use crate::model::phrase::{agree, count, with_commas};
use crate::model::snapshot::Snapshot;
use crate::model::topology::Vhost;

const WHY_CONFIRMS: &str = "Without them, it can exit with messages unsent and see no error.";

/// The exchange that the message is published to.
pub(super) struct FirstExchange<'a> {
    pub(super) snapshot: &'a Snapshot,
    pub(super) vhost_name: &'a Name,
    pub(super) vhost: &'a Vhost,
    pub(super) name: Name,
}

impl<'a> FirstExchange<'a> {
    fn label(&self) -> String {
        if self.name.is_empty() {
            "the default exchange".into()
        } else {
            format!("exchange {}", self.name)
        }
    }

    /// The open channels that are known to have published to it.
    fn channels(&self) -> impl Iterator<Item = &'a PublishingChannel> {
        let channels = self.vhost.clients.publishers.iter().flatten();
        channels.filter(|channel| {
            channel
                .exchanges
                .iter()
                .flatten()
                .any(|name| *name == self.name)
        })
    }

    /// The open channels that have published to exchanges which the broker did not name. The
    /// management API names them only in its detailed rates mode.
    fn possible_channels(&self) -> impl Iterator<Item = &'a PublishingChannel> {
        let channels = self.vhost.clients.publishers.iter().flatten();
        channels.filter(|channel| channel.exchanges.is_none())
    }

    /// How many messages the broker has counted as published to it. `None` without counters. The
    /// traffic counters are asked first, and then the counts that were read with the clients.
    fn published(&self) -> Option<u64> {
        let key = (self.vhost_name.clone(), self.name.clone());
        if let Some(flow) = self.snapshot.traffic.flows.get(&key)
            && flow.published > 0
        {
            return Some(flow.published);
        }
        if let Some(exchanges) = &self.vhost.clients.published_to_exchanges {
            let counted = exchanges.iter().find(|(name, _)| *name == self.name);
            return Some(counted.map_or(0, |(_, published)| *published));
        }
        // Zero means something only if every node has counted.
        let counted_nodes = self.snapshot.counted_nodes.as_ref()?;
        let mut members = self.snapshot.members.iter();
        let is_complete = members.all(|member| counted_nodes.contains(member));
        if is_complete && !counted_nodes.is_empty() {
            Some(0)
        } else {
            None
        }
    }
}

/// The step on whether the publisher uses confirms. One channel without them raises the suspicion.
/// It is lowered if all channels are assured, and stays open if none is known.
pub(super) fn confirms_step(exchange: &FirstExchange<'_>, details: &Details<'_>) -> NextStep {
    if let Some((protocol, _)) = details.address {
        return NextStep::new(Suspicion::Open, other_protocol_advice(protocol));
    }
    let label = exchange.label();
    // A channel is left out only if it is known to belong to another user than the named one.
    let may_be_of_user =
        |channel: &&PublishingChannel| match (details.user, &channel.connection.user) {
            (Some(wanted), Some(user)) => **user == *wanted,
            _ => true,
        };
    let is_application = |channel: &&PublishingChannel| !channel.is_link && may_be_of_user(channel);
    let mut channels: Vec<_> = exchange.channels().filter(is_application).collect();
    let mut place = format!("to {label}");
    let mut doubt = String::new();
    // No channel is known to publish here, so those with unknown exchanges stand in for them.
    if channels.is_empty() {
        channels = exchange
            .possible_channels()
            .filter(is_application)
            .collect();
        place = "in this vhost".to_owned();
        doubt = format!(
            " What was read does not show which channels publish to {label}. Node \
                         access shows that."
        );
    }
    let (unassured, assured): (Vec<_>, Vec<_>) = channels
        .into_iter()
        .partition(|channel| channel.assurance == PublishAssurance::Nothing);

    if !unassured.is_empty() {
        // The broker first reports a channel as it opens, which is before it can ask for confirms.
        if unassured.iter().any(|channel| channel.exchanges.is_none()) {
            doubt += " The management API can show a new channel without its confirms for some \
                      seconds, so ask again if the publisher has just started.";
        }
        let text = format!(
            "Check that the publisher waits for confirms. {} {place} without them: {}. Such a \
             publisher can exit with messages unsent and see no error.{doubt}",
            count_channels(unassured.len(), "publishes", "publish"),
            describe_connections(unassured.iter().map(|channel| &channel.connection)),
        );
        return NextStep::new(Suspicion::Raised, text);
    }
    if !assured.is_empty() {
        let text = format!(
            "If the publisher is on {}, it uses confirms or transactions. Check that it waits for \
             the broker's answer, and publishes again after a failure.{doubt}",
            describe_connections(assured.iter().map(|channel| &channel.connection)),
        );
        return NextStep::new(Suspicion::Lowered, text);
    }
    let why_unknown = match exchange.vhost.clients.publishers {
        Some(_) => {
            format!(
                "No open channel is known to publish to {label}, so the broker cannot show \
                     whether the publisher uses confirms."
            )
        }
        None => "The publishers were not read.".to_owned(),
    };
    let text = format!("Check that the publisher waits for confirms. {WHY_CONFIRMS} {why_unknown}");
    NextStep::new(Suspicion::Open, text)
}

fn count_channels(number: usize, one: &str, many: &str) -> String {
    format!("{} {}", count(number, "channel"), agree(number, one, many))
}

fn other_protocol_advice(protocol: ClientProtocol) -> String {
    let how = match protocol {
        ClientProtocol::Mqtt => "In MQTT, that is to publish with QoS 1 and wait for the PUBACK",
        ClientProtocol::Stomp => "In STOMP, that is to send with a receipt and wait for it",
        ClientProtocol::Amqp10 => "In AMQP 1.0, that is to send unsettled and wait for the outcome",
    };
    format!("Check that the publisher waits for confirms. {how}. {WHY_CONFIRMS}")
}

/// Whether anything arrives at the exchange.
pub(super) fn traffic_step(exchange: &FirstExchange<'_>) -> NextStep {
    let label = exchange.label();
    let has_publisher = exchange.channels().next().is_some();
    match exchange.published() {
        Some(0) if !has_publisher => {
            let text = format!(
                "Check that the publisher uses this broker, vhost {} and {label}. The broker's \
                 counters show no message to that exchange, but they can miss closed channels, the \
                 last seconds, and other protocols than AMQP 0-9-1.",
                exchange.vhost_name
            );
            NextStep::new(Suspicion::Open, text)
        }
        Some(0) => {
            let text = format!(
                "Check whether anything arrives at {label}, with `unrouted sample`. A channel has \
                 published to it, but the broker's count is still 0. The count can be some seconds \
                 late."
            );
            NextStep::new(Suspicion::Open, text)
        }
        None => {
            let text = format!(
                "Check whether anything arrives at {label}, with `unrouted sample`. No count was \
                 read for it."
            );
            NextStep::new(Suspicion::Open, text)
        }
        Some(published) => counted_traffic_step(exchange, published as usize),
    }
}

fn counted_traffic_step(exchange: &FirstExchange<'_>, published: usize) -> NextStep {
    let counted = format!(
        "The broker has counted {} to {}",
        count(published, "message"),
        exchange.label()
    );
    let key = (exchange.vhost_name.clone(), exchange.name.clone());
    let flow = exchange.snapshot.traffic.flows.get(&key);
    let dropped = flow.map_or(0, |flow| flow.drops.total()) as usize;
    if dropped == 0 {
        let text = format!(
            "{counted}. To see whether messages with this key arrive there now, run `unrouted \
             sample`."
        );
        return NextStep::new(Suspicion::Lowered, text);
    }
    let text = format!(
        "Check which key the publisher really sends, with `unrouted sample`. {counted}, and {} of \
         them reached no queue. The count may include old drops.",
        with_commas(dropped)
    );
    NextStep::new(Suspicion::Raised, text)
}
