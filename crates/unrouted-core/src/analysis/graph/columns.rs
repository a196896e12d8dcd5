//! Puts each vertex one column to the right of its furthest predecessor.
//!
//! A *predecessor* of a vertex has an edge to it, and a *successor* has an edge from it. Vertices
//! and edges are named by their positions in the graph's lists. A cycle has no left-to-right order,
//! so one of its edges is marked *backward* and does not count.

use std::collections::BTreeSet;

use super::{EdgeKind, Graph};
use crate::model::digraph::{depths, edge_ends};

/// `start` is the vertex that must be in the first column, if there is one.
pub(super) fn assign_columns(graph: &mut Graph, start: Option<usize>) {
    let successors = break_cycles(graph, start);
    for (vertex, column) in graph.vertices.iter_mut().zip(depths(&successors)) {
        vertex.column = column;
    }
}

/// Marks as backward each edge that closes a cycle or leads to `start`. Returns the successors of
/// each vertex by the edges that are not backward.
fn break_cycles(graph: &mut Graph, start: Option<usize>) -> Vec<BTreeSet<usize>> {
    let mut successors = vec![BTreeSet::new(); graph.vertices.len()];
    let mut predecessors = successors.clone();
    for index in edges_by_importance(graph, start) {
        let edge = &mut graph.edges[index];
        let (from, to) = (edge.from, edge.to);
        // A search from either end decides this, and one of them is usually short.
        let has_way_back = || {
            let mut steps = edge_ends(to, &successors).zip(edge_ends(from, &predecessors));
            steps.any(|(ahead, behind)| ahead == from || behind == to)
        };
        // A second edge between the same two vertices adds no cycle, so it needs no search.
        let closes_cycle = || from == to || (!successors[from].contains(&to) && has_way_back());
        edge.backward = Some(to) == start || closes_cycle();
        if !edge.backward {
            successors[from].insert(to);
            predecessors[to].insert(from);
        }
    }
    successors
}

/// The positions of the edges, starting with those that it matters most to draw from left to right.
/// The last edge of a cycle in this order is the one that runs backward.
fn edges_by_importance(graph: &Graph, start: Option<usize>) -> Vec<usize> {
    let targets: BTreeSet<usize> = graph.edges.iter().map(|edge| edge.to).collect();
    let mut order: Vec<usize> = (0..graph.edges.len()).collect();
    order.sort_by_key(|index| {
        let edge = &graph.edges[*index];
        let kind_order = match edge.kind {
            EdgeKind::Binding | EdgeKind::DeadBinding => 0,
            EdgeKind::Alternate => 1,
            EdgeKind::Shovel | EdgeKind::Federation | EdgeKind::DownLink => 2,
            EdgeKind::DeadLetter => 3,
        };
        let leaves_start = Some(edge.from) == start;
        let source_has_predecessor = targets.contains(&edge.from);
        // `false` sorts first. So within a kind, the edges from the start come first, and then
        // those from a vertex that nothing leads to.
        (kind_order, !leaves_start, source_has_predecessor)
    });
    order
}
