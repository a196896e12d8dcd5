//! Says what the books could not count, and what would help.

use super::account::Account;
use super::books::Books;
use super::claims::forwarded_among;
use super::profile::Profile;
use super::settle::Settled;
use super::window::Inflow;
use crate::model::name::Name;
use crate::model::phrase::{agree, count, list, named};
use crate::model::traffic::{CountOrigin, CountedType, Place, QueueCounters};
use crate::model::version;

const ADD_NODE_ACCESS: &str = "Add --dist or --ctl";

impl Books {
    /// What the source of the last read cannot show, each with what to do about it.
    pub fn lacks(&self) -> Vec<String> {
        let last = &self.last;
        let mut lacks = Vec::new();
        if last.nodes.is_empty() && last.origin == CountOrigin::Nowhere {
            return lacks;
        }
        if !self.just_restarted.is_empty() {
            let nodes = named("node", self.just_restarted.iter().map(Name::bare));
            lacks.push(format!(
                "what the restart of {nodes} dropped is not counted: messages that were not \
                 persistent, and those of queues that were not durable. Neither is what was lost \
                 just before it"
            ));
        }
        if !last.unread.is_empty() {
            let nodes = named("node", last.unread.iter().map(Name::bare));
            lacks.push(format!(
                "the counters of {nodes} were not read, so losses there are missing, and most \
                 others cannot be tied to a queue. Check that every node runs, and with \
                 --prometheus give the address of each"
            ));
        }
        let series = last.version.as_deref().and_then(version::series);
        if series.is_some_and(|series| series < (3, 10)) {
            lacks.push(
                "RabbitMQ before 3.10 does not count why messages leave a queue, so each reason \
                 is inferred from the queue's settings"
                    .into(),
            );
        } else if !last.counts_deaths() {
            lacks.push(format!(
                "the management API does not say why messages leave a queue, so each reason is \
                 inferred from the queue's settings. It does not count the messages of MQTT \
                 clients, or of AMQP 1.0 clients from RabbitMQ 4.0. {ADD_NODE_ACCESS}, or \
                 --prometheus for every node"
            ));
        }
        match last.origin {
            CountOrigin::Nowhere => lacks.push(
                "there are no counts by queue, so no loss can be tied to a queue. Before RabbitMQ \
                 4.0 they need the plugin rabbitmq_management with its metrics collector on, and \
                 --api, --dist or --ctl. From 4.0 they need collect_statistics = fine"
                    .into(),
            ),
            CountOrigin::Api => lacks.push(format!(
                "the management API forgets a deleted queue, so the messages that went with one \
                 can be missing. {ADD_NODE_ACCESS}"
            )),
            CountOrigin::Prometheus => lacks.push(format!(
                "the Prometheus plugin forgets a deleted queue within two minutes, so the \
                 messages that went with one can be missing. {ADD_NODE_ACCESS}"
            )),
            CountOrigin::Agent if last.totals.is_none() => lacks.push(
                "RabbitMQ before 3.9 does not show what went with a deleted queue, unless \
                 `unrouted watch` saw that queue"
                    .into(),
            ),
            CountOrigin::Node | CountOrigin::Agent => {}
        }
        lacks
    }
}

/// Adds what a survey could not decide. `unsettled` are the queues that gave no bounds in time.
pub(super) fn explain(
    books: &Books,
    settled: Settled,
    unsettled: Vec<Place>,
    vhost: Option<&Name>,
    lacks: &mut Vec<String>,
    notes: &mut Vec<String>,
) {
    let is_shown = |place: &Place| vhost.is_none_or(|vhost| *vhost == place.0);
    let in_words = |mut counts: Vec<(Place, u64)>| {
        counts.retain(|(place, _)| is_shown(place));
        counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        let each = counts.iter().map(|((vhost, queue), messages)| {
            let messages = count(*messages as usize, "message");
            format!("{messages} of queue {queue} in vhost {vhost}")
        });
        (!counts.is_empty()).then(|| list(each))
    };
    let has_settings = books.settings.number > 0;
    if !has_settings {
        lacks.push(
            "the Prometheus plugin shows no settings and no bindings, so most losses cannot be \
             tied to a queue. Add --api, --dist or --ctl"
                .into(),
        );
    }
    if let Some(messages) = in_words(settled.in_doubt) {
        if !has_settings {
            notes.push(format!(
                "these messages were not consumed and are gone, but may have been refused or \
                 dead-lettered, or be in a row without a queue: {messages}"
            ));
        } else {
            notes.push(format!(
                "these messages are gone, but may have been consumed or dead-lettered without \
                 being counted for their queue, so its rows leave them out: {messages}"
            ));
        }
    }
    if let Some(messages) = in_words(settled.refused) {
        notes.push(format!(
            "full queues refused up to {messages}. They are in no row, because a publisher that \
             uses confirms was told"
        ));
    }
    let totals = books.last.totals.unwrap_or_default();
    let has_other_consumers = totals.consumed_by_mqtt > 0 || totals.consumed_without_channel > 0;
    if books.last.origin.can_ask_queues() && totals.deleted_queues > 0 && has_other_consumers {
        lacks.push(
            "clients of MQTT or AMQP 1.0 have consumed messages, and no counter says from which \
             queues. So messages that went with a deleted queue can be missing. `unrouted watch` \
             counts them for the queues that it has seen"
                .into(),
        );
    }
    if settled.unfollowed > 0 {
        lacks.push(format!(
            "it is not known whether {} reached a queue. Run `unrouted check` to find \
             dead-letter exchanges that lead nowhere",
            count(settled.unfollowed as usize, "dead letter")
        ));
    }
    let unsettled: Vec<_> = unsettled.iter().filter(|place| is_shown(place)).collect();
    if !unsettled.is_empty() {
        lacks.push(format!(
            "{} gave no current depth, so {} books could not be closed. Run the command again",
            named("queue", unsettled.iter().map(|(_, queue)| queue)),
            agree(unsettled.len(), "its", "their")
        ));
    }
    // Dead letters that are not placed yet explain the shortfall of a queue that forwards them.
    let has_letters = forwarded_among(&books.unplaced_now()) > 0;
    let mut too_busy = Vec::new();
    for account in &books.accounts {
        let is_explained = |it: &Profile| it.refuses || (has_letters && it.may_hand_on());
        if is_shown(&account.place)
            && account.has_books()
            && !account.profile.as_deref().is_some_and(is_explained)
            && account.is_too_busy_to_tell(books.last.origin)
        {
            too_busy.push(&account.place.1);
        }
    }
    if !too_busy.is_empty() {
        lacks.push(format!(
            "some messages of {} were missing at every read. With so much traffic they may only \
             have been on their way. Run the command again when there is less",
            named("queue", too_busy)
        ));
    }
    let waiting = books.accounts.iter().filter(|account| {
        is_shown(&account.place) && account.window(books.last.origin).is_waiting_for_disk()
    });
    let waiting: Vec<_> = waiting.map(|account| &account.place.1).collect();
    if !waiting.is_empty() {
        lacks.push(format!(
            "at every read, {} had changes that were not on the disks of enough members yet. \
             Those can hide a loss. Check the nodes and their disks, and run the command again",
            named("queue", waiting)
        ));
    }
    let has_lost_counts = |it: &&Account| !it.is_from_zero || had_older_messages(books, it);
    let older = books.accounts.iter().filter(has_lost_counts);
    let older: Vec<_> = older.filter(|it| is_shown(&it.place)).collect();
    if !older.is_empty() {
        lacks.push(format!(
            "a node has restarted, and some counts of {} went with it. A purge there would not \
             show, and other losses may have no queue. `unrouted watch` keeps counting across \
             restarts",
            named("queue", older.iter().map(|it| &it.place.1))
        ));
    }
}

/// Whether a queue that a restart has recovered has had more messages than were published since.
/// Those hide a purge of as many.
fn had_older_messages(books: &Books, account: &Account) -> bool {
    let totals = books.last.totals.unwrap_or_default();
    let is_numbered = account
        .samples
        .iter()
        .any(|it| it.contents.entered.is_some());
    let bounds = account.window(books.last.origin).bounds(Inflow::Published);
    is_numbered
        && !account.is_entered_from_zero
        && totals.routed_without_channel == 0
        && !books.profiles.all_targets.contains(&account.place)
        && bounds.most.is_some_and(|most| most < 0)
}

/// Nothing on the broker says what a queue held when its node stopped, or when it started again.
pub(super) fn before_the_start(read: &QueueCounters, vhost: Option<&Name>) -> Option<String> {
    let has_older = read.queues.iter().any(|queue| {
        let is_shown = vhost.is_none_or(|vhost| *vhost == queue.place.0);
        // Only a classic queue shows that it is newer.
        let is_known_to_be_older = queue.incarnation.is_some() && !queue.is_fresh;
        is_shown && (is_known_to_be_older || queue.kind == Some(CountedType::Quorum))
    });
    has_older.then(|| {
        "some queues may be older than the last start of their node. What a restart dropped is \
         not counted, such as messages that were not persistent. Messages from before it can also \
         hide a purge of as many"
            .into()
    })
}

pub(super) fn outside_vhost(messages: u64, vhost: &Name) -> String {
    let messages = messages as usize;
    format!(
        "{} lost in the cluster cannot be tied to a vhost, and may belong to vhost {vhost}. To see \
         {}, leave out --vhost",
        count(messages, "message"),
        agree(messages, "it", "them")
    )
}
