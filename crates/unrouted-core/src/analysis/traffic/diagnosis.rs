//! Says why an exchange's messages do not reach a consumer.
//!
//! A *diagnosis* joins the exchange's counters (its *flow*) with the audit of its bindings and the
//! state of its queues. A *drop* is a message that reached no queue, whether the broker dropped or
//! returned it. A *possible reply* is a message that the broker counted as unroutable, but that may
//! be a direct reply that arrived. Before RabbitMQ 4.2 the counters do not tell the two apart.

use std::borrow::Cow;
use std::collections::BTreeSet;

use crate::analysis::audit::{Audit, Defect};
use crate::analysis::explain::would_reject;
use crate::analysis::lint::set_by_policy;
use crate::model::coverage::{Evidence, Scope};
use crate::model::finding::{Finding, Severity};
use crate::model::name::Name;
use crate::model::phrase::{agree, count, list, named};
use crate::model::queue_type::QueueType;
use crate::model::rule::{Cause, Rule};
use crate::model::topology::{Destination, Queue};
use crate::model::traffic::{Drops, Flow, counts_replies_as_drops};
use crate::routing::keyset::Network;
use crate::routing::links::LinkIndex;
use crate::routing::policy::Setting;
use crate::routing::route::Router;

/// The `losing-messages` findings of one vhost.
pub(crate) fn diagnose<'a>(
    audit: &Audit<'a>,
    router: &Router<'a>,
    links: &LinkIndex<'a>,
) -> Vec<Finding> {
    let version = audit.snapshot.rabbitmq_version.as_deref();
    let mut findings = Vec::new();
    for ((vhost, exchange), flow) in &audit.snapshot.traffic.flows {
        if vhost != audit.name || !router.may_have_exchange(exchange) {
            continue;
        }
        let flow = separate_replies(flow, exchange, version);
        let diagnosis = Diagnosis {
            audit,
            links,
            network: Network::declared(router),
            exchange,
            flow: &flow,
        };
        let candidates = [
            diagnosis
                .dead_binding()
                .or_else(|| diagnosis.no_matching_binding()),
            diagnosis.possible_replies(),
            diagnosis.alternate_exchange(),
            diagnosis.queue_rejects(),
            diagnosis.no_consumer(),
            diagnosis.unacknowledged(),
        ];
        findings.extend(candidates.into_iter().flatten());
    }
    findings
}

/// A snapshot that does not state `possible_replies` has them among its drops. If its RabbitMQ
/// version counts replies as drops, every drop of the default exchange may be a reply.
fn separate_replies<'f>(flow: &'f Flow, exchange: &Name, version: Option<&str>) -> Cow<'f, Flow> {
    if exchange.is_empty() && flow.possible_replies.is_none() && counts_replies_as_drops(version) {
        return Cow::Owned(Flow {
            possible_replies: Some(flow.drops.total()),
            drops: Drops::default(),
            ..flow.clone()
        });
    }
    Cow::Borrowed(flow)
}

fn count_messages(number: u64) -> String {
    count(number as usize, "message")
}

/// The evidence about one exchange. Each [`Cause`] has a method of the same name.
struct Diagnosis<'d, 'a> {
    audit: &'d Audit<'a>,
    links: &'d LinkIndex<'a>,
    network: Network<'d, 'a>,
    exchange: &'d Name,
    flow: &'d Flow,
}

impl<'a> Diagnosis<'_, 'a> {
    /// A dead binding is reported even without drops. If one of two queues misses its messages, no
    /// counter shows a drop.
    fn dead_binding(&self) -> Option<Finding> {
        let downstream = self.network.downstream([self.exchange.clone()]);
        let mut bindings = Vec::new();
        let mut nodes = BTreeSet::new();
        for fault in &self.audit.faults {
            if fault.defect == Defect::Dead && downstream.contains(&fault.exchange) {
                bindings.push(&fault.binding);
                for node in &fault.nodes {
                    nodes.insert(&self.audit.snapshot.nodes[*node].name);
                }
            }
        }
        if bindings.is_empty() {
            return None;
        }
        let effect = match self.flow.drops.total() {
            0 => "messages are published here".into(),
            lost => format!("{} reached no queue", count_messages(lost)),
        };
        let message = format!(
            "{effect}, and {} {} dead on {}",
            named("binding", &bindings),
            agree(bindings.len(), "is", "are"),
            list(nodes.iter().map(|node| node.bare()))
        );
        let advice = "Run `unrouted repair` for a plan, and then again with --apply. If messages \
                      are dropped after the repair, run `unrouted sample` to see their keys.";
        let mut finding = self.finding(Cause::DeadBinding, Severity::Warning, message, advice);
        finding.nodes = nodes.into_iter().cloned().collect();
        Some(finding)
    }

    fn no_matching_binding(&self) -> Option<Finding> {
        let lost = self.flow.drops.total();
        if lost == 0 {
            return None;
        }
        let tables = Scope::of(Evidence::Audit)
            .in_vhost(self.audit.name)
            .at_exchange(self.exchange);
        let snapshot = self.audit.snapshot;
        let keys_match = agree(lost as usize, "its key matches", "their keys match");
        // The caller found no dead binding. That rules one out only if the routing tables were read
        // and checked. The default exchange (the empty name) has no bindings that could be dead.
        let reason = if self.exchange.is_empty() {
            let keys_name = agree(lost as usize, "its key names", "their keys name");
            format!("{keys_name} no queue")
        } else if snapshot.nodes.is_empty() {
            format!(
                "{keys_match} no binding, or a dead binding, which only node access shows \
                     (--dist or --ctl)"
            )
        } else if !snapshot.coverage().is_known(tables) {
            format!(
                "{keys_match} no binding, or a dead binding in a routing table that could not be \
                 checked"
            )
        } else {
            format!("{keys_match} no binding that leads to a queue")
        };
        let message = format!("{} reached no queue: {reason}", count_messages(lost));
        let advice = "Run `unrouted sample` to see the keys and who sends them. Then run \
                      `unrouted explain` with one of the keys to see the smallest fix.";
        Some(self.finding(Cause::NoMatchingBinding, Severity::Warning, message, advice))
    }

    fn possible_replies(&self) -> Option<Finding> {
        let replies = self.flow.possible_replies();
        if replies == 0 {
            return None;
        }
        let message = format!(
            "the default exchange counted {} as unroutable, but before RabbitMQ 4.2 that count \
             also includes each direct reply that did reach its client",
            count_messages(replies)
        );
        let advice = "If clients of this vhost use direct reply-to, this is normal. If none \
                      does, the keys of these messages name no queue. Run `unrouted sample` to \
                      see the keys.";
        let mut finding = self.finding(Cause::PossibleReplies, Severity::Info, message, advice);
        // The drop counts leave possible replies out, so they would seem to contradict the message.
        finding.details.clear();
        Some(finding)
    }

    /// No counter shows that an alternate exchange took a message. We infer it from copies in
    /// queues that only the alternate exchange leads to.
    fn alternate_exchange(&self) -> Option<Finding> {
        if self.exchange.is_empty() {
            return None;
        }
        let alternate = self.network.alternate(self.exchange)?;
        let mut queues = self
            .network
            .queues_behind([Destination::exchange(alternate.clone())]);
        // Keep the queues that got messages which were published to this exchange.
        queues.retain(|queue| self.flow.routed.contains_key(queue));
        if queues.is_empty() {
            return None;
        }
        // A queue that the exchange's own bindings lead to may have got its messages that way.
        let bindings = self.network.bindings(self.exchange).into_iter();
        let destinations = bindings.map(|binding| binding.destination.clone());
        let bound_queues = self.network.queues_behind(destinations);
        queues.retain(|queue| !bound_queues.contains(queue));
        if queues.is_empty() {
            return None;
        }
        let setting = self.network.router.alternate(self.exchange).name();
        let origin = set_by_policy(setting.map(|(_, origin)| origin));
        let message = format!(
            "some messages match no working binding, so the alternate exchange \
             {alternate}{origin} sends them to {}",
            named("queue", &queues)
        );
        let advice = "If these messages should go elsewhere, look at them in the queue to see \
                      which routing keys need a working binding.";
        Some(self.finding(Cause::AlternateExchange, Severity::Info, message, advice))
    }

    fn queue_rejects(&self) -> Option<Finding> {
        let router = self.network.router;
        let queues = self.receiving_queues(|name, _| would_reject(router, name) == Some(true))?;
        let message = format!(
            "{} {} full or down",
            named("queue", &queues),
            agree(
                queues.len(),
                "rejects messages, because it is",
                "reject messages, because they are"
            )
        );
        let advice = "If a queue is down, start its node. If it is full, consume from it or raise \
                      its limit. A publisher that does not use confirms is not told about the \
                      rejection.";
        let mut finding = self.finding(Cause::QueueRejects, Severity::Warning, message, advice);

        // Find what set the limits, to name the policy. A queue that is down rejects without one.
        let mut origins = Vec::new();
        for queue in queues {
            let is_up = router.vhost.queues[queue].outage.is_none();
            if is_up && let Some(settings) = router.queue_settings(queue) {
                if let Setting::Set(_, origin) = settings.max_length {
                    origins.push(origin);
                }
                if let Setting::Set(_, origin) = settings.overflow {
                    origins.push(origin);
                }
            }
        }
        let origin = set_by_policy(origins);
        if !origin.is_empty() {
            let detail = format!("A length limit that rejects new messages{origin} is reached.");
            finding.details.push(detail);
        }
        Some(finding)
    }

    fn no_consumer(&self) -> Option<Finding> {
        let queues = self.receiving_queues(|_, queue| {
            let is_stream = self.audit.vhost.queue_type(queue).value() == Some(QueueType::Stream);
            queue.consumers == Some(0) && queue.ready > Some(0) && !is_stream
        })?;
        let message = format!(
            "{} {} the messages, but nobody consumes them",
            named("queue", &queues),
            agree(queues.len(), "gets", "get")
        );
        let advice = "Messages are waiting. Check that the consumer is running and connected.";
        Some(self.finding(Cause::NoConsumer, Severity::Info, message, advice))
    }

    fn unacknowledged(&self) -> Option<Finding> {
        // A busy link always has some messages in flight.
        let feeds_a_link = |name: &Name| {
            let queue = Destination::queue(name.clone());
            self.links
                .feeds_a_link(self.audit.name, self.audit.vhost, &queue)
        };
        let queues = self.receiving_queues(|name, queue| {
            queue.unacknowledged > Some(0) && !feeds_a_link(name)
        })?;
        let message = format!(
            "{} {} the messages, and a consumer has not acknowledged some of them",
            named("queue", &queues),
            agree(queues.len(), "gets", "get")
        );
        let advice = "This is normal while the consumer works on them. If it lasts, check whether \
                      the consumer is stuck.";
        Some(self.finding(Cause::Unacknowledged, Severity::Info, message, advice))
    }

    /// The queues that got messages from the exchange and meet `condition`, if there are any.
    fn receiving_queues(
        &self,
        condition: impl Fn(&'a Name, &'a Queue) -> bool,
    ) -> Option<Vec<&'a Name>> {
        let mut names = Vec::new();
        for name in self.flow.routed.keys() {
            if let Some((name, queue)) = self.audit.vhost.queues.get_key_value(name)
                && condition(name, queue)
            {
                names.push(name);
            }
        }
        if names.is_empty() { None } else { Some(names) }
    }

    fn finding(&self, cause: Cause, severity: Severity, message: String, advice: &str) -> Finding {
        let vhost = self.audit.name;
        let mut finding = Finding::new(Rule::LosingMessages, severity, vhost, message, advice)
            .at_exchange(self.exchange)
            .with_cause(cause);
        finding.details.push(self.describe_counters());
        finding
    }

    fn describe_counters(&self) -> String {
        let Drops { dropped, returned } = self.flow.drops;
        let counts = format!(
            "received {}, dropped {dropped} and returned {returned}",
            count_messages(self.flow.published)
        );
        match self.audit.snapshot.traffic.seconds {
            Some(seconds) => {
                let period = match seconds.round() as usize {
                    1 => "second".into(),
                    seconds => count(seconds, "second"),
                };
                format!("In the last {period}, the exchange {counts}.")
            }
            None => format!(
                "The exchange {counts}. These counters may go back to the start of the broker."
            ),
        }
    }
}
