//! The unit of a layout: a place in one vertical layer, for a vertex or for an edge that passes.
//!
//! The picture is a row of layers, and lines connect only slots in neighbouring layers. A *sweep*
//! is one pass over all layers, from one side to the other. Sweeps are numbered from 0.

#[derive(Clone, Copy, PartialEq)]
pub(super) enum LayerSide {
    Left,
    Right,
}

impl LayerSide {
    pub(super) const BOTH: [Self; 2] = [Self::Left, Self::Right];

    pub(super) fn opposite(self) -> Self {
        match self {
            Self::Left => Self::Right,
            Self::Right => Self::Left,
        }
    }
}

/// Slots refer to each other by their positions in one list.
#[derive(Default)]
pub(super) struct LayerSlot {
    pub(super) layer: usize,
    pub(super) height: f64,
    /// The slots in the previous layer that a line connects this one to.
    pub(super) left: Vec<usize>,
    /// The slots in the next layer that a line connects this one to.
    pub(super) right: Vec<usize>,
    /// The slot's position in its layer, from the top, while the layers are being ordered.
    pub(super) rank: usize,
    /// The vertical position of the slot's middle.
    pub(super) y: f64,
}

impl LayerSlot {
    pub(super) fn neighbours(&self, side: LayerSide) -> &[usize] {
        match side {
            LayerSide::Left => &self.left,
            LayerSide::Right => &self.right,
        }
    }
}

/// The layers in the order in which a sweep visits them. Sweeps go back and forth.
pub(super) fn sweep_order(sweep: usize, layer_count: usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..layer_count).collect();
    if sweep_start(sweep) == LayerSide::Right {
        order.reverse();
    }
    order
}

/// The side that a sweep comes from.
pub(super) fn sweep_start(sweep: usize) -> LayerSide {
    if sweep.is_multiple_of(2) {
        LayerSide::Left
    } else {
        LayerSide::Right
    }
}
