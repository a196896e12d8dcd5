//! Where all the keys of a pattern go.

use std::io::{self, Write};

use unrouted_core::explain::Survey;

use super::{BAD, DOUBTFUL, GOOD, paint};

pub(crate) fn write(out: &mut dyn Write, survey: &Survey) -> io::Result<()> {
    let (exchange, keys) = (&survey.exchange, &survey.keys);
    let dropped: Vec<String> = survey.dropped.iter().map(ToString::to_string).collect();
    match (dropped.is_empty(), survey.undecided.is_empty()) {
        (false, _) => writeln!(
            out,
            "{} of the keys {keys}, exchange {exchange} drops for example {}.",
            paint(BAD, "DROPS:"),
            dropped.join(", ")
        ),
        (true, true) => writeln!(
            out,
            "{} exchange {exchange} takes every key that matches {keys} to some queue.",
            paint(GOOD, "ROUTED:")
        ),
        (true, false) => writeln!(
            out,
            "{} no key was found that exchange {exchange} drops, but that is not proved.",
            paint(DOUBTFUL, "UNKNOWN:")
        ),
    }?;
    for share in &survey.queues {
        match &share.misses {
            Some(missed) => writeln!(out, "  queue {} gets some: {}, and not {missed}", share.queue, share.gets),
            None if share.all => writeln!(out, "  queue {} gets all of them", share.queue),
            None => writeln!(out, "  queue {} gets {}, and perhaps all", share.queue, share.gets),
        }?;
    }
    survey.undecided.iter().try_for_each(|why| writeln!(out, "{} {why}", paint(DOUBTFUL, "not decided:")))
}
