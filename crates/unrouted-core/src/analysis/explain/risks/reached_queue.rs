//! The queues that a message gets to, each with the facts that its risks rest on.
//!
//! A *stay* is one copy of the message in one queue. A *link* is a shovel or a federation link.
//!
//! The *itinerary* lists all stays of the message. A stay's *parent* is the stay that the copy came
//! from, as a dead letter or through a link. The *intended* queue is the one that the user expects
//! the message in.

use std::collections::HashSet;

use super::{Risk, RiskCause};
use crate::analysis::explain::Question;
use crate::analysis::explain::journey::{Ending, Itinerary, Stay, Via};
use crate::model::clients::{Consumer, QueueActivity};
use crate::model::queue_type::QueueType;
use crate::model::topology::{Extent, Queue};
use crate::routing::queue::QueueSettings;
use crate::routing::route::Router;

pub(super) struct ReachedQueue<'e, 'a> {
    pub(super) stay: &'e Stay<'e, 'a>,
    pub(super) queue: &'a Queue,
    pub(super) settings: QueueSettings<'a>,
    /// The words after "queue": its name, and its vhost and cluster if those are not the
    /// question's.
    pub(super) label: String,
    /// Whether the user asks about this queue. Without an intended queue, that is every queue that
    /// the message certainly gets to.
    pub(super) is_asked_about: bool,
}

/// Each queue once: the intended queue and those that lead to it, and then the others. A queue
/// that the snapshot does not hold is left out.
pub(super) fn reached_queues<'e, 'a>(
    itinerary: &'e Itinerary<'e, 'a>,
    question: &Question<'_>,
) -> Vec<ReachedQueue<'e, 'a>> {
    let names_no_queue = question.intended.is_none();
    let mut seen = HashSet::new();
    let mut queues = Vec::new();
    for stay in intended_path_first(&itinerary.stays) {
        let router = &stay.prepared.router;
        let Some(queue) = router.vhost.queues.get(&stay.queue) else {
            continue;
        };
        let Some(settings) = router.queue_settings(&stay.queue) else {
            continue;
        };
        if seen.insert((stay.connection, stay.prepared.name, &stay.queue)) {
            queues.push(ReachedQueue {
                stay,
                queue,
                settings,
                label: label(stay, question.vhost),
                is_asked_about: stay.is_intended || (names_no_queue && stay.is_certain),
            });
        }
    }
    queues
}

fn intended_path_first<'e, 'a>(stays: &'e [Stay<'e, 'a>]) -> Vec<&'e Stay<'e, 'a>> {
    let mut is_on_path: Vec<bool> = stays.iter().map(|stay| stay.is_intended).collect();
    // A stay stands after its parent, so one pass from the end marks every ancestor.
    for (index, stay) in stays.iter().enumerate().rev() {
        if is_on_path[index]
            && let Some(parent) = stay.parent
        {
            is_on_path[parent] = true;
        }
    }
    let mut ordered: Vec<_> = stays.iter().zip(is_on_path).collect();
    ordered.sort_by_key(|(_, is_on_path)| !is_on_path);
    ordered.into_iter().map(|(stay, _)| stay).collect()
}

fn label(stay: &Stay<'_, '_>, home_vhost: &[u8]) -> String {
    let queue = &stay.queue;
    let vhost = stay.prepared.name;
    match stay.connection {
        Some(connection) => format!("{queue} in vhost {vhost} of connection {connection:?}"),
        None if **vhost != *home_vhost => format!("{queue} in vhost {vhost}"),
        None => queue.to_string(),
    }
}

impl<'e, 'a> ReachedQueue<'e, 'a> {
    pub(super) fn router(&self) -> &'e Router<'a> {
        &self.stay.prepared.router
    }

    /// Whether both the queue's arguments and the policies were read.
    pub(super) fn are_settings_read(&self) -> bool {
        self.queue.arguments.is_some() && self.router().vhost.known.policies != Extent::Unread
    }

    /// Whether the message can stay here until a consumer takes it.
    pub(super) fn is_resting_place(&self) -> bool {
        self.stay.ending == Some(Ending::Rests)
    }

    /// Whether the message certainly goes on from here.
    pub(super) fn is_only_passed(&self) -> bool {
        self.stay.ending.is_none()
    }

    /// Whether the journey counts on the message to expire here.
    pub(super) fn is_delay_queue(&self) -> bool {
        let has_dead_letter_exchange = self.settings.dead_letter_exchange.name().is_some();
        let is_deleted_first = self.stay.ending == Some(Ending::QueueDeleted);
        let expires_onward = self.stay.leaves_by.contains(&Via::DeadLetter);
        has_dead_letter_exchange && !self.is_resting_place() && (expires_onward || is_deleted_first)
    }

    /// Whether a consumer removes a message from the queue. A stream keeps it for the others, and
    /// an MQTT QoS 0 queue has a subscriber in place of consumers.
    pub(super) fn is_emptied_by_consumers(&self) -> bool {
        !self.settings.is(QueueType::Stream) && !self.settings.is(QueueType::MqttQos0)
    }

    pub(super) fn has_single_active_consumer(&self) -> bool {
        self.settings.single_active_consumer.value() == Some(true)
    }

    /// The consumers, including those of links. `None` if they were not read.
    pub(super) fn consumers(&self) -> Option<&'a [Consumer]> {
        self.router().vhost.clients.consumers_of(&self.stay.queue)
    }

    /// The consumers that were read, without those of links.
    pub(super) fn applications(&self) -> Vec<&'a Consumer> {
        let consumers = self.consumers().unwrap_or_default().iter();
        consumers.filter(|consumer| !consumer.is_link).collect()
    }

    /// How many consumers the queue has. The list and the queue's own count are taken at different
    /// moments, so the larger of the two is used.
    pub(super) fn consumer_count(&self) -> Option<u64> {
        let listed = self.consumers().map(|consumers| consumers.len() as u64);
        listed.max(self.queue.consumers)
    }

    pub(super) fn activity(&self) -> Option<&'a QueueActivity> {
        self.router().vhost.clients.activity_of(&self.stay.queue)
    }

    /// Whether the risk is about this queue.
    pub(super) fn has(&self, risk: &Risk) -> bool {
        risk.queue == self.stay.queue
            && risk.vhost == *self.stay.prepared.name
            && risk.connection.as_deref() == self.stay.connection
    }

    pub(super) fn risk(&self, cause: RiskCause, message: String) -> Risk {
        Risk {
            cause,
            queue: self.stay.queue.clone(),
            vhost: self.stay.prepared.name.clone(),
            connection: self.stay.connection.map(String::from),
            message,
        }
    }
}
