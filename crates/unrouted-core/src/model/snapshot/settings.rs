//! The last step of a live read of links, permissions and users.

use super::Snapshot;
use crate::model::topology::Vhost;
use crate::model::unmodelled::UnmodelledKind;

impl Snapshot {
    /// Sorts the permissions and the users. It also counts links and permissions, because an older
    /// snapshot has only such counts to compare with.
    pub(crate) fn finish_settings(&mut self) {
        for vhost in self.vhosts.values_mut() {
            vhost.permissions.restore_order();
        }
        if let Some(users) = &mut self.accounts.users {
            users.sort();
        }
        self.count(UnmodelledKind::Shovel, |vhost| {
            vhost.links.shovels.as_ref().map(Vec::len)
        });
        self.count(UnmodelledKind::FederationUpstream, |vhost| {
            vhost.links.upstreams.as_ref().map(Vec::len)
        });
        self.count(UnmodelledKind::Permission, |vhost| {
            vhost.permissions.users.as_ref().map(Vec::len)
        });
        self.count(UnmodelledKind::TopicPermission, |vhost| {
            vhost.permissions.topics.as_ref().map(Vec::len)
        });
    }

    /// Records how many objects of this kind each vhost has. It records nothing if their list was
    /// not read in some vhost, where `count_in` gives `None`.
    fn count(&mut self, kind: UnmodelledKind, count_in: fn(&Vhost) -> Option<usize>) {
        let mut vhost_of_each = Vec::new();
        for (name, vhost) in &self.vhosts {
            let Some(count) = count_in(vhost) else {
                return;
            };
            vhost_of_each.extend(std::iter::repeat_n(name.clone(), count));
        }
        self.unmodelled.add(kind, vhost_of_each);
    }
}
