//! Gives the vertices and edges of a graph their coordinates, in pixels.
//!
//! The picture is a row of vertical layers. Even layers hold the columns of vertices. In the odd
//! layers between them, each edge has a level stretch of its own for its label. So no label covers
//! another, and no curve crosses a label.
//!
//! A *stretch* is a horizontal line across one layer. A *slot* is the place in one layer for a
//! vertex, or for an edge that passes, and is named by its index in one list. An edge's slots are
//! its *chain*. A *component* is a group of slots that lines connect.

use std::collections::{BTreeMap, BTreeSet};

use super::order::untangle;
use super::slot::LayerSlot;
use super::spacing::space_out;
use super::{Graph, GraphEdge};
use crate::model::digraph::reachable;

pub(super) const BOX_HEIGHT: f64 = 38.0;
pub(super) const MARGIN: f64 = 24.0;
const GAP_BETWEEN_BOXES: f64 = 10.0;
const LABEL_HEIGHT: f64 = 20.0;
const BOX_PADDING: f64 = 28.0;
const LABEL_PADDING: f64 = 8.0;

/// The width of a character in a 12-pixel monospace font.
const CHARACTER_WIDTH: f64 = 7.3;
/// East Asian scripts start here, and their characters are wider.
const FIRST_WIDE_CHARACTER: char = '\u{2e80}';
const WIDE_CHARACTER_WIDTH: f64 = 1.7 * CHARACTER_WIDTH;
/// A caption's font is smaller than a title's.
const CAPTION_SCALE: f64 = 0.85;
const MAX_TEXT_LENGTH: usize = 60;

/// The gap between two layers grows with the steepest curve in it, to keep the curves apart.
const GAP_PER_PIXEL_OF_RISE: f64 = 0.3;
const MIN_LAYER_GAP: f64 = 36.0;
const MAX_LAYER_GAP: f64 = 160.0;

pub(super) fn text_width(text: &str) -> f64 {
    let width_of = |character| {
        if character < FIRST_WIDE_CHARACTER {
            CHARACTER_WIDTH
        } else {
            WIDE_CHARACTER_WIDTH
        }
    };
    text.chars().map(width_of).sum()
}

/// Cuts out the middle of a long text, because long names usually differ at their ends.
pub(super) fn shortened(text: &str) -> String {
    let characters: Vec<char> = text.chars().collect();
    if characters.len() <= MAX_TEXT_LENGTH {
        return text.into();
    }
    let half = MAX_TEXT_LENGTH / 2;
    let start: String = characters[..half].iter().collect();
    // The end is one character shorter than the start, to make room for the ellipsis.
    let end: String = characters[characters.len() + 1 - half..].iter().collect();
    format!("{start}…{end}")
}

/// A horizontal line: the middle line of a box, or a level part of an edge.
#[derive(Clone, Copy)]
pub(super) struct Stretch {
    /// The left end.
    pub(super) x: f64,
    pub(super) y: f64,
    pub(super) width: f64,
}

pub(super) struct GraphLayout {
    pub(super) width: f64,
    pub(super) height: f64,
    /// For each vertex, the middle line of its box.
    pub(super) vertices: Vec<Stretch>,
    /// For each edge, its level stretches from left to right. The last one carries the label.
    pub(super) edges: Vec<Vec<Stretch>>,
}

impl GraphLayout {
    /// `top` is the room to leave free above the graph.
    pub(super) fn of(graph: &Graph, top: f64) -> Self {
        // The first slots are those of the vertices, at the same positions as in the graph.
        let mut slots = vertex_slots(graph);
        let mut edge_slots = Vec::new();
        for edge in &graph.edges {
            edge_slots.push(add_edge_slots(&mut slots, edge));
        }
        let layer_count = slots.iter().map(|slot| slot.layer + 1).max().unwrap_or(0);

        let mut bottom = top;
        for component in components(&slots, graph.vertices.len()) {
            bottom = place_component(&mut slots, &component, bottom);
        }

        let widths = layer_widths(graph, &slots, &edge_slots, layer_count);
        let lefts = layer_lefts(&slots, &widths);
        let stretch_of = |slot: usize| Stretch {
            x: lefts[slots[slot].layer],
            y: slots[slot].y,
            width: widths[slots[slot].layer],
        };
        let mut edges = Vec::new();
        for chain in edge_slots {
            edges.push(chain.into_iter().map(stretch_of).collect());
        }
        Self {
            width: lefts[layer_count],
            height: bottom + MARGIN,
            vertices: (0..graph.vertices.len()).map(stretch_of).collect(),
            edges,
        }
    }
}

fn vertex_slots(graph: &Graph) -> Vec<LayerSlot> {
    let slots = graph.vertices.iter().map(|vertex| LayerSlot {
        layer: 2 * vertex.column,
        height: BOX_HEIGHT + GAP_BETWEEN_BOXES,
        ..LayerSlot::default()
    });
    slots.collect()
}

/// Adds a slot for each layer that an edge passes, and returns these from left to right.
fn add_edge_slots(slots: &mut Vec<LayerSlot>, edge: &GraphEdge) -> Vec<usize> {
    let mut ends = [edge.from, edge.to];
    ends.sort_by_key(|end| slots[*end].layer);
    let [left_end, right_end] = ends;
    // An edge whose ends are in one column turns round in the layer to their right.
    let turns_round = slots[left_end].layer == slots[right_end].layer;
    let first_layer = slots[left_end].layer + 1;
    let last_layer = if turns_round {
        first_layer
    } else {
        slots[right_end].layer - 1
    };

    let mut chain = Vec::new();
    let mut previous = left_end;
    for layer in first_layer..=last_layer {
        // An edge that turns round needs room for its way out and its way back. Any other edge
        // needs a full height only in its last layer, and only if it has a label to put there.
        let height = if turns_round {
            2.0 * LABEL_HEIGHT
        } else if layer == last_layer && !edge.label.is_empty() {
            LABEL_HEIGHT
        } else {
            LABEL_HEIGHT / 2.0
        };
        let slot = slots.len();
        slots.push(LayerSlot {
            layer,
            height,
            ..LayerSlot::default()
        });
        connect(slots, previous, slot);
        chain.push(slot);
        previous = slot;
    }
    if turns_round {
        // Both ends are to the left of the edge's only slot.
        connect(slots, right_end, previous);
    } else {
        connect(slots, previous, right_end);
    }
    chain
}

fn connect(slots: &mut [LayerSlot], left: usize, right: usize) {
    slots[left].right.push(right);
    slots[right].left.push(left);
}

/// The components, the largest first. No line leads from one component to another.
fn components(slots: &[LayerSlot], vertex_count: usize) -> Vec<BTreeSet<usize>> {
    let neighbours_of = |slot: &usize| [&slots[*slot].left[..], &slots[*slot].right].concat();
    let mut components = Vec::new();
    let mut seen = BTreeSet::new();
    for vertex in 0..vertex_count {
        if !seen.contains(&vertex) {
            let component = reachable([vertex], neighbours_of);
            seen.extend(component.iter().copied());
            components.push(component);
        }
    }
    components.sort_by_key(|component| std::cmp::Reverse(component.len()));
    components
}

/// Lays out one component just below `top`. Returns where the next component may start.
fn place_component(slots: &mut [LayerSlot], component: &BTreeSet<usize>, top: f64) -> f64 {
    let mut own_layers = BTreeMap::<usize, Vec<usize>>::new();
    for &slot in component {
        own_layers.entry(slots[slot].layer).or_default().push(slot);
    }
    let mut layers: Vec<_> = own_layers.into_values().collect();
    untangle(slots, &mut layers);
    space_out(slots, &layers);

    // Shifts the whole component so that its highest slot starts at `top`.
    let mut component_top = f64::MAX;
    for &slot in component {
        component_top = component_top.min(slots[slot].y - slots[slot].height / 2.0);
    }
    let mut component_bottom = top;
    for &slot in component {
        slots[slot].y += top - component_top;
        component_bottom = component_bottom.max(slots[slot].y + slots[slot].height / 2.0);
    }
    // A gap follows each component, except a lone vertex: those are listed close together.
    if component.len() > 1 {
        component_bottom + LABEL_HEIGHT
    } else {
        component_bottom
    }
}

/// Each layer is as wide as its widest box or label.
fn layer_widths(
    graph: &Graph,
    slots: &[LayerSlot],
    edge_slots: &[Vec<usize>],
    layer_count: usize,
) -> Vec<f64> {
    let mut widths = vec![0.0_f64; layer_count];
    for (vertex, slot) in graph.vertices.iter().zip(slots) {
        let title = text_width(&shortened(&vertex.title()));
        let caption = text_width(&vertex.caption) * CAPTION_SCALE;
        widths[slot.layer] = widths[slot.layer].max(title.max(caption) + BOX_PADDING);
    }
    for (edge, chain) in graph.edges.iter().zip(edge_slots) {
        if let Some(&label_slot) = chain.last() {
            let layer = slots[label_slot].layer;
            let label = text_width(&shortened(&edge.label));
            widths[layer] = widths[layer].max(label + LABEL_PADDING);
        }
    }
    widths
}

/// The x at which each layer starts, and as the last entry the width of the picture.
fn layer_lefts(slots: &[LayerSlot], widths: &[f64]) -> Vec<f64> {
    let mut steepest_rises = vec![0.0_f64; widths.len()];
    for slot in slots {
        for &next in &slot.right {
            let rise = (slots[next].y - slot.y).abs();
            steepest_rises[slot.layer] = steepest_rises[slot.layer].max(rise);
        }
    }
    let mut lefts = vec![MARGIN];
    for (layer, rise) in steepest_rises.into_iter().enumerate() {
        let gap = (rise * GAP_PER_PIXEL_OF_RISE).clamp(MIN_LAYER_GAP, MAX_LAYER_GAP);
        lefts.push(lefts[layer] + widths[layer] + gap);
    }
    lefts
}
