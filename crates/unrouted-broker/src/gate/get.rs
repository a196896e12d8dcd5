//! Gets messages from a queue. Even putting them back changes the queue, so a get counts as a
//! write.
//!
//! It uses AMQP, and *settles* the messages (acks, nacks or rejects them) only once all of them
//! have arrived. The management API is not used: it removes messages first, and loses them if it
//! then cannot write one as JSON.
//!
//! A message that is near a quorum queue's delivery limit is not put back, but replaced by a copy.

use serde_json::json;
use unrouted_core::phrase::{agree, count};
use unrouted_core::plan::replay::{ExactMessage, ExactProperties, SourceQueue, Wear};
use unrouted_core::{Name, Snapshot, Table};
use unrouted_publisher::wire::protocol::{AMQPClass, basic};
use unrouted_publisher::wire::{Arrival, Connection};
use unrouted_publisher::{Error as WireError, Options};

use super::outlet::{Answer, Outlet};
use super::renewing::{cannot_renew, try_default_exchange};
use super::{Gate, GateError, Intent, amqp_methods};
use crate::amqp::properties;
use crate::collect::ReadDepth;
use crate::error::Error;
use crate::journal::action::Action;
use crate::journal::outcome::WriteOutcome;

/// No further message is fetched once the bodies have reached this size.
const MAX_BODY_BYTES: usize = 16 << 20;

/// What happens to the messages after they have been fetched.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum GetMode {
    /// Puts them back with `basic.nack`.
    Requeue,
    /// Puts them back with `basic.reject`.
    RejectAndRequeue,
    /// Removes them with `basic.ack`.
    Remove,
    /// Removes them with `basic.reject`, which can dead-letter them.
    RejectAndRemove,
}

impl GetMode {
    pub const ALL: [Self; 4] = [
        Self::Requeue,
        Self::RejectAndRequeue,
        Self::Remove,
        Self::RejectAndRemove,
    ];

    /// The mode's name in the management API.
    pub fn name(self) -> &'static str {
        match self {
            Self::Requeue => "ack_requeue_true",
            Self::RejectAndRequeue => "reject_requeue_true",
            Self::Remove => "ack_requeue_false",
            Self::RejectAndRemove => "reject_requeue_false",
        }
    }

    pub fn removes(self) -> bool {
        matches!(self, Self::Remove | Self::RejectAndRemove)
    }

    /// What happens to a message, as words that can follow "it is".
    pub fn consequence(self) -> &'static str {
        match self {
            Self::Requeue | Self::RejectAndRequeue => "put back and marked as redelivered",
            Self::Remove => "removed permanently",
            Self::RejectAndRemove => {
                "removed, and dead-lettered if the queue has a dead-letter exchange"
            }
        }
    }

    fn action(self) -> Action {
        if self.removes() {
            Action::Take
        } else {
            Action::Get
        }
    }

    /// The method that tells the broker what to do with one fetched message.
    fn settlement(self, delivery_tag: u64) -> AMQPClass {
        let method = match self {
            Self::Remove => basic::AMQPMethod::Ack(basic::Ack {
                delivery_tag,
                multiple: false,
            }),
            Self::Requeue => basic::AMQPMethod::Nack(basic::Nack {
                delivery_tag,
                multiple: false,
                requeue: true,
            }),
            Self::RejectAndRequeue | Self::RejectAndRemove => {
                basic::AMQPMethod::Reject(basic::Reject {
                    delivery_tag,
                    requeue: !self.removes(),
                })
            }
        };
        AMQPClass::Basic(method)
    }
}

/// A message that [`Gate::get`] has fetched.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Got {
    pub exchange: Name,
    pub routing_key: Name,
    pub redelivered: bool,
    /// The name and value of each property that is set, apart from the headers.
    pub properties: Vec<(&'static str, String)>,
    pub headers: Table,
    pub body: Vec<u8>,
    /// Whether the queue may not have the message any more.
    pub may_be_only_copy: bool,
}

/// A message that the broker has handed out, and that is not settled yet.
struct Fetched {
    tag: u64,
    is_redelivered: bool,
    message: ExactMessage,
}

impl Got {
    #[doc(hidden)]
    pub fn of(message: ExactMessage) -> Self {
        Self {
            exchange: message.exchange,
            routing_key: message.routing_key,
            redelivered: false,
            properties: properties_as_text(&message.properties),
            headers: message.properties.headers.unwrap_or_default(),
            body: message.body,
            may_be_only_copy: false,
        }
    }
}

fn properties_as_text(properties: &ExactProperties) -> Vec<(&'static str, String)> {
    // Only text that is not UTF-8 is escaped.
    let text = |value: &Option<Name>| {
        let bytes = value.as_ref()?;
        Some(String::from_utf8(bytes.to_vec()).unwrap_or_else(|_| bytes.bare()))
    };
    let number = |value: Option<u64>| value.map(|number| number.to_string());
    let all = [
        ("content_type", text(&properties.content_type)),
        ("content_encoding", text(&properties.content_encoding)),
        (
            "delivery_mode",
            number(properties.delivery_mode.map(u64::from)),
        ),
        ("priority", number(properties.priority.map(u64::from))),
        ("correlation_id", text(&properties.correlation_id)),
        ("reply_to", text(&properties.reply_to)),
        ("expiration", text(&properties.expiration)),
        ("message_id", text(&properties.message_id)),
        ("timestamp", number(properties.timestamp)),
        ("type", text(&properties.message_type)),
        ("user_id", text(&properties.user_id)),
        ("app_id", text(&properties.app_id)),
        ("cluster_id", text(&properties.cluster_id)),
    ];
    all.into_iter()
        .filter_map(|(name, value)| Some((name, value?)))
        .collect()
}

impl Gate {
    /// Fetches up to `most` messages. Returns them, and words that say what happened to them.
    pub async fn get(
        &mut self,
        vhost: &Name,
        queue: &Name,
        mode: GetMode,
        most: usize,
    ) -> Result<(Vec<Got>, String), GateError> {
        let result = self.try_get(vhost, queue, mode, most).await;
        self.record_early_failure(result)
    }

    async fn try_get(
        &mut self,
        vhost: &Name,
        queue: &Name,
        mode: GetMode,
        most: usize,
    ) -> Result<(Vec<Got>, String), GateError> {
        let description = format!(
            "get up to {} from queue {queue}, and {} {}",
            count(most, "message"),
            if mode.removes() { "remove" } else { "requeue" },
            agree(most, "it", "them")
        );
        let intent = Intent::new(mode.action(), Some(vhost), &description);
        let amqp = self.admit_over_amqp(&intent).await?;
        let options = amqp.options(vhost, self.broker.timeout)?;
        let mut connection = Connection::open_plain(&options)
            .await
            .map_err(|error| amqp.failure(&error))?;

        let mut snapshot = None;
        if !mode.removes() {
            snapshot = self.read_for_limits(vhost).await;
        }
        let source = SourceQueue::new(snapshot.as_ref(), vhost, queue, amqp.user());
        if source.delivery_limit().is_some() {
            let trying = async {
                let mut trial = Connection::open_plain(&options).await?;
                try_default_exchange(&mut trial, queue).await?;
                trial.close().await;
                Ok(())
            };
            let tried = self.with_timeout(trying).await;
            tried.map_err(|error| cannot_renew(amqp.failure(&error)))?;
        }

        let entry = self.record_start(&intent, json!({"queue": queue, "mode": mode.name()}))?;
        let fetched = match self.with_timeout(fetch(&mut connection, queue, most)).await {
            Ok(fetched) => fetched,
            Err(error) => {
                let error = fetch_failure(amqp.failure(&error));
                let summary = format!("{description}: {error}");
                self.journal
                    .conclude(entry, WriteOutcome::Failed, &summary)?;
                return Err(error.into());
            }
        };

        let mut renewals = Renewals::default();
        if !mode.removes() {
            renewals = self.renew_worn(&options, &source, &fetched).await;
        }
        let settlement = |it: &Fetched| match renewals.tags.contains(&it.tag) {
            true => GetMode::Remove.settlement(it.tag),
            false => mode.settlement(it.tag),
        };
        let settling = connection.tell(fetched.iter().map(settlement));
        let settled = self.with_timeout(settling).await;
        connection.close().await;

        let messages = count(fetched.len(), "message");
        let consequence = mode.consequence();
        let (mut outcome, mut result) = match settled {
            Ok(()) => (WriteOutcome::Applied, format!("{messages} {consequence}")),
            Err(error) => (
                WriteOutcome::Unknown,
                format!(
                    "{messages} may or may not be {consequence}: {error}. Check the queue's \
                     message count before you try again"
                ),
            ),
        };
        result += &renewals.describe();
        if fetched.len() < most && has_reached_size_limit(&fetched) {
            result += &format!(
                ". No more were fetched, because the bodies have reached {} MiB",
                MAX_BODY_BYTES >> 20
            );
        }
        if renewals.failure.is_some() {
            outcome = WriteOutcome::Unknown;
        }
        // The messages may now exist nowhere else, so they are returned even if the journal fails.
        let summary = format!("{description}: {result}");
        if let Err(error) = self.journal.conclude(entry, outcome, &summary) {
            result += &format!("; {error}");
        }
        let may_be_only_copy = mode.removes() || outcome != WriteOutcome::Applied;
        let as_got = |fetched: Fetched| Got {
            may_be_only_copy,
            redelivered: fetched.is_redelivered,
            ..Got::of(fetched.message)
        };
        Ok((fetched.into_iter().map(as_got).collect(), result))
    }

    /// Reads with the gate's own account, since an author's may not see the policies.
    async fn read_for_limits(&self, vhost: &Name) -> Option<Snapshot> {
        let mut broker = self.broker.clone();
        broker.api.clone_from(&self.discovery_api);
        let depth = ReadDepth::WithoutClients;
        broker
            .read_and_verify(Some(vhost), depth, &|_| {})
            .await
            .ok()
    }

    async fn renew_worn(
        &self,
        options: &Options,
        source: &SourceQueue<'_>,
        fetched: &[Fetched],
    ) -> Renewals {
        let is_worn = |it: &&Fetched| source.wear(&it.message, it.is_redelivered) != Wear::Harmless;
        let worn: Vec<&Fetched> = fetched.iter().filter(is_worn).collect();
        let mut renewals = Renewals::default();
        if worn.is_empty() {
            return renewals;
        }
        let renewing = async {
            let mut outlet = Outlet::open(options).await?;
            for fetched in worn {
                let copy = source.renewal(fetched.message.clone());
                match outlet.send_alone(&copy, ()).await? {
                    Answer::Stored => renewals.tags.push(fetched.tag),
                    answer => renewals.failure = Some(answer.describe()),
                }
            }
            outlet.close().await;
            Ok(())
        };
        if let Err(error) = self.with_timeout(renewing).await {
            renewals.failure = Some(error.to_string());
        }
        renewals
    }
}

/// What was done for the messages that a quorum queue would soon drop if they were put back.
#[derive(Default)]
struct Renewals {
    /// The messages whose copy is in the queue.
    tags: Vec<u64>,
    /// Why some other has no copy.
    failure: Option<String>,
}

impl Renewals {
    /// Sentences to follow the result, each with the full stop before it.
    fn describe(&self) -> String {
        let mut text = String::new();
        if !self.tags.is_empty() {
            text += &format!(
                ". Of these, {} near the queue's delivery limit {} replaced by a copy at the end \
                 of the queue",
                count(self.tags.len(), "message"),
                agree(self.tags.len(), "was", "were each")
            );
        }
        if let Some(why) = &self.failure {
            text += &format!(
                ". A message is at or near the queue's delivery limit, so the queue may have \
                 dropped it. It could not be replaced by a copy: {why}"
            );
        }
        text
    }
}

fn has_reached_size_limit(fetched: &[Fetched]) -> bool {
    let body_bytes: usize = fetched.iter().map(|it| it.message.body.len()).sum();
    body_bytes >= MAX_BODY_BYTES
}

async fn fetch(
    connection: &mut Connection,
    queue: &Name,
    most: usize,
) -> Result<Vec<Fetched>, WireError> {
    let mut fetched = Vec::new();
    while fetched.len() < most && !has_reached_size_limit(&fetched) {
        let Some(received) = connection
            .get_verbatim(amqp_methods::object_name(queue)?)
            .await?
        else {
            break;
        };
        let Arrival::Delivered { tag, redelivered } = received.arrival else {
            continue;
        };
        let unreadable = || WireError::Connection("a message's headers cannot be read".into());
        fetched.push(Fetched {
            tag,
            is_redelivered: redelivered,
            message: properties::decode(received).ok_or_else(unreadable)?,
        });
    }
    Ok(fetched)
}

/// Nothing has been settled when a fetch fails, so the broker requeues what it had handed out.
fn fetch_failure(error: Error) -> Error {
    let message = format!(
        "{error}. Any message that was already fetched is put back, unless it has reached a \
         quorum queue's delivery limit"
    );
    Error::new(error.kind(), message, error.advice()).caused_by(error)
}
