//! Who is signed in. A password stays in memory for as long as its session.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::http::{HeaderMap, header};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use subtle::ConstantTimeEq;
use unrouted_broker::{Login, Rights};

use super::security::{Exposure, random_token};
use super::sent_forms::{SentForm, SentForms};

/// How long a session's rights are used before the broker is asked again.
const RIGHTS_MAX_AGE: Duration = Duration::from_secs(30);
const FORMS_OUTLAST_SESSION: Duration = Duration::from_secs(3600);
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
    pub(super) forms: Arc<SentForms>,
    /// A form whose answer is for the page that it redirects to.
    redirected: Mutex<Option<Arc<SentForm>>>,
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

    pub(super) fn keep_for_next_page(&self, form: Arc<SentForm>) {
        *lock(&self.redirected) = Some(form);
    }

    pub(super) fn take_redirected_form(&self) -> Option<Arc<SentForm>> {
        lock(&self.redirected).take()
    }
}

type SessionsById = HashMap<String, Arc<UserSession>>;

pub(super) struct Sessions {
    /// The name includes the port, because a browser shares cookies between all ports of a host.
    /// Each of several connections has a cookie of its own.
    cookie_name: String,
    is_cookie_secure: bool,
    lifetime: Duration,
    by_id: Mutex<SessionsById>,
    /// Each user's forms, with the time of the user's last sign-in. They outlast a session, because
    /// an open page may show an answer, or the progress of a replay, when its session ends.
    forms_by_user: Mutex<HashMap<String, (Arc<SentForms>, Instant)>>,
}

impl Sessions {
    pub(super) fn new(
        exposure: &Exposure,
        port: u16,
        connection: Option<&str>,
        lifetime: Duration,
    ) -> Self {
        let mut cookie_name = format!("unrouted_session_{port}");
        if let Some(name) = connection {
            cookie_name += &format!("_{}", utf8_percent_encode(name, NON_ALPHANUMERIC));
        }
        Self {
            cookie_name,
            is_cookie_secure: exposure.uses_https(),
            lifetime,
            by_id: Mutex::default(),
            forms_by_user: Mutex::default(),
        }
    }

    /// Starts a session, and returns its `Set-Cookie` value. The session that the browser had until
    /// now ends.
    pub(super) fn start(
        &self,
        login: Login,
        rights: Rights,
        headers: &HeaderMap,
    ) -> Result<String, getrandom::Error> {
        if let Some(earlier) = self.find(headers) {
            self.end(&earlier);
        }
        let forms = self.forms_of(&rights.user);
        let session = UserSession {
            id: random_token()?,
            login,
            csrf_token: random_token()?,
            user: rights.user.clone(),
            started: Instant::now(),
            rights: Mutex::new(CachedRights::new(Arc::new(rights))),
            forms,
            redirected: Mutex::default(),
        };
        let cookie = self.cookie(&session.id, self.lifetime);
        let mut sessions = self.unexpired();
        make_room_for(&session.user, &mut sessions);
        sessions.insert(session.id.clone(), Arc::new(session));
        Ok(cookie)
    }

    fn forms_of(&self, user: &str) -> Arc<SentForms> {
        let mut by_user = lock(&self.forms_by_user);
        let forms = by_user.remove(user).map(|(forms, _)| forms);
        let forms = forms.unwrap_or_default();
        by_user.insert(user.into(), (Arc::clone(&forms), Instant::now()));
        forms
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

    /// Locks the sessions, and drops those that have expired, and old forms.
    fn unexpired(&self) -> MutexGuard<'_, SessionsById> {
        let forms_lifetime = self.lifetime.saturating_add(FORMS_OUTLAST_SESSION);
        lock(&self.forms_by_user).retain(|_, (_, since)| since.elapsed() < forms_lifetime);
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
