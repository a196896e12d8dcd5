//! One vhost as a picture: what is in it, where each part stands, and three ways to write it.

mod arrows;
mod layout;
mod order;
mod svg;
mod text;

use std::collections::{BTreeMap, BTreeSet};

use arrows::{Arrow, Arrows};

use crate::analysis::explain::{Place, Trace};
use crate::model::digraph::reachable;
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Destination, Vhost};

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct GraphOptions {
    /// Keep only what can be reached from this exchange, or else this queue.
    pub through: Option<Name>,
    pub default_exchange: bool,
    pub built_ins: bool,
    /// With a message's path, leave everything else out.
    pub only_the_path: bool,
}

/// The vhost, or the object to start from, is not there.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoSuchObject(String);

#[derive(Debug, serde::Serialize)]
struct Vertex {
    #[serde(flatten)]
    object: Destination,
    /// Its type, and what else is worth a word.
    caption: String,
    missing: bool,
    column: usize,
    /// A message that is being traced gets here.
    #[serde(skip)]
    lit: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
enum EdgeKind {
    Binding,
    DeadBinding,
    Alternate,
    DeadLetter,
}

#[derive(Debug, serde::Serialize)]
struct Edge {
    from: usize,
    to: usize,
    kind: EdgeKind,
    /// Escaped for display, as names are.
    label: String,
    /// It closes a cycle, and runs against the columns.
    backward: bool,
    #[serde(skip)]
    lit: bool,
}

/// Exchanges and queues in columns, with one edge for each binding, alternate and dead-letter exchange.
#[derive(Debug, serde::Serialize)]
pub struct Graph {
    vhost: Name,
    vertices: Vec<Vertex>,
    edges: Vec<Edge>,
}

impl Graph {
    pub fn new(
        snapshot: &Snapshot,
        name: &Name,
        options: &GraphOptions,
    ) -> Result<Self, NoSuchObject> {
        let vhost = snapshot
            .vhost(name)
            .map_err(|error| NoSuchObject(error.to_string()))?;
        let graph = Self::of(
            &Place::new(snapshot, name, vhost),
            options,
            None,
            usize::MAX,
        )?;
        graph.ok_or_else(|| NoSuchObject(format!("vhost {name} is too large to draw")))
    }

    /// `None` beyond `most` edges or vertices.
    pub(crate) fn of(
        place: &Place<'_>,
        options: &GraphOptions,
        path: Option<&Trace>,
        most: usize,
    ) -> Result<Option<Self>, NoSuchObject> {
        let (router, vhost) = (&place.router, place.router.vhost);
        let start = options.through.as_ref().map(|start| {
            let exists = |object: &Destination| {
                vhost.has(object) == Some(true)
                    || (!object.is_queue() && vhost.bindings.contains_key(start))
            };
            let found = [
                Destination::exchange(start.clone()),
                Destination::queue(start.clone()),
            ]
            .into_iter()
            .find(exists);
            found.ok_or_else(|| {
                NoSuchObject(format!(
                    "there is no exchange or queue {start} in vhost {}",
                    place.name
                ))
            })
        });
        let start = start.transpose()?;
        let with_default = options.default_exchange || start == Some(Destination::exchange(""));
        let is_shown = |object: &Destination| match object.name.is_empty() {
            true => with_default,
            false => {
                options.built_ins || start.as_ref() == Some(object) || !is_built_in(vhost, object)
            }
        };
        let sources = vhost
            .bindings
            .iter()
            .filter(|(_, bindings)| !bindings.is_empty())
            .map(|(name, _)| name);
        let exchanges = vhost
            .all_exchanges()
            .map(|(name, _)| name)
            .chain(sources)
            .cloned()
            .map(Destination::exchange);
        let declared = exchanges
            .chain(vhost.queues.keys().cloned().map(Destination::queue))
            .filter(is_shown);
        let mut objects: BTreeSet<Destination> = start
            .clone()
            .map_or_else(|| declared.collect(), |start| [start].into());

        let arrows = Arrows {
            place,
            with_default,
            path,
            only_the_path: options.only_the_path,
        };
        let (mut waiting, mut found) = (Vec::from_iter(objects.iter().rev().cloned()), Vec::new());
        while let Some(from) = waiting.pop() {
            for arrow in arrows
                .from(&from)
                .filter(|arrow| arrow.lit || is_shown(&arrow.to))
                .take(most.saturating_add(1))
            {
                waiting.extend(objects.insert(arrow.to.clone()).then(|| arrow.to.clone()));
                found.push((from.clone(), arrow));
            }
            if found.len().max(objects.len()) > most {
                return Ok(None);
            }
        }
        found.sort_by(|(left, _), (right, _)| {
            (left.is_queue(), &left.name).cmp(&(right.is_queue(), &right.name))
        });

        let places: BTreeMap<&Destination, usize> = objects.iter().zip(0..).collect();
        let edge = |(
            from,
            Arrow {
                to,
                kind,
                label,
                lit,
            },
        )| Edge {
            from: places[&from],
            to: places[&to],
            kind,
            label,
            backward: false,
            lit,
        };
        let edges: Vec<Edge> = found.into_iter().map(edge).collect();
        let vertex = |object: &Destination| {
            let missing = !router.leads_somewhere(object);
            let mut caption = if missing {
                format!("missing {}", object.kind.as_str())
            } else {
                caption(vhost, object)
            };
            // Without a key, no edge can say where the default exchange sends its dead letters.
            let target = router
                .dead_letter_target(&object.name)
                .filter(|_| object.is_queue() && !with_default);
            if target.is_some_and(|target| target.exchange.is_empty() && target.key.is_none()) {
                caption += ", dead-letters by queue name";
            }
            let lit = path.is_some_and(|path| !object.is_queue() && path.exchange == object.name);
            Vertex {
                object: object.clone(),
                caption,
                missing,
                column: 0,
                lit,
            }
        };
        let mut vertices: Vec<Vertex> = objects.iter().map(vertex).collect();
        edges
            .iter()
            .filter(|edge| edge.lit && edge.kind != EdgeKind::DeadBinding)
            .for_each(|edge| vertices[edge.to].lit = true);
        let mut graph = Self {
            vhost: place.name.clone(),
            vertices,
            edges,
        };
        graph.assign_columns(start.and_then(|start| places.get(&start).copied()));
        Ok(Some(graph))
    }

    pub fn is_empty(&self) -> bool {
        self.vertices.is_empty()
    }

    /// How many edges there are. Beyond a few hundred a picture is no use.
    pub fn size(&self) -> usize {
        self.edges.len()
    }

    /// Puts each vertex one column right of its furthest predecessor. Of a cycle, the weakest kind of edge runs backward.
    fn assign_columns(&mut self, start: Option<usize>) {
        let mut forward = vec![BTreeSet::new(); self.vertices.len()];
        let is_fed: BTreeSet<usize> = self.edges.iter().map(|edge| edge.to).collect();
        let mut order: Vec<usize> = (0..self.edges.len()).collect();
        order.sort_by_key(|edge| {
            let Edge { from, kind, .. } = self.edges[*edge];
            (
                kind.max(EdgeKind::DeadBinding),
                Some(from) != start,
                is_fed.contains(&from),
            )
        });
        for edge in order {
            let edge = &mut self.edges[edge];
            let closes_cycle =
                || reachable([edge.to], |vertex| forward[*vertex].clone()).contains(&edge.from);
            edge.backward = Some(edge.to) == start
                || (!forward[edge.from].contains(&edge.to) && closes_cycle());
            if !edge.backward {
                forward[edge.from].insert(edge.to);
            }
        }
        let mut waiting = vec![0; forward.len()];
        forward.iter().flatten().for_each(|to| waiting[*to] += 1);
        let mut ready: Vec<usize> = (0..forward.len())
            .filter(|vertex| waiting[*vertex] == 0)
            .collect();
        while let Some(from) = ready.pop() {
            for &to in &forward[from] {
                self.vertices[to].column =
                    self.vertices[to].column.max(self.vertices[from].column + 1);
                waiting[to] -= 1;
                ready.extend((waiting[to] == 0).then_some(to));
            }
        }
    }
}

impl Vertex {
    fn title(&self) -> String {
        if self.object.name.is_empty() {
            "(default)".into()
        } else {
            self.object.name.bare()
        }
    }
}

/// `amq.*` exchanges that no queue is bound to, and what federation and shovels declare for themselves.
fn is_built_in(vhost: &Vhost, object: &Destination) -> bool {
    let name = &object.name;
    let (kind, arguments) = match object.is_queue() {
        true => (
            None,
            vhost
                .queues
                .get(name)
                .and_then(|queue| queue.arguments.as_ref()),
        ),
        false => vhost.exchange(name).map_or((None, None), |exchange| {
            (exchange.type_name.as_ref(), exchange.arguments.as_ref())
        }),
    };
    let is_unused_amq = !object.is_queue()
        && name.starts_with(b"amq.")
        && !vhost
            .bindings_from(name)
            .iter()
            .any(|b| b.destination.is_queue());
    is_unused_amq
        || [&b"federation: "[..], b"shovel: "]
            .iter()
            .any(|start| name.starts_with(start))
        || kind.is_some_and(|kind| kind == "x-federation-upstream")
        || arguments.is_some_and(|arguments| arguments.get("x-internal-purpose").is_some())
}

fn caption(vhost: &Vhost, object: &Destination) -> String {
    if object.is_queue() {
        let kind = vhost
            .queues
            .get(&object.name)
            .and_then(|queue| vhost.queue_type(queue).value());
        let kind = kind.filter(|kind| *kind != crate::routing::queue::QueueType::Classic);
        return kind.map_or("queue".into(), |kind| format!("{kind} queue"));
    }
    let exchange = vhost.exchange(&object.name);
    let kind = exchange
        .and_then(|exchange| exchange.type_name.as_ref())
        .map_or("exchange".into(), Name::bare);
    if exchange.is_some_and(|exchange| exchange.internal == Some(true)) {
        kind + ", internal"
    } else {
        kind
    }
}
