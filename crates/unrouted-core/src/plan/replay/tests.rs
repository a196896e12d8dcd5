//! The decisions that need no broker. The tests on brokers have the routes themselves.

use serde_json::{Value as Json, json};

use super::*;
use crate::model::value::{Table, Value};
use crate::read::import::{Chosen, Importer};

const NOW: u64 = 1_800_000_000;

/// The queue `dead` gets the dead letters of `work`, and what `orders` cannot route.
fn broker(arguments_of_dead: &Json) -> Snapshot {
    let queue =
        |name, arguments: &Json| json!({"vhost": "/", "name": name, "arguments": arguments});
    let bound = |source, key, queue| {
        json!({
            "vhost": "/", "source": source, "routing_key": key,
            "destination": queue, "destination_type": "queue",
        })
    };
    let definitions = json!({
        "rabbit_version": "4.2.5",
        "policies": [],
        "queues": [
            queue("dead", arguments_of_dead),
            queue("work", &json!({"x-dead-letter-exchange": "graveyard"})),
            queue("billing", &json!({})),
        ],
        "exchanges": [
            {"vhost": "/", "name": "graveyard", "type": "fanout", "arguments": {}},
            {"vhost": "/", "name": "net", "type": "fanout", "arguments": {}},
            {
                "vhost": "/", "name": "orders", "type": "topic",
                "arguments": {"alternate-exchange": "net"},
            },
        ],
        "bindings": [
            bound("graveyard", "", "dead"),
            bound("net", "", "dead"),
            bound("orders", "paid.#", "billing"),
        ],
    });
    let mut importer = Importer::default();
    let bytes = definitions.to_string().into_bytes();
    importer.add("definitions", bytes, Chosen::ByName).unwrap();
    importer.finish(None).unwrap()
}

fn message(exchange: &str, key: &str) -> ExactMessage {
    ExactMessage {
        exchange: exchange.into(),
        routing_key: key.into(),
        ..ExactMessage::default()
    }
}

fn after_death_in_work(mut message: ExactMessage) -> ExactMessage {
    let death = json!({"queue": "work", "reason": "rejected", "routing-keys": ["paid.first"]});
    let death = Table::from_json(death.as_object().unwrap());
    let death = death.with("time", Value::Timestamp(NOW - 90));
    message.set_header("x-death", Value::Array(vec![Value::Table(death)]));
    message
}

fn groups_of(
    filter: MessageFilter,
    messages: impl IntoIterator<Item = ExactMessage>,
) -> Vec<Group> {
    let snapshot = broker(&json!({}));
    let request = ReplayRequest {
        source: "dead".into(),
        max_replays: 3,
        filter,
        ..ReplayRequest::default()
    };
    let vhost = "/".into();
    let mut replay = Replay::new(&snapshot, &vhost, &request, "guest", NOW).unwrap();
    for message in messages {
        replay.decide(&message);
    }
    replay.groups
}

#[test]
fn an_old_record_of_a_death_does_not_make_a_caught_message_a_dead_letter() {
    let dead_letter = after_death_in_work(message("graveyard", "changed"));
    let published_again = after_death_in_work(message("orders", "paid.again"));
    let groups = groups_of(MessageFilter::default(), [dead_letter, published_again]);
    let story = |group: &Group| {
        let key = group.routing_key.as_ref().unwrap().bare();
        (group.reason, key, group.to_queues[0].bare())
    };
    assert_eq!(
        Vec::from_iter(groups.iter().map(story)),
        [
            (Misfortune::Rejected, "paid.first".into(), "work".into()),
            (
                Misfortune::Unroutable,
                "paid.again".into(),
                "billing".into()
            ),
        ]
    );
    assert_eq!(groups[0].oldest_seconds, Some(90));
}

#[test]
fn the_groups_do_not_grow_with_the_keys_and_count_every_message() {
    let messages = (0..5000).map(|number| message("orders", &format!("paid.{number}")));
    let groups = groups_of(MessageFilter::default(), messages);
    assert_eq!(groups.len(), MOST_GROUPS_WITH_KEYS + 1);
    assert_eq!(groups.iter().map(|it| it.count).sum::<u64>(), 5000);
}

#[test]
fn a_timestamp_in_milliseconds_or_none_at_all_matches_no_age() {
    for (timestamp, is_selected) in [
        (Some(NOW - 5), true),
        (Some(NOW * 1000), false),
        (None, false),
    ] {
        let mut sent = message("orders", "paid");
        sent.properties.timestamp = timestamp;
        let filter = MessageFilter {
            newer_than: Some(60),
            ..MessageFilter::default()
        };
        let groups = groups_of(filter, [sent]);
        assert_eq!(!groups.is_empty(), is_selected, "{timestamp:?}");
    }
}

#[test]
fn a_message_is_worn_by_its_returns_to_this_queue_alone() {
    let snapshot = broker(&json!({"x-queue-type": "quorum", "x-delivery-limit": 3}));
    let source = SourceQueue::new(Some(&snapshot), &"/".into(), &"dead".into(), "guest");
    let unread = SourceQueue::new(None, &"/".into(), &"dead".into(), "guest");
    for (queue, returns, is_redelivered, wear) in [
        (&source, 1, true, Wear::Harmless),
        (&source, 2, true, Wear::NearLimit),
        (&source, 3, true, Wear::AtLimit),
        (&source, 3, false, Wear::Harmless),
        (&unread, 1, true, Wear::AtLimit),
    ] {
        let mut delivered = message("orders", "paid");
        delivered.set_header("x-delivery-count", Value::Long(returns));
        assert_eq!(queue.wear(&delivered, is_redelivered), wear, "{returns}");
    }
}

#[test]
fn a_renewed_message_is_planned_as_the_original_would_be() {
    let snapshot = broker(&json!({"x-queue-type": "quorum"}));
    let source = SourceQueue::new(Some(&snapshot), &"/".into(), &"dead".into(), "guest");
    let plan = |message| json!(groups_of(MessageFilter::default(), [message]));
    for original in [
        message("orders", "paid"),
        message("orders", "billing"),
        after_death_in_work(message("graveyard", "changed")),
    ] {
        let mut renewed = source.renewal(source.renewal(original.clone()));
        renewed.remove_header("BCC");
        assert_eq!(plan(renewed), plan(original));
    }
}
