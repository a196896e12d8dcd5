//! Coordinates. Between two columns of vertices lies a lane in which every edge has a level stretch of its own
//! for its label, so no label can cover another or be crossed by a curve.

use std::collections::BTreeSet;

use super::Graph;
use super::order::{Slot, level, untangle};
use crate::model::digraph::reachable;

/// The advance of a 12-pixel monospace font.
const CHARACTER: f64 = 7.3;
const LONGEST_TEXT: usize = 60;
pub(super) const BOX_HEIGHT: f64 = 38.0;
pub(super) const MARGIN: f64 = 24.0;
const ROW: f64 = 20.0;

pub(super) fn text_width(text: &str) -> f64 {
    text.chars()
        .map(|character| {
            if character < '\u{2e80}' {
                CHARACTER
            } else {
                1.7 * CHARACTER
            }
        })
        .sum()
}

/// Long names differ at their ends, so it is the middle that goes.
pub(super) fn shortened(text: &str) -> String {
    let characters: Vec<char> = text.chars().collect();
    if characters.len() <= LONGEST_TEXT {
        return text.into();
    }
    characters[..LONGEST_TEXT / 2]
        .iter()
        .chain(&['…'])
        .chain(&characters[characters.len() + 1 - LONGEST_TEXT / 2..])
        .collect()
}

/// The left end and the width of something, and the height of its middle.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub(super) x: f64,
    pub(super) width: f64,
    pub(super) y: f64,
}

pub(super) struct Layout {
    pub(super) width: f64,
    pub(super) height: f64,
    pub(super) vertices: Vec<Span>,
    /// For each edge its level stretches from left to right. The last carries the label.
    pub(super) edges: Vec<Vec<Span>>,
}

impl Layout {
    /// `top` is the room to leave above.
    pub(super) fn of(graph: &Graph, top: f64) -> Self {
        let (mut slots, chains) = slots(graph);
        let depth = slots
            .iter()
            .map(|slot| slot.layer + 1)
            .max()
            .unwrap_or_default();
        let mut bottom = top;
        for component in components(&slots, graph.vertices.len()) {
            let mut layers = vec![Vec::new(); depth];
            component
                .iter()
                .for_each(|slot| layers[slots[*slot].layer].push(*slot));
            untangle(&mut slots, &mut layers);
            level(&mut slots, &layers);
            let highest = component
                .iter()
                .map(|slot| slots[*slot].y - slots[*slot].height / 2.0)
                .fold(f64::MAX, f64::min);
            let shift = bottom - highest;
            component.iter().for_each(|slot| slots[*slot].y += shift);
            let lowest = component
                .iter()
                .map(|slot| slots[*slot].y + slots[*slot].height / 2.0)
                .fold(bottom, f64::max);
            bottom = lowest + if component.len() > 1 { ROW } else { 0.0 };
        }

        let mut widths = vec![0.0_f64; depth];
        let boxes = graph.vertices.iter().map(|vertex| {
            text_width(&shortened(&vertex.title())).max(text_width(&vertex.caption) * 0.85) + 28.0
        });
        let labels = graph
            .edges
            .iter()
            .map(|edge| text_width(&shortened(&edge.label)) + 8.0);
        let ends = chains.iter().filter_map(|chain| chain.last().copied());
        for (slot, width) in (0..).zip(boxes).chain(ends.zip(labels)) {
            widths[slots[slot].layer] = widths[slots[slot].layer].max(width);
        }
        // A steep curve needs more room to stay apart from its neighbours.
        let mut rises = vec![0.0_f64; depth];
        for slot in &slots {
            rises[slot.layer] = slot.neighbours[1]
                .iter()
                .map(|next| (slots[*next].y - slot.y).abs())
                .fold(rises[slot.layer], f64::max);
        }
        let mut lefts = vec![MARGIN];
        for layer in 0..depth {
            lefts.push(lefts[layer] + widths[layer] + (rises[layer] * 0.3).clamp(36.0, 160.0));
        }
        let span = |slot: &usize| Span {
            x: lefts[slots[*slot].layer],
            width: widths[slots[*slot].layer],
            y: slots[*slot].y,
        };
        Self {
            width: lefts[depth],
            height: bottom + MARGIN,
            vertices: (0..graph.vertices.len())
                .map(|vertex| span(&vertex))
                .collect(),
            edges: chains
                .iter()
                .map(|chain| chain.iter().map(span).collect())
                .collect(),
        }
    }
}

/// A slot for each vertex, in their order, and then each edge's chain of slots through the layers between its ends.
fn slots(graph: &Graph) -> (Vec<Slot>, Vec<Vec<usize>>) {
    let mut slots: Vec<Slot> = graph
        .vertices
        .iter()
        .map(|v| Slot {
            layer: 2 * v.column,
            height: BOX_HEIGHT + 10.0,
            ..Slot::default()
        })
        .collect();
    let mut chains = Vec::new();
    for edge in &graph.edges {
        let (left, right) = if slots[edge.from].layer <= slots[edge.to].layer {
            (edge.from, edge.to)
        } else {
            (edge.to, edge.from)
        };
        // An edge whose ends share a column turns round in the lane beside it.
        let turns = slots[left].layer == slots[right].layer;
        let layers = slots[left].layer + 1..slots[right].layer.max(slots[left].layer + 2);
        let (mut chain, mut previous) = (Vec::new(), left);
        for layer in layers.clone() {
            let is_labelled = layer + 1 == layers.end && !edge.label.is_empty();
            let height = if turns {
                2.0 * ROW
            } else if is_labelled {
                ROW
            } else {
                ROW / 2.0
            };
            let slot = slots.len();
            slots.push(Slot {
                layer,
                height,
                neighbours: [vec![previous], Vec::new()],
                y: 0.0,
            });
            slots[previous].neighbours[1].push(slot);
            chain.push(slot);
            previous = slot;
        }
        slots[previous].neighbours[usize::from(!turns)].push(right);
        slots[right].neighbours[usize::from(turns)].push(previous);
        chains.push(chain);
    }
    (slots, chains)
}

/// The parts that no edge connects, the largest first. Each is laid out alone, below the one before.
fn components(slots: &[Slot], vertices: usize) -> Vec<BTreeSet<usize>> {
    let (mut components, mut placed) = (Vec::new(), BTreeSet::new());
    for vertex in 0..vertices {
        if !placed.contains(&vertex) {
            let component = reachable([vertex], |slot| slots[*slot].neighbours.concat());
            placed.extend(component.iter().copied());
            components.push(component);
        }
    }
    components.sort_by_key(|component| std::cmp::Reverse(component.len()));
    components
}
