//! In the v4 topic tables of 4.3 all exchanges share a root, and a binding with the empty key hangs on it.

use super::{Rule, Subject};
use crate::model::finding::Finding;
use crate::model::topology::ExchangeType;
use crate::read::runtime::TrieVersion;

pub(super) const RULE: Rule = Rule {
    id: "shared-empty-key",
    check,
};

fn check(subject: &Subject<'_, '_>) -> Vec<Finding> {
    if subject
        .snapshot
        .nodes
        .iter()
        .all(|node| node.layout.trie != Some(TrieVersion::V4))
    {
        return Vec::new();
    }
    let empty = subject
        .bindings_of(&[ExchangeType::Topic])
        .filter(|(_, binding)| binding.key.is_empty());
    empty
        .map(|(source, binding)| {
            let message = format!("binding {binding} gets the empty-key messages of every topic exchange in every vhost, because the v4 tables share one root");
            let advice = "Enable the feature flag topic_binding_projection_v5, which came with 4.3.1. Upgrading alone does not.";
            subject.warning(&RULE, message, advice).at_binding(source, binding)
        })
        .collect()
}
