//! Asks histories that the tests write themselves. Times are milliseconds after [`START_MS`].

mod moments;
mod removals;

use serde_json::{Value, json};
use tempfile::TempDir;
use unrouted_broker::history::History;
use unrouted_core::changes::{Action, Change, Followed, News, Object};
use unrouted_core::explain::{Details, Explanation, Question};
use unrouted_core::import::{Chosen, Importer};
use unrouted_core::{Binding, Destination, Message, Snapshot, Table};

use super::{KnownChanges, Past};
use crate::clock::Period;

/// 2027-01-01T00:00:00Z.
const START_MS: i64 = 1_798_761_600_000;
/// How long each check reads the broker.
const READ_MS: i64 = 200;

/// Topic exchange "orders", and queues with their bindings from it.
fn shop(bindings: &[(&str, &str)]) -> Snapshot {
    import(definitions(bindings))
}

fn definitions(bindings: &[(&str, &str)]) -> Value {
    let mut names: Vec<&str> = bindings.iter().map(|(_, queue)| *queue).collect();
    names.push("billing");
    names.sort_unstable();
    names.dedup();
    let queue = |name| json!({"vhost": "/", "name": name, "durable": true, "arguments": {}});
    let binding = |(key, queue): &(&str, &str)| {
        json!({
            "vhost": "/", "source": "orders", "routing_key": key, "arguments": {},
            "destination": queue, "destination_type": "queue",
        })
    };
    json!({
        "vhosts": [{"name": "/"}],
        "exchanges": [
            {"vhost": "/", "name": "orders", "type": "topic", "durable": true, "arguments": {}},
        ],
        "queues": Vec::from_iter(names.into_iter().map(queue)),
        "bindings": Vec::from_iter(bindings.iter().map(binding)),
        "policies": [],
        "parameters": [],
    })
}

fn import(definitions: Value) -> Snapshot {
    let mut importer = Importer::default();
    let bytes = definitions.to_string().into_bytes();
    importer.add("export", bytes, Chosen::ByName).unwrap();
    importer.finish(None).unwrap()
}

fn change(time: i64, action: Action, object: Object) -> Change {
    let mut change = Change::new(START_MS + time, "/".into(), action, object);
    change.user = Some("deployer".into());
    change
}

fn binding(source: &str, key: &str, queue: &str) -> Object {
    Object::Binding {
        source: source.into(),
        binding: Binding::new(key, Destination::queue(queue), Table::default()),
    }
}

fn exchange(name: &str) -> Object {
    let name = name.into();
    Object::Exchange {
        name,
        definition: None,
    }
}

fn bind(time: i64, key: &str, queue: &str) -> Change {
    change(time, Action::Declared, binding("orders", key, queue))
}

fn unbind(time: i64, key: &str, queue: &str) -> Change {
    change(time, Action::Deleted, binding("orders", key, queue))
}

fn delete_queue(time: i64, name: &str) -> Change {
    let name = name.into();
    change(
        time,
        Action::Deleted,
        Object::Queue {
            name,
            definition: None,
        },
    )
}

struct Recording {
    folder: TempDir,
    history: History,
}

impl Recording {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let history = History::open(&folder.path().join("history")).unwrap();
        Self { folder, history }
    }

    /// A check that begins at `time`.
    fn check(self, time: i64, snapshot: &Snapshot) -> Self {
        let from_ms = START_MS + time;
        let remarks = json!({"interval": 30});
        let state = self
            .history
            .add_state(from_ms / 1000, snapshot, &remarks)
            .unwrap();
        self.history
            .add_check(state, from_ms, from_ms + READ_MS)
            .unwrap();
        self
    }

    fn follow(self, from: i64, until: i64, changes: impl Into<Vec<Change>>) -> Self {
        let mut news = News::default();
        news.changes = changes.into();
        news.followed
            .push(Followed::new(START_MS + from, START_MS + until));
        self.history.record_news(&news).unwrap();
        self
    }

    fn past(&self) -> Past {
        Past::open(&self.folder.path().join("history")).unwrap()
    }

    fn at(&self, time: i64) -> Explanation {
        self.during(Period::instant(START_MS + time), "orders", "payment.made")
    }

    fn during(&self, period: Period, exchange: &str, key: &str) -> Explanation {
        let headers = Table::default();
        let question = question(exchange, key, &headers, None);
        let answer = self
            .past()
            .explain_at(period, &question, &Details::default());
        answer.unwrap().explanation
    }
}

fn question<'q>(
    exchange: &'q str,
    key: &'q str,
    headers: &'q Table,
    queue: Option<&'q str>,
) -> Question<'q> {
    Question {
        vhost: b"/",
        message: Message {
            exchange: exchange.as_bytes(),
            routing_key: key.as_bytes(),
            headers,
        },
        intended: queue.map(str::as_bytes),
    }
}
