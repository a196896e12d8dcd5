//! Reads links, permissions and clients through the management API, as far as the account may.
//!
//! The broker logs a warning for each request that an account has no right to make, so the
//! account's tags are asked for first. A list that is refused stays unread, and is no error.
//!
//! A *link* is a shovel or a federation link. A *tag*, such as `monitoring`, says which parts of
//! the API an account may use.

use serde_json::Value as Json;
use unrouted_core::live::ApiReading;
use unrouted_core::phrase::with_commas;
use unrouted_core::{Name, Snapshot};

use super::ReadDepth;
use crate::account::has_tag;
use crate::error::Error;
use crate::http::{ApiReply, ApiSession, segment};

/// The API builds each of its lists in memory, also for one page. So with more connections,
/// channels or consumers than this, none of them is asked for.
const MAX_CLIENTS: usize = 10_000;

const FEDERATION_LINKS: &str = "federation-links?columns=vhost,type,exchange,queue,upstream,\
                                upstream_exchange,upstream_queue,status,error";
const CONNECTIONS: &str = "connections?columns=name,user,peer_host,protocol,\
                           client_properties.connection_name,client_properties.product";
const CHANNELS: &str = "channels?columns=name,vhost,confirm,transactional,messages_unacknowledged,\
                        connection_details.name,message_stats.publish";
const CONSUMERS: &str =
    "consumers?columns=queue,channel_details,consumer_tag,prefetch_count,ack_required,active";
const QUEUE_COUNTS: &str = "columns=name,message_bytes_ready,message_stats.publish,\
                            message_stats.deliver,message_stats.get,message_stats.deliver_no_ack,\
                            message_stats.get_no_ack,message_stats.redeliver,message_stats.ack";

/// What the account's tags let it read.
struct AccountTags {
    administers: bool,
    monitors: bool,
    makes_policies: bool,
}

impl AccountTags {
    async fn of(api: &ApiSession<'_>) -> Result<Self, Error> {
        let whoami = get(api, "whoami").await?;
        let administers = has_tag(&whoami, "administrator");
        Ok(Self {
            administers,
            monitors: administers || has_tag(&whoami, "monitoring"),
            makes_policies: administers || has_tag(&whoami, "policymaker"),
        })
    }
}

/// Adds the listeners and the links to the snapshot. For an administrator it also adds the users
/// and their permissions, unless `depth` asks only for links. If `depth` asks for *clients*
/// (connections, channels and consumers), it adds those and the message counts.
///
/// `overview` is the reply of `/api/overview`. The snapshot must have its vhosts and its nodes.
pub(super) async fn read(
    api: &ApiSession<'_>,
    overview: &Json,
    depth: ReadDepth,
    snapshot: &mut Snapshot,
) -> Result<(), Error> {
    let tags = AccountTags::of(api).await?;
    let vhosts: Vec<Name> = snapshot.vhosts.keys().cloned().collect();
    let mut notes = Vec::new();
    let mut reading = ApiReading::new(snapshot);
    if let Some(listeners) = overview["listeners"].as_array() {
        reading.add_listeners(listeners);
    }
    read_links(api, &tags, &mut reading).await?;
    if tags.administers && depth != ReadDepth::LinksOnly {
        read_accounts(api, &mut reading).await?;
    }
    if depth == ReadDepth::WithClients && overview["disable_stats"] != true {
        let counts_messages = overview["rates_mode"] != "none";
        // Any other account is shown only its own clients.
        if tags.monitors {
            read_clients(api, overview, counts_messages, &mut reading, &mut notes).await?;
        }
        if counts_messages {
            read_message_counts(api, &vhosts, &mut reading).await?;
        }
    }
    reading.finish();
    snapshot.notes.append(&mut notes);
    Ok(())
}

async fn read_links(
    api: &ApiSession<'_>,
    tags: &AccountTags,
    reading: &mut ApiReading<'_>,
) -> Result<(), Error> {
    if tags.makes_policies
        && let Some(parameters) = list(api, "parameters").await?
    {
        reading.add_parameters(&parameters);
    }
    if !tags.monitors {
        return Ok(());
    }
    if reading.may_have_shovels()
        && let Some(reports) = list(api, "shovels").await?
    {
        reading.add_shovel_states(&reports);
    }
    // For this list the broker gathers every channel of the cluster, so we ask for it only if there
    // may be federation links.
    if reading.may_have_federation()
        && let Some(reports) = list(api, FEDERATION_LINKS).await?
    {
        reading.add_federation_states(&reports);
    }
    // The list of plugins shows whether a state is missing because the link's plugin is off.
    if reading.lacks_link_states()
        && let Some(nodes) = list(api, "nodes?columns=applications,enabled_plugins").await?
    {
        reading.add_plugins(&nodes);
    }
    Ok(())
}

async fn read_accounts(api: &ApiSession<'_>, reading: &mut ApiReading<'_>) -> Result<(), Error> {
    // With these columns, no password hash leaves the broker.
    if let Some(users) = list(api, "users?columns=name,tags").await? {
        reading.add_users(&users);
    }
    if let Some(permissions) = list(api, "permissions").await? {
        reading.add_permissions(&permissions);
    }
    if let Some(permissions) = list(api, "topic-permissions").await? {
        reading.add_topic_permissions(&permissions);
    }
    Ok(())
}

async fn read_clients(
    api: &ApiSession<'_>,
    overview: &Json,
    counts_messages: bool,
    reading: &mut ApiReading<'_>,
    notes: &mut Vec<String>,
) -> Result<(), Error> {
    let total = |objects: &str| overview["object_totals"][objects].as_u64().unwrap_or(0);
    let kinds = ["connections", "channels", "consumers"];
    if let Some(objects) = kinds.iter().find(|kind| total(kind) > MAX_CLIENTS as u64) {
        notes.push(format!(
            "consumers and publishers were not read, because the broker has more than {} \
             {objects}. Node access can read more",
            with_commas(MAX_CLIENTS)
        ));
        return Ok(());
    }
    if let Some(connections) = list(api, CONNECTIONS).await?
        && let Some(channels) = list(api, CHANNELS).await?
        && let Some(consumers) = list(api, CONSUMERS).await?
    {
        reading.add_clients(&connections, &channels, &consumers, counts_messages);
    }
    Ok(())
}

async fn read_message_counts(
    api: &ApiSession<'_>,
    vhosts: &[Name],
    reading: &mut ApiReading<'_>,
) -> Result<(), Error> {
    for name in vhosts {
        let vhost = segment(name);
        let queues = format!("queues/{vhost}?{QUEUE_COUNTS}");
        let exchanges = format!("exchanges/{vhost}?columns=name,message_stats.publish_in");
        if let Some(queues) = list(api, &queues).await?
            && let Some(exchanges) = list(api, &exchanges).await?
        {
            reading.add_message_counts(name, &queues, &exchanges);
        }
    }
    Ok(())
}

/// `None` if the API refuses, or does not answer with a list.
async fn list(api: &ApiSession<'_>, path: &str) -> Result<Option<Vec<Json>>, Error> {
    match get(api, path).await? {
        Json::Array(items) => Ok(Some(items)),
        _ => Ok(None),
    }
}

/// Null if the API refuses, or does not answer with JSON. The reply can hold passwords, so no error
/// quotes it.
async fn get(api: &ApiSession<'_>, path: &str) -> Result<Json, Error> {
    match api.get(path).await? {
        ApiReply::Body(body) => Ok(serde_json::from_slice(&body).unwrap_or_default()),
        ApiReply::Refused(..) => Ok(Json::Null),
    }
}
