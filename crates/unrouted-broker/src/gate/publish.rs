//! Publishing, one journal entry for one message or one batch.

mod brake;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use unrouted_core::phrase::{count, list};
use unrouted_core::{Name, Snapshot, Table};
use unrouted_publisher::{Message, Outcome, Publisher, Receipt};

use super::{Action, Gate, GateError, Intent};
use crate::http::{Reply, segment};
use crate::{Amqp, Error};
pub use brake::Brake;

/// How long a batch waits for a lost connection to come back. Resuming later costs nothing.
const PATIENCE: Duration = Duration::from_secs(10);
/// The journal is read for a freeze before each message, as long as that takes no more than one part in this many.
const FREEZE_CHECK_SHARE: u32 = 20;

/// The messages that were not confirmed.
#[derive(Clone, Default)]
struct Failures {
    by_outcome: BTreeMap<&'static str, usize>,
    /// Those of a batch that never left the publisher. They have no outcome.
    unsent: usize,
    /// Why the broker first closed the channel.
    closed_for: Option<String>,
}

/// An open permission to publish. [`Self::finish`] records what came of it.
pub struct Publishing {
    gate: Gate,
    amqp: Amqp,
    entry: i64,
    act: String,
    is_single: bool,
    publishers: HashMap<Name, Publisher>,
    last_vhost: Option<Name>,
    brake: Brake,
    next_freeze_check: Instant,
    internal: HashMap<(Name, String), bool>,
    topology: Option<Snapshot>,
    handed_over: usize,
    withheld: usize,
    failures: Arc<Mutex<Failures>>,
}

impl Gate {
    /// `act` says what is to be published, for the journal. A single message goes out exactly as given; those of a
    /// batch get the publisher's sequence header, so that they can be in flight together.
    pub async fn publish(
        mut self,
        vhost: &Name,
        act: String,
        is_single: bool,
    ) -> Result<Publishing, GateError> {
        let intent = Intent {
            action: Action::Publish,
            vhost: Some(vhost),
            act,
        };
        let admitted = self.admit_to_amqp(&intent).await;
        let amqp = self.journal_failure(admitted)?;
        if !is_single {
            // A freeze that comes while the batch runs may name this broker by another address.
            self.identity.resolve().await;
        }
        let entry = self.record(&intent, "started", &intent.act, serde_json::json!({}))?;
        Ok(Publishing {
            brake: Brake::new(self.clone(), vhost.clone(), &intent.act),
            gate: self,
            amqp,
            entry,
            act: intent.act,
            is_single,
            publishers: HashMap::new(),
            last_vhost: None,
            next_freeze_check: Instant::now(),
            internal: HashMap::new(),
            topology: None,
            handed_over: 0,
            withheld: 0,
            failures: Arc::default(),
        })
    }
}

impl Publishing {
    /// What the cluster that gets the messages calls itself.
    pub fn cluster_name(&self) -> Option<Name> {
        self.gate.cluster_name()
    }

    /// Stops a batch from elsewhere, also while [`Self::send`] waits.
    pub fn brake(&self) -> Brake {
        self.brake.clone()
    }

    /// Hands a message to the publisher. The inner error says why it was held back instead. After a freeze, it fails.
    ///
    /// In a batch no message is sent after one that was not, so the first receipt with `was_sent` false tells where
    /// to resume. If this future is dropped before it is ready, the message is not sent.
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
                format!(
                    "not sent, because exchange {exchange} is internal: only other exchanges may route into it"
                ),
            )));
        }
        message.properties.headers = crate::amqp::fields(headers)
            .ok_or_else(|| Error::new("a header is of no AMQP type", "Check the headers."))?;
        if !self.publishers.contains_key(vhost) {
            let publisher = self.connect(vhost).await?;
            self.brake.attach(publisher.clone());
            self.publishers.insert(vhost.clone(), publisher);
        }
        if !self.is_single {
            self.keep_order(vhost).await;
            self.check_freeze()?;
        }
        let receipt = self.publishers[vhost]
            .send(message)
            .await
            .map_err(|error| Error::new(error.to_string(), "Make the message smaller."))?;
        self.handed_over += 1;
        Ok(Ok(receipt))
    }

    async fn connect(&self, vhost: &Name) -> Result<Publisher, Error> {
        let failures = Arc::clone(&self.failures);
        let is_single = self.is_single;
        let options = self
            .amqp
            .options(vhost, self.gate.broker.timeout)?
            .on_failure(move |outcome| {
                let mut failures = failures.lock().unwrap_or_else(PoisonError::into_inner);
                if !is_single && outcome.failure().is_some_and(|failure| !failure.was_sent) {
                    failures.unsent += 1;
                    return;
                }
                *failures.by_outcome.entry(outcome.name()).or_default() += 1;
                if let Outcome::ChannelError(failure) = outcome {
                    failures
                        .closed_for
                        .get_or_insert_with(|| failure.reply_text.clone());
                }
            });
        let options = if is_single {
            options.untouched()
        } else {
            options.without_gaps(PATIENCE)
        };
        Publisher::connect(options)
            .await
            .map_err(|error| self.amqp.failure(&error))
    }

    /// Each vhost has its own connection, and a message must not overtake one that still waits on another.
    async fn keep_order(&mut self, vhost: &Name) {
        if self.last_vhost.as_ref() == Some(vhost) {
            return;
        }
        if let Some(last) = &self.last_vhost
            && !self.publishers[last].has_sent_all().await
        {
            self.brake
                .stop_sending(&format!("the broker has stopped answering in vhost {last}"));
        }
        self.last_vhost = Some(vhost.clone());
    }

    fn check_freeze(&mut self) -> Result<(), Error> {
        let started = Instant::now();
        if started < self.next_freeze_check {
            return Ok(());
        }
        self.brake.check_freeze().map_err(|error| match error {
            GateError::Failed(error) => error,
            GateError::Refused(why) => Error::new(why, "Resume after `unrouted thaw`."),
        })?;
        self.next_freeze_check =
            started + (started.elapsed() * FREEZE_CHECK_SHARE).min(Duration::from_millis(200));
        Ok(())
    }

    /// Where it cannot be looked up, the broker turns the message down itself.
    async fn is_internal(&mut self, vhost: &Name, exchange: &str) -> bool {
        let key = (vhost.clone(), exchange.to_owned());
        if let Some(known) = self.internal.get(&key) {
            return *known;
        }
        let (broker, path) = (
            self.gate.broker.clone(),
            format!(
                "exchanges/{}/{}?columns=internal",
                segment(vhost),
                segment(exchange.as_bytes())
            ),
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
    pub async fn finish(self, mut cut_short: Option<String>) -> Result<(), Error> {
        for publisher in self.publishers.into_values() {
            publisher.close().await;
        }
        let Failures {
            by_outcome: mut tally,
            unsent,
            closed_for,
        } = self
            .failures
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        tally.insert(
            "confirmed",
            self.handed_over - unsent - tally.values().sum::<usize>(),
        );
        if unsent > 0 {
            cut_short
                .get_or_insert_with(|| format!("{} could not be sent", count(unsent, "message")));
        }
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
                format!(
                    "{messages} turned down by the broker ({})",
                    closed_for.as_deref().unwrap_or_default()
                )
            }
            other => format!("{messages} {other}"),
        };
        let stop = cut_short
            .map(|why| format!("stopped early ({why}); "))
            .unwrap_or_default();
        let fates = if tally.is_empty() {
            "nothing was sent".into()
        } else {
            list(tally.iter().map(fate))
        };
        self.gate
            .journal
            .conclude(self.entry, outcome, &format!("{}: {stop}{fates}", self.act))
    }
}
