//! The policy keys that each queue type does not support.
//!
//! One such key keeps the complete policy from applying. The lists are RabbitMQ's
//! `unsupported_policies` of each type, compared over the tags from v3.8.0 to v4.3.5.

use std::ops::Range;

use crate::model::queue_type::QueueType;
use crate::model::version::Release;

/// Starts a range that includes every earlier release.
const FIRST: Release = (0, 0, 0);
/// Stands for the broker's release when that is not known.
const NEWEST: Release = (u32::MAX, 0, 0);
/// Ends a range that includes every later release.
const END: Release = (u32::MAX, u32::MAX, 0);

/// Keys, and the releases that do not support them. A release is (major, minor, patch), and the end
/// of a range is the first release that supports the keys.
type UnsupportedKeys = (&'static [&'static str], Range<Release>);

const MIRRORING: &[&str] = &[
    "ha-mode",
    "ha-params",
    "ha-sync-mode",
    "ha-promote-on-shutdown",
    "ha-promote-on-failure",
];
const CLASSIC_KEYS: &[&str] = &["max-priority", "queue-mode", "queue-master-locator"];
const STREAM_KEYS: &[&str] = &[
    "max-age",
    "stream-max-segment-size-bytes",
    "initial-cluster-size",
];
const IN_MEMORY: &[&str] = &["max-in-memory-length", "max-in-memory-bytes"];
const SELECTORS: &[&str] = &["selector-fields", "selector-field-max-bytes"];

const UNSUPPORTED_BY_CLASSIC: &[UnsupportedKeys] = &[
    (STREAM_KEYS, (3, 9, 0)..END),
    (&["queue-leader-locator"], (3, 9, 0)..(4, 0, 0)),
    (&["delivery-limit", "dead-letter-strategy"], (3, 10, 0)..END),
    (IN_MEMORY, (3, 12, 7)..END),
    (&["target-group-size"], (3, 12, 7)..END),
    (SELECTORS, (4, 3, 0)..END),
];

const UNSUPPORTED_BY_QUORUM: &[UnsupportedKeys] = &[
    (MIRRORING, (3, 8, 3)..END),
    (CLASSIC_KEYS, (3, 8, 3)..END),
    (&["message-ttl"], (3, 8, 3)..(3, 10, 0)),
    (&["single-active-consumer"], (3, 8, 3)..(4, 2, 0)),
    (STREAM_KEYS, (3, 9, 0)..END),
    (&["queue-leader-locator"], (3, 9, 0)..(3, 10, 0)),
    (SELECTORS, (4, 3, 0)..END),
];

const UNSUPPORTED_BY_STREAM: &[UnsupportedKeys] = &[
    (MIRRORING, FIRST..END),
    (CLASSIC_KEYS, FIRST..END),
    (IN_MEMORY, FIRST..END),
    (
        &[
            "expires",
            "message-ttl",
            "max-length",
            "overflow",
            "delivery-limit",
        ],
        FIRST..END,
    ),
    (
        &[
            "dead-letter-exchange",
            "dead-letter-routing-key",
            "dead-letter-strategy",
        ],
        FIRST..END,
    ),
    (&["single-active-consumer"], FIRST..(4, 2, 0)),
    (&["target-group-size"], (3, 12, 7)..END),
    (SELECTORS, (4, 3, 0)..END),
];

/// Whether a queue type lacks support for a policy key. An unknown release counts as the newest.
pub(crate) fn is_unsupported(key: &[u8], kind: QueueType<'_>, release: Option<Release>) -> bool {
    let unsupported = match kind {
        QueueType::Classic => UNSUPPORTED_BY_CLASSIC,
        QueueType::Quorum => UNSUPPORTED_BY_QUORUM,
        QueueType::Stream => UNSUPPORTED_BY_STREAM,
        QueueType::MqttQos0 | QueueType::Other(_) => return false,
    };
    let release = release.unwrap_or(NEWEST);
    unsupported.iter().any(|(keys, releases)| {
        releases.contains(&release) && keys.iter().any(|listed| listed.as_bytes() == key)
    })
}
