//! A repair's plan, or what came of it.

use std::io::{self, Write};

use unrouted_broker::gate::{JobReport, Repaired};
use unrouted_core::Name;
use unrouted_core::phrase::{count, list};

use super::verdict::of_cluster;
use super::{BAD, BOLD, DIM, DOUBTFUL, GOOD, NOTABLE, paint};

pub(crate) fn write(
    out: &mut dyn Write,
    report: &Repaired,
    is_narrowed: bool,
    cluster: Option<&Name>,
) -> io::Result<()> {
    let scope = if is_narrowed {
        " That is only of what --exchange and --queue chose."
    } else {
        ""
    };
    writeln!(out, "{}{scope}{}", verdict(report), of_cluster(cluster))?;
    if let Some(restored) = &report.restored {
        let done = restored.declared.iter().map(|part| ("Declared", part));
        for (title, part) in done.chain(restored.left.declare.iter().map(|part| ("Missing", part)))
        {
            writeln!(
                out,
                "\n{}",
                paint(BOLD, format_args!("{title} in vhost {}", part.vhost))
            )?;
            part.missing
                .iter()
                .try_for_each(|object| writeln!(out, "  {object}"))?;
            super::diff::write_effects(out, &part.effects)?;
        }
        restored
            .left
            .left_alone
            .iter()
            .try_for_each(|why| writeln!(out, "{} {why}.", paint(BAD, "left alone:")))?;
    }
    report.jobs.iter().try_for_each(|job| write_job(out, job))?;
    if !(report.refused.is_empty() && report.remaining.is_empty() && report.gaps.is_empty()) {
        writeln!(out)?;
    }
    for refusal in &report.refused {
        writeln!(
            out,
            "{} exchange {} in vhost {}: {}.",
            paint(BAD, "refused:"),
            refusal.exchange,
            refusal.vhost,
            refusal.message
        )?;
    }
    for job in &report.remaining {
        let bindings = list(
            job.rebind
                .iter()
                .chain(&job.remove)
                .filter(|mend| mend.why != "neighbour")
                .map(|mend| &mend.binding),
        );
        let bindings = if bindings.is_empty() {
            format!("the bridge {} is left", job.bridge)
        } else {
            bindings
        };
        let remedy = job.remedy();
        writeln!(
            out,
            "{} exchange {} in vhost {}: {bindings}. {remedy}.",
            paint(BAD, "not mended:"),
            job.exchange,
            job.vhost
        )?;
    }
    report
        .gaps
        .iter()
        .try_for_each(|gap| writeln!(out, "{} {}", paint(DOUBTFUL, "not examined:"), gap.message))
}

fn verdict(report: &Repaired) -> String {
    let mut exchanges: Vec<_> = report
        .jobs
        .iter()
        .map(|report| (&report.job.vhost, &report.job.exchange))
        .collect();
    exchanges.sort();
    exchanges.dedup();
    let parts = report.restored.iter().flat_map(|own| {
        if report.applied {
            &own.declared
        } else {
            &own.left.declare
        }
    });
    let work = [
        (exchanges.len(), "exchange"),
        (parts.map(|part| part.missing.len()).sum(), "missing object"),
    ];
    let exchanges = list(
        work.into_iter()
            .filter(|(number, _)| *number > 0)
            .map(|(number, noun)| count(number, noun)),
    );
    let is_idle = exchanges.is_empty();
    match (report.applied, report.verified) {
        (_, true) if is_idle => format!("{} there is nothing to repair.", paint(GOOD, "OK:")),
        (_, true) => format!(
            "{} {exchanges}, verified on every node.",
            paint(GOOD, "REPAIRED:")
        ),
        (false, _) if !is_idle => format!(
            "{} repair {exchanges}. Nothing has been changed; --apply --reason TEXT does it.",
            paint(DOUBTFUL, "PLAN:")
        ),
        _ if !report.has_faults() => {
            format!(
                "{} nothing is left to repair in what was read, but not everything could be.",
                paint(DOUBTFUL, "INCOMPLETE:")
            )
        }
        _ => format!("{} faults remain.", paint(BAD, "NOT REPAIRED:")),
    }
}

fn write_job(out: &mut dyn Write, JobReport { job, steps, .. }: &JobReport) -> io::Result<()> {
    writeln!(
        out,
        "\n{}",
        paint(
            BOLD,
            format_args!("Exchange {} in vhost {}", job.exchange, job.vhost)
        )
    )?;
    for mend in job.rebind.iter().chain(&job.remove) {
        let remark = if mend.why == "neighbour" {
            paint(
                DIM,
                "  (an unbind could take it along, so it is covered too)",
            )
        } else {
            String::new()
        };
        writeln!(out, "  {:<10} {}{remark}", mend.why, mend.binding)?;
    }
    super::diff::write_effects(out, &job.effects)?;
    for (number, step) in (1..).zip(steps) {
        let outcome = match (step.outcome, &step.error) {
            ("planned", _) => String::new(),
            (_, Some(error)) => paint(BAD, format_args!("  failed: {error}")),
            ("done", _) => paint(GOOD, "  done"),
            (other, _) => paint(DIM, format_args!("  {other}")),
        };
        writeln!(out, "  {number}. {}{outcome}", step.step)?;
    }
    job.notes
        .iter()
        .try_for_each(|note| writeln!(out, "  {} {note}", paint(NOTABLE, "note:")))
}
