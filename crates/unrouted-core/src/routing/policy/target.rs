//! An exchange or a queue, reduced to what decides which policy applies to it.

use crate::model::name::Name;
use crate::model::queue_type::QueueType;
use crate::model::topology::{Applied, Exchange, Policy, Queue, Vhost};
use crate::model::value::{Table, Value};
use crate::model::version::Release;
use crate::routing::policy::setting::SettingName;
use crate::routing::policy::unsupported::is_unsupported;

#[derive(Clone, Copy)]
pub(crate) struct PolicyTarget<'a> {
    pub(super) name: &'a [u8],
    /// `None` for an exchange.
    pub(super) queue_type: Option<QueueType<'a>>,
    /// True for a queue whose type is not known, and which is assumed to be classic.
    is_type_assumed: bool,
    /// `None` if the arguments were not read.
    pub(super) arguments: Option<&'a Table>,
    /// The policy that the broker says it applies.
    pub(super) applied: &'a Applied,
}

impl<'a> PolicyTarget<'a> {
    pub(crate) fn exchange(name: &'a [u8], exchange: &'a Exchange) -> Self {
        Self {
            name,
            queue_type: None,
            is_type_assumed: false,
            arguments: exchange.arguments.as_ref(),
            applied: &exchange.policy,
        }
    }

    pub(crate) fn queue(name: &'a [u8], queue: &'a Queue, vhost: &'a Vhost) -> Self {
        let known_type = vhost.queue_type(queue).value();
        Self {
            name,
            queue_type: Some(known_type.unwrap_or(QueueType::Classic)),
            is_type_assumed: known_type.is_none(),
            arguments: queue.arguments.as_ref(),
            applied: &queue.policy,
        }
    }

    pub(super) fn argument(self, setting: SettingName) -> Option<&'a Value> {
        self.arguments?.get(setting.argument)
    }

    /// Whether the policy's `apply-to` includes this kind of object. A queue type of `None` means
    /// an exchange.
    pub(super) fn fits_apply_to(self, policy: &Policy) -> bool {
        matches!(
            (&*policy.apply_to, self.queue_type),
            (b"all", _)
                | (b"exchanges", None)
                | (b"queues", Some(_))
                | (b"classic_queues", Some(QueueType::Classic))
                | (b"quorum_queues", Some(QueueType::Quorum))
                | (b"streams", Some(QueueType::Stream))
                | (b"qos0_queues", Some(QueueType::MqttQos0))
        )
    }

    /// The keys of a policy that this queue's type does not support. One such key keeps the
    /// complete policy from applying. There are none for an exchange, or for an assumed type.
    pub(super) fn unsupported_keys(
        self,
        policy: &Policy,
        release: Option<Release>,
    ) -> impl Iterator<Item = &Name> {
        let keys = policy.definition.iter().map(|(key, _)| key);
        keys.filter(move |key| match self.queue_type {
            Some(queue_type) if !self.is_type_assumed => is_unsupported(key, queue_type, release),
            _ => false,
        })
    }
}
