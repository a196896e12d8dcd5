//! A diff, and the effects in a plan.

use std::io::{self, Write};

use unrouted_core::Name;
use unrouted_core::diff::{Diff, Difference, Direction, Effects};
use unrouted_core::phrase::count;

use super::verdict::{Mood, Verdict, not_examined, of_cluster};
use super::{BAD, BOLD, DOUBTFUL, GOOD, NOTABLE, paint};

pub(crate) fn write(out: &mut dyn Write, diff: &Diff) -> io::Result<()> {
    writeln!(out, "{}{}", verdict(diff), clusters(diff))?;
    for effects in diff
        .effects
        .chunk_by(|left, right| left.vhost == right.vhost)
    {
        writeln!(
            out,
            "\n{}",
            paint(BOLD, format_args!("Effects in vhost {}", effects[0].vhost))
        )?;
        for effect in effects {
            let mark = if effect.effect == Direction::Lost {
                paint(BAD, "-")
            } else {
                paint(GOOD, "+")
            };
            writeln!(out, "  {mark} {effect}")?;
        }
    }
    for changes in diff
        .changes
        .chunk_by(|left, right| left.vhost == right.vhost)
    {
        writeln!(
            out,
            "\n{}",
            paint(BOLD, format_args!("Changes in vhost {}", changes[0].vhost))
        )?;
        for change in changes {
            let mark = match change.change {
                Difference::Added => paint(GOOD, "+"),
                Difference::Removed => paint(BAD, "-"),
                _ => paint(DOUBTFUL, "~"),
            };
            writeln!(out, "  {mark} {}", change.subject())?;
            change.fields.iter().try_for_each(|field| {
                writeln!(
                    out,
                    "      {}: {} -> {}",
                    field.field, field.before, field.after
                )
            })?;
        }
    }
    for gap in &diff.gaps {
        writeln!(out, "{} {}", paint(DOUBTFUL, "not examined:"), gap.message)?;
    }
    writeln!(out, "{}", not_examined(Vec::new(), &diff.not_examined))
}

fn verdict(diff: &Diff) -> Verdict {
    let changes = count(diff.changes.len(), "change");
    if !diff.effects.is_empty() {
        Mood::Bad.says(
            "Different",
            format!(
                "{changes}, and {} on routing.",
                count(diff.effects.len(), "effect")
            ),
        )
    } else if !diff.complete {
        Mood::Doubtful.says(
            "Incomplete",
            format!("{changes}. No effect was found, but not everything was decided."),
        )
    } else if !diff.changes.is_empty() {
        Mood::Good.says(
            "No effect",
            format!("{changes}, and every key is routed as before."),
        )
    } else {
        Mood::Good.says("Same", "no exchange, queue, binding or policy differs.")
    }
}

fn clusters(diff: &Diff) -> String {
    match &diff.clusters {
        [before, after] if before == after => of_cluster(before.as_ref()),
        [before, after] => {
            let named = |side: &Option<Name>| {
                side.as_ref()
                    .map_or("not named".to_owned(), Name::to_string)
            };
            format!(
                " Cluster before: {}. Cluster after: {}.",
                named(before),
                named(after)
            )
        }
    }
}

pub(crate) fn write_effects(out: &mut dyn Write, effects: &Effects) -> io::Result<()> {
    const SHOWN: usize = 10;
    let lines = effects.lines();
    lines
        .iter()
        .take(SHOWN)
        .try_for_each(|line| writeln!(out, "  {} {line}", paint(NOTABLE, "effect:")))?;
    match lines.len().saturating_sub(SHOWN) {
        0 => Ok(()),
        more => writeln!(out, "  ... and {more} more; --format json has them all"),
    }
}
