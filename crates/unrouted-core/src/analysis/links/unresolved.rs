//! Finds policies that federate from an upstream or a set that does not exist.
//!
//! RabbitMQ accepts such a policy, starts no link, and shows no error.
//!
//! A problem *may hide a link* if it only says that something was not read or could not be decided.
//! On a live broker that gives a gap, and not a finding.

use std::collections::{BTreeMap, BTreeSet};

use super::{LinkContext, LinkResults};
use crate::model::coverage::{Gap, GapKind};
use crate::model::finding::{Finding, Involved, Severity};
use crate::model::links::LinkStatus;
use crate::model::name::Name;
use crate::model::phrase::{agree, list};
use crate::model::rule::Rule;
use crate::model::topology::Destination;
use crate::routing::links::FeedProblem;

/// What is wrong with one policy, and the exchanges and queues that it applies to.
#[derive(Default)]
struct PolicyProblems<'p> {
    problems: BTreeSet<FeedProblem<'p>>,
    objects: BTreeSet<&'p Destination>,
}

pub(super) fn check(context: &LinkContext<'_, '_>, results: &mut LinkResults) {
    let has_known_state = reported_downstreams(context);
    let mut by_policy = BTreeMap::<(&Name, &Name), PolicyProblems<'_>>::new();
    for unresolved in context.links.unresolved() {
        // An account that may not read upstreams can still see the states of their links. If those
        // states are known, there is no gap, and `down` reports the links that failed.
        let downstream = (unresolved.vhost, &unresolved.downstream);
        if unresolved.problem.may_hide_a_link() && has_known_state.get(&downstream) == Some(&true) {
            continue;
        }
        let policy = (unresolved.vhost, unresolved.policy);
        let found = by_policy.entry(policy).or_default();
        found.problems.insert(unresolved.problem);
        found.objects.insert(&unresolved.downstream);
    }
    for ((vhost, policy), found) in &by_policy {
        let finding = describe(context, vhost, policy, found);
        results.findings.extend(finding);
        // A file without upstreams is not expected to show links at all.
        if context.is_live()
            && found
                .problems
                .iter()
                .any(|problem| problem.may_hide_a_link())
        {
            let message = format!(
                "the federation links of {} in vhost {vhost}, because it is not known which \
                 upstreams policy {policy} selects. To see which links run, use `rabbitmqctl \
                 federation_status`",
                list(&found.objects)
            );
            let gap = Gap::new(GapKind::UnreadLinks, message);
            results.gaps.push(gap.in_vhost(vhost));
        }
    }
}

/// The exchanges and queues for which a node reports links, by vhost. The value says whether each of
/// those links is known to run or to be down.
fn reported_downstreams<'a>(
    context: &LinkContext<'_, 'a>,
) -> BTreeMap<(&'a Name, &'a Destination), bool> {
    let mut downstreams = BTreeMap::new();
    for (name, vhost) in &context.snapshot.vhosts {
        for link in vhost.links.federation.iter().flatten() {
            let is_known = downstreams.entry((name, &link.downstream)).or_insert(true);
            *is_known &= matches!(link.status, LinkStatus::Running | LinkStatus::Down { .. });
        }
    }
    downstreams
}

/// What the policy federates from, and how serious that is. `None` if the problem is a limit of
/// what was read. To select no upstream is only a warning, because some set-ups add them later.
fn fault(problem: FeedProblem<'_>) -> Option<(Severity, String)> {
    Some(match problem {
        FeedProblem::NoSuchUpstream(name) => (
            Severity::Error,
            format!("upstream {name}, which does not exist"),
        ),
        FeedProblem::NoSuchSet(name) => (
            Severity::Error,
            format!("upstream set {name}, which does not exist"),
        ),
        FeedProblem::NoSuchSetMember { set, upstream } => (
            Severity::Error,
            format!("upstream {upstream} of set {set}, and that upstream does not exist"),
        ),
        FeedProblem::EmptySet(name) => (
            Severity::Warning,
            format!("upstream set {name}, which has no upstream"),
        ),
        FeedProblem::NoMatch(pattern) => (
            Severity::Warning,
            format!("the upstreams that match {pattern}, and none does"),
        ),
        FeedProblem::UnknownPattern(_)
        | FeedProblem::UnreadUpstreams
        | FeedProblem::AmbiguousPolicy => return None,
    })
}

/// `None` if every problem is only a limit of what was read.
fn describe(
    context: &LinkContext<'_, '_>,
    vhost: &Name,
    policy: &Name,
    found: &PolicyProblems<'_>,
) -> Option<Finding> {
    let problems = found.problems.iter().copied();
    let faults: Vec<(Severity, String)> = problems.filter_map(fault).collect();
    let severity = faults.iter().map(|(severity, _)| *severity).max()?;
    let (_, first) = faults.first()?;
    let message = format!("policy {policy} federates from {first}");
    let advice = format!(
        "Correct the policy, or declare the upstreams that it should use in vhost {vhost}. If it \
         names an upstream set, that set must include them. A policy sees only the upstreams and \
         sets of its own vhost."
    );
    let mut finding = Finding::new(Rule::LinkDown, severity, vhost, message, advice)
        .involving(Involved::Policy(policy.clone()));
    for (_, other) in faults.iter().skip(1) {
        let detail = format!("It also federates from {other}.");
        finding.details.push(detail);
    }
    finding.details.push(format!(
        "So {} {} no messages from there.",
        list(&found.objects),
        agree(found.objects.len(), "gets", "get")
    ));
    if !context.is_live() {
        let caveat = "If another file declares what is missing, check both files together.";
        finding.details.push(caveat.into());
    }
    Some(finding)
}
