//! Follows a live broker: its nodes' event streams, or the event exchange without node access.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tracing::warn;
use unrouted_broker::gate::{Gate, GateError};
use unrouted_broker::{Broker, ErrorKind, NodeAccess};
use unrouted_core::Snapshot;
use unrouted_core::changes::Following;

use super::{FollowSettings, Told};
use crate::error_advice::with_library_advice;
use crate::watch::status::CheckedSnapshot;

const NEWS_PAUSE: Duration = Duration::from_millis(250);
/// A connection that has lasted this long was a success, so the next is tried soon.
const LASTING: Duration = Duration::from_secs(10);
/// The least time between two checks that the follower asks for.
const CHECK_PAUSE: Duration = Duration::from_secs(300);
/// How often to look whether the plugin for the event exchange has been switched on.
const PLUGIN_PAUSE: Duration = Duration::from_secs(60);
/// Each refusal is an entry in the journal.
const REFUSAL_PAUSE: Duration = Duration::from_secs(3600);
/// A node that stops or starts can refuse a login, or list no exchange. So for this long after a
/// lasting connection, the watcher tries again within [`OUTAGE_PAUSE`], whatever the cause.
const OUTAGE: Duration = Duration::from_secs(300);
const OUTAGE_PAUSE: Duration = Duration::from_secs(15);
const ONLY_CHECKS: &str = "so the history is only as exact as the checks, and names no users";

impl AsRef<Snapshot> for CheckedSnapshot {
    fn as_ref(&self) -> &Snapshot {
        &self.snapshot
    }
}

pub(crate) async fn follow(
    broker: &Broker,
    mut settings: FollowSettings,
    stop: impl Future<Output = ()>,
) {
    let gate = settings.gate.take();
    let following = Following::new(settings.vhost.clone(), now_ms(&settings));
    let follower = Follower {
        broker,
        following: Mutex::new(following),
        settings,
    };
    let receive = async {
        match (&broker.node, gate) {
            (Some(node), _) => follower.follow_nodes(node).await,
            (None, Some(gate)) => follower.follow_exchange(gate).await,
            (None, None) => std::future::pending().await,
        }
    };
    tokio::select! {
        () = receive => {}
        () = follower.keep_telling() => {}
        () = stop => {}
    }
    let news = follower.following().finish();
    let _ = follower.settings.told.send(Told::News(news)).await;
}

fn now_ms(settings: &FollowSettings) -> i64 {
    (settings.clock.precise_now() * 1000.0) as i64
}

struct Follower<'a> {
    broker: &'a Broker,
    following: Mutex<Following>,
    settings: FollowSettings,
}

impl Follower<'_> {
    fn following(&self) -> MutexGuard<'_, Following> {
        self.following
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    async fn keep_telling(&self) {
        let mut last_check = None;
        let mut check_began_ms = i64::MIN;
        let mut asked_for_check: Option<Instant> = None;
        loop {
            sleep(NEWS_PAUSE).await;
            // The news is taken only when there is room for it, so that a stop loses none.
            let Ok(room) = self.settings.told.reserve().await else {
                return;
            };
            let now_ms = now_ms(&self.settings);
            let status = self.settings.status.borrow().clone();
            if let (Some(checked), Some(began)) = (status.checked, status.last_attempt)
                && status.failure.is_none()
                && last_check.replace(began) != Some(began)
            {
                check_began_ms = now_ms - began.elapsed().as_millis() as i64;
                self.following().checked(checked, check_began_ms, now_ms);
            }
            let news = self.following().news(now_ms);
            // Changes say what the broker holds only together with a check from their own span.
            if news.followed.iter().any(|it| it.from_ms > check_began_ms)
                && last_check.is_some()
                && asked_for_check.is_none_or(|asked| asked.elapsed() > CHECK_PAUSE)
            {
                asked_for_check = Some(Instant::now());
                self.settings.check_requested.notify_one();
            }
            if !news.is_empty() {
                room.send(Told::News(news));
            }
        }
    }

    async fn follow_nodes(&self, node: &NodeAccess) {
        // Each start of rabbitmqctl costs about a second of CPU time.
        let (shortest, longest) = match node {
            NodeAccess::Ctl(_) => (Duration::from_secs(2), Duration::from_secs(10)),
            _ => (Duration::from_millis(250), Duration::from_secs(1)),
        };
        let mut pause = shortest;
        let mut last_note = None;
        loop {
            let began = Instant::now();
            let vhost = self.settings.vhost.as_ref();
            let following = &self.following;
            let error = node.follow(vhost, self.broker.timeout, following).await;
            let cause = with_library_advice(&error);
            warn!(%cause, "cannot follow the broker's changes");
            if began.elapsed() > LASTING {
                pause = shortest;
            } else if error.kind() == ErrorKind::UnexpectedReply {
                // Any other failure also fails the checks, which report it.
                let note = format!("the nodes' events cannot be followed, {ONLY_CHECKS}: {cause}");
                self.note(note, &mut last_note).await;
            }
            sleep(pause).await;
            pause = (pause * 2).min(longest);
        }
    }

    async fn follow_exchange(&self, mut gate: Result<Gate, String>) {
        let mut pause = Duration::from_secs(1);
        let mut last_note = None;
        let mut lost_at = None;
        loop {
            let began = Instant::now();
            let (cause, least_pause) = self.listen(&mut gate).await;
            if began.elapsed() > LASTING {
                lost_at = Some(Instant::now());
            }
            if began.elapsed() > LASTING && least_pause.is_zero() {
                // An event has said that changes may be missed.
                pause = Duration::from_secs(1);
                last_note = None;
            } else if let Some(cause) = cause {
                let note = format!("the broker's events are not followed, {ONLY_CHECKS}: {cause}");
                self.note(note, &mut last_note).await;
            }
            let mut wait = pause.max(least_pause);
            if lost_at.is_some_and(|it| it.elapsed() < OUTAGE) {
                wait = wait.min(OUTAGE_PAUSE);
            }
            sleep(wait).await;
            pause = (pause * 2).min(PLUGIN_PAUSE);
        }
    }

    /// Listens to the event exchange for as long as it can. Returns why it ended, unless the
    /// checks report that too, and the least time to wait before the next try.
    async fn listen(&self, gate: &mut Result<Gate, String>) -> (Option<String>, Duration) {
        let vhosts = match self.broker.event_exchange_vhosts().await {
            Ok(vhosts) => vhosts,
            Err(error) => {
                warn!(%error, "cannot look for the event exchange");
                return (None, Duration::ZERO);
            }
        };
        if vhosts.is_empty() {
            let cause = "this account sees no exchange \"amq.rabbitmq.event\". Use node access, \
                         or enable the plugin rabbitmq_event_exchange and give the account access \
                         to its vhost";
            return (Some(cause.into()), PLUGIN_PAUSE);
        }
        let gate = match gate {
            Ok(gate) => gate,
            Err(cause) => return (Some(cause.clone()), REFUSAL_PAUSE),
        };
        match gate.listen_to_events(&vhosts, &self.following).await {
            GateError::Failed(error) => {
                warn!(%error, "cannot listen to the event exchange");
                let pause = match error.kind() {
                    ErrorKind::NotPermitted | ErrorKind::LoginRefused => REFUSAL_PAUSE,
                    _ => Duration::ZERO,
                };
                (Some(with_library_advice(&error)), pause)
            }
            refusal => {
                let cause =
                    format!("listening to the event exchange was refused, because {refusal}");
                (Some(cause), REFUSAL_PAUSE)
            }
        }
    }

    /// Tells a note, unless it is the same as the last.
    async fn note(&self, note: String, last: &mut Option<String>) {
        if last.as_ref() != Some(&note) {
            *last = Some(note.clone());
            let _ = self.settings.told.send(Told::Note(note)).await;
        }
    }
}
