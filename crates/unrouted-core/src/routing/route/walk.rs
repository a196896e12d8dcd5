//! Follows one message from exchange to exchange. Each is visited once, so cycles are harmless.

use std::cell::RefCell;
use std::sync::LazyLock;

use foldhash::HashSet;

use super::hub::{Hub, Scratch, Target};
use super::{Crossing, Doubt, Hop, Message, Overlay, Refusal, Route, Router};
use crate::model::name::Name;
use crate::model::topology::{Binding, ExchangeType, Extent};
use crate::model::value::Value;
use crate::routing::policy::{Origin, Setting};

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

/// Stands for an entry exchange that the source never mentions.
static UNNAMED: LazyLock<Name> = LazyLock::new(|| "?".into());

pub(super) fn walk<'r>(
    router: &'r Router<'_>,
    message: &Message<'_>,
    overlay: &'r Overlay,
) -> Route<'r> {
    let mut walk = Walk {
        router,
        overlay,
        route: Route::default(),
        visited: Visited::default(),
        later: Vec::new(),
    };
    match router.positions.get(message.exchange) {
        Some(&entry) if message.exchange.is_empty() => {
            walk.by_queue_name(&router.hubs[entry as usize], message)
        }
        Some(&entry) => SCRATCH.with_borrow_mut(|scratch| walk.run(entry, message, scratch)),
        None if router.vhost.known.exchanges == Extent::Unread => walk.unread_exchange(&UNNAMED),
        None => walk.route.refusal = Some(Refusal::NoSuchExchange),
    }
    let mut route = walk.route;
    for queues in [&mut route.queues, &mut route.candidates] {
        queues.sort_unstable();
        queues.dedup();
    }
    route
        .candidates
        .retain(|queue| route.queues.binary_search(queue).is_err());
    route
}

/// Most routes pass one exchange, so the set is built only from the second on.
#[derive(Default)]
struct Visited {
    first: Option<u32>,
    others: Option<HashSet<u32>>,
}

impl Visited {
    fn insert(&mut self, hub: u32) -> bool {
        match self.first {
            Some(first) => first != hub && self.others.get_or_insert_default().insert(hub),
            None => self.first.replace(hub).is_none(),
        }
    }
}

struct Walk<'r, 'a> {
    router: &'r Router<'a>,
    overlay: &'r Overlay,
    route: Route<'r>,
    visited: Visited,
    /// Exchanges to visit, and whether the message certainly gets there.
    later: Vec<(u32, bool)>,
}

impl<'r> Walk<'r, '_> {
    fn hop(exchange: &'r Name, kind: Option<ExchangeType>) -> Hop<'r> {
        Hop {
            exchange,
            kind,
            certain: true,
            matched: Vec::new(),
            picks_one: false,
            alternate: None,
            doubt: None,
        }
    }

    fn unread_exchange(&mut self, name: &'r Name) {
        self.route.hops.push(Hop {
            doubt: Some(Doubt::UnreadType),
            ..Self::hop(name, None)
        });
    }

    /// A publish to the default exchange. Reached as an alternate, it is a direct exchange without bindings.
    fn by_queue_name(&mut self, hub: &'r Hub<'_>, message: &Message<'_>) {
        let vhost = self.router.vhost;
        let mut hop = Self::hop(hub.name, hub.kind);
        for key in message.keys() {
            match vhost.queues.get_key_value(key) {
                Some((queue, _)) => self.route.queues.push(queue),
                None if key.starts_with(b"amq.rabbitmq.reply-to.") => {
                    hop.doubt = Some(Doubt::DirectReply)
                }
                None if vhost.known.queues == Extent::Unread => {
                    hop.doubt = Some(Doubt::UnreadQueues)
                }
                None => {}
            }
        }
        self.route.hops.push(hop);
    }

    fn run(&mut self, entry: u32, message: &Message<'_>, scratch: &mut Scratch) {
        let mut uncertain = Vec::new();
        self.visit(entry, true, message, scratch);
        // An exchange that is reached both certainly and perhaps counts as certain, so those go first.
        let mut next = 0;
        while let Some(&(hub, certain)) = self.later.get(next) {
            next += 1;
            if certain {
                self.visit(hub, true, message, scratch)
            } else {
                uncertain.push(hub)
            }
        }
        while let Some(hub) = uncertain.pop() {
            self.later.clear();
            self.visit(hub, false, message, scratch);
            uncertain.extend(self.later.iter().map(|(hub, _)| hub));
        }
    }

    fn visit(
        &mut self,
        position: u32,
        certain: bool,
        message: &Message<'_>,
        scratch: &mut Scratch,
    ) {
        if !self.visited.insert(position) {
            return;
        }
        let router = self.router;
        let hub = &router.hubs[position as usize];
        let patch = self.overlay.get(hub.name);
        let mut hop = Hop {
            certain,
            ..Self::hop(hub.name, hub.kind)
        };
        hop.doubt = match hop.kind {
            None => Some(Doubt::UnreadType),
            Some(ExchangeType::Other | ExchangeType::Delayed) => Some(Doubt::PluginType),
            Some(_) if router.vhost.known.bindings == Extent::Unread => Some(Doubt::UnreadBindings),
            Some(_) => None,
        };
        let (Some(kind), None) = (hop.kind, &hop.doubt) else {
            return self.route.hops.push(hop);
        };

        hub.select(router, kind, patch, message, scratch, &mut hop.matched);
        let picks = matches!(
            kind,
            ExchangeType::ConsistentHash | ExchangeType::ModulusHash | ExchangeType::Random
        );
        let choices = hop
            .matched
            .iter()
            .any(|binding| binding.destination != hop.matched[0].destination);
        // A local-random exchange finds nothing when no bound queue lives on the publisher's node.
        hop.picks_one = (picks && choices) || kind == ExchangeType::LocalRandom;
        self.route.some_candidate_gets_it |= certain
            && picks
            && choices
            && scratch
                .targets
                .iter()
                .all(|target| *target == Target::Queue);

        // A delayed message finds no binding when it is published, and is routed again when it is due.
        let held = hub.exchange.and_then(|exchange| exchange.kind()) == Some(ExchangeType::Delayed)
            && message
                .headers
                .get("x-delay")
                .and_then(Value::as_integer)
                .is_some_and(|ms| ms > 0 && ms < 1 << 32);
        let foreign = patch.map_or(&[][..], |patch| &patch.foreign);
        let crosses = !foreign.is_empty() && message.keys().any(<[u8]>::is_empty);
        if crosses {
            // Behind an exchange that picks one destination, it is not known whether the message gets there.
            hop.doubt = (!certain).then_some(Doubt::PerhapsOtherVhosts);
            self.route.crossing = Some(Crossing {
                destinations: foreign,
                queues: Vec::new(),
                is_followed: false,
            });
        }
        if (hop.matched.is_empty() && !crosses) || held {
            let setting = router.alternate_of(hub);
            let tried = patch
                .and_then(|patch| patch.alternate.as_ref())
                .map(|name| (name, Origin::Argument));
            hop.alternate = tried.or_else(|| setting.name());
            if let (None, Setting::Ambiguous(policies)) = (tried, setting) {
                hop.doubt = Some(Doubt::AmbiguousAlternate(policies.clone()));
            }
        }

        let here = self.route.hops.len();
        let (alternate, sure) = (hop.alternate, certain && !hop.picks_one);
        self.route.hops.push(hop);
        for (place, target) in scratch.targets.iter().enumerate() {
            let binding: &'r Binding = self.route.hops[here].matched[place];
            self.pass(&binding.destination.name, *target, sure);
        }
        if let Some((name, _)) = alternate {
            self.pass(name, router.exchange_target(name), certain);
        }
    }

    fn pass(&mut self, name: &'r Name, target: Target, certain: bool) {
        match target {
            Target::Queue if certain => self.route.queues.push(name),
            Target::Queue => self.route.candidates.push(name),
            Target::Hub(position) => self.later.push((position, certain)),
            Target::Unread => self.unread_exchange(name),
            Target::Missing => {}
        }
    }
}
