//! How links are resolved, where no command shows it directly.

use serde_json::{Value, json};

use super::{Intake, LinkIndex, Outlet, Site, amqp10};
use crate::model::links::{BrokerAddress, Listener};
use crate::model::snapshot::Snapshot;
use crate::model::topology::Destination;
use crate::model::value::Table;
use crate::read::import::{Chosen, Importer};
use crate::routing::route::hop_filter::after_hop;
use crate::routing::route::{DECLARED, Message, Router};

fn import(mut definitions: Value) -> Snapshot {
    for list in definitions.as_object_mut().unwrap().values_mut() {
        for object in list.as_array_mut().unwrap() {
            object["vhost"] = json!("/");
        }
    }
    let mut importer = Importer::default();
    let bytes = definitions.to_string().into_bytes();
    importer.add("definitions", bytes, Chosen::ByName).unwrap();
    importer.finish(None).unwrap()
}

/// The exchange `x` and the queue `q`, with this upstream `u` and a policy for everything.
fn federated(upstream: Value, more_queues: &[Value]) -> Snapshot {
    let queues = [&[json!({"name": "q"})], more_queues].concat();
    import(json!({
        "exchanges": [
            {"name": "x", "type": "topic"},
            {"name": "inner", "type": "topic", "internal": true},
        ],
        "queues": queues,
        "policies": [
            {"name": "p", "pattern": "^(?!amq)", "definition": {"federation-upstream-set": "s"}},
        ],
        "parameters": [
            {"component": "federation-upstream", "name": "u", "value": upstream},
            {"component": "federation-upstream-set", "name": "s", "value": [
                {"upstream": "u", "queue": "from-set"},
            ]},
        ],
    }))
}

fn own_queue() -> Value {
    json!({"name": "federation: x -> eu", "arguments": {"x-internal-purpose": "federation"}})
}

#[test]
fn internal_objects_and_streams_are_not_federated_and_a_set_overrides_its_upstream() {
    let upstream = json!({"uri": "amqp://mq.example.com", "exchange": "far", "queue": "ignored"});
    let stream = json!({"name": "log", "arguments": {"x-queue-type": "stream"}});
    let snapshot = federated(upstream, &[own_queue(), stream]);
    let links = LinkIndex::new(&snapshot);
    let feeds = links.feeds().iter();
    let ends: Vec<_> = feeds.map(|feed| (&feed.source, &feed.downstream)).collect();
    assert_eq!(
        ends,
        [
            (&Destination::exchange("far"), &Destination::exchange("x")),
            (&Destination::queue("from-set"), &Destination::queue("q")),
        ]
    );
}

#[test]
fn the_queue_of_the_link_in_the_other_direction_is_not_taken_for_our_own() {
    let snapshot = federated(json!({"uri": "amqp://localhost:5673"}), &[own_queue()]);
    let links = LinkIndex::new(&snapshot);
    let feed = &links.feeds()[0];
    assert!(matches!(feed.site, Site::Undecided(_)));
    assert_eq!(feed.internal_queue, None);
}

#[test]
fn an_address_leads_here_only_with_the_host_and_the_port_of_a_node() {
    let mut snapshot = Snapshot::default();
    snapshot.links.listeners = vec![Listener {
        node: "rabbit@mq".into(),
        port: 5672,
    }];
    let site = |uri| {
        let addresses = [BrokerAddress::parse(uri).unwrap()];
        let site = Site::of(&snapshot, &addresses);
        (site.is_here(), site.may_be_here())
    };
    for uri in ["amqp:///a", "amqp://mq/a", "amqp://127.0.0.1/a"] {
        assert_eq!(site(uri), (true, true), "{uri}");
    }
    assert_eq!(site("amqp://mq.example.com/a"), (false, true));
    for uri in [
        "amqp://mq:5673/a",
        "amqp://localhost:5673/a",
        "amqp://other/a",
    ] {
        assert_eq!(site(uri), (false, false), "{uri}");
    }
}

#[test]
fn amqp10_addresses_of_both_versions_are_decoded() {
    for address in ["/queues/a%2Fb", "/amq/queue/a%2Fb"] {
        assert_eq!(amqp10::intake(&address.into()), Intake::Queue("a/b".into()));
    }
    let expected = Outlet::Exchange {
        name: Some("my x".into()),
        key: Some("k".into()),
        headers: None,
    };
    assert_eq!(amqp10::outlet(&"/exchanges/my%20x/k".into()), expected);
}

#[test]
fn the_exchange_of_federation_stops_a_message_with_too_many_hops_or_from_its_downstream() {
    let arguments = json!({"x-max-hops": 2, "x-downstream-name": "eu", "x-downstream-vhost": "/"});
    let snapshot = import(json!({
        "exchanges": [{"name": "own", "type": "x-federation-upstream", "arguments": arguments}],
        "queues": [{"name": "q"}],
        "bindings": [
            {"source": "own", "destination": "q", "destination_type": "queue", "routing_key": ""},
        ],
    }));
    let router = Router::new(&snapshot, &"/".into()).unwrap();
    let passes_after = |clusters: &[&str]| {
        let mut headers = Table::default();
        for cluster in clusters {
            headers = after_hop(&headers, &(*cluster).into(), &"/".into());
        }
        let message = Message {
            exchange: b"own",
            routing_key: b"any",
            headers: &headers,
        };
        !router.follow(&message, &DECLARED).queues.is_empty()
    };
    assert!(passes_after(&[]));
    assert!(passes_after(&["us"]));
    assert!(!passes_after(&["us", "asia"]));
    assert!(!passes_after(&["eu"]));
}
