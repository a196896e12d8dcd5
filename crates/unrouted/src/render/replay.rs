//! Writes the plan of a replay, or its result, as text.

use std::io::{self, Write};
use std::time::Duration;

use unrouted_broker::gate::Replayed;
use unrouted_core::phrase::{agree, count, named, with_commas};
use unrouted_core::plan::replay::Group;
use unrouted_core::{DestinationKind, Name};

use super::verdict::{Verdict, cluster_sentence};
use super::{BAD, BOLD, DOUBTFUL, GOOD, NOTABLE, paint};

/// JSON has all groups. Those that have a problem are shown first.
const MOST_GROUPS: usize = 30;

pub(crate) fn write(
    out: &mut dyn Write,
    report: &Replayed,
    cluster: Option<&Name>,
) -> io::Result<()> {
    let mut verdict = verdict(report);
    if !report.applied && report.stopped_because.is_none() && movable(report) > 0 {
        verdict.text += " To move them, add --apply --reason TEXT.";
    }
    writeln!(out, "{verdict}{}", cluster_sentence(cluster))?;
    let mut groups: Vec<&Group> = report.groups.iter().collect();
    if groups.len() > MOST_GROUPS {
        groups.sort_by_key(|group| group.obstacle.is_none() && group.failure.is_none());
    }
    let (shown, rest) = groups.split_at(groups.len().min(MOST_GROUPS));
    if !shown.is_empty() {
        let heading = format!("{:>8}  {:<14}  ORIGIN", "MESSAGES", "REASON");
        writeln!(out, "\n{}", paint(BOLD, heading))?;
    }
    for group in shown {
        write_group(out, group, report.applied)?;
    }
    if !rest.is_empty() {
        let total = number(rest.iter().map(|group| group.count).sum());
        let groups = count(rest.len(), "more group");
        writeln!(out, "{total:>8}  in {groups}, which --format json lists")?;
    }
    writeln!(out)?;
    for warning in warnings(report) {
        writeln!(out, "{} {warning}.", paint(DOUBTFUL, "warning:"))?;
    }
    for note in notes(report) {
        writeln!(out, "{} {note}.", paint(NOTABLE, "note:"))?;
    }
    Ok(())
}

fn number(amount: u64) -> String {
    with_commas(amount as usize)
}

fn messages(amount: u64) -> String {
    count(amount as usize, "message")
}

/// How many messages a plan would move.
fn movable(report: &Replayed) -> u64 {
    let free = report.groups.iter().filter(|it| it.obstacle.is_none());
    free.map(|group| group.count).sum()
}

pub(crate) fn verdict(report: &Replayed) -> Verdict {
    let queue = format!("queue {} in vhost {}", report.queue, report.vhost);
    let selected: u64 = report.groups.iter().map(|group| group.count).sum();
    let stuck = report.stuck();
    let moved = format!(
        "moved {} out of {queue}, and left {} there.",
        messages(report.replayed),
        number(report.left)
    );
    if let Some(why) = &report.stopped_because {
        return match report.applied {
            true => Verdict::bad(
                "Stopped",
                format!("{moved} It stopped early, because {why}."),
            ),
            false => Verdict::doubtful(
                "Incomplete",
                format!("not every message of {queue} was seen, because {why}."),
            ),
        };
    }
    if selected + stuck + report.missed == 0 {
        let text = match report.not_selected {
            0 => format!("no message is ready in {queue}."),
            all => format!(
                "the filters select none of the {} in {queue}.",
                messages(all)
            ),
        };
        return Verdict::doubtful("Nothing to replay", text);
    }
    if report.applied && report.has_moved_all() {
        return Verdict::good("Replayed", moved);
    }
    if report.applied {
        let unmoved = messages(stuck + report.missed);
        let text = format!("{moved} {unmoved} could not be moved. See why below.");
        return Verdict::bad("Not all replayed", text);
    }
    let mut text = format!(
        "move {} of the {} in {queue}.",
        number(movable(report)),
        messages(report.left)
    );
    if stuck > 0 {
        text += &format!(" {} cannot be moved now.", number(stuck));
    }
    text += " Nothing has been moved.";
    Verdict::doubtful("Plan", text)
}

fn write_group(out: &mut dyn Write, group: &Group, is_applied: bool) -> io::Result<()> {
    let total = number(group.count);
    writeln!(
        out,
        "{total:>8}  {:<14}  {}",
        group.reason.id(),
        origin(group)
    )?;
    let mut line = |style, label: &str, text: &str| {
        writeln!(
            out,
            "{:10}{} {text}",
            "",
            paint(style, format!("{label:<8}"))
        )
    };
    if let Some(obstacle) = &group.obstacle {
        line(BAD, "stay:", &obstacle.message)?;
        return line(BOLD, "to do:", &obstacle.fix);
    }
    let target = target(group);
    match is_applied {
        true => line(
            GOOD,
            "moved:",
            &format!("{} to {target}", number(group.replayed)),
        )?,
        false => line(GOOD, "go to:", &target)?,
    }
    if let Some(failure) = &group.failure {
        line(BAD, "failed:", failure)?;
    }
    if group.earlier_replays > 0 {
        let replays = count(group.earlier_replays as usize, "replay");
        line(
            DOUBTFUL,
            "warning:",
            &format!("some have come back after {replays}"),
        )?;
    }
    for warning in &group.warnings {
        line(DOUBTFUL, "warning:", warning)?;
    }
    for change in &group.changes {
        line(NOTABLE, "change:", change.describe())?;
    }
    Ok(())
}

fn target(group: &Group) -> String {
    let queues = named("queue", &group.to_queues);
    match &group.to_exchange {
        Some(exchange) => format!("{queues}, through exchange {exchange}"),
        None => queues,
    }
}

pub(crate) fn origin(group: &Group) -> String {
    let kind = group.origin_type.as_str();
    let mut text = match &group.origin {
        Some(name) if name.is_empty() && group.origin_type == DestinationKind::Exchange => {
            "the default exchange".to_owned()
        }
        Some(name) => format!("{kind} {name}"),
        None => format!("other {kind}s"),
    };
    text += &match &group.routing_key {
        Some(key) => format!(", key {key}"),
        None => ", other keys".into(),
    };
    if let Some((newest, oldest)) = group.newest_seconds.zip(group.oldest_seconds) {
        text += &match [age(newest), age(oldest)] {
            [newest, oldest] if newest == oldest => format!(", {oldest} old"),
            [newest, oldest] => format!(", {newest} to {oldest} old"),
        };
    }
    text
}

/// In its largest unit, rounded down.
fn age(seconds: u64) -> String {
    let unit = [86_400, 3600, 60].into_iter().find(|unit| seconds >= *unit);
    let rounded = seconds - seconds % unit.unwrap_or(1);
    humantime::format_duration(Duration::from_secs(rounded)).to_string()
}

pub(crate) fn warnings(report: &Replayed) -> Vec<String> {
    let mut warnings = Vec::new();
    if report.in_doubt > 0 {
        warnings.push(format!(
            "{} may have arrived although still in this queue, and would then be duplicated by \
             the next replay",
            messages(report.in_doubt)
        ));
    }
    if report.missed > 0 {
        warnings.push(format!(
            "{} expired or went to other consumers before the command came to them",
            messages(report.missed)
        ));
    }
    if report.unreadable > 0 {
        warnings.push(format!(
            "the headers of {} cannot be read. Such a message stays",
            messages(report.unreadable)
        ));
    }
    warnings
}

pub(crate) fn notes(report: &Replayed) -> Vec<String> {
    let mut notes = Vec::new();
    if report.not_selected > 0 {
        notes.push(format!(
            "the filters passed over {}",
            messages(report.not_selected)
        ));
    }
    if report.renewed > 0 {
        notes.push(format!(
            "{} near the delivery limit {} replaced by a copy at the end of the queue",
            messages(report.renewed),
            agree(report.renewed as usize, "was", "were each")
        ));
    }
    notes.extend(report.notes.iter().cloned());
    notes
}
