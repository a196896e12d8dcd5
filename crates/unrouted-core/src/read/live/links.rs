//! Decodes the shovels and the federation that `links.erl` sends.
//!
//! A page is one message of the script. The entry node is the one that was contacted. A function
//! that returns `Option` gives `None` for data that it does not understand.
//!
//! A *static* shovel is declared in a node's config file. Every other link is declared by a runtime
//! *parameter* of a vhost.

use std::collections::BTreeSet;

use super::{LiveError, NodeFailure, Page, names_in};
use crate::model::gap::{Gap, GapKind};
use crate::model::links::{LinkComponent, LinkStatus, Listener, Shovel};
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::Destination;
use crate::model::value::Value;
use crate::read::links::{
    FederationKey, FederationStates, LinkParameter, ShovelStates, read_shovel, status,
};
use crate::read::term::Term;

/// A read of only the links of a cluster. Give it every page, and then call `finish`.
#[derive(Default)]
pub struct LinkReading {
    links: LinkPages,
    members: Vec<Name>,
    entry_node: Option<Name>,
    failures: Vec<NodeFailure>,
    is_finished: bool,
}

impl LinkReading {
    /// Reads the next page.
    pub fn accept(&mut self, page: &[u8]) -> Result<(), LiveError> {
        Page::open(page, |page| {
            match page.tag {
                b"members" => {
                    self.entry_node = Some(page.node.clone());
                    self.members = page.names()?;
                }
                b"done" => {}
                b"failed" => self.failures.push(NodeFailure::of(page)),
                b"finished" => self.is_finished = true,
                _ => self.links.handle(page)?,
            }
            Some(())
        })
    }

    /// A snapshot that has the members, and every vhost with nothing but its links.
    pub fn finish(mut self) -> Result<Snapshot, LiveError> {
        let is_entry_node = |failure: &NodeFailure| Some(&failure.node) == self.entry_node.as_ref();
        if let Some(index) = self.failures.iter().position(is_entry_node) {
            return Err(self.failures.swap_remove(index).into_error());
        }
        if !self.is_finished {
            return Err(LiveError::Unfinished);
        }
        let mut snapshot = Snapshot {
            members: self.members,
            ..Snapshot::default()
        };
        for vhost in &self.links.vhosts {
            snapshot.vhosts.entry(vhost.clone()).or_default();
        }
        self.links.finish(&mut snapshot);
        Ok(snapshot)
    }
}

/// What the nodes have sent about links so far.
#[derive(Default)]
pub(super) struct LinkPages {
    vhosts: Vec<Name>,
    /// Each with its vhost. `None` if they were not read.
    parameters: Option<Vec<(Name, LinkParameter)>>,
    static_shovels: Option<Vec<Shovel>>,
    unreadable_static_shovels: BTreeSet<Name>,
    listeners: Vec<Listener>,
    plugins: LinkPlugins,
    shovel_states: ShovelStates,
    federation_states: FederationStates,
    nodes_with_shovel_states: BTreeSet<Name>,
    nodes_with_federation_states: BTreeSet<Name>,
}

/// Whether each plugin is on, on any node.
#[derive(Default)]
struct LinkPlugins {
    shovel: bool,
    exchange_federation: bool,
    queue_federation: bool,
}

impl LinkPages {
    pub(super) const TAGS: [&'static [u8]; 7] = [
        b"link_vhosts",
        b"link_parameters",
        b"link_plugins",
        b"listeners",
        b"static_shovels",
        b"shovel_states",
        b"federation_states",
    ];

    pub(super) fn handle(&mut self, page: &Page<'_>) -> Option<()> {
        if page.body.is_atom("unread") {
            return Some(());
        }
        match page.tag {
            b"link_vhosts" => self.vhosts = page.names()?,
            b"link_parameters" => self.add_parameters(page.body.as_list()?)?,
            b"link_plugins" => self.add_plugins(page.body)?,
            b"listeners" => self.add_listeners(page)?,
            b"static_shovels" => self.add_static_shovels(page.body.as_list()?)?,
            b"shovel_states" => self.add_shovel_states(page)?,
            b"federation_states" => self.add_federation_states(page)?,
            _ => return None,
        }
        Some(())
    }

    fn add_parameters(&mut self, rows: &[Term]) -> Option<()> {
        let parameters = self.parameters.get_or_insert_default();
        for row in rows {
            let [vhost, component, name, value] = row.as_tuple()?;
            let component = LinkComponent::named(&component.as_name()?)?;
            let value = value.as_untyped_value().unwrap_or(Value::Void);
            let parameter = LinkParameter::new(component, name.as_name()?, &value);
            parameters.push((vhost.as_name()?, parameter));
        }
        Some(())
    }

    fn add_plugins(&mut self, plugins: &Term) -> Option<()> {
        self.plugins.shovel |= plugins.field("shovel")?.as_flag()?;
        self.plugins.exchange_federation |= plugins.field("exchange_federation")?.as_flag()?;
        self.plugins.queue_federation |= plugins.field("queue_federation")?.as_flag()?;
        Some(())
    }

    fn add_listeners(&mut self, page: &Page<'_>) -> Option<()> {
        // Erlang encodes a list of numbers below 256 as a string.
        let ports: Vec<u16> = match page.body {
            Term::String(ports) => ports.iter().map(|port| u16::from(*port)).collect(),
            list => list
                .as_list()?
                .iter()
                .filter_map(Term::as_integer)
                .collect(),
        };
        for port in ports {
            let node = page.node.clone();
            self.listeners.push(Listener { node, port });
        }
        Some(())
    }

    /// The nodes usually share a config file, so a shovel that is the same on several counts once.
    fn add_static_shovels(&mut self, rows: &[Term]) -> Option<()> {
        let shovels = self.static_shovels.get_or_insert_default();
        for row in rows {
            let [name, definition] = row.as_tuple()?;
            let name = name.as_name()?;
            let definition = definition.as_untyped_value().unwrap_or(Value::Void);
            match read_shovel(&name, &definition) {
                Ok(shovel) if shovels.contains(&shovel) => {}
                Ok(shovel) => shovels.push(shovel),
                Err(_) => {
                    self.unreadable_static_shovels.insert(name);
                }
            }
        }
        Some(())
    }

    fn add_shovel_states(&mut self, page: &Page<'_>) -> Option<()> {
        self.nodes_with_shovel_states.insert(page.node.clone());
        for row in page.body.as_list()? {
            let [shovel, state, error] = row.as_tuple()?;
            let status = decode_status(state, error)?;
            match shovel.as_tuple() {
                Some([vhost, name]) => {
                    let vhost = Some(vhost.as_name()?);
                    self.shovel_states.add(vhost, name.as_name()?, status);
                }
                // A static shovel has no vhost, so it is reported by its name alone.
                None => self.shovel_states.add(None, shovel.as_name()?, status),
            }
        }
        Some(())
    }

    fn add_federation_states(&mut self, page: &Page<'_>) -> Option<()> {
        self.nodes_with_federation_states.insert(page.node.clone());
        for row in page.body.as_list()? {
            let [downstream, upstream, upstream_object, state, error] = row.as_tuple()?;
            let (vhost, kind, name) = downstream.as_resource()?;
            let key = FederationKey {
                vhost: vhost.into(),
                upstream: upstream.as_name()?,
                downstream: Destination {
                    kind,
                    name: name.into(),
                },
                upstream_object: upstream_object.as_name(),
            };
            self.federation_states
                .add(key, decode_status(state, error)?);
        }
        Some(())
    }

    /// Adds the definitions of the links to the snapshot, and then their states. A link counts as
    /// absent, or its plugin as off, only if every member has answered. The snapshot must already
    /// have its members and its vhosts.
    pub(super) fn finish(mut self, snapshot: &mut Snapshot) {
        self.add_definitions(snapshot);

        // A link that no node reports may run on one that did not answer.
        let is_every_member = |nodes: &BTreeSet<Name>| {
            let mut members = snapshot.members.iter();
            members.all(|member| nodes.contains(member))
        };
        let has_all_shovel_states = is_every_member(&self.nodes_with_shovel_states);
        let has_all_federation_states = is_every_member(&self.nodes_with_federation_states);
        // The status of a shovel that no node has reported. `None` means that it is not known.
        let unreported = match (has_all_shovel_states, self.plugins.shovel) {
            (false, _) => None,
            (true, true) => Some(LinkStatus::Absent),
            (true, false) => Some(LinkStatus::PluginOff),
        };
        self.shovel_states.apply(snapshot, unreported);

        // If no node sent its federation links, they stay marked as not read.
        if self.nodes_with_federation_states.is_empty() {
            return;
        }
        self.federation_states.apply(snapshot);
        for vhost in snapshot.vhosts.values_mut() {
            let links = &mut vhost.links;
            links.federation_is_partial = !has_all_federation_states;
            if has_all_federation_states {
                links.exchange_federation_is_off = !self.plugins.exchange_federation;
                links.queue_federation_is_off = !self.plugins.queue_federation;
            }
        }
    }

    /// Adds the declared links and the nodes' listeners to the snapshot. If the parameters were
    /// read, a vhost that has none is recorded as having no links.
    fn add_definitions(&mut self, snapshot: &mut Snapshot) {
        if let Some(parameters) = self.parameters.take() {
            for vhost in snapshot.vhosts.values_mut() {
                vhost.links.mark_read(LinkComponent::Shovel);
                vhost.links.mark_read(LinkComponent::Upstream);
            }
            for (vhost, parameter) in parameters {
                // Skip a vhost that was created after the topology was read.
                if snapshot.vhosts.contains_key(&vhost) {
                    parameter.add_to(snapshot, &vhost);
                }
            }
        }
        if let Some(mut shovels) = self.static_shovels.take() {
            shovels.sort_by(|left, right| left.name.cmp(&right.name));
            snapshot.links.static_shovels = Some(shovels);
        }
        for name in &self.unreadable_static_shovels {
            let message = format!(
                "shovel {name} in a node's config file could not be read, because unrouted cannot \
                 tell what it consumes or where it publishes. Check it with `rabbitmqctl \
                 shovel_status`"
            );
            snapshot.gaps.push(Gap::new(GapKind::UnreadLinks, message));
        }
        snapshot
            .links
            .set_listeners(std::mem::take(&mut self.listeners));
    }
}

/// `error` is a list of the atoms and the replies in the broker's error.
fn decode_status(state: &Term, error: &Term) -> Option<LinkStatus> {
    let parts = names_in(error)?;
    let parts: Vec<_> = parts.iter().map(Name::lossy).collect();
    let state = state.as_atom().unwrap_or_default();
    Some(status(state, &parts.join(" ")))
}
