//! Follows the broker's own events beside the watcher's loop, and passes on what has changed.
//!
//! *News* is a batch of changes, with the times in which all changes were seen and those in which
//! some may have been missed.

pub(crate) mod events;
pub(super) mod live;

use std::sync::{Arc, Mutex};

use tokio::sync::{Notify, broadcast, mpsc, watch};
use unrouted_broker::gate::Gate;
use unrouted_core::Name;
use unrouted_core::changes::News;

use super::events::Event;
use super::status::WatchStatus;
use super::tracker::Tracker;
use super::watcher::with_tracker;
use crate::clock::Clock;

/// How many batches a subscriber may fall behind before it loses the oldest.
pub(super) const SUBSCRIBER_BACKLOG: usize = 64;

/// What a follower is given.
pub(crate) struct FollowSettings {
    pub(super) clock: Clock,
    pub(super) vhost: Option<Name>,
    /// For the event exchange, or why there is no gate. It is not used with node access.
    pub(super) gate: Option<Result<Gate, String>>,
    /// The checks say what each queue is like, and so why it may have gone.
    pub(super) status: watch::Receiver<WatchStatus>,
    pub(super) check_requested: Arc<Notify>,
    pub(super) told: mpsc::Sender<Told>,
}

/// What a follower has to tell.
pub(crate) enum Told {
    News(News),
    /// A sentence for the operator, such as why changes cannot be followed.
    Note(String),
}

/// Records, announces and shares all that a follower tells, until the follower has ended.
pub(super) async fn pass_on(
    mut from_follower: mpsc::Receiver<Told>,
    tracker: Arc<Mutex<Tracker>>,
    subscribers: broadcast::Sender<Arc<News>>,
    announce: &impl Fn(&Event),
) {
    while let Some(told) = from_follower.recv().await {
        let events = match told {
            Told::Note(note) => with_tracker(&tracker, |tracker| tracker.add_note(note)).await,
            Told::News(news) => {
                let news = Arc::new(news);
                let mut events = events::of_news(&news);
                let shared = Arc::clone(&news);
                events.extend(with_tracker(&tracker, move |tracker| tracker.add_news(&news)).await);
                // An error only means that nobody has subscribed.
                let _ = subscribers.send(shared);
                events
            }
        };
        for event in &events {
            announce(event);
        }
    }
}
