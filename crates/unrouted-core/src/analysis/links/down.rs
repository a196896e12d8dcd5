//! Finds the shovels and federation links that are declared and do not run.
//!
//! On a live broker, a link that is not known to run and not known to be down is a gap. A *feed* is
//! one upstream of one federated exchange or queue.

use std::collections::{BTreeMap, BTreeSet};

use super::{LinkContext, LinkResults, federation_title, feed_finding, feed_title};
use crate::model::coverage::{Gap, GapKind};
use crate::model::finding::{Finding, Severity};
use crate::model::links::LinkStatus;
use crate::model::name::Name;
use crate::model::phrase::{agree, excerpt, list};
use crate::model::rule::Rule;
use crate::model::topology::Extent;
use crate::routing::links::{Feed, Intake, ResolvedShovel, SourceBinding};

const MAX_ERROR_CHARACTERS: usize = 400;

const FIX_SHOVEL_ERROR: &str = "Correct what the error names: declare a missing queue or \
    exchange again with its bindings, \
    start a node that is down, or correct the shovel's URI, password or permissions. The \
    shovel then starts again by itself, unless its reconnect delay is 0. The broker's log has \
    the details.";
const FIX_FEED_ERROR: &str = "Correct what the error names: start an upstream broker that is down, or correct the \
    upstream's URI, password or permissions. The link then starts again by itself. The \
    broker's log has the details.";
const FIND_SHOVEL_ERROR: &str = "Look for the shovel's name in the broker's log, and check its \
                                 URIs, accounts and vhosts.";
const FIND_FEED_ERROR: &str = "Look for the upstream's name in the broker's log. Check that every \
                               node has the federation plugin, and that the downstream exchange \
                               or queue is up.";

/// What is known about a link that does not run.
enum Failure<'a> {
    Error(&'a str),
    Absent,
    PluginOff,
}

/// Why it is not known whether a link runs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum UnknownState {
    Unread,
    Unsettled,
    /// No node that was read has the link, but another node may.
    OnUnreadNode,
}

/// The titles of the links whose state is not known, by vhost and reason.
type UnknownStates = BTreeMap<(Name, UnknownState), Vec<String>>;

/// Goes through the shovels, the federation links that policies ask for, and the failed links that
/// only a node's report shows. Each link that is down gives a finding. Those whose state is not
/// known give one gap for each vhost and reason.
pub(super) fn check(context: &LinkContext<'_, '_>, results: &mut LinkResults) {
    let mut unknown = UnknownStates::new();
    for shovel in context.links.shovels() {
        match failure(context, shovel.status()) {
            // The shovel runs, but it may still have lost the binding that feeds it.
            Ok(None) => results.findings.extend(lost_binding(context, shovel)),
            Ok(Some(failure)) => {
                let finding = describe_shovel(context, shovel, &failure);
                results.findings.extend(finding);
            }
            Err(why) => {
                if let Some(vhost) = context.vhost_of(shovel) {
                    let titles = unknown.entry((vhost, why)).or_default();
                    titles.push(context.shovel_title(shovel));
                }
            }
        }
    }

    // The vhost, downstream and upstream of each federation link that has been dealt with.
    let mut seen = BTreeSet::new();
    for feed in context.links.feeds() {
        // A set can name one upstream several times. Those feeds share one status.
        if !seen.insert((feed.vhost, &feed.downstream, &feed.upstream.name)) {
            continue;
        }
        match failure(context, feed.status) {
            Ok(None) => {}
            Ok(Some(failure)) => results.findings.push(describe_feed(feed, &failure)),
            Err(why) => {
                let titles = unknown.entry((feed.vhost.clone(), why)).or_default();
                titles.push(feed_title(feed));
            }
        }
    }

    // An account that may not read upstreams still sees the states of their links.
    for (name, vhost) in &context.snapshot.vhosts {
        for link in vhost.links.federation.iter().flatten() {
            let mut unresolved = context.links.unresolved_into(name, &link.downstream);
            // The loop above saw only the links that a known policy asks for. Another link counts
            // only if a policy that was not read or not resolved may ask for it.
            let may_be_asked_for = vhost.known.policies == Extent::Unread
                || unresolved.any(|feed| feed.problem.may_hide_a_link());
            if let LinkStatus::Down { error } = &link.status
                && may_be_asked_for
                && seen.insert((name, &link.downstream, &link.upstream))
            {
                let title = federation_title(&link.upstream, &link.downstream);
                let message = message(&title, &Failure::Error(error));
                let finding = Finding::new(
                    Rule::LinkDown,
                    Severity::Error,
                    name,
                    message,
                    FIX_FEED_ERROR,
                );
                results
                    .findings
                    .push(finding.at_federation_link(&link.upstream, &link.downstream));
            }
        }
    }

    for ((vhost, why), titles) in &unknown {
        results.gaps.push(gap(vhost, *why, titles));
    }
}

/// `Ok(None)` if the link runs, or comes from a file and is assumed to. `Err` if it is not known.
fn failure<'s>(
    context: &LinkContext<'_, '_>,
    status: Option<&'s LinkStatus>,
) -> Result<Option<Failure<'s>>, UnknownState> {
    let mut gaps = context.snapshot.gaps.iter();
    let has_unread_node = gaps.any(|gap| gap.kind == GapKind::UnreadNode);
    match status {
        None if context.is_live() => Err(UnknownState::Unread),
        None | Some(LinkStatus::Running) => Ok(None),
        Some(LinkStatus::Starting) => Err(UnknownState::Unsettled),
        Some(LinkStatus::Down { error }) => Ok(Some(Failure::Error(error))),
        Some(LinkStatus::Absent | LinkStatus::PluginOff) if has_unread_node => {
            Err(UnknownState::OnUnreadNode)
        }
        Some(LinkStatus::Absent) => Ok(Some(Failure::Absent)),
        Some(LinkStatus::PluginOff) => Ok(Some(Failure::PluginOff)),
    }
}

fn message(title: &str, failure: &Failure<'_>) -> String {
    match failure {
        Failure::Error(error) => {
            format!("{title} is down: {}", excerpt(error, MAX_ERROR_CHARACTERS))
        }
        Failure::Absent => format!("{title} is declared, but no node runs it"),
        Failure::PluginOff => format!("{title} is declared, but its plugin is not enabled"),
    }
}

fn describe_shovel<'a>(
    context: &LinkContext<'_, 'a>,
    shovel: &ResolvedShovel<'a>,
    failure: &Failure<'_>,
) -> Option<Finding> {
    let advice = match failure {
        Failure::Error(_) => FIX_SHOVEL_ERROR,
        Failure::Absent => FIND_SHOVEL_ERROR,
        Failure::PluginOff => {
            "Enable the plugin rabbitmq_shovel on every node. That starts every shovel that is \
             declared, so first delete those that are no longer needed."
        }
    };
    let message = message(&context.shovel_title(shovel), failure);
    let mut finding =
        context.shovel_finding(shovel, Rule::LinkDown, Severity::Error, message, advice)?;
    if let Some(source) = shovel.source() {
        finding.details.push(format!(
            "It should move messages from {source} in {} to {}.",
            shovel.source_site, shovel.destination_site
        ));
    }
    if matches!(shovel.intake, Intake::Exchange { .. }) {
        let loss = "It takes from an exchange, so no queue keeps messages for it while it is down.";
        finding.details.push(loss.into());
    }
    Some(finding)
}

/// A finding for a shovel that runs, but is no longer bound to its source exchange.
fn lost_binding<'a>(context: &LinkContext<'_, 'a>, shovel: &ResolvedShovel<'a>) -> Option<Finding> {
    if !shovel.source_site.is_here() {
        return None;
    }
    let problem = match context.links.source_binding(shovel, context.snapshot) {
        SourceBinding::Kept => return None,
        SourceBinding::Lost => "it gets no messages: it has",
        SourceBinding::MayBeLost => "it or another shovel with the same source and key has",
    };
    let message = format!(
        "{} is running, but {problem} lost its binding to {} in {}",
        context.shovel_title(shovel),
        shovel.source()?,
        shovel.source_site,
    );
    let advice = SourceBinding::ADVICE;
    let mut finding =
        context.shovel_finding(shovel, Rule::LinkDown, Severity::Error, message, advice)?;
    let cause = "A shovel binds a queue of its own when it starts. Deleting the exchange removes \
                 that binding, and declaring the exchange again does not bring it back.";
    finding.details.push(cause.into());
    Some(finding)
}

fn describe_feed(feed: &Feed<'_>, failure: &Failure<'_>) -> Finding {
    let advice = match failure {
        Failure::Error(_) => FIX_FEED_ERROR,
        Failure::Absent => FIND_FEED_ERROR,
        Failure::PluginOff => {
            "Enable the plugin rabbitmq_federation on every node. That starts every link that a \
             policy asks for, so first remove those that are no longer needed."
        }
    };
    let message = message(&feed_title(feed), failure);
    let mut finding = feed_finding(feed, Rule::LinkDown, Severity::Error, message, advice);
    finding.details.push(format!(
        "Policy {} says that it should bring messages from {} in {}.",
        feed.policy, feed.source, feed.site
    ));
    finding
}

fn gap(vhost: &Name, why: UnknownState, titles: &[String]) -> Gap {
    let it = agree(titles.len(), "it", "they");
    let reason = match why {
        UnknownState::Unread => format!(
            "The broker did not say whether {it} {}. Use --dist or --ctl. Through the API, the \
             account needs the tag monitoring, and the broker needs the plugins \
             rabbitmq_shovel_management and rabbitmq_federation_management",
            agree(titles.len(), "runs", "run")
        ),
        UnknownState::Unsettled => format!(
            "When the check ended, {it} {} still starting, or had only just started or stopped. \
             Check again in a minute",
            agree(titles.len(), "was", "were")
        ),
        UnknownState::OnUnreadNode => format!(
            "No node that was read runs {}. Check again when every node can be read",
            agree(titles.len(), "it", "them")
        ),
    };
    let links = list(titles);
    // Static shovels are reported under the empty name.
    if vhost.is_empty() {
        let message = format!("the state of {links}. {reason}");
        return Gap::new(GapKind::UnreadLinks, message);
    }
    let message = format!("the state of {links} in vhost {vhost}. {reason}");
    Gap::new(GapKind::UnreadLinks, message).in_vhost(vhost)
}
