//! Turns counters that reset, and that vanish with their channels, into counts that last.
//!
//! What an exchange's own counters show goes to that exchange. Whatever more the node's lasting totals show was lost
//! on channels that came and went between two reads, and is kept as unattributed, so that the sum is right.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::replies::counts_replies_as_drops;
use super::restart::RestartSigns;
use super::{Counters, Drops, Flow, Measure, Series, Span, Traffic};
use crate::model::name::{Name, pairs};

/// How long an exchange must have lost nothing before it gives its series up to another, in seconds.
const IDLE: f64 = 3600.0;
/// How far two estimates of a VM's start may differ, in seconds. Reads take time, and clocks drift.
const SAME_START: f64 = 120.0;
/// After this many seconds without a read, a node is forgotten.
const GONE: f64 = 7.0 * 24.0 * 3600.0;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ledger {
    #[serde(with = "pairs")]
    nodes: BTreeMap<Name, Account>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Account {
    read_at: f64,
    uptime: Option<u64>,
    #[serde(default)]
    restart_signs: RestartSigns,
    last_totals: Drops,
    last_drops: Vec<(Series, u64)>,
    /// The other counters serve only for rates, so they need not outlive the process.
    #[serde(skip)]
    last_others: Option<HashMap<Series, u64>>,
    total: Drops,
    /// All that ever went to an exchange, also to those that have since given up their series.
    attributed: Drops,
    unattributed: Drops,
    /// Sorted by vhost and exchange, each with the time of its last loss.
    exchanges: Vec<((Name, Name), Drops, f64)>,
    /// Part of `attributed`, by vhost. The API's total names none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    possible_replies: Vec<(Option<Name>, Drops)>,
    /// What the API showed as not routed by a default exchange, and its total did not hold yet.
    #[serde(skip)]
    replies_ahead: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Count {
    pub node: Name,
    /// Vhost and exchange. `None` is unattributed.
    pub place: Option<(Name, Name)>,
    pub drops: Drops,
    /// The broker counted these as unroutable, but they may be direct replies that arrived.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub may_be_replies: bool,
}

/// What happened since the read before.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Window {
    /// Only of nodes that this process has read before, so that it makes for true rates.
    pub traffic: Traffic,
    /// The same nodes' drops, attributed or not.
    pub recent: u64,
    /// Every count's growth, less the possible replies.
    pub losses: Vec<Count>,
}

/// A counter that is lower than before has been reset.
fn growth(now: u64, before: u64) -> u64 {
    now.checked_sub(before).unwrap_or(now)
}

impl Ledger {
    /// `now` is in seconds. At most `most_series` pairs of node and exchange are kept apart.
    pub fn observe(&mut self, now: f64, reads: &[Counters], most_series: usize) -> Window {
        let mut window = Window::default();
        // The API's total and the nodes' own count the same drops, so with another source the counts start afresh.
        let is_by_node =
            |names: &mut dyn Iterator<Item = &Name>| names.map(|name| !name.is_empty()).max();
        let (was, is) = (
            is_by_node(&mut self.nodes.keys()),
            is_by_node(&mut reads.iter().map(|read| &read.node)),
        );
        if was.zip(is).is_some_and(|(was, is)| was != is) {
            self.nodes.clear();
            return Window {
                losses: Vec::new(),
                ..self.observe(now, reads, most_series)
            };
        }
        self.nodes.retain(|_, account| now - account.read_at < GONE);
        // The cluster's own totals come last, since they are reconciled with what every node has attributed.
        for read in reads
            .iter()
            .filter(|read| !read.node.is_empty())
            .chain(reads.iter().filter(|read| read.node.is_empty()))
        {
            let others = self
                .nodes
                .iter()
                .filter(|(node, _)| **node != read.node)
                .map(|(_, account)| account);
            let room = most_series
                .saturating_sub(others.clone().map(|account| account.exchanges.len()).sum());
            let mut elsewhere = Drops::default();
            others
                .filter(|_| read.node.is_empty())
                .for_each(|account| elsewhere += account.attributed);
            let has_totals = reads
                .iter()
                .any(|other| other.node.is_empty() && other.totals.is_some());
            let account = self.nodes.entry(read.node.clone()).or_default();
            let (is_known, before) = (account.last_others.is_some(), window.losses.len());
            if is_known {
                window.traffic.seconds = Some(
                    window
                        .traffic
                        .seconds
                        .unwrap_or_default()
                        .max(now - account.read_at),
                );
            }
            let overflow = account.take_series(now, read, room, &mut window);
            let mut unattributed = match read.totals {
                Some(totals) => account.take_totals(totals, read.node.is_empty(), elsewhere),
                None if has_totals => Drops::default(),
                None => overflow,
            };
            let is_api_alone = reads.iter().all(|read| read.node.is_empty());
            if is_api_alone && counts_replies_as_drops(read.version.as_deref()) {
                unattributed.dropped -=
                    account.take_replies_from_total(unattributed, &mut window.traffic);
            }
            account.unattributed += unattributed;
            window
                .losses
                .extend((unattributed.total() > 0).then(|| Count {
                    node: read.node.clone(),
                    place: None,
                    drops: unattributed,
                    may_be_replies: false,
                }));
            if is_known {
                window.recent += window.losses[before..]
                    .iter()
                    .map(|loss| loss.drops.total())
                    .sum::<u64>();
            }
        }
        window
    }

    /// Each node's unattributed count is there from the start, so that its first growth shows as one.
    pub fn counts(&self) -> Vec<Count> {
        let of_node = |(node, account): (&Name, &Account)| {
            let places = account
                .exchanges
                .iter()
                .map(|(place, drops, _)| (Some(place.clone()), *drops));
            let all = places.chain([(None, account.unattributed)]);
            let losses = all.map(|(place, drops)| Count {
                node: node.clone(),
                place,
                drops,
                may_be_replies: false,
            });
            let replies = account.possible_replies.iter().map(|(vhost, drops)| Count {
                node: node.clone(),
                place: vhost.clone().map(|vhost| (vhost, Name::default())),
                drops: *drops,
                may_be_replies: true,
            });
            losses.chain(replies).collect::<Vec<_>>()
        };
        self.nodes.iter().flat_map(of_node).collect()
    }
}

impl Account {
    /// Returns the drops for which there was no series left.
    fn take_series(
        &mut self,
        now: f64,
        read: &Counters,
        room: usize,
        window: &mut Window,
    ) -> Drops {
        let is_new_vm = self
            .uptime
            .zip(read.uptime)
            .is_some_and(|(before, uptime)| {
                uptime < before
                    || (now - uptime as f64) - (self.read_at - before as f64) > SAME_START
            });
        let signs = RestartSigns {
            incarnation: read.incarnation,
            ..read.restart_signs.clone()
        };
        if is_new_vm || signs.show_restart_since(&self.restart_signs) {
            (self.last_totals, self.last_drops) = Default::default();
            self.last_others.iter_mut().for_each(HashMap::clear);
        }
        self.restart_signs = signs;
        (self.read_at, self.uptime) = (now, read.uptime);
        let is_drop = |(series, _): &(Series, u64)| {
            matches!(series.measure, Measure::Dropped | Measure::Returned)
        };
        let (drops, others): (Vec<_>, Vec<_>) = read.values.iter().cloned().partition(is_drop);
        let last_drops: HashMap<Series, u64> =
            std::mem::replace(&mut self.last_drops, drops.clone())
                .into_iter()
                .collect();
        let last_others = self.last_others.replace(others.iter().cloned().collect());
        let grown = |values: Vec<(Series, u64)>, last: &HashMap<Series, u64>| {
            let growths = values.into_iter().map(|(series, value)| {
                (
                    growth(value, last.get(&series).copied().unwrap_or(0)),
                    series,
                )
            });
            growths
                .filter(|(growth, _)| *growth > 0)
                .collect::<Vec<_>>()
        };
        let span = if last_others.is_some() {
            Span::Recent
        } else {
            Span::All
        };
        let (replies, drops): (Vec<_>, Vec<_>) = grown(drops, &last_drops)
            .into_iter()
            .partition(|(_, series)| read.may_be_replies(series, span));
        for (growth, series) in replies {
            let is_returned = series.measure == Measure::Returned;
            let counted = if is_returned {
                Drops::new(0, growth)
            } else {
                Drops::new(growth, 0)
            };
            self.add_possible_replies(Some(&series.vhost), counted);
            if last_others.is_some() {
                window.traffic.flow_of(&series).add_possible_replies(growth);
            }
        }
        let mut lost = Traffic::default();
        let mut overflow = Drops::default();
        drops
            .iter()
            .for_each(|(growth, series)| lost.count(series, *growth));
        if let Some(last) = &last_others {
            grown(others, last)
                .iter()
                .chain(&drops)
                .for_each(|(growth, series)| window.traffic.count(series, *growth));
        }
        for (place, flow) in lost.flows {
            if self.attribute(now, &place, flow.drops, room) {
                window.losses.push(Count {
                    node: read.node.clone(),
                    place: Some(place),
                    drops: flow.drops,
                    may_be_replies: false,
                });
            } else {
                overflow += flow.drops;
            }
        }
        overflow
    }

    fn add_possible_replies(&mut self, vhost: Option<&Name>, drops: Drops) {
        match self
            .possible_replies
            .iter_mut()
            .find(|(own, _)| own.as_ref() == vhost)
        {
            Some((_, known)) => *known += drops,
            None => self.possible_replies.push((vhost.cloned(), drops)),
        }
        self.attributed += drops;
    }

    /// The API has only a total of drops. What a default exchange took and did not route may be the replies in it.
    /// Returns how many of the newly dropped messages that covers.
    fn take_replies_from_total(&mut self, new: Drops, traffic: &mut Traffic) -> u64 {
        let missed = |flow: &Flow| flow.published.saturating_sub(flow.routed.values().sum());
        // Returns name no exchange either. Those that the other exchanges cannot account for are no replies.
        let others = traffic
            .flows
            .iter()
            .filter(|((_, exchange), _)| !exchange.is_empty());
        let returned_here = others.fold(new.returned, |rest, (_, flow)| {
            rest.saturating_sub(missed(flow))
        });
        let mut not_routed: u64 = 0;
        for (_, flow) in traffic
            .flows
            .iter_mut()
            .filter(|((_, exchange), _)| exchange.is_empty())
        {
            let own = missed(flow);
            flow.add_possible_replies(own.min(new.dropped.saturating_sub(not_routed)));
            not_routed = not_routed.saturating_add(own);
        }
        let available = not_routed
            .saturating_sub(returned_here)
            .saturating_add(self.replies_ahead);
        let replies = available.min(new.dropped);
        // Kept for one poll only, so that it cannot hide a later loss.
        self.replies_ahead = (available - replies).min(not_routed);
        if replies > 0 {
            self.add_possible_replies(None, Drops::new(replies, 0));
        }
        replies
    }

    fn attribute(&mut self, now: f64, place: &(Name, Name), drops: Drops, room: usize) -> bool {
        let find = |exchanges: &[((Name, Name), Drops, f64)]| {
            exchanges.binary_search_by(|(own, ..)| own.cmp(place))
        };
        if find(&self.exchanges).is_err() && self.exchanges.len() >= room {
            self.exchanges.retain(|(.., lost_at)| now - lost_at < IDLE);
        }
        match find(&self.exchanges) {
            Ok(known) => {
                self.exchanges[known].1 += drops;
                self.exchanges[known].2 = now;
            }
            Err(_) if self.exchanges.len() >= room => return false,
            Err(free) => self.exchanges.insert(free, (place.clone(), drops, now)),
        }
        self.attributed += drops;
        true
    }

    /// Returns how much more is unattributed. A cluster's sum also falls when one node restarts, which is no reset.
    fn take_totals(&mut self, totals: Drops, is_a_sum: bool, elsewhere: Drops) -> Drops {
        self.total += totals.with(
            self.last_totals,
            if is_a_sum {
                u64::saturating_sub
            } else {
                growth
            },
        );
        self.last_totals = totals;
        [self.attributed, elsewhere, self.unattributed]
            .into_iter()
            .fold(self.total, |rest, known| {
                rest.with(known, u64::saturating_sub)
            })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn sum(ledger: &Ledger) -> u64 {
        ledger
            .counts()
            .iter()
            .map(|count| count.drops.total())
            .sum()
    }

    proptest! {
        /// Each step is a channel, an exchange, drops, and whether channels close, the node restarts, or we do.
        #[test]
        fn the_sum_is_what_was_lost_and_no_count_ever_falls(steps in prop::collection::vec((0..3u8, 0..4u8, 0..9u64, 0..8u8), 1..60)) {
            let (mut ledger, mut open, mut lost, mut total, mut started, mut opened) = (Ledger::default(), BTreeMap::new(), 0, 0, 0, 0);
            for (step, (channel, exchange, drops, event)) in (1..).zip(steps) {
                if event == 0 {
                    (open, total, started) = (BTreeMap::new(), 0, step * 1000 - 1);
                }
                *open.entry((format!("{opened}.{channel}"), format!("x{exchange}"))).or_default() += drops;
                (lost, total) = (lost + drops, total + drops);
                if event == 1 {
                    (open, opened) = (BTreeMap::new(), opened + 1);
                } else if event == 2 {
                    ledger = serde_json::from_str(&serde_json::to_string(&ledger).unwrap()).unwrap();
                }
                let mut read = Counters { node: "n".into(), uptime: Some(step * 1000 - started), totals: Some(Drops::new(total, 0)), ..Counters::default() };
                open.iter().for_each(|((channel, exchange), value)| read.add(&channel.as_str().into(), &"/".into(), &exchange.as_str().into(), Measure::Dropped, *value));
                let before = ledger.counts();
                ledger.observe(step as f64 * 1000.0, &[read], 4);
                prop_assert_eq!(sum(&ledger), lost);
                let after = ledger.counts();
                prop_assert!(before.iter().all(|old| after.iter().any(|new| new.place == old.place && new.drops.total() >= old.drops.total())));
            }
        }
    }

    /// The sum after a read of 10 drops and one of 25, with the watcher's own restart between them.
    fn sum_after(reads: [Counters; 2]) -> u64 {
        let mut ledger = Ledger::default();
        for (mut read, (time, total)) in reads.into_iter().zip([(100, 10), (110, 25)]) {
            read.node = "n".into();
            read.uptime = Some(time);
            read.totals = Some(Drops::new(total, 0));
            read.add(
                &Name::default(),
                &"/".into(),
                &"x".into(),
                Measure::Dropped,
                total,
            );
            ledger.observe(time as f64, &[read], 9);
            ledger = serde_json::from_str(&serde_json::to_string(&ledger).unwrap()).unwrap();
        }
        sum(&ledger)
    }

    #[test]
    fn a_restart_within_one_vm_keeps_what_was_counted_before() {
        let by_node = |incarnation| Counters {
            incarnation,
            ..Counters::default()
        };
        assert_eq!(sum_after([Some(1), Some(2)].map(by_node)), 35);
        assert_eq!(sum_after([Some(1), Some(1)].map(by_node)), 25);
        assert_eq!(sum_after([None, Some(1)].map(by_node)), 25);

        let scraped = |[connections, scrapes, term]: [u64; 3]| {
            let text = format!(
                "rabbitmq_connections_opened_total {connections}\n\
                 telemetry_scrape_duration_seconds_count{{registry=\"default\"}} {scrapes}\n\
                 rabbitmq_raft_term{{module=\"rabbit_khepri\"}} {term}.0"
            );
            Counters::from_scrape(&text, "").unwrap()
        };
        for (what, later, lost) in [
            ("no restart", [5, 6, 1], 25),
            ("a restart, and fewer clients", [4, 6, 1], 35),
            ("a restart, and more clients", [9, 0, 2], 35),
            ("only the plugin restarted", [9, 0, 1], 25),
            ("only an election", [9, 6, 2], 25),
        ] {
            assert_eq!(sum_after([[5, 5, 1], later].map(scraped)), lost, "{what}");
        }
    }

    #[test]
    fn returns_from_another_exchange_do_not_turn_replies_into_drops() {
        let lost = |published: [(&str, u64); 2]| {
            let mut ledger = Ledger::default();
            let mut read = Counters {
                version: Some("4.1.3".into()),
                totals: Some(Drops::default()),
                ..Counters::default()
            };
            ledger.observe(0.0, &[read.clone()], 9);
            read.totals = Some(Drops::new(40, 10));
            for (exchange, number) in published {
                read.add(
                    &Name::default(),
                    &"/".into(),
                    &exchange.into(),
                    Measure::Published,
                    number,
                );
            }
            ledger.observe(5.0, &[read], 9).losses[0].drops
        };
        assert_eq!(lost([("", 40), ("other", 10)]), Drops::new(0, 10));
        // Here the returns can only be the default exchange's, and the drops are of an exchange that is not shown.
        assert_eq!(lost([("", 10), ("other", 0)]), Drops::new(40, 10));
    }

    #[test]
    fn another_source_counts_nothing_twice() {
        let mut ledger = Ledger::default();
        for (now, node, recorded) in [(1.0, "", 1), (2.0, "n", 0), (3.0, "", 0)] {
            let read = Counters {
                node: node.into(),
                totals: Some(Drops::new(100, 0)),
                ..Counters::default()
            };
            assert_eq!(
                (ledger.observe(now, &[read], 9).losses.len(), sum(&ledger)),
                (recorded, 100)
            );
        }
    }

    #[test]
    fn series_stay_bounded_while_exchanges_come_and_go() {
        let mut ledger = Ledger::default();
        for cycle in 1..=10_000 {
            let mut read = Counters {
                node: "n".into(),
                totals: Some(Drops::new(0, cycle)),
                ..Counters::default()
            };
            read.add(
                &Name::default(),
                &"/".into(),
                &format!("x{cycle}").into(),
                Measure::Returned,
                1,
            );
            let window = ledger.observe(cycle as f64, &[read], 50);
            assert_eq!(
                window
                    .losses
                    .iter()
                    .map(|loss| loss.drops.total())
                    .sum::<u64>(),
                1
            );
            assert!(ledger.counts().len() <= 51);
        }
        assert!(ledger.counts().iter().any(|count| {
            count
                .place
                .as_ref()
                .is_some_and(|(_, exchange)| exchange.starts_with(b"x7"))
        }));
        assert!(serde_json::to_string(&ledger).unwrap().len() < 5000);
    }
}
