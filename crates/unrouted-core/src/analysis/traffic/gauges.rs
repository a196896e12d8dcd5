//! The figures that a watcher takes from each snapshot for its metrics.

use super::holding_queues::holding_queues;
use crate::analysis::links::{self, LinkHealth};
use crate::model::name::Name;
use crate::model::rule::Cause;
use crate::model::snapshot::Snapshot;
use crate::routing::route::Router;

/// What a snapshot shows of links and queues.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Gauges {
    /// The links that are known to be up or down.
    pub links: Vec<LinkHealth>,
    /// The fullest first. A queue whose depth was not read is left out.
    pub holding_queues: Vec<HoldingQueue>,
    /// The vhost, the queue and the cause of each loss that a queue's settings provide for.
    pub likely_losses: Vec<(Name, Name, Cause)>,
}

/// A queue behind an alternate exchange or a dead-letter exchange, but not one of a delay or retry.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HoldingQueue {
    pub vhost: Name,
    pub queue: Name,
    /// `alternate` or `dead-letter`.
    pub kind: &'static str,
    /// How many messages wait for a consumer.
    pub ready: u64,
}

impl Gauges {
    pub fn of(snapshot: &Snapshot) -> Self {
        let mut gauges = Self {
            links: links::health(snapshot),
            ..Self::default()
        };
        for (name, vhost) in &snapshot.vhosts {
            let router = Router::of(snapshot, name, vhost);
            for (queue, kind) in holding_queues(&router) {
                if let Some(ready) = vhost.queues.get(&queue).and_then(|queue| queue.ready) {
                    gauges.holding_queues.push(HoldingQueue {
                        vhost: name.clone(),
                        queue,
                        kind,
                        ready,
                    });
                }
            }
            for queue in vhost.queues.keys() {
                for cause in likely_causes(&router, queue) {
                    let loss = (name.clone(), queue.clone(), cause);
                    gauges.likely_losses.push(loss);
                }
            }
        }
        gauges
            .holding_queues
            .sort_by_key(|queue| std::cmp::Reverse(queue.ready));
        gauges
    }
}

fn likely_causes(router: &Router<'_>, queue: &Name) -> Vec<Cause> {
    let Some(settings) = router.queue_settings(queue) else {
        return Vec::new();
    };
    let mut causes = Vec::new();
    if settings.ttl.value().is_some() {
        causes.push(Cause::Expired);
    }
    if settings.may_push_out() {
        causes.push(Cause::MaxLength);
    }
    if settings.delivery_limit.value().is_some() {
        causes.push(Cause::DeliveryLimit);
    }
    if settings.dead_letter_exchange.name().is_some() {
        // The queue passes on what dies in it, so it loses only what no other queue takes.
        causes = vec![Cause::DeadLetterUnroutable];
    }
    causes
}
