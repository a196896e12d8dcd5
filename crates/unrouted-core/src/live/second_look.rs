//! Looks again before accusing.
//!
//! Tables are read one after another while clients bind and unbind, so a first read can show a fault that never
//! was. Each suspect goes back to every node with the state in which it was seen. The node samples it for a few
//! seconds and answers only for those that stayed in that state throughout, with what its own router does.

use std::collections::{BTreeMap, BTreeSet};

use super::{LiveError, Page};
use crate::audit::witness::{self, Witness};
use crate::audit::{Audit, Defect};
use crate::route::topic;
use crate::runtime::{Role, Store};
use crate::snapshot::{Recheck, Subject};
use crate::term::Term;
use crate::{Binding, Destination, DestinationKind, ExchangeType, Gap, GapKind, Name, Router, Snapshot, Table};

/// Enough to make a round trip worth while, and few enough to fit on a command line.
const BATCH_SIZE: usize = 1500;
/// With this many confirmed the verdict is certain, and the rest would only load a broker in trouble.
const ENOUGH_CONFIRMED: usize = 3000;

struct Suspect {
    vhost: Name,
    exchange: Name,
    subject: Subject,
    witness: Option<Witness>,
    /// The nodes to ask, each with the table that it routes this exchange with.
    nodes: Vec<(usize, Option<Role>)>,
    /// Nothing points at it: the router is asked because a table could not be read.
    blind: bool,
}

/// The suspects of a snapshot that have not been looked at again yet.
pub struct SecondLook {
    waiting: Vec<Suspect>,
    confirmed: usize,
}

/// Suspects that go to the cluster together, and the answers so far.
pub struct Batch {
    suspects: Vec<Suspect>,
    /// For each suspect that stayed as it was on a node: whether the router reaches its destination, and its stored twins.
    answers: BTreeMap<(usize, Name), (Option<bool>, Vec<Table>)>,
    done: BTreeSet<Name>,
    failed: Vec<(Name, String)>,
    finished: bool,
}

impl SecondLook {
    pub fn new(snapshot: &Snapshot) -> Self {
        let mut waiting = Vec::new();
        for (name, vhost) in &snapshot.vhosts {
            waiting.extend(suspects(&Audit::new(snapshot, name, vhost), &Router::of(snapshot, name, vhost)));
        }
        waiting.reverse();
        Self { waiting, confirmed: 0 }
    }

    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    /// The next suspects, few enough that their request has at most this many bytes, and that request.
    pub fn next_batch(&mut self, snapshot: &Snapshot, most_bytes: usize) -> Option<(Batch, Vec<u8>)> {
        if self.confirmed >= ENOUGH_CONFIRMED {
            return None;
        }
        let mut size = BATCH_SIZE.min(self.waiting.len());
        while size > 0 {
            let first = self.waiting.len() - size;
            let request = request(snapshot, &self.waiting[first..]).encode_compressed();
            if request.len() <= most_bytes || size == 1 {
                let suspects = self.waiting.split_off(first);
                let batch = Batch {
                    suspects,
                    answers: BTreeMap::new(),
                    done: BTreeSet::new(),
                    failed: Vec::new(),
                    finished: false,
                };
                return Some((batch, request));
            }
            size /= 2;
        }
        None
    }

    /// Writes a batch's outcome into the snapshot, so that the same verdict can be drawn from a saved copy.
    pub fn record(&mut self, batch: Batch, snapshot: &mut Snapshot) -> Result<(), LiveError> {
        if !batch.finished {
            return Err(LiveError::Unfinished);
        }
        for (node, cause) in &batch.failed {
            let message = format!("node {} could not be asked a second time: {cause}", node.bare());
            snapshot.gaps.push(Gap::new(GapKind::UnreadNode, message).on_node(node));
        }
        for (number, suspect) in batch.suspects.iter().enumerate() {
            if let Some(recheck) = batch.recheck(number, suspect, snapshot) {
                self.confirmed += usize::from(!recheck.changed);
                snapshot.rechecks.push(recheck);
            }
        }
        snapshot.nodes.iter_mut().for_each(crate::Node::restore_order);
        Ok(())
    }

    /// Notes the suspects that were left out because enough were confirmed.
    pub fn finish(self, snapshot: &mut Snapshot) {
        if !self.waiting.is_empty() {
            let message = format!("{} were read only once", crate::phrase::count(self.waiting.len(), "more suspect"));
            snapshot.gaps.push(Gap::new(GapKind::Undecided, message));
        }
    }
}

impl Batch {
    pub fn accept(&mut self, page: &[u8]) -> Result<(), LiveError> {
        Page::open(page, |page| {
            match page.tag {
                b"unchanged" => {
                    for answer in page.body.as_list()? {
                        let [number, reaches, stored] = answer.as_tuple()?;
                        let stored = stored.as_list()?.iter().map(Term::as_table).collect::<Option<_>>()?;
                        self.answers.insert((number.as_integer()?, page.node.clone()), (reaches.as_flag(), stored));
                    }
                }
                b"done" => self.done.extend([page.node.clone()]),
                b"failed" => self.failed.push((page.node.clone(), page.failure())),
                b"finished" => self.finished = true,
                b"members" => {}
                _ => return None,
            }
            Some(())
        })
    }

    /// `None` when there is nothing to record: no node answered, or a blind suspect routes everywhere.
    fn recheck(&self, number: usize, suspect: &Suspect, snapshot: &mut Snapshot) -> Option<Recheck> {
        let mut recheck = Recheck {
            vhost: suspect.vhost.clone(),
            exchange: suspect.exchange.clone(),
            subject: suspect.subject.clone(),
            changed: false,
            witness: suspect.witness.as_ref().map(|witness| witness.key.clone()),
            reached_on: Vec::new(),
            missed_on: Vec::new(),
        };
        let (mut asked, mut unchanged) = (0, 0);
        for &(position, role) in &suspect.nodes {
            let node = &mut snapshot.nodes[position];
            if !self.done.contains(&node.name) {
                continue;
            }
            asked += 1;
            let Some((reaches, stored)) = self.answers.get(&(number, node.name.clone())) else {
                // Without a table, the state that a node is asked to confirm is that its router misses.
                recheck.changed |= !(role.is_none() && suspect.blind) && matches!(suspect.subject, Subject::Link(..));
                continue;
            };
            unchanged += 1;
            match reaches {
                Some(true) => recheck.reached_on.push(node.name.clone()),
                Some(false) => recheck.missed_on.push(node.name.clone()),
                None => {}
            }
            if let Subject::Link(key, destination) = &suspect.subject {
                for arguments in stored {
                    let binding = Binding::new(key.clone(), destination.clone(), arguments.clone());
                    node.tables_mut(&suspect.vhost, &suspect.exchange).stored.push(binding);
                }
            }
        }
        recheck.changed |= unchanged == 0;
        (asked > 0 && !(suspect.blind && recheck.missed_on.is_empty())).then_some(recheck)
    }
}

fn suspects(audit: &Audit<'_>, router: &Router<'_>) -> Vec<Suspect> {
    let everywhere =
        |exchange| (0..audit.snapshot.nodes.len()).map(|node| (node, audit.role(exchange, node))).collect::<Vec<_>>();
    let mut found = BTreeMap::new();
    let mut add = |exchange: &Name, subject: Subject, witness: &dyn Fn() -> Option<Witness>, nodes, blind| {
        let (vhost, key) = (audit.name.clone(), (exchange.clone(), subject.clone()));
        found.entry(key).or_insert_with(|| Suspect {
            vhost,
            exchange: exchange.clone(),
            subject,
            witness: witness(),
            nodes,
            blind,
        });
    };
    for fault in &audit.faults {
        let mut nodes = everywhere(&fault.exchange);
        if let Defect::Undercounted(_) = fault.defect {
            nodes.retain(|(node, _)| fault.nodes.contains(node));
            add(&fault.exchange, fault.subject(), &|| None, nodes, false);
        } else {
            add(&fault.exchange, fault.subject(), &|| audit.witness(router, fault), nodes, false);
        }
    }
    for (exchange, bindings) in &audit.vhost.bindings {
        let (kind, nodes) = (audit.snapshot.exchange_type(audit.name, exchange), everywhere(exchange));
        let can_ask = matches!(kind, Some(ExchangeType::Direct | ExchangeType::Topic | ExchangeType::Fanout));
        let blind = can_ask && nodes.iter().any(|(_, role)| role.is_none());
        for binding in bindings {
            // The exchange or the destination came or went between two reads, or the binding really dangles.
            let dangling = kind.is_none() || audit.vhost.has(&binding.destination) == Some(false);
            if blind || dangling {
                let witness = || {
                    let without_it = crate::route::Overlay::default().unbinding(exchange, binding);
                    witness::sole(router, exchange, binding, &[&without_it]).filter(|_| can_ask)
                };
                let subject = Subject::Link(binding.key.clone(), binding.destination.clone());
                add(exchange, subject, &witness, nodes.clone(), !dangling);
            }
        }
    }
    found.into_values().collect()
}

/// For each node, its probes in the form that `second_look.erl` takes.
fn request<'a>(snapshot: &'a Snapshot, suspects: &'a [Suspect]) -> Term<'a> {
    let mut probes = vec![Vec::new(); snapshot.nodes.len()];
    for (number, suspect) in suspects.iter().enumerate() {
        let source = Term::resource(&suspect.vhost, DestinationKind::Exchange, &suspect.exchange);
        for &(node, role) in &suspect.nodes {
            let (number, source) = (Term::Integer(number as i128), source.clone());
            probes[node].push(match &suspect.subject {
                Subject::Branch(path) => {
                    let words = path.split(|byte| *byte == b'.').map(Term::binary).collect();
                    Term::tuple([Term::atom("branch"), number, source, Term::binary(path), Term::List(words)])
                }
                Subject::Link(key, destination) => {
                    let link = Term::tuple([
                        source,
                        Term::binary(key),
                        Term::resource(&suspect.vhost, destination.kind, &destination.name),
                    ]);
                    let witness = suspect
                        .witness
                        .as_ref()
                        .map(|witness| Term::tuple([Term::binary(&witness.key), Term::table(&witness.headers)]));
                    Term::tuple([
                        Term::atom("link"),
                        number,
                        link,
                        Term::List(topic::words(key).map(Term::binary).collect()),
                        witness.unwrap_or(Term::atom("none")),
                        state_seen(snapshot, suspect, (key, destination), node, role),
                    ])
                }
            });
        }
    }
    let nodes = snapshot.nodes.iter().zip(probes).filter(|(_, probes)| !probes.is_empty());
    Term::Map(nodes.map(|(node, probes)| (Term::Atom((&*node.name).into()), Term::List(probes))).collect())
}

/// How many rows each table had for the link, and what stood at its two ends.
fn state_seen<'a>(
    snapshot: &'a Snapshot,
    suspect: &Suspect,
    link: (&Name, &Destination),
    node: usize,
    role: Option<Role>,
) -> Term<'a> {
    let Some(vhost) = snapshot.vhosts.get(&suspect.vhost) else { return Term::Map(Vec::new()) };
    let view = snapshot.nodes[node].view(&suspect.vhost, &suspect.exchange, vhost.bindings_from(&suspect.exchange));
    let rows = |role| Term::Integer(view.row_count(role, link) as i128);
    let layout = &view.node.layout;
    let mut state = Vec::new();
    let mut saw = |what, value| state.push((Term::atom(what), value));
    if layout.listing {
        saw("listing", rows(Role::Listing));
    }
    if layout.durable && layout.store == Some(Store::Mnesia) {
        saw("stored", rows(Role::Stored));
    }
    // The first read asks the Khepri store only about headers exchanges.
    if layout.store == Some(Store::Khepri)
        && snapshot.exchange_type(&suspect.vhost, &suspect.exchange) == Some(ExchangeType::Headers)
    {
        saw("in_store", rows(Role::Stored));
    }
    match role {
        Some(Role::Trie) => saw("trie", rows(Role::Trie)),
        Some(Role::Index) => saw("index", rows(Role::Index)),
        Some(Role::BySource) => saw("by_source", rows(Role::BySource)),
        Some(Role::Ring) => saw("ring", rows(Role::Ring)),
        Some(Role::Listing | Role::Stored) => {}
        None if suspect.blind => saw("router", Term::flag(false)),
        None => {}
    }
    // The topology came from the entry node alone.
    if node == 0 {
        let exchange = vhost.exchange(&suspect.exchange);
        let flag = |flag: Option<bool>| flag.map_or(Term::atom("none"), Term::flag);
        saw("type", Term::binary(exchange.and_then(|exchange| exchange.type_name.as_deref()).unwrap_or_default()));
        saw("source_durable", flag(exchange.and_then(|exchange| exchange.durable)));
        saw("destination_durable", flag(vhost.is_durable(link.1)));
    }
    Term::Map(state)
}
