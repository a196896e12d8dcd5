//! Two brokers are never taken for one, even if they have the same name.
//!
//! A freeze stops all writes through unrouted to one broker, until a thaw. A verdict is the first
//! line of a command's output. A refused write exits with 4.

use serde_json::json;
use unrouted_lab::Node;

use super::{BIND, PUBLISH, command, declare_queue, is_bound};
use crate::harness::{
    RabbitVersion, TestBroker, TestClient, TestJournal, admin, amqp, api, ctl, dist,
};
use crate::support::{text, unrouted, until};

// The steps rename a cluster, so they take turns in one test, and that cluster is private.
#[tokio::test(flavor = "multi_thread")]
async fn two_brokers_are_never_taken_for_one() {
    let version = RabbitVersion::any();
    let (production, lab) = tokio::join!(
        TestBroker::private_cluster(version, 2),
        TestBroker::shared(version)
    );
    let [intended, neighbour] = production.nodes() else {
        unreachable!()
    };
    let other = lab.node();
    let mut intended_client = declare_queue(intended).await;
    let mut other_client = declare_queue(other).await;

    // So far, both clusters have the same name and a node with the same name.
    a_thaw_lifts_only_its_own_freeze(intended, other);
    let journal = TestJournal::new();
    command(&journal, BIND, &[dist(intended), api(other)])
        .run()
        .exits(4)
        .says(&["two clusters that are both called"]);

    admin::put(intended, "cluster-name", json!({"name": "production"})).await;
    a_thaw_lifts_only_its_own_freeze(intended, other);
    a_write_with_addresses_of_both_is_refused(intended, other);
    a_check_notices_the_wrong_cluster(intended, other);
    for client in [&mut intended_client, &mut other_client] {
        assert_eq!(client.depth("q").await, 0);
        assert!(!is_bound(client).await);
    }

    every_verdict_names_the_cluster(intended);
    a_flag_overrides_all_exported_addresses(intended, other);
    assert!(is_bound(&mut intended_client).await);
    assert!(!is_bound(&mut other_client).await);

    nodes_of_a_cluster_without_a_name_are_one_broker(intended, neighbour, other).await;
}

fn a_thaw_lifts_only_its_own_freeze(frozen: &Node, other: &Node) {
    let journal = TestJournal::new();
    let run = |line, address| command(&journal, line, &[address]).run();
    for (freeze_address, thaw_address) in [
        (api(frozen), dist(frozen)),
        (dist(frozen), api(frozen)),
        (api(frozen), amqp(frozen)),
    ] {
        run("freeze", freeze_address).exits(0);
        for wrong_address in [api(other), dist(other), amqp(other)] {
            run("thaw", wrong_address).never_says("is thawed");
        }
        let publish = run(PUBLISH, api(frozen));
        publish.exits(4).says(&["froze this broker"]);
        let thaw = run("thaw", thaw_address);
        thaw.exits(0).says(&["is thawed", "allowed"]);
    }
}

fn a_write_with_addresses_of_both_is_refused(intended: &Node, other: &Node) {
    let journal = TestJournal::new();
    let mixtures = [
        [api(intended), amqp(other)],
        [dist(intended), amqp(other)],
        [dist(other), api(intended)],
    ];
    let writes = [
        PUBLISH,
        BIND,
        "delete-exchange --name x",
        "repair --apply",
        "probe",
        "sample",
    ];
    for addresses in &mixtures {
        for write in writes {
            let ran = command(&journal, write, addresses).run().exits(4);
            ran.says(&["\"production\"", "\"unrouted-lab\"", "Nothing was changed"]);
        }
    }
    let through_ctl = command(&journal, BIND, &[ctl(intended), api(other)]);
    through_ctl.run().exits(4);
    // A forwarded port can lead to another cluster than the one that the config file names.
    command(&journal, PUBLISH, &[])
        .args(["--connection", "eu", "--config"])
        .file("config.toml", production_config("amqp", &other.amqp_uri()))
        .run()
        .exits(4)
        .says(&["`cluster_name`"]);
    // The two extra attempts are the one through rabbitmqctl and the one with the config file.
    let attempts = mixtures.len() * writes.len() + 2;
    assert_eq!(journal.outcomes(), vec!["refused"; attempts]);

    // An address that does not work is no reason to refuse a write that does not use it.
    // The Prometheus port speaks HTTP, but is not the management API.
    let broken_api = format!("http://127.0.0.1:{}", intended.prometheus_port);
    command(&journal, "repair --apply", &[dist(intended)])
        .args(["--api", &broken_api])
        .run()
        .exits(0);
}

/// A config file whose connection `eu` must lead to the cluster `production`.
fn production_config(setting: &str, address: &str) -> String {
    format!("[connections.eu]\n{setting} = {address:?}\ncluster_name = 'production'")
}

fn a_check_notices_the_wrong_cluster(intended: &Node, other: &Node) {
    let check_connection = |node: &Node| {
        unrouted("check --declared-only --connection eu --config")
            .file("config.toml", production_config("api", &node.api_url()))
            .run()
    };
    check_connection(intended)
        .exits(0)
        .says(&["\"production\""]);
    check_connection(other).exits(2).says(&["\"production\""]);

    unrouted("check")
        .args(dist(other))
        .args(api(intended))
        .run()
        .exits(2)
        .says(&["but the API to cluster \"production\""]);
}

fn every_verdict_names_the_cluster(node: &Node) {
    const CLUSTER: &str = " Cluster: \"production\".";
    let journal = TestJournal::new();
    let binding = "--source amq.topic --destination q --routing-key named";
    let unbind = format!("unbind {binding}");
    for (line, address) in [
        (format!("bind {binding} --dry-run").as_str(), api(node)),
        (&format!("bind {binding}"), amqp(node)),
        (&unbind, dist(node)),
        ("publish --exchange amq.topic", amqp(node)),
        ("repair", dist(node)),
        ("repair --apply", dist(node)),
        ("sample --duration 100ms", api(node)),
        ("probe", api(node)),
        ("freeze", amqp(node)),
        ("thaw", api(node)),
    ] {
        let prepare = || command(&journal, line, &[]).args(&address);
        let ran = prepare().run();
        let verdict = ran.stdout.lines().next().unwrap_or_default();
        assert!(verdict.ends_with(CLUSTER), "{ran:?}");
        // A second unbind would fail, because the binding is gone.
        if line != unbind {
            assert_eq!(prepare().json().value()["cluster"], "production", "{line}");
        }
    }
    for line in [
        "publish --batch -",
        "publish --batch - --dry-run",
        "probe --restore",
    ] {
        command(&journal, line, &[api(node)])
            .stdin(r#"{"exchange": "amq.topic", "routing_key": "k"}"#)
            .run()
            .says(&[CLUSTER.trim_start()]);
    }
}

/// `lab up` tells people to export these variables, and they may forget that they did.
fn a_flag_overrides_all_exported_addresses(intended: &Node, exported: &Node) {
    let journal = TestJournal::new();
    let run = |line| {
        command(&journal, line, &[ctl(intended)])
            .env("UNROUTED_DIST", exported.dist_address())
            .env("UNROUTED_COOKIE_FILE", exported.cookie_file())
            .env("UNROUTED_API", exported.api_url())
            .run()
            .exits(0)
    };
    assert_eq!(run("snapshot --output -").value()["cluster"], "production");
    run(BIND);
}

/// If a cluster has no name, each of its nodes reports its own node name instead.
async fn nodes_of_a_cluster_without_a_name_are_one_broker(
    node: &Node,
    neighbour: &Node,
    other: &Node,
) {
    admin::delete(node, "global-parameters/cluster_name").await;
    until("each node reports its own name", async || {
        let cluster = admin::get(neighbour, "cluster-name").await;
        text(&cluster["name"]).starts_with("rabbit-1@")
    })
    .await;

    let journal = TestJournal::new();
    let run = |line, addresses: &[_]| command(&journal, line, addresses).run();
    run(PUBLISH, &[api(node), amqp(neighbour)]).exits(0);
    run(PUBLISH, &[dist(node), api(neighbour)]).exits(0);
    run(PUBLISH, &[api(node), amqp(other)]).exits(4);
    run("freeze", &[api(node)]).exits(0);
    let thaw = run("thaw", &[dist(neighbour)]);
    thaw.exits(0).says(&["is thawed"]);
    // One message for each of the two publishes that were allowed.
    assert_eq!(TestClient::connect(node, "/").await.depth("q").await, 2);
}
