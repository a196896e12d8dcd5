//! What the broker held just before a change: the last check, and the changes since.
//!
//! It tells a bind that changed nothing from a new one, and why an object went. Each
//! answer needs evidence from a time since which no event was missed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::clock::TOLERANCE_MS;
use crate::model::changes::{Action, Change, Object, Reason};
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Binding, Destination, Policy, Queue, Vhost};
use crate::model::value::Table;
use crate::routing::policy::{Policies, PolicyKind, PolicyTarget, Setting};
use crate::routing::queue::names::EXPIRES;

/// With more changed objects than this between two checks, everything is forgotten.
const MAX_REMEMBERED: usize = 100_000;

/// A snapshot, and the time in which it was read.
pub(super) struct Check {
    pub(super) snapshot: Arc<dyn AsRef<Snapshot> + Send + Sync>,
    pub(super) began_ms: i64,
    pub(super) ended_ms: i64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Vhost,
    Endpoint(Destination),
    Binding(Name, Binding),
    /// Any policy that sets `expires`.
    ExpiryPolicy,
}

/// When something was last declared and last deleted.
#[derive(Default)]
struct Changed {
    declared_ms: Option<i64>,
    deleted_ms: Option<i64>,
    exists: bool,
    queue: Option<Box<Queue>>,
    /// For an exchange that exists.
    is_auto_delete: Option<bool>,
    /// A user has deleted the object itself, and not something that it went with.
    was_deleted_directly: bool,
}

#[derive(Default)]
pub(super) struct Known {
    check: Option<Check>,
    changed: BTreeMap<(Name, Subject), Changed>,
    /// A check that began before this lacks changes that were forgotten.
    forgotten_ms: Option<i64>,
}

impl Known {
    /// Every change up to the check's end must have been added.
    pub(super) fn adopt(&mut self, check: Check) {
        let covered_until = Some(check.began_ms - TOLERANCE_MS);
        if covered_until < self.forgotten_ms {
            return;
        }
        self.changed
            .retain(|_, changed| changed.declared_ms.max(changed.deleted_ms) >= covered_until);
        self.check = Some(check);
    }

    pub(super) fn add(&mut self, change: &Change) {
        let mut queue = None;
        let mut is_auto_delete = None;
        let subject = match &change.object {
            Object::Binding { source, binding } => {
                Subject::Binding(source.clone(), binding.clone())
            }
            Object::Queue { name, definition } => {
                queue.clone_from(definition);
                Subject::Endpoint(Destination::queue(name.clone()))
            }
            Object::Exchange { name, definition } => {
                is_auto_delete = definition.as_ref().and_then(|it| it.auto_delete);
                Subject::Endpoint(Destination::exchange(name.clone()))
            }
            Object::Vhost => Subject::Vhost,
            Object::Policy { definition, .. } | Object::OperatorPolicy { definition, .. }
                if change.lacks_detail || definition.as_ref().is_some_and(sets_expiry) =>
            {
                Subject::ExpiryPolicy
            }
            _ => return,
        };
        let is_unreadable_binding = change.lacks_detail && matches!(subject, Subject::Binding(..));
        if self.changed.len() >= MAX_REMEMBERED || is_unreadable_binding {
            *self = Self::default();
            self.forgotten_ms = Some(change.time_ms);
            return;
        }
        let key = (change.vhost.clone(), subject);
        let changed = self.changed.entry(key).or_default();
        changed.exists = change.action == Action::Declared;
        changed.queue = queue;
        changed.is_auto_delete = is_auto_delete;
        changed.was_deleted_directly = change.reasons == [Reason::Deleted];
        match change.action {
            Action::Declared => changed.declared_ms = Some(change.time_ms),
            Action::Deleted => changed.deleted_ms = Some(change.time_ms),
        }
    }

    /// Whether the change certainly declares a binding or a queue that existed already.
    pub(super) fn is_repeat(&self, change: &Change, followed_since: i64) -> bool {
        if change.action != Action::Declared || change.lacks_detail {
            return false;
        }
        let vhost = &change.vhost;
        match &change.object {
            Object::Queue { name, definition } => {
                let known = self.queue(vhost, name, followed_since);
                known
                    .zip(definition.as_deref())
                    .is_some_and(|(known, new)| {
                        // An exclusive queue is never started again, so this is a new one.
                        new.exclusive == Some(false) && known.arguments == new.arguments
                    })
            }
            Object::Binding { source, binding } => self
                .bound_at(vhost, source, binding)
                .is_some_and(|time| time >= followed_since),
            _ => false,
        }
    }

    /// The bindings that certainly start from this exchange.
    pub(super) fn bindings_from(&self, vhost: &Name, source: &Name, since: i64) -> Vec<Binding> {
        let mut bindings = BTreeSet::new();
        if let Some((checked, _)) = self.checked(vhost) {
            bindings.extend(checked.bindings_from(source));
        }
        let least = Binding::new("", Destination::queue(""), Table::default());
        let start = (vhost.clone(), Subject::Binding(source.clone(), least));
        for ((its_vhost, subject), _) in self.changed.range(start..) {
            match subject {
                Subject::Binding(from, binding) if its_vhost == vhost && from == source => {
                    bindings.insert(binding);
                }
                _ => break,
            }
        }
        bindings.retain(|binding| self.bound_at(vhost, source, binding) >= Some(since));
        bindings.into_iter().cloned().collect()
    }

    /// A time since which the binding has existed, as far as the events say.
    fn bound_at(&self, vhost: &Name, source: &Name, binding: &Binding) -> Option<i64> {
        let time = match self.changed(vhost, Subject::Binding(source.clone(), binding.clone())) {
            Some(changed) if changed.exists => changed.declared_ms?,
            Some(_) => return None,
            None => {
                let (checked, began_ms) = self.checked(vhost)?;
                let is_comparable = checked.known.argument_types || binding.arguments.is_empty();
                let is_listed = checked.bindings_from(source).binary_search(binding).is_ok();
                (is_comparable && is_listed).then_some(began_ms)?
            }
        };
        let holders = [
            Subject::Vhost,
            Subject::Endpoint(Destination::exchange(source.clone())),
            Subject::Endpoint(binding.destination.clone()),
        ];
        let mut holders = holders.into_iter();
        (!holders.any(|holder| self.was_deleted_since(vhost, holder, time))).then_some(time)
    }

    /// Whether the exchange is auto-delete, if that is certain.
    pub(super) fn is_auto_delete(&self, vhost: &Name, name: &Name, since: i64) -> Option<bool> {
        let subject = Subject::Endpoint(Destination::exchange(name.clone()));
        let (is_auto_delete, time) = match self.changed(vhost, subject) {
            Some(changed) => (changed.is_auto_delete?, changed.declared_ms?),
            None => {
                let (checked, began_ms) = self.checked(vhost)?;
                (checked.exchange(name)?.auto_delete?, began_ms)
            }
        };
        (time >= since).then_some(is_auto_delete)
    }

    /// When a user deleted this exchange, if it is still gone and did not go by itself.
    pub(super) fn exchange_deleted_ms(&self, vhost: &Name, name: &Name) -> Option<i64> {
        let subject = Subject::Endpoint(Destination::exchange(name.clone()));
        let changed = self.changed(vhost, subject)?;
        changed.deleted_ms.filter(|_| changed.was_deleted_directly)
    }

    /// Every reason for which the broker may have deleted this queue by itself.
    pub(super) fn reasons(&self, vhost: &Name, name: &Name, followed_since: i64) -> Vec<Reason> {
        let mut reasons = Vec::new();
        let Some(queue) = self.queue(vhost, name, followed_since) else {
            return reasons;
        };
        if queue.exclusive != Some(false) {
            reasons.push(Reason::OwnerLeft);
        }
        if queue.auto_delete != Some(false) {
            reasons.push(Reason::AutoDelete);
        }
        if self.may_expire(vhost, name, queue) {
            reasons.push(Reason::Expired);
        }
        reasons
    }

    fn may_expire(&self, vhost: &Name, name: &Name, queue: &Queue) -> bool {
        let (Some(arguments), Some((checked, _))) = (&queue.arguments, self.checked(vhost)) else {
            // A vhost that is newer than the check has only the policies that were set since.
            let is_new_vhost = self.changed(vhost, Subject::Vhost).is_some();
            let arguments = queue.arguments.as_ref();
            return !is_new_vhost
                || arguments.is_none_or(|arguments| arguments.get(EXPIRES.argument).is_some())
                || self.changed(vhost, Subject::ExpiryPolicy).is_some();
        };
        if arguments.get(EXPIRES.argument).is_some()
            || self.changed(vhost, Subject::ExpiryPolicy).is_some()
        {
            return true;
        }
        let policies = Policies::new(checked, None);
        let target = PolicyTarget::queue(name, queue, checked);
        // Any policy that fits counts, since one above it may have been deleted since the check.
        let fits = |kind, policy| sets_expiry(policy) && policies.fits(kind, policy, target);
        let mut regular = checked.policies.iter();
        let mut operator = checked.operator_policies.iter();
        regular.any(|policy| fits(PolicyKind::Regular, policy))
            || operator.any(|policy| fits(PolicyKind::Operator, policy))
            || policies.in_force(target).regular(EXPIRES) == Setting::Unseen
    }

    fn queue(&self, vhost: &Name, name: &Name, followed_since: i64) -> Option<&Queue> {
        let subject = Subject::Endpoint(Destination::queue(name.clone()));
        let (queue, time) = match self.changed(vhost, subject) {
            Some(changed) => (changed.queue.as_deref()?, changed.declared_ms?),
            None => {
                let (checked, began_ms) = self.checked(vhost)?;
                (checked.queues.get(name)?, began_ms)
            }
        };
        let is_current = time >= followed_since;
        (is_current && !self.was_deleted_since(vhost, Subject::Vhost, time)).then_some(queue)
    }

    fn was_deleted_since(&self, vhost: &Name, subject: Subject, time_ms: i64) -> bool {
        let deleted_ms = self.changed(vhost, subject).and_then(|it| it.deleted_ms);
        deleted_ms >= Some(time_ms - TOLERANCE_MS)
    }

    fn changed(&self, vhost: &Name, subject: Subject) -> Option<&Changed> {
        self.changed.get(&(vhost.clone(), subject))
    }

    /// The vhost as the check read it, and when that check began.
    fn checked(&self, vhost: &Name) -> Option<(&Vhost, i64)> {
        let check = self.check.as_ref()?;
        let snapshot: &Snapshot = (*check.snapshot).as_ref();
        Some((snapshot.vhosts.get(vhost)?, check.began_ms))
    }
}

fn sets_expiry(policy: &Policy) -> bool {
    policy.definition.get(EXPIRES.policy).is_some()
}
