//! Plans the repair of dead, stale and fragile bindings.
//!
//! To delete a binding and create it again would lose the messages that are published in between.
//! It would also delete an auto-delete exchange, and it can break similar bindings. So a repair
//! first builds a bridge (see `analysis::bridge`), which carries the same messages by another way
//! until the new binding routes. A queue gets one copy of a message however many ways lead to it,
//! so the bridge duplicates nothing.
//!
//! A *job* repairs some bindings of one exchange, through one bridge. A *round* is one read of the
//! broker and the jobs that are planned from it.
//!
//! This file chooses the faults, and `exchange` divides those of one exchange into jobs. `draft`
//! works out the steps of one job, `job` is the result, and `refusal` says why there is none.
//! `hosted` plans without the routing tables.
//!
//! A *dead* binding is listed, but does not route. A *stale* route is the opposite. A *fragile*
//! binding routes now, but a restart or an unbind of a similar binding can break it.

mod draft;
mod exchange;
mod hash_limit;
pub mod hosted;
mod job;
mod refusal;
#[cfg(test)]
mod tests;
mod trie;
mod unattended;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

pub use job::{Job, Mend};
pub use refusal::Refusal;

use crate::analysis::audit::{self, Audit, BindingFault};
use crate::analysis::bridge::Bridge;
use crate::model::coverage::{Evidence, Gap, GapKind, Scope};
use crate::model::ignore::Ignores;
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::Binding;
use crate::routing::links::LinkIndex;
use crate::routing::route::Router;
use exchange::{ExchangePlanner, ExchangeWork};
use unattended::UnattendedRun;

/// Which faults to repair. A healthy binding that the repair could break is always included.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Filter {
    /// Only the bindings from this exchange.
    pub exchange: Option<Name>,
    /// Only the bindings to this queue.
    pub queue: Option<Name>,
    /// The ids that `check` is told to ignore. Only the ids of gaps matter here.
    pub ignore: Vec<String>,
    /// `None` if a person attends the repair.
    unattended: Option<UnattendedRun>,
}

impl Filter {
    fn includes_exchange(&self, exchange: &Name) -> bool {
        self.exchange
            .as_ref()
            .is_none_or(|chosen| chosen == exchange)
    }

    fn includes_binding(&self, binding: &Binding) -> bool {
        let destination = &binding.destination;
        self.queue
            .as_ref()
            .is_none_or(|chosen| destination.is_queue() && destination.name == *chosen)
    }
}

/// The plan for one round of a repair.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Repair {
    /// An exchange may have several jobs. Those must not run at the same time.
    pub jobs: Vec<Job>,
    /// What cannot be repaired safely.
    pub refused: Vec<Refusal>,
    /// What could not be checked, and so may need repair too.
    pub gaps: Vec<Gap>,
}

impl Repair {
    /// Plans the repair of every vhost in the snapshot.
    ///
    /// `id` becomes part of the names of new bridges, so no two runs may use the same `id`.
    pub fn plan(snapshot: &Snapshot, filter: &Filter, id: &str) -> Self {
        let mut repair = Self {
            gaps: snapshot.gaps.clone(),
            ..Self::default()
        };
        let links = LinkIndex::new(snapshot);
        for (name, vhost) in &snapshot.vhosts {
            let audit = Audit::new(snapshot, name, vhost);
            let router = Router::of(snapshot, name, vhost);
            for (exchange, work) in work_by_exchange(&audit, &router, filter) {
                let planner = ExchangePlanner {
                    audit: &audit,
                    router: &router,
                    federation: &links,
                    exchange,
                    run_id: id,
                    unattended: filter.unattended.as_ref(),
                    repair: &mut repair,
                };
                planner.plan(work);
            }
            repair.add_gaps(&audit, &router, filter);
        }
        // The state of a shovel or a federation link hides no fault in a routing table.
        repair.gaps.retain(|gap| {
            gap.kind != GapKind::UnreadLinks && !gap.is_ignored(&Ignores::new(&filter.ignore))
        });
        repair
    }

    /// Adds what could not be checked in one vhost.
    fn add_gaps(&mut self, audit: &Audit<'_>, router: &Router<'_>, filter: &Filter) {
        let vhost = audit.name;
        let has_unconfirmed_faults = audit
            .faults
            .iter()
            .any(|fault| !is_confirmed(audit, fault) && !audit.is_harmless(router, fault));
        if has_unconfirmed_faults {
            let message = format!(
                "vhost {vhost} has possible faults that no second read has confirmed, so the \
                 repair leaves them out. Run the repair again, on the live broker"
            );
            self.gaps
                .push(Gap::new(GapKind::Undecided, message).in_vhost(vhost));
        }

        // For `check`, a table that the files never held is only a note. For a repair it is a gap.
        let mut notes = Vec::new();
        audit::coverage(audit, filter.exchange.as_ref(), &mut self.gaps, &mut notes);
        for note in notes {
            self.gaps
                .push(Gap::new(GapKind::UnreadTables, note).in_vhost(vhost));
        }
    }
}

/// The exchanges of one vhost that have a fault to repair, a bridge or a broken hash ring.
fn work_by_exchange<'w, 'a>(
    audit: &'w Audit<'a>,
    router: &Router<'_>,
    filter: &Filter,
) -> BTreeMap<&'w Name, ExchangeWork<'w, 'a>> {
    let bridge_names: BTreeSet<&Name> =
        Bridge::all(audit.vhost).map(|bridge| bridge.name).collect();
    let mut work = BTreeMap::<&Name, ExchangeWork>::new();

    for fault in &audit.faults {
        // The bindings from and to a bridge go away with the bridge, so they need no repair.
        let destination = &fault.binding.destination;
        let is_of_a_bridge = bridge_names.contains(&fault.exchange)
            || (!destination.is_queue() && bridge_names.contains(&destination.name));
        let unattended = filter.unattended.as_ref();
        if !is_of_a_bridge
            && is_confirmed(audit, fault)
            && filter.includes_binding(&fault.binding)
            && unattended.is_none_or(|run| run.includes(audit, router, fault))
        {
            work.entry(&fault.exchange).or_default().faults.push(fault);
        }
    }
    for bridge in Bridge::all(audit.vhost) {
        work.entry(bridge.source).or_default().bridges.push(bridge);
    }
    for exchange in audit.broken_rings() {
        work.entry(exchange).or_default().has_broken_ring = true;
    }

    work.retain(|exchange, _| filter.includes_exchange(exchange));
    if filter.unattended.is_some() {
        work.retain(|_, work| {
            !work.faults.is_empty() || work.bridges.iter().any(Bridge::is_unattended)
        });
    }
    work
}

/// A fault on a live broker needs a second read. In a single read, a binding that a client has
/// just made looks like a stale route. Pasted tables cannot be read again, so they are believed.
fn is_confirmed(audit: &Audit<'_>, fault: &BindingFault) -> bool {
    let is_live = audit.snapshot.taken_at.is_some();
    !is_live || audit.recheck(fault).is_some()
}

/// The first gap in a vhost's routing tables. With any such gap, the effect of a repair could not
/// be seen on every node.
fn gap_in_routing_tables<'s>(snapshot: &'s Snapshot, vhost: &'s Name) -> Option<&'s Gap> {
    let scope = Scope::of(Evidence::RoutingTables).in_vhost(vhost);
    snapshot.coverage().gaps(scope).next()
}
