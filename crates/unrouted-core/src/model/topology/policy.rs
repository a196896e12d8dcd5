//! Policies as they are declared, and which one the broker says it applies.
//!
//! "The source" is where the data came from: a live cluster, or files.

use serde::{Deserialize, Serialize};

use crate::model::name::Name;
use crate::model::value::Table;

/// A policy or an operator policy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Policy {
    pub name: Name,
    /// The regular expression that the names of objects must match.
    pub pattern: Name,
    /// The kind of object that the policy is for, such as `queues` or `all`.
    pub apply_to: Name,
    pub priority: f64,
    pub definition: Table,
}

/// The policy that the broker says it applies to an exchange or a queue.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Applied {
    /// The source did not say.
    #[default]
    Unreported,
    /// No policy applies.
    Nothing,
    Policy(Name),
}
