//! `watch`, `check` and `sample` report what publishers really lose.

mod causes;
mod counting;
mod health;
mod queue_losses;
mod removals;
mod samples;
mod tracing;
