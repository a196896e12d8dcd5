//! A removal names the auto-delete exchanges that go with it, and the journal can bring them back.
//!
//! The journal is the file that records each write and each refusal. The gate is the library's only
//! way to write to a broker.

use std::collections::BTreeSet;
use std::time::Duration;

use amqprs::channel::ExchangeDeclareArguments;
use serde_json::{Value, json};
use unrouted_broker::gate::{Author, Gate};
use unrouted_broker::journal::Journal;
use unrouted_broker::{Api, Broker, Login, Tls};
use unrouted_core::plan::{Change, Plan};
use unrouted_core::{Binding, Destination, Name, Table};
use unrouted_lab::{Client, Node};

use crate::harness::{RabbitVersion, TestBroker, TestJournal, admin, api, dist, on_versions};
use crate::support::{items, set, text, texts};

/// Declares the auto-delete exchanges `outer` → `middle` → `inner`, which lead to the queue `q`.
///
/// Two more exchanges lead into `middle`, and must survive it: `busy` has another binding, and
/// `lasting` is not auto-delete. The queue must exist already.
pub(crate) async fn declare_chain(client: &mut Client) {
    let none = &Value::Null;
    for name in ["outer", "middle", "inner", "busy"] {
        let mut declare = ExchangeDeclareArguments::new(name, "topic");
        declare.durable(true).auto_delete(true);
        let channel = client.channel().await.unwrap();
        channel.exchange_declare(declare).await.unwrap();
    }
    client.exchange("lasting", "topic", none).await.unwrap();
    for (source, destination) in [
        ("outer", "middle"),
        ("busy", "middle"),
        ("lasting", "middle"),
        ("middle", "inner"),
    ] {
        let bind = client.bind_exchange(source, destination, "a.#", none);
        bind.await.unwrap();
    }
    client.bind("inner", "q", "a.#", none).await.unwrap();
    client.bind("busy", "q", "b", none).await.unwrap();
}

async fn exchanges_and_bindings(node: &Node) -> BTreeSet<String> {
    let definitions = admin::get(node, "definitions").await;
    let mut objects = set(items(&definitions["exchanges"]));
    objects.extend(set(items(&definitions["bindings"])));
    objects
}

/// Declares what a journal entry says was removed, using nothing but the entry.
async fn undo(node: &Node, entry: &Value) {
    // The entry stores exchanges as `[name, settings]`, and bindings as `[source, bindings]`. Each
    // binding starts with its key, the kind of its destination, and that destination's name.
    let removed = &entry["details"]["removes"];
    for pair in items(&removed["exchanges"]) {
        let name = text(&pair[0]);
        let saved = &pair[1];
        let settings = json!({
            "type": saved["type"],
            "durable": saved["durable"],
            "auto_delete": saved["auto_delete"],
        });
        admin::put(node, &format!("exchanges/%2F/{name}"), settings).await;
    }
    for pair in items(&removed["bindings"]) {
        let source = text(&pair[0]);
        for binding in items(&pair[1]) {
            let key = &binding[0];
            let kind = if binding[1] == "queue" { "q" } else { "e" };
            let destination = text(&binding[2]);
            let path = format!("bindings/%2F/e/{source}/{kind}/{destination}");
            admin::post(node, &path, json!({"routing_key": key})).await;
        }
    }
}

on_versions!(auto_delete_exchanges_are_named_and_can_be_brought_back:
    on_3_8_19, on_3_10_8, on_3_13_7, on_4_1_3, on_4_2_5);
async fn auto_delete_exchanges_are_named_and_can_be_brought_back(version: RabbitVersion) {
    const UNBIND: &str = "unbind --source inner --destination q --routing-key";
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    client.queue("q").await;
    declare_chain(&mut client.inner).await;
    let before = exchanges_and_bindings(node).await;
    let journal = TestJournal::new();
    let unbind_last = format!("{UNBIND} a.#");

    for access in [api(node), dist(node)] {
        let remove = |line: &str| {
            let command = journal.command(line).args(["--reason", "r"]);
            command.args(&access).json().exits(0)
        };
        for (line, also_deleted) in [
            (unbind_last.as_str(), vec!["inner", "middle", "outer"]),
            (
                "delete-exchange --name inner --even-if-used",
                vec!["middle", "outer"],
            ),
        ] {
            let plan = remove(&format!("{line} --dry-run")).value();
            assert_eq!(texts(&plan["also_deleted"]), also_deleted);

            let ran = remove(line).says(&["exchange \"outer\" is auto-delete"]);
            assert_eq!(ran.value()["outcome"], "applied");
            assert_eq!(texts(&ran.value()["also_deleted"]), also_deleted);
            assert_only_the_chain_is_gone(node).await;

            let entry = journal.last_entry("");
            let summary = text(&entry["summary"]);
            assert!(summary.contains("\"middle\" and \"outer\""), "{entry}");
            undo(node, &entry).await;
            assert_eq!(exchanges_and_bindings(node).await, before);
        }

        // Nothing else goes if the exchange keeps another binding.
        client.bind("inner", "q", "spare").await;
        let ran = remove(&format!("{UNBIND} spare"));
        assert!(ran.value()["also_deleted"].is_null(), "{ran:?}");
        assert!(!ran.stderr.contains("auto-delete"), "{ran:?}");
        assert_eq!(exchanges_and_bindings(node).await, before);
    }
}

async fn assert_only_the_chain_is_gone(node: &Node) {
    let exists = async |name: &str| admin::exists(node, &format!("exchanges/%2F/{name}")).await;
    for name in ["outer", "middle", "inner"] {
        assert!(!exists(name).await, "{name} is still there");
    }
    for name in ["busy", "lasting"] {
        assert!(exists(name).await, "{name} is gone");
    }
}

fn gate_through_api(node: &Node, journal: &TestJournal) -> Gate {
    let login = |user: Option<String>, password: Option<_>| {
        Login::Password(user.unwrap(), password.unwrap())
    };
    let api = Api::new(&node.api_url(), Tls::default(), login).unwrap();
    let broker = Broker::new(None, Some(api), None, Duration::from_secs(60));
    let author = Author {
        actor: "oncall".into(),
        reason: Some("r".into()),
    };
    let journal = Journal::open(journal.path().as_ref()).unwrap();
    Gate::new(broker, Vec::new(), None, journal, author)
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(work))
}

// The test calls the library, because only the gate's callback can act between the plan and the
// write.
on_versions!(a_removal_reports_what_happened_if_a_client_interferes:
    on_3_8_19, on_3_10_8, on_3_13_7, on_4_1_3, on_4_2_5);
async fn a_removal_reports_what_happened_if_a_client_interferes(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    client.queue("q").await;
    declare_chain(&mut client.inner).await;
    let journal = TestJournal::new();
    let mut gate = gate_through_api(node, &journal);
    let vhost = Name::from("/");
    let unbind = Change::Unbind {
        source: "inner".into(),
        binding: Binding::new("a.#", Destination::queue("q"), Table::default()),
    };

    // The plan expects three exchanges to go, but a new binding keeps them.
    let add_a_binding = |plan: &Plan| {
        assert_eq!(plan.also_deleted.len(), 3);
        block_on(client.bind("inner", "q", "spare"));
    };
    let change = gate.change(&vhost, unbind.clone(), add_a_binding, &|_| {});
    let changed = change.await.unwrap();
    assert_eq!(changed.outcome, "applied");
    assert!(changed.also_deleted.is_empty());
    let summary = changed.summary;
    assert!(!summary.contains("auto-delete"), "{summary}");

    // The plan expects no exchange to go, but the binding becomes the last one.
    client.bind("inner", "q", "a.#").await;
    let remove_the_other_binding = |plan: &Plan| {
        assert!(plan.also_deleted.is_empty());
        block_on(client.unbind("inner", "q", "spare"));
    };
    let change = gate.change(&vhost, unbind, remove_the_other_binding, &|_| {});
    let changed = change.await.unwrap();
    assert_eq!(changed.outcome, "failed");
    let summary = changed.summary;
    assert!(summary.contains("\"outer\" were deleted too"), "{summary}");
    undo(node, &journal.last_entry("")).await;
    assert!(client.reaches("outer", "a.b", "q").await);
}
