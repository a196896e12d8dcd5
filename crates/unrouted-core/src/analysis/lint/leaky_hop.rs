//! Finds hops after which messages reach no queue. A hop is a binding to another exchange.
//!
//! A hop is *impassable* if that is so for all of its keys, and *leaky* if for some.
//!
//! A *network* is the exchanges and bindings of a vhost, as declared or as one node routes them. A
//! *slice* is the part of a network that decides whether a message gets to a queue.

use foldhash::HashMap;

use super::context::LintContext;
use crate::model::finding::{Finding, Severity};
use crate::model::name::Name;
use crate::model::rule::Rule;
use crate::model::topology::{Binding, ExchangeType};
use crate::model::value::Table;
use crate::routing::keyset::{Goal, KeySearch, Keys, Network, Query, Slice};

const BOTH_RULES: &[Rule] = &[Rule::ImpassableHop, Rule::LeakyHop];

// These rules are only advice, so they stop at limits that keep a check fast.
const MAX_WORK: usize = 10_000_000;
const MAX_UNDECIDED_HOPS: usize = 3;

/// The first few exchanges behind a hop usually decide it, however many follow.
const FIRST_EXCHANGES: usize = 4;
/// Any queue at all.
const ANY_QUEUE: Goal<'_> = Goal::AnyQueueBut(&[]);

enum HopResult {
    Fine,
    Impassable,
    /// This key passes the hop and reaches no queue.
    Leaky(Name),
    /// The search for keys was too expensive to decide these rules.
    Undecided(&'static [Rule]),
}

pub(super) fn check(context: &LintContext<'_, '_>) -> Vec<Finding> {
    let router = context.router;
    let mut examiner = Examiner {
        network: Network::declared(router),
        arriving: HashMap::default(),
        lost: HashMap::default(),
        wants_leaks: context.wants(Rule::LeakyHop),
        work: 0,
    };
    let before_headers = router.upstream_of_type(ExchangeType::Headers);
    let mut findings = Vec::new();
    let mut undecided_hops = 0;
    for (source, hop) in context.vhost.all_bindings() {
        if hop.destination.is_queue() {
            continue;
        }
        let target = &hop.destination.name;
        if examiner.work > MAX_WORK || undecided_hops >= MAX_UNDECIDED_HOPS {
            context.mark_unfinished(BOTH_RULES);
            break;
        }

        // The search tries only messages without headers, so it cannot judge a headers exchange.
        let depends_on_headers = before_headers.contains(target);
        let is_reported_by_another_rule =
            !router.may_have_exchange(target) || context.is_dead_end(target);
        if router.kind(source).is_none() || depends_on_headers || is_reported_by_another_rule {
            continue;
        }
        // A link may take the keys that seem to be lost.
        if context.before_unseen_queues.contains(source) {
            continue;
        }
        let finding = match examiner.examine(source, hop) {
            HopResult::Fine => continue,
            HopResult::Impassable if !context.wants(Rule::ImpassableHop) => continue,
            HopResult::Impassable => describe_impassable(context, hop),
            HopResult::Leaky(key) => describe_leak(context, source, hop, key),
            HopResult::Undecided(rules) => {
                undecided_hops += 1;
                context.mark_unfinished(rules);
                continue;
            }
        };
        findings.push(finding.at_binding(source, hop));
    }
    findings
}

/// Keeps its answers, because many hops have the same keys and share an exchange.
struct Examiner<'n, 'a> {
    network: Network<'n, 'a>,
    arriving: HashMap<(&'a Name, Keys), KeySearch>,
    lost: HashMap<(&'a Name, Keys), KeySearch>,
    wants_leaks: bool,
    /// The sum of the sizes of all queries.
    work: usize,
}

impl<'a> Examiner<'_, 'a> {
    /// A hop is impassable if none of its keys gets from its destination to a queue. It is leaky if
    /// one of its keys gets from `source` to no queue, by any way.
    fn examine(&mut self, source: &'a Name, hop: &'a Binding) -> HopResult {
        let kind = self.network.router.kind(source);
        let keys = Keys::of(kind, hop);
        let behind_hop = (&hop.destination.name, keys.clone());
        if !self.arriving.contains_key(&behind_hop) {
            let search = self.arriving_key(&hop.destination.name, &keys);
            self.arriving.insert(behind_hop.clone(), search);
        }
        match self.arriving[&behind_hop] {
            KeySearch::Nothing => return HopResult::Impassable,
            KeySearch::Undecided(_) => return HopResult::Undecided(BOTH_RULES),
            KeySearch::Found(_) => {}
        }

        // Only a topic or direct binding chooses keys. Any other passes every key, so it is normal
        // that the next exchange takes only some.
        let routes_by_key = matches!(kind, Some(ExchangeType::Topic | ExchangeType::Direct));
        if !routes_by_key || !self.wants_leaks {
            return HopResult::Fine;
        }
        // A key is not lost if another binding of the source takes it to a queue.
        let at_source = (source, keys.clone());
        if !self.lost.contains_key(&at_source) {
            let search = self.lost_key(source, &keys);
            self.lost.insert(at_source.clone(), search);
        }
        match &self.lost[&at_source] {
            KeySearch::Nothing => HopResult::Fine,
            KeySearch::Found(key) => HopResult::Leaky(key.clone()),
            KeySearch::Undecided(_) => HopResult::Undecided(&[Rule::LeakyHop]),
        }
    }

    fn arriving_key(&mut self, entry: &Name, keys: &Keys) -> KeySearch {
        match self.search(entry, keys, FIRST_EXCHANGES, |query, slice| {
            query.reaching(slice)
        }) {
            KeySearch::Undecided(_) => self.search(entry, keys, usize::MAX, |query, slice| {
                query.reaching(slice)
            }),
            decided => decided,
        }
    }

    /// The first key that the nearest exchanges do not deliver is followed alone, which is cheap.
    /// Only if it arrives after all must every key be followed to its end.
    fn lost_key(&mut self, entry: &Name, keys: &Keys) -> KeySearch {
        let missing: Ask = |query, slice| query.missing(slice);
        match self.search(entry, keys, FIRST_EXCHANGES, |query, slice| {
            query.perhaps_missing(slice)
        }) {
            KeySearch::Nothing => return KeySearch::Nothing,
            KeySearch::Found(key) => {
                let alone = self.search(entry, &Keys::Literal(key), usize::MAX, missing);
                if matches!(alone, KeySearch::Found(_)) {
                    return alone;
                }
            }
            KeySearch::Undecided(_) => {}
        }
        self.search(entry, keys, usize::MAX, missing)
    }

    fn search(&mut self, entry: &Name, keys: &Keys, max_exchanges: usize, ask: Ask) -> KeySearch {
        let no_headers = Table::default();
        let mut query = Query::new(keys.clone(), &no_headers);
        let slice = query.short_slice(self.network, entry, ANY_QUEUE, max_exchanges);
        self.work += query.size();
        ask(&query, &slice)
    }
}

type Ask = fn(&Query<'_>, &Slice) -> KeySearch;

fn describe_impassable(context: &LintContext<'_, '_>, hop: &Binding) -> Finding {
    let target = &hop.destination;
    let message = format!(
        "no message reaches a queue through binding {hop}: for the keys that it matches, {target} \
         has no route to a queue"
    );
    let advice = format!(
        "Bind a queue to {target} with a key that this binding also matches, or change this \
         binding's key. A message keeps its key from one exchange to the next."
    );
    context.warning(Rule::ImpassableHop, message, advice)
}

fn describe_leak(
    context: &LintContext<'_, '_>,
    source: &Name,
    hop: &Binding,
    key: Name,
) -> Finding {
    let message =
        format!("messages with keys such as {key} match binding {hop}, and then reach no queue");
    let advice = format!(
        "To keep these messages, bind a queue for them to exchange {}, or give it an alternate \
         exchange that leads to a queue. An alternate exchange of {source} does not get them, \
         because they matched a binding there.",
        hop.destination.name
    );
    Finding {
        witness_key: Some(key),
        ..context.finding(Rule::LeakyHop, Severity::Info, message, advice)
    }
}
