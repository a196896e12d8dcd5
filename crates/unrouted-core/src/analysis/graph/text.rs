//! The graph for Graphviz and for Mermaid, which lay it out themselves. Vertices get numbers for ids, so that a
//! name is only ever a label.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::{EdgeKind, Graph};

fn dot_text(text: &str) -> String {
    text.replace('\\', "\\\\")
        .replace('"', "\\\"")
        .replace('&', "&amp;")
}

/// Mermaid reads HTML, Markdown and its own entities inside quotes.
fn mermaid_text(text: &str) -> String {
    const ACTIVE: &str = "\"&<>`\\%$;";
    // The signs that are common in keys stay readable wherever they cannot be an entity, a heading, a list or emphasis.
    let is_active = |character: char| match character {
        '#' => {
            text.starts_with("# ")
                || text == "#"
                || text.contains(|other| ACTIVE.contains(other))
                || text.matches('*').count() > 1
        }
        '*' => text.matches('*').count() > 1 || text == "*" || text.starts_with("* "),
        '_' => text.contains("__") || text.starts_with('_') || text.contains("._"),
        other => ACTIVE.contains(other),
    };
    text.chars()
        .map(|character| {
            if is_active(character) {
                format!("#{};", u32::from(character))
            } else {
                character.into()
            }
        })
        .collect()
}

impl Graph {
    pub fn dot(&self) -> String {
        let mut out = format!(
            "digraph routing {{\n  rankdir=LR;\n  label=\"vhost {}\";\n  labelloc=t;\n",
            dot_text(&self.vhost.bare())
        );
        out += "  node [fontname=monospace, fontsize=11, shape=box];\n  edge [fontname=monospace, fontsize=10];\n";
        let mut columns = BTreeMap::<usize, String>::new();
        for (id, vertex) in self.vertices.iter().enumerate() {
            let look = match (vertex.missing, vertex.object.is_queue()) {
                (true, _) => "style=dashed, color=\"#dc2626\"",
                (false, true) => "style=filled, fillcolor=\"#ecfdf5\"",
                (false, false) => "style=\"filled,rounded\", fillcolor=\"#eff6ff\"",
            };
            let _ = writeln!(
                out,
                "  n{id} [label=\"{}\\n{}\", {look}];",
                dot_text(&vertex.title()),
                dot_text(&vertex.caption)
            );
            let _ = write!(columns.entry(vertex.column).or_default(), " n{id};");
        }
        for edge in &self.edges {
            let style = match edge.kind {
                EdgeKind::Binding => "solid",
                EdgeKind::DeadBinding => "bold",
                EdgeKind::Alternate => "dashed",
                EdgeKind::DeadLetter => "dotted",
            };
            let label = if edge.label.is_empty() {
                String::new()
            } else {
                format!("label=\"{}\", ", dot_text(&edge.label))
            };
            let free = if edge.backward {
                ", constraint=false"
            } else {
                ""
            };
            let _ = writeln!(
                out,
                "  n{} -> n{} [{label}style={style}, color=\"{}\"{free}];",
                edge.from,
                edge.to,
                edge.kind.look().1
            );
        }
        columns
            .values()
            .for_each(|column| out += &format!("  {{ rank=same;{column} }}\n"));
        out + "}\n"
    }

    pub fn mermaid(&self) -> String {
        let mut out = String::from("flowchart LR\n");
        for (id, vertex) in self.vertices.iter().enumerate() {
            let label = format!(
                "\"{}<br>{}\"",
                mermaid_text(&vertex.title()),
                mermaid_text(&vertex.caption)
            );
            let _ = if vertex.object.is_queue() {
                writeln!(out, "  n{id}[{label}]")
            } else {
                writeln!(out, "  n{id}([{label}])")
            };
            if vertex.missing {
                let _ = writeln!(out, "  style n{id} stroke:#dc2626,stroke-dasharray:4 3");
            }
        }
        for (number, edge) in self.edges.iter().enumerate() {
            let arrow = match edge.kind {
                EdgeKind::Binding => "-->",
                EdgeKind::DeadBinding => "==x",
                EdgeKind::Alternate => "-.->",
                EdgeKind::DeadLetter => "-.-o",
            };
            let label = if edge.label.is_empty() {
                String::new()
            } else {
                format!("|\"{}\"|", mermaid_text(&edge.label))
            };
            let _ = writeln!(out, "  n{} {arrow}{label} n{}", edge.from, edge.to);
            if edge.kind != EdgeKind::Binding {
                let _ = writeln!(out, "  linkStyle {number} stroke:{}", edge.kind.look().1);
            }
        }
        out
    }
}
