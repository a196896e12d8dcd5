//! Plans the parts of a safety net that are still missing.

use serde_json::json;

use super::policy::{exact_policy, fitting, highest_priority, settings_of};
use super::{
    Capacity, CatchAction, CatchPlan, PREFIX, PURPOSE, PURPOSE_ARGUMENT, QUEUE_POLICY_PREFIX,
    Uncatchable, name_with,
};
use crate::model::phrase::{count, milliseconds, named, with_commas};
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Applied, Destination, Exchange, Policy, Queue, Vhost};
use crate::model::value::{Table, Value};
use crate::routing::policy::{ALTERNATE, PolicyTarget, SetBy, Setting};
use crate::routing::queue::names::{EXPIRES, MAX_BYTES, MAX_LENGTH, TTL};
use crate::routing::route::Router;

impl CatchPlan {
    pub(super) fn add_net(
        &mut self,
        snapshot: &Snapshot,
        vhost: &Vhost,
        declared: &Exchange,
        capacity: Capacity,
    ) -> Result<(), Uncatchable> {
        self.require_no_alternate(snapshot, vhost)?;
        let mut others = vhost.clone();
        others.policies.retain(|policy| !self.is_own(policy));
        let router = Router::of(snapshot, &self.vhost, &others);
        let target = PolicyTarget::exchange(&self.exchange, declared);
        let rivals = fitting(&router.policies, &others, target);
        let present = self.present_policy(&rivals, &declared.policy)?;
        self.other_policy = present.map(|policy| policy.name.clone());

        if !vhost.exchanges.contains_key(&self.queue) {
            // As its own alternate, it cannot be given another by a policy.
            let arguments = json!({PURPOSE_ARGUMENT: PURPOSE, ALTERNATE.argument: self.queue});
            let settings = json!({
                "type": "fanout", "durable": true, "internal": true, "arguments": arguments,
            });
            self.actions.push(CatchAction::DeclareExchange { settings });
        }
        self.add_queue(vhost, &others, &router, capacity);
        let queue = Destination::queue(self.queue.clone());
        let mut bindings = vhost.bindings_from(&self.queue).iter();
        if !bindings.any(|binding| binding.destination == queue) {
            self.actions.push(CatchAction::Bind);
        }
        // The policy comes last, so that no message goes into a net that is not complete.
        let kept = present.map(|it| it.definition.clone()).unwrap_or_default();
        let definition = kept.with(ALTERNATE.policy, Value::text(self.queue.clone()));
        let policy = exact_policy(
            &self.queue,
            &self.exchange,
            "exchanges",
            &rivals,
            definition,
        );
        self.set_policy(vhost, &policy);
        self.add_notes(present);
        Ok(())
    }

    fn require_no_alternate(&self, snapshot: &Snapshot, vhost: &Vhost) -> Result<(), Uncatchable> {
        let exchange = &self.exchange;
        let router = Router::of(snapshot, &self.vhost, vhost);
        let why = match router.alternate(exchange).name() {
            _ if exchange.is_empty() => {
                "RabbitMQ ignores an alternate exchange on the default exchange. Publish with \
                 `mandatory`, so that such messages are returned"
                    .into()
            }
            _ if exchange.starts_with(PREFIX.as_bytes()) => {
                format!("exchange {exchange} is itself a safety net")
            }
            Some((_, SetBy::Policy(policy))) if *policy == self.queue => return Ok(()),
            Some((alternate, set_by)) => format!(
                "exchange {exchange} already has the alternate exchange {alternate}, set by \
                 {set_by}, and it can have only one. Make sure that {alternate} exists and leads \
                 to a queue. `unrouted replay` works on that queue too"
            ),
            None => return Ok(()),
        };
        Err(Uncatchable::Unsafe(why))
    }

    /// `rivals` are the other policies that fit the exchange.
    fn present_policy<'p>(
        &self,
        rivals: &[&'p Policy],
        applied: &Applied,
    ) -> Result<Option<&'p Policy>, Uncatchable> {
        match applied {
            Applied::Nothing => return Ok(None),
            Applied::Policy(name) => {
                if let Some(reported) = rivals.iter().find(|policy| policy.name == *name) {
                    return Ok(Some(reported));
                }
            }
            Applied::Unreported => {}
        }
        let highest = highest_priority(rivals);
        let mut best = rivals.to_vec();
        best.retain(|policy| Some(policy.priority) == highest);
        if best.iter().any(|it| it.definition != best[0].definition) {
            return Err(Uncatchable::Unsafe(format!(
                "{} match exchange {} with the same priority, so it is not known whose settings \
                 must be kept. Give them different priorities",
                named("policy", best.iter().map(|policy| &policy.name)),
                self.exchange
            )));
        }
        Ok(best.first().copied())
    }

    fn add_queue(&mut self, vhost: &Vhost, others: &Vhost, router: &Router<'_>, size: Capacity) {
        // A full queue that pushed out its oldest message would lose one that was confirmed.
        let arguments = json!({
            PURPOSE_ARGUMENT: PURPOSE,
            "x-queue-type": "classic",
            "x-max-length": size.messages,
            "x-max-length-bytes": size.bytes,
            "x-overflow": "reject-publish",
        });
        let queue = Queue {
            type_name: Some("classic".into()),
            arguments: arguments.as_object().map(Table::from_json),
            ..Queue::default()
        };
        let name = self.queue.clone();
        let target = PolicyTarget::queue(&name, &queue, others);
        // A policy for all queues could make the caught messages expire, or send them elsewhere.
        let rivals = fitting(&router.policies, others, target);
        if !rivals.is_empty() {
            let definition = Table::default().with("overflow", Value::text("reject-publish"));
            let policy_name = name_with(QUEUE_POLICY_PREFIX, &self.exchange);
            let policy = exact_policy(&policy_name, &name, "queues", &rivals, definition);
            self.set_policy(vhost, &policy);
        }
        let in_force = router.policies.in_force(target);
        for setting in [TTL, EXPIRES] {
            if let Setting::Set(value, set_by) = in_force.operator(setting) {
                let time = milliseconds(value.as_integer().unwrap_or(0).unsigned_abs());
                self.notes.push(format!(
                    "caught messages can be lost after {time}, because of {}",
                    setting.cite(value, set_by)
                ));
            }
        }
        for setting in [MAX_LENGTH, MAX_BYTES] {
            if let Setting::Set(value, set_by) = in_force.operator(setting) {
                let cited = setting.cite(value, set_by);
                let note =
                    format!("the queue is full sooner than by its own limit, if {cited} is lower");
                self.notes.push(note);
            }
        }
        if vhost.queues.contains_key(&self.queue) {
            self.notes.push(format!(
                "queue {name} exists already, and keeps the limits that it has. To change them, \
                 replay its messages, and run `unrouted catch` with --undo and then without"
            ));
            return;
        }
        self.notes.push(format!(
            "the queue holds at most {} and {} bytes. When it is full, or its node is down, \
             publishers get a nack for each unroutable message",
            count(size.messages as usize, "message"),
            with_commas(size.bytes as usize)
        ));
        let settings = json!({"durable": true, "arguments": arguments});
        self.actions.push(CatchAction::DeclareQueue { settings });
    }

    fn set_policy(&mut self, vhost: &Vhost, wanted: &Policy) {
        let settings = settings_of(wanted);
        let mut existing = vhost.policies.iter();
        if !existing.any(|it| it.name == wanted.name && settings_of(it) == settings) {
            let name = wanted.name.clone();
            self.actions.push(CatchAction::SetPolicy { name, settings });
        }
    }

    fn add_notes(&mut self, present: Option<&Policy>) {
        self.notes.extend([
            "publishers will get a confirm for an unroutable message, and no longer a return. Such \
             messages also no longer count as unroutable, so watch the depth of the queue"
                .into(),
            "the net cannot catch a message that some other queue takes, even if the queue that \
             you meant does not get it"
                .into(),
            "a caught message survives a restart only if it is persistent, and one that has an \
             expiration expires in the net too"
                .into(),
        ]);
        if let Some(policy) = present {
            self.notes.push(format!(
                "policy {} applies to the exchange without the net, and the new policy repeats its \
                 settings. If you change it later, run `unrouted catch` again to copy the change",
                policy.name
            ));
        }
    }
}
