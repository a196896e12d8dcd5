//! Calls to the broker's own functions, in the form that `write.erl` takes.

use crate::analysis::live::{LiveError, Page};
use crate::model::name::Name;
use crate::model::topology::{Binding, DestinationKind};
use crate::model::value::Table;
use crate::read::term::Term;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Step {
    /// A durable internal exchange: name, type and arguments.
    Declare(Name, Name, Table),
    DeclareExchange(Name, crate::model::topology::Exchange),
    /// Name, durable, auto-delete and arguments.
    DeclareQueue(Name, bool, bool, Table),
    Bind(Name, Binding),
    /// The destination may have been deleted meanwhile, and then needs no binding.
    BindIfThere(Name, Binding),
    Unbind(Name, Binding),
    /// Binds and unbinds, which takes a stale route away, unless someone has bound it meanwhile.
    Flush(Name, Binding),
    Delete {
        exchange: Name,
        only_if_unused: bool,
    },
    /// Unlinks and deletes a bridge, unless one of the bindings that it covers is missing from its source.
    Retire {
        source: Name,
        bridge: Name,
    },
    /// Deletes a bridge with all that it covers, unless its source is linked to it.
    Discard {
        source: Name,
        bridge: Name,
    },
    /// Fails unless the exchange lists one of these bindings. Deleting an exchange removes all from it and to it, so
    /// this also fails for one that was declared again.
    RequireOneOf(Name, Vec<Binding>),
    /// Fails unless this bridge exists.
    RequireBridge(Name),
    /// Waits for every other request to end, and then tells which bridges are standing in any vhost.
    ListBridges,
    StopTracing,
}

impl Step {
    /// Nothing if there are no bindings to ask for.
    pub(super) fn require_one_of<'b>(
        source: &Name,
        bindings: impl Iterator<Item = &'b Binding>,
    ) -> Option<Self> {
        // Several, since a client may remove any one of them.
        let some: Vec<Binding> = bindings.take(20).cloned().collect();
        if some.is_empty() {
            None
        } else {
            Some(Self::RequireOneOf(source.clone(), some))
        }
    }
}

/// Steps for one node to take in order.
#[derive(Clone, Debug, PartialEq)]
pub struct Steps {
    pub(super) node: Name,
    pub(super) vhost: Name,
    /// A check with which every request begins.
    pub(super) requires: Option<Step>,
    pub(super) steps: Vec<Step>,
}

impl Steps {
    /// Switches tracing off on one node. The vhost need not exist.
    pub fn stop_tracing(node: &Name, vhost: &Name) -> Self {
        Self {
            node: node.clone(),
            vhost: vhost.clone(),
            requires: None,
            steps: vec![Step::StopTracing],
        }
    }

    /// Changes nothing. The answer is in [`Receipt::bridges`].
    pub fn list_bridges(node: &Name) -> Self {
        Self {
            node: node.clone(),
            vhost: Name::default(),
            requires: None,
            steps: vec![Step::ListBridges],
        }
    }

    /// The encoded requests, each of at most this many bytes. `actor` appears in the broker's events.
    pub fn requests(&self, actor: &str, most_bytes: usize) -> Vec<Vec<u8>> {
        let (mut requests, mut rest) = (Vec::new(), self.steps.as_slice());
        while !rest.is_empty() {
            let mut sizes = std::iter::successors(Some(rest.len().min(2000)), |size| {
                (*size > 1).then_some(size / 2)
            });
            let fitting = sizes.find_map(|size| {
                Some((size, self.request(actor, &rest[..size])))
                    .filter(|(_, bytes)| bytes.len() <= most_bytes || size == 1)
            });
            let Some((size, request)) = fitting else {
                break;
            };
            requests.push(request);
            rest = &rest[size..];
        }
        requests
    }

    fn request(&self, actor: &str, steps: &[Step]) -> Vec<u8> {
        let steps = Term::List(
            self.requires
                .iter()
                .chain(steps)
                .map(|step| self.term(step))
                .collect(),
        );
        Term::Map(vec![(
            Term::Atom((&*self.node).into()),
            Term::tuple([Term::binary(actor.as_bytes()), steps]),
        )])
        .encode_compressed()
    }

    fn exchange<'a>(&'a self, name: &'a Name) -> Term<'a> {
        Term::resource(&self.vhost, DestinationKind::Exchange, name)
    }

    fn binding<'a>(&'a self, source: &'a Name, binding: &'a Binding) -> Term<'a> {
        let Binding {
            key,
            destination,
            arguments,
        } = binding;
        let destination = Term::resource(&self.vhost, destination.kind, &destination.name);
        Term::tuple([
            Term::atom("binding"),
            self.exchange(source),
            Term::binary(key),
            destination,
            Term::table(arguments),
        ])
    }

    fn term<'a>(&'a self, step: &'a Step) -> Term<'a> {
        let on_binding =
            |verb, source, binding| Term::tuple([Term::atom(verb), self.binding(source, binding)]);
        match step {
            Step::Declare(name, kind, arguments) => Term::tuple([
                Term::atom("declare"),
                self.exchange(name),
                Term::binary(kind),
                Term::table(arguments),
            ]),
            Step::DeclareExchange(name, own) => Term::tuple([
                Term::atom("declare_exchange"),
                self.exchange(name),
                Term::binary(own.type_name.as_deref().unwrap_or_default()),
                Term::flag(own.durable != Some(false)),
                Term::flag(own.auto_delete == Some(true)),
                Term::flag(own.internal == Some(true)),
                own.arguments
                    .as_ref()
                    .map_or(Term::List(Vec::new()), Term::table),
            ]),
            Step::DeclareQueue(name, durable, auto_delete, arguments) => Term::tuple([
                Term::atom("declare_queue"),
                Term::resource(&self.vhost, DestinationKind::Queue, name),
                Term::flag(*durable),
                Term::flag(*auto_delete),
                Term::table(arguments),
            ]),
            Step::Bind(source, binding) => on_binding("bind", source, binding),
            Step::BindIfThere(source, binding) => on_binding("bind_if_there", source, binding),
            Step::Unbind(source, binding) => on_binding("unbind", source, binding),
            Step::Flush(source, binding) => on_binding("flush", source, binding),
            Step::Delete {
                exchange,
                only_if_unused,
            } => Term::tuple([
                Term::atom("delete"),
                self.exchange(exchange),
                Term::flag(*only_if_unused),
            ]),
            Step::Retire { source, bridge } => Term::tuple([
                Term::atom("retire"),
                self.exchange(source),
                self.exchange(bridge),
            ]),
            Step::Discard { source, bridge } => Term::tuple([
                Term::atom("discard"),
                self.exchange(source),
                self.exchange(bridge),
            ]),
            Step::RequireOneOf(source, bindings) => {
                let records = bindings
                    .iter()
                    .map(|binding| self.binding(source, binding))
                    .collect();
                Term::tuple([Term::atom("require_one_of"), Term::List(records)])
            }
            Step::RequireBridge(bridge) => {
                Term::tuple([Term::atom("require_bridge"), self.exchange(bridge)])
            }
            Step::ListBridges => Term::atom("list_bridges"),
            Step::StopTracing => {
                Term::tuple([Term::atom("stop_tracing"), Term::binary(&self.vhost)])
            }
        }
    }
}

/// What a node said about one request.
#[derive(Default)]
pub struct Receipt {
    result: Option<Result<(), String>>,
    bridges: Vec<(Name, Name)>,
}

impl Receipt {
    pub fn accept(&mut self, page: &[u8]) -> Result<(), LiveError> {
        Page::open(page, |page| {
            match page.tag {
                b"done" => self.result = Some(Ok(())),
                b"failed" => {
                    self.result = Some(Err(format!(
                        "node {} did not finish: {}",
                        page.node.bare(),
                        page.failure()
                    )))
                }
                b"bridges" => {
                    for bridge in page.body.as_list()? {
                        let (vhost, _, name) = bridge.as_resource()?;
                        self.bridges.push((vhost.into(), name.into()));
                    }
                }
                _ => {}
            }
            Some(())
        })
    }

    /// The vhost and name of each bridge that [`Steps::list_bridges`] found.
    pub fn bridges(&self) -> &[(Name, Name)] {
        &self.bridges
    }

    /// Why not every step is known to have been taken, if so.
    pub fn result(self) -> Result<(), String> {
        self.result
            .unwrap_or_else(|| Err(LiveError::Unfinished.to_string()))
    }
}
