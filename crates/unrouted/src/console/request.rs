//! One request by one user: what the user may see, and the user's way to the gate.
//!
//! The *gate* is the only way to write to a broker. It applies the guards, and records each write
//! in the journal.
//!
//! A *recording* is a console that shows files or the demo, and has no broker.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderMap, Method, Uri};
use tokio::time::timeout;
use unrouted_broker::Rights;
use unrouted_broker::gate::{Action, Author, Gate, GuardStatus, Mode};
use unrouted_core::{Destination, Finding, Gap, Name, Queue};

use super::advice;
use super::answer::Detail;
use super::connection::{Connection, SignedInUser};
use super::feed::{IndexedCheck, IndexedStatus};
use super::link::PageLink;
use super::params::Params;
use super::problem::Problem;
use super::sent_forms::SentForm;
use super::sessions::UserSession;
use super::state::Console;
use crate::fleet::side_by_side;
use crate::render::verdict::Verdict;
use crate::watch::{CheckedSnapshot, WatchStatus};

/// `refresh.js` sends this header when it fetches a page in the background.
const REFRESH_HEADER: &str = "unrouted-refresh";
/// A page does not wait longer than this for a check. It shows the check when that has ended.
const LONGEST_WAIT_FOR_CHECK: Duration = Duration::from_secs(10);

const NO_VHOST_PERMISSION: &str = "the account has no permission for this vhost, or the broker no \
    longer accepts its login. Sign in again, or ask a RabbitMQ administrator to check the account";

/// What the browser sent.
pub(super) struct BrowserRequest {
    pub(super) method: Method,
    pub(super) uri: Uri,
    pub(super) headers: HeaderMap,
    /// The fields of the query, and then those of the form.
    pub(super) params: Params,
    pub(super) client: IpAddr,
}

impl BrowserRequest {
    pub(super) fn is_refresh(&self) -> bool {
        self.headers.contains_key(REFRESH_HEADER)
    }
}

/// What the guards and freezes allow.
#[derive(Clone)]
pub(super) enum WriteAccess {
    /// There is no broker to write to.
    Recording,
    Known(Box<GuardStatus>),
    /// The journal, which holds the freezes, cannot be read. The text says why.
    JournalFailed(String),
}

impl WriteAccess {
    pub(super) fn read(connection: &Connection) -> Self {
        let Some(live) = connection.live() else {
            return Self::Recording;
        };
        match live.gate.guard_status() {
            Ok(guards) => Self::Known(Box::new(guards)),
            Err(error) => Self::JournalFailed(error.to_string()),
        }
    }

    pub(super) fn known(&self) -> Option<&GuardStatus> {
        match self {
            Self::Known(guards) => Some(guards),
            Self::Recording | Self::JournalFailed(_) => None,
        }
    }
}

/// All that a page is given. Its user is signed in, or its connection is a recording.
#[derive(Clone)]
pub(super) struct PageRequest {
    pub(super) console: Arc<Console>,
    pub(super) connection: Arc<Connection>,
    pub(super) browser: Arc<BrowserRequest>,
    /// The form that this page answers. It was sent with this request, or with an earlier one.
    pub(super) sent: Option<Arc<SentForm>>,
    /// The vhost that was asked for. The user may have no permission for it.
    pub(super) vhost: Name,
    pub(super) write_access: WriteAccess,
    /// A copy, so that all parts of a page show the same check.
    indexed: IndexedStatus,
    /// `None` only for a recording, which anyone may see.
    user: Option<SignedInUser>,
}

impl PageRequest {
    /// `None` if the user must sign in first. This blocks, because it may ask the broker, and it
    /// reads the journal.
    pub(super) fn authenticate(
        console: &Arc<Console>,
        connection: &Arc<Connection>,
        browser: &Arc<BrowserRequest>,
    ) -> Option<Self> {
        let user = console.block_on(connection.signed_in_user(&browser.headers));
        if user.is_none() && connection.live().is_some() {
            return None;
        }
        let mut request = Self {
            indexed: connection.feed.latest(),
            write_access: WriteAccess::read(connection),
            vhost: Name::default(),
            console: Arc::clone(console),
            connection: Arc::clone(connection),
            browser: Arc::clone(browser),
            sent: None,
            user,
        };
        request.choose_vhost();
        Some(request)
    }

    /// One request for each connection, with `None` where the browser is not signed in. They are
    /// made side by side, so that a broker which hangs holds up no other.
    pub(super) fn for_each_connection(
        console: &Arc<Console>,
        browser: &Arc<BrowserRequest>,
    ) -> Vec<Option<Self>> {
        side_by_side(&console.connections, |connection| {
            Self::authenticate(console, connection, browser)
        })
    }

    /// The same request for each other connection that the browser is signed in to.
    pub(super) fn for_other_connections(&self) -> Vec<Self> {
        if !self.console.has_several() {
            return Vec::new();
        }
        let all = Self::for_each_connection(&self.console, &self.browser);
        let is_other = |other: &Self| !Arc::ptr_eq(&other.connection, &self.connection);
        all.into_iter().flatten().filter(is_other).collect()
    }

    /// Makes this the page of a form, with the values that the form was sent with.
    pub(super) fn answer_form(&mut self, form: Arc<SentForm>) {
        self.sent = Some(form);
        if let Some(vhost) = self.params().get("vhost") {
            self.vhost = vhost;
        }
    }

    /// Takes the latest check and freezes, which a write may have changed.
    pub(super) fn reload(&mut self) {
        self.indexed = self.connection.feed.latest();
        self.write_access = WriteAccess::read(&self.connection);
    }

    fn choose_vhost(&mut self) {
        self.vhost = match self.params().get("vhost") {
            Some(vhost) => vhost,
            None => self.default_vhost(),
        };
    }

    /// Prefers a vhost that has bindings, then `/`, then the first by name.
    fn default_vhost(&self) -> Name {
        let vhosts = self.visible_vhosts().into_iter();
        // `false` sorts before `true`, and of equal vhosts the first wins.
        let best = vhosts.min_by_key(|name| (!self.has_bindings(name), name != "/"));
        best.unwrap_or_else(|| "/".into())
    }

    fn has_bindings(&self, vhost: &Name) -> bool {
        self.last_check()
            .and_then(|check| check.snapshot.vhosts.get(vhost))
            .is_some_and(|vhost| !vhost.bindings.is_empty())
    }

    /// Those of the form that this page answers, or else those of the request.
    pub(super) fn params(&self) -> &Params {
        match &self.sent {
            Some(form) => &form.params,
            None => &self.browser.params,
        }
    }

    pub(super) fn answer_detail(&self) -> Option<&Detail> {
        self.sent.as_ref()?.detail()
    }

    pub(super) fn is_post(&self) -> bool {
        self.browser.method == Method::POST
    }

    pub(super) fn is_recording(&self) -> bool {
        self.connection.live().is_none()
    }

    /// The watcher's status. It covers every vhost, so filter it with [`Self::may_see`].
    pub(super) fn status(&self) -> &WatchStatus {
        &self.indexed.status
    }

    /// The last check, however old it is.
    pub(super) fn last_check(&self) -> Option<&CheckedSnapshot> {
        self.status().checked.as_deref()
    }

    /// A queue of the chosen vhost, if the last check found it.
    pub(super) fn checked_queue(&self, name: &Name) -> Option<&Queue> {
        let vhost = self.last_check()?.snapshot.vhosts.get(&self.vhost)?;
        vhost.queues.get(name)
    }

    pub(super) fn indexed_check(&self) -> Option<&IndexedCheck> {
        self.indexed.check.as_deref()
    }

    /// Whether the last check is recent, and the broker still answers.
    pub(super) fn is_check_current(&self) -> bool {
        self.status().current().is_ok()
    }

    /// Turns a verdict on the last check into "Unknown" if that check is out of date.
    pub(super) fn if_current(&self, verdict: Verdict) -> Verdict {
        if self.is_check_current() {
            return verdict;
        }
        let text = format!(
            "the last check is out of date, so the present answer is not known. At that check: {}",
            verdict.text
        );
        Verdict::doubtful("Unknown", text)
    }

    /// The only vhost that the console watches. `None` if it watches all.
    pub(super) fn only_watched_vhost(&self) -> Option<&Name> {
        self.connection.live()?.only_vhost.as_ref()
    }
}

// What the user may see.
impl PageRequest {
    pub(super) fn session(&self) -> Option<&UserSession> {
        Some(&self.user.as_ref()?.session)
    }

    pub(super) fn rights(&self) -> Option<&Rights> {
        Some(&self.user.as_ref()?.rights)
    }

    /// Whether the user has a permission for the vhost. A recording has no users, so there anyone
    /// may see everything.
    pub(super) fn may_see(&self, vhost: &[u8]) -> bool {
        self.rights()
            .is_none_or(|rights| rights.vhosts.contains(vhost))
    }

    /// Whether the user may see the nodes, and figures of the whole cluster.
    pub(super) fn may_monitor(&self) -> bool {
        self.rights().is_none_or(|rights| rights.monitors)
    }

    /// Whether the user may see text that can name objects of any vhost.
    pub(super) fn may_see_everything(&self) -> bool {
        self.may_monitor() && self.checked_vhosts().all(|vhost| self.may_see(vhost))
    }

    fn checked_vhosts(&self) -> impl Iterator<Item = &Name> {
        self.last_check()
            .into_iter()
            .flat_map(|check| check.snapshot.vhosts.keys())
    }

    /// The vhosts that the user can choose from.
    pub(super) fn visible_vhosts(&self) -> Vec<Name> {
        let Some(rights) = self.rights() else {
            return self.checked_vhosts().cloned().collect();
        };
        let is_watched =
            |vhost: &&Name| self.only_watched_vhost().is_none_or(|only| only == *vhost);
        rights.vhosts.iter().filter(is_watched).cloned().collect()
    }

    /// Fails if the user may not see the chosen vhost. The answer does not reveal whether that
    /// vhost exists.
    pub(super) fn require_vhost_permission(&self) -> Result<(), Problem> {
        if self.may_see(&self.vhost) {
            return Ok(());
        }
        let user = self.rights().map_or("", |rights| &rights.user);
        let vhost = if self.params().has("vhost") {
            format!("vhost {}", self.vhost)
        } else {
            "any vhost that this console shows".into()
        };
        Err(Problem::forbidden(format!(
            "The account {user:?} has no permission for {vhost}. A RabbitMQ administrator can \
             give it one."
        )))
    }

    /// The findings about the whole cluster, and about the vhosts that the user may see.
    pub(super) fn visible_findings(&self) -> impl Iterator<Item = &Finding> {
        self.last_check()
            .into_iter()
            .flat_map(|check| &check.report.findings)
            .filter(|finding| finding.vhost.is_empty() || self.may_see(&finding.vhost))
            // A count without a vhost is a figure of the whole cluster.
            .filter(|finding| {
                !finding.vhost.is_empty() || finding.count.is_none() || self.may_monitor()
            })
            .map(|finding| {
                // A finding about a link can name other vhosts. If the user may not see one of
                // them, this gives a version of the finding without them.
                finding.as_seen_by(|vhost| self.may_see(vhost) || self.may_see_everything())
            })
    }

    /// What could not be checked in the whole cluster, and in the vhosts that the user may see.
    pub(super) fn visible_gaps(&self) -> impl Iterator<Item = &Gap> {
        let checks = self.last_check().into_iter();
        let gaps = checks.flat_map(|check| &check.report.gaps);
        gaps.filter(|gap| gap.vhost.as_ref().is_none_or(|vhost| self.may_see(vhost)))
    }

    /// The findings about the whole cluster, and about the chosen vhost.
    pub(super) fn findings_here(&self) -> impl Iterator<Item = &Finding> {
        self.visible_findings()
            .filter(|finding| finding.vhost.is_empty() || finding.vhost == self.vhost)
    }
}

// What the user may write.
impl PageRequest {
    pub(super) fn require_csrf_token(&self) -> Result<(), Problem> {
        let session = self.session().ok_or_else(Problem::only_a_recording)?;
        if session.has_csrf_token(&self.browser.params.name("token")) {
            return Ok(());
        }
        Err(Problem::forbidden(
            "This form is not from your current sign-in, so it was not sent now. Send it again \
             if you still want that.",
        ))
    }

    /// Fails if the user has no permission for the chosen vhost, and records that in the journal.
    pub(super) fn require_vhost_permission_to(&self, action: Action) -> Result<(), Problem> {
        if self.may_see(&self.vhost) {
            return Ok(());
        }
        let gate = self.gate()?;
        Err(refuse(
            &gate,
            action,
            Some(&self.vhost),
            NO_VHOST_PERMISSION,
        ))
    }

    /// The gate, with the user's own account and the reason from the form.
    pub(super) fn gate(&self) -> Result<Gate, Problem> {
        let live = self
            .connection
            .live()
            .ok_or_else(Problem::only_a_recording)?;
        let user = self.user.as_ref().ok_or_else(Problem::only_a_recording)?;
        let author = Author {
            actor: user.rights.user.clone(),
            reason: self.params().non_blank("reason"),
        };
        let gate = live.gate.on_behalf(&user.session.login, author);
        Ok(gate.with_refusal_advice(advice::for_refusal))
    }

    /// The gate for a repair, a freeze or a thaw. The broker cannot check the user's rights for
    /// these: a repair uses node access, and the other two write only to the journal.
    pub(super) fn administrator_gate(
        &self,
        action: Action,
        vhost: Option<&Name>,
    ) -> Result<Gate, Problem> {
        let gate = self.gate()?;
        let user = self.user.as_ref().ok_or_else(Problem::only_a_recording)?;
        let rights = match self
            .console
            .block_on(self.connection.reload_rights(&user.session))
        {
            Ok(rights) => rights,
            // A freeze must also work while the broker does not answer.
            Err(_) if action == Action::Freeze => Some(Arc::clone(&user.rights)),
            Err(error) => return Err(error.into()),
        };
        // The broker no longer accepts the user's login.
        let Some(rights) = rights else {
            return Err(refuse(&gate, action, vhost, NO_VHOST_PERMISSION));
        };
        if !rights.administers {
            let why = "the account does not have the administrator tag. Ask a RabbitMQ \
                administrator to do this, or to add the tag";
            return Err(refuse(&gate, action, vhost, why));
        }
        if vhost.is_some_and(|vhost| !rights.vhosts.contains(vhost)) {
            return Err(refuse(&gate, action, vhost, NO_VHOST_PERMISSION));
        }
        Ok(gate)
    }

    /// Whether every write needs a reason.
    pub(super) fn is_guarded(&self) -> bool {
        let guards = self.write_access.known();
        guards.is_some_and(|guards| guards.mode == Mode::Guarded)
    }

    pub(super) fn are_writes_allowed(&self) -> bool {
        self.write_access
            .known()
            .is_some_and(GuardStatus::allows_writes)
    }

    /// Waits for a new check, so that the next page shows the effect of a write.
    pub(super) fn wait_for_new_check(&self) {
        let refresh = self.connection.feed.refresh();
        let waiting = async { timeout(LONGEST_WAIT_FOR_CHECK, refresh).await };
        let _ = self.console.block_on(waiting);
    }
}

/// Records a refusal in the journal, and returns it.
fn refuse(gate: &Gate, action: Action, vhost: Option<&Name>, why: &str) -> Problem {
    gate.turn_down(action, vhost, action.name(), why).into()
}

// Links that stay in the chosen connection and vhost.
impl PageRequest {
    pub(super) fn link(&self, path: &str) -> PageLink {
        self.connection.link(path).with("vhost", &self.vhost)
    }

    /// A link to a page that is about one exchange, such as `/publish`.
    pub(super) fn exchange_link(&self, path: &str, exchange: &Name) -> PageLink {
        self.link(path).with("exchange", exchange)
    }

    /// A link to the main page of a queue or an exchange.
    pub(super) fn object_link(&self, object: &Destination) -> PageLink {
        if object.is_queue() {
            self.link("/queue").with("name", &object.name)
        } else {
            self.exchange_link("/bindings", &object.name)
        }
    }

    /// A link to this page, with all of its parameters. It is not for a page that answers a form.
    pub(super) fn self_link(&self) -> PageLink {
        PageLink::new(self.browser.uri.path(), self.browser.params.clone())
            .with("vhost", &self.vhost)
    }
}
