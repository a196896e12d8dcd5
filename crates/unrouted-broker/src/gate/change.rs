//! Bind, unbind and delete.

use reqwest::Method;
use unrouted_core::diff::Effects;
use unrouted_core::phrase::list;
use unrouted_core::plan::{Change, Objection, Plan};
use unrouted_core::{Binding, Gap, GapKind, Name, Scope, Snapshot, Table, Value};
use unrouted_publisher::Error as WireError;
use unrouted_publisher::wire::protocol::{AMQPClass, exchange, queue};
use unrouted_publisher::wire::types::{FieldTable, ShortString};
use unrouted_publisher::wire::{self, Connection};

use super::{Action, Denial, Gate, GateError, Intent, RefusalKind};
use crate::http::{Reply, segment};
use crate::{Api, Error, Observer};

const UNSENDABLE: &str =
    "AMQP cannot carry one of its names or values faithfully, so it needs node access";

/// A change that the broker agreed to.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Changed {
    /// `applied` when a second read bore it out, `unverified` when none was possible, and otherwise `failed`.
    pub outcome: &'static str,
    pub summary: String,
    pub warnings: Vec<String>,
    /// The auto-delete exchanges that went too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub also_deleted: Vec<Name>,
    /// Why the change may have done harm, or may not hold everywhere, although the broker agreed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<Gap>,
    #[serde(flatten)]
    pub effects: Option<Effects>,
}

impl Changed {
    fn new(outcome: &'static str, plan: Plan) -> Self {
        Self {
            outcome,
            summary: plan.summary,
            warnings: plan.warnings,
            also_deleted: plan.also_deleted,
            gaps: Vec::new(),
            effects: plan.effects,
        }
    }

    /// `done` is the plan as it was carried out.
    fn verified(plan: &Plan, done: Plan, before: &Snapshot, after: &Snapshot) -> Self {
        let act = plan.change.act();
        if let Err(wrong) = plan.verify(before, after) {
            let mut effects = Effects::default();
            effects.undecided.insert(
                "the effects are not known, because the change did not go as planned".into(),
            );
            return Self {
                summary: format!("{act}: {wrong}"),
                effects: Some(effects),
                ..Self::new("failed", done)
            };
        }
        let has_routing_tables = !after.nodes.is_empty();
        if !has_routing_tables && plan.repeats(before) {
            let doubt = if twins_listed(plan, after) > twins_listed(plan, before) {
                "a binding that looks the same was listed already, with other argument types, so there are now both"
            } else {
                "it was listed already, so nothing changed"
            };
            let summary = format!("{act}: {doubt}. Whether it routes takes --dist or --ctl to see");
            return Self {
                summary,
                ..Self::new("unverified", done)
            };
        }
        let mut gaps: Vec<Gap> = after
            .coverage()
            .gaps(Scope::everything().in_vhost(&plan.vhost))
            .cloned()
            .collect();
        gaps.retain(|gap| gap.node.is_some() || after.partition().is_some());
        if plan.may_kill_others && !has_routing_tables {
            let message = "the routing tables, which alone show what this unbind did. Run `unrouted check` with --dist \
                           or --ctl, or `unrouted probe`";
            gaps.push(Gap::new(GapKind::UnreadTables, message));
        }
        if gaps.is_empty() {
            let is_verified = has_routing_tables || !plan.needs_routing_tables;
            return Self::new(if is_verified { "applied" } else { "unverified" }, done);
        }
        let summary = format!(
            "{}. Not examined: {}",
            done.summary,
            list(gaps.iter().map(|gap| &gap.message))
        );
        Self {
            summary,
            gaps,
            ..Self::new("unverified", done)
        }
    }
}

/// A deletion is refused for the exchange's use if the same deletion without that condition passes.
fn kind_of_forbidden(snapshot: Option<&Snapshot>, vhost: &Name, change: &Change) -> RefusalKind {
    let Change::DeleteExchange {
        name,
        only_if_unused: true,
    } = change
    else {
        return RefusalKind::Other;
    };
    let unconditional = Change::DeleteExchange {
        name: name.clone(),
        only_if_unused: false,
    };
    match Plan::new(snapshot, vhost, unconditional) {
        Ok(_) => RefusalKind::ExchangeInUse,
        Err(_) => RefusalKind::Other,
    }
}

/// How many bindings have the key and the destination of the one that the plan adds.
fn twins_listed(plan: &Plan, snapshot: &Snapshot) -> usize {
    let (Change::Bind { source, binding }, Ok(vhost)) = (&plan.change, snapshot.vhost(&plan.vhost))
    else {
        return 0;
    };
    vhost
        .bindings_from(source)
        .iter()
        .filter(|other| other.link() == binding.link())
        .count()
}

impl Action {
    pub fn of(change: &Change) -> Self {
        match change {
            Change::Bind { .. } => Self::Bind,
            Change::Unbind { .. } => Self::Unbind,
            _ => Self::DeleteExchange,
        }
    }
}

impl Gate {
    /// `on_plan` sees the plan, with its warnings, before anything is written.
    pub async fn change(
        &mut self,
        vhost: &Name,
        change: Change,
        on_plan: impl FnOnce(&Plan),
        observer: Observer<'_>,
    ) -> Result<Changed, GateError> {
        let changed = self.try_change(vhost, change, on_plan, observer).await;
        self.journal_failure(changed)
    }

    async fn try_change(
        &mut self,
        vhost: &Name,
        change: Change,
        on_plan: impl FnOnce(&Plan),
        observer: Observer<'_>,
    ) -> Result<Changed, GateError> {
        let action = Action::of(&change);
        let intent = Intent {
            action,
            vhost: Some(vhost),
            act: change.act(),
        };
        change.forbidden().map_or(Ok(()), |why| {
            Err(self.refuse(&intent, Denial::new(RefusalKind::Other, why)))
        })?;
        self.admit(&intent).await?;
        let before = self.read_if_able(vhost, observer).await?;
        if let Some(snapshot) = &before {
            self.admit_again(&intent, snapshot).await?;
        }
        let plan =
            Plan::new(before.as_ref(), vhost, change.clone()).map_err(
                |objection| match objection {
                    Objection::Forbidden(why) => {
                        let kind = kind_of_forbidden(before.as_ref(), vhost, &change);
                        self.refuse(&intent, Denial::new(kind, why))
                    }
                    mistake => Error::new(
                        mistake.to_string(),
                        "Nothing was changed. Check the names and --vhost.",
                    )
                    .into(),
                },
            )?;

        if self.is_delegated {
            self.require_the_chosen_binding(&intent, &change, &plan)?;
        }

        // Only a node knows the exact types of a binding's arguments, without which an unbind quietly does nothing.
        let is_garbled = method(&plan.change).is_err();
        let prefers_node = plan.needs_node_access || is_garbled || action == Action::Unbind;
        let steps = before
            .as_ref()
            .filter(|_| !self.is_delegated)
            .and_then(|snapshot| plan.steps(snapshot));
        let amqp = if prefers_node && steps.is_some() {
            None
        } else {
            self.amqp()?
        };
        if plan.needs_node_access && steps.is_none() {
            return Err(self.refuse(
                &intent,
                Denial::new(RefusalKind::NeedsNodeAccess, "the queue is exclusive, so only its own connection or node access can change its bindings"),
            ));
        }
        if is_garbled && steps.is_none() {
            return Err(self.refuse(
                &intent,
                Denial::new(RefusalKind::NeedsNodeAccess, UNSENDABLE),
            ));
        }
        let mut connection = None;
        if let Some(amqp) = &amqp {
            let opened = Connection::open(&amqp.options(vhost, self.broker.timeout)?)
                .await
                .map_err(|error| amqp.failure(&error))?;
            self.identity
                .learn_cluster_name(opened.cluster_name().map(String::from));
            self.ask(&intent, true)?;
            connection = Some((amqp, opened));
        }

        on_plan(&plan);
        let entry = self.record(&intent, "started", &plan.summary, serde_json::json!(plan))?;
        let written = match (connection, &self.broker.node, &steps) {
            (Some((amqp, connection)), ..) => self.write_as_client(&plan, amqp, connection).await,
            (None, Some(node), Some(steps)) => self.take_steps(node, steps).await,
            _ => Err(Error::new(
                "there is nothing to write through",
                "Give --amqp, --api, --dist or --ctl.",
            )),
        };
        if let Err(error) = written {
            self.journal.conclude(
                entry,
                "failed",
                &format!("{}: failed: {error}", plan.change.act()),
            )?;
            return Err(error.into());
        }
        let changed = match (&before, self.read_if_able(vhost, observer).await) {
            (Some(before), Ok(Some(after))) => {
                let done = plan.as_carried_out(before, &after);
                self.record_unforeseen(&intent, &plan, &done)?;
                Changed::verified(&plan, done, before, &after)
            }
            (_, Err(error)) => {
                let mut changed = Changed::new("unverified", plan);
                changed.summary += &format!(
                    ". That is the plan: the broker could not be read afterwards ({error})"
                );
                changed
            }
            _ => Changed::new("unverified", plan),
        };
        self.journal
            .conclude(entry, changed.outcome, &changed.summary)?;
        Ok(changed)
    }

    /// If another client removed a binding meanwhile, more exchanges go than the first entry can bring back.
    fn record_unforeseen(
        &self,
        intent: &Intent<'_>,
        plan: &Plan,
        done: &Plan,
    ) -> Result<(), Error> {
        let unforeseen = list(
            done.also_deleted
                .iter()
                .filter(|name| !plan.also_deleted.contains(name)),
        );
        if unforeseen.is_empty() {
            return Ok(());
        }
        let summary = format!(
            "{}: this entry holds what is needed to declare {unforeseen} again",
            intent.act
        );
        self.record(intent, "failed", &summary, serde_json::json!(done))
            .map(drop)
    }

    /// In the console a binding is chosen from a list. No similar binding may take its place, as it would when a
    /// form is sent twice.
    fn require_the_chosen_binding(
        &self,
        intent: &Intent<'_>,
        chosen: &Change,
        plan: &Plan,
    ) -> Result<(), GateError> {
        if plan.change != *chosen {
            return Err(Error::new(
                "that binding is no longer there",
                "Nothing was changed. Look again.",
            )
            .into());
        }
        if plan.is_ambiguous {
            let why = "several bindings look like this one, and the management API does not tell their argument \
                       types";
            return Err(self.refuse(intent, Denial::new(RefusalKind::AmbiguousBinding, why)));
        }
        Ok(())
    }

    async fn read_if_able(
        &self,
        vhost: &Name,
        observer: Observer<'_>,
    ) -> Result<Option<Snapshot>, Error> {
        if self.broker.node.is_none() && self.broker.api.is_none() {
            return Ok(None);
        }
        self.read_vhost(vhost, observer).await.map(Some)
    }

    async fn write_as_client(
        &self,
        plan: &Plan,
        amqp: &crate::Amqp,
        mut connection: Connection,
    ) -> Result<(), Error> {
        // An unbind over AMQP removes only the binding with exactly these types, so it is used wherever they are known.
        let is_exact = |binding: &Binding| {
            plan.exact_argument_types
                && binding
                    .arguments
                    .iter()
                    .all(|(_, value)| keeps_its_order(value))
        };
        let written = match (&plan.change, &self.broker.api) {
            (Change::Unbind { source, binding }, Some(api)) if !is_exact(binding) => {
                self.unbind_by_listing(api, &plan.vhost, source, binding)
                    .await
            }
            (change, _) => {
                let call = async { connection.call(method(change)?).await };
                self.in_time(call)
                    .await
                    .map_err(|error| amqp.failure(&error))
            }
        };
        connection.close().await;
        written
    }

    /// The API's own handle for a binding depends on its argument types, so it is exact where its JSON is not.
    async fn unbind_by_listing(
        &self,
        api: &Api,
        vhost: &Name,
        source: &Name,
        binding: &Binding,
    ) -> Result<(), Error> {
        let (session, destination) = (api.session(self.broker.timeout)?, &binding.destination);
        let path = format!(
            "bindings/{}/e/{}/{}/{}",
            segment(vhost),
            segment(source),
            if destination.is_queue() { "q" } else { "e" },
            segment(&destination.name)
        );
        let listed: Vec<serde_json::Value> = session.get_json(&path).await?;
        let arguments = as_listed(binding.arguments.to_json());
        let rows: Vec<&serde_json::Value> = listed
            .iter()
            .filter(|row| {
                row["routing_key"] == *binding.key.lossy() && row["arguments"] == arguments
            })
            .collect();
        if rows.len() > 1 {
            return Err(Error::new(
                format!(
                    "the API lists {} bindings that look like this one, so none was removed",
                    rows.len()
                ),
                "Use `unrouted unbind` with --dist or --ctl, which see their argument types.",
            ));
        }
        let handle = rows
            .first()
            .and_then(|row| row["properties_key"].as_str())
            .ok_or_else(|| Error::new("the binding is no longer listed", "Look again."))?;
        match session
            .request(
                Method::DELETE,
                &format!("{path}/{}", segment(handle.as_bytes())),
                None,
            )
            .await?
        {
            Reply::Body(_) => Ok(()),
            Reply::Refused(status, reason) => Err(Error::new(
                format!("the API answered {status} {reason}"),
                "Check the account's permissions in the vhost.",
            )),
        }
    }
}

/// The API writes void as the string "undefined".
fn as_listed(arguments: serde_json::Value) -> serde_json::Value {
    use serde_json::Value as Json;
    match arguments {
        Json::Null => "undefined".into(),
        Json::Array(items) => items.into_iter().map(as_listed).collect(),
        Json::Object(fields) => fields
            .into_iter()
            .map(|(name, value)| (name, as_listed(value)))
            .collect(),
        other => other,
    }
}

/// Our AMQP codec sorts the fields of a nested table, and to the broker another order is another binding.
fn keeps_its_order(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().all(keeps_its_order),
        Value::Table(table) => {
            table.iter().is_sorted_by_key(|(name, _)| name)
                && table.iter().all(|(_, value)| keeps_its_order(value))
        }
        _ => true,
    }
}

pub(super) fn unsendable() -> WireError {
    WireError::Options(UNSENDABLE.into())
}

/// The broker strips line breaks from a name, and would then act on another object.
pub(super) fn object_name(name: &Name) -> Result<ShortString, WireError> {
    if name.contains(&b'\n') || name.contains(&b'\r') {
        Err(unsendable())
    } else {
        short(name)
    }
}

pub(super) fn short(name: &Name) -> Result<ShortString, WireError> {
    wire::short(str::from_utf8(name).map_err(|_| unsendable())?)
}

pub(super) fn arguments(table: &Table) -> Result<FieldTable, WireError> {
    wire::table(&crate::amqp::fields(table).ok_or_else(unsendable)?)
}

pub(super) fn method(change: &Change) -> Result<AMQPClass, WireError> {
    let (source, binding) = match change {
        Change::Bind { source, binding } | Change::Unbind { source, binding } => {
            (object_name(source)?, binding)
        }
        Change::DeleteExchange {
            name,
            only_if_unused,
        } => {
            return Ok(AMQPClass::Exchange(exchange::AMQPMethod::Delete(
                exchange::Delete {
                    exchange: object_name(name)?,
                    if_unused: *only_if_unused,
                    nowait: false,
                },
            )));
        }
        _ => return Err(unsendable()),
    };
    let (destination, routing_key, nowait) = (
        object_name(&binding.destination.name)?,
        short(&binding.key)?,
        false,
    );
    let arguments = arguments(&binding.arguments)?;
    Ok(
        match (
            matches!(change, Change::Bind { .. }),
            binding.destination.is_queue(),
        ) {
            (true, true) => AMQPClass::Queue(queue::AMQPMethod::Bind(queue::Bind {
                queue: destination,
                exchange: source,
                routing_key,
                nowait,
                arguments,
            })),
            (false, true) => AMQPClass::Queue(queue::AMQPMethod::Unbind(queue::Unbind {
                queue: destination,
                exchange: source,
                routing_key,
                arguments,
            })),
            (true, false) => AMQPClass::Exchange(exchange::AMQPMethod::Bind(exchange::Bind {
                destination,
                source,
                routing_key,
                nowait,
                arguments,
            })),
            (false, false) => AMQPClass::Exchange(exchange::AMQPMethod::Unbind(exchange::Unbind {
                destination,
                source,
                routing_key,
                nowait,
                arguments,
            })),
        },
    )
}
