//! Direct reply-to in the counters.
//!
//! Before 4.2 a reply passes no queue, so the default exchange counts it as unroutable although it arrives. No counter
//! tells it from a message whose key names no queue. Such drops are kept apart as possible replies, unless the node's
//! channels show that nobody is replying.

use super::{Counters, Measure, Series};
use crate::model::topology::series;

/// For which of a vhost's drops the node has ruled out that they are replies.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) enum Span {
    /// Those of the channels that are open now. Others have closed, and nothing is known of them.
    Recent,
    All,
}

/// Whether this version counts a direct reply as unroutable.
pub(super) fn counts_replies_as_drops(version: Option<&str>) -> bool {
    version
        .and_then(series)
        .is_some_and(|series| series < (4, 2))
}

impl Counters {
    /// Whether a counter's value over this span may be replies that arrived.
    pub(super) fn may_be_replies(&self, series: &Series, span: Span) -> bool {
        let is_ruled_out = self
            .without_replies
            .get(&series.vhost)
            .is_some_and(|known| *known >= span);
        series.exchange.is_empty()
            && matches!(series.measure, Measure::Dropped | Measure::Returned)
            && counts_replies_as_drops(self.version.as_deref())
            && !is_ruled_out
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::traffic::{Drops, Ledger, Traffic};
    use crate::model::name::Name;

    fn read(version: &str, exchange: &str, dropped: u64, ruled_out: Option<Span>) -> Counters {
        let mut read = Counters {
            node: "n".into(),
            version: Some(version.into()),
            totals: Some(Drops::new(dropped, 0)),
            without_replies: ruled_out
                .map(|span| ("/".into(), span))
                .into_iter()
                .collect(),
            ..Counters::default()
        };
        read.add(
            &"channel".into(),
            &"/".into(),
            &exchange.into(),
            Measure::Dropped,
            dropped,
        );
        read
    }

    /// The ledger's sums of drops and of possible replies.
    fn sums(ledger: &Ledger) -> [u64; 2] {
        [false, true].map(|replies| {
            let counts = ledger
                .counts()
                .into_iter()
                .filter(|count| count.may_be_replies == replies);
            counts.map(|count| count.drops.total()).sum()
        })
    }

    #[test]
    fn only_the_default_exchange_of_an_older_version_has_possible_replies() {
        for (read, expected) in [
            (read("4.1.3", "", 7, None), [0, 7]),
            (read("4.1.3", "", 7, Some(Span::Recent)), [0, 7]),
            (read("4.1.3", "", 7, Some(Span::All)), [7, 0]),
            (read("4.1.3", "orders", 7, None), [7, 0]),
            (read("4.2.0", "", 7, None), [7, 0]),
        ] {
            let flow = Traffic::of(&[read]).flows.into_values().next().unwrap();
            assert_eq!([flow.drops.total(), flow.possible_replies()], expected);
        }
    }

    #[test]
    fn each_drop_is_counted_once_while_a_requester_comes_and_goes() {
        let mut ledger = Ledger::default();
        ledger.observe(0.0, &[read("4.1.3", "", 5, Some(Span::Recent))], 9);
        assert_eq!(sums(&ledger), [0, 5]);
        let window = ledger.observe(5.0, &[read("4.1.3", "", 8, None)], 9);
        assert_eq!(
            (window.recent, window.losses.len(), sums(&ledger)),
            (0, 0, [0, 8])
        );
        ledger = serde_json::from_str(&serde_json::to_string(&ledger).unwrap()).unwrap();
        ledger.observe(10.0, &[read("4.1.3", "", 8, None)], 9);
        let window = ledger.observe(15.0, &[read("4.1.3", "", 10, Some(Span::Recent))], 9);
        assert_eq!((window.recent, sums(&ledger)), (2, [2, 8]));
    }

    #[test]
    fn the_apis_total_is_reduced_only_by_what_the_default_exchange_did_not_route() {
        let read = |dropped, published, routed| {
            let totals = Some(Drops::new(dropped, 0));
            let mut read = Counters {
                version: Some("3.13.7".into()),
                totals,
                ..Counters::default()
            };
            let none = Name::default();
            read.add(&none, &"/".into(), &none, Measure::Published, published);
            read.add(
                &none,
                &"/".into(),
                &none,
                Measure::Routed(none.clone()),
                routed,
            );
            [read]
        };
        let mut ledger = Ledger::default();
        ledger.observe(0.0, &read(0, 0, 0), 9);
        assert_eq!(ledger.observe(5.0, &read(10, 20, 10), 9).recent, 0);
        // The total is read first, so it can be one poll behind.
        assert_eq!(ledger.observe(10.0, &read(10, 40, 20), 9).recent, 0);
        assert_eq!(ledger.observe(15.0, &read(23, 40, 20), 9).recent, 3);
        ledger.observe(20.0, &read(23, 45, 20), 9);
        ledger.observe(25.0, &read(23, 45, 20), 9);
        assert_eq!(ledger.observe(30.0, &read(27, 45, 20), 9).recent, 4);
        assert_eq!(sums(&ledger), [7, 20]);
    }
}
