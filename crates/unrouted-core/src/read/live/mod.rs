//! Makes sense of what the fixed scripts send from a live cluster. The transports only carry the pages.

mod agreement;
mod counting;
mod declared;
#[cfg(test)]
pub(crate) mod fake_cluster;
mod reading;

pub use counting::Counting;
pub use reading::Reading;

use crate::model::name::Name;
use crate::read::term::{DecodeError, Term, decode_prefix, inflate};

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LiveError {
    #[error(transparent)]
    Decode(#[from] DecodeError),
    #[error("node {} sent a `{tag}` page that this release does not understand", node.bare())]
    Unexpected { node: Name, tag: String },
    #[error("node {} could not be read: {cause}", node.bare())]
    Entry { node: Name, cause: String },
    #[error("the output stopped before the end, so nothing can be concluded from it")]
    Unfinished,
}

/// `{Node, Tag, Body}`, as every script sends it.
pub(crate) struct Page<'p> {
    pub(crate) node: Name,
    pub(crate) tag: &'p [u8],
    pub(crate) body: &'p Term<'p>,
}

impl Page<'_> {
    /// Decodes a page for `handle`, which returns `None` for a body that it does not understand.
    pub(crate) fn open(
        bytes: &[u8],
        handle: impl FnOnce(&Page<'_>) -> Option<()>,
    ) -> Result<(), LiveError> {
        let plain = inflate(bytes)?;
        let (term, _) = decode_prefix(&plain)?;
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
            tag: crate::model::name::escape(tag),
        })
    }

    /// Why a node's job ended early, from a `failed` page.
    pub(crate) fn failure(&self) -> String {
        match self.body.as_atom() {
            Some(b"down") => "it is down, or cut off from the node that was asked".into(),
            Some(b"not_running") => {
                "RabbitMQ is not running on it (stopped, or still starting)".into()
            }
            Some(b"timeout") => "it stopped answering".into(),
            _ => crate::model::phrase::excerpt(&self.body.to_string(), 400),
        }
    }
}
