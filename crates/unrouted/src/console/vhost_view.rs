//! A page's access to the topology of one vhost.

use std::ops::Deref;

use unrouted_core::explain::{Explainer, Outline};
use unrouted_core::{Destination, Exchange, Name, Scope};

use super::feed::Index;
use super::problem::Problem;
use super::request::PageRequest;
use crate::watch::CheckedSnapshot;

/// A request for a vhost that the user may see, and that the last check has read.
///
/// It dereferences to its [`PageRequest`], so it can be passed wherever one is needed.
pub(super) struct VhostView<'request, 'check> {
    request: &'request PageRequest,
    index: &'request Index<'check>,
    pub(super) check: &'request CheckedSnapshot,
    /// Routes messages, and knows only the vhosts that the user may see.
    pub(super) explainer: &'request Explainer<'check>,
    /// The chosen vhost's exchanges, queues and bindings.
    pub(super) outline: Outline<'request, 'check>,
}

/// Checks the user's permission, and then calls `page` with a view of the chosen vhost.
pub(super) fn with_vhost_view<T>(
    request: &PageRequest,
    page: fn(&VhostView) -> Result<T, Problem>,
) -> Result<T, Problem> {
    request.require_vhost_permission()?;
    let Some(indexed) = request.indexed_check() else {
        let failure = request.status().current().err();
        let why = failure.unwrap_or("the first check has not finished yet");
        return Err(Problem::not_read_yet(why));
    };
    indexed.with_dependent(|check, index| {
        let explainer = index.explainer.restricted(|vhost| request.may_see(vhost));
        let Some(outline) = explainer.outline(&request.vhost) else {
            return Err(why_vhost_is_missing(check, &request.vhost));
        };
        page(&VhostView {
            request,
            index,
            check,
            explainer: &explainer,
            outline,
        })
    })
}

fn why_vhost_is_missing(check: &CheckedSnapshot, vhost: &Name) -> Problem {
    let scope = Scope::topology().in_vhost(vhost);
    match check.coverage().gaps(scope).next() {
        Some(gap) => Problem::not_read_yet(&gap.message),
        None => Problem::not_found(format!(
            "The last check did not read a vhost {vhost}. Choose a vhost at the top of the page."
        )),
    }
}

impl VhostView<'_, '_> {
    /// Fails if the last check shows that the vhost has no such exchange.
    pub(super) fn require_exchange(&self, name: &Name) -> Result<(), Problem> {
        if self.outline.has(&Destination::exchange(name.clone())) {
            return Ok(());
        }
        Err(Problem::not_found(format!(
            "The last check found no exchange {name} in vhost {}. Check the name and the vhost. \
             A new exchange appears after the next check.",
            self.vhost
        )))
    }

    /// What is known of an exchange. That may be nothing: a file can hold only its bindings.
    pub(super) fn exchange(&self, name: &Name) -> Exchange {
        let exchange = self.outline.vhost().exchange(name);
        exchange.cloned().unwrap_or_default()
    }

    /// Whether this is an alternate exchange, or the first place that some dead letters go to.
    pub(super) fn is_diversion_target(&self, object: &Destination) -> bool {
        let target = (self.vhost.clone(), object.clone());
        self.index.diversion_targets.contains(&target)
    }
}

impl Deref for VhostView<'_, '_> {
    type Target = PageRequest;

    fn deref(&self) -> &PageRequest {
        self.request
    }
}
