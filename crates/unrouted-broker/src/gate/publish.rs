//! Publishing, one journal entry for one message or one batch.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use unrouted_core::phrase::list;
use unrouted_core::{Name, Snapshot, Table};
use unrouted_publisher::{Message, Publisher, Receipt};

use super::{Action, Gate, GateError, Intent};
use crate::http::{Reply, segment};
use crate::{Amqp, Error};

/// How many messages have had each outcome but `confirmed`, and why the broker first closed the channel.
type Failures = Arc<Mutex<(BTreeMap<&'static str, usize>, Option<String>)>>;

/// An open permission to publish. [`Self::finish`] records what came of it.
pub struct Publishing {
    gate: Gate,
    amqp: Amqp,
    entry: i64,
    act: String,
    is_single: bool,
    publishers: HashMap<Name, Publisher>,
    internal: HashMap<(Name, String), bool>,
    topology: Option<Snapshot>,
    sent: usize,
    withheld: usize,
    failures: Failures,
}

impl Gate {
    /// `act` says what is to be published, for the journal. A single message goes out exactly as given; those of a
    /// batch get the publisher's sequence header, so that they can be in flight together.
    pub async fn publish(mut self, vhost: &Name, act: String, is_single: bool) -> Result<Publishing, GateError> {
        let intent = Intent { action: Action::Publish, vhost: Some(vhost), act };
        let admitted = self.admit_to_amqp(&intent).await;
        let amqp = self.journal_failure(admitted)?;
        let entry = self.record(&intent, "started", &intent.act, serde_json::json!({}))?;
        let (publishers, internal, failures) = Default::default();
        Ok(Publishing {
            gate: self,
            amqp,
            entry,
            act: intent.act,
            is_single,
            publishers,
            internal,
            topology: None,
            sent: 0,
            withheld: 0,
            failures,
        })
    }
}

impl Publishing {
    /// Hands a message to the publisher. The inner error says why it was held back instead.
    pub async fn send(
        &mut self,
        vhost: &Name,
        mut message: Message,
        headers: &Table,
    ) -> Result<Result<Receipt, (u16, String)>, Error> {
        if self.is_internal(vhost, &message.exchange).await {
            self.withheld += 1;
            let exchange = Name::from(message.exchange);
            return Ok(Err((
                403,
                format!("not sent, because exchange {exchange} is internal: only other exchanges may route into it"),
            )));
        }
        message.properties.headers = crate::amqp::fields(headers)
            .ok_or_else(|| Error::new("a header is of no AMQP type", "Check the headers."))?;
        if !self.publishers.contains_key(vhost) {
            let failures = Arc::clone(&self.failures);
            let options = self.amqp.options(vhost, self.gate.broker.timeout)?.on_failure(move |outcome| {
                let (tally, closed_for) = &mut *failures.lock().unwrap_or_else(PoisonError::into_inner);
                *tally.entry(outcome.name()).or_default() += 1;
                if let unrouted_publisher::Outcome::ChannelError(failure) = outcome {
                    closed_for.get_or_insert_with(|| failure.reply_text.clone());
                }
            });
            let publisher = Publisher::connect(if self.is_single { options.untouched() } else { options }).await;
            self.publishers.insert(vhost.clone(), publisher.map_err(|error| self.amqp.failure(&error))?);
        }
        let receipt = self.publishers[vhost]
            .send(message)
            .await
            .map_err(|error| Error::new(error.to_string(), "Make the message smaller."))?;
        self.sent += 1;
        Ok(Ok(receipt))
    }

    /// Where it cannot be looked up, the broker turns the message down itself.
    async fn is_internal(&mut self, vhost: &Name, exchange: &str) -> bool {
        let key = (vhost.clone(), exchange.to_owned());
        if let Some(known) = self.internal.get(&key) {
            return *known;
        }
        let (broker, path) = (
            self.gate.broker.clone(),
            format!("exchanges/{}/{}?columns=internal", segment(vhost), segment(exchange.as_bytes())),
        );
        let is_internal = match &broker.api {
            _ if exchange.is_empty() => false,
            Some(api) => {
                let reply = async { api.session(broker.timeout)?.get(&path).await }.await;
                matches!(reply, Ok(Reply::Body(body)) if serde_json::from_slice::<serde_json::Value>(&body).is_ok_and(|found| found["internal"] == true))
            }
            None => {
                let found = self
                    .topology()
                    .await
                    .and_then(|snapshot| snapshot.vhosts.get(vhost)?.exchange(exchange.as_bytes()));
                found.is_some_and(|exchange| exchange.internal == Some(true))
            }
        };
        *self.internal.entry(key).or_insert(is_internal)
    }

    async fn topology(&mut self) -> Option<&Snapshot> {
        if let (None, Some(node)) = (&self.topology, &self.gate.broker.node) {
            self.topology = self.gate.broker.glance(node, None, &|_| {}).await.ok();
        }
        self.topology.as_ref()
    }

    /// Waits for every outcome, and records them. `cut_short` says why not all that was meant has been sent.
    pub async fn finish(self, cut_short: Option<String>) -> Result<(), Error> {
        for publisher in self.publishers.into_values() {
            publisher.close().await;
        }
        let (mut tally, closed_for) = self.failures.lock().unwrap_or_else(PoisonError::into_inner).clone();
        tally.insert("confirmed", self.sent - tally.values().sum::<usize>());
        tally.insert("refused", self.withheld);
        tally.retain(|_, messages| *messages > 0);
        let outcome = match (Vec::from_iter(tally.keys()).as_slice(), &cut_short) {
            ([only], None) => **only,
            ([], _) => "failed",
            _ => "mixed",
        };
        let fate = |(outcome, messages): (&&str, &usize)| match *outcome {
            "returned" => format!("{messages} returned (taken by no queue)"),
            "refused" => format!("{messages} not sent (the exchange is internal)"),
            "channel-error" => {
                format!("{messages} turned down by the broker ({})", closed_for.as_deref().unwrap_or_default())
            }
            other => format!("{messages} {other}"),
        };
        let stop = cut_short.map(|why| format!("stopped early ({why}); ")).unwrap_or_default();
        let fates = if tally.is_empty() { "nothing was sent".into() } else { list(tally.iter().map(fate)) };
        self.gate.journal.conclude(self.entry, outcome, &format!("{}: {stop}{fates}", self.act))
    }
}
