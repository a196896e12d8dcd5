//! Compares a plan with what the broker has after the change was made.
//!
//! `old` is the vhost as it was read before the change, and `new` as it was read after it. *Twins*
//! are bindings with the same key and destination, which differ only in their arguments. The
//! *remainder* of an unbind is the messages that still reach the destination by another way.

use super::remainder::Remainder;
use super::{Change, Plan, cascade, effects_on_every_node, twins, wording};
use crate::analysis::audit::{Audit, BindingFault, Defect};
use crate::model::name::Name;
use crate::model::phrase::{agree, named};
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Binding, Vhost};
use crate::routing::keyset::Network;
use crate::routing::route::Router;

impl Plan {
    /// Checks that the broker is now as planned. The error says what is wrong.
    ///
    /// The broker must list the change, must have deleted no auto-delete exchange beyond the plan,
    /// and after a bind or an unbind must route as it lists.
    pub fn verify(&self, before: &Snapshot, after: &Snapshot) -> Result<(), String> {
        let old = before
            .vhost(&self.vhost)
            .map_err(|error| error.to_string())?;
        let new = after
            .vhost(&self.vhost)
            .map_err(|error| error.to_string())?;
        self.verify_listing(old, new)?;

        let mut unplanned = self.auto_deleted(&Router::of(before, &self.vhost, old), new);
        unplanned.retain(|name| !self.also_deleted.contains(name));
        if !unplanned.is_empty() {
            return Err(format!(
                "{} {} deleted too, which the plan did not predict. Declare again what your \
                 applications still need",
                named("the auto-delete exchange", &unplanned),
                agree(unplanned.len(), "was", "were")
            ));
        }

        match &self.change {
            Change::Bind { source, binding } | Change::Unbind { source, binding } => {
                let faults_before = Audit::new(before, &self.vhost, old).faults;
                let faults_after = Audit::new(after, &self.vhost, new).faults;
                verify_routing_tables(source, binding, &faults_before, &faults_after)
            }
            Change::DeleteExchange { .. } => Ok(()),
        }
    }

    /// Checks that the broker lists the change itself.
    fn verify_listing(&self, old: &Vhost, new: &Vhost) -> Result<(), String> {
        let problem = match &self.change {
            Change::DeleteExchange { name, .. } if new.exchange(name).is_some() => {
                "the broker accepted the deletion, but the exchange still exists. Check whether \
                 a client declares it again"
            }
            Change::Bind { source, binding } if !is_now_listed(old, new, source, binding) => {
                "the broker accepted the bind, but does not list the binding. Check that the \
                 exchange and the destination still exist"
            }
            Change::Unbind { source, binding } if is_still_listed(old, new, source, binding) => {
                // The listing had no types, so the unbind was sent with those that the operator
                // gave. The broker ignores an unbind whose types are wrong.
                let types_were_trusted = self.exact_argument_types
                    && !old.known.argument_types
                    && !binding.arguments.is_empty();
                if types_were_trusted {
                    "the broker still lists the binding. Probably nothing was removed, because no \
                     binding has exactly the argument types that you gave. To see the real types, \
                     repeat the command with --dry-run and with --dist or --ctl. Then unbind \
                     again, and give each type with --argument NAME:TYPE=VALUE"
                } else {
                    "the broker accepted the unbind, but still lists the binding. Check whether \
                     a client binds it again"
                }
            }
            // The broker lists the change as planned.
            _ => return Ok(()),
        };
        Err(problem.into())
    }

    /// The plan with its summary, its effects and the deleted exchanges worked out again from the
    /// read after the change. Other clients may have changed bindings between the two reads.
    pub fn as_carried_out(&self, before: &Snapshot, after: &Snapshot) -> Self {
        let mut carried_out = self.clone();
        let (Ok(old), Ok(new)) = (before.vhost(&self.vhost), after.vhost(&self.vhost)) else {
            return carried_out;
        };
        let router = Router::of(before, &self.vhost, old);

        carried_out.also_deleted = self.auto_deleted(&router, new);
        if carried_out.also_deleted != self.also_deleted {
            // The broker deleted other exchanges than planned, so the effects are worked out again.
            // They come from a copy of `old`, because `new` also holds what other clients did.
            let mut changed = old.clone();
            self.apply_to(&mut changed);
            for name in &carried_out.also_deleted {
                cascade::remove_exchange(&mut changed, name);
            }
            let audit = Audit::new(before, &self.vhost, old);
            carried_out.effects = Some(effects_on_every_node(&audit, &changed));
            carried_out.record_removals(&router);
        }

        // Only routing tables can show whether a twin that stays listed still routes. So a doubt
        // remains only if `after` has none, which is when it has no nodes.
        let remainder = match self.doubt_about_twin(before, &router) {
            Some(doubt) if after.nodes.is_empty() => Remainder::Undecided(doubt.into()),
            _ => carried_out.remainder(&Audit::new(after, &self.vhost, new), new),
        };
        carried_out.set_consequence(wording::consequence(
            &carried_out,
            after,
            &router,
            &remainder,
        ));
        carried_out
    }

    /// The auto-delete exchanges that led to what was removed, and that `new` no longer has. Those
    /// that the plan predicted come first.
    fn auto_deleted(&self, before: &Router<'_>, new: &Vhost) -> Vec<Name> {
        let changed_exchange = match &self.change {
            Change::Bind { .. } => return Vec::new(),
            Change::Unbind { source, .. } => source,
            Change::DeleteExchange { name, .. } => name,
        };
        let is_gone = |name: &Name| new.exchange(name).is_none();
        let mut deleted = self.also_deleted.clone();
        deleted.retain(is_gone);
        // A chain of automatic deletions starts with the changed exchange.
        if !is_gone(changed_exchange) {
            return deleted;
        }

        let is_deletion = matches!(self.change, Change::DeleteExchange { .. });
        for name in Network::declared(before).upstream([changed_exchange.clone()]) {
            let exchange = before.vhost.exchange(&name);
            let is_auto_delete =
                exchange.is_some_and(|exchange| exchange.auto_delete == Some(true));
            let was_asked_for = is_deletion && name == *changed_exchange;
            if is_auto_delete && is_gone(&name) && !was_asked_for && !deleted.contains(&name) {
                deleted.push(name);
            }
        }
        deleted
    }
}

/// Fails if the changed binding is dead or stale now, or if another binding of `source` has become
/// so. A fault of another binding that was there before is not the change's.
fn verify_routing_tables(
    source: &Name,
    changed: &Binding,
    faults_before: &[BindingFault],
    faults_after: &[BindingFault],
) -> Result<(), String> {
    let is_new = |fault: &BindingFault| {
        !faults_before
            .iter()
            .any(|old| old.binding == fault.binding && old.defect == fault.defect)
    };
    let wrong: Vec<&Binding> = faults_after
        .iter()
        .filter(|fault| fault.exchange == *source)
        .filter(|fault| matches!(fault.defect, Defect::Dead | Defect::Stale))
        .filter(|fault| fault.binding.link() == changed.link() || is_new(fault))
        .map(|fault| &fault.binding)
        .collect();
    if wrong.is_empty() {
        return Ok(());
    }
    Err(format!(
        "the broker made the change, but now the nodes' routing tables and the list of bindings \
         disagree about {}. To fix that, run `unrouted repair`",
        named("binding", wrong)
    ))
}

fn is_now_listed(old: &Vhost, new: &Vhost, source: &Name, binding: &Binding) -> bool {
    // JSON changes some values so much that they no longer look alike, such as text that is not
    // UTF-8. Then one more twin is the proof.
    let twin_count =
        |vhost: &Vhost| Binding::twins_in(vhost.bindings_from(source), binding.link()).len();
    !twins::look_alikes(new, source, binding).is_empty() || twin_count(new) > twin_count(old)
}

fn is_still_listed(old: &Vhost, new: &Vhost, source: &Name, binding: &Binding) -> bool {
    if new.known.argument_types {
        return new.bindings_from(source).contains(binding);
    }
    // Without types the binding cannot be told from its look-alikes. It is gone if there are fewer
    // of them now.
    let look_alike_count = |vhost: &Vhost| twins::look_alikes(vhost, source, binding).len();
    look_alike_count(new) >= look_alike_count(old)
}
