//! The router and `explain --batch`, beside the broker's own matcher.

use std::fmt::Write;
use std::hint::black_box;
use std::time::Instant;

use anyhow::{Result, ensure};
use unrouted_core::import::{Chosen, Importer};
use unrouted_core::{Message, Router, Table};
use unrouted_lab::{Node, binding_key};

use crate::measure::{median_of_five, once};
use crate::{BINDINGS, UNROUTED, VHOST};

const KEYS: usize = 1_000_000;

/// Keys spread over every exchange and pattern. All are routed, each to two or three bindings.
fn keys() -> Vec<(String, String)> {
    let mut rng = fastrand::Rng::with_seed(1);
    let key = |rng: &mut fastrand::Rng| {
        binding_key(rng.usize(..BINDINGS / 10)).replace(['*', '#'], "other")
    };
    (0..KEYS)
        .map(|_| (format!("x{}", rng.u8(..10)), key(&mut rng)))
        .collect()
}

pub(crate) async fn routing(node: &Node) -> Result<()> {
    let (folder, keys) = (tempfile::tempdir()?, keys());
    let [snapshot, batch, sample] = ["snapshot.json", "batch.jsonl", "sample"]
        .map(|name| folder.path().join(name).display().to_string());
    once(&[
        UNROUTED,
        "snapshot",
        "--ctl",
        &format!("{:?}", node.ctl_path()),
        "--vhost",
        VHOST,
        "--output",
        &snapshot,
    ])?;

    // Compiled code does the looping, so that the evaluator's own slowness is not counted against the broker.
    let of_one_exchange: Vec<&str> = keys
        .iter()
        .take(50_000)
        .map(|(_, key)| key.as_str())
        .collect();
    std::fs::write(&sample, of_one_exchange.join("\n"))?;
    let script = format!(
        "{{ok, Text}} = file:read_file({sample:?}), Keys = binary:split(Text, <<10>>, [global]), \
         Xs = [{{resource, <<\"{VHOST}\">>, exchange, <<\"x0\">>}} || _ <- Keys], Options = [#{{}} || _ <- Keys], \
         element(1, timer:tc(lists, zipwith3, [fun rabbit_db_topic_exchange:match/3, Xs, Keys, Options]))."
    );
    let broker = of_one_exchange.len() as f64
        / node.ctl(&["eval", &script]).await?.trim().parse::<f64>()?
        * 1e6;
    println!("the broker's topic matcher    {broker:>9.0} keys a second");

    let mut importer = Importer::default();
    importer.add("snapshot", std::fs::read(&snapshot)?, Chosen::ByName)?;
    let loaded = importer.finish(None)?;
    let (router, headers, started) = (
        Router::new(&loaded, &VHOST.into())?,
        Table::default(),
        Instant::now(),
    );
    let route = |(exchange, key): &(String, String)| {
        router.route(&Message {
            exchange: exchange.as_bytes(),
            routing_key: key.as_bytes(),
            headers: &headers,
        })
    };
    ensure!(
        keys.iter()
            .all(|key| !black_box(route(key)).queues().is_empty()),
        "a key was not routed"
    );
    let rate = KEYS as f64 / started.elapsed().as_secs_f64();
    println!(
        "our router, one core          {rate:>9.0} keys a second  {:.0} times the broker's",
        rate / broker
    );

    let mut lines = String::new();
    keys.iter().try_for_each(|(exchange, key)| {
        writeln!(
            lines,
            r#"{{"exchange":"{exchange}","routing_key":"{key}"}}"#
        )
    })?;
    let explain = || {
        median_of_five(&[
            UNROUTED, "explain", "--from", &snapshot, "--batch", &batch, "--format", "json",
        ])
    };
    std::fs::write(
        &batch,
        lines
            .split_inclusive('\n')
            .take(KEYS / 10)
            .collect::<String>(),
    )?;
    println!("explain --batch, a tenth      {}", explain()?);
    std::fs::write(&batch, lines)?;
    let whole = explain()?;
    println!(
        "explain --batch, whole run    {whole}  {:.0} times the broker's",
        KEYS as f64 / whole.seconds / broker
    );
    Ok(())
}
