//! Where all the keys of a pattern go: which queues get them, and which keys are dropped.

use serde::Serialize;

use super::Explainer;
use crate::model::coverage::{Omission, Scope};
use crate::model::name::Name;
use crate::model::topology::Destination;
use crate::model::value::Table;
use crate::routing::keyset::{Answer, Goal, Keys, Network, Query};
use crate::routing::route::{Message, Outcome};

const EXAMPLES: usize = 8;

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Survey {
    pub vhost: Name,
    pub exchange: Name,
    pub keys: Name,
    /// The queues that get any of the keys.
    pub queues: Vec<Share>,
    /// Keys that reach no queue on some node, the shortest first. None, and no doubt, is a proof.
    pub dropped: Vec<Name>,
    pub undecided: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Name>,
    /// What bears on these messages and was left out, though nothing went wrong.
    pub not_examined: Vec<Omission>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Share {
    pub queue: Name,
    /// Whether it is proved to get every key on every node.
    pub all: bool,
    pub gets: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub misses: Option<Name>,
}

impl Explainer<'_> {
    /// The error says why nothing can be published there.
    pub fn survey(
        &self,
        vhost: &Name,
        exchange: &Name,
        pattern: &Name,
        headers: &Table,
    ) -> Result<Survey, String> {
        let place = self
            .place(vhost)
            .ok_or_else(|| format!("the source holds no vhost {vhost}"))?;
        if !place.router.knows(exchange) || place.router.is_internal(exchange) {
            return Err(format!(
                "there is no exchange {exchange} to publish to in vhost {vhost}"
            ));
        }
        let networks: Vec<_> = place
            .overlays()
            .map(|overlay| Network {
                router: &place.router,
                overlay,
            })
            .collect();
        let query = || Query::new(Keys::Pattern(pattern.clone()), headers);
        let (mut dropped, mut undecided, mut behind) =
            (Vec::new(), Vec::new(), std::collections::BTreeSet::new());
        for network in &networks {
            let mut query = query();
            let slice = query.slice(*network, exchange, Goal::AnyQueueBut(&[]));
            let (keys, doubt) =
                query.find_several(EXAMPLES, |matched| slice.reach(matched).against_a_miss());
            dropped.extend(
                keys.into_iter()
                    .filter(|key| !dropped.contains(key))
                    .collect::<Vec<_>>(),
            );
            undecided.extend(doubt);
            behind.extend(network.queues_behind([Destination::exchange(exchange.clone())]));
        }
        // The search knows one vhost, and on the v4 topic tables the empty key can leave it.
        if let Some(position) = dropped.iter().position(|key| key.is_empty()) {
            let routes = self.routes(
                place,
                &Message {
                    exchange,
                    routing_key: b"",
                    headers,
                },
            );
            if routes.outcome() != Outcome::Unroutable
                && routes.all().any(|route| route.crossing.is_some())
            {
                dropped.remove(position);
                undecided
                    .push("the v4 topic tables send the empty key to another vhost; explain that key alone".into());
            }
        }
        behind.extend(
            place
                .router
                .vhost
                .queues
                .keys()
                .filter(|_| exchange.is_empty())
                .cloned(),
        );
        let share = |queue: Name| {
            let (mut gets, mut misses, mut all) = (None, None, true);
            for network in &networks {
                let mut query = query();
                let slice = query.slice(*network, exchange, Goal::Queue(&queue));
                let [reaching, missing] = [query.reaching(&slice), query.missing(&slice)];
                all &= missing == Answer::Nothing;
                for (answer, example) in [(reaching, &mut gets), (missing, &mut misses)] {
                    match answer {
                        Answer::Undecided(why) => undecided.push(why),
                        answer => *example = example.take().or(answer.found()),
                    }
                }
            }
            Some(Share {
                queue,
                all,
                gets: gets?,
                misses,
            })
        };
        let queues = behind.into_iter().filter_map(share).collect();
        undecided.extend(self.snapshot.partition());
        undecided.sort();
        undecided.dedup();
        Ok(Survey {
            vhost: vhost.clone(),
            exchange: exchange.clone(),
            keys: pattern.clone(),
            queues,
            dropped,
            undecided,
            cluster: self.snapshot.cluster.clone(),
            not_examined: self
                .snapshot
                .coverage()
                .omissions(Scope::everything().in_vhost(vhost)),
        })
    }
}
