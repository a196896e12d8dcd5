//! Holds a plan against what the broker has after the write.

use super::remainder::Remainder;
use super::{Change, Plan, cascade, consequence, twins};
use crate::analysis::audit::{Audit, Defect, Fault};
use crate::model::name::Name;
use crate::model::phrase::list;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Binding, Vhost};
use crate::routing::keyset::Network;
use crate::routing::route::Router;

impl Plan {
    /// Whether the broker now is as planned. If not, what is wrong.
    pub fn verify(&self, before: &Snapshot, after: &Snapshot) -> Result<(), String> {
        let old = before
            .vhost(&self.vhost)
            .map_err(|error| error.to_string())?;
        let new = after
            .vhost(&self.vhost)
            .map_err(|error| error.to_string())?;
        match &self.change {
            Change::DeleteExchange { name, .. } if new.exchange(name).is_some() => {
                return Err("the exchange is still there".into());
            }
            Change::Bind { source, binding } if !is_now_listed(old, new, source, binding) => {
                return Err("the broker agreed, but the binding is not listed".into());
            }
            Change::Unbind { source, binding } if is_still_listed(old, new, source, binding) => {
                let took_types_on_trust = self.exact_argument_types
                    && !old.known.argument_types
                    && !binding.arguments.is_empty();
                return Err(if took_types_on_trust {
                    "nothing was removed, because no binding has exactly these argument types. With --dist or --ctl, \
                     `unbind --dry-run` shows their types"
                        .into()
                } else {
                    "the broker agreed, but the binding is still listed".into()
                });
            }
            _ => {}
        }
        let mut unplanned = self.gone_upstream(before, old, new);
        unplanned.retain(|name| !self.also_deleted.contains(name));
        if !unplanned.is_empty() {
            return Err(format!(
                "the auto-delete exchange {} went too, which the plan did not foresee",
                list(unplanned)
            ));
        }

        let (Change::Bind { source, binding } | Change::Unbind { source, binding }) = &self.change
        else {
            return Ok(());
        };
        let earlier = Audit::new(before, &self.vhost, old).faults;
        let now = Audit::new(after, &self.vhost, new).faults;
        let is_harmful = |fault: &&Fault| {
            fault.exchange == *source && matches!(fault.defect, Defect::Dead | Defect::Stale)
        };
        let is_ours = |fault: &&Fault| {
            fault.binding.link() == binding.link()
                || earlier
                    .iter()
                    .all(|old| (&old.binding, &old.defect) != (&fault.binding, &fault.defect))
        };
        let faults = list(
            now.iter()
                .filter(is_harmful)
                .filter(is_ours)
                .map(|fault| &fault.binding),
        );
        if faults.is_empty() {
            return Ok(());
        }
        Err(format!(
            "the routing tables disagree with the listing about {faults}; run `unrouted repair`"
        ))
    }

    /// The plan with its summary, its effects and the exchanges that went worked out again, from the read after the
    /// write. Other clients may have changed bindings in between.
    pub fn as_carried_out(&self, before: &Snapshot, after: &Snapshot) -> Self {
        let mut done = self.clone();
        let (Ok(old), Ok(new)) = (before.vhost(&self.vhost), after.vhost(&self.vhost)) else {
            return done;
        };
        let router = Router::of(before, &self.vhost, old);
        done.also_deleted = self.gone_upstream(before, old, new);
        if done.also_deleted != self.also_deleted {
            let (mut changed, _) = self.applied_to(old);
            for name in &done.also_deleted {
                cascade::remove_exchange(&mut changed, name);
            }
            done.effects = Some(consequence::effects(
                &Audit::new(before, &self.vhost, old),
                &changed,
            ));
            done.record_removals(&router);
        }
        let remainder = match self.doubt_about_twin(before, &router) {
            // Routing tables settle the doubt.
            Some(doubt) if after.nodes.is_empty() => Some(Remainder::Undecided(doubt.into())),
            _ => done.remainder(&Audit::new(after, &self.vhost, new), new),
        };
        done.set_consequence(done.summarise(after, &router, remainder));
        done
    }

    /// The auto-delete exchanges that led to what was removed, and are no longer there. The planned ones come first.
    fn gone_upstream(&self, before: &Snapshot, old: &Vhost, new: &Vhost) -> Vec<Name> {
        let start = match &self.change {
            Change::Bind { .. } => return Vec::new(),
            Change::Unbind { source, .. } => source,
            Change::DeleteExchange { name, .. } => name,
        };
        let router = Router::of(before, &self.vhost, old);
        let is_gone = |name: &Name| new.exchange(name).is_none();
        let mut gone: Vec<Name> = self
            .also_deleted
            .iter()
            .filter(|name| is_gone(name))
            .cloned()
            .collect();
        if !is_gone(start) {
            return gone;
        }
        for name in Network::declared(&router).upstream([start.clone()]) {
            let is_auto_delete = old
                .exchange(&name)
                .is_some_and(|exchange| exchange.auto_delete == Some(true));
            let was_asked_for =
                name == *start && matches!(self.change, Change::DeleteExchange { .. });
            if is_auto_delete && is_gone(&name) && !was_asked_for && !gone.contains(&name) {
                gone.push(name);
            }
        }
        gone
    }
}

fn is_now_listed(old: &Vhost, new: &Vhost, source: &Name, binding: &Binding) -> bool {
    // JSON changes some values beyond recognition, such as text that is not UTF-8.
    let twins =
        |vhost: &Vhost| Binding::twins_in(vhost.bindings_from(source), binding.link()).len();
    !twins::look_alikes(new, source, binding).is_empty() || twins(new) > twins(old)
}

fn is_still_listed(old: &Vhost, new: &Vhost, source: &Name, binding: &Binding) -> bool {
    if new.known.argument_types {
        return new.bindings_from(source).contains(binding);
    }
    twins::look_alikes(new, source, binding).len() >= twins::look_alikes(old, source, binding).len()
}
