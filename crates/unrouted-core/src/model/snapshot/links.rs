//! The links of a whole snapshot. A shovel is declared in one vhost, and can connect any two.

use super::Snapshot;
use crate::model::links::Shovel;
use crate::model::name::Name;

impl Snapshot {
    /// Every shovel that was read, with the vhost that declares it. A static shovel has none.
    pub(crate) fn shovels(&self) -> impl Iterator<Item = (Option<&Name>, &Shovel)> {
        let dynamic = self.vhosts.iter().flat_map(|(name, vhost)| {
            let shovels = vhost.links.shovels.iter().flatten();
            shovels.map(move |shovel| (Some(name), shovel))
        });
        let elsewhere = self.links.declared_elsewhere.iter();
        let static_shovels = self.links.static_shovels.iter().flatten();
        dynamic
            .chain(elsewhere.map(|(vhost, shovel)| (Some(vhost), shovel)))
            .chain(static_shovels.map(|shovel| (None, shovel)))
    }
}
