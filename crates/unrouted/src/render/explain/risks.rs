//! Writes the state of a message's first queues, how it can still be lost, and what to look at next.

use std::collections::BTreeMap;
use std::io::{self, Write};

use unrouted_core::Name;
use unrouted_core::explain::{Explanation, QueueStep, Risk, RiskCause};
use unrouted_core::phrase::{count, named, with_commas};

use super::write_heading;
use crate::render::verdict::Verdict;
use crate::render::{BAD, DIM, paint};

/// This many risks of one cause are written in full. One policy can give a thousand queues the same.
const MAX_RISKS_OF_ONE_CAUSE: usize = 3;

/// Whether the intended queue would reject the message now, or every queue that it is routed to.
pub(crate) fn is_rejected(explanation: &Explanation, intended: Option<&Name>) -> bool {
    let rejecting = explanation.rejecting_queues();
    let is_rejected_by_all =
        rejecting.len() == explanation.queues.len() && explanation.candidates.is_empty();
    !rejecting.is_empty()
        && (is_rejected_by_all || intended.is_some_and(|queue| rejecting.contains(&queue)))
}

/// The verdict on a routed message, if one of its first queues would reject it now.
pub(super) fn rejection_verdict(
    explanation: &Explanation,
    intended: Option<&Name>,
) -> Option<Verdict> {
    let rejecting = explanation.rejecting_queues();
    if rejecting.is_empty() {
        return None;
    }
    let mut text = format!(
        "the message is routed, but {} would reject it now, so the broker does not confirm it",
        named("queue", &rejecting)
    );
    let mut others: Vec<&Name> = explanation.queues.iter().collect();
    others.retain(|queue| rejecting.binary_search(queue).is_err());
    if !others.is_empty() {
        let others = named("queue", others);
        text += &format!(". A copy still goes to {others}, and so does a copy of each retry");
    }
    if is_rejected(explanation, intended) {
        return Some(Verdict::bad("Rejected", text));
    }
    Some(Verdict::doubtful("Partly rejected", text))
}

pub(super) fn write(out: &mut dyn Write, explanation: &Explanation) -> io::Result<()> {
    if !explanation.trace.queues.is_empty() {
        write_heading(out, "Queues")?;
    }
    for queue in &explanation.trace.queues {
        write_queue(out, queue)?;
    }
    write_risks(out, &explanation.risks)?;
    if !explanation.next_steps.is_empty() {
        write_heading(out, "Next steps, if it does not arrive")?;
    }
    for (number, step) in (1..).zip(&explanation.next_steps) {
        writeln!(out, "  {number}. {step}")?;
    }
    Ok(())
}

/// The queue's state now. Its settings are among the risks.
fn write_queue(out: &mut dyn Write, queue: &QueueStep) -> io::Result<()> {
    let mut facts = vec![match queue.would_reject {
        Some(true) => paint(BAD, "would reject the message"),
        Some(false) => "would take the message if it arrives".to_owned(),
        None => "the input does not show whether it would take the message".to_owned(),
    }];
    if let Some(ready) = queue.ready {
        facts.push(format!("{} ready", with_commas(ready as usize)));
    }
    if let Some(consumers) = queue.consumers {
        facts.push(count(consumers as usize, "consumer"));
    }
    writeln!(out, "  queue {}: {}", queue.name, facts.join("; "))
}

fn write_risks(out: &mut dyn Write, risks: &[Risk]) -> io::Result<()> {
    if !risks.is_empty() {
        write_heading(out, "Risks")?;
    }
    let mut queues_by_cause: BTreeMap<RiskCause, Vec<&Name>> = BTreeMap::new();
    for risk in risks {
        let queues = queues_by_cause.entry(risk.cause).or_default();
        queues.push(&risk.queue);
        if queues.len() <= MAX_RISKS_OF_ONE_CAUSE {
            write_risk(out, &risk.message, risk.cause)?;
        }
    }
    for (cause, queues) in queues_by_cause {
        if queues.len() > MAX_RISKS_OF_ONE_CAUSE {
            let others = named("queue", &queues[MAX_RISKS_OF_ONE_CAUSE..]);
            let text = format!("Also in {others}. Use --format json to see every risk in full.");
            write_risk(out, &text, cause)?;
        }
    }
    Ok(())
}

fn write_risk(out: &mut dyn Write, text: &str, cause: RiskCause) -> io::Result<()> {
    writeln!(
        out,
        "  - {text} {}",
        paint(DIM, format_args!("[{}]", cause.id()))
    )
}
