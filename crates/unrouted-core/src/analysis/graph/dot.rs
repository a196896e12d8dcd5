//! Writes a graph in Graphviz's DOT language. Vertices have numbers as ids, so that the name of an
//! exchange or a queue is only ever a label.

use std::collections::BTreeMap;

use super::style::RED;
use super::{EdgeKind, Graph, GraphEdge, Vertex};

impl Graph {
    /// The graph for Graphviz, which does its own layout within our columns.
    pub fn dot(&self) -> String {
        let mut lines = vec![
            "rankdir=LR;".to_owned(),
            format!("label=\"vhost {}\";", escape(&self.vhost.bare())),
            "labelloc=t;".to_owned(),
            "node [fontname=monospace, fontsize=11, shape=box];".to_owned(),
            "edge [fontname=monospace, fontsize=10];".to_owned(),
        ];
        let mut columns = BTreeMap::<usize, Vec<String>>::new();
        for (id, vertex) in self.vertices.iter().enumerate() {
            lines.push(vertex_line(id, vertex));
            let column = columns.entry(vertex.column).or_default();
            column.push(format!("n{id};"));
        }
        lines.extend(self.edges.iter().map(edge_line));
        // Graphviz puts the vertices of one rank in one column.
        for column in columns.values() {
            lines.push(format!("{{ rank=same; {} }}", column.join(" ")));
        }
        format!("digraph routing {{\n  {}\n}}\n", lines.join("\n  "))
    }
}

fn vertex_line(id: usize, vertex: &Vertex) -> String {
    let fill = vertex.style().fill;
    let style = if vertex.missing {
        format!("style=dashed, color=\"{RED}\"")
    } else if vertex.object.is_queue() {
        format!("style=filled, fillcolor=\"{fill}\"")
    } else {
        format!("style=\"filled,rounded\", fillcolor=\"{fill}\"")
    };
    let title = escape(&vertex.title());
    let caption = escape(&vertex.caption);
    format!("n{id} [label=\"{title}\\n{caption}\", {style}];")
}

fn edge_line(edge: &GraphEdge) -> String {
    let line_style = match edge.kind {
        EdgeKind::Binding => "solid",
        EdgeKind::DeadBinding | EdgeKind::Shovel => "bold",
        EdgeKind::Alternate => "dashed",
        EdgeKind::DeadLetter => "dotted",
        EdgeKind::Federation => "\"bold,dashed\"",
        EdgeKind::DownLink => "\"bold,dotted\"",
    };
    let mut attributes = Vec::new();
    if !edge.label.is_empty() {
        attributes.push(format!("label=\"{}\"", escape(&edge.label)));
    }
    attributes.push(format!("style={line_style}"));
    attributes.push(format!("color=\"{}\"", edge.kind.style().colour));
    // An edge that closes a cycle must not affect the columns that Graphviz gives its ends.
    if edge.backward {
        attributes.push("constraint=false".into());
    }
    format!(
        "n{} -> n{} [{}];",
        edge.from,
        edge.to,
        attributes.join(", ")
    )
}

/// Escapes text for a quoted label. Graphviz reads HTML entities there too, so `&` is escaped.
fn escape(text: &str) -> String {
    text.replace('\\', "\\\\")
        .replace('"', "\\\"")
        .replace('&', "&amp;")
}
