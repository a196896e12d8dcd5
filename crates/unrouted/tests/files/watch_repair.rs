//! `watch --repair` does not start if it could never repair. None of this contacts a broker.

use crate::support::{Run, Scratch, Service, unrouted};

/// `false` stands in for a rabbitmqctl whose broker is down.
fn watch(flags: &str) -> Run {
    unrouted(&format!("watch --listen 127.0.0.1:0 {flags}"))
}

#[test]
fn a_missing_reason_or_a_read_only_environment_is_a_refusal() {
    watch("--repair --ctl false")
        .run()
        .exits(4)
        .says(&["--reason"]);
    let by_variable = watch("--ctl false").env("UNROUTED_REPAIR", "true");
    by_variable.run().exits(4).says(&["--reason"]);

    let scratch = Scratch::new();
    let config = "[environments.live]\nmode = 'read-only'\n\
                  [connections.eu]\nenvironment = 'live'\nctl = 'false'\n";
    let config = scratch.write("config.toml", config);
    let read_only = watch("--repair --reason r --ctl false --config").args([config]);
    read_only.run().exits(4).says(&["read-only"]);
}

#[test]
fn what_else_a_repair_needs_is_named() {
    let scratch = Scratch::new();
    let below_a_file = format!("{}/journal", scratch.write("file", ""));
    let no_journal = format!("--ctl false --journal {below_a_file}");
    let closed_port = format!("--api http://127.0.0.1:{}", crate::support::free_port());
    for (flags, phrase) in [
        (closed_port.as_str(), "--dist"),
        (no_journal.as_str(), "cannot use the journal"),
        ("--ctl false --declared-only", "--declared-only"),
        ("--ctl false --repair-budget 0", "--repair-budget"),
    ] {
        let ran = watch(&format!("--repair --reason r {flags}")).run();
        ran.exits(2).says(&[phrase]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_broker_that_is_down_does_not_keep_it_from_starting() {
    let watcher = Service::start(watch("--repair --reason r --ctl false"));
    let metrics = watcher.metrics().await;
    assert!(metrics.contains("unrouted_repairs_total{outcome=\"repaired\"} 0"));
}

#[test]
fn a_refusal_in_a_crash_loop_is_recorded_once() {
    let scratch = Scratch::new();
    let journal = scratch.path("journal");
    for _ in 0..3 {
        let watch = watch("--repair --ctl false --journal").args([&journal]);
        watch.run().exits(4);
    }
    let listing = unrouted("journal --journal")
        .args([&journal])
        .json()
        .value();
    assert_eq!(listing["entries"].as_array().unwrap().len(), 1);
}
