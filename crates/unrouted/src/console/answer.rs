//! What came of a form.

use std::sync::Arc;

use axum::http::StatusCode;
use unrouted_broker::gate::{Got, Repaired};

use super::link::PageLink;
use super::notice::Notice;
use super::problem::Problem;
use super::replay_job::ReplayJob;
use crate::clock;

pub(super) struct Answer {
    /// Seconds since 1970. An answer is about this moment, unlike the rest of its page.
    pub(super) time: i64,
    pub(super) status: StatusCode,
    pub(super) notice: Option<Notice>,
    pub(super) detail: Detail,
}

/// What the form's page shows besides the notice.
pub(super) enum Detail {
    Nothing,
    /// The notice is shown on this other page, which has the effect of the write.
    Redirect(PageLink),
    /// Nothing was written, because the user must confirm these first.
    Warnings(Vec<String>),
    Messages(Vec<Got>),
    Repaired(Box<Repaired>),
    Replay(Arc<ReplayJob>),
}

impl Answer {
    pub(super) fn new(notice: Notice, detail: Detail) -> Self {
        Self {
            notice: Some(notice),
            ..detail.into()
        }
    }

    /// The memory that the bodies of messages take.
    pub(super) fn body_bytes(&self) -> usize {
        match &self.detail {
            Detail::Messages(messages) => messages.iter().map(|it| it.body.len()).sum(),
            _ => 0,
        }
    }
}

impl From<Detail> for Answer {
    fn from(detail: Detail) -> Self {
        Self {
            time: clock::now(),
            status: StatusCode::OK,
            notice: None,
            detail,
        }
    }
}

impl From<Problem> for Answer {
    fn from(problem: Problem) -> Self {
        Self {
            status: problem.status,
            ..Self::new(problem.notice, Detail::Nothing)
        }
    }
}
