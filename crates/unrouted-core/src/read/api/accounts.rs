//! The management API's users and permissions.

use serde_json::Value as Json;

use super::{ApiReading, text};
use crate::model::permissions::{BrokerUser, TopicPermission, UserPermission};

impl ApiReading<'_> {
    /// `/api/users`
    pub fn add_users(&mut self, users: &[Json]) {
        let user = |user: &Json| Some(BrokerUser::from_json(text(&user["name"])?, &user["tags"]));
        self.snapshot.accounts.users = users.iter().map(user).collect();
    }

    /// `/api/permissions`
    pub fn add_permissions(&mut self, permissions: &[Json]) {
        let decode = |object: &Json| {
            let permission = UserPermission {
                user: text(&object["user"])?,
                configure: text(&object["configure"])?,
                write: text(&object["write"])?,
                read: text(&object["read"])?,
            };
            Some((text(&object["vhost"])?, permission))
        };
        let Some(permissions) = permissions.iter().map(decode).collect::<Option<Vec<_>>>() else {
            return;
        };
        for vhost in self.snapshot.vhosts.values_mut() {
            vhost.permissions.users = Some(Vec::new());
        }
        for (vhost, permission) in permissions {
            if let Some(vhost) = self.snapshot.vhosts.get_mut(&vhost) {
                let users = vhost.permissions.users.get_or_insert_default();
                users.push(permission);
            }
        }
    }

    /// `/api/topic-permissions`
    pub fn add_topic_permissions(&mut self, permissions: &[Json]) {
        let decode = |object: &Json| {
            let permission = TopicPermission {
                user: text(&object["user"])?,
                exchange: text(&object["exchange"])?,
                write: text(&object["write"])?,
                read: text(&object["read"])?,
            };
            Some((text(&object["vhost"])?, permission))
        };
        let Some(permissions) = permissions.iter().map(decode).collect::<Option<Vec<_>>>() else {
            return;
        };
        for vhost in self.snapshot.vhosts.values_mut() {
            vhost.permissions.topics = Some(Vec::new());
        }
        for (vhost, permission) in permissions {
            if let Some(vhost) = self.snapshot.vhosts.get_mut(&vhost) {
                let topics = vhost.permissions.topics.get_or_insert_default();
                topics.push(permission);
            }
        }
    }
}
