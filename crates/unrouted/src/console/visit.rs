//! One request of one person: what they may see, and their way to the gate.

use std::sync::Arc;

use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use unrouted_broker::Rights;
use unrouted_broker::gate::{Action, Author, Gate, Mode, Standing};
use unrouted_core::explain::{Explainer, Outline};
use unrouted_core::{Destination, Exchange, Finding, Gap, Name, Scope};

use super::Console;
use super::params::{Link, Params};
use super::reply::{Problem, Reply};
use super::sessions::Session;
use super::shown::Shown;
use crate::watch::Examined;

pub(super) struct Visit<'v> {
    pub(super) console: &'v Console,
    pub(super) head: &'v Parts,
    pub(super) params: &'v Params,
    pub(super) shown: Shown,
    pub(super) vhost: Name,
    /// `None` for a recording.
    pub(super) standing: Option<Result<Standing, String>>,
    /// `None` for a recording, too.
    account: Option<(Arc<Rights>, Arc<Session>)>,
}

/// A visit to a vhost that the visitor may see, and that has been read.
pub(super) struct View<'v, 'a> {
    visit: &'v Visit<'v>,
    pub(super) examined: &'v Examined,
    /// It knows only the visitor's vhosts.
    pub(super) explainer: &'v Explainer<'a>,
    pub(super) outline: Outline<'v, 'a>,
}

impl<'v> Visit<'v> {
    pub(super) fn new(
        console: &'v Console,
        head: &'v Parts,
        params: &'v Params,
        account: Option<(Arc<Rights>, Arc<Session>)>,
    ) -> Self {
        let mut visit = Self {
            console,
            head,
            params,
            shown: Shown::default(),
            vhost: Name::default(),
            standing: None,
            account,
        };
        visit.look_again();
        visit.vhost = params
            .get("vhost")
            .or_else(|| visit.likeliest_vhost())
            .unwrap_or_else(|| "/".into());
        visit
    }

    pub(super) fn look_again(&mut self) {
        self.shown = self.console.feed.now();
        self.standing = self
            .console
            .live()
            .map(|live| live.gate.standing().map_err(|error| error.to_string()));
    }

    fn likeliest_vhost(&self) -> Option<Name> {
        let bound = |name: &Name| {
            self.shown
                .status
                .examined
                .as_ref()?
                .snapshot
                .vhosts
                .get(name)
                .map(|vhost| !vhost.bindings.is_empty())
        };
        self.vhosts()
            .into_iter()
            .min_by_key(|name| (bound(name) != Some(true), name != "/"))
    }

    pub(super) fn is_post(&self) -> bool {
        self.head.method == Method::POST
    }

    pub(super) fn session(&self) -> Option<&Session> {
        self.account.as_ref().map(|(_, session)| &**session)
    }

    pub(super) fn rights(&self) -> Option<&Rights> {
        self.account.as_ref().map(|(rights, _)| &**rights)
    }

    pub(super) fn may_see(&self, vhost: &[u8]) -> bool {
        self.rights()
            .is_none_or(|rights| rights.vhosts.contains(vhost))
    }

    pub(super) fn monitors(&self) -> bool {
        self.rights().is_none_or(|rights| rights.monitors)
    }

    /// Whether texts that may name any vhost's objects can be shown.
    pub(super) fn sees_everything(&self) -> bool {
        let examined = self.shown.status.examined.iter();
        self.monitors()
            && examined
                .flat_map(|examined| examined.snapshot.vhosts.keys())
                .all(|vhost| self.may_see(vhost))
    }

    pub(super) fn vhosts(&self) -> Vec<Name> {
        let read = self
            .shown
            .status
            .examined
            .iter()
            .flat_map(|examined| examined.snapshot.vhosts.keys());
        self.rights().map_or_else(
            || read.cloned().collect(),
            |rights| {
                rights
                    .vhosts
                    .iter()
                    .filter(|vhost| self.watched().is_none_or(|only| only == *vhost))
                    .cloned()
                    .collect()
            },
        )
    }

    /// The only vhost that the console watches, if it does not watch all.
    pub(super) fn watched(&self) -> Option<&Name> {
        self.console.live()?.vhost.as_ref()
    }

    /// The same answer whether or not it exists.
    pub(super) fn require_vhost(&self) -> Result<(), Problem> {
        let user = self.rights().map_or("", |rights| &rights.user);
        let which = if self.params.has("vhost") {
            format!("a vhost {}", self.vhost)
        } else {
            "any vhost that this console shows".into()
        };
        let denial = || {
            Problem::forbidden(format!(
                "The account {user:?} has no permission for {which}."
            ))
        };
        self.may_see(&self.vhost).then_some(()).ok_or_else(denial)
    }

    pub(super) fn require_token(&self) -> Result<(), Problem> {
        let session = self.session().ok_or_else(|| {
            Problem::forbidden("This is a recording: there is no broker to change.")
        })?;
        let is_right = session.has_token(&self.params.get("token").unwrap_or_default());
        is_right
            .then_some(())
            .ok_or_else(|| Problem::forbidden("The form is from another session. Open it again."))
    }

    /// The gate, with the visitor's own account and the form's reason.
    pub(super) fn gate(&self) -> Result<Gate, Problem> {
        let ((rights, session), live) = self
            .account
            .as_ref()
            .zip(self.console.live())
            .ok_or_else(|| Problem::forbidden("This is a recording."))?;
        Ok(live.gate.on_behalf(
            &session.login,
            Author {
                actor: rights.user.clone(),
                reason: self.params.filled("reason"),
            },
        ))
    }

    /// For what the broker cannot check itself, since it goes through node access or never reaches the broker.
    pub(super) fn gate_for_administrators(
        &self,
        action: Action,
        vhost: Option<&Name>,
    ) -> Result<Gate, Problem> {
        let (gate, Some((known, session))) = (self.gate()?, &self.account) else {
            return Err(Problem::forbidden("This is a recording."));
        };
        let rights = match session.ask_again(self.console) {
            Err(_) if action == Action::Freeze => Some(Arc::clone(known)),
            fresh => fresh?,
        };
        let why = match rights {
            Some(rights) if !rights.administers => "it needs the administrator tag",
            Some(rights) if vhost.is_none_or(|vhost| rights.vhosts.contains(vhost)) => {
                return Ok(gate);
            }
            _ => "the account has no permission for this vhost",
        };
        Err(gate.turn_down(action, vhost, action.name(), why).into())
    }

    pub(super) fn allows_writes(&self) -> bool {
        matches!(&self.standing, Some(Ok(standing)) if standing.allows_writes())
    }

    pub(super) fn is_guarded(&self) -> bool {
        matches!(&self.standing, Some(Ok(standing)) if standing.mode == Mode::Guarded)
    }

    /// Has the broker read again, so that the next page shows the write.
    pub(super) fn settle(&self) {
        self.console.wait(self.console.feed.refresh());
    }

    pub(super) fn link(&self, path: &str) -> Link {
        Link::new(path, Params::default()).with("vhost", &*self.vhost)
    }

    pub(super) fn link_to(&self, object: &Destination) -> Link {
        let (path, field) = if object.is_queue() {
            ("/queue", "name")
        } else {
            ("/bindings", "exchange")
        };
        self.link(path).with(field, &*object.name)
    }

    /// This page, with its parameters.
    pub(super) fn here(&self) -> Link {
        Link::new(self.head.uri.path(), self.params.clone()).with("vhost", &*self.vhost)
    }

    pub(super) fn findings(&self) -> impl Iterator<Item = &Finding> + Clone {
        let all = self
            .shown
            .status
            .examined
            .iter()
            .flat_map(|examined| &examined.report.findings);
        all.filter(|finding| finding.vhost.is_empty() || self.may_see(&finding.vhost))
    }

    /// Those of the chosen vhost, and of the whole cluster.
    pub(super) fn findings_here(&self) -> impl Iterator<Item = &Finding> + Clone {
        self.findings()
            .filter(|finding| finding.vhost.is_empty() || finding.vhost == self.vhost)
    }

    pub(super) fn view(
        &self,
        page: fn(&View<'_, '_>) -> Result<Reply, Problem>,
    ) -> Result<Reply, Problem> {
        if self.is_post() && !self.may_see(&self.vhost) {
            let (action, why) = (
                attempted(self.head.uri.path()),
                "the account has no permission for this vhost",
            );
            return Err(self
                .gate()?
                .turn_down(action, Some(&self.vhost), action.name(), why)
                .into());
        }
        self.require_vhost()?;
        let unread = |why: &str| {
            Problem::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "Nothing to show yet",
                format!("{why}. This page tries again by itself."),
            )
        };
        let index = self.shown.index.as_ref().ok_or_else(|| {
            unread(
                self.shown
                    .status
                    .current()
                    .err()
                    .unwrap_or("the first check has not ended yet"),
            )
        })?;
        index.with_dependent(|examined, explainer| {
            let explainer = explainer.restricted(|vhost| self.may_see(vhost));
            let outline = explainer.outline(&self.vhost).ok_or_else(|| {
                let gap = examined
                    .coverage()
                    .gaps(Scope::topology().in_vhost(&self.vhost))
                    .next();
                gap.map_or_else(
                    || {
                        Problem::not_found(format!(
                            "Vhost {} is not among those that the last check read.",
                            self.vhost
                        ))
                    },
                    |gap| unread(&gap.message),
                )
            })?;
            page(&View {
                visit: self,
                examined,
                explainer: &explainer,
                outline,
            })
        })
    }
}

fn attempted(path: &str) -> Action {
    match path {
        "/bind" => Action::Bind,
        "/unbind" => Action::Unbind,
        "/delete-exchange" => Action::DeleteExchange,
        "/get" => Action::Get,
        _ => Action::Publish,
    }
}

impl<'v> std::ops::Deref for View<'v, '_> {
    type Target = Visit<'v>;

    fn deref(&self) -> &Visit<'v> {
        self.visit
    }
}

impl<'a> View<'_, 'a> {
    /// The one that the `exchange` parameter names. Files may tell of nothing but its bindings.
    pub(super) fn exchange(&self) -> Result<(Name, Exchange), Problem> {
        let name = self.params.get("exchange").unwrap_or_default();
        if !self.outline.has(&Destination::exchange(name.clone())) {
            return Err(Problem::not_found(format!(
                "The last check found no exchange {name} in vhost {}.",
                self.vhost
            )));
        }
        let exchange = self
            .outline
            .vhost()
            .exchange(&name)
            .cloned()
            .unwrap_or_default();
        Ok((name, exchange))
    }

    /// Of the whole cluster, and of the vhosts that the visitor may see.
    pub(super) fn gaps(&self) -> impl Iterator<Item = &Gap> {
        self.examined
            .report
            .gaps
            .iter()
            .filter(|gap| gap.vhost.as_ref().is_none_or(|vhost| self.may_see(vhost)))
    }
}
