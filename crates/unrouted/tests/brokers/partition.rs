//! A cluster whose nodes do not share one state is never called healthy, and is never changed.
//!
//! A side is a group of nodes that still share one state. The fixture is the standard topology in
//! `harness/fixture.rs`, and names such as `STARTED` are its bindings.

use serde_json::json;
use unrouted_lab::{Answer, Client, Node, Reach};

use crate::console::browser::Browser;
use crate::console::client::ConsoleClient;
use crate::console::serve;
use crate::harness::fixture::{self, DEAD_STARTED, DONE, STARTED, WILDCARD};
use crate::harness::{
    RabbitVersion, TestBroker, TestClient, admin, check, check_every_way, dist, repair_all,
};
use crate::support::{Ran, Service, eventually, set, unrouted, until};

/// The vhost of [`DEAD_STARTED`].
const VHOST: &str = "trie-binding-a";

/// Disconnects two nodes. A wrong cookie keeps them from connecting again.
async fn disconnect(node: &Node, peer: &Node) {
    let peer = &peer.name;
    let script = format!("erlang:set_cookie('{peer}', wrong), erlang:disconnect_node('{peer}').");
    admin::eval(node, &script).await;
}

async fn reconnect(node: &Node, peer: &Node) {
    let peer = &peer.name;
    let script =
        format!("erlang:set_cookie('{peer}', erlang:get_cookie()), net_adm:ping('{peer}').");
    admin::eval(node, &script).await;
}

fn run(node: &Node, line: &str) -> Ran {
    unrouted(line).args(dist(node)).run()
}

fn explain(node: &Node, key: &str) -> Ran {
    let line = format!("explain --vhost {VHOST} --exchange events --routing-key {key}");
    unrouted(&line).args(dist(node)).json()
}

fn bind_new_key(node: &Node) -> Ran {
    let binding = "--source events --destination c --routing-key new";
    let line = format!("bind --vhost {VHOST} {binding} --reason test");
    unrouted(&line).args(dist(node)).json()
}

/// The console's key tester, left open in a browser on a key that is routed.
struct OpenTrace {
    browser: Browser,
    _console: Service,
}

impl OpenTrace {
    async fn on(node: &Node) -> Self {
        let console = Service::start(serve(node));
        let browser = Browser::start(&console).await;
        browser.sign_in(&console, "guest").await;
        let path = format!("/routing?vhost={VHOST}&through=events&key=m.other&test=1");
        browser.open(&path).await;
        browser.sees("#trace-result .good", &["Routed"]).await;
        assert_eq!(browser.text("#alerts > .notice:not([hidden])").await, "");
        Self {
            browser,
            _console: console,
        }
    }

    async fn shows_the_partition(self) {
        let browser = &self.browser;
        browser
            .sees("#alerts", &["The cluster is partitioned"])
            .await;
        assert_eq!(browser.text("#trace-result .good").await, "");
        browser.screenshot("partition").await;
        browser.open(&format!("/repair?vhost={VHOST}")).await;
        assert!(!browser.text("main").await.contains("Nothing to repair"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_split_mnesia_cluster_is_reported_from_either_side_and_left_alone_on_3_13_7() {
    let broker = TestBroker::private_cluster(RabbitVersion::for_test("on_3_13_7"), 2).await;
    let [first, second] = broker.nodes() else {
        unreachable!()
    };
    fixture::declare(first, VHOST).await;
    let watch = unrouted("watch --listen 127.0.0.1:0 --interval 1s");
    let watcher = Service::start(watch.args(dist(second)));
    assert_eq!(check(second).exits(0).value()["findings"], json!([]));
    explain(first, "m.other").exits(0);
    let open_trace = OpenTrace::on(first).await;

    // Mnesia stays partitioned after the nodes have reconnected, until one of them restarts.
    disconnect(second, first).await;
    reconnect(second, first).await;
    open_trace.shows_the_partition().await;
    a_partition_is_reported_before_the_sides_differ(first, second).await;
    make_the_sides_differ(first, second).await;
    check_names_each_difference(first, second);
    explain_cannot_tell_where_a_message_goes(first);
    explain_cannot_tell_where_a_message_goes(second);
    no_command_changes_either_side(first, second).await;
    the_console_shows_the_partition(first).await;
    until("the watcher reports the partition", async || {
        watcher.metric(&["unrouted_findings", "partition"]).await == 1.0
    })
    .await;
    assert_eq!(watcher.status("/health").await, 503);

    admin::restart(second).await;
    assert!(check(first).findings("partition").is_empty());
    eventually("the watcher clears the partition", || {
        let cleared = watcher.events("finding-cleared");
        cleared.iter().any(|event| event["rule"] == "partition")
    });
    repair_all(first);
}

async fn a_partition_is_reported_before_the_sides_differ(first: &Node, second: &Node) {
    // The second node does not return this message, although its queue is on the other side.
    let mut client = TestClient::connect(second, VHOST).await;
    assert_ne!(client.publish("events", "m.other").await, Answer::Returned);

    for node in [first, second] {
        let partitions = check(node).exits(1).findings("partition");
        assert_eq!(partitions[0]["nodes"], json!([first.name, second.name]));
    }
}

async fn make_the_sides_differ(first: &Node, second: &Node) {
    let mut on_first = TestClient::connect(first, VHOST).await;
    let mut on_second = TestClient::connect(second, VHOST).await;
    on_first.unbind("events", DONE.queue, DONE.key).await;
    on_first.bound_queue("events", "late", "late").await;
    on_second.exchange("elsewhere", "topic").await;
    let policy = json!({"pattern": "^late$", "definition": {"max-length": 5}});
    admin::put(first, &format!("policies/{VHOST}/short"), policy).await;
    fixture::damage(first, Reach::OneNode, &[DEAD_STARTED]).await;

    assert!(on_first.reaches("events", "late", "late").await);
    assert_eq!(on_second.publish("events", "late").await, Answer::Returned);
}

fn check_names_each_difference(first: &Node, second: &Node) {
    for ran in [check_every_way(first), check(second)] {
        let ran = ran.exits(1).never_says("unrouted repair").says(&[
            r#"Queue \"late\" in vhost \"trie-binding-a\" is missing on rabbit-1@localhost"#,
            r#"Exchange \"elsewhere\" in vhost \"trie-binding-a\" is missing on rabbit-0@"#,
            r#"Policy \"short\" in vhost \"trie-binding-a\" is missing on rabbit-1@localhost"#,
            r#"Binding \"m.event.prov.done\" -> queue \"c\" of exchange \"events\""#,
        ]);
        assert_eq!(ran.value()["complete"], false);
        assert_eq!(
            ran.damage_findings(),
            set([STARTED.finding("dead-binding", VHOST)])
        );
    }
    let declared = run(first, "check --declared-only");
    declared.exits(1).says(&["the cluster is partitioned"]);
    // Ignoring the findings does not make the check complete, so it exits with 3.
    run(first, "check --ignore partition,dead-binding").exits(3);
}

fn explain_cannot_tell_where_a_message_goes(node: &Node) {
    // Exit code 3 means that the answer is unknown, and 1 that the message is not routed as meant.
    let bound_on_both_sides = explain(node, "m.other").exits(3).value();
    assert_eq!(bound_on_both_sides["outcome"], "unknown");
    assert_eq!(bound_on_both_sides["hints"][0]["cause"], "partition");

    let bound_on_one_side = explain(node, "late").exits(1).value();
    assert_eq!(bound_on_one_side["hints"][0]["cause"], "partition");
}

async fn no_command_changes_either_side(first: &Node, second: &Node) {
    for node in [first, second] {
        let plan = unrouted("repair").args(dist(node)).json().exits(1);
        assert_eq!(plan.says(&["partitioned"]).value()["jobs"], json!([]));
        let repair = run(node, "repair --apply --reason test");
        repair.exits(4).says(&["partitioned"]);
    }
    bind_new_key(first).exits(4).says(&["partitioned"]);

    let mut client = TestClient::connect(first, VHOST).await;
    let is_back = DONE.routes(&mut client).await;
    assert!(!is_back, "a binding that its owner removed was restored");
}

async fn the_console_shows_the_partition(node: &Node) {
    let console = Service::start(serve(node));
    let visitor = ConsoleClient::sign_in(&console, "guest").await;
    let routing = format!("/routing?vhost={VHOST}&through=events&key=m.other&test=1");
    for path in ["/", "/findings", &routing] {
        let page = visitor.get(path).await.text.to_lowercase();
        assert!(page.contains("the cluster is partitioned"), "{path}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_khepri_minority_is_reported_and_left_alone_on_4_2_5() {
    let broker = TestBroker::private_cluster(RabbitVersion::for_test("on_4_2_5"), 3).await;
    let [first, second, minority] = broker.nodes() else {
        unreachable!()
    };
    fixture::declare(first, VHOST).await;
    check(minority).exits(0);
    let open_trace = OpenTrace::on(minority).await;

    disconnect(minority, first).await;
    disconnect(minority, second).await;
    // If the leader is cut off, a change fails until the majority has elected a new one.
    let try_to_unbind = async || {
        let mut client = Client::connect(first, VHOST).await?;
        let arguments = WILDCARD.arguments();
        client
            .unbind("events", WILDCARD.queue, WILDCARD.key, &arguments)
            .await
    };
    until("the majority accepts a change", async || {
        try_to_unbind().await.is_ok()
    })
    .await;

    open_trace.shows_the_partition().await;
    check_every_way(minority).exits(1).says(&[
        "partition",
        "rabbit-2@localhost cannot reach",
        "no majority",
    ]);
    let explanation = explain(minority, "m.other").exits(3).value();
    assert_eq!(explanation["hints"][0]["cause"], "partition");
    let repair = run(minority, "repair --apply --reason test");
    repair.exits(4).says(&["no majority"]);

    // The majority cannot tell a node that is cut off from one that is down.
    let from_majority = run(first, "check").exits(3);
    from_majority.says(&["rabbit-2@localhost was not read", "cut off"]);
    let bound = bind_new_key(first).exits(3).value();
    assert_eq!(bound["outcome"], "unverified");
    assert_eq!(bound["gaps"][0]["node"], minority.name);

    reconnect(minority, first).await;
    reconnect(minority, second).await;
    eventually("the minority has caught up", || check(minority).code == 0);
    // The minority now knows of the unbind, so this key is unroutable.
    explain(minority, "m.other").exits(1);
}
