//! Which addresses `explain` contacts when a journey leaves its cluster, and what it says then.

use std::io::ErrorKind;
use std::net::TcpListener;

use serde_json::json;

use super::{TwoClusters, wait_for_links};
use crate::harness::{TestClient, admin, api, dist};
use crate::support::{Run, eventually, free_port, unrouted};

/// A port that accepts connections and never answers.
struct Trap(TcpListener);

impl Trap {
    fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    fn port(&self) -> u16 {
        self.0.local_addr().unwrap().port()
    }

    fn was_contacted(&self) -> bool {
        !self
            .0
            .accept()
            .is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn only_the_config_file_leads_to_another_cluster_on_3_13_7_and_on_4_2_5() {
    let clusters = TwoClusters::start().await;
    let [east, west] = [0, 1].map(|cluster| clusters.node(cluster));
    let mut publisher = TestClient::in_new_vhost(east, "shop").await;
    publisher.exchange("events", "topic").await;
    publisher.bound_queue("events", "local", "local").await;
    publisher.bound_queue("events", "outbox", "pushed").await;
    let mut receiver = TestClient::in_new_vhost(west, "shop").await;
    receiver.exchange("events", "topic").await;
    receiver.bound_queue("events", "inbox", "federated").await;
    let shovel = json!({"value": {
        "src-uri": "amqp:///shop",
        "src-queue": "outbox",
        "dest-uri": clusters.uri(1, "shop"),
        "dest-queue": "inbox",
    }});
    admin::put(east, "parameters/shovel/shop/push", shovel).await;
    let upstream = json!({"value": {"uri": clusters.uri(0, "shop")}});
    admin::put(west, "parameters/federation-upstream/shop/east", upstream).await;
    let policy = json!({"pattern": "^events$", "definition": {"federation-upstream": "east"}});
    admin::put(west, "policies/shop/federate", policy).await;
    wait_for_links(east, 1).await;
    wait_for_links(west, 1).await;

    let ask = |key: &str, config: &str| -> Run {
        let line = format!("explain --vhost shop --exchange events --routing-key {key} --config");
        unrouted(&line).file("config.toml", format!("format = 1\n{config}"))
    };
    let for_inbox = |key: &str, config: &str| ask(key, config).args(["--queue", "inbox"]);
    let bystander = Trap::new();
    let unrelated = format!(
        "[connections.asia]\napi = 'http://127.0.0.1:{0}'\namqp = 'amqp://127.0.0.1:{0}'\n\
         cluster_name = 'asia'\n",
        bystander.port()
    );
    let by_api = format!(
        "{unrelated}[connections.west]\napi = {:?}\n",
        west.api_url()
    );
    for key in ["pushed", "federated"] {
        // The other side is not examined without a connection, and the link is healthy all the same.
        let ran = ask(key, &unrelated).args(dist(east)).run();
        ran.exits(0).says(&["leaves for"]);
        for_inbox(key, &unrelated).args(dist(east)).run().exits(3);

        // The password in the variable is for the first cluster, and would be refused by the other.
        let run = for_inbox(key, &by_api)
            .args(dist(east))
            .env("UNROUTED_PASSWORD", "wrong");
        run.run()
            .exits(0)
            .says(&["reaches queue \"inbox\" in vhost \"shop\" of connection \"west\""]);
        // The API shows consumers a few seconds late.
        eventually("the API shows the link at work", || {
            for_inbox(key, &by_api).args(api(east)).run().code == 0
        });
        publisher.publish("events", key).await;
    }
    receiver.wait_for_depth("inbox", 2).await;

    let closed = format!(
        "[connections.west]\napi = 'http://127.0.0.1:{}'\n",
        free_port()
    );
    let ran = for_inbox("pushed", &closed).args(dist(east)).run();
    ran.exits(3)
        .says(&["connection \"west\" could not be read", "leaves for"]);

    let unneeded = format!(
        "[connections.west]\napi = 'http://127.0.0.1:{}'\n",
        bystander.port()
    );
    ask("local", &unneeded).args(dist(east)).run().exits(0);
    assert!(!bystander.was_contacted());

    let dial = Trap::new();
    assert_a_links_address_is_not_contacted(&clusters, &dial).await;
    clusters.finish().await;
}

/// The shovel's source is refused, so the broker itself never gets to contact the destination.
async fn assert_a_links_address_is_not_contacted(clusters: &TwoClusters, trap: &Trap) {
    let east = clusters.node(0);
    let shovel = json!({"value": {
        "src-uri": format!("amqp://nobody:wrong@127.0.0.1:{}/shop", east.amqp_port),
        "src-queue": "local",
        "dest-uri": format!("amqp://127.0.0.1:{}/far", trap.port()),
        "dest-queue": "inbox",
    }});
    admin::put(east, "parameters/shovel/shop/broken", shovel).await;
    let question = "explain --vhost shop --exchange events --routing-key local";
    let ask = || {
        unrouted(question)
            .args(["--config"])
            .file("config.toml", clusters.connection(1))
    };
    eventually("the shovel is known to be down", || {
        ask().args(dist(east)).run().code == 1
    });

    // In an export the shovel counts as running, so the journey gets to its destination.
    let export = admin::get(east, "definitions").await.to_string();
    let ran = ask().args(["--from", "-"]).stdin(export).run();
    ran.says(&[&format!("leaves for 127.0.0.1:{}", trap.port())]);
    assert!(!trap.was_contacted());
}
