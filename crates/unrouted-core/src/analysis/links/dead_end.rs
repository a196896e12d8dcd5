//! Finds links whose far end routes nowhere. Only an end that was read is judged.
//!
//! A shovel does not publish with `mandatory`, so it acknowledges a message at its source although
//! no queue got it. A *flow* is a set of keys that a shovel publishes to one exchange. A *feed* is
//! one upstream of one federated exchange or queue.
//!
//! The *far end* is the vhost that a shovel publishes to. A shovel's *intake* is what it consumes
//! from, and its *outlet* is what it publishes to.

use super::far_end::{Blockage, FarEnd, Fate};
use super::{LinkContext, LinkResults, exchange_types, feed_finding, feed_title};
use crate::model::finding::{Finding, Severity};
use crate::model::links::LinkStatus;
use crate::model::name::Name;
use crate::model::rule::Rule;
use crate::model::topology::{Binding, Destination};
use crate::model::value::Table;
use crate::routing::keyset::Keys;
use crate::routing::links::{Feed, Intake, Outlet, ResolvedShovel, Site};

/// Each flow takes a search, so a shovel with more is examined only in part.
const MAX_FLOWS: usize = 200;

/// A set of keys that a shovel gets from one exchange, or publishes to one.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Flow {
    exchange: Name,
    keys: Keys,
}

/// How a shovel's messages are lost.
enum Loss {
    MissingQueue(Name),
    /// The shovel has declared this queue, and it has been deleted since.
    DeletedQueue(Name),
    Blocked(Name, Blockage),
    /// No message reaches a queue, such as one with this exchange and key.
    EveryKey(Name, Name),
    SomeKeys(Name, Name),
}

pub(super) fn check(context: &LinkContext<'_, '_>, results: &mut LinkResults) {
    for shovel in context.links.shovels() {
        let Some((vhost, router)) = context.router_at(shovel.destination_site) else {
            continue;
        };
        let mut search = LossSearch {
            context,
            shovel,
            far_end: FarEnd {
                links: context.links,
                vhost,
                router,
            },
            is_unfinished: false,
        };
        if let Some(loss) = search.find() {
            results.findings.extend(search.describe(&loss));
        } else if search.is_unfinished
            && let Some(vhost) = context.vhost_of(shovel)
        {
            results.unfinished.push((Rule::DeadEndLink, vhost));
        }
    }
    for feed in context.links.feeds() {
        let finding =
            check_feed(context, feed).or_else(|| exchange_types::check_feed(context, feed));
        results.findings.extend(finding);
    }
}

struct LossSearch<'s, 'a> {
    context: &'s LinkContext<'s, 'a>,
    shovel: &'s ResolvedShovel<'a>,
    far_end: FarEnd<'s, 'a>,
    /// Whether a flow was skipped or not decided, so that a loss may have been missed.
    is_unfinished: bool,
}

impl LossSearch<'_, '_> {
    /// First looks for a destination that can take no message at all. Then works out the flows that
    /// the shovel publishes, and searches them for a key that reaches no queue.
    fn find(&mut self) -> Option<Loss> {
        let shovel = self.shovel;
        // Only a shovel that publishes to an exchange has keys to search. A queue is either there
        // or not. One that the shovel declares itself is a fault only if it is missing while the
        // shovel runs.
        let (exchange, key) = match &shovel.outlet {
            Outlet::Queue {
                name,
                is_declared_by_shovel: false,
            } => {
                let queue = Destination::queue(name.clone());
                if self.far_end.router.vhost.has(&queue) == Some(false) {
                    return Some(Loss::MissingQueue(name.clone()));
                }
                return None;
            }
            Outlet::Queue { name, .. }
                if shovel.status() == Some(&LinkStatus::Running)
                    && shovel.lacks_declared_queue(self.context.snapshot) =>
            {
                return Some(Loss::DeletedQueue(name.clone()));
            }
            Outlet::Queue { .. } | Outlet::Address(_) => return None,
            Outlet::Exchange { name, key, .. } => (name.as_ref(), key.as_ref()),
        };
        if let Some(exchange) = exchange
            && let Some(blockage) = self.far_end.blockage(exchange)
        {
            return Some(Loss::Blocked(exchange.clone(), blockage));
        }
        // Where the shovel sets no exchange or no key, each message keeps its own.
        if let (Some(exchange), Some(key)) = (exchange, key) {
            let only_flow = Flow {
                exchange: exchange.clone(),
                keys: Keys::Literal(key.clone()),
            };
            return self.judge(&[only_flow]);
        }

        let republished = |flow: Flow| Flow {
            exchange: exchange.cloned().unwrap_or(flow.exchange),
            keys: key.cloned().map_or(flow.keys, Keys::Literal),
        };
        let mut flows: Vec<Flow> = self.incoming().into_iter().map(republished).collect();
        flows.sort();
        flows.dedup();
        let loss = self.judge(&flows)?;

        // `incoming` gave only the flows of the source queue's bindings. Clients can also publish
        // to that queue by its name. If such messages are not lost, only some keys are.
        if let Loss::EveryKey(lost_exchange, lost_key) = &loss
            && let Intake::Queue(queue) = &shovel.intake
        {
            let named_flow = republished(by_name(queue));
            let fate = self.far_end.fate(&named_flow.exchange, named_flow.keys);
            if matches!(fate, Fate::NoLoss) {
                return Some(Loss::SomeKeys(lost_exchange.clone(), lost_key.clone()));
            }
        }
        Some(loss)
    }

    /// The flows that reach the shovel. There are none if they are not known.
    fn incoming(&self) -> Vec<Flow> {
        let Some((_, router)) = self.context.router_at(self.shovel.source_site) else {
            return Vec::new();
        };
        let flow = |exchange: &Name, binding: &Binding| Flow {
            exchange: exchange.clone(),
            keys: Keys::of(router.kind(exchange), binding),
        };
        match &self.shovel.intake {
            Intake::Queue(queue) => {
                let bindings = LinkContext::bindings_to(router, queue);
                // Without bindings, a queue gets messages only through the default exchange.
                if bindings.is_empty() {
                    return vec![by_name(queue)];
                }
                let flows = bindings.iter();
                flows
                    .map(|(exchange, binding)| flow(exchange, binding))
                    .collect()
            }
            Intake::Exchange { name, binding_key } => {
                // The shovel binds a queue of its own. Its name does not affect the keys.
                let private_queue = Destination::queue(Name::default());
                let binding = Binding::new(binding_key.clone(), private_queue, Table::default());
                vec![flow(name, &binding)]
            }
            Intake::Address(_) => Vec::new(),
        }
    }

    /// The loss among these flows, if any. Sets `is_unfinished` if a flow was skipped or not
    /// decided.
    fn judge(&mut self, flows: &[Flow]) -> Option<Loss> {
        let mut may_some_arrive = flows.len() > MAX_FLOWS;
        self.is_unfinished |= flows.len() > MAX_FLOWS;
        let mut example = None;
        for flow in flows.iter().take(MAX_FLOWS) {
            // A publish to a missing exchange closes the channel, which stops the other flows too.
            if !self.far_end.router.may_have_exchange(&flow.exchange) {
                return Some(Loss::Blocked(flow.exchange.clone(), Blockage::Missing));
            }
            let fate = self.far_end.fate(&flow.exchange, flow.keys.clone());
            may_some_arrive |= !matches!(fate, Fate::AllLost(_));
            match fate {
                Fate::AllLost(key) | Fate::SomeLost(key) => {
                    example.get_or_insert((flow.exchange.clone(), key));
                }
                Fate::Undecided => self.is_unfinished = true,
                Fate::NoLoss => {}
            }
        }
        let (exchange, key) = example?;
        if may_some_arrive {
            Some(Loss::SomeKeys(exchange, key))
        } else {
            Some(Loss::EveryKey(exchange, key))
        }
    }

    fn describe(&self, loss: &Loss) -> Option<Finding> {
        let (what_it_does, advice) = match loss {
            Loss::MissingQueue(queue) => self.missing_queue(queue),
            Loss::DeletedQueue(queue) => self.deleted_queue(queue),
            Loss::Blocked(exchange, blockage) => self.blocked(exchange, *blockage),
            Loss::EveryKey(exchange, key) => self.lost_keys("its", exchange, key),
            Loss::SomeKeys(exchange, key) => self.lost_keys("some", exchange, key),
        };
        // As with `leaky-hop`, to pass on only some keys is often intended.
        let severity = match loss {
            Loss::SomeKeys(..) => Severity::Info,
            _ => Severity::Warning,
        };
        let message = format!("{} {what_it_does}", self.context.shovel_title(self.shovel));
        let mut finding = self.context.shovel_finding(
            self.shovel,
            Rule::DeadEndLink,
            severity,
            message,
            advice,
        )?;
        if let Loss::EveryKey(_, key) | Loss::SomeKeys(_, key) = loss {
            finding.witness_key = Some(key.clone());
        }
        if let Some(source) = self.shovel.source() {
            let site = self.shovel.source_site;
            let detail = format!("It takes the messages from {source} in {site}.");
            finding.details.push(detail);
        }
        Some(finding)
    }

    fn missing_queue(&self, queue: &Name) -> (String, String) {
        let vhost = self.far_end.vhost;
        (
            format!("publishes to queue {queue} in vhost {vhost}, which is not declared"),
            format!(
                "Declare queue {queue}, or correct the shovel. This shovel does not declare \
                     the queue itself."
            ),
        )
    }

    fn deleted_queue(&self, queue: &Name) -> (String, String) {
        let vhost = self.far_end.vhost;
        (
            format!("drops its messages, because queue {queue} in vhost {vhost} no longer exists"),
            format!(
                "Declare queue {queue} again, or delete the shovel if nobody needs its messages. \
                 A shovel declares its queue only when it starts."
            ),
        )
    }

    fn blocked(&self, exchange: &Name, blockage: Blockage) -> (String, String) {
        let (which, advice) = match blockage {
            Blockage::Missing => (
                "is not declared, so the shovel fails at its first message",
                "Correct the shovel, or declare the exchange together with its bindings. Once \
                 the exchange exists, the shovel drops each message that no binding matches.",
            ),
            Blockage::Internal => (
                "is internal, so AMQP clients may not publish to it",
                "Make the shovel publish to an exchange that is not internal.",
            ),
            Blockage::NoQueue => (
                "leads to no queue, so the shovel drops its messages",
                "Bind a queue to the exchange, or correct the shovel.",
            ),
        };
        let vhost = self.far_end.vhost;
        let what = format!("publishes to exchange {exchange} in vhost {vhost}, which {which}");
        (what, advice.into())
    }

    fn lost_keys(&self, how_many: &str, exchange: &Name, key: &Name) -> (String, String) {
        let has_fixed_key = matches!(self.shovel.outlet, Outlet::Exchange { key: Some(_), .. });
        let with_key = if has_fixed_key {
            format!("it gives them the key {key}")
        } else {
            format!("they keep their keys, such as {key}")
        };
        let vhost = self.far_end.vhost;
        let what = format!(
            "drops {how_many} messages: {with_key}, which exchange {exchange} in vhost {vhost} \
             routes to no queue"
        );
        let advice = if exchange.is_empty() {
            "Give the shovel a destination queue. The default exchange routes only the keys that \
             are the name of a queue."
        } else {
            "Bind a queue to the exchange for these messages, or set the shovel's \
             `dest-exchange-key` to a key that leads to a queue."
        };
        (what, advice.into())
    }
}

/// The messages that are published to a queue through the default exchange.
fn by_name(queue: &Name) -> Flow {
    Flow {
        exchange: Name::default(),
        keys: Keys::Literal(queue.clone()),
    }
}

/// A finding if the upstream exchange of a running link is in this cluster and does not exist. A
/// link declares that exchange when it starts, so a wrong name gives no error.
fn check_feed(context: &LinkContext<'_, '_>, feed: &Feed<'_>) -> Option<Finding> {
    let Site::Here(name) = feed.site else {
        return None;
    };
    let upstream = context.snapshot.vhosts.get(name)?;
    // A link that does not run yet has had no chance to declare the exchange, and `down` reports
    // it. A link without a status is from a file, and is assumed to run.
    let is_reported_elsewhere = !matches!(feed.status, None | Some(LinkStatus::Running));
    if feed.source.is_queue() || is_reported_elsewhere || upstream.has(&feed.source) != Some(false)
    {
        return None;
    }
    let message = format!(
        "{} gets no messages, because {} in vhost {name} is not declared",
        feed_title(feed),
        feed.source
    );
    let advice = "Check that the upstream names the vhost and the exchange that publishers use. \
                  A wrong name gives no error, because the link declares that exchange when it \
                  starts. If the exchange was deleted while the link ran, declare it again, and \
                  restart the link with `rabbitmqctl restart_federation_link`.";
    let mut finding = feed_finding(feed, Rule::DeadEndLink, Severity::Warning, message, advice);
    let detail = format!("Policy {} asks for this link.", feed.policy);
    finding.details.push(detail);
    Some(finding)
}
