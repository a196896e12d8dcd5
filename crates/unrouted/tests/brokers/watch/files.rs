//! A watcher's own files and pipes. Any broker would do, so there is none.

use std::io::{BufRead, BufReader};
use std::time::Duration;

use crate::support::{Scratch, Service, http, unrouted, unrouted_under, until};

const WATCH: &str = "watch --listen 127.0.0.1:0 --ctl false --interval 1s";

#[test]
fn a_second_watcher_is_turned_away_also_through_a_symbolic_link() {
    let scratch = Scratch::new();
    let watch = |name| unrouted(WATCH).args(["--history", &scratch.path(name)]);
    let _first = Service::start(watch("history"));
    std::os::unix::fs::symlink(scratch.path("history"), scratch.path("link")).unwrap();

    let (mut second, _home) = watch("link").spawn();
    let said = BufReader::new(second.stderr.take().unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();
    second.kill().and_then(|()| second.wait()).unwrap();
    assert!(
        said.contains("another `watch` or `serve` writes the history"),
        "{said}"
    );
    let _third = Service::start(watch("another"));
}

#[tokio::test(flavor = "multi_thread")]
async fn checks_and_metrics_go_on_while_nobody_reads_stdout() {
    // `cat` keeps the pipe full until the test closes it.
    let (mut watcher, _home) = unrouted_under("cat /dev/zero & sleep 1", WATCH).spawn();
    let mut remarks = BufReader::new(watcher.stderr.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let url = remarks
        .find_map(|line| line.strip_prefix("serving: ").map(String::from))
        .unwrap();
    let client = http().timeout(Duration::from_secs(60)).build().unwrap();
    until("it has checked twice", async || {
        let metrics = client.get(&url).send().await.unwrap().text().await.unwrap();
        let checks = metrics
            .lines()
            .find_map(|line| line.strip_prefix("unrouted_checks_total "));
        checks.unwrap().parse::<u64>().unwrap() >= 2
    })
    .await;

    nix::sys::signal::kill(
        nix::unistd::Pid::from_raw(watcher.id() as i32),
        nix::sys::signal::SIGTERM,
    )
    .unwrap();
    assert_eq!(watcher.wait().unwrap().code(), Some(0));
}

#[tokio::test(flavor = "multi_thread")]
async fn metrics_are_served_while_the_history_is_locked() {
    let scratch = Scratch::new();
    let watcher = Service::start(unrouted(WATCH).args(["--history", &scratch.path("history")]));
    let history = rusqlite::Connection::open(scratch.path("history")).unwrap();
    history.execute_batch("BEGIN IMMEDIATE").unwrap();

    // An answer that had waited for the watcher's write would tell of its failure.
    for _ in 0..15 {
        assert_eq!(watcher.metric(&["unrouted_history_failing"]).await, 0.0);
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    history.execute_batch("ROLLBACK").unwrap();
    until("it checks again", async || {
        watcher.metric(&["unrouted_checks_total"]).await >= 2.0
    })
    .await;
}
