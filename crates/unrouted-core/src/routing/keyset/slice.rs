//! Decides from a key's labels whether a message gets from one exchange to one goal.
//!
//! The rules are the same as in `route::walk`, and property tests keep the two in agreement.
//!
//! The *goal* is one or more queues. A *slice* is the exchanges that lie on the way there, and a
//! *position* is an index into them. A *label* is a number that stands for one set of routing keys,
//! such as those that match some bindings. In a slice, labels stand in place of the bindings.

use super::KeyLabels;
use super::automaton::Label;
use super::search::KeyVerdict;

/// Whether a message reaches the goal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ReachesGoal<'r> {
    No,
    /// It is not known whether the message arrives, for this reason.
    Maybe(&'r str),
    Yes,
}

impl<'r> ReachesGoal<'r> {
    /// The verdict for a search that wants a key which arrives. Such a key is its *witness*.
    pub(crate) fn witness_if_it_arrives(self) -> KeyVerdict<'r> {
        match self {
            Self::Yes => KeyVerdict::Witness,
            Self::Maybe(why) => KeyVerdict::Doubt(why),
            Self::No => KeyVerdict::Fine,
        }
    }

    /// The verdict for a search that wants a key which does not arrive.
    pub(crate) fn witness_if_it_misses(self) -> KeyVerdict<'r> {
        match self {
            Self::No => KeyVerdict::Witness,
            Self::Maybe(why) => KeyVerdict::Doubt(why),
            Self::Yes => KeyVerdict::Fine,
        }
    }
}

/// The exchanges that can decide whether a message gets to one goal. The first is the one that the
/// message is published to. An empty slice reaches nothing.
#[derive(Default)]
pub(crate) struct Slice {
    pub(super) exchanges: Vec<SliceExchange>,
}

/// One exchange of a slice, with labels in place of its bindings.
#[derive(Default)]
pub(super) struct SliceExchange {
    /// Why it is not known where the exchange sends any message, if that is so.
    pub(super) unknown_routing: Option<String>,
    /// The reason for doubt, if the exchange gives a message to only one of the destinations that
    /// match.
    pub(super) picks_one_doubt: Option<String>,
    /// The keys that the exchange sends straight to the goal.
    pub(super) to_goal: Option<Label>,
    pub(super) hops: Vec<SliceHop>,
    pub(super) fallback: Option<Fallback>,
}

/// The bindings to one other exchange of the slice.
pub(super) struct SliceHop {
    pub(super) keys: Label,
    /// A position in the slice.
    pub(super) to: usize,
}

/// What an exchange does with a key that matches none of its bindings.
pub(super) struct Fallback {
    /// The keys that match some binding.
    pub(super) bound_keys: Label,
    pub(super) alternate: SliceAlternate,
}

pub(super) enum SliceAlternate {
    /// A position in the slice.
    At(usize),
    /// It is not known whether there is an alternate exchange, or which, for this reason.
    Unknown(String),
}

/// A message that comes to an exchange.
struct PendingExchange<'s> {
    position: usize,
    /// Why the message may not come here after all.
    doubt: Option<&'s str>,
}

/// How sure it is that a message has been at an exchange.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Visited {
    No,
    Maybe,
    Certainly,
}

impl Slice {
    /// Whether a key with these labels reaches the goal.
    ///
    /// `Yes` as soon as one path without a doubt gets there. Otherwise `Maybe` if a path gets there
    /// with a doubt, or meets an exchange whose routing or alternate is not known. Otherwise `No`.
    pub(crate) fn reaches_goal(&self, labels: &KeyLabels<'_>) -> ReachesGoal<'_> {
        let mut reaches_goal = ReachesGoal::No;
        if self.exchanges.is_empty() {
            return reaches_goal;
        }
        let mut visited = vec![Visited::No; self.exchanges.len()];
        let mut pending = vec![PendingExchange {
            position: 0,
            doubt: None,
        }];
        while let Some(PendingExchange { position, doubt }) = pending.pop() {
            // An exchange is visited a second time only to replace a doubt with certainty.
            let visit = match doubt {
                Some(_) => Visited::Maybe,
                None => Visited::Certainly,
            };
            if visited[position] >= visit {
                continue;
            }
            visited[position] = visit;

            let exchange = &self.exchanges[position];
            let onward_doubt = doubt.or(exchange.picks_one_doubt.as_deref());
            if let Some(why) = &exchange.unknown_routing {
                reaches_goal = ReachesGoal::Maybe(why);
            } else if exchange.to_goal.is_some_and(|label| labels.has(label)) {
                match onward_doubt {
                    Some(why) => reaches_goal = ReachesGoal::Maybe(why),
                    None => return ReachesGoal::Yes,
                }
            }

            for hop in exchange.hops.iter().filter(|hop| labels.has(hop.keys)) {
                pending.push(PendingExchange {
                    position: hop.to,
                    doubt: onward_doubt,
                });
            }
            // A key that matches no binding goes to the alternate exchange. No destination is
            // picked on that way, so it carries `doubt` and not `onward_doubt`.
            if let Some(fallback) = &exchange.fallback
                && !labels.has(fallback.bound_keys)
            {
                match &fallback.alternate {
                    SliceAlternate::At(position) => pending.push(PendingExchange {
                        position: *position,
                        doubt,
                    }),
                    SliceAlternate::Unknown(why) => reaches_goal = ReachesGoal::Maybe(why),
                }
            }
        }
        reaches_goal
    }
}
