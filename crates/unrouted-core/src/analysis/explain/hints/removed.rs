//! Finds the objects that have gone and that would have routed a message, and offers them back.
//!
//! An object is *private* if one client or one link has declared it for itself. Such an object goes
//! with its owner, so it is mentioned only if the question names it, and is never offered back.

use super::cause::HintCause;
use super::hint::{Fix, Hint, HintRank};
use super::keep_likeliest;
use super::miss::Miss;
use super::redeclare::{self, bind_command};
use super::reserved::{Reservation, has_private_name};
use crate::analysis::diff::{Difference, changed_objects};
use crate::analysis::explain::{Explainer, Explanation};
use crate::model::changes::{Change, Object};
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Applied, Destination};
use crate::routing::route::Overlay;

/// Each object costs a copy of the snapshot, to see whether it is needed.
const MAX_OBJECTS_TRIED: usize = 20;

/// Objects that have gone, and with which a message would get where it should.
pub struct Restoration {
    objects: Vec<Change>,
    fix: Option<Fix>,
    /// What to do if there is no fix.
    advice: &'static str,
}

const OWNED_BY_CLIENT: &str =
    "A client declares that queue for itself, so check that the client is running and connected.";
const WOULD_DO_HARM: &str = "Putting it back could do harm, such as a second copy of the message, \
    so find out first why it was removed.";

impl Miss<'_, '_> {
    /// A quick test: the object is still absent, and would be on the message's way.
    pub fn may_be_due_to(&self, removal: &Change) -> bool {
        let is_private = target(removal).is_some_and(|object| has_private_name(&object.name));
        !removal.is_of_own_object()
            && (!is_private || self.names(removal))
            && self.footprint.is_touched_by(removal)
            && !self.explainer.snapshot.has_object_of(removal)
    }

    /// Whether the question names the queue that was removed, or that a removed binding led to.
    pub fn names(&self, removal: &Change) -> bool {
        target(removal).is_some_and(|object| {
            let is_key = self.exchange.is_empty() && self.key == object.name;
            object.is_queue() && (is_key || self.question.intended == Some(&object.name[..]))
        })
    }

    /// Tries one removed binding, whose two ends still exist.
    pub fn restore_binding(&self, removal: &Change) -> Option<Restoration> {
        let Object::Binding { source, binding } = &removal.object else {
            return None;
        };
        if self.is_refused || removal.lacks_detail || removal.vhost[..] != *self.question.vhost {
            return None;
        }
        self.with_context(|context| {
            let add_it = |overlay: Overlay| overlay.with_binding(source, binding.clone());
            if !context.removes_miss(&context.message, &add_it) {
                return None;
            }
            let is_private = is_private(self.explainer, removal);
            if is_private && !self.names(removal) {
                return None;
            }
            let mut fix = context.try_binding(source, binding);
            if let Some(fix) = &mut fix {
                fix.command = bind_command(&removal.vhost, source, binding);
            }
            Some(Restoration {
                objects: vec![removal.clone()],
                fix,
                advice: if is_private {
                    OWNED_BY_CLIENT
                } else {
                    WOULD_DO_HARM
                },
            })
        })
    }

    /// If the message arrived in an earlier state, finds the fewest of that state's objects with
    /// which it arrives again.
    pub fn restore_from(&self, earlier: &Explainer<'_>) -> Option<Restoration> {
        let then = earlier.explain_with(&self.question, &self.details);
        if !self.is_success(earlier, &then) {
            return None;
        }
        let mut objects = self.gone_from_the_way(earlier, &then);
        if objects.len() > MAX_OBJECTS_TRIED || !self.succeeds_with(&objects) {
            return None;
        }
        for position in (0..objects.len()).rev() {
            let object = objects.remove(position);
            if !self.succeeds_with(&objects) {
                objects.insert(position, object);
            }
        }
        if let [only] = &objects[..]
            && let Some(restoration) = self.restore_binding(only)
        {
            return Some(restoration);
        }
        let belongs_to_client = objects.iter().any(|object| {
            let is_auto_delete = matches!(
                &object.object,
                Object::Queue { definition: Some(queue), .. } if queue.auto_delete == Some(true)
            );
            is_auto_delete || is_private(earlier, object)
        });
        let (fix, advice) = if belongs_to_client {
            (None, OWNED_BY_CLIENT)
        } else {
            (self.try_objects(&objects), WOULD_DO_HARM)
        };
        Some(Restoration {
            objects,
            fix,
            advice,
        })
    }

    /// The declarations of the objects that were on the message's way, and have gone.
    fn gone_from_the_way(&self, earlier: &Explainer<'_>, then: &Explanation) -> Vec<Change> {
        let footprint = earlier.footprint(&self.question, then);
        let mut objects = Vec::new();
        for difference in changed_objects(earlier.snapshot, self.explainer.snapshot) {
            if difference.change == Difference::Removed
                && let Some(removal) = difference.as_change(0)
                && let Some(object) = earlier.snapshot.declaration_of(&removal)
                && footprint.is_touched_by(&object)
                && !object.is_of_own_object()
                && (!is_private(earlier, &object) || self.names(&object))
            {
                objects.push(object);
            }
        }
        // The message may have had many first queues. One of them is enough.
        let queue_of = |object: &Change| Some(target(object).filter(Destination::is_queue)?.name);
        let wanted = match self.question.intended {
            Some(intended) => Some(Name::from(intended)),
            None => objects.iter().find_map(queue_of),
        };
        if let Some(wanted) = wanted
            && then.queues.contains(&wanted)
            && (self.question.intended.is_some() || then.journey.steps.is_empty())
        {
            objects.retain(|object| queue_of(object).is_none_or(|queue| queue == wanted));
        }
        for object in &mut objects {
            // Other policies may apply today.
            match &mut object.object {
                Object::Queue {
                    definition: Some(queue),
                    ..
                } => queue.policy = Applied::Unreported,
                Object::Exchange {
                    definition: Some(exchange),
                    ..
                } => exchange.policy = Applied::Unreported,
                _ => {}
            }
        }
        objects
    }

    fn with_objects<T>(&self, objects: &[Change], work: impl FnOnce(&Explainer<'_>) -> T) -> T {
        let mut snapshot: Snapshot = self.explainer.snapshot.clone();
        for object in objects {
            snapshot.apply(object);
        }
        work(&Explainer::new(&snapshot).known_as(&self.explainer.addresses))
    }

    fn succeeds_with(&self, objects: &[Change]) -> bool {
        !objects.is_empty()
            && self.with_objects(objects, |changed| {
                let explanation = changed.explain_with(&self.question, &self.details);
                self.is_success(changed, &explanation)
            })
    }

    /// The fix of declaring all of these again, if that does no harm.
    fn try_objects(&self, objects: &[Change]) -> Option<Fix> {
        let steps: Vec<String> = objects
            .iter()
            .map(|object| self.instruction(object))
            .collect();
        let fix = Fix::new(steps.join(", and "));
        self.with_context(|context| {
            self.with_objects(objects, |changed| {
                let router = &changed.prepared(self.question.vhost)?.router;
                let route = router.route(&context.message);
                let itinerary = changed.follow(context.question, context.details);
                let intent = context.intent();
                if intent.is_too_soon(context, &context.message, &route, &itinerary) {
                    return None;
                }
                context.unless_duplicating(fix, &itinerary)
            })
        })
    }

    fn instruction(&self, object: &Change) -> String {
        let instruction = redeclare::instruction(object);
        if object.vhost[..] == *self.question.vhost {
            return instruction;
        }
        format!("in vhost {} {instruction}", object.vhost)
    }
}

impl Restoration {
    /// One change about each object. Only its vhost and its object mean anything.
    pub fn objects(&self) -> &[Change] {
        &self.objects
    }

    /// Makes the first hint of `problem`, which says when the objects went, and of the fix.
    pub fn offer_in(self, explanation: &mut Explanation, problem: String) {
        let hint = Hint::new(HintRank::Certain, HintCause::Removed, problem, [self.fix]);
        explanation.hints.insert(0, hint.or_advice(self.advice));
        keep_likeliest(&mut explanation.hints);
    }
}

/// The queue or the exchange itself, or the destination of a binding.
fn target(change: &Change) -> Option<Destination> {
    match &change.object {
        Object::Binding { binding, .. } => Some(binding.destination.clone()),
        Object::Queue { name, .. } => Some(Destination::queue(name.clone())),
        Object::Exchange { name, .. } => Some(Destination::exchange(name.clone())),
        _ => None,
    }
}

fn is_private(explainer: &Explainer<'_>, change: &Change) -> bool {
    let (Some(object), Some(prepared)) = (target(change), explainer.prepared(&change.vhost)) else {
        return false;
    };
    let reservation = Reservation::of(&prepared.router, &object);
    matches!(
        reservation,
        Some(Reservation::OfClient | Reservation::OfLink)
    )
}
