//! A queue's length limits and time to live, from its arguments and both kinds of policy.

use crate::policy::{Key, Object, Setting};
use crate::{Name, Queue, Router, Value};

const MAX_LENGTH: Key = Key { argument: "x-max-length", policy: "max-length" };
const MAX_BYTES: Key = Key { argument: "x-max-length-bytes", policy: "max-length-bytes" };
const TTL: Key = Key { argument: "x-message-ttl", policy: "message-ttl" };
const OVERFLOW: Key = Key { argument: "x-overflow", policy: "overflow" };

pub(crate) struct Limits {
    pub(crate) max_length: Option<i64>,
    pub(crate) max_bytes: Option<i64>,
    pub(crate) ttl: Option<i64>,
    /// A full queue rejects the new message. Otherwise it drops its oldest.
    pub(crate) rejects_when_full: bool,
}

impl Limits {
    pub(crate) fn of<'a>(router: &Router<'a>, name: &'a Name, queue: &'a Queue) -> Self {
        let (object, policies) = (Object::queue(name, queue), &router.policies);
        let value = |setting| if let Setting::Set(value, _) = setting { Some(value) } else { None };
        let sources = |key: Key| -> [Option<&Value>; 3] {
            let argument = queue.arguments.as_ref().and_then(|arguments| arguments.get(key.argument));
            let by_policy = [policies.by_operator_policy(object, key), policies.by_policy(object, key)].map(value);
            [argument, by_policy[0], by_policy[1]]
        };
        let smallest =
            |key| sources(key).into_iter().flatten().filter_map(Value::as_integer).filter(|limit| *limit >= 0).min();
        let [argument, operator, policy] = sources(OVERFLOW);
        // The argument wins on a classic queue, and the policy on a quorum queue.
        let overflow = if queue.kind() == Some(b"quorum") {
            operator.or(policy).or(argument)
        } else {
            argument.or(operator).or(policy)
        };
        Self {
            max_length: smallest(MAX_LENGTH),
            max_bytes: smallest(MAX_BYTES),
            ttl: smallest(TTL),
            rejects_when_full: overflow
                .and_then(Value::as_text)
                .is_some_and(|mode| mode.starts_with(b"reject-publish")),
        }
    }
}
