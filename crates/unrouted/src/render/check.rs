//! A check's report for someone who has just been woken: the verdict, the findings by exchange, the coverage.

use std::collections::BTreeMap;
use std::io::{self, Write};

use unrouted_core::phrase::{count, list};
use unrouted_core::{Finding, Name, Report, Severity};

use super::verdict::{Mood, Verdict, not_examined, of_cluster};
use super::{BAD, BOLD, DIM, DOUBTFUL, NOTABLE, paint};

/// How many findings of one rule and exchange are shown, so that the first screen is not the only thing scrolled away.
const SHOWN: usize = 10;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Detail {
    Brief,
    All,
}

pub(crate) fn write(out: &mut dyn Write, report: &Report, detail: Detail) -> io::Result<()> {
    writeln!(
        out,
        "{}",
        verdict(report, report.findings.iter(), report.complete)
    )?;
    let shown: Vec<&Finding> = report
        .findings
        .iter()
        .filter(|f| detail == Detail::All || f.severity > Severity::Info)
        .collect();
    let mut groups: Vec<&[&Finding]> = shown
        .chunk_by(|left, right| (&left.vhost, &left.exchange) == (&right.vhost, &right.exchange))
        .collect();
    groups.sort_by_key(|group| std::cmp::Reverse(group[0].severity));
    for group in groups {
        writeln!(out, "\n{}", paint(BOLD, heading(group[0])))?;
        for same_rule in group.chunk_by(|left, right| left.rule == right.rule) {
            write_findings(out, same_rule, detail)?;
        }
    }
    writeln!(out)?;
    for gap in &report.gaps {
        writeln!(out, "{} {}", paint(DOUBTFUL, "not examined:"), gap.message)?;
    }
    for note in &report.notes {
        writeln!(out, "{} {note}", paint(NOTABLE, "note:"))?;
    }
    let hidden = report.findings.len() - shown.len();
    if hidden > 0 {
        writeln!(
            out,
            "{} --all also shows {} of severity info",
            paint(NOTABLE, "note:"),
            count(hidden, "finding")
        )?;
    }
    writeln!(out, "{}", coverage(report))
}

fn heading(finding: &Finding) -> String {
    match &finding.exchange {
        Some(exchange) => format!("Exchange {exchange} in vhost {}", finding.vhost),
        None if finding.vhost.is_empty() => "The cluster".to_owned(),
        None => format!("Queues and policies in vhost {}", finding.vhost),
    }
}

/// Of these findings, which may be only some of the report's.
pub(crate) fn verdict<'f>(
    report: &Report,
    findings: impl Iterator<Item = &'f Finding>,
    is_complete: bool,
) -> Verdict {
    let (mut by_rule, mut warnings) = (BTreeMap::<&str, usize>::new(), 0);
    for finding in findings {
        warnings += usize::from(finding.severity == Severity::Warning);
        if finding.severity == Severity::Error {
            *by_rule.entry(finding.rule).or_default() += 1;
        }
    }
    let errors = list(by_rule.into_iter().map(|(rule, number)| match rule {
        "dead-binding" | "stale-route" | "broken-route" | "missing-exchange" | "missing-queue"
        | "missing-binding" => count(number, &rule.replace('-', " ")),
        "partition" => "the cluster is partitioned".to_owned(),
        "resource-alarm" => "an alarm blocks publishers".to_owned(),
        rule => count(number, &format!("{rule} error")),
    }));
    let mut verdict = if !errors.is_empty() {
        Mood::Bad.says(
            "Fault",
            format!("{errors}. Messages do not go where they should."),
        )
    } else if !is_complete {
        Mood::Doubtful.says(
            "Incomplete",
            "no fault was found, but not everything could be examined.",
        )
    } else if report.counts.accepted > 0 {
        Mood::Good.says("OK", "no fault that the baseline does not have.")
    } else if !report.probed_nodes.is_empty() {
        Mood::Good.says("OK", "every probe was routed as the bindings say.")
    } else if report.nodes.is_empty() {
        Mood::Good.says(
            "OK",
            "no fault in what is declared. Whether the nodes route it was not examined.",
        )
    } else if report.counts.ignored > 0 {
        Mood::Good.says("OK", "no fault, apart from the rules that were ignored.")
    } else {
        Mood::Good.says("OK", "no fault in the routing tables that were examined.")
    };
    if warnings > 0 {
        verdict.text += &format!(" {} below.", count(warnings, "warning"));
    }
    verdict.text += &of_cluster(report.cluster.as_ref());
    verdict
}

fn write_findings(out: &mut dyn Write, findings: &[&Finding], detail: Detail) -> io::Result<()> {
    let shown = if detail == Detail::All {
        findings
    } else {
        &findings[..findings.len().min(SHOWN)]
    };
    for (place, finding) in shown.iter().enumerate() {
        let style = match finding.severity {
            Severity::Error => BAD,
            Severity::Warning => DOUBTFUL,
            _ => NOTABLE,
        };
        writeln!(
            out,
            "  {} {}",
            paint(
                style,
                format_args!("{}[{}]", finding.severity.as_str(), finding.rule)
            ),
            finding.message
        )?;
        for detail in finding.details.iter().chain(&finding.trace) {
            writeln!(out, "      {detail}")?;
        }
        // Neighbours usually have the same remedy, which is then said once.
        let next = shown.get(place + 1);
        if next.is_none() && shown.len() < findings.len() {
            writeln!(
                out,
                "  {}",
                paint(
                    DIM,
                    format_args!(
                        "... and {} more; --all shows them",
                        findings.len() - shown.len()
                    )
                )
            )?;
        }
        if next.is_none_or(|next| next.advice != finding.advice) {
            writeln!(out, "    {} {}", paint(BOLD, "What to do:"), finding.advice)?;
        }
    }
    Ok(())
}

/// Where a finding is, in a few words.
pub(crate) fn place(finding: &Finding) -> String {
    if finding.vhost.is_empty() {
        return "the cluster".to_owned();
    }
    let exchange = finding
        .exchange
        .as_ref()
        .map(|exchange| format!("exchange {exchange} in "));
    format!("{}vhost {}", exchange.unwrap_or_default(), finding.vhost)
}

/// All that a finding says, a line for each part.
pub(crate) fn in_full(finding: &Finding) -> String {
    let lines = [&finding.message]
        .into_iter()
        .chain(&finding.details)
        .chain(&finding.trace)
        .chain([&finding.advice]);
    lines.map(String::as_str).collect::<Vec<_>>().join("\n")
}

pub(crate) fn coverage(report: &Report) -> String {
    let counts = &report.counts;
    let objects = [
        (counts.exchanges, "exchange"),
        (counts.queues, "queue"),
        (counts.bindings, "binding"),
    ];
    let mut examined = format!(
        "{} in {}",
        list(objects.map(|(number, noun)| count(number, noun))),
        count(counts.vhosts, "vhost")
    );
    let mut missed = Vec::new();
    if counts.contracts > 0 {
        examined += &format!(", with {}", count(counts.contracts, "contract"));
    }
    if !report.probed_nodes.is_empty() {
        let nodes = list(report.probed_nodes.iter().map(Name::bare));
        examined += &format!(", by {} through {nodes}", count(counts.probes, "probe"));
        missed.push("stale routes that no probe's key matches".to_owned());
    } else if report.nodes.is_empty() {
        missed.push("any routing table".to_owned());
    } else {
        let mut builds: Vec<String> = report
            .nodes
            .iter()
            .map(|node| {
                [node.version.as_deref(), node.store]
                    .into_iter()
                    .flatten()
                    .collect::<Vec<_>>()
                    .join(" on ")
            })
            .collect();
        builds.sort();
        builds.dedup();
        let names = list(report.nodes.iter().map(|node| &node.name).map(Name::bare));
        examined += &format!(
            ", against the routing tables of {names} ({})",
            builds.join(", ")
        );
    }
    if let Some(cluster) = &report.cluster {
        examined += &format!(", of cluster {cluster}");
    }
    if let Some(time) = &report.taken_at {
        examined += &format!(", as of {}", unrouted_core::escape(time.as_bytes()));
    }
    if !report.gaps.is_empty() {
        missed.push(format!("{} above", count(report.gaps.len(), "gap")));
    }
    if report.unaudited_exchanges > 0 {
        missed.push(format!(
            "the bindings of {}, as noted above",
            count(report.unaudited_exchanges, "exchange")
        ));
    }
    if counts.accepted > 0 {
        missed.push(format!(
            "{} in the baseline",
            count(counts.accepted, "finding")
        ));
    }
    if counts.ignored > 0 {
        missed.push(count(counts.ignored, "ignored finding"));
    }
    format!(
        "Examined: {examined}. {}",
        not_examined(missed, &report.not_examined)
    )
}
