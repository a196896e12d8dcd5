//! Joins what the nodes report about their links with what is declared.

use std::collections::BTreeMap;

use super::errors::best_of;
use crate::model::links::{FederationLink, LinkStatus};
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::Destination;

/// The reports about shovels, by vhost and name. A static shovel has no vhost.
#[derive(Default)]
pub(crate) struct ShovelStates(BTreeMap<(Option<Name>, Name), LinkStatus>);

impl ShovelStates {
    /// Adds one node's report. Of several reports about a shovel, running wins over down, and down
    /// over starting. So `Starting` is the value to begin with.
    pub(crate) fn add(&mut self, vhost: Option<Name>, name: Name, status: LinkStatus) {
        let known = self.0.entry((vhost, name)).or_insert(LinkStatus::Starting);
        best_of(known, status);
    }

    /// Gives every shovel its status, or `unreported` if no node has one for it.
    pub(crate) fn apply(&self, snapshot: &mut Snapshot, unreported: Option<LinkStatus>) {
        // A snapshot keeps shovels in four lists. Collect them all, each with its vhost.
        let mut shovels = Vec::new();
        for (name, vhost) in &mut snapshot.vhosts {
            let declared = vhost.links.shovels.iter_mut().flatten();
            let all = declared.chain(&mut vhost.links.reported_shovels);
            shovels.extend(all.map(|shovel| (Some(name.clone()), shovel)));
        }
        for (vhost, shovel) in &mut snapshot.links.declared_elsewhere {
            shovels.push((Some(vhost.clone()), shovel));
        }
        let static_shovels = snapshot.links.static_shovels.iter_mut().flatten();
        shovels.extend(static_shovels.map(|shovel| (None, shovel)));
        for (vhost, shovel) in shovels {
            let reported = self.0.get(&(vhost, shovel.name.clone()));
            shovel.status = reported.or(unreported.as_ref()).cloned();
        }
    }
}

/// What tells one federation link from another. A set can name one upstream twice, with two
/// different exchanges or queues there.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FederationKey {
    pub(crate) vhost: Name,
    pub(crate) upstream: Name,
    pub(crate) downstream: Destination,
    pub(crate) upstream_object: Option<Name>,
}

#[derive(Default)]
pub(crate) struct FederationStates(BTreeMap<FederationKey, LinkStatus>);

impl FederationStates {
    pub(crate) fn add(&mut self, key: FederationKey, status: LinkStatus) {
        best_of(self.0.entry(key).or_insert(LinkStatus::Starting), status);
    }

    /// Gives every vhost the list of its links. A vhost without links gets an empty list, because
    /// `None` would mean that they were not read.
    pub(crate) fn apply(self, snapshot: &mut Snapshot) {
        for vhost in snapshot.vhosts.values_mut() {
            vhost.links.federation = Some(Vec::new());
        }
        for (key, status) in self.0 {
            if let Some(vhost) = snapshot.vhosts.get_mut(&key.vhost) {
                let links = vhost.links.federation.get_or_insert_default();
                links.push(FederationLink {
                    upstream: key.upstream,
                    downstream: key.downstream,
                    status,
                });
            }
        }
    }
}
