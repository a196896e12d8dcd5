//! A check's report as text: the verdict, the findings by exchange, and what was examined.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use unrouted_core::phrase::{count, list};
use unrouted_core::{Finding, Name, NodeSummary, Report, Rule, Severity, escape};

use super::verdict::{Verdict, cluster_sentence, not_examined};
use super::{BAD, BOLD, DIM, DOUBTFUL, NOTABLE, paint, repeats};

/// How many findings of one rule and one exchange a brief report shows. More would push the
/// verdict off the screen.
const MAX_SHOWN: usize = 10;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Detail {
    /// At most [`MAX_SHOWN`] of a kind, and none of severity info.
    Brief,
    All,
}

pub(crate) fn write(out: &mut dyn Write, report: &Report, detail: Detail) -> io::Result<()> {
    writeln!(
        out,
        "{}",
        verdict(report, report.findings.iter(), report.complete)
    )?;

    let shown = shown_findings(report, detail);
    for group in by_exchange(&shown) {
        writeln!(out, "\n{}", paint(BOLD, heading(group)))?;
        for of_one_rule in group.chunk_by(|left, right| left.rule == right.rule) {
            write_with_advice(out, of_one_rule, detail)?;
        }
    }

    writeln!(out)?;
    for gap in &report.gaps {
        writeln!(out, "{} {}", paint(DOUBTFUL, "not examined:"), gap.message)?;
    }
    let note_label = paint(NOTABLE, "note:");
    for note in report
        .notes
        .iter()
        .chain(&note_on_hidden_findings(report, detail))
    {
        writeln!(out, "{note_label} {note}")?;
    }
    writeln!(out, "{}", coverage(report))
}

pub(super) fn shown_findings(report: &Report, detail: Detail) -> Vec<Finding> {
    if detail == Detail::All {
        return report.findings.clone();
    }
    let findings = report.findings.iter();
    let serious: Vec<&Finding> = findings.filter(|it| it.severity > Severity::Info).collect();
    repeats::say_once(&serious)
}

pub(super) fn note_on_hidden_findings(report: &Report, detail: Detail) -> Option<String> {
    let hidden = report.count(Severity::Info);
    (detail == Detail::Brief && hidden > 0).then(|| {
        format!(
            "add --all to see {} of severity info",
            count(hidden, "finding")
        )
    })
}

/// The first line of a report. The console passes only the findings that its user may see.
pub(crate) fn verdict<'f>(
    report: &Report,
    findings: impl Iterator<Item = &'f Finding>,
    is_complete: bool,
) -> Verdict {
    let mut errors_by_rule = BTreeMap::<&str, usize>::new();
    let mut warnings = 0;
    let mut lost_in_queues = 0_usize;
    for finding in findings {
        lost_in_queues = lost_in_queues.saturating_add(finding.count.unwrap_or(0) as usize);
        match finding.severity {
            Severity::Error => *errors_by_rule.entry(finding.rule).or_default() += 1,
            Severity::Warning => warnings += 1,
            // Findings of severity info do not affect the verdict.
            _ => {}
        }
    }

    // Errors come before gaps. An "OK" can have warnings, but not over messages that a queue lost.
    let mut verdict = if !errors_by_rule.is_empty() {
        let about_files = [
            Rule::InvalidDefinition.id(),
            Rule::ConflictingDefinition.id(),
        ];
        let is_only_about_files = errors_by_rule.keys().all(|rule| about_files.contains(rule));
        let errors = errors_by_rule
            .into_iter()
            .map(|(rule, number)| count_errors(rule, number));
        let effect = match is_only_about_files {
            true => "An import will not give what the files mean.",
            false => "Messages do not go where they should.",
        };
        Verdict::bad("Fault", format!("{}. {effect}", list(errors)))
    } else if !is_complete {
        Verdict::doubtful(
            "Incomplete",
            "no fault was found, but not everything could be checked. See \"Not examined\" for \
             what was left out.",
        )
    } else if lost_in_queues > 0 {
        Verdict::doubtful("Losses", what_is_ok(report))
    } else {
        Verdict::good("OK", what_is_ok(report))
    };
    if lost_in_queues > 0 {
        verdict.text += &format!(" Queues have lost {}.", count(lost_in_queues, "message"));
    }
    if warnings > 0 {
        verdict.text += &format!(" See {} below.", count(warnings, "warning"));
    }
    verdict.text += &cluster_sentence(report.cluster.as_ref());
    verdict
}

fn count_errors(rule_id: &str, number: usize) -> String {
    match Rule::from_id(rule_id) {
        Some(Rule::DeadBinding) => count(number, "dead binding"),
        Some(Rule::StaleRoute) => count(number, "stale route"),
        Some(Rule::BrokenRoute) => count(number, "broken route"),
        Some(Rule::MissingExchange) => count(number, "missing exchange"),
        Some(Rule::MissingQueue) => count(number, "missing queue"),
        Some(Rule::MissingBinding) => count(number, "missing binding"),
        Some(Rule::LinkDown) => count(number, "broken link"),
        Some(Rule::InvalidDefinition) => count(number, "invalid definition"),
        Some(Rule::ConflictingDefinition) => count(number, "conflicting definition"),
        Some(Rule::Partition) => "the cluster is partitioned".to_owned(),
        Some(Rule::ResourceAlarm) => "an alarm blocks publishers".to_owned(),
        _ => count(number, &format!("{rule_id} error")),
    }
}

/// An "OK" says only as much as the check has shown. `accepted` counts the findings that a baseline
/// hides, and `nodes` lists the nodes whose routing tables were read.
fn what_is_ok(report: &Report) -> &'static str {
    if report.counts.accepted > 0 {
        "no new fault. The findings in the baseline are not shown."
    } else if !report.probed_nodes.is_empty() {
        "every probe was routed as the bindings say."
    } else if report.nodes.is_empty() {
        "no fault in what is declared. The nodes' routing tables were not examined."
    } else if report.counts.ignored > 0 {
        "no fault, apart from what was ignored."
    } else {
        "no fault in the routing tables that were examined."
    }
}

/// One group for each exchange, starting with the group that has the most severe finding. A
/// report sorts its findings by vhost, exchange, severity and rule. So those of one exchange are
/// next to each other, and the first of them is the most severe.
pub(super) fn by_exchange(findings: &[Finding]) -> Vec<&[Finding]> {
    let mut groups: Vec<&[Finding]> = findings
        .chunk_by(|left, right| left.vhost == right.vhost && left.exchange == right.exchange)
        .collect();
    groups.sort_by_key(|group| Reverse(group[0].severity));
    groups
}

pub(super) fn heading(group: &[Finding]) -> String {
    let is_about_link = |finding: &Finding| {
        let rules = [
            Rule::LinkDown,
            Rule::DeadEndLink,
            Rule::ShovelLoop,
            Rule::MissingLink,
            Rule::DifferentLink,
            Rule::ExtraLink,
        ];
        rules.into_iter().any(|rule| finding.has_rule(rule))
    };
    let finding = &group[0];
    match &finding.exchange {
        Some(exchange) => format!("Exchange {exchange} in vhost {}", finding.vhost),
        None if finding.vhost.is_empty() => "The cluster".to_owned(),
        None if group.iter().all(is_about_link) => {
            format!("Shovels and federation in vhost {}", finding.vhost)
        }
        None if group.iter().any(is_about_link) => {
            format!("Queues, policies and links in vhost {}", finding.vhost)
        }
        None => format!("Queues and policies in vhost {}", finding.vhost),
    }
}

/// Where several findings in a row have the same advice, it is written once, after the last.
fn write_with_advice(out: &mut dyn Write, findings: &[Finding], detail: Detail) -> io::Result<()> {
    let shown = match detail {
        Detail::All => findings,
        Detail::Brief => &findings[..findings.len().min(MAX_SHOWN)],
    };
    let left_out = findings.len() - shown.len();
    for (position, finding) in shown.iter().enumerate() {
        write_finding(out, finding)?;
        let next = shown.get(position + 1);
        if next.is_none() && left_out > 0 {
            let more = format!("... and {left_out} more. Add --all to see every finding");
            writeln!(out, "  {}", paint(DIM, more))?;
        }
        if next.is_none_or(|next| next.advice != finding.advice) {
            writeln!(out, "    {} {}", paint(BOLD, "What to do:"), finding.advice)?;
        }
    }
    Ok(())
}

fn write_finding(out: &mut dyn Write, finding: &Finding) -> io::Result<()> {
    let style = match finding.severity {
        Severity::Error => BAD,
        Severity::Warning => DOUBTFUL,
        _ => NOTABLE,
    };
    let label = format!("{}[{}]", finding.severity.as_str(), finding.rule);
    writeln!(out, "  {} {}", paint(style, label), finding.message)?;
    for line in finding.details.iter().chain(&finding.trace) {
        writeln!(out, "      {line}")?;
    }
    Ok(())
}

/// Where a finding is, such as `exchange "orders" in vhost "/"`.
pub(crate) fn place(finding: &Finding) -> String {
    if finding.vhost.is_empty() {
        return "the cluster".to_owned();
    }
    match &finding.exchange {
        Some(exchange) => format!("exchange {exchange} in vhost {}", finding.vhost),
        None => format!("vhost {}", finding.vhost),
    }
}

/// A finding's message, details, trace and advice, as lines without colour.
pub(crate) fn full_text(finding: &Finding) -> String {
    let mut lines = vec![finding.message.as_str()];
    lines.extend(finding.details.iter().map(String::as_str));
    lines.extend(finding.trace.iter().map(String::as_str));
    lines.push(&finding.advice);
    lines.join("\n")
}

/// The last line of a report: what was examined, and what was not.
pub(crate) fn coverage(report: &Report) -> String {
    let left_out = not_examined(what_was_left_out(report), &report.not_examined);
    format!("Examined: {}. {left_out}", what_was_examined(report))
}

fn what_was_examined(report: &Report) -> String {
    let counts = &report.counts;
    let mut parts = vec![format!(
        "{}, {} and {} in {}",
        count(counts.exchanges, "exchange"),
        count(counts.queues, "queue"),
        count(counts.bindings, "binding"),
        count(counts.vhosts, "vhost")
    )];
    if counts.contracts > 0 {
        parts.push(format!("with {}", count(counts.contracts, "contract")));
    }
    if !report.probed_nodes.is_empty() {
        let nodes = list(report.probed_nodes.iter().map(Name::bare));
        parts.push(format!(
            "by {} through {nodes}",
            count(counts.probes, "probe")
        ));
    } else if !report.nodes.is_empty() {
        let nodes = list(report.nodes.iter().map(|node| node.name.bare()));
        parts.push(format!(
            "against the routing tables of {nodes} ({})",
            versions(&report.nodes)
        ));
    }
    if let Some(cluster) = &report.cluster {
        parts.push(format!("of cluster {cluster}"));
    }
    if let Some(time) = &report.taken_at {
        parts.push(format!("as of {}", escape(time.as_bytes())));
    }
    parts.join(", ")
}

/// Each different version and store, such as `3.13.7 on Mnesia`. Files may not tell both.
fn versions(nodes: &[NodeSummary]) -> String {
    let mut versions = BTreeSet::new();
    for node in nodes {
        let known: Vec<&str> = [node.version.as_deref(), node.store]
            .into_iter()
            .flatten()
            .collect();
        versions.insert(known.join(" on "));
    }
    Vec::from_iter(versions).join(", ")
}

fn what_was_left_out(report: &Report) -> Vec<String> {
    let counts = &report.counts;
    let mut items = Vec::new();
    if !report.probed_nodes.is_empty() {
        let stale_routes = "routes that a node still uses after their binding was removed, unless \
                            a probe matched them (`unrouted check` with --dist or --ctl sees all)";
        items.push(stale_routes.to_owned());
    } else if report.nodes.is_empty() {
        items.push("any routing table".to_owned());
    }
    if !report.gaps.is_empty() {
        items.push(format!("{} listed above", count(report.gaps.len(), "item")));
    }
    if report.unaudited_exchanges > 0 {
        let exchanges = count(report.unaudited_exchanges, "exchange");
        items.push(format!("the bindings of {exchanges}, as noted above"));
    }
    if counts.accepted > 0 {
        items.push(format!(
            "{} in the baseline",
            count(counts.accepted, "finding")
        ));
    }
    if counts.ignored > 0 {
        items.push(count(counts.ignored, "ignored finding"));
    }
    items
}
