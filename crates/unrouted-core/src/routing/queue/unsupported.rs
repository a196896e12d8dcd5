//! The policy keys that a queue type does not support. One of them keeps the whole policy from applying.
//!
//! These are each type's `unsupported_policies`, compared over the tags from v3.8.0 to v4.3.5.

use std::ops::Range;

use super::QueueType;
use crate::model::topology::Release;

const FIRST: Release = (0, 0, 0);
const NEWEST: Release = (u32::MAX, 0, 0);
const END: Release = (u32::MAX, u32::MAX, 0);

/// Keys, and the releases that do not support them.
type Row = (&'static [&'static str], Range<Release>);

const MIRRORING: &[&str] = &[
    "ha-mode",
    "ha-params",
    "ha-sync-mode",
    "ha-promote-on-shutdown",
    "ha-promote-on-failure",
];
const OF_CLASSIC: &[&str] = &["max-priority", "queue-mode", "queue-master-locator"];
const OF_STREAMS: &[&str] = &[
    "max-age",
    "stream-max-segment-size-bytes",
    "initial-cluster-size",
];
const IN_MEMORY: &[&str] = &["max-in-memory-length", "max-in-memory-bytes"];
const SELECTORS: &[&str] = &["selector-fields", "selector-field-max-bytes"];

const CLASSIC: &[Row] = &[
    (OF_STREAMS, (3, 9, 0)..END),
    (&["queue-leader-locator"], (3, 9, 0)..(4, 0, 0)),
    (&["delivery-limit", "dead-letter-strategy"], (3, 10, 0)..END),
    (IN_MEMORY, (3, 12, 7)..END),
    (&["target-group-size"], (3, 12, 7)..END),
    (SELECTORS, (4, 3, 0)..END),
];

const QUORUM: &[Row] = &[
    (MIRRORING, (3, 8, 3)..END),
    (OF_CLASSIC, (3, 8, 3)..END),
    (&["message-ttl"], (3, 8, 3)..(3, 10, 0)),
    (&["single-active-consumer"], (3, 8, 3)..(4, 2, 0)),
    (OF_STREAMS, (3, 9, 0)..END),
    (&["queue-leader-locator"], (3, 9, 0)..(3, 10, 0)),
    (SELECTORS, (4, 3, 0)..END),
];

const STREAM: &[Row] = &[
    (MIRRORING, FIRST..END),
    (OF_CLASSIC, FIRST..END),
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

/// A source that does not tell its release is taken to be of the newest.
pub(crate) fn is_unsupported(key: &[u8], kind: QueueType<'_>, release: Option<Release>) -> bool {
    let rows = match kind {
        QueueType::Classic => CLASSIC,
        QueueType::Quorum => QUORUM,
        QueueType::Stream => STREAM,
        QueueType::MqttQos0 | QueueType::Other(_) => return false,
    };
    let release = release.unwrap_or(NEWEST);
    rows.iter().any(|(keys, releases)| {
        releases.contains(&release) && keys.iter().any(|own| own.as_bytes() == key)
    })
}
