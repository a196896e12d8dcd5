//! One decoder for each shape of row. Live pages and pasted dumps both come through here.
//!
//! The shapes are those of `rabbit.hrl` and `rabbit_khepri.erl`, from 3.8 to 4.3.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::trie::{Owner, Place, Tries};
use super::{BrokerTable, Layout, Node, Ring, Role, Store, Tables, TrieVersion, VhostTables};
use crate::model::name::{Interner, Name};
use crate::model::topology::{Binding, Destination, DestinationKind};
use crate::read::term::Term;

/// Turns the rows of one node's tables into a [`Node`].
#[derive(Default)]
pub(crate) struct NodeBuilder {
    read: BTreeSet<BrokerTable>,
    owners: Vec<(Name, Name)>,
    owner_ids: HashMap<(Name, Name), Owner>,
    last_owner: usize,
    tables: Vec<Tables>,
    tries: Tries,
    shared_root: Vec<(Name, Destination)>,
    has_shared_root: bool,
}

impl NodeBuilder {
    /// Records that a table is being read whole, so that having no rows means something.
    pub(crate) fn begin(&mut self, table: BrokerTable) {
        self.read.insert(table);
    }

    /// Takes back [`Self::begin`] for a table that turned out not to be understood.
    pub(crate) fn distrust(&mut self, table: BrokerTable) {
        self.read.remove(&table);
    }

    pub(crate) fn has_read(&self, table: BrokerTable) -> bool {
        self.read.contains(&table)
    }

    /// Adds a row; `None` if it does not have the table's shape.
    pub(crate) fn add(
        &mut self,
        table: BrokerTable,
        row: &Term,
        names: &mut Interner,
    ) -> Option<()> {
        let mut decoder = Decoder { node: self, names };
        match table {
            BrokerTable::Route | BrokerTable::KhepriBinding => {
                let [binding, _] = row.as_record("route")?;
                decoder.binding_record(binding, Role::Listing)
            }
            BrokerTable::DurableRoute => {
                let [binding, _] = row.as_record("route")?;
                decoder.binding_record(binding, Role::Stored)
            }
            BrokerTable::KhepriStore => decoder.binding_record(row, Role::Stored),
            BrokerTable::IndexRoute
            | BrokerTable::KhepriIndexRoute
            | BrokerTable::KhepriBySourceKey => {
                let [source_key, destination, arguments] = row.as_record("index_route")?;
                let [source, key] = source_key.as_tuple()?;
                decoder.binding([source, key, destination, arguments], Role::Index)
            }
            BrokerTable::KhepriBySource => {
                decoder.binding(row.as_record("route_by_source")?.each_ref(), Role::BySource)
            }
            BrokerTable::TrieEdge | BrokerTable::KhepriTrie => {
                let [edge, target] = row.as_record("topic_trie_edge")?;
                decoder.edge(edge, target, None)
            }
            BrokerTable::KhepriTrieV3 => {
                let [edge, target, children] = row.as_record("topic_trie_edge_v2")?;
                decoder.edge(edge, target, Some(children))
            }
            BrokerTable::TrieBinding => decoder.mnesia_leaf(row),
            BrokerTable::TrieNode => decoder.mnesia_counts(row),
            BrokerTable::KhepriEdges => decoder.compact_edge(row),
            BrokerTable::KhepriLeaves => decoder.compact_leaf(row),
            BrokerTable::Rings => decoder.ring(row),
            BrokerTable::Unused => Some(()),
        }
    }

    /// `indexed` says whether the node routes direct exchanges with an index, where that is known.
    pub(crate) fn finish(
        mut self,
        name: Name,
        version: Option<String>,
        indexed: Option<bool>,
        names: &mut Interner,
    ) -> Node {
        let layout = self.layout(indexed);
        self.tries.walk(names, &mut self.tables);
        let mut vhosts = BTreeMap::<Name, VhostTables>::new();
        for ((vhost, exchange), mut tables) in self.owners.into_iter().zip(self.tables) {
            if !layout.listing {
                tables.listing = super::Rows::default();
            }
            vhosts
                .entry(vhost)
                .or_default()
                .exchanges
                .insert(exchange, tables);
        }
        for (vhost, destination) in self.shared_root {
            vhosts
                .entry(vhost)
                .or_default()
                .shared_root
                .push(destination);
        }
        let mut node = Node {
            name,
            version,
            layout,
            vhosts,
        };
        node.restore_order();
        node
    }

    fn layout(&self, indexed: Option<bool>) -> Layout {
        use BrokerTable as T;
        let has = |table| self.has_read(table);
        let stores: Vec<Store> = self.read.iter().filter_map(|table| table.store()).collect();
        let store = [Store::Khepri, Store::Mnesia]
            .into_iter()
            .find(|store| stores.contains(store));
        let listing = has(T::Route) || has(T::KhepriBinding);
        let trie = if has(T::KhepriEdges) && has(T::KhepriLeaves) {
            Some(if self.has_shared_root {
                TrieVersion::V4
            } else {
                TrieVersion::V5
            })
        } else if has(T::KhepriTrieV3) {
            Some(TrieVersion::V3)
        } else if has(T::TrieEdge) && has(T::TrieBinding) {
            Some(if has(T::TrieNode) {
                TrieVersion::Mnesia
            } else {
                TrieVersion::Uncounted
            })
        } else {
            has(T::KhepriTrie).then_some(TrieVersion::Uncounted)
        };
        let scans_listing = store == Some(Store::Mnesia) && listing;
        let direct = if has(T::IndexRoute) || has(T::KhepriIndexRoute) || has(T::KhepriBySourceKey)
        {
            Some(Role::Index)
        } else {
            (scans_listing && indexed == Some(false)).then_some(Role::Listing)
        };
        let fanout = [
            (has(T::KhepriBySource), Role::BySource),
            (has(T::KhepriIndexRoute), Role::Index),
            (scans_listing, Role::Listing),
        ];
        Layout {
            store,
            trie,
            direct,
            fanout: fanout
                .into_iter()
                .find_map(|(read, role)| read.then_some(role)),
            listing,
            durable: has(T::DurableRoute),
            rings: has(T::Rings),
            index_drops_arguments: has(T::KhepriIndexRoute),
        }
    }
}

struct Decoder<'a> {
    node: &'a mut NodeBuilder,
    names: &'a mut Interner,
}

impl Decoder<'_> {
    fn owner(&mut self, vhost: &[u8], exchange: &[u8]) -> Owner {
        let node = &mut *self.node;
        // Ordered tables give long runs of one exchange.
        if !node
            .owners
            .get(node.last_owner)
            .is_some_and(|last| *last.1 == *exchange && *last.0 == *vhost)
        {
            let key = (self.names.name(vhost), self.names.name(exchange));
            node.last_owner = *node.owner_ids.entry(key).or_insert_with_key(|key| {
                node.owners.push(key.clone());
                node.tables.push(Tables::default());
                node.owners.len() as Owner - 1
            }) as usize;
        }
        node.last_owner as Owner
    }

    fn source(&mut self, resource: &Term) -> Option<Owner> {
        let (vhost, DestinationKind::Exchange, exchange) = resource.as_resource()? else {
            return None;
        };
        Some(self.owner(vhost, exchange))
    }

    fn destination(&mut self, resource: &Term) -> Option<Destination> {
        let (_, kind, name) = resource.as_resource()?;
        Some(Destination {
            kind,
            name: self.names.name(name),
        })
    }

    fn binding_record(&mut self, record: &Term, role: Role) -> Option<()> {
        self.binding(record.as_record("binding")?.each_ref(), role)
    }

    fn binding(
        &mut self,
        [source, key, destination, arguments]: [&Term; 4],
        role: Role,
    ) -> Option<()> {
        // Releases before 3.8 stored the default exchange's bindings, and an upgrade keeps them. They are not used.
        if source.as_resource()?.2.is_empty() {
            return Some(());
        }
        let owner = self.source(source)?;
        let binding = Binding::new(
            self.names.name(&key.as_bytes()?),
            self.destination(destination)?,
            arguments.as_table()?,
        );
        let tables = &mut self.node.tables[owner as usize];
        match role {
            Role::Stored => tables.stored.push(binding),
            Role::Index => tables.index.push(binding),
            Role::BySource => tables.by_source.push(binding),
            _ => tables.listing.push(binding),
        }
        Some(())
    }

    fn place(&mut self, owner: Owner, id: &Term) -> Option<Place> {
        if id.is_atom("root") || id.as_record::<1>("root").is_some() {
            return Some(self.node.tries.root(owner));
        }
        self.inner_place(id)
    }

    fn inner_place(&mut self, id: &Term) -> Option<Place> {
        let (Term::Binary(id) | Term::Handle(id)) = id else {
            return None;
        };
        Some(self.node.tries.place(id))
    }

    /// An edge of Mnesia or of Khepri up to v3, where the word `bindings` marks a row that holds a set of bindings.
    fn edge(&mut self, edge: &Term, target: &Term, children: Option<&Term>) -> Option<()> {
        let [source, from, word] = edge.as_record("trie_edge")?;
        let owner = self.source(source)?;
        let from = self.place(owner, from)?;
        if word.is_atom("bindings") {
            let [set] = target.as_record("bindings")?;
            for binding in set_members(set)? {
                let [_, _, destination, arguments] = binding.as_record("binding")?;
                let destination = self.destination(destination)?;
                self.node
                    .tries
                    .add_leaf(Some(owner), from, destination, arguments.as_table()?);
            }
            return Some(());
        }
        self.counted_edge(owner, from, word, target, children)
    }

    fn counted_edge(
        &mut self,
        owner: Owner,
        from: Place,
        word: &Term,
        to: &Term,
        children: Option<&Term>,
    ) -> Option<()> {
        let to = self.inner_place(to)?;
        self.node
            .tries
            .add_edge(owner, from, self.names.name(&word.as_bytes()?), to);
        if let Some(children) = children {
            self.node.tries.set_counts(to, children.as_integer()?, 0);
        }
        Some(())
    }

    fn mnesia_leaf(&mut self, row: &Term) -> Option<()> {
        let [binding, _] = row.as_record("topic_trie_binding")?;
        let [source, id, destination, arguments] = binding.as_record("trie_binding")?;
        let owner = self.source(source)?;
        let (place, destination) = (self.place(owner, id)?, self.destination(destination)?);
        self.node
            .tries
            .add_leaf(Some(owner), place, destination, arguments.as_table()?);
        Some(())
    }

    fn mnesia_counts(&mut self, row: &Term) -> Option<()> {
        let [node, edges, bindings] = row.as_record("topic_trie_node")?;
        let [source, id] = node.as_record("trie_node")?;
        let owner = self.source(source)?;
        let place = self.place(owner, id)?;
        self.node
            .tries
            .set_counts(place, edges.as_integer()?, bindings.as_integer()?);
        Some(())
    }

    fn compact_source(&mut self, source: &Term) -> Option<Owner> {
        let [vhost, exchange] = source.as_tuple()?;
        Some(self.owner(&vhost.as_bytes()?, &exchange.as_bytes()?))
    }

    /// `{{{VHost, Exchange}, Parent, Word}, Child, ChildCount}`, in v4 and v5.
    fn compact_edge(&mut self, row: &Term) -> Option<()> {
        let [key, to, children] = row.as_tuple()?;
        let [source, from, word] = key.as_tuple()?;
        self.node.has_shared_root |= from.is_atom("root");
        let owner = self.compact_source(source)?;
        let from = self.place(owner, from)?;
        self.counted_edge(owner, from, word, to, Some(children))
    }

    /// `{{Node, Key, Destination}}`, in v4 and v5.
    fn compact_leaf(&mut self, row: &Term) -> Option<()> {
        let [key] = row.as_tuple()?;
        let [id, _, resource] = key.as_tuple()?;
        let destination = self.destination(resource)?;
        if id.is_atom("root") {
            self.node.has_shared_root = true;
            self.node
                .shared_root
                .push((self.names.name(resource.as_resource()?.0), destination));
            return Some(());
        }
        let place = match id.as_record("root") {
            Some([source]) => {
                let owner = self.compact_source(source)?;
                self.node.tries.root(owner)
            }
            None => self.inner_place(id)?,
        };
        self.node.tries.add_leaf(
            None,
            place,
            destination,
            crate::model::value::Table::default(),
        );
        Some(())
    }

    fn ring(&mut self, row: &Term) -> Option<()> {
        let [source, Term::Map(buckets), _] = row.as_record("chx_hash_ring")? else {
            return None;
        };
        let mut ring = Ring {
            destinations: Vec::new(),
            buckets: buckets.len(),
            holes: 0,
        };
        for (number, destination) in buckets {
            match number.as_integer::<usize>() {
                Some(number) if number < buckets.len() => {
                    ring.destinations.push(self.destination(destination)?)
                }
                _ => ring.holes += 1,
            }
        }
        ring.destinations.sort();
        ring.destinations.dedup();
        let owner = self.source(source)?;
        self.node.tables[owner as usize].ring = Some(ring);
        Some(())
    }
}

/// The members of a `sets:set()`: a map's keys, or what the buckets of the older `{set, ...}` record hold.
fn set_members<'t, 'a>(set: &'t Term<'a>) -> Option<Vec<&'t Term<'a>>> {
    if let Term::Map(members) = set {
        return Some(members.iter().map(|(member, _)| member).collect());
    }
    let [.., Term::Tuple(segments)] = set.as_record::<8>("set")? else {
        return None;
    };
    let mut members = Vec::new();
    for segment in segments {
        let Term::Tuple(buckets) = segment else {
            return None;
        };
        for bucket in buckets {
            members.extend(bucket.as_list()?);
        }
    }
    Some(members)
}
