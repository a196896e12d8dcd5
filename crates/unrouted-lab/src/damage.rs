//! Damages single rows of a lab node's routing tables.
//!
//! A fault is a kind of damage, and a [`Damage`] is one fault on one binding. The script
//! `damage.erl` does the work on the node. The trie is the routing table of a topic exchange: a
//! tree with one edge for each word of a key.

use anyhow::{Context, Result};

use crate::node::Node;

/// A kind of damage.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fault {
    /// The name that `unrouted lab break` takes.
    pub name: &'static str,
    /// What the damage does, and where it is possible.
    pub effect: &'static str,
}

impl Fault {
    /// Every fault that the lab can cause.
    pub const ALL: [Self; 16] = [
        Self {
            name: "trie-binding",
            effect: "Removes a topic binding from the routing table, as a node restart can",
        },
        Self {
            name: "pruned",
            effect: "Removes a topic binding from the routing table, with the words of its key \
                     that no other binding uses. Needs Mnesia",
        },
        Self {
            name: "first-edge",
            effect: "Removes the first word of a topic binding's key from the routing table",
        },
        Self {
            name: "middle-edge",
            effect: "Removes a middle word of a topic binding's key from the routing table",
        },
        Self {
            name: "last-edge",
            effect: "Removes the last word of a topic binding's key from the routing table",
        },
        Self {
            name: "stale-trie",
            effect: "Removes a topic binding from the list of bindings, but it still routes",
        },
        Self {
            name: "count-missing",
            effect: "Makes a topic binding fragile, by removing a count that the routing table \
                     keeps. Its messages still arrive, but can be lost once a binding with a \
                     similar key is removed. `unrouted check` shows fragile-binding. Needs Mnesia",
        },
        Self {
            name: "count-low",
            effect: "Makes a topic binding fragile, by lowering a count that the routing table \
                     keeps. Its messages still arrive, but can be lost once a binding with a \
                     similar key is removed. `unrouted check` shows fragile-binding. Needs Mnesia, \
                     or RabbitMQ 4.2.5 or later",
        },
        Self {
            name: "count-high",
            effect: "Raises a count that the routing table keeps for a topic binding. That is \
                     harmless: all messages still arrive, and `unrouted check` reports nothing. \
                     Needs Mnesia, or RabbitMQ 4.2.5 or later",
        },
        Self {
            name: "index-row",
            effect: "Removes a direct binding from the routing table. Needs RabbitMQ 3.11 or later",
        },
        Self {
            name: "stale-index",
            effect: "Removes a direct binding from the list of bindings, but it still routes. \
                     Needs RabbitMQ 3.11 or later",
        },
        Self {
            name: "durable-only",
            effect: "Removes a binding from the list of bindings, but keeps it on disk. \
                     Needs Mnesia",
        },
        Self {
            name: "route-only",
            effect: "Removes a binding from disk, but keeps it in the list of bindings. \
                     Needs Mnesia",
        },
        Self {
            name: "source-row",
            effect: "Removes a fanout binding from the routing table. Needs Khepri and \
                     RabbitMQ 4.2 or later",
        },
        Self {
            name: "listing-row",
            effect: "Removes a binding from one node's list of bindings. Needs Khepri",
        },
        Self {
            name: "foreign-row",
            effect: "Adds an entry of an unknown form to the topic routing table, as a later \
                     RabbitMQ version might",
        },
    ];

    /// The fault with this name. An underscore may stand for a hyphen.
    pub fn named(name: &str) -> Option<Self> {
        let name = name.replace('_', "-");
        Self::ALL.into_iter().find(|fault| fault.name == name)
    }
}

/// Which nodes a damage affects.
///
/// On Khepri every node has its own tables, so damage always affects only the addressed node.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Reach {
    /// On Mnesia, the change is replicated to every node.
    AllNodes,
    /// Only the addressed node's copy of the table changes.
    OneNode,
}

/// A fault, and the binding that it damages.
#[derive(Clone, Copy, Debug)]
pub struct Damage<'a> {
    pub fault: Fault,
    pub reach: Reach,
    pub vhost: &'a str,
    pub exchange: &'a str,
    pub queue: &'a str,
    pub key: &'a str,
}

impl Damage<'_> {
    /// This damage as an entry of `Faults` in damage.erl.
    fn to_erlang(self) -> Result<String> {
        // `Fault` has public fields, and only a known name may become code.
        let fault = Fault::named(self.fault.name).with_context(|| {
            format!(
                "the lab has no fault {:?}. Check the spelling of its name",
                self.fault.name
            )
        })?;
        let kind = fault.name.replace('-', "_");
        let reach = match self.reach {
            Reach::AllNodes => "all_nodes",
            Reach::OneNode => "one_node",
        };
        let names = [self.vhost, self.exchange, self.queue, self.key].map(erlang_binary);
        Ok(format!("{{{kind},{reach},{}}}", names.join(",")))
    }
}

/// Writes each byte as a number, so that no name can become code.
fn erlang_binary(text: &str) -> String {
    let numbers: Vec<String> = text.bytes().map(|byte| byte.to_string()).collect();
    format!("<<{}>>", numbers.join(","))
}

impl Node {
    /// Applies each damage in turn. Fails at the first one that finds nothing to damage.
    pub async fn damage(&self, damages: &[Damage<'_>]) -> Result<()> {
        let mut entries = Vec::new();
        for damage in damages {
            entries.push(damage.to_erlang()?);
        }
        let script = format!(
            "Faults = [{}],\n{}",
            entries.join(","),
            include_str!("damage.erl")
        );
        self.eval(&script).await.context(
            "the lab found nothing to damage, or could not reach the node. Check that the node \
             runs, that the binding exists, and that the fault fits its exchange type, the \
             RabbitMQ version and the metadata store",
        )?;
        Ok(())
    }
}
