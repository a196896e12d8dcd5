//! What cannot be read is named, and never passes as healthy.
//!
//! Exit code 3 means that the check is incomplete, and its `gaps` say what could not be read.

use serde_json::json;
use unrouted_lab::{Answer, Node, Options};

use crate::harness::{
    RabbitVersion, TestBroker, TestClient, admin, check, check_every_way, declared_only, dist,
    fixture, on_versions,
};
use crate::support::{set, unrouted};

on_versions!(a_node_that_is_down_is_named_with_its_queues: on_3_10_8, on_3_13_7, on_4_2_5);
async fn a_node_that_is_down_is_named_with_its_queues(version: RabbitVersion) {
    let mut broker = TestBroker::shared_cluster(version, 3).await;
    let nodes = broker.nodes().to_vec();
    let [first, second, victim] = &nodes[..] else {
        unreachable!()
    };
    let mut client = TestClient::connect(victim, "/").await;
    client.bound_queue("amq.topic", "homed", "homed").await;
    let quorum = json!({"x-queue-type": "quorum"});
    client.queue_with("replicated", &quorum).await;
    client.bind("amq.topic", "replicated", "replicated").await;
    check(first).exits(0);

    a_node_that_hangs_is_named(first, victim);
    a_stopped_node_is_named_with_its_classic_queue(first, victim).await;

    broker.cluster_mut().kill(2);
    let report = check(second).exits(3).value();
    assert_eq!(report["complete"], false);
    assert_eq!(report["gaps"][0]["node"], victim.name);
    let through_api = unrouted("check").args(declared_only(first)).run();
    through_api.exits(3).says(&["rabbit-2@localhost is down"]);

    broker.cluster_mut().revive(2).await.unwrap();
    check(first).exits(0).finds_no_damage();
}

fn a_node_that_hangs_is_named(healthy: &Node, victim: &Node) {
    admin::pause(victim);
    let from_healthy = unrouted("check --timeout 6s").args(dist(healthy)).run();
    let from_victim = unrouted("check --timeout 1s").args(dist(victim)).run();
    admin::resume(victim);

    from_healthy.exits(3).says(&[
        "INCOMPLETE",
        "node rabbit-2@localhost was not read: it stopped answering",
    ]);
    from_victim.exits(2).says(&["timed out", "try:"]);
}

async fn a_stopped_node_is_named_with_its_classic_queue(healthy: &Node, victim: &Node) {
    admin::stop_app(victim).await;

    let ran = check_every_way(healthy).exits(3);
    assert_eq!(ran.value()["gaps"][0]["node"], victim.name);
    assert_eq!(
        ran.damage_findings(),
        set(["queue-down / amq.topic homed homed"])
    );
    assert_eq!(ran.findings("queue-down")[0]["nodes"], json!([victim.name]));
    let mut client = TestClient::connect(healthy, "/").await;
    assert_ne!(
        client.publish("amq.topic", "homed").await,
        Answer::Confirmed
    );

    let from_victim = unrouted("check").args(dist(victim)).run().exits(2);
    from_victim.says(&["RabbitMQ is not running", "try:"]);
}

on_versions!(the_api_needs_only_a_monitoring_account: on_3_8_19, on_3_10_8, on_4_2_5);
async fn the_api_needs_only_a_monitoring_account(version: RabbitVersion) {
    const ODD_VHOST: &str = "odd/é 50%";
    // A permission that matches no name. It still lets the user see the vhost.
    const NOTHING: &str = "^$";
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    fixture::declare(node, ODD_VHOST).await;
    admin::set_user(node, "watcher", "p@ss:word", "monitoring").await;
    admin::permit(node, "watcher", "/", NOTHING).await;
    let port = node.http_port;
    let url = format!("http://watcher:p%40ss%3Aword@127.0.0.1:{port}/api/");
    let as_monitoring_user = |line| unrouted(line).args(["--api", &url]).json();

    let partial = as_monitoring_user("check --declared-only")
        .exits(3)
        .says(&["no permission"])
        .never_says("ss:word")
        .never_says("ss%3Aword");
    assert_eq!(partial.value()["gaps"][0]["vhost"], ODD_VHOST);
    as_monitoring_user("check --declared-only --vhost /").exits(0);
    let unknown_vhost = as_monitoring_user("check --declared-only --vhost nowhere");
    unknown_vhost.exits(2).says(&["no vhost \"nowhere\""]);

    admin::permit(node, "watcher", ODD_VHOST, NOTHING).await;
    let complete = as_monitoring_user("check --declared-only").exits(0).value();
    assert_eq!(complete["counts"], check(node).value()["counts"]);
    // The ten bindings of `fixture::declare`.
    assert_eq!(complete["counts"]["bindings"], 10);
    // Without `--declared-only` the check is incomplete, because the API shows no routing tables.
    as_monitoring_user("check")
        .exits(3)
        .says(&["--declared-only"]);

    admin::set_user(node, "watcher", "p@ss:word", "management").await;
    let without_the_tag = as_monitoring_user("check --declared-only");
    without_the_tag.exits(3).says(&["monitoring"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_plugin_exchange_and_a_stopped_vhost_are_named() {
    let mut options = Options::default();
    options.plugins = vec!["rabbitmq_jms_topic_exchange".into()];
    let broker = TestBroker::private_with(RabbitVersion::any(), options).await;
    let node = broker.node();
    let mut client = broker.client().await;
    client.queue("q").await;
    client.exchange("selectors", "x-jms-topic").await;
    let selector = json!({"rjms_erlang_selector": "true."});
    client.bind_with("selectors", "q", "k", &selector).await;
    let run = |line| unrouted(line).args(dist(node)).run();

    run("check")
        .exits(3)
        .says(&["\"selectors\"", "x-jms-topic"]);
    let ignoring = run("check --ignore plugin-exchange");
    ignoring.exits(0).says(&["x-jms-topic"]);

    admin::add_vhost(node, "halted").await;
    let stop_vhost = r#"rabbit_vhost_sup_sup:stop_and_delete_vhost(<<"halted">>)."#;
    admin::eval(node, stop_vhost).await;
    let halted = run("check --ignore plugin-exchange");
    halted.exits(3).says(&["vhost \"halted\" is not running"]);
}
