//! Chooses the queues that the next read asks for their depth.
//!
//! Statistics are seconds old, which is too old for a queue in use. But asking every queue at every
//! poll would wake them all.

use std::cmp::Reverse;

use super::account::{Account, Existence};
use super::books::Books;
use crate::model::topology::DestinationKind;
use crate::model::traffic::{CountedType, Place};
use crate::read::term::Term;

const MOST_QUEUES_IN_A_POLL: usize = 50;
/// The statistics of a growing queue always seem short, so one answer clears it for this long.
const CLEARED_FOR_SECONDS: f64 = 30.0;

/// What the next read of the queues' counters should look at. The default asks no queue.
#[derive(Clone, Debug, Default)]
pub struct CloserLook {
    pub(super) queues: Vec<Place>,
    pub(super) with_exchanges: bool,
}

impl CloserLook {
    /// Whether to read the management agent's counts by exchange too.
    pub fn wants_exchanges(&self) -> bool {
        self.with_exchanges
    }

    /// The encoded request for the node that is contacted. It leaves out the least important queues
    /// if it would have more than `max_bytes`.
    pub fn request(&self, max_bytes: usize) -> Vec<u8> {
        const BYTES_AROUND_A_QUEUE: usize = 40;
        let mut size = 0;
        let mut queues = Vec::new();
        for (vhost, name) in &self.queues {
            size += vhost.len() + name.len() + BYTES_AROUND_A_QUEUE;
            if size > max_bytes {
                break;
            }
            queues.push(Term::resource(vhost, DestinationKind::Queue, name));
        }
        let request = Term::tuple([Term::List(queues), Term::flag(self.with_exchanges)]);
        Term::tuple([Term::atom("entry"), request]).encode()
    }
}

/// Why a queue is worth asking, the best reason first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Interest {
    SurelyShort,
    /// Its last answers were short. No counter has a purge, so only more answers can confirm one.
    AnsweredShort,
    /// Dead letters should have arrived in it.
    Target,
    /// It seems short, and has a setting or deliveries that can explain some deaths.
    MayExplain,
    /// It has such a setting, and may have had messages that channels did not count.
    HasSetting,
    Unbalanced,
    /// Its statistics are short. Such queues take turns, so that each is asked in the end.
    SeemsShort {
        asked_at_second: Option<i64>,
    },
}

impl Books {
    /// What the next poll should look at. On a broker that loses nothing and has no dead letters,
    /// that is no queue at rest.
    pub fn closer_look(&self) -> CloserLook {
        CloserLook {
            queues: self.queues_to_ask(MOST_QUEUES_IN_A_POLL),
            with_exchanges: false,
        }
    }

    /// Whether messages seem to be missing that are not booked yet. More reads will decide.
    pub fn is_in_doubt(&self) -> bool {
        let seems_short = |account: &Account| account.apparent() > 0;
        !self.unplaced_now().is_empty() || self.accounts.iter().any(seems_short)
    }

    pub(super) fn queues_to_ask(&self, most: usize) -> Vec<Place> {
        if !self.last.origin.can_ask_queues() {
            return Vec::new();
        }
        let has_deaths = !self.unplaced_now().is_empty();
        let mut chosen = Vec::new();
        for account in &self.accounts {
            if let Some(interest) = self.interest_in(account, has_deaths) {
                chosen.push((interest, Reverse(account.apparent()), &account.place));
            }
        }
        chosen.sort();
        let places = chosen.into_iter().map(|(_, _, place)| place.clone());
        places.take(most).collect()
    }

    fn interest_in(&self, account: &Account, has_deaths: bool) -> Option<Interest> {
        let can_be_asked = matches!(
            account.kind(),
            Some(CountedType::Classic | CountedType::Quorum)
        );
        if account.existence != Existence::Exists || !can_be_asked {
            return None;
        }
        let was_asked = account.samples.iter().any(|it| it.contents.is_live);
        let is_survey = self.settings.is_final;
        let is_target = self.profiles.all_targets.contains(&account.place);
        let has_setting = account
            .profile
            .as_ref()
            .is_some_and(|it| it.has_ttl_or_length());
        let has_letters = has_deaths || self.paths.iter().any(|path| path.unchecked > 0);
        let window = account.window(self.last.origin);
        let was_moving = account.samples.last().is_some_and(|it| it.movement > 0);
        let is_unbalanced = account.apparent() != 0 || was_moving || !window.is_unchanged();
        let seems_short = account.has_books() && account.apparent() > 0;
        let now = self.moments.last().map_or(0.0, |moment| moment.at);
        let is_recent = |asked_at| (0.0..CLEARED_FOR_SECONDS).contains(&(now - asked_at));
        if account.pending(self.last.origin).likely > 0 {
            Some(Interest::SurelyShort)
        } else if account.has_books() && account.answers.short > 0 {
            Some(Interest::AnsweredShort)
        } else if is_target && has_letters {
            Some(Interest::Target)
        } else if has_deaths && is_unbalanced && (has_setting || account.most_returned() > 0) {
            Some(Interest::MayExplain)
        } else if has_deaths && has_setting {
            Some(Interest::HasSetting)
        } else if is_survey && (is_unbalanced || (account.moved.published > 0 && !was_asked)) {
            // Its statistics may be from before a purge.
            Some(Interest::Unbalanced)
        } else if has_deaths && is_unbalanced {
            Some(Interest::Unbalanced)
        } else if seems_short && !account.asked_at.is_some_and(is_recent) {
            let asked_at_second = account.asked_at.map(|at| at as i64);
            Some(Interest::SeemsShort { asked_at_second })
        } else {
            None
        }
    }
}
