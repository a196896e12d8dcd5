//! A probe or a sample was cut off, and the node still copies every message of the vhost to the firehose.
//!
//! Tracing that someone else switched on has no mark, and is their business.

use super::{Rule, Subject};
use crate::model::finding::{Finding, Involved};
use crate::model::tracing_mark::TracingMark;

pub(super) const RULE: Rule = Rule {
    id: "tracing-left-on",
    check,
};

fn check(subject: &Subject<'_, '_>) -> Vec<Finding> {
    let members = &subject.snapshot.members;
    let mut findings = Vec::new();
    for mark in &subject.vhost.tracing {
        let is_running = subject
            .vhost
            .queues
            .contains_key(&TracingMark::name(&mark.node));
        let has_left = !members.is_empty() && !members.contains(&mark.node);
        if is_running || has_left || mark.is_on == Some(false) {
            continue;
        }
        let node = mark.node.bare();
        let message =
            format!("a probe or a sample was cut off, and left tracing on at node {node}");
        let advice = format!(
            "Tracing costs the node work for every message. Run `unrouted probe --restore` with the --api of {node}, or with any --api and node access."
        );
        let mut finding = subject
            .warning(&RULE, message, advice)
            .involving(Involved::Node(mark.node.clone()));
        finding.nodes.push(mark.node.clone());
        if mark.is_on.is_none() {
            finding.details.push(
                "That node's own setting was not read, so tracing may have ended since.".into(),
            );
        }
        findings.push(finding);
    }
    findings
}
