//! The upstreams that a federation policy selects (`rabbit_federation_upstream:upstreams`).
//!
//! An *upstream* says where federation gets messages from. A policy names one upstream, a *set* of
//! them, or a pattern for their names. The set `all` always exists, and holds every upstream of the
//! vhost. A *problem* is a reason why some part of that choice gives no upstream.

use pcre2::bytes::Regex;

use super::feed::FeedProblem;
use crate::model::links::{LinkComponent, Links, Upstream, UpstreamSet};
use crate::model::name::Name;
use crate::routing::policy::SettingName;

/// The key by which a policy selects upstreams. The broker allows only one of them in a policy.
#[derive(Clone, Copy)]
pub(super) enum Selector {
    Upstream,
    Set,
    Pattern,
}

pub(super) const SELECTORS: [Selector; 3] = [Selector::Upstream, Selector::Set, Selector::Pattern];

impl Selector {
    pub(super) fn setting(self) -> SettingName {
        let policy = match self {
            Self::Upstream => "federation-upstream",
            Self::Set => "federation-upstream-set",
            Self::Pattern => "federation-upstream-pattern",
        };
        // No argument federates an object, and only the name in a policy is ever looked up.
        SettingName {
            argument: policy,
            policy,
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct Selection<'a> {
    pub(super) upstreams: Vec<Selected<'a>>,
    pub(super) problems: Vec<FeedProblem<'a>>,
}

/// An upstream, with its settings after a set has overridden them.
#[derive(Clone, Copy)]
pub(super) struct Selected<'a> {
    pub(super) upstream: &'a Upstream,
    /// The exchange to receive from. `None` means the one with the federated exchange's name.
    pub(super) exchange: Option<&'a Name>,
    /// The queue to receive from. `None` means the one with the federated queue's name.
    pub(super) queue: Option<&'a Name>,
    pub(super) max_hops: u64,
}

impl<'a> Selection<'a> {
    fn problem(problem: FeedProblem<'a>) -> Self {
        Self {
            upstreams: Vec::new(),
            problems: vec![problem],
        }
    }

    /// These upstreams as they are declared, or `if_none`.
    fn of(upstreams: impl IntoIterator<Item = &'a Upstream>, if_none: FeedProblem<'a>) -> Self {
        let as_declared = |upstream: &'a Upstream| Selected {
            upstream,
            exchange: upstream.exchange.as_ref(),
            queue: upstream.queue.as_ref(),
            max_hops: upstream.max_hops,
        };
        let upstreams: Vec<_> = upstreams.into_iter().map(as_declared).collect();
        if upstreams.is_empty() {
            return Self::problem(if_none);
        }
        Self {
            upstreams,
            problems: Vec::new(),
        }
    }
}

/// The upstreams that a policy's `value` selects. If something seems to be missing, but may be
/// among the declarations that could not be read, the problem is `UnreadUpstreams` instead.
pub(super) fn select<'a>(links: &'a Links, selector: Selector, value: &'a Name) -> Selection<'a> {
    let mut selection = select_readable(links, selector, value);
    let unreadable = |component| {
        let all = links.unreadable.iter();
        all.filter(move |link| link.component == component)
    };
    let is_unreadable =
        |component, name: &Name| unreadable(component).any(|link| link.name == *name);
    // An upstream or a set whose declaration could not be read still exists on the broker.
    for problem in &mut selection.problems {
        let may_exist = match *problem {
            FeedProblem::NoSuchUpstream(upstream)
            | FeedProblem::NoSuchSetMember { upstream, .. } => {
                is_unreadable(LinkComponent::Upstream, upstream)
            }
            FeedProblem::NoSuchSet(set) => is_unreadable(LinkComponent::UpstreamSet, set),
            FeedProblem::EmptySet(_) | FeedProblem::NoMatch(_) => {
                unreadable(LinkComponent::Upstream).next().is_some()
            }
            // The other problems do not say that something is missing.
            _ => false,
        };
        if may_exist {
            *problem = FeedProblem::UnreadUpstreams;
        }
    }
    selection
}

fn select_readable<'a>(links: &'a Links, selector: Selector, value: &'a Name) -> Selection<'a> {
    let Some(upstreams) = &links.upstreams else {
        return Selection::problem(FeedProblem::UnreadUpstreams);
    };
    match selector {
        Selector::Upstream => {
            Selection::of(named(upstreams, value), FeedProblem::NoSuchUpstream(value))
        }
        Selector::Set if value == "all" => Selection::of(upstreams, FeedProblem::EmptySet(value)),
        Selector::Set => match links.upstream_sets.iter().find(|set| set.name == *value) {
            Some(set) => members(upstreams, set),
            None => Selection::problem(FeedProblem::NoSuchSet(value)),
        },
        Selector::Pattern => match matching(upstreams, value) {
            Some(matching) => Selection::of(matching, FeedProblem::NoMatch(value)),
            None => Selection::problem(FeedProblem::UnknownPattern(value)),
        },
    }
}

fn named<'a>(upstreams: &'a [Upstream], name: &Name) -> Option<&'a Upstream> {
    upstreams.iter().find(|upstream| upstream.name == *name)
}

fn members<'a>(upstreams: &'a [Upstream], set: &'a UpstreamSet) -> Selection<'a> {
    if set.members.is_empty() {
        return Selection::problem(FeedProblem::EmptySet(&set.name));
    }
    let mut selection = Selection::default();
    for member in &set.members {
        match named(upstreams, &member.upstream) {
            Some(upstream) => selection.upstreams.push(Selected {
                upstream,
                exchange: member.exchange.as_ref().or(upstream.exchange.as_ref()),
                queue: member.queue.as_ref().or(upstream.queue.as_ref()),
                max_hops: member.max_hops.unwrap_or(upstream.max_hops),
            }),
            None => selection.problems.push(FeedProblem::NoSuchSetMember {
                set: &set.name,
                upstream: &member.upstream,
            }),
        }
    }
    selection
}

/// `None` if the pattern cannot be evaluated here.
fn matching<'a>(upstreams: &'a [Upstream], pattern: &Name) -> Option<Vec<&'a Upstream>> {
    let pattern = Regex::new(str::from_utf8(pattern).ok()?).ok()?;
    let mut matching = Vec::new();
    for upstream in upstreams {
        if pattern.is_match(&upstream.name).ok()? {
            matching.push(upstream);
        }
    }
    Some(matching)
}
