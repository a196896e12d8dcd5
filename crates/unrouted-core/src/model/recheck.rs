//! The result of reading a possible fault a second time.
//!
//! A live cluster changes while it is read, so one read alone does not prove a fault.
//!
//! For the second read, each node can also be asked to route an example key that should show the
//! fault.

use serde::{Deserialize, Serialize};

use crate::model::name::Name;
use crate::model::topology::Destination;
use crate::model::value::Table;

/// The part of an exchange's tables that was read again.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum RecheckSubject {
    /// The bindings that have this key and this destination.
    Link(Name, Destination),
    /// The place in a topic exchange's tree of words (its trie) that this start of a key leads to.
    Branch(Name),
}

/// What the second read showed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Recheck {
    pub(crate) vhost: Name,
    pub(crate) exchange: Name,
    pub(crate) subject: RecheckSubject,
    /// The arguments of the one binding that was read again. `None` means all the bindings of the
    /// subject.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) arguments: Option<Table>,
    /// Whether clients changed the subject between the reads. The first read then proves nothing.
    pub(crate) changed: bool,
    /// The example key that each node's router was asked to route.
    pub(crate) witness: Option<Name>,
    /// The nodes on which the example key reached the destination.
    pub(crate) reached_on: Vec<Name>,
    /// The nodes on which the example key did not reach the destination.
    pub(crate) missed_on: Vec<Name>,
}

impl Recheck {
    pub(crate) fn new(vhost: &Name, exchange: &Name, subject: RecheckSubject) -> Self {
        Self {
            vhost: vhost.clone(),
            exchange: exchange.clone(),
            subject,
            arguments: None,
            changed: false,
            witness: None,
            reached_on: Vec::new(),
            missed_on: Vec::new(),
        }
    }
}
