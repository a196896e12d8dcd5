//! Damages single rows of a lab node's routing tables.

use anyhow::{Context, Result};

use crate::Node;

/// A kind of damage, by the name that `unrouted lab break` takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fault {
    pub name: &'static str,
    pub effect: &'static str,
}

impl Fault {
    pub const ALL: [Self; 16] = [
        Self::new(
            "trie-binding",
            "topic: the binding's row is gone from the trie, as after a node restart",
        ),
        Self::new(
            "pruned",
            "topic, Mnesia: the row, its count and its empty path are gone",
        ),
        Self::new(
            "first-edge",
            "topic: the edge of the key's first word is gone",
        ),
        Self::new(
            "middle-edge",
            "topic: an edge in the middle of the key is gone",
        ),
        Self::new(
            "last-edge",
            "topic: the edge of the key's last word is gone",
        ),
        Self::new(
            "stale-trie",
            "topic: the binding is unlisted and stays in the trie",
        ),
        Self::new(
            "count-missing",
            "topic, Mnesia: the counts of the key's parent branch are gone",
        ),
        Self::new(
            "count-low",
            "topic, not Khepri before 4.2.5: the parent branch counts one child too few",
        ),
        Self::new(
            "count-high",
            "topic, not Khepri before 4.2.5: one child too many, which is harmless",
        ),
        Self::new(
            "index-row",
            "direct, from 3.11: the binding's row is gone from the index",
        ),
        Self::new(
            "stale-index",
            "direct, from 3.11: the binding is unlisted and stays in the index",
        ),
        Self::new(
            "durable-only",
            "Mnesia: the binding is unlisted and stays on disk",
        ),
        Self::new(
            "route-only",
            "Mnesia: the binding is listed and gone from disk",
        ),
        Self::new(
            "source-row",
            "fanout, Khepri from 4.2: the binding's row is gone",
        ),
        Self::new(
            "listing-row",
            "Khepri: the binding is gone from the listing",
        ),
        Self::new(
            "foreign-row",
            "topic: the trie has a row of an unknown shape, as a later release might",
        ),
    ];

    const fn new(name: &'static str, effect: &'static str) -> Self {
        Self { name, effect }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|fault| fault.name == name.replace('_', "-"))
    }
}

/// On Khepri every node has its own tables, so damage never reaches further than the node that is addressed.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Reach {
    AllNodes,
    OneNode,
}

/// A fault, and the binding that it is to hit.
#[derive(Clone, Copy, Debug)]
pub struct Damage<'a> {
    pub fault: Fault,
    pub reach: Reach,
    pub vhost: &'a str,
    pub exchange: &'a str,
    pub queue: &'a str,
    pub key: &'a str,
}

impl Node {
    pub async fn damage(&self, damages: &[Damage<'_>]) -> Result<()> {
        // Names go in as numbers, so that no name can become code.
        let binary = |text: &str| {
            format!(
                "<<{}>>",
                text.bytes()
                    .map(|byte| byte.to_string())
                    .collect::<Vec<_>>()
                    .join(",")
            )
        };
        let entry = |damage: &Damage| {
            let reach = if damage.reach == Reach::OneNode {
                "one_node"
            } else {
                "all_nodes"
            };
            let names = [damage.vhost, damage.exchange, damage.queue, damage.key]
                .map(binary)
                .join(",");
            let fault = Fault::named(damage.fault.name).context("not one of the lab's faults")?;
            Ok(format!(
                "{{{},{reach},{names}}}",
                fault.name.replace('-', "_")
            ))
        };
        let entries = damages.iter().map(entry).collect::<Result<Vec<_>>>()?;
        let script = format!(
            "Faults = [{}],\n{}",
            entries.join(","),
            include_str!("damage.erl")
        );
        let context = "nothing was there to damage: check that the binding exists, and that the fault fits its exchange type and this store";
        self.ctl(&["eval", &script])
            .await
            .map(drop)
            .context(context)
    }
}
