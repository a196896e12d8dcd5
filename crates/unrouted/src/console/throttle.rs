//! A limit on failed sign-ins.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

const SPAN: Duration = Duration::from_secs(300);
/// Of one address for one user, of one address, for one user, and of all.
const MOST: [usize; 4] = [5, 25, 50, 10_000];

#[derive(Default)]
pub(super) struct Throttle(Mutex<VecDeque<(Instant, IpAddr, String)>>);

impl Throttle {
    fn attempts(&self) -> MutexGuard<'_, VecDeque<(Instant, IpAddr, String)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// An attempt counts from before it is tried, so that many at once gain nothing.
    pub(super) fn admit(&self, now: Instant, client: IpAddr, user: &str) -> bool {
        let (mut attempts, mut counts) = (self.attempts(), [0; 4]);
        attempts.retain(|(time, ..)| now.duration_since(*time) < SPAN);
        for (_, from, of) in attempts.iter() {
            let is_alike = [
                *from == client && of == user,
                *from == client,
                of == user,
                true,
            ];
            counts
                .iter_mut()
                .zip(is_alike)
                .for_each(|(count, is_alike)| *count += usize::from(is_alike));
        }
        let has_room = counts.iter().zip(MOST).all(|(count, most)| *count < most);
        attempts.extend(has_room.then(|| (now, client, user.to_owned())));
        has_room
    }

    /// For an attempt that the broker never judged.
    pub(super) fn take_back(&self, client: IpAddr, user: &str) {
        let mut attempts = self.attempts();
        let last = attempts
            .iter()
            .rposition(|(_, from, of)| (*from, of.as_str()) == (client, user));
        last.map(|last| attempts.remove(last));
    }

    pub(super) fn forgive(&self, client: IpAddr, user: &str) {
        self.attempts()
            .retain(|(_, from, of)| (*from, of.as_str()) != (client, user));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guesser_waits_and_others_do_not() {
        let (throttle, now) = (Throttle::default(), Instant::now());
        let [guesser, owner] = [[10, 0, 0, 1], [10, 0, 0, 2]].map(IpAddr::from);
        assert_eq!(
            (0..9)
                .filter(|_| throttle.admit(now, guesser, "admin"))
                .count(),
            5
        );
        assert_eq!(
            (0..90)
                .filter(|user| throttle.admit(now, guesser, &user.to_string()))
                .count(),
            20
        );
        assert!(throttle.admit(now, owner, "admin"));
        assert!(throttle.admit(now + SPAN, guesser, "admin"));
    }
}
