//! Makes random topologies with delay queues, shovels and federation, over two clusters.
//!
//! A *site* is one vhost of one cluster. A topology's exchanges are numbered, and a shovel leads only
//! to a later one, so that no message goes round for ever. Dead letters and federation may also
//! lead back, since the broker itself ends their cycles.

use fastrand::Rng;
use serde_json::{Value, json};

pub(super) const VHOSTS: [&str; 2] = ["a", "b"];
const EXCHANGES: usize = 6;
const KEYS: [&str; 4] = ["a", "b", "a.b", "b.a"];
const PATTERNS: [&str; 6] = ["#", "a.#", "#.a", "*", "*.*", "b.#"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Site {
    pub(super) cluster: usize,
    pub(super) vhost: &'static str,
}

/// What a test must do to see the messages of a queue.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum QueueRole {
    /// Messages stay in it.
    End,
    /// It is federated, so it needs a consumer.
    Consumed,
    /// It must end up empty.
    Passage,
}

pub(super) struct Publish {
    pub(super) site: Site,
    pub(super) exchange: String,
    pub(super) key: String,
    pub(super) headers: Value,
    pub(super) expiration: Option<&'static str>,
    /// Whether its topology is on one cluster, and can be explained from the definitions alone.
    pub(super) is_local: bool,
}

#[derive(Clone)]
struct Exchange {
    site: Site,
    name: String,
    kind: &'static str,
}

pub(super) struct Generator {
    rng: Rng,
    /// For each cluster, the start of a URI by which the other one reaches it.
    uris: [String; 2],
    /// For each cluster, its definitions.
    pub(super) definitions: [Value; 2],
    pub(super) link_counts: [usize; 2],
    pub(super) queues: Vec<(Site, String, QueueRole)>,
    pub(super) publishes: Vec<Publish>,
    /// The exchanges of the present topology.
    exchanges: Vec<Exchange>,
    is_local: bool,
    names_given: usize,
}

impl Generator {
    pub(super) fn new(seed: u64, uris: [String; 2]) -> Self {
        let empty = json!({"exchanges": [], "queues": [], "bindings": [], "policies": [], "parameters": []});
        Self {
            rng: Rng::with_seed(seed),
            uris,
            definitions: [empty.clone(), empty],
            link_counts: [0, 0],
            queues: Vec::new(),
            publishes: Vec::new(),
            exchanges: Vec::new(),
            is_local: false,
            names_given: 0,
        }
    }

    /// Adds a topology that shares no object with the earlier ones. With `only_cluster`, it is local.
    pub(super) fn add_topology(&mut self, only_cluster: Option<usize>) {
        self.is_local = only_cluster.is_some();
        self.exchanges.clear();
        let mut site = self.random_site(only_cluster);
        for _ in 0..EXCHANGES {
            if self.rng.u8(..3) > 0 {
                site = self.random_site(only_cluster);
            }
            let name = self.name("x");
            let kind = self.pick(&["topic", "topic", "direct", "fanout"]);
            self.exchanges.push(Exchange { site, name, kind });
        }
        for (index, exchange) in self.exchanges.clone().iter().enumerate() {
            self.add_exchange(index, exchange);
            for _ in 0..self.rng.usize(1..=2) {
                let queue = self.add_some_queue(index);
                self.bind(exchange, &queue);
            }
            if self.rng.u8(..6) == 0
                && let Some(target) = self.later_exchange(index)
            {
                let key = self.binding_key(exchange);
                let source = json!({"src-exchange": exchange.name, "src-exchange-key": key});
                self.add_shovel(exchange.site, source, &target);
            }
            if self.rng.u8(..4) > 0 {
                self.federate(index);
            }
            self.add_publishes(index, exchange);
        }
    }

    fn add_exchange(&mut self, index: usize, exchange: &Exchange) {
        let mut arguments = json!({});
        if self.rng.u8(..4) == 0
            && let Some(alternate) = self.later_exchange(index)
            && alternate.site == exchange.site
        {
            arguments["alternate-exchange"] = json!(alternate.name);
        }
        let object = json!({"name": exchange.name, "type": exchange.kind, "durable": true, "arguments": arguments});
        self.declare(exchange.site, "exchanges", object);
    }

    fn add_some_queue(&mut self, index: usize) -> String {
        let site = self.exchanges[index].site;
        match (self.rng.u8(..20), self.later_exchange(index)) {
            (0..7, _) => self.add_delay_queue(index, 0),
            (7..11, Some(target)) => {
                let queue = self.add_queue(site, json!({}), QueueRole::Passage);
                self.add_shovel(site, json!({"src-queue": queue}), &target);
                queue
            }
            // Definitions do not show the consumers on which these two depend.
            (11, _) if !self.is_local => {
                self.add_queue(site, json!({"x-max-length": 0}), QueueRole::Passage)
            }
            (12, _) if !self.is_local => self.add_federated_queue(site),
            _ => self.add_queue(site, json!({}), QueueRole::End),
        }
    }

    /// A delay queue that is bound to exchange `index`, or is `depth` such queues behind it.
    fn add_delay_queue(&mut self, index: usize, depth: usize) -> String {
        let site = self.exchanges[index].site;
        let mut settings = self.dead_letter_settings(index, depth);
        let mut arguments = json!({});
        match self.rng.u8(..10) {
            0 => settings["max-length"] = json!(0),
            _ => settings["message-ttl"] = json!(self.rng.u8(..30)),
        }
        if settings["max-length"].is_null() && self.rng.u8(..4) == 0 {
            arguments["x-queue-type"] = json!("quorum");
            if self.rng.u8(..4) > 0 {
                settings["dead-letter-strategy"] = json!("at-least-once");
                settings["overflow"] = json!("reject-publish");
            }
        } else if self.rng.u8(..4) == 0 {
            let queue = self.add_queue(site, arguments, QueueRole::Passage);
            self.add_policy(site, &queue, settings);
            return queue;
        }
        for (name, value) in settings.as_object().unwrap() {
            arguments[format!("x-{name}")] = value.clone();
        }
        self.add_queue(site, arguments, QueueRole::Passage)
    }

    fn dead_letter_settings(&mut self, index: usize, depth: usize) -> Value {
        let site = self.exchanges[index].site;
        let same_site = self.exchanges[index..]
            .iter()
            .filter(|exchange| exchange.site == site);
        let names: Vec<String> = same_site.map(|exchange| exchange.name.clone()).collect();
        let exchange = &names[self.rng.usize(..names.len())];
        match self.rng.u8(..12) {
            0 => json!({"dead-letter-exchange": "missing"}),
            1..4 if depth < 4 => {
                let next = self.add_delay_queue(index, depth + 1);
                json!({"dead-letter-exchange": "", "dead-letter-routing-key": next})
            }
            4..8 => {
                json!({"dead-letter-exchange": exchange, "dead-letter-routing-key": self.pick(&KEYS)})
            }
            _ => json!({"dead-letter-exchange": exchange}),
        }
    }

    /// Gives the upstream queue.
    fn add_federated_queue(&mut self, site: Site) -> String {
        let upstream = self.add_queue(site, json!({}), QueueRole::Passage);
        let downstream_site = self.random_site(Some(1 - site.cluster));
        let downstream = self.add_queue(downstream_site, json!({}), QueueRole::Consumed);
        self.add_upstream(
            downstream_site,
            &downstream,
            site,
            json!({"queue": upstream}),
        );
        upstream
    }

    fn add_shovel(&mut self, source: Site, mut value: Value, target: &Exchange) {
        let home = if self.rng.bool() { source } else { target.site };
        value["src-uri"] = json!(self.uri(home, source));
        value["dest-uri"] = json!(self.uri(home, target.site));
        value["ack-mode"] = json!(self.pick(&["on-confirm", "on-publish", "no-ack"]));
        match self.rng.u8(..5) {
            0 => {
                value["dest-queue"] = json!(self.add_queue(target.site, json!({}), QueueRole::End))
            }
            choice => {
                value["dest-exchange"] = json!(target.name);
                if choice > 2 {
                    value["dest-exchange-key"] = json!(self.pick(&KEYS));
                }
            }
        }
        self.add_parameter(home, "shovel", value);
    }

    /// Makes an exchange receive from the one before it. The first receives from the second, which
    /// can close a ring.
    fn federate(&mut self, index: usize) {
        let upstream = self.exchanges[index.abs_diff(1)].clone();
        let downstream = self.exchanges[index].clone();
        if upstream.site != downstream.site {
            let value = json!({"exchange": upstream.name, "max-hops": self.rng.u8(1..=2)});
            self.add_upstream(downstream.site, &downstream.name, upstream.site, value);
        }
    }

    fn add_upstream(&mut self, site: Site, downstream: &str, upstream: Site, mut value: Value) {
        value["uri"] = json!(self.uri(site, upstream));
        let name = self.add_parameter(site, "federation-upstream", value);
        self.add_policy(site, downstream, json!({"federation-upstream": name}));
    }

    fn add_publishes(&mut self, index: usize, exchange: &Exchange) {
        let mut publishes = Vec::new();
        for key in KEYS {
            let headers = match self.rng.u8(..6) {
                0 => json!({"CC": [self.pick(&KEYS)]}),
                1 => json!({"BCC": [self.pick(&KEYS)]}),
                _ => json!({}),
            };
            publishes.push((exchange.name.clone(), key.to_owned(), headers, None));
        }
        if self.rng.u8(..4) == 0 {
            let arguments = json!({
                "x-dead-letter-exchange": self.exchanges[index].name,
                "x-dead-letter-routing-key": self.pick(&KEYS),
            });
            let queue = self.add_queue(exchange.site, arguments, QueueRole::Passage);
            publishes.push((String::new(), queue, json!({}), Some("10")));
        }
        for (name, key, headers, expiration) in publishes {
            self.publishes.push(Publish {
                site: exchange.site,
                exchange: name,
                key,
                headers,
                expiration,
                is_local: self.is_local,
            });
        }
    }

    fn add_queue(&mut self, site: Site, arguments: Value, role: QueueRole) -> String {
        let name = self.name("q");
        self.declare(
            site,
            "queues",
            json!({"name": name, "durable": true, "arguments": arguments}),
        );
        self.queues.push((site, name.clone(), role));
        name
    }

    fn bind(&mut self, exchange: &Exchange, queue: &str) {
        let binding = json!({
            "source": exchange.name,
            "destination": queue,
            "destination_type": "queue",
            "routing_key": self.binding_key(exchange),
            "arguments": {},
        });
        self.declare(exchange.site, "bindings", binding);
    }

    fn add_policy(&mut self, site: Site, object: &str, definition: Value) {
        let policy = json!({
            "name": self.name("policy"),
            "pattern": format!("^{object}$"),
            "apply-to": "all",
            "priority": 0,
            "definition": definition,
        });
        self.declare(site, "policies", policy);
    }

    fn add_parameter(&mut self, site: Site, component: &str, value: Value) -> String {
        let name = self.name("link");
        self.declare(
            site,
            "parameters",
            json!({"component": component, "name": name, "value": value}),
        );
        self.link_counts[site.cluster] += 1;
        name
    }

    fn declare(&mut self, site: Site, list: &str, mut object: Value) {
        object["vhost"] = json!(site.vhost);
        let list = self.definitions[site.cluster][list].as_array_mut().unwrap();
        list.push(object);
    }

    fn uri(&self, from: Site, to: Site) -> String {
        if from.cluster == to.cluster {
            return format!("amqp:///{}", to.vhost);
        }
        format!("{}{}", self.uris[to.cluster], to.vhost)
    }

    fn later_exchange(&mut self, index: usize) -> Option<Exchange> {
        self.rng.choice(&self.exchanges[index + 1..]).cloned()
    }

    fn binding_key(&mut self, exchange: &Exchange) -> &'static str {
        match exchange.kind {
            "topic" => self.pick(&PATTERNS),
            _ => self.pick(&KEYS),
        }
    }

    fn random_site(&mut self, only_cluster: Option<usize>) -> Site {
        Site {
            cluster: only_cluster.unwrap_or_else(|| self.rng.usize(..2)),
            vhost: self.pick(&VHOSTS),
        }
    }

    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.rng.usize(..choices.len())]
    }

    fn name(&mut self, prefix: &str) -> String {
        self.names_given += 1;
        format!("{prefix}{}", self.names_given)
    }
}
