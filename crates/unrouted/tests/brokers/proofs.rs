//! `diff`, `check --expect` and `repair --expect` agree with what real publishes do.
//!
//! A contract states which routing keys must, or must not, reach which queues. An example key
//! (`witness_key` in JSON) is a routing key that shows a finding or an effect.

use fastrand::Rng;
use serde_json::json;
use unrouted_lab::Node;

use crate::harness::{
    Flags, RabbitVersion, TestBroker, TestClient, admin, api, declared_only, dist, on_versions,
};
use crate::support::{Background, Scratch, items, text, unrouted};

const QUEUES: [&str; 4] = ["q0", "q1", "q2", "q3"];

fn random_exchange(rng: &mut Rng) -> String {
    format!("x{}", rng.u8(..4))
}

fn random_pattern(rng: &mut Rng) -> String {
    const WORDS: [&str; 5] = ["a", "b", "c", "*", "#"];
    let length = rng.usize(1..4);
    let words: Vec<&str> = (0..length).map(|_| WORDS[rng.usize(..5)]).collect();
    words.join(".")
}

/// Creates a vhost with four exchanges, four queues and random bindings.
///
/// The seed is fixed, so a vhost with more bindings has all those of a vhost with fewer.
async fn declare_random_vhost(node: &Node, vhost: &str, bindings: usize) -> TestClient {
    let mut client = TestClient::in_new_vhost(node, vhost).await;
    for (number, kind) in ["topic", "topic", "topic", "direct"].iter().enumerate() {
        // The alternate exchanges of x2 and x3 do not exist.
        let alternate = json!({"alternate-exchange": format!("x{}", number + 2)});
        let name = format!("x{number}");
        client.exchange_with(&name, kind, &alternate).await;
    }
    for queue in QUEUES {
        client.queue(queue).await;
    }
    let mut rng = Rng::with_seed(9);
    for _ in 0..bindings {
        let source = random_exchange(&mut rng);
        let key = random_pattern(&mut rng);
        // One binding in three leads to an exchange.
        match QUEUES.get(rng.usize(..6)) {
            Some(queue) => client.bind(&source, queue, &key).await,
            None => {
                let destination = random_exchange(&mut rng);
                client.bind_exchange(&source, &destination, &key).await;
            }
        }
    }
    client
}

/// Exports a vhost's definitions without its name, so that two vhosts can be compared.
async fn export(node: &Node, vhost: &str, scratch: &Scratch) -> String {
    let mut definitions = admin::get(node, &format!("definitions/{vhost}")).await;
    let fields = definitions.as_object_mut().unwrap();
    fields.remove("original_vhost_name");
    scratch.write(vhost, definitions.to_string())
}

on_versions!(the_example_keys_of_a_diff_route_as_predicted: on_3_8_19, on_3_13_7, on_4_2_5);
async fn the_example_keys_of_a_diff_route_as_predicted(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut before = declare_random_vhost(node, "before", 16).await;
    let mut after = declare_random_vhost(node, "after", 22).await;
    let scratch = Scratch::new();
    let files = [
        export(node, "before", &scratch).await,
        export(node, "after", &scratch).await,
    ];

    let diff = unrouted("diff").args(files).json().exits(1).value();
    let effects = items(&diff["effects"]);
    // The fixed seed gives at least this many. With none, the loop would prove nothing.
    assert!(effects.len() >= 4, "{diff}");
    for effect in effects {
        let exchange = text(&effect["exchange"]);
        let key = text(&effect["witness_key"]);
        let queue = text(&effect["queue"]);
        let reached_before = before.reaches(exchange, key, queue).await;
        let reaches_after = after.reaches(exchange, key, queue).await;
        assert_eq!(reached_before, effect["effect"] == "lost", "{effect}");
        assert_eq!(reaches_after, effect["effect"] == "gained", "{effect}");
    }
}

on_versions!(the_example_keys_of_broken_contracts_route_as_predicted:
    on_3_8_19, on_3_13_7, on_4_2_5);
async fn the_example_keys_of_broken_contracts_route_as_predicted(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = declare_random_vhost(node, "random", 22).await;
    let mut rng = Rng::with_seed(5);
    let mut contracts = String::new();
    for _ in 0..25 {
        let exchange = random_exchange(&mut rng);
        let keys = random_pattern(&mut rng);
        contracts += &format!("[[route]]\nexchange = '{exchange}'\nkeys = '{keys}'\n");
        contracts += "reaches = ['q0', 'q1']\nnever = ['q2', 'q3']\n";
    }

    let findings = unrouted("check --vhost random --expect")
        .file("routes.toml", contracts)
        .args(dist(node))
        .json()
        .exits(1)
        .findings("broken-route");
    // The fixed seeds give at least this many. With none, the loop would prove nothing.
    assert!(findings.len() >= 25, "{findings:?}");
    for finding in findings {
        let exchange = text(&finding["exchange"]);
        let key = text(&finding["witness_key"]);
        let queue = text(&finding["destination"]);
        // A contract is broken by a key that misses a wanted queue or reaches a forbidden one.
        let is_forbidden = matches!(queue, "q2" | "q3");
        let reaches = client.reaches(exchange, key, queue).await;
        assert_eq!(reaches, is_forbidden, "{finding}");
    }
}

on_versions!(a_probe_passes_on_a_random_healthy_topology: on_3_8_19, on_3_13_7, on_4_2_5);
async fn a_probe_passes_on_a_random_healthy_topology(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    declare_random_vhost(node, "random", 22).await;
    let probe = unrouted("probe --vhost random").args(api(node));
    probe.run().exits(0);
}

on_versions!(repair_declares_expected_objects_that_are_missing: on_3_8_19, on_3_13_7, on_4_2_5);
async fn repair_declares_expected_objects_that_are_missing(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    missing_objects_are_declared(node, "by-node", dist(node)).await;
    missing_objects_are_declared(node, "by-api", declared_only(node)).await;
}

async fn missing_objects_are_declared(node: &Node, vhost: &str, access: Flags) {
    let mut client = TestClient::in_new_vhost(node, vhost).await;
    // A queue that is not expected. The repair must leave it and its message alone.
    client.queue("other").await;
    client.publish("", "other").await;
    let expected = json!({
        "exchanges": [{
            "name": "x", "type": "headers", "durable": true, "auto_delete": false,
            "internal": false, "arguments": {},
        }],
        "queues": [{
            "name": "q", "durable": true, "auto_delete": false, "arguments": {"x-max-length": 7},
        }],
        "bindings": [{
            "source": "x", "destination": "q", "destination_type": "queue", "routing_key": "",
            "arguments": {"n": 3},
        }],
    });
    let command = |line: &str| {
        unrouted(&format!("{line} --vhost {vhost} --expect"))
            .file("expected.json", expected.to_string())
            .args(&access)
    };

    // The wait is long enough for a second try, even on a busy machine.
    command("check --wait 3s").run().exits(1).says(&[
        "waiting:",
        "missing-exchange",
        "missing-queue",
        "missing-binding",
    ]);
    let plan = command("repair").run().exits(1);
    plan.says(&["PLAN:", "3 missing objects", "gains messages"]);
    // Refused, because it gives no reason.
    command("repair --apply").run().exits(4);

    let waiting_check = Background::start(command("check --wait 2m"));
    let repair = command("repair --apply --reason gone").run();
    repair.exits(0).says(&["Declared in vhost"]);
    waiting_check.finish().exits(0);
    let second_repair = command("repair --apply --reason again").run();
    second_repair.exits(0).says(&["nothing to repair"]);

    assert!(client.reaches_with("x", "", &json!({"n": 3}), "q").await);
    assert_eq!(client.depth("other").await, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_declaration_that_the_broker_refuses_is_reported_in_words() {
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    let invalid_queue = json!({"name": "q", "durable": true, "arguments": {"x-max-length": -1}});

    unrouted("repair --apply --reason r --vhost / --expect")
        .file(
            "expected.json",
            json!({"queues": [invalid_queue]}).to_string(),
        )
        .args(dist(broker.node()))
        .run()
        .exits(2)
        .says(&["the broker refused the request: invalid arg"])
        .never_says("badrpc")
        .never_says("amqp_error");
}
