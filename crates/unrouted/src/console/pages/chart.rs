//! Draws a rate over time as SVG.

use maud::{Markup, html};

use crate::clock;
use crate::console::widgets::rate;

const WIDTH: f64 = 600.0;
const HEIGHT: f64 = 100.0;
/// The top of the chart is this many times the highest rate.
const HEADROOM: f64 = 1.15;
/// The shortest time axis, so that the first few points do not look like a long history.
const MIN_SECONDS: i64 = 120;
/// The line has a hole where two points are more than this many usual intervals apart.
const MAX_INTERVALS_JOINED: i64 = 4;

#[derive(Clone, Copy)]
pub(super) struct RateAt {
    /// Seconds since 1970.
    pub(super) time: i64,
    pub(super) per_second: f64,
}

/// Maps times and rates to positions in the picture.
struct Axes {
    start: i64,
    end: i64,
    top_rate: f64,
}

impl Axes {
    fn x(&self, point: &RateAt) -> f64 {
        (point.time - self.start) as f64 / (self.end - self.start) as f64 * WIDTH
    }

    fn y(&self, point: &RateAt) -> f64 {
        HEIGHT * (1.0 - point.per_second / self.top_rate)
    }
}

/// The points are sorted by time, oldest first.
pub(super) fn draw(points: &[RateAt]) -> Markup {
    let (Some(first), Some(last)) = (points.first(), points.last()) else {
        return html! {};
    };
    let rates = points.iter().map(|point| point.per_second);
    let peak = rates.fold(0.0, f64::max);
    let axes = Axes {
        start: first.time.min(last.time - MIN_SECONDS),
        end: last.time,
        top_rate: (peak * HEADROOM).ceil().max(1.0),
    };
    let max_interval = MAX_INTERVALS_JOINED * median_interval(points);
    let runs = points.chunk_by(|earlier, later| later.time - earlier.time <= max_interval);
    // The margin of 2 above and below keeps the line's stroke inside the picture.
    let view_box = format!("0 -2 {WIDTH} {}", HEIGHT + 4.0);
    let grid = format!("M0 0H{WIDTH}M0 {}H{WIDTH}M0 {HEIGHT}H{WIDTH}", HEIGHT / 2.0);
    let description = format!("The highest rate was {}", rate(peak));
    html! {
        figure .chart {
            span .muted { (rate(axes.top_rate)) }
            svg viewBox=(view_box) preserveAspectRatio="none" role="img" aria-label=(description) {
                path .grid d=(grid) {}
                @for run in runs {
                    (line_and_area(&axes, run))
                }
            }
            figcaption .muted {
                time { (clock::time_of_day(axes.start)) }
                time { (clock::time_of_day(axes.end)) }
            }
        }
    }
}

/// The usual time between two points, in seconds. It is at least 1.
fn median_interval(points: &[RateAt]) -> i64 {
    let mut intervals: Vec<i64> = points
        .windows(2)
        .map(|pair| pair[1].time - pair[0].time)
        .collect();
    intervals.sort_unstable();
    let median = intervals.get(intervals.len() / 2);
    median.copied().unwrap_or(1).max(1)
}

/// Draws points that have no hole between them. `run` is never empty.
fn line_and_area(axes: &Axes, run: &[RateAt]) -> Markup {
    let line: String = run
        .iter()
        .map(|point| format!("{:.1},{:.1} ", axes.x(point), axes.y(point)))
        .collect();
    let left = axes.x(&run[0]);
    let right = axes.x(&run[run.len() - 1]);
    let area = format!("{left:.1},{HEIGHT} {line}{right:.1},{HEIGHT}");
    html! {
        polygon points=(area) {}
        polyline points=(line) {}
    }
}
