//! Finds the defects of one exchange on one node, by comparing its tables with what is declared.
//!
//! A *role* names one of a node's tables by its use, such as the listing or the topic trie. A
//! binding is *listed* if the broker shows it, *stored* if a restart loads it, and *routed* if the
//! routing table has it. A *row* is one binding in one table. A *recheck* is the record of what the
//! nodes answered when they were asked a second time.

use super::differences::RowDifferences;
use super::{Audit, Defect, SHARED_ROOT_EXCHANGE, counts};
use crate::model::name::Name;
use crate::model::node::{ExchangeView, MetadataStore, Role};
use crate::model::topology::{Binding, Destination, Extent};
use crate::model::value::Table;

/// Each defect of the exchange on one node, with its binding. `node` is a position in the
/// snapshot's nodes.
pub(super) fn defects(audit: &Audit<'_>, exchange: &Name, node: usize) -> Vec<(Binding, Defect)> {
    let declared = audit.vhost.bindings_from(exchange);
    let view = audit.snapshot.nodes[node].view(audit.name, exchange, declared);
    // `None` means that the table with which the node routes this exchange was not read.
    let Some(role) = audit.role(exchange, node) else {
        return missed_by_router(audit, exchange, view);
    };
    let routed = view.rows(role);
    let stored = view.rows(Role::Stored);
    let mut comparison = TableComparison {
        audit,
        exchange,
        view,
        role,
        routed: &routed,
        stored: &stored,
        unrouted: Vec::new(),
        defects: Vec::new(),
    };
    // The routing table comes first, because a dead binding gets no second defect.
    comparison.check_routing_table();
    comparison.check_listing();
    comparison.check_store();
    comparison.check_counts();
    comparison.defects
}

/// The dead bindings of an exchange whose routing table could not be read. For those, the second
/// look asked the node's own router.
fn missed_by_router(
    audit: &Audit<'_>,
    exchange: &Name,
    view: ExchangeView<'_>,
) -> Vec<(Binding, Defect)> {
    let mut defects = Vec::new();
    for binding in view.declared {
        if let Some(recheck) = audit.recheck_of(exchange, binding)
            && recheck.missed_on.contains(&view.node.name)
        {
            defects.push((binding.clone(), Defect::Dead));
        }
    }
    defects
}

/// One exchange on one node. Every list of bindings is sorted.
struct TableComparison<'c> {
    audit: &'c Audit<'c>,
    exchange: &'c Name,
    view: ExchangeView<'c>,
    /// The table with which the node routes the exchange.
    role: Role,
    /// The rows of that table.
    routed: &'c [Binding],
    /// The rows from which a restart loads the bindings.
    stored: &'c [Binding],
    /// The declared bindings that the routing table lacks.
    unrouted: Vec<&'c Binding>,
    defects: Vec<(Binding, Defect)>,
}

impl<'c> TableComparison<'c> {
    fn check_routing_table(&mut self) {
        let differences = self.compare_with(self.routed);
        for binding in &differences.missing {
            self.add(binding, Defect::Dead);
        }
        self.unrouted = differences.missing;

        let on_shared_root = self.undeclared_on_shared_root();
        // These rows route and are not declared. If the store has one, the binding exists and only
        // the listing lacks it.
        for row in differences.extra.into_iter().chain(&on_shared_root) {
            if self.is_stored(row) {
                self.add(row, Defect::Unlisted);
            } else if !self.may_be_left_out_of_export(row) {
                self.add(row, Defect::Stale);
            }
        }
    }

    fn check_listing(&mut self) {
        if !self.view.node.layout.listing {
            return;
        }
        let listed = self.view.rows(Role::Listing);
        for binding in self.compare_with(&listed).missing {
            self.add_unless_dead(binding, Defect::Unlisted);
        }
    }

    fn check_store(&mut self) {
        let vhost = self.audit.vhost;
        let layout = &self.view.node.layout;
        let differences = self.compare_with(self.stored);

        // Khepri builds its tables from its store, so a binding there should route. Mnesia's
        // durable table is only a copy for the next restart.
        let defect_if_only_stored = if layout.store == Some(MetadataStore::Khepri) {
            Defect::Dead
        } else {
            Defect::Dormant
        };
        // These rows are stored and not declared. `check_routing_table` has reported those that
        // route. A row for a queue that is down is no defect.
        for row in differences.extra {
            let is_routed = self.routed.binary_search(row).is_ok();
            if !is_routed && !self.is_queue_down(&row.destination) {
                self.add(row, defect_if_only_stored.clone());
            }
        }

        let exchange = vhost.exchange(self.exchange);
        let is_exchange_durable = exchange.is_some_and(|exchange| exchange.durable == Some(true));
        // `layout.durable` says that Mnesia's durable table was read. A binding belongs in that
        // table only if both its ends are durable.
        if layout.durable && is_exchange_durable {
            for binding in differences.missing {
                if vhost.is_durable(&binding.destination) == Some(true) {
                    self.add_unless_dead(binding, Defect::Unpersisted);
                }
            }
        }
    }

    fn check_counts(&mut self) {
        if self.role == Role::Trie
            && let Some(version) = self.view.node.layout.trie
        {
            for (binding, path) in counts::undercounted(self.view, version) {
                self.add_unless_dead(binding, Defect::Undercounted(path));
            }
        }
    }

    /// The declared bindings that `rows` lacks (`missing`), and the undeclared rows (`extra`).
    fn compare_with<'r>(&self, rows: &'r [Binding]) -> RowDifferences<'r>
    where
        'c: 'r,
    {
        RowDifferences::between(self.view.declared, rows, self.audit.vhost.known)
    }

    fn add(&mut self, binding: &Binding, defect: Defect) {
        self.defects.push((binding.clone(), defect));
    }

    fn add_unless_dead(&mut self, binding: &Binding, defect: Defect) {
        if self.unrouted.binary_search(&binding).is_err() {
            self.add(binding, defect);
        }
    }

    fn is_stored(&self, row: &Binding) -> bool {
        if self.role == Role::Ring {
            // A hash ring holds destinations without their keys.
            return self
                .stored
                .iter()
                .any(|stored| stored.destination == row.destination);
        }
        self.stored.binary_search(row).is_ok()
    }

    /// An export leaves out exclusive queues and their bindings, so such a row may be healthy.
    fn may_be_left_out_of_export(&self, row: &Binding) -> bool {
        let vhost = self.audit.vhost;
        vhost.known.bindings == Extent::Exported && vhost.has(&row.destination) != Some(true)
    }

    fn is_queue_down(&self, destination: &Destination) -> bool {
        let queue = self.audit.vhost.queues.get(&destination.name);
        destination.is_queue() && queue.is_some_and(|queue| queue.outage.is_some())
    }

    /// The routes that no exchange declares, on the root that all exchanges share in version 4 of
    /// the topic tables.
    fn undeclared_on_shared_root(&self) -> Vec<Binding> {
        if self.exchange != SHARED_ROOT_EXCHANGE {
            return Vec::new();
        }
        let Some(tables) = self.view.node.vhosts.get(self.audit.name) else {
            return Vec::new();
        };
        let mut rows = Vec::new();
        for destination in &tables.shared_root {
            // The shared root holds only destinations, so each stands for a binding with the empty
            // key. It is declared if any exchange has that key and destination.
            let row = Binding::new("", destination.clone(), Table::default());
            let mut by_exchange = self.audit.vhost.bindings.values();
            if by_exchange.all(|bindings| Binding::twins_in(bindings, row.link()).is_empty()) {
                rows.push(row);
            }
        }
        rows
    }
}
