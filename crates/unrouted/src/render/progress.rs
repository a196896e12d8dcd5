//! A progress bar on stderr. It is drawn only on a terminal, and is cleared when it is dropped.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use unrouted_broker::Progress;

pub(crate) struct ProgressDisplay(ProgressBar);

impl ProgressDisplay {
    pub(crate) fn new() -> Self {
        let style = ProgressStyle::with_template("{spinner} {msg} {wide_bar} {percent:>3}%")
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::no_length()
            .with_style(style)
            .with_message("connecting")
            .with_finish(ProgressFinish::AndClear);
        bar.enable_steady_tick(Duration::from_millis(120));
        Self(bar)
    }

    pub(crate) fn hidden() -> Self {
        Self(ProgressBar::hidden())
    }

    pub(crate) fn show(&self, progress: Progress) {
        self.0.set_message(progress.doing);
        self.0.set_length(progress.total);
        self.0.set_position(progress.done);
    }

    /// Hides the bar while `write` prints something else.
    pub(crate) fn hide_while(&self, write: impl FnOnce()) {
        self.0.suspend(write);
    }
}
