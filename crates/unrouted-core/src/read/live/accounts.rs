//! Decodes the users, permissions and protocol settings that `accounts.erl` sends.
//!
//! A page is one message of the script. A function that returns `Option` gives `None` for data that
//! it does not understand.

use super::{Page, names_in};
use crate::model::permissions::{BrokerUser, TopicPermission, UserPermission};
use crate::model::protocols::{MqttSettings, ProtocolSettings, StompSettings};
use crate::model::snapshot::Snapshot;
use crate::read::term::Term;

pub(super) const TAGS: [&[u8]; 5] = [
    b"users",
    b"permissions",
    b"topic_permissions",
    b"auth_backends",
    b"protocols",
];

/// Adds one page with a tag from [`TAGS`] to the snapshot, which must already have its vhosts. If
/// the script could not read a list, it sends `unread`, and the snapshot's list stays `None`.
pub(super) fn handle(page: &Page<'_>, snapshot: &mut Snapshot) -> Option<()> {
    if page.body.is_atom("unread") {
        return Some(());
    }
    match page.tag {
        b"users" => add_users(page.body.as_list()?, snapshot)?,
        b"permissions" => add_permissions(page.body.as_list()?, snapshot)?,
        b"topic_permissions" => add_topic_permissions(page.body.as_list()?, snapshot)?,
        b"auth_backends" => snapshot.accounts.authorisation_backends = page.names(),
        // The only tag left is `protocols`.
        _ => snapshot.protocols = protocols(page.body),
    }
    Some(())
}

fn add_users(rows: &[Term], snapshot: &mut Snapshot) -> Option<()> {
    let users = snapshot.accounts.users.get_or_insert_default();
    for row in rows {
        let [name, tags] = row.as_tuple()?;
        let mut tags = names_in(tags).unwrap_or_default();
        tags.sort();
        let name = name.as_name()?;
        users.push(BrokerUser { name, tags });
    }
    Some(())
}

/// Adds each row to its vhost. Every vhost first gets an empty list, which records that the
/// permissions were read. A row is skipped if the snapshot lacks its vhost.
fn add_permissions(rows: &[Term], snapshot: &mut Snapshot) -> Option<()> {
    for vhost in snapshot.vhosts.values_mut() {
        vhost.permissions.users.get_or_insert_default();
    }
    for row in rows {
        let [vhost, user, configure, write, read] = row.as_tuple()?;
        if let Some(vhost) = snapshot.vhosts.get_mut(&vhost.as_name()?) {
            vhost.permissions.users.as_mut()?.push(UserPermission {
                user: user.as_name()?,
                configure: configure.as_name()?,
                write: write.as_name()?,
                read: read.as_name()?,
            });
        }
    }
    Some(())
}

/// As [`add_permissions`], for topic permissions.
fn add_topic_permissions(rows: &[Term], snapshot: &mut Snapshot) -> Option<()> {
    for vhost in snapshot.vhosts.values_mut() {
        vhost.permissions.topics.get_or_insert_default();
    }
    for row in rows {
        let [vhost, user, exchange, write, read] = row.as_tuple()?;
        if let Some(vhost) = snapshot.vhosts.get_mut(&vhost.as_name()?) {
            vhost.permissions.topics.as_mut()?.push(TopicPermission {
                user: user.as_name()?,
                exchange: exchange.as_name()?,
                write: write.as_name()?,
                read: read.as_name()?,
            });
        }
    }
    Some(())
}

/// `None` if a setting has an unexpected value. The settings then count as not read.
fn protocols(body: &Term) -> Option<ProtocolSettings> {
    let mqtt = match body.field("mqtt")? {
        off if off.is_atom("off") => None,
        settings => Some(MqttSettings {
            exchange: settings.field("exchange")?.as_name()?,
            default_vhost: settings.field("vhost")?.as_name(),
            sparkplug: settings.field("sparkplug")?.as_flag()?,
        }),
    };
    let stomp = match body.field("stomp")? {
        off if off.is_atom("off") => None,
        settings => Some(StompSettings {
            topic_exchange: settings.field("default_topic_exchange")?.as_name()?,
            default_vhost: settings.field("default_vhost")?.as_name(),
        }),
    };
    Some(ProtocolSettings {
        mqtt,
        stomp,
        has_amqp10: body.field("amqp10")?.as_flag()?,
        permits_amqp10_v1_addresses: body.field("amqp10_v1")?.as_flag()?,
        amqp10_converts_properties: body.field("amqp10_converts")?.as_flag()?,
    })
}
