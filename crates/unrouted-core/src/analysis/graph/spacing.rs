//! Gives ordered slots their vertical positions, so that most lines run level.
//!
//! The picture is a row of vertical *layers*. A *slot* is the place in a layer for a vertex, or for
//! an edge that passes. Its *neighbours* are the slots in the layers beside it that a line connects
//! it to. A layer is a list of indexes into `slots`, from the top. A *sweep* is one pass over all
//! layers.

use super::slot::{LayerSide, LayerSlot, sweep_order};

const MOST_SWEEPS: usize = 96;
const FEWEST_SWEEPS: usize = 8;
/// A picture with tens of thousands of slots cannot be read anyway, so it gets fewer sweeps.
const MOST_MOVES: usize = 2_000_000;

/// Moves each slot as near to its neighbours as it can go without overlap or a change of order.
pub(super) fn space_out(slots: &mut [LayerSlot], layers: &[Vec<usize>]) {
    let slot_count: usize = layers.iter().map(Vec::len).sum();
    let sweeps = (MOST_MOVES / slot_count.max(1)).clamp(FEWEST_SWEEPS, MOST_SWEEPS);
    for sweep in 0..sweeps {
        for index in sweep_order(sweep, layers.len()) {
            space_out_layer(slots, &layers[index]);
        }
    }
}

/// Slots that touch each other, and so move together.
struct SlotGroup {
    sum_of_wanted_shifts: f64,
    size: usize,
}

impl SlotGroup {
    fn shift(&self) -> f64 {
        self.sum_of_wanted_shifts / self.size as f64
    }
}

/// Stacks the slots without gaps, and then shifts each towards where it wants to be.
///
/// No slot may shift less than the one above it, or they would overlap. So this is an isotonic
/// regression: slots that break the rule are merged, and share their mean shift.
fn space_out_layer(slots: &mut [LayerSlot], layer: &[usize]) {
    let mut stacked_positions = Vec::new();
    let mut stack_height = 0.0;
    let mut groups: Vec<SlotGroup> = Vec::new();
    for &slot in layer {
        let slot = &slots[slot];
        let stacked_position = stack_height + slot.height / 2.0;
        stacked_positions.push(stacked_position);
        stack_height += slot.height;

        let mut group = SlotGroup {
            sum_of_wanted_shifts: wanted_position(slots, slot) - stacked_position,
            size: 1,
        };
        // If the group above wants to move further down than this one, the two would overlap.
        while let Some(above) = groups.pop_if(|above| above.shift() > group.shift()) {
            group.sum_of_wanted_shifts += above.sum_of_wanted_shifts;
            group.size += above.size;
        }
        groups.push(group);
    }

    let mut rank = 0;
    for group in groups {
        for _ in 0..group.size {
            slots[layer[rank]].y = group.shift() + stacked_positions[rank];
            rank += 1;
        }
    }
}

/// The weighted mean of the neighbours' positions.
///
/// A neighbour with few lines weighs more. So a label stands level with its queue, and the lines of
/// an exchange fan out close to the exchange.
fn wanted_position(slots: &[LayerSlot], slot: &LayerSlot) -> f64 {
    let mut weighted_sum = 0.0;
    let mut total_weight = 0.0;
    for side in LayerSide::BOTH {
        for &neighbour in slot.neighbours(side) {
            let neighbour = &slots[neighbour];
            // A neighbour with n lines into this slot's layer has the weight 1 / n².
            let lines = neighbour.neighbours(side.opposite()).len().max(1);
            let weight = (lines as f64).powi(-2);
            weighted_sum += neighbour.y * weight;
            total_weight += weight;
        }
    }
    if total_weight > 0.0 {
        weighted_sum / total_weight
    } else {
        slot.y
    }
}
