//! Whether each shovel and each federation upstream is up, by the same evidence as `link-down`.
//!
//! A *feed* is one upstream of one federated exchange or queue.

use std::collections::BTreeMap;

use super::{LinkContext, LinkResults, down};
use crate::model::finding::Involved;
use crate::model::links::LinkStatus;
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::routing::links::{FeedProblem, LinkIndex};

const SHOVEL: &str = "shovel";
const FEDERATION: &str = "federation";

/// A shovel, or all the federation links from one upstream.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LinkHealth {
    /// Empty for a shovel in a node's config file.
    pub vhost: Name,
    /// The name of the shovel or the upstream.
    pub name: Name,
    /// `shovel` or `federation`.
    pub kind: &'static str,
    pub is_up: bool,
}

/// Of several links with one name, the greatest state counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum State {
    Up,
    Unknown,
    Down,
}

/// A link whose state is not known is left out.
pub(crate) fn health(snapshot: &Snapshot) -> Vec<LinkHealth> {
    let links = LinkIndex::new(snapshot);
    let context = LinkContext::new(snapshot, &links);
    let mut states = BTreeMap::new();
    let mut note = |vhost: &Name, name: &Name, kind: &'static str, state: State| {
        let key = (vhost.clone(), name.clone(), kind);
        let known = states.entry(key).or_insert(state);
        *known = state.max(*known);
    };
    for shovel in links.shovels() {
        if let Some(vhost) = context.vhost_of(shovel) {
            note(
                &vhost,
                shovel.name(),
                SHOVEL,
                up_or_unknown(shovel.status()),
            );
        }
    }
    for feed in links.feeds() {
        let state = up_or_unknown(feed.status);
        note(feed.vhost, &feed.upstream.name, FEDERATION, state);
    }
    // An account that may not read upstreams still sees the states of their links.
    for (name, vhost) in &snapshot.vhosts {
        if vhost.links.upstreams.is_none() {
            for link in vhost.links.federation.iter().flatten() {
                let state = up_or_unknown(Some(&link.status));
                note(name, &link.upstream, FEDERATION, state);
            }
        }
    }
    for unresolved in links.unresolved() {
        if let FeedProblem::NoSuchUpstream(name)
        | FeedProblem::NoSuchSet(name)
        | FeedProblem::NoSuchSetMember { upstream: name, .. } = unresolved.problem
        {
            note(unresolved.vhost, name, FEDERATION, State::Down);
        }
    }
    let mut results = LinkResults::default();
    down::check(&context, &mut results);
    for finding in &results.findings {
        match finding.involved.as_deref() {
            Some(Involved::Shovel(name) | Involved::StaticShovel(name)) => {
                note(&finding.vhost, name, SHOVEL, State::Down);
            }
            Some(Involved::Upstream(name)) => note(&finding.vhost, name, FEDERATION, State::Down),
            _ => {}
        }
    }

    states.retain(|_, state| *state != State::Unknown);
    let to_health = |((vhost, name, kind), state)| LinkHealth {
        vhost,
        name,
        kind,
        is_up: state == State::Up,
    };
    states.into_iter().map(to_health).collect()
}

/// Only a finding says that a link is down.
fn up_or_unknown(status: Option<&LinkStatus>) -> State {
    match status {
        Some(LinkStatus::Running) => State::Up,
        _ => State::Unknown,
    }
}
