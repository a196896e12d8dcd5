//! Tests that each message is resolved once and correctly, in any order of the broker's answers.
//!
//! The *ledger* tracks the messages in flight by their *tag*, which is a message's number on its
//! channel. A *resolution* is what became of one message.

use proptest::prelude::*;
use proptest::sample::Index;

use super::*;

fn no_route() -> BrokerReply {
    BrokerReply {
        code: 312,
        text: "NO_ROUTE".into(),
    }
}

/// A message for which the simulated broker has not sent its confirm yet.
#[derive(Clone, Copy)]
struct AwaitingConfirm {
    tag: u64,
    confirm: ConfirmKind,
    /// The message is unroutable, and its return has not been sent yet.
    owes_return: bool,
}

/// A ledger, and a broker that answers in any order that the protocol allows.
#[derive(Default)]
struct SimulatedChannel {
    ledger: ConfirmLedger<u64>,
    resolved: Vec<(u64, Resolution)>,
    unconfirmed: Vec<AwaitingConfirm>,
    /// The right resolution of each tag: the first thing that happened to its message.
    expected: BTreeMap<u64, Resolution>,
}

/// What the simulated broker will do with a message.
#[derive(Clone, Copy, PartialEq)]
enum Treatment {
    Accept,
    Return,
    Reject,
}

impl SimulatedChannel {
    fn send(&mut self, treatment: Treatment) {
        let tag = self.ledger.next_tag();
        let confirm = match treatment {
            Treatment::Accept | Treatment::Return => ConfirmKind::Ack,
            Treatment::Reject => ConfirmKind::Nack,
        };
        self.unconfirmed.push(AwaitingConfirm {
            tag,
            confirm,
            owes_return: treatment == Treatment::Return,
        });
        self.ledger.sent(tag);
    }

    fn expect(&mut self, tag: u64, resolution: Resolution) {
        self.expected.entry(tag).or_insert(resolution);
    }

    /// Sends the next frame that is due for one message.
    fn answer(&mut self, which: Index, prefers_multiple: bool) {
        let index = which.index(self.unconfirmed.len());
        let message = self.unconfirmed[index];
        if message.owes_return {
            self.unconfirmed[index].owes_return = false;
            self.expect(message.tag, Resolution::Returned(no_route()));
            self.ledger.returned(message.tag, no_route());
            return;
        }
        // One frame may also confirm all older messages, if they get the same kind of confirm and
        // none still owes its return.
        let is_due_too =
            |older: &AwaitingConfirm| older.confirm == message.confirm && !older.owes_return;
        let multiple = prefers_multiple && self.unconfirmed[..index].iter().all(is_due_too);
        let first = if multiple { 0 } else { index };
        let resolution = match message.confirm {
            ConfirmKind::Ack => Resolution::Confirmed,
            ConfirmKind::Nack => Resolution::Nacked,
        };
        let confirmed: Vec<_> = self.unconfirmed.drain(first..=index).collect();
        for each in confirmed {
            self.expect(each.tag, resolution.clone());
        }
        let frame = ConfirmFrame {
            kind: message.confirm,
            tag: message.tag,
            multiple,
        };
        self.ledger.confirmed(frame, &mut self.resolved);
    }

    fn time_out(&mut self) {
        if let Some((tag, resolution)) = self.ledger.give_up_oldest("late") {
            self.expect(tag, Resolution::Unknown("late".into()));
            self.resolved.push((tag, resolution));
        }
    }

    fn lose_connection(&mut self) {
        let ledger = std::mem::take(&mut self.ledger);
        self.resolved.extend(ledger.closed(None, "lost"));
        for message in std::mem::take(&mut self.unconfirmed) {
            self.expect(message.tag, Resolution::Unknown("lost".into()));
        }
    }
}

proptest! {
    #[test]
    fn each_message_gets_its_true_resolution_once_in_any_order_of_frames(
        steps in prop::collection::vec((0..12u8, any::<Index>(), any::<bool>()), 0..200)
    ) {
        let treatments = [Treatment::Accept, Treatment::Return, Treatment::Reject];
        let mut channel = SimulatedChannel::default();
        for (action, which, prefers_multiple) in steps {
            match action {
                // Of 12 steps, about 5 send a message, 1 times out, and 6 answer.
                0..5 => channel.send(*which.get(&treatments)),
                5 => channel.time_out(),
                _ if channel.unconfirmed.is_empty() => {}
                _ => channel.answer(which, prefers_multiple),
            }
        }
        channel.lose_connection();
        channel.resolved.sort_by_key(|(tag, _)| *tag);
        prop_assert_eq!(channel.resolved, Vec::from_iter(channel.expected));
    }

    #[test]
    fn even_frames_that_make_no_sense_resolve_each_message_exactly_once(
        steps in prop::collection::vec((0..4u8, 0..30u64, any::<bool>()), 0..100)
    ) {
        let mut ledger = ConfirmLedger::default();
        let mut resolved = Vec::new();
        for (action, tag, multiple) in steps {
            // The tag is random, so it may be 0, not sent yet, or already answered.
            let frame = |kind| ConfirmFrame { kind, tag, multiple };
            match action {
                0 => ledger.sent(ledger.next_tag()),
                1 => ledger.returned(tag, no_route()),
                2 => ledger.confirmed(frame(ConfirmKind::Ack), &mut resolved),
                _ => ledger.confirmed(frame(ConfirmKind::Nack), &mut resolved),
            }
        }
        let sent_tags: Vec<u64> = (1..ledger.next_tag()).collect();
        resolved.extend(ledger.closed(Some(no_route()), ""));
        let mut resolved_tags: Vec<u64> = resolved.into_iter().map(|(tag, _)| tag).collect();
        resolved_tags.sort_unstable();
        prop_assert_eq!(resolved_tags, sent_tags);
    }
}

#[test]
fn a_message_gets_a_channel_error_only_when_no_other_can_have_caused_it() {
    let not_found = BrokerReply {
        code: 404,
        text: "NOT_FOUND".into(),
    };
    // Sends three messages. The broker acks one of them, and then closes the channel.
    let resolutions_after_ack_of = |tag: u64| -> Vec<Resolution> {
        let mut ledger = ConfirmLedger::default();
        for _ in 0..3 {
            ledger.sent(());
        }
        let ack = ConfirmFrame {
            kind: ConfirmKind::Ack,
            tag,
            multiple: false,
        };
        ledger.confirmed(ack, &mut Vec::new());
        let resolved = ledger.closed(Some(not_found.clone()), "closed");
        resolved.map(|((), resolution)| resolution).collect()
    };
    let unknown = || Resolution::Unknown("closed".into());
    let refused = Resolution::ChannelError(not_found.clone());
    // Messages 2 and 3 are left, and either may be the cause.
    assert_eq!(resolutions_after_ack_of(1), [unknown(), unknown()]);
    // Messages 1 and 3 are left. The broker got past 1 in order to ack 2, so 3 is the cause.
    assert_eq!(resolutions_after_ack_of(2), [unknown(), refused]);
}
