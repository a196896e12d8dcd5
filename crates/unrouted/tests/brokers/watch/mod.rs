//! `watch`, `check` and `sample` report what publishers really lose.

mod causes;
mod counting;
mod health;
mod samples;
mod tracing;
