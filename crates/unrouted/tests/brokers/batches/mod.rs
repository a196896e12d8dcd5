//! `publish --batch`: what a line sends, and how a batch stops.

mod lines;
mod stopping;
