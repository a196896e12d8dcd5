//! Finds bindings whose source or destination is not declared.
//!
//! Such a binding *dangles*. Its source and its destination are its *ends*.

use super::context::LintContext;
use crate::model::finding::Finding;
use crate::model::name::Name;
use crate::model::rule::Rule;
use crate::model::topology::{Binding, Destination};

const ADVICE: &str = "Declare what is missing, or remove the binding. RabbitMQ refuses to import \
                      a binding without its exchange or its queue.";

pub(super) fn check(context: &LintContext<'_, '_>) -> Vec<Finding> {
    let is_missing = |end: &Destination| context.vhost.has(end) == Some(false);
    let mut findings = Vec::new();
    for (source, bindings) in &context.vhost.bindings {
        let source_end = Destination::exchange(source.clone());
        let is_source_missing = is_missing(&source_end);
        for binding in bindings {
            let missing = if is_source_missing {
                &source_end
            } else if is_missing(&binding.destination) {
                &binding.destination
            } else {
                continue;
            };
            if is_certain(context, source, binding) {
                findings.push(describe(context, binding, missing).at_binding(source, binding));
            }
        }
    }
    findings
}

/// Whether the binding really dangles. A live broker's lists are read one after another, so a busy
/// client can make a binding seem to dangle. There, the proof is a recheck: the record that the
/// nodes were asked again.
fn is_certain(context: &LintContext<'_, '_>, source: &Name, binding: &Binding) -> bool {
    let is_from_files = context.snapshot.taken_at.is_none();
    if is_from_files {
        return true;
    }
    let recheck = context.audit.recheck_of(source, binding);
    let is_confirmed = recheck.is_some_and(|recheck| !recheck.changed);
    // In a partition, a binding that only some nodes list is a change on one side, and not damage.
    is_confirmed && !context.audit.is_one_sided(source, binding)
}

fn describe(context: &LintContext<'_, '_>, binding: &Binding, missing: &Destination) -> Finding {
    let known = context.vhost.known;
    let extent = if missing.is_queue() {
        known.queues
    } else {
        known.exchanges
    };
    let message = format!("binding {binding} needs {missing}, which is not declared");
    context
        .warning(Rule::DanglingBinding, message, ADVICE)
        .with_export_caveat(extent)
}
