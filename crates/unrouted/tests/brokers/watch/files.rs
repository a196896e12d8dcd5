//! A watcher's own files and pipes. Any broker would do, so there is none.

use std::io::{BufRead, BufReader};

use crate::support::{Scratch, Service, unrouted};

const WATCH: &str = "watch --listen 127.0.0.1:0 --ctl false --interval 1s";

#[test]
fn a_second_watcher_is_turned_away_also_through_a_symbolic_link() {
    let scratch = Scratch::new();
    let watch = |name| unrouted(WATCH).args(["--history", &scratch.path(name)]);
    let _first = Service::start(watch("history"));
    std::os::unix::fs::symlink(scratch.path("history"), scratch.path("link")).unwrap();

    let (mut second, _home) = watch("link").spawn();
    let said = BufReader::new(second.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    second.kill().and_then(|()| second.wait()).unwrap();
    assert!(said.contains("another `watch` or `serve` writes the history"), "{said}");
    let _third = Service::start(watch("another"));
}
