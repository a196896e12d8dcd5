//! A simulated broker whose depths are old or whose messages are on their way, as a real one's are.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::analysis::losses::{Books, CloserLook, Loss, LossSurvey, Losses};
use crate::model::snapshot::Snapshot;
use crate::model::traffic::{
    ClusterTotals, Contents, CountOrigin, CountedType, Death, DeathCounter, Moved, NodeDeaths,
    QueueCounters, QueueCounts,
};
use crate::read::import::{Chosen, Importer};

const TICKS_IN_A_SECOND: u64 = 20;

#[derive(Default)]
pub(super) struct Queue {
    arguments: Value,
    incarnation: u64,
    pub(super) moved: Moved,
    pub(super) messages: u64,
    entered: u64,
    /// Published, and not yet in the queue.
    on_its_way: u64,
    statistics: Contents,
    /// At every third read, a message is delivered just after the depth was read.
    pub(super) has_late_deliveries: bool,
    /// So many further messages pass through at each tick, and some of them during each read.
    pub(super) flood: u64,
    /// What the management agent last collected.
    collected: (Moved, Contents),
    /// The chances in a hundred, at each tick, that a message is published, consumed or expires.
    pub(super) rates: [u64; 3],
    pub(super) is_deleted: bool,
    /// How many messages its consumer rejects at each tick.
    pub(super) rejections: u64,
    /// The commands of a quorum queue that wait for the disk.
    pub(super) unwritten_commands: u64,
    /// How many messages those acknowledge. Their channels have counted them as consumed.
    pub(super) unwritten_acknowledgements: u64,
}

pub(super) struct Cluster {
    pub(super) origin: CountOrigin,
    ticks: u64,
    random: u64,
    pub(super) queues: BTreeMap<&'static str, Queue>,
    pub(super) deaths: BTreeMap<DeathCounter, u64>,
    pub(super) totals: ClusterTotals,
    pub(super) incarnation: u64,
    /// The members other than the one that answers, and whether each can be read.
    pub(super) other_node: Option<bool>,
    /// Whether the nodes' counters are read beside the API.
    pub(super) has_prometheus: bool,
    /// So many messages are consumed during each read, after the queues' counts were taken.
    pub(super) late_acknowledgements: u64,
    /// All that a watcher has booked.
    pub(super) booked: Vec<Loss>,
}

impl Cluster {
    /// The exchange `parking` leads to queue `parked` for the key `k`. `nowhere` has no binding.
    pub(super) fn new(origin: CountOrigin, seed: u64) -> Self {
        let mut cluster = Self {
            origin,
            ticks: 0,
            random: seed,
            queues: BTreeMap::new(),
            deaths: BTreeMap::new(),
            totals: ClusterTotals::default(),
            incarnation: 1,
            other_node: None,
            has_prometheus: false,
            late_acknowledgements: 0,
            booked: Vec::new(),
        };
        cluster.declare("parked", json!({}));
        cluster
    }

    pub(super) fn declare(&mut self, name: &'static str, arguments: Value) {
        let queue = self.queues.entry(name).or_default();
        // From 4.0 a new queue inherits the counts of one that was just deleted.
        let moved = match self.origin.is_exact() {
            true => queue.moved,
            false => Moved::default(),
        };
        *queue = Queue {
            arguments,
            moved,
            incarnation: queue.incarnation + 1,
            ..Queue::default()
        };
    }

    pub(super) fn queue(&mut self, name: &str) -> &mut Queue {
        self.queues.get_mut(name).unwrap()
    }

    pub(super) fn publish(&mut self, name: &str, count: u64) {
        *self.totals.routed.get_or_insert(0) += count;
        self.queue(name).moved.published += count;
        self.put_in(name, count);
    }

    /// As a dead letter or a message from MQTT comes, with no channel to count it.
    pub(super) fn put_in(&mut self, name: &str, count: u64) {
        self.queue(name).messages += count;
        self.queue(name).entered += count;
    }

    pub(super) fn consume(&mut self, name: &str, count: u64) {
        self.totals.consumed += count;
        let queue = self.queue(name);
        queue.messages -= count;
        queue.moved.delivered += count;
        queue.moved.acked += count;
    }

    pub(super) fn kill(&mut self, name: &str, death: Death, count: u64) {
        let queue = self.queue(name);
        queue.messages -= count;
        match death {
            Death::Rejected => queue.moved.delivered += count,
            Death::DeliveryLimit => {
                queue.moved.delivered += 2 * count;
                queue.moved.redelivered += count;
            }
            Death::Expired | Death::MaxLength => {}
        }
        let exchange = queue.arguments["x-dead-letter-exchange"].clone();
        let counter = DeathCounter {
            death,
            kind: queue.kind(),
            forwarded: exchange == "parking" || exchange == "nowhere",
        };
        if exchange == "parking" && queue.arguments["x-dead-letter-routing-key"] == "k" {
            self.put_in("parked", count);
        }
        *self.deaths.entry(counter).or_default() += count;
    }

    pub(super) fn lose(&mut self, name: &'static str, arguments: Value, death: Death, count: u64) {
        self.declare(name, arguments);
        self.publish(name, count);
        self.kill(name, death, count);
    }

    pub(super) fn delete(&mut self, name: &str) {
        self.totals.deleted_queues += 1;
        self.queue(name).is_deleted = true;
        self.queue(name).messages = 0;
    }

    /// The messages stay, and all counts begin again.
    pub(super) fn restart(&mut self) {
        self.incarnation += 1;
        self.deaths.clear();
        self.totals = ClusterTotals::default();
        for queue in self.queues.values_mut() {
            queue.moved = Moved::default();
            queue.collected.0 = Moved::default();
            queue.incarnation += 1;
        }
    }

    fn chance(&mut self, in_a_hundred: u64) -> bool {
        self.random = self.random.wrapping_mul(6_364_136_223_846_793_005);
        self.random = self.random.wrapping_add(1_442_695_040_888_963_407);
        (self.random >> 33) % 100 < in_a_hundred
    }

    pub(super) fn pass(&mut self, seconds: f64) {
        let names: Vec<&str> = self.queues.keys().copied().collect();
        for _ in 0..(seconds * TICKS_IN_A_SECOND as f64).round() as u64 {
            self.ticks += 1;
            for (phase, name) in (0..).step_by(37).zip(&names) {
                self.tick(name, phase);
            }
        }
    }

    fn tick(&mut self, name: &str, phase: u64) {
        let arrived = std::mem::take(&mut self.queue(name).on_its_way);
        self.put_in(name, arrived);
        let [publishes, consumes, expiries] = self.queue(name).rates;
        if self.chance(publishes) {
            self.publish(name, 1);
            if self.chance(15) {
                let queue = self.queue(name);
                queue.messages -= 1;
                queue.entered -= 1;
                queue.on_its_way = 1;
            }
        }
        if self.chance(consumes) && self.queue(name).messages > 0 {
            self.consume(name, 1);
        }
        if self.chance(expiries) && self.queue(name).messages > 0 {
            self.kill(name, Death::Expired, 1);
        }
        let rejections = self.queue(name).rejections;
        if rejections > 0 {
            self.publish(name, rejections);
            self.kill(name, Death::Rejected, rejections);
        }
        let flood = self.queue(name).flood;
        self.publish(name, flood);
        self.consume(name, flood);
        let ticks = self.ticks;
        let interval = 5 * TICKS_IN_A_SECOND;
        let queue = self.queue(name);
        if (ticks + phase).is_multiple_of(interval) {
            queue.statistics.messages = queue.messages + queue.unwritten_acknowledgements;
            queue.statistics.unacknowledged = queue.unwritten_acknowledgements;
            queue.statistics.stamp += 1;
        }
        if ticks.is_multiple_of(interval) {
            queue.collected = (queue.moved, queue.statistics);
        }
    }

    pub(super) fn now(&self) -> f64 {
        self.ticks as f64 / TICKS_IN_A_SECOND as f64
    }

    pub(super) fn read(&self, look: &CloserLook) -> QueueCounters {
        let is_api = self.origin == CountOrigin::Api;
        let mut node = NodeDeaths {
            node: "a".into(),
            deaths: (!is_api || self.has_prometheus)
                .then(|| self.deaths.clone().into_iter().collect()),
            ..NodeDeaths::default()
        };
        node.restart_signs.incarnation = Some(self.incarnation);
        let mut read = QueueCounters {
            origin: self.origin,
            nodes: vec![node],
            totals: Some(ClusterTotals {
                consumed: self.totals.consumed + self.late_acknowledgements,
                consumed_meanwhile: self.late_acknowledgements,
                ..self.totals
            }),
            ..QueueCounters::default()
        };
        match self.other_node {
            Some(true) => read.nodes.push(NodeDeaths {
                node: "b".into(),
                deaths: Some(Vec::new()),
                ..NodeDeaths::default()
            }),
            Some(false) => read.unread.push("b".into()),
            None => {}
        }
        for (name, queue) in &self.queues {
            if queue.is_deleted && !self.origin.is_exact() {
                continue;
            }
            let mut counts = QueueCounts {
                place: ("/".into(), (*name).into()),
                kind: Some(queue.kind()),
                moved: queue.moved,
                contents: Some(queue.statistics),
                is_deleted: queue.is_deleted,
                ..QueueCounts::default()
            };
            let is_classic = queue.kind() == CountedType::Classic;
            if is_api {
                counts.moved = queue.collected.0;
                counts.contents = Some(queue.collected.1);
                counts.is_busy =
                    queue.rates != [0; 3] || queue.collected.1.messages != queue.messages;
            } else if self.origin.can_ask_queues() && is_classic && !queue.is_deleted {
                counts.incarnation = Some(queue.incarnation);
                counts.is_fresh = self.incarnation == 1;
            }
            if look.queues.contains(&counts.place) {
                let unacknowledged = queue.unwritten_acknowledgements;
                counts.contents = Some(Contents {
                    messages: queue.messages + unacknowledged + queue.unwritten_commands,
                    unacknowledged,
                    is_live: true,
                    entered: is_classic.then_some(queue.entered),
                    ..Contents::default()
                });
                counts.moved.delivered += queue.flood / 2;
                counts.moved.acked += queue.flood / 2;
                counts.movement = queue.flood + 2 * queue.unwritten_commands;
            }
            if queue.has_late_deliveries && self.ticks.is_multiple_of(3) {
                counts.moved.delivered += 2;
            }
            read.queues.push(counts);
        }
        read
    }

    pub(super) fn snapshot(&self) -> Snapshot {
        let existing = self.queues.iter().filter(|(_, queue)| !queue.is_deleted);
        let queues: Vec<Value> = existing
            .map(|(name, it)| json!({"vhost": "/", "name": name, "arguments": it.arguments}))
            .collect();
        let exchange = |name| json!({"vhost": "/", "name": name, "type": "direct"});
        let definitions = json!({
            "rabbit_version": "4.2.5",
            "policies": [],
            "queues": queues,
            "exchanges": [exchange("parking"), exchange("nowhere")],
            "bindings": [{
                "vhost": "/", "source": "parking", "routing_key": "k",
                "destination": "parked", "destination_type": "queue",
            }],
        });
        let mut importer = Importer::default();
        let bytes = definitions.to_string().into_bytes();
        importer.add("definitions", bytes, Chosen::ByName).unwrap();
        let mut snapshot = importer.finish(None).unwrap();
        snapshot.taken_at = Some(self.ticks.to_string());
        snapshot
    }

    pub(super) fn run(&mut self, survey: &mut LossSurvey) {
        while let Some((pause, look)) = survey.next_read() {
            self.pass(pause.as_secs_f64());
            survey.record(self.now(), self.read(&look));
        }
    }

    pub(super) fn survey(&mut self) -> Losses {
        let mut survey = LossSurvey::thorough(Some(&self.snapshot()));
        self.run(&mut survey);
        survey.finish(&[], None)
    }

    /// Polls every five seconds, and returns what the polls gave as recent.
    pub(super) fn watch(&mut self, books: &mut Books, polls: usize) -> Vec<Loss> {
        let mut recent = Vec::new();
        for _ in 0..polls {
            let look = books.closer_look();
            recent.extend(self.poll(books, &look));
        }
        recent
    }

    pub(super) fn poll(&mut self, books: &mut Books, look: &CloserLook) -> Vec<Loss> {
        let new = books.observe(self.now(), &self.read(look), Some(&self.snapshot()));
        self.booked.extend(new.earlier);
        self.booked.extend(new.recent.clone());
        self.pass(5.05);
        new.recent
    }
}

impl Queue {
    fn kind(&self) -> CountedType {
        let name = self.arguments["x-queue-type"].as_str().unwrap_or("classic");
        CountedType::parse(name.as_bytes()).unwrap()
    }
}
