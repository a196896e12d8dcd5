//! The second look at shovels and federation: reads their states again until each has settled.
//!
//! One read proves little. A new link is absent or starting for a moment. And a link that fails at
//! its first message is running for a moment at each try. A *look* is one read of all the states.
//!
//! A link has *settled* when enough looks in a row show the same state (see `history.rs`). A *feed*
//! is the federation link from one upstream to one exchange or queue, its *downstream*. A *static*
//! shovel is declared in a node's config file.

use std::collections::BTreeMap;
use std::time::Duration;

use super::history::{History, PAUSES};
use crate::model::gap::GapKind;
use crate::model::links::{FederationLink, LinkStatus, Shovel};
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::Destination;
use crate::routing::links::{LinkIndex, ResolvedShovel};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum LinkId {
    /// A static shovel has no vhost.
    Shovel { vhost: Option<Name>, name: Name },
    Feed {
        vhost: Name,
        downstream: Destination,
        upstream: Name,
    },
}

/// What a shovel declares when it starts, as one read shows it.
#[derive(Clone, Copy)]
struct Declarations {
    /// The temporary queues that are bound as the shovel binds its own.
    bound_queues: usize,
    lacks_destination: bool,
}

impl Declarations {
    fn of(shovel: &ResolvedShovel<'_>, snapshot: &Snapshot) -> Self {
        Self {
            bound_queues: shovel.count_bound_queues(snapshot),
            lacks_destination: shovel.lacks_declared_queue(snapshot),
        }
    }

    fn has_more_than(self, earlier: Self) -> bool {
        self.bound_queues > earlier.bound_queues
            || (earlier.lacks_destination && !self.lacks_destination)
    }
}

/// What repeated reads have shown of the links in one snapshot.
pub struct LinkLooks {
    histories: BTreeMap<LinkId, History>,
    /// The links that were deleted after the first read.
    deleted: Vec<LinkId>,
    /// The shovels of which the first read lacks a queue or a binding.
    incomplete: BTreeMap<LinkId, Declarations>,
    looks_after_first: usize,
    unread_nodes_at_first: usize,
}

impl LinkLooks {
    /// Starts with the links whose state the snapshot has.
    pub fn new(snapshot: &Snapshot) -> Self {
        let states = declared_states(snapshot).into_iter();
        Self {
            histories: states
                .filter_map(|(id, status)| Some((id, History(vec![status?]))))
                .collect(),
            deleted: Vec::new(),
            incomplete: incomplete_shovels(snapshot),
            looks_after_first: 0,
            unread_nodes_at_first: unread_nodes(snapshot),
        }
    }

    /// How long to wait before the next look. `None` if there is to be none.
    pub fn next_pause(&self) -> Option<Duration> {
        let mut histories = self.histories.values();
        if histories.all(|history| history.settled().is_some()) {
            return None;
        }
        let pause = PAUSES.get(self.looks_after_first)?;
        Some(Duration::from_millis(*pause))
    }

    /// Adds one look. `later` needs to hold only the links.
    pub fn record(&mut self, later: &Snapshot) {
        self.looks_after_first += 1;
        // The links of a node that did not answer this time would seem to be absent.
        if unread_nodes(later) > self.unread_nodes_at_first {
            return;
        }
        let states = reported_states(later);
        for (id, history) in &mut self.histories {
            // A link that has settled as running stays so. If it failed in a late look, which
            // another link asked for, it would have too few looks left to settle again.
            if history.settled() == Some(&LinkStatus::Running) {
                continue;
            }
            match states.get(id) {
                // A link that is listed without a state adds nothing.
                Some(status) => history.0.extend(status.cloned()),
                None => match unlisted(later, id) {
                    Unlisted::Deleted => self.deleted.push(id.clone()),
                    Unlisted::State(status) => history.0.push(status),
                    Unlisted::Unread => {}
                },
            }
        }
        for id in &self.deleted {
            self.histories.remove(id);
        }
    }

    /// Whether the caller must read the topology again, for [`Self::record_topology`]. There are
    /// two reasons. A federation link that seems absent may have been deleted with its queue,
    /// exchange or policy. And a running shovel that seems to lack its queue or its binding may
    /// have declared it after the first read.
    pub fn needs_topology(&self) -> bool {
        self.histories.iter().any(|(id, history)| match id {
            LinkId::Feed { .. } => history.conclusion() == LinkStatus::Absent,
            LinkId::Shovel { .. } => {
                self.incomplete.contains_key(id) && history.conclusion() == LinkStatus::Running
            }
        })
    }

    /// Forgets the links that a complete, later read no longer asks for. A shovel that has
    /// declared something since the first read counts as starting.
    pub fn record_topology(&mut self, later: &Snapshot) {
        for shovel in LinkIndex::new(later).shovels() {
            let id = LinkId::shovel(shovel.vhost, shovel.declared);
            if let Some(earlier) = self.incomplete.get(&id)
                && Declarations::of(shovel, later).has_more_than(*earlier)
                && let Some(history) = self.histories.get_mut(&id)
                && history.conclusion() == LinkStatus::Running
            {
                *history = History(vec![LinkStatus::Starting]);
            }
        }
        let declared = declared_states(later);
        for id in self.histories.keys() {
            if let LinkId::Feed { vhost, .. } = id
                && !declared.contains_key(id)
                && !later.coverage().hides_vhost(vhost)
            {
                self.deleted.push(id.clone());
            }
        }
        for id in &self.deleted {
            self.histories.remove(id);
        }
    }

    /// Gives each link in the snapshot the state that the looks have shown. A shovel that was
    /// deleted is removed. A federation link that was deleted cannot be, because its policy is in
    /// the snapshot. It counts as running, or each short-lived federated queue would leave a gap.
    pub fn finish(self, snapshot: &mut Snapshot) {
        for (name, vhost) in &mut snapshot.vhosts {
            if let Some(shovels) = &mut vhost.links.shovels {
                shovels.retain_mut(|shovel| self.update_shovel(Some(name), shovel));
            }
            let reported = &mut vhost.links.reported_shovels;
            reported.retain_mut(|shovel| self.update_shovel(Some(name), shovel));
        }
        let links = &mut snapshot.links;
        links
            .declared_elsewhere
            .retain_mut(|(vhost, shovel)| self.update_shovel(Some(vhost), shovel));
        if let Some(shovels) = &mut links.static_shovels {
            shovels.retain_mut(|shovel| self.update_shovel(None, shovel));
        }
        self.update_feeds(snapshot);
    }

    /// Returns whether the shovel still exists.
    fn update_shovel(&self, vhost: Option<&Name>, shovel: &mut Shovel) -> bool {
        let id = LinkId::shovel(vhost, shovel);
        if let Some(history) = self.histories.get(&id) {
            shovel.status = Some(history.conclusion());
        }
        !self.deleted.contains(&id)
    }

    /// Replaces what the nodes first reported of each federation link with its concluded state. A
    /// link that no node reported is added.
    fn update_feeds(&self, snapshot: &mut Snapshot) {
        let concluded = self.histories.iter();
        let concluded = concluded.map(|(id, history)| (id, history.conclusion()));
        let deleted = self.deleted.iter().map(|id| (id, LinkStatus::Running));
        let mut by_vhost = BTreeMap::<&Name, BTreeMap<(&Name, &Destination), LinkStatus>>::new();
        for (id, status) in concluded.chain(deleted) {
            if let LinkId::Feed {
                vhost,
                downstream,
                upstream,
            } = id
            {
                let statuses = by_vhost.entry(vhost).or_default();
                statuses.insert((upstream, downstream), status);
            }
        }
        for (name, statuses) in by_vhost {
            let vhost = snapshot.vhosts.get_mut(name);
            let Some(links) = vhost.and_then(|vhost| vhost.links.federation.as_mut()) else {
                continue;
            };
            links.retain(|link| !statuses.contains_key(&(&link.upstream, &link.downstream)));
            for ((upstream, downstream), status) in statuses {
                links.push(FederationLink {
                    upstream: upstream.clone(),
                    downstream: downstream.clone(),
                    status,
                });
            }
            links.sort_by_cached_key(|link| (link.upstream.clone(), link.downstream.clone()));
        }
    }
}

impl LinkId {
    fn shovel(vhost: Option<&Name>, shovel: &Shovel) -> Self {
        Self::Shovel {
            vhost: vhost.cloned(),
            name: shovel.name.clone(),
        }
    }

    fn feed(vhost: &Name, downstream: &Destination, upstream: &Name) -> Self {
        Self::Feed {
            vhost: vhost.clone(),
            downstream: downstream.clone(),
            upstream: upstream.clone(),
        }
    }
}

fn incomplete_shovels(snapshot: &Snapshot) -> BTreeMap<LinkId, Declarations> {
    let links = LinkIndex::new(snapshot);
    let mut incomplete = BTreeMap::new();
    for shovel in links.shovels() {
        let declarations = Declarations::of(shovel, snapshot);
        // A shovel that does not run yet may be found to run by a later look.
        let may_be_unbound =
            shovel.source_site.is_here() && links.may_seem_unbound(shovel, snapshot);
        if may_be_unbound || declarations.lacks_destination {
            incomplete.insert(LinkId::shovel(shovel.vhost, shovel.declared), declarations);
        }
    }
    incomplete
}

fn unread_nodes(snapshot: &Snapshot) -> usize {
    let gaps = snapshot.gaps.iter();
    gaps.filter(|gap| gap.kind == GapKind::UnreadNode).count()
}

/// Every shovel, and every federation link that a policy asks for.
fn declared_states(snapshot: &Snapshot) -> BTreeMap<LinkId, Option<LinkStatus>> {
    let mut states = BTreeMap::new();
    for (vhost, shovel) in snapshot.shovels() {
        states.insert(LinkId::shovel(vhost, shovel), shovel.status.clone());
    }
    for feed in LinkIndex::new(snapshot).feeds() {
        let id = LinkId::feed(feed.vhost, &feed.downstream, &feed.upstream.name);
        states.insert(id, feed.status.cloned());
    }
    states
}

/// Every shovel, and every federation link that a node reports.
fn reported_states(snapshot: &Snapshot) -> BTreeMap<LinkId, Option<&LinkStatus>> {
    let mut states = BTreeMap::new();
    for (vhost, shovel) in snapshot.shovels() {
        states.insert(LinkId::shovel(vhost, shovel), shovel.status.as_ref());
    }
    for (name, vhost) in &snapshot.vhosts {
        for link in vhost.links.federation.iter().flatten() {
            let id = LinkId::feed(name, &link.downstream, &link.upstream);
            // Of several links with one id, one that does not run counts.
            let status = states.entry(id).or_insert(Some(&link.status));
            if *status == Some(&LinkStatus::Running) {
                *status = Some(&link.status);
            }
        }
    }
    states
}

/// What it means that a look does not list a link.
enum Unlisted {
    Deleted,
    State(LinkStatus),
    Unread,
}

fn unlisted(later: &Snapshot, id: &LinkId) -> Unlisted {
    let links_of = |vhost| later.vhosts.get(vhost).map(|vhost| &vhost.links);
    match id {
        // A static shovel is in a config file, so a client cannot have deleted it.
        LinkId::Shovel { vhost: None, .. } => Unlisted::Unread,
        LinkId::Shovel {
            vhost: Some(vhost), ..
        } => match links_of(vhost) {
            Some(links) if links.shovels.is_some() => Unlisted::Deleted,
            _ => Unlisted::Unread,
        },
        LinkId::Feed {
            vhost, downstream, ..
        } => match links_of(vhost) {
            Some(links) if links.is_federation_off_for(downstream) => {
                Unlisted::State(LinkStatus::PluginOff)
            }
            // Only the reports of all nodes together show that no node runs the link.
            Some(links) if links.federation.is_some() && !links.federation_is_partial => {
                Unlisted::State(LinkStatus::Absent)
            }
            _ => Unlisted::Unread,
        },
    }
}
