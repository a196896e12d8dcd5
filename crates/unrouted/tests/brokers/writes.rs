//! `publish`, `bind`, `unbind` and `delete-exchange`, with the guards and the journal.

use amqprs::channel::{
    BasicConsumeArguments, BasicPublishArguments, ExchangeDeclareArguments, QueueBindArguments,
    QueueDeclareArguments,
};
use amqprs::{BasicProperties, FieldTable, FieldValue};
use serde_json::{Value, json};
use unrouted_lab::{Client, Node};

use crate::support::{Run, Scratch, text, unrouted};
use crate::{ANY, api, dist, start};

const NONE: &Value = &Value::Null;

pub(crate) fn amqp(node: &Node) -> Vec<String> {
    vec!["--amqp".into(), node.amqp_uri()]
}

#[tokio::test(flavor = "multi_thread")]
async fn publish_gives_the_true_answer_in_true_words() {
    let cluster = start(ANY, None, 1).await;
    let (node, scratch) = (&cluster.nodes()[0], Scratch::new());
    unrouted_lab::teaching::declare(node).await.unwrap();
    let mut client = Client::connect(node, "/").await.unwrap();
    client
        .channel()
        .await
        .unwrap()
        .exchange_declare(
            ExchangeDeclareArguments::new("inner", "fanout")
                .internal(true)
                .finish(),
        )
        .await
        .unwrap();
    let publish = |line: &str| {
        unrouted(&format!("publish {line}"))
            .args(api(node))
            .env("UNROUTED_JOURNAL", scratch.path("journal"))
    };

    let said = publish(
        "--exchange reports --header format=pdf --header n:int=3 --persistent --message-id m1",
    )
    .stdin(*b"\x00\xff")
    .run();
    assert_eq!(
        said.exits(0).stdout,
        "confirmed: the broker accepted it and did not return it. Cluster: \"unrouted-lab\".\n"
    );
    let (properties, body) = client.drain("printer").await.unwrap().remove(0);
    assert_eq!(
        (
            &body[..],
            properties.delivery_mode(),
            properties.content_type().unwrap().as_str()
        ),
        (&b"\x00\xff"[..], Some(2), "text/plain")
    );
    assert_eq!(
        (
            properties.headers().unwrap(),
            properties.message_id().unwrap().as_str()
        ),
        (
            &unrouted_lab::table(&json!({"format": "pdf", "n": 3})),
            "m1"
        )
    );

    let answer = |line: &str| {
        let answer = publish(line).json().exits(1).value();
        json!([
            answer["outcome"],
            answer["reply_code"],
            answer["hints"][0]["cause"]
        ])
    };
    assert_eq!(
        answer("--exchange jobs --routing-key resise"),
        json!(["returned", 312, "one-word-off"])
    );
    assert_eq!(
        answer("--exchange jobs --routing-key export"),
        json!(["nacked", null, null])
    );
    assert_eq!(
        answer("--exchange nowhere"),
        json!(["channel-error", 404, null])
    );
    publish("--exchange inner")
        .run()
        .exits(1)
        .says(&["not sent, because exchange \"inner\" is internal"]);
    unrouted("publish --exchange inner")
        .args(amqp(node))
        .run()
        .exits(1)
        .says(&["403", "internal"]);
    unrouted("publish --exchange orders")
        .args(dist(node))
        .run()
        .exits(2)
        .says(&["--amqp"]);

    let fates = [
        ("orders", "order.created", "confirmed"),
        ("metrics", "cpu", "returned"),
        ("jobs", "export", "nacked"),
        ("gone", "", "channel-error"),
    ];
    let lines = (0..400).map(|number| {
        format!(
            "{}\n",
            json!({"exchange": fates[number % 4].0, "routing_key": fates[number % 4].1, "body": {"n": number}})
        )
    });
    let answers = publish("--batch -")
        .stdin(lines.collect::<String>())
        .json()
        .exits(1)
        .lines();
    assert_eq!(
        answers
            .iter()
            .map(|answer| text(&answer["outcome"]))
            .collect::<Vec<_>>(),
        fates.map(|fate| fate.2).repeat(100)
    );
    let bodies = client
        .drain("billing")
        .await
        .unwrap()
        .into_iter()
        .map(|(_, body)| String::from_utf8(body).unwrap());
    assert!(
        bodies.eq((0..400)
            .step_by(4)
            .map(|number| format!("{{\"n\":{number}}}")))
    );

    publish("--batch -")
        .stdin("exchange,routing_key\n,printer\nbroken\n,printer\n")
        .run()
        .exits(2)
        .says(&["line 3 and those after it were not sent"]);
    assert_eq!(client.depth("printer").await.unwrap(), 1);
    let journal = unrouted("journal --journal")
        .args([scratch.path("journal")])
        .json()
        .value();
    let outcomes: Vec<&str> = journal["entries"]
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| text(&entry["outcome"]))
        .collect();
    assert_eq!(
        outcomes,
        [
            "confirmed",
            "returned",
            "nacked",
            "channel-error",
            "refused",
            "mixed",
            "mixed"
        ]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reply_to_a_requester_that_has_gone_is_not_said_to_be_in_a_queue_on_4_2_5() {
    let cluster = start("4.2.5", None, 1).await;
    let node = &cluster.nodes()[0];
    let mut server = Client::connect(node, "/").await.unwrap();
    server.queue("requests", NONE).await.unwrap();
    let mut requester = Client::connect(node, "/").await.unwrap();
    let channel = requester.channel().await.unwrap();
    let consume = BasicConsumeArguments::new("amq.rabbitmq.reply-to", "")
        .manual_ack(false)
        .finish();
    let _replies = channel.basic_consume_rx(consume).await.unwrap();
    let properties = BasicProperties::default()
        .with_reply_to("amq.rabbitmq.reply-to")
        .finish();
    channel
        .basic_publish(
            properties,
            Vec::new(),
            BasicPublishArguments::new("", "requests"),
        )
        .await
        .unwrap();
    channel.clone().close().await.unwrap();
    let depth = async || {
        Client::connect(node, "/")
            .await
            .unwrap()
            .depth("requests")
            .await
            .unwrap()
    };
    crate::support::until("the request has arrived", async || depth().await == 1).await;
    let (request, _) = server.drain("requests").await.unwrap().remove(0);

    for (key, is_reply) in [
        (request.reply_to().unwrap().as_str(), true),
        ("requests", false),
    ] {
        let line = json!({"exchange": "", "routing_key": key, "body": "b"}).to_string();
        let single = unrouted("publish --body b --routing-key").args([key, "--exchange", ""]);
        for run in [single, unrouted("publish --batch -").stdin(line)] {
            let ran = run.args(amqp(node)).run().exits(0).says(&["confirmed"]);
            assert!(!ran.stdout.contains("queue"), "{}", ran.stdout);
            assert_eq!(
                ran.stderr.contains("after the requester has gone"),
                is_reply,
                "{}",
                ran.stderr
            );
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn bindings_and_exchanges_change_as_said_and_guards_hold_however_the_broker_is_named() {
    let cluster = start(ANY, None, 1).await;
    let (node, scratch) = (&cluster.nodes()[0], Scratch::new());
    let mut client = Client::connect(node, "/").await.unwrap();
    client.queue("q", NONE).await.unwrap();
    let run = |line: &str, source: &[String]| {
        unrouted(line)
            .args(source)
            .env("UNROUTED_JOURNAL", scratch.path("journal"))
            .env("USER", "oncall")
    };
    for source in [api(node), dist(node), amqp(node)] {
        client.exchange("x", "topic", NONE).await.unwrap();
        run("bind --source x --destination q --routing-key a.#", &source)
            .run()
            .exits(0)
            .says(&["are now routed to queue \"q\""]);
        assert!(client.reaches("x", "a.b", NONE, "q").await.unwrap());
        assert_ne!(
            run("delete-exchange --name x --reason r", &source)
                .run()
                .says(&["in use"])
                .code,
            0
        );
        run(
            "unbind --source x --destination q --routing-key a.#",
            &source,
        )
        .run()
        .exits(4)
        .says(&["needs --reason"]);
        run(
            "unbind --source x --destination q --routing-key a.# --reason r",
            &source,
        )
        .run()
        .exits(0);
        assert!(!client.reaches("x", "a.b", NONE, "q").await.unwrap());
        run("bind --source x --destination nobody", &source)
            .run()
            .exits(2)
            .says(&["nobody"]);
        run(
            "bind --source amq.match --destination q --argument x-match=any",
            &source,
        )
        .run()
        .exits(0)
        .says(&["nothing to match on"]);
        run("delete-exchange --name x --reason r", &source)
            .run()
            .exits(0);
        assert!(node.api("GET", "exchanges/%2F/x", None).await.is_err());
    }
    let unbinds = unrouted("journal --action unbind --outcome applied --last 1 --journal")
        .args([scratch.path("journal")])
        .json()
        .value();
    let entry = &unbinds["entries"][0];
    assert!(
        text(&entry["summary"])
            .ends_with("messages matching \"a.#\" are no longer routed to queue \"q\""),
        "{entry}"
    );
    assert_eq!(
        (text(&entry["actor"]), text(&entry["reason"])),
        ("oncall", "r")
    );

    // A client's 32-bit number, which an unbind with JSON's 64 bits would quietly miss.
    for source in [api(node), dist(node)] {
        let mut narrow = FieldTable::new();
        narrow.insert("n".try_into().unwrap(), FieldValue::I(3));
        client
            .channel()
            .await
            .unwrap()
            .queue_bind(
                QueueBindArguments::new("q", "amq.headers", "")
                    .arguments(narrow)
                    .finish(),
            )
            .await
            .unwrap();
        run(
            "unbind --source amq.headers --destination q --argument n:int=3 --reason r",
            &source,
        )
        .run()
        .exits(0);
        assert!(
            !client
                .reaches("amq.headers", "", &json!({"n": 3}), "q")
                .await
                .unwrap()
        );
        run(
            "unbind --source amq.headers --destination q --reason r",
            &source,
        )
        .run()
        .exits(2)
        .says(&["has no binding"]);
    }
    client
        .channel()
        .await
        .unwrap()
        .queue_declare(QueueDeclareArguments::new("own").exclusive(true).finish())
        .await
        .unwrap();
    run("bind --source amq.topic --destination own", &api(node))
        .run()
        .exits(4)
        .says(&["exclusive"]);
    run(
        "bind --source amq.topic --destination own",
        &[api(node), dist(node)].concat(),
    )
    .run()
    .exits(0);

    client.exchange("net", "fanout", NONE).await.unwrap();
    client
        .exchange("netted", "direct", &json!({"alternate-exchange": "net"}))
        .await
        .unwrap();
    run("delete-exchange --name net --reason r", &api(node))
        .run()
        .exits(4)
        .says(&["alternate exchange of \"netted\""]);
    run(
        "delete-exchange --name net --reason r --even-if-used",
        &api(node),
    )
    .run()
    .exits(0);
    run("journal --last 1", &[]).run().says(&["deliberately"]);

    guards_hold(node, &mut client, &scratch).await;
}

async fn guards_hold(node: &Node, client: &mut Client, scratch: &Scratch) {
    let with = |line: &str, mode: &str, connection: &str, source: &[String]| -> Run {
        let config = format!(
            "journal = \"guarded.sqlite\"\n[environments.prod]\nmode = \"{mode}\"\n[connections.eu]\nenvironment = \"prod\"\n{connection}\n"
        );
        unrouted(line)
            .args(["--config", &scratch.write("config.toml", config)])
            .args(source)
    };
    let (publish, bind) = (
        "publish --exchange amq.direct --routing-key guarded",
        "bind --source amq.direct --destination q --routing-key guarded",
    );
    let by_api = format!("api = \"http://localhost:{}/\"", node.http_port);
    let named = ["--connection".to_owned(), "eu".into()];
    for connection in [
        &by_api,
        &format!("amqp = {:?}", node.amqp_uri()),
        &format!("dist = {:?}", node.dist_address()),
        "ctl = \"elsewhere\"\ncluster_name = \"unrouted-lab\"",
    ] {
        for source in [api(node), amqp(node), dist(node)] {
            with(bind, "read-only", connection, &source)
                .args(["--reason", "r"])
                .run()
                .exits(4)
                .says(&["\"eu\"", "read-only"]);
        }
        with(publish, "read-only", connection, &amqp(node))
            .run()
            .exits(4);
    }
    // Naming another connection is no way round when an option replaces its address.
    let beside_dev = format!("{by_api}\n[connections.dev]\namqp = \"amqp://localhost:1\"");
    let by_ctl = format!(
        "dist = {:?}\n[connections.dev]\nctl = \"elsewhere\"",
        node.dist_address()
    );
    with(publish, "read-only", &by_ctl, &amqp(node))
        .args(["--connection", "dev"])
        .run()
        .exits(4);
    with(
        "repair --apply --reason r",
        "read-only",
        &beside_dev,
        &dist(node),
    )
    .args(["--connection", "dev"])
    .run()
    .exits(4);
    with(
        "repair --apply --reason r",
        "read-only",
        &by_api,
        &crate::ctl(node),
    )
    .run()
    .exits(4);
    with(bind, "guarded", &by_api, &named)
        .run()
        .exits(4)
        .says(&["--reason"]);
    assert!(
        !client
            .reaches("amq.direct", "guarded", NONE, "q")
            .await
            .unwrap()
    );

    with(bind, "guarded", &by_api, &named)
        .args(["--reason", "r"])
        .run()
        .exits(0);
    with(publish, "open", &by_api, &named).run().exits(0);
    with(
        publish,
        "read-only",
        "api = \"http://localhost:1\"",
        &api(node),
    )
    .run()
    .exits(0);
    assert_eq!(client.depth("q").await.unwrap(), 2);

    let unwritable = scratch.write("not-a-database", "text ".repeat(100));
    unrouted(publish)
        .args(api(node))
        .args(["--journal", &unwritable])
        .run()
        .exits(2)
        .says(&["Nothing is written to a broker without the journal"]);
    assert_eq!(client.depth("q").await.unwrap(), 2);
}
