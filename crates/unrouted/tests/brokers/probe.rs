//! `probe` finds dead bindings without node access, and leaves the broker as it found it.
//!
//! A probe publishes marked messages, and follows them with RabbitMQ's tracing, which it switches
//! on for that time. `sample` uses tracing too, to record real messages. A dead binding is listed,
//! but is missing from a node's routing table. A contract states which routing keys must, or must
//! not, reach which queues.

use amqprs::channel::ExchangeDeclareArguments;
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use unrouted_lab::Node;

use crate::harness::{
    RabbitVersion, TestBroker, TestClient, TestJournal, admin, api, kill_topic_binding,
    on_versions, repair_all,
};
use crate::support::{Background, Run, interruptible, items, set, unrouted, until};

const QUEUES: [&str; 4] = ["q0", "q1", "q2", "q3"];

/// The vhost `shop`. It has settings of its own, which switching tracing must not change.
struct Shop<'a> {
    node: &'a Node,
    client: TestClient,
    journal: TestJournal,
    original_settings: Value,
}

impl<'a> Shop<'a> {
    async fn declare(node: &'a Node) -> Self {
        let mut client = TestClient::in_new_vhost(node, "shop").await;
        let own_settings =
            json!({"description": "ours", "tags": "eu,prod", "default_queue_type": "quorum"});
        admin::put(node, "vhosts/shop", own_settings).await;

        client.exchange("x", "topic").await;
        let mut inner = ExchangeDeclareArguments::new("inner", "topic");
        client
            .declare_exchange(inner.durable(true).internal(true))
            .await;
        client.bind_exchange("x", "inner", "in.#").await;
        let classic = json!({"x-queue-type": "classic"});
        for queue in QUEUES {
            client.queue_with(queue, &classic).await;
        }
        client.bind("x", "q0", "a.#").await;
        client.bind("x", "q0", "a.b").await;
        client.bind("x", "q1", "a.*").await;
        client.bind("inner", "q2", "in.2").await;
        client.bind("inner", "q3", "in.3").await;
        Self {
            node,
            client,
            journal: TestJournal::new(),
            original_settings: settings(node).await,
        }
    }

    fn command(&self, line: &str) -> Run {
        interruptible(&format!("{line} --vhost shop --journal"))
            .args([self.journal.path()])
            .args(api(self.node))
    }

    /// Starts a command, and waits until it has switched tracing on.
    async fn start_tracing_with(&self, line: &str) -> Background {
        let command = Background::start(self.command(line));
        until("tracing is on", async || {
            admin::is_tracing(self.node, "shop").await
        })
        .await;
        command
    }

    /// A probe or sample counts as running until the broker has deleted its queue.
    async fn wait_for_trace_queue_to_go(&self) {
        until("the killed command's queue is gone", async || {
            let queues = admin::get(self.node, "queues/shop").await;
            items(&queues).len() == QUEUES.len()
        })
        .await;
    }

    async fn assert_has_its_original_settings(&self) {
        assert_eq!(settings(self.node).await, self.original_settings);
    }
}

async fn settings(node: &Node) -> Value {
    let vhost = admin::get(node, "vhosts/shop").await;
    json!({
        "tracing": vhost["tracing"],
        "description": vhost["description"],
        "tags": vhost["tags"],
        "default_queue_type": vhost["default_queue_type"],
    })
}

fn contract_for_in_3(queue: &str) -> String {
    format!("[[route]]\nexchange = 'x'\nkey = 'in.3'\nreaches = ['{queue}']")
}

on_versions!(a_probe_finds_dead_bindings_and_leaves_no_trace: on_3_8_19, on_3_13_7, on_4_2_5);
async fn a_probe_finds_dead_bindings_and_leaves_no_trace(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut shop = Shop::declare(node).await;
    // `a.#` also takes the key `a.b` to `q0`, so no message can test the binding `a.b` alone.
    shop.command("probe").run().exits(0).says(&[
        "\"a.b\" -> queue \"q0\" of exchange \"x\" in vhost \"shop\" cannot be probed on its own",
        &node.name,
    ]);

    kill_topic_binding(node, "shop", "x", "q1", "a.*").await;
    kill_topic_binding(node, "shop", "inner", "q2", "in.2").await;
    shop.client.exchange("history", "x-recent-history").await;
    shop.client.bind("history", "q0", "").await;
    let ran = shop.command("probe").json().exits(1);
    let expected = [
        "dead-binding shop x q1 a.*",
        "dead-binding shop inner q2 in.2",
    ];
    assert_eq!(
        ran.says(&["may keep a message"]).damage_findings(),
        set(expected)
    );

    // If the exchange `history` had kept a probe message, this binding would get it now.
    shop.client.bind("history", "q1", "").await;
    for queue in QUEUES {
        assert_eq!(shop.client.depth(queue).await, 0, "{queue}");
    }
    shop.assert_has_its_original_settings().await;
    let journal = shop.journal.command("journal").run();
    journal.says(&["no queue got any"]);

    // A probe waits for the messages of the dead bindings, which gives time to kill it.
    the_next_probe_switches_off_tracing_that_a_killed_one_left_on(&mut shop).await;
    admin::delete(node, "exchanges/shop/history").await;
    repair_all(node);
}

async fn the_next_probe_switches_off_tracing_that_a_killed_one_left_on(shop: &mut Shop<'_>) {
    drop(shop.start_tracing_with("probe").await);
    let mut expected = shop.original_settings.clone();
    let left_behind = settings(shop.node).await;
    expected["tracing"] = left_behind["tracing"].clone();
    assert_eq!(left_behind, expected, "only tracing may differ");
    shop.wait_for_trace_queue_to_go().await;

    shop.command("probe --deliver")
        .args(["--expect"])
        .file("routes.toml", contract_for_in_3("q3"))
        .run()
        .exits(0);
    shop.assert_has_its_original_settings().await;
    let (properties, _body) = shop.client.take_only_message("q3").await;
    assert_eq!(properties.message_type().unwrap(), "unrouted.probe");
    assert!(shop.journal.outcomes().contains(&"interrupted".into()));
}

on_versions!(a_probe_reports_broken_contracts: on_3_8_19, on_3_13_7, on_4_2_5);
async fn a_probe_reports_broken_contracts(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let shop = Shop::declare(broker.node()).await;
    // The listed bindings break this contract, for a key that no probe would choose by itself.
    let forbids_q3 = "[[route]]\nexchange = 'x'\nkeys = 'in.#'\nnever = ['q3']";

    for contract in [&contract_for_in_3("q2"), forbids_q3] {
        shop.command("probe")
            .args(["--expect"])
            .file("routes.toml", contract)
            .run()
            .exits(1)
            .says(&["broken-route"]);
    }
}

on_versions!(a_probe_pushes_no_real_message_out_of_a_full_queue: on_3_8_19, on_3_13_7, on_4_2_5);
async fn a_probe_pushes_no_real_message_out_of_a_full_queue(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let mut shop = Shop::declare(broker.node()).await;
    let room_for_one = json!({"x-queue-type": "classic", "x-max-length": 1});
    let client = &mut shop.client;
    client.queue_with("full", &room_for_one).await;
    client.bind("amq.direct", "full", "k").await;
    client.publish_with("", "full", &Value::Null, b"real").await;

    let ran = shop.command("probe --deliver --exchange amq.direct").run();
    // The probe skips the full queue, so it exits with 3, incomplete.
    ran.exits(3).says(&["push the oldest out"]);
    assert_eq!(shop.client.take_bodies("full").await, [b"real"]);
}

on_versions!(a_sample_keeps_probes_out_and_cleans_up_after_a_hangup:
    on_3_8_19, on_3_13_7, on_4_2_5);
async fn a_sample_keeps_probes_out_and_cleans_up_after_a_hangup(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let shop = Shop::declare(broker.node()).await;
    let mut sample = shop.start_tracing_with("sample --duration 2m").await;

    let probe = unrouted("probe --vhost shop").args(api(shop.node)).run();
    probe.exits(2).says(&["another probe or sample"]);

    sample.signal(Signal::SIGHUP);
    sample.wait();
    shop.assert_has_its_original_settings().await;
}

on_versions!(restore_switches_off_tracing_that_a_killed_sample_left_on:
    on_3_8_19, on_3_13_7, on_4_2_5);
async fn restore_switches_off_tracing_that_a_killed_sample_left_on(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let shop = Shop::declare(broker.node()).await;
    drop(shop.start_tracing_with("sample --duration 2m").await);
    shop.wait_for_trace_queue_to_go().await;

    let restore = shop.journal.command("probe --restore").args(api(shop.node));
    restore.run().exits(0).says(&["\"shop\""]);
    shop.assert_has_its_original_settings().await;
}

on_versions!(a_read_only_connection_refuses_a_probe: on_3_8_19, on_3_13_7, on_4_2_5);
async fn a_read_only_connection_refuses_a_probe(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let shop = Shop::declare(broker.node()).await;
    let url = shop.node.api_url();
    let config = format!("[connections.it]\napi = {url:?}\nread_only = true");

    let probe = shop.command("probe").args(["--config"]);
    probe.file("config.toml", config).run().exits(4);
    assert_eq!(shop.journal.outcomes(), ["refused"]);
}
