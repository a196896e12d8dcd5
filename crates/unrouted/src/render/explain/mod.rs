//! Writes an explanation as text: the verdict, the hints, and then the path of the message.
//!
//! A *hop* is one exchange on the path. A *departure* is the path on nodes whose routing tables
//! differ from the declared bindings. A *foreign* queue is one in another vhost. The *journey* is
//! where the message goes after its first queues, through dead letters, shovels and federation.
//! The *intended* queue is the one that the user expects the message to reach.

mod journey;
mod risks;
mod way_in;

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{self, Write};

use unrouted_core::explain::{
    Explanation, ForeignQueue, Hint, HintCause, HopStep, JourneyOutcome, MatchStep, Trace,
};
use unrouted_core::phrase::{count, list, list_or};
use unrouted_core::{Name, Outcome};

pub(crate) use risks::is_rejected;

use super::verdict::{Verdict, cluster_sentence, not_examined};
use super::{BAD, BOLD, DIM, DOUBTFUL, GOOD, NOTABLE, paint};

/// What happens to the message, as one clause without a full stop. The hints say what to do.
pub(crate) fn verdict(explanation: &Explanation, intended: Option<&Name>) -> Verdict {
    if let Some(verdict) = way_in::verdict(explanation) {
        return verdict;
    }
    match explanation.outcome {
        Outcome::Routed => routed_verdict(explanation, intended),
        Outcome::Unroutable => Verdict::bad("Unroutable", describe_unroutable(explanation)),
        Outcome::Refused => Verdict::bad(
            "Refused",
            "the broker does not accept the message, and closes the publisher's channel",
        ),
        _ => Verdict::doubtful("Unknown", describe_unknown(explanation)),
    }
}

/// Bad if the message certainly misses the intended queue, is rejected, or is lost or stuck further
/// on. Doubtful if its journey is open, if an alarm blocks it, or if a node takes a path that the
/// bindings do not declare. Otherwise good.
fn routed_verdict(explanation: &Explanation, intended: Option<&Name>) -> Verdict {
    let journey = &explanation.journey;
    // `None` means that there is no first queue on which all nodes agree, and no candidate.
    let mut goes_to = match describe_reached_queues(explanation) {
        Some(queues) => format!("the message goes to {queues}"),
        None if journey.steps.is_empty() => {
            "the message goes to different queues on different nodes".to_owned()
        }
        None => "a link takes the message".to_owned(),
    };
    let goes_to_but = format!("{goes_to}, but {}", journey.summary);
    // A journey that ends well is mentioned only if it leads to the intended queue, or if no queue
    // is intended. `onward` lists the queues that the message reaches after its first ones.
    let is_journey_relevant = match intended {
        Some(queue) => explanation.onward.iter().any(|next| next.queue == *queue),
        None => true,
    };
    if is_journey_relevant
        && matches!(
            journey.outcome,
            JourneyOutcome::Arrives | JourneyOutcome::Leaves
        )
    {
        goes_to = format!("{goes_to}, and {}", journey.summary);
    }
    let has_doubtful_or_bad_journey = matches!(
        journey.outcome,
        JourneyOutcome::Dropped | JourneyOutcome::Blocked | JourneyOutcome::Undecided
    );
    // The first verdict that applies wins, and the bad ones come before the doubtful ones. The
    // first two are misses: the message moves on to other queues, or it stays in first queues of
    // which none is the intended one.
    if journey.outcome == JourneyOutcome::Misses {
        Verdict::bad("Misses", goes_to_but)
    } else if let Some(queue) = intended
        && journey.outcome == JourneyOutcome::Stays
        && explanation.reaches_intended == Some(false)
        && !explanation.candidates.contains(queue)
    {
        // If a first queue has the intended name and the message still misses, then the user means
        // a queue of that name in another vhost.
        let which = if explanation.queues.contains(queue) {
            " in the other vhost"
        } else {
            ""
        };
        Verdict::bad(
            "Misses",
            format!("{goes_to}, but not to queue {queue}{which}"),
        )
    } else if let Some(verdict) = risks::rejection_verdict(explanation, intended)
        && (is_rejected(explanation, intended) || !has_doubtful_or_bad_journey)
    {
        // "Rejected" wins over the journey's outcome. "Partly rejected" is only doubtful, so it
        // gives way to the next three cases.
        verdict
    } else if journey.outcome == JourneyOutcome::Dropped {
        Verdict::bad("Dropped", goes_to_but)
    } else if journey.outcome == JourneyOutcome::Blocked {
        Verdict::bad("Blocked", goes_to_but)
    } else if journey.outcome == JourneyOutcome::Undecided {
        Verdict::doubtful("Unknown", goes_to_but)
    } else if has_hint(explanation, HintCause::ResourceAlarm) {
        Verdict::doubtful(
            "Routed",
            format!("{goes_to}, but an alarm blocks publishers"),
        )
    } else if explanation.trace.departures.is_empty() {
        Verdict::good("Routed", goes_to)
    } else {
        let text = format!("{goes_to}, but its real path differs from the declared bindings");
        Verdict::doubtful("Routed", text)
    }
}

/// Names the queues in this vhost, then those in other vhosts, and then the *candidates*: the
/// queues among which a hash or random exchange picks.
fn describe_reached_queues(explanation: &Explanation) -> Option<String> {
    let trace = &explanation.trace;
    let mut foreign: Vec<&ForeignQueue> = Vec::new();
    for step in &trace.departures {
        foreign.extend(&step.other_vhosts);
    }
    // `explanation.queues` holds only names, and one name can be both here and in another vhost.
    let is_in_this_vhost = |queue: &&Name| {
        foreign.iter().all(|other| other.queue != **queue)
            || trace.queues.iter().any(|step| step.name == **queue)
    };
    let here: Vec<&Name> = explanation.queues.iter().filter(is_in_this_vhost).collect();
    let elsewhere: BTreeSet<String> = foreign
        .iter()
        .filter(|other| explanation.queues.contains(&other.queue))
        .map(|other| describe_foreign_queue(other))
        .collect();

    let mut parts = Vec::new();
    if !here.is_empty() {
        parts.push(format!("{} ({})", count(here.len(), "queue"), list(&here)));
    }
    if !elsewhere.is_empty() {
        parts.push(list(elsewhere));
    }
    if !explanation.candidates.is_empty() {
        parts.push(format!("one of {}", list(&explanation.candidates)));
    }
    (!parts.is_empty()).then(|| parts.join(" and "))
}

fn describe_unroutable(explanation: &Explanation) -> String {
    let trace = &explanation.trace;
    let mut failing_nodes = Vec::new();
    for step in &trace.departures {
        if step.outcome == Outcome::Unroutable {
            failing_nodes.extend(step.nodes.iter().map(Name::bare));
        }
    }
    if has_hint(explanation, HintCause::Partition) {
        "no queue gets the message on at least one side of the partition".into()
    } else if !failing_nodes.is_empty() {
        let nodes = list_or(failing_nodes);
        format!("no queue gets the message when it is published through {nodes}")
    } else if trace.hops.iter().any(|hop| hop.may_have_alternate) {
        "no queue gets the message, unless there is an alternate exchange that the input does not \
         show"
            .into()
    } else {
        "no queue gets the message".into()
    }
}

fn describe_unknown(explanation: &Explanation) -> String {
    // No hint explains this case: an exchange picks one destination, which may lead nowhere.
    if explanation.hints.is_empty() && !explanation.candidates.is_empty() {
        let queues = list_or(&explanation.candidates);
        return format!(
            "the message may go to queue {queues}, but it may also be dropped, because an \
             exchange picks one destination and some lead to no queue"
        );
    }
    "it is not known where the message goes".into()
}

fn has_hint(explanation: &Explanation, cause: HintCause) -> bool {
    explanation.hints.iter().any(|hint| hint.is(cause))
}

fn describe_foreign_queue(foreign: &ForeignQueue) -> String {
    format!("queue {} in vhost {}", foreign.queue, foreign.vhost)
}

/// Ends every answer that rests on the declared bindings alone.
pub(crate) const NO_TABLE_WAS_READ: &str = "No routing table was read, so a dead binding would \
    not show. To find one, run `unrouted check` on the broker with --dist or --ctl.";

pub(super) fn node_names(nodes: &[Name]) -> String {
    list(nodes.iter().map(Name::bare))
}

/// `limit` says what the verdict cannot vouch for.
pub(crate) fn write(
    out: &mut dyn Write,
    explanation: &Explanation,
    intended: Option<&Name>,
    limit: Option<&str>,
) -> io::Result<()> {
    let trace = &explanation.trace;
    let cluster = cluster_sentence(trace.cluster.as_ref());
    let mut verdict = verdict(explanation, intended);
    if let Some(limit) = limit {
        verdict = verdict.limited_by(limit);
    }
    writeln!(out, "{verdict}.{cluster}")?;
    write_hints(out, &explanation.hints)?;
    way_in::write(out, explanation)?;
    write_paths(out, trace)?;
    journey::write(out, explanation)?;
    risks::write(out, explanation)?;
    writeln!(out)?;
    journey::write_caveats(out, explanation)?;
    write_caveats(out, trace)
}

fn write_heading(out: &mut dyn Write, heading: impl Display) -> io::Result<()> {
    writeln!(out, "\n{}", paint(BOLD, heading))
}

pub(crate) fn write_hints(out: &mut dyn Write, hints: &[Hint]) -> io::Result<()> {
    if !hints.is_empty() {
        write_heading(out, "Why")?;
    }
    for (number, hint) in (1..).zip(hints) {
        let cause = paint(DIM, format_args!("[{}]", hint.cause));
        let message_without_fixes = hint.culprit();
        writeln!(out, "  {number}. {message_without_fixes} {cause}")?;
        for (index, fix) in hint.fixes.iter().enumerate() {
            let label = if index == 0 { "Fix:" } else { " or:" };
            writeln!(out, "     {} {}", paint(GOOD, label), fix.summary)?;
            if let Some(command) = &fix.command {
                writeln!(
                    out,
                    "          Run this, with the options that name your broker:"
                )?;
                writeln!(out, "          {command}")?;
            }
        }
    }
    Ok(())
}

/// The path by the declared bindings, and then the path on each node that differs.
fn write_paths(out: &mut dyn Write, trace: &Trace) -> io::Result<()> {
    if !trace.hops.is_empty() {
        let heading = format!(
            "Path of key {} in vhost {}, by the declared bindings",
            trace.routing_key, trace.vhost
        );
        write_heading(out, heading)?;
        write_hops(out, &trace.hops)?;
    }
    for step in &trace.departures {
        write_heading(
            out,
            format_args!("Real path on {}", node_names(&step.nodes)),
        )?;
        write_hops(out, &step.hops)?;
        for foreign in &step.other_vhosts {
            let queue = describe_foreign_queue(foreign);
            writeln!(
                out,
                "  the empty key, which all topic exchanges share through a RabbitMQ bug -> {queue}"
            )?;
        }
    }
    Ok(())
}

fn write_hops(out: &mut dyn Write, hops: &[HopStep]) -> io::Result<()> {
    for (index, hop) in hops.iter().enumerate() {
        // The default exchange routes by queue name only when a client publishes to it.
        if index == 0 && hop.exchange.is_empty() {
            writeln!(
                out,
                "  the default exchange, which routes to the queue that the key names"
            )?;
        } else {
            write_hop(out, hop)?;
        }
    }
    Ok(())
}

fn write_hop(out: &mut dyn Write, hop: &HopStep) -> io::Result<()> {
    let bindings = count(hop.bindings, "binding");
    match &hop.type_name {
        Some(kind) => writeln!(
            out,
            "  exchange {} ({}, {bindings})",
            hop.exchange,
            kind.bare()
        )?,
        None => writeln!(out, "  exchange {} ({bindings})", hop.exchange)?,
    }
    if let Some(why) = &hop.unknown {
        writeln!(out, "    {}", paint(DOUBTFUL, why))?;
    } else if hop.matched.is_empty() {
        writeln!(out, "    {}", paint(BAD, "no binding matches"))?;
    } else if hop.picks_one {
        writeln!(out, "    picks one of:")?;
    }
    for step in &hop.matched {
        write_match(out, step)?;
    }
    if let Some(alternate) = &hop.alternate {
        write!(
            out,
            "    -> alternate exchange {} (set by {})",
            alternate.exchange, alternate.set_by
        )?;
        if !alternate.exists {
            write_does_not_exist(out)?;
        }
        writeln!(out)?;
    }
    Ok(())
}

fn write_match(out: &mut dyn Write, step: &MatchStep) -> io::Result<()> {
    write!(out, "    {}", step.summary)?;
    if !step.destination_exists {
        write_does_not_exist(out)?;
    }
    if !step.dead_on.is_empty() {
        let nodes = node_names(&step.dead_on);
        write!(out, "{}", paint(BAD, format_args!("  dead on {nodes}")))?;
    }
    writeln!(out)
}

fn write_does_not_exist(out: &mut dyn Write) -> io::Result<()> {
    write!(out, "{}", paint(BAD, ", which does not exist"))
}

/// The last lines, which say what the answer rests on and what it leaves out.
fn write_caveats(out: &mut dyn Write, trace: &Trace) -> io::Result<()> {
    for caveat in &trace.caveats {
        writeln!(out, "{} {caveat}", paint(NOTABLE, "note:"))?;
    }
    if !trace.not_examined.is_empty() {
        writeln!(out, "{}", not_examined(Vec::new(), &trace.not_examined))?;
    }
    let basis = if trace.nodes.is_empty() {
        NO_TABLE_WAS_READ.to_owned()
    } else {
        let nodes = node_names(&trace.nodes);
        format!("The path was compared with the routing tables of {nodes}.")
    };
    let last_line = format!("Nothing was published. {basis}");
    writeln!(out, "{}", paint(DIM, last_line))
}
