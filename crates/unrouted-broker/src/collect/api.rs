//! The declared topology, through the management API.
//!
//! Everything is asked for vhost by vhost. The lists for all vhosts silently leave out those that the account has
//! no permission for, and an audit of nothing would pass.

use serde::Deserialize;
use unrouted_core::import::Importer;
use unrouted_core::phrase::list;
use unrouted_core::{Gap, GapKind, Name, Outage, Snapshot};

use super::{Observer, Progress, Stage, no_such_vhost, now};
use crate::Error;
use crate::http::{Reply, Session, segment};

const LISTS: [(&str, &str); 5] = [
    ("exchanges", ""),
    (
        "queues",
        "?columns=name,vhost,type,durable,auto_delete,exclusive,arguments,policy,node,state,messages_ready,messages_unacknowledged,consumers",
    ),
    (
        "bindings",
        "?columns=source,destination,destination_type,routing_key,arguments",
    ),
    ("policies", ""),
    ("operator-policies", ""),
];

#[derive(Deserialize)]
struct Overview {
    rabbitmq_version: String,
    cluster_name: Option<Name>,
}

#[derive(Deserialize)]
struct Named {
    name: Name,
    running: Option<bool>,
}

#[derive(Deserialize)]
struct VhostDefault {
    name: Name,
    default_queue_type: Option<Name>,
}

#[derive(Deserialize)]
struct FeatureFlag {
    name: Name,
    state: Name,
}

/// A vhost that has no default gets classic queues. Releases say so with `undefined`, or by leaving the field out.
async fn add_default_queue_types(api: &Session<'_>, snapshot: &mut Snapshot) -> Result<(), Error> {
    for listed in api
        .get_json::<Vec<VhostDefault>>("vhosts?columns=name,default_queue_type")
        .await?
    {
        if let Some(vhost) = snapshot.vhosts.get_mut(&listed.name) {
            let kind = listed.default_queue_type.filter(|kind| kind != "undefined");
            vhost.default_queue_type = Some(kind.unwrap_or_else(|| "classic".into()));
        }
    }
    Ok(())
}

/// `None` if the API does not tell this account.
async fn uses_khepri(api: &Session<'_>) -> Option<bool> {
    let flags: Vec<FeatureFlag> = api.get_json("feature-flags").await.ok()?;
    Some(
        flags
            .iter()
            .any(|flag| flag.name == *"khepri_db" && flag.state == *"enabled"),
    )
}

pub(super) async fn cluster_name(api: &Session<'_>) -> Result<Name, Error> {
    Ok(api.get_json::<Named>("cluster-name").await?.name)
}

pub(super) async fn vhosts(api: &Session<'_>) -> Result<Vec<Name>, Error> {
    Ok(api
        .get_json::<Vec<Named>>("vhosts?columns=name")
        .await?
        .into_iter()
        .map(|vhost| vhost.name)
        .collect())
}

pub(super) async fn read(
    api: &Session<'_>,
    only: Option<&Name>,
    observer: Observer<'_>,
) -> Result<Snapshot, Error> {
    let started = now();
    let overview: Overview = api.get_json("overview").await?;
    let mut vhosts = vhosts(api).await?;
    // Only `monitoring` may list nodes, and only it is told of every vhost.
    let (nodes, statuses) = match api
        .get("nodes?columns=name,running,partitions,mem_alarm,disk_free_alarm")
        .await?
    {
        Reply::Body(body) => (
            serde_json::from_slice::<Vec<Named>>(&body).ok(),
            serde_json::from_slice(&body).ok(),
        ),
        Reply::Refused(..) => (None, None),
    };
    match only {
        Some(only) if nodes.is_some() && !vhosts.contains(only) => {
            return Err(no_such_vhost(format!(
                "there is no vhost {only}; the broker has {}",
                list(&vhosts)
            )));
        }
        Some(only) => vhosts = vec![only.clone()],
        None => {}
    }

    let mut snapshot = Snapshot::default();
    for (done, vhost) in (0..).zip(&vhosts) {
        observer(Progress::new(Stage::Vhosts, done, vhosts.len() as u64));
        match read_vhost(api, vhost).await? {
            Ok(mut part) => {
                snapshot.vhosts.append(&mut part.vhosts);
                snapshot.notes.append(&mut part.notes);
            }
            // It was deleted after the vhosts were listed.
            Err(_) if only.is_none() && !self::vhosts(api).await?.contains(vhost) => {}
            Err(cause) => snapshot
                .gaps
                .push(Gap::new(GapKind::UnreadVhost, cause).in_vhost(vhost)),
        }
    }
    super::tracing::read(api, &mut snapshot).await?;
    add_default_queue_types(api, &mut snapshot).await?;
    snapshot.uses_khepri = uses_khepri(api).await;
    if nodes.is_none() && only.is_none() {
        let message = "the account lacks the `monitoring` tag, so it is not told of nodes, or of vhosts that it has no permission for";
        snapshot.gaps.push(Gap::new(GapKind::UnreadVhost, message));
    }
    snapshot.members = nodes
        .iter()
        .flatten()
        .map(|node| node.name.clone())
        .collect();
    let down: Vec<Name> = nodes
        .into_iter()
        .flatten()
        .filter(|node| node.running == Some(false))
        .map(|node| node.name)
        .collect();
    for node in &down {
        let message = format!(
            "node {} is down, or cut off from the node that was asked",
            node.bare()
        );
        snapshot
            .gaps
            .push(Gap::new(GapKind::UnreadNode, message).on_node(node));
    }
    snapshot.add_node_statuses(statuses.unwrap_or_default());
    for queue in snapshot
        .vhosts
        .values_mut()
        .flat_map(|vhost| vhost.queues.values_mut())
    {
        let is_replicated = queue
            .type_name
            .as_ref()
            .is_some_and(|kind| kind != "classic");
        match queue
            .node
            .clone()
            .filter(|home| down.contains(home) && !is_replicated)
        {
            Some(home) => queue.outage = Some(Outage::NodesDown(vec![home])),
            None if queue.outage.is_some() && is_replicated && !down.is_empty() => {
                queue.outage = Some(Outage::NodesDown(down.clone()))
            }
            None => {}
        }
    }
    if let Some(only) = only {
        snapshot.keep_only(only).map_err(no_such_vhost)?;
    }
    snapshot.notes.sort();
    snapshot.notes.dedup();
    (
        snapshot.taken_at,
        snapshot.cluster,
        snapshot.rabbitmq_version,
    ) = (
        Some(started),
        overview.cluster_name,
        Some(overview.rabbitmq_version),
    );
    Ok(snapshot)
}

/// The inner error says why this vhost alone could not be read.
async fn read_vhost(api: &Session<'_>, vhost: &Name) -> Result<Result<Snapshot, String>, Error> {
    let mut importer = Importer::default();
    for (endpoint, query) in LISTS {
        match api
            .get(&format!("{endpoint}/{}{query}", segment(vhost)))
            .await?
        {
            Reply::Body(body) => importer.add_reply(vhost, endpoint, body)?,
            Reply::Refused(status, _) if status == 401 => {
                return Ok(Err(format!(
                    "vhost {vhost} was not read: the account has no permission for it (\"^$\" for all three is enough)"
                )));
            }
            Reply::Refused(status, reason) => {
                return Ok(Err(format!(
                    "vhost {vhost} was not read: listing its {endpoint} gave {status} {reason}"
                )));
            }
        }
    }
    Ok(Ok(importer.finish(Some(vhost))?))
}
