//! Loses messages in every way, beside healthy traffic, and compares what each source reports with
//! the truth. Nothing here shares code with the product. `UNROUTED_TEST_SEED` gives another mix.
//!
//! A node's counters are for the whole node and are never reset, so each test has its own broker.

mod clients;
mod habits;
mod judge;
mod mix;
mod mqtt;
mod options;
mod slow_disk;
mod sources;
mod topology;
mod traffic;

use std::time::{Duration, Instant};

use judge::Stage;
use sources::{Access, CHEAP, Source, Sources};
use tokio::sync::Semaphore;
use traffic::Traffic;

use crate::harness::{RabbitVersion, TestBroker, admin, on_versions};

/// Only a source that is wrong takes this long.
const GIVE_UP_AFTER: Duration = Duration::from_secs(180);

/// On a starved machine a read takes seconds, and so never finds a queue still. The two clusters
/// come first, and the mixes that wait for them keep other tests from starting meanwhile.
static TWO_AT_A_TIME: Semaphore = Semaphore::const_new(2);

on_versions!(each_queue_of_one_node_gets_its_true_count: on_3_13_7, on_4_2_5);
async fn each_queue_of_one_node_gets_its_true_count(version: RabbitVersion) {
    play_a_mix(version, 1).await;
}

on_versions!(each_queue_of_a_cluster_gets_its_true_count: on_3_13_7, on_4_2_5);
async fn each_queue_of_a_cluster_gets_its_true_count(version: RabbitVersion) {
    play_a_mix(version, 3).await;
}

async fn play_a_mix(version: RabbitVersion, size: usize) {
    let _turn = TWO_AT_A_TIME.acquire().await.unwrap();
    let seed: u64 = std::env::var("UNROUTED_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    // The four tests get four mixes from one seed.
    let own_seed = seed * 4 + size as u64 - u64::from(version.uses_khepri());
    let cases = mix::draw(own_seed, size);
    for case in &cases {
        println!("{case:?}");
    }
    let (healthy, lossy) = cases.iter().cloned().partition(mix::Case::is_healthy);

    let broker = TestBroker::private_cluster_with(version, size, mqtt::plugin_options()).await;
    admin::add_vhost(broker.node(), mix::VHOSTS[1]).await;
    for node in broker.nodes() {
        // Every two minutes, this process can delete the counts of closed channels before the
        // management agent has added them up. No source could then be exact.
        admin::eval(node, "sys:suspend(rabbit_core_metrics_gc).").await;
    }
    let sources = Sources::watching(broker.nodes()).await;
    let mut traffic = Traffic::new(version, broker.nodes());

    traffic.start(healthy).await;
    let mut faults = poll_a_hundred_times(&sources).await;

    // One queue goes on losing, so its count cannot be exact yet.
    traffic.start(lossy).await;
    let asked = [Source::Live(Access::Dist), Source::Metric(Access::Dist)];
    faults += ask_until_right(Stage::Losing, &asked, &sources, &mut traffic).await;

    traffic.stop_losing().await;
    faults += ask_until_right(Stage::Busy, CHEAP, &sources, &mut traffic).await;

    traffic.rest_lossy_queues();
    traffic.remove_doomed_queues().await;
    faults += ask_until_right(Stage::AtRest, CHEAP, &sources, &mut traffic).await;

    // Beside traffic, an exact answer can take several tries, and one by rabbitmqctl is slow.
    traffic.stop().await;
    let asked = [Source::Live(Access::Ctl)];
    faults += ask_until_right(Stage::AtRest, &asked, &sources, &mut traffic).await;

    assert_eq!(faults, 0, "so many answers were wrong, as printed above");
    if size == 1 {
        options::narrow_the_table(broker.node(), &cases);
    }
}

/// Returns how many sources gave a row. A watcher keeps a row from any of its polls.
async fn poll_a_hundred_times(sources: &Sources) -> usize {
    let (watched, asked) = tokio::join!(sources.watch_closely(100), sources.ask(CHEAP));
    let mut answers = vec![(Source::Metric(Access::Dist), watched)];
    answers.extend(CHEAP.iter().copied().zip(asked));
    let mut faults = 0;
    for (source, rows) in answers {
        if !rows.is_empty() {
            println!("WRONG when healthy: {source:?} gives {rows:?}");
            faults += 1;
        }
    }
    faults
}

/// The broker's statistics come late, so a source may miss something at first. It may never count
/// too much. Returns how many sources were wrong.
async fn ask_until_right(
    stage: Stage,
    asked: &[Source],
    sources: &Sources,
    traffic: &mut Traffic,
) -> usize {
    let started = Instant::now();
    let mut waiting = asked.to_vec();
    let mut wrong_sources = 0;
    loop {
        let is_last_chance = started.elapsed() > GIVE_UP_AFTER;
        let answers = sources.ask(&waiting).await;
        traffic.assert_flowing();
        let truth = traffic.truth();
        for (source, rows) in std::mem::take(&mut waiting).into_iter().zip(answers) {
            let mut faults = judge::overstatements(&rows, &truth);
            let missing = judge::omissions(&rows, &truth, source.sight(), stage);
            if faults.is_empty() && missing.is_empty() {
                continue;
            }
            if faults.is_empty() && !is_last_chance {
                println!("{source:?} still lacks {missing:?}");
                waiting.push(source);
                continue;
            }
            faults.extend(missing);
            println!("WRONG when {stage:?}: {source:?} gives {rows:?}");
            println!("  {}", faults.join("\n  "));
            wrong_sources += 1;
        }
        if waiting.is_empty() {
            println!("{stage:?} after {:.0?}: {truth:?}", started.elapsed());
            return wrong_sources;
        }
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
}
