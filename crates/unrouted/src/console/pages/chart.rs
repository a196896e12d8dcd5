//! A rate over time.

use maud::{Markup, html};

use crate::clock;
use crate::console::widgets::rate;

const WIDTH: f64 = 600.0;
const HEIGHT: f64 = 100.0;
/// So that a few points do not look like a long story.
const LEAST_SECONDS: i64 = 120;

/// Times and values, oldest first. Where polls are missing, the line has a hole.
pub(super) fn draw(points: &[(i64, f64)]) -> Markup {
    let Some((&(first, _), &(end, _))) = points.first().zip(points.last()) else {
        return html! {};
    };
    let (start, peak) = (
        first.min(end - LEAST_SECONDS),
        points.iter().map(|(_, value)| *value).fold(0.0, f64::max),
    );
    let top = (peak * 1.15).ceil().max(1.0);
    let x = |time: i64| (time - start) as f64 / (end - start) as f64 * WIDTH;
    let mut pauses: Vec<i64> = points
        .windows(2)
        .map(|pair| pair[1].0 - pair[0].0)
        .collect();
    pauses.sort_unstable();
    let usual = pauses.get(pauses.len() / 2).copied().unwrap_or(1).max(1);
    html! {
        figure .chart {
            span .muted { (rate(top)) }
            svg viewBox=(format!("0 -2 {WIDTH} {}", HEIGHT + 4.0)) preserveAspectRatio="none" role="img" aria-label=(format!("At most {}", rate(peak))) {
                path .grid d=(format!("M0 0H{WIDTH}M0 {}H{WIDTH}M0 {HEIGHT}H{WIDTH}", HEIGHT / 2.0)) {}
                @for run in points.chunk_by(|earlier, later| later.0 - earlier.0 <= 4 * usual) {
                    @let line = run.iter().map(|(time, value)| format!("{:.1},{:.1} ", x(*time), HEIGHT * (1.0 - value / top))).collect::<String>();
                    polygon points=(format!("{:.1},{HEIGHT} {line}{:.1},{HEIGHT}", x(run[0].0), x(run[run.len() - 1].0))) {}
                    polyline points=(line) {}
                }
            }
            figcaption .muted { @for time in [start, end] { time { (clock::written(time)[11..19]) } } }
        }
    }
}
