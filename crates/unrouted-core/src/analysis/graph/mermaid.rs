//! Writes a graph as a Mermaid flowchart. Vertices have numbers as ids, so that the name of an
//! exchange or a queue is only ever a label.

use super::style::RED;
use super::{EdgeKind, Graph, GraphEdge, Vertex};

/// The characters that are escaped in every label.
/// Mermaid reads HTML, Markdown and its own entities even inside quotes.
const ALWAYS_ESCAPED: &str = "\"&<>`\\%$;";

impl Graph {
    /// The graph for Mermaid, which does its own layout.
    pub fn mermaid(&self) -> String {
        let mut lines = vec!["flowchart LR".to_owned()];
        for (id, vertex) in self.vertices.iter().enumerate() {
            lines.push(vertex_line(id, vertex));
            if vertex.missing {
                lines.push(format!("style n{id} stroke:{RED},stroke-dasharray:4 3"));
            }
        }
        for (number, edge) in self.edges.iter().enumerate() {
            lines.push(edge_line(edge));
            if edge.kind != EdgeKind::Binding {
                let colour = edge.kind.style().colour;
                lines.push(format!("linkStyle {number} stroke:{colour}"));
            }
        }
        lines.join("\n  ") + "\n"
    }
}

fn vertex_line(id: usize, vertex: &Vertex) -> String {
    let title = escape(&vertex.title());
    let caption = escape(&vertex.caption);
    // In Mermaid, `[...]` is a rectangle and `([...])` is a box with round ends.
    if vertex.object.is_queue() {
        format!("n{id}[\"{title}<br>{caption}\"]")
    } else {
        format!("n{id}([\"{title}<br>{caption}\"])")
    }
}

fn edge_line(edge: &GraphEdge) -> String {
    let arrow = match edge.kind {
        EdgeKind::Binding => "-->",
        EdgeKind::DeadBinding | EdgeKind::DownLink => "==x",
        EdgeKind::Alternate => "-.->",
        EdgeKind::DeadLetter => "-.-o",
        EdgeKind::Shovel | EdgeKind::Federation => "==>",
    };
    let GraphEdge { from, to, .. } = edge;
    if edge.label.is_empty() {
        format!("n{from} {arrow} n{to}")
    } else {
        format!("n{from} {arrow}|\"{}\"| n{to}", escape(&edge.label))
    }
}

fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if needs_escape(character, text) {
            // Mermaid writes an entity as `#`, the decimal code and `;`.
            escaped += &format!("#{};", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// `#`, `*` and `_` are common in keys. To keep keys readable, they are escaped only in a text
/// where they could start an entity, a heading, a list or emphasis.
fn needs_escape(character: char, text: &str) -> bool {
    let has_two_stars = || text.matches('*').count() > 1;
    match character {
        '#' => {
            let is_heading = text == "#" || text.starts_with("# ");
            // If the text gets entities, a plain `#` could be misread as the start of one.
            let has_entities = text.contains(|other| ALWAYS_ESCAPED.contains(other));
            is_heading || has_entities || has_two_stars()
        }
        '*' => text == "*" || text.starts_with("* ") || has_two_stars(),
        '_' => text.starts_with('_') || text.contains("__") || text.contains("._"),
        other => ALWAYS_ESCAPED.contains(other),
    }
}
