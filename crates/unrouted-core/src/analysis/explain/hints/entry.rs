//! The message went in at the wrong place: another vhost, another exchange, or the default exchange.

use super::{Fix, Hint, Inquiry, Rank, follow, succeeds};
use crate::analysis::explain::{Explainer, Question};
use crate::model::name::Name;
use crate::model::phrase::list;
use crate::model::spelling::{is_slip, lowercase, without_blanks};
use crate::model::topology::Extent;
use crate::model::value::Value;
use crate::routing::route::{Message, Refusal};

pub(super) fn hints(inquiry: &Inquiry<'_, '_>) -> Vec<Hint> {
    let mut hints = Vec::from_iter(
        inquiry
            .route
            .refusal
            .map(|refusal| refused(inquiry, refusal)),
    );
    let elsewhere = other_vhosts(inquiry.explainer, inquiry.question);
    if elsewhere.is_empty() {
        hints.extend(missing_queue(inquiry));
    }
    // Where the exchange has bindings here, or the goal exists here, the same names in another vhost are likelier a twin stage.
    let has_own = inquiry.intended.as_ref().map_or(
        !inquiry
            .router
            .vhost
            .bindings_from(inquiry.message.exchange)
            .is_empty(),
        |queue| inquiry.router.vhost.has(queue) == Some(true),
    );
    hints.extend(elsewhere.into_iter().map(|hint| {
        if has_own {
            Hint {
                rank: Rank::Aside,
                ..hint
            }
        } else {
            hint
        }
    }));
    if inquiry.message.exchange.is_empty() && inquiry.route.refusal.is_none() {
        hints.extend(default_exchange(inquiry));
    } else if inquiry.route.refusal.is_none() {
        hints.extend(like_named(inquiry, Rank::Near));
    }
    hints
}

fn refused(inquiry: &Inquiry<'_, '_>, refusal: Refusal) -> Hint {
    let (exchange, vhost) = (Name::from(inquiry.message.exchange), inquiry.place.name);
    match refusal {
        Refusal::NoSuchExchange if exchange == *"amq.default" || exchange == *"(AMQP default)" => {
            let culprit = format!(
                "{exchange} names the default exchange only in the management UI and the HTTP API. Over AMQP its name is the \
                 empty string, so the broker closes the channel with 404."
            );
            Hint::new(Rank::Certain, "amq-default", culprit, [inquiry.with_exchange(&Name::default())])
        }
        Refusal::NoSuchExchange => like_named(inquiry, Rank::Certain).into_iter().next().unwrap_or_else(|| {
            let culprit =
                format!("There is no exchange {exchange} in vhost {vhost}, so the broker closes the channel with 404.");
            Hint { distance: 1, ..Hint::new(Rank::Certain, "missing-exchange", culprit, []) }
        }),
        Refusal::Internal => {
            let culprit = format!(
                "Exchange {exchange} is internal: only other exchanges may route into it, so the broker closes the channel with 403."
            );
            let sources = inquiry.router.upstream(inquiry.router.vhost.exchange_entry(&exchange).map(|(name, _)| name));
            Hint::new(
                Rank::Certain,
                "internal-exchange",
                culprit,
                [sources.into_iter().find_map(|source| inquiry.with_exchange(source))],
            )
        }
        Refusal::CopyHeader(name) => {
            let culprit =
                format!("The header {name} must be an array of keys, so the broker closes the channel with 406.");
            let wrapped = Value::Array(inquiry.message.headers.get(name).cloned().into_iter().collect());
            Hint::new(
                Rank::Certain,
                "copy-header",
                culprit,
                [inquiry.with_headers(&inquiry.message.headers.with(name, wrapped))],
            )
        }
    }
}

fn like_named(inquiry: &Inquiry<'_, '_>, rank: Rank) -> Vec<Hint> {
    let given = Name::from(inquiry.message.exchange);
    let exists = inquiry.router.knows(&given);
    let is_like = |name: &&Name| {
        **name != given && !name.is_empty() && (is_slip(name, &given) || is_affixed(name, &given))
    };
    let hint = |name: &Name| {
        let fix = inquiry.with_exchange(name);
        let culprit = match exists {
            true => format!(
                "Exchange {given} does not route it there, but the like-named exchange {name} does."
            ),
            false => format!(
                "There is no exchange {given}, so the broker closes the channel with 404. There is a like-named exchange {name}."
            ),
        };
        // An exchange that nothing is bound to was probably declared by the slip itself.
        let rank = if exists && inquiry.router.vhost.bindings_from(&given).is_empty() {
            Rank::Slip
        } else {
            rank
        };
        (fix.is_some() || !exists).then(|| Hint::new(rank, "like-named-exchange", culprit, [fix]))
    };
    let mut hints: Vec<Hint> = inquiry
        .router
        .vhost
        .all_exchanges()
        .map(|(name, _)| name)
        .filter(is_like)
        .take(20)
        .filter_map(hint)
        .collect();
    hints.sort_by_key(|hint| hint.fixes.is_empty());
    hints.truncate(2);
    hints
}

/// As `orders` is to `orders.exchange` or to `prod-orders`.
fn is_affixed(left: &[u8], right: &[u8]) -> bool {
    let (short, long) = if left.len() < right.len() {
        (left, right)
    } else {
        (right, left)
    };
    let joint = long
        .strip_prefix(short)
        .and_then(<[u8]>::first)
        .or_else(|| long.strip_suffix(short)?.last());
    joint.is_some_and(u8::is_ascii_punctuation)
}

pub(in crate::analysis::explain) fn other_vhosts(
    explainer: &Explainer<'_>,
    question: &Question<'_>,
) -> Vec<Hint> {
    let (here, exchange) = (
        Name::from(question.vhost),
        Name::from(question.message.exchange),
    );
    let could_route = |vhost: &crate::model::topology::Vhost| {
        vhost.bindings.contains_key(&exchange)
            || vhost.queues.contains_key(question.message.routing_key)
    };
    let others = explainer
        .topologies()
        .filter(|(name, vhost)| **name != here && could_route(vhost));
    let works = |place: &&crate::analysis::explain::Place| {
        succeeds(&place.router.route(&question.message), question.intended)
    };
    let hint = |place: &crate::analysis::explain::Place| {
        let queues = list(place.router.route(&question.message).queues);
        let culprit = format!(
            "The message went to vhost {here}. In vhost {}, exchange {exchange} routes it to {queues}.",
            place.name
        );
        let fix = Fix {
            vhost: Some(place.name.clone()),
            ..Fix::new(format!("connect to vhost {}", place.name))
        };
        Hint::new(Rank::Certain, "other-vhost", culprit, [Some(fix)])
    };
    others
        .take(50)
        .filter_map(|(name, _)| explainer.place(name))
        .filter(works)
        .take(2)
        .map(hint)
        .collect()
}

fn missing_queue(inquiry: &Inquiry<'_, '_>) -> Option<Hint> {
    let (queue, vhost) = (inquiry.intended.as_ref()?, inquiry.router.vhost);
    if vhost.has(queue) != Some(false) {
        return None;
    }
    let mut culprit = format!(
        "There is no queue {} in vhost {}.",
        queue.name, inquiry.place.name
    );
    let like = list(
        vhost
            .queues
            .keys()
            .filter(|name| is_slip(name, &queue.name)),
    );
    let elsewhere = list(
        inquiry
            .explainer
            .topologies()
            .filter(|(_, other)| other.queues.contains_key(&queue.name))
            .map(|(name, _)| name),
    );
    if !like.is_empty() {
        culprit += &format!(" There is {like}.");
    }
    if !elsewhere.is_empty() {
        culprit += &format!(
            " There is one in vhost {elsewhere}, and no binding crosses from one vhost to another."
        );
    }
    if vhost.known.queues == Extent::Exported {
        culprit += " An export leaves out exclusive queues.";
    }
    Some(Hint {
        distance: 2,
        ..Hint::new(Rank::Certain, "missing-queue", culprit, [])
    })
}

fn default_exchange(inquiry: &Inquiry<'_, '_>) -> Vec<Hint> {
    let (key, vhost, mut hints) = (inquiry.key(), inquiry.router.vhost, Vec::new());
    let rule = "The default exchange routes to the queue whose name is the key";
    if !inquiry.route.queues.is_empty() {
        let fix = inquiry
            .intended
            .as_ref()
            .and_then(|queue| inquiry.with_key(&queue.name));
        return vec![Hint::new(
            Rank::Plain,
            "default-exchange",
            format!("{rule}, and to no other."),
            [fix],
        )];
    }
    if let Some((alternate, origin)) = inquiry.router.alternate(b"").name() {
        let culprit = format!(
            "There is no queue {key}. The default exchange has the alternate exchange {alternate} by {origin}, but it never uses one."
        );
        let was_meant = inquiry.intended.is_some()
            && inquiry.succeeds(&follow(
                inquiry.router,
                &Message {
                    exchange: alternate,
                    ..inquiry.message
                },
            ));
        let fix = inquiry
            .with_exchange(&"amq.direct".into())
            .or_else(|| inquiry.with_exchange(alternate));
        hints.push(Hint::new(
            if was_meant { Rank::Slip } else { Rank::Aside },
            "alternate-on-default-exchange",
            culprit,
            [fix],
        ));
    }
    for queue in vhost
        .queues
        .keys()
        .filter(|queue| is_slip(queue, &key))
        .take(20)
    {
        let (cause, how) = match () {
            () if without_blanks(queue) == without_blanks(&key) => {
                ("white-space", "only in white space")
            }
            () if lowercase(queue) == lowercase(&key) => ("case", "only in case"),
            () => ("like-named-queue", "slightly"),
        };
        let culprit =
            format!("{rule}. There is no queue {key}; queue {queue} differs from it {how}.");
        let hint = Hint {
            distance: (cause == "like-named-queue").into(),
            ..Hint::new(Rank::Slip, cause, culprit, [inquiry.with_key(queue)])
        };
        hints.extend(hint.if_fixable());
    }
    let by_key = inquiry
        .intended
        .as_ref()
        .and_then(|queue| inquiry.with_key(&queue.name));
    let routes_this_key = |exchange: &&Name| {
        !inquiry
            .router
            .route(&Message {
                exchange,
                ..inquiry.message
            })
            .hops
            .iter()
            .all(|hop| hop.matched.iter().all(|b| b.key.is_empty()))
    };
    let by_exchange = vhost
        .bindings
        .keys()
        .take(200)
        .filter(|exchange| **exchange == key || routes_this_key(exchange))
        .find_map(|exchange| inquiry.with_exchange(exchange));
    let gone = if inquiry.intended.is_none() {
        " A reply queue goes when its connection closes."
    } else {
        ""
    };
    let culprit = format!("No exchange was named. {rule}, and there is no queue {key}.{gone}");
    hints.push(Hint::new(
        Rank::Near,
        "default-exchange",
        culprit,
        [by_exchange, by_key],
    ));
    hints
}
