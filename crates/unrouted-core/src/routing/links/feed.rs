//! Which exchanges and queues of a vhost are federated, and from which upstreams
//! (`rabbit_federation_upstream`, the same from 3.8 to 4.3).
//!
//! A *feed* is one upstream of one federated exchange or queue. That object is its *downstream*.

use foldhash::HashMap;

use super::own_objects::{VhostExchange, find_internal_queue, purpose};
use super::selection::{SELECTORS, Selected, Selection, Selector, select};
use super::site::Site;
use crate::model::links::{LinkStatus, Links, Upstream};
use crate::model::name::Name;
use crate::model::queue_type::QueueType;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Destination, Policy, Queue, Vhost};
use crate::model::version::release;
use crate::routing::policy::{Policies, PolicyTarget, SetBy, Setting};

static ABSENT: LinkStatus = LinkStatus::Absent;
static PLUGIN_OFF: LinkStatus = LinkStatus::PluginOff;

#[derive(Clone, Debug)]
pub(crate) struct Feed<'a> {
    /// The vhost of the downstream, the policy and the upstream's declaration.
    pub(crate) vhost: &'a Name,
    pub(crate) downstream: Destination,
    pub(crate) policy: &'a Name,
    /// Has the name and the ack mode. The fields below include what a set overrides.
    pub(crate) upstream: &'a Upstream,
    /// Where the upstream is.
    pub(crate) site: Site<'a>,
    /// The exchange or queue there that the downstream receives from.
    pub(crate) source: Destination,
    /// Applies only to exchanges. A message can move between queues any number of times.
    pub(crate) max_hops: u64,
    /// The queue that holds an exchange's messages for the link, if it is in this snapshot.
    pub(crate) internal_queue: Option<&'a Name>,
    /// `None` if it was not read, as from a file.
    pub(crate) status: Option<&'a LinkStatus>,
}

/// An exchange or a queue that a policy federates, or may, from something that is not known.
#[derive(Clone, Debug)]
pub(crate) struct UnresolvedFeed<'a> {
    pub(crate) vhost: &'a Name,
    pub(crate) downstream: Destination,
    pub(crate) policy: &'a Name,
    pub(crate) problem: FeedProblem<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum FeedProblem<'a> {
    NoSuchUpstream(&'a Name),
    NoSuchSet(&'a Name),
    NoSuchSetMember {
        set: &'a Name,
        upstream: &'a Name,
    },
    /// The set has no members. For `all`, the vhost has no upstreams.
    EmptySet(&'a Name),
    /// No upstream's name matches this pattern.
    NoMatch(&'a Name),
    /// This pattern cannot be evaluated here.
    UnknownPattern(&'a Name),
    UnreadUpstreams,
    /// Another policy may apply instead, and it says something else about federation.
    AmbiguousPolicy,
}

impl FeedProblem<'_> {
    /// Whether a link may run all the same, because the problem is a limit of what was read.
    pub(crate) fn may_hide_a_link(self) -> bool {
        matches!(
            self,
            Self::UnknownPattern(_) | Self::UnreadUpstreams | Self::AmbiguousPolicy
        )
    }
}

impl Feed<'_> {
    /// The source, and the internal queue.
    pub(super) fn sources(&self) -> impl Iterator<Item = Destination> {
        let internal_queue = self.internal_queue.cloned().map(Destination::queue);
        std::iter::once(self.source.clone()).chain(internal_queue)
    }

    /// The internal queue of this feed in `upstream_vhost`, which may be of another snapshot.
    /// `own_snapshot` is the one that declares the feed.
    pub(crate) fn internal_queue_in<'v>(
        &self,
        upstream_vhost: &'v Vhost,
        own_snapshot: &Snapshot,
    ) -> Option<&'v Name> {
        if self.downstream.is_queue() {
            return None;
        }
        let upstream = VhostExchange {
            vhost: self.site.vhost()?,
            exchange: &self.source.name,
        };
        let downstream = VhostExchange {
            vhost: self.vhost,
            exchange: &self.downstream.name,
        };
        find_internal_queue(upstream_vhost, upstream, own_snapshot, downstream)
    }
}

#[derive(Default)]
pub(super) struct VhostFeeds<'a> {
    pub(super) feeds: Vec<Feed<'a>>,
    pub(super) unresolved: Vec<UnresolvedFeed<'a>>,
}

/// Finds the policy of each exchange and queue that can be federated, and makes a feed for each
/// upstream that the policy selects. A selection that fails gives an [`UnresolvedFeed`].
pub(super) fn resolve_vhost<'a>(
    snapshot: &'a Snapshot,
    name: &'a Name,
    vhost: &'a Vhost,
) -> VhostFeeds<'a> {
    if !vhost.policies.iter().any(federates) {
        return VhostFeeds::default();
    }
    let mut resolver = FeedResolver::new(snapshot, name, vhost);
    for (name, exchange) in vhost.all_exchanges() {
        // The plugin federates neither the default exchange nor an internal one.
        if !name.is_empty() && exchange.internal != Some(true) {
            let target = PolicyTarget::exchange(name, exchange);
            resolver.resolve(&Destination::exchange(name.clone()), target);
        }
    }
    for (name, queue) in &vhost.queues {
        if can_be_federated(vhost, queue) {
            let target = PolicyTarget::queue(name, queue, vhost);
            resolver.resolve(&Destination::queue(name.clone()), target);
        }
    }
    resolver.found
}

/// The feeds that policies ask for and that never start, because their downstream is internal.
pub(crate) fn feeds_of_internal_exchanges<'a>(
    snapshot: &'a Snapshot,
    name: &'a Name,
    vhost: &'a Vhost,
) -> Vec<Feed<'a>> {
    if !vhost.policies.iter().any(federates) {
        return Vec::new();
    }
    let mut resolver = FeedResolver::new(snapshot, name, vhost);
    for (name, exchange) in vhost.all_exchanges() {
        if exchange.internal == Some(true) {
            let target = PolicyTarget::exchange(name, exchange);
            resolver.resolve(&Destination::exchange(name.clone()), target);
        }
    }
    resolver.found.feeds
}

fn federates(policy: &Policy) -> bool {
    let is_set = |selector: &Selector| policy.definition.get(selector.setting().policy).is_some();
    SELECTORS.iter().any(is_set)
}

/// The plugin leaves out its own queues. Streams and the queues of MQTT at QoS 0 never tell a link
/// that they have consumers, so it never fetches for them.
fn can_be_federated(vhost: &Vhost, queue: &Queue) -> bool {
    let kind = vhost.queue_type(queue).value();
    let is_internal = queue.arguments.as_ref().and_then(purpose).is_some();
    !is_internal && !matches!(kind, Some(QueueType::Stream | QueueType::MqttQos0))
}

/// The status for each downstream and upstream. If a pair has several links, the first one that
/// does not run gives the status.
type Statuses<'a> = HashMap<(Destination, &'a Name), &'a LinkStatus>;

/// `None` if the vhost's federation links were not read.
fn statuses(vhost: &Vhost) -> Option<Statuses<'_>> {
    let mut statuses = Statuses::default();
    for link in vhost.links.federation.as_ref()? {
        let key = (link.downstream.clone(), &link.upstream);
        let status = statuses.entry(key).or_insert(&link.status);
        if **status == LinkStatus::Running {
            *status = &link.status;
        }
    }
    Some(statuses)
}

struct FeedResolver<'a> {
    snapshot: &'a Snapshot,
    vhost_name: &'a Name,
    vhost: &'a Vhost,
    policies: Policies<'a>,
    statuses: Option<Statuses<'a>>,
    /// What each policy selects, by the policy's name.
    selections: HashMap<&'a Name, Selection<'a>>,
    found: VhostFeeds<'a>,
}

impl<'a> FeedResolver<'a> {
    fn new(snapshot: &'a Snapshot, vhost_name: &'a Name, vhost: &'a Vhost) -> Self {
        let version = snapshot.rabbitmq_version.as_deref();
        Self {
            snapshot,
            vhost_name,
            vhost,
            policies: Policies::new(vhost, version.and_then(release)),
            statuses: statuses(vhost),
            selections: HashMap::default(),
            found: VhostFeeds::default(),
        }
    }

    /// Adds the feeds or the problems of one exchange or queue, by the first selector that is set.
    fn resolve(&mut self, downstream: &Destination, target: PolicyTarget<'_>) {
        let in_force = self.policies.in_force(target);
        for selector in SELECTORS {
            match in_force.regular(selector.setting()) {
                Setting::Set(value, SetBy::Policy(policy)) => {
                    if let Some(value) = value.as_text() {
                        self.add_selected(downstream, policy, selector, value);
                    }
                    return;
                }
                Setting::Ambiguous(policies) => {
                    if let Some(policy) = policies.first() {
                        self.add_problem(downstream, policy, FeedProblem::AmbiguousPolicy);
                    }
                    return;
                }
                // This selector is not set, or the policies were not read. Try the next one.
                _ => {}
            }
        }
    }

    /// Adds a feed for each upstream that the policy selects, and each problem with that selection.
    /// A policy selects the same for all its objects, so the selection is made once.
    fn add_selected(
        &mut self,
        downstream: &Destination,
        policy: &'a Name,
        selector: Selector,
        value: &'a Name,
    ) {
        let links = &self.vhost.links;
        let entry = self.selections.entry(policy);
        let selection = entry
            .or_insert_with(|| select(links, selector, value))
            .clone();
        for selected in selection.upstreams {
            let feed = self.feed(downstream, policy, selected);
            self.found.feeds.push(feed);
        }
        for problem in selection.problems {
            self.add_problem(downstream, policy, problem);
        }
    }

    fn add_problem(
        &mut self,
        downstream: &Destination,
        policy: &'a Name,
        problem: FeedProblem<'a>,
    ) {
        self.found.unresolved.push(UnresolvedFeed {
            vhost: self.vhost_name,
            downstream: downstream.clone(),
            policy,
            problem,
        });
    }

    /// The feed of `downstream` from one upstream. Unless the upstream names another exchange or
    /// queue, the source has the downstream's name.
    fn feed(&self, downstream: &Destination, policy: &'a Name, selected: Selected<'a>) -> Feed<'a> {
        let upstream = selected.upstream;
        let source = if downstream.is_queue() {
            Destination::queue(selected.queue.unwrap_or(&downstream.name).clone())
        } else {
            Destination::exchange(selected.exchange.unwrap_or(&downstream.name).clone())
        };
        let mut feed = Feed {
            vhost: self.vhost_name,
            downstream: downstream.clone(),
            policy,
            upstream,
            site: Site::of(self.snapshot, &upstream.addresses),
            source,
            max_hops: selected.max_hops,
            internal_queue: None,
            status: self.status(downstream, &upstream.name),
        };
        // If the upstream may be in this cluster, look for the link's internal queue here. The
        // exception is an undecided address with the downstream's own vhost and name. No exchange
        // is federated from itself, so that address leads to another broker, and a matching queue
        // here belongs to the link in the other direction.
        let would_feed_itself =
            feed.site.vhost() == Some(feed.vhost) && feed.source == feed.downstream;
        if (feed.site.is_here() || feed.site.may_be_here() && !would_feed_itself)
            && let Some(name) = feed.site.vhost()
            && let Some(upstream_vhost) = self.snapshot.vhosts.get(name)
            && let Some(queue) = feed.internal_queue_in(upstream_vhost, self.snapshot)
        {
            // The link has declared its queue here, which decides where its address leads.
            feed.site = Site::Here(name);
            feed.internal_queue = Some(queue);
        }
        feed
    }

    /// `None` if the link's status was not read. `Absent` if the broker's complete list lacks it.
    fn status(&self, downstream: &Destination, upstream: &'a Name) -> Option<&'a LinkStatus> {
        if self.vhost.links.is_federation_off_for(downstream) {
            return Some(&PLUGIN_OFF);
        }
        let reported = self.statuses.as_ref()?.get(&(downstream.clone(), upstream));
        if reported.is_none() && self.vhost.links.federation_is_partial {
            return None;
        }
        Some(reported.copied().unwrap_or(&ABSENT))
    }
}

impl Links {
    /// Whether the plugin that would federate this exchange or queue is known to be off.
    pub(crate) fn is_federation_off_for(&self, downstream: &Destination) -> bool {
        if downstream.is_queue() {
            self.queue_federation_is_off
        } else {
            self.exchange_federation_is_off
        }
    }
}
