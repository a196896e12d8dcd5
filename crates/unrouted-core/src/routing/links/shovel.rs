//! A shovel with both of its ends resolved.
//!
//! A shovel that takes from an exchange binds a *private queue* to it while it runs.
//!
//! To *resolve* an end is to find its *site* (this cluster or another broker) and the queue or
//! exchange there. A *static* shovel is declared in a configuration file, and not in a vhost.

use foldhash::{HashMap, HashSet};

use super::amqp10;
use super::site::Site;
use crate::model::links::{LinkStatus, Shovel, ShovelDestination, ShovelEnd, ShovelSource};
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Binding, Destination, Extent, Vhost};
use crate::model::value::Table;

#[derive(Clone, Debug)]
pub(crate) struct ResolvedShovel<'a> {
    /// The vhost in which the shovel is declared. `None` for a static shovel.
    pub(crate) vhost: Option<&'a Name>,
    /// Has the name, the ack mode and the status.
    pub(crate) declared: &'a Shovel,
    pub(crate) source_site: Site<'a>,
    pub(crate) intake: Intake,
    /// `None` unless the private queue is in the snapshot and can be told from other queues.
    pub(crate) private_queue: Option<&'a Name>,
    pub(crate) destination_site: Site<'a>,
    pub(crate) outlet: Outlet,
}

/// What a shovel consumes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Intake {
    Queue(Name),
    Exchange {
        name: Name,
        binding_key: Name,
    },
    /// An AMQP 1.0 address whose meaning is not known.
    Address(Name),
}

/// Where a shovel publishes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Outlet {
    Queue {
        name: Name,
        /// Whether the shovel declares the queue when it starts.
        is_declared_by_shovel: bool,
    },
    /// Where a field is `None`, a message keeps what it came with.
    Exchange {
        name: Option<Name>,
        key: Option<Name>,
        headers: Option<Table>,
    },
    /// An AMQP 1.0 address whose meaning is not known, or that leaves the key to each message.
    Address(Name),
}

impl Outlet {
    /// Whether the shovel declares the queue that `intake` takes from, in the same vhost. Files
    /// then need not have that queue.
    pub(crate) fn declares_queue_for(&self, intake: &Intake) -> bool {
        matches!(
            (self, intake),
            (Self::Queue { name, is_declared_by_shovel: true }, Intake::Queue(queue)) if name == queue
        )
    }
}

/// A message as a shovel publishes it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Republished {
    pub(crate) exchange: Name,
    pub(crate) routing_key: Name,
    pub(crate) headers: Table,
}

impl<'a> ResolvedShovel<'a> {
    fn new(snapshot: &Snapshot, vhost: Option<&'a Name>, declared: &'a Shovel) -> Self {
        let source_site = Site::of(snapshot, &declared.source.addresses);
        let destination_site = Site::of(snapshot, &declared.destination.addresses);
        Self {
            vhost,
            declared,
            source_site,
            intake: intake(&declared.source.place, source_site),
            private_queue: None,
            destination_site,
            outlet: outlet(&declared.destination, destination_site),
        }
    }

    pub(crate) fn name(&self) -> &'a Name {
        &self.declared.name
    }

    /// `None` if it was not read, as from a file.
    pub(crate) fn status(&self) -> Option<&'a LinkStatus> {
        self.declared.status.as_ref()
    }

    /// The exchange or queue that the shovel is declared to take from.
    pub(crate) fn source(&self) -> Option<Destination> {
        match &self.intake {
            Intake::Queue(name) => Some(Destination::queue(name.clone())),
            Intake::Exchange { name, .. } => Some(Destination::exchange(name.clone())),
            Intake::Address(_) => None,
        }
    }

    /// Whether the queue that the shovel declares when it starts is missing from this cluster.
    pub(crate) fn lacks_declared_queue(&self, snapshot: &Snapshot) -> bool {
        let (
            Outlet::Queue {
                name,
                is_declared_by_shovel: true,
            },
            Site::Here(vhost),
        ) = (&self.outlet, self.destination_site)
        else {
            return false;
        };
        snapshot.vhosts.get(vhost).is_some_and(|vhost| {
            vhost.known.queues == Extent::Whole && !vhost.queues.contains_key(name)
        })
    }

    /// The source, and the private queue.
    pub(super) fn sources(&self) -> impl Iterator<Item = Destination> {
        let private_queue = self.private_queue.cloned().map(Destination::queue);
        self.source().into_iter().chain(private_queue)
    }

    /// What the shovel publishes for a message that it receives with this exchange, key and
    /// headers. `None` if that is not known.
    pub(crate) fn republish(
        &self,
        exchange: &[u8],
        routing_key: &[u8],
        headers: &Table,
    ) -> Option<Republished> {
        // The broker removes `BCC` before any consumer gets a message. `CC` stays, and routes again.
        let received = headers.iter().filter(|(name, _)| name != "BCC").cloned();
        match &self.outlet {
            // The shovel publishes to the default exchange, with the queue's name as the key.
            Outlet::Queue { name, .. } => Some(Republished {
                exchange: Name::default(),
                routing_key: name.clone(),
                headers: received.collect(),
            }),
            Outlet::Exchange { name, key, headers } => Some(Republished {
                exchange: name.clone().unwrap_or_else(|| exchange.into()),
                routing_key: key.clone().unwrap_or_else(|| routing_key.into()),
                headers: headers.clone().unwrap_or_else(|| received.collect()),
            }),
            Outlet::Address(_) => None,
        }
    }
}

/// Another broker need not be RabbitMQ, so an AMQP 1.0 address there is not translated.
fn may_be_rabbitmq(site: Site<'_>) -> bool {
    matches!(site, Site::Here(_) | Site::Undecided(_))
}

fn intake(source: &ShovelSource, site: Site<'_>) -> Intake {
    match source.clone() {
        ShovelSource::Queue(name) => Intake::Queue(name),
        ShovelSource::Exchange { name, binding_key } => Intake::Exchange { name, binding_key },
        ShovelSource::Address(address) if may_be_rabbitmq(site) => amqp10::intake(&address),
        ShovelSource::Address(address) => Intake::Address(address),
    }
}

fn outlet(destination: &ShovelEnd<ShovelDestination>, site: Site<'_>) -> Outlet {
    match destination.place.clone() {
        ShovelDestination::Queue(name) => Outlet::Queue {
            name,
            is_declared_by_shovel: !destination.is_predeclared,
        },
        ShovelDestination::Exchange { name, key, headers } => {
            Outlet::Exchange { name, key, headers }
        }
        ShovelDestination::Address(address) if may_be_rabbitmq(site) => amqp10::outlet(&address),
        ShovelDestination::Address(address) => Outlet::Address(address),
    }
}

pub(super) fn resolve_all(snapshot: &Snapshot) -> Vec<ResolvedShovel<'_>> {
    let mut shovels = Vec::new();
    for (vhost, shovel) in snapshot.shovels() {
        shovels.push(ResolvedShovel::new(snapshot, vhost, shovel));
    }
    assign_private_queues(snapshot, &mut shovels);
    shovels
}

/// Sets `private_queue` for the shovels that take from an exchange of this cluster. The broker does
/// not say which private queue is whose. But shovels with the same exchange and key get the same
/// messages, so any assignment among them is as good as the real one.
fn assign_private_queues<'a>(snapshot: &'a Snapshot, shovels: &mut [ResolvedShovel<'a>]) {
    // Group the shovels by vhost, exchange and key. Only a running shovel has a private queue, and
    // one whose status was not read may be running.
    let mut by_binding: HashMap<(&Name, Name, Name), Vec<usize>> = HashMap::default();
    for (position, shovel) in shovels.iter().enumerate() {
        if let Site::Here(vhost) = shovel.source_site
            && let Intake::Exchange { name, binding_key } = &shovel.intake
            && matches!(shovel.status(), None | Some(LinkStatus::Running))
        {
            let binding = (vhost, name.clone(), binding_key.clone());
            by_binding.entry(binding).or_default().push(position);
        }
    }
    let mut consumed_by_vhost = HashMap::default();
    for ((vhost_name, exchange, key), positions) in by_binding {
        let Some(vhost) = snapshot.vhosts.get(vhost_name) else {
            continue;
        };
        let consumed = consumed_by_vhost
            .entry(vhost_name)
            .or_insert_with(|| queues_that_applications_consume(vhost));
        let mut queues = temporary_queues_bound(vhost, vhost.bindings_from(&exchange), &key);
        queues.retain(|queue| !consumed.contains(queue));
        // With more or fewer queues than shovels, it is not known which are the shovels' own.
        if queues.len() == positions.len() {
            for (position, queue) in positions.into_iter().zip(queues) {
                shovels[position].private_queue = Some(queue);
            }
        }
    }
}

pub(super) fn queues_that_applications_consume(vhost: &Vhost) -> HashSet<&Name> {
    let consumers = vhost.clients.consumers.iter().flatten();
    let applications = consumers.filter(|consumer| !consumer.is_link);
    applications.map(|consumer| &consumer.queue).collect()
}

/// The temporary queues that these bindings of one exchange bind with `key`.
pub(super) fn temporary_queues_bound<'a>(
    vhost: &Vhost,
    bindings_sorted_by_key: &'a [Binding],
    key: &Name,
) -> Vec<&'a Name> {
    let start = bindings_sorted_by_key.partition_point(|binding| binding.key < *key);
    bindings_sorted_by_key[start..]
        .iter()
        .take_while(|binding| binding.key == *key)
        .filter(|binding| binding.destination.is_queue())
        .map(|binding| &binding.destination.name)
        .filter(|queue| vhost.is_temporary_queue(queue))
        .collect()
}
