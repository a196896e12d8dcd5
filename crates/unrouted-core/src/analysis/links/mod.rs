//! Finds shovels and federation links that do not run, or that run and lose messages.
//!
//! A link can connect any two vhosts, so these rules look at a whole snapshot. A *feed* is one
//! upstream of one federated exchange or queue.
//!
//! A *site* is where one end of a link is: a vhost of this cluster, or somewhere else. A *static*
//! shovel is declared in a node's config file, and belongs to no vhost.

mod dead_end;
mod down;
mod exchange_types;
mod far_end;
mod health;
mod history;
mod second_look;
mod shovel_loop;
#[cfg(test)]
mod tests;
mod unresolved;

use std::collections::BTreeMap;

pub use health::LinkHealth;
pub(crate) use health::health;
pub use second_look::LinkLooks;

use crate::model::coverage::Gap;
use crate::model::finding::{Finding, Involved, OtherVhosts, Severity};
use crate::model::name::Name;
use crate::model::rule::Rule;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Binding, Destination, Extent};
use crate::routing::links::{Feed, LinkIndex, ResolvedShovel, Site};
use crate::routing::route::Router;

#[derive(Default)]
pub(crate) struct LinkResults {
    pub(crate) findings: Vec<Finding>,
    pub(crate) gaps: Vec<Gap>,
    /// The rules that did not look at everything, each with a vhost.
    pub(crate) unfinished: Vec<(Rule, Name)>,
}

pub(crate) fn check<'a>(snapshot: &'a Snapshot, links: &LinkIndex<'a>) -> LinkResults {
    let context = LinkContext::new(snapshot, links);
    let mut results = LinkResults::default();
    down::check(&context, &mut results);
    unresolved::check(&context, &mut results);
    dead_end::check(&context, &mut results);
    shovel_loop::check(&context, &mut results);
    results
}

/// Whether the snapshot has the definitions of the links that are reported under this vhost. The
/// empty name stands for the static shovels.
pub(crate) fn were_read(snapshot: &Snapshot, vhost: &Name) -> bool {
    if vhost.is_empty() {
        return snapshot.links.static_shovels.is_some();
    }
    // The links of a deleted vhost are gone with it.
    snapshot.vhosts.get(vhost).is_none_or(|vhost| {
        let links = &vhost.links;
        links.shovels.is_some() && links.upstreams.is_some()
    })
}

struct LinkContext<'c, 'a> {
    snapshot: &'a Snapshot,
    links: &'c LinkIndex<'a>,
    /// For each vhost in which a shovel has an end, unless some of its bindings are not known.
    routers: BTreeMap<&'a Name, Router<'a>>,
}

impl<'c, 'a> LinkContext<'c, 'a> {
    fn new(snapshot: &'a Snapshot, links: &'c LinkIndex<'a>) -> Self {
        let coverage = snapshot.coverage();
        let mut routers = BTreeMap::new();
        for shovel in links.shovels() {
            for site in [shovel.source_site, shovel.destination_site] {
                if let Site::Here(name) = site
                    && !routers.contains_key(name)
                    && let Some(vhost) = snapshot.vhosts.get(name)
                    && vhost.known.bindings != Extent::Unread
                    && coverage.queues_with_hidden_bindings(name).is_empty()
                {
                    routers.insert(name, Router::of(snapshot, name, vhost));
                }
            }
        }
        Self {
            snapshot,
            links,
            routers,
        }
    }

    /// Whether the snapshot was read from a broker. Files do not say whether a link runs.
    fn is_live(&self) -> bool {
        self.snapshot.taken_at.is_some()
    }

    /// The vhost at one end of a shovel, with its router, if that vhost was read.
    fn router_at(&self, site: Site<'a>) -> Option<(&'a Name, &Router<'a>)> {
        let Site::Here(vhost) = site else {
            return None;
        };
        Some((vhost, self.routers.get(vhost)?))
    }

    /// The bindings that lead to a queue, each with its exchange.
    fn bindings_to(router: &Router<'a>, queue: &Name) -> Vec<(&'a Name, &'a Binding)> {
        router
            .bindings_to(&Destination::queue(queue.clone()))
            .to_vec()
    }

    /// The vhost under which a shovel is reported. It is the one that declares the shovel, or the
    /// empty name for a static shovel. If only some vhosts were asked for, it is one of those, and
    /// `None` means that the shovel has nothing to do with them.
    fn vhost_of(&self, shovel: &ResolvedShovel<'a>) -> Option<Name> {
        let is_read = |vhost: &&Name| self.snapshot.vhosts.contains_key(*vhost);
        match shovel.vhost {
            Some(vhost) if is_read(&vhost) => return Some(vhost.clone()),
            None if self.snapshot.only_vhost.is_none() => return Some(Name::default()),
            _ => {}
        }
        // The declaring vhost was left out, or the shovel is static and only one vhost was asked
        // for. So take a vhost in which the shovel has an end.
        vhosts_of(shovel).find(is_read).cloned()
    }

    /// Such as `shovel "a"`. It names the declaring vhost if the finding is under another one.
    fn shovel_title(&self, shovel: &ResolvedShovel<'a>) -> String {
        let name = shovel.name();
        match shovel.vhost {
            None => format!("static shovel {name}"),
            Some(vhost) if self.snapshot.vhosts.contains_key(vhost) => format!("shovel {name}"),
            Some(vhost) => format!("shovel {name} of vhost {vhost}"),
        }
    }

    /// `None` if the shovel has nothing to do with the vhosts that were asked for.
    fn shovel_finding(
        &self,
        shovel: &ResolvedShovel<'a>,
        rule: Rule,
        severity: Severity,
        message: String,
        advice: impl Into<String>,
    ) -> Option<Finding> {
        let name = shovel.name().clone();
        let involved = match shovel.vhost {
            Some(_) => Involved::Shovel(name.clone()),
            None => Involved::StaticShovel(name.clone()),
        };
        let mut finding = Finding::new(rule, severity, &self.vhost_of(shovel)?, message, advice);
        finding.link = Some(name);
        Some(with_other_vhosts(
            finding.involving(involved),
            vhosts_of(shovel),
        ))
    }
}

/// The vhosts of this cluster that a shovel is declared in, or may connect.
fn vhosts_of<'a>(shovel: &ResolvedShovel<'a>) -> impl Iterator<Item = &'a Name> {
    let sites = [shovel.source_site, shovel.destination_site].into_iter();
    let nearby = sites.filter(|site| site.may_be_here());
    nearby.filter_map(Site::vhost).chain(shovel.vhost)
}

/// Records which vhosts the finding's text can tell about, for users who may not see them.
fn with_other_vhosts<'v>(
    mut finding: Finding,
    vhosts: impl IntoIterator<Item = &'v Name>,
) -> Finding {
    let others = vhosts.into_iter().filter(|vhost| **vhost != finding.vhost);
    let names: Vec<Name> = others.cloned().collect();
    // This replaces the result of an earlier call, which the copy below must not carry either.
    finding.other_vhosts = None;
    if names.is_empty() {
        return finding;
    }
    let without_them = Finding {
        message: "a shovel or a federation link that also uses another vhost has a problem".into(),
        advice: "Ask somebody who may see both vhosts to look at this finding.".into(),
        details: Vec::new(),
        link: None,
        witness_key: None,
        witness_headers: None,
        ..finding.clone()
    };
    finding.other_vhosts = Some(Box::new(OtherVhosts {
        names,
        without_them,
    }));
    finding
}

fn federation_title(upstream: &Name, downstream: &Destination) -> String {
    format!("the federation link from upstream {upstream} to {downstream}")
}

fn feed_title(feed: &Feed<'_>) -> String {
    federation_title(&feed.upstream.name, &feed.downstream)
}

impl Finding {
    fn at_federation_link(mut self, upstream: &Name, downstream: &Destination) -> Self {
        self.link = Some(upstream.clone());
        let finding = self.involving(Involved::Upstream(upstream.clone()));
        if downstream.is_queue() {
            finding.at_destination(downstream)
        } else {
            finding.at_exchange(&downstream.name)
        }
    }
}

fn feed_finding(
    feed: &Feed<'_>,
    rule: Rule,
    severity: Severity,
    message: String,
    advice: impl Into<String>,
) -> Finding {
    let finding = Finding::new(rule, severity, feed.vhost, message, advice)
        .at_federation_link(&feed.upstream.name, &feed.downstream);
    if !feed.site.may_be_here() {
        return finding;
    }
    with_other_vhosts(finding, feed.site.vhost())
}
