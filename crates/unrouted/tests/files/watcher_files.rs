//! A watcher keeps working when its history or its stdout is in trouble.
//!
//! These tests need no broker: `--ctl false` makes every read fail at once.
//!
//! A watcher is a running `unrouted watch`. Its history is the SQLite file in which it records what
//! it sees.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use crate::support::{Background, Scratch, Service, http, unrouted, unrouted_under, until};

const WATCH: &str = "watch --listen 127.0.0.1:0 --ctl false --interval 1s";

#[test]
fn a_second_watcher_on_one_history_is_refused_even_through_a_symbolic_link() {
    let scratch = Scratch::new();
    let watch = |history| unrouted(WATCH).args(["--history", &scratch.path(history)]);
    let _first = Service::start(watch("history"));
    std::os::unix::fs::symlink(scratch.path("history"), scratch.path("link")).unwrap();

    let mut second = Background::start(watch("link"));
    second.wait_for_stderr("\n");
    let refusal = "another `watch` or `serve` writes the history";
    assert!(second.stderr.contains(refusal), "{}", second.stderr);

    let _with_its_own_history = Service::start(watch("another"));
}

#[tokio::test(flavor = "multi_thread")]
async fn checks_and_metrics_go_on_while_nobody_reads_stdout() {
    // `cat` keeps the pipe full until the test closes it.
    let mut watcher = Background::start(unrouted_under("cat /dev/zero & sleep 1", WATCH));
    watcher.wait_for_stderr("serving: ");
    let (_, url) = watcher.stderr.rsplit_once("serving: ").unwrap();
    let client = http().timeout(Duration::from_secs(60)).build().unwrap();

    until("it has checked twice", async || {
        let response = client.get(url.trim()).send().await.unwrap();
        let metrics = response.text().await.unwrap();
        let checks = metrics
            .lines()
            .find_map(|line| line.strip_prefix("unrouted_checks_total "));
        checks.unwrap().parse::<u64>().unwrap() >= 2
    })
    .await;

    watcher.signal(Signal::SIGTERM);
    assert!(watcher.wait_without_reading().success());
}

#[tokio::test(flavor = "multi_thread")]
async fn metrics_are_served_while_the_history_is_locked() {
    let scratch = Scratch::new();
    let history = scratch.path("history");
    let watcher = Service::start(unrouted(WATCH).args(["--history", &history]));
    let database = rusqlite::Connection::open(&history).unwrap();
    database.execute_batch("BEGIN IMMEDIATE").unwrap();

    // The watcher's next write waits for the lock, and would fail after a timeout. If a request had
    // to wait for that write, its answer would report the failure.
    let locked_at = Instant::now();
    while locked_at.elapsed() < Duration::from_secs(3) {
        assert_eq!(watcher.metric(&["unrouted_history_failing"]).await, 0.0);
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    database.execute_batch("ROLLBACK").unwrap();
    watcher.wait_for_checks(2).await;
}
