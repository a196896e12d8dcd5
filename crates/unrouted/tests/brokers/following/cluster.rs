//! Changes through any member are seen, also after that member has been away.

use std::time::Duration;

use amqprs::channel::QueueDeclareArguments;
use serde_json::json;

use super::{Watcher, broker_with_event_exchange, event_exchange, handlers};
use crate::harness::admin::{eval, stop_app};
use crate::harness::{RabbitVersion, TestClient, ctl, dist, on_versions};
use crate::support::until;

const BINDING: &str = r#"binding "payment.#" -> queue "billing" of exchange "orders""#;

on_versions!(a_binding_that_is_away_for_a_second_is_in_the_history: on_3_13_7, on_4_2_5);
async fn a_binding_that_is_away_for_a_second_is_in_the_history(version: RabbitVersion) {
    let mut broker = broker_with_event_exchange(version, 3).await;
    let [entry, second, third] = broker.nodes() else {
        unreachable!();
    };
    let mut client = TestClient::connect(third, "/").await;
    client.exchange("orders", "topic").await;
    client.bound_queue("orders", "billing", "payment.#").await;
    let watchers = [dist(entry), ctl(entry), event_exchange(entry)].map(Watcher::start);
    for watcher in &watchers {
        watcher.wait_until_followed(3).await;
    }

    let binding = r#"{binding, rabbit_misc:r(<<"/">>, exchange, <<"orders">>), <<"payment.#">>,
                     rabbit_misc:r(<<"/">>, queue, <<"billing">>), []}"#;
    eval(
        second,
        &format!(r#"rabbit_binding:remove({binding}, <<"deployer">>)."#),
    )
    .await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    client.bind("orders", "billing", "payment.#").await;
    let removed = format!(r#"{BINDING} was removed by user "deployer""#);
    let declared = format!(r#"{BINDING} was declared by user "guest""#);
    for watcher in &watchers {
        let removal = watcher.wait_for(&removed).await;
        let declaration = watcher.wait_for(&declared).await;
        assert!(removal["time_ms"].as_i64() < declaration["time_ms"].as_i64());
        let history = watcher.history();
        assert!(
            history.contains(&removed) && history.contains(&declared),
            "{history}"
        );
    }

    // The node that the watchers contact is stopped, and the others are still followed.
    let [by_dist, by_ctl, _] = &watchers;
    stop_app(entry).await;
    client.queue("meanwhile").await;
    for watcher in [by_dist, by_ctl] {
        watcher
            .wait_for(r#"queue "meanwhile" was declared by user "guest""#)
            .await;
        wait_for_gap(watcher, "changes-missed", "stopped").await;
    }
    eval(entry, "rabbit:start().").await;
    for watcher in [by_dist, by_ctl] {
        wait_for_gap(watcher, "changes-followed", "stopped").await;
    }
    wait_for_gap(&watchers[2], "changes-followed", "connection-lost").await;

    client
        .declare_queue(QueueDeclareArguments::new("fleeting").exclusive(true))
        .await;
    broker.cluster_mut().kill(2);
    for watcher in &watchers {
        wait_for_gap(watcher, "changes-missed", "unreachable").await;
        if !version.uses_khepri() {
            watcher
                .wait_for(r#""fleeting" was deleted, because its node went down"#)
                .await;
        }
    }
    broker.cluster_mut().revive(2).await.unwrap();
    for watcher in &watchers {
        wait_for_gap(watcher, "changes-followed", "unreachable").await;
    }
    TestClient::connect(&broker.nodes()[2], "/")
        .await
        .queue("afterwards")
        .await;
    for watcher in &watchers {
        watcher
            .wait_for(r#"queue "afterwards" was declared by user "guest""#)
            .await;
    }

    drop(watchers);
    for node in broker.nodes() {
        until("no handler is left", async || handlers(node).await == 0).await;
    }
}

async fn wait_for_gap(watcher: &Watcher, event: &str, why: &str) {
    until(&format!("{event} says {why}"), async || {
        let events = watcher.service.events(event);
        events.iter().any(|event| event["why"] == json!(why))
    })
    .await;
}
