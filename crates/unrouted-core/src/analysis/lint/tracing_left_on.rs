//! Finds tracing that an interrupted `probe` or `sample` has left on.
//!
//! The node then still copies every message of the vhost to the firehose. Those commands leave a
//! *mark*, a [`TracingMark`], until they have switched tracing off again. Tracing that someone else
//! switched on has no mark, and is not reported.

use super::context::LintContext;
use crate::model::finding::{Finding, Involved};
use crate::model::rule::Rule;
use crate::model::tracing_mark::TracingMark;

pub(super) fn check(context: &LintContext<'_, '_>) -> Vec<Finding> {
    let members = &context.snapshot.members;
    let mut findings = Vec::new();
    for mark in &context.vhost.tracing {
        // A run that is still going has an exclusive queue with the mark's name.
        let is_still_running = context
            .vhost
            .queues
            .contains_key(&TracingMark::name(&mark.node));
        // An empty list means that the members are not known.
        let has_node_left = !members.is_empty() && !members.contains(&mark.node);
        let is_off = mark.is_on == Some(false);
        if !is_still_running && !has_node_left && !is_off {
            findings.push(describe(context, mark));
        }
    }
    findings
}

fn describe(context: &LintContext<'_, '_>, mark: &TracingMark) -> Finding {
    let node = mark.node.bare();
    let message = format!(
        "an interrupted `unrouted probe` or `unrouted sample` left tracing on at node {node}, \
         which adds work for every message"
    );
    let advice = format!(
        "Run `unrouted probe --restore` with the --api of {node}. Another node's --api works too, \
         if you add --dist or --ctl."
    );
    let mut finding = context.warning(Rule::TracingLeftOn, message, advice);
    finding.nodes.push(mark.node.clone());
    if mark.is_on.is_none() {
        let caveat = "The node's tracing setting was not read, so tracing may be off by now.";
        finding.details.push(caveat.into());
    }
    finding.involving(Involved::Node(mark.node.clone()))
}
