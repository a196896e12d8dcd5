//! Takes the queues and exchanges that are passed over out of what is expected.

use super::{Contract, Expected};
use crate::model::exclusions::{Exclusions, PassedOver};
use crate::model::snapshot::Snapshot;
use crate::model::topology::Destination;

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
        let mut keeps = |object| !self.passed_over.takes(&self.exclusions, object);
        for vhost in self.vhosts.values_mut() {
            vhost
                .queues
                .retain(|name, _| keeps(Destination::queue(name.clone())));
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
            reaches.retain(|queue| keeps(Destination::queue(queue.clone())));
            let promises_something =
                !reaches.is_empty() || !contract.never.is_empty() || contract.only.is_some();
            promises_something && keeps(Destination::exchange(contract.exchange.clone()))
        });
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
