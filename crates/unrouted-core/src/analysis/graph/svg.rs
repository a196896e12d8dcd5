//! The layout as SVG, which needs no script, font file or style sheet from elsewhere.

use std::fmt::Write;

use super::layout::{BOX_HEIGHT, Layout, MARGIN, Span, shortened, text_width};
use super::{Edge, EdgeKind, Graph};
use crate::model::topology::Destination;

const KINDS: [EdgeKind; 4] = [
    EdgeKind::Binding,
    EdgeKind::DeadBinding,
    EdgeKind::Alternate,
    EdgeKind::DeadLetter,
];
const HEADER: f64 = 64.0;
const STYLE: &str = "text{font:12px 'DejaVu Sans Mono',Menlo,Consolas,monospace;fill:#1f2937;white-space:pre}\
    .heading{font-weight:bold;font-size:14px}.name,.caption{text-anchor:middle}.caption{font-size:10px;fill:#4b5563}";

impl EdgeKind {
    /// Class, colour, dashes, and the word for it in the legend. The dashes tell kinds apart without colour.
    pub(super) fn look(self) -> (&'static str, &'static str, &'static str, &'static str) {
        match self {
            Self::Binding => ("binding", "#64748b", "none", "binding"),
            Self::DeadBinding => ("dead", "#dc2626", "9 3 2 3", "dead binding"),
            Self::Alternate => ("alternate", "#b45309", "7 4", "alternate exchange"),
            Self::DeadLetter => ("dead-letter", "#7c3aed", "2 3", "dead letters"),
        }
    }

    fn stroke(self) -> String {
        let (class, colour, dashes, _) = self.look();
        let width = if self == Self::DeadBinding { 2.4 } else { 1.3 };
        format!(
            r#"fill="none" stroke="{colour}" stroke-width="{width}" stroke-dasharray="{dashes}" marker-end="url(#to-{class})""#
        )
    }
}

fn xml(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

impl Graph {
    pub fn svg(&self) -> String {
        let layout = Layout::of(self, HEADER);
        let heading = format!("vhost {}", shortened(&self.vhost.to_string()));
        let (legend, legend_width) = self.legend();
        let width = layout
            .width
            .max(legend_width)
            .max(text_width(&heading) * 1.2 + 2.0 * MARGIN)
            .ceil();
        let (height, heading) = (layout.height.ceil(), xml(&heading));
        let inks = KINDS[1..]
            .iter()
            .map(|kind| format!(".{} text{{fill:{}}}", kind.look().0, kind.look().1));
        format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" role="img">
<title>Routing in {heading}</title>
<style>{STYLE}{}</style>
<rect width="100%" height="100%" fill="#fff"/><text class="heading" x="{MARGIN}" y="26">{heading}</text>
{}{legend}{}</svg>
"##,
            inks.collect::<String>(),
            markers(),
            self.shapes(&layout, &|_| None),
        )
    }

    /// For a page that brings its own styles and legend. `link` gives the URL of each object that exists.
    pub fn svg_for_a_page(&self, link: impl Fn(&Destination) -> String) -> String {
        let layout = Layout::of(self, MARGIN);
        let (width, height) = (layout.width.ceil(), layout.height.ceil());
        let shapes = self.shapes(&layout, &|object| Some(link(object)));
        format!(
            r#"<svg viewBox="0 0 {width} {height}" aria-label="Routing graph">{}{shapes}</svg>"#,
            markers()
        )
    }

    fn shapes(&self, layout: &Layout, link: &dyn Fn(&Destination) -> Option<String>) -> String {
        let (mut out, light) = (String::new(), |lit: bool| if lit { " lit" } else { "" });
        for (edge, stretches) in self.edges.iter().zip(&layout.edges) {
            let (class, curve) = (edge.kind.look().0, curve(edge, stretches, &layout.vertices));
            let _ = write!(
                out,
                r#"<g class="edge {class}{}"><path d="{curve}" {}/>"#,
                light(edge.lit),
                edge.kind.stroke()
            );
            if let Some(lane) = stretches.last().filter(|_| !edge.label.is_empty()) {
                let (x, y, label) = (lane.x + 4.0, lane.y - 4.0, xml(&shortened(&edge.label)));
                let _ = write!(
                    out,
                    r#"<text x="{x:.0}" y="{y:.0}">{label}</text>{}"#,
                    tooltip(&edge.label)
                );
            }
            out += "</g>\n";
        }
        for (vertex, Span { x, width, y }) in self.vertices.iter().zip(&layout.vertices) {
            let (class, fill, border, corner) = match (vertex.missing, vertex.object.is_queue()) {
                (true, _) => (
                    "missing",
                    "#fef2f2",
                    r##""#dc2626" stroke-dasharray="4 3""##,
                    4,
                ),
                (false, true) => ("queue", "#ecfdf5", r##""#059669""##, 3),
                (false, false) => ("exchange", "#eff6ff", r##""#2563eb""##, 16),
            };
            let (top, middle, title) = (y - BOX_HEIGHT / 2.0, x + width / 2.0, vertex.title());
            let mut shape = format!(
                r#"<g class="{class}{}"><rect x="{x:.0}" y="{top:.0}" width="{width:.0}" height="{BOX_HEIGHT}" rx="{corner}" fill="{fill}" stroke={border}/>"#,
                light(vertex.lit)
            );
            for (class, y, text) in [
                ("name", y - 2.0, &shortened(&title)),
                ("caption", y + 12.0, &vertex.caption),
            ] {
                let _ = write!(
                    shape,
                    r#"<text class="{class}" x="{middle:.0}" y="{y:.0}">{}</text>"#,
                    xml(text)
                );
            }
            let _ = match link(&vertex.object).filter(|_| !vertex.missing) {
                Some(url) => writeln!(
                    out,
                    r#"<a href="{}">{shape}{}</g></a>"#,
                    xml(&url),
                    tooltip(&title)
                ),
                None => writeln!(out, "{shape}{}</g>", tooltip(&title)),
            };
        }
        out
    }

    /// A sample of each kind of edge that occurs, and the width that this takes.
    fn legend(&self) -> (String, f64) {
        let kinds: Vec<EdgeKind> = KINDS
            .into_iter()
            .filter(|kind| self.edges.iter().any(|edge| edge.kind == *kind))
            .collect();
        let (mut out, mut x) = (String::new(), MARGIN);
        for kind in kinds.iter().filter(|_| kinds != [EdgeKind::Binding]) {
            let (word, end, text) = (kind.look().3, x + 34.0, x + 40.0);
            let _ = writeln!(
                out,
                r#"<line x1="{x:.0}" y1="44" x2="{end:.0}" y2="44" {}/><text x="{text:.0}" y="48">{word}</text>"#,
                kind.stroke()
            );
            x += 64.0 + text_width(word);
        }
        (out, x)
    }
}

fn markers() -> String {
    let marker = |kind: EdgeKind| {
        let (class, colour, ..) = kind.look();
        format!(
            r#"<marker id="to-{class}" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="8" markerHeight="8" markerUnits="userSpaceOnUse" orient="auto"><polygon points="0,0 8,4 0,8" fill="{colour}"/></marker>"#
        )
    };
    KINDS.map(marker).concat()
}

fn tooltip(text: &str) -> String {
    if shortened(text) == text {
        String::new()
    } else {
        format!("<title>{}</title>", xml(text))
    }
}

/// Level through each stretch and an S-bend between them, from the source to the target.
fn curve(edge: &Edge, stretches: &[Span], vertices: &[Span]) -> String {
    let (from, to) = (vertices[edge.from], vertices[edge.to]);
    let level = stretches
        .iter()
        .flat_map(|span| [(span.x, span.y), (span.x + span.width, span.y)]);
    // An edge that runs backward leaves and arrives a little lower, so that it shows beside the forward ones.
    let points: Vec<(f64, f64)> = if from.x < to.x {
        [(from.x + from.width, from.y)]
            .into_iter()
            .chain(level)
            .chain([(to.x, to.y)])
            .collect()
    } else if from.x > to.x {
        [(from.x + 1.0, from.y + 9.0)]
            .into_iter()
            .chain(level.rev())
            .chain([(to.x + to.width - 1.0, to.y + 9.0)])
            .collect()
    } else {
        let back = stretches.iter().flat_map(|span| {
            [
                (span.x + span.width, span.y + 12.0),
                (span.x, span.y + 12.0),
            ]
        });
        [(from.x + from.width, from.y)]
            .into_iter()
            .chain(level)
            .chain(back)
            .chain([(to.x + to.width - 1.0, to.y + 9.0)])
            .collect()
    };
    let mut path = format!("M{:.0} {:.0}", points[0].0, points[0].1);
    for pair in points.windows(2) {
        let ((x0, y0), (x1, y1)) = (pair[0], pair[1]);
        let bend = if x0 == x1 { x0 + 10.0 } else { (x0 + x1) / 2.0 };
        let _ = if y0 == y1 {
            write!(path, "H{x1:.0}")
        } else {
            write!(path, "C{bend:.0} {y0:.0} {bend:.0} {y1:.0} {x1:.0} {y1:.0}")
        };
    }
    path
}
