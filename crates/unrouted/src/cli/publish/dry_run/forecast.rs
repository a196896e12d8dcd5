//! Works out where one message would go, from a snapshot of the broker.

use serde::Serialize;
use serde_json::Value as Json;
use unrouted_core::explain::{Explainer, Hint, Question};
use unrouted_core::phrase::{list, named};
use unrouted_core::{Message, Name, Outcome, Snapshot, Table};

use crate::cli::publish::{Outgoing, properties};
use crate::exit::Exit;

/// The `outcome` in a dry run's JSON, where a real run has the broker's answer.
pub(super) const DRY_RUN_OUTCOME: &str = "dry-run";

/// A message that would be sent, and its route.
#[derive(Serialize)]
pub(super) struct Forecast {
    outcome: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<usize>,
    pub(super) vhost: Name,
    exchange: Name,
    routing_key: Name,
    pub(super) body_bytes: usize,
    pub(super) properties: serde_json::Map<String, Json>,
    /// What `explain` calls the `outcome`.
    route: Outcome,
    /// The queues that would certainly get the message.
    pub(super) queues: Vec<Name>,
    /// The queues behind a hash or random exchange. Only some of them would get the message.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    candidates: Vec<Name>,
    /// The queue that the line names.
    #[serde(rename = "queue", skip_serializing_if = "Option::is_none")]
    intended_queue: Option<Name>,
    /// The queues that would get the message although the line names another.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) other_queues: Vec<Name>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) hints: Vec<Hint>,
}

/// What a dry run says about one line, from the best to the worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum LineVerdict {
    Routed,
    Undecided,
    /// The message would reach no queue, or not the queue that its line names.
    Missed,
    Unreadable,
}

pub(super) struct Forecaster<'s> {
    /// `None` if only `--amqp` was given, which cannot look anything up.
    snapshot: Option<&'s Snapshot>,
    explainer: Option<Explainer<'s>>,
    default_vhost: Name,
    /// Some message was for a vhost that could not be read completely.
    has_met_gap: bool,
}

impl<'s> Forecaster<'s> {
    /// `named_vhost` is the vhost that the options name.
    pub(super) fn new(snapshot: Option<&'s Snapshot>, named_vhost: Option<Name>) -> Self {
        let default_vhost = match (named_vhost, snapshot) {
            (Some(vhost), _) => vhost,
            (None, Some(snapshot)) => snapshot.default_vhost(),
            (None, None) => "/".into(),
        };
        Self {
            snapshot,
            explainer: snapshot.map(Explainer::new),
            default_vhost,
            has_met_gap: false,
        }
    }

    pub(super) fn cluster(&self) -> Option<&Name> {
        self.snapshot?.cluster.as_ref()
    }

    pub(super) fn forecast(&mut self, outgoing: &Outgoing) -> Forecast {
        let vhost = outgoing.vhost.as_ref().unwrap_or(&self.default_vhost);
        let mut forecast = Forecast::with_unknown_route(outgoing, vhost.clone());
        if let Some(snapshot) = self.snapshot
            && has_gap_in(snapshot, vhost)
        {
            self.has_met_gap = true;
        }
        if let Some(explainer) = &self.explainer {
            forecast.find_route(explainer, &outgoing.headers);
        }
        forecast
    }

    /// The exit code of a dry run whose worst line has this verdict.
    pub(super) fn exit(&self, worst: LineVerdict) -> Exit {
        match worst {
            LineVerdict::Routed if !self.has_met_gap => Exit::Success,
            LineVerdict::Routed | LineVerdict::Undecided => Exit::Incomplete,
            LineVerdict::Missed => Exit::Fault,
            LineVerdict::Unreadable => Exit::CouldNotRun,
        }
    }
}

/// A gap that names no vhost concerns them all.
fn has_gap_in(snapshot: &Snapshot, vhost: &Name) -> bool {
    snapshot
        .gaps
        .iter()
        .any(|gap| gap.vhost.as_ref().is_none_or(|name| name == vhost))
}

impl Forecast {
    fn with_unknown_route(outgoing: &Outgoing, vhost: Name) -> Self {
        let message = &outgoing.message;
        let mut properties = properties::to_json(&message.properties);
        if !outgoing.headers.is_empty() {
            properties.insert("headers".into(), outgoing.headers.to_json());
        }
        Self {
            outcome: DRY_RUN_OUTCOME,
            line: outgoing.line,
            vhost,
            exchange: message.exchange.as_str().into(),
            routing_key: message.routing_key.as_str().into(),
            body_bytes: message.body.len(),
            properties,
            route: Outcome::Unknown,
            queues: Vec::new(),
            candidates: Vec::new(),
            intended_queue: outgoing.intended_queue.clone(),
            other_queues: Vec::new(),
            hints: Vec::new(),
        }
    }

    fn find_route(&mut self, explainer: &Explainer<'_>, headers: &Table) {
        let question = Question {
            vhost: &self.vhost,
            message: Message {
                exchange: &self.exchange,
                routing_key: &self.routing_key,
                headers,
            },
            intended: self.intended_queue.as_deref(),
        };
        // Most messages simply arrive, and need no expensive explanation.
        if let Some(queues) = explainer.plainly_routed(&question) {
            self.route = Outcome::Routed;
            self.queues = queues.into_iter().cloned().collect();
        } else {
            let explanation = explainer.explain(&question);
            self.route = explanation.outcome;
            self.queues = explanation.queues;
            self.candidates = explanation.candidates;
            self.hints = explanation.hints;
        }
        if let Some(intended) = &self.intended_queue {
            let others = self.queues.iter().filter(|queue| *queue != intended);
            self.other_queues = others.cloned().collect();
        }
    }

    /// A routed message still counts as missed if its line names a queue that it does not reach. It
    /// is undecided if a hash or random exchange may or may not pick that queue.
    pub(super) fn verdict(&self) -> LineVerdict {
        match self.route {
            Outcome::Routed => match &self.intended_queue {
                Some(queue) if self.candidates.contains(queue) => LineVerdict::Undecided,
                Some(queue) if !self.queues.contains(queue) => LineVerdict::Missed,
                // The line names no queue, or the message reaches that queue.
                _ => LineVerdict::Routed,
            },
            Outcome::Unroutable | Outcome::Refused => LineVerdict::Missed,
            // `Outcome::Unknown`.
            _ => LineVerdict::Undecided,
        }
    }

    /// The forecast as a sentence without a capital or a full stop.
    pub(super) fn describe(&self) -> String {
        let result = match self.route {
            Outcome::Routed => self.describe_destinations(),
            Outcome::Unroutable => "would reach no queue".into(),
            Outcome::Refused => "would be refused by the broker".into(),
            _ => "has a route that could not be decided (`unrouted explain` says why)".into(),
        };
        format!(
            "a message to exchange {} with key {} {result}",
            self.exchange, self.routing_key
        )
    }

    fn describe_destinations(&self) -> String {
        let mut destinations = Vec::new();
        if !self.queues.is_empty() {
            destinations.push(named("queue", &self.queues));
        }
        if !self.candidates.is_empty() {
            destinations.push(format!("some of {}", list(&self.candidates)));
        }
        // The message is routed, but no queue is certain and no exchange picks one.
        if destinations.is_empty() {
            return "would reach different queues on different nodes (run `unrouted check` to \
                 see why)"
                .into();
        }
        let mut text = format!("would be routed to {}", list(destinations));
        if let Some(intended) = &self.intended_queue
            && self.verdict() == LineVerdict::Missed
        {
            text += &format!(", and not to queue {intended}");
        }
        text
    }
}
