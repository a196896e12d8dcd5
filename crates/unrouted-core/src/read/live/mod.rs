//! Decodes the pages that our Erlang scripts send from the nodes of a live cluster.
//!
//! A page is one message of a script. The transports, which are in `unrouted-broker`, only carry
//! the pages. A function here that returns `Option<()>` gives `None` for a page that it does not
//! understand.

mod accounts;
mod agreement;
mod clients;
mod counting;
mod declared;
pub(crate) mod event_pages;
#[cfg(test)]
pub(crate) mod fake_cluster;
#[cfg(test)]
mod link_tests;
mod links;
mod queue_counting;
mod queue_sizes;
mod reading;

pub use counting::Counting;
pub(crate) use declared::short_queue_type;
pub use links::LinkReading;
pub use queue_counting::QueueCounting;
pub use reading::Reading;

use crate::model::name::{Name, escape};
use crate::model::phrase::excerpt;
use crate::read::term::{DecodeError, Term, decode_prefix, inflate};

/// How many characters of an Erlang error are shown.
const MAX_ERROR_CHARACTERS: usize = 400;

/// Why the pages from a cluster give no result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LiveError {
    /// A page is not a valid Erlang term.
    #[error(transparent)]
    Decode(#[from] DecodeError),
    /// A page has an unknown tag, or a body of an unknown shape.
    #[error(
        "node {} sent data that this version of unrouted does not understand (marked `{tag}`). A \
         newer release of unrouted may read it",
        node.bare()
    )]
    Unexpected { node: Name, tag: String },
    /// The entry node, through which the cluster is read, could not be read itself.
    #[error("node {} could not be read: {cause}", node.bare())]
    Entry { node: Name, cause: String },
    /// The entry node fell silent in a script that waits for other members.
    #[error("node {}, or a member that it asked, stopped answering", node.bare())]
    Silent { node: Name },
    /// The last page did not come.
    #[error("the node's answer stopped before the end, so it cannot be used")]
    Unfinished,
}

/// `{Node, Tag, Body}`, as every script sends it.
pub(crate) struct Page<'p> {
    pub(crate) node: Name,
    pub(crate) tag: &'p [u8],
    pub(crate) body: &'p Term<'p>,
}

/// A node on which a script ended early.
pub(crate) struct NodeFailure {
    pub(crate) node: Name,
    /// Why the script ended, as words for a message. [`Page::failure`] makes them.
    pub(crate) cause: String,
}

impl NodeFailure {
    /// Reads a `failed` page.
    pub(crate) fn of(page: &Page<'_>) -> Self {
        Self {
            node: page.node.clone(),
            cause: page.failure(),
        }
    }

    /// The error for a failure that leaves the whole read without a result.
    fn into_error(self) -> LiveError {
        LiveError::Entry {
            node: self.node,
            cause: self.cause,
        }
    }
}

impl Page<'_> {
    /// Decodes a page and gives it to `handle`, which returns `None` if it does not understand it.
    pub(crate) fn open(
        bytes: &[u8],
        handle: impl FnOnce(&Page<'_>) -> Option<()>,
    ) -> Result<(), LiveError> {
        let uncompressed = inflate(bytes)?;
        let (term, _) = decode_prefix(&uncompressed)?;
        let Some([Term::Atom(node), Term::Atom(tag), body]) = term.as_tuple() else {
            return Err(LiveError::Unexpected {
                node: "?".into(),
                tag: "?".into(),
            });
        };
        let page = Page {
            node: node.as_ref().into(),
            tag,
            body,
        };
        handle(&page).ok_or_else(|| LiveError::Unexpected {
            node: page.node.clone(),
            tag: escape(tag),
        })
    }

    /// For a `failed` page: why the script ended early on the node, as a clause about that node.
    pub(crate) fn failure(&self) -> String {
        match self.body.as_atom() {
            Some(b"down") => "it is down, or cut off from the node that was asked".into(),
            Some(b"not_running") => {
                "RabbitMQ is not running on it (stopped, or still starting)".into()
            }
            Some(b"timeout") => "it stopped answering".into(),
            _ => format!(
                "unrouted's script failed on it with an unexpected error. Erlang reported: {}",
                excerpt(&self.body.to_string(), MAX_ERROR_CHARACTERS)
            ),
        }
    }

    /// The body, if it is a list of names.
    fn names(&self) -> Option<Vec<Name>> {
        names_in(self.body)
    }
}

/// `None` unless the term is a list that holds only names.
pub(crate) fn names_in(list: &Term) -> Option<Vec<Name>> {
    list.as_list()?.iter().map(Term::as_name).collect()
}

#[cfg(test)]
mod tests {
    use super::Reading;
    use super::fake_cluster::page;

    #[test]
    fn an_erlang_error_comes_after_a_sentence_that_says_what_failed() {
        let mut reading = Reading::default();
        reading
            .accept(&page("a", "failed", "{badrpc,undef}"))
            .unwrap();
        assert_eq!(
            reading.finish(String::new()).unwrap_err().to_string(),
            "node a could not be read: unrouted's script failed on it with an unexpected error. \
             Erlang reported: {badrpc,undef}"
        );
    }
}
