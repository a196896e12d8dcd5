//! Turns a message's routes into a [`Trace`].
//!
//! A message has one route by the declared bindings, and one on each group of nodes whose routing
//! tables agree. A *departure* is such a route that ends elsewhere than the declared one. A *hop*
//! is one exchange that the message passes. An *overlay* says how one node's routing tables differ
//! from the declared bindings.

use super::prepared_vhost::PreparedVhost;
use super::routes::{ClusterRoutes, NodeRoute, describe_queues};
use super::trace::{AlternateStep, DeadLetterStep, HopStep, MatchStep, NodeStep, QueueStep, Trace};
use super::{Question, admission, doubts, to_owned_names};
use crate::model::coverage::Scope;
use crate::model::name::Name;
use crate::model::phrase::list_or;
use crate::model::queue_type::QueueType;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Binding, ExchangeType};
use crate::routing::policy::Setting;
use crate::routing::route::{Hop, Message, Outcome, Route, Router};

/// A trace that only names the message and the cluster.
pub(super) fn empty_trace(snapshot: &Snapshot, question: &Question<'_>) -> Trace {
    Trace {
        vhost: question.vhost.into(),
        exchange: question.message.exchange.into(),
        routing_key: question.message.routing_key.into(),
        hops: Vec::new(),
        queues: Vec::new(),
        departures: Vec::new(),
        nodes: Vec::new(),
        caveats: Vec::new(),
        cluster: snapshot.cluster.clone(),
        not_examined: Vec::new(),
    }
}

pub(super) fn trace(
    snapshot: &Snapshot,
    prepared: &PreparedVhost<'_>,
    question: &Question<'_>,
    routes: &ClusterRoutes<'_>,
) -> Trace {
    let message = &question.message;
    let mut trace = empty_trace(snapshot, question);
    trace.hops = hop_steps(prepared, &routes.declared, message);
    for queue in queues_on_any_route(routes) {
        trace.queues.push(queue_step(prepared, queue, message));
    }
    for node_route in routes.departures() {
        trace
            .departures
            .push(node_step(prepared, node_route, message));
    }
    for node in &snapshot.nodes {
        trace.nodes.push(node.name.clone());
    }
    trace.nodes.sort();
    for hop in &routes.declared.hops {
        let caveats = doubts::caveats(snapshot, prepared, hop, message);
        trace.caveats.extend(caveats);
    }
    let scope = Scope::everything().in_vhost(prepared.name);
    trace.not_examined = snapshot.coverage().omissions(scope);
    trace
}

fn queues_on_any_route<'r>(routes: &ClusterRoutes<'r>) -> Vec<&'r Name> {
    let mut queues: Vec<&Name> = routes.declared.possible_queues().collect();
    for node_route in &routes.on_nodes {
        queues.extend(node_route.route.possible_queues());
    }
    queues.sort();
    queues.dedup();
    queues
}

fn node_step(
    prepared: &PreparedVhost<'_>,
    node_route: &NodeRoute<'_>,
    message: &Message<'_>,
) -> NodeStep {
    NodeStep {
        nodes: node_route.nodes.to_vec(),
        outcome: node_route.route.outcome(),
        queues: to_owned_names(&node_route.route.queues),
        other_vhosts: node_route.route.foreign_queues().to_vec(),
        hops: hop_steps(prepared, &node_route.route, message),
    }
}

pub(super) fn hop_steps(
    prepared: &PreparedVhost<'_>,
    route: &Route<'_>,
    message: &Message<'_>,
) -> Vec<HopStep> {
    let mut steps: Vec<HopStep> = route
        .hops
        .iter()
        .map(|hop| hop_step(prepared, hop))
        .collect();
    // The router has no name for a first exchange that the snapshot never mentions.
    if let Some(first) = steps.first_mut() {
        first.exchange = message.exchange.into();
    }
    steps
}

fn hop_step(prepared: &PreparedVhost<'_>, hop: &Hop<'_>) -> HopStep {
    let router = &prepared.router;
    let matched = hop
        .matched
        .iter()
        .map(|binding| match_step(prepared, hop, binding))
        .collect();
    let alternate = hop.alternate.map(|(name, set_by)| AlternateStep {
        exchange: name.clone(),
        set_by: set_by.to_string(),
        exists: router.may_have_exchange(name),
    });
    HopStep {
        exchange: hop.exchange.clone(),
        type_name: doubts::type_name(router, hop.exchange),
        bindings: router.vhost.bindings_from(hop.exchange).len(),
        matched,
        picks_one: hop.picks_one,
        alternate,
        may_have_alternate: doubts::may_have_alternate(router, hop),
        unknown: doubts::describe_doubt(router, hop),
    }
}

fn match_step(prepared: &PreparedVhost<'_>, hop: &Hop<'_>, binding: &Binding) -> MatchStep {
    let destination = &binding.destination;
    let arguments = if binding.arguments.is_empty() {
        None
    } else {
        Some(binding.arguments.to_json())
    };
    // The summary shows only the part of the binding that this type of exchange looks at.
    let summary = match hop.kind {
        Some(ExchangeType::Direct | ExchangeType::Topic) => {
            format!("{} -> {destination}", binding.key)
        }
        Some(ExchangeType::Headers) => format!("{} -> {destination}", binding.arguments),
        _ => format!("-> {destination}"),
    };
    MatchStep {
        routing_key: binding.key.clone(),
        destination: destination.name.clone(),
        destination_type: destination.kind,
        arguments,
        destination_exists: prepared.router.leads_somewhere(destination),
        dead_on: prepared.dead_on(hop.exchange, binding),
        binding: binding.clone(),
        summary,
    }
}

fn queue_step(prepared: &PreparedVhost<'_>, name: &Name, message: &Message<'_>) -> QueueStep {
    let queue = prepared.topology().queues.get(name);
    QueueStep {
        name: name.clone(),
        ready: queue.and_then(|queue| queue.ready),
        consumers: queue.and_then(|queue| queue.consumers),
        would_reject: admission::would_reject(&prepared.router, name),
        remarks: admission::remarks(&prepared.router, name),
        dead_letters: dead_letter_step(prepared, name, message),
    }
}

fn dead_letter_step(
    prepared: &PreparedVhost<'_>,
    queue: &Name,
    message: &Message<'_>,
) -> DeadLetterStep {
    let router = &prepared.router;
    let Some(target) = router.dead_letter_target(queue) else {
        return step_without_exchange(router, queue);
    };
    let letter = target.letter(message);
    // Nodes can route the dead letter differently. The step shows the route with the fewest queues.
    let worst_route = prepared
        .overlays()
        .into_iter()
        .map(|overlay| letter.route(router, overlay))
        .min_by_key(|route| route.queues.len())
        .unwrap_or_default();
    let outcome = worst_route.outcome();
    let kept = match outcome {
        Outcome::Routed => Some(true),
        Outcome::Unknown => None,
        Outcome::Refused | Outcome::Unroutable => Some(false),
    };
    let ending = match outcome {
        Outcome::Routed => format!("and from there to {}", describe_queues(&worst_route)),
        Outcome::Unknown => {
            "and its route from there is not known. To see why, run `unrouted explain` with that \
             exchange and key"
                .into()
        }
        Outcome::Refused => "but that exchange does not exist, so it is dropped. To keep it, \
                             declare the exchange and bind a queue to it"
            .into(),
        Outcome::Unroutable => "but that exchange routes it to no queue, so it is dropped. Check \
                                that exchange's bindings, or run `unrouted explain` with that \
                                exchange and key"
            .into(),
    };
    let summary = format!(
        "it goes to exchange {} (set by {}) with key {}, {ending}",
        target.exchange, target.origin, letter.key
    );
    DeadLetterStep {
        exchange: Some(letter.exchange),
        routing_key: Some(letter.key),
        queues: to_owned_names(&worst_route.queues),
        kept,
        summary,
    }
}

/// The step for a queue that has no dead-letter exchange, or none that is known.
fn step_without_exchange(router: &Router<'_>, queue: &Name) -> DeadLetterStep {
    let setting = router.dead_letter_setting(queue);
    let queue_type = router
        .queue_settings(queue)
        .and_then(|settings| settings.kind.value());
    // `Set` gets here only if its value is not text, and so names no exchange.
    let kept = match setting {
        Setting::Ambiguous(_) | Setting::Unseen => None,
        Setting::Unset | Setting::Set(..) => Some(false),
    };
    let summary = match setting {
        Setting::Ambiguous(policies) => format!(
            "where it goes is ambiguous, because that depends on whether policy {} applies. Look \
             up the queue's policy in the management UI",
            list_or(policies)
        ),
        Setting::Unseen => "where it goes is not known, because the queue's arguments or the \
                            policies were not read. Look up both in the management UI"
            .into(),
        Setting::Unset | Setting::Set(..) => match queue_type {
            Some(QueueType::Stream | QueueType::MqttQos0) => {
                "it is dropped, because this type of queue cannot have a dead-letter exchange"
                    .into()
            }
            _ => "it is dropped. To keep it, give the queue a dead-letter exchange".into(),
        },
    };
    DeadLetterStep {
        exchange: None,
        routing_key: None,
        queues: Vec::new(),
        kept,
        summary,
    }
}
