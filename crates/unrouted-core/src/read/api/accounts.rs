//! The management API's users and permissions.

use serde_json::Value as Json;

use super::{ApiReading, text};
use crate::model::permissions::{BrokerUser, Permissions, TopicPermission, UserPermission};

impl ApiReading<'_> {
    /// Adds the reply of `/api/users`. If any user has no name, the users stay unread.
    pub fn add_users(&mut self, users: &[Json]) {
        let user = |user: &Json| Some(BrokerUser::from_json(text(&user["name"])?, &user["tags"]));
        self.snapshot.accounts.users = users.iter().map(user).collect();
    }

    /// Adds the reply of `/api/permissions`.
    pub fn add_permissions(&mut self, permissions: &[Json]) {
        let decode = |object: &Json| {
            Some(UserPermission {
                user: text(&object["user"])?,
                configure: text(&object["configure"])?,
                write: text(&object["write"])?,
                read: text(&object["read"])?,
            })
        };
        self.add_to_vhosts(permissions, decode, |of_vhost| &mut of_vhost.users);
    }

    /// Adds the reply of `/api/topic-permissions`.
    pub fn add_topic_permissions(&mut self, permissions: &[Json]) {
        let decode = |object: &Json| {
            Some(TopicPermission {
                user: text(&object["user"])?,
                exchange: text(&object["exchange"])?,
                write: text(&object["write"])?,
                read: text(&object["read"])?,
            })
        };
        self.add_to_vhosts(permissions, decode, |of_vhost| &mut of_vhost.topics);
    }

    /// Puts each entry into the list that `list_in` picks in its vhost. If any entry lacks a field,
    /// all stay unread, because a partial list would give a wrong answer for some user.
    fn add_to_vhosts<T>(
        &mut self,
        entries: &[Json],
        decode: impl Fn(&Json) -> Option<T>,
        list_in: fn(&mut Permissions) -> &mut Option<Vec<T>>,
    ) {
        let with_vhost = |entry: &Json| Some((text(&entry["vhost"])?, decode(entry)?));
        let Some(entries) = entries.iter().map(with_vhost).collect::<Option<Vec<_>>>() else {
            return;
        };
        for vhost in self.snapshot.vhosts.values_mut() {
            // `None` means unread. An empty list says that the vhost has none.
            *list_in(&mut vhost.permissions) = Some(Vec::new());
        }
        for (vhost, permission) in entries {
            if let Some(vhost) = self.snapshot.vhosts.get_mut(&vhost) {
                let list = list_in(&mut vhost.permissions).get_or_insert_default();
                list.push(permission);
            }
        }
    }
}
