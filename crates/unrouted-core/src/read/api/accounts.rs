//! The management API's users and permissions.

use serde_json::Value as Json;

use super::{ApiReading, text};
use crate::model::permissions::{BrokerUser, TopicPermission, UserPermission};

impl ApiReading<'_> {
    /// Adds the reply of `/api/users`. If any user has no name, the users stay unread.
    pub fn add_users(&mut self, users: &[Json]) {
        let user = |user: &Json| Some(BrokerUser::from_json(text(&user["name"])?, &user["tags"]));
        self.snapshot.accounts.users = users.iter().map(user).collect();
    }

    /// Adds the reply of `/api/permissions`. If any entry lacks a field, all permissions stay
    /// unread, because a partial list would show a user as refused who is not.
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
            // `None` means unread. An empty list says that the vhost has none.
            vhost.permissions.users = Some(Vec::new());
        }
        for (vhost, permission) in permissions {
            if let Some(vhost) = self.snapshot.vhosts.get_mut(&vhost) {
                let users = vhost.permissions.users.get_or_insert_default();
                users.push(permission);
            }
        }
    }

    /// Adds the reply of `/api/topic-permissions`. If any entry lacks a field, all stay unread.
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
            // `None` means unread. An empty list says that the vhost has none.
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
