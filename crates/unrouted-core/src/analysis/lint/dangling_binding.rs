//! A binding from or to something that is not declared.

use super::{Rule, Subject};
use crate::model::finding::Finding;
use crate::model::name::Name;
use crate::model::topology::{Binding, Destination};

pub(super) const RULE: Rule = Rule {
    id: "dangling-binding",
    check,
};

fn check(subject: &Subject<'_, '_>) -> Vec<Finding> {
    let vhost = subject.vhost;
    // On a live broker the lists are read one after another, so only a second look tells this from a busy client.
    let is_settled = |source: &Name, binding: &Binding| {
        let is_confirmed = subject
            .audit
            .recheck_of(source, binding)
            .is_some_and(|recheck| !recheck.changed);
        subject.snapshot.taken_at.is_none()
            || (is_confirmed && !subject.audit.is_one_sided(source, binding))
    };
    let mut findings = Vec::new();
    for (source, bindings) in &vhost.bindings {
        let missing_source = Some(Destination::exchange(source.clone()))
            .filter(|source| vhost.has(source) == Some(false));
        for binding in bindings {
            let missing = missing_source.as_ref().or(Some(&binding.destination)
                .filter(|destination| vhost.has(destination) == Some(false)));
            let Some(missing) = missing.filter(|_| is_settled(source, binding)) else {
                continue;
            };
            let message = format!("binding {binding} needs {missing}, which is not declared");
            let advice = "Declare it, or remove the binding. A broker refuses to import a binding that lacks one of its ends.";
            let details = subject.unless_unexported(if missing.is_queue() {
                vhost.known.queues
            } else {
                vhost.known.exchanges
            });
            findings.push(Finding {
                details,
                ..subject
                    .warning(&RULE, message, advice)
                    .at_binding(source, binding)
            });
        }
    }
    findings
}
