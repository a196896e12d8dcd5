//! Notices nodes that join, leave, restart or change version.

use serde::{Deserialize, Serialize};
use serde_json::json;
use unrouted_core::Name;
use unrouted_core::traffic::Counters;

use super::Event;

/// For how many seconds after a node's going or coming a new fault is put down to it.
const AFTERMATH: i64 = 600;
const FORGOTTEN: i64 = 7 * 24 * 3600;

/// A node's going or coming.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Upheaval {
    pub(super) node: Name,
    pub(super) time: i64,
    /// Otherwise it has only gone so far.
    pub(super) is_restart: bool,
}

#[derive(Serialize, Deserialize)]
struct Known {
    name: Name,
    version: Option<String>,
    uptime: Option<u64>,
    incarnation: Option<u64>,
    seen_at: i64,
    is_away: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Nodes {
    known: Vec<Known>,
    latest: Option<Upheaval>,
}

impl Nodes {
    /// When nothing was read, nothing is concluded: it may be we who are cut off.
    pub(super) fn observe(&mut self, now: i64, reads: &[Counters]) -> Vec<Event> {
        let (is_first, mut events) = (self.known.is_empty(), Vec::new());
        let mut tell = |event, node: &Name, what: String| {
            events.push(
                Event::new(event, format!("{} {what}", node.bare())).with(json!({"node": node})),
            );
        };
        let reads: Vec<&Counters> = reads.iter().filter(|read| !read.node.is_empty()).collect();
        for read in &reads {
            let before = self
                .known
                .extract_if(.., |known| known.name == read.node)
                .next();
            let new_vm = before
                .as_ref()
                .and_then(|before| Some((before.uptime?, read.uptime?, now - before.seen_at)));
            let started = new_vm
                .filter(|(was, is, gap)| is < was || (*is as i64) + 60 < *was as i64 + gap)
                .map(|(_, is, _)| now - is as i64);
            match before {
                None if is_first => {}
                None => tell("node-joined", &read.node, "joined".into()),
                Some(before) => {
                    if started.is_some()
                        || before
                            .incarnation
                            .zip(read.incarnation)
                            .is_some_and(|(was, is)| was != is)
                    {
                        self.latest = Some(Upheaval {
                            node: read.node.clone(),
                            time: started.unwrap_or(now),
                            is_restart: true,
                        });
                        tell("node-restarted", &read.node, "restarted".into());
                    } else if before.is_away {
                        tell("node-back", &read.node, "answers again".into());
                    }
                    if let Some((was, is)) = before
                        .version
                        .as_ref()
                        .zip(read.version.as_ref())
                        .filter(|(was, is)| was != is)
                    {
                        tell(
                            "node-changed-version",
                            &read.node,
                            format!("went from {was} to {is}"),
                        );
                    }
                }
            }
            let (name, version) = (read.node.clone(), read.version.clone());
            self.known.push(Known {
                name,
                version,
                uptime: read.uptime,
                incarnation: read.incarnation,
                seen_at: now,
                is_away: false,
            });
        }
        let is_missing = |known: &&mut Known| {
            !known.is_away && !reads.is_empty() && reads.iter().all(|read| read.node != known.name)
        };
        for known in self.known.iter_mut().filter(is_missing) {
            known.is_away = true;
            self.latest = Some(Upheaval {
                node: known.name.clone(),
                time: now,
                is_restart: false,
            });
            tell("node-left", &known.name, "no longer answers".into());
        }
        self.known.retain(|known| now - known.seen_at < FORGOTTEN);
        events
    }

    pub(super) fn recent_upheaval(&self, now: i64) -> Option<&Upheaval> {
        self.latest
            .as_ref()
            .filter(|upheaval| now - upheaval.time <= AFTERMATH)
    }
}
