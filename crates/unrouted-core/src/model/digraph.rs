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
