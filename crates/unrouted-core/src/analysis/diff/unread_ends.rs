//! The changed links whose effect cannot be told, because one of their ends was not read.
//!
//! A *link* is a shovel or a federation link. A *feed* is one federation link, from an upstream to
//! the exchange or queue that it feeds. A *site* is the broker and vhost at one end of a link. Each
//! such change becomes a *gap*, which makes the diff incomplete.

use std::collections::BTreeSet;

use super::BeforeAndAfter;
use super::objects::{Object, ObjectChange};
use crate::analysis::explain::Explainer;
use crate::model::coverage::{Gap, GapKind};
use crate::model::name::Name;
use crate::model::topology::Destination;
use crate::routing::links::{Feed, Site};

pub(super) fn gaps(
    explainers: BeforeAndAfter<&Explainer<'_>>,
    changes: &[ObjectChange],
) -> Vec<Gap> {
    let mut gaps = Vec::new();
    for change in changes {
        let mut sides = explainers.both().into_iter();
        if let Some(site) = sides.find_map(|side| unread_end_of_shovel(side, change)) {
            gaps.push(gap(&change.vhost, &change.subject(), &site));
        }
    }
    // A policy can start or end a federation link, so the links themselves are compared.
    gaps.extend(gaps_for_feeds(explainers.before, explainers.after, changes));
    gaps.extend(gaps_for_feeds(explainers.after, explainers.before, changes));
    gaps
}

fn gap(vhost: &Name, subject: &str, site: &str) -> Gap {
    let message = format!(
        "it is not decided which queues gain or lose messages by the change to {subject} in vhost \
         {vhost}: one end of the link is at {site}, which was not read. Check by hand which \
         messages the link carries before and after the change"
    );
    Gap::new(GapKind::Undecided, message).in_vhost(vhost)
}

fn was_read(explainer: &Explainer<'_>, site: Site<'_>) -> bool {
    matches!(site, Site::Here(vhost) if explainer.prepared(vhost).is_some())
}

/// The end of the changed shovel that was not read, in words. `None` if both ends were read, if
/// this side lacks the shovel, or if the change is not to a shovel.
fn unread_end_of_shovel(explainer: &Explainer<'_>, change: &ObjectChange) -> Option<String> {
    let vhost = match change.object {
        Object::Shovel => Some(&change.vhost),
        // A static shovel is declared in no vhost, although its change is listed under one.
        Object::StaticShovel => None,
        _ => return None,
    };
    let mut shovels = explainer.links().shovels().iter();
    let shovel = shovels.find(|shovel| shovel.vhost == vhost && *shovel.name() == change.name)?;
    let mut sites = [shovel.source_site, shovel.destination_site].into_iter();
    let unread = sites.find(|site| !was_read(explainer, *site))?;
    Some(unread.to_string())
}

/// What decides which messages a federation link brings, apart from its upstream's own settings.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct FeedOutline<'a> {
    vhost: &'a Name,
    downstream: &'a Destination,
    upstream: &'a Name,
    source: &'a Destination,
    max_hops: u64,
}

impl<'a> FeedOutline<'a> {
    fn of(feed: &'a Feed<'_>) -> Self {
        Self {
            vhost: feed.vhost,
            downstream: &feed.downstream,
            upstream: &feed.upstream.name,
            source: &feed.source,
            max_hops: feed.max_hops,
        }
    }
}

/// The gaps for the federation links of one side that the other side lacks, or has differently.
fn gaps_for_feeds(
    side: &Explainer<'_>,
    other: &Explainer<'_>,
    changes: &[ObjectChange],
) -> Vec<Gap> {
    let other_feeds: BTreeSet<_> = other.links().feeds().iter().map(FeedOutline::of).collect();
    let changed_upstreams: BTreeSet<(&Name, &Name)> = changes
        .iter()
        .filter(|change| change.object == Object::Upstream)
        .map(|change| (&change.vhost, &change.name))
        .collect();
    let mut gaps = Vec::new();
    for feed in side.links().feeds() {
        let has_changed = !other_feeds.contains(&FeedOutline::of(feed))
            || changed_upstreams.contains(&(feed.vhost, &feed.upstream.name));
        if has_changed && !was_read(side, feed.site) {
            let subject = format!("the federation of {}", feed.downstream);
            gaps.push(gap(feed.vhost, &subject, &feed.site.to_string()));
        }
    }
    gaps
}
