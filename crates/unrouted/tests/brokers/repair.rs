//! `repair --apply` under a publisher that never pauses: nothing lost, nothing duplicated, nothing else changed.

mod bridges;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use amqprs::channel::{
    ExchangeDeclareArguments, QueueBindArguments, QueueDeclareArguments, QueueUnbindArguments,
};
use amqprs::{DecimalValue, FieldTable, FieldValue};
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use unrouted_lab::{Answer, Client, Damage, Fault, Node, Reach, Store, restart_incident};

use crate::faults::{BINDINGS, faults, headers};
use crate::support::{Ran, Run, Scratch, set, text, unrouted};
use crate::{ANY, api, ctl, dist, on_versions, start};

const NONE: &Value = &Value::Null;

/// Publishes the same messages round after round, each round with its number as the body.
struct Traffic {
    stop: Arc<AtomicBool>,
    rounds: JoinHandle<u32>,
}

impl Traffic {
    /// The rounds take turns among the nodes. Each message is an exchange, a key and headers.
    async fn start(nodes: &[Node], messages: Vec<(&'static str, &'static str, Value)>) -> Self {
        let (stop, mut clients) = (Arc::new(AtomicBool::new(false)), Vec::new());
        for node in nodes {
            clients.push(Client::connect(node, "/").await.unwrap());
        }
        let stopped = Arc::clone(&stop);
        let rounds = tokio::spawn(async move {
            let mut round = 0u32;
            while !stopped.load(Ordering::Relaxed) {
                let turn = round as usize % clients.len();
                for (exchange, key, headers) in &messages {
                    assert_ne!(
                        clients[turn]
                            .publish(exchange, key, headers, &round.to_be_bytes())
                            .await
                            .unwrap(),
                        Answer::ChannelClosed
                    );
                }
                round += 1;
            }
            round
        });
        Self { stop, rounds }
    }

    async fn stop(self) -> u32 {
        self.stop.store(true, Ordering::Relaxed);
        self.rounds.await.unwrap()
    }
}

/// Requires a queue that was dead to have every round from its first on, once.
async fn has_no_gap(client: &mut Client, queue: &str, rounds: u32) {
    let messages = client.drain(queue).await.unwrap();
    let (_, first) = messages.first().expect("the queue is still dead");
    assert_eq!(
        messages.len() as u32,
        rounds - u32::from_be_bytes(first[..].try_into().unwrap()),
        "{queue} lost or doubled messages"
    );
}

/// Exchanges and bindings. `properties_key` depends on the types of the arguments.
async fn declared(node: &Node) -> BTreeSet<String> {
    let mut rows = BTreeSet::new();
    for list in ["exchanges?columns=name,type,arguments", "bindings"] {
        rows.extend(
            node.api("GET", list, None)
                .await
                .unwrap()
                .as_array()
                .unwrap()
                .iter()
                .map(Value::to_string),
        );
    }
    rows
}

fn repair(source: Vec<String>) -> Run {
    unrouted("repair --apply --reason test").args(source)
}

fn is_clean(node: &Node) -> Ran {
    let ran = unrouted("check").args(dist(node)).json().exits(0);
    assert_eq!(
        (ran.audit(), ran.findings("unfinished-repair")),
        (set::<&str>([]), vec![])
    );
    ran
}

/// Beside the usual ones: a twin queue, a longer key, and keys under each wildcard.
const NEIGHBOURS: [(&str, &str, &str, &str); 4] = [
    (
        "events",
        "same",
        "m.event.prov.started",
        "m.event.prov.started",
    ),
    (
        "events",
        "below",
        "m.event.prov.started.more",
        "m.event.prov.started.more",
    ),
    ("events", "hash", "#.prov.late", "prov.late"),
    ("events", "star", "*.star", "a.star"),
];

/// One exchange for each case, all behind `front`, so that one message with every key in CC passes them all.
async fn declare_cases(
    client: &mut Client,
    cases: &[(&str, &str, bool)],
) -> Vec<(String, String, &'static str)> {
    client.exchange("front", "fanout", NONE).await.unwrap();
    let mut bindings = Vec::new();
    for (case, (_, target, crowded)) in cases.iter().enumerate() {
        let all = BINDINGS
            .iter()
            .chain(NEIGHBOURS.iter().filter(|_| *crowded));
        let (name, own) = (
            format!("x{case}"),
            all.clone().find(|binding| binding.1 == *target).unwrap().0,
        );
        let kind = [
            ("events", "topic"),
            ("jobs", "direct"),
            ("cast", "fanout"),
            ("match", "headers"),
        ]
        .into_iter()
        .find(|(usual, _)| *usual == own)
        .unwrap()
        .1;
        client.exchange(&name, kind, NONE).await.unwrap();
        client
            .bind_exchange("front", &name, "", NONE)
            .await
            .unwrap();
        for (_, queue, key, _) in all.filter(|binding| {
            binding.0 == own
                && (binding.1 == *target || !["empty", BINDINGS[4].1].contains(&binding.1))
        }) {
            let queue = format!("{case}-{queue}");
            client.queue(&queue, NONE).await.unwrap();
            client
                .bind(
                    &name,
                    &queue,
                    key,
                    &if kind == "headers" || key.contains('é') {
                        headers()
                    } else {
                        Value::Null
                    },
                )
                .await
                .unwrap();
            bindings.push((name.clone(), queue, *key));
        }
    }
    bindings
}

/// Each case is a fault, the queue whose binding it hits, and whether that has the [`NEIGHBOURS`].
async fn cures(
    nodes: &[Node],
    damaged: &Node,
    reach: Reach,
    cases: &[(&str, &str, bool)],
    source: Vec<String>,
) {
    let mut client = Client::connect(damaged, "/").await.unwrap();
    let bindings = declare_cases(&mut client, cases).await;
    let mut expected = declared(&nodes[0]).await;
    let target = |(case, (_, queue, _)): (usize, &(&str, &str, bool))| {
        bindings
            .iter()
            .find(|binding| binding.1 == format!("{case}-{queue}"))
            .unwrap()
    };
    let targets: Vec<_> = cases.iter().enumerate().map(target).collect();
    let damages = cases
        .iter()
        .zip(&targets)
        .map(|((fault, ..), (exchange, queue, key))| Damage {
            fault: Fault::named(fault).unwrap(),
            reach,
            vhost: "/",
            exchange,
            queue,
            key,
        });
    damaged.damage(&damages.collect::<Vec<_>>()).await.unwrap();
    let stale: Vec<&String> = cases
        .iter()
        .zip(&targets)
        .filter(|((fault, ..), _)| fault.starts_with("stale"))
        .map(|(_, target)| &target.1)
        .collect();
    expected.retain(|row| {
        serde_json::from_str::<Value>(row).is_ok_and(|row| {
            row["source"] == "" || !stale.iter().any(|queue| row["destination"] == **queue)
        })
    });

    let mut every_key = headers();
    every_key["CC"] = BINDINGS
        .iter()
        .chain(&NEIGHBOURS)
        .map(|binding| binding.3)
        .collect();
    client.publish("front", "", &every_key, b"").await.unwrap();
    let mut worked = BTreeSet::new();
    for (_, queue, _) in &bindings {
        worked.extend((client.purge(queue).await.unwrap() > 0).then_some(queue));
    }
    let before = declared(&nodes[0]).await;
    unrouted("repair")
        .args(dist(&nodes[0]))
        .run()
        .exits(1)
        .says(&["PLAN:"]);
    assert_eq!(
        declared(&nodes[0]).await,
        before,
        "a plan changed something"
    );

    let traffic = Traffic::start(
        std::slice::from_ref(damaged),
        vec![("front", "", every_key.clone())],
    )
    .await;
    let ran = repair(source).run();
    let rounds = traffic.stop().await;
    ran.exits(0).says(&["REPAIRED:"]);
    for (_, queue, _) in bindings
        .iter()
        .filter(|(_, queue, _)| !stale.contains(&queue))
    {
        match worked.contains(queue) {
            true => assert_eq!(
                client.depth(queue).await.unwrap(),
                rounds,
                "{queue} lost or doubled messages"
            ),
            false => has_no_gap(&mut client, queue, rounds).await,
        }
    }
    for node in nodes {
        for (_, queue, _) in &bindings {
            client.purge(queue).await.unwrap();
        }
        Client::connect(node, "/")
            .await
            .unwrap()
            .publish("front", "", &every_key, b"")
            .await
            .unwrap();
        for (_, queue, _) in &bindings {
            assert_eq!(
                client.depth(queue).await.unwrap(),
                u32::from(!stale.contains(&queue)),
                "{queue} through {}",
                node.name
            );
        }
        assert_eq!(declared(node).await, expected);
    }
    is_clean(&nodes[0]);
}

on_versions!(every_fault_is_cured_without_loss:
    #[ignore = "slow, and 3.13.7 runs the same store"] on_3_8_19 = "3.8.19" Mnesia,
    #[ignore = "slow, and 3.13.7 runs the same store"] on_3_10_8 = "3.10.8" Mnesia,
    on_3_13_7 = "3.13.7" Mnesia,
    on_4_1_3 = "4.1.3" Khepri,
    on_4_2_5 = "4.2.5" Khepri);
async fn every_fault_is_cured_without_loss(version: &str, store: Store) {
    let cluster = start(version, Some(store), 1).await;
    let mut cases: Vec<_> = faults(version, store)
        .into_iter()
        .map(|(fault, queue)| (fault, queue, false))
        .collect();
    cases.extend([
        ("middle-edge", "a", true),
        ("last-edge", "hash", true),
        ("first-edge", "star", true),
    ]);
    cases.extend(if store == Store::Mnesia {
        vec![
            ("pruned", "a", true),
            ("pruned", "hash", true),
            ("count-low", "below", true),
        ]
    } else {
        vec![]
    });
    let node = &cluster.nodes()[0];
    cures(cluster.nodes(), node, Reach::AllNodes, &cases, dist(node)).await;
}

// Each step starts rabbitmqctl anew, so two cases stand for the rest.
on_versions!(rabbitmqctl_is_enough_to_cure: on_3_10_8 = "3.10.8" Mnesia);
async fn rabbitmqctl_is_enough_to_cure(version: &str, store: Store) {
    let cluster = start(version, Some(store), 1).await;
    let (node, cases) = (
        &cluster.nodes()[0],
        [("pruned", "a", true), ("stale-trie", "a", false)],
    );
    cures(cluster.nodes(), node, Reach::AllNodes, &cases, ctl(node)).await;
}

on_versions!(a_fault_on_one_node_is_cured_without_loss:
    #[ignore = "slow, and the restart test repairs a Mnesia cluster"] on_3_13_7 = "3.13.7" Mnesia,
    on_4_2_5 = "4.2.5" Khepri);
async fn a_fault_on_one_node_is_cured_without_loss(version: &str, store: Store) {
    let cluster = start(version, Some(store), 3).await;
    let mut cases = vec![
        ("trie-binding", "a", true),
        ("middle-edge", "a", true),
        ("first-edge", "a", false),
        ("count-low", "a", false),
        ("index-row", "run", false),
    ];
    cases.push((
        if store == Store::Khepri {
            "listing-row"
        } else {
            "durable-only"
        },
        "a",
        false,
    ));
    cures(
        cluster.nodes(),
        &cluster.nodes()[1],
        Reach::OneNode,
        &cases,
        dist(&cluster.nodes()[0]),
    )
    .await;
}

on_versions!(a_restart_damaged_cluster_is_cured_without_loss: on_3_13_7 = "3.13.7" Mnesia);
async fn a_restart_damaged_cluster_is_cured_without_loss(version: &str, store: Store) {
    let cluster = start(version, Some(store), 3).await;
    let nodes = cluster.nodes();
    let incident = restart_incident(nodes, "/").await.unwrap();
    let before = declared(&nodes[0]).await;
    let keys: Value = incident
        .listed
        .iter()
        .map(|(_, key)| key.as_str())
        .collect();

    let traffic = Traffic::start(nodes, vec![(incident.exchange, "", json!({"CC": keys}))]).await;
    let ran = repair(dist(&nodes[0])).json();
    let rounds = traffic.stop().await;
    assert_eq!(
        ran.exits(0).value()["jobs"][0]["rebind"]
            .as_array()
            .unwrap()
            .len(),
        incident.dead.len()
    );
    let mut client = Client::connect(&nodes[0], "/").await.unwrap();
    for binding in &incident.listed {
        match incident.dead.contains(binding) {
            true => has_no_gap(&mut client, &binding.0, rounds).await,
            false => assert_eq!(client.depth(&binding.0).await.unwrap(), rounds),
        }
    }
    assert_eq!(declared(&nodes[0]).await, before);
    is_clean(&nodes[1]);

    nodes[2].ctl(&["stop_app"]).await.unwrap();
    hit(
        &nodes[0],
        "trie-binding",
        incident.exchange,
        &survivor(&nodes[0], incident.exchange).await,
    )
    .await;
    repair(dist(&nodes[0]))
        .run()
        .exits(1)
        .says(&["refused:", "could not be verified on every node"]);
}

async fn survivor(node: &Node, exchange: &str) -> (String, String) {
    let mut client = Client::connect(node, "/").await.unwrap();
    client.queue("late", NONE).await.unwrap();
    client
        .bind(exchange, "late", "late.key", NONE)
        .await
        .unwrap();
    ("late".into(), "late.key".into())
}

async fn hit(
    node: &Node,
    fault: &str,
    exchange: &str,
    (queue, key): &(impl AsRef<str>, impl AsRef<str>),
) {
    let (fault, queue, key) = (Fault::named(fault).unwrap(), queue.as_ref(), key.as_ref());
    node.damage(&[Damage {
        fault,
        reach: Reach::AllNodes,
        vhost: "/",
        exchange,
        queue,
        key,
    }])
    .await
    .unwrap();
}

on_versions!(the_traps_of_recreating_a_binding_are_avoided: on_3_13_7 = "3.13.7" Mnesia, on_4_1_3 = "4.1.3" Khepri);
async fn the_traps_of_recreating_a_binding_are_avoided(version: &str, store: Store) {
    let cluster = start(version, Some(store), 1).await;
    let node = &cluster.nodes()[0];
    let mut client = Client::connect(node, "/").await.unwrap();
    for queue in ["dead", "other", "strays", "ring"] {
        client.queue(queue, NONE).await.unwrap();
    }
    // An auto-delete exchange whose only binding is to an exclusive queue, with arguments that JSON would change.
    let mut typed = FieldTable::new();
    for (name, value) in [
        ("byte", FieldValue::b(3)),
        ("decimal", FieldValue::D(DecimalValue::new(1, 11))),
        ("void", FieldValue::V),
        ("raw", FieldValue::x(vec![255].try_into().unwrap())),
    ] {
        typed.insert(name.try_into().unwrap(), value);
    }
    let channel = client.channel().await.unwrap();
    channel
        .exchange_declare(
            ExchangeDeclareArguments::new("fleeting", "topic")
                .auto_delete(true)
                .finish(),
        )
        .await
        .unwrap();
    channel
        .queue_declare(QueueDeclareArguments::new("own").exclusive(true).finish())
        .await
        .unwrap();
    channel
        .queue_bind(
            QueueBindArguments::new("own", "fleeting", "k")
                .arguments(typed.clone())
                .finish(),
        )
        .await
        .unwrap();
    // An alternate exchange, which must get what it got before, no more and no less.
    client
        .exchange(
            "netted",
            "topic",
            &json!({"alternate-exchange": "amq.fanout"}),
        )
        .await
        .unwrap();
    client
        .exchange("hashed", "x-consistent-hash", NONE)
        .await
        .unwrap();
    let twin = json!({"twin": true});
    let bindings = [
        ("netted", "dead", "a.b", NONE),
        ("netted", "other", "z.a.b", NONE),
        ("amq.fanout", "strays", "", NONE),
        ("hashed", "ring", "1", NONE),
        ("amq.direct", "ring", "k", NONE),
    ];
    for (exchange, queue, key, arguments) in bindings.into_iter().chain([
        ("hashed", "ring", "10", NONE),
        ("amq.direct", "ring", "k", &twin),
    ]) {
        client.bind(exchange, queue, key, arguments).await.unwrap();
    }
    client.unbind("hashed", "ring", "10", NONE).await.unwrap();
    client
        .unbind("amq.direct", "ring", "k", &twin)
        .await
        .unwrap();
    hit(node, "trie-binding", "fleeting", &("own", "k")).await;
    hit(node, "trie-binding", "netted", &("dead", "a.b")).await;
    let before = declared(node).await;

    let traffic = Traffic::start(
        cluster.nodes(),
        ["y.a.b", "z.a.b"]
            .map(|key| ("netted", key, Value::Null))
            .into(),
    )
    .await;
    let only_one = repair(dist(node)).args(["--exchange", "netted"]).json();
    let rounds = traffic.stop().await;
    assert_eq!(
        only_one.exits(0).value()["jobs"].as_array().unwrap().len(),
        1
    );
    assert_eq!(
        (
            client.depth("strays").await.unwrap(),
            client.depth("other").await.unwrap()
        ),
        (rounds, rounds)
    );

    repair(dist(node))
        .args(["--exchange", "neted"])
        .run()
        .exits(2)
        .says(&["no exchange \"neted\""]);
    repair(api(node))
        .run()
        .exits(2)
        .says(&["needs node access"]);
    repair(dist(node)).run().exits(0);
    assert_eq!(declared(node).await, before);
    for (exchange, key, queue) in [
        ("fleeting", "k", "own"),
        ("netted", "a.b", "dead"),
        ("hashed", "any", "ring"),
        ("amq.direct", "k", "ring"),
    ] {
        assert!(
            client.reaches(exchange, key, NONE, queue).await.unwrap(),
            "{exchange}"
        );
    }
    client
        .channel()
        .await
        .unwrap()
        .queue_unbind(
            QueueUnbindArguments::new("own", "fleeting", "k")
                .arguments(typed)
                .finish(),
        )
        .await
        .unwrap();
    assert!(
        node.api("GET", "exchanges/%2F/fleeting", None)
            .await
            .is_err(),
        "the application's own unbind no longer finds its binding"
    );
    repair(dist(node))
        .run()
        .exits(0)
        .says(&["nothing to repair"]);
}

/// Starts a repair through rabbitmqctl, and kills it when it has made this many calls.
fn killed_after(calls: usize, node: &Node, exchange: &str, options: &[String]) {
    let scratch = Scratch::new();
    let (count, ctl) = (scratch.path("calls"), node.ctl_path().display().to_string());
    let script = format!(
        "sh {ctl} \"$@\"; echo >>{count}; [ $(wc -l <{count}) -lt {calls} ] || kill -9 $PPID"
    );
    let source = vec![
        "--ctl".into(),
        format!("sh {}", scratch.write("killer", script)),
    ];
    let (mut child, _home) = repair(source)
        .args(options)
        .args(["--exchange", exchange])
        .spawn();
    assert_eq!(child.wait().unwrap().code(), None, "it was not killed");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bridge_that_was_left_standing_carries_no_later_fault() {
    let cluster = start(ANY, None, 1).await;
    let node = &cluster.nodes()[0];
    let mut client = Client::connect(node, "/").await.unwrap();
    for queue in ["old", "one", "two"] {
        client.queue(queue, NONE).await.unwrap();
        client.bind("amq.topic", queue, queue, NONE).await.unwrap();
    }
    // With only a stale route to remove, the bridge is a fanout.
    hit(node, "stale-trie", "amq.topic", &("old", "old")).await;
    killed_after(3, node, "amq.topic", &[]);
    for queue in ["one", "two"] {
        hit(node, "trie-binding", "amq.topic", &(queue, queue)).await;
    }
    let bind_again = || unrouted("bind --source amq.topic --destination one --routing-key one");
    bind_again()
        .args(api(node))
        .run()
        .exits(0)
        .says(&["listed already, so nothing changed"]);
    bind_again()
        .args(dist(node))
        .run()
        .exits(1)
        .says(&["unrouted repair"]);

    let traffic = Traffic::start(cluster.nodes(), vec![("amq.topic", "one", Value::Null)]).await;
    let ran = repair(dist(node)).json();
    let rounds = traffic.stop().await;
    assert_eq!(ran.exits(0).value()["jobs"][0]["resumed"], true);
    assert_eq!(client.depth("two").await.unwrap(), 0);
    has_no_gap(&mut client, "one", rounds).await;
    is_clean(node);
}

#[tokio::test(flavor = "multi_thread")]
async fn after_kill_9_at_any_step_nothing_is_lost_and_the_next_run_finishes() {
    let cluster = start(ANY, None, 1).await;
    let (node, scratch) = (&cluster.nodes()[0], Scratch::new());
    let mut client = Client::connect(node, "/").await.unwrap();
    // A run calls rabbitmqctl to read, look again, build, check, mend, check and retire. It is killed after each in turn.
    let kills = [3, 4, 5, 6, 7, 4];
    client.exchange("front", "fanout", NONE).await.unwrap();
    for case in 0..kills.len() {
        let exchange = format!("x{case}");
        client.exchange(&exchange, "topic", NONE).await.unwrap();
        client
            .bind_exchange("front", &exchange, "", NONE)
            .await
            .unwrap();
        for (queue, key) in [("dead", "a.b"), ("neighbour", "a.b"), ("stale", "old")] {
            client.queue(&format!("{queue}{case}"), NONE).await.unwrap();
            client
                .bind(&exchange, &format!("{queue}{case}"), key, NONE)
                .await
                .unwrap();
        }
        hit(node, "pruned", &exchange, &(format!("dead{case}"), "a.b")).await;
        hit(
            node,
            "stale-trie",
            &exchange,
            &(format!("stale{case}"), "old"),
        )
        .await;
    }
    let (before, journal) = (
        declared(node).await,
        ["--journal".to_owned(), scratch.path("journal.sqlite")],
    );

    let traffic = Traffic::start(cluster.nodes(), vec![("front", "a.b", Value::Null)]).await;
    for (case, calls) in kills.into_iter().enumerate() {
        killed_after(calls, node, &format!("x{case}"), &journal);
    }
    // The last case stands for a death in the middle of mending: bindings unbound. And a client has bound its stale route.
    for queue in ["dead5", "neighbour5"] {
        client.unbind("x5", queue, "a.b", NONE).await.unwrap();
    }
    client.bind("x5", "stale5", "old", NONE).await.unwrap();
    assert_eq!(
        unrouted("check")
            .args(dist(node))
            .json()
            .findings("unfinished-repair")
            .len(),
        5
    );
    let ran = repair(dist(node)).args(&journal).run();
    let rounds = traffic.stop().await;

    ran.exits(0).says(&["is now a listed binding"]);
    assert!(client.reaches("x5", "old", NONE, "stale5").await.unwrap());
    client.unbind("x5", "stale5", "old", NONE).await.unwrap();
    for case in 0..kills.len() {
        assert_eq!(
            client.depth(&format!("neighbour{case}")).await.unwrap(),
            rounds,
            "case {case}"
        );
        has_no_gap(&mut client, &format!("dead{case}"), rounds).await;
        assert!(
            !client
                .reaches(&format!("x{case}"), "old", NONE, &format!("stale{case}"))
                .await
                .unwrap()
        );
    }
    assert_eq!(declared(node).await, before);
    is_clean(node);
    let entries = unrouted("journal --outcome interrupted")
        .args(&journal)
        .json()
        .value();
    assert_eq!(entries["entries"].as_array().unwrap().len(), 5);
    assert_eq!(
        text(&entries["entries"][0]["details"]["rebind"][0]["destination"]),
        "dead0"
    );
}
