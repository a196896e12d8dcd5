//! Limits failed sign-ins, so that nobody can guess passwords through the console.

use std::net::IpAddr;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// How long an attempt counts.
const WINDOW: Duration = Duration::from_secs(5 * 60);
const MAX_PER_ADDRESS_AND_USER: usize = 5;
const MAX_PER_ADDRESS: usize = 25;
const MAX_PER_USER: usize = 50;
const MAX_IN_TOTAL: usize = 10_000;

struct SignInAttempt {
    time: Instant,
    client: IpAddr,
    user: String,
}

impl SignInAttempt {
    fn is_by(&self, client: IpAddr, user: &str) -> bool {
        self.client == client && self.user == user
    }
}

#[derive(Default)]
pub(super) struct Throttle {
    attempts: Mutex<Vec<SignInAttempt>>,
}

impl Throttle {
    /// Counts an attempt, or returns false if a limit is reached. The attempt counts before its
    /// password is checked, so that many parallel attempts cannot pass the limit.
    pub(super) fn try_attempt(&self, now: Instant, client: IpAddr, user: &str) -> bool {
        let mut attempts = self.lock();
        attempts.retain(|attempt| now.duration_since(attempt.time) < WINDOW);

        let mut from_address = 0;
        let mut for_user = 0;
        let mut from_address_for_user = 0;
        for attempt in attempts.iter() {
            from_address += usize::from(attempt.client == client);
            for_user += usize::from(attempt.user == user);
            from_address_for_user += usize::from(attempt.is_by(client, user));
        }
        let is_allowed = from_address_for_user < MAX_PER_ADDRESS_AND_USER
            && from_address < MAX_PER_ADDRESS
            && for_user < MAX_PER_USER
            && attempts.len() < MAX_IN_TOTAL;
        if is_allowed {
            attempts.push(SignInAttempt {
                time: now,
                client,
                user: user.to_owned(),
            });
        }
        is_allowed
    }

    /// Forgets an attempt whose password the broker could not check.
    pub(super) fn forget_last(&self, client: IpAddr, user: &str) {
        let mut attempts = self.lock();
        let last = attempts
            .iter()
            .rposition(|attempt| attempt.is_by(client, user));
        if let Some(index) = last {
            attempts.remove(index);
        }
    }

    /// Forgets the user's attempts from this address, after one of them has succeeded.
    pub(super) fn forget_all(&self, client: IpAddr, user: &str) {
        self.lock().retain(|attempt| !attempt.is_by(client, user));
    }

    fn lock(&self) -> MutexGuard<'_, Vec<SignInAttempt>> {
        self.attempts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn someone_who_guesses_must_wait_and_others_need_not() {
        let throttle = Throttle::default();
        let now = Instant::now();
        let guesser = IpAddr::from([10, 0, 0, 1]);
        let owner = IpAddr::from([10, 0, 0, 2]);

        // One address gets 5 attempts for one user (`MAX_PER_ADDRESS_AND_USER`).
        for attempt in 0..9 {
            assert_eq!(throttle.try_attempt(now, guesser, "admin"), attempt < 5);
        }
        // It gets 25 in all (`MAX_PER_ADDRESS`). Refused attempts do not count, so 20 are left.
        for attempt in 0..90 {
            let user = format!("user-{attempt}");
            assert_eq!(throttle.try_attempt(now, guesser, &user), attempt < 20);
        }
        // "admin" has only 5 of its 50 attempts (`MAX_PER_USER`), so the owner can still sign in.
        assert!(throttle.try_attempt(now, owner, "admin"));
        assert!(throttle.try_attempt(now + WINDOW, guesser, "admin"));
    }
}
