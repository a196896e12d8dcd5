//! Who is signed in. A password stays in memory for as long as its session.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::http::{HeaderMap, header};
use subtle::ConstantTimeEq;
use unrouted_broker::{Login, Rights};

use super::notice::Notice;
use super::security::Exposure;

/// How long a session's rights are used before the broker is asked again.
const RIGHTS_MAX_AGE: Duration = Duration::from_secs(30);
/// One more sign-in ends the user's oldest session.
const MAX_SESSIONS_PER_USER: usize = 20;

pub(super) struct UserSession {
    /// The value of the cookie.
    id: String,
    pub(super) login: Login,
    /// A secret that every form must send back. Another site cannot know it.
    pub(super) csrf_token: String,
    user: String,
    started: Instant,
    rights: Mutex<CachedRights>,
    /// The result of a write, kept for the page that the write redirects to.
    notice: Mutex<Option<Notice>>,
}

struct CachedRights {
    rights: Arc<Rights>,
    asked_at: Instant,
}

impl CachedRights {
    fn new(rights: Arc<Rights>) -> Self {
        Self {
            rights,
            asked_at: Instant::now(),
        }
    }
}

impl UserSession {
    pub(super) fn cached_rights(&self) -> Arc<Rights> {
        Arc::clone(&lock(&self.rights).rights)
    }

    pub(super) fn set_rights(&self, rights: Arc<Rights>) {
        *lock(&self.rights) = CachedRights::new(rights);
    }

    /// Whether the caller must now ask the broker for the rights. It is true for only one caller
    /// in each period, so more open tabs do not cost the broker more.
    pub(super) fn claim_rights_reload(&self) -> bool {
        let mut cached = lock(&self.rights);
        let is_due = cached.asked_at.elapsed() >= RIGHTS_MAX_AGE;
        if is_due {
            cached.asked_at = Instant::now();
        }
        is_due
    }

    /// Compares in constant time, so that the response time does not reveal the token.
    pub(super) fn has_csrf_token(&self, token: &[u8]) -> bool {
        self.csrf_token.as_bytes().ct_eq(token).into()
    }

    pub(super) fn keep_notice(&self, notice: Notice) {
        *lock(&self.notice) = Some(notice);
    }

    pub(super) fn take_notice(&self) -> Option<Notice> {
        lock(&self.notice).take()
    }
}

type SessionsById = HashMap<String, Arc<UserSession>>;

pub(super) struct Sessions {
    /// The name includes the port, because a browser shares cookies between all ports of a host.
    cookie_name: String,
    is_cookie_secure: bool,
    lifetime: Duration,
    by_id: Mutex<SessionsById>,
}

impl Sessions {
    pub(super) fn new(exposure: &Exposure, port: u16, lifetime: Duration) -> Self {
        Self {
            cookie_name: format!("unrouted_session_{port}"),
            is_cookie_secure: exposure.uses_https(),
            lifetime,
            by_id: Mutex::default(),
        }
    }

    /// Starts a session, and returns its `Set-Cookie` value.
    pub(super) fn start(&self, login: Login, rights: Rights) -> Result<String, getrandom::Error> {
        let session = UserSession {
            id: random_token()?,
            login,
            csrf_token: random_token()?,
            user: rights.user.clone(),
            started: Instant::now(),
            rights: Mutex::new(CachedRights::new(Arc::new(rights))),
            notice: Mutex::default(),
        };
        let cookie = self.cookie(&session.id, self.lifetime);
        let mut sessions = self.unexpired();
        make_room_for(&session.user, &mut sessions);
        sessions.insert(session.id.clone(), Arc::new(session));
        Ok(cookie)
    }

    pub(super) fn end(&self, session: &UserSession) {
        lock(&self.by_id).remove(&session.id);
    }

    /// The `Set-Cookie` value that removes the cookie from the browser.
    pub(super) fn expired_cookie(&self) -> String {
        self.cookie("", Duration::ZERO)
    }

    /// The session that one of a request's cookies names.
    pub(super) fn find(&self, headers: &HeaderMap) -> Option<Arc<UserSession>> {
        let sessions = self.unexpired();
        for header in headers.get_all(header::COOKIE) {
            for cookie in header.to_str().unwrap_or_default().split(';') {
                if let Some((name, id)) = cookie.trim().split_once('=')
                    && name == self.cookie_name
                    && let Some(session) = sessions.get(id)
                {
                    return Some(Arc::clone(session));
                }
            }
        }
        None
    }

    /// Locks the sessions, and drops those that have expired.
    fn unexpired(&self) -> MutexGuard<'_, SessionsById> {
        let mut sessions = lock(&self.by_id);
        sessions.retain(|_, session| session.started.elapsed() < self.lifetime);
        sessions
    }

    fn cookie(&self, value: &str, lifetime: Duration) -> String {
        let name = &self.cookie_name;
        let seconds = lifetime.as_secs();
        let mut cookie =
            format!("{name}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax");
        if self.is_cookie_secure {
            cookie.push_str("; Secure");
        }
        cookie
    }
}

fn make_room_for(user: &str, sessions: &mut SessionsById) {
    let of_user = || sessions.values().filter(|session| session.user == user);
    if of_user().count() < MAX_SESSIONS_PER_USER {
        return;
    }
    if let Some(oldest) = of_user().min_by_key(|session| session.started).cloned() {
        sessions.remove(&oldest.id);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// 256 random bits in hexadecimal.
fn random_token() -> Result<String, getrandom::Error> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)?;
    Ok(bytes.map(|byte| format!("{byte:02x}")).concat())
}
