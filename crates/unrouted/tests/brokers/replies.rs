//! Direct reply-to is healthy traffic, and a key that names no queue is not.

use amqprs::BasicProperties;
use amqprs::channel::{BasicConsumeArguments, BasicPublishArguments, ConsumerMessage};
use serde_json::Value;
use tokio::sync::mpsc::UnboundedReceiver;
use unrouted_lab::{Client, Node, Options, Store};

use crate::support::{Service, text, unrouted, until};
use crate::{api, dist, on_versions, start_with};

const REPLY_TO: &str = "amq.rabbitmq.reply-to";
const CHECKS: &str = "unrouted_checks_total";
const DROPS: &str = "unrouted_unroutable_messages_total";

on_versions!(direct_replies_are_not_lost_messages:
    on_3_10_8 = "3.10.8" Mnesia,
    on_3_13_7 = "3.13.7" Mnesia,
    on_4_1_3 = "4.1.3" Khepri,
    on_4_2_5 = "4.2.5" Khepri);
async fn direct_replies_are_not_lost_messages(version: &str, store: Store) {
    let mut options = Options::default();
    options.store = Some(store);
    options.configuration = vec!["collect_statistics_interval = 500".into()];
    let cluster = start_with(version, 1, &options).await;
    let node = &cluster.nodes()[0];
    let plugin = vec![
        "--prometheus".into(),
        format!("http://127.0.0.1:{}", node.prometheus_port),
    ];
    let sources = [
        [api(node), dist(node)].concat(),
        [api(node), plugin].concat(),
        api(node),
    ];
    let start = |command, source| {
        Service::start(
            unrouted(command)
                .args(["--listen", "127.0.0.1:0", "--interval", "2s"])
                .args(source),
        )
    };
    let watchers = sources.each_ref().map(|source| start("watch", source));
    let consoles = [&sources[0], &sources[2]].map(|source| start("serve", source));
    for watcher in &watchers {
        until("it has read twice", async || {
            watcher.metric(&[CHECKS]).await >= 2.0
        })
        .await;
    }
    let cookies = [sign_in(&consoles[0]).await, sign_in(&consoles[1]).await];

    let mut service = Rpc::start(node, "/").await;
    let mut requester = Requester::start(node, "/").await;
    let is_counted_as_dropped = version != "4.2.5";
    let enough_checks = watchers[0].metric(&[CHECKS]).await + 5.0;
    let mut has_seen_replies = [!is_counted_as_dropped; 2];
    for round in 0.. {
        requester.call(&mut service, Reply::OnOwnConnection).await;
        for (number, (console, cookie)) in consoles.iter().zip(&cookies).enumerate() {
            let overview = page(console, cookie, "/").await;
            assert!(
                !overview.contains("Losing messages")
                    && !overview.contains("Messages reach no queue"),
                "{number}: {overview}"
            );
            assert!(
                !page(console, cookie, "/exchanges")
                    .await
                    .contains("none routed on")
            );
            has_seen_replies[number] |= overview.contains("may be direct replies");
        }
        if has_seen_replies == [true; 2] && watchers[0].metric(&[CHECKS]).await >= enough_checks {
            break;
        }
        assert!(
            round < 400,
            "the consoles saw no replies: {has_seen_replies:?}"
        );
        tokio::time::sleep(std::time::Duration::from_millis(300)).await;
    }
    for watcher in &watchers {
        if is_counted_as_dropped {
            until("replies are counted apart", async || {
                watcher.metric(&[DROPS, "possible_replies"]).await > 0.0
            })
            .await;
        }
        let (_, metrics) = watcher.get("/metrics").await;
        let mut losses = metrics
            .lines()
            .filter(|line| line.starts_with(DROPS) && !line.contains("possible_replies"));
        assert!(losses.all(|line| line.ends_with(" 0")), "{metrics}");
        assert_eq!(
            watcher
                .metric(&["unrouted_findings", "losing-messages", "warning"])
                .await,
            0.0
        );
    }
    for source in &sources[..2] {
        assert_eq!(warnings(source, "/"), Vec::<String>::new(), "{source:?}");
    }
    let address = requester.call(&mut service, Reply::OnOwnConnection).await;
    let explained = unrouted("explain --vhost / --exchange= --routing-key")
        .args([&address])
        .args(dist(node))
        .json();
    assert_eq!(
        explained.exits(3).says(&["It needs no queue"]).value()["outcome"],
        "unknown"
    );

    // A responder that consumes shows that replies are possible, also when its requesters have gone.
    node.add_vhost("gone").await.unwrap();
    let mut lasting = Rpc::start(node, "gone").await;
    let mut brief = Requester::start(node, "gone").await;
    brief.call(&mut lasting, Reply::OnConsumingConnection).await;
    brief
        .client
        .channel()
        .await
        .unwrap()
        .clone()
        .close()
        .await
        .unwrap();
    assert_eq!(warnings(&dist(node), "gone"), Vec::<String>::new());

    node.add_vhost("typo").await.unwrap();
    let mut publisher = Client::connect(node, "typo").await.unwrap();
    publisher
        .publish("", "no-such-queue", &Value::Null, b"")
        .await
        .unwrap();
    assert_eq!(warnings(&dist(node), "typo"), ["no-matching-binding"]);
    until("the console says so", async || {
        page(&consoles[0], &cookies[0], "/")
            .await
            .contains("Losing messages")
    })
    .await;
}

fn warnings(source: &[String], vhost: &str) -> Vec<String> {
    let findings = unrouted("check --vhost")
        .args([vhost])
        .args(source)
        .json()
        .findings("losing-messages");
    let serious = findings
        .iter()
        .filter(|finding| finding["severity"] != "info");
    serious
        .map(|finding| text(&finding["cause"]).to_owned())
        .collect()
}

async fn sign_in(console: &Service) -> String {
    let request = crate::support::http()
        .build()
        .unwrap()
        .post(format!("{}/sign-in", console.url));
    let answer = request
        .body("username=guest&password=guest")
        .send()
        .await
        .unwrap();
    let cookie = answer.headers()["set-cookie"]
        .to_str()
        .unwrap()
        .split(';')
        .next()
        .unwrap();
    let overview = || {
        crate::support::http()
            .build()
            .unwrap()
            .get(&console.url)
            .header("cookie", cookie)
            .send()
    };
    until("the first check has ended", async || {
        overview().await.unwrap().status() == 200
    })
    .await;
    cookie.into()
}

async fn page(console: &Service, cookie: &str, path: &str) -> String {
    let request = crate::support::http()
        .build()
        .unwrap()
        .get(format!("{}{path}", console.url));
    request
        .header("cookie", cookie)
        .send()
        .await
        .unwrap()
        .error_for_status()
        .unwrap()
        .text()
        .await
        .unwrap()
}

async fn consume(client: &mut Client, queue: &str) -> UnboundedReceiver<ConsumerMessage> {
    let arguments = BasicConsumeArguments::new(queue, "")
        .manual_ack(false)
        .finish();
    client
        .channel()
        .await
        .unwrap()
        .basic_consume_rx(arguments)
        .await
        .unwrap()
        .1
}

async fn next(messages: &mut UnboundedReceiver<ConsumerMessage>) -> ConsumerMessage {
    tokio::time::timeout(std::time::Duration::from_secs(120), messages.recv())
        .await
        .unwrap()
        .unwrap()
}

enum Reply {
    OnConsumingConnection,
    OnOwnConnection,
}

/// Takes its requests through `amq.direct`, so that the default exchange carries nothing but replies.
struct Rpc {
    consumer: Client,
    publisher: Client,
    requests: UnboundedReceiver<ConsumerMessage>,
}

impl Rpc {
    async fn start(node: &Node, vhost: &str) -> Self {
        let mut consumer = Client::connect(node, vhost).await.unwrap();
        consumer.queue("rpc", &Value::Null).await.unwrap();
        consumer
            .bind("amq.direct", "rpc", "rpc", &Value::Null)
            .await
            .unwrap();
        let requests = consume(&mut consumer, "rpc").await;
        Self {
            consumer,
            publisher: Client::connect(node, vhost).await.unwrap(),
            requests,
        }
    }
}

struct Requester {
    client: Client,
    replies: UnboundedReceiver<ConsumerMessage>,
}

impl Requester {
    async fn start(node: &Node, vhost: &str) -> Self {
        let mut client = Client::connect(node, vhost).await.unwrap();
        let replies = consume(&mut client, REPLY_TO).await;
        Self { client, replies }
    }

    /// Requires the reply to arrive, and returns its address.
    async fn call(&mut self, service: &mut Rpc, reply: Reply) -> String {
        let properties = BasicProperties::default().with_reply_to(REPLY_TO).finish();
        let request = BasicPublishArguments::new("amq.direct", "rpc");
        self.client
            .channel()
            .await
            .unwrap()
            .basic_publish(properties, Vec::new(), request)
            .await
            .unwrap();
        let address = next(&mut service.requests)
            .await
            .basic_properties
            .unwrap()
            .reply_to()
            .unwrap()
            .clone();
        let responder = match reply {
            Reply::OnConsumingConnection => &mut service.consumer,
            Reply::OnOwnConnection => &mut service.publisher,
        };
        let answer = BasicPublishArguments::new("", &address);
        responder
            .channel()
            .await
            .unwrap()
            .basic_publish(BasicProperties::default(), b"42".into(), answer)
            .await
            .unwrap();
        assert_eq!(next(&mut self.replies).await.content.unwrap(), b"42");
        address
    }
}
