//! Writes the plan of a repair, or its result, as text.
//!
//! A *job* is the repair of one exchange. Each `Mend` in it is one binding to make again or to
//! remove. A *neighbour* is a healthy binding that is made again because an unbind could break it.
//! The *bridge* is a temporary exchange that carries the messages meanwhile.

use std::collections::BTreeSet;
use std::io::{self, Write};

use unrouted_broker::gate::{JobReport, Repaired, Restored, StepOutcome, StepReport};
use unrouted_core::phrase::{agree, count, list, named};
use unrouted_core::plan::{Declarations, Filter, Job};
use unrouted_core::{Binding, Name};

use super::diff::write_effects;
use super::verdict::{Verdict, cluster_sentence};
use super::{BAD, BOLD, DIM, DOUBTFUL, GOOD, NOTABLE, paint};

pub(crate) fn write(
    out: &mut dyn Write,
    report: &Repaired,
    filter: &Filter,
    cluster: Option<&Name>,
) -> io::Result<()> {
    writeln!(
        out,
        "{}{}{}{}",
        verdict(report),
        probed_sentence(report),
        scope_sentence(filter),
        cluster_sentence(cluster)
    )?;
    if let Some(restored) = &report.restored {
        write_expected_objects(out, restored)?;
    }
    for job in &report.jobs {
        write_job(out, job)?;
    }
    write_what_is_left(out, report)
}

/// The first that applies: the last read was complete and found nothing to repair; there is a plan
/// that was not applied; a fault remains; or something could not be checked.
fn verdict(report: &Repaired) -> Verdict {
    let size = RepairSize::of(report);
    if report.verified {
        let work = size.describe("declared", "fixed");
        if work.is_empty() {
            return Verdict::good("OK", "there is nothing to repair.");
        }
        // Declaring needs no node access, so without a job the nodes may not have been read.
        let proof = if report.jobs.is_empty() {
            "A second read shows that nothing is missing now."
        } else {
            "The result is verified on every node."
        };
        return Verdict::good("Repaired", format!("{work}. {proof}"));
    }
    let plan = size.describe("declare", "fix");
    if !report.applied && !plan.is_empty() {
        let text = format!(
            "{plan}. Nothing has been changed. To make the changes, add --apply --reason TEXT."
        );
        return Verdict::doubtful("Plan", text);
    }
    if report.has_faults() {
        let text = "at least one fault remains. See below for why, and for what to do.";
        return Verdict::bad("Not repaired", text);
    }

    // A job may have failed on a node that could not be checked, so this does not say "fixed".
    let work = size.describe("declared", "worked on");
    let found = if work.is_empty() {
        "found no fault".to_owned()
    } else {
        format!("{work}. Found no fault afterwards")
    };
    let text = format!("{found}, but could not check everything. See \"not examined\" below.");
    Verdict::doubtful("Incomplete", text)
}

/// How much a repair works on.
struct RepairSize {
    exchanges: usize,
    missing_objects: usize,
}

impl RepairSize {
    fn of(report: &Repaired) -> Self {
        let jobs = report.jobs.iter().map(|report| &report.job);
        let exchanges: BTreeSet<_> = jobs.map(|job| (&job.vhost, &job.exchange)).collect();
        // A result counts what was declared. A plan counts what is still to be declared.
        let declarations: &[Declarations] = match &report.restored {
            Some(restored) if report.applied => &restored.declared,
            Some(restored) => &restored.left.declare,
            None => &[],
        };
        Self {
            exchanges: exchanges.len(),
            missing_objects: declarations.iter().map(|vhost| vhost.missing.len()).sum(),
        }
    }

    /// Such as "declare 1 missing object and fix the bindings of 2 exchanges", with these two
    /// verbs. Empty if there is no work.
    fn describe(&self, declare: &str, repair: &str) -> String {
        let mut parts = Vec::new();
        if self.missing_objects > 0 {
            parts.push(format!(
                "{declare} {}",
                count(self.missing_objects, "missing object")
            ));
        }
        if self.exchanges > 0 {
            parts.push(format!(
                "{repair} the bindings of {}",
                count(self.exchanges, "exchange")
            ));
        }
        list(parts)
    }
}

/// Names the nodes that a repair without node access has tested.
fn probed_sentence(report: &Repaired) -> String {
    if report.probed_nodes.is_empty() {
        return String::new();
    }
    let nodes = list(report.probed_nodes.iter().map(Name::bare));
    format!(" Probes went through {nodes}.")
}

/// A sentence that keeps the verdict of a narrowed repair from being read as one on everything.
fn scope_sentence(filter: &Filter) -> String {
    let bindings = match (&filter.exchange, &filter.queue) {
        (Some(exchange), Some(queue)) => format!("from exchange {exchange} to queue {queue}"),
        (Some(exchange), None) => format!("of exchange {exchange}"),
        (None, Some(queue)) => format!("to queue {queue}"),
        (None, None) => return String::new(),
    };
    format!(" This is only about the bindings {bindings}.")
}

fn write_expected_objects(out: &mut dyn Write, restored: &Restored) -> io::Result<()> {
    for declarations in &restored.declared {
        write_declarations(out, "Declared", declarations)?;
    }
    for declarations in &restored.left.declare {
        write_declarations(out, "Missing", declarations)?;
    }
    for why in &restored.left.left_alone {
        writeln!(out, "{} {why}.", paint(BAD, "left alone:"))?;
    }
    Ok(())
}

fn write_declarations(
    out: &mut dyn Write,
    state: &str,
    declarations: &Declarations,
) -> io::Result<()> {
    let title = format!("{state} in vhost {}", declarations.vhost);
    writeln!(out, "\n{}", paint(BOLD, title))?;
    for object in &declarations.missing {
        writeln!(out, "  {object}")?;
    }
    write_effects(out, &declarations.effects)
}

fn write_job(out: &mut dyn Write, report: &JobReport) -> io::Result<()> {
    let job = &report.job;
    let title = format!("Exchange {} in vhost {}", job.exchange, job.vhost);
    writeln!(out, "\n{}", paint(BOLD, title))?;
    for fix in job.rebind.iter().chain(&job.remove) {
        write!(out, "  {:<10} {}", fix.why, fix.binding)?;
        if fix.is_neighbour() {
            let remark = "(it works, but this repair could break it, so it is made again too)";
            write!(out, "  {}", paint(DIM, remark))?;
        }
        writeln!(out)?;
    }
    write_effects(out, &job.effects)?;
    for (number, step) in (1..).zip(&report.steps) {
        writeln!(out, "  {number}. {}{}", step.step, outcome(step))?;
    }
    for note in &job.notes {
        writeln!(out, "  {} {note}", paint(NOTABLE, "note:"))?;
    }
    Ok(())
}

/// The end of a step's line. A step that is only planned has none.
fn outcome(step: &StepReport) -> String {
    if let Some(error) = &step.error {
        return paint(BAD, format!("  failed: {error}"));
    }
    match StepOutcome::from_id(step.outcome) {
        Some(StepOutcome::Planned) => String::new(),
        Some(StepOutcome::Done) => paint(GOOD, "  done"),
        // The step was skipped. A step that failed has an error, and was handled above.
        _ => paint(DIM, format!("  {}", step.outcome)),
    }
}

/// Writes the refusals, the jobs that are still not done, and the gaps.
fn write_what_is_left(out: &mut dyn Write, report: &Repaired) -> io::Result<()> {
    let has_faults = !report.refused.is_empty() || !report.remaining.is_empty();
    if !has_faults && report.gaps.is_empty() && report.notes.is_empty() {
        return Ok(());
    }
    writeln!(out)?;
    for refusal in &report.refused {
        let label = paint(BAD, "refused:");
        let exchange = format!("exchange {} in vhost {}", refusal.exchange, refusal.vhost);
        writeln!(out, "{label} {exchange}: {}.", refusal.message)?;
    }
    for job in &report.remaining {
        let label = paint(BAD, "not repaired:");
        let exchange = format!("exchange {} in vhost {}", job.exchange, job.vhost);
        let remaining = describe_remaining(job, remedy(job, report));
        writeln!(out, "{label} {exchange}: {remaining}")?;
    }
    for gap in &report.gaps {
        writeln!(out, "{} {}", paint(DOUBTFUL, "not examined:"), gap.message)?;
    }
    for note in &report.notes {
        writeln!(out, "{} {note}", paint(NOTABLE, "note:"))?;
    }
    Ok(())
}

/// Without node access, a step usually fails for a permission, which no restart would give.
fn remedy(job: &Job, report: &Repaired) -> &'static str {
    if report.probed_nodes.is_empty() || job.resumed {
        return job.remedy();
    }
    "If a step above has failed, remove its cause and run the repair again. Otherwise ask \
     whoever runs the broker to repair it with node access"
}

/// What is still wrong after the repair, and what to do.
fn describe_remaining(job: &Job, remedy: &str) -> String {
    let fixes = job.rebind.iter().chain(&job.remove);
    let bindings: Vec<&Binding> = fixes
        .filter(|fix| !fix.is_neighbour())
        .map(|fix| &fix.binding)
        .collect();
    let mut text = if bindings.is_empty() {
        format!(
            "the bridge {}, a temporary exchange made by a repair, is still there.",
            job.bridge
        )
    } else {
        let needs = agree(bindings.len(), "needs", "need");
        format!("{} still {needs} repair.", named("binding", bindings))
    };
    text += &format!(" {remedy}.");
    // `resumed` means that an unfinished repair has left its bridge.
    if job.resumed {
        text += " Run the repair again to finish it.";
    }
    text
}
