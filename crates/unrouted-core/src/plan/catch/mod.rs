//! Plans a *safety net* for one exchange: an alternate exchange and a queue that keep the messages
//! which the exchange cannot route.
//!
//! An exchange's arguments cannot change, so the net is attached by a policy. Only one policy
//! applies to an object. So ours matches that exchange alone, outranks every other, and repeats
//! what the present one sets. No existing policy is touched, and so removing ours undoes it all.

#![allow(clippy::exhaustive_enums, reason = "not in the library's interface")]

mod policy;
mod setting_up;

use serde::Serialize;
use serde_json::Value as Json;

use crate::model::name::{MAX_NAME_BYTES, Name};
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Destination, Extent, Policy, Vhost};
use crate::model::value::Value;
use crate::routing::route::Router;
use policy::settings_of;

const PREFIX: &str = "unrouted.catch.";
const QUEUE_POLICY_PREFIX: &str = "unrouted.catch-queue.";
/// Marks the net's objects as ours. Federation leaves an object with this argument alone.
const PURPOSE_ARGUMENT: &str = "x-internal-purpose";
const PURPOSE: &str = "unrouted-catch";

/// How much the net's queue holds.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    pub messages: u32,
    pub bytes: u64,
}

impl Capacity {
    pub const DEFAULT: Self = Self {
        messages: 100_000,
        bytes: 500_000_000,
    };
    pub const MOST_BYTES: u64 = (1 << 50) - 1;
}

#[derive(Clone, Copy, Debug)]
pub enum CatchRequest {
    Set(Capacity),
    Undo,
}

/// Why there is no plan.
#[derive(Debug, thiserror::Error)]
pub enum Uncatchable {
    #[error("there is no exchange {0} in vhost {1}")]
    NoSuchExchange(Name, Name),
    #[error("the policies of vhost {0} could not be read")]
    UnreadPolicies(Name),
    /// Holds a clause that can follow "because".
    #[error("{0}")]
    Unsafe(String),
}

/// One request to the management API. Each object has the net's name, unless the step has another.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case", tag = "action")]
pub enum CatchAction {
    DeclareExchange {
        settings: Json,
    },
    DeclareQueue {
        settings: Json,
    },
    Bind,
    SetPolicy {
        name: Name,
        settings: Json,
    },
    /// `settings` are those that would bring it back.
    DeletePolicy {
        name: Name,
        settings: Json,
    },
    /// It must wait until the queue is surely empty.
    DeleteQueue,
    DeleteExchange,
}

#[derive(Clone, Debug, Serialize)]
pub struct CatchPlan {
    pub vhost: Name,
    pub exchange: Name,
    /// The name of the net's exchange, of its queue, and of the policy that attaches it.
    pub queue: Name,
    pub undo: bool,
    /// The policy that applies to the exchange while there is no net.
    pub other_policy: Option<Name>,
    /// Empty if all is as it should be.
    pub actions: Vec<CatchAction>,
    pub notes: Vec<String>,
}

impl CatchPlan {
    pub fn new(
        snapshot: &Snapshot,
        vhost_name: &Name,
        exchange: &Name,
        request: CatchRequest,
    ) -> Result<Self, Uncatchable> {
        let missing = || Uncatchable::NoSuchExchange(exchange.clone(), vhost_name.clone());
        let vhost = snapshot.vhosts.get(vhost_name).ok_or_else(missing)?;
        if vhost.known.policies == Extent::Unread {
            return Err(Uncatchable::UnreadPolicies(vhost_name.clone()));
        }
        let mut plan = Self {
            vhost: vhost_name.clone(),
            exchange: exchange.clone(),
            queue: name_with(PREFIX, exchange),
            undo: matches!(request, CatchRequest::Undo),
            other_policy: None,
            actions: Vec::new(),
            notes: Vec::new(),
        };
        plan.require_own_objects(vhost)?;
        match (request, vhost.exchange(exchange)) {
            (CatchRequest::Set(capacity), Some(declared)) => {
                plan.add_net(snapshot, vhost, declared, capacity)?;
            }
            (CatchRequest::Set(_), None) => return Err(missing()),
            // The net of a deleted exchange can still be removed.
            (CatchRequest::Undo, declared) => {
                plan.remove_net(vhost)?;
                if declared.is_none() && plan.actions.is_empty() {
                    return Err(missing());
                }
            }
        }
        Ok(plan)
    }

    fn require_own_objects(&self, vhost: &Vhost) -> Result<(), Uncatchable> {
        let of_exchange = vhost.exchanges.get(&self.queue).map(|it| &it.arguments);
        let of_queue = vhost.queues.get(&self.queue).map(|it| &it.arguments);
        for arguments in of_exchange.into_iter().chain(of_queue) {
            let purpose = arguments.as_ref().and_then(|it| it.get(PURPOSE_ARGUMENT));
            if purpose != Some(&Value::text(PURPOSE)) {
                return Err(Uncatchable::Unsafe(format!(
                    "an exchange or a queue named {} exists, and unrouted did not make it. Give \
                     that one another name",
                    self.queue
                )));
            }
        }
        Ok(())
    }

    fn remove_net(&mut self, vhost: &Vhost) -> Result<(), Uncatchable> {
        let own_queue = Destination::queue(self.queue.clone());
        let own_exchange = Destination::exchange(self.queue.clone());
        for (source, binding) in vhost.all_bindings() {
            let leads_to_net = [&own_queue, &own_exchange].contains(&&binding.destination);
            if (*source == self.queue) != leads_to_net {
                return Err(Uncatchable::Unsafe(format!(
                    "somebody has added the binding {binding} of exchange {source}, which would go \
                     with the net. Remove that binding first"
                )));
            }
        }
        let delete = |name: Name| {
            let policy = vhost.policies.iter().find(|policy| policy.name == name)?;
            let settings = settings_of(policy);
            Some(CatchAction::DeletePolicy { name, settings })
        };
        self.actions.extend(delete(self.queue.clone()));
        if vhost.queues.contains_key(&self.queue) {
            self.actions.push(CatchAction::DeleteQueue);
        }
        if vhost.exchanges.contains_key(&self.queue) {
            self.actions.push(CatchAction::DeleteExchange);
        }
        self.actions
            .extend(delete(name_with(QUEUE_POLICY_PREFIX, &self.exchange)));
        if !self.actions.is_empty() {
            self.notes.extend([
                "unroutable messages will be returned or dropped again".into(),
                "the net is removed only while no message waits in its queue".into(),
            ]);
        }
        Ok(())
    }

    fn is_own(&self, policy: &Policy) -> bool {
        policy.name == self.queue || policy.name == name_with(QUEUE_POLICY_PREFIX, &self.exchange)
    }

    pub fn describe(&self, action: &CatchAction) -> String {
        let net = &self.queue;
        match action {
            CatchAction::DeclareExchange { .. } => format!("declare the fanout exchange {net}"),
            CatchAction::DeclareQueue { .. } => format!("declare the durable queue {net}"),
            CatchAction::Bind => "bind that queue to that exchange".into(),
            CatchAction::SetPolicy { name, settings } if name == net => format!(
                "set policy {name} for exchange {} alone: {}",
                self.exchange,
                Value::from_json(&settings["definition"])
            ),
            CatchAction::SetPolicy { name, .. } => {
                format!("set policy {name}, which keeps your other policies off the new queue")
            }
            CatchAction::DeletePolicy { name, .. } => format!("delete policy {name}"),
            CatchAction::DeleteQueue => format!("delete queue {net}, if it is still empty"),
            CatchAction::DeleteExchange => format!("delete exchange {net}"),
        }
    }

    /// Fails unless a read after the actions shows what they were meant to bring about.
    pub fn verify(&self, after: &Snapshot, request: CatchRequest) -> Result<(), String> {
        let rest = match Self::new(after, &self.vhost, &self.exchange, request) {
            Ok(rest) => rest,
            Err(Uncatchable::NoSuchExchange(..)) if self.undo => return Ok(()),
            Err(error) => return Err(error.to_string()),
        };
        if let Some(action) = rest.actions.first() {
            return Err(format!(
                "it is still necessary to {}",
                rest.describe(action)
            ));
        }
        let router = Router::new(after, &self.vhost).map_err(|error| error.to_string())?;
        let alternate = router.alternate(&self.exchange).name();
        if alternate.is_some_and(|(name, _)| *name == self.queue) == self.undo {
            return Err("the exchange does not show the change of its policy".into());
        }
        Ok(())
    }
}

/// The prefix and the exchange's name. A name that is too long ends in a checksum.
fn name_with(prefix: &str, exchange: &Name) -> Name {
    let whole = format!("{prefix}{}", exchange.lossy());
    if whole.len() <= MAX_NAME_BYTES {
        return whole.into();
    }
    let mut checksum = flate2::Crc::new();
    checksum.update(exchange);
    let ending = format!(".{:08x}", checksum.sum());
    let start = &whole[..whole.floor_char_boundary(MAX_NAME_BYTES - ending.len())];
    format!("{start}{ending}").into()
}
