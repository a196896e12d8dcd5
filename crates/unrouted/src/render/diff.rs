//! Writes a diff as text, and the effects that a plan has on routing.
//!
//! A *change* is an object that differs. An *effect* is a queue that gains or loses messages
//! through the changes.

use std::io::{self, Write};

use unrouted_core::diff::{Diff, Difference, Direction, Effect, Effects, ObjectChange};
use unrouted_core::phrase::count;
use unrouted_core::{Name, escape};

use super::verdict::{Verdict, cluster_sentence, not_examined};
use super::{BAD, BOLD, DOUBTFUL, GOOD, NOTABLE, paint};

/// How many effects of a plan are written as text. A diff writes all of its effects.
const MAX_PLAN_EFFECTS: usize = 10;

pub(crate) fn write(out: &mut dyn Write, diff: &Diff) -> io::Result<()> {
    writeln!(out, "{}{}", verdict(diff), clusters(diff))?;
    for change in &diff.broker_changes {
        let (before, after) = (
            escape(change.before.as_bytes()),
            escape(change.after.as_bytes()),
        );
        writeln!(
            out,
            "The broker's {} has changed from {before} to {after}.",
            change.field
        )?;
    }
    for effects in diff
        .effects
        .chunk_by(|left, right| left.vhost == right.vhost)
    {
        write_effects_in_vhost(out, effects)?;
    }
    for changes in diff
        .changes
        .chunk_by(|left, right| left.vhost == right.vhost)
    {
        write_changes_in_vhost(out, changes)?;
    }
    for gap in &diff.gaps {
        writeln!(out, "{} {}", paint(DOUBTFUL, "not examined:"), gap.message)?;
    }
    for note in &diff.notes {
        writeln!(out, "{} {note}", paint(NOTABLE, "note:"))?;
    }
    writeln!(out, "{}", not_examined(Vec::new(), &diff.not_examined))
}

fn verdict(diff: &Diff) -> Verdict {
    let changes = count(diff.changes.len(), "change");
    if !diff.effects.is_empty() {
        let effects = count(diff.effects.len(), "effect");
        Verdict::bad("Different", format!("{changes}, and {effects} on routing."))
    } else if !diff.complete {
        let text = format!(
            "{changes}. No effect on routing was found, but some things could not be compared. \
             They are listed below."
        );
        Verdict::doubtful("Incomplete", text)
    } else if !diff.changes.is_empty() {
        let text = format!("{changes}, but every key is routed as before.");
        Verdict::good("No effect", text)
    } else if !diff.broker_changes.is_empty() {
        Verdict::good("Same", "the topology does not differ, but the broker does.")
    } else {
        Verdict::good("Same", "nothing that was compared differs.")
    }
}

/// The end of the first line, which names the cluster of each side.
fn clusters(diff: &Diff) -> String {
    let [before, after] = &diff.clusters;
    if before == after {
        return cluster_sentence(before.as_ref());
    }
    let name = |cluster: &Option<Name>| match cluster {
        Some(name) => name.to_string(),
        None => "unknown".to_owned(),
    };
    format!(
        " Cluster before: {}. Cluster after: {}.",
        name(before),
        name(after)
    )
}

fn write_effects_in_vhost(out: &mut dyn Write, effects: &[Effect]) -> io::Result<()> {
    let title = format!("Effects in vhost {}", effects[0].vhost);
    writeln!(out, "\n{}", paint(BOLD, title))?;
    for effect in effects {
        let mark = if effect.effect == Direction::Lost {
            paint(BAD, "-")
        } else {
            paint(GOOD, "+")
        };
        writeln!(out, "  {mark} {effect}")?;
    }
    Ok(())
}

fn write_changes_in_vhost(out: &mut dyn Write, changes: &[ObjectChange]) -> io::Result<()> {
    let title = format!("Changes in vhost {}", changes[0].vhost);
    writeln!(out, "\n{}", paint(BOLD, title))?;
    for change in changes {
        let mark = match change.change {
            Difference::Added => paint(GOOD, "+"),
            Difference::Removed => paint(BAD, "-"),
            _ => paint(DOUBTFUL, "~"),
        };
        writeln!(out, "  {mark} {}", change.subject())?;
        for field in &change.fields {
            let name = &field.field;
            writeln!(out, "      {name}: {} -> {}", field.before, field.after)?;
        }
    }
    Ok(())
}

/// Writes the first effects of a planned change or repair.
pub(crate) fn write_effects(out: &mut dyn Write, effects: &Effects) -> io::Result<()> {
    let lines = effects.lines();
    for line in lines.iter().take(MAX_PLAN_EFFECTS) {
        writeln!(out, "  {} {line}", paint(NOTABLE, "effect:"))?;
    }
    if lines.len() > MAX_PLAN_EFFECTS {
        let more = lines.len() - MAX_PLAN_EFFECTS;
        writeln!(out, "  ... and {more} more. To see all, add --format json.")?;
    }
    Ok(())
}
