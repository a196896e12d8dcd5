//! Reads a message from a form, and works out where it goes: now, or at a time in the past.
//!
//! The *journey* is the message's way past its first queues.

use jiff::tz::TimeZone;
use unrouted_core::explain::{ClientProtocol, Details, Explainer, Explanation, Question};
use unrouted_core::{Message, Name, Table};

use super::fields;
use super::params::Params;
use super::problem::Problem;
use super::request::PageRequest;
use super::vhost_view::VhostView;
use crate::batch::{MAX_EXPIRATION, parse_protocol};
use crate::clock::{self, Moment, Period};
use crate::fleet::looks_the_same;
use crate::render::explain::verdict;
use crate::render::verdict::Verdict;
use crate::watch::past::{Past, PastExplanation};

pub(super) const EXPIRATION_LABEL: &str = "Expiration in milliseconds";

/// A message as a form describes it.
pub(super) struct AskedMessage {
    exchange: Name,
    key: Name,
    headers: Table,
    intended: Option<Name>,
    intended_vhost: Option<Name>,
    user: Option<Name>,
    address: Option<(ClientProtocol, Name)>,
    subject: Option<Name>,
    client_id: Option<Name>,
    expiration: Option<u64>,
    /// `None` means now.
    time: Option<Period>,
}

/// Where a message goes.
pub(super) struct Traced {
    pub(super) explanation: Explanation,
    pub(super) verdict: Verdict,
    /// `None` if the answer is about the last check.
    pub(super) time: Option<Period>,
}

/// Routes the message that these fields describe, without publishing it.
pub(super) fn trace(view: &VhostView, params: &Params, exchange: &Name) -> Result<Traced, Problem> {
    let asked = AskedMessage::read(params, exchange)?;
    asked.require_permission(view)?;
    match asked.time {
        Some(time) => asked.trace_in_past(view, time),
        None => Ok(asked.trace_now(view)),
    }
}

/// The history, with only the vhosts that the user may see.
pub(super) fn open_past(request: &PageRequest) -> Result<Past, Problem> {
    let Some(path) = request.connection.history() else {
        return Err(Problem::bad_request(
            "This recording has no history. Clear the time to trace the message in it.",
        ));
    };
    let mut past = Past::open(path)?;
    if let Some(rights) = request.rights()
        && !request.may_see_everything()
    {
        past.restrict_to(rights.vhosts.clone());
    }
    Ok(past)
}

impl AskedMessage {
    fn read(params: &Params, exchange: &Name) -> Result<Self, Problem> {
        let optional = |field| params.get(field).filter(|value| !value.is_empty());
        let expiration = fields::read_number(params, "expiration", EXPIRATION_LABEL)?;
        if expiration.is_some_and(|milliseconds| milliseconds > MAX_EXPIRATION) {
            return Err(Problem::bad_request(
                "RabbitMQ refuses an expiration of more than ten years. Enter a shorter one.",
            ));
        }
        Ok(Self {
            exchange: exchange.clone(),
            key: fields::read_name(params, "key", "the routing key")?,
            headers: fields::read_table(params)?,
            intended: optional("meant"),
            intended_vhost: optional("meant-vhost"),
            user: optional("user"),
            address: read_address(params)?,
            subject: optional("subject"),
            client_id: optional("client-id"),
            expiration,
            time: read_time(params)?,
        })
    }

    fn require_permission(&self, request: &PageRequest) -> Result<(), Problem> {
        if let (Some(user), Some(rights)) = (&self.user, request.rights())
            && *user != *rights.user
            && !rights.administers
        {
            return Err(Problem::forbidden(
                "Only an administrator may see another user's permissions. Enter your own user \
                 name, or none.",
            ));
        }
        match &self.intended_vhost {
            Some(vhost) if !request.may_see(vhost) => Err(Problem::forbidden(format!(
                "Your account has no permission for vhost {vhost}. Check the name."
            ))),
            _ => Ok(()),
        }
    }

    fn question<'q>(&'q self, vhost: &'q Name) -> Question<'q> {
        Question {
            vhost,
            message: Message {
                exchange: &self.exchange,
                routing_key: &self.key,
                headers: &self.headers,
            },
            intended: self.intended.as_deref(),
        }
    }

    fn details(&self) -> Details<'_> {
        let mut details = Details::default();
        details.user = self.user.as_deref();
        details.address = self.address.as_ref().map(|(it, text)| (*it, &text[..]));
        details.subject = self.subject.as_deref();
        details.client_id = self.client_id.as_deref();
        details.expiration = self.expiration;
        details.queue_vhost = self.intended_vhost.as_deref();
        details
    }

    fn trace_now(&self, view: &VhostView) -> Traced {
        let others = other_clusters(view);
        let explanation = if others.is_empty() {
            self.explain_now(view, view.explainer)
        } else {
            self.explain_now(view, &explainer_of_all(view, &others))
        };
        Traced {
            verdict: view.if_current(verdict(&explanation, self.intended.as_ref())),
            explanation,
            time: None,
        }
    }

    /// If the message misses, the history says which binding or queue has gone.
    fn explain_now(&self, view: &VhostView, explainer: &Explainer) -> Explanation {
        let question = self.question(&view.vhost);
        let details = self.details();
        let mut explanation = explainer.explain_with(&question, &details);
        if let Some(miss) = explainer.miss(&question, &details, &explanation)
            && let Ok(mut past) = open_past(view)
            && let Err(error) = past.add_recorded_removals(&miss, &mut explanation)
        {
            let caveat = format!("The history was not used: {error}.");
            explanation.trace.caveats.push(caveat);
        }
        explanation
    }

    fn trace_in_past(&self, view: &VhostView, time: Period) -> Result<Traced, Problem> {
        let time = time.up_to(clock::now_ms());
        let mut past = open_past(view)?;
        past.wait_for_watcher(time.until_ms.min(clock::now_ms()))?;
        let PastExplanation {
            explanation,
            is_complete,
            limit,
        } = past.explain_at(time, &self.question(&view.vhost), &self.details())?;
        let mut verdict = verdict(&explanation, self.intended.as_ref());
        if let Some(limit) = &limit {
            verdict = verdict.limited_by(limit);
        }
        if !is_complete {
            verdict = verdict.limited_by("Not everything about that time is known");
        }
        Ok(Traced {
            explanation,
            verdict,
            time: Some(time),
        })
    }
}

fn read_address(params: &Params) -> Result<Option<(ClientProtocol, Name)>, Problem> {
    let address = params.name("address");
    match parse_protocol(&params.text("protocol")) {
        Some(protocol) if !address.is_empty() => Ok(Some((protocol, address))),
        None if address.is_empty() => Ok(None),
        _ => Err(Problem::bad_request(
            "A protocol and an address belong together. Give both, or neither.",
        )),
    }
}

/// A time without a zone is UTC here, like every time that the console shows.
fn read_time(params: &Params) -> Result<Option<Period>, Problem> {
    let Some(text) = params.non_blank("at") else {
        return Ok(None);
    };
    let moment = Moment::parse_in(&text, &TimeZone::UTC).map_err(Problem::bad_request)?;
    Ok(Some(moment.period))
}

/// The other connections in which a journey may go on. Their answers can name any vhost, so the
/// user must be signed in there, and may see all of it.
fn other_clusters(view: &VhostView) -> Vec<PageRequest> {
    let mut others: Vec<PageRequest> = Vec::new();
    for other in view.for_other_connections() {
        let Ok(check) = other.status().current() else {
            continue;
        };
        let mut known = others.iter().filter_map(PageRequest::last_check);
        let is_known = looks_the_same(&check.snapshot, &view.check.snapshot)
            || known.any(|it| looks_the_same(&check.snapshot, &it.snapshot));
        if !is_known && !other.is_recording() && other.may_see_everything() {
            others.push(other);
        }
    }
    others
}

fn explainer_of_all<'a>(view: &'a VhostView, others: &'a [PageRequest]) -> Explainer<'a> {
    let mut explainer = Explainer::new(&view.check.snapshot)
        .known_as(&view.connection.feed.link_addresses)
        .restricted(|vhost| view.may_see(vhost));
    for other in others {
        if let Some(check) = other.last_check() {
            let addresses = &other.connection.feed.link_addresses;
            explainer =
                explainer.with_cluster(other.connection.title(), addresses, &check.snapshot);
        }
    }
    explainer
}
