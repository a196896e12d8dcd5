//! A healthy broker must stay silent, whatever its clients do.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use amqprs::channel::{ExchangeDeleteArguments, QueueDeclareArguments, QueueDeleteArguments};
use serde_json::{Value, json};
use unrouted_lab::{Client, Node, Store};

use crate::support::{Scratch, set, unrouted};
use crate::{api, ctl, dist, faults, on_versions, start};

/// Binds and unbinds as fast as it can, and returns how often.
async fn churn(node: Node, worker: usize, stop: Arc<AtomicBool>) -> usize {
    let mut client = Client::connect(&node, "busy").await.unwrap();
    let (queue, own, none) = (
        format!("churn{worker}"),
        format!("own{worker}"),
        Value::Null,
    );
    let mut rounds = 0;
    while !stop.load(Ordering::Relaxed) {
        // Half the workers hammer the same few bindings; the others' queues and exchanges come and go.
        let transient = worker % 2 == 1;
        if transient || rounds == 0 {
            let declare = QueueDeclareArguments::new(&queue)
                .durable(true)
                .exclusive(worker == 1)
                .finish();
            client
                .channel()
                .await
                .unwrap()
                .queue_declare(declare)
                .await
                .unwrap();
            client
                .exchange(&own, ["topic", "direct", "fanout"][rounds % 3], &none)
                .await
                .unwrap();
        }
        let key = format!(
            "m.event.prov.{}.w{worker}",
            if transient { rounds } else { 0 }
        );
        for exchange in ["events", "jobs", "cast", "match", &own] {
            client
                .bind(exchange, &queue, &key, &json!({"w": worker}))
                .await
                .unwrap();
            if !transient {
                client
                    .unbind(exchange, &queue, &key, &json!({"w": worker}))
                    .await
                    .unwrap();
            }
        }
        if transient {
            client
                .channel()
                .await
                .unwrap()
                .queue_delete(QueueDeleteArguments::new(&queue))
                .await
                .unwrap();
            client
                .channel()
                .await
                .unwrap()
                .exchange_delete(ExchangeDeleteArguments::new(&own))
                .await
                .unwrap();
        }
        rounds += 1;
    }
    rounds
}

on_versions!(nothing_is_reported_while_clients_bind_and_unbind:
    #[ignore = "slow, and 3.13.7 runs the same store"] on_3_10_8 = "3.10.8" Mnesia,
    on_3_13_7 = "3.13.7" Mnesia,
    #[ignore = "slow, and 4.2.5 runs the same store"] on_4_1_3 = "4.1.3" Khepri,
    on_4_2_5 = "4.2.5" Khepri);
async fn nothing_is_reported_while_clients_bind_and_unbind(version: &str, store: Store) {
    let cluster = start(
        version,
        Some(store),
        if matches!(version, "3.13.7" | "4.2.5") {
            3
        } else {
            1
        },
    )
    .await;
    let (nodes, stop, scratch) = (
        cluster.nodes(),
        Arc::new(AtomicBool::new(false)),
        Scratch::new(),
    );
    faults::declare(&nodes[0], "busy").await;
    let workers: Vec<_> = (0..6)
        .map(|worker| {
            tokio::spawn(churn(
                nodes[worker % nodes.len()].clone(),
                worker,
                stop.clone(),
            ))
        })
        .collect();

    let (file, mut suspects) = (scratch.path("snapshot.json"), 0);
    let check = |source: Vec<String>| {
        let ran = unrouted("check --fail-on warning").args(source).json();
        assert_eq!(ran.exits(0).audit(), set::<&str>([]));
    };
    for round in 0..20 {
        if round >= 4 && suspects > 0 {
            break;
        }
        let node = &nodes[round % nodes.len()];
        check(if round == 0 { ctl(node) } else { dist(node) });
        check([api(node), vec!["--declared-only".into()]].concat());
        unrouted("snapshot --output")
            .args([&file])
            .args(dist(node))
            .run()
            .exits(0);
        check(vec!["--from".into(), file.clone()]);
        suspects += std::fs::read_to_string(&file)
            .unwrap()
            .matches("\"changed\":true")
            .count();
    }
    stop.store(true, Ordering::Relaxed);
    for worker in workers {
        assert!(worker.await.unwrap() > 0);
    }
    assert!(
        suspects > 0,
        "the clients never got in a read's way, so this proved nothing"
    );

    let last = nodes.last().unwrap();
    last.ctl(&["stop_app"]).await.unwrap();
    last.ctl(&["start_app"]).await.unwrap();
    check(dist(&nodes[0]));
}
