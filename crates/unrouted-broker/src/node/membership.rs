//! Asks a node which cluster it is in, without reading a table.

use std::collections::BTreeSet;
use std::time::Duration;

use unrouted_core::live::LiveError;
use unrouted_core::phrase::excerpt;
use unrouted_core::term::{Term, decode_prefix, inflate};

use super::{Job, NodeAccess};
use crate::Error;

/// What a node says about its cluster.
#[derive(Clone, Debug, Default)]
pub(crate) struct Membership {
    pub(crate) cluster_name: String,
    pub(crate) cluster_id: Option<String>,
    pub(crate) members: BTreeSet<String>,
    /// What each member that was asked calls the cluster. They differ where no name was set.
    pub(crate) all_names: BTreeSet<String>,
}

impl NodeAccess {
    /// `job` is [`Job::Identify`] or [`Job::IdentifyAll`].
    pub(crate) async fn membership(
        &self,
        job: Job<'_>,
        timeout: Duration,
    ) -> Result<Membership, Error> {
        let mut membership = Membership::default();
        self.run(job, timeout, &mut |page| membership.accept(page))
            .await?;
        if membership.all_names.is_empty() {
            return Err(LiveError::Unfinished.into());
        }
        Ok(membership)
    }
}

fn text(term: &Term<'_>) -> Option<String> {
    match term {
        Term::Atom(bytes) | Term::Binary(bytes) => {
            Some(String::from_utf8_lossy(bytes).into_owned())
        }
        _ => None,
    }
}

impl Membership {
    /// The node that was contacted answers first.
    fn accept(&mut self, page: &[u8]) -> Result<(), LiveError> {
        let plain = inflate(page)?;
        let (page, _) = decode_prefix(&plain)?;
        let Term::Tuple(fields) = page else {
            return Err(LiveError::Unfinished);
        };
        let [Term::Atom(node), Term::Atom(tag), body] = &fields[..] else {
            return Err(LiveError::Unfinished);
        };
        match (&**tag, body) {
            (b"members", Term::List(members)) => {
                self.members = members.iter().filter_map(text).collect()
            }
            (b"cluster_name", name) => {
                let name = text(name).unwrap_or_else(|| name.to_string());
                if self.all_names.is_empty() {
                    self.cluster_name.clone_from(&name);
                }
                self.all_names.insert(name);
            }
            (b"cluster_id", Term::Binary(_)) if self.cluster_id.is_none() => {
                self.cluster_id = text(body)
            }
            (b"failed", why) if self.all_names.is_empty() => {
                let cause = if why.is_atom("not_running") {
                    "RabbitMQ is not running on it (stopped, or still starting)".into()
                } else if why.is_atom("timeout") {
                    "it stopped answering".into()
                } else {
                    excerpt(&why.to_string(), 400)
                };
                return Err(LiveError::Entry {
                    node: node.as_ref().into(),
                    cause,
                });
            }
            _ => {}
        }
        Ok(())
    }
}
