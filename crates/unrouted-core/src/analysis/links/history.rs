//! Concludes from several looks whether one link runs. A *look* is one read of its state.

use crate::model::links::LinkStatus;

/// The milliseconds before each look after the first. Together they are longer than the default
/// reconnect delay of five seconds.
pub(super) const PAUSES: [u64; 9] = [200, 300, 500, 1000, 1000, 500, 500, 2000, 2000];
/// The error of a link that was never seen to run or to fail.
const STILL_CONNECTING: &str = "it was still trying to connect after 8 seconds";
/// In how many looks in a row a link must be absent. They span at least three seconds.
const LOOKS_FOR_ABSENT: usize = 6;
/// In how many looks in a row a link must be down, or must run after it was down.
const LOOKS_AFTER_FAILURE: usize = 3;

/// The states in which one link was seen, the oldest first. There is at least one.
pub(super) struct History(pub(super) Vec<LinkStatus>);

impl History {
    /// For how many looks the link has had its last state, whatever its error was.
    fn streak(&self) -> usize {
        let last = self.0.last().map(std::mem::discriminant);
        let newest_first = self.0.iter().rev().map(std::mem::discriminant);
        newest_first
            .take_while(|state| Some(*state) == last)
            .count()
    }

    fn last_failure(&self) -> Option<&LinkStatus> {
        let mut newest_first = self.0.iter().rev();
        newest_first.find(|status| matches!(status, LinkStatus::Down { .. }))
    }

    /// The link's state, if more looks are not needed.
    pub(super) fn settled(&self) -> Option<&LinkStatus> {
        let last = self.0.last()?;
        // A link that fails at its first message runs for a moment at each try, so after a failure
        // it must run for longer. A new link is absent for a moment, so that state needs most
        // looks.
        let looks_needed = match last {
            LinkStatus::Running if self.last_failure().is_some() => LOOKS_AFTER_FAILURE,
            LinkStatus::Running | LinkStatus::PluginOff => 2,
            LinkStatus::Down { .. } => LOOKS_AFTER_FAILURE,
            LinkStatus::Absent => LOOKS_FOR_ABSENT,
            LinkStatus::Starting => return None,
        };
        if self.streak() >= looks_needed {
            Some(last)
        } else {
            None
        }
    }

    /// The state to report. `Starting` says that it is not known.
    pub(super) fn conclusion(&self) -> LinkStatus {
        if let Some(status) = self.settled() {
            return status.clone();
        }
        // It has failed, and has not been seen to recover.
        if let Some(failure) = self.last_failure() {
            return failure.clone();
        }
        // On 3.13 a shovel that cannot connect says `starting` for ever. So does any link whose
        // packets a firewall drops. Such a link counts as down once it has had every look: the
        // first, and one after each pause.
        let has_every_look = self.0.len() > PAUSES.len();
        if has_every_look && self.0.last() != Some(&LinkStatus::Running) {
            let error = STILL_CONNECTING.into();
            return LinkStatus::Down { error };
        }
        LinkStatus::Starting
    }
}
