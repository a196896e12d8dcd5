//! `check --expect`, `diff`, and the other answers that are proved for all keys.
//!
//! A contract states which routing keys must, or must not, reach which queues.
//!
//! Topologies are in the short form of `crate::topology`: each entry declares an exchange ("x"), a
//! queue ("q"), a binding to a queue ("b") or to an exchange ("e"), or a policy ("p").

mod ci;
mod contracts;
mod diffs;
mod key_sets;
mod objects;

use serde_json::{Value, json};

use crate::support::Ran;
use crate::topology::on_topology;

/// "orders" sends `order.*` to "billing", and `eu.#` to the exchange "eu", which passes `eu.*.#` on
/// to "audit". Everything else goes through the alternate exchange "strays" to "lost".
fn shop() -> Value {
    json!([
        ["x", "orders", "topic", {"alternate-exchange": "strays"}],
        ["x", "strays", "fanout"],
        ["x", "eu", "topic"],
        ["b", "orders", "billing", "order.*"],
        ["e", "orders", "eu", "eu.#"],
        ["b", "eu", "audit", "eu.*.#"],
        ["b", "strays", "lost", ""]
    ])
}

/// A file with one contract for the exchange "orders". The contract starts on line 3.
fn contract(fields: &str) -> String {
    format!("# ours\n\n[[route]]\nexchange = 'orders'\n{fields}\n")
}

/// Runs `check --expect` on a topology with one file of expectations, and asks for JSON.
fn check_against(topology: &Value, file_name: &str, content: &str, options: &str) -> Ran {
    on_topology(topology, &format!("check {options} --expect"))
        .file(file_name, content)
        .json()
}
