//! Takes the queues and exchanges that are passed over out of a diff.

use std::collections::BTreeSet;

use super::{BeforeAndAfter, Diff, Difference, Direction, Effect, Object};
use crate::model::exclusions::{Exclusions, PassedOver};
use crate::model::gap::{Gap, GapKind};
use crate::model::phrase::named;
use crate::model::snapshot::Snapshot;
use crate::model::topology::Destination;

impl Diff {
    pub(super) fn pass_over(
        &mut self,
        snapshots: BeforeAndAfter<&Snapshot>,
        exclusions: &Exclusions,
    ) {
        let mut passed = PassedOver::default();
        self.changes
            .retain(|change| !change.is_passed_over(exclusions, &mut passed));
        self.effects
            .retain(|it| !passed.takes(exclusions, Destination::queue(it.queue.clone())));
        // Every queue is behind the default exchange, so no pattern excludes that one.
        let is_at_excluded_exchange = |effect: &mut Effect| {
            let exchange = Destination::exchange(effect.exchange.clone());
            !effect.exchange.is_empty() && passed.takes(exclusions, exchange)
        };
        let hidden = Vec::from_iter(self.effects.extract_if(.., is_at_excluded_exchange));
        self.keep_removed_queues_visible(&hidden);
        self.notes = passed.notes();
        self.note_lost_subscriptions(snapshots, exclusions);

        let vhosts = snapshots.before.vhosts.values();
        let mut queues = vhosts.flat_map(|vhost| vhost.queues.keys()).peekable();
        if queues.peek().is_some() && queues.all(|queue| exclusions.has_pattern_for(queue)) {
            let message = "any queue, because every one is excluded. Use a narrower pattern";
            self.gaps.push(Gap::new(GapKind::Undecided, message));
        }
    }

    /// A removed queue has an effect even if all its bindings were from excluded exchanges.
    fn keep_removed_queues_visible(&mut self, hidden: &[Effect]) {
        let losers = |effects: &[Effect]| -> BTreeSet<_> {
            let lost = effects.iter().filter(|it| it.effect == Direction::Lost);
            lost.map(|it| (it.vhost.clone(), it.queue.clone()))
                .collect()
        };
        let unmentioned = &losers(hidden) - &losers(&self.effects);
        for change in &self.changes {
            if (change.object, change.change) == (Object::Queue, Difference::Removed)
                && unmentioned.contains(&(change.vhost.clone(), change.name.clone()))
            {
                self.effects
                    .push(Effect::lost_default_route(&change.vhost, &change.name));
            }
        }
    }

    fn note_lost_subscriptions(
        &mut self,
        snapshots: BeforeAndAfter<&Snapshot>,
        exclusions: &Exclusions,
    ) {
        for (name, before) in &snapshots.before.vhosts {
            let Some(after) = snapshots.after.vhosts.get(name) else {
                continue;
            };
            let mut lost = before.subscriptions_lost_in(after);
            lost.retain(|queue| !exclusions.has_pattern_for(queue));
            if !lost.is_empty() {
                self.notes.push(format!(
                    "vhost {name} has lost the durable {}. Such a client misses every message \
                     until it subscribes again",
                    named("subscription", lost)
                ));
            }
        }
    }
}
