//! The colours and line styles that all formats of a graph share.

use super::{EdgeKind, Vertex};

pub(super) const RED: &str = "#dc2626";

pub(super) struct EdgeStyle {
    /// The CSS class in SVG.
    pub(super) class: &'static str,
    pub(super) colour: &'static str,
    /// An SVG dash pattern, which tells the kinds of edge apart where colour cannot.
    pub(super) dashes: &'static str,
    pub(super) width: f64,
    /// What the picture's legend calls this kind of edge.
    pub(super) legend: &'static str,
}

pub(super) struct VertexStyle {
    /// The CSS class in SVG.
    pub(super) class: &'static str,
    pub(super) fill: &'static str,
    pub(super) border: &'static str,
    pub(super) corner_radius: u32,
}

impl EdgeKind {
    pub(super) const ALL: [Self; 7] = [
        Self::Binding,
        Self::DeadBinding,
        Self::Alternate,
        Self::DeadLetter,
        Self::Shovel,
        Self::Federation,
        Self::DownLink,
    ];

    pub(super) fn style(self) -> EdgeStyle {
        match self {
            Self::Binding => EdgeStyle {
                class: "binding",
                colour: "#64748b",
                dashes: "none",
                width: 1.3,
                legend: "binding",
            },
            Self::DeadBinding => EdgeStyle {
                class: "dead",
                colour: RED,
                dashes: "9 3 2 3",
                width: 2.4,
                legend: "dead binding",
            },
            Self::Alternate => EdgeStyle {
                class: "alternate",
                colour: "#b45309",
                dashes: "7 4",
                width: 1.3,
                legend: "alternate exchange",
            },
            Self::DeadLetter => EdgeStyle {
                class: "dead-letter",
                colour: "#7c3aed",
                dashes: "2 3",
                width: 1.3,
                legend: "dead letters",
            },
            Self::Shovel => EdgeStyle {
                class: "shovel",
                colour: "#0e7490",
                dashes: "none",
                width: 2.4,
                legend: "shovel",
            },
            Self::Federation => EdgeStyle {
                class: "federation",
                colour: "#0e7490",
                dashes: "12 4",
                width: 2.4,
                legend: "federation",
            },
            Self::DownLink => EdgeStyle {
                class: "down",
                colour: RED,
                dashes: "3 5",
                width: 2.4,
                legend: "link that is down",
            },
        }
    }
}

impl Vertex {
    pub(super) fn style(&self) -> VertexStyle {
        if self.missing {
            VertexStyle {
                class: "missing",
                fill: "#fef2f2",
                border: RED,
                corner_radius: 4,
            }
        } else if self.object.elsewhere.is_some() {
            VertexStyle {
                class: "elsewhere",
                fill: "#f1f5f9",
                border: "#64748b",
                corner_radius: if self.object.is_queue() { 3 } else { 16 },
            }
        } else if self.object.is_queue() {
            VertexStyle {
                class: "queue",
                fill: "#ecfdf5",
                border: "#059669",
                corner_radius: 3,
            }
        } else {
            VertexStyle {
                class: "exchange",
                fill: "#eff6ff",
                border: "#2563eb",
                corner_radius: 16,
            }
        }
    }
}
