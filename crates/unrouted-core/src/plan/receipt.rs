//! Reads what a node answers to a request of [`Steps`](super::Steps).
//!
//! The answer comes in *pages*: Erlang terms, each with a tag that says what it holds. A *bridge*
//! is a temporary exchange that carries the messages during a repair.

mod failure;

use crate::model::name::Name;
use crate::read::live::{LiveError, Page, names_in};

/// What a node said about one request.
#[derive(Clone, Default)]
pub struct Receipt {
    /// `None` until the node has said how the request ended.
    result: Option<Result<(), String>>,
    /// The vhost and the name of each bridge.
    bridges: Vec<(Name, Name)>,
    stopped_members: Vec<Name>,
    job_results: Vec<Result<(), String>>,
    /// The node went down or fell silent, so its failure does not say how far it came.
    has_fallen_silent: bool,
}

impl Receipt {
    /// Takes the next page of the node's answer.
    pub fn accept(&mut self, page: &[u8]) -> Result<(), LiveError> {
        // The closure returns `None` for a page that it cannot decode, which is an error. A page
        // with another tag is ignored.
        Page::open(page, |page| {
            match page.tag {
                b"done" => self.result = Some(Ok(())),
                b"failed" => {
                    self.has_fallen_silent =
                        page.body.is_atom("timeout") || page.body.is_atom("down");
                    self.result = Some(Err(why_unfinished(page)));
                }
                b"job_outcomes" => {
                    for outcome in page.body.as_list()? {
                        self.job_results.push(match outcome.as_record("failed") {
                            Some([body]) => Err(why_unfinished(&Page {
                                node: page.node.clone(),
                                body,
                                ..*page
                            })),
                            None => outcome.is_atom("done").then_some(Ok(()))?,
                        });
                    }
                }
                b"bridges" => {
                    for bridge in page.body.as_list()? {
                        let (vhost, _kind, name) = bridge.as_resource()?;
                        self.bridges.push((vhost.into(), name.into()));
                    }
                }
                b"stopped" => self.stopped_members = names_in(page.body)?,
                _ => {}
            }
            Some(())
        })
    }

    /// The vhost and the name of each bridge that
    /// [`Steps::list_bridges`](super::Steps::list_bridges) found.
    pub fn bridges(&self) -> &[(Name, Name)] {
        &self.bridges
    }

    /// The members that [`Steps::list_stopped`](super::Steps::list_stopped) found.
    pub fn stopped_members(&self) -> &[Name] {
        &self.stopped_members
    }

    /// How one job of a [batch](super::Steps::batch) ended, by its position.
    #[doc(hidden)]
    pub fn result_of_job(&self, position: usize) -> Result<(), String> {
        let result = self.job_results.get(position).cloned();
        result.unwrap_or_else(|| Err(LiveError::Unfinished.to_string()))
    }

    /// Whether the node never said how the request ended. It may then have taken every step.
    pub fn is_unanswered(&self) -> bool {
        self.result.is_none() || self.has_fallen_silent
    }

    /// `Ok` if the node said that it took every step. Otherwise the error says why it failed, or
    /// that its answer is incomplete.
    pub fn result(self) -> Result<(), String> {
        self.result
            .unwrap_or_else(|| Err(LiveError::Unfinished.to_string()))
    }
}

fn why_unfinished(failed: &Page<'_>) -> String {
    let cause = failure::describe(failed.body).unwrap_or_else(|| failed.failure());
    format!(
        "node {} did not finish the change: {cause}",
        failed.node.bare()
    )
}
