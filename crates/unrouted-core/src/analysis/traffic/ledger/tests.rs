//! Tests that the ledger counts each drop once, whatever closes or restarts.
//!
//! The *ledger* turns the broker's counters into counts that last. A *drop* is a message that
//! reached no queue. A *series* is an exchange's own count, of which there is a limited number. A
//! *possible reply* is a message that the broker counted as unroutable, but that may be a direct
//! reply that arrived. Before RabbitMQ 4.2 the counters do not tell the two apart. A *requester* is
//! a client that uses direct reply-to.

use proptest::prelude::*;

use super::*;
use crate::model::traffic::{DropPeriod, Measure};

/// More than the tests that use it have exchanges, so the limit plays no part in them.
const MAX_OWN_COUNTS: usize = 9;

/// A read with only a total. `Drops::new` takes the dropped messages, and then the returned ones.
/// The empty node name stands for the management API's sum for the cluster.
fn read_of(node: &str, totals: Drops) -> Counters {
    Counters {
        node: node.into(),
        totals: Some(totals),
        ..Counters::default()
    }
}

/// Adds a counter of vhost `/` that belongs to no channel.
fn add(read: &mut Counters, exchange: &str, measure: Measure, value: u64) {
    let no_channel = Name::default();
    read.add(&no_channel, &"/".into(), &exchange.into(), measure, value);
}

fn sum(counts: &[Count]) -> u64 {
    counts.iter().map(|count| count.drops.total()).sum()
}

/// The ledger as a watcher finds it in the history after its own restart.
fn stored_and_loaded(ledger: &Ledger) -> Ledger {
    serde_json::from_str(&serde_json::to_string(ledger).unwrap()).unwrap()
}

/// Some drops, and what else happens before the next read.
#[derive(Clone, Debug)]
struct Round {
    channel: u8,
    exchange: u8,
    drops: u64,
    disruption: Option<Disruption>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Disruption {
    NodeRestarts,
    ChannelsClose,
    WatcherRestarts,
}

prop_compose! {
    fn any_round()(
        channel in 0..3u8, exchange in 0..4u8, drops in 0..9u64, die_roll in 0..8
    ) -> Round {
        // Each disruption comes in one round of eight.
        let disruption = match die_roll {
            0 => Some(Disruption::NodeRestarts),
            1 => Some(Disruption::ChannelsClose),
            2 => Some(Disruption::WatcherRestarts),
            _ => None,
        };
        Round { channel, exchange, drops, disruption }
    }
}

/// A node that keeps its drop counters with its channels, as RabbitMQ 3 does.
#[derive(Default)]
struct SimulatedNode {
    started_at: u64,
    total: u64,
    /// Makes the names of new channels differ from those of closed ones.
    generation: u32,
    /// Drops by channel and exchange.
    counters: BTreeMap<(Name, Name), u64>,
}

impl SimulatedNode {
    fn play(&mut self, now: u64, round: &Round) -> Counters {
        if round.disruption == Some(Disruption::NodeRestarts) {
            self.counters.clear();
            self.total = 0;
            self.started_at = now - 1;
        }
        let channel = format!("{}.{}", self.generation, round.channel).into();
        let exchange = format!("x{}", round.exchange).into();
        *self.counters.entry((channel, exchange)).or_default() += round.drops;
        self.total += round.drops;
        if round.disruption == Some(Disruption::ChannelsClose) {
            self.counters.clear();
            self.generation += 1;
        }

        let mut read = read_of("n", Drops::new(self.total, 0));
        read.uptime = Some(now - self.started_at);
        for ((channel, exchange), value) in &self.counters {
            read.add(channel, &"/".into(), exchange, Measure::Dropped, *value);
        }
        read
    }
}

proptest! {
    #[test]
    fn the_sum_is_what_was_lost_and_no_count_ever_falls(
        rounds in prop::collection::vec(any_round(), 1..60)
    ) {
        let mut node = SimulatedNode::default();
        let mut ledger = Ledger::default();
        let mut lost = 0;
        let mut now = 0;
        for round in rounds {
            now += 1000;
            lost += round.drops;
            let read = node.play(now, &round);
            if round.disruption == Some(Disruption::WatcherRestarts) {
                ledger = stored_and_loaded(&ledger);
            }
            let before = ledger.counts();
            // There is room for 4 own counts, one for each exchange that a round can name.
            ledger.observe(now as f64, &[read], 4);
            let after = ledger.counts();
            prop_assert_eq!(sum(&after), lost);
            for old in before {
                let new = after.iter().find(|new| new.place == old.place).unwrap();
                prop_assert!(new.drops.total() >= old.drops.total());
            }
        }
    }
}

/// The sum after a read of 10 drops and a read of 25. The watcher restarts between them. The sum is
/// 25 if the counter went on, and 35 if the reads show that the node restarted and counted again
/// from zero.
fn sum_after(first: Counters, second: Counters) -> u64 {
    let mut ledger = Ledger::default();
    for (mut read, time, total) in [(first, 100, 10), (second, 110, 25)] {
        read.node = "n".into();
        read.uptime = Some(time);
        read.totals = Some(Drops::new(total, 0));
        add(&mut read, "x", Measure::Dropped, total);
        ledger.observe(time as f64, &[read], MAX_OWN_COUNTS);
        ledger = stored_and_loaded(&ledger);
    }
    sum(&ledger.counts())
}

#[test]
fn a_new_incarnation_keeps_what_was_counted_before() {
    // The incarnation changes whenever RabbitMQ starts. An unknown one shows no restart.
    let read = |incarnation| Counters {
        incarnation,
        ..Counters::default()
    };
    assert_eq!(sum_after(read(Some(1)), read(Some(2))), 35);
    assert_eq!(sum_after(read(Some(1)), read(Some(1))), 25);
    assert_eq!(sum_after(read(None), read(Some(1))), 25);
}

#[test]
fn a_restart_within_one_vm_is_inferred_from_a_scrape() {
    let scrape = |connections: u64, scrapes: u64, term: u64| {
        let text = format!(
            "rabbitmq_connections_opened_total {connections}\n\
             telemetry_scrape_duration_seconds_count{{registry=\"default\"}} {scrapes}\n\
             rabbitmq_raft_term{{module=\"rabbit_khepri\"}} {term}.0"
        );
        Counters::from_scrape(&text, "").unwrap()
    };
    // Each case follows `scrape(5, 5, 1)`. A restart shows as fewer connections opened, or as fewer
    // scrapes together with a higher Khepri term. Then the sum is 35 instead of 25.
    for (case, later, lost) in [
        ("no restart", scrape(5, 6, 1), 25),
        ("a restart, and fewer clients", scrape(4, 6, 1), 35),
        ("a restart, and more clients", scrape(9, 0, 2), 35),
        ("only the plugin restarted", scrape(9, 0, 1), 25),
        ("only an election", scrape(9, 6, 2), 25),
    ] {
        assert_eq!(sum_after(scrape(5, 5, 1), later), lost, "{case}");
    }
}

#[test]
fn another_source_counts_nothing_twice() {
    let mut ledger = Ledger::default();
    // The same 100 drops are read from the API (""), from a node, and from the API again. Only the
    // first read reports them, as one entry in `losses`.
    for (now, node, losses) in [(1.0, "", 1), (2.0, "n", 0), (3.0, "", 0)] {
        let window = ledger.observe(now, &[read_of(node, Drops::new(100, 0))], MAX_OWN_COUNTS);
        assert_eq!(window.losses.len(), losses);
        assert_eq!(sum(&ledger.counts()), 100);
    }
}

#[test]
fn series_stay_bounded_while_exchanges_come_and_go() {
    let mut ledger = Ledger::default();
    // Every second, a new exchange returns one message. There is room for 50 own counts.
    for cycle in 1..=10_000 {
        let mut read = read_of("n", Drops::new(0, cycle));
        add(&mut read, &format!("x{cycle}"), Measure::Returned, 1);
        let window = ledger.observe(cycle as f64, &[read], 50);
        assert_eq!(sum(&window.losses), 1);
        // The own counts, and the node's one count of unattributed drops.
        assert!(ledger.counts().len() <= 51);
    }
    // Idle exchanges gave up their series after 3,600 seconds, and again after 7,200. So the series
    // now belong to "x7201" and the exchanges after it.
    let mut places = ledger.counts().into_iter().filter_map(|count| count.place);
    assert!(places.any(|(_, exchange)| exchange.starts_with(b"x7")));
    // 5,000 bytes are far too few to hold something for each of the 10,000 exchanges.
    assert!(serde_json::to_string(&ledger).unwrap().len() < 5000);
}

/// A node's counters, in which all drops belong to one exchange. The default exchange is "".
/// `ruled_out` says which of its drops are known not to be direct replies.
fn node_read(version: &str, exchange: &str, drops: u64, ruled_out: Option<DropPeriod>) -> Counters {
    let mut read = read_of("n", Drops::new(drops, 0));
    read.version = Some(version.into());
    if let Some(period) = ruled_out {
        read.without_replies.insert("/".into(), period);
    }
    add(&mut read, exchange, Measure::Dropped, drops);
    read
}

#[track_caller]
fn assert_sums(ledger: &Ledger, lost: u64, possible_replies: u64) {
    let counts = ledger.counts().into_iter();
    let (replies, losses): (Vec<_>, Vec<_>) = counts.partition(|count| count.may_be_replies);
    assert_eq!(sum(&losses), lost);
    assert_eq!(sum(&replies), possible_replies);
}

#[test]
fn only_the_default_exchange_of_an_older_version_has_possible_replies() {
    // Each read has 7 drops. `Traffic::of` looks at all drops, old ones too, so it is not enough
    // that replies are ruled out for the recent ones.
    for (read, possible_replies) in [
        (node_read("4.1.3", "", 7, None), 7),
        (node_read("4.1.3", "", 7, Some(DropPeriod::Recent)), 7),
        (node_read("4.1.3", "", 7, Some(DropPeriod::All)), 0),
        (node_read("4.1.3", "orders", 7, None), 0),
        (node_read("4.2.0", "", 7, None), 0),
    ] {
        let flow = Traffic::of(&[read]).flows.into_values().next().unwrap();
        assert_eq!(flow.possible_replies(), possible_replies);
        assert_eq!(flow.drops.total(), 7 - possible_replies);
    }
}

#[test]
fn each_drop_is_counted_once_while_a_requester_comes_and_goes() {
    let with_requester = |drops| [node_read("4.1.3", "", drops, None)];
    let without_requester = |drops| [node_read("4.1.3", "", drops, Some(DropPeriod::Recent))];
    let mut ledger = Ledger::default();
    // A first read has old drops, which may be replies to a requester that has left.
    ledger.observe(0.0, &without_requester(5), MAX_OWN_COUNTS);
    assert_sums(&ledger, 0, 5);

    // With a requester, the 3 new drops may be replies too.
    let window = ledger.observe(5.0, &with_requester(8), MAX_OWN_COUNTS);
    assert_eq!(window.recent, 0);
    assert!(window.losses.is_empty());
    assert_sums(&ledger, 0, 8);

    ledger = stored_and_loaded(&ledger);
    ledger.observe(10.0, &with_requester(8), MAX_OWN_COUNTS);
    // The requester has left, so the 2 new drops are losses.
    let window = ledger.observe(15.0, &without_requester(10), MAX_OWN_COUNTS);
    assert_eq!(window.recent, 2);
    assert_sums(&ledger, 2, 8);
}

/// The management API's sum for a cluster that is old enough to count replies as drops.
fn api_read(totals: Drops) -> Counters {
    let mut read = read_of("", totals);
    read.version = Some("3.13.7".into());
    read
}

#[test]
fn the_apis_total_is_reduced_only_by_what_the_default_exchange_did_not_route() {
    let mut ledger = Ledger::default();
    // The arguments are a time and three running counters: the cluster's drops, and what the
    // default exchange received and routed.
    let mut newly_lost = |now, dropped, published, routed| {
        let mut read = api_read(Drops::new(dropped, 0));
        add(&mut read, "", Measure::Published, published);
        add(&mut read, "", Measure::Routed(Name::default()), routed);
        ledger.observe(now, &[read], MAX_OWN_COUNTS).recent
    };
    newly_lost(0.0, 0, 0, 0);
    // 10 drops, and 10 messages not routed: all may be replies.
    assert_eq!(newly_lost(5.0, 10, 20, 10), 0);
    // The total is read first, so it can be one read behind. 10 more messages are not routed here,
    // and they explain 10 of the 13 new drops in the next read.
    assert_eq!(newly_lost(10.0, 10, 40, 20), 0);
    assert_eq!(newly_lost(15.0, 23, 40, 20), 3);
    // 5 more are not routed, but no drop follows in the next read. So they explain none of the 4
    // drops after that.
    newly_lost(20.0, 23, 45, 20);
    newly_lost(25.0, 23, 45, 20);
    assert_eq!(newly_lost(30.0, 27, 45, 20), 4);
    assert_sums(&ledger, 7, 20);
}

#[test]
fn returns_from_another_exchange_do_not_turn_replies_into_drops() {
    // The total is always 40 dropped and 10 returned, and no published message is routed.
    let lost = |published_to_default, published_to_other| {
        let mut ledger = Ledger::default();
        ledger.observe(0.0, &[api_read(Drops::default())], MAX_OWN_COUNTS);
        let mut read = api_read(Drops::new(40, 10));
        add(&mut read, "", Measure::Published, published_to_default);
        add(&mut read, "other", Measure::Published, published_to_other);
        ledger.observe(5.0, &[read], MAX_OWN_COUNTS).losses[0].drops
    };
    // Exchange "other" explains the 10 returns, so all 40 drops may be replies.
    assert_eq!(lost(40, 10), Drops::new(0, 10));
    // Only the default exchange can have returned these 10 messages. So the 40 drops belong to an
    // exchange that the API does not show.
    assert_eq!(lost(10, 0), Drops::new(40, 10));
}
