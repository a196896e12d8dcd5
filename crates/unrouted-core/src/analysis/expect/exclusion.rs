//! Takes the queues and exchanges that are passed over out of what is expected.

use super::{Contract, Expected};
use crate::model::exclusions::{Exclusions, PassedOver};
use crate::model::finding::{Finding, Identity, Severity};
use crate::model::frameworks::Purpose;
use crate::model::name::Name;
use crate::model::rule::Rule;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Destination, DestinationKind};

impl Expected {
    /// Expects nothing of these queues and exchanges, nor of their bindings.
    pub fn exclude(&mut self, exclusions: Exclusions) {
        self.exclusions = exclusions;
        self.drop_what_is_passed_over();
    }

    /// Says which objects of the files are not expected after all.
    pub fn notes_on_passed_over(&self) -> Vec<String> {
        self.passed_over.notes()
    }

    pub(super) fn drop_what_is_passed_over(&mut self) {
        let exclusions = &self.exclusions;
        let mut keeps = |object| !self.passed_over.takes(exclusions, object);
        for (vhost_name, vhost) in &mut self.vhosts {
            let is_passed_over = |name: &Name, _: &mut _| !keeps(Destination::queue(name.clone()));
            let generated = self.generated_queues.entry(vhost_name.clone()).or_default();
            generated
                .queues
                .extend(vhost.queues.extract_if(.., is_passed_over));
            generated
                .queues
                .retain(|name, _| !exclusions.has_pattern_for(name));
            vhost
                .exchanges
                .retain(|name, _| keeps(Destination::exchange(name.clone())));
            vhost.bindings.retain(|source, bindings| {
                bindings.retain(|binding| keeps(binding.destination.clone()));
                !bindings.is_empty() && keeps(Destination::exchange(source.clone()))
            });
        }
        // A queue in `never` stays, because its absence breaks nothing.
        self.contracts.retain_mut(|contract| {
            let reaches = &mut contract.reaches;
            reaches.retain(|queue| {
                let is_known_name = Purpose::NamedByClient
                    .framework_of(DestinationKind::Queue, queue)
                    .is_some();
                (is_known_name && !exclusions.has_pattern_for(queue))
                    || keeps(Destination::queue(queue.clone()))
            });
            let promises_something =
                !reaches.is_empty() || !contract.never.is_empty() || contract.only.is_some();
            promises_something && keeps(Destination::exchange(contract.exchange.clone()))
        });
    }

    /// A warning for each durable subscription in the files that no longer exists.
    pub(super) fn lost_subscriptions(&self, snapshot: &Snapshot) -> Vec<Finding> {
        let advice = "If its client is still in use, have it connect and subscribe again. Until \
                      then, it misses every message. If it is not, take the queue out of the file.";
        let mut findings = Vec::new();
        for (name, expected) in &self.generated_queues {
            let Some(actual) = snapshot.vhosts.get(name) else {
                continue;
            };
            for queue in expected.subscriptions_lost_in(actual) {
                let message = format!("the durable subscription {queue} no longer exists");
                let finding =
                    Finding::new(Rule::MissingQueue, Severity::Warning, name, message, advice);
                findings.push(finding.at_destination(&Destination::queue(queue.clone())));
            }
        }
        findings
    }

    pub(super) fn has_generated_queue(&self, finding: &Identity) -> bool {
        let vhost_and_queue = self
            .generated_queues
            .get(&finding.vhost)
            .zip(finding.destination.as_ref());
        vhost_and_queue.is_some_and(|(vhost, queue)| vhost.queues.contains_key(queue))
    }

    /// The contracts, in which `only` allows the snapshot's queues that are passed over.
    pub(super) fn contracts_for(
        &self,
        snapshot: &Snapshot,
        passed_over: &mut PassedOver,
    ) -> Vec<Contract> {
        let mut contracts = self.contracts.clone();
        if contracts.iter().all(|contract| contract.only.is_none()) {
            return contracts;
        }
        let mut allowed = Vec::new();
        for queue in snapshot
            .vhosts
            .values()
            .flat_map(|vhost| vhost.queues.keys())
        {
            if passed_over.takes(&self.exclusions, Destination::queue(queue.clone())) {
                allowed.push(queue.clone());
            }
        }
        for only in contracts.iter_mut().filter_map(|it| it.only.as_mut()) {
            only.extend_from_slice(&allowed);
        }
        contracts
    }
}
