//! The binary on files. The samples in `tests/data` were captured from real brokers.

mod addresses;
mod batches;
mod command_line;
mod console;
mod coverage;
mod dumps;
mod expect;
mod explain;
mod formats;
mod graph;
mod guards;
mod hints;
mod identities;
mod limits;
mod lints;
mod listings;
mod logging;
mod mutations;
mod outputs;
mod parsers;
mod pastes;
mod queues;
mod removals;
mod replies;
#[path = "../support/mod.rs"]
mod support;
mod topology;
mod trie_v4_v5;
mod watcher_files;
