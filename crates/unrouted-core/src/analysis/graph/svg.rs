//! Writes a graph as SVG that needs no script, font file or style sheet from elsewhere.
//!
//! The layout gives each box and each level part of an edge as a *stretch*: a horizontal line. A
//! *backward* edge closes a cycle, so it does not run from left to right. What a highlighted
//! message passes is *traced*, and gets the class `lit` for the page's styles.

use super::layout::{BOX_HEIGHT, GraphLayout, MARGIN, Stretch, shortened, text_width};
use super::style::{EdgeStyle, VertexStyle};
use super::{EdgeKind, Graph, GraphEdge, Vertex};
use crate::model::topology::Destination;

/// The room for the heading and the legend.
const HEADER_HEIGHT: f64 = 64.0;
/// The heading's font is larger than that of other text.
const HEADING_SCALE: f64 = 1.2;
/// A backward edge meets its boxes this far below their middle, to show beside the forward edges.
const BACKWARD_DROP: f64 = 9.0;
/// An edge that turns round comes back this far below its way out.
const RETURN_DROP: f64 = 12.0;

const STYLE_SHEET: &str = "\
    text{font:12px 'DejaVu Sans Mono',Menlo,Consolas,monospace;fill:#1f2937;white-space:pre}\
    .heading{font-weight:bold;font-size:14px}\
    .name,.caption{text-anchor:middle}\
    .caption{font-size:10px;fill:#4b5563}";

#[derive(Default)]
struct Legend {
    svg: String,
    width: f64,
}

impl Graph {
    /// The graph as a complete SVG file, with a heading and a legend.
    pub fn svg(&self) -> String {
        let layout = GraphLayout::of(self, HEADER_HEIGHT);
        let heading = format!("vhost {}", shortened(&self.vhost.to_string()));
        let heading_width = text_width(&heading) * HEADING_SCALE + 2.0 * MARGIN;
        let legend = self.legend();
        let width = layout.width.max(legend.width).max(heading_width).ceil();
        let height = layout.height.ceil();
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" \
             viewBox=\"0 0 {width} {height}\" role=\"img\">\n\
             <title>Routing in {heading}</title>\n\
             <style>{STYLE_SHEET}{label_colours}</style>\n\
             <rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\
             <text class=\"heading\" x=\"{MARGIN}\" y=\"26\">{heading}</text>\n\
             {arrowheads}{legend}{shapes}</svg>\n",
            heading = escape(&heading),
            label_colours = label_colours(),
            arrowheads = arrowheads(),
            legend = legend.svg,
            shapes = self.shapes(&layout, None),
        )
    }

    /// The graph as an element for a page that has its own styles and legend.
    /// `link` gives the URL of each exchange and queue that exists in the vhost.
    pub fn svg_for_a_page(&self, link: impl Fn(&Destination) -> String) -> String {
        let layout = GraphLayout::of(self, MARGIN);
        format!(
            r#"<svg viewBox="0 0 {} {}" aria-label="Routing graph">{}{}</svg>"#,
            layout.width.ceil(),
            layout.height.ceil(),
            arrowheads(),
            self.shapes(&layout, Some(&link)),
        )
    }

    /// The edges, and over them the boxes.
    fn shapes(
        &self,
        layout: &GraphLayout,
        link: Option<&dyn Fn(&Destination) -> String>,
    ) -> String {
        let mut svg = String::new();
        for (edge, stretches) in self.edges.iter().zip(&layout.edges) {
            svg += &edge_shape(edge, stretches, &layout.vertices);
            svg.push('\n');
        }
        for (vertex, stretch) in self.vertices.iter().zip(&layout.vertices) {
            let shape = vertex_shape(vertex, *stretch);
            match (link, vertex.object.local()) {
                (Some(link), Some(object)) if !vertex.missing => {
                    let url = escape(&link(object));
                    svg += &format!(r#"<a href="{url}">{shape}</a>"#);
                }
                _ => svg += &shape,
            }
            svg.push('\n');
        }
        svg
    }

    /// A sample of each kind of edge in the graph. A graph with only plain bindings needs none.
    fn legend(&self) -> Legend {
        let mut kinds = EdgeKind::ALL.to_vec();
        kinds.retain(|kind| self.edges.iter().any(|edge| edge.kind == *kind));
        if kinds == [EdgeKind::Binding] {
            return Legend::default();
        }
        let mut svg = String::new();
        let mut x = MARGIN;
        for kind in kinds {
            // In pixels, an entry is a sample line of 34, a gap of 6, the name, and a gap of 24.
            let name = kind.style().legend;
            svg += &format!(
                "<line x1=\"{x:.0}\" y1=\"44\" x2=\"{line_end:.0}\" y2=\"44\" {stroke}/>\
                 <text x=\"{text_start:.0}\" y=\"48\">{name}</text>\n",
                line_end = x + 34.0,
                text_start = x + 40.0,
                stroke = stroke_attributes(kind),
            );
            x += 64.0 + text_width(name);
        }
        Legend { svg, width: x }
    }
}

/// Style rules that give each label the colour of its edge. A plain binding's label stays dark.
fn label_colours() -> String {
    let mut rules = String::new();
    for kind in EdgeKind::ALL {
        if kind != EdgeKind::Binding {
            let EdgeStyle { class, colour, .. } = kind.style();
            rules += &format!(".{class} text{{fill:{colour}}}");
        }
    }
    rules
}

fn arrowheads() -> String {
    let mut markers = String::new();
    for kind in EdgeKind::ALL {
        let EdgeStyle { class, colour, .. } = kind.style();
        markers += &format!(
            "<marker id=\"to-{class}\" viewBox=\"0 0 8 8\" refX=\"8\" refY=\"4\" markerWidth=\"8\" \
             markerHeight=\"8\" markerUnits=\"userSpaceOnUse\" orient=\"auto\">\
             <polygon points=\"0,0 8,4 0,8\" fill=\"{colour}\"/></marker>"
        );
    }
    markers
}

fn stroke_attributes(kind: EdgeKind) -> String {
    let style = kind.style();
    format!(
        "fill=\"none\" stroke=\"{}\" stroke-width=\"{}\" stroke-dasharray=\"{}\" \
         marker-end=\"url(#to-{})\"",
        style.colour, style.width, style.dashes, style.class
    )
}

fn edge_shape(edge: &GraphEdge, stretches: &[Stretch], boxes: &[Stretch]) -> String {
    let class = edge.kind.style().class;
    let highlight = if edge.is_traced { " lit" } else { "" };
    let curve = curve_through(&edge_points(boxes[edge.from], stretches, boxes[edge.to]));
    let stroke = stroke_attributes(edge.kind);
    let mut svg = format!(r#"<g class="edge {class}{highlight}"><path d="{curve}" {stroke}/>"#);
    if !edge.label.is_empty()
        && let Some(stretch) = stretches.last()
    {
        // The label starts 4 pixels into the stretch, and stands 4 pixels above the line.
        let x = stretch.x + 4.0;
        let y = stretch.y - 4.0;
        let label = escape(&shortened(&edge.label));
        svg += &format!(r#"<text x="{x:.0}" y="{y:.0}">{label}</text>"#);
        svg += &tooltip(&edge.label);
    }
    svg + "</g>"
}

fn vertex_shape(vertex: &Vertex, Stretch { x, y, width }: Stretch) -> String {
    let VertexStyle {
        class,
        fill,
        border,
        corner_radius,
    } = vertex.style();
    let highlight = if vertex.is_traced { " lit" } else { "" };
    let dashes = if vertex.missing {
        r#" stroke-dasharray="4 3""#
    } else {
        ""
    };
    format!(
        "<g class=\"{class}{highlight}\">\
         <rect x=\"{x:.0}\" y=\"{top:.0}\" width=\"{width:.0}\" height=\"{BOX_HEIGHT}\" \
         rx=\"{corner_radius}\" fill=\"{fill}\" stroke=\"{border}\"{dashes}/>\
         <text class=\"name\" x=\"{middle:.0}\" y=\"{name_y:.0}\">{name}</text>\
         <text class=\"caption\" x=\"{middle:.0}\" y=\"{caption_y:.0}\">{caption}</text>\
         {tooltip}</g>",
        top = y - BOX_HEIGHT / 2.0,
        middle = x + width / 2.0,
        name_y = y - 2.0,
        caption_y = y + 12.0,
        name = escape(&shortened(&vertex.title())),
        caption = escape(&vertex.caption),
        tooltip = tooltip(&vertex.title()),
    )
}

/// A tooltip with the complete text, if the picture shows it shortened.
fn tooltip(text: &str) -> String {
    if shortened(text) == text {
        String::new()
    } else {
        format!("<title>{}</title>", escape(text))
    }
}

/// The points `(x, y)` that an edge passes, from its source's box to its target's.
fn edge_points(from: Stretch, stretches: &[Stretch], to: Stretch) -> Vec<(f64, f64)> {
    let mut level_points = Vec::new();
    for stretch in stretches {
        level_points.push((stretch.x, stretch.y));
        level_points.push((stretch.x + stretch.width, stretch.y));
    }
    // The ends of a backward edge are one pixel inside the boxes, whose corners are round.
    let backward_arrival = (to.x + to.width - 1.0, to.y + BACKWARD_DROP);

    let mut points = Vec::new();
    if from.x < to.x {
        points.push((from.x + from.width, from.y));
        points.extend(level_points);
        points.push((to.x, to.y));
    } else if from.x > to.x {
        // A backward edge runs from right to left, so it takes the stretches in reverse.
        points.push((from.x + 1.0, from.y + BACKWARD_DROP));
        points.extend(level_points.into_iter().rev());
        points.push(backward_arrival);
    } else {
        // Both boxes are in one column, so the edge goes out to the right and turns round.
        points.push((from.x + from.width, from.y));
        points.extend(level_points);
        for stretch in stretches {
            points.push((stretch.x + stretch.width, stretch.y + RETURN_DROP));
            points.push((stretch.x, stretch.y + RETURN_DROP));
        }
        points.push(backward_arrival);
    }
    points
}

/// SVG path data through the points: a straight line (`H`) between two at the same height, and a
/// curve (`C`) between two at different heights.
fn curve_through(points: &[(f64, f64)]) -> String {
    let (start_x, start_y) = points[0];
    let mut path = format!("M{start_x:.0} {start_y:.0}");
    for pair in points.windows(2) {
        let (x0, y0) = pair[0];
        let (x1, y1) = pair[1];
        if y0 == y1 {
            path += &format!("H{x1:.0}");
        } else {
            // Where an edge turns round, the bend bulges to the right.
            let bend = if x0 == x1 { x0 + 10.0 } else { (x0 + x1) / 2.0 };
            path += &format!("C{bend:.0} {y0:.0} {bend:.0} {y1:.0} {x1:.0} {y1:.0}");
        }
    }
    path
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}
