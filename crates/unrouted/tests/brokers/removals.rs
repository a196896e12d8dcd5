//! What `unbind` and `delete-exchange` say, against what the broker then holds.

use std::time::Duration;

use amqprs::channel::{ExchangeDeclareArguments, QueueBindArguments};
use amqprs::{FieldTable, FieldValue};
use serde_json::{Value, json};
use unrouted_broker::gate::{Author, Gate};
use unrouted_broker::journal::Journal;
use unrouted_broker::{Api, Broker, Login, Tls};
use unrouted_core::plan::{Change, Plan};
use unrouted_core::{Binding, Destination, Name, Table};
use unrouted_lab::{Client, Damage, Fault, Node, Reach, Store};

use crate::support::{Run, Scratch, set, text, texts, unrouted};
use crate::{api, dist, on_versions, start};

const NONE: &Value = &Value::Null;

on_versions!(a_removal_says_what_the_broker_then_holds:
    on_3_10_8 = "3.10.8" Mnesia,
    on_4_1_3 = "4.1.3" Khepri,
    on_4_2_5 = "4.2.5" Khepri,
    on_3_8_19 = "3.8.19" Mnesia,
    on_3_13_7 = "3.13.7" Mnesia,
);

async fn a_removal_says_what_the_broker_then_holds(version: &str, store: Store) {
    let cluster = start(version, Some(store), 1).await;
    let node = &cluster.nodes()[0];
    let mut client = Client::connect(node, "/").await.unwrap();
    client.queue("q", NONE).await.unwrap();
    for source in [api(node), dist(node)] {
        other_bindings_keep_routing(&source, &mut client).await;
        auto_delete_exchanges_are_named_and_can_be_brought_back(node, &source, &mut client).await;
    }
    a_cascade_is_told_as_it_happened_when_another_client_comes_between(node, &mut client).await;
    only_the_twin_that_is_named_goes(node, &mut client).await;
    a_twin_that_the_unbind_kills_is_not_said_to_route(node, &mut client, version == "4.1.3").await;
    a_dead_binding_covers_for_no_other(node, &mut client).await;
}

fn remove(line: &str, source: &[String]) -> Run {
    unrouted(line).args(source).args(["--reason", "r"])
}

async fn other_bindings_keep_routing(source: &[String], client: &mut Client) {
    for key in ["m.created", "m.#", "m.*"] {
        client.bind("amq.topic", "q", key, NONE).await.unwrap();
    }
    let unbind = |key| {
        remove(
            &format!("unbind --source amq.topic --destination q --routing-key {key}"),
            source,
        )
        .run()
    };

    let ran = unbind("m.created")
        .exits(0)
        .says(&["DONE:", "are still routed to queue \"q\""]);
    assert!(!ran.stdout.contains("no longer routed"), "{}", ran.stdout);
    assert!(
        client
            .reaches("amq.topic", "m.created", NONE, "q")
            .await
            .unwrap()
    );

    unbind("m.#")
        .exits(0)
        .says(&["only some are still routed to queue \"q\""]);
    assert!(
        client
            .reaches("amq.topic", "m.created", NONE, "q")
            .await
            .unwrap()
    );
    assert!(
        !client
            .reaches("amq.topic", "m.created.eu", NONE, "q")
            .await
            .unwrap()
    );

    unbind("m.*")
        .exits(0)
        .says(&["are no longer routed to queue \"q\""]);
    assert!(
        !client
            .reaches("amq.topic", "m.created", NONE, "q")
            .await
            .unwrap()
    );
}

async fn a_dead_binding_covers_for_no_other(node: &Node, client: &mut Client) {
    client.exchange("events", "topic", NONE).await.unwrap();
    for key in ["m.created", "m.#"] {
        client.bind("events", "q", key, NONE).await.unwrap();
    }
    let fault = Fault::named("trie-binding").unwrap();
    let damage = Damage {
        fault,
        reach: Reach::AllNodes,
        vhost: "/",
        exchange: "events",
        queue: "q",
        key: "m.#",
    };
    node.damage(&[damage]).await.unwrap();
    let ran = remove(
        "unbind --source events --destination q --routing-key m.created",
        &dist(node),
    )
    .run();
    ran.exits(0)
        .says(&["are no longer routed", "queue \"q\" loses"]);
    assert!(
        !client
            .reaches("events", "m.created", NONE, "q")
            .await
            .unwrap()
    );
}

/// `outer` → `middle` → `inner` → `q`. `busy` and `lasting` lead into `middle` too, and have reasons to stay.
pub(crate) async fn declare_chain(client: &mut Client) {
    for name in ["outer", "middle", "inner", "busy"] {
        let declare = ExchangeDeclareArguments::new(name, "topic")
            .durable(true)
            .auto_delete(true)
            .finish();
        client
            .channel()
            .await
            .unwrap()
            .exchange_declare(declare)
            .await
            .unwrap();
    }
    client.exchange("lasting", "topic", NONE).await.unwrap();
    for (source, destination) in [
        ("outer", "middle"),
        ("busy", "middle"),
        ("lasting", "middle"),
        ("middle", "inner"),
    ] {
        client
            .bind_exchange(source, destination, "a.#", NONE)
            .await
            .unwrap();
    }
    client.bind("inner", "q", "a.#", NONE).await.unwrap();
    client.bind("busy", "q", "b", NONE).await.unwrap();
}

async fn auto_delete_exchanges_are_named_and_can_be_brought_back(
    node: &Node,
    source: &[String],
    client: &mut Client,
) {
    let scratch = Scratch::new();
    let journal = scratch.path("journal");
    let topology = async || {
        let definitions = node.api("GET", "definitions", None).await.unwrap();
        ["exchanges", "bindings"].map(|part| set(definitions[part].as_array().unwrap()))
    };
    declare_chain(client).await;
    let before = topology().await;

    for (line, cascade) in [
        (
            "unbind --source inner --destination q --routing-key a.#",
            &["inner", "middle", "outer"][..],
        ),
        (
            "delete-exchange --name inner --even-if-used",
            &["middle", "outer"],
        ),
    ] {
        let plan = remove(line, source)
            .args(["--dry-run"])
            .json()
            .exits(0)
            .value();
        assert_eq!(texts(&plan["also_deleted"]), cascade);
        let ran = remove(line, source)
            .args(["--journal", &journal])
            .json()
            .exits(0);
        let changed = ran.says(&["exchange \"outer\" is auto-delete"]).value();
        assert_eq!(
            (text(&changed["outcome"]), texts(&changed["also_deleted"])),
            ("applied", cascade.to_vec())
        );
        for name in ["outer", "middle", "inner", "busy", "lasting"] {
            let is_there = node
                .api("GET", &format!("exchanges/%2F/{name}"), None)
                .await
                .is_ok();
            assert_eq!(is_there, ["busy", "lasting"].contains(&name), "{name}");
        }

        let entry = unrouted("journal --last 1 --journal")
            .args([&journal])
            .json()
            .value()["entries"][0]
            .clone();
        assert!(
            text(&entry["summary"]).contains("\"middle\" and \"outer\""),
            "{entry}"
        );
        bring_back(node, &entry["details"]["removes"]).await;
        assert_eq!(topology().await, before);
    }

    client.bind("inner", "q", "spare", NONE).await.unwrap();
    let ran = remove(
        "unbind --source inner --destination q --routing-key spare",
        source,
    )
    .json()
    .exits(0);
    assert!(
        ran.value()["also_deleted"].is_null() && !ran.stderr.contains("auto-delete"),
        "{ran:?}"
    );
    assert_eq!(topology().await, before);
}

/// Only the library can act between the plan and the write.
async fn a_cascade_is_told_as_it_happened_when_another_client_comes_between(
    node: &Node,
    client: &mut Client,
) {
    let scratch = Scratch::new();
    let journal = scratch.path("journal");
    let login = |user: Option<String>, password: Option<_>| {
        Login::Password(user.unwrap(), password.unwrap())
    };
    let broker = Broker::new(
        None,
        Some(Api::new(&node.api_url(), Tls::default(), login).unwrap()),
        None,
        Duration::from_secs(60),
    );
    let author = Author {
        actor: "oncall".into(),
        reason: Some("r".into()),
    };
    let mut gate = Gate::new(
        broker,
        Vec::new(),
        None,
        Journal::open(journal.as_ref()).unwrap(),
        author,
    );
    let vhost = Name::from("/");
    let binding = Binding::new("a.#", Destination::queue("q"), Table::default());
    let unbind = Change::Unbind {
        source: "inner".into(),
        binding,
    };

    let keep_it_alive = |plan: &Plan| {
        assert_eq!(plan.also_deleted.len(), 3);
        block_on(client.bind("inner", "q", "spare", NONE)).unwrap();
    };
    let changed = gate
        .change(&vhost, unbind.clone(), keep_it_alive, &|_| {})
        .await
        .unwrap();
    assert_eq!(
        (changed.outcome, changed.also_deleted),
        ("applied", Vec::new())
    );
    assert!(
        !changed.summary.contains("auto-delete"),
        "{}",
        changed.summary
    );

    client.bind("inner", "q", "a.#", NONE).await.unwrap();
    let leave_it_the_last = |plan: &Plan| {
        assert!(plan.also_deleted.is_empty());
        block_on(client.unbind("inner", "q", "spare", NONE)).unwrap();
    };
    let changed = gate
        .change(&vhost, unbind, leave_it_the_last, &|_| {})
        .await
        .unwrap();
    assert_eq!(changed.outcome, "failed");
    assert!(
        changed.summary.contains("\"outer\" went too"),
        "{}",
        changed.summary
    );
    let entry = unrouted("journal --last 1 --journal")
        .args([&journal])
        .json()
        .value()["entries"][0]
        .clone();
    bring_back(node, &entry["details"]["removes"]).await;
    assert!(client.reaches("outer", "a.b", NONE, "q").await.unwrap());
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(work))
}

/// Khepri before 4.2 keeps one index row for both twins.
async fn a_twin_that_the_unbind_kills_is_not_said_to_route(
    node: &Node,
    client: &mut Client,
    kills_it: bool,
) {
    for (key, source) in [("by-api", api(node)), ("by-node", dist(node))] {
        for number in [1, 2] {
            client
                .bind("amq.direct", "q", key, &json!({"n": number}))
                .await
                .unwrap();
        }
        let line = format!(
            "unbind --source amq.direct --destination q --routing-key {key} --argument n:int=1"
        );
        let ran = remove(&line, &source).json();
        let changed = ran.value();
        assert_eq!(
            client.reaches("amq.direct", key, NONE, "q").await.unwrap(),
            !kills_it
        );
        let says_it_routes = text(&changed["summary"]).contains("are still routed");
        assert_eq!(
            (says_it_routes, changed["outcome"] == "applied"),
            (!kills_it, !kills_it),
            "{changed}"
        );
        assert_eq!(ran.code != 0, kills_it, "{changed}");
    }
}

/// Declares what a journal entry holds, and nothing else.
async fn bring_back(node: &Node, removes: &Value) {
    for pair in removes["exchanges"].as_array().unwrap() {
        let own = &pair[1];
        let exchange = json!({"type": own["type"], "durable": own["durable"], "auto_delete": own["auto_delete"]});
        node.api(
            "PUT",
            &format!("exchanges/%2F/{}", text(&pair[0])),
            Some(exchange),
        )
        .await
        .unwrap();
    }
    for pair in removes["bindings"].as_array().unwrap() {
        for binding in pair[1].as_array().unwrap() {
            let path = format!(
                "bindings/%2F/e/{}/{}/{}",
                text(&pair[0]),
                &text(&binding[1])[..1],
                text(&binding[2])
            );
            node.api("POST", &path, Some(json!({"routing_key": binding[0]})))
                .await
                .unwrap();
        }
    }
}

/// Binds `q` to `amq.headers` once for each value of the argument `n`.
pub(crate) async fn bind_twins(client: &mut Client, values: impl IntoIterator<Item = FieldValue>) {
    for value in values {
        let mut arguments = FieldTable::new();
        arguments.insert("n".try_into().unwrap(), value);
        let bind = QueueBindArguments::new("q", "amq.headers", "")
            .arguments(arguments)
            .finish();
        client
            .channel()
            .await
            .unwrap()
            .queue_bind(bind)
            .await
            .unwrap();
    }
}

/// The broker's own names for the types of those arguments, sorted.
pub(crate) async fn twin_types(node: &Node) -> String {
    let script = r#"lists:sort([Type || {binding, _, _, _, [{_, Type, _}]}
        <- rabbit_binding:list_for_source(rabbit_misc:r(<<"/">>, exchange, <<"amq.headers">>))])."#;
    node.ctl(&["eval", script]).await.unwrap().trim().into()
}

async fn only_the_twin_that_is_named_goes(node: &Node, client: &mut Client) {
    let unbind = |argument: &str, source: &[String]| {
        remove(
            &format!("unbind --source amq.headers --destination q --argument {argument}"),
            source,
        )
        .run()
    };
    // The API writes both as "undefined". Void matches any value of the header.
    for (argument, void_stays) in [("n:void", false), ("n=undefined", true)] {
        bind_twins(client, [FieldValue::V, "undefined".into()]).await;
        unbind(argument, &api(node))
            .exits(0)
            .says(&["2 bindings look alike", "by the broker's word"]);
        assert_eq!(
            client
                .reaches("amq.headers", "", &json!({"n": 1}), "q")
                .await
                .unwrap(),
            void_stays
        );
        assert!(
            client
                .reaches("amq.headers", "", &json!({"n": "undefined"}), "q")
                .await
                .unwrap()
        );
    }
    unbind("n:void", &api(node))
        .exits(0)
        .says(&["DONE:", "no longer routed"]);

    bind_twins(client, [FieldValue::I(3), FieldValue::s(3)]).await;
    unbind("n:int=3", &api(node))
        .exits(1)
        .says(&["nothing was removed"]);
    unbind("n:int=3", &dist(node))
        .exits(2)
        .says(&["{\"n\": short 3}", "{\"n\": signedint 3}"]);
    unbind("n:short=3", &dist(node))
        .exits(0)
        .says(&["still routed"]);
    // Run again, it must not take the twin that is left.
    unbind("n:short=3", &dist(node)).exits(2);
    unbind("n:short=3", &api(node))
        .exits(1)
        .says(&["nothing was removed"]);
    bind_twins(client, [FieldValue::l(3)]).await;
    unbind("n:int=3", &api(node)).exits(0);
    assert_eq!(twin_types(node).await, "[signedint]");
}
