//! A durable queue outlives a restart; its binding to a transient exchange does not, except on Khepri.

use super::subject::named;
use super::{Rule, Subject};
use crate::model::finding::{Finding, Severity};
use crate::model::name::Name;
use crate::read::runtime::Store;

pub(super) const RULE: Rule = Rule {
    id: "transient-exchange",
    check,
};

fn check(subject: &Subject<'_, '_>) -> Vec<Finding> {
    let store = subject.store();
    if store == Some(Store::Khepri) {
        return Vec::new();
    }
    // From 4.2 a new cluster runs on Khepri, and only an upgraded one may not.
    let is_likely_khepri = store.is_none() && subject.series() >= Some((4, 2));
    let severity = if is_likely_khepri {
        Severity::Info
    } else {
        Severity::Warning
    };
    let condition = if store.is_none() {
        ", unless the broker runs on Khepri"
    } else {
        ""
    };
    let vhost = subject.vhost;
    let finding = |exchange: &Name| {
        let destinations = vhost
            .bindings_from(exchange)
            .iter()
            .map(|binding| &binding.destination)
            .filter(|destination| destination.is_queue());
        let lasts = |name: &&Name| {
            vhost
                .queues
                .get(*name)
                .is_some_and(|queue| queue.durable == Some(true) && queue.exclusive != Some(true))
        };
        let mut queues: Vec<&Name> = destinations
            .map(|destination| &destination.name)
            .filter(lasts)
            .collect();
        queues.sort();
        queues.dedup();
        queues.first()?;
        let message = format!(
            "exchange {exchange} is transient, so after a full restart the durable {} will be bound to nothing{condition}",
            named("queue", &queues)
        );
        Some(
            subject
                .finding(&RULE, severity, message, "Declare the exchange as durable.")
                .at_exchange(exchange)
                .at_queues(&queues),
        )
    };
    vhost
        .exchanges
        .iter()
        .filter(|(_, exchange)| exchange.durable == Some(false))
        .filter_map(|(name, _)| finding(name))
        .collect()
}
