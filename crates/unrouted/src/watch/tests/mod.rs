//! Runs the real watcher against a fake broker, with tokio's time paused.

mod fake_broker;
mod findings;
mod history;
mod outputs;
mod pacing;
mod simulation;
mod stopping;
