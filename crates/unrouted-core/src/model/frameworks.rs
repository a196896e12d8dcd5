//! The objects that client libraries and protocol plugins declare for themselves.
//!
//! This is the one place that knows their names. A pattern must be too particular to match a name
//! that a person would choose, because a match makes unrouted say less.

use std::sync::LazyLock;

use pcre2::bytes::Regex;

use crate::model::name::Name;
use crate::model::topology::{Destination, DestinationKind, Vhost};

/// What a framework uses an object for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Purpose {
    /// Its name is generated for one client, so it comes and goes with that client.
    OneClient,
    /// If it is durable, it outlasts its client, and keeps the messages until that client returns.
    Subscription,
    /// Its name has the client's own id, so a person can know it and write it in a contract.
    NamedByClient,
    /// It carries events or commands that matter only while somebody listens.
    MayGoUnheard,
    /// It is a step of a delay ladder, whose keys all have a form that leads to a queue.
    DelayStep,
}

struct Convention {
    framework: &'static str,
    kind: DestinationKind,
    /// A regular expression for the whole name, in which `UUID` and `HEX` stand for an id.
    pattern: &'static str,
    purposes: &'static [Purpose],
}

const UUID: &str = "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}";
const HEX: &str = "[0-9a-f]{32}";

const CONVENTIONS: &[Convention] = {
    use Purpose::{DelayStep, MayGoUnheard, NamedByClient, OneClient, Subscription};
    &[
        queue("RabbitMQ", r"amq\.(gen|dyn)-.+", &[OneClient]),
        queue("STOMP", "stomp-subscription-.+", &[OneClient, Subscription]),
        queue(
            "MQTT",
            "mqtt-subscription-.+qos[01]",
            &[OneClient, Subscription, NamedByClient],
        ),
        queue("Spring AMQP", r"spring\.gen-.+", &[OneClient]),
        queue("Celery", r"celeryev\.UUID", &[OneClient, MayGoUnheard]),
        // The results of the backend `rpc://`. Its id is a UUID of version 3, which few others use.
        queue("Celery", "(?=.{14}3)UUID", &[OneClient]),
        queue("Celery", r".+@.+\.pidbox", &[OneClient, MayGoUnheard]),
        queue(
            "Celery",
            r"UUID\.reply\..+\.pidbox",
            &[OneClient, MayGoUnheard],
        ),
        exchange(
            "Celery",
            r"celeryev|(reply\.)?[^.]+\.pidbox",
            &[MayGoUnheard],
        ),
        exchange("Celery", r"celery_delayed_\d+", &[DelayStep]),
        exchange("NServiceBus", r"nsb\.(v2\.)?delay-level-\d+", &[DelayStep]),
        queue("oslo.messaging", "reply_HEX|.+_fanout_HEX", &[OneClient]),
        exchange("oslo.messaging", "reply_HEX", &[OneClient]),
    ]
};

/// In the order of [`CONVENTIONS`].
static EXPRESSIONS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let compile = |convention: &Convention| {
        let pattern = convention.pattern.replace("UUID", UUID).replace("HEX", HEX);
        Regex::new(&format!(r"\A(?:{pattern})\z")).expect("the patterns are fixed and valid")
    };
    CONVENTIONS.iter().map(compile).collect()
});

const fn queue(
    framework: &'static str,
    pattern: &'static str,
    purposes: &'static [Purpose],
) -> Convention {
    Convention {
        framework,
        kind: DestinationKind::Queue,
        pattern,
        purposes,
    }
}

const fn exchange(
    framework: &'static str,
    pattern: &'static str,
    purposes: &'static [Purpose],
) -> Convention {
    Convention {
        kind: DestinationKind::Exchange,
        ..queue(framework, pattern, purposes)
    }
}

impl Purpose {
    /// The framework that uses an object of this name for this purpose.
    pub(crate) fn framework_of(self, kind: DestinationKind, name: &[u8]) -> Option<&'static str> {
        let mut conventions = CONVENTIONS.iter().zip(EXPRESSIONS.iter());
        let (convention, _) = conventions.find(|(convention, expression)| {
            convention.kind == kind
                && convention.purposes.contains(&self)
                && expression.is_match(name).unwrap_or(false)
        })?;
        Some(convention.framework)
    }
}

impl Vhost {
    /// The durable subscriptions of this vhost that `later` is known to lack. No restart of a
    /// client removes one, and its client gets no messages until it subscribes again.
    pub(crate) fn subscriptions_lost_in<'a>(&'a self, later: &Self) -> Vec<&'a Name> {
        let mut lost = Vec::new();
        for (name, queue) in &self.queues {
            if queue.durable == Some(true)
                && queue.auto_delete == Some(false)
                && queue.exclusive != Some(true)
                && later.has(&Destination::queue(name.clone())) == Some(false)
                && Purpose::Subscription
                    .framework_of(DestinationKind::Queue, name)
                    .is_some()
            {
                lost.push(name);
            }
        }
        lost
    }
}

impl Destination {
    /// Whether the name was generated for one client.
    pub(crate) fn has_generated_name(&self) -> bool {
        let framework = Purpose::OneClient.framework_of(self.kind, &self.name);
        framework.is_some()
    }

    /// Whether this is a framework's exchange or queue for events or commands, whose messages are
    /// meant to be lost while nobody listens.
    pub fn may_go_unheard(&self) -> bool {
        let framework = Purpose::MayGoUnheard.framework_of(self.kind, &self.name);
        framework.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_generated_name_is_told_from_one_that_a_person_chose() {
        for generated in [
            "amq.gen-JzTY20BRgKO-HjmUJj0wLg",
            "stomp-subscription-kV5er9zBnAta9E9wIWODfA",
            "mqtt-subscription-thermostat-7qos1",
            "celeryev.9c54276d-3e43-4055-b4c0-f3c258c78377",
            "celery@worker-7f9c.celery.pidbox",
            "9c54276d-3e43-3055-b4c0-f3c258c78377.reply.celery.pidbox",
            "fd43aad3-484f-36c4-bd1f-872642418d2c",
            "reply_0277d6a37150497c8580596d2a054e40",
            "compute_fanout_abd73816f1414aee873e4ec656608bc2",
        ] {
            assert!(
                Destination::queue(generated).has_generated_name(),
                "{generated}"
            );
        }
        for chosen in [
            "celery",
            "celeryev.flower",
            "reply_orders",
            "compute_fanout_eu",
            "compute.host1",
            "9c54276d-3e43-4055-b4c0-f3c258c78377",
            "my-amq.gen-1",
            "tenant-9c54276d-3e43-4055-b4c0-f3c258c78377",
        ] {
            assert!(!Destination::queue(chosen).has_generated_name(), "{chosen}");
        }
    }

    #[test]
    fn only_the_event_and_control_exchanges_may_go_unheard() {
        for name in ["celeryev", "celery.pidbox", "reply.celery.pidbox"] {
            assert!(Destination::exchange(name).may_go_unheard(), "{name}");
        }
        for name in ["celery", "celeryev2", "celery_delayed_3", "orders_fanout"] {
            assert!(!Destination::exchange(name).may_go_unheard(), "{name}");
        }
    }
}
