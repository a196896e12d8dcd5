//! Decides how much of each counter of deaths must belong to each queue.
//!
//! This is a flow from counters to queues. A counter gives at most its count, a queue takes at most
//! its shortfall, and each pair has a limit. We place only what *every* largest flow has on a pair,
//! so nothing is spread by guess. That is the largest flow, less the largest one without the pair.
//! There are few counters, so each flow is found as the smallest cut over all sets of them.

/// Each further counter doubles the work.
pub(super) const MOST_COUNTERS: usize = 12;

pub(super) struct Claimant {
    pub(super) shortfall: u64,
    /// The most that it can take from each counter.
    pub(super) limits: Vec<u64>,
}

pub(super) struct Placement {
    /// For each claimant, what it must take from each counter.
    pub(super) forced: Vec<Vec<u64>>,
    /// For each claimant, what it must take from all counters together, which can be more.
    pub(super) forced_in_all: Vec<u64>,
    /// The largest flow.
    pub(super) placeable: u64,
}

pub(super) fn place(counts: &[u64], claimants: &[Claimant]) -> Placement {
    let total: u64 = counts.iter().sum();
    // The cut for a set of counters: all other counters, and what the claimants take from the set.
    let mut cuts: Vec<u64> = subset_sums(counts).iter().map(|sum| total - sum).collect();
    for claimant in claimants {
        for (cut, limit) in cuts.iter_mut().zip(subset_sums(&claimant.limits)) {
            *cut += limit.min(claimant.shortfall);
        }
    }
    let placeable = cuts.iter().copied().min().unwrap_or(0);
    let forced_on = |claimant: &Claimant| {
        let sums = subset_sums(&claimant.limits);
        let taken = |set: usize| sums[set].min(claimant.shortfall);
        let forced_from = |counter: usize| {
            if claimant.limits[counter] == 0 {
                return 0;
            }
            let without_pair = (0..cuts.len())
                .map(|set| cuts[set] - taken(set) + taken(set & !(1 << counter)))
                .min();
            placeable - without_pair.unwrap_or(placeable)
        };
        (0..counts.len()).map(forced_from).collect()
    };
    let forced_in_all = |claimant: &Claimant| {
        let cuts = cuts.iter().zip(subset_sums(&claimant.limits));
        let without_it = cuts.map(|(cut, limit)| cut - limit.min(claimant.shortfall));
        placeable - without_it.min().unwrap_or(placeable)
    };
    Placement {
        forced: claimants.iter().map(forced_on).collect(),
        forced_in_all: claimants.iter().map(forced_in_all).collect(),
        placeable,
    }
}

/// The positions of the values that add up to `sum`. It is empty unless just one set of them does.
pub(super) fn only_set_with_sum(values: &[u64], sum: u64) -> Vec<usize> {
    let sums = subset_sums(values);
    let mut sets = (0..sums.len()).filter(|set| sums[*set] == sum);
    match (sets.next(), sets.next()) {
        (Some(set), None) => (0..values.len())
            .filter(|at| set & (1 << at) != 0)
            .collect(),
        _ => Vec::new(),
    }
}

/// The sum of each set of values, where bit `n` of the index stands for value `n`.
fn subset_sums(values: &[u64]) -> Vec<u64> {
    let mut sums = vec![0];
    for value in values {
        for index in 0..sums.len() {
            sums.push(sums[index] + value);
        }
    }
    sums
}

#[cfg(test)]
mod tests {
    use super::*;

    fn forced(counts: &[u64], claimants: &[(u64, &[u64])]) -> Vec<Vec<u64>> {
        let claimant = |(shortfall, limits): &(u64, &[u64])| Claimant {
            shortfall: *shortfall,
            limits: limits.to_vec(),
        };
        place(counts, &claimants.iter().map(claimant).collect::<Vec<_>>()).forced
    }

    #[test]
    fn a_queue_with_two_reasons_gets_what_the_others_leave() {
        let placed = forced(&[25, 7], &[(20, &[20, 0]), (12, &[12, 12])]);
        assert_eq!(placed, [[20, 0], [5, 7]]);
    }

    #[test]
    fn what_could_be_in_either_queue_is_placed_in_neither() {
        assert_eq!(forced(&[10], &[(10, &[10]), (4, &[4])]), [[6], [0]]);
    }
}
