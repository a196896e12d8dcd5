//! Removes from a snapshot what an account without the `administrator` tag may not know.
//!
//! A *link* is a shovel or a federation link. A shovel's *ends* are its source and its destination,
//! and an *upstream* is where a federation link takes messages from. Each of those can be in a
//! vhost that the account may not see, which is then *hidden*.

use std::collections::BTreeSet;

use super::Snapshot;
use crate::model::clients::Clients;
use crate::model::links::{
    BrokerAddress, LinkStatus, Links, Shovel, ShovelDestination, ShovelEnd, ShovelSource,
};
use crate::model::name::Name;
use crate::model::permissions::{Accounts, Permissions};

/// Stands for an error that may name an object in a vhost that the reader may not see.
const HIDDEN_ERROR: &str = "its error is shown only to administrators, because it can name \
                            another vhost";

impl Snapshot {
    /// Leaves only what an account without the `administrator` tag may know, if it may see the
    /// vhosts for which `may_see` returns true.
    ///
    /// Unlike [`Self::retain_vhosts`], this also removes what links say about the other vhosts, and
    /// all users, permissions and clients.
    pub fn restrict_to(&mut self, may_see: impl Fn(&Name) -> bool) {
        let hidden = self.hidden_vhosts_named_by_links(&may_see);
        self.retain_vhosts(&may_see);
        self.accounts = Accounts::default();
        for vhost in self.vhosts.values_mut() {
            vhost.permissions = Permissions::default();
            vhost.clients = Clients::default();
            let links = &mut vhost.links;
            let shovels = links.shovels.iter_mut().flatten();
            for shovel in shovels.chain(&mut links.reported_shovels) {
                hide_ends(shovel, &hidden);
            }
            hide_upstreams(links, &hidden);
        }
        // These shovels are declared in a vhost that is no longer in the snapshot. Its name and the
        // shovel's name are removed too.
        for (vhost, shovel) in &mut self.links.declared_elsewhere {
            *vhost = Name::default();
            shovel.name = Name::default();
            hide_ends(shovel, &hidden);
        }
        for shovel in self.links.static_shovels.iter_mut().flatten() {
            hide_ends(shovel, &hidden);
        }
        if let Some(protocols) = &mut self.protocols {
            if let Some(mqtt) = &mut protocols.mqtt {
                mqtt.default_vhost.take_if(|vhost| !may_see(vhost));
            }
            if let Some(stomp) = &mut protocols.stomp {
                stomp.default_vhost.take_if(|vhost| !may_see(vhost));
            }
        }
    }

    /// The vhosts that the address of a link names, and that the account may not see.
    fn hidden_vhosts_named_by_links(&self, may_see: impl Fn(&Name) -> bool) -> BTreeSet<Name> {
        let upstreams = self
            .vhosts
            .values()
            .flat_map(|vhost| &vhost.links.upstreams);
        let of_upstreams = upstreams.flatten().flat_map(|upstream| &upstream.addresses);
        let of_shovels = self.shovels().flat_map(|(_, shovel)| shovel.addresses());
        let mut hidden = BTreeSet::new();
        for address in of_upstreams.chain(of_shovels) {
            // A vhost of another broker is not hidden. This one may be ours if the address has no
            // host, if we have a vhost of that name, or if we may have one that was not read.
            let may_be_here = address.host_and_port.is_none()
                || self.vhosts.contains_key(&address.vhost)
                || self.coverage().hides_vhost(&address.vhost);
            if may_be_here && !may_see(&address.vhost) {
                hidden.insert(address.vhost.clone());
            }
        }
        hidden
    }
}

fn is_hidden(addresses: &[BrokerAddress], hidden: &BTreeSet<Name>) -> bool {
    let mut vhosts = addresses.iter().map(|address| &address.vhost);
    vhosts.any(|vhost| hidden.contains(vhost))
}

fn hide_upstreams(links: &mut Links, hidden: &BTreeSet<Name>) {
    for upstream in links.upstreams.iter_mut().flatten() {
        if !is_hidden(&upstream.addresses, hidden) {
            continue;
        }
        upstream.addresses.clear();
        upstream.exchange = None;
        upstream.queue = None;
        let sets = links.upstream_sets.iter_mut();
        for member in sets.flat_map(|set| &mut set.members) {
            if member.upstream == upstream.name {
                member.exchange = None;
                member.queue = None;
            }
        }
        for link in links.federation.iter_mut().flatten() {
            if link.upstream == upstream.name {
                hide_error(&mut link.status);
            }
        }
    }
}

fn hide_ends(shovel: &mut Shovel, hidden: &BTreeSet<Name>) {
    if is_hidden(&shovel.source.addresses, hidden) {
        shovel.source = ShovelEnd::hidden(ShovelSource::Address(Name::default()));
    }
    if is_hidden(&shovel.destination.addresses, hidden) {
        shovel.destination = ShovelEnd::hidden(ShovelDestination::Address(Name::default()));
    }
    // An end has no addresses if it is hidden or was not read, and then the error may name it.
    let may_name_hidden =
        shovel.source.addresses.is_empty() || shovel.destination.addresses.is_empty();
    if may_name_hidden && let Some(status) = &mut shovel.status {
        hide_error(status);
    }
}

fn hide_error(status: &mut LinkStatus) {
    if let LinkStatus::Down { error } = status {
        *error = HIDDEN_ERROR.into();
    }
}
