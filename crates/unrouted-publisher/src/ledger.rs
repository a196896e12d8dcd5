//! The messages in flight on one channel. A pure state machine: frames go in, and verdicts come out.

use std::collections::BTreeMap;

/// A broker's code and text.
pub(crate) type Reply = (u16, String);

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Verdict {
    Confirmed,
    Returned(Reply),
    Nacked,
    ChannelError(Reply),
    Unknown(String),
    /// Never written to a connection, so never in a ledger.
    NotSent(String),
    /// The same, because the publisher has stopped sending.
    Stopped(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Confirm {
    Ack,
    Nack,
}

struct Entry<T> {
    item: T,
    /// A return is no last word: the confirm still follows, and must not be taken for another message's.
    returned: Option<Reply>,
}

impl<T> Entry<T> {
    fn settle(self, otherwise: Verdict) -> (T, Verdict) {
        (
            self.item,
            self.returned.map_or(otherwise, Verdict::Returned),
        )
    }
}

pub(crate) struct Ledger<T> {
    entries: BTreeMap<u64, Entry<T>>,
    last_sent: u64,
    /// The highest tag that the broker has said anything about. It has got past all before it.
    last_answered: u64,
}

impl<T> Default for Ledger<T> {
    fn default() -> Self {
        Self {
            entries: BTreeMap::new(),
            last_sent: 0,
            last_answered: 0,
        }
    }
}

impl<T> Ledger<T> {
    pub(crate) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(crate) fn oldest(&self) -> Option<&T> {
        self.entries.values().next().map(|entry| &entry.item)
    }

    /// The delivery tag that the next message will have.
    pub(crate) fn next_tag(&self) -> u64 {
        self.last_sent + 1
    }

    pub(crate) fn sent(&mut self, item: T) {
        self.last_sent += 1;
        self.entries.insert(
            self.last_sent,
            Entry {
                item,
                returned: None,
            },
        );
    }

    /// A return has no tag of its own, so `tag` is the one stamped into the message.
    pub(crate) fn returned(&mut self, tag: u64, reply: Reply) {
        if let Some(entry) = self.entries.get_mut(&tag) {
            entry.returned = Some(reply);
            self.last_answered = self.last_answered.max(tag);
        }
    }

    /// Confirms come in any order. `multiple` covers only what is still open, and with tag 0 everything.
    pub(crate) fn confirmed(
        &mut self,
        confirm: Confirm,
        tag: u64,
        multiple: bool,
        settled: &mut Vec<(T, Verdict)>,
    ) {
        let tag = if multiple && tag == 0 {
            self.last_sent
        } else {
            tag
        };
        let verdict = || {
            if confirm == Confirm::Ack {
                Verdict::Confirmed
            } else {
                Verdict::Nacked
            }
        };
        self.last_answered = self.last_answered.max(tag.min(self.last_sent));
        while let Some(entry) = self
            .entries
            .first_entry()
            .filter(|entry| multiple && *entry.key() < tag)
        {
            settled.push(entry.remove().settle(verdict()));
        }
        settled.extend(
            self.entries
                .remove(&tag)
                .map(|entry| entry.settle(verdict())),
        );
    }

    /// Stops waiting for the oldest message. Whatever the broker says about it later is passed over.
    pub(crate) fn give_up_oldest(&mut self, why: String) -> Option<(T, Verdict)> {
        self.entries
            .pop_first()
            .map(|(_, entry)| entry.settle(Verdict::Unknown(why)))
    }

    /// The channel has gone. The broker does not say which message it was closed for, and may have stored those
    /// before that one without confirming them. So only the sole message that it had not got past can be blamed.
    pub(crate) fn closed(
        self,
        refusal: Option<Reply>,
        why: &str,
    ) -> impl Iterator<Item = (T, Verdict)> {
        let culprit = Some(self.last_sent).filter(|last| *last == self.last_answered + 1);
        self.entries.into_iter().map(move |(tag, entry)| {
            match refusal.clone().filter(|_| Some(tag) == culprit) {
                Some(reply) => entry.settle(Verdict::ChannelError(reply)),
                None => entry.settle(Verdict::Unknown(why.into())),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;

    use super::*;

    fn no_route() -> Reply {
        (312, "NO_ROUTE".into())
    }

    #[derive(Clone, Copy, Debug, PartialEq)]
    enum Fate {
        Taken,
        Unroutable,
        Rejected,
    }

    /// A broker that does the next step in any order that the protocol allows.
    #[derive(Default)]
    struct Model {
        ledger: Ledger<u64>,
        settled: Vec<(u64, Verdict)>,
        /// Tag, fate, and whether its return is still to be sent.
        open: Vec<(u64, Fate, bool)>,
        expected: BTreeMap<u64, Verdict>,
    }

    impl Model {
        fn send(&mut self, fate: Fate) {
            let tag = self.ledger.next_tag();
            self.open.push((tag, fate, fate == Fate::Unroutable));
            self.ledger.sent(tag);
        }

        fn answer(&mut self, which: Index, wants_multiple: bool) {
            let place = which.index(self.open.len());
            let (tag, fate, owes_return) = self.open[place];
            if owes_return {
                self.open[place].2 = false;
                self.expected
                    .entry(tag)
                    .or_insert(Verdict::Returned(no_route()));
                return self.ledger.returned(tag, no_route());
            }
            let is_nack = fate == Fate::Rejected;
            let multiple = wants_multiple
                && self.open[..place]
                    .iter()
                    .all(|(_, other, owes)| (*other == Fate::Rejected) == is_nack && !owes);
            for (tag, ..) in self.open.drain(if multiple { 0 } else { place }..=place) {
                self.expected.entry(tag).or_insert(if is_nack {
                    Verdict::Nacked
                } else {
                    Verdict::Confirmed
                });
            }
            self.ledger.confirmed(
                if is_nack { Confirm::Nack } else { Confirm::Ack },
                tag,
                multiple,
                &mut self.settled,
            );
        }

        fn time_out(&mut self) {
            if let Some((tag, verdict)) = self.ledger.give_up_oldest("late".into()) {
                self.expected
                    .entry(tag)
                    .or_insert(Verdict::Unknown("late".into()));
                self.settled.push((tag, verdict));
            }
        }
    }

    proptest! {
        #[test]
        fn each_message_gets_its_true_verdict_once_in_any_order_of_frames(steps in prop::collection::vec((0..12u8, any::<Index>(), any::<bool>()), 0..200)) {
            let mut model = Model::default();
            for (step, which, multiple) in steps {
                match step {
                    0..5 => model.send(*which.get(&[Fate::Taken, Fate::Unroutable, Fate::Rejected])),
                    5 => model.time_out(),
                    _ if model.open.is_empty() => {}
                    _ => model.answer(which, multiple),
                }
            }
            let Model { ledger, mut settled, open, mut expected } = model;
            settled.extend(ledger.closed(None, "lost"));
            for (tag, ..) in open {
                expected.entry(tag).or_insert(Verdict::Unknown("lost".into()));
            }
            settled.sort_by_key(|(tag, _)| *tag);
            prop_assert_eq!(settled, Vec::from_iter(expected));
        }

        #[test]
        fn even_frames_that_make_no_sense_settle_each_message_exactly_once(frames in prop::collection::vec((0..4u8, 0..30u64, any::<bool>()), 0..100)) {
            let (mut ledger, mut settled) = (Ledger::default(), Vec::new());
            for (kind, tag, multiple) in frames {
                match kind {
                    0 => ledger.sent(ledger.next_tag()),
                    1 => ledger.returned(tag, no_route()),
                    kind => ledger.confirmed(if kind == 2 { Confirm::Ack } else { Confirm::Nack }, tag, multiple, &mut settled),
                }
            }
            let all: Vec<u64> = (1..ledger.next_tag()).collect();
            let mut tags: Vec<u64> = settled.into_iter().chain(ledger.closed(Some(no_route()), "")).map(|(tag, _)| tag).collect();
            tags.sort_unstable();
            prop_assert_eq!(tags, all);
        }
    }

    #[test]
    fn a_channel_error_is_blamed_on_a_message_only_when_no_other_can_have_caused_it() {
        let verdicts = |answered: u64| {
            let mut ledger = Ledger::default();
            (0..3).for_each(|number| ledger.sent(number));
            ledger.confirmed(Confirm::Ack, answered, false, &mut Vec::new());
            ledger
                .closed(Some((404, "gone".into())), "closed")
                .map(|(_, verdict)| verdict)
                .collect::<Vec<_>>()
        };
        let unknown = Verdict::Unknown("closed".into());
        assert_eq!(verdicts(1), [unknown.clone(), unknown.clone()]);
        assert_eq!(
            verdicts(2),
            [unknown, Verdict::ChannelError((404, "gone".into()))]
        );
    }
}
