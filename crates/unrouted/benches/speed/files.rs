//! Times `check` with contracts, and on files with ten times as many bindings.
//!
//! A *contract* says which routing keys must reach which queues. `check` decides it with an
//! automaton, and a topology is *explosive* if that automaton would be too large to build.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use unrouted_lab::{Node, binding_key};

use crate::measure::{TimeAndMemory, median_of_five, run_expecting};
use crate::setup::{LARGE_NODE_BINDINGS, UNROUTED, VHOST, check_over_dist, dist_options};
use crate::support::{Scratch, unrouted};

pub(crate) fn contracts(node: &Node) -> Result<()> {
    let scratch = Scratch::new();
    let contracts: String = (0..1000).map(satisfied_contract).collect();
    let mut check = check_over_dist(node);
    check.extend(["--expect".into(), scratch.write("routes.toml", contracts)]);
    println!("check --dist, 1,000 contracts {}", median_of_five(&check)?);

    let topology = scratch.write("topology.json", explosive_topology());
    let every_key = "[[route]]\nexchange = 'amq.topic'\nkeys = '#'\nreaches = ['q']";
    let contract = scratch.write("all.toml", every_key);
    let check = [
        UNROUTED, "check", "--from", &topology, "--expect", &contract,
    ];
    // Exit code 3 means that the contract could not be decided.
    let not_decided = run_expecting(3, &check)?;
    println!("explosive, not decided        {not_decided}");
    Ok(())
}

/// A contract that holds on the lab's large node. The lab binds an exchange's key number `n` to
/// queue `10n + exchange` of 1,000, and every hundredth key ends in `#`.
fn satisfied_contract(number: usize) -> String {
    let exchange = number % 10;
    let key_number = number / 10 * 100;
    let key = binding_key(key_number);
    let bound_queue = (key_number * 10 + exchange) % 1000;
    let other_queue = (exchange + 1) % 10;
    format!(
        "[[route]]\nvhost = '{VHOST}'\nexchange = 'x{exchange}'\nkeys = '{key}'\n\
         reaches = ['q{bound_queue}']\nnever = ['q{other_queue}']\n"
    )
}

/// Patterns that together match every key, but need an automaton with 2^28 states to prove it.
fn explosive_topology() -> String {
    let stars = |count| vec!["*"; count].join(".");
    // The first 31 patterns match keys of every length. The last makes the automaton remember which
    // of the latest words were `a`.
    let mut keys: Vec<String> = (0..30).map(stars).collect();
    keys.push(format!("{}.#", stars(30)));
    keys.push(format!("#.a.{}", stars(28)));
    let bindings: Value = keys
        .iter()
        .map(|key| binding("amq.topic", "q", key))
        .collect();
    json!({"queues": [{"vhost": "/", "name": "q"}], "bindings": bindings}).to_string()
}

fn binding(source: &str, queue: &str, key: &str) -> Value {
    json!({
        "vhost": "/",
        "source": source,
        "destination": queue,
        "destination_type": "queue",
        "routing_key": key,
        "arguments": {},
    })
}

/// Prints how time and memory grow with ten times the bindings, for an export and a snapshot.
pub(crate) fn tenfold(node: &Node) -> Result<()> {
    let small_export = definitions(LARGE_NODE_BINDINGS);
    let large_export = definitions(10 * LARGE_NODE_BINDINGS);
    compare_sizes("an export", &small_export, &large_export)?;

    let take_snapshot = unrouted("snapshot --output - --vhost")
        .args([VHOST])
        .args(dist_options(node));
    let snapshot = take_snapshot.run().exits(0).stdout;
    compare_sizes("a snapshot", &snapshot, &ten_copies(&snapshot)?)
}

fn compare_sizes(kind: &str, small_file: &str, large_file: &str) -> Result<()> {
    let small = check_file(small_file)?;
    let large = check_file(large_file)?;
    let megabytes = large_file.len() / 1_000_000;
    println!("check --from {kind}: {small}, and tenfold ({megabytes} MB) {large}");
    let time_ratio = large.seconds / small.seconds;
    let memory_ratio = large.megabytes / small.megabytes;
    println!("  {time_ratio:.1} times the time, {memory_ratio:.1} times the memory");
    Ok(())
}

fn check_file(content: &str) -> Result<TimeAndMemory> {
    let scratch = Scratch::new();
    let file = scratch.write("input.json", content);
    median_of_five(&[UNROUTED, "check", "--from", &file])
}

/// The lab's topology as a definitions export, with this many bindings.
fn definitions(size: usize) -> String {
    let queue_count = size / 100;
    let exchanges: Value = (0..10)
        .map(|n| json!({"vhost": "/", "name": format!("x{n}"), "type": "topic", "durable": true}))
        .collect();
    let queues: Value = (0..queue_count)
        .map(|n| json!({"vhost": "/", "name": format!("q{n}"), "durable": true}))
        .collect();
    // Kept as text, since a million JSON values would take gigabytes.
    let mut bindings = Vec::new();
    for number in 0..size {
        let exchange = format!("x{}", number % 10);
        let queue = format!("q{}", number % queue_count);
        bindings.push(binding(&exchange, &queue, &binding_key(number / 10)).to_string());
    }
    let bindings = bindings.join(",");
    format!(r#"{{"exchanges": {exchanges}, "queues": {queues}, "bindings": [{bindings}]}}"#)
}

/// The snapshot with its one vhost ten times over, in the topology and in the routing tables.
///
/// The copies are made as text, to save memory: each list of vhosts is first replaced by a
/// placeholder, which is its own JSON pointer.
fn ten_copies(snapshot: &str) -> Result<String> {
    let mut document: Value = serde_json::from_str(snapshot)?;
    let mut replacements = Vec::new();
    for pointer in ["/vhosts", "/nodes/0/vhosts"] {
        let slot = document.pointer_mut(pointer);
        let slot = slot.context("the snapshot's format has changed")?;
        let vhosts = std::mem::replace(slot, pointer.into());
        // The list holds pairs of a name and its content.
        let content = vhosts[0][1].to_string();
        let copies: Vec<String> = (0..10).map(|n| format!("[\"v{n}\",{content}]")).collect();
        replacements.push((format!("{pointer:?}"), format!("[{}]", copies.join(","))));
    }
    let mut text = document.to_string();
    for (placeholder, copies) in replacements {
        text = text.replacen(&placeholder, &copies, 1);
    }
    Ok(text)
}
