//! An explanation: the verdict, why, and then the path hop by hop.

use std::collections::BTreeSet;
use std::io::{self, Write};

use unrouted_core::explain::{Explanation, ForeignQueue, Hint, HopStep, QueueStep};
use unrouted_core::phrase::{count, list};
use unrouted_core::{Name, Outcome};

use super::verdict::{Mood, Verdict, not_examined, of_cluster};
use super::{BAD, BOLD, DIM, DOUBTFUL, GOOD, NOTABLE, paint};

fn bare(nodes: &[Name]) -> String {
    list(nodes.iter().map(Name::bare))
}

fn with_vhost(foreign: &ForeignQueue) -> String {
    format!("queue {} in vhost {}", foreign.queue, foreign.vhost)
}

pub(crate) fn is_alarm(hint: &Hint) -> bool {
    hint.cause == "resource-alarm"
}

pub(crate) fn verdict(explanation: &Explanation, intended: Option<&Name>) -> Verdict {
    let (queues, candidates, trace) = (
        &explanation.queues,
        &explanation.candidates,
        &explanation.trace,
    );
    let foreign: Vec<&ForeignQueue> = trace
        .departures
        .iter()
        .flat_map(|step| &step.other_vhosts)
        .collect();
    let is_here = |queue: &&Name| {
        foreign.iter().all(|other| other.queue != **queue)
            || trace.queues.iter().any(|step| step.name == **queue)
    };
    let here: Vec<&Name> = queues.iter().filter(is_here).collect();
    let mut reached = Vec::from_iter(
        (!here.is_empty()).then(|| format!("{} ({})", count(here.len(), "queue"), list(&here))),
    );
    let elsewhere: BTreeSet<String> = foreign
        .into_iter()
        .filter(|own| queues.contains(&own.queue))
        .map(with_vhost)
        .collect();
    reached.extend((!elsewhere.is_empty()).then(|| list(elsewhere)));
    reached.extend((!candidates.is_empty()).then(|| format!("one of {}", list(candidates))));
    let reached = if reached.is_empty() {
        "different queues on different nodes".into()
    } else {
        reached.join(" and ")
    };
    let failing: Vec<Name> = trace
        .departures
        .iter()
        .filter(|step| step.outcome == Outcome::Unroutable)
        .flat_map(|step| step.nodes.clone())
        .collect();
    let is_missed =
        |queue: &&Name| explanation.reaches_intended == Some(false) && !candidates.contains(queue);
    match (explanation.outcome, intended.filter(is_missed)) {
        (Outcome::Routed, Some(queue)) => Mood::Bad.says(
            "Misses",
            format!("it is routed to {reached}, and not to queue {queue}"),
        ),
        (Outcome::Routed, None) if explanation.hints.iter().any(is_alarm) => Mood::Doubtful.says(
            "Routed",
            format!("to {reached}, but an alarm blocks publishers"),
        ),
        (Outcome::Routed, None) if trace.departures.is_empty() => {
            Mood::Good.says("Routed", format!("to {reached}"))
        }
        (Outcome::Routed, None) => Mood::Doubtful.says(
            "Routed",
            format!("to {reached}, which is not what the bindings say"),
        ),
        (Outcome::Unroutable, _)
            if explanation
                .hints
                .iter()
                .any(|hint| hint.cause == "partition") =>
        {
            Mood::Bad.says(
                "Unroutable",
                "through at least one side of the partition, no queue gets it",
            )
        }
        (Outcome::Unroutable, _)
            if failing.is_empty() && trace.hops.iter().any(|hop| hop.may_have_alternate) =>
        {
            Mood::Bad.says(
                "Unroutable",
                "no queue gets it, unless by an alternate exchange, which this source cannot show",
            )
        }
        (Outcome::Unroutable, _) if failing.is_empty() => {
            Mood::Bad.says("Unroutable", "no queue gets it")
        }
        (Outcome::Unroutable, _) => Mood::Bad.says(
            "Unroutable",
            format!(
                "no queue gets it when it is published through {}",
                bare(&failing)
            ),
        ),
        (Outcome::Refused, _) => Mood::Bad.says("Refused", "the broker would close the channel"),
        _ => Mood::Doubtful.says("Unknown", "where it goes cannot be worked out"),
    }
}

pub(crate) fn write(
    out: &mut dyn Write,
    explanation: &Explanation,
    intended: Option<&str>,
) -> io::Result<()> {
    let trace = &explanation.trace;
    writeln!(
        out,
        "{}.{}",
        verdict(explanation, intended.map(Name::from).as_ref()),
        of_cluster(trace.cluster.as_ref())
    )?;
    write_hints(out, &explanation.hints)?;
    if !trace.hops.is_empty() {
        writeln!(
            out,
            "\n{}",
            paint(
                BOLD,
                format_args!(
                    "Path of key {} in vhost {}, by the declared bindings",
                    trace.routing_key, trace.vhost
                )
            )
        )?;
        trace
            .hops
            .iter()
            .enumerate()
            .try_for_each(|(place, hop)| write_hop(out, hop, place == 0))?;
    }
    for step in &trace.departures {
        writeln!(
            out,
            "\n{}",
            paint(BOLD, format_args!("Real path on {}", bare(&step.nodes)))
        )?;
        step.hops
            .iter()
            .enumerate()
            .try_for_each(|(place, hop)| write_hop(out, hop, place == 0))?;
        for foreign in &step.other_vhosts {
            writeln!(
                out,
                "  the root that all topic exchanges share -> {}",
                with_vhost(foreign)
            )?;
        }
    }
    if !trace.queues.is_empty() {
        writeln!(out, "\n{}", paint(BOLD, "Queues"))?;
        trace
            .queues
            .iter()
            .try_for_each(|queue| write_queue(out, queue))?;
    }
    writeln!(out)?;
    for caveat in &trace.caveats {
        writeln!(out, "{} {caveat}", paint(NOTABLE, "note:"))?;
    }
    let basis = match trace.nodes.is_empty() {
        true => "No routing table was read, so a dead binding would not show.".to_owned(),
        false => format!(
            "Compared with the routing tables of {}.",
            bare(&trace.nodes)
        ),
    };
    if !trace.not_examined.is_empty() {
        writeln!(out, "{}", not_examined(Vec::new(), &trace.not_examined))?;
    }
    writeln!(
        out,
        "{}",
        paint(DIM, format_args!("Nothing was published. {basis}"))
    )
}

pub(crate) fn write_hints(out: &mut dyn Write, hints: &[Hint]) -> io::Result<()> {
    if !hints.is_empty() {
        writeln!(out, "\n{}", paint(BOLD, "Why"))?;
    }
    for (number, hint) in (1..).zip(hints) {
        let culprit = hint.culprit();
        writeln!(
            out,
            "  {number}. {culprit} {}",
            paint(DIM, format_args!("[{}]", hint.cause))
        )?;
        for (place, fix) in hint.fixes.iter().enumerate() {
            writeln!(
                out,
                "     {} {}",
                paint(GOOD, if place == 0 { "Fix:" } else { " or:" }),
                fix.summary
            )?;
        }
    }
    Ok(())
}

fn write_hop(out: &mut dyn Write, hop: &HopStep, is_entry: bool) -> io::Result<()> {
    if hop.exchange.is_empty() && is_entry {
        return writeln!(
            out,
            "  the default exchange, which routes to the queue that the key names"
        );
    }
    let kind = hop
        .type_name
        .as_ref()
        .map(|kind| kind.bare() + ", ")
        .unwrap_or_default();
    writeln!(
        out,
        "  exchange {} ({kind}{})",
        hop.exchange,
        count(hop.bindings, "binding")
    )?;
    match &hop.unknown {
        Some(why) => writeln!(out, "    {}", paint(DOUBTFUL, why))?,
        None if hop.matched.is_empty() => {
            writeln!(out, "    {}", paint(BAD, "no binding matches"))?
        }
        None if hop.picks_one => writeln!(out, "    picks one of:")?,
        None => {}
    }
    for step in &hop.matched {
        let dead = if step.dead_on.is_empty() {
            String::new()
        } else {
            paint(BAD, format_args!("  dead on {}", bare(&step.dead_on)))
        };
        let missing = if step.destination_exists {
            String::new()
        } else {
            paint(BAD, ", which does not exist")
        };
        writeln!(out, "    {}{missing}{dead}", step.summary)?;
    }
    if let Some(alternate) = &hop.alternate {
        let missing = if alternate.exists {
            String::new()
        } else {
            paint(BAD, ", which does not exist")
        };
        writeln!(
            out,
            "    -> alternate exchange {} (set by {}){missing}",
            alternate.exchange, alternate.set_by
        )?;
    }
    Ok(())
}

fn write_queue(out: &mut dyn Write, queue: &QueueStep) -> io::Result<()> {
    let mut facts = vec![match queue.would_reject {
        Some(true) => paint(BAD, "would reject it"),
        Some(false) => "would take it".to_owned(),
        None => "not known whether it would reject it".to_owned(),
    }];
    facts.extend(queue.ready.map(|ready| format!("{ready} ready")));
    facts.extend(queue.consumers.map(|consumers| {
        if consumers == 0 {
            paint(DOUBTFUL, "no consumer")
        } else {
            count(consumers as usize, "consumer")
        }
    }));
    facts.extend(queue.remarks.iter().cloned());
    writeln!(out, "  queue {}: {}", queue.name, facts.join("; "))?;
    writeln!(
        out,
        "    if later dead-lettered: {}",
        queue.dead_letters.summary
    )
}
