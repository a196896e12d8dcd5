//! The evidence for a dead binding: which part of it each node's routing table lacks.
//!
//! The *trie* of a topic exchange has an *edge* for each word of a key. A *break* is the first edge
//! that is missing, or the binding's own row if every edge is there. A *role* names one of a node's
//! tables by its use, such as the listing or the topic trie.

use super::{Audit, BindingFault};
use crate::model::finding::{Break, Finding, Missing};
use crate::model::name::Name;
use crate::model::node::Role;
use crate::routing::route::topic;

#[derive(PartialEq)]
enum MissingPart {
    InTrie(Break),
    /// The binding's row in a table that is not a trie.
    RowIn(Role),
    /// The table could not be read, so only the node's own router shows the fault.
    Unknown,
}

/// Adds a line of evidence for each group of nodes that lack the same part.
pub(super) fn add_to(finding: &mut Finding, audit: &Audit<'_>, fault: &BindingFault) {
    let mut groups: Vec<(MissingPart, Vec<usize>)> = Vec::new();
    for &node in &fault.nodes {
        let part = match audit.role(&fault.exchange, node) {
            Some(Role::Trie) => MissingPart::InTrie(find_break(audit, fault, node)),
            Some(role) => MissingPart::RowIn(role),
            None => MissingPart::Unknown,
        };
        if let MissingPart::InTrie(at) = &part {
            let name = audit.snapshot.nodes[node].name.clone();
            finding.breaks_by_node.push((name, at.clone()));
        }
        match groups.iter_mut().find(|(known, _)| *known == part) {
            Some((_, nodes)) => nodes.push(node),
            None => groups.push((part, vec![node])),
        }
    }
    finding.breaks_at = finding.breaks_by_node.first().map(|(_, at)| at.clone());

    for (part, nodes) in &groups {
        // With only one group, the finding's message has named the nodes already.
        let on_nodes = if groups.len() > 1 {
            format!(" {}", audit.on_nodes(nodes))
        } else {
            String::new()
        };
        finding.details.push(part.describe(&on_nodes));
    }
}

/// Follows the words of the binding's key through a node's trie, as far as they go.
fn find_break(audit: &Audit<'_>, fault: &BindingFault, node: usize) -> Break {
    let key = &fault.binding.key;
    let tables = audit.snapshot.nodes[node]
        .view(audit.name, &fault.exchange, &[])
        .tables;
    // The number of leading words that the trie has is also the index of the first that it lacks.
    let position = topic::prefixes(key)
        .take_while(|path| tables.branch(path).is_some())
        .count();
    match topic::words(key).nth(position) {
        Some(word) => Break {
            position,
            word: word.into(),
            missing: Missing::Edge,
        },
        // The trie has every word, so it is the binding's own row that is missing.
        None => Break {
            position,
            word: topic::words(key).last().map(Name::from).unwrap_or_default(),
            missing: Missing::Binding,
        },
    }
}

impl MissingPart {
    fn describe(&self, on_nodes: &str) -> String {
        let evidence = match self {
            Self::InTrie(Break {
                missing: Missing::Edge,
                position,
                word,
            }) => {
                format!("the table lacks word {} of its key, {word}", position + 1)
            }
            Self::InTrie(Break {
                missing: Missing::Binding,
                ..
            }) => "the table has every word of its key, but no entry for the binding".to_owned(),
            Self::RowIn(role) => format!("it has no entry in the {}", role.describe()),
            Self::Unknown => {
                return format!(
                    "RabbitMQ was asked where an example message would go, and it did not use \
                     this binding{on_nodes}."
                );
            }
        };
        format!("This binding is missing from the routing table{on_nodes}: {evidence}.")
    }
}
