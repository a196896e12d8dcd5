//! `explain` against a broker, on random and awkward topologies that are made afresh from a seed.
//!
//! `UNROUTED_TEST_SEEDS=7,8` tries other seeds.

use amqprs::channel::ExchangeDeclareArguments;
use fastrand::Rng;
use serde_json::{Value, json};
use unrouted_lab::{Answer, Client, Node, Store, table};

use crate::support::{Scratch, agrees_with_broker, eventually, text, unrouted};
use crate::{api, dist, on_versions, start};

const WORDS: [&str; 14] = [
    "a", "a", "a", "b", "b", "b", "c", "", "A", "é", "a*", "##", "*", "#",
];
const HEADERS: [&str; 6] = ["k", "k", "n", "K", "x-k", "ключ"];
const MESSAGES: usize = 700;

struct Plan {
    rng: Rng,
    exchanges: Vec<(String, &'static str)>,
    queues: Vec<String>,
    /// Source, key and arguments.
    bindings: Vec<(String, String, Value)>,
}

impl Plan {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    fn key(&mut self, wildcards: u8) -> String {
        let word = |plan: &mut Self| {
            if plan.rng.u8(..100) < wildcards {
                plan.pick(&["*", "#"])
            } else {
                plan.pick(&WORDS)
            }
        };
        (0..self.rng.usize(..5))
            .map(|_| word(self))
            .collect::<Vec<_>>()
            .join(".")
    }

    fn table(&mut self) -> Value {
        let values = [
            json!(1),
            json!(1),
            json!(1.0),
            json!("1"),
            json!(true),
            json!(""),
            json!(1u64 << 40),
            Value::Null,
            json!([1]),
            json!([1.0]),
            json!({"a": 1}),
        ];
        Value::Object(
            (0..self.rng.usize(..4))
                .map(|_| (self.pick(&HEADERS).to_owned(), self.pick(&values)))
                .collect(),
        )
    }

    fn exchange_name(&mut self) -> String {
        let names: Vec<String> = self
            .exchanges
            .iter()
            .map(|(name, _)| name.clone())
            .chain(["missing".into(), String::new()])
            .collect();
        self.pick(&names)
    }

    async fn declare(seed: u64, node: &Node, vhost: &str) -> Self {
        let kinds = [
            "topic", "topic", "topic", "headers", "headers", "direct", "direct", "fanout",
        ]
        .into_iter()
        .cycle();
        let exchanges = (0..24)
            .zip(kinds)
            .map(|(number, kind)| (format!("x{number}"), kind))
            .chain([("amq.topic".into(), "topic")])
            .collect();
        let queues = (0..16)
            .map(|number| format!("q{number}"))
            .chain(["a.b".into(), "full.0".into()])
            .collect();
        let mut plan = Self {
            rng: Rng::with_seed(seed),
            exchanges,
            queues,
            bindings: Vec::new(),
        };
        node.add_vhost(vhost).await.unwrap();
        let mut client = Client::connect(node, vhost).await.unwrap();
        for queue in &plan.queues {
            let arguments = if queue == "full.0" {
                json!({"x-max-length": 0, "x-overflow": "reject-publish"})
            } else {
                Value::Null
            };
            client.queue(queue, &arguments).await.unwrap();
        }
        for (name, kind) in plan
            .exchanges
            .clone()
            .into_iter()
            .filter(|(name, _)| name != "amq.topic")
        {
            let arguments = if plan.rng.u8(..4) == 0 {
                json!({"alternate-exchange": plan.exchange_name()})
            } else {
                Value::Null
            };
            let declare = ExchangeDeclareArguments::new(&name, kind)
                .durable(true)
                .internal(plan.rng.u8(..12) == 0)
                .arguments(table(&arguments))
                .finish();
            client
                .channel()
                .await
                .unwrap()
                .exchange_declare(declare)
                .await
                .unwrap();
        }
        // The priorities differ, because the winner of a tie is not defined.
        for (priority, pattern) in ["1$", "^x2", "^(?!amq)x.[37]", "^(amq.topic)?$", "5"]
            .into_iter()
            .enumerate()
        {
            let definition = if plan.rng.u8(..4) == 0 {
                json!({"max-length": 100_000})
            } else {
                json!({"alternate-exchange": plan.exchange_name()})
            };
            let policy = json!({"pattern": pattern, "priority": priority, "apply-to": plan.pick(&["all", "exchanges", "exchanges", "queues"]), "definition": definition});
            node.api(
                "PUT",
                &format!("policies/{vhost}/p{priority}"),
                Some(policy),
            )
            .await
            .unwrap();
        }
        for _ in 0..170 {
            let (source, kind) = plan.pick(&plan.exchanges.clone());
            let key = std::iter::repeat_with(|| plan.key(if kind == "topic" { 40 } else { 0 }))
                .find(|key| key.matches('#').count() < 3)
                .unwrap();
            let mut arguments = if kind == "headers" || plan.rng.u8(..10) == 0 {
                plan.table()
            } else {
                json!({})
            };
            if kind == "headers" && plan.rng.u8(..5) > 0 {
                arguments["x-match"] = plan
                    .pick(&["all", "any", "all-with-x", "any-with-x"])
                    .into();
            }
            match plan.rng.u8(..8) {
                0 => client
                    .bind_exchange(
                        &source,
                        &plan.pick(&plan.exchanges.clone()).0,
                        &key,
                        &arguments,
                    )
                    .await
                    .unwrap(),
                _ => client
                    .bind(&source, &plan.pick(&plan.queues.clone()), &key, &arguments)
                    .await
                    .unwrap(),
            }
            plan.bindings.push((source, key, arguments));
        }
        plan
    }

    /// Most messages are aimed at a binding, and match it or just miss it.
    fn message(&mut self) -> Value {
        let (source, pattern, arguments) = self.pick(&self.bindings.clone());
        let exchange = if self.rng.u8(..6) == 0 {
            self.exchange_name()
        } else {
            source
        };
        let near = |plan: &mut Self| match plan.rng.u8(..4) {
            _ if exchange.is_empty() => {
                plan.pick(&[plan.queues.clone(), vec!["nobody".into()]].concat())
            }
            0 => plan.key(0),
            1 => pattern.clone(),
            _ => pattern
                .replace('#', &plan.key(0))
                .replace('*', plan.pick(&WORDS)),
        };
        let mut headers = self.table();
        for (name, value) in arguments
            .as_object()
            .unwrap()
            .iter()
            .filter(|(name, _)| *name != "x-match")
        {
            if self.rng.u8(..4) > 0 {
                headers[name] = value.clone();
            }
        }
        for name in ["CC", "BCC"] {
            match self.rng.u8(..60) {
                0 => headers[name] = json!("a"),
                1..6 => headers[name] = json!([near(self), 1, near(self)]),
                _ => {}
            }
        }
        json!({"routing_key": near(self), "exchange": exchange, "headers": headers, "queues": []})
    }
}

on_versions!(explain_agrees_with_the_broker_on_every_message: on_3_10_8 = "3.10.8" Mnesia, on_3_13_7 = "3.13.7" Mnesia, on_4_2_5 = "4.2.5" Khepri);
async fn explain_agrees_with_the_broker_on_every_message(version: &str, store: Store) {
    let cluster = start(version, Some(store), 1).await;
    let (node, scratch) = (&cluster.nodes()[0], Scratch::new());
    for seed in std::env::var("UNROUTED_TEST_SEEDS")
        .unwrap_or("1,2,3".into())
        .split(',')
    {
        let vhost = format!("seed-{seed}");
        let mut plan = Plan::declare(seed.parse().unwrap(), node, &vhost).await;
        let mut client = Client::connect(node, &vhost).await.unwrap();
        let mut cases: Vec<Value> = (0..MESSAGES).map(|_| plan.message()).collect();
        for (number, case) in cases.iter_mut().enumerate() {
            let answer = client
                .publish(
                    text(&case["exchange"]),
                    text(&case["routing_key"]),
                    &case["headers"],
                    &number.to_be_bytes(),
                )
                .await;
            case["outcome"] = json!(match answer.unwrap() {
                Answer::Confirmed => "confirmed",
                Answer::Returned => "returned",
                Answer::Nacked => "nacked",
                _ => "channel-error",
            });
        }
        for queue in &plan.queues {
            for (_, body) in client.drain(queue).await.unwrap() {
                cases[usize::from_be_bytes(body.try_into().unwrap())]["queues"]
                    .as_array_mut()
                    .unwrap()
                    .push(json!(queue));
            }
        }
        for outcome in ["confirmed", "returned", "nacked", "channel-error"] {
            assert!(
                cases.iter().any(|case| case["outcome"] == outcome),
                "seed {seed} never gave {outcome}"
            );
        }

        let batch = scratch.write(
            "cases.jsonl",
            cases
                .iter()
                .map(|case| format!("{case}\n"))
                .collect::<String>(),
        );
        let export = scratch.write(
            "definitions.json",
            node.api("GET", "definitions", None)
                .await
                .unwrap()
                .to_string(),
        );
        for source in [dist(node), api(node), vec!["--from".into(), export]] {
            let answers = unrouted("explain --batch")
                .args([&batch, "--vhost", &vhost])
                .args(source)
                .json()
                .exits(0)
                .lines();
            assert_eq!(answers.len(), MESSAGES);
            cases
                .iter()
                .zip(&answers)
                .for_each(|(case, answer)| agrees_with_broker(case, answer));
            fixes_work(&mut client, &cases, &answers).await;
        }
    }
}

/// Every change to a message that a hint offers gets it into a queue.
async fn fixes_work(client: &mut Client, cases: &[Value], answers: &[Value]) {
    let mut tried = 0;
    for (case, answer) in cases.iter().zip(answers) {
        let fix = &answer["hints"][0]["fixes"][0];
        if ["exchange", "routing_key", "headers"]
            .iter()
            .any(|field| !fix[field].is_null())
        {
            let [exchange, key, headers] = ["exchange", "routing_key", "headers"]
                .map(|field| fix.get(field).unwrap_or(&case[field]));
            let answer = client
                .publish(text(exchange), text(key), headers, b"")
                .await
                .unwrap();
            assert!(
                matches!(answer, Answer::Confirmed | Answer::Nacked),
                "{fix} does not fix {case}"
            );
            tried += 1;
        }
    }
    assert!(tried > 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn explain_shows_a_queues_depth_and_consumers_and_leaves_them_alone() {
    let cluster = start(crate::ANY, None, 1).await;
    let (node, none) = (&cluster.nodes()[0], Value::Null);
    let mut client = Client::connect(node, "/").await.unwrap();
    client
        .queue(
            "two",
            &json!({"x-max-length": 2, "x-overflow": "reject-publish"}),
        )
        .await
        .unwrap();
    for _ in 0..2 {
        assert_eq!(
            client.publish("", "two", &none, b"").await.unwrap(),
            Answer::Confirmed
        );
    }
    for source in [dist(node), api(node)] {
        // The broker's statistics follow within seconds.
        let queue = || {
            unrouted("explain --routing-key two --exchange")
                .args([""])
                .args(&source)
                .json()
                .exits(0)
                .value()["trace"]["queues"][0]
                .clone()
        };
        eventually("the depth shows", || queue()["ready"] == 2);
        let seen = queue();
        assert_eq!(
            (&seen["consumers"], &seen["would_reject"]),
            (&json!(0), &json!(true))
        );
    }
    assert_eq!(
        (
            client.depth("two").await.unwrap(),
            client.publish("", "two", &none, b"").await.unwrap()
        ),
        (2, Answer::Nacked)
    );
}
