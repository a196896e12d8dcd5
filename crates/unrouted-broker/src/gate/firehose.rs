//! Listens to one node's firehose, and puts tracing back as it was, even after a crash.
//!
//! The *firehose* is RabbitMQ's tracing: while it is on, a node copies every publish to the
//! exchange `amq.rabbitmq.trace`. A *run* is one probe or one sample.
//!
//! Two records say that a run has switched tracing on: a journal entry that has no outcome yet, and
//! a *mark* ([`TracingMark`]), which is an internal exchange on the broker. If the run is killed,
//! either record lets a later run switch tracing off.

mod mark;
mod restore;
mod switch;
mod traced_publish;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use unrouted_core::{MAX_NAME_BYTES, Name, TracingMark};
use unrouted_publisher::wire::protocol::{AMQPClass, basic, queue};
use unrouted_publisher::wire::{self, Connection};
use unrouted_publisher::{Error as WireError, Field, Options};

use super::admission::BrokerMatch;
use super::{Gate, GateError, Intent};
use crate::amqp::{Amqp, Overview};
use crate::error::{Error, ErrorKind};
use crate::journal::Selection;
use crate::journal::outcome::WriteOutcome;
pub(super) use traced_publish::TracedPublish;

/// The most bytes of copies that the broker keeps for us if we fall behind. It drops the oldest
/// first.
const MAX_BACKLOG_BYTES: i64 = 32 << 20;
/// The reply code for an exclusive queue that belongs to another connection.
const RESOURCE_LOCKED: u16 = 405;
const LOCK_TRIES: usize = 4;
const LOCK_RETRY_PAUSE: Duration = Duration::from_millis(500);

/// The journal's record of how tracing was before a run.
#[derive(Serialize, Deserialize)]
struct TracingBefore {
    node: Name,
    /// Somebody else had switched tracing on, so it stays on. False for what our own runs left on.
    was_on: bool,
}

/// One vhost on one node. Each such pair has its own tracing setting.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct TracingScope {
    vhost: Name,
    node: Name,
}

/// A run whose journal entry has no outcome yet. It may have left tracing on.
struct UnfinishedRun {
    entry: i64,
    scope: TracingScope,
    /// Whether the run found tracing off, so that putting it back means switching it off.
    must_switch_off: bool,
}

/// One run's use of the firehose. It must be given to [`Gate::end_tracing`].
pub(super) struct Firehose {
    pub(super) amqp: Amqp,
    scope: TracingScope,
    /// Owns the exclusive queue that gets the copies, and that locks other runs out.
    connection: Connection,
    /// Somebody else had switched tracing on, so it stays on.
    was_on: bool,
    entry: i64,
    /// The earlier runs in this scope that were killed. This run puts tracing back for them.
    unfinished_runs: Vec<UnfinishedRun>,
}

impl Gate {
    /// Locks other runs out of this vhost on the API's node, and records whether tracing is on.
    /// It does not switch tracing on yet.
    pub(super) async fn reserve_firehose(
        &mut self,
        intent: &Intent,
        vhost: &Name,
    ) -> Result<Firehose, GateError> {
        let node = self.find_api_node(intent).await?;
        let amqp = self.amqp_for_firehose()?;
        let scope = TracingScope {
            vhost: vhost.clone(),
            node,
        };
        let connection = self.lock_tracing(&amqp, &scope).await?;

        let is_on = self.is_tracing(&scope).await?;
        let unfinished_runs = self.unfinished_runs_in(&scope)?;
        let was_left_on_by_us = self.has_mark(&amqp, &scope).await?
            || unfinished_runs.iter().any(|run| run.must_switch_off);
        // Tracing that a killed run left on counts as off, so that this run switches it off.
        let was_on = is_on && !was_left_on_by_us;

        let before = TracingBefore {
            node: scope.node.clone(),
            was_on,
        };
        let entry = self.record_start(intent, json!({"tracing": before}))?;
        Ok(Firehose {
            amqp,
            scope,
            connection,
            was_on,
            entry,
            unfinished_runs,
        })
    }

    /// Subscribes to the publishes to `exchanges`, or to all if it is empty. Then it switches
    /// tracing on.
    pub(super) async fn start_tracing(
        &self,
        firehose: &mut Firehose,
        exchanges: &[&Name],
    ) -> Result<(), Error> {
        self.with_timeout(subscribe(&mut firehose.connection, exchanges))
            .await
            .map_err(|error| firehose.amqp.failure(&error))?;
        // The mark comes first, so that a crash cannot leave tracing on without it.
        if !firehose.was_on {
            self.add_mark(&firehose.amqp, &firehose.scope).await?;
        }
        self.switch_tracing_on(&firehose.scope).await
    }

    /// Puts tracing back, and records the run's outcome. If tracing cannot be put back, the
    /// journal entry stays open, and the next run tries again.
    pub(super) async fn end_tracing(
        &self,
        firehose: Firehose,
        outcome: WriteOutcome,
        summary: &str,
    ) -> Result<(), Error> {
        let scope = &firehose.scope;
        if !firehose.was_on {
            if let Err(error) = self.switch_tracing_off(scope).await {
                return Err(tracing_left_on(scope.describe_left_on(&error)).caused_by(error));
            }
            // If the vhost was deleted meanwhile, the mark went with it.
            let vhost_exists = self.vhost_names().await?.contains(&scope.vhost);
            if vhost_exists && let Err(error) = self.remove_mark(&firehose.amqp, scope).await {
                return Err(mark_left_behind(scope, error));
            }
        }
        for run in &firehose.unfinished_runs {
            self.journal.mark_interrupted(run.entry)?;
        }
        let recorded = self.journal.conclude(firehose.entry, outcome, summary);
        firehose.connection.close().await;
        recorded
    }

    /// The node that the API leads to. Its answer can show new addresses, so the guards are asked
    /// again.
    pub(super) async fn find_api_node(&mut self, intent: &Intent) -> Result<Name, GateError> {
        let overview: Overview = self.api_session()?.get_json("overview").await?;
        let node = Name::from(overview.node.as_str());
        self.identity.learn_listeners(&overview);
        self.overview = Some(overview);
        self.ask_guards(intent, BrokerMatch::Possible)?;
        Ok(node)
    }

    fn amqp_for_firehose(&self) -> Result<Amqp, Error> {
        self.amqp()?.ok_or_else(|| {
            Error::new(
                ErrorKind::NeedsAmqp,
                "the firehose (RabbitMQ's trace of published messages) is read over AMQP, and no \
                 AMQP address is known",
                "Give the node's AMQP address.",
            )
        })
    }

    /// Declares the queue for the firehose's copies. The queue is exclusive and has a fixed name,
    /// so it is also a lock, which lasts as long as the returned connection.
    async fn lock_tracing(&self, amqp: &Amqp, scope: &TracingScope) -> Result<Connection, Error> {
        let queue = TracingMark::name(&scope.node);
        let connection = self.lock_by_queue(amqp, &scope.vhost, &queue).await?;
        connection.ok_or_else(|| {
            Error::new(
                ErrorKind::Conflict,
                format!(
                    "another probe or sample is tracing vhost {} on {}",
                    scope.vhost,
                    scope.node.bare()
                ),
                "Wait for it to end, and try again.",
            )
        })
    }

    /// Declares an exclusive queue, and returns its connection. `None` if another run has it.
    pub(super) async fn lock_by_queue(
        &self,
        amqp: &Amqp,
        vhost: &Name,
        queue: &Name,
    ) -> Result<Option<Connection>, Error> {
        let options = amqp.options(vhost, self.broker.timeout)?;
        for _ in 0..LOCK_TRIES {
            match self
                .with_timeout(declare_firehose_queue(&options, queue))
                .await
            {
                Ok(connection) => return Ok(Some(connection)),
                // The broker needs a moment to delete the queue of a run that has just ended.
                Err(WireError::Refused {
                    reply_code: RESOURCE_LOCKED,
                    ..
                }) => {
                    tokio::time::sleep(LOCK_RETRY_PAUSE).await;
                }
                Err(error) => return Err(amqp.failure(&error)),
            }
        }
        Ok(None)
    }

    /// The probes and samples on this broker whose journal entries have no outcome yet. Only their
    /// entries have `tracing` in the details, so other unfinished writes are left out.
    fn unfinished_runs(&self) -> Result<Vec<UnfinishedRun>, Error> {
        let started = Selection {
            outcome: Some(WriteOutcome::Started.id().into()),
            ..Selection::default()
        };
        let mut runs = Vec::new();
        for entry in self.entries(started)? {
            if let Ok(before) = TracingBefore::deserialize(&entry.details["tracing"])
                && let Some(vhost) = entry.vhost
            {
                runs.push(UnfinishedRun {
                    entry: entry.id,
                    scope: TracingScope {
                        vhost: vhost.into(),
                        node: before.node,
                    },
                    must_switch_off: !before.was_on,
                });
            }
        }
        Ok(runs)
    }

    fn unfinished_runs_in(&self, scope: &TracingScope) -> Result<Vec<UnfinishedRun>, Error> {
        let mut runs = self.unfinished_runs()?;
        runs.retain(|run| run.scope == *scope);
        Ok(runs)
    }
}

impl Firehose {
    /// The node whose publishes are seen.
    pub(super) fn node(&self) -> &Name {
        &self.scope.node
    }

    /// Waits for the next publish. It is safe to cancel.
    pub(super) async fn next(&mut self) -> Result<TracedPublish, Error> {
        match self.connection.next_headers().await {
            Ok(headers) => Ok(TracedPublish::from_headers(&crate::amqp::table(&headers))),
            Err(error) => Err(self.amqp.failure(&error)),
        }
    }
}

async fn declare_firehose_queue(options: &Options, name: &Name) -> Result<Connection, WireError> {
    let mut connection = Connection::open_plain(options).await?;
    let limit = vec![("x-max-length-bytes".into(), Field::I64(MAX_BACKLOG_BYTES))];
    let declare =
        super::amqp_methods::declare_own_queue(&name.lossy(), "unrouted-firehose", limit)?;
    connection.call(declare).await?;
    Ok(connection)
}

/// Binds and consumes the queue that the connection declared last, which an empty name stands for.
async fn subscribe(connection: &mut Connection, exchanges: &[&Name]) -> Result<(), WireError> {
    for key in binding_keys(exchanges) {
        let bind = queue::Bind {
            exchange: "amq.rabbitmq.trace".into(),
            routing_key: wire::short(&key)?,
            ..Default::default()
        };
        connection
            .call(AMQPClass::Queue(queue::AMQPMethod::Bind(bind)))
            .await?;
    }
    let consume = basic::Consume {
        no_ack: true,
        ..Default::default()
    };
    connection
        .call(AMQPClass::Basic(basic::AMQPMethod::Consume(consume)))
        .await
}

/// One key for each exchange. If there is none, or a key would be too long, one key for them all.
fn binding_keys(exchanges: &[&Name]) -> Vec<String> {
    let keys: Vec<String> = exchanges
        .iter()
        .map(|exchange| format!("publish.{}", exchange.lossy()))
        .collect();
    if keys.is_empty() || keys.iter().any(|key| key.len() > MAX_NAME_BYTES) {
        return vec!["publish.#".into()];
    }
    keys
}

impl TracingScope {
    /// The message for a failure to switch tracing off here.
    fn describe_left_on(&self, cause: &Error) -> String {
        format!(
            "tracing may still be on in vhost {} on {}: {cause}",
            self.vhost,
            self.node.bare()
        )
    }
}

fn tracing_left_on(message: String) -> Error {
    let advice = "Tracing slows the node down. Switch it off through that node's own management \
                  API, or with node access.";
    Error::new(ErrorKind::TracingLeftOn, message, advice)
}

fn mark_left_behind(scope: &TracingScope, error: Error) -> Error {
    let mark = TracingMark::name(&scope.node);
    let message = format!(
        "tracing is off again, but the temporary exchange {mark} could not be deleted: {error}"
    );
    let advice = "That exchange routes no messages, but it should still be deleted.";
    Error::new(ErrorKind::TracingLeftOn, message, advice).caused_by(error)
}
