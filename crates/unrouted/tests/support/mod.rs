//! What the tests and benchmarks of the binary share: running it, and reading what it prints.

#![allow(dead_code, reason = "each test crate uses its own part")]

mod background;
mod files;
mod json;
mod ports;
mod ran;
mod run;
mod service;
mod stand_in;
mod transcript;
mod waiting;

#[allow(unused_imports, reason = "each test crate uses its own part")]
pub(crate) use {
    background::Background,
    files::{Scratch, data, read},
    json::{agrees_with_broker, items, set, text, texts},
    ports::free_port,
    ran::Ran,
    run::{Run, interruptible, unrouted, unrouted_under},
    service::{Service, http},
    stand_in::answer_once,
    transcript::Transcript,
    waiting::{eventually, until},
};
