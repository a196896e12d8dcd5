//! Our queue on the event exchange, and how we know that it has missed nothing.
//!
//! The broker does not say when a full queue refuses an event. So each *round* ends by asking for
//! the queue's length: it cannot have been full unless that and the events just received add up to
//! its limit. An *inspection* asks the API whether every node still publishes to the queue.

use std::convert::Infallible;
use std::sync::Mutex;
use std::time::Duration;

use serde_json::Value as Json;
use tokio::time::{Instant, timeout, timeout_at};
use unrouted_core::changes::{Followed, Following, Interruption};
use unrouted_core::{Name, Table};
use unrouted_publisher::wire::protocol::{AMQPClass, basic, queue};
use unrouted_publisher::wire::{self, Connection, Consumed};
use unrouted_publisher::{Error as WireError, Field};

use crate::amqp::{self, Amqp};
use crate::broker::Broker;
use crate::clock;
use crate::collect::event_exchange::{EVENT_EXCHANGE, publishers};
use crate::error::{Error, ErrorKind};
use crate::http::{ApiSession, segment};
use crate::node::lock;

const BINDING_KEYS: [&str; 8] = [
    "binding.*",
    "queue.created",
    "queue.deleted",
    "exchange.*",
    "policy.*",
    "parameter.*",
    "vhost.*",
    "permission.deleted",
];
/// Events have no body, so a limit in bytes would not count them.
const MAX_LENGTH: u64 = 10_000;
/// A queue keeps no message while its consumer is fewer than this many behind.
const DELIVERED_AT_ONCE: u64 = 100;
const ROUND: Duration = Duration::from_millis(500);
const INSPECTION_PAUSE_MS: i64 = 3000;
/// For how many rounds to wait for the first event.
const FIRST_EVENT_ROUNDS: usize = 10;
/// The reply codes with which the broker denies an account something.
const DENIED: [u16; 2] = [403, 530];

pub(super) struct Subscription {
    amqp: Amqp,
    connection: Connection,
    vhost: Name,
    queue: String,
    timeout: Duration,
    /// The routing key of the message whose headers come next.
    routing_key: String,
    /// The events that came while the subscription was being tested.
    first_events: Vec<(String, Table, i64)>,
}

struct Round {
    /// When the queue was asked for its length.
    asked_ms: i64,
    received: u64,
    waiting: u64,
}

impl Subscription {
    /// `None` if no event arrives.
    pub(super) async fn open(
        amqp: Amqp,
        vhost: &Name,
        queue: &str,
        timeout: Duration,
    ) -> Result<Option<Self>, Error> {
        let options = amqp.options(vhost, timeout)?;
        let connection = within(&amqp, timeout, async {
            let mut connection = Connection::open_plain(&options).await?;
            declare_and_consume(&mut connection, queue).await?;
            Ok(connection)
        });
        let mut subscription = Self {
            connection: connection.await?,
            amqp,
            vhost: vhost.clone(),
            queue: queue.into(),
            timeout,
            routing_key: String::new(),
            first_events: Vec::new(),
        };
        // Our own bindings are events, but the nodes begin to publish only after the first.
        for _ in 0..FIRST_EVENT_ROUNDS {
            let mut events = Vec::new();
            let keep = |key: &str, headers: Table| {
                if events.len() < MAX_LENGTH as usize {
                    events.push((key.to_owned(), headers, clock::now_ms()));
                }
            };
            subscription.round(keep).await?;
            if let Some((_, headers, _)) = events.first() {
                if headers.get("timestamp_in_ms").is_none() {
                    break;
                }
                subscription.first_events = events;
                return Ok(Some(subscription));
            }
            let again = bind(&mut subscription.connection, BINDING_KEYS[0]);
            within(&subscription.amqp, timeout, again).await?;
        }
        subscription.close().await;
        Ok(None)
    }

    pub(super) async fn close(self) {
        self.connection.close().await;
    }

    pub(super) async fn pass_on(
        &mut self,
        broker: &Broker,
        following: &Mutex<Following>,
    ) -> Result<Infallible, Error> {
        let api = match &broker.api {
            Some(api) => Some(api.session(self.timeout)?),
            None => None,
        };
        for (key, headers, arrived_ms) in std::mem::take(&mut self.first_events) {
            lock(following).accept_message(key.as_bytes(), &headers, arrived_ms);
        }
        let mut limit = MAX_LENGTH;
        let mut complete_since = clock::now_ms();
        let mut inspected_ms = 0;
        let mut previous: Option<Round> = None;
        loop {
            let mut is_complete = true;
            let accept = |key: &str, headers: Table| {
                let now_ms = clock::now_ms();
                is_complete &= lock(following).accept_message(key.as_bytes(), &headers, now_ms);
            };
            let round = self.round(accept).await?;
            // Some messages are still on their way when the queue answers, so two rounds count.
            let earlier = previous.as_ref().map_or(0, |previous| previous.received);
            if earlier + round.received + round.waiting >= limit {
                lock(following).interrupt(None, Interruption::Overflow, 0);
                is_complete = false;
            }
            if !is_complete {
                complete_since = clock::now_ms();
            }
            if let Some(previous) = previous.replace(round)
                && previous.waiting == 0
            {
                lock(following).drained(previous.asked_ms);
                if let Some(api) = &api
                    && previous.asked_ms > complete_since
                    && previous.asked_ms - inspected_ms >= INSPECTION_PAUSE_MS
                {
                    let span = Followed::new(complete_since, previous.asked_ms);
                    limit = self.inspect(api, span, following).await?;
                    inspected_ms = previous.asked_ms;
                    // A node that is missed now can be followed only from the next inspection.
                    complete_since = clock::now_ms();
                }
            }
        }
    }

    /// Receives for a while, and then asks how many events are still in the queue.
    async fn round(&mut self, mut accept: impl FnMut(&str, Table)) -> Result<Round, Error> {
        let mut deadline = Instant::now() + ROUND;
        let mut asked_ms = None;
        let mut received = 0;
        loop {
            if asked_ms.is_none() && Instant::now() >= deadline {
                asked_ms = Some(clock::now_ms());
                let asked = self.connection.ask_queue_length(&self.queue);
                asked.map_err(|error| failure(&self.amqp, &error))?;
                deadline = Instant::now() + self.timeout;
            }
            let consumed = match timeout_at(deadline, self.connection.next_consumed()).await {
                Ok(consumed) => consumed.map_err(|error| failure(&self.amqp, &error))?,
                Err(_) if asked_ms.is_none() => continue,
                Err(_) => return Err(failure(&self.amqp, &timed_out())),
            };
            match consumed {
                Consumed::RoutingKey(key) => self.routing_key = key,
                Consumed::Headers(headers) => {
                    received += 1;
                    accept(&self.routing_key, amqp::table(&headers));
                }
                Consumed::QueueLength(waiting) => {
                    return Ok(Round {
                        asked_ms: asked_ms.unwrap_or_default(),
                        received,
                        waiting: waiting.into(),
                    });
                }
                _ => {}
            }
        }
    }

    /// Confirms the span for each node that publishes to the queue. Returns how many events the
    /// queue is certain to hold, which a policy can lower.
    async fn inspect(
        &self,
        api: &ApiSession<'_>,
        span: Followed,
        following: &Mutex<Following>,
    ) -> Result<u64, Error> {
        let vhost = segment(&self.vhost);
        let queue = format!("queues/{vhost}/{}", self.queue);
        let bindings = format!("bindings/{vhost}/e/{EVENT_EXCHANGE}/q/{}", self.queue);
        if api.get_json::<Vec<Json>>(&bindings).await?.len() < BINDING_KEYS.len() {
            return Err(Error::new(
                ErrorKind::ConnectionLost,
                format!(
                    "queue {:?} is no longer bound to the event exchange",
                    self.queue
                ),
                "Check that the plugin rabbitmq_event_exchange is still enabled.",
            ));
        }
        // Without the list of nodes, nothing shows that every node's events arrive.
        let nodes = publishers(api).await?.unwrap_or_default();
        {
            let mut following = lock(following);
            let names: Vec<Name> = nodes.iter().map(|node| node.name.clone()).collect();
            following.set_members(&names, span.until_ms);
            for node in &nodes {
                match node.obstacle(nodes.len()) {
                    Some(why) => following.interrupt(Some(&node.name), why, 0),
                    None => following.confirm(&node.name, span),
                }
            }
        }
        let path = format!("{queue}?columns=effective_policy_definition&disable_stats=true");
        let policy = &api.get_json::<Json>(&path).await?["effective_policy_definition"];
        if !policy["message-ttl"].is_null() {
            return Ok(DELIVERED_AT_ONCE);
        }
        let by_policy = policy["max-length"].as_u64().unwrap_or(MAX_LENGTH);
        Ok(by_policy.clamp(1, MAX_LENGTH))
    }
}

async fn declare_and_consume(connection: &mut Connection, name: &str) -> Result<(), WireError> {
    let limits = vec![
        ("x-max-length".into(), Field::I64(MAX_LENGTH as i64)),
        // Events that were pushed out would count as lost, and a policy could dead-letter them.
        ("x-overflow".into(), "reject-publish".into()),
    ];
    let declare = crate::gate::amqp_methods::declare_own_queue(name, "unrouted-events", limits)?;
    connection.call(declare).await?;
    for key in BINDING_KEYS {
        bind(connection, key).await?;
    }
    let consume = basic::Consume {
        no_ack: true,
        ..Default::default()
    };
    connection
        .call(AMQPClass::Basic(basic::AMQPMethod::Consume(consume)))
        .await
}

/// Binds the queue that the connection declared last.
async fn bind(connection: &mut Connection, key: &str) -> Result<(), WireError> {
    let bind = queue::Bind {
        exchange: EVENT_EXCHANGE.into(),
        routing_key: wire::short(key)?,
        ..Default::default()
    };
    connection
        .call(AMQPClass::Queue(queue::AMQPMethod::Bind(bind)))
        .await
}

async fn within<T>(
    amqp: &Amqp,
    limit: Duration,
    call: impl Future<Output = Result<T, WireError>>,
) -> Result<T, Error> {
    let result = timeout(limit, call).await;
    let result = result.unwrap_or_else(|_| Err(timed_out()));
    result.map_err(|error| failure(amqp, &error))
}

fn timed_out() -> WireError {
    WireError::Connection("the broker did not answer in time".into())
}

/// Only a denial is `NotPermitted`. A broker that shuts down also closes with a reply code.
fn failure(amqp: &Amqp, error: &WireError) -> Error {
    let failure = amqp.failure(error);
    match error {
        WireError::Refused { reply_code, .. } if !DENIED.contains(reply_code) => {
            let advice = "The watcher connects again by itself.";
            Error::new(ErrorKind::ConnectionLost, failure.to_string(), advice).caused_by(failure)
        }
        _ => failure,
    }
}
