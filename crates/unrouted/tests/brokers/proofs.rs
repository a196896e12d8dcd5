//! Contracts, diffs, `repair --expect` and `probe` against what real publishes do.

use serde_json::{Value, json};
use unrouted_lab::{Client, Damage, Fault, Node, Reach, Store};

use crate::support::{Run, Scratch, eventually, set, text, unrouted};
use crate::{api, dist, on_versions, start_with};

const QUEUES: [&str; 4] = ["q0", "q1", "q2", "q3"];

on_versions!(proofs_hold_on_a_real_broker:
    #[ignore = "slow, and 3.13.7 runs the same store"] on_3_8_19 = "3.8.19" Mnesia,
    on_3_13_7 = "3.13.7" Mnesia,
    on_4_2_5 = "4.2.5" Khepri);
async fn proofs_hold_on_a_real_broker(version: &str, store: Store) {
    let mut options = unrouted_lab::Options::default();
    (options.store, options.plugins) =
        (Some(store), vec!["rabbitmq_recent_history_exchange".into()]);
    let cluster = start_with(version, 1, &options).await;
    let node = &cluster.nodes()[0];
    witnesses_behave_as_predicted(node).await;
    what_is_missing_is_declared_again(node).await;
    a_probe_finds_what_is_dead_and_leaves_no_trace(node).await;
    for vhost in ["%2F", "before", "after", "by-node", "by-api"] {
        node.api("DELETE", &format!("vhosts/{vhost}"), None)
            .await
            .unwrap();
    }
    unrouted("publish --exchange amq.direct --routing-key k --body only")
        .args(api(node))
        .run()
        .exits(0);
}

fn pattern(rng: &mut fastrand::Rng) -> String {
    (0..rng.usize(1..4))
        .map(|_| ["a", "b", "c", "*", "#"][rng.usize(..5)])
        .collect::<Vec<_>>()
        .join(".")
}

async fn bind_at_random(client: &mut Client, rng: &mut fastrand::Rng, bindings: usize) {
    for _ in 0..bindings {
        let (source, key) = (format!("x{}", rng.u8(..4)), pattern(rng));
        match QUEUES.get(rng.usize(..6)) {
            Some(queue) => client
                .bind(&source, queue, &key, &Value::Null)
                .await
                .unwrap(),
            None => client
                .bind_exchange(&source, &format!("x{}", rng.u8(..4)), &key, &Value::Null)
                .await
                .unwrap(),
        }
    }
}

async fn witnesses_behave_as_predicted(node: &Node) {
    let (mut rng, scratch) = (fastrand::Rng::with_seed(5), Scratch::new());
    let mut clients = Vec::new();
    for (vhost, bindings) in [("before", 16), ("after", 22)] {
        node.add_vhost(vhost).await.unwrap();
        let mut client = Client::connect(node, vhost).await.unwrap();
        for (number, queue) in QUEUES.iter().enumerate() {
            let alternate = json!({"alternate-exchange": format!("x{}", number + 2)});
            client
                .exchange(
                    &format!("x{number}"),
                    if number == 3 { "direct" } else { "topic" },
                    &alternate,
                )
                .await
                .unwrap();
            client.queue(queue, &Value::Null).await.unwrap();
        }
        bind_at_random(&mut client, &mut fastrand::Rng::with_seed(9), bindings).await;
        let mut export = node
            .api("GET", &format!("definitions/{vhost}"), None)
            .await
            .unwrap();
        export
            .as_object_mut()
            .unwrap()
            .remove("original_vhost_name");
        scratch.write(vhost, export.to_string());
        clients.push(client);
    }
    let effects = unrouted("diff")
        .args([scratch.path("before"), scratch.path("after")])
        .json()
        .exits(1)
        .value()["effects"]
        .clone();
    assert!(effects.as_array().unwrap().len() >= 4, "{effects}");
    for effect in effects.as_array().unwrap() {
        for (client, has_it) in clients.iter_mut().zip(["lost", "gained"]) {
            let [exchange, key, queue] =
                ["exchange", "witness_key", "queue"].map(|field| text(&effect[field]));
            assert_eq!(
                client
                    .reaches(exchange, key, &Value::Null, queue)
                    .await
                    .unwrap(),
                effect["effect"] == has_it,
                "{effect}"
            );
        }
    }
    let route = |_| {
        format!(
            "[[route]]\nexchange = 'x{}'\nkeys = '{}'\nreaches = ['q0', 'q1']\nnever = ['q2', 'q3']\n",
            rng.u8(..4),
            pattern(&mut rng)
        )
    };
    let ran = unrouted("check --vhost after --expect")
        .file("routes.toml", (0..25).map(route).collect::<String>())
        .args(dist(node))
        .json();
    assert!(ran.findings("broken-route").len() >= 25, "{ran:?}");
    for finding in ran.exits(1).findings("broken-route") {
        let [exchange, key, queue] =
            ["exchange", "witness_key", "destination"].map(|field| text(&finding[field]));
        assert_eq!(
            clients[1]
                .reaches(exchange, key, &Value::Null, queue)
                .await
                .unwrap(),
            queue >= "q2",
            "{finding}"
        );
    }
    unrouted("probe --vhost after")
        .args(api(node))
        .run()
        .exits(0);
}

async fn what_is_missing_is_declared_again(node: &Node) {
    for (vhost, way) in [
        ("by-node", dist(node)),
        (
            "by-api",
            [api(node), vec!["--declared-only".into()]].concat(),
        ),
    ] {
        node.add_vhost(vhost).await.unwrap();
        let mut client = Client::connect(node, vhost).await.unwrap();
        client.queue("other", &Value::Null).await.unwrap();
        client
            .publish("", "other", &Value::Null, b"")
            .await
            .unwrap();
        let wanted = json!({
            "exchanges": [{"name": "x", "type": "headers", "durable": true, "auto_delete": false, "internal": false, "arguments": {}}],
            "queues": [{"name": "q", "durable": true, "auto_delete": false, "arguments": {"x-max-length": 7}}],
            "bindings": [{"source": "x", "destination": "q", "destination_type": "queue", "routing_key": "", "arguments": {"n": 3}}],
        });
        let run = |line: &str| -> Run {
            unrouted(line)
                .args(["--vhost", vhost])
                .args(&way)
                .args(["--expect"])
                .file("wanted.json", wanted.to_string())
        };
        run("check --wait 1s").run().exits(1).says(&[
            "waiting:",
            "missing-exchange",
            "missing-queue",
            "missing-binding",
        ]);
        run("repair")
            .run()
            .exits(1)
            .says(&["PLAN:", "3 missing objects", "gains messages"]);
        run("repair --apply").run().exits(4);
        let (waiting, _home) = run("check --wait 2m").spawn();
        run("repair --apply --reason gone")
            .run()
            .exits(0)
            .says(&["Declared in vhost"]);
        assert!(waiting.wait_with_output().unwrap().status.success());
        run("repair --apply --reason again")
            .run()
            .exits(0)
            .says(&["nothing to repair"]);
        assert!(
            client
                .reaches("x", "", &json!({"n": 3}), "q")
                .await
                .unwrap()
        );
        assert_eq!(client.depth("other").await.unwrap(), 1);
    }
}

async fn a_probe_finds_what_is_dead_and_leaves_no_trace(node: &Node) {
    node.add_vhost("shop").await.unwrap();
    node.api(
        "PUT",
        "vhosts/shop",
        Some(json!({"description": "ours", "tags": "eu,prod", "default_queue_type": "quorum"})),
    )
    .await
    .unwrap();
    let settings = async || {
        let vhost = node.api("GET", "vhosts/shop", None).await.unwrap();
        ["tracing", "description", "tags", "default_queue_type"].map(|field| vhost[field].clone())
    };
    let (before, scratch, none) = (settings().await, Scratch::new(), Value::Null);
    let mut client = Client::connect(node, "shop").await.unwrap();
    client.exchange("x", "topic", &none).await.unwrap();
    node.api(
        "PUT",
        "exchanges/shop/inner",
        Some(json!({"type": "topic", "internal": true, "durable": true})),
    )
    .await
    .unwrap();
    client
        .bind_exchange("x", "inner", "in.#", &none)
        .await
        .unwrap();
    for queue in QUEUES {
        client
            .queue(queue, &json!({"x-queue-type": "classic"}))
            .await
            .unwrap();
    }
    let bound = [
        ("x", "q0", "a.#"),
        ("x", "q0", "a.b"),
        ("x", "q1", "a.*"),
        ("inner", "q2", "in.2"),
        ("inner", "q3", "in.3"),
    ];
    for (exchange, queue, key) in bound {
        client.bind(exchange, queue, key, &none).await.unwrap();
    }
    let probe = |more: &str| {
        unrouted(&format!("probe --vhost shop {more} --journal"))
            .args([scratch.path("journal")])
            .args(api(node))
    };
    probe("").run().exits(0).says(&[
        "\"a.b\" -> queue \"q0\" of exchange \"x\" in vhost \"shop\" cannot be told apart",
        &node.name,
    ]);

    let kill = |(exchange, queue, key)| Damage {
        fault: Fault::named("trie-binding").unwrap(),
        reach: Reach::AllNodes,
        vhost: "shop",
        exchange,
        queue,
        key,
    };
    node.damage(&[kill(bound[2]), kill(bound[3])])
        .await
        .unwrap();
    client
        .exchange("history", "x-recent-history", &none)
        .await
        .unwrap();
    client.bind("history", "q0", "", &none).await.unwrap();
    let ran = probe("").json().exits(1).says(&["may keep a message"]);
    assert_eq!(
        ran.audit(),
        set([
            "dead-binding shop x q1 a.*",
            "dead-binding shop inner q2 in.2"
        ])
    );
    client.bind("history", "q1", "", &none).await.unwrap();
    for queue in QUEUES {
        assert_eq!(client.depth(queue).await.unwrap(), 0, "{queue}");
    }
    assert_eq!(settings().await, before);

    let is_tracing = || {
        tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(settings()))[0]
            == true
    };
    let (mut doomed, _home) = probe("").spawn();
    eventually("tracing is on", is_tracing);
    doomed.kill().and_then(|()| doomed.wait()).unwrap();
    assert_eq!(settings().await[1..], before[1..]);
    let contract =
        |queue: &str| format!("[[route]]\nexchange = 'x'\nkey = 'in.3'\nreaches = ['{queue}']");
    probe("--deliver")
        .args(["--expect"])
        .file("routes.toml", contract("q3"))
        .run()
        .exits(0);
    assert_eq!(settings().await, before);
    let delivered = client.drain("q3").await.unwrap();
    assert_eq!(
        (
            delivered.len(),
            delivered[0].0.message_type().unwrap().as_str()
        ),
        (1, "unrouted.probe")
    );
    probe("")
        .args(["--expect"])
        .file("routes.toml", contract("q2"))
        .run()
        .exits(1)
        .says(&["broken-route"]);

    // The listed bindings break this contract for a key that no probe would choose.
    let barred = "[[route]]\nexchange = 'x'\nkeys = 'in.#'\nnever = ['q3']";
    probe("")
        .args(["--expect"])
        .file("routes.toml", barred)
        .run()
        .exits(1)
        .says(&["broken-route"]);

    client
        .queue(
            "full",
            &json!({"x-queue-type": "classic", "x-max-length": 1}),
        )
        .await
        .unwrap();
    client.bind("amq.direct", "full", "k", &none).await.unwrap();
    client.publish("", "full", &none, b"real").await.unwrap();
    probe("--deliver --exchange amq.direct")
        .run()
        .exits(3)
        .says(&["push the oldest out"]);
    assert_eq!(client.drain("full").await.unwrap()[0].1, b"real");

    let sample = || {
        unrouted("sample --vhost shop --duration 2m --journal")
            .args([scratch.path("journal")])
            .args(api(node))
            .spawn()
    };
    let (mut running, _home) = sample();
    eventually("tracing is on", is_tracing);
    unrouted("probe --vhost shop")
        .args(api(node))
        .run()
        .exits(2)
        .says(&["another probe or sample"]);
    nix::sys::signal::kill(
        nix::unistd::Pid::from_raw(running.id() as i32),
        nix::sys::signal::SIGHUP,
    )
    .unwrap();
    running.wait().unwrap();
    assert_eq!(settings().await, before);
    let (mut doomed, _home) = sample();
    eventually("tracing is on", is_tracing);
    doomed.kill().and_then(|()| doomed.wait()).unwrap();
    unrouted("probe --restore --journal")
        .args([scratch.path("journal")])
        .args(api(node))
        .run()
        .exits(0)
        .says(&["\"shop\""]);
    assert_eq!(settings().await, before);

    let frozen = scratch.write(
        "config.toml",
        format!(
            "[connections.it]\napi = {:?}\nread_only = true",
            node.api_url()
        ),
    );
    probe("").args(["--config", &frozen]).run().exits(4);
    unrouted("journal --journal")
        .args([scratch.path("journal")])
        .run()
        .says(&["interrupted", "refused", "no queue got any"]);
}
