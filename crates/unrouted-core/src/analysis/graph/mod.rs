//! One vhost as a graph of exchanges and queues, which can be written as SVG, DOT or Mermaid.
//!
//! A [`Trace`] records where one message goes. If a graph is given one, it highlights the vertices
//! and edges of that *traced* message.

mod builder;
mod columns;
mod dot;
mod edges;
mod layout;
mod links;
mod mermaid;
mod order;
mod slot;
mod spacing;
mod style;
mod svg;
mod traced;

use crate::analysis::explain::trace::Trace;
use crate::analysis::explain::{Explainer, Explanation, Outline};
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::Destination;
use builder::GraphBuilder;
use traced::TracedMessage;

/// What a graph includes.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct GraphOptions {
    /// Keep only what can be reached from the exchange with this name, or else from the queue.
    pub through: Option<Name>,
    /// Include the default exchange, with an edge to every queue.
    pub default_exchange: bool,
    /// Include unused `amq.*` exchanges, and what federation and shovels declare.
    pub built_ins: bool,
    /// If a trace is given, leave out everything that its message does not pass.
    pub only_the_path: bool,
}

/// The vhost does not exist, or the exchange or queue to start from does not.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoSuchObject(String);

/// An exchange or a queue of the graph's vhost, or one that a link leads to or from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
struct GraphObject {
    /// The other vhost or broker that the object is in, in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    elsewhere: Option<String>,
    #[serde(flatten)]
    destination: Destination,
}

impl From<Destination> for GraphObject {
    fn from(destination: Destination) -> Self {
        Self {
            elsewhere: None,
            destination,
        }
    }
}

impl GraphObject {
    /// `None` if the object is elsewhere.
    fn local(&self) -> Option<&Destination> {
        self.elsewhere.is_none().then_some(&self.destination)
    }

    fn is_queue(&self) -> bool {
        self.destination.is_queue()
    }
}

/// One box of the picture.
#[derive(Debug, serde::Serialize)]
struct Vertex {
    #[serde(flatten)]
    object: GraphObject,
    /// The small text under the name, such as "topic, internal".
    caption: String,
    /// An edge leads here, but the exchange or queue does not exist.
    missing: bool,
    /// The vertex's column in the picture, counted from 0 at the left.
    column: usize,
    /// The traced message gets here.
    #[serde(skip)]
    is_traced: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
enum EdgeKind {
    Binding,
    DeadBinding,
    Alternate,
    DeadLetter,
    Shovel,
    Federation,
    /// A shovel or a federation link that does not run.
    DownLink,
}

/// A binding, a link, or the way to an alternate or dead-letter exchange.
#[derive(Debug, serde::Serialize)]
struct GraphEdge {
    /// A position in `Graph::vertices`.
    from: usize,
    /// A position in `Graph::vertices`.
    to: usize,
    kind: EdgeKind,
    /// The text on the edge. Names in it are escaped for display, but not yet for an output format.
    label: String,
    /// The edge closes a cycle, so it does not run from left to right.
    backward: bool,
    /// The traced message takes this edge.
    #[serde(skip)]
    is_traced: bool,
}

/// Exchanges and queues in columns, with one edge for each binding, alternate exchange,
/// dead-letter exchange, shovel and federation link.
#[derive(Debug, serde::Serialize)]
pub struct Graph {
    vhost: Name,
    vertices: Vec<Vertex>,
    edges: Vec<GraphEdge>,
}

impl Graph {
    /// The graph of the vhost with this name.
    pub fn new(
        snapshot: &Snapshot,
        name: &Name,
        options: &GraphOptions,
    ) -> Result<Self, NoSuchObject> {
        snapshot
            .vhost(name)
            .map_err(|error| NoSuchObject(error.to_string()))?;
        let explainer = Explainer::new(snapshot);
        let outline = explainer.outline(name).expect("the snapshot has the vhost");
        let graph = outline.graph(options, None, usize::MAX)?;
        graph.ok_or_else(|| {
            NoSuchObject(format!(
                "vhost {name} is too large to draw. Draw only the part around one exchange or queue"
            ))
        })
    }

    pub fn is_empty(&self) -> bool {
        self.vertices.is_empty()
    }

    /// The number of edges. A picture with more than a few hundred is hard to read.
    pub fn size(&self) -> usize {
        self.edges.len()
    }
}

impl Outline<'_, '_> {
    /// The vhost's graph. If a `trace` is given, the path of its message is highlighted.
    /// `None` if the graph would have more than `max_size` edges or vertices.
    pub fn graph(
        self,
        options: &GraphOptions,
        trace: Option<&Trace>,
        max_size: usize,
    ) -> Result<Option<Graph>, NoSuchObject> {
        let traced = trace.map(|trace| TracedMessage {
            trace,
            journey: &[],
        });
        Ok(GraphBuilder::new(self, options, traced)?.build(max_size))
    }

    /// As [`Self::graph`], with the message's path highlighted to the end of its journey.
    #[doc(hidden)]
    pub fn graph_of_journey(
        self,
        options: &GraphOptions,
        explanation: &Explanation,
        max_size: usize,
    ) -> Result<Option<Graph>, NoSuchObject> {
        let traced = TracedMessage {
            trace: &explanation.trace,
            journey: &explanation.journey.steps,
        };
        Ok(GraphBuilder::new(self, options, Some(traced))?.build(max_size))
    }
}

impl Vertex {
    fn title(&self) -> String {
        // The empty name is the default exchange.
        let name = &self.object.destination.name;
        if name.is_empty() {
            "(default)".into()
        } else {
            name.bare()
        }
    }
}
