//! Finds the queues that hold messages which went astray: those behind an alternate exchange or a
//! dead-letter exchange.
//!
//! Delays and retries use dead-letter exchanges too. A *delay queue* has no consumer, and passes
//! its messages on when they expire. It is left out, and so is the work queue that it feeds.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use crate::model::name::Name;
use crate::model::queue_type::QueueType;
use crate::model::topology::Destination;
use crate::model::value::Table;
use crate::routing::dead_letter::DeadLetterTarget;
use crate::routing::keyset::Network;
use crate::routing::route::{Message, Overlay, Router};

type Queues = Rc<BTreeSet<Name>>;

/// Each such queue of a vhost, with `alternate` or `dead-letter`. A stream is left out, because it
/// also grows while it is read.
pub(super) fn holding_queues(router: &Router<'_>) -> BTreeSet<(Name, &'static str)> {
    let ways = DeadLetterWays::of(router);
    let mut found = BTreeSet::new();
    let exchanges = router.vhost.exchanges.keys();
    let network = Network::declared(router);
    let alternates: BTreeSet<&Name> = exchanges
        .filter_map(|exchange| network.alternate(exchange))
        .collect();
    let alternates = alternates.into_iter().cloned().map(Destination::exchange);
    for queue in network.queues_behind(alternates) {
        found.insert((queue, "alternate"));
    }
    for (source, targets) in &ways.targets {
        let is_delay = ways.is_delay_queue(source);
        for target in targets.iter() {
            let is_work_queue = is_delay && ways.has_consumers(target);
            if !is_work_queue && !ways.is_retry_loop(source, target) && target != *source {
                found.insert((target.clone(), "dead-letter"));
            }
        }
    }
    found.retain(|(queue, _)| {
        let settings = router.queue_settings(queue);
        settings.is_some_and(|settings| !settings.is(QueueType::Stream))
            && !ways.is_delay_queue(queue)
    });
    found
}

struct DeadLetterWays<'w, 'a> {
    router: &'w Router<'a>,
    /// The queues that each queue's dead letters can reach.
    targets: BTreeMap<&'a Name, Queues>,
}

impl<'w, 'a> DeadLetterWays<'w, 'a> {
    fn of(router: &'w Router<'a>) -> Self {
        // One policy can give thousands of queues the same exchange and key.
        let mut known: BTreeMap<_, Queues> = BTreeMap::new();
        let mut targets = BTreeMap::new();
        for queue in router.vhost.queues.keys() {
            if let Some(target) = router.dead_letter_target(queue) {
                let reached = known
                    .entry((target.exchange, target.key))
                    .or_insert_with(|| Rc::new(reached_by(router, &target)));
                targets.insert(queue, Rc::clone(reached));
            }
        }
        Self { router, targets }
    }

    fn leads(&self, source: &Name, target: &Name) -> bool {
        let targets = self.targets.get(source);
        targets.is_some_and(|targets| targets.contains(target))
    }

    /// A policy for all queues also makes a dead-letter queue lead to itself. That is no way on.
    fn passes_on(&self, queue: &Name) -> bool {
        let targets = self.targets.get(queue);
        targets.is_some_and(|targets| !targets.is_empty() && !targets.contains(queue))
    }

    fn is_retry_loop(&self, source: &Name, target: &Name) -> bool {
        self.passes_on(target) && self.leads(target, source)
    }

    fn is_delay_queue(&self, queue: &Name) -> bool {
        let settings = self.router.queue_settings(queue);
        let has_ttl = settings.is_some_and(|settings| settings.ttl.value().is_some());
        has_ttl && self.passes_on(queue) && !self.has_consumers(queue)
    }

    fn has_consumers(&self, queue: &Name) -> bool {
        let queue = self.router.vhost.queues.get(queue);
        queue.is_some_and(|queue| queue.consumers > Some(0))
    }
}

/// Without a dead-letter key, any queue behind the exchange may get one.
fn reached_by(router: &Router<'_>, target: &DeadLetterTarget<'_>) -> BTreeSet<Name> {
    if let Some(key) = target.key {
        let headers = Table::default();
        let message = Message {
            exchange: target.exchange,
            routing_key: key,
            headers: &headers,
        };
        let letter = target.letter(&message);
        let overlay = Overlay::default();
        let route = letter.route(router, &overlay);
        return route.possible_queues().cloned().collect();
    }
    Network::declared(router).queues_behind([Destination::exchange(target.exchange.clone())])
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::read::import::{Chosen, Importer};

    /// Each queue is bound to the fanout exchange of its own name. Those whose names start with
    /// `work` have a consumer. The exchange `in` has the alternate exchange `strays`.
    fn found_among(queues: &Value) -> Vec<String> {
        let alternate = json!({"alternate-exchange": "strays"});
        let mut exchanges = vec![json!({"name": "in", "type": "direct", "arguments": alternate})];
        let mut declared = Vec::new();
        let mut bindings = Vec::new();
        for (name, arguments) in queues.as_object().unwrap() {
            exchanges.push(json!({"name": name, "type": "fanout", "arguments": {}}));
            declared.push(json!({"name": name, "durable": true, "arguments": arguments}));
            bindings.push(json!({
                "source": name, "destination": name, "destination_type": "queue",
                "routing_key": "", "arguments": {},
            }));
        }
        let file = json!({
            "exchanges": exchanges, "queues": declared, "bindings": bindings, "policies": [],
        });
        let mut importer = Importer::default();
        let bytes = file.to_string().into_bytes();
        importer.add("definitions", bytes, Chosen::ByName).unwrap();
        let mut snapshot = importer.finish(None).unwrap();
        for (name, queue) in &mut snapshot.vhosts.values_mut().next().unwrap().queues {
            queue.consumers = Some(name.starts_with(b"work").into());
        }
        let router = Router::new(&snapshot, &snapshot.default_vhost()).unwrap();
        let found = holding_queues(&router).into_iter();
        found
            .map(|(queue, kind)| format!("{kind} {}", queue.bare()))
            .collect()
    }

    fn to(exchange: &str) -> Value {
        json!({"x-dead-letter-exchange": exchange})
    }

    fn later_to(queue: &str) -> Value {
        json!({
            "x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue, "x-message-ttl": 9,
        })
    }

    #[test]
    fn queues_behind_alternate_and_dead_letter_exchanges_are_found() {
        let queues = json!({"work": to("morgue"), "morgue": to("morgue"), "strays": {}, "x": {}});
        let found = found_among(&queues);
        assert_eq!(found, ["dead-letter morgue", "alternate strays"]);
        let unconsumed = json!({"idle": later_to("morgue"), "morgue": {}});
        assert_eq!(found_among(&unconsumed), ["dead-letter morgue"]);
    }

    #[test]
    fn the_queues_of_delays_and_retries_are_left_out() {
        for queues in [
            json!({"delay": later_to("work"), "work": {}}),
            json!({"work": to("retry"), "retry": later_to("work")}),
            json!({"work": to("retry"), "retry": to("work")}),
            json!({"strays": {"x-queue-type": "stream"}}),
        ] {
            assert_eq!(found_among(&queues), [""; 0], "{queues}");
        }
    }
}
