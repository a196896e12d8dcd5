//! The management API's shovels and federation.
//!
//! The definitions need the `policymaker` tag. The states need the `monitoring` tag, and the
//! plugins `rabbitmq_shovel_management` and `rabbitmq_federation_management`.
//!
//! A *report* is the API's entry about the state of one link. A shovel's *ends* are its source and
//! its destination. Without the definitions, a shovel is known only from its report. A *static*
//! shovel is declared in a node's config file.

use serde_json::{Map, Value as Json};

use super::{ApiReading, text};
use crate::model::links::{
    AckMode, LinkComponent, LinkStatus, Listener, Shovel, ShovelDestination, ShovelEnd,
    ShovelSource,
};
use crate::model::name::Name;
use crate::model::topology::{Destination, DestinationKind, Extent, Policy, Vhost};
use crate::model::value::{Table, Value};
use crate::read::links::{
    FederationKey, FederationStates, LinkParameter, ShovelStates, read_shovel, status,
};

impl ApiReading<'_> {
    /// The `listeners` of `/api/overview`.
    pub fn add_listeners(&mut self, listeners: &[Json]) {
        let amqp_listener = |listener: &Json| {
            if !matches!(listener["protocol"].as_str()?, "amqp" | "amqp/ssl") {
                return None;
            }
            Some(Listener {
                node: text(&listener["node"])?,
                port: listener["port"].as_u64()?.try_into().ok()?,
            })
        };
        let listeners = listeners.iter().filter_map(amqp_listener).collect();
        self.snapshot.links.set_listeners(listeners);
    }

    /// Adds the shovels and upstreams that `/api/parameters` declares. A shovel of a vhost that is
    /// not in the snapshot is kept too, because it can take from or publish to one that is.
    pub fn add_parameters(&mut self, parameters: &[Json]) {
        for vhost in self.snapshot.vhosts.values_mut() {
            vhost.links.mark_read(LinkComponent::Shovel);
            vhost.links.mark_read(LinkComponent::Upstream);
        }
        for object in parameters {
            let component = text(&object["component"]).unwrap_or_default();
            let Some(component) = LinkComponent::named(&component) else {
                continue;
            };
            let (Some(vhost), Some(name)) = (text(&object["vhost"]), text(&object["name"])) else {
                continue;
            };
            let value = Value::from_json(&object["value"]);
            if self.snapshot.vhosts.contains_key(&vhost) {
                LinkParameter::new(component, name, &value).add_to(self.snapshot, &vhost);
            } else if component == LinkComponent::Shovel
                && let Ok(shovel) = read_shovel(&name, &value)
            {
                self.snapshot.links.declared_elsewhere.push((vhost, shovel));
            }
        }
    }

    /// Whether the parameters that were added declare a shovel, or were not added at all.
    pub fn may_have_shovels(&self) -> bool {
        let mut vhosts = self.snapshot.vhosts.values();
        self.snapshot.shovels().next().is_some()
            || vhosts.any(|vhost| vhost.links.shovels.is_none())
    }

    /// Whether any exchange or queue can be federated, by what has been read so far.
    pub fn may_have_federation(&self) -> bool {
        self.snapshot.vhosts.values().any(may_federate)
    }

    /// Gives each shovel its state from `/api/shovels`. In a vhost whose definitions were not read,
    /// it also adds the shovels that the reports describe.
    pub fn add_shovel_states(&mut self, reports: &[Json]) {
        let mut states = ShovelStates::default();
        for report in reports {
            // Static shovels have no vhost. The API does not say where they publish.
            let (Some(vhost), Some(name)) = (text(&report["vhost"]), text(&report["name"])) else {
                continue;
            };
            if let Some(vhost) = self.snapshot.vhosts.get_mut(&vhost)
                && vhost.links.shovels.is_none()
            {
                add_reported(&mut vhost.links.reported_shovels, &name, report);
            }
            let state = text(&report["state"]).unwrap_or_default();
            let reason = report["reason"].as_str().unwrap_or_default();
            states.add(Some(vhost), name, status(&state, reason));
        }
        // A shovel without a report is absent only if every node runs. Otherwise its state stays
        // unknown.
        let unreported = self.every_node_runs().then_some(LinkStatus::Absent);
        states.apply(self.snapshot, unreported);
    }

    /// `/api/federation-links`
    pub fn add_federation_states(&mut self, reports: &[Json]) {
        let mut states = FederationStates::default();
        for report in reports {
            if let Some(key) = federation_key(report) {
                let state = text(&report["status"]).unwrap_or_default();
                let error = report["error"].as_str().unwrap_or_default();
                states.add(key, status(&state, error));
            }
        }
        states.apply(self.snapshot);
        let is_partial = !self.every_node_runs();
        for vhost in self.snapshot.vhosts.values_mut() {
            vhost.links.federation_is_partial = is_partial;
        }
    }

    /// `/api/nodes`, with their `applications` and `enabled_plugins`. It shows why a state could
    /// not be read: either the link's own plugin is off, or only the one for the API.
    pub fn add_plugins(&mut self, nodes: &[Json]) {
        if is_off_everywhere(nodes, "shovel") {
            ShovelStates::default().apply(self.snapshot, Some(LinkStatus::PluginOff));
        }
        if is_off_everywhere(nodes, "federation") {
            for vhost in self.snapshot.vhosts.values_mut() {
                vhost.links.federation = Some(Vec::new());
                vhost.links.exchange_federation_is_off = true;
                vhost.links.queue_federation_is_off = true;
            }
        }
    }

    /// Whether a link is declared whose state is not known.
    pub fn lacks_link_states(&self) -> bool {
        let lacks_federation = |vhost: &Vhost| {
            let has_upstream = vhost.links.upstreams.iter().flatten().next().is_some();
            vhost.links.federation.is_none() && has_upstream && may_federate(vhost)
        };
        let mut shovels = self.snapshot.shovels();
        shovels.any(|(_, shovel)| shovel.status.is_none())
            || self.snapshot.vhosts.values().any(lacks_federation)
    }

    /// Whether no gap names a node. If one does, the reports may be incomplete, because the API
    /// leaves out the links of a node that it cannot reach.
    fn every_node_runs(&self) -> bool {
        self.snapshot.gaps.iter().all(|gap| gap.node.is_none())
    }
}

/// Federation needs both an upstream and a policy. Whichever of them was not read may exist.
fn may_federate(vhost: &Vhost) -> bool {
    let federates = |policy: &Policy| {
        let mut keys = policy.definition.iter();
        keys.any(|(key, _)| key.starts_with(b"federation-upstream"))
    };
    let lacks_upstream = vhost.links.upstreams.as_ref().is_some_and(Vec::is_empty);
    let may_have_policy =
        vhost.known.policies == Extent::Unread || vhost.policies.iter().any(federates);
    !lacks_upstream && may_have_policy
}

fn federation_key(report: &Json) -> Option<FederationKey> {
    let kind = report["type"].as_str()?;
    Some(FederationKey {
        vhost: text(&report["vhost"])?,
        upstream: text(&report["upstream"])?,
        downstream: Destination {
            kind: DestinationKind::parse(kind.as_bytes())?,
            name: text(&report[kind])?,
        },
        upstream_object: text(&report[format!("upstream_{kind}")]),
    })
}

/// Adds the shovel of a report to a list that is sorted by name. If the list has that shovel
/// already, only a report that shows its ends replaces it.
fn add_reported(sorted: &mut Vec<Shovel>, name: &Name, report: &Json) {
    let described = described_shovel(name, report);
    match (
        sorted.binary_search_by(|shovel| shovel.name.cmp(name)),
        described,
    ) {
        (Ok(index), Some(shovel)) => sorted[index] = shovel,
        (Ok(_), None) => {}
        (Err(index), shovel) => sorted.insert(index, shovel.unwrap_or_else(|| without_ends(name))),
    }
}

/// The shovel that a report describes, or `None` if the report does not show its ends. The report
/// of a running shovel has the fields of its definition, with `_` for `-`.
fn described_shovel(name: &Name, report: &Json) -> Option<Shovel> {
    // A local shovel's report leaves out an exchange or a key that is set without the other. So if
    // it names no queue and no exchange, the destination is not known.
    let has = |field: &str| report.get(field).is_some();
    if report["dest_protocol"] == "local" && !has("dest_queue") && !has("dest_exchange") {
        return None;
    }
    let mut fields = Map::new();
    for (field, value) in report.as_object()? {
        fields.insert(field.replace('_', "-"), value.clone());
    }
    read_shovel(name, &Value::Table(Table::from_json(&fields))).ok()
}

fn without_ends(name: &Name) -> Shovel {
    Shovel {
        name: name.clone(),
        source: ShovelEnd::unknown(ShovelSource::Address(Name::default())),
        destination: ShovelEnd::unknown(ShovelDestination::Address(Name::default())),
        ack_mode: AckMode::OnConfirm,
        is_temporary: false,
        expiration: None,
        status: None,
    }
}

/// Whether no node has a plugin with `word` in its name. The list of applications is some seconds
/// late, and the list of plugins lacks those that another one needs, so both must agree.
fn is_off_everywhere(nodes: &[Json], word: &str) -> bool {
    let is_off = |node: &Json| {
        let applications = node["applications"].as_array()?;
        let plugins = node["enabled_plugins"].as_array()?;
        let names = applications.iter().map(|application| &application["name"]);
        let mut names = names.chain(plugins).filter_map(Json::as_str);
        Some(!applications.is_empty() && !names.any(|name| name.contains(word)))
    };
    !nodes.is_empty() && nodes.iter().all(|node| is_off(node) == Some(true))
}
