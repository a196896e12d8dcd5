//! The shovels, federation upstreams and upstream sets that differ between two topologies.
//!
//! A *side* is one of the two topologies. What one side did not read is not compared.
//!
//! An *upstream* is a broker that federation takes messages from. A *static shovel* is one that a
//! node's config file declares.

use std::collections::BTreeMap;

use super::BeforeAndAfter;
use super::fields::{FieldChange, FieldChanges};
use super::objects::{Object, ObjectChange, changes_by_name};
use crate::model::links::{
    AckMode, BrokerAddress, Shovel, ShovelDestination, ShovelEnd, ShovelSource, Upstream,
    UpstreamSet, UpstreamSetMember,
};
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::Vhost;

/// The changes to the links that are declared in one vhost.
pub(super) fn changes(name: &Name, vhosts: BeforeAndAfter<&Vhost>) -> Vec<ObjectChange> {
    let links = vhosts.map(|vhost| &vhost.links);
    let mut changes = Vec::new();
    // A list is `None` if it was not read, so each kind is compared only if both sides read it.
    if !links.any(|links| links.shovels.is_none()) {
        let shovels = links.map(|links| shovels_by_name(links.shovels.iter().flatten()));
        changes.extend(changes_by_name(name, Object::Shovel, shovels, of_shovels));
    }
    if !links.any(|links| links.upstreams.is_none()) {
        let upstreams = links.map(|links| {
            let all = links.upstreams.iter().flatten();
            all.map(|upstream| (&upstream.name, upstream)).collect()
        });
        changes.extend(changes_by_name(
            name,
            Object::Upstream,
            upstreams,
            of_upstreams,
        ));
        let sets = links.map(|links| {
            let all = links.upstream_sets.iter();
            all.map(|set| (&set.name, set)).collect()
        });
        changes.extend(changes_by_name(name, Object::UpstreamSet, sets, of_sets));
    }
    // A link whose definition could not be understood is there, and has a gap of its own.
    changes.retain(|change| {
        !links.any(|links| links.unreadable.iter().any(|link| link.name == change.name))
    });
    changes
}

/// The changes to the shovels in the nodes' config files. Those are in no vhost, so each is listed
/// under the vhost that it takes from.
pub(super) fn static_shovel_changes(snapshots: BeforeAndAfter<&Snapshot>) -> Vec<ObjectChange> {
    let lists = snapshots.map(|snapshot| snapshot.links.static_shovels.as_ref());
    if lists.any(|shovels| shovels.is_none()) {
        return Vec::new();
    }
    let shovels = || lists.map(|shovels| shovels_by_name(shovels.into_iter().flatten()));
    // The vhost "/" stays only for a shovel whose source has no known address.
    let mut changes = changes_by_name(&"/".into(), Object::StaticShovel, shovels(), of_shovels);
    let BeforeAndAfter { before, after } = shovels();
    for change in &mut changes {
        let shovel = after.get(&change.name).or(before.get(&change.name));
        if let Some(address) = shovel.and_then(|shovel| shovel.source.addresses.first()) {
            change.vhost = address.vhost.clone();
        }
    }
    changes
}

/// False if, in some vhost, one side has shovels or upstreams and the other did not read that kind.
pub(super) fn were_read_alike(snapshots: BeforeAndAfter<&Snapshot>) -> bool {
    fn are_alike<T>(lists: BeforeAndAfter<&Option<Vec<T>>>) -> bool {
        let has_any = lists.any(|list| list.as_ref().is_some_and(|list| !list.is_empty()));
        !(has_any && lists.any(Option::is_none))
    }
    for (name, before) in &snapshots.before.vhosts {
        if let Some(after) = snapshots.after.vhosts.get(name) {
            let links = BeforeAndAfter { before, after }.map(|vhost| &vhost.links);
            if !are_alike(links.map(|links| &links.shovels))
                || !are_alike(links.map(|links| &links.upstreams))
            {
                return false;
            }
        }
    }
    true
}

fn shovels_by_name<'s>(
    shovels: impl Iterator<Item = &'s Shovel>,
) -> BTreeMap<&'s Name, &'s Shovel> {
    shovels.map(|shovel| (&shovel.name, shovel)).collect()
}

fn of_shovels(before: &Shovel, after: &Shovel) -> Vec<FieldChange> {
    let shovels = BeforeAndAfter { before, after };
    let mut changes = FieldChanges::default();
    changes.compare_with("source URI", shovels, |it| {
        describe_addresses(&it.source.addresses)
    });
    changes.compare_with("source", shovels, |it| describe_source(&it.source));
    changes.compare_with("destination URI", shovels, |it| {
        describe_addresses(&it.destination.addresses)
    });
    changes.compare_with("destination", shovels, |it| {
        describe_destination(&it.destination)
    });
    changes.compare_with("ack mode", shovels, |it| Some(ack_mode_name(it.ack_mode)));
    changes.compare_with("message expiration", shovels, |it| {
        Some(
            it.expiration
                .map_or("unchanged".into(), |ms| format!("{ms} ms")),
        )
    });
    changes.compare_with("lifetime", shovels, |it| {
        Some(if it.is_temporary {
            "limited"
        } else {
            "unlimited"
        })
    });
    changes.found
}

fn of_upstreams(before: &Upstream, after: &Upstream) -> Vec<FieldChange> {
    let upstreams = BeforeAndAfter { before, after };
    let name_or_own = |name: &Option<Name>| match name {
        Some(name) => Some(name.to_string()),
        None => Some("the downstream's name".to_owned()),
    };
    let mut changes = FieldChanges::default();
    changes.compare_with("URI", upstreams, |it| describe_addresses(&it.addresses));
    changes.compare_with("exchange", upstreams, |it| name_or_own(&it.exchange));
    changes.compare_with("queue", upstreams, |it| name_or_own(&it.queue));
    changes.compare_with("max-hops", upstreams, |it| Some(it.max_hops));
    changes.compare_with("ack mode", upstreams, |it| Some(ack_mode_name(it.ack_mode)));
    changes.found
}

fn of_sets(before: &UpstreamSet, after: &UpstreamSet) -> Vec<FieldChange> {
    let mut changes = FieldChanges::default();
    changes.compare_with(
        "list of upstreams",
        BeforeAndAfter { before, after },
        |set| {
            let mut members: Vec<String> = set.members.iter().map(describe_member).collect();
            members.sort();
            Some(format!("[{}]", members.join(", ")))
        },
    );
    changes.found
}

/// `None` if the addresses could not be read, as when they are in a Kubernetes Secret.
fn describe_addresses(addresses: &[BrokerAddress]) -> Option<String> {
    let mut described: Vec<String> = addresses.iter().map(ToString::to_string).collect();
    described.sort();
    described.dedup();
    (!described.is_empty()).then(|| described.join(" or "))
}

fn describe_source(end: &ShovelEnd<ShovelSource>) -> Option<String> {
    if end.is_hidden {
        return None;
    }
    Some(match &end.place {
        ShovelSource::Queue(name) => format!("queue {name}"),
        ShovelSource::Exchange { name, binding_key } => {
            format!("exchange {name} with binding key {binding_key}")
        }
        ShovelSource::Address(address) => format!("address {address}"),
    })
}

fn describe_destination(end: &ShovelEnd<ShovelDestination>) -> Option<String> {
    if end.is_hidden {
        return None;
    }
    Some(match &end.place {
        ShovelDestination::Queue(name) => format!("queue {name}"),
        ShovelDestination::Exchange { name, key, headers } => {
            let mut text = match name {
                Some(name) => format!("exchange {name}"),
                None => "each message's own exchange".to_owned(),
            };
            match key {
                Some(key) => text += &format!(" with key {key}"),
                None => text += " with each message's own key",
            }
            if let Some(headers) = headers {
                text += &format!(" and headers {}", headers.clone().sorted());
            }
            text
        }
        ShovelDestination::Address(address) => format!("address {address}"),
    })
}

fn describe_member(member: &UpstreamSetMember) -> String {
    let overrides = [
        member
            .exchange
            .as_ref()
            .map(|name| format!("exchange {name}")),
        member.queue.as_ref().map(|name| format!("queue {name}")),
        member.max_hops.map(|hops| format!("max-hops {hops}")),
        member.ack_mode.map(|mode| ack_mode_name(mode).to_owned()),
    ];
    let overrides: Vec<String> = overrides.into_iter().flatten().collect();
    if overrides.is_empty() {
        return member.upstream.to_string();
    }
    format!("{} ({})", member.upstream, overrides.join(", "))
}

fn ack_mode_name(mode: AckMode) -> &'static str {
    match mode {
        AckMode::OnConfirm => "on-confirm",
        AckMode::OnPublish => "on-publish",
        AckMode::NoAck => "no-ack",
    }
}
