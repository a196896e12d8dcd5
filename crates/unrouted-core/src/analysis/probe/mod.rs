//! Finds dead bindings from outside a broker.
//!
//! A *probe* is a test message. `plan` chooses the probes, the gate sends them and observes where
//! the broker routes them, and `judge` draws the conclusions.
//!
//! The *gate* is the part of `unrouted-broker` that writes to a broker. It learns the routes from
//! the *firehose*, which is RabbitMQ's message tracing.

mod judge;
mod left_out;
mod plan;
mod suspects;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use crate::model::coverage::Gap;
use crate::model::name::Name;
use crate::model::topology::Binding;
use crate::model::value::Table;
use crate::routing::route::Message;

/// One message to send.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Probe {
    pub exchange: Name,
    pub routing_key: Name,
    pub headers: Table,
}

impl Probe {
    fn message(&self) -> Message<'_> {
        Message {
            exchange: &self.exchange,
            routing_key: &self.routing_key,
            headers: &self.headers,
        }
    }
}

/// What the broker did with one probe.
#[derive(Clone, Debug, PartialEq)]
pub struct Observation {
    /// The queues that the broker routed the probe to, as the firehose names them.
    pub queues: BTreeSet<Name>,
    /// The probe was really published, and a queue did not take it.
    pub nacked: bool,
}

/// What the broker did with each probe that it answered.
pub type Observations = BTreeMap<Probe, Observation>;

/// The probes to send in one vhost, and what each of them proves.
#[derive(Clone, Debug)]
pub struct ProbePlan {
    vhost: Name,
    bindings: Vec<ProbedBinding>,
    probes: BTreeSet<Probe>,
    /// What cannot be probed.
    gaps: Vec<Gap>,
    /// Whether only the bindings that the contracts need are probed.
    is_only_for_contracts: bool,
    /// The exchange that the plan is narrowed to.
    only_exchange: Option<Name>,
}

impl ProbePlan {
    pub fn probes(&self) -> impl Iterator<Item = &Probe> {
        self.probes.iter()
    }
}

#[derive(Clone, Debug)]
struct ProbedBinding {
    source: Name,
    binding: Binding,
    /// Any one of these probes shows that the binding routes. There are none if other bindings
    /// carry all its messages too.
    proofs: Vec<RouteProof>,
}

/// A probe that can reach a queue through only one binding.
#[derive(Clone, Debug)]
struct RouteProof {
    probe: Probe,
    queue: Name,
}
