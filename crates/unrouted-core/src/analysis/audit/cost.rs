//! Which of its keys a dead binding really costs its queue.

use super::{Audit, Fault};
use crate::model::finding::{Cost, Finding};
use crate::model::name::Name;
use crate::model::topology::ExchangeType;
use crate::model::value::Table;
use crate::routing::keyset::{Answer, Goal, Keys, Network, Query};
use crate::routing::route::Router;

/// Other bindings may carry some of the keys, which one example cannot show.
pub(super) fn add_cost(
    audit: &Audit<'_>,
    router: &Router<'_>,
    fault: &Fault,
    finding: &mut Finding,
) {
    let (kind, queue) = (router.kind(&fault.exchange), &fault.binding.destination);
    if kind != Some(ExchangeType::Topic) || !queue.is_queue() {
        return;
    }
    let headers = Table::default();
    let (mut lost, mut carried) = (None::<Name>, None::<Name>);
    let mut overlays: Vec<_> = fault
        .nodes
        .iter()
        .map(|node| &audit.overlays[*node])
        .collect();
    overlays.dedup();
    for overlay in overlays {
        let mut query = Query::new(Keys::of(kind, &fault.binding), &headers);
        let slice = query.slice(
            Network { router, overlay },
            &fault.exchange,
            Goal::Queue(&queue.name),
        );
        for (answer, example) in [
            (query.missing(&slice), &mut lost),
            (query.reaching(&slice), &mut carried),
        ] {
            if matches!(answer, Answer::Undecided(_)) {
                return;
            }
            *example = example.take().or(answer.found());
        }
    }
    let (cost, sentence) = match (&lost, carried) {
        (None, _) => (
            Cost::None,
            format!(
                "For now it costs {queue} nothing: other routes carry every key that it matches."
            ),
        ),
        (Some(_), None) => (
            Cost::All,
            format!("It costs {queue} every key that it matches."),
        ),
        (Some(lost), Some(carried)) => (
            Cost::Some,
            format!(
                "It costs {queue} some of its keys: {lost} is lost, and {carried} is still carried."
            ),
        ),
    };
    if let Some(lost) = lost.filter(|_| finding.still_carried == Some(true)) {
        finding.details.pop();
        (finding.witness_key, finding.still_carried) = (Some(lost), Some(false));
    }
    // Of a key without wildcards the example has said it all.
    if crate::routing::route::topic::words(&fault.binding.key)
        .any(crate::routing::route::topic::is_wildcard)
    {
        finding.details.push(sentence);
    }
    finding.lost_keys = Some(cost);
}
