//! A diff, and the effects in a plan.

use std::io::{self, Write};

use unrouted_core::diff::{Diff, Difference, Direction, Effects};
use unrouted_core::phrase::count;

use super::{BAD, BOLD, DOUBTFUL, GOOD, NOTABLE, paint};

pub(crate) fn write(out: &mut dyn Write, diff: &Diff) -> io::Result<()> {
    let (changes, effects) = (count(diff.changes.len(), "change"), count(diff.effects.len(), "effect"));
    match (diff.changes.is_empty(), diff.effects.is_empty(), diff.complete) {
        (_, false, _) => writeln!(out, "{} {changes}, and {effects} on routing.", paint(BAD, "DIFFERENT:")),
        (_, true, false) => writeln!(
            out,
            "{} {changes}. No effect was found, but not everything was decided.",
            paint(DOUBTFUL, "INCOMPLETE:")
        ),
        (false, true, true) => {
            writeln!(out, "{} {changes}, and every key is routed as before.", paint(GOOD, "NO EFFECT:"))
        }
        (true, true, true) => writeln!(out, "{} nothing differs.", paint(GOOD, "SAME:")),
    }?;
    for effects in diff.effects.chunk_by(|left, right| left.vhost == right.vhost) {
        writeln!(out, "\n{}", paint(BOLD, format_args!("Effects in vhost {}", effects[0].vhost)))?;
        for effect in effects {
            let mark = if effect.effect == Direction::Lost { paint(BAD, "-") } else { paint(GOOD, "+") };
            writeln!(out, "  {mark} {effect}")?;
        }
    }
    for changes in diff.changes.chunk_by(|left, right| left.vhost == right.vhost) {
        writeln!(out, "\n{}", paint(BOLD, format_args!("Changes in vhost {}", changes[0].vhost)))?;
        for change in changes {
            let mark = match change.change {
                Difference::Added => paint(GOOD, "+"),
                Difference::Removed => paint(BAD, "-"),
                _ => paint(DOUBTFUL, "~"),
            };
            writeln!(out, "  {mark} {}", change.subject())?;
            change
                .fields
                .iter()
                .try_for_each(|field| writeln!(out, "      {}: {} -> {}", field.field, field.before, field.after))?;
        }
    }
    diff.gaps.iter().try_for_each(|gap| writeln!(out, "{} {}", paint(DOUBTFUL, "not examined:"), gap.message))
}

pub(crate) fn write_effects(out: &mut dyn Write, effects: &Effects) -> io::Result<()> {
    const SHOWN: usize = 10;
    let lines = effects.lines();
    lines.iter().take(SHOWN).try_for_each(|line| writeln!(out, "  {} {line}", paint(NOTABLE, "effect:")))?;
    match lines.len().saturating_sub(SHOWN) {
        0 => Ok(()),
        more => writeln!(out, "  ... and {more} more; --format json has them all"),
    }
}
