//! The names of a queue's settings, as arguments and as keys of a policy.

use crate::routing::policy::SettingName;

pub(crate) const MAX_LENGTH: SettingName = SettingName {
    argument: "x-max-length",
    policy: "max-length",
};
pub(crate) const MAX_BYTES: SettingName = SettingName {
    argument: "x-max-length-bytes",
    policy: "max-length-bytes",
};
pub(crate) const OVERFLOW: SettingName = SettingName {
    argument: "x-overflow",
    policy: "overflow",
};
pub(crate) const TTL: SettingName = SettingName {
    argument: "x-message-ttl",
    policy: "message-ttl",
};
pub(crate) const EXPIRES: SettingName = SettingName {
    argument: "x-expires",
    policy: "expires",
};
pub(crate) const DELIVERY_LIMIT: SettingName = SettingName {
    argument: "x-delivery-limit",
    policy: "delivery-limit",
};
pub(crate) const MAX_AGE: SettingName = SettingName {
    argument: "x-max-age",
    policy: "max-age",
};
pub(crate) const DEAD_LETTER_STRATEGY: SettingName = SettingName {
    argument: "x-dead-letter-strategy",
    policy: "dead-letter-strategy",
};

/// Only an argument can set this. The broker reads no policy for it.
pub(crate) const SINGLE_ACTIVE_CONSUMER: &str = "x-single-active-consumer";
