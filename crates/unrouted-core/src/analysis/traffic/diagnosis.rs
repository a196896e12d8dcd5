//! Joins an exchange's counters, the audit and its queues' state into a cause.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::replies::counts_replies_as_drops;
use super::{Drops, Flow};
use crate::analysis::audit::{Audit, Defect};
use crate::analysis::explain::would_reject;
use crate::model::coverage::{Evidence, Scope};
use crate::model::finding::{Finding, Severity};
use crate::model::name::Name;
use crate::model::phrase::{count, list};
use crate::model::topology::{Destination, Queue};
use crate::routing::keyset::Network;
use crate::routing::queue::QueueType;
use crate::routing::route::Router;

pub(crate) const RULE: &str = "losing-messages";

struct Case<'c, 'a> {
    audit: &'c Audit<'a>,
    network: Network<'c, 'a>,
    exchange: &'c Name,
    flow: &'c Flow,
}

pub(crate) fn diagnose<'a>(audit: &Audit<'a>, router: &Router<'a>) -> Vec<Finding> {
    let flows = audit
        .snapshot
        .traffic
        .flows
        .iter()
        .filter(|((vhost, exchange), _)| vhost == audit.name && router.knows(exchange));
    let of_flow = |((_, exchange), flow): (&(Name, Name), &Flow)| {
        let flow = &with_replies_apart(flow, exchange, audit.snapshot.rabbitmq_version.as_deref());
        let case = Case {
            audit,
            network: Network::declared(router),
            exchange,
            flow,
        };
        [
            case.unrouted(),
            case.replied(),
            case.caught(),
            case.rejected(),
            case.unconsumed(),
            case.held(),
        ]
    };
    flows.flat_map(of_flow).flatten().collect()
}

/// An older snapshot has not told possible replies from drops, so any of its default exchange's drops may be one.
fn with_replies_apart<'f>(flow: &'f Flow, exchange: &Name, version: Option<&str>) -> Cow<'f, Flow> {
    if exchange.is_empty() && flow.possible_replies.is_none() && counts_replies_as_drops(version) {
        return Cow::Owned(Flow {
            possible_replies: Some(flow.drops.total()),
            drops: Drops::default(),
            ..flow.clone()
        });
    }
    Cow::Borrowed(flow)
}

impl<'a> Case<'_, 'a> {
    fn finding(
        &self,
        cause: &'static str,
        severity: Severity,
        what: String,
        advice: &str,
    ) -> Finding {
        let span = match self.audit.snapshot.traffic.seconds {
            Some(seconds) => format!("in the last {}", count(seconds.round() as usize, "second")),
            None => "by the broker's counters, which may go back to its start".into(),
        };
        let (published, drops) = (
            count(self.flow.published as usize, "message"),
            self.flow.drops,
        );
        let details = vec![format!(
            "Of {published} {span}, {} were dropped and {} returned.",
            drops.dropped, drops.returned
        )];
        let finding =
            Finding::new(RULE, severity, self.audit.name, what, advice).at_exchange(self.exchange);
        Finding {
            cause: Some(cause),
            details,
            ..finding
        }
    }

    /// A dead binding that starves one queue of two shows in no counter, so any traffic is enough to name it.
    fn unrouted(&self) -> Option<Finding> {
        let behind = self.network.downstream([self.exchange.clone()]);
        let dead: Vec<_> = self
            .audit
            .faults
            .iter()
            .filter(|fault| fault.defect == Defect::Dead && behind.contains(&fault.exchange))
            .collect();
        let lost = count(self.flow.drops.total() as usize, "message");
        if !dead.is_empty() {
            let nodes: BTreeSet<&Name> = dead
                .iter()
                .flat_map(|fault| &fault.nodes)
                .map(|node| &self.audit.snapshot.nodes[*node].name)
                .collect();
            let effect = if self.flow.drops.total() > 0 {
                format!("{lost} reached no queue")
            } else {
                "messages arrive".into()
            };
            let what = format!(
                "{effect}, and the listed binding {} is dead on {}",
                list(dead.iter().map(|fault| &fault.binding)),
                list(nodes.iter().map(|node| node.bare()))
            );
            let finding = self.finding(
                "dead-binding",
                Severity::Warning,
                what,
                "Run `unrouted repair`. If drops go on, other keys match no binding.",
            );
            return Some(Finding {
                nodes: nodes.into_iter().cloned().collect(),
                ..finding
            });
        }
        let tables = Scope::of(Evidence::Audit)
            .in_vhost(self.audit.name)
            .at_exchange(self.exchange);
        let why = match self.exchange.is_empty() {
            true => "their keys name no queue",
            false if self.audit.snapshot.nodes.is_empty() => {
                "their keys match no binding, or one that is dead, which only node access shows"
            }
            false if !self.audit.snapshot.coverage().is_known(tables) => {
                "their keys match no binding, or one that is dead in a routing table that was not examined"
            }
            false => "their keys match no binding that leads to one",
        };
        let advice = "`unrouted sample` names the keys and who sends them, and `unrouted explain` the smallest fix.";
        (self.flow.drops.total() > 0).then(|| {
            self.finding(
                "no-matching-binding",
                Severity::Warning,
                format!("{lost} reached no queue: {why}"),
                advice,
            )
        })
    }

    fn replied(&self) -> Option<Finding> {
        let replies = self.flow.possible_replies();
        if replies == 0 {
            return None;
        }
        let what = format!(
            "the default exchange counted {} as unroutable, but before RabbitMQ 4.2 it also counts each direct reply \
             that arrives",
            count(replies as usize, "message")
        );
        let advice = "If clients of this vhost use direct reply-to, this is normal. If none does, these messages were \
                      lost: their keys name no queue.";
        let finding = Finding::new(RULE, Severity::Info, self.audit.name, what, advice)
            .at_exchange(self.exchange);
        Some(Finding {
            cause: Some("possible-replies"),
            ..finding
        })
    }

    /// No counter shows a catch. It follows from copies in queues that only the alternate leads to.
    fn caught(&self) -> Option<Finding> {
        let alternate = self
            .network
            .alternate(self.exchange)
            .filter(|_| !self.exchange.is_empty())?;
        let mut queues = self
            .network
            .queues_behind([Destination::exchange(alternate.clone())]);
        queues.retain(|queue| self.flow.routed.contains_key(queue));
        queues.first()?;
        let bound = self.network.queues_behind(
            self.network
                .bindings(self.exchange)
                .into_iter()
                .map(|binding| binding.destination.clone()),
        );
        let caught = list(queues.difference(&bound));
        let what = format!(
            "messages match no binding, and the alternate exchange {alternate} takes them to {caught}"
        );
        (!caught.is_empty()).then(|| {
            self.finding(
                "alternate-exchange",
                Severity::Info,
                what,
                "They are kept, but not where their publisher meant. Their keys are in that queue.",
            )
        })
    }

    fn queues(&self, chosen: impl Fn(&'a Name, &'a Queue) -> bool) -> Option<String> {
        let fed = self
            .flow
            .routed
            .keys()
            .filter_map(|queue| self.audit.vhost.queues.get_key_value(queue));
        Some(list(
            fed.filter(|(name, queue)| chosen(name, queue))
                .map(|(name, _)| name),
        ))
        .filter(|names| !names.is_empty())
    }

    fn rejected(&self) -> Option<Finding> {
        let queues =
            self.queues(|name, _| would_reject(self.network.router, name) == Some(true))?;
        let what = format!(
            "messages are routed to queue {queues}, which rejects them: it is full, or down"
        );
        Some(self.finding(
            "queue-rejects",
            Severity::Warning,
            what,
            "A publisher without confirms is not told. Consume from the queue, or raise its limit.",
        ))
    }

    fn unconsumed(&self) -> Option<Finding> {
        let queues = self.queues(|_, queue| {
            let is_stream = self.audit.vhost.queue_type(queue).value() == Some(QueueType::Stream);
            queue.consumers == Some(0) && queue.ready > Some(0) && !is_stream
        })?;
        let what = format!("queue {queues} takes the messages, and nobody consumes them");
        Some(self.finding(
            "no-consumer",
            Severity::Info,
            what,
            "The routing works. Look at the consumer.",
        ))
    }

    fn held(&self) -> Option<Finding> {
        let queues = self.queues(|_, queue| queue.unacknowledged > Some(0))?;
        let what =
            format!("queue {queues} takes the messages, and a consumer holds some unacknowledged");
        Some(self.finding(
            "unacknowledged",
            Severity::Info,
            what,
            "That is normal while they are being worked on. If it lasts, the consumer is stuck.",
        ))
    }
}
