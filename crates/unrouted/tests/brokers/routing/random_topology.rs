//! Declares a random topology on a broker, and invents messages for it.

use amqprs::channel::ExchangeDeclareArguments;
use fastrand::Rng;
use serde_json::{Value, json};
use unrouted_lab::{Node, table};

use crate::harness::{TestClient, admin};

// In these lists, an entry that is repeated is chosen more often.
const WORDS: [&str; 14] = [
    "a", "a", "a", "b", "b", "b", "c", "", "A", "é", "a*", "##", "*", "#",
];
const HEADER_NAMES: [&str; 6] = ["k", "k", "n", "K", "x-k", "ключ"];
const EXCHANGE_KINDS: [&str; 8] = [
    "topic", "topic", "topic", "headers", "headers", "direct", "direct", "fanout",
];
const POLICY_PATTERNS: [&str; 5] = ["1$", "^x2", "^(?!amq)x.[37]", "^(amq.topic)?$", "5"];

const EXCHANGES: usize = 24;
const BINDINGS: usize = 170;
/// This queue rejects every message.
const FULL_QUEUE: &str = "full.0";

#[derive(Clone)]
struct RandomExchange {
    name: String,
    kind: &'static str,
}

#[derive(Clone)]
struct RandomBinding {
    source: String,
    key: String,
    arguments: Value,
}

pub(super) struct RandomTopology {
    rng: Rng,
    exchanges: Vec<RandomExchange>,
    pub(super) queues: Vec<String>,
    bindings: Vec<RandomBinding>,
}

fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

impl RandomTopology {
    /// Creates the vhost and everything in it.
    pub(super) async fn declare(node: &Node, vhost: &str, seed: u64) -> Self {
        let mut exchanges = Vec::new();
        for number in 0..EXCHANGES {
            exchanges.push(RandomExchange {
                name: format!("x{number}"),
                kind: EXCHANGE_KINDS[number % EXCHANGE_KINDS.len()],
            });
        }
        exchanges.push(RandomExchange {
            name: "amq.topic".into(),
            kind: "topic",
        });
        let mut queues: Vec<String> = (0..16).map(|number| format!("q{number}")).collect();
        queues.extend(["a.b".into(), FULL_QUEUE.into()]);
        let mut topology = Self {
            rng: Rng::with_seed(seed),
            exchanges,
            queues,
            bindings: Vec::new(),
        };

        let mut client = TestClient::in_new_vhost(node, vhost).await;
        topology.declare_queues(&mut client).await;
        topology.declare_exchanges(&mut client).await;
        topology.declare_policies(node, vhost).await;
        for _ in 0..BINDINGS {
            topology.declare_binding(&mut client).await;
        }
        topology
    }

    async fn declare_queues(&self, client: &mut TestClient) {
        let always_full = json!({"x-max-length": 0, "x-overflow": "reject-publish"});
        for queue in &self.queues {
            if queue == FULL_QUEUE {
                client.queue_with(queue, &always_full).await;
            } else {
                client.queue(queue).await;
            }
        }
    }

    async fn declare_exchanges(&mut self, client: &mut TestClient) {
        for number in 0..EXCHANGES {
            let exchange = &self.exchanges[number];
            let mut declare = ExchangeDeclareArguments::new(&exchange.name, exchange.kind);
            if self.one_in(4) {
                let alternate = self.random_exchange_name();
                declare.arguments = table(&json!({"alternate-exchange": alternate}));
            }
            declare.durable(true).internal(self.one_in(12));
            client.declare_exchange(&mut declare).await;
        }
    }

    async fn declare_policies(&mut self, node: &Node, vhost: &str) {
        // The priorities all differ, because RabbitMQ does not define which policy wins a tie.
        for (priority, pattern) in POLICY_PATTERNS.into_iter().enumerate() {
            let definition = if self.one_in(4) {
                // If this policy wins, it hides the alternate exchange of a lower policy.
                json!({"max-length": 100_000})
            } else {
                json!({"alternate-exchange": self.random_exchange_name()})
            };
            let policy = json!({
                "pattern": pattern,
                "priority": priority,
                "apply-to": pick(&mut self.rng, &["all", "exchanges", "exchanges", "queues"]),
                "definition": definition,
            });
            admin::put(node, &format!("policies/{vhost}/p{priority}"), policy).await;
        }
    }

    async fn declare_binding(&mut self, client: &mut TestClient) {
        let RandomExchange { name: source, kind } = pick(&mut self.rng, &self.exchanges);
        let wildcard_percent = if kind == "topic" { 40 } else { 0 };
        let key = loop {
            let key = self.random_key(wildcard_percent);
            // From RabbitMQ 4.3.5, a topic exchange rejects a binding with more than two `#`.
            if key.matches('#').count() < 3 {
                break key;
            }
        };
        let mut arguments = json!({});
        if kind == "headers" || self.one_in(10) {
            arguments = self.random_table();
        }
        if kind == "headers" && !self.one_in(5) {
            let modes = ["all", "any", "all-with-x", "any-with-x"];
            arguments["x-match"] = pick(&mut self.rng, &modes).into();
        }

        if self.one_in(8) {
            let destination = pick(&mut self.rng, &self.exchanges).name;
            let client = &mut client.inner;
            let bind = client.bind_exchange(&source, &destination, &key, &arguments);
            bind.await.unwrap();
        } else {
            let queue = pick(&mut self.rng, &self.queues);
            client.bind_with(&source, &queue, &key, &arguments).await;
        }
        self.bindings.push(RandomBinding {
            source,
            key,
            arguments,
        });
    }

    /// A line for `explain --batch`. Most messages match one of the bindings, or just miss it.
    pub(super) fn random_message(&mut self) -> Value {
        let binding = pick(&mut self.rng, &self.bindings);
        let exchange = if self.one_in(6) {
            self.random_exchange_name()
        } else {
            binding.source
        };

        let mut headers = self.random_table();
        for (name, value) in binding.arguments.as_object().unwrap() {
            if name != "x-match" && !self.one_in(4) {
                headers[name] = value.clone();
            }
        }
        for name in ["CC", "BCC"] {
            // Of 60 messages, one gets an invalid header, five get a list, and the rest get none.
            match self.rng.u8(..60) {
                // The broker closes the channel if this header is not a list.
                0 => headers[name] = json!("a"),
                1..6 => {
                    let first = self.key_near(&binding.key, &exchange);
                    let second = self.key_near(&binding.key, &exchange);
                    headers[name] = json!([first, 1, second]);
                }
                _ => {}
            }
        }
        let key = self.key_near(&binding.key, &exchange);
        json!({"exchange": exchange, "routing_key": key, "headers": headers})
    }

    /// A key that is likely to match the pattern. For the default exchange, it is a queue's name.
    fn key_near(&mut self, pattern: &str, exchange: &str) -> String {
        let choice = self.rng.u8(..4);
        if exchange.is_empty() {
            let mut names = self.queues.clone();
            names.push("nobody".into());
            return pick(&mut self.rng, &names);
        }
        // A random key, the pattern itself, or (half the time) the pattern with its wildcards
        // filled.
        match choice {
            0 => self.random_key(0),
            1 => pattern.to_owned(),
            _ => {
                let for_hash = self.random_key(0);
                let for_star = pick(&mut self.rng, &WORDS);
                pattern.replace('#', &for_hash).replace('*', for_star)
            }
        }
    }

    fn one_in(&mut self, chances: u8) -> bool {
        self.rng.u8(..chances) == 0
    }

    fn random_key(&mut self, wildcard_percent: u8) -> String {
        let mut words = Vec::new();
        for _ in 0..self.rng.usize(..5) {
            let is_wildcard = self.rng.u8(..100) < wildcard_percent;
            let choices: &[&str] = if is_wildcard { &["*", "#"] } else { &WORDS };
            words.push(pick(&mut self.rng, choices));
        }
        words.join(".")
    }

    /// Headers or binding arguments, with values that look similar but have different types.
    fn random_table(&mut self) -> Value {
        let values = json!([1, 1, 1.0, "1", true, "", 1u64 << 40, null, [1], [1.0], {"a": 1}]);
        let mut table = json!({});
        for _ in 0..self.rng.usize(..4) {
            let name = pick(&mut self.rng, &HEADER_NAMES);
            table[name] = pick(&mut self.rng, values.as_array().unwrap());
        }
        table
    }

    /// The name of one of the exchanges, of the default exchange, or of one that does not exist.
    fn random_exchange_name(&mut self) -> String {
        let mut names: Vec<&str> = self.exchanges.iter().map(|x| x.name.as_str()).collect();
        names.extend(["missing", ""]);
        pick(&mut self.rng, &names).to_owned()
    }
}
