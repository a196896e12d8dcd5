//! Finds topic bindings with the empty key on the v4 topic tables of RabbitMQ 4.3.
//!
//! In those tables all exchanges share one root, and a binding with the empty key is stored there.

use super::context::LintContext;
use crate::model::finding::Finding;
use crate::model::node::TrieVersion;
use crate::model::rule::Rule;
use crate::model::topology::ExchangeType;

const ADVICE: &str = "Run `rabbitmqctl enable_feature_flag topic_binding_projection_v5`, which \
                      needs RabbitMQ 4.3.1 or later. An upgrade alone does not enable this fix.";

pub(super) fn check(context: &LintContext<'_, '_>) -> Vec<Finding> {
    let nodes = &context.snapshot.nodes;
    if !nodes
        .iter()
        .any(|node| node.layout.trie == Some(TrieVersion::V4))
    {
        return Vec::new();
    }
    let mut findings = Vec::new();
    for (source, binding) in context.bindings_of(&[ExchangeType::Topic]) {
        if binding.key.is_empty() {
            let message = format!(
                "binding {binding} gets the empty-key messages of every topic exchange in every \
                 vhost, because of a bug in the topic routing tables of RabbitMQ 4.3"
            );
            let finding = context.warning(Rule::SharedEmptyKey, message, ADVICE);
            findings.push(finding.at_binding(source, binding));
        }
    }
    findings
}
