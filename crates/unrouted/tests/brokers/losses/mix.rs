//! Draws a mix of cases from a seed. A *case* is one queue or exchange with the story of what
//! happens to its messages. Every mix has every kind of story, and the seed chooses the rest.

use fastrand::Rng;

pub(super) const VHOSTS: [&str; 2] = ["/", "shop"];

/// Why a queue gives up a message.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Death {
    QueueTtl,
    MessageTtl,
    MaxLength,
    MaxBytes,
    DeliveryLimit,
    Reject,
}

const DEATHS: [Death; 6] = [
    Death::QueueTtl,
    Death::MessageTtl,
    Death::MaxLength,
    Death::MaxBytes,
    Death::DeliveryLimit,
    Death::Reject,
];

impl Death {
    pub(super) fn reason(self) -> &'static str {
        match self {
            Self::QueueTtl | Self::MessageTtl => "expired",
            Self::MaxLength | Self::MaxBytes => "max-length",
            Self::DeliveryLimit => "delivery-limit",
            Self::Reject => "rejected",
        }
    }
}

/// Where a queue's dead letters go.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum DeadLetters {
    NoExchange,
    MissingExchange,
    NoBinding,
    OtherKey,
    /// They arrive in a second queue, and stay there.
    Parked,
    /// They arrive in a second queue, and expire there.
    ParkedUntilTtl,
}

/// Endless traffic that loses nothing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Habit {
    Acks,
    AutoAck,
    SlowConsumer,
    NoConsumer,
    RequeuesOnce,
    /// The consumer's channel closes again and again, with a message that it has not acknowledged.
    Reconnects,
    /// The consumer uses `basic.get`, on a new channel each time.
    Gets,
    /// Each message is rejected, waits in a second queue, and comes back.
    Retries,
    /// Each message expires into a second queue, which has the consumer.
    Delays,
    Stream,
    FromMqtt,
    FromAlternateExchange,
}

const HABITS: [Habit; 12] = [
    Habit::Acks,
    Habit::AutoAck,
    Habit::SlowConsumer,
    Habit::NoConsumer,
    Habit::RequeuesOnce,
    Habit::Reconnects,
    Habit::Gets,
    Habit::Retries,
    Habit::Delays,
    Habit::Stream,
    Habit::FromMqtt,
    Habit::FromAlternateExchange,
];

/// How a message that reaches no queue is sent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stray {
    Dropped,
    Returned,
    FromClosedChannel,
    Mqtt,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Story {
    Healthy(Habit),
    /// So many messages die, and then others pass through.
    Dies(Death, DeadLetters),
    /// Messages die until the test says stop, and then others pass through.
    KeepsDying(Death),
    Purged,
    /// A client deletes the queue with its messages.
    Deleted,
    /// The queue expires with its messages.
    Unused,
    Unroutable(Stray),
}

#[derive(Clone, Debug)]
pub(super) struct Case {
    pub(super) story: Story,
    pub(super) vhost: &'static str,
    /// The name of the queue, or of the exchange that routes nothing.
    pub(super) name: String,
    pub(super) queue_type: &'static str,
    /// How many messages the story is about.
    pub(super) count: u64,
    /// Whether a policy has the queue's settings. Otherwise its arguments have them.
    pub(super) has_policy: bool,
    pub(super) uses_default_exchange: bool,
    /// Whether the publisher closes its channel after every few messages.
    pub(super) has_short_channels: bool,
    pub(super) home_node: usize,
    pub(super) publisher_node: usize,
    pub(super) consumer_node: usize,
}

impl Case {
    /// The name of the queue that gets this one's dead letters.
    pub(super) fn second_queue(&self) -> String {
        format!("{}-next", self.name)
    }

    pub(super) fn is_healthy(&self) -> bool {
        matches!(
            self.story,
            Story::Healthy(_) | Story::Dies(_, DeadLetters::Parked)
        )
    }
}

pub(super) fn draw(seed: u64, nodes: usize) -> Vec<Case> {
    let mut random = Rng::with_seed(seed);
    let mut cases = Vec::new();
    for (number, story) in stories(&mut random).into_iter().enumerate() {
        cases.push(Case {
            story,
            vhost: random.choice(VHOSTS).unwrap(),
            name: format!("case{number}"),
            queue_type: queue_type(story, &mut random),
            count: random.u64(1..=40),
            has_policy: random.bool(),
            uses_default_exchange: random.u8(..4) == 0,
            has_short_channels: random.u8(..3) == 0,
            home_node: random.usize(..nodes),
            publisher_node: random.usize(..nodes),
            consumer_node: random.usize(..nodes),
        });
    }
    cases
}

fn stories(random: &mut Rng) -> Vec<Story> {
    let mut stories = Vec::from(HABITS.map(Story::Healthy));
    stories.extend(DEATHS.map(|death| Story::Dies(death, DeadLetters::NoExchange)));
    for dead_letters in [
        DeadLetters::MissingExchange,
        DeadLetters::NoBinding,
        DeadLetters::OtherKey,
        DeadLetters::Parked,
        DeadLetters::Parked,
        DeadLetters::ParkedUntilTtl,
    ] {
        stories.push(Story::Dies(random.choice(DEATHS).unwrap(), dead_letters));
    }
    stories.push(Story::KeepsDying(random.choice(DEATHS).unwrap()));
    stories.extend([Story::Purged, Story::Deleted, Story::Unused]);
    let strays = [
        Stray::Dropped,
        Stray::Returned,
        Stray::FromClosedChannel,
        Stray::Mqtt,
    ];
    stories.extend(strays.map(Story::Unroutable));
    stories
}

fn queue_type(story: Story, random: &mut Rng) -> &'static str {
    match story {
        Story::Healthy(Habit::Stream) => "stream",
        Story::Dies(Death::DeliveryLimit, _) | Story::KeepsDying(Death::DeliveryLimit) => "quorum",
        _ => random.choice(["classic", "quorum"]).unwrap(),
    }
}
