//! Which cluster a node is in, from the pages of `identify.erl`.
//!
//! Each *page* of the script's output is an encoded `{Node, Tag, Body}`. The *entry node* is the
//! one that we contacted.

use std::collections::BTreeSet;

use unrouted_core::live::LiveError;
use unrouted_core::phrase::excerpt;
use unrouted_core::term::{Term, decode_prefix, inflate};

/// What a node says about its cluster.
#[derive(Clone, Debug, Default)]
pub(crate) struct Membership {
    pub(crate) cluster_name: String,
    pub(crate) cluster_id: Option<String>,
    pub(crate) members: BTreeSet<String>,
    /// What each member that was asked calls the cluster. They differ where no name was set.
    pub(crate) all_names: BTreeSet<String>,
}

impl Membership {
    /// Adds what one page says.
    pub(super) fn accept(&mut self, page: &[u8]) -> Result<(), LiveError> {
        let inflated = inflate(page)?;
        let (page, _) = decode_prefix(&inflated)?;
        let Term::Tuple(fields) = page else {
            return Err(LiveError::Unfinished);
        };
        let [Term::Atom(node), Term::Atom(tag), body] = &fields[..] else {
            return Err(LiveError::Unfinished);
        };
        // The entry node answers first, so a page is its own until a cluster name has arrived.
        let is_entry_node = self.all_names.is_empty();
        match (&**tag, body) {
            (b"members", Term::List(members)) => {
                self.members = members.iter().filter_map(text_of).collect();
            }
            (b"cluster_name", name) => {
                let name = text_of(name).unwrap_or_else(|| name.to_string());
                if is_entry_node {
                    self.cluster_name.clone_from(&name);
                }
                self.all_names.insert(name);
            }
            // A cluster without an id sends something other than a binary. The first id is kept.
            (b"cluster_id", Term::Binary(_)) if self.cluster_id.is_none() => {
                self.cluster_id = text_of(body);
            }
            // Only the entry node must answer. The failure of any other member is ignored.
            (b"failed", reason) if is_entry_node => {
                return Err(LiveError::Entry {
                    node: node.as_ref().into(),
                    cause: describe_failure(reason),
                });
            }
            _ => {}
        }
        Ok(())
    }
}

fn text_of(term: &Term<'_>) -> Option<String> {
    match term {
        Term::Atom(bytes) | Term::Binary(bytes) => Some(String::from_utf8_lossy(bytes).into()),
        _ => None,
    }
}

fn describe_failure(reason: &Term<'_>) -> String {
    if reason.is_atom("not_running") {
        "RabbitMQ is stopped on it, or is still starting".into()
    } else if reason.is_atom("timeout") {
        "it stopped answering".into()
    } else {
        let details = excerpt(&reason.to_string(), 400);
        format!("it could not say which cluster it is in (Erlang's details: {details})")
    }
}
