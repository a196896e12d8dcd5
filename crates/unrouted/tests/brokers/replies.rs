//! Direct reply-to is healthy traffic, but a key that names no queue is not.
//!
//! Before 4.2, RabbitMQ counts each direct reply as a message that the default exchange dropped.
//!
//! A watcher is a running `unrouted watch`.

use std::time::{Duration, Instant};

use amqprs::BasicProperties;
use amqprs::channel::ConsumerMessage;
use tokio::sync::mpsc::UnboundedReceiver;
use unrouted_lab::{Node, Options};

use crate::console::client::ConsoleClient;
use crate::harness::{
    Flags, RabbitVersion, TestBroker, TestClient, api, dist, on_versions, prometheus_plugin,
};
use crate::support::{Service, text, unrouted, until};

const REPLY_TO: &str = "amq.rabbitmq.reply-to";
const UNROUTABLE_METRIC: &str = "unrouted_unroutable_messages_total";
const GIVE_UP_AFTER: Duration = Duration::from_secs(120);

/// The server side of a remote procedure call. Requests arrive through `amq.direct`, so that the
/// default exchange carries nothing but replies.
struct Responder {
    consumer: TestClient,
    requests: UnboundedReceiver<ConsumerMessage>,
    /// Without this second connection, replies go out on the one that consumes.
    publisher: Option<TestClient>,
}

impl Responder {
    async fn on_one_connection(node: &Node, vhost: &str) -> Self {
        let mut consumer = TestClient::connect(node, vhost).await;
        consumer.bound_queue("amq.direct", "rpc", "rpc").await;
        Self {
            requests: consumer.consume("rpc").await,
            consumer,
            publisher: None,
        }
    }

    async fn on_two_connections(node: &Node, vhost: &str) -> Self {
        let mut responder = Self::on_one_connection(node, vhost).await;
        responder.publisher = Some(TestClient::connect(node, vhost).await);
        responder
    }

    /// Answers the next request, and returns the routing key of the reply.
    async fn answer(&mut self) -> String {
        let request = next_message(&mut self.requests).await;
        let properties = request.basic_properties.unwrap();
        let reply_key = properties.reply_to().unwrap();
        let client = self.publisher.as_mut().unwrap_or(&mut self.consumer);
        client.send("", reply_key, Default::default(), b"42").await;
        reply_key.clone()
    }
}

struct Requester {
    client: TestClient,
    replies: UnboundedReceiver<ConsumerMessage>,
}

impl Requester {
    async fn connect(node: &Node, vhost: &str) -> Self {
        let mut client = TestClient::connect(node, vhost).await;
        let replies = client.consume(REPLY_TO).await;
        Self { client, replies }
    }

    /// Makes one call, asserts that the reply arrives, and returns the routing key of the reply.
    async fn call(&mut self, responder: &mut Responder) -> String {
        let properties = BasicProperties::default().with_reply_to(REPLY_TO).finish();
        self.client.send("amq.direct", "rpc", properties, b"").await;
        let reply_key = responder.answer().await;
        let reply = next_message(&mut self.replies).await;
        assert_eq!(reply.content.unwrap(), b"42");
        reply_key
    }
}

async fn next_message(messages: &mut UnboundedReceiver<ConsumerMessage>) -> ConsumerMessage {
    let next = tokio::time::timeout(GIVE_UP_AFTER, messages.recv()).await;
    next.unwrap().unwrap()
}

/// A running console, and a visitor who is signed in.
struct OpenConsole {
    _server: Service,
    visitor: ConsoleClient,
}

impl OpenConsole {
    async fn start(source: &Flags) -> Self {
        let server = start_service("serve", source);
        Self {
            visitor: ConsoleClient::sign_in(&server, "guest").await,
            _server: server,
        }
    }

    async fn page(&self, path: &str) -> String {
        let page = self.visitor.get(path).await;
        assert_eq!(page.status, 200, "{path}");
        page.text
    }

    /// Asserts that no page shows a loss, and returns whether the overview mentions replies.
    async fn shows_replies_and_no_loss(&self) -> bool {
        let overview = self.page("/").await;
        assert!(!overview.contains("Losing messages"), "{overview}");
        assert!(!overview.contains("Messages reach no queue"), "{overview}");
        let exchanges = self.page("/exchanges").await;
        assert!(!exchanges.contains("routes no messages"), "{exchanges}");
        overview.contains("may be direct replies")
    }
}

fn start_service(command: &str, source: &Flags) -> Service {
    let line = format!("{command} --listen 127.0.0.1:0 --interval 2s");
    Service::start(unrouted(&line).args(source))
}

/// The causes of the warnings about lost messages in a vhost.
fn loss_warnings(source: &Flags, vhost: &str) -> Vec<String> {
    let ran = unrouted("check --vhost").args([vhost]).args(source).json();
    ran.findings("losing-messages")
        .iter()
        .filter(|finding| finding["severity"] != "info")
        .map(|finding| text(&finding["cause"]).to_owned())
        .collect()
}

// The test reads the node's counters, so it needs a private broker.
on_versions!(direct_replies_are_not_lost_messages: on_3_10_8, on_3_13_7, on_4_1_3, on_4_2_5);
async fn direct_replies_are_not_lost_messages(version: RabbitVersion) {
    let mut options = Options::default();
    options.configuration = vec!["collect_statistics_interval = 500".into()];
    let broker = TestBroker::private_with(version, options).await;
    let node = broker.node();
    let replies_count_as_drops = !version.is_at_least(4, 2);

    let with_node_access = [api(node), dist(node)].concat();
    let with_plugin = [api(node), prometheus_plugin(node)].concat();
    let watchers = [
        start_service("watch", &with_node_access),
        start_service("watch", &with_plugin),
        start_service("watch", &api(node)),
    ];
    let console_with_node_access = OpenConsole::start(&with_node_access).await;
    let console_with_api = OpenConsole::start(&api(node)).await;
    for watcher in &watchers {
        watcher.wait_for_checks(2).await;
    }

    // Make calls for five checks, and until both consoles have mentioned the replies.
    let mut responder = Responder::on_two_connections(node, "/").await;
    let mut requester = Requester::connect(node, "/").await;
    let enough_checks = watchers[0].checks().await + 5;
    let mut is_mentioned_with_node_access = false;
    let mut is_mentioned_with_api = false;
    let started = Instant::now();
    let reply_key = loop {
        let reply_key = requester.call(&mut responder).await;
        is_mentioned_with_node_access |= console_with_node_access.shows_replies_and_no_loss().await;
        is_mentioned_with_api |= console_with_api.shows_replies_and_no_loss().await;
        let has_seen_enough =
            !replies_count_as_drops || (is_mentioned_with_node_access && is_mentioned_with_api);
        if has_seen_enough && watchers[0].checks().await >= enough_checks {
            break reply_key;
        }
        assert!(
            started.elapsed() < GIVE_UP_AFTER,
            "a console saw no replies"
        );
        tokio::time::sleep(Duration::from_millis(300)).await;
    };

    for watcher in &watchers {
        if replies_count_as_drops {
            until("replies have their own counter", async || {
                watcher
                    .metric(&[UNROUTABLE_METRIC, "possible_replies"])
                    .await
                    > 0.0
            })
            .await;
        }
        assert_counts_no_loss(watcher).await;
    }
    for source in [&with_node_access, &with_plugin] {
        assert_eq!(loss_warnings(source, "/"), [""; 0], "{source:?}");
    }
    explain_recognises_the_key_of_a_reply(node, &reply_key);
    replies_are_no_loss_after_their_requester_has_gone(node).await;

    // The control: a key that names no queue is a real loss, and must be reported.
    let mut misspelling_client = TestClient::in_new_vhost(node, "typo").await;
    misspelling_client.publish("", "no-such-queue").await;
    assert_eq!(loss_warnings(&dist(node), "typo"), ["no-matching-binding"]);
    until("the console shows the real loss", async || {
        let overview = console_with_node_access.page("/").await;
        overview.contains("Losing messages")
    })
    .await;
}

async fn assert_counts_no_loss(watcher: &Service) {
    for line in watcher.metrics().await.lines() {
        if line.starts_with(UNROUTABLE_METRIC) && !line.contains("possible_replies") {
            assert!(line.ends_with(" 0"), "{line}");
        }
    }
    let warnings = ["unrouted_findings", "losing-messages", "warning"];
    assert_eq!(watcher.metric(&warnings).await, 0.0);
}

fn explain_recognises_the_key_of_a_reply(node: &Node, reply_key: &str) {
    let explain = unrouted("explain --vhost / --exchange= --routing-key").args([reply_key]);
    let ran = explain.args(dist(node)).json().exits(3);
    assert_eq!(
        ran.says(&["only if it is still connected"]).value()["outcome"],
        "unknown"
    );
}

/// A connection that both consumes and drops may be replying, even if no requester is left.
async fn replies_are_no_loss_after_their_requester_has_gone(node: &Node) {
    node.add_vhost("gone").await.unwrap();
    let mut responder = Responder::on_one_connection(node, "gone").await;
    let mut requester = Requester::connect(node, "gone").await;
    requester.call(&mut responder).await;
    requester.client.close_channel().await;
    assert_eq!(loss_warnings(&dist(node), "gone"), [""; 0]);
}
