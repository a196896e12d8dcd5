//! Publishes into random topologies over two brokers, and compares where the messages end with
//! what `explain` says. Set `UNROUTED_TEST_SEED` to try other topologies.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::generator::{Generator, Publish, VHOSTS};
use super::observer::{Ends, Observer, end};
use super::{CLUSTER_NAMES, TwoClusters};
use crate::support::{Run, items, text, texts, unrouted};

const TOPOLOGIES: usize = 24;

#[tokio::test(flavor = "multi_thread")]
async fn messages_end_where_explain_says_on_3_13_7_and_on_4_2_5() {
    let seed = std::env::var("UNROUTED_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let clusters = TwoClusters::start().await;
    let mut generated = Generator::new(seed, [0, 1].map(|cluster| clusters.uri(cluster, "")));
    for index in 0..TOPOLOGIES {
        generated.add_topology((index % 3 == 0).then_some(index % 2));
    }
    let mut observer = Observer::declare(&clusters, &generated).await;

    let answers = explain_all(&clusters, &generated.publishes);
    let mut predicted = Vec::new();
    for (index, (publish, answer)) in generated.publishes.iter().zip(&answers).enumerate() {
        let is_routed = observer.publish(index, publish).await;
        assert_eq!(
            answer["outcome"],
            if is_routed { "routed" } else { "unroutable" },
            "{answer:#}"
        );
        predicted.push(predicted_ends(publish, answer));
    }
    let observed = observer.ends(&generated, &predicted).await;
    for ((observed, predicted), answer) in observed.iter().zip(&predicted).zip(&answers) {
        assert_eq!(observed, predicted, "seed {seed}: {:#}", answer["journey"]);
    }
    let from_files = compare_with_definitions(&generated, &observed, &answers);

    let counts = count_kinds(&answers);
    let copies: usize = observed.iter().flat_map(Ends::values).sum();
    println!(
        "{TOPOLOGIES} topologies, {} messages, {copies} copies, {from_files} messages also from \
         definitions: {counts:#?}",
        answers.len()
    );
    assert_eq!(counts.get("ending unknown"), None);
    assert_eq!(counts.get("ending leaves"), None);
    // Another seed need not produce the rarest kinds.
    for kind in KINDS.iter().filter(|_| seed == 1) {
        assert!(
            counts.get(*kind).is_some_and(|count| *count >= 2),
            "too few of {kind}"
        );
    }
    drop(observer);
    clusters.finish().await;
}

const KINDS: [&str; 18] = [
    "dead-letter by argument x-message-ttl",
    "dead-letter by message-ttl",
    "dead-letter by argument x-max-length",
    "dead-letter by its own expiration",
    "shovel within a cluster",
    "shovel between clusters",
    "shovel declared elsewhere",
    "shovel from an exchange",
    "federation within a cluster",
    "federation between clusters",
    "federation of a queue",
    "ending rests",
    "ending unroutable",
    "ending missing-exchange",
    "ending cycle",
    "ending held",
    "ending not-kept",
    "ending not-federated",
];

/// How often each kind of step and of ending occurs.
fn count_kinds(answers: &[Value]) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for answer in answers {
        let steps = items(&answer["journey"]["steps"]);
        for step in steps {
            let mut kinds = Vec::from_iter(
                step["ending"]
                    .as_str()
                    .map(|ending| format!("ending {ending}")),
            );
            if step["event"] == "moves" {
                kinds.extend(kinds_of_move(
                    step,
                    &steps[step["parent"].as_u64().unwrap() as usize],
                ));
            }
            for kind in kinds {
                *counts.entry(kind).or_default() += 1;
            }
        }
    }
    counts
}

fn kinds_of_move(step: &Value, source: &Value) -> Vec<String> {
    let via = text(&step["via"]);
    let by = text(&step["by"]);
    if via == "dead-letter" {
        return vec![format!("{via} by {}", by.split(" = ").next().unwrap())];
    }
    let is_within = step["connection"] == source["connection"];
    let reach = if is_within {
        "within a cluster"
    } else {
        "between clusters"
    };
    let mut kinds = vec![format!("{via} {reach}")];
    if via == "shovel" && source["connection"].is_null() && by.contains("of connection") {
        kinds.push("shovel declared elsewhere".into());
    }
    if text(&source["queue"]).starts_with("amq.gen-") {
        kinds.push("shovel from an exchange".into());
    }
    if via == "federation" && step["exchange"] == "" {
        kinds.push("federation of a queue".into());
    }
    kinds
}

fn explain_batch(run: Run, publishes: &[&Publish]) -> Vec<Value> {
    let line = |publish: &&Publish| {
        // A line gets its whole journey if it names a queue.
        let line = json!({
            "vhost": publish.site.vhost,
            "exchange": publish.exchange,
            "routing_key": publish.key,
            "headers": publish.headers,
            "expiration": publish.expiration,
            "queue": "no such queue",
        });
        format!("{line}\n")
    };
    let lines: String = publishes.iter().map(line).collect();
    run.args(["--batch", "-"])
        .stdin(lines)
        .json()
        .exits(0)
        .lines()
}

/// One answer for each publish, from the cluster that it is published to.
fn explain_all(clusters: &TwoClusters, publishes: &[Publish]) -> Vec<Value> {
    let config = clusters.connection(0) + &clusters.connection(1);
    let mut answers = [0, 1].map(|cluster| {
        let own: Vec<&Publish> = publishes
            .iter()
            .filter(|publish| publish.site.cluster == cluster)
            .collect();
        let run = unrouted(&format!(
            "explain --connection {} --config",
            CLUSTER_NAMES[cluster]
        ));
        explain_batch(run.file("config.toml", &config), &own).into_iter()
    });
    let next_answer = |publish: &Publish| answers[publish.site.cluster].next().unwrap();
    publishes.iter().map(next_answer).collect()
}

/// Definitions lack the queues, exchanges and bindings that links make for themselves. Gives the
/// number of messages that were compared.
fn compare_with_definitions(generated: &Generator, observed: &[Ends], live: &[Value]) -> usize {
    let mut compared = 0;
    for (cluster, version) in ["3.13.7", "4.2.5"].into_iter().enumerate() {
        let mut definitions = generated.definitions[cluster].clone();
        definitions["rabbit_version"] = json!(version);
        definitions["vhosts"] = VHOSTS.map(|name| json!({"name": name})).to_vec().into();
        let all = generated.publishes.iter().enumerate();
        let (indexes, publishes): (Vec<usize>, Vec<&Publish>) = all
            .filter(|(_, publish)| publish.is_local && publish.site.cluster == cluster)
            .unzip();
        let run = unrouted("explain --from").file("definitions.json", definitions.to_string());
        for (index, answer) in indexes.into_iter().zip(explain_batch(run, &publishes)) {
            let predicted = predicted_ends(&generated.publishes[index], &answer);
            assert_eq!(observed[index], predicted, "{:#}", answer["journey"]);
            assert_eq!(answer["outcome"], live[index]["outcome"], "{answer:#}");
            compared += 1;
        }
    }
    compared
}

/// The queues come from `queues` and `onward`, and the numbers of copies from the steps.
fn predicted_ends(publish: &Publish, answer: &Value) -> Ends {
    let steps = items(&answer["journey"]["steps"]);
    let name_of = |entry: &Value| {
        let cluster = entry["connection"]
            .as_str()
            .unwrap_or(CLUSTER_NAMES[publish.site.cluster]);
        format!(
            "{cluster} {} {}",
            text(&entry["vhost"]),
            text(&entry["queue"])
        )
    };
    let resting: Vec<String> = steps
        .iter()
        .filter(|step| step["ending"] == "rests")
        .map(name_of)
        .collect();
    let copies_in = |name: &String| resting.iter().filter(|other| *other == name).count();
    let mut ends = Ends::new();
    for queue in texts(&answer["queues"]) {
        let name = end(publish.site, queue);
        let copies = if steps.is_empty() {
            1
        } else {
            copies_in(&name)
        };
        if copies > 0 {
            ends.insert(name, copies);
        }
    }
    for next in items(&answer["onward"]) {
        assert_eq!(next["is_certain"], true, "{answer:#}");
        if next["ends_here"] == true {
            ends.insert(name_of(next), copies_in(&name_of(next)));
        }
    }
    ends
}
