//! Where all the keys of a pattern go.

use std::io::{self, Write};

use unrouted_core::explain::Survey;

use super::verdict::{Mood, Verdict, not_examined, of_cluster};
use super::{DOUBTFUL, paint};

pub(crate) fn write(out: &mut dyn Write, survey: &Survey) -> io::Result<()> {
    writeln!(
        out,
        "{}{}",
        verdict(survey),
        of_cluster(survey.cluster.as_ref())
    )?;
    for share in &survey.queues {
        match &share.misses {
            Some(missed) if *missed == share.gets => {
                writeln!(
                    out,
                    "  queue {} gets {missed} through some nodes only",
                    share.queue
                )
            }
            Some(missed) => writeln!(
                out,
                "  queue {} gets some: {}, and not {missed}",
                share.queue, share.gets
            ),
            None if share.all => writeln!(out, "  queue {} gets all of them", share.queue),
            None => writeln!(
                out,
                "  queue {} gets {}, and perhaps all",
                share.queue, share.gets
            ),
        }?;
    }
    for why in &survey.undecided {
        writeln!(out, "{} {why}", paint(DOUBTFUL, "not decided:"))?;
    }
    writeln!(out, "{}", not_examined(Vec::new(), &survey.not_examined))
}

fn verdict(survey: &Survey) -> Verdict {
    let (exchange, keys) = (&survey.exchange, &survey.keys);
    if !survey.dropped.is_empty() {
        let dropped: Vec<String> = survey.dropped.iter().map(ToString::to_string).collect();
        Mood::Bad.says(
            "Drops",
            format!(
                "of the keys {keys}, exchange {exchange} drops for example {}.",
                dropped.join(", ")
            ),
        )
    } else if survey.undecided.is_empty() {
        Mood::Good.says(
            "Routed",
            format!("exchange {exchange} takes every key that matches {keys} to some queue."),
        )
    } else {
        Mood::Doubtful.says(
            "Unknown",
            format!("no key was found that exchange {exchange} drops, but that is not proved."),
        )
    }
}
