//! One command judges a healthy, a damaged and an absent cluster.

use serde_json::Value;
use unrouted_lab::Node;

use crate::harness::{RabbitVersion, TestBroker, TestClient, kill_topic_binding, repair_all};
use crate::support::{Scratch, Service, free_port, items, text, unrouted, until};

fn by_dist(name: &str, node: &Node) -> String {
    let (dist, cookie) = (node.dist_address(), node.cookie_file());
    format!("[connections.{name}]\ndist = {dist:?}\ncookie_file = {cookie:?}\n")
}

fn exits(answers: &Value) -> Vec<String> {
    let answers = items(&answers["connections"]).iter();
    answers
        .map(|it| format!("{} {}", text(&it["name"]), it["exit"]))
        .collect()
}

async fn declare(node: &Node) -> TestClient {
    let mut client = TestClient::in_new_vhost(node, "estate").await;
    client.exchange("events", "topic").await;
    client.bound_queue("events", "audit", "a.b").await;
    client
}

#[tokio::test(flavor = "multi_thread")]
async fn each_cluster_gets_its_own_verdict_with_the_worst_first() {
    let healthy = TestBroker::private(RabbitVersion::any()).await;
    let damaged = TestBroker::shared(RabbitVersion::any()).await;
    let mut of_healthy = declare(healthy.node()).await;
    of_healthy.publish("events", "a.b").await;
    of_healthy.wait_for_depth("audit", 1).await;
    let mut client = declare(damaged.node()).await;
    kill_topic_binding(damaged.node(), "estate", "events", "audit", "a.b").await;
    assert!(!client.reaches("events", "a.b", "audit").await);

    let scratch = Scratch::new();
    let api = healthy.node().api_url();
    let config = format!(
        "{}{}[connections.absent]\napi = \"http://127.0.0.1:{}\"\n\
         [connections.hosted]\napi = {api:?}\n",
        by_dist("a-healthy", healthy.node()),
        by_dist("damaged", damaged.node()),
        free_port()
    );
    let path = scratch.write("config.toml", &config);
    let all = |line: &str| {
        unrouted(line).args(["--all-connections", "--vhost=estate", "--config", &path])
    };

    let answers = all("check").json().exits(1).value();
    assert_eq!(
        exits(&answers),
        ["damaged 1", "absent 2", "hosted 3", "a-healthy 0"]
    );
    assert_eq!(
        answers["connections"][0]["report"]["severities"]["error"],
        1
    );
    let lines = all("check").run().exits(1).stdout;
    let starts = Vec::from_iter(
        lines
            .lines()
            .skip(2)
            .take(4)
            .map(|it| it.split(':').next().unwrap()),
    );
    assert_eq!(
        starts,
        [
            "damaged    FAULT",
            "absent     NOT READ",
            "hosted     INCOMPLETE",
            "a-healthy  OK"
        ]
    );
    let markdown = all("check --format markdown").run().exits(1);
    markdown.says(&[
        "| damaged | **Fault:** 1 dead binding",
        "## Connection absent",
    ]);
    let has_the_loss =
        async || exits(&all("losses").json().value())[..2] == ["damaged 1", "absent 2"];
    until("the drop is counted", has_the_loss).await;
    let markdown = all("losses --format markdown").run().exits(1);
    markdown.says(&["| 1 | unroutable | exchange \"events\""]);

    let watcher = Service::start(all("watch --listen 127.0.0.1:0"));
    let up = async |name: &str| {
        watcher
            .metric(&["unrouted_broker_up", &format!("connection={name:?}")])
            .await
    };
    until("every cluster that is there is checked", async || {
        up("damaged").await + up("a-healthy").await + up("hosted").await == 3.0
            && !watcher.events("broker-away").is_empty()
            && !watcher.events("finding-appeared").is_empty()
    })
    .await;
    assert_eq!(up("absent").await, 0.0);
    assert_eq!(
        watcher
            .metric(&["\"dead-binding\"", "connection=\"damaged\""])
            .await,
        1.0
    );
    assert_eq!(watcher.metric(&["\"dead-binding\""]).await, 1.0);
    assert_eq!(watcher.events("broker-away")[0]["connection"], "absent");
    assert_eq!(
        watcher.events("finding-appeared")[0]["connection"],
        "damaged"
    );
    let (status, problems) = watcher.get("/health").await;
    assert_eq!((status, problems.lines().count()), (503, 3), "{problems}");
    drop(watcher);

    // What is set for one connection holds for no other.
    scratch.write(
        "routes.toml",
        "[[route]]\nexchange='events'\nkey='c'\nreaches=['audit']\n",
    );
    let config = config
        .replace("a-healthy]\n", "a-healthy]\nexpect = 'routes.toml'\n")
        .replace(
            "damaged]\n",
            "damaged]\nignore = [{ exchange = 'events', reason = 'known' }]\n",
        )
        .replace("hosted]\n", "hosted]\ndeclared_only = true\n");
    scratch.write("config.toml", config);
    let answers = all("check").json().exits(1).value();
    assert_eq!(
        exits(&answers),
        ["a-healthy 1", "absent 2", "damaged 0", "hosted 0"]
    );
    repair_all(damaged.node());
}
