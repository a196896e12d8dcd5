//! Explains a miss by what has gone: a binding, a queue, an exchange, a policy or a link.

use std::collections::HashSet;
use std::rc::Rc;

use anyhow::Result;
use unrouted_core::changes::{Action, Change, Object, Reason, made_by_repairs};
use unrouted_core::diff::ObjectChange;
use unrouted_core::explain::{
    Details, Explainer, Explanation, Hint, HintCause, Miss, Question, Restoration,
};

use super::basis::time_of;
use super::removal_wording::{describe, existed};
use super::{KnownChanges, Past};
use crate::clock::{self, ms_to_rfc3339};

const MAX_HINTS: usize = 2;
/// So many earlier moments are built for one message.
const MAX_MOMENTS: usize = 8;
/// The bindings of a queue or an exchange go at most this long before it.
const CASCADE_MS: i64 = 1000;

pub(super) struct Removal {
    pub(super) change: Change,
    pub(super) origin: Origin,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    Event,
    /// Only a check has noticed it. Its time is the end of the second in which that check ended.
    Check,
    /// A repair has removed a binding that should not route, or one that it then made again.
    Repair,
    /// It is a binding of an exclusive queue, whose client has left.
    DepartedClient,
}

/// What would make the message arrive, and the sentences that say when that went.
type Found = (Restoration, String);

impl Past {
    /// For a message that misses now: adds hints about what has gone, and offers it back.
    pub(crate) fn add_removals(
        &mut self,
        miss: &Miss<'_, '_>,
        explanation: &mut Explanation,
    ) -> Result<()> {
        let mut found = self.find_removals(miss, i64::MAX)?;
        if found.is_empty() {
            // It may have gone since the watcher last looked.
            found.extend(self.restore_from(miss, i64::MAX, i64::MAX)?);
        }
        for (restoration, problem) in found.into_iter().rev() {
            restoration.offer_in(explanation, problem);
        }
        Ok(())
    }

    /// The same for a miss in one of the watcher's own checks. What the history has beyond that
    /// check is newer, so it has not gone.
    pub(crate) fn add_recorded_removals(
        &mut self,
        miss: &Miss<'_, '_>,
        explanation: &mut Explanation,
    ) -> Result<()> {
        for (restoration, problem) in self.find_removals(miss, i64::MAX)?.into_iter().rev() {
            restoration.offer_in(explanation, problem);
        }
        Ok(())
    }

    /// The same for a message at an earlier time. There is no fix, since all may be well by now.
    pub(super) fn add_earlier_removals(
        &mut self,
        explainer: &Explainer<'_>,
        question: &Question<'_>,
        details: &Details<'_>,
        time_ms: i64,
        explanation: &mut Explanation,
    ) -> Result<()> {
        if let Some(miss) = explainer.miss(question, details, explanation) {
            let found = self.find_removals(&miss, time_ms)?.into_iter();
            let hints = found.map(|(_, problem)| Hint::of(HintCause::Removed, problem));
            explanation.hints.splice(..0, hints);
        }
        Ok(())
    }

    fn find_removals(&mut self, miss: &Miss<'_, '_>, until_ms: i64) -> Result<Vec<Found>> {
        let removals = self.removals()?;
        let mut seen = HashSet::new();
        let mut suspects = Vec::new();
        for removal in up_to(&removals, until_ms) {
            let change = &removal.change;
            let is_noise = removal.origin == Origin::DepartedClient && !miss.names(change);
            if !is_noise
                && self.may_see(&change.vhost)
                && miss.may_be_due_to(change)
                && seen.insert(change.subject())
                && removal.origin != Origin::Repair
            {
                suspects.push(removal);
            }
        }
        // Policies and links may always matter, so they must not use up the moments.
        suspects.sort_by_key(|removal| {
            let is_on_the_way = matches!(
                removal.change.object,
                Object::Binding { .. } | Object::Queue { .. } | Object::Exchange { .. }
            );
            (!miss.names(&removal.change), !is_on_the_way)
        });

        let mut found = Vec::new();
        for removal in &suspects {
            if found.len() < MAX_HINTS
                && let Some(restoration) = miss.restore_binding(&removal.change)
            {
                found.push((restoration, describe(removal, None)));
            }
        }
        if !found.is_empty() {
            return Ok(found);
        }
        let mut times = Vec::new();
        for removal in suspects {
            for time_ms in self.times_before(removal)? {
                if !times.contains(&time_ms) {
                    times.push(time_ms);
                }
            }
            if times.len() >= MAX_MOMENTS {
                break;
            }
        }
        for time_ms in times {
            if let Some(found) = self.restore_from(miss, time_ms, until_ms)? {
                return Ok(vec![found]);
            }
        }
        Ok(Vec::new())
    }

    /// The times at which the object was probably still there, with all that belongs to it.
    fn times_before(&mut self, removal: &Removal) -> Result<Vec<i64>> {
        let time_ms = removal.change.time_ms;
        Ok(match (removal.origin, &removal.change.object) {
            (Origin::Check, _) => {
                // The check that noticed it may have ended in the second before its event.
                let earlier_ms = time_ms - 1000;
                vec![earlier_ms, self.stretch_at(earlier_ms)?.before.until_ms - 1]
            }
            (_, Object::Queue { .. } | Object::Exchange { .. }) => {
                vec![time_ms - 1, time_ms - CASCADE_MS]
            }
            _ => vec![time_ms - 1],
        })
    }

    /// Compares with the broker at `time_ms`, and describes the removals from then to `until_ms`.
    fn restore_from(
        &mut self,
        miss: &Miss<'_, '_>,
        time_ms: i64,
        until_ms: i64,
    ) -> Result<Option<Found>> {
        let stretch = self.stretch_at(time_ms)?;
        let moment = stretch.moment_at(time_ms);
        let Some(restoration) = moment.with_explainer(|earlier| miss.restore_from(earlier)) else {
            return Ok(None);
        };
        let removals = self.removals()?;
        let mut sentences = Vec::new();
        for object in restoration.objects() {
            let subject = object.subject();
            let mut later = up_to(&removals, until_ms).take_while(|it| it.change.time_ms > time_ms);
            match later
                .find(|it| it.change.name() == object.name() && it.change.subject() == subject)
            {
                Some(removal) if removal.origin == Origin::Repair => return Ok(None),
                Some(removal) => {
                    // A later check may have seen it too, if it went after the other objects.
                    let noticed_ms = removal.change.time_ms - 1000;
                    let mut seen_by = self.stretch_at(noticed_ms)?;
                    if !seen_by.state.moment.snapshot().has_object_of(object) {
                        seen_by = Rc::clone(&stretch);
                    }
                    sentences.push(describe(removal, Some(seen_by.before)));
                }
                // The broker may tell nothing of the bindings that go with an exchange.
                None if goes_with_another(object, restoration.objects()) => {
                    sentences.push(existed(object, "until then"));
                }
                None => {
                    let last_change = stretch.changes[..stretch.count_changes(time_ms)].last();
                    let seen = match last_change {
                        Some(change) => ms_to_rfc3339(change.time_ms),
                        None => time_of(stretch.before),
                    };
                    let clause = format!("at {seen}. The history does not show when it went");
                    sentences.push(existed(object, &clause));
                }
            }
        }
        Ok(Some((restoration, sentences.join(" "))))
    }

    fn removals(&mut self) -> Result<Rc<[Removal]>> {
        if let Some(removals) = &self.removals {
            return Ok(Rc::clone(removals));
        }
        let changes = self.history.changes(i64::MIN, i64::MAX)?;
        let mut exclusive_queues = HashSet::new();
        for change in &changes {
            if change.reasons == [Reason::OwnerLeft] {
                exclusive_queues.insert((change.vhost.clone(), change.name().clone()));
            }
        }
        let mut all = Vec::new();
        let repairs = made_by_repairs(&changes);
        for (change, is_of_repair) in changes.into_iter().zip(repairs) {
            let origin = match &change.object {
                _ if is_of_repair => Origin::Repair,
                Object::Binding { binding, .. }
                    if exclusive_queues
                        .contains(&(change.vhost.clone(), binding.destination.name.clone())) =>
                {
                    Origin::DepartedClient
                }
                _ => Origin::Event,
            };
            all.push(Removal { change, origin });
        }
        for change in self.noticed_by_checks()? {
            all.push(Removal {
                change,
                origin: Origin::Check,
            });
        }
        all.sort_by_key(|removal| removal.change.time_ms);
        let mut known = KnownChanges::new(self.checks()?);
        all.retain(|Removal { change, origin }| {
            if *origin != Origin::Check {
                known.add(change);
            } else if known.explains(change) {
                return false;
            }
            change.action == Action::Deleted
        });
        all.reverse();
        Ok(Rc::clone(self.removals.insert(all.into())))
    }

    fn noticed_by_checks(&self) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        for event in self.history.events_of_kind("topology-changed")? {
            let Some(time_ms) = clock::end_of_second(&event["time"]) else {
                continue;
            };
            if event["temporary"] != true {
                let listed = event["changes"].as_array().into_iter().flatten();
                let listed = listed.filter_map(ObjectChange::from_json);
                changes.extend(listed.filter_map(|listed| listed.as_change(time_ms)));
            }
        }
        Ok(changes)
    }
}

/// The removals that had happened by `time_ms`, newest first.
fn up_to(removals: &[Removal], time_ms: i64) -> impl Iterator<Item = &Removal> {
    let later = removals.partition_point(|removal| removal.change.time_ms > time_ms);
    removals[later..].iter()
}

/// Whether this is a binding from or to one of the other objects.
fn goes_with_another(change: &Change, others: &[Change]) -> bool {
    let Object::Binding { source, binding } = &change.object else {
        return false;
    };
    others.iter().any(|other| match &other.object {
        Object::Exchange { name, .. } => name == source || *name == binding.destination.name,
        Object::Queue { name, .. } => *name == binding.destination.name,
        _ => false,
    })
}
