//! Writes where the message goes on to from its first queues.
//!
//! The steps form a tree. A *run* is a series of steps without a branch, which is written at one
//! indentation. Each branch starts with a dash.

use std::io::{self, Write};

use unrouted_core::explain::{Ending, Explanation, JourneyEvent, JourneyStep};
use unrouted_core::phrase::count;

use super::write_heading;
use crate::render::{BAD, DIM, DOUBTFUL, NOTABLE, paint};

/// Of a longer run, only so many steps at its start and at its end are written.
const RUN_START: usize = 4;
const RUN_END: usize = 3;
/// Fewer steps than this are written, rather than a line that says they are left out.
const MIN_LEFT_OUT: usize = 4;
const MAX_LINES: usize = 60;

/// Builds the tree from each step's parent, and writes it depth first, one run at a time. It stops
/// after about [`MAX_LINES`] lines.
pub(super) fn write(out: &mut dyn Write, explanation: &Explanation) -> io::Result<()> {
    let steps = &explanation.journey.steps;
    if steps.is_empty() {
        return Ok(());
    }
    write_heading(out, "Journey")?;
    let mut roots = Vec::new();
    let mut children = vec![Vec::new(); steps.len()];
    for (index, step) in steps.iter().enumerate() {
        match step.parent {
            Some(parent) => children[parent].push(index),
            None => roots.push(index),
        }
    }
    // The verdict has named the first queues in which the message simply stays.
    roots.retain(|root| !children[*root].is_empty() || steps[*root].ending != Some(Ending::Rests));

    // A single root is no branch, so it gets level 0, which has no dash.
    let first_level = usize::from(roots.len() > 1);
    // A stack of the runs to write, each as its first step and its level. They are pushed in
    // reverse, so that they come off in order.
    let mut pending: Vec<_> = roots
        .iter()
        .rev()
        .map(|root| (*root, first_level))
        .collect();
    let mut lines = 0;
    while let Some((start, level)) = pending.pop() {
        if lines >= MAX_LINES {
            let text = "More branches follow. Use --format json to see every step.";
            return writeln!(out, "  {}", paint(DIM, text));
        }
        let mut run = vec![&steps[start]];
        let mut last = start;
        while let [only_child] = children[last][..] {
            last = only_child;
            run.push(&steps[last]);
        }
        for (position, line) in lines_of_run(steps, &run).iter().enumerate() {
            let mut margin = "  ".repeat(level);
            margin += if position == 0 && level > 0 {
                "- "
            } else {
                "  "
            };
            writeln!(out, "{margin}{line}")?;
            lines += 1;
        }
        pending.extend(children[last].iter().rev().map(|next| (*next, level + 1)));
    }
    Ok(())
}

/// One line for each step. The middle of a long run becomes a single line that counts it.
fn lines_of_run(steps: &[JourneyStep], run: &[&JourneyStep]) -> Vec<String> {
    let line = |step: &&JourneyStep| line_of(steps, step);
    if run.len() < RUN_START + MIN_LEFT_OUT + RUN_END {
        return run.iter().map(line).collect();
    }
    let (start, rest) = run.split_at(RUN_START);
    let (left_out, end) = rest.split_at(rest.len() - RUN_END);
    let is_queue = |step: &&&JourneyStep| matches!(step.event, JourneyEvent::Enters { .. });
    let passed = match left_out.iter().filter(is_queue).count() {
        0 => count(left_out.len(), "more link"),
        queues => count(queues, "more queue"),
    };
    let mut lines: Vec<String> = start.iter().map(line).collect();
    lines.push(paint(
        DIM,
        format_args!("... {passed}, which --format json lists ..."),
    ));
    lines.extend(end.iter().map(line));
    lines
}

/// A step is either a queue that the message enters, or a move, which gets an arrow.
fn line_of(steps: &[JourneyStep], step: &JourneyStep) -> String {
    let is_queue = matches!(step.event, JourneyEvent::Enters { .. });
    let mut text = step.summary.clone();
    // All steps after an uncertain one are uncertain too, so only the first says "perhaps".
    if !step.is_certain && step.parent.is_none_or(|parent| steps[parent].is_certain) {
        text = format!("perhaps: {text}");
    }
    let text = match step.ending {
        // The message goes on, or waits for a consumer.
        None | Some(Ending::Rests) => text,
        Some(Ending::WaitsForLink) if is_queue => text,
        Some(Ending::Leaves | Ending::Unknown) => paint(DOUBTFUL, text),
        // The message is dropped, is stuck at a link, or goes round a loop.
        Some(_) => paint(BAD, text),
    };
    if is_queue { text } else { format!("-> {text}") }
}

/// What the journey assumes, and what could not be read on its way.
pub(super) fn write_caveats(out: &mut dyn Write, explanation: &Explanation) -> io::Result<()> {
    for caveat in &explanation.journey.caveats {
        writeln!(out, "{} {caveat}", paint(NOTABLE, "note:"))?;
    }
    for gap in &explanation.journey.not_examined {
        writeln!(out, "{} {gap}", paint(DOUBTFUL, "not examined:"))?;
    }
    Ok(())
}
