//! Journeys that only the library can ask for: with hidden vhosts, and over several snapshots.

use serde_json::{Value, json};
use unrouted_core::explain::{Explainer, Explanation, JourneyOutcome, Question, UnreadBroker};
use unrouted_core::{Message, Table};

use super::{export, one_vhost, shovel, snapshot_of, with_state};

fn ask(explainer: &Explainer<'_>, exchange: &str, intended: Option<&str>) -> Explanation {
    explainer.explain(&Question {
        vhost: b"/",
        message: Message {
            exchange: exchange.as_bytes(),
            routing_key: b"k",
            headers: &Table::default(),
        },
        intended: intended.map(str::as_bytes),
    })
}

#[test]
fn a_restricted_explainer_names_nothing_of_a_hidden_vhost() {
    let to_secret =
        |fields: Value| super::with(shovel(json!({"dest-uri": "amqp:///secret"})), fields);
    let topology = export(&[
        (
            "/",
            json!([
                ["x", "pushed", "fanout"],
                ["x", "pulled", "fanout"],
                ["x", "tapped", "fanout"],
                ["x", "shared", "fanout"],
                ["x", "fed", "fanout"],
                ["b", "pushed", "out", ""],
                ["b", "pulled", "taken", ""],
                ["shovel", "push", to_secret(json!({"src-queue": "out", "dest-queue": "secret.q"}))],
                ["upstream", "up", {"uri": "amqp:///secret"}],
                ["p", "federate", "^fed$", 0, {"federation-upstream": "up"}],
            ]),
        ),
        (
            "secret",
            json!([
                ["x", "secret.x", "fanout"],
                ["b", "secret.x", "secret.q", ""],
                ["shovel", "secret.pull", to_secret(json!({"src-queue": "taken", "dest-queue": "secret.q"}))],
                ["shovel", "secret.tap", to_secret(json!({"src-exchange": "tapped", "dest-exchange": "secret.x"}))],
                ["upstream", "secret.up", {"uri": "amqp:///%2F", "exchange": "shared"}],
                ["p", "secret.policy", "^secret.x$", 0, {"federation-upstream": "secret.up"}],
            ]),
        ),
    ]);
    let broken = with_state(&topology, "secret", |vhost| {
        vhost["links"]["shovels"][0]["status"] = json!({"down": {"error": "no vhost secret"}});
    });
    for source in [topology, broken] {
        let snapshot = snapshot_of(&source);
        let full = Explainer::new(&snapshot);
        let restricted = full.restricted(|vhost| vhost == b"/");
        for exchange in ["pushed", "pulled", "tapped", "shared", "fed"] {
            for intended in [None, Some("wanted")] {
                let answer = |explainer| json!(ask(explainer, exchange, intended)).to_string();
                assert!(
                    !answer(&restricted).contains("secret"),
                    "{}",
                    answer(&restricted)
                );
                assert!(
                    intended.is_some() || answer(&full).contains("secret"),
                    "{exchange}"
                );
            }
        }
    }
}

#[test]
fn a_journey_goes_on_in_another_cluster_whichever_side_declares_the_link() {
    let eu = snapshot_of(&one_vhost(json!([
        ["x", "pushed", "fanout"],
        ["x", "pulled", "fanout"],
        ["x", "shared", "fanout"],
        ["b", "pushed", "out", ""],
        ["b", "pulled", "taken", ""],
        [
            "shovel",
            "push",
            shovel(
                json!({"src-queue": "out", "dest-uri": "amqp://US.example.com", "dest-queue": "end"})
            )
        ],
    ])));
    let us = snapshot_of(&one_vhost(json!([
        ["x", "shared", "fanout"],
        ["b", "shared", "end", ""],
        ["shovel", "pull", shovel(json!({
            "src-uri": "amqp://eu.example.com", "src-queue": "taken", "dest-queue": "end",
        }))],
        ["upstream", "eu", {"uri": "amqp://eu.example.com"}],
        ["p", "federate", "^shared$", 0, {"federation-upstream": "eu"}],
    ])));
    let alone = Explainer::new(&eu).known_as(&[("eu.example.com".into(), None)]);
    let unread = UnreadBroker::Address {
        host: "us.example.com".into(),
        port: 5672,
    };
    assert_eq!(ask(&alone, "pushed", None).journey.unread_brokers, [unread]);

    let both = alone.with_cluster("us", &[("us.example.com".into(), Some(5672))], &us);
    for exchange in ["pushed", "pulled", "shared"] {
        let answer = ask(&both, exchange, Some("end"));
        assert_eq!(
            answer.journey.outcome,
            JourneyOutcome::Arrives,
            "{exchange}"
        );
        assert_eq!(answer.onward[0].connection.as_deref(), Some("us"));
    }
    assert!(
        ask(&both.restricted(|_| true), "pushed", None)
            .onward
            .is_empty()
    );

    let other_port =
        Explainer::new(&eu).with_cluster("us", &[("us.example.com".into(), Some(5673))], &us);
    assert_eq!(
        ask(&other_port, "pushed", None).journey.outcome,
        JourneyOutcome::Leaves
    );
}
