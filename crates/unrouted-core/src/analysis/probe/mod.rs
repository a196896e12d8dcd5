//! Finds dead bindings from outside: which messages to send, and what to conclude from where they were routed.

mod judge;
mod plan;

use std::collections::{BTreeMap, BTreeSet};

use crate::model::coverage::Gap;
use crate::model::name::Name;
use crate::model::topology::Binding;
use crate::model::value::Table;

pub(crate) const RULES: [&str; 1] = ["rejected-probe"];

/// One message to send.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Probe {
    pub exchange: Name,
    pub routing_key: Name,
    pub headers: Table,
}

/// What the broker said about one.
#[derive(Clone, Debug, PartialEq)]
pub struct Observation {
    /// The router's answer, from the firehose.
    pub queues: BTreeSet<Name>,
    /// It was really published, and a queue did not take it.
    pub nacked: bool,
}

pub type Observations = BTreeMap<Probe, Observation>;

/// A binding, and the messages that reach a queue only through it.
#[derive(Clone, Debug)]
struct Subject {
    source: Name,
    binding: Binding,
    proofs: Vec<(Probe, Name)>,
}

/// What to send in one vhost.
#[derive(Clone, Debug)]
pub struct ProbePlan {
    vhost: Name,
    subjects: Vec<Subject>,
    probes: BTreeSet<Probe>,
    gaps: Vec<Gap>,
    /// To what contracts cover.
    is_narrowed: bool,
}

impl ProbePlan {
    pub fn probes(&self) -> impl Iterator<Item = &Probe> {
        self.probes.iter()
    }
}

impl Probe {
    fn message(&self) -> crate::routing::route::Message<'_> {
        crate::routing::route::Message {
            exchange: &self.exchange,
            routing_key: &self.routing_key,
            headers: &self.headers,
        }
    }
}
