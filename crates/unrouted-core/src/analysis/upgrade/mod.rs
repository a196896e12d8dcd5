//! What a later version of RabbitMQ will refuse, lose or change in a topology.
//!
//! A *hazard* is one such object. The *target* is the version that the user wants to upgrade to.

mod hazards;

use std::fmt;
use std::str::FromStr;

use crate::analysis::check::Report;
use crate::model::gap::{Gap, GapKind};
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Extent, Vhost};
use crate::model::version::{Release, release};
use hazards::VhostUpgrade;

/// The changes of later series are not known here.
const LAST_KNOWN_SERIES: (u32, u32) = (4, 3);
/// Stands in for the version of files that do not tell theirs.
const OLDEST_RELEASE: Release = (3, 8, 0);

/// A release such as `4.1.3`, or a series such as `4.3`, which stands for each of its releases.
#[derive(Clone, Copy, Debug)]
pub struct TargetVersion {
    series: (u32, u32),
    patch: Option<u32>,
}

/// The text is not a version of RabbitMQ.
#[derive(Debug, thiserror::Error)]
#[error("give a version of RabbitMQ, such as 4.3 or 4.1.3")]
#[non_exhaustive]
pub struct BadVersion;

impl FromStr for TargetVersion {
    type Err = BadVersion;

    fn from_str(text: &str) -> Result<Self, BadVersion> {
        let numbers: Result<Vec<u32>, _> = text.split('.').map(str::parse).collect();
        let (series, patch) = match numbers.map_err(|_| BadVersion)?[..] {
            [major, minor] => ((major, minor), None),
            [major, minor, patch] => ((major, minor), Some(patch)),
            _ => return Err(BadVersion),
        };
        Ok(Self { series, patch })
    }
}

impl fmt::Display for TargetVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.series.0, self.series.1)?;
        match self.patch {
            Some(patch) => write!(f, ".{patch}"),
            None => Ok(()),
        }
    }
}

impl TargetVersion {
    fn earliest(self) -> Release {
        (self.series.0, self.series.1, self.patch.unwrap_or(0))
    }

    fn latest(self) -> Release {
        (self.series.0, self.series.1, self.patch.unwrap_or(u32::MAX))
    }
}

impl Report {
    /// Adds an `upgrade-hazard` finding for each object that the target treats differently.
    pub fn add_upgrade_hazards(&mut self, snapshot: &Snapshot, target: TargetVersion) {
        let current = oldest_release_in(snapshot);
        if current.is_none() {
            let note = "the source does not tell its version, so every change since RabbitMQ 3.8 \
                        was looked for";
            self.notes.push(note.into());
        }
        let current = current.unwrap_or(OLDEST_RELEASE);

        let mut gaps = Vec::from_iter(gap_for_target(current, target));
        let mut findings = Vec::new();
        for (name, vhost) in &snapshot.vhosts {
            gaps.extend(gap_for_unread_objects(name, vhost));
            let upgrade = VhostUpgrade {
                snapshot,
                name,
                vhost,
                current,
                target,
            };
            findings.extend(upgrade.hazards());
        }
        let note = "--target-version looks only at the topology. Also read RabbitMQ's release \
                    notes, for feature flags, plugins, clients and the upgrade path";
        self.notes.push(note.into());
        self.add(findings, gaps);
    }
}

/// During a rolling upgrade, the changes are still ahead of the oldest node.
fn oldest_release_in(snapshot: &Snapshot) -> Option<Release> {
    let of_nodes = snapshot.nodes.iter().map(|node| &node.version);
    let versions = of_nodes.chain([&snapshot.rabbitmq_version]).flatten();
    versions.filter_map(|version| release(version)).min()
}

fn gap_for_target(current: Release, target: TargetVersion) -> Option<Gap> {
    let message = if target.latest() < current {
        format!(
            "the change to {target}, because the broker is newer, and RabbitMQ cannot be downgraded"
        )
    } else if target.series > LAST_KNOWN_SERIES {
        let (major, minor) = LAST_KNOWN_SERIES;
        format!("what changes after RabbitMQ {major}.{minor}. A newer unrouted may know {target}")
    } else {
        return None;
    };
    Some(Gap::new(GapKind::Undecided, message))
}

fn gap_for_unread_objects(name: &Name, vhost: &Vhost) -> Option<Gap> {
    let known = vhost.known;
    let lists = [
        known.exchanges,
        known.queues,
        known.bindings,
        known.policies,
    ];
    let mut queues = vhost.queues.values();
    let is_known = !lists.contains(&Extent::Unread)
        && queues.all(|queue| queue.durable.is_some() && queue.arguments.is_some());
    if is_known {
        return None;
    }
    let message = format!(
        "some upgrade hazards in vhost {name}, because not all of its exchanges, queues, bindings \
         and policies were read with their settings. Use node access, an administrator's account \
         or a definitions export"
    );
    Some(Gap::new(GapKind::Undecided, message).in_vhost(name))
}
