//! Walks over directed graphs, without recursion, since users decide how deep these are.

use std::collections::{BTreeMap, BTreeSet};

/// Everything that can be reached from the starts, the starts included.
pub(crate) fn reachable<T: Ord + Clone, I: IntoIterator<Item = T>>(
    starts: impl IntoIterator<Item = T>,
    next: impl Fn(&T) -> I,
) -> BTreeSet<T> {
    let mut work: Vec<T> = starts.into_iter().collect();
    let mut seen: BTreeSet<T> = work.iter().cloned().collect();
    while let Some(here) = work.pop() {
        work.extend(
            next(&here)
                .into_iter()
                .filter(|there| seen.insert(there.clone())),
        );
    }
    seen
}

/// One cycle for each edge that leads back in a depth-first walk. A graph that has a cycle gives at least one.
pub(crate) fn cycles<T: Ord + Clone>(
    starts: impl IntoIterator<Item = T>,
    next: impl Fn(&T) -> Vec<T>,
) -> Vec<Vec<T>> {
    // For each node seen, its place on the path while it is still on it.
    let (mut found, mut seen) = (Vec::new(), BTreeMap::<T, Option<usize>>::new());
    for start in starts {
        let (mut path, mut untried) = (Vec::<T>::new(), vec![vec![start]]);
        while let Some(choices) = untried.last_mut() {
            let Some(node) = choices.pop() else {
                untried.pop();
                path.pop().map(|left| seen.insert(left, None));
                continue;
            };
            match seen.get(&node) {
                Some(Some(place)) => found.push(path[*place..].to_vec()),
                Some(None) => {}
                None => {
                    seen.insert(node.clone(), Some(path.len()));
                    untried.push(next(&node));
                    path.push(node);
                }
            }
        }
    }
    found
}
