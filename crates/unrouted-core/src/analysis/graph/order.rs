//! Orders the slots in each layer so that few lines cross.
//!
//! The picture is a row of vertical *layers*. A *slot* is the place in a layer for a vertex, or for
//! an edge that passes, and its *rank* is its position from the top. A layer is a list of indexes
//! into `slots`. A *sweep* sorts each layer in turn by the slots' neighbours. *Sifting* then moves
//! single slots to their best ranks.

use super::slot::{LayerSide, LayerSlot, sweep_order, sweep_start};

const SWEEPS: usize = 24;
/// Sifting takes quadratic time, so it skips a layer with more slots and lines than this.
const MAX_SIZE_TO_SIFT: usize = 900;

/// Sweeps over the layers back and forth, and keeps the order with the fewest crossings.
pub(super) fn untangle(slots: &mut [LayerSlot], layers: &mut Vec<Vec<usize>>) {
    for layer in layers.iter() {
        update_ranks(slots, layer);
    }
    let mut best_layers = layers.clone();
    let mut fewest_crossings = count_crossings(slots, layers);
    for sweep in 0..SWEEPS {
        for index in sweep_order(sweep, layers.len()) {
            sort_by_neighbours(slots, &mut layers[index], sweep_start(sweep));
        }
        for layer in layers.iter_mut() {
            sift(slots, layer);
        }
        let crossings = count_crossings(slots, layers);
        if crossings <= fewest_crossings {
            fewest_crossings = crossings;
            best_layers = layers.clone();
        }
    }
    *layers = best_layers;
}

fn update_ranks(slots: &mut [LayerSlot], layer: &[usize]) {
    for (rank, &slot) in layer.iter().enumerate() {
        slots[slot].rank = rank;
    }
}

/// A slot with the mean ranks of its neighbours, which say where it should be.
struct MovingSlot {
    slot: usize,
    mean_on_main_side: f64,
    mean_on_other_side: f64,
}

/// Sorts a layer by the mean rank of each slot's neighbours on `side`. The opposite side breaks
/// ties. A slot without neighbours on `side` stays where it is.
fn sort_by_neighbours(slots: &mut [LayerSlot], layer: &mut [usize], side: LayerSide) {
    let mut free_ranks = Vec::new();
    let mut moving = Vec::new();
    for (rank, &slot) in layer.iter().enumerate() {
        let neighbours = slots[slot].neighbours(side);
        if !neighbours.is_empty() {
            free_ranks.push(rank);
            moving.push(MovingSlot {
                slot,
                mean_on_main_side: mean_rank(slots, neighbours),
                mean_on_other_side: mean_rank(slots, slots[slot].neighbours(side.opposite())),
            });
        }
    }
    moving.sort_by(|left, right| {
        let by_main_side = left.mean_on_main_side.total_cmp(&right.mean_on_main_side);
        by_main_side.then(left.mean_on_other_side.total_cmp(&right.mean_on_other_side))
    });
    for (rank, moved) in free_ranks.into_iter().zip(moving) {
        layer[rank] = moved.slot;
    }
    update_ranks(slots, layer);
}

fn mean_rank(slots: &[LayerSlot], chosen: &[usize]) -> f64 {
    if chosen.is_empty() {
        return 0.0;
    }
    let sum: usize = chosen.iter().map(|slot| slots[*slot].rank).sum();
    sum as f64 / chosen.len() as f64
}

/// Moves each slot of a small layer to the rank where its lines cross the fewest others.
fn sift(slots: &mut [LayerSlot], layer: &mut Vec<usize>) {
    let size_of = |slot: &usize| 1 + slots[*slot].left.len() + slots[*slot].right.len();
    if layer.iter().map(size_of).sum::<usize>() > MAX_SIZE_TO_SIFT {
        return;
    }
    for slot in layer.clone() {
        let Some(old_rank) = layer.iter().position(|other| *other == slot) else {
            continue;
        };
        layer.remove(old_rank);
        // The crossings at each rank, counted relative to those at the top.
        let mut crossings = vec![0];
        for (rank, &other) in layer.iter().enumerate() {
            crossings.push(crossings[rank] + crossings_added_by_passing(slots, slot, other));
        }
        // Among ranks with equally few crossings, the one nearest to the old rank wins.
        let best_rank =
            (0..crossings.len()).min_by_key(|rank| (crossings[*rank], rank.abs_diff(old_rank)));
        layer.insert(best_rank.unwrap_or(old_rank), slot);
    }
    update_ranks(slots, layer);
}

/// How the number of crossings changes when `slot` moves from above `other` to below it.
fn crossings_added_by_passing(slots: &[LayerSlot], slot: usize, other: usize) -> i64 {
    let mut change = 0;
    for side in LayerSide::BOTH {
        for &slots_end in slots[slot].neighbours(side) {
            for &others_end in slots[other].neighbours(side) {
                // The two lines start to cross if the other one ends lower, and stop if higher.
                // As a number, an `Ordering` is 1, 0 or -1.
                change += slots[others_end].rank.cmp(&slots[slots_end].rank) as i64;
            }
        }
    }
    change
}

fn count_crossings(slots: &[LayerSlot], layers: &[Vec<usize>]) -> usize {
    let pairs = layers.windows(2);
    pairs
        .map(|pair| crossings_between(slots, &pair[0], &pair[1]))
        .sum()
}

/// The crossings between two neighbouring layers, counted from the top of the left one down.
/// A line crosses each earlier line that ends below its own end.
fn crossings_between(slots: &[LayerSlot], left_layer: &[usize], right_layer: &[usize]) -> usize {
    let mut earlier_ends = RankCounter::new(right_layer.len());
    let mut crossings = 0;
    // A slot's lines are all counted before any is added, because they do not cross each other.
    for &slot in left_layer {
        for &end in &slots[slot].right {
            crossings += earlier_ends.count_greater_than(slots[end].rank);
        }
        for &end in &slots[slot].right {
            earlier_ends.add(slots[end].rank);
        }
    }
    crossings
}

/// Counts ranks in a Fenwick tree, because one exchange can have thousands of edges.
struct RankCounter {
    /// Entry `i` counts the ranks from `i - lowest_bit(i)` to `i - 1`. Entry 0 is not used.
    tree: Vec<usize>,
    total: usize,
}

impl RankCounter {
    fn new(rank_count: usize) -> Self {
        Self {
            tree: vec![0; rank_count + 1],
            total: 0,
        }
    }

    fn add(&mut self, rank: usize) {
        self.total += 1;
        let mut index = rank + 1;
        while index < self.tree.len() {
            self.tree[index] += 1;
            index += lowest_bit(index);
        }
    }

    fn count_greater_than(&self, rank: usize) -> usize {
        let mut not_greater = 0;
        let mut index = rank + 1;
        while index > 0 {
            not_greater += self.tree[index];
            index -= lowest_bit(index);
        }
        self.total - not_greater
    }
}

fn lowest_bit(number: usize) -> usize {
    1 << number.trailing_zeros()
}
