//! What a repair refuses to touch, why, and what the operator can do next.
//!
//! A *bridge* is a temporary exchange that carries the messages during a repair. A *link* is a
//! binding from the exchange under repair to the bridge. The messages to the operator call it
//! a "temporary binding". The *trie* is the routing table of a topic exchange.

use serde::Serialize;

use crate::analysis::audit::BindingFault;
use crate::model::name::Name;
use crate::model::phrase::named;
use crate::model::topology::{Binding, Destination};

pub(super) const RESTART_THE_NODE: &str = "Restart each node on which `unrouted check` finds the \
    fault, so that it rebuilds its routing tables";

const RESTART_ON_MNESIA: &str = "If the broker uses Mnesia (RabbitMQ's older metadata store), \
    restart the node that hosts the queue. That also deletes the transient queues of that node";

const ASK_PROVIDER: &str = "Whoever has node access can repair it with --dist or --ctl. On a \
    hosted broker, ask the provider";

/// A fault that cannot be repaired safely.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Refusal {
    pub vhost: Name,
    pub exchange: Name,
    /// What is not repaired, why, and what to do next, without a final full stop.
    pub message: String,
}

/// What a refusal leaves as it is.
#[derive(Clone, Copy)]
pub(super) enum Unrepaired<'u> {
    /// Everything that is wrong with the exchange.
    Exchange,
    Bindings(&'u [&'u BindingFault]),
    /// Bindings that a probe has found to be dead.
    Probed(&'u [&'u Binding]),
    /// The bridge of an earlier run.
    Bridge(&'u Name),
}

/// Why there is no safe repair.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Obstacle {
    /// Some routing tables were not read. Holds the message of that gap.
    Unverifiable(String),
    NoNodeAccess,
    /// The buckets of the exchange's hash ring are numbered wrongly.
    BrokenRing,
    MissingDestination(Destination),
    QueueDown(Destination),
    /// The repair would unbind this key, which the broker would not bind again.
    TooManyHashes(Name),
    /// The bridge needs the empty key, and trie v4 shares that key among all exchanges.
    SharedEmptyKey,
    /// The trie is also damaged on the branch of a link, so the link could break other bindings.
    DamagedLinkBranch,
    /// The exchange chooses among its bindings or replays messages, and a link would change that.
    UnbridgeableType,
    /// The destination is in the hash ring on some node, and a link would take a share of the ring.
    StillInRing,
    /// The stale routes are all that an auto-delete exchange has.
    WouldDeleteExchange,
    /// The exchange is a federated hash ring, and a link would change the upstream's ring too.
    FederatedRing,
    /// A link would be the same binding on the upstream as one that must stay there.
    SharedUpstreamBinding,
    /// The copy of a link would keep messages from the alternate exchange of an upstream.
    UpstreamAlternate,
    /// The same is likely, but the upstream was not read.
    UnreadUpstream,

    // These stop only a repair without node access.
    /// The repair would have to bind this queue again.
    ExclusiveQueue(Destination),
    /// The API's JSON does not give the exact arguments or names of this binding.
    InexactBinding(Binding),
    /// The exchange is federated, or is not of one of AMQP's own types.
    NotPlain,

    // The rest stop only a repair that no person attends.
    /// The cluster is in a state that passes. Holds a clause that says which.
    NotNow(String),
    /// The exchange has this bridge, from a repair that a person started.
    RepairByHand(Name),
    /// The repair would move keys of a hash ring to other queues.
    MovesKeys,
    /// Nothing suggests that an upstream has an alternate exchange, but it was not read.
    UpstreamMayHaveAlternate,
    /// Some node does not list a binding that the repair would make again.
    NotListedEverywhere,
    /// An unbind could take a stale route with it.
    CouldRemoveStaleRoute,
}

impl Refusal {
    pub(super) fn new(
        vhost: &Name,
        exchange: &Name,
        unrepaired: Unrepaired<'_>,
        obstacle: &Obstacle,
    ) -> Self {
        let message = format!(
            "{}, because {}. {}",
            unrepaired.describe(),
            obstacle.reason(),
            obstacle.advice()
        );
        Self {
            vhost: vhost.clone(),
            exchange: exchange.clone(),
            message,
        }
    }
}

impl Unrepaired<'_> {
    fn describe(self) -> String {
        match self {
            Self::Exchange => "the exchange cannot be repaired".into(),
            Self::Bindings(faults) => {
                let bindings = named("binding", faults.iter().map(|fault| &fault.binding));
                format!("{bindings} cannot be repaired")
            }
            Self::Probed(bindings) => format!("{} cannot be repaired", named("binding", bindings)),
            Self::Bridge(bridge) => {
                format!(
                    "the bridge {bridge}, a temporary exchange of an earlier repair, cannot \
                         be removed"
                )
            }
        }
    }
}

impl Obstacle {
    /// A clause that follows "because".
    fn reason(&self) -> String {
        match self {
            Self::Unverifiable(gap) => {
                format!("a repair could not be verified on every node: {gap}")
            }
            Self::NoNodeAccess => "the routing tables of the nodes were not read".into(),
            Self::BrokenRing => {
                "its hash ring (the table that spreads keys over its queues) has entries with \
                 wrong numbers, and no unbind fixes that"
                    .into()
            }
            Self::MissingDestination(destination) => format!("{destination} does not exist"),
            Self::QueueDown(queue) => {
                format!("{queue} is down, and the repair would have to bind it again")
            }
            Self::TooManyHashes(key) => format!(
                "the repair would have to bind the key {key} again, and RabbitMQ 4.3.5 and later \
                 reject a key with more than two `#`"
            ),
            Self::SharedEmptyKey => "the repair would carry the messages over a temporary binding \
                with the empty key, and on this broker such a binding also gets the messages of \
                other topic exchanges"
                .into(),
            Self::DamagedLinkBranch => "the repair would carry the messages over a temporary \
                binding, in a part of the routing table that is damaged too"
                .into(),
            Self::UnbridgeableType => "the repair needs a temporary binding to carry the \
                messages, and on this type of exchange that would change which queues get them, \
                or which messages are replayed"
                .into(),
            Self::StillInRing => "the repair would have to unbind a working destination of this \
                                  consistent-hash exchange, and its messages would go to other \
                                  queues for a moment"
                .into(),
            Self::WouldDeleteExchange => "the exchange is auto-delete and has no other binding, \
                 so an unbind would delete it"
                .into(),
            Self::FederatedRing => "this consistent-hash exchange is federated, and the repair \
                                    would also change which messages its upstream sends to it"
                .into(),
            Self::SharedUpstreamBinding => "federation passes one of these bindings from a \
                downstream broker on to an upstream broker. The repair would remove the binding \
                on that upstream too, and messages could be lost"
                .into(),
            Self::UpstreamAlternate => "the exchange is federated, and the repair's temporary \
                binding would take messages that now go to the alternate exchange of its upstream"
                .into(),
            Self::ExclusiveQueue(queue) => format!(
                "the repair would have to bind {queue} again, which is exclusive to the connection \
                 that declared it"
            ),
            Self::InexactBinding(binding) => format!(
                "the repair would have to make the binding {binding} again, and the management API \
                 does not show it exactly enough for that"
            ),
            Self::NotPlain => "the exchange is federated or has a plugin's type, and only the \
                routing tables show how to repair it safely"
                .into(),
            Self::NotNow(reason) => reason.clone(),
            Self::RepairByHand(bridge) => format!(
                "a person has started a repair of this exchange, and its bridge (a temporary \
                 exchange) {bridge} is still there"
            ),
            Self::MovesKeys => "the repair would move some keys of this consistent-hash exchange \
                to other queues"
                .into(),
            Self::NotListedEverywhere => "the nodes disagree about whether a binding that the \
                repair would make again is listed"
                .into(),
            Self::CouldRemoveStaleRoute => "the repair could also remove a stale route (one that \
                routes, but is not listed), and a queue may depend on that route"
                .into(),
            Self::UnreadUpstream | Self::UpstreamMayHaveAlternate => {
                "the exchange is federated from an upstream that was not \
                read, and the repair's temporary binding could take messages that now go to an \
                alternate exchange there"
                    .into()
            }
        }
    }

    /// What to do next, without the final full stop.
    fn advice(&self) -> String {
        match self {
            Self::Unverifiable(_) => "When every node can be checked, run the repair again".into(),
            Self::NoNodeAccess => "Run the repair with node access (--dist or --ctl)".into(),
            Self::BrokenRing => "Move the bindings and the publishers to a new exchange".into(),
            Self::MissingDestination(destination) => {
                format!("Declare {destination}, and run the repair again")
            }
            Self::QueueDown(_) => "Start the queue or its node, and run the repair again".into(),
            Self::TooManyHashes(_) => RESTART_THE_NODE.into(),
            Self::SharedEmptyKey => {
                "Run `rabbitmqctl enable_feature_flag topic_binding_projection_v5`, which \
                 rebuilds the topic routing tables and needs RabbitMQ 4.3.1 or later"
                    .into()
            }
            Self::DamagedLinkBranch
            | Self::UnbridgeableType
            | Self::StillInRing
            | Self::FederatedRing
            | Self::SharedUpstreamBinding
            | Self::UpstreamAlternate => {
                format!("{RESTART_THE_NODE}. {RESTART_ON_MNESIA}")
            }
            Self::UnreadUpstream => format!(
                "If the upstream is a vhost of this cluster, run the repair without --vhost. \
                 Otherwise a restart is needed. {RESTART_THE_NODE}. {RESTART_ON_MNESIA}"
            ),
            Self::ExclusiveQueue(_) => format!(
                "Stop the application that owns the queue, and run the repair again. {ASK_PROVIDER}"
            ),
            Self::InexactBinding(_) | Self::NotPlain => ASK_PROVIDER.into(),
            Self::NotNow(_) => "The repair waits until that has changed".into(),
            Self::RepairByHand(_) => {
                "If that repair is no longer running, finish it with `unrouted repair --apply`"
                    .into()
            }
            Self::MovesKeys
            | Self::UpstreamMayHaveAlternate
            | Self::NotListedEverywhere
            | Self::CouldRemoveStaleRoute => {
                "A person must decide this. Run `unrouted repair` to see the plan".into()
            }
            Self::WouldDeleteExchange => {
                "Bind a queue to the exchange, and run the repair again".into()
            }
        }
    }
}
