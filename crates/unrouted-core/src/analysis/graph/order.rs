//! Orders and spaces the slots of a layered graph, so that few lines cross and most run level.

/// A place in a layer: for a vertex, or for an edge that passes through.
#[derive(Default)]
pub(super) struct Slot {
    pub(super) layer: usize,
    pub(super) height: f64,
    /// The neighbours in the layer before and in the layer after.
    pub(super) neighbours: [Vec<usize>; 2],
    /// Its rank in the layer while that is being ordered, and then the height of its middle.
    pub(super) y: f64,
}

const SWEEPS: usize = 24;

fn mean(slots: &[Slot], of: &[usize]) -> Option<f64> {
    (!of.is_empty()).then(|| of.iter().map(|slot| slots[*slot].y).sum::<f64>() / of.len() as f64)
}

fn number(slots: &mut [Slot], layer: &[usize]) {
    layer
        .iter()
        .zip(0..)
        .for_each(|(slot, rank)| slots[*slot].y = f64::from(rank));
}

/// Counted as inversions with a Fenwick tree, since one exchange can have thousands of edges.
fn crossings(slots: &[Slot], layers: &[Vec<usize>]) -> usize {
    let between = |pair: &[Vec<usize>]| {
        let (mut tree, mut crossings, mut passed) = (vec![0; pair[1].len() + 1], 0, 0);
        for slot in &pair[0] {
            let ends: Vec<usize> = slots[*slot].neighbours[1]
                .iter()
                .map(|end| slots[*end].y as usize + 1)
                .collect();
            for &end in &ends {
                let not_below: usize =
                    std::iter::successors(Some(end), |at| Some(at & (at - 1)).filter(|at| *at > 0))
                        .map(|at| tree[at])
                        .sum();
                crossings += passed - not_below;
            }
            for &end in &ends {
                let size = tree.len();
                std::iter::successors(Some(end), |at| {
                    Some(at + (at & at.wrapping_neg())).filter(|at| *at < size)
                })
                .for_each(|at| tree[at] += 1);
            }
            passed += ends.len();
        }
        crossings
    };
    layers.windows(2).map(between).sum()
}

/// Sorts each layer by the mean rank of its neighbours, back and forth, and keeps the best order that it sees.
pub(super) fn untangle(slots: &mut [Slot], layers: &mut Vec<Vec<usize>>) {
    layers.iter().for_each(|layer| number(slots, layer));
    let mut best = (crossings(slots, layers), layers.clone());
    for sweep in 0..SWEEPS {
        let side = sweep % 2;
        for step in 0..layers.len() {
            let place = if side == 0 {
                step
            } else {
                layers.len() - 1 - step
            };
            let layer = &mut layers[place];
            // Slots with nothing on this side keep their places; ties are broken by the other side.
            let open: Vec<usize> = (0..layer.len())
                .filter(|rank| !slots[layer[*rank]].neighbours[side].is_empty())
                .collect();
            let pull = |slot: usize| {
                [side, 1 - side]
                    .map(|side| mean(slots, &slots[slot].neighbours[side]).unwrap_or_default())
            };
            let mut moving: Vec<([f64; 2], usize)> = open
                .iter()
                .map(|rank| (pull(layer[*rank]), layer[*rank]))
                .collect();
            moving.sort_by(|(left, _), (right, _)| {
                left[0]
                    .total_cmp(&right[0])
                    .then(left[1].total_cmp(&right[1]))
            });
            open.into_iter()
                .zip(moving)
                .for_each(|(rank, (_, slot))| layer[rank] = slot);
            number(slots, layer);
        }
        layers.iter_mut().for_each(|layer| sift(slots, layer));
        let crossings = crossings(slots, layers);
        if crossings <= best.0 {
            best = (crossings, layers.clone());
        }
    }
    *layers = best.1;
}

/// Moves each slot of a small layer to the place where its own lines cross fewest others.
fn sift(slots: &mut [Slot], layer: &mut Vec<usize>) {
    const SMALL: usize = 300;
    if layer
        .iter()
        .map(|slot| 1 + slots[*slot].neighbours.iter().map(Vec::len).sum::<usize>())
        .sum::<usize>()
        > 3 * SMALL
    {
        return;
    }
    for slot in layer.clone() {
        let from = layer
            .iter()
            .position(|other| *other == slot)
            .unwrap_or_default();
        layer.remove(from);
        // What passing each other slot, downwards, adds to the crossings.
        let change = |other: &usize| -> i64 {
            let sides = slots[slot].neighbours.iter().zip(&slots[*other].neighbours);
            let pairs = sides.flat_map(|(own, others)| {
                own.iter()
                    .flat_map(move |own| others.iter().map(move |other| (*own, *other)))
            });
            pairs
                .map(|(own, other)| slots[other].y.total_cmp(&slots[own].y) as i64)
                .sum()
        };
        let costs = std::iter::once(0).chain(layer.iter().map(change).scan(0, |cost, change| {
            *cost += change;
            Some(*cost)
        }));
        let to = costs
            .enumerate()
            .min_by_key(|(place, cost)| (*cost, place.abs_diff(from)))
            .map_or(from, |(place, _)| place);
        layer.insert(to, slot);
    }
    number(slots, layer);
}

/// A neighbour with few lines pulls harder, so that a label stands level with its queue and the fan opens at the exchange.
fn wanted_height(slots: &[Slot], slot: &Slot) -> f64 {
    let sides = slot
        .neighbours
        .iter()
        .enumerate()
        .flat_map(|(side, neighbours)| neighbours.iter().map(move |other| (side, &slots[*other])));
    let pulls = sides.map(|(side, other)| {
        (
            other.y,
            (other.neighbours[1 - side].len().max(1) as f64).powi(-2),
        )
    });
    let (sum, weight) = pulls.fold((0.0, 0.0), |(sum, total), (y, weight)| {
        (sum + y * weight, total + weight)
    });
    if weight > 0.0 { sum / weight } else { slot.y }
}

/// Gives each slot the height nearest to its neighbours' that keeps the order and lets nothing overlap.
pub(super) fn level(slots: &mut [Slot], layers: &[Vec<usize>]) {
    layers
        .iter()
        .flatten()
        .for_each(|slot| slots[*slot].y = 0.0);
    for sweep in 0..4 * SWEEPS {
        for step in 0..layers.len() {
            let layer = &layers[if sweep % 2 == 0 {
                step
            } else {
                layers.len() - 1 - step
            }];
            // With the room that the slots above need taken away, this is an isotonic regression: pool what is out of order.
            let (mut pools, mut offsets, mut above) = (Vec::<(f64, usize)>::new(), Vec::new(), 0.0);
            for slot in layer.iter().map(|slot| &slots[*slot]) {
                let offset = above + slot.height / 2.0;
                above += slot.height;
                offsets.push(offset);
                let mut pool = (wanted_height(slots, slot) - offset, 1);
                while let Some(last) =
                    pools.pop_if(|last| last.0 / last.1 as f64 > pool.0 / pool.1 as f64)
                {
                    pool = (last.0 + pool.0, last.1 + pool.1);
                }
                pools.push(pool);
            }
            let bases = pools
                .into_iter()
                .flat_map(|(sum, size)| std::iter::repeat_n(sum / size as f64, size));
            layer
                .iter()
                .zip(offsets)
                .zip(bases)
                .for_each(|((slot, offset), base)| slots[*slot].y = base + offset);
        }
    }
}
