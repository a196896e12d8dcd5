//! Calls to the broker's own functions, encoded in the form that the script `write.erl` takes.
//!
//! A *bridge* is a temporary exchange that carries the messages during a repair. A *link* is a
//! binding from the exchange under repair to the bridge. The bridge *covers* a binding by having a
//! copy of it.

use crate::model::name::Name;
use crate::model::topology::{Binding, DestinationKind, Exchange};
use crate::model::value::Table;
use crate::read::term::Term;

const MAX_STEPS_IN_A_REQUEST: usize = 2000;
/// A node holds its lock for a whole request, and deletes the retired bridges without a sign of
/// life. So a request must not be long.
const MAX_JOBS_IN_A_REQUEST: usize = 50;
/// The most bindings that a [`Step::RequireOneOf`] names. The step names several, because a client
/// may remove any one of them.
const MAX_REQUIRED_BINDINGS: usize = 20;

/// One call. In a variant with a name and bindings, the name is that of their source exchange.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Step {
    /// Declares a durable, internal exchange.
    DeclareBridge {
        name: Name,
        type_name: Name,
        arguments: Table,
    },
    DeclareExchange(Name, Exchange),
    DeclareQueue {
        name: Name,
        durable: bool,
        auto_delete: bool,
        arguments: Table,
    },
    Bind(Name, Binding),
    /// Binds, but does not fail if the destination was deleted meanwhile and so needs no binding.
    BindIfDestinationExists(Name, Binding),
    Unbind(Name, Binding),
    /// Binds and unbinds, which removes a stale route. The step does nothing if a client has bound
    /// the route meanwhile.
    RemoveStaleRoute(Name, Binding),
    DeleteExchange {
        name: Name,
        only_if_unused: bool,
    },
    /// Removes the links and deletes the bridge. Fails if the source lacks a binding that the
    /// bridge covers.
    RetireBridge {
        source: Name,
        bridge: Name,
    },
    /// If the source lists the binding, copies it onto the bridge and unbinds it from the source.
    MoveToBridge(CoveredBinding),
    /// If the bridge has the binding, binds it on the source.
    CopyFromBridge(CoveredBinding),
    /// Unbinds from the bridge what the source no longer lists. The step does nothing if the bridge
    /// has the mark of a repair that is unbinding.
    ReleaseUnlisted {
        source: Name,
        bridge: Name,
    },
    /// Deletes a bridge with all that it covers. Fails if the source has a link to the bridge.
    DiscardBridge {
        source: Name,
        bridge: Name,
    },
    /// Fails unless the exchange lists one of these bindings. Deleting an exchange removes all
    /// bindings from it and to it, so the step also fails for an exchange that was declared again.
    RequireOneOf(Name, Vec<Binding>),
    /// Fails unless this bridge exists.
    RequireBridge(Name),
    /// Waits for every other request to end, and then lists the bridges of all vhosts.
    ListBridges,
    /// Lists the members on which RabbitMQ certainly does not run.
    ListStopped(Vec<Name>),
    StopTracing,
}

/// A binding of `source`, and the bridge that covers it.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct CoveredBinding {
    pub(super) source: Name,
    pub(super) bridge: Name,
    pub(super) binding: Binding,
}

impl Step {
    /// A [`Self::RequireOneOf`] for some of these bindings, or `None` if there are none.
    pub(super) fn require_one_of<'b>(
        source: &Name,
        bindings: impl Iterator<Item = &'b Binding>,
    ) -> Option<Self> {
        let required: Vec<Binding> = bindings.take(MAX_REQUIRED_BINDINGS).cloned().collect();
        if required.is_empty() {
            None
        } else {
            Some(Self::RequireOneOf(source.clone(), required))
        }
    }
}

/// Steps for one node to take in order, in one vhost.
#[derive(Clone, Debug, PartialEq)]
pub struct Steps {
    node: Name,
    vhost: Name,
    /// A check that is repeated at the start of every request.
    precondition: Option<Step>,
    steps: Vec<Step>,
}

impl Steps {
    pub(super) fn new(node: &Name, vhost: &Name, steps: Vec<Step>) -> Self {
        Self {
            node: node.clone(),
            vhost: vhost.clone(),
            precondition: None,
            steps,
        }
    }

    pub(super) fn with_precondition(self, precondition: Option<Step>) -> Self {
        Self {
            precondition,
            ..self
        }
    }

    /// Switches tracing off on one node. The vhost need not exist.
    pub fn stop_tracing(node: &Name, vhost: &Name) -> Self {
        Self::new(node, vhost, vec![Step::StopTracing])
    }

    /// Asks which bridges exist, and changes nothing. The answer is in
    /// [`Receipt::bridges`](super::Receipt::bridges).
    pub fn list_bridges(node: &Name) -> Self {
        Self::new(node, &Name::default(), vec![Step::ListBridges])
    }

    /// Asks `node` on which of `members` RabbitMQ certainly does not run, and changes nothing. The
    /// answer is in [`Receipt::stopped_members`](super::Receipt::stopped_members).
    pub fn list_stopped(node: &Name, members: Vec<Name>) -> Self {
        Self::new(node, &Name::default(), vec![Step::ListStopped(members)])
    }

    /// The steps as encoded requests, to be sent in order. `actor` appears in the broker's events.
    ///
    /// A request has at most `max_bytes` bytes, unless a single step needs more.
    pub fn requests(&self, actor: &str, max_bytes: usize) -> Vec<Vec<u8>> {
        let mut requests = Vec::new();
        let mut remaining = self.steps.as_slice();
        while !remaining.is_empty() {
            let mut step_count = remaining.len().min(MAX_STEPS_IN_A_REQUEST);
            let mut request = self.encode_request(actor, &remaining[..step_count]);
            while request.len() > max_bytes && step_count > 1 {
                step_count /= 2;
                request = self.encode_request(actor, &remaining[..step_count]);
            }
            requests.push(request);
            remaining = &remaining[step_count..];
        }
        requests
    }

    /// One request for the first few of `jobs`, and those jobs. `None` if the first must go alone,
    /// because it is large or the next is for another node.
    #[doc(hidden)]
    pub fn batch<'j>(
        jobs: &'j [Self],
        actor: &str,
        max_bytes: usize,
    ) -> Option<(&'j [Self], Vec<u8>)> {
        let first = jobs.first()?;
        let mut step_count = 0;
        let fitting = jobs.iter().take(MAX_JOBS_IN_A_REQUEST).take_while(|job| {
            step_count += job.steps.len();
            job.node == first.node && step_count <= MAX_STEPS_IN_A_REQUEST
        });
        let mut job_count = fitting.count();
        while job_count > 1 {
            let batch = &jobs[..job_count];
            let lists = batch.iter().map(|job| job.list_term(&job.steps)).collect();
            let request = first.encode(actor, Term::tuple([Term::atom("jobs"), Term::List(lists)]));
            if request.len() <= max_bytes {
                return Some((batch, request));
            }
            job_count /= 2;
        }
        None
    }

    fn encode_request(&self, actor: &str, steps: &[Step]) -> Vec<u8> {
        self.encode(actor, self.list_term(steps))
    }

    /// Encodes the Erlang map `#{Node => {Actor, Work}}`.
    fn encode(&self, actor: &str, work: Term<'_>) -> Vec<u8> {
        let node = Term::Atom((&*self.node).into());
        let request = Term::tuple([Term::binary(actor.as_bytes()), work]);
        Term::Map(vec![(node, request)]).encode_compressed()
    }

    /// These steps, after the precondition. Without steps there is nothing to check either.
    fn list_term<'a>(&'a self, steps: &'a [Step]) -> Term<'a> {
        let precondition = self.precondition.iter().filter(|_| !steps.is_empty());
        Term::List(
            precondition
                .chain(steps)
                .map(|step| self.step_term(step))
                .collect(),
        )
    }

    fn step_term<'a>(&'a self, step: &'a Step) -> Term<'a> {
        let on_binding = |tag, source, binding| {
            Term::tuple([Term::atom(tag), self.binding_term(source, binding)])
        };
        let on_bridge = |tag, source, bridge| {
            let source = self.exchange_term(source);
            Term::tuple([Term::atom(tag), source, self.exchange_term(bridge)])
        };
        let on_covered = |tag, covered: &'a CoveredBinding| {
            let on_source = self.binding_term(&covered.source, &covered.binding);
            let copy = self.binding_term(&covered.bridge, &covered.binding);
            Term::tuple([Term::atom(tag), on_source, copy])
        };
        match step {
            Step::DeclareBridge {
                name,
                type_name,
                arguments,
            } => Term::tuple([
                Term::atom("declare"),
                self.exchange_term(name),
                Term::binary(type_name),
                Term::table(arguments),
            ]),
            Step::DeclareExchange(name, exchange) => self.declare_exchange_term(name, exchange),
            Step::DeclareQueue {
                name,
                durable,
                auto_delete,
                arguments,
            } => Term::tuple([
                Term::atom("declare_queue"),
                Term::resource(&self.vhost, DestinationKind::Queue, name),
                Term::flag(*durable),
                Term::flag(*auto_delete),
                Term::table(arguments),
            ]),
            Step::Bind(source, binding) => on_binding("bind", source, binding),
            Step::BindIfDestinationExists(source, binding) => {
                on_binding("bind_if_there", source, binding)
            }
            Step::Unbind(source, binding) => on_binding("unbind", source, binding),
            Step::RemoveStaleRoute(source, binding) => on_binding("flush", source, binding),
            Step::DeleteExchange {
                name,
                only_if_unused,
            } => Term::tuple([
                Term::atom("delete"),
                self.exchange_term(name),
                Term::flag(*only_if_unused),
            ]),
            Step::RetireBridge { source, bridge } => on_bridge("retire", source, bridge),
            Step::MoveToBridge(covered) => on_covered("move_to_bridge", covered),
            Step::CopyFromBridge(covered) => on_covered("copy_from_bridge", covered),
            Step::ReleaseUnlisted { source, bridge } => on_bridge("release", source, bridge),
            Step::DiscardBridge { source, bridge } => on_bridge("discard", source, bridge),
            Step::RequireOneOf(source, bindings) => {
                let bindings = bindings
                    .iter()
                    .map(|binding| self.binding_term(source, binding))
                    .collect();
                Term::tuple([Term::atom("require_one_of"), Term::List(bindings)])
            }
            Step::RequireBridge(bridge) => {
                Term::tuple([Term::atom("require_bridge"), self.exchange_term(bridge)])
            }
            Step::ListBridges => Term::atom("list_bridges"),
            Step::ListStopped(members) => {
                let members = members.iter().map(|member| Term::Atom((&**member).into()));
                Term::tuple([Term::atom("list_stopped"), Term::List(members.collect())])
            }
            Step::StopTracing => {
                Term::tuple([Term::atom("stop_tracing"), Term::binary(&self.vhost)])
            }
        }
    }

    /// A flag that the exchange does not state is taken as: durable, not auto-delete, not internal.
    fn declare_exchange_term<'a>(&'a self, name: &'a Name, exchange: &'a Exchange) -> Term<'a> {
        let arguments = match &exchange.arguments {
            Some(arguments) => Term::table(arguments),
            None => Term::List(Vec::new()),
        };
        Term::tuple([
            Term::atom("declare_exchange"),
            self.exchange_term(name),
            Term::binary(exchange.type_name.as_deref().unwrap_or_default()),
            Term::flag(exchange.durable != Some(false)),
            Term::flag(exchange.auto_delete == Some(true)),
            Term::flag(exchange.internal == Some(true)),
            arguments,
        ])
    }

    /// The broker's `#resource{}` record for an exchange.
    fn exchange_term<'a>(&'a self, name: &'a Name) -> Term<'a> {
        Term::resource(&self.vhost, DestinationKind::Exchange, name)
    }

    /// The broker's `#binding{}` record.
    fn binding_term<'a>(&'a self, source: &'a Name, binding: &'a Binding) -> Term<'a> {
        let destination = &binding.destination;
        Term::tuple([
            Term::atom("binding"),
            self.exchange_term(source),
            Term::binary(&binding.key),
            Term::resource(&self.vhost, destination.kind, &destination.name),
            Term::table(&binding.arguments),
        ])
    }
}
