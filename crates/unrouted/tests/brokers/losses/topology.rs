//! Declares the exchanges, queues and policies of a case.

use serde_json::{Map, Value, json};
use unrouted_lab::Node;

use super::mix::{Case, DeadLetters, Death, Habit, Story};
use crate::harness::{TestClient, admin};

pub(super) const BODY: &[u8] = b"0123456789";
/// How many messages a queue with a length limit holds.
pub(super) const CAPACITY: u64 = 5;
pub(super) const TTL_MILLISECONDS: u64 = 200;
/// A message is delivered once more than this before it dies.
pub(super) const DELIVERY_LIMIT: u64 = 1;

/// Settings have the names that they have in a policy.
type Settings = Map<String, Value>;

/// The exchange that the case's publisher uses. The routing key is the name of the case.
pub(super) fn entry_exchange(case: &Case) -> &str {
    match case.story {
        Story::Unroutable(_) | Story::Healthy(Habit::FromAlternateExchange) => &case.name,
        Story::Healthy(Habit::FromMqtt) => "amq.topic",
        _ if case.uses_default_exchange => "",
        _ => "amq.direct",
    }
}

pub(super) async fn declare(nodes: &[Node], case: &Case) {
    let node = &nodes[case.home_node];
    let mut client = TestClient::connect(node, case.vhost).await;
    let name = &case.name;
    if let Story::Unroutable(_) = case.story {
        return client.exchange(name, "topic").await;
    }

    declare_queue(node, &mut client, case, name, first_settings(case)).await;
    if let Some(settings) = second_settings(case) {
        declare_queue(node, &mut client, case, &case.second_queue(), settings).await;
    }
    if let Story::Dies(_, dead_letters) = case.story {
        declare_dead_letter_exchange(&mut client, case, dead_letters).await;
    }
    if case.story == Story::Healthy(Habit::FromAlternateExchange) {
        let alternate = format!("{name}-alternate");
        client.exchange(&alternate, "fanout").await;
        client.bind(&alternate, name, "").await;
        let arguments = json!({"alternate-exchange": alternate});
        client.exchange_with(name, "direct", &arguments).await;
    } else if !entry_exchange(case).is_empty() {
        client.bind(entry_exchange(case), name, name).await;
    }
}

pub(super) async fn set_policy(node: &Node, vhost: &str, queue: &str, definition: Value) {
    let path = format!("policies/{}/{queue}", admin::path_segment(vhost));
    let pattern = format!("^{queue}$");
    let policy = json!({"pattern": pattern, "apply-to": "queues", "definition": definition});
    admin::put(node, &path, policy).await;
}

async fn declare_queue(
    node: &Node,
    client: &mut TestClient,
    case: &Case,
    queue: &str,
    settings: Settings,
) {
    let mut arguments = json!({"x-queue-type": case.queue_type});
    if case.has_policy && !settings.is_empty() {
        set_policy(node, case.vhost, queue, settings.into()).await;
    } else {
        for (key, value) in settings {
            arguments[format!("x-{key}")] = value;
        }
    }
    client.queue_with(queue, &arguments).await;
}

fn dead_letter_exchange(case: &Case) -> String {
    format!("{}-dead", case.name)
}

async fn declare_dead_letter_exchange(client: &mut TestClient, case: &Case, to: DeadLetters) {
    let exchange = dead_letter_exchange(case);
    let second_queue = case.second_queue();
    match to {
        DeadLetters::NoExchange | DeadLetters::MissingExchange => {}
        DeadLetters::NoBinding => client.exchange(&exchange, "fanout").await,
        DeadLetters::OtherKey => {
            client.exchange(&exchange, "direct").await;
            client.bind(&exchange, &second_queue, "wanted").await;
        }
        // A dead letter keeps its routing key, which is the name of the case.
        DeadLetters::Parked => {
            client.exchange(&exchange, "direct").await;
            client.bind(&exchange, &second_queue, &case.name).await;
        }
        DeadLetters::ParkedUntilTtl => {
            client.exchange(&exchange, "fanout").await;
            client.bind(&exchange, &second_queue, "").await;
        }
    }
}

fn first_settings(case: &Case) -> Settings {
    match case.story {
        Story::Dies(death, DeadLetters::NoExchange) | Story::KeepsDying(death) => limits(death),
        Story::Dies(death, dead_letters) => {
            let mut settings = limits(death);
            let exchange = dead_letter_exchange(case);
            settings.insert("dead-letter-exchange".into(), exchange.into());
            if dead_letters == DeadLetters::OtherKey {
                settings.insert("dead-letter-routing-key".into(), "unwanted".into());
            }
            settings
        }
        Story::Healthy(Habit::Retries) => dead_letters_to(&case.second_queue()),
        Story::Healthy(Habit::Delays) => {
            let mut settings = delay_before(&case.second_queue());
            if case.queue_type == "quorum" {
                settings.insert("dead-letter-strategy".into(), "at-least-once".into());
                settings.insert("overflow".into(), "reject-publish".into());
            }
            settings
        }
        _ => Settings::new(),
    }
}

/// `None` if the case has no second queue.
fn second_settings(case: &Case) -> Option<Settings> {
    match case.story {
        Story::Dies(_, DeadLetters::Parked | DeadLetters::OtherKey)
        | Story::Healthy(Habit::Delays) => Some(Settings::new()),
        Story::Dies(_, DeadLetters::ParkedUntilTtl) => Some(limits(Death::QueueTtl)),
        Story::Healthy(Habit::Retries) => Some(delay_before(&case.name)),
        _ => None,
    }
}

fn limits(death: Death) -> Settings {
    let (key, value) = match death {
        Death::QueueTtl => ("message-ttl", TTL_MILLISECONDS),
        Death::MaxLength => ("max-length", CAPACITY),
        Death::MaxBytes => ("max-length-bytes", CAPACITY * BODY.len() as u64),
        Death::DeliveryLimit => ("delivery-limit", DELIVERY_LIMIT),
        Death::MessageTtl | Death::Reject => return Settings::new(),
    };
    Settings::from_iter([(key.into(), value.into())])
}

fn dead_letters_to(queue: &str) -> Settings {
    Settings::from_iter([
        ("dead-letter-exchange".into(), "".into()),
        ("dead-letter-routing-key".into(), queue.into()),
    ])
}

fn delay_before(queue: &str) -> Settings {
    let mut settings = dead_letters_to(queue);
    settings.extend(limits(Death::QueueTtl));
    settings
}
