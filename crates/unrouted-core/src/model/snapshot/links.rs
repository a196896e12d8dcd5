//! The shovels of a whole snapshot. A shovel is declared in one vhost, and can connect any two.
//!
//! A shovel's *ends* are its source and its destination. Besides the shovels of each vhost, a
//! snapshot has three more kinds. A *static* one is declared in a node's config file, and so in no
//! vhost. A *reported* one is known only from its state, because the account may not read its
//! definition. One that is *declared elsewhere* has an end in the snapshot, but its own vhost was
//! left out.

use super::Snapshot;
use crate::model::links::Shovel;
use crate::model::name::Name;

impl Snapshot {
    /// Every shovel that was read, with the vhost that declares it. A static shovel has none.
    pub(crate) fn shovels(&self) -> impl Iterator<Item = (Option<&Name>, &Shovel)> {
        let dynamic = self.vhosts.iter().flat_map(|(name, vhost)| {
            let shovels = vhost.links.shovels.iter().flatten();
            let shovels = shovels.chain(&vhost.links.reported_shovels);
            shovels.map(move |shovel| (Some(name), shovel))
        });
        let elsewhere = self.links.declared_elsewhere.iter();
        let static_shovels = self.links.static_shovels.iter().flatten();
        dynamic
            .chain(elsewhere.map(|(vhost, shovel)| (Some(vhost), shovel)))
            .chain(static_shovels.map(|shovel| (None, shovel)))
    }

    /// Call it before the other vhosts are removed. Of the shovels that are not declared in a vhost
    /// that stays, it keeps those with an end in one.
    pub(super) fn retain_shovels(&mut self, keep: impl Fn(&Name) -> bool) {
        let has_end_in_kept = |shovel: &Shovel| {
            let mut addresses = shovel.addresses();
            addresses.any(|address| keep(&address.vhost))
        };
        let mut elsewhere = Vec::new();
        for (vhost, shovel) in self.shovels() {
            if let Some(vhost) = vhost
                && !keep(vhost)
                && has_end_in_kept(shovel)
            {
                elsewhere.push((vhost.clone(), shovel.clone()));
            }
        }
        self.links.declared_elsewhere = elsewhere;
        // If every vhost stays, so does a static shovel between two other brokers.
        if self.vhosts.keys().all(&keep) {
            return;
        }
        if let Some(shovels) = &mut self.links.static_shovels {
            shovels.retain(has_end_in_kept);
        }
    }
}
