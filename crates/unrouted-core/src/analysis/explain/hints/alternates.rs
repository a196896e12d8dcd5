//! An alternate exchange was meant to catch the message, and did not.

use super::{Fix, Hint, Inquiry, Rank};
use crate::model::name::Name;
use crate::model::phrase::list;
use crate::model::spelling::{EXCHANGE_ARGUMENTS, is_slip, misspelt};
use crate::model::value::Value;
use crate::routing::policy::{ALTERNATE, Object};
use crate::routing::route::Hop;

pub(super) fn hints(inquiry: &Inquiry<'_, '_>) -> Vec<Hint> {
    let of_hop =
        |hop: &Hop<'_>| match (hop.alternate, inquiry.router.alternate(hop.exchange).name()) {
            (Some(_), _) => taken(inquiry, hop),
            (None, Some((alternate, _))) => suppressed(inquiry, hop, alternate),
            (None, None) if hop.matched.is_empty() => never_set(inquiry, hop.exchange),
            (None, None) => None,
        };
    inquiry.hops().filter_map(of_hop).collect()
}

/// With a queue named, a net that would have led to it is the cause. Without one, a slip in the key comes first.
fn rank(inquiry: &Inquiry<'_, '_>, fix: &Option<Fix>) -> Rank {
    match (&inquiry.intended, fix) {
        (Some(_), Some(_)) => Rank::Slip,
        (Some(_), None) => Rank::Aside,
        (None, _) => Rank::Net,
    }
}

fn with_alternate(
    inquiry: &Inquiry<'_, '_>,
    exchange: &Name,
    alternate: &Name,
    summary: String,
) -> Option<Fix> {
    inquiry
        .works_if(|overlay| overlay.alternate(exchange, alternate))
        .then(|| Fix::new(summary))
}

fn taken(inquiry: &Inquiry<'_, '_>, hop: &Hop<'_>) -> Option<Hint> {
    let ((alternate, origin), exchange) = (hop.alternate?, hop.exchange);
    let start = format!(
        "No binding of exchange {exchange} matches, and its alternate exchange {alternate} (set by {origin})"
    );
    if !inquiry.router.knows(alternate) {
        let mut like = inquiry
            .router
            .vhost
            .exchanges
            .keys()
            .filter(|name| is_slip(name, alternate));
        let fix = like.find_map(|name| {
            with_alternate(
                inquiry,
                exchange,
                name,
                format!("make {name} the alternate exchange"),
            )
        });
        let rank = if inquiry.upstream.contains(exchange) {
            rank(inquiry, &fix)
        } else {
            rank(inquiry, &fix).min(Rank::Net)
        };
        return Some(Hint::new(
            rank,
            "alternate-missing",
            format!("{start} does not exist."),
            [fix],
        ));
    }
    let there = inquiry
        .route
        .hops
        .iter()
        .find(|hop| hop.exchange == alternate)?;
    let on_the_way = inquiry.intended.is_none() || inquiry.upstream.contains(alternate);
    let culprit = format!(
        "{start} has no binding for it either. An alternate exchange is usually a fanout, so that it takes every key."
    );
    (there.matched.is_empty() && on_the_way)
        .then(|| Hint::new(Rank::Net, "alternate-also-misses", culprit, []))
}

fn suppressed(inquiry: &Inquiry<'_, '_>, hop: &Hop<'_>, alternate: &Name) -> Option<Hint> {
    let (exchange, matched) = (hop.exchange, list(&hop.matched));
    let works = inquiry.works_if(|overlay| {
        hop.matched.iter().fold(overlay, |overlay, binding| {
            overlay.unbinding(exchange, binding)
        })
    });
    let culprit = format!(
        "Exchange {exchange} does not use its alternate exchange {alternate}, because the binding {matched} matches. Any match \
         suppresses the alternate, also a catch-all's or one that leads nowhere."
    );
    let fix = works.then(|| Fix::new(format!("remove or narrow the binding {matched}")));
    Hint::new(rank(inquiry, &fix), "alternate-suppressed", culprit, [fix]).if_fixable()
}

fn never_set(inquiry: &Inquiry<'_, '_>, name: &Name) -> Option<Hint> {
    let (name, exchange) = inquiry.router.vhost.exchange_entry(name)?;
    let slips = exchange
        .arguments
        .as_ref()
        .map(|arguments| misspelt(arguments, &EXCHANGE_ARGUMENTS))
        .unwrap_or_default();
    if let Some((given, Value::LongStr(alternate), _)) = slips
        .into_iter()
        .find(|(.., meant)| *meant == ALTERNATE.argument)
    {
        let culprit = format!(
            "Exchange {name} has no alternate exchange: its argument {given} is misspelt, and the broker ignores it. The name is \"alternate-exchange\"."
        );
        let fix = with_alternate(
            inquiry,
            name,
            alternate,
            format!("set \"alternate-exchange\" to {alternate} with a policy"),
        );
        return Some(Hint::new(
            rank(inquiry, &fix),
            "misspelt-argument",
            culprit,
            [fix],
        ));
    }
    let (hidden, winner) = inquiry
        .router
        .policies
        .hidden(Object::exchange(name, exchange), ALTERNATE)?;
    let alternate = hidden.definition.get(ALTERNATE.policy)?.as_text()?;
    let culprit = format!(
        "Policy {} would give exchange {name} the alternate exchange {alternate}, but policy {} hides it: only one policy applies.",
        hidden.name, winner.name
    );
    let fix = with_alternate(
        inquiry,
        name,
        alternate,
        format!("add \"alternate-exchange\" to policy {}", winner.name),
    );
    Some(Hint::new(
        rank(inquiry, &fix),
        "hidden-policy",
        culprit,
        [fix],
    ))
}
