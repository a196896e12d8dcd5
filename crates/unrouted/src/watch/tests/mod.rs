//! Runs the real watcher against a fake broker, with tokio's time paused.

mod drop_causes;
mod extra_checks;
mod fake_broker;
mod fake_gate;
mod fake_queues;
mod findings;
mod history;
mod outputs;
mod pacing;
mod queue_losses;
mod repairs;
mod simulation;
mod stopping;
