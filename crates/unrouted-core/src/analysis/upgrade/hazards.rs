//! The changes between RabbitMQ 3.8 and 4.3 that concern a topology, with one function for each.

use super::TargetVersion;
use crate::model::finding::{Finding, Involved, Severity};
use crate::model::name::Name;
use crate::model::node::MetadataStore;
use crate::model::phrase::{count, named};
use crate::model::queue_type::QueueType;
use crate::model::rule::Rule;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Binding, Destination, ExchangeType, Policy, Vhost};
use crate::model::value::Value;
use crate::model::version::Release;
use crate::routing::policy::{PolicyKind, SetBy, Setting};
use crate::routing::queue::DEFAULT_DELIVERY_LIMIT;
use crate::routing::route::Router;
use crate::routing::route::headers::conditions;

/// The plugins declare these queues themselves, in a way that fits their version.
const PLUGIN_QUEUE_PREFIXES: [&[u8]; 2] = [b"stomp-subscription-", b"mqtt-subscription-"];

pub(super) struct VhostUpgrade<'a> {
    pub(super) snapshot: &'a Snapshot,
    pub(super) name: &'a Name,
    pub(super) vhost: &'a Vhost,
    pub(super) current: Release,
    pub(super) target: TargetVersion,
}

impl VhostUpgrade<'_> {
    pub(super) fn hazards(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        if self.passes((3, 13, 0)) {
            findings.extend(self.numbers_in_headers());
        }
        if self.passes((4, 0, 0)) {
            findings.extend(self.mirroring_policies());
            findings.extend(self.default_delivery_limits());
        }
        // With Khepri already in use, the rule `twin-bindings` has reported these.
        let is_on_khepri = self.snapshot.metadata_store() == Some(MetadataStore::Khepri);
        if ((4, 0)..(4, 2)).contains(&self.target.series) && !is_on_khepri {
            findings.extend(self.twin_bindings());
        }
        if self.passes((4, 3, 0)) {
            findings.extend(self.transient_queues());
            if self.target.earliest() == (4, 3, 0) {
                findings.extend(self.empty_topic_keys());
            }
        }
        if self.passes((4, 3, 5)) {
            findings.extend(self.keys_with_three_hashes());
        }
        findings
    }

    /// Whether the upgrade brings what this release has changed.
    fn passes(&self, release: Release) -> bool {
        self.current < release && release <= self.target.latest()
    }

    fn hazard(&self, message: String, advice: &str) -> Finding {
        Finding::new(
            Rule::UpgradeHazard,
            Severity::Warning,
            self.name,
            message,
            advice,
        )
    }

    fn bindings_of(&self, kind: ExchangeType) -> impl Iterator<Item = (&Name, &Binding)> {
        let has_kind = move |source: &Name| {
            let exchange = self.vhost.exchange(source);
            exchange.and_then(|exchange| exchange.matching_type()) == Some(kind)
        };
        let bindings = self.vhost.all_bindings();
        bindings.filter(move |(source, _)| has_kind(source))
    }

    fn numbers_in_headers(&self) -> Vec<Finding> {
        let advice = "Make sure that every publisher sends the header with the same kind of \
                      number as the binding has, or use strings on both sides.";
        let is_number = |value: &Value| {
            value.as_integer().is_some()
                || matches!(
                    value,
                    Value::Float(_) | Value::Double(_) | Value::Timestamp(_)
                )
        };
        let mut findings = Vec::new();
        for (source, binding) in self.bindings_of(ExchangeType::Headers) {
            if conditions(&binding.arguments).any(|(_, value)| is_number(value)) {
                let message = format!(
                    "binding {binding} compares a number. From RabbitMQ 3.13, an integer such as \
                     1 no longer matches a float such as 1.0, and a timestamp is compared in \
                     milliseconds"
                );
                findings.push(self.hazard(message, advice).at_binding(source, binding));
            }
        }
        findings
    }

    fn mirroring_policies(&self) -> Vec<Finding> {
        let advice = "Move the queues that must survive the loss of a node to quorum queues or \
                      streams. Then remove the ha- keys from the policy and from your files.";
        let describe = |kind: PolicyKind, policy: &Policy| {
            let keys = policy.definition.iter().map(|(key, _)| key);
            let keys: Vec<&Name> = keys.filter(|key| key.starts_with(b"ha-")).collect();
            if keys.is_empty() {
                return None;
            }
            let name = policy.name.clone();
            let message = format!(
                "{kind} {name} has the mirroring {}. RabbitMQ 4 keeps each classic queue on one \
                 node only, and refuses to import or set this policy",
                named("key", keys)
            );
            Some(self.hazard(message, advice).involving(match kind {
                PolicyKind::Regular => Involved::Policy(name),
                PolicyKind::Operator => Involved::OperatorPolicy(name),
            }))
        };
        let mut findings = Vec::new();
        for policy in &self.vhost.policies {
            findings.extend(describe(PolicyKind::Regular, policy));
        }
        for policy in &self.vhost.operator_policies {
            findings.extend(describe(PolicyKind::Operator, policy));
        }
        findings
    }

    fn default_delivery_limits(&self) -> Vec<Finding> {
        let upgraded = Snapshot {
            rabbitmq_version: Some(self.target.to_string()),
            ..Snapshot::default()
        };
        let router = Router::of(&upgraded, self.name, self.vhost);
        let advice = "Set `delivery-limit` in the queue's policy to the number that you want, and \
                      give the queue a dead-letter exchange. After the upgrade, -1 means no limit.";
        let mut findings = Vec::new();
        for queue in self.vhost.queues.keys() {
            let Some(settings) = router.queue_settings(queue) else {
                continue;
            };
            let has_default = matches!(settings.delivery_limit, Setting::Set(_, SetBy::Version));
            if !settings.is(QueueType::Quorum) || !has_default {
                continue;
            }
            let fate = match settings.dead_letter_exchange.name() {
                Some(_) => "dead-letters",
                None => "drops",
            };
            let message = format!(
                "quorum queue {queue} has no delivery limit. RabbitMQ 4 gives it a limit of \
                 {DEFAULT_DELIVERY_LIMIT}, and {fate} a message that is returned more often"
            );
            let queue = Destination::queue(queue.clone());
            findings.push(self.hazard(message, advice).at_destination(&queue));
        }
        findings
    }

    fn twin_bindings(&self) -> Vec<Finding> {
        let advice = "Remove the bindings that you do not need while the broker is on Mnesia, or \
                      leave the feature flag khepri_db off until RabbitMQ 4.2.";
        let mut findings = Vec::new();
        for (source, bindings) in &self.vhost.bindings {
            let kind = self
                .vhost
                .exchange(source)
                .and_then(|it| it.matching_type());
            if !matches!(kind, Some(ExchangeType::Direct | ExchangeType::Fanout)) {
                continue;
            }
            for twins in bindings.chunk_by(|left, right| left.link() == right.link()) {
                if twins.len() > 1 {
                    let message = format!(
                        "{} to {} have the same key {}. Once the feature flag khepri_db is \
                         enabled on RabbitMQ {}, to remove one of them stops the others from \
                         routing",
                        count(twins.len(), "binding"),
                        twins[0].destination,
                        twins[0].key,
                        self.target
                    );
                    findings.push(self.hazard(message, advice).at_binding(source, &twins[0]));
                }
            }
        }
        findings
    }

    fn transient_queues(&self) -> Vec<Finding> {
        let advice = "Have the application declare the queue as durable or as exclusive. Until \
                      then, set `deprecated_features.permit.transient_nonexcl_queues = true` in \
                      rabbitmq.conf.";
        let mut findings = Vec::new();
        for (name, queue) in &self.vhost.queues {
            let is_of_plugin = PLUGIN_QUEUE_PREFIXES.iter().any(|it| name.starts_with(it));
            if queue.durable == Some(false) && queue.exclusive != Some(true) && !is_of_plugin {
                let message = format!(
                    "queue {name} is neither durable nor exclusive. RabbitMQ 4.3 refuses to \
                     declare such a queue"
                );
                let queue = Destination::queue(name.clone());
                findings.push(self.hazard(message, advice).at_destination(&queue));
            }
        }
        findings
    }

    fn empty_topic_keys(&self) -> Vec<Finding> {
        let advice = "Upgrade to 4.3.1 or later, and then enable the feature flag \
                      topic_binding_projection_v5.";
        let mut findings = Vec::new();
        for (source, binding) in self.bindings_of(ExchangeType::Topic) {
            if binding.key.is_empty() {
                let message = format!(
                    "binding {binding} has the empty key. On RabbitMQ 4.3.0, it gets the \
                     empty-key messages of every topic exchange in every vhost"
                );
                findings.push(self.hazard(message, advice).at_binding(source, binding));
            }
        }
        findings
    }

    fn keys_with_three_hashes(&self) -> Vec<Finding> {
        let advice = "Replace the key with one or more keys that have at most two `#`, in the \
                      application and in your files.";
        let mut findings = Vec::new();
        for (source, binding) in self.bindings_of(ExchangeType::Topic) {
            let words = binding.key.split(|byte| *byte == b'.');
            if words.filter(|word| *word == b"#").count() > 2 {
                let message = format!(
                    "binding {binding} has more than two `#`. From RabbitMQ 4.3.5 it still \
                     routes, but a client or an import that binds it again is refused"
                );
                findings.push(self.hazard(message, advice).at_binding(source, binding));
            }
        }
        findings
    }
}
