//! Compares how many routing keys a second our router and `explain --batch` handle with the
//! broker's own topic matcher.

use std::hint::black_box;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::json;
use unrouted_core::import::{Chosen, Importer};
use unrouted_core::{Message, Router, Table};
use unrouted_lab::{Node, binding_key};

use crate::measure::{TimeAndMemory, median_of_five, run_once};
use crate::setup::{LARGE_NODE_BINDINGS, UNROUTED, VHOST, ctl_command};
use crate::support::Scratch;

const KEYS: usize = 1_000_000;
/// The broker is much slower, so it gets fewer keys.
const KEYS_FOR_THE_BROKER: usize = 50_000;

struct AddressedKey {
    exchange: String,
    key: String,
}

pub(crate) async fn routing(node: &Node) -> Result<()> {
    let scratch = Scratch::new();
    let keys = random_keys();
    let snapshot = scratch.path("snapshot.json");
    let ctl = ctl_command(node);
    run_once(&[
        UNROUTED, "snapshot", "--ctl", &ctl, "--vhost", VHOST, "--output", &snapshot,
    ])?;

    let brokers_rate = brokers_rate(node, &keys[..KEYS_FOR_THE_BROKER]).await?;
    println!("the broker's topic matcher    {brokers_rate:>9.0} keys a second");

    let rate = routers_rate(&snapshot, &keys)?;
    let ratio = rate / brokers_rate;
    println!("our router, one core          {rate:>9.0} keys a second  {ratio:.0} times as many");

    let a_tenth = explain_batch(&snapshot, &keys[..KEYS / 10])?;
    println!("explain --batch, a tenth      {a_tenth}");
    let all = explain_batch(&snapshot, &keys)?;
    let ratio = KEYS as f64 / all.seconds / brokers_rate;
    println!("explain --batch, all          {all}  {ratio:.0} times as many");
    Ok(())
}

/// Keys spread over every exchange and pattern. Each is routed, by two or three bindings.
fn random_keys() -> Vec<AddressedKey> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut keys = Vec::new();
    for _ in 0..KEYS {
        let exchange = format!("x{}", random.u8(..10));
        let pattern = binding_key(random.usize(..LARGE_NODE_BINDINGS / 10));
        let key = pattern.replace(['*', '#'], "other");
        keys.push(AddressedKey { exchange, key });
    }
    keys
}

/// How many keys a second the broker matches. All keys go to one exchange.
async fn brokers_rate(node: &Node, keys: &[AddressedKey]) -> Result<f64> {
    let scratch = Scratch::new();
    let lines: Vec<&str> = keys.iter().map(|each| each.key.as_str()).collect();
    let file = scratch.write("keys", lines.join("\n"));
    // Compiled code runs the loop, so the evaluator's slowness does not count against the broker.
    let script = format!(
        "{{ok, Text}} = file:read_file({file:?}), \
         Keys = binary:split(Text, <<10>>, [global]), \
         Exchanges = [{{resource, <<\"{VHOST}\">>, exchange, <<\"x0\">>}} || _ <- Keys], \
         Options = [#{{}} || _ <- Keys], \
         Match = fun rabbit_db_topic_exchange:match/3, \
         element(1, timer:tc(lists, zipwith3, [Match, Exchanges, Keys, Options]))."
    );
    let microseconds: f64 = node.ctl(&["eval", &script]).await?.trim().parse()?;
    Ok(keys.len() as f64 / microseconds * 1e6)
}

/// How many keys a second our router routes. The time includes the index, which the router builds
/// on first use.
fn routers_rate(snapshot_file: &str, keys: &[AddressedKey]) -> Result<f64> {
    let mut importer = Importer::default();
    importer.add("snapshot", std::fs::read(snapshot_file)?, Chosen::ByName)?;
    let snapshot = importer.finish(None)?;
    let router = Router::new(&snapshot, &VHOST.into())?;
    let headers = Table::default();

    let started = Instant::now();
    for AddressedKey { exchange, key } in keys {
        let route = router.route(&Message {
            exchange: exchange.as_bytes(),
            routing_key: key.as_bytes(),
            headers: &headers,
        });
        ensure!(
            !black_box(route).queues().is_empty(),
            "{key} was not routed"
        );
    }
    Ok(keys.len() as f64 / started.elapsed().as_secs_f64())
}

fn explain_batch(snapshot_file: &str, keys: &[AddressedKey]) -> Result<TimeAndMemory> {
    let mut lines = String::new();
    for AddressedKey { exchange, key } in keys {
        lines += &json!({"exchange": exchange, "routing_key": key}).to_string();
        lines.push('\n');
    }
    let scratch = Scratch::new();
    let batch = scratch.write("batch.jsonl", lines);
    let mut command = vec![UNROUTED, "explain", "--format", "json"];
    command.extend(["--from", snapshot_file, "--batch", &batch]);
    median_of_five(&command)
}
