//! Writes the answer of `explain --keys` as text: where all the keys of a pattern go.
//!
//! That answer is a `Survey`. A `Share` says which of the keys one queue gets.

use std::io::{self, Write};

use unrouted_core::Name;
use unrouted_core::explain::{JourneyOutcome, KeyJourney, Share, Survey};

use super::explain::{NO_TABLE_WAS_READ, node_names};
use super::verdict::{Verdict, cluster_sentence, not_examined};
use super::{DOUBTFUL, NOTABLE, paint};

pub(crate) fn write(out: &mut dyn Write, survey: &Survey) -> io::Result<()> {
    let cluster = cluster_sentence(survey.cluster.as_ref());
    writeln!(out, "{}{cluster}", verdict(survey))?;
    for share in &survey.queues {
        writeln!(out, "  queue {} {}", share.queue, describe_share(share))?;
    }
    for journey in &survey.journeys {
        writeln!(out, "  key {}: {}", journey.key, journey.summary)?;
    }
    if !survey.journeys.is_empty() {
        let text = "only these example keys were followed beyond their first queues. To follow \
                    another, give it with --routing-key.";
        writeln!(out, "{} {text}", paint(NOTABLE, "note:"))?;
    }
    for why in &survey.undecided {
        writeln!(out, "{} {why}", paint(DOUBTFUL, "not decided:"))?;
    }
    if !survey.differing_nodes.is_empty() {
        writeln!(
            out,
            "{} in this vhost, the routing tables of {} differ from the declared bindings. This \
             answer follows the tables. Run `unrouted check` to see the difference.",
            paint(DOUBTFUL, "warning:"),
            node_names(&survey.differing_nodes)
        )?;
    }
    writeln!(out, "{}", not_examined(Vec::new(), &survey.not_examined))?;
    if survey.nodes.is_empty() {
        writeln!(out, "{NO_TABLE_WAS_READ}")?;
    }
    Ok(())
}

/// An example key that is routed, and is then dropped or gets stuck.
pub(crate) fn failed_journey(survey: &Survey) -> Option<&KeyJourney> {
    let mut journeys = survey.journeys.iter();
    journeys.find(|journey| {
        matches!(
            journey.outcome,
            JourneyOutcome::Dropped | JourneyOutcome::Blocked
        )
    })
}

fn verdict(survey: &Survey) -> Verdict {
    let exchange = &survey.exchange;
    let pattern = &survey.keys;
    if !survey.dropped.is_empty() {
        let examples: Vec<String> = survey.dropped.iter().map(Name::to_string).collect();
        let text = format!(
            "exchange {exchange} drops some of the keys that match {pattern}, such as {}. To see \
             why, explain a dropped key with --routing-key.",
            examples.join(", ")
        );
        Verdict::bad("Drops", text)
    } else if let Some(KeyJourney { key, summary, .. }) = failed_journey(survey) {
        let text = format!(
            "exchange {exchange} routes key {key}, but {summary}. To see why, explain that key \
             with --routing-key."
        );
        Verdict::bad("Drops", text)
    } else if survey.undecided.is_empty() {
        let text =
            format!("exchange {exchange} routes every key that matches {pattern} to a queue.");
        Verdict::good("Routed", text)
    } else {
        let text = format!(
            "no key was found that exchange {exchange} drops, but there may be one. The lines \
             marked \"not decided\" say why."
        );
        Verdict::doubtful("Unknown", text)
    }
}

/// The end of a sentence whose subject is the queue.
fn describe_share(share: &Share) -> String {
    // `gets` is an example of a key that the queue gets. `misses` is an example of a key that it
    // misses on at least one node. If no missed key was found, `all` says whether that is proved.
    let gets = &share.gets;
    match &share.misses {
        Some(missed) if missed == gets => format!(
            "gets {gets} only if it is published through \
            certain nodes, because the nodes route it differently"
        ),
        Some(missed) => format!("gets some of the keys: for example {gets}, but not {missed}"),
        None if share.all => "gets all of the keys".into(),
        None => format!("gets {gets}. It could not be decided whether it gets all of the keys"),
    }
}
