//! Sets up an exchange's safety net, or removes it, through the management API.
//!
//! The *net* is an alternate exchange and a queue that keep what the exchange cannot route. Each
//! run plans from what is there, so it finishes the work of one that was cut off.

use std::time::Duration;

use reqwest::Method;
use serde::Serialize;
use serde_json::{Value as Json, json};
use unrouted_core::phrase::count;
use unrouted_core::plan::catch::{CatchAction, CatchPlan, CatchRequest, Uncatchable};
use unrouted_core::{Name, Snapshot};

use super::outlet::Outlet;
use super::refusal::{RefusalKind, WriteRefusal};
use super::{Gate, GateError, Intent};
use crate::error::{Error, ErrorKind};
use crate::http::{ApiReply, ApiSession, segment};
use crate::journal::action::Action;
use crate::journal::outcome::WriteOutcome;
use crate::progress::Observer;

/// After this long, the API's count of a queue's unacknowledged messages is from after our change.
const UNTIL_STATISTICS_ARE_NEW: Duration = Duration::from_secs(6);
/// A node of the cluster can lag, so the result is read again after these pauses.
const PAUSES_BEFORE_READS: [Duration; 3] = [
    Duration::ZERO,
    Duration::from_millis(300),
    Duration::from_secs(2),
];

/// A plan for a safety net, or its result.
#[derive(Clone, Debug, Serialize)]
pub struct Caught {
    pub applied: bool,
    /// A read shows that the exchange has its net, or with `undo` that it has none.
    pub verified: bool,
    #[serde(flatten)]
    pub plan: CatchPlan,
    /// The plan's actions in words.
    pub steps: Vec<String>,
    /// Why the result is not verified.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doubt: Option<String>,
}

impl Caught {
    /// What `catch` would do. Nothing is written.
    pub fn planned(
        snapshot: &Snapshot,
        vhost: &Name,
        exchange: &Name,
        request: CatchRequest,
    ) -> Result<Self, GateError> {
        let plan = CatchPlan::new(snapshot, vhost, exchange, request).map_err(|error| {
            let (kind, advice) = match error {
                Uncatchable::Unsafe(why) => return GateError::Refused(why),
                Uncatchable::NoSuchExchange(..) => {
                    (ErrorKind::NoSuchObject, "Check the name and the vhost.")
                }
                Uncatchable::UnreadPolicies(_) => (
                    ErrorKind::NotPermitted,
                    "Use an account with the `policymaker` tag.",
                ),
            };
            Error::new(kind, error.to_string(), advice).into()
        })?;
        Ok(Self {
            applied: false,
            verified: plan.actions.is_empty(),
            steps: plan.actions.iter().map(|it| plan.describe(it)).collect(),
            doubt: None,
            plan,
        })
    }
}

impl Gate {
    #[doc(hidden)]
    pub async fn catch(
        &mut self,
        vhost: &Name,
        exchange: &Name,
        request: CatchRequest,
        observer: Observer<'_>,
    ) -> Result<Caught, GateError> {
        let result = self.try_catch(vhost, exchange, request, observer).await;
        self.record_early_failure(result)
    }

    async fn try_catch(
        &mut self,
        vhost: &Name,
        exchange: &Name,
        request: CatchRequest,
        observer: Observer<'_>,
    ) -> Result<Caught, GateError> {
        let description = match request {
            CatchRequest::Set(_) => format!("catch the unroutable messages of exchange {exchange}"),
            CatchRequest::Undo => format!("remove the safety net of exchange {exchange}"),
        };
        let intent = Intent::new(Action::Catch, Some(vhost), description);
        self.admit(&intent).await?;
        let api = self.broker.api.clone().ok_or_else(needs_api)?;
        let snapshot = self.read_vhost(vhost, observer).await?;
        self.admit_after_read(&intent, &snapshot).await?;
        let mut caught = match Caught::planned(&snapshot, vhost, exchange, request) {
            Err(GateError::Refused(why)) => {
                return Err(self.refuse(&intent, WriteRefusal::new(RefusalKind::Other, why)));
            }
            other => other?,
        };
        let requests = NetRequests {
            session: api.session(self.broker.timeout)?,
            plan: &caught.plan,
        };
        if caught.plan.actions.contains(&CatchAction::DeleteQueue)
            && let Some(why) = self.use_of_queue(&requests).await?
        {
            return Err(self.refuse(&intent, WriteRefusal::new(RefusalKind::Other, why)));
        }

        let entry = self.record_start(&intent, json!(caught.plan))?;
        if let Err(error) = requests.send_all().await {
            self.conclude_with_error(entry, &intent.description, &error)?;
            return Err(error.into());
        }
        caught.applied = true;
        caught.doubt = self.verify_net(&caught.plan, request, observer).await.err();
        caught.verified = caught.doubt.is_none();
        let net = &caught.plan.queue;
        let (outcome, result) = match (&caught.doubt, request) {
            (Some(doubt), _) => (WriteOutcome::Unverified, doubt.clone()),
            (None, CatchRequest::Set(_)) => {
                (WriteOutcome::Applied, format!("they go to queue {net}"))
            }
            (None, CatchRequest::Undo) => (
                WriteOutcome::Applied,
                "its unroutable messages are returned or dropped".into(),
            ),
        };
        let summary = format!("{}: {result}", intent.description);
        self.journal.conclude(entry, outcome, &summary)?;
        Ok(caught)
    }

    /// Why the net's queue must stay, if it must.
    async fn use_of_queue(&self, requests: &NetRequests<'_>) -> Result<Option<String>, Error> {
        let CatchPlan { vhost, queue, .. } = requests.plan;
        let amqp = self.amqp()?.ok_or_else(needs_api)?;
        let options = amqp.options(vhost, self.broker.timeout)?;
        // The API's counts are seconds old, and AMQP has none of unacknowledged messages.
        let asking = async {
            let mut outlet = Outlet::<()>::open(&options).await?;
            let state = outlet.ask_about_queue(queue).await;
            outlet.close().await;
            state
        };
        let state = self.with_timeout(asking).await;
        let state = state.map_err(|error| amqp.failure(&error))?;
        if state.consumers > 0 {
            let consumers = count(state.consumers as usize, "consumer");
            return Ok(Some(format!(
                "queue {queue} has {consumers}. Stop them first"
            )));
        }
        let mut waiting = state.ready;
        if waiting == 0 && requests.unacknowledged().await? > 0 {
            tokio::time::sleep(UNTIL_STATISTICS_ARE_NEW).await;
            waiting = requests.unacknowledged().await?;
        }
        Ok((waiting > 0).then(|| {
            format!(
                "queue {queue} still holds {}. Replay them with `unrouted replay`, or purge the \
                 queue if nobody needs them",
                count(waiting as usize, "message")
            )
        }))
    }

    async fn verify_net(
        &self,
        plan: &CatchPlan,
        request: CatchRequest,
        observer: Observer<'_>,
    ) -> Result<(), String> {
        let mut result = Ok(());
        for pause in PAUSES_BEFORE_READS {
            tokio::time::sleep(pause).await;
            result = match self.read_vhost(&plan.vhost, observer).await {
                Ok(after) => plan.verify(&after, request),
                Err(error) => Err(format!("the broker could not be read afterwards: {error}")),
            };
            if result.is_ok() {
                break;
            }
        }
        result
    }
}

struct NetRequests<'r> {
    session: ApiSession<'r>,
    plan: &'r CatchPlan,
}

impl NetRequests<'_> {
    async fn send_all(&self) -> Result<(), Error> {
        for action in &self.plan.actions {
            let sent = self.send(action).await;
            if let (Err(error), CatchAction::DeleteQueue) = (&sent, action) {
                return Err(self.attach_again(error).await);
            }
            sent?;
        }
        Ok(())
    }

    async fn send(&self, action: &CatchAction) -> Result<(), Error> {
        let net = &self.plan.queue;
        let no_body = &json!({});
        let (method, path, body) = match action {
            CatchAction::DeclareExchange { settings } => {
                (Method::PUT, self.path("exchanges", net), settings)
            }
            CatchAction::DeclareQueue { settings } => {
                (Method::PUT, self.path("queues", net), settings)
            }
            CatchAction::Bind => {
                let vhost = segment(&self.plan.vhost);
                let path = format!("bindings/{vhost}/e/{0}/q/{0}", segment(net));
                (Method::POST, path, no_body)
            }
            CatchAction::SetPolicy { name, settings } => {
                (Method::PUT, self.path("policies", name), settings)
            }
            CatchAction::DeletePolicy { name, .. } => {
                (Method::DELETE, self.path("policies", name), no_body)
            }
            CatchAction::DeleteQueue => {
                self.require_nothing_unacknowledged().await?;
                let path = self.path("queues", net) + "?if-empty=true&if-unused=true";
                (Method::DELETE, path, no_body)
            }
            CatchAction::DeleteExchange => (Method::DELETE, self.path("exchanges", net), no_body),
        };
        let reply = self.session.request(method, &path, Some(body)).await;
        let ApiReply::Refused(status, reason) = reply.map_err(Error::unanswered)? else {
            return Ok(());
        };
        let message = format!(
            "could not {}: the API answered {status} {reason}",
            self.plan.describe(action)
        );
        let advice = "The account needs the `policymaker` tag, and the configure, write and read \
                      permissions for names with `unrouted.catch.` in front. When it has them, try \
                      again. Any step that was already taken is kept.";
        Err(Error::new(ErrorKind::NotPermitted, message, advice))
    }

    /// The broker's own test for an empty queue overlooks the messages that a client holds.
    async fn require_nothing_unacknowledged(&self) -> Result<(), Error> {
        tokio::time::sleep(UNTIL_STATISTICS_ARE_NEW).await;
        match self.unacknowledged().await? {
            0 => Ok(()),
            _ => Err(Error::new(
                ErrorKind::Conflict,
                "a client holds messages of the queue",
                "",
            )),
        }
    }

    async fn unacknowledged(&self) -> Result<u64, Error> {
        let path = self.path("queues", &self.plan.queue);
        let path = format!("{path}?disable_stats=true&enable_queue_totals=true");
        let queue: Json = self.session.get_json(&path).await?;
        Ok(queue["messages_unacknowledged"].as_u64().unwrap_or(0))
    }

    /// Puts the policy back, because the queue could not be deleted.
    async fn attach_again(&self, cause: &Error) -> Error {
        let mut restored = Ok(());
        if let Some(CatchAction::DeletePolicy { name, settings }) = self.plan.actions.first() {
            let action = CatchAction::SetPolicy {
                name: name.clone(),
                settings: settings.clone(),
            };
            restored = Box::pin(self.send(&action)).await;
        }
        let state = match restored {
            Ok(()) => "The net is as it was, but it caught nothing for some seconds".to_owned(),
            Err(error) => format!("The net catches nothing now: {error}"),
        };
        Error::new(
            ErrorKind::Conflict,
            format!(
                "queue {} was not deleted: {cause}. {state}",
                self.plan.queue
            ),
            "A message has probably arrived meanwhile. Replay it, and try again.",
        )
    }

    fn path(&self, kind: &str, name: &Name) -> String {
        format!("{kind}/{}/{}", segment(&self.plan.vhost), segment(name))
    }
}

fn needs_api() -> Error {
    Error::new(
        ErrorKind::NeedsApi,
        "a safety net is attached by a policy, and that needs the management API",
        "Give the address of the management API.",
    )
}
