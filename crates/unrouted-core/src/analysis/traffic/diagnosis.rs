//! Says why an exchange's messages do not reach a consumer.
//!
//! A *diagnosis* joins the exchange's counters (its *flow*) with the audit of its bindings and the
//! state of its queues. A *drop* is a message that reached no queue, whether the broker dropped or
//! returned it. A *possible reply* is a message that the broker counted as unroutable, but that may
//! be a direct reply that arrived. Before RabbitMQ 4.2 the counters do not tell the two apart.

use std::borrow::Cow;

use crate::analysis::audit::Audit;
use crate::analysis::explain::would_reject;
use crate::analysis::lint::set_by_policy;
use crate::model::finding::{Finding, Severity};
use crate::model::name::Name;
use crate::model::phrase::{agree, count, named, with_commas};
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
        findings.extend(diagnosis.drop_causes());
        let candidates = [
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

pub(super) fn count_messages(number: u64) -> String {
    count(number as usize, "message")
}

/// The evidence about one exchange.
pub(super) struct Diagnosis<'d, 'a> {
    pub(super) audit: &'d Audit<'a>,
    links: &'d LinkIndex<'a>,
    pub(super) network: Network<'d, 'a>,
    pub(super) exchange: &'d Name,
    pub(super) flow: &'d Flow,
}

impl<'a> Diagnosis<'_, 'a> {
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
            "{} got some of the messages, and only the alternate exchange {alternate}{origin} \
             leads there now",
            named("queue", &queues)
        );
        let advice = "If these messages should go elsewhere, look at them in the queue to see \
                      which routing keys need a working binding.";
        let mut finding = self.finding(Cause::AlternateExchange, Severity::Info, message, advice);
        let doubt = "They matched no working binding at that time, unless a binding that led \
                     there has been removed since.";
        finding.details.push(doubt.into());
        Some(finding)
    }

    /// No counter shows a rejection, so this says only what the queues do now.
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

    pub(super) fn finding(
        &self,
        cause: Cause,
        severity: Severity,
        message: String,
        advice: &str,
    ) -> Finding {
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
            "received {}, dropped {} and returned {}",
            count_messages(self.flow.published),
            with_commas(dropped as usize),
            with_commas(returned as usize)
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
