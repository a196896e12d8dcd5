//! Builds a snapshot from the pages of the reading script.
//!
//! The script is `read.erl` in `unrouted-broker`. A page is one of its messages: a tag and a body.
//! A function that returns `Option` gives `None` for data that it does not understand. A gap
//! records something that could not be read. A topology is the declared objects of each vhost.

use std::collections::{BTreeMap, BTreeSet};

use super::agreement::Agreement;
use super::clients::ClientPages;
use super::counting::Counting;
use super::declared::{self, ResourceName};
use super::links::LinkPages;
use super::{LiveError, NodeFailure, Page, accounts};
use crate::model::gap::{Gap, GapKind};
use crate::model::name::{Interner, Name};
use crate::model::phrase::excerpt;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Extent, Outage, Queue, Vhost};
use crate::read::runtime::{BrokerTable, NodeBuilder};
use crate::read::term::Term;

/// How many characters of a row with an unknown shape are shown.
const MAX_ROW_CHARACTERS: usize = 120;

/// A read of a cluster that is in progress. Give it every page, and then call `finish`.
///
/// The entry node, which runs the script, comes first, and its topology becomes the snapshot's.
/// The other members follow one by one, and their topologies are only compared with it.
#[derive(Default)]
pub struct Reading {
    snapshot: Snapshot,
    interner: Interner,
    /// The message counters, which the script sends too.
    counting: Counting,
    /// Where the members disagree with the entry node.
    agreement: Agreement,
    links: LinkPages,
    /// `None` unless the clients were asked for.
    clients: Option<ClientPages>,
    entry_node: Option<Name>,
    entry_failure: Option<NodeFailure>,
    current_node: Option<NodeInProgress>,
    down_nodes: BTreeSet<Name>,
    /// Each queue of the snapshot, with the nodes that hold it.
    queue_members: Vec<(ResourceName, Vec<Name>)>,
    rows_read: u64,
    rows_expected: u64,
    is_finished: bool,
}

/// The node whose pages are coming now.
struct NodeInProgress {
    version: String,
    /// Whether the node routes direct exchanges with an index.
    has_index: bool,
    builder: NodeBuilder,
    unreadable_tables: BTreeSet<Name>,
    /// `None` for the entry node, whose topology goes into the snapshot.
    topology: Option<BTreeMap<Name, Vhost>>,
}

impl Reading {
    /// Reads the next page.
    pub fn accept(&mut self, page: &[u8]) -> Result<(), LiveError> {
        Page::open(page, |page| self.handle(page))
    }

    /// How many table rows have been read, and about how many the whole cluster has.
    pub fn progress(&self) -> (u64, u64) {
        (self.rows_read, self.rows_expected.max(self.rows_read))
    }

    /// The snapshot, with `taken_at` as its time. A member that failed is a gap in it, but it is
    /// an error if the entry node failed.
    ///
    /// This also does what needs every node's answer: it marks the queues whose nodes are down, and
    /// adds the counters, the disagreements between nodes and the links. It adds the clients only
    /// if every member was read.
    pub fn finish(mut self, taken_at: String) -> Result<Snapshot, LiveError> {
        if let Some(failure) = self.entry_failure {
            return Err(failure.into_error());
        }
        if !self.is_finished || self.snapshot.nodes.is_empty() {
            return Err(LiveError::Unfinished);
        }
        self.set_outage_of_queues_without_majority();
        // The bindings come from the nodes' binding tables. If none was read, they are not known.
        if !self.snapshot.nodes.iter().any(|node| node.layout.listing) {
            for (name, vhost) in &mut self.snapshot.vhosts {
                vhost.known.bindings = Extent::Unread;
                self.snapshot.gaps.push(Gap::unread_listing(name));
            }
        }
        let counters = self.counting.nodes();
        let notes = counters.iter().flat_map(|node| node.notes.clone());
        self.snapshot.set_counters(counters, notes);
        self.agreement.finish(&mut self.snapshot);
        self.links.finish(&mut self.snapshot);
        self.snapshot.finish_settings();
        if let Some(clients) = self.clients
            && self.snapshot.nodes.len() == self.snapshot.members.len()
        {
            clients.finish(&mut self.snapshot);
        }
        self.snapshot.taken_at = Some(taken_at);
        Ok(self.snapshot)
    }

    fn set_outage_of_queues_without_majority(&mut self) {
        for (resource, members) in &self.queue_members {
            let is_down = |member: &&Name| self.down_nodes.contains(*member);
            let down: Vec<Name> = members.iter().filter(is_down).cloned().collect();
            // With half of the members down, the rest are no longer a majority.
            let has_lost_majority = !down.is_empty() && down.len() * 2 >= members.len();
            if has_lost_majority && let Some(queue) = find_queue(&mut self.snapshot, resource) {
                queue.outage = Some(Outage::NodesDown(down));
            }
        }
    }

    fn handle(&mut self, page: &Page<'_>) -> Option<()> {
        match page.tag {
            b"members" => self.set_members(page)?,
            b"node" => self.begin_node(page)?,
            b"cluster" => self.snapshot.cluster = page.body.as_name(),
            b"cluster_state" => self.agreement.add_state(page, &mut self.snapshot)?,
            b"vhosts" => self.add_vhosts(page)?,
            b"stopped_vhosts" => self.add_stopped_vhosts(page)?,
            b"traced_vhosts" => self.add_traced_vhosts(page)?,
            b"rows" => self.add_rows(page)?,
            // The body names a routing table that the script could not read.
            b"unknown" => {
                let reason = "it is missing, or its version is unknown to unrouted";
                self.give_up_on_table(&page.node, page.body.as_name()?, reason);
            }
            b"depths" | b"unacknowledged" | b"consumers" => {
                for row in page.body.as_list()? {
                    self.add_queue_count(page.tag, row)?;
                }
            }
            super::queue_sizes::TAG => super::queue_sizes::handle(page, &mut self.snapshot)?,
            b"done" => self.end_node(page)?,
            b"failed" => self.fail_node(page),
            b"finished" => self.is_finished = true,
            tag if Counting::TAGS.contains(&tag) => self.counting.handle(page)?,
            tag if LinkPages::TAGS.contains(&tag) => self.links.handle(page)?,
            tag if accounts::TAGS.contains(&tag) => accounts::handle(page, &mut self.snapshot)?,
            tag if ClientPages::TAGS.contains(&tag) => {
                self.clients.get_or_insert_default().handle(page)?;
            }
            // Any other page lists declared objects. `add_declared` rejects an unknown tag.
            tag => {
                for row in page.body.as_list()? {
                    self.add_declared(tag, row)?;
                }
            }
        }
        Some(())
    }

    fn set_members(&mut self, page: &Page<'_>) -> Option<()> {
        self.entry_node = Some(page.node.clone());
        self.snapshot.members = page.names()?;
        Some(())
    }

    fn begin_node(&mut self, page: &Page<'_>) -> Option<()> {
        let is_entry_node = self.entry_node.as_ref() == Some(&page.node);
        let node = NodeInProgress {
            version: page.body.field("version")?.as_name()?.bare(),
            has_index: page.body.field("indexed")?.as_flag()?,
            builder: NodeBuilder::default(),
            unreadable_tables: BTreeSet::new(),
            topology: if is_entry_node {
                None
            } else {
                Some(BTreeMap::new())
            },
        };
        let is_first_node = self.snapshot.rabbitmq_version.is_none();
        if is_first_node {
            self.snapshot.rabbitmq_version = Some(node.version.clone());
            // Every member has about as many rows as the first.
            let rows: u64 = page.body.field("rows")?.as_integer()?;
            self.rows_expected = rows.saturating_mul(self.snapshot.members.len() as u64);
        }
        self.current_node = Some(node);
        Some(())
    }

    fn end_node(&mut self, page: &Page<'_>) -> Option<()> {
        let current = self.current_node.take()?;
        if let Some(mut topology) = current.topology {
            // This is not the entry node, so compare its topology with the snapshot's. Our own
            // tracing marks (see `add_traced_vhosts`) are not part of that comparison.
            for vhost in topology.values_mut() {
                vhost.separate_tracing_marks();
            }
            self.agreement.compare(&self.snapshot.vhosts, &topology);
        }
        let node = current.builder.finish(
            page.node.clone(),
            Some(current.version),
            Some(current.has_index),
            &mut self.interner,
        );
        self.snapshot.add_node(node);
        Some(())
    }

    fn fail_node(&mut self, page: &Page<'_>) {
        self.current_node = None;
        // A node that failed in another way, such as a timeout, may still serve its queues.
        if page.body.is_atom("down") || page.body.is_atom("not_running") {
            self.down_nodes.insert(page.node.clone());
        }
        let failure = NodeFailure::of(page);
        let message = format!(
            "node {} was not read: {}. Check that node, its log and the network to it, and try \
             again",
            page.node.bare(),
            failure.cause
        );
        self.snapshot
            .gaps
            .push(Gap::new(GapKind::UnreadNode, message).on_node(&page.node));

        // The entry node is normally known from the `members` page. If a failure comes before that
        // page, it can only be the entry node's own.
        let entry_node = self.entry_node.get_or_insert_with(|| page.node.clone());
        if *entry_node == page.node {
            self.entry_failure = Some(failure);
        }
    }

    /// The topology of the node that is being read.
    fn topology(&mut self) -> &mut BTreeMap<Name, Vhost> {
        match &mut self.current_node {
            Some(NodeInProgress {
                topology: Some(topology),
                ..
            }) => topology,
            _ => &mut self.snapshot.vhosts,
        }
    }

    fn add_vhosts(&mut self, page: &Page<'_>) -> Option<()> {
        for name in page.names()? {
            self.topology().insert(name, Vhost::known_empty());
        }
        Some(())
    }

    fn add_stopped_vhosts(&mut self, page: &Page<'_>) -> Option<()> {
        for vhost in page.names()? {
            let message = format!(
                "vhost {vhost} is not running on {}, so its queues there take no messages. Look \
                 for the reason in that node's log",
                page.node.bare()
            );
            let gap = Gap::new(GapKind::UnreadVhost, message);
            self.snapshot
                .gaps
                .push(gap.on_node(&page.node).in_vhost(&vhost));
        }
        Some(())
    }

    /// Reads the vhosts that a node traces. While unrouted has tracing on, it keeps an exchange as
    /// a mark on the broker. Each mark for this node is told whether tracing is still on.
    fn add_traced_vhosts(&mut self, page: &Page<'_>) -> Option<()> {
        let traced: Vec<Name> = page
            .body
            .as_list()?
            .iter()
            .filter_map(Term::as_name)
            .collect();
        for (name, vhost) in &mut self.snapshot.vhosts {
            vhost.separate_tracing_marks();
            if let Some(mark) = vhost.tracing.iter_mut().find(|mark| mark.node == page.node) {
                mark.is_on = Some(traced.contains(name));
            }
        }
        Some(())
    }

    /// Adds one object to the topology. An object is skipped if its vhost is not there, which means
    /// that the vhost was created after the vhosts were listed.
    fn add_declared(&mut self, tag: &[u8], row: &Term) -> Option<()> {
        let is_entry_node = self.current_node.as_ref()?.topology.is_none();
        let vhosts = self.topology();
        match tag {
            b"exchanges" => {
                let (resource, exchange) = declared::decode_exchange(row)?;
                if let Some(vhost) = vhosts.get_mut(&resource.vhost) {
                    vhost.exchanges.insert(resource.name, exchange);
                }
            }
            b"queues" | b"durable_queues" => {
                let row = declared::decode_queue(row)?;
                // A queue can be in both lists, and then its first row counts.
                if let Some(vhost) = vhosts.get_mut(&row.resource.vhost)
                    && !vhost.queues.contains_key(&row.resource.name)
                {
                    vhost.queues.insert(row.resource.name.clone(), row.queue);
                    if is_entry_node {
                        self.queue_members.push((row.resource, row.members));
                    }
                }
            }
            b"default_queue_types" => declared::set_default_queue_type(row, vhosts)?,
            b"policies" => {
                let (vhost, policy) = declared::decode_policy(row)?;
                if let Some(vhost) = vhosts.get_mut(&vhost) {
                    vhost.policies.push(policy);
                }
            }
            b"operator_policies" => {
                let (vhost, policy) = declared::decode_policy(row)?;
                if let Some(vhost) = vhosts.get_mut(&vhost) {
                    vhost.operator_policies.push(policy);
                }
            }
            _ => return None,
        }
        Some(())
    }

    /// Adds one count to a queue. Each node sends the ready messages (`depths`) and the
    /// unacknowledged messages of the queues that it leads, and one `consumers` row for each
    /// consumer.
    fn add_queue_count(&mut self, tag: &[u8], row: &Term) -> Option<()> {
        let [resource, number] = row.as_tuple()?;
        if let Some(queue) = find_queue(&mut self.snapshot, &ResourceName::decode(resource)?) {
            // Any row shows that the queue's node has answered, so the count of consumers changes
            // from unknown to 0. Each `consumers` row then adds one.
            let consumers = queue.consumers.get_or_insert(0);
            match tag {
                b"depths" => queue.ready = number.as_integer(),
                b"unacknowledged" => queue.unacknowledged = number.as_integer(),
                _ => *consumers += 1,
            }
        }
        Some(())
    }

    /// Adds a page of one routing table's rows. A row of an unknown shape is not an error: the
    /// table becomes a gap, and its later pages are skipped.
    fn add_rows(&mut self, page: &Page<'_>) -> Option<()> {
        let [table_name, rows] = page.body.as_tuple()?;
        let table_name = table_name.as_name()?;
        let rows = rows.as_list()?;
        let table = BrokerTable::named(&table_name)?;
        let node = self.current_node.as_mut()?;
        self.rows_read += rows.len() as u64;
        if node.unreadable_tables.contains(&table_name) {
            return Some(());
        }

        node.builder.begin(table);
        for row in rows {
            if node.builder.add(table, row, &mut self.interner).is_none() {
                node.builder.mark_unread(table);
                let row = excerpt(&row.to_string(), MAX_ROW_CHARACTERS);
                let reason = format!("it has a row of an unknown shape, {row}");
                self.give_up_on_table(&page.node, table_name, &reason);
                break;
            }
        }
        Some(())
    }

    fn give_up_on_table(&mut self, node: &Name, table: Name, reason: &str) {
        let message = format!(
            "table {} on {} could not be read: {reason}. Where possible, the node's own router \
             was asked instead. That finds dead bindings, but not stale routes (routes whose \
             binding is no longer listed). A newer release of unrouted may be able to read the \
             table",
            table.bare(),
            node.bare()
        );
        self.snapshot
            .gaps
            .push(Gap::new(GapKind::UnknownLayout, message).on_node(node));
        if let Some(current) = &mut self.current_node {
            current.unreadable_tables.insert(table);
        }
    }
}

fn find_queue<'s>(snapshot: &'s mut Snapshot, resource: &ResourceName) -> Option<&'s mut Queue> {
    snapshot
        .vhosts
        .get_mut(&resource.vhost)?
        .queues
        .get_mut(&resource.name)
}
