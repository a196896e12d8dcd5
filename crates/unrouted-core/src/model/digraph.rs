//! Walks over directed graphs. They use no recursion, because users decide how deep a graph is.
//!
//! A node here is a vertex of the graph, and not a RabbitMQ node.

use std::collections::{BTreeMap, BTreeSet};

/// Every node that can be reached from `starts`, and `starts` themselves.
pub(crate) fn reachable<T: Ord + Clone, I: IntoIterator<Item = T>>(
    starts: impl IntoIterator<Item = T>,
    successors: impl Fn(&T) -> I,
) -> BTreeSet<T> {
    let mut to_visit: Vec<T> = starts.into_iter().collect();
    let mut seen: BTreeSet<T> = to_visit.iter().cloned().collect();
    while let Some(node) = to_visit.pop() {
        for successor in successors(&node) {
            if seen.insert(successor.clone()) {
                to_visit.push(successor);
            }
        }
    }
    seen
}

/// Where each edge leads that a depth-first walk from `start` tries. Each item costs one edge, so
/// two walks can take turns and stop with the shorter one.
pub(crate) fn edge_ends<'g>(
    start: usize,
    successors: &'g [BTreeSet<usize>],
) -> impl Iterator<Item = usize> + 'g {
    let mut seen = BTreeSet::from([start]);
    let mut untried = vec![successors[start].iter()];
    std::iter::from_fn(move || {
        loop {
            let Some(&node) = untried.last_mut()?.next() else {
                untried.pop();
                continue;
            };
            if seen.insert(node) {
                untried.push(successors[node].iter());
            }
            return Some(node);
        }
    })
}

/// For each node, the length of the longest path that ends there. It is `usize::MAX` in and behind
/// a cycle. So no edge leads to a node of less depth.
pub(crate) fn depths(successors: &[BTreeSet<usize>]) -> Vec<usize> {
    // A node is ready once all of its predecessors have their depths.
    let mut predecessors_left = vec![0; successors.len()];
    for &to in successors.iter().flatten() {
        predecessors_left[to] += 1;
    }
    let mut ready: Vec<usize> = (0..successors.len())
        .filter(|node| predecessors_left[*node] == 0)
        .collect();
    let mut depths = vec![0; successors.len()];
    while let Some(from) = ready.pop() {
        for &to in &successors[from] {
            depths[to] = depths[to].max(depths[from] + 1);
            predecessors_left[to] -= 1;
            if predecessors_left[to] == 0 {
                ready.push(to);
            }
        }
    }
    for (depth, left) in depths.iter_mut().zip(predecessors_left) {
        if left > 0 {
            *depth = usize::MAX;
        }
    }
    depths
}

/// How far a depth-first walk is with a node that it has seen.
enum WalkState {
    /// The node is on the current path, at this index.
    OnPath(usize),
    Finished,
}

/// One cycle for each edge that leads back to the current path of a depth-first walk.
///
/// This does not list every cycle, but a graph that has a cycle gives at least one.
pub(crate) fn cycles<T: Ord + Clone>(
    starts: impl IntoIterator<Item = T>,
    successors: impl Fn(&T) -> Vec<T>,
) -> Vec<Vec<T>> {
    let mut cycles = Vec::new();
    let mut states = BTreeMap::<T, WalkState>::new();
    for start in starts {
        let mut path = Vec::<T>::new();
        // For each depth of the walk, the nodes that are still to be tried there.
        let mut untried = vec![vec![start]];
        while let Some(choices) = untried.last_mut() {
            let Some(node) = choices.pop() else {
                // Nothing is left to try at this depth, so the walk goes back one step.
                untried.pop();
                if let Some(finished) = path.pop() {
                    states.insert(finished, WalkState::Finished);
                }
                continue;
            };
            match states.get(&node) {
                Some(WalkState::OnPath(index)) => cycles.push(path[*index..].to_vec()),
                Some(WalkState::Finished) => {}
                None => {
                    states.insert(node.clone(), WalkState::OnPath(path.len()));
                    untried.push(successors(&node));
                    path.push(node);
                }
            }
        }
    }
    cycles
}
