//! Records the shop that `unrouted serve --demo` shows, on a lab broker, into `assets/shop`.
//!
//! ```sh
//! cargo build && cargo run --example record_demo -- target/debug/unrouted
//! ```
//!
//! The story: a deployment removes the binding of the payments, and messages are dropped. Somebody
//! on call catches the next ones, and the binding comes back. Meanwhile a full queue loses messages,
//! and a consumer rejects some.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use amqprs::BasicProperties;
use amqprs::channel::{
    BasicConsumeArguments, BasicGetArguments, BasicPublishArguments, BasicQosArguments,
    BasicRejectArguments,
};
use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::time::sleep;
use unrouted_broker::gate::{Author, Gate, ReplayOptions};
use unrouted_broker::journal::Journal;
use unrouted_broker::{Amqp, Api, Broker, Ctl, Login, NodeAccess, Tls};
use unrouted_core::plan::replay::ReplayRequest;
use unrouted_lab::{Client, Cluster, Node, Options, Server};

const NONE: &Value = &Value::Null;
/// Long enough for the watcher to check the broker, and to confirm a loss.
const PAUSE: Duration = Duration::from_secs(12);

struct Recorder<'a> {
    program: PathBuf,
    node: &'a Node,
    scratch: TempDir,
}

#[tokio::main]
async fn main() -> Result<()> {
    let program = std::env::args_os().nth(1);
    let mut options = Options::default();
    options.plugins = vec!["rabbitmq_shovel".into(), "rabbitmq_mqtt".into()];
    options.configuration = vec!["mqtt.listeners.tcp = none".into()];
    let cluster = Cluster::start(&Server::obtain(Some("4.2.5"))?, 1, &options).await?;
    let recorder = Recorder {
        program: program
            .context("give the path of the unrouted binary")?
            .into(),
        node: &cluster.nodes()[0],
        scratch: TempDir::new()?,
    };
    recorder.record().await
}

impl Recorder<'_> {
    async fn record(&self) -> Result<()> {
        let assets = Path::new(env!("CARGO_MANIFEST_DIR")).join("assets/shop");
        let history = self.scratch.path().join("history.sqlite");
        declare(self.node).await?;
        let mut watch = self.command("guest", "watch --listen 127.0.0.1:0 --interval 2s");
        let mut watcher = watch.arg("--history").arg(&history).spawn()?;
        let consumer = self.play_story().await;
        watcher.kill()?;
        watcher.wait()?;
        let _consumer = consumer?;

        let snapshot = self.scratch.path().join("snapshot.json");
        let mut save = self.command("guest", "snapshot --output");
        ensure!(save.arg(&snapshot).status()?.success(), "no snapshot");
        compress(&std::fs::read(snapshot)?, &assets.join("snapshot.json.gz"))?;

        // This gives one small file, with all that the write-ahead log held.
        let compact = self.scratch.path().join("compact.sqlite");
        let database = rusqlite::Connection::open(history)?;
        database.execute("VACUUM INTO ?", [compact.to_string_lossy()])?;
        compress(&std::fs::read(compact)?, &assets.join("history.sqlite.gz"))?;

        let visit = self.visit().await?.to_string();
        compress(visit.as_bytes(), &assets.join("visit.json.gz"))
    }

    /// Every user has their name as their password.
    fn command(&self, user: &str, line: &str) -> Command {
        let mut command = Command::new(&self.program);
        command
            .args(line.split(' ').take(1))
            .args(["--dist", &self.node.dist_address(), "--cookie-file"])
            .arg(self.node.cookie_file())
            .args(["--api", &self.api_url(user)])
            .args(line.split(' ').skip(1))
            .env("HOME", self.scratch.path())
            .stdout(Stdio::null());
        command
    }

    fn api_url(&self, user: &str) -> String {
        format!("http://{user}:{user}@127.0.0.1:{}", self.node.http_port)
    }

    fn run(&self, user: &str, line: &str) -> Result<()> {
        let mut command = self.command(user, line);
        command.args(["--vhost", "/", "--reason", "demo", "--actor", user]);
        ensure!(command.status()?.success(), "{line} failed");
        Ok(())
    }

    /// Returns the client that consumes, which must stay connected.
    async fn play_story(&self) -> Result<impl Sized> {
        let mut worker = Client::connect(self.node, "/").await?;
        let channel = worker.channel().await?;
        channel
            .basic_qos(BasicQosArguments::new(0, 50, false))
            .await?;
        let consume = BasicConsumeArguments::new("shipping", "shipping-worker");
        let deliveries = channel.basic_consume_rx(consume).await?;
        let mut client = Client::connect(self.node, "/").await?;
        sleep(PAUSE).await;

        publish(&mut client, "order.created", 6).await?;
        reject_all(&mut client, "billing").await?;
        publish(&mut client, "order.shipped", 8).await?;
        publish(&mut client, "basket.changed", 55).await?;
        let payments = "--source orders --destination billing --routing-key payment.#";
        self.run("deployer", &format!("unbind {payments}"))?;
        publish(&mut client, "payment.received", 120).await?;
        sleep(PAUSE).await;

        self.run("on-call", "catch --exchange orders --apply")?;
        publish(&mut client, "payment.received", 42).await?;
        publish(&mut client, "refund.requested", 3).await?;
        sleep(PAUSE).await;

        self.run("on-call", &format!("bind {payments}"))?;
        sleep(PAUSE).await;
        Ok((worker, deliveries))
    }

    /// What the console asks a live broker for, besides its checks.
    async fn visit(&self) -> Result<Value> {
        let login = || Login::Password("guest".into(), String::from("guest").into());
        let api = Api::new(&self.api_url("guest"), Tls::default(), |_, _| login())?;
        let amqp = Amqp::new(&self.node.amqp_uri(), Tls::default(), |_, _| login())?;
        let ctl = self.node.ctl_path().to_string_lossy().into_owned();
        let node = NodeAccess::Ctl(Ctl::parse(&ctl)?);
        let broker = Broker::new(Some(node), Some(api), Some(amqp), Duration::from_secs(30));
        let vhost = "/".into();
        let shipping = "shipping".into();
        let consumers = broker.consumers_of(&login(), &vhost, &shipping).await?;
        let time = jiff::Timestamp::now().as_second();

        let journal = Journal::open(&self.scratch.path().join("journal.sqlite"))?;
        let author = Author {
            actor: "on-call".into(),
            reason: Some("demo".into()),
        };
        let mut gate = Gate::new(broker, Vec::new(), None, journal, author);
        let mut replays = Vec::new();
        for queue in ["unrouted.catch.orders", "dead-letters"] {
            let mut look_and_replay = Vec::new();
            for apply in [false, true] {
                let options = replay_options(queue, apply);
                let never = std::future::pending();
                look_and_replay.push(gate.replay(&vhost, &options, None, never, &|_| {}).await?);
            }
            replays.push(look_and_replay);
        }
        Ok(json!({"time": time, "consumers": [[shipping, consumers]], "replays": replays}))
    }
}

fn replay_options(queue: &str, apply: bool) -> ReplayOptions {
    ReplayOptions {
        request: ReplayRequest {
            source: queue.into(),
            max_replays: ReplayOptions::DEFAULT_MAX_REPLAYS.get(),
            keeps_examples: !apply,
            ..ReplayRequest::default()
        },
        apply,
        count: None,
        rate: None,
        window: ReplayOptions::DEFAULT_WINDOW,
    }
}

async fn declare(node: &Node) -> Result<()> {
    let put = async |path: &str, body: Value| node.api("PUT", path, Some(body)).await;
    node.add_vhost("warehouse").await?;
    let everything = json!({"configure": ".*", "write": ".*", "read": ".*"});
    let nothing = json!({"configure": "^$", "write": "^$", "read": "^$"});
    for (user, tags, permissions) in [
        ("deployer", "administrator", &everything),
        ("on-call", "administrator", &everything),
        ("reporting", "", &nothing),
    ] {
        let account = json!({"password": user, "tags": tags});
        put(&format!("users/{user}"), account).await?;
        put(&format!("permissions/%2F/{user}"), permissions.clone()).await?;
    }

    let mut client = Client::connect(node, "/").await?;
    client.exchange("orders", "topic", NONE).await?;
    client.exchange("failed", "fanout", NONE).await?;
    client.exchange("devices", "topic", NONE).await?;
    client
        .bind_exchange("amq.topic", "devices", "till.#", NONE)
        .await?;
    let to_failed = json!({"x-queue-type": "quorum", "x-dead-letter-exchange": "failed"});
    client.queue("billing", &to_failed).await?;
    for queue in [
        "shipping",
        "baskets",
        "to-warehouse",
        "dead-letters",
        "tills",
    ] {
        client.queue(queue, NONE).await?;
    }
    for (exchange, queue, key) in [
        ("orders", "billing", "order.created"),
        ("orders", "billing", "payment.#"),
        ("orders", "shipping", "order.shipped"),
        ("orders", "to-warehouse", "order.created"),
        ("orders", "baskets", "basket.*"),
        ("failed", "dead-letters", ""),
        ("devices", "tills", "till.*.status"),
    ] {
        client.bind(exchange, queue, key, NONE).await?;
    }
    let short = json!({"pattern": "^baskets$", "definition": {"max-length": 20}});
    put("policies/%2F/short-baskets", short).await?;
    let shovel = json!({"value": {
        "src-uri": "amqp:///%2F", "src-queue": "to-warehouse",
        "dest-uri": "amqp:///warehouse", "dest-queue": "picking",
    }});
    put("parameters/shovel/%2F/to-warehouse", shovel).await?;
    Ok(())
}

async fn publish(client: &mut Client, key: &str, messages: usize) -> Result<()> {
    for order in 1001..1001 + messages {
        let properties = BasicProperties::default()
            .with_persistence(true)
            .with_content_type("application/json")
            .with_message_id(&format!("{key}-{order}"))
            .finish();
        let body = json!({"order": order, "event": key}).to_string();
        let address = BasicPublishArguments::new("orders", key);
        client
            .publish_message(address, properties, body.as_bytes())
            .await?;
    }
    Ok(())
}

async fn reject_all(client: &mut Client, queue: &str) -> Result<()> {
    let channel = client.channel().await?;
    while let Some((got, ..)) = channel.basic_get(BasicGetArguments::new(queue)).await? {
        let reject = BasicRejectArguments::new(got.delivery_tag(), false);
        channel.basic_reject(reject).await?;
    }
    Ok(())
}

fn compress(bytes: &[u8], path: &Path) -> Result<()> {
    let mut encoder = GzEncoder::new(File::create(path)?, Compression::best());
    encoder.write_all(bytes)?;
    encoder.finish()?;
    Ok(())
}
