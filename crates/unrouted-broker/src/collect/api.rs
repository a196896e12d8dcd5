//! Reads the declared topology through the management API.
//!
//! Everything is asked for vhost by vhost. The API's lists for all vhosts silently leave out those
//! that the account has no permission for, and a check of nothing would pass.

use reqwest::StatusCode;
use serde::Deserialize;
use unrouted_core::import::Importer;
use unrouted_core::phrase::list;
use unrouted_core::{Gap, GapKind, Name, NodeStatus, Outage, Snapshot};

use super::{ReadDepth, api_settings, tracing_marks};
use crate::clock;
use crate::error::Error;
use crate::http::{ApiReply, ApiSession, segment};
use crate::progress::{Observer, Progress, Stage};

/// The endpoint and the query of each list that is read for a vhost.
const LISTS: [(&str, &str); 5] = [
    ("exchanges", ""),
    (
        "queues",
        "?columns=name,vhost,type,durable,auto_delete,exclusive,arguments,policy,node,state,\
         messages_ready,messages_unacknowledged,consumers",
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
    #[serde(flatten)]
    other_fields: serde_json::Value,
}

#[derive(Deserialize)]
struct NamedObject {
    name: Name,
}

#[derive(Deserialize)]
struct NodeState {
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

/// The reply to `/api/nodes`, parsed twice: for which nodes run, and for their partitions and
/// alarms.
struct NodeList {
    nodes: Vec<NodeState>,
    statuses: Vec<NodeStatus>,
}

enum VhostRead {
    Read(Box<Snapshot>),
    /// The API refused one of the lists. The text says why.
    Refused(String),
}

pub(super) async fn cluster_name(api: &ApiSession<'_>) -> Result<Name, Error> {
    let cluster: NamedObject = api.get_json("cluster-name").await?;
    Ok(cluster.name)
}

pub(super) async fn vhost_names(api: &ApiSession<'_>) -> Result<Vec<Name>, Error> {
    let vhosts: Vec<NamedObject> = api.get_json("vhosts?columns=name").await?;
    Ok(vhosts.into_iter().map(|vhost| vhost.name).collect())
}

/// Reads `only_vhost`, or else every vhost. A vhost that the API refuses, or a node that is down,
/// is not an error. It becomes a *gap*: a note in the snapshot of what was not read.
pub(super) async fn read(
    api: &ApiSession<'_>,
    only_vhost: Option<&Name>,
    depth: ReadDepth,
    observer: Observer<'_>,
) -> Result<Snapshot, Error> {
    let started_at = clock::now();
    let overview: Overview = api.get_json("overview").await?;
    let listed_vhosts = vhost_names(api).await?;
    let node_list = read_nodes(api).await?;
    // An account that may list the nodes has the `monitoring` tag, and is told of every vhost.
    let knows_every_vhost = node_list.is_some();

    let mut snapshot = match only_vhost {
        Some(vhost) if knows_every_vhost && !listed_vhosts.contains(vhost) => {
            let present = list(&listed_vhosts);
            let message = format!("there is no vhost {vhost}; the broker has {present}");
            return Err(Error::no_such_vhost(message));
        }
        // Any other account is not told of a vhost that it has no permission for. So we try to read
        // the vhost even if it is not listed.
        Some(vhost) => read_one_vhost(api, vhost, observer).await?,
        None => read_vhosts(api, &listed_vhosts, observer).await?,
    };
    tracing_marks::read(api, &mut snapshot).await?;
    add_default_queue_types(api, &mut snapshot).await?;
    snapshot.uses_khepri = uses_khepri(api).await;
    if !knows_every_vhost && only_vhost.is_none() {
        let message = "the account lacks the `monitoring` tag, so the API does not show it the \
                       nodes, or the vhosts that it has no permission for. To see them, use an \
                       account that has this tag";
        snapshot.gaps.push(Gap::new(GapKind::UnreadVhost, message));
    }
    if let Some(node_list) = node_list {
        add_nodes(&mut snapshot, node_list);
    }
    api_settings::read(api, &overview.other_fields, depth, &mut snapshot).await?;
    if let Some(vhost) = only_vhost {
        snapshot.keep_only(vhost).map_err(Error::no_such_vhost)?;
    }

    snapshot.notes.sort();
    snapshot.notes.dedup();
    snapshot.taken_at = Some(started_at);
    snapshot.cluster = overview.cluster_name;
    snapshot.rabbitmq_version = Some(overview.rabbitmq_version);
    Ok(snapshot)
}

/// Reads nothing but the links. A vhost in which the account has no permission seems to have none.
pub(super) async fn read_links(api: &ApiSession<'_>) -> Result<Snapshot, Error> {
    let overview: Overview = api.get_json("overview").await?;
    let mut snapshot = Snapshot::default();
    for vhost in vhost_names(api).await? {
        snapshot.vhosts.entry(vhost).or_default();
    }
    if let Some(node_list) = read_nodes(api).await? {
        add_nodes(&mut snapshot, node_list);
    }
    api_settings::read(
        api,
        &overview.other_fields,
        ReadDepth::LinksOnly,
        &mut snapshot,
    )
    .await?;
    Ok(snapshot)
}

async fn read_one_vhost(
    api: &ApiSession<'_>,
    vhost: &Name,
    observer: Observer<'_>,
) -> Result<Snapshot, Error> {
    observer(Progress::new(Stage::Vhosts, 0, 1));
    let mut snapshot = Snapshot::default();
    add_vhost(&mut snapshot, vhost, read_lists(api, vhost).await?);
    Ok(snapshot)
}

async fn read_vhosts(
    api: &ApiSession<'_>,
    vhosts: &[Name],
    observer: Observer<'_>,
) -> Result<Snapshot, Error> {
    let mut snapshot = Snapshot::default();
    for (done, vhost) in (0..).zip(vhosts) {
        observer(Progress::new(Stage::Vhosts, done, vhosts.len() as u64));
        let read = read_lists(api, vhost).await?;
        let was_deleted_meanwhile =
            matches!(read, VhostRead::Refused(_)) && !vhost_names(api).await?.contains(vhost);
        if !was_deleted_meanwhile {
            add_vhost(&mut snapshot, vhost, read);
        }
    }
    Ok(snapshot)
}

async fn read_lists(api: &ApiSession<'_>, vhost: &Name) -> Result<VhostRead, Error> {
    let mut importer = Importer::default();
    for (endpoint, query) in LISTS {
        let path = format!("{endpoint}/{}{query}", segment(vhost));
        match api.get(&path).await? {
            ApiReply::Body(body) => importer.add_reply(vhost, endpoint, body)?,
            ApiReply::Refused(StatusCode::UNAUTHORIZED, _) => {
                let reason = "the account has no permission for it. Give the account a permission \
                              in this vhost; the pattern \"^$\" for configure, write and read is \
                              enough";
                return Ok(VhostRead::Refused(reason.into()));
            }
            ApiReply::Refused(status, reason) => {
                let reason = format!(
                    "listing its {endpoint} gave {status} {reason}. Check that the vhost is \
                     running, and look at the broker's log"
                );
                return Ok(VhostRead::Refused(reason));
            }
        }
    }
    Ok(VhostRead::Read(Box::new(importer.finish(Some(vhost))?)))
}

fn add_vhost(snapshot: &mut Snapshot, vhost: &Name, read: VhostRead) {
    match read {
        VhostRead::Read(mut part) => {
            snapshot.vhosts.append(&mut part.vhosts);
            snapshot.notes.append(&mut part.notes);
        }
        VhostRead::Refused(reason) => {
            let message = format!("vhost {vhost} was not read: {reason}");
            let gap = Gap::new(GapKind::UnreadVhost, message).in_vhost(vhost);
            snapshot.gaps.push(gap);
        }
    }
}

/// `None` if the API does not list the nodes for this account.
async fn read_nodes(api: &ApiSession<'_>) -> Result<Option<NodeList>, Error> {
    let path = "nodes?columns=name,running,partitions,mem_alarm,disk_free_alarm";
    let ApiReply::Body(body) = api.get(path).await? else {
        return Ok(None);
    };
    let Ok(nodes) = serde_json::from_slice(&body) else {
        return Ok(None);
    };
    let statuses = serde_json::from_slice(&body).unwrap_or_default();
    Ok(Some(NodeList { nodes, statuses }))
}

fn add_nodes(snapshot: &mut Snapshot, node_list: NodeList) {
    let mut down_nodes = Vec::new();
    for node in node_list.nodes {
        if node.running == Some(false) {
            let name = node.name.bare();
            let message = format!(
                "node {name} is down, or cut off from the node that was asked. Check that node \
                 and the network to it"
            );
            let gap = Gap::new(GapKind::UnreadNode, message).on_node(&node.name);
            snapshot.gaps.push(gap);
            down_nodes.push(node.name.clone());
        }
        snapshot.members.push(node.name);
    }
    snapshot.add_node_statuses(node_list.statuses);
    if !down_nodes.is_empty() {
        add_outages(snapshot, &down_nodes);
    }
}

/// Notes on each queue that is down which nodes are the cause.
///
/// A classic queue is down when its node is. For a replicated queue the API says whether it is
/// down, and the nodes that are down are the likely cause.
fn add_outages(snapshot: &mut Snapshot, down_nodes: &[Name]) {
    for vhost in snapshot.vhosts.values_mut() {
        for queue in vhost.queues.values_mut() {
            let is_classic = queue
                .type_name
                .as_ref()
                .is_none_or(|name| name == "classic");
            if is_classic {
                if let Some(home) = &queue.node
                    && down_nodes.contains(home)
                {
                    queue.outage = Some(Outage::NodesDown(vec![home.clone()]));
                }
            } else if queue.outage.is_some() {
                // The outage was set from the `state` that the API lists. It names no node yet.
                queue.outage = Some(Outage::NodesDown(down_nodes.to_vec()));
            }
        }
    }
}

async fn add_default_queue_types(
    api: &ApiSession<'_>,
    snapshot: &mut Snapshot,
) -> Result<(), Error> {
    let path = "vhosts?columns=name,default_queue_type";
    let defaults: Vec<VhostDefault> = api.get_json(path).await?;
    for listed in defaults {
        let Some(vhost) = snapshot.vhosts.get_mut(&listed.name) else {
            continue;
        };
        // A vhost without a default gets classic queues. Some releases then send `undefined`, and
        // others leave the field out.
        vhost.default_queue_type = match listed.default_queue_type {
            Some(queue_type) if queue_type != *"undefined" => Some(queue_type),
            _ => Some("classic".into()),
        };
    }
    Ok(())
}

/// `None` if the API does not tell this account.
async fn uses_khepri(api: &ApiSession<'_>) -> Option<bool> {
    let flags: Vec<FeatureFlag> = api.get_json("feature-flags").await.ok()?;
    let is_khepri = |flag: &FeatureFlag| flag.name == *"khepri_db" && flag.state == *"enabled";
    Some(flags.iter().any(is_khepri))
}
