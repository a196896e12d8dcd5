//! Publishes one message or one batch, with one journal entry for all of it.
//!
//! Each vhost has its own `Publisher`, to which messages are *handed over*. A batch checks as it
//! goes whether somebody has frozen the broker, which stops all writes to it.

mod stop_handle;
mod tally;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde_json::{Value as Json, json};
use unrouted_core::plan::replay::ExactProperties;
use unrouted_core::{Name, Snapshot, Table};
use unrouted_publisher::{Message, Publisher, Receipt};

use super::{Gate, GateError, Intent};
use crate::amqp::{Amqp, properties};
use crate::error::{Error, ErrorKind};
use crate::http::{Api, ApiReply, segment};
use crate::journal::action::Action;
pub use stop_handle::StopHandle;
use tally::{PublishTally, Unconfirmed};

/// How long a batch waits for a lost connection to come back. It is short, because a batch that
/// has stopped is easy to resume.
const RECONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The next check for a freeze is due after this many times the duration of the last check, so that
/// checks take about 5% of a batch's time.
const FREEZE_CHECK_PAUSE_FACTOR: u32 = 20;
const MAX_TIME_BETWEEN_FREEZE_CHECKS: Duration = Duration::from_millis(200);
/// The reply code with which the broker refuses a publish to an internal exchange.
const ACCESS_REFUSED: u16 = 403;

/// A publish that the guards have allowed. Call [`Self::finish`] to record its outcome.
pub struct Publishing {
    gate: Gate,
    amqp: Amqp,
    /// The id of the journal entry.
    entry: i64,
    description: String,
    is_batch: bool,
    /// One publisher for each vhost.
    publishers: HashMap<Name, Publisher>,
    last_vhost: Option<Name>,
    stop_handle: StopHandle,
    next_freeze_check: Instant,
    /// Whether an exchange is internal, by its vhost and name.
    is_internal_by_exchange: HashMap<(Name, String), bool>,
    /// Read through node access, to look up exchanges when there is no API.
    topology: Option<Snapshot>,
    /// How many messages the publishers have taken.
    handed_over: usize,
    /// How many messages were withheld, because their exchange is internal.
    withheld: usize,
    unconfirmed: Arc<Mutex<Unconfirmed>>,
}

impl Gate {
    /// Asks the guards, and records the intent to publish. `act` says for the journal what is to
    /// be published.
    ///
    /// A single message goes out exactly as given. The messages of a batch get the publisher's
    /// sequence header, so that many can be in flight together.
    pub async fn publish(
        mut self,
        vhost: &Name,
        act: String,
        is_single: bool,
    ) -> Result<Publishing, GateError> {
        let is_batch = !is_single;
        let intent = Intent::new(Action::Publish, Some(vhost), act);
        let admitted = self.admit_over_amqp(&intent).await;
        let amqp = self.record_early_failure(admitted)?;
        if is_batch {
            // A freeze that comes while the batch runs may name this broker by another address.
            self.identity.resolve_hosts().await;
        }
        let entry = self.record_start(&intent, json!({}))?;
        Ok(Publishing {
            stop_handle: StopHandle::new(self.clone(), &intent),
            gate: self,
            amqp,
            entry,
            description: intent.description,
            is_batch,
            publishers: HashMap::new(),
            last_vhost: None,
            next_freeze_check: Instant::now(),
            is_internal_by_exchange: HashMap::new(),
            topology: None,
            handed_over: 0,
            withheld: 0,
            unconfirmed: Arc::default(),
        })
    }
}

impl Publishing {
    /// Makes a message go out with exactly this key and these properties.
    #[doc(hidden)]
    pub fn make_exact(
        message: &mut Message,
        routing_key: &Name,
        exact: &ExactProperties,
    ) -> Result<(), Error> {
        let verbatim = properties::encode(routing_key, exact).ok_or_else(|| {
            Error::new(
                ErrorKind::InvalidRequest,
                "a property or a header has a name or a value that AMQP cannot carry",
                "Correct or remove it.",
            )
        })?;
        message.verbatim = Some(Box::new(verbatim));
        Ok(())
    }

    /// The name of the cluster that gets the messages.
    pub fn cluster_name(&self) -> Option<Name> {
        self.gate.cluster_name()
    }

    /// A handle that can stop the batch from elsewhere, even while [`Self::send`] waits.
    pub fn stop_handle(&self) -> StopHandle {
        self.stop_handle.clone()
    }

    #[deprecated(note = "renamed to `stop_handle`")]
    pub fn brake(&self) -> StopHandle {
        self.stop_handle()
    }

    /// Hands a message to the publisher. In a batch, it fails once the broker has been frozen.
    ///
    /// The inner error is the reply code and the reason for a message that was withheld.
    ///
    /// A batch sends no message after one that was not sent. So the first receipt whose `was_sent`
    /// is false shows where to resume. If this future is dropped before it is ready, the message
    /// is not sent.
    pub async fn send(
        &mut self,
        vhost: &Name,
        mut message: Message,
        headers: &Table,
    ) -> Result<Result<Receipt, (u16, String)>, Error> {
        // The broker would refuse this message by closing the channel, so it is withheld.
        if self.is_internal(vhost, &message.exchange).await {
            self.withheld += 1;
            let exchange = Name::from(message.exchange);
            let why = format!(
                "not sent, because exchange {exchange} is internal: only other exchanges may \
                 route into it"
            );
            return Ok(Err((ACCESS_REFUSED, why)));
        }
        if message.verbatim.is_none() {
            let fields = crate::amqp::fields(headers);
            message.properties.headers = fields.ok_or_else(unsendable_header)?;
        }
        if !self.publishers.contains_key(vhost) {
            let publisher = self.connect(vhost).await?;
            self.stop_handle.attach(publisher.clone());
            self.publishers.insert(vhost.clone(), publisher);
        }
        if self.is_batch {
            self.wait_for_previous_vhost(vhost).await;
            self.check_freeze_if_due()?;
        }
        let receipt = self.publishers[vhost]
            .send(message)
            .await
            .map_err(|error| {
                Error::new(
                    ErrorKind::InvalidRequest,
                    error.to_string(),
                    "Correct the message, and publish it again.",
                )
                .caused_by(error)
            })?;
        self.handed_over += 1;
        Ok(Ok(receipt))
    }

    /// Waits for the outcome of every message, and records the result. `cut_short` says why not
    /// every message was handed over, if that is so.
    pub async fn finish(self, cut_short: Option<String>) -> Result<(), Error> {
        for publisher in self.publishers.into_values() {
            publisher.close().await;
        }
        let unconfirmed = lock(&self.unconfirmed).clone();
        let tally = PublishTally::new(unconfirmed, self.handed_over, self.withheld, cut_short);
        let summary = format!("{}: {}", self.description, tally.summary());
        self.gate
            .journal
            .conclude(self.entry, tally.outcome(), &summary)
    }

    async fn connect(&self, vhost: &Name) -> Result<Publisher, Error> {
        tracing::debug!(%vhost, "connecting a publisher");
        let unconfirmed = Arc::clone(&self.unconfirmed);
        let is_batch = self.is_batch;
        let options = self.amqp.options(vhost, self.gate.broker.timeout)?;
        // The publisher calls this for every message that is not confirmed. A batch counts its
        // unsent messages apart, since it can be resumed from the first of them.
        let options = options.on_failure(move |outcome| {
            let was_sent = outcome.failure().is_none_or(|failure| failure.was_sent);
            if is_batch && !was_sent {
                lock(&unconfirmed).add_unsent();
            } else {
                lock(&unconfirmed).add(outcome);
            }
        });
        // A batch must never skip a message. A single message gets no header of ours.
        let options = if is_batch {
            options.without_gaps(RECONNECT_TIMEOUT)
        } else {
            options.untouched()
        };
        Publisher::connect(options)
            .await
            .map_err(|error| self.amqp.failure(&error))
    }

    /// Keeps the order of a batch. Each vhost has its own connection, and a message must not
    /// overtake one that still waits on another connection.
    async fn wait_for_previous_vhost(&mut self, vhost: &Name) {
        if self.last_vhost.as_ref() == Some(vhost) {
            return;
        }
        if let Some(last_vhost) = &self.last_vhost
            && !self.publishers[last_vhost].has_sent_all().await
        {
            let why = format!("an earlier message to vhost {last_vhost} could not be sent");
            self.stop_handle.stop_sending(&why);
        }
        self.last_vhost = Some(vhost.clone());
    }

    /// Fails if the broker has been frozen. The check is skipped if the last one was too recent, so
    /// that checks do not slow the batch down.
    fn check_freeze_if_due(&mut self) -> Result<(), Error> {
        let started = Instant::now();
        if started < self.next_freeze_check {
            return Ok(());
        }
        match self.stop_handle.check_freeze() {
            Ok(()) => {}
            Err(GateError::Failed(error)) => return Err(error),
            Err(GateError::Refused(why)) => {
                let advice = "Resume the batch after the broker has been thawed.";
                return Err(Error::new(ErrorKind::Conflict, why, advice));
            }
        }
        let pause = started.elapsed() * FREEZE_CHECK_PAUSE_FACTOR;
        self.next_freeze_check = started + pause.min(MAX_TIME_BETWEEN_FREEZE_CHECKS);
        Ok(())
    }

    /// Whether the exchange is internal. False if it cannot be looked up: the broker then refuses
    /// the message itself.
    async fn is_internal(&mut self, vhost: &Name, exchange: &str) -> bool {
        // The default exchange is never internal.
        if exchange.is_empty() {
            return false;
        }
        let key = (vhost.clone(), exchange.to_owned());
        if let Some(is_internal) = self.is_internal_by_exchange.get(&key) {
            return *is_internal;
        }
        let answer = match &self.gate.broker.api {
            Some(api) => ask_api_if_internal(api, self.gate.broker.timeout, vhost, exchange).await,
            None => self.ask_node_if_internal(vhost, exchange).await,
        };
        let is_internal = answer.unwrap_or(false);
        self.is_internal_by_exchange.insert(key, is_internal);
        is_internal
    }

    async fn ask_node_if_internal(&mut self, vhost: &Name, exchange: &str) -> Option<bool> {
        if self.topology.is_none() {
            let broker = &self.gate.broker;
            self.topology = broker
                .read_once(broker.node.as_ref()?, None, &|_| {})
                .await
                .ok();
        }
        let vhost = self.topology.as_ref()?.vhosts.get(vhost)?;
        vhost.exchange(exchange.as_bytes())?.internal
    }
}

async fn ask_api_if_internal(
    api: &Api,
    timeout: Duration,
    vhost: &Name,
    exchange: &str,
) -> Option<bool> {
    let path = format!(
        "exchanges/{}/{}?columns=internal",
        segment(vhost),
        segment(exchange.as_bytes())
    );
    let session = api.session(timeout).ok()?;
    let Ok(ApiReply::Body(body)) = session.get(&path).await else {
        return None;
    };
    let listed: Json = serde_json::from_slice(&body).ok()?;
    listed["internal"].as_bool()
}

fn lock(unconfirmed: &Mutex<Unconfirmed>) -> MutexGuard<'_, Unconfirmed> {
    unconfirmed.lock().unwrap_or_else(PoisonError::into_inner)
}

fn unsendable_header() -> Error {
    Error::new(
        ErrorKind::InvalidRequest,
        "a header has a name or a value that AMQP cannot carry",
        "Correct or remove that header.",
    )
}
