//! The watcher tells who changed what, and when it may have missed something.

mod bounds;
mod cluster;
mod objects;

use serde_json::Value;
use unrouted_lab::{Node, Options};

use crate::harness::admin::eval;
use crate::harness::{Flags, RabbitVersion, TestBroker, amqp, api};
use crate::support::{Scratch, Service, text, unrouted, until};

/// A watcher with its own history and journal.
struct Watcher {
    service: Service,
    files: Scratch,
}

impl Watcher {
    fn start(source: Flags) -> Self {
        let files = Scratch::new();
        let command = unrouted("watch --listen 127.0.0.1:0")
            .args(["--history", &files.path("history")])
            .args(["--journal", &files.path("journal")])
            .args(source);
        Self {
            service: Service::start(command),
            files,
        }
    }

    /// Waits until so many spans with missed events have ended. Each node begins with one.
    async fn wait_until_followed(&self, spans: usize) {
        let has_ended = async || self.service.events("changes-followed").len() >= spans;
        until("the nodes are followed", has_ended).await;
    }

    fn sentences(&self) -> Vec<String> {
        let changes = self.service.events("object-changed");
        changes
            .iter()
            .map(|it| text(&it["message"]).into())
            .collect()
    }

    /// Waits for a change whose message ends with these words.
    async fn wait_for(&self, words: &str) -> Value {
        let find = || {
            let mut changes = self.service.events("object-changed").into_iter();
            changes.find(|change| text(&change["message"]).ends_with(words))
        };
        until(words, async || find().is_some()).await;
        find().unwrap()
    }

    fn history(&self) -> String {
        let history = unrouted("history").args(["--history", &self.files.path("history")]);
        history.run().stdout
    }
}

async fn broker_with_event_exchange(version: RabbitVersion, size: usize) -> TestBroker {
    let mut options = Options::default();
    options.plugins = vec!["rabbitmq_event_exchange".into()];
    if size == 1 {
        options.plugins.push("rabbitmq_shovel".into());
        options.plugins.push("rabbitmq_federation".into());
    }
    TestBroker::private_cluster_with(version, size, options).await
}

fn event_exchange(node: &Node) -> Flags {
    [api(node), amqp(node)].concat()
}

/// How many watchers have a handler in the node's event manager.
async fn handlers(node: &Node) -> usize {
    let count = "length([H || {rabbit_event_consumer, _} = H \
                 <- gen_event:which_handlers(rabbit_event)]).";
    eval(node, count).await.trim().parse().unwrap()
}
