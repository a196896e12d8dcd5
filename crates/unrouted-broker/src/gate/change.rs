//! Binds, unbinds, and deletes an exchange.
//!
//! A change is planned from a read of the vhost, written over AMQP or through node access, and
//! verified by a second read. The *intent* describes it for the guards and the journal.
//!
//! The *author* is the person who makes the change. In the console, an author writes with their own
//! RabbitMQ account (`uses_authors_account`), whose permissions must then apply.

mod report;
mod unbind_by_api;

use serde_json::json;
use unrouted_core::phrase::named;
use unrouted_core::plan::{Change, Objection, Plan, ReadScope, Steps};
use unrouted_core::{Binding, Name, Snapshot, Value};
use unrouted_publisher::wire::Connection;

use super::admission::BrokerMatch;
use super::calls::{amqp_write_failure, no_address_to_write_to};
use super::refusal::{RefusalKind, WriteRefusal};
use super::{Gate, GateError, Intent, amqp_methods};
use crate::amqp::Amqp;
use crate::collect::ReadDepth;
use crate::error::{Error, ErrorKind};
use crate::journal::action::Action;
use crate::journal::outcome::WriteOutcome;
use crate::progress::Observer;
pub use report::Changed;

impl Action {
    /// The action that guards and the journal count this change as.
    pub fn of(change: &Change) -> Self {
        match change {
            Change::Bind { .. } => Self::Bind,
            Change::Unbind { .. } => Self::Unbind,
            // `DeleteExchange` is the only other change, but the enum is non-exhaustive.
            _ => Self::DeleteExchange,
        }
    }
}

/// How a change reaches the broker: over `amqp` if that is set, and otherwise as `node_steps`.
struct ChangePath {
    amqp: Option<OpenAmqp>,
    node_steps: Option<Steps>,
}

struct OpenAmqp {
    address: Amqp,
    connection: Connection,
}

impl Gate {
    /// Makes the change, and reads the broker again to verify it. `on_plan` is shown the plan,
    /// with its warnings, before anything is written.
    pub async fn change(
        &mut self,
        vhost: &Name,
        change: Change,
        on_plan: impl FnOnce(&Plan),
        observer: Observer<'_>,
    ) -> Result<Changed, GateError> {
        let result = self
            .try_change(vhost, change, None, on_plan, observer)
            .await;
        self.record_early_failure(result)
    }

    /// As [`Self::change`], but it refuses to remove anything other than what `shown` removes.
    #[doc(hidden)]
    pub async fn change_as_shown(&mut self, shown: &Plan) -> Result<Changed, GateError> {
        let change = shown.change.clone();
        let result = self
            .try_change(&shown.vhost, change, Some(shown), |_| {}, &|_| {})
            .await;
        self.record_early_failure(result)
    }

    /// Asks the guards, reads the vhost, plans the change, and chooses AMQP or a node. Then it
    /// records the intent, writes, reads the vhost again, and records how that compares with the
    /// plan.
    async fn try_change(
        &mut self,
        vhost: &Name,
        change: Change,
        shown: Option<&Plan>,
        on_plan: impl FnOnce(&Plan),
        observer: Observer<'_>,
    ) -> Result<Changed, GateError> {
        let intent = Intent::new(Action::of(&change), Some(vhost), change.act());
        if let Some(why) = change.forbidden() {
            return Err(self.refuse(&intent, WriteRefusal::new(RefusalKind::Other, why)));
        }
        self.admit(&intent).await?;
        let mut scope = self.broker.scope_of_change(vhost, &change);
        let before = self.read_if_possible(vhost, &mut scope, observer).await?;
        if let Some(snapshot) = &before {
            self.admit_after_read(&intent, snapshot).await?;
        }
        let plan = self.plan_change(&intent, before.as_ref(), vhost, &change)?;
        if shown.is_some_and(|shown| !plan.removes_the_same_as(shown)) {
            let why = "it would now remove other bindings or exchanges than were shown. Read \
                       again what will change";
            return Err(self.refuse(&intent, WriteRefusal::new(RefusalKind::Other, why)));
        }
        let path = self.choose_path(&intent, &plan, before.as_ref()).await?;

        on_plan(&plan);
        let entry = self.record(&intent, WriteOutcome::Started, &plan.summary, json!(plan))?;
        if let Err(error) = self.write_change(&plan, path).await {
            self.conclude_with_error(entry, &plan.change.act(), &error)?;
            return Err(error.into());
        }

        let after = self.read_if_possible(vhost, &mut scope, observer).await;
        let judged = match (&before, after) {
            (Some(before), Ok(Some(after))) => {
                // The plan again, but with the exchanges that the broker really deleted.
                let carried_out = plan.as_carried_out(before, &after);
                self.record_unplanned_deletions(&intent, &plan, &carried_out)?;
                report::verify(&plan, carried_out, before, &after)
            }
            (_, Err(error)) => report::unreadable_afterwards(plan, &error),
            // With AMQP alone there are no reads to compare.
            _ => report::unverified(plan),
        };
        self.journal
            .conclude(entry, judged.outcome, &judged.changed.summary)?;
        Ok(judged.changed)
    }

    /// `None` if there is only AMQP, which cannot list anything.
    async fn read_if_possible(
        &self,
        vhost: &Name,
        scope: &mut ReadScope,
        observer: Observer<'_>,
    ) -> Result<Option<Snapshot>, Error> {
        if self.broker.node.is_none() && self.broker.api.is_none() {
            return Ok(None);
        }
        self.read_part_of_vhost(vhost, scope, ReadDepth::WithoutClients, observer)
            .await
            .map(Some)
    }

    fn plan_change(
        &self,
        intent: &Intent,
        snapshot: Option<&Snapshot>,
        vhost: &Name,
        change: &Change,
    ) -> Result<Plan, GateError> {
        let plan = match Plan::new(snapshot, vhost, change.clone()) {
            Ok(plan) => plan,
            Err(Objection::Forbidden(why)) => {
                let kind = RefusalKind::of_forbidden(snapshot, vhost, change);
                return Err(self.refuse(intent, WriteRefusal::new(kind, why)));
            }
            Err(objection) => {
                // The objection's own text says what to check.
                let advice = "Nothing was changed.";
                let error = Error::new(ErrorKind::NoSuchObject, objection.to_string(), advice);
                return Err(error.caused_by(objection).into());
            }
        };
        if self.uses_authors_account {
            self.require_exact_binding(intent, change, &plan)?;
        }
        Ok(plan)
    }

    /// Fails unless the plan is for exactly the chosen binding. In the console, a binding is chosen
    /// from a list. A similar binding must not be removed in its place, as would happen if the form
    /// were sent twice.
    fn require_exact_binding(
        &self,
        intent: &Intent,
        chosen: &Change,
        plan: &Plan,
    ) -> Result<(), GateError> {
        if plan.change != *chosen {
            return Err(GateError::Failed(Error::new(
                ErrorKind::NoSuchObject,
                "the binding that you chose is no longer there",
                "Nothing was changed. List the bindings again.",
            )));
        }
        if plan.is_ambiguous {
            let why = "several bindings look like this one, and the management API does not show \
                       the types of their arguments";
            return Err(self.refuse(
                intent,
                WriteRefusal::new(RefusalKind::AmbiguousBinding, why),
            ));
        }
        Ok(())
    }

    /// Chooses between AMQP and the node.
    ///
    /// The node, if it can be used, takes every unbind and whatever AMQP cannot do. Without it,
    /// what AMQP cannot do is refused. The rest goes over AMQP, or to the node if there is no AMQP
    /// address. For AMQP this connects, and asks the guards again with the cluster name that the
    /// connection reports.
    async fn choose_path(
        &mut self,
        intent: &Intent,
        plan: &Plan,
        before: Option<&Snapshot>,
    ) -> Result<ChangePath, GateError> {
        // Node access would bypass the permissions of an author's own account.
        let node_steps = match before {
            Some(snapshot) if !self.uses_authors_account => plan.steps(snapshot),
            _ => None,
        };
        let amqp_can_carry = amqp_methods::for_change(&plan.change).is_ok();
        // An unbind with the wrong argument types does nothing, and only a node knows the types.
        let prefers_node =
            plan.needs_node_access || !amqp_can_carry || intent.action == Action::Unbind;
        if prefers_node && node_steps.is_some() {
            return Ok(ChangePath {
                amqp: None,
                node_steps,
            });
        }

        // From here on, either AMQP is preferred or the node cannot be used.
        let address = self.amqp()?;
        if plan.needs_node_access {
            let why = "the queue is exclusive, so only its own connection or node access can \
                       change its bindings";
            return Err(self.refuse(intent, WriteRefusal::new(RefusalKind::NeedsNodeAccess, why)));
        }
        if !amqp_can_carry {
            let refusal =
                WriteRefusal::new(RefusalKind::NeedsNodeAccess, amqp_methods::CANNOT_CARRY);
            return Err(self.refuse(intent, refusal));
        }
        // AMQP could make this change, but has no address. If there are no `node_steps` either,
        // `write_change` reports that.
        let Some(address) = address else {
            return Ok(ChangePath {
                amqp: None,
                node_steps,
            });
        };
        let options = address.options(&plan.vhost, self.broker.timeout)?;
        let connection = Connection::open(&options)
            .await
            .map_err(|error| address.failure(&error))?;
        self.identity
            .learn_cluster_name(connection.cluster_name().map(String::from));
        self.ask_guards(intent, BrokerMatch::Possible)?;
        Ok(ChangePath {
            amqp: Some(OpenAmqp {
                address,
                connection,
            }),
            node_steps,
        })
    }

    async fn write_change(&self, plan: &Plan, path: ChangePath) -> Result<(), Error> {
        if let Some(amqp) = path.amqp {
            return self.write_as_client(plan, amqp).await;
        }
        match (&self.broker.node, &path.node_steps) {
            (Some(node), Some(steps)) => self.run_on_node(node, steps).await,
            _ => Err(no_address_to_write_to()),
        }
    }

    /// Writes with the account's own permissions. It uses AMQP, except for an unbind that AMQP
    /// cannot make exactly. That goes through the management API, if there is one.
    async fn write_as_client(&self, plan: &Plan, mut amqp: OpenAmqp) -> Result<(), Error> {
        let result = if let Change::Unbind { source, binding } = &plan.change
            && let Some(api) = &self.broker.api
            && !amqp_can_unbind_exactly(plan, binding)
        {
            tracing::debug!("unbinding through the management API");
            unbind_by_api::unbind(api, self.broker.timeout, &plan.vhost, source, binding).await
        } else {
            tracing::debug!("sending the change over AMQP");
            let call = async {
                let method = amqp_methods::for_change(&plan.change)?;
                amqp.connection.call(method).await
            };
            self.with_timeout(call)
                .await
                .map_err(|error| amqp_write_failure(&amqp.address, &error))
        };
        amqp.connection.close().await;
        result
    }

    /// If another client has removed a binding meanwhile, the broker can delete more auto-delete
    /// exchanges than were planned. A second journal entry, with the outcome `failed`, then holds
    /// what is needed to declare them again.
    fn record_unplanned_deletions(
        &self,
        intent: &Intent,
        plan: &Plan,
        carried_out: &Plan,
    ) -> Result<(), Error> {
        let mut unplanned = carried_out.also_deleted.clone();
        unplanned.retain(|exchange| !plan.also_deleted.contains(exchange));
        if unplanned.is_empty() {
            return Ok(());
        }
        let summary = format!(
            "{}: the broker also deleted {}, which was not planned. The details of this entry hold \
             what is needed to declare what was deleted again",
            intent.description,
            named("exchange", &unplanned)
        );
        self.record(intent, WriteOutcome::Failed, &summary, json!(carried_out))?;
        Ok(())
    }
}

impl RefusalKind {
    /// The kind of refusal for a change that [`Plan::new`] has found to be forbidden.
    pub fn of_forbidden(snapshot: Option<&Snapshot>, vhost: &Name, change: &Change) -> Self {
        let Change::DeleteExchange {
            name,
            only_if_unused: true,
        } = change
        else {
            return Self::Other;
        };
        // The exchange's use is the obstacle if the deletion passes without that condition.
        let unconditional = Change::DeleteExchange {
            name: name.clone(),
            only_if_unused: false,
        };
        match Plan::new(snapshot, vhost, unconditional) {
            Ok(_) => Self::ExchangeInUse,
            Err(_) => Self::Other,
        }
    }
}

/// An unbind over AMQP removes only the binding with exactly the given argument types. That makes
/// it the safest way, but the types must be known and must survive our encoder.
fn amqp_can_unbind_exactly(plan: &Plan, binding: &Binding) -> bool {
    plan.exact_argument_types
        && binding
            .arguments
            .iter()
            .all(|(_, value)| keeps_field_order(value))
}

/// Whether encoding leaves the fields of every nested table in their order. Our AMQP encoder sorts
/// them, and to the broker another order is another binding.
fn keeps_field_order(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().all(keeps_field_order),
        Value::Table(table) => {
            table.iter().is_sorted_by_key(|(name, _)| name)
                && table.iter().all(|(_, value)| keeps_field_order(value))
        }
        _ => true,
    }
}
