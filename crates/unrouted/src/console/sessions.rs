//! Who is signed in. Passwords stay in memory, for as long as their sessions.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use axum::http::{HeaderMap, header};
use unrouted_broker::{Login, Rights};

use super::Console;
use super::widgets::Notice;

/// How long rights are believed before the broker is asked again, however many tabs are open.
const TRUSTED: Duration = Duration::from_secs(30);
const MOST_OF_ONE_USER: usize = 20;

pub(super) struct Session {
    id: String,
    pub(super) login: Login,
    /// Every form carries it.
    pub(super) token: String,
    user: String,
    began: Instant,
    rights: Mutex<(Instant, Arc<Rights>)>,
    /// For the page that a write leads to.
    notice: Mutex<Option<Notice>>,
}

pub(super) struct Sessions {
    /// It holds the port, since a browser shares cookies among all the consoles of one host.
    cookie_name: String,
    lifetime: Duration,
    open: Mutex<HashMap<String, Arc<Session>>>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn unguessable() -> Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(anyhow::Error::msg)?;
    Ok(bytes.map(|byte| format!("{byte:02x}")).concat())
}

impl Sessions {
    fn cookie(&self, value: &str, lifetime: Duration, is_secure: bool) -> String {
        let (seconds, secure) = (lifetime.as_secs(), if is_secure { "; Secure" } else { "" });
        format!(
            "{}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}",
            self.cookie_name
        )
    }

    pub(super) fn new(port: u16, lifetime: Duration) -> Self {
        Self {
            cookie_name: format!("unrouted_session_{port}"),
            lifetime,
            open: Mutex::default(),
        }
    }

    /// Returns the cookie.
    pub(super) fn begin(&self, login: Login, rights: Rights, is_secure: bool) -> Result<String> {
        let (id, began, user) = (unguessable()?, Instant::now(), rights.user.clone());
        let mut open = locked(&self.open);
        let own: Vec<_> = open
            .values()
            .filter(|session| session.user == user)
            .cloned()
            .collect();
        if let Some(oldest) = own
            .iter()
            .min_by_key(|session| session.began)
            .filter(|_| own.len() >= MOST_OF_ONE_USER)
        {
            open.remove(&oldest.id);
        }
        let rights = Mutex::new((began, Arc::new(rights)));
        let session = Session {
            id: id.clone(),
            login,
            token: unguessable()?,
            user,
            began,
            rights,
            notice: Mutex::default(),
        };
        open.insert(id.clone(), Arc::new(session));
        Ok(self.cookie(&id, self.lifetime, is_secure))
    }

    /// Returns the cookie that takes the browser's away.
    pub(super) fn end(&self, session: &Session, is_secure: bool) -> String {
        locked(&self.open).remove(&session.id);
        self.cookie("", Duration::ZERO, is_secure)
    }

    pub(super) fn find(&self, headers: &HeaderMap) -> Option<Arc<Session>> {
        let mut open = locked(&self.open);
        open.retain(|_, session| session.began.elapsed() < self.lifetime);
        let cookies = headers
            .get_all(header::COOKIE)
            .iter()
            .filter_map(|line| line.to_str().ok())
            .flat_map(|line| line.split(';'));
        cookies
            .filter_map(|cookie| {
                cookie
                    .trim()
                    .strip_prefix(&self.cookie_name)?
                    .strip_prefix('=')
            })
            .find_map(|id| open.get(id).cloned())
    }
}

impl Session {
    /// `None` once the broker turns the account away. While it does not answer, the last rights stand: that is when
    /// the console is needed, and a write still has to get past the broker.
    pub(super) fn rights(&self, console: &Console) -> Option<Arc<Rights>> {
        let (was_due, known) = {
            let mut rights = locked(&self.rights);
            let is_due = rights.0.elapsed() >= TRUSTED;
            rights.0 = if is_due { Instant::now() } else { rights.0 };
            (is_due, Arc::clone(&rights.1))
        };
        if was_due {
            self.ask_again(console).unwrap_or(Some(known))
        } else {
            Some(known)
        }
    }

    pub(super) fn ask_again(
        &self,
        console: &Console,
    ) -> Result<Option<Arc<Rights>>, unrouted_broker::Error> {
        let Some(live) = console.live() else {
            return Ok(None);
        };
        let rights = console
            .wait(live.broker.rights_of(&self.login))?
            .map(Arc::new);
        match &rights {
            Some(rights) => *locked(&self.rights) = (Instant::now(), Arc::clone(rights)),
            None => drop(console.sessions.end(self, false)),
        }
        Ok(rights)
    }

    /// Takes as long however much of it is right.
    pub(super) fn has_token(&self, given: &[u8]) -> bool {
        subtle::ConstantTimeEq::ct_eq(self.token.as_bytes(), given).into()
    }

    pub(super) fn swap_notice(&self, notice: Option<Notice>) -> Option<Notice> {
        std::mem::replace(&mut locked(&self.notice), notice)
    }
}
