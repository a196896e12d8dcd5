//! Builds a snapshot from the pages of the reading script.

use std::collections::{BTreeMap, BTreeSet};

use super::agreement::Agreement;
use super::{LiveError, Page, declared};
use crate::model::coverage::{Gap, GapKind};
use crate::model::name::{Interner, Name};
use crate::model::phrase::excerpt;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Extent, Outage, Vhost};
use crate::model::unmodelled::UnmodelledKind;
use crate::read::runtime::{BrokerTable, NodeBuilder};
use crate::read::term::Term;

/// A read in progress. The entry node comes first, and its topology is the snapshot's. Each other member follows in
/// turn, and its topology is only compared.
#[derive(Default)]
pub struct Reading {
    snapshot: Snapshot,
    names: Interner,
    counting: super::Counting,
    agreement: Agreement,
    entry: Option<Name>,
    entry_failure: Option<String>,
    current: Option<Current>,
    down: BTreeSet<Name>,
    queue_members: Vec<((Name, Name), Vec<Name>)>,
    rows_read: u64,
    rows_expected: u64,
    finished: bool,
}

struct Current {
    version: String,
    indexed: bool,
    builder: NodeBuilder,
    unknown: BTreeSet<Name>,
    /// `None` for the entry node.
    topology: Option<BTreeMap<Name, Vhost>>,
}

impl Reading {
    pub fn accept(&mut self, page: &[u8]) -> Result<(), LiveError> {
        Page::open(page, |page| self.handle(page))
    }

    /// Table rows read so far, and how many the whole cluster is likely to have.
    pub fn progress(&self) -> (u64, u64) {
        (self.rows_read, self.rows_expected.max(self.rows_read))
    }

    pub fn finish(mut self, taken_at: String) -> Result<Snapshot, LiveError> {
        if let (Some(node), Some(cause)) = (self.entry, self.entry_failure) {
            return Err(LiveError::Entry { node, cause });
        }
        if !self.finished || self.snapshot.nodes.is_empty() {
            return Err(LiveError::Unfinished);
        }
        for ((vhost, name), members) in self.queue_members {
            let down: Vec<Name> = members
                .iter()
                .filter(|member| self.down.contains(*member))
                .cloned()
                .collect();
            let queue = self
                .snapshot
                .vhosts
                .get_mut(&vhost)
                .and_then(|vhost| vhost.queues.get_mut(&name));
            if let Some(queue) =
                queue.filter(|_| !down.is_empty() && down.len() * 2 >= members.len())
            {
                queue.outage = Some(Outage::NodesDown(down));
            }
        }
        if !self.snapshot.nodes.iter().any(|node| node.layout.listing) {
            for (name, vhost) in &mut self.snapshot.vhosts {
                vhost.known.bindings = Extent::Unread;
                self.snapshot.gaps.push(Gap::unread_listing(name));
            }
        }
        let counters = self.counting.nodes();
        self.snapshot.set_counters(
            counters,
            counters.iter().flat_map(|node| node.notes.clone()),
        );
        self.agreement.finish(&mut self.snapshot);
        self.snapshot.taken_at = Some(taken_at);
        Ok(self.snapshot)
    }

    fn handle(&mut self, page: &Page<'_>) -> Option<()> {
        match page.tag {
            b"members" => {
                self.entry = Some(page.node.clone());
                self.snapshot.members = page
                    .body
                    .as_list()?
                    .iter()
                    .map(Term::as_name)
                    .collect::<Option<_>>()?;
                self.rows_expected = self.snapshot.members.len() as u64;
            }
            b"node" => self.begin_node(page)?,
            b"cluster" => self.snapshot.cluster = page.body.as_name(),
            b"cluster_state" => self.agreement.add_state(page, &mut self.snapshot)?,
            b"unmodelled" => self.add_unmodelled(page.body)?,
            b"vhosts" => self.add_vhosts(page.body.as_list()?)?,
            b"stopped_vhosts" => self.add_stopped_vhosts(page)?,
            b"traced_vhosts" => self.add_traced_vhosts(page)?,
            b"rows" => self.add_rows(page)?,
            b"unknown" => self.give_up_on(
                page,
                page.body.as_name()?,
                "is missing, or of a version that this release does not know",
            ),
            b"depths" | b"unacknowledged" | b"consumers" => {
                page.body
                    .as_list()?
                    .iter()
                    .try_for_each(|row| self.add_queue_count(page.tag, row))?;
            }
            b"done" => self.end_node(page)?,
            tag if super::Counting::TAGS.contains(&tag) => self.counting.handle(page)?,
            b"failed" => self.fail(page),
            b"finished" => self.finished = true,
            _ => page
                .body
                .as_list()?
                .iter()
                .try_for_each(|row| self.add_declared(page.tag, row))?,
        }
        Some(())
    }

    fn begin_node(&mut self, page: &Page<'_>) -> Option<()> {
        let node = Current {
            version: page.body.field("version")?.as_name()?.bare(),
            indexed: page.body.field("indexed")?.as_flag()?,
            builder: NodeBuilder::default(),
            unknown: BTreeSet::new(),
            topology: (self.entry.as_ref() != Some(&page.node)).then(BTreeMap::new),
        };
        if self.snapshot.rabbitmq_version.is_none() {
            self.snapshot.rabbitmq_version = Some(node.version.clone());
            self.rows_expected = self
                .rows_expected
                .saturating_mul(page.body.field("rows")?.as_integer()?);
        }
        self.current = Some(node);
        Some(())
    }

    fn end_node(&mut self, page: &Page<'_>) -> Option<()> {
        let current = self.current.take()?;
        if let Some(mut topology) = current.topology {
            topology
                .values_mut()
                .for_each(Vhost::separate_tracing_marks);
            self.agreement.compare(&self.snapshot.vhosts, &topology);
        }
        let node = current.builder.finish(
            page.node.clone(),
            Some(current.version),
            Some(current.indexed),
            &mut self.names,
        );
        self.snapshot.add_node(node);
        Some(())
    }

    /// The topology of the node that is being read.
    fn topology(&mut self) -> &mut BTreeMap<Name, Vhost> {
        self.current
            .as_mut()
            .and_then(|node| node.topology.as_mut())
            .unwrap_or(&mut self.snapshot.vhosts)
    }

    fn add_unmodelled(&mut self, body: &Term) -> Option<()> {
        let [kind, vhosts] = body.as_tuple()?;
        let kind = UnmodelledKind::named(&kind.as_name()?)?;
        self.snapshot
            .unmodelled
            .add(kind, vhosts.as_list()?.iter().filter_map(Term::as_name));
        Some(())
    }

    fn add_vhosts(&mut self, names: &[Term]) -> Option<()> {
        for name in names {
            self.topology().insert(name.as_name()?, Vhost::nothing());
        }
        Some(())
    }

    fn add_stopped_vhosts(&mut self, page: &Page<'_>) -> Option<()> {
        for vhost in page.body.as_list()? {
            let vhost = vhost.as_name()?;
            let message = format!(
                "vhost {vhost} is not running on {}, so its queues there take no messages",
                page.node.bare()
            );
            self.snapshot.gaps.push(
                Gap::new(GapKind::UnreadVhost, message)
                    .on_node(&page.node)
                    .in_vhost(&vhost),
            );
        }
        Some(())
    }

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

    /// A row of a vhost that was created after the vhosts were listed is passed over.
    fn add_declared(&mut self, tag: &[u8], row: &Term) -> Option<()> {
        let is_entry = self.current.as_ref()?.topology.is_none();
        let vhosts = self.topology();
        match tag {
            b"exchanges" => {
                let ((vhost, name), exchange) = declared::exchange(row)?;
                vhosts
                    .entry(vhost)
                    .and_modify(|vhost| drop(vhost.exchanges.insert(name, exchange)));
            }
            b"queues" | b"durable_queues" => {
                let (address, queue, members) = declared::queue(row)?;
                if let Some(vhost) = vhosts
                    .get_mut(&address.0)
                    .filter(|vhost| !vhost.queues.contains_key(&address.1))
                {
                    vhost.queues.insert(address.1.clone(), queue);
                    self.queue_members
                        .extend(is_entry.then_some((address, members)));
                }
            }
            b"default_queue_types" => declared::default_queue_type(row, vhosts)?,
            b"policies" | b"operator_policies" => {
                let (vhost, policy) = declared::policy(row)?;
                if let Some(vhost) = vhosts.get_mut(&vhost) {
                    if tag == b"policies" {
                        &mut vhost.policies
                    } else {
                        &mut vhost.operator_policies
                    }
                    .push(policy);
                }
            }
            _ => return None,
        }
        Some(())
    }

    /// Each node counts for the queues that it leads.
    fn add_queue_count(&mut self, tag: &[u8], row: &Term) -> Option<()> {
        let [resource, number] = row.as_tuple()?;
        let (vhost, name) = declared::address(resource)?;
        if let Some(queue) = self
            .snapshot
            .vhosts
            .get_mut(&vhost)
            .and_then(|vhost| vhost.queues.get_mut(&name))
        {
            let consumers = queue.consumers.get_or_insert(0);
            match tag {
                b"depths" => queue.ready = number.as_integer(),
                b"unacknowledged" => queue.unacknowledged = number.as_integer(),
                _ => *consumers += 1,
            }
        }
        Some(())
    }

    fn add_rows(&mut self, page: &Page<'_>) -> Option<()> {
        let [name, rows] = page.body.as_tuple()?;
        let (name, rows) = (name.as_name()?, rows.as_list()?);
        let (table, node) = (BrokerTable::named(&name)?, self.current.as_mut()?);
        self.rows_read += rows.len() as u64;
        if node.unknown.contains(&name) {
            return Some(());
        }
        node.builder.begin(table);
        if let Some(strange) = rows
            .iter()
            .find(|row| node.builder.add(table, row, &mut self.names).is_none())
        {
            node.builder.distrust(table);
            self.give_up_on(
                page,
                name,
                &format!(
                    "has a row of an unknown shape, {}",
                    excerpt(&strange.to_string(), 120)
                ),
            );
        }
        Some(())
    }

    fn give_up_on(&mut self, page: &Page<'_>, table: Name, why: &str) {
        let message = format!(
            "table {} on {} {why}. The node's own router was asked instead where it can be, which finds dead bindings but not stale routes",
            table.bare(),
            page.node.bare()
        );
        self.snapshot
            .gaps
            .push(Gap::new(GapKind::UnknownLayout, message).on_node(&page.node));
        if let Some(node) = &mut self.current {
            node.unknown.insert(table);
        }
    }

    fn fail(&mut self, page: &Page<'_>) {
        self.current = None;
        if self.entry.as_ref().is_none_or(|entry| *entry == page.node) {
            (self.entry, self.entry_failure) = (Some(page.node.clone()), Some(page.failure()));
        }
        if page.body.is_atom("down") || page.body.is_atom("not_running") {
            self.down.insert(page.node.clone());
        }
        let message = format!("node {} was not read: {}", page.node.bare(), page.failure());
        self.snapshot
            .gaps
            .push(Gap::new(GapKind::UnreadNode, message).on_node(&page.node));
    }
}
