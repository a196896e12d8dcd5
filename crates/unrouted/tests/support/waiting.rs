//! Waits for a condition, so that no test has to guess how long something takes.

use std::time::{Duration, Instant};

/// The limit only keeps a failing test from hanging.
const GIVE_UP_AFTER: Duration = Duration::from_secs(120);

/// Waits until the condition holds. `what` describes it, for the failure message.
pub(crate) async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let started = Instant::now();
    while !holds().await {
        tokio::time::sleep(next_pause(what, started)).await;
    }
}

/// The same as [`until`], for a condition that is not async.
#[track_caller]
pub(crate) fn eventually(what: &str, holds: impl Fn() -> bool) {
    let started = Instant::now();
    while !holds() {
        std::thread::sleep(next_pause(what, started));
    }
}

/// Pauses grow, so that a short wait ends promptly and a long one uses little CPU.
#[track_caller]
fn next_pause(what: &str, started: Instant) -> Duration {
    let waited = started.elapsed();
    assert!(waited < GIVE_UP_AFTER, "gave up waiting until {what}");
    (waited / 4).clamp(Duration::from_millis(20), Duration::from_millis(400))
}
