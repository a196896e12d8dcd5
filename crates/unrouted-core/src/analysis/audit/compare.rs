//! Finds the defects of one exchange on one node.

use super::{Audit, Defect, counts};
use crate::model::name::Name;
use crate::model::topology::{Binding, Extent};
use crate::model::value::Table;
use crate::read::runtime::{Role, Store, View};
use crate::routing::route::headers::tables_alike;

pub(super) fn defects(audit: &Audit<'_>, exchange: &Name, node: usize) -> Vec<(Binding, Defect)> {
    let (vhost, declared) = (audit.vhost, audit.vhost.bindings_from(exchange));
    let view = audit.snapshot.nodes[node].view(audit.name, exchange, declared);
    let Some(role) = audit.role(exchange, node) else {
        let missed = |binding: &&Binding| {
            audit
                .recheck_of(exchange, binding)
                .is_some_and(|recheck| recheck.missed_on.contains(&view.node.name))
        };
        return declared
            .iter()
            .filter(missed)
            .map(|binding| (binding.clone(), Defect::Dead))
            .collect();
    };
    let layout = &view.node.layout;
    let differences = |left, right| Differences::between(left, right, vhost.known.argument_types);
    let (routed, listed, stored) = (
        view.rows(role),
        view.rows(Role::Listing),
        view.rows(Role::Stored),
    );
    let holds = |rows: &[Binding], binding: &Binding| rows.binary_search(binding).is_ok();
    let mut found = Vec::new();
    let mut add = |binding: &Binding, defect| found.push((binding.clone(), defect));

    let routing = differences(declared, &routed);
    routing
        .only_left
        .iter()
        .for_each(|binding| add(binding, Defect::Dead));
    let is_dead = |binding: &&Binding| routing.only_left.binary_search(binding).is_ok();
    for row in routing
        .only_right
        .into_iter()
        .chain(&ownerless(audit, exchange, view))
    {
        // An export leaves out exclusive queues and their bindings, so such a row may be healthy.
        let unexported =
            vhost.known.bindings == Extent::Exported && vhost.has(&row.destination) != Some(true);
        if holds(&stored, row)
            || (role == Role::Ring && stored.iter().any(|s| s.destination == row.destination))
        {
            add(row, Defect::Unlisted);
        } else if !unexported {
            add(row, Defect::Stale);
        }
    }
    if layout.listing {
        let unlisted = differences(declared, &listed).only_left;
        unlisted
            .iter()
            .filter(|binding| !is_dead(binding))
            .for_each(|binding| add(binding, Defect::Unlisted));
    }

    let storage = differences(declared, &stored);
    let is_down = |row: &Binding| {
        row.destination.is_queue()
            && vhost
                .queues
                .get(&row.destination.name)
                .is_some_and(|queue| queue.outage.is_some())
    };
    for row in storage
        .only_right
        .into_iter()
        .filter(|row| !holds(&routed, row) && !is_down(row))
    {
        // Khepri's store is the truth from which its tables are built; Mnesia's durable table is only a copy.
        add(
            row,
            if layout.store == Some(Store::Khepri) {
                Defect::Dead
            } else {
                Defect::Dormant
            },
        );
    }
    if layout.durable
        && vhost
            .exchange(exchange)
            .is_some_and(|exchange| exchange.durable == Some(true))
    {
        let durable = storage
            .only_left
            .iter()
            .filter(|binding| vhost.is_durable(&binding.destination) == Some(true));
        durable
            .filter(|binding| !is_dead(binding))
            .for_each(|binding| add(binding, Defect::Unpersisted));
    }

    if let (Role::Trie, Some(version)) = (role, layout.trie) {
        for (binding, path) in counts::undercounted(view, version)
            .into_iter()
            .filter(|(binding, _)| !is_dead(binding))
        {
            add(binding, Defect::Undercounted(path));
        }
    }
    found
}

/// Rows on trie v4's shared root that no exchange declares. Every topic exchange routes them; one is named.
fn ownerless(audit: &Audit<'_>, exchange: &Name, view: View<'_>) -> Vec<Binding> {
    let Some(tables) = view
        .node
        .vhosts
        .get(audit.name)
        .filter(|_| exchange == "amq.topic")
    else {
        return Vec::new();
    };
    let rows = tables
        .shared_root
        .iter()
        .map(|destination| Binding::new("", destination.clone(), Table::default()));
    rows.filter(|row| {
        audit
            .vhost
            .bindings
            .values()
            .all(|bound| Binding::twins_in(bound, row.link()).is_empty())
    })
    .collect()
}

/// What each of two sorted lists has and the other lacks.
struct Differences<'a> {
    only_left: Vec<&'a Binding>,
    only_right: Vec<&'a Binding>,
}

impl<'a> Differences<'a> {
    /// Without exact types on both sides, twins are paired by likeness first and then by number.
    fn between(mut left: &'a [Binding], mut right: &'a [Binding], exact_types: bool) -> Self {
        let mut differences = Self {
            only_left: Vec::new(),
            only_right: Vec::new(),
        };
        if std::ptr::eq(left, right) {
            return differences;
        }
        while let Some(link) = left
            .first()
            .into_iter()
            .chain(right.first())
            .map(Binding::link)
            .min()
        {
            let twins = |rest: &mut &'a [Binding]| {
                let (twins, after) = rest.split_at(
                    rest.iter()
                        .take_while(|binding| binding.link() == link)
                        .count(),
                );
                *rest = after;
                twins
            };
            let (left, right) = (twins(&mut left), twins(&mut right));
            if left != right {
                differences.pair_off(left, right, exact_types);
            }
        }
        differences
    }

    fn pair_off(&mut self, left: &'a [Binding], right: &'a [Binding], exact_types: bool) {
        let (mut left, mut right) = (Vec::from_iter(left), Vec::from_iter(right));
        let mut remove_pairs = |same: fn(&Table, &Table) -> bool| {
            left.retain(|binding| {
                let partner = right
                    .iter()
                    .position(|other| same(&binding.arguments, &other.arguments));
                partner.map(|place| right.remove(place)).is_none()
            });
        };
        remove_pairs(Table::eq);
        if !exact_types {
            remove_pairs(tables_alike);
            remove_pairs(|_, _| true);
        }
        self.only_left.extend(left);
        self.only_right.extend(right);
    }
}
