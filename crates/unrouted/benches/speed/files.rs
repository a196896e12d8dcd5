//! Work on files: contracts, and ten times the bindings.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use unrouted_lab::{Node, binding_key};

use crate::measure::{ending_with, median_of_five};
use crate::support::{Scratch, unrouted};
use crate::{BINDINGS, UNROUTED, VHOST, dist, through};

pub(crate) fn contracts(node: &Node) -> Result<()> {
    let (scratch, dist) = (Scratch::new(), dist(node));
    // The lab gives an exchange's nth key to queue 10n + exchange, of 1,000. Every hundredth key ends in `#`.
    let contract = |number: usize| {
        let (exchange, place) = (number % 10, number / 10 * 100);
        let (queue, other) = ((place * 10 + exchange) % 1000, (exchange + 1) % 10);
        format!(
            "[[route]]\nvhost = '{VHOST}'\nexchange = 'x{exchange}'\nkeys = '{}'\nreaches = ['q{queue}']\nnever = ['q{other}']\n",
            binding_key(place)
        )
    };
    let file = scratch.write("routes.toml", (0..1000).map(contract).collect::<String>());
    println!(
        "check --dist, 1,000 contracts {}",
        median_of_five(&through(&dist, &["check", "--expect", &file]))?
    );

    let stars = |count| vec!["*"; count].join(".");
    let keys = (0..30)
        .map(stars)
        .chain([stars(30) + ".#", format!("#.a.{}", stars(28))]);
    let bindings: Value = keys.map(|key| binding("amq.topic", "q", &key)).collect();
    let topology = scratch.write(
        "topology.json",
        json!({"queues": [{"vhost": "/", "name": "q"}], "bindings": bindings}).to_string(),
    );
    let file = scratch.write(
        "all.toml",
        "[[route]]\nexchange = 'amq.topic'\nkeys = '#'\nreaches = ['q']",
    );
    println!(
        "explosive, not decided        {}",
        ending_with(
            3,
            &[UNROUTED, "check", "--from", &topology, "--expect", &file]
        )?
    );
    Ok(())
}

fn binding(source: &str, queue: &str, key: &str) -> Value {
    json!({"vhost": "/", "source": source, "destination": queue, "destination_type": "queue", "routing_key": key, "arguments": {}})
}

/// The lab's topology as an export, at any size.
fn definitions(size: usize) -> String {
    let exchanges: Value = (0..10)
        .map(|n| json!({"vhost": "/", "name": format!("x{n}"), "type": "topic", "durable": true}))
        .collect();
    let queues: Value = (0..size / 100)
        .map(|n| json!({"vhost": "/", "name": format!("q{n}"), "durable": true}))
        .collect();
    let bindings = (0..size).map(|n| {
        binding(
            &format!("x{}", n % 10),
            &format!("q{}", n % (size / 100)),
            &binding_key(n / 10),
        )
        .to_string()
    });
    format!(
        r#"{{"exchanges": {exchanges}, "queues": {queues}, "bindings": [{}]}}"#,
        Vec::from_iter(bindings).join(",")
    )
}

/// The node's snapshot with its vhost ten times over, routing tables and all.
fn ten_copies(snapshot: &str) -> Result<String> {
    let mut whole: Value = serde_json::from_str(snapshot)?;
    let mut parts = Vec::new();
    for pointer in ["/vhosts", "/nodes/0/vhosts"] {
        let vhosts = whole
            .pointer_mut(pointer)
            .context("the snapshot's format has changed")?;
        let content = std::mem::replace(vhosts, pointer.into())[0][1].to_string();
        parts.push((
            format!("{pointer:?}"),
            Vec::from_iter((0..10).map(|copy| format!("[\"v{copy}\",{content}]"))).join(","),
        ));
    }
    Ok(parts
        .iter()
        .fold(whole.to_string(), |text, (mark, copies)| {
            text.replacen(mark, &format!("[{copies}]"), 1)
        }))
}

pub(crate) fn tenfold(node: &Node) -> Result<()> {
    let scratch = Scratch::new();
    let snapshot = unrouted("snapshot --output - --vhost")
        .args([VHOST])
        .args(dist(node))
        .run()
        .exits(0)
        .stdout;
    for (kind, contents) in [
        ("an export", [BINDINGS, 10 * BINDINGS].map(definitions)),
        ("a snapshot", [snapshot.clone(), ten_copies(&snapshot)?]),
    ] {
        let size = contents[1].len() / 1_000_000;
        let [small, large] = contents.map(|content| {
            median_of_five(&[
                UNROUTED,
                "check",
                "--from",
                &scratch.write("input.json", content),
            ])
        });
        let (small, large) = (small?, large?);
        println!("check --from {kind}: {small}, and tenfold ({size} MB) {large}");
        println!(
            "  {:.1} times the time, {:.1} times the memory",
            large.seconds / small.seconds,
            large.megabytes / small.megabytes
        );
    }
    Ok(())
}
