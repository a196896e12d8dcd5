//! Finds federated exchanges whose bindings match less on an upstream exchange of another type.
//!
//! A link copies the downstream's bindings to the upstream exchange, whose own type then decides
//! what they match. A *feed* is one upstream of one federated exchange or queue.

use super::{LinkContext, feed_finding, feed_title};
use crate::model::finding::{Finding, Severity};
use crate::model::rule::Rule;
use crate::model::topology::{Binding, ExchangeType};
use crate::routing::links::{Feed, Site};
use crate::routing::route::topic;

pub(super) fn check_feed(context: &LinkContext<'_, '_>, feed: &Feed<'_>) -> Option<Finding> {
    let Site::Here(upstream_vhost) = feed.site else {
        return None;
    };
    if feed.source.is_queue() {
        return None;
    }
    let vhosts = &context.snapshot.vhosts;
    let downstream = vhosts.get(feed.vhost)?;
    let upstream = vhosts.get(upstream_vhost)?.exchange(&feed.source.name)?;
    let downstream_kind = downstream.exchange(&feed.downstream.name)?.kind()?;
    let bindings = downstream.bindings_from(&feed.downstream.name);
    let has_wildcard = |binding: &Binding| topic::words(&binding.key).any(topic::is_wildcard);
    let matches_any_key = |binding: &Binding| binding.key[..] == *b"#";
    // The pairs (upstream, downstream) in which a binding matches fewer messages upstream. A direct
    // exchange takes wildcards literally. Fanout and headers exchanges ignore the key, but direct
    // and topic exchanges compare it, and only `#` on a topic exchange matches all.
    let upstream_type = match (upstream.kind()?, downstream_kind) {
        _ if bindings.is_empty() => return None,
        (ExchangeType::Direct, ExchangeType::Topic) if bindings.iter().any(has_wildcard) => {
            "direct"
        }
        (ExchangeType::Direct, ExchangeType::Fanout | ExchangeType::Headers) => "direct",
        (ExchangeType::Topic, ExchangeType::Fanout | ExchangeType::Headers)
            if !bindings.iter().any(matches_any_key) =>
        {
            "topic"
        }
        _ => return None,
    };
    let message = format!(
        "{} misses messages, because the upstream {} in vhost {upstream_vhost} has another type \
         ({upstream_type})",
        feed_title(feed),
        feed.source
    );
    let advice = "Give both exchanges the same type. The link copies the downstream's bindings to \
                  the upstream exchange, where they match by the rules of that exchange's type.";
    Some(feed_finding(
        feed,
        Rule::DeadEndLink,
        Severity::Warning,
        message,
        advice,
    ))
}
