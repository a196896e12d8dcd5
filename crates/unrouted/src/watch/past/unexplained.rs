//! Finds the times in which events were missed although the watcher saw no sign of that.

use anyhow::Result;
use unrouted_core::Name;
use unrouted_core::diff::ObjectChange;

use super::Past;
use super::stretch::SLACK_MS;

/// Two checks between which every event seemed to arrive, and which disagree with those events.
pub(crate) struct Unexplained {
    pub(crate) from_ms: i64,
    pub(crate) until_ms: i64,
    /// A clause.
    pub(crate) why: String,
}

impl Past {
    /// Compares the last check that had ended by `time_ms` with the changes since the one before.
    /// `None` also if changes are known to be missing, since another span says so.
    pub(crate) fn unexplained(
        &mut self,
        time_ms: i64,
        vhost: &Name,
    ) -> Result<Option<Unexplained>> {
        let checks = self.all_checks()?;
        let ended = checks.partition_point(|check| check.until_ms <= time_ms);
        let [.., before, after] = checks[..ended] else {
            return Ok(None);
        };
        let end_ms = after.until_ms.saturating_add(SLACK_MS);
        let mut followed = self.history.followed(before.from_ms, end_ms)?.into_iter();
        let start_ms = before.from_ms.saturating_sub(SLACK_MS);
        if !followed.any(|span| span.from_ms <= before.from_ms && end_ms <= span.until_ms)
            || !self.history.forgotten(start_ms, end_ms)?.is_empty()
        {
            return Ok(None);
        }
        let stretch = self.stretch_at(before.until_ms)?;
        let end = stretch.end(after, self.state(after.state)?);
        Ok(end.disagreement(vhost).map(|object| Unexplained {
            from_ms: before.until_ms,
            until_ms: after.until_ms,
            why: describe(&object),
        }))
    }
}

/// A clause about an object that the next check found otherwise than the changes have it.
pub(super) fn describe(object: &ObjectChange) -> String {
    format!(
        "the recorded changes do not explain what the next check found about {}",
        object.subject()
    )
}
