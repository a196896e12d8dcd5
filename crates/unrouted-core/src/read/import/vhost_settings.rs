//! The links, permissions and users that the inputs declare, until their vhosts are known.
//!
//! An input is one file. A *list* here is all that one input has of one kind. It is complete for
//! the vhosts that it is about, so it also shows that a vhost has none of that kind.

use std::collections::BTreeSet;

use crate::model::links::LinkComponent;
use crate::model::name::Name;
use crate::model::permissions::{BrokerUser, TopicPermission, UserPermission};
use crate::model::snapshot::Snapshot;
use crate::model::topology::Vhost;
use crate::read::links::LinkParameter;

#[derive(Default)]
pub(super) struct VhostSettings {
    lists: Vec<SettingList>,
    users: Vec<BrokerUser>,
}

pub(super) struct SettingList {
    pub(super) kind: SettingKind,
    /// The vhosts that the list is about, besides those of its items. `None` is the vhost of an
    /// input that names none.
    pub(super) vhosts: Vec<Option<Name>>,
    pub(super) items: Vec<(Option<Name>, DeclaredSetting)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum SettingKind {
    Link(LinkComponent),
    Permission,
    TopicPermission,
}

pub(super) enum DeclaredSetting {
    Link(LinkParameter),
    Permission(UserPermission),
    TopicPermission(TopicPermission),
}

impl DeclaredSetting {
    pub(super) fn kind(&self) -> SettingKind {
        match self {
            Self::Link(parameter) => SettingKind::Link(parameter.component()),
            Self::Permission(_) => SettingKind::Permission,
            Self::TopicPermission(_) => SettingKind::TopicPermission,
        }
    }
}

impl VhostSettings {
    pub(super) fn list_count(&self) -> usize {
        self.lists.len()
    }

    pub(super) fn has_links(&self) -> bool {
        let is_link = |list: &SettingList| matches!(list.kind, SettingKind::Link(_));
        self.lists
            .iter()
            .any(|list| is_link(list) && !list.items.is_empty())
    }

    pub(super) fn add_list(&mut self, list: SettingList) {
        self.lists.push(list);
    }

    /// Adds a setting that says nothing about any vhost but its own.
    pub(super) fn add(&mut self, vhost: Option<Name>, setting: DeclaredSetting) {
        self.lists.push(SettingList {
            kind: setting.kind(),
            vhosts: Vec::new(),
            items: vec![(vhost, setting)],
        });
    }

    pub(super) fn add_user(&mut self, user: BrokerUser) {
        self.users.push(user);
    }

    /// Adds everything to the snapshot. Where inputs disagree, the first wins.
    pub(super) fn merge(self, fallback_vhost: &Name, snapshot: &mut Snapshot) {
        let resolve = |vhost: Option<Name>| vhost.unwrap_or_else(|| fallback_vhost.clone());
        let mut lists = self.lists;
        // Links go first (`false` sorts before `true`). A link can add its vhost to the snapshot,
        // and a permission is kept only if its vhost is there already.
        lists.sort_by_key(|list| !matches!(list.kind, SettingKind::Link(_)));
        for list in lists {
            for (vhost, setting) in list.items {
                add_setting(snapshot, &resolve(vhost), setting);
            }
            for vhost in list.vhosts {
                if let Some(vhost) = snapshot.vhosts.get_mut(&resolve(vhost)) {
                    mark_read(vhost, list.kind);
                }
            }
        }
        for vhost in snapshot.vhosts.values_mut() {
            vhost.permissions.restore_order();
        }
        snapshot.accounts.users = complete_users(self.users, snapshot);
    }
}

fn add_setting(snapshot: &mut Snapshot, vhost_name: &Name, setting: DeclaredSetting) {
    match (setting, snapshot.vhosts.get_mut(vhost_name)) {
        (DeclaredSetting::Link(parameter), _) => parameter.add_to(snapshot, vhost_name),
        (DeclaredSetting::Permission(permission), Some(vhost)) => {
            let users = vhost.permissions.users.get_or_insert_default();
            users.push(permission);
        }
        (DeclaredSetting::TopicPermission(permission), Some(vhost)) => {
            let topics = vhost.permissions.topics.get_or_insert_default();
            topics.push(permission);
        }
        // A permission for a vhost that the snapshot does not have is dropped.
        (_, None) => {}
    }
}

/// Records that this kind of setting was read for the vhost, even if the vhost has none.
fn mark_read(vhost: &mut Vhost, kind: SettingKind) {
    match kind {
        SettingKind::Link(component) => vhost.links.mark_read(component),
        SettingKind::Permission => {
            vhost.permissions.users.get_or_insert_default();
        }
        SettingKind::TopicPermission => {
            vhost.permissions.topics.get_or_insert_default();
        }
    }
}

/// The users, sorted, or `None` if some may be missing. People remove users from an export before
/// they share it. So an empty list, or one that lacks a user who has a permission, does not show
/// which users exist.
fn complete_users(mut users: Vec<BrokerUser>, snapshot: &Snapshot) -> Option<Vec<BrokerUser>> {
    users.sort_by(|left, right| left.name.cmp(&right.name));
    users.dedup_by(|later, first| later.name == first.name);
    let names: BTreeSet<&Name> = users.iter().map(|user| &user.name).collect();
    let vhosts = snapshot.vhosts.values();
    let mut permissions = vhosts.flat_map(|vhost| vhost.permissions.users.iter().flatten());
    let is_complete = permissions.all(|permission| names.contains(&permission.user));
    (is_complete && !users.is_empty()).then_some(users)
}
