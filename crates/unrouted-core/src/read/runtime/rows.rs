//! One decoder for each shape of row in the broker's routing tables.
//!
//! The shapes are those of `rabbit.hrl` and `rabbit_khepri.erl`, from 3.8 to 4.3. Each decoder
//! returns `None` for a row that does not have its shape.
//!
//! A trie is a topic exchange's routing table: a tree with one edge for each word of a binding key.
//! v1 to v5 are the versions of Khepri's trie. A source is the exchange that a binding starts from,
//! and a [`Role`] says which of its tables a row belongs in.

mod short;

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::broker_table::BrokerTable;
use super::trie::{ExchangeId, TrieCounts, TrieNodeId, TrieRows};
use crate::model::name::{Interner, Name};
use crate::model::node::{Ring, Role, Tables, VhostTables};
use crate::model::topology::{Binding, Destination, DestinationKind};
use crate::model::value::Table;
use crate::read::term::Term;

/// The rows that have been decoded from one node so far.
#[derive(Default)]
pub(super) struct DecodedRows {
    /// The name of each exchange, indexed by [`ExchangeId`].
    exchanges: Vec<VhostAndExchange>,
    /// The tables of each exchange, indexed by [`ExchangeId`].
    tables: Vec<Tables>,
    exchange_ids: HashMap<VhostAndExchange, ExchangeId>,
    /// The exchange of the previous row. Ordered tables give long runs of one exchange.
    last_exchange: ExchangeId,
    trie_rows: TrieRows,
    /// The destinations under the root that all exchanges share in trie v4, by vhost.
    shared_root: BTreeMap<Name, Vec<Destination>>,
    has_shared_root: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct VhostAndExchange {
    vhost: Name,
    exchange: Name,
}

impl DecodedRows {
    pub(super) fn add(
        &mut self,
        table: BrokerTable,
        row: &Term,
        interner: &mut Interner,
    ) -> Option<()> {
        let mut decoder = RowDecoder {
            rows: self,
            interner,
        };
        if let Term::Tuple(fields) = row
            && let [Term::Binary(vhost), Term::Binary(exchange), fields @ ..] = &fields[..]
        {
            return decoder.short_row(table, vhost, exchange, fields);
        }
        match table {
            BrokerTable::Route | BrokerTable::KhepriBinding => decoder.route(row, Role::Listing),
            BrokerTable::DurableRoute => decoder.route(row, Role::Stored),
            BrokerTable::KhepriStore => decoder.binding_record(row, Role::Stored),
            BrokerTable::IndexRoute
            | BrokerTable::KhepriIndexRoute
            | BrokerTable::KhepriBySourceKey => {
                let [source_and_key, destination, arguments] = row.as_record("index_route")?;
                let [source, key] = source_and_key.as_tuple()?;
                decoder.binding([source, key, destination, arguments], Role::Index)
            }
            BrokerTable::KhepriBySource => {
                let fields = row.as_record("route_by_source")?;
                decoder.binding(fields.each_ref(), Role::BySource)
            }
            BrokerTable::TrieEdge | BrokerTable::KhepriTrie => {
                let [edge, target] = row.as_record("topic_trie_edge")?;
                decoder.edge(edge, target, None)
            }
            BrokerTable::KhepriTrieV3 => {
                let [edge, target, child_count] = row.as_record("topic_trie_edge_v2")?;
                decoder.edge(edge, target, Some(child_count))
            }
            BrokerTable::TrieBinding => decoder.mnesia_trie_binding(row),
            BrokerTable::TrieNode => decoder.mnesia_trie_counts(row),
            BrokerTable::KhepriEdges => decoder.v4_edge(row),
            BrokerTable::KhepriLeaves => decoder.v4_binding(row),
            BrokerTable::Rings => decoder.ring(row),
            BrokerTable::Unused => Some(()),
        }
    }

    /// Whether a row named the root that all exchanges share, which tells trie v4 from v5.
    pub(super) fn has_shared_root(&self) -> bool {
        self.has_shared_root
    }

    /// Walks the tries, and groups every exchange's tables by vhost. The rows are not sorted.
    pub(super) fn into_vhosts(mut self, interner: &mut Interner) -> BTreeMap<Name, VhostTables> {
        self.trie_rows.walk(interner, &mut self.tables);
        let mut vhosts = BTreeMap::<Name, VhostTables>::new();
        for (key, tables) in self.exchanges.into_iter().zip(self.tables) {
            let vhost = vhosts.entry(key.vhost).or_default();
            vhost.exchanges.insert(key.exchange, tables);
        }
        for (vhost, destinations) in self.shared_root {
            vhosts.entry(vhost).or_default().shared_root = destinations;
        }
        vhosts
    }
}

struct RowDecoder<'a> {
    rows: &'a mut DecodedRows,
    interner: &'a mut Interner,
}

impl RowDecoder<'_> {
    /// `{route, Binding, _}`
    fn route(&mut self, row: &Term, role: Role) -> Option<()> {
        let [binding, _] = row.as_record("route")?;
        self.binding_record(binding, role)
    }

    /// `{binding, Source, Key, Destination, Arguments}`
    fn binding_record(&mut self, record: &Term, role: Role) -> Option<()> {
        self.binding(record.as_record("binding")?.each_ref(), role)
    }

    /// Adds a binding to the table that `role` names, among those of its source exchange.
    fn binding(&mut self, fields: [&Term; 4], role: Role) -> Option<()> {
        let [source, key, destination, arguments] = fields;
        let (_, _, source_name) = source.as_resource()?;
        // Releases before 3.8 stored the default exchange's bindings. An upgrade keeps those
        // rows, but the broker no longer uses them.
        if source_name.is_empty() {
            return Some(());
        }
        let exchange = self.source(source)?;
        let binding = Binding::new(
            self.interner.name(&key.as_bytes()?),
            self.destination(destination)?,
            arguments.as_table()?,
        );
        self.add_binding(exchange, binding, role);
        Some(())
    }

    fn add_binding(&mut self, exchange: ExchangeId, binding: Binding, role: Role) {
        let tables = &mut self.rows.tables[exchange];
        match role {
            Role::Stored => tables.stored.push(binding),
            Role::Index => tables.index.push(binding),
            Role::BySource => tables.by_source.push(binding),
            // `Role::Listing`. The rows of tries and rings have their own decoders.
            _ => tables.listing.push(binding),
        }
    }

    /// An edge of Mnesia's trie, or of Khepri's up to v3: `{trie_edge, Source, Parent, Word}`.
    ///
    /// In Khepri, the atom `bindings` in place of a word marks a row that holds a set of bindings.
    /// `target` is then that set, and otherwise the id of the child.
    fn edge(&mut self, edge: &Term, target: &Term, child_count: Option<&Term>) -> Option<()> {
        let [source, parent, word] = edge.as_record("trie_edge")?;
        let exchange = self.source(source)?;
        self.edge_of(exchange, [parent, word, target], child_count)
    }

    fn edge_of(
        &mut self,
        exchange: ExchangeId,
        fields: [&Term; 3],
        child_count: Option<&Term>,
    ) -> Option<()> {
        let [parent, word, target] = fields;
        let parent = self.trie_node(exchange, parent)?;
        if !word.is_atom("bindings") {
            return self.add_edge(exchange, parent, word, target, child_count);
        }
        let [set] = target.as_record("bindings")?;
        for binding in set_members(set)? {
            let [_, _, destination, arguments] = binding.as_record("binding")?;
            self.add_trie_binding(exchange, parent, destination, arguments)?;
        }
        Some(())
    }

    /// `{topic_trie_binding, {trie_binding, Source, Node, Destination, Arguments}, _}`
    fn mnesia_trie_binding(&mut self, row: &Term) -> Option<()> {
        let [binding, _] = row.as_record("topic_trie_binding")?;
        let [source, node, destination, arguments] = binding.as_record("trie_binding")?;
        let exchange = self.source(source)?;
        let node = self.trie_node(exchange, node)?;
        self.add_trie_binding(exchange, node, destination, arguments)
    }

    /// `{topic_trie_node, {trie_node, Source, Node}, EdgeCount, BindingCount}`
    fn mnesia_trie_counts(&mut self, row: &Term) -> Option<()> {
        let [row_key, edges, bindings] = row.as_record("topic_trie_node")?;
        let [source, node] = row_key.as_record("trie_node")?;
        let exchange = self.source(source)?;
        self.set_counts(exchange, [node, edges, bindings])
    }

    fn set_counts(&mut self, exchange: ExchangeId, fields: [&Term; 3]) -> Option<()> {
        let [node, edges, bindings] = fields;
        let node = self.trie_node(exchange, node)?;
        let counts = TrieCounts {
            children: edges.as_integer()?,
            bindings: bindings.as_integer()?,
        };
        self.rows.trie_rows.set_counts(node, counts);
        Some(())
    }

    /// `{{{VHost, Exchange}, Parent, Word}, Child, ChildCount}`, in v4 and v5.
    fn v4_edge(&mut self, row: &Term) -> Option<()> {
        let [row_key, child, child_count] = row.as_tuple()?;
        let [source, parent, word] = row_key.as_tuple()?;
        if parent.is_atom("root") {
            self.rows.has_shared_root = true;
        }
        let exchange = self.v4_source(source)?;
        let parent = self.trie_node(exchange, parent)?;
        self.add_edge(exchange, parent, word, child, Some(child_count))
    }

    /// `{{Node, Key, Destination}}`, in v4 and v5.
    ///
    /// `Node` is `root` for the root that all exchanges share in v4, `{root, Source}` for one
    /// exchange's own root in v5, or else the id of a node below a root.
    fn v4_binding(&mut self, row: &Term) -> Option<()> {
        let [row_key] = row.as_tuple()?;
        let [node, _, resource] = row_key.as_tuple()?;
        let destination = self.destination(resource)?;
        if node.is_atom("root") {
            // The row does not say which exchange it belongs to, so it is kept by vhost.
            let (vhost, _, _) = resource.as_resource()?;
            let vhost = self.interner.name(vhost);
            self.rows.has_shared_root = true;
            let on_root = self.rows.shared_root.entry(vhost).or_default();
            on_root.push(destination);
            return Some(());
        }
        let node = match node.as_record("root") {
            Some([source]) => {
                let exchange = self.v4_source(source)?;
                self.rows.trie_rows.root(exchange)
            }
            None => self.trie_node_below_root(node)?,
        };
        let trie_rows = &mut self.rows.trie_rows;
        // These rows have no arguments, and those below a root do not name their exchange.
        trie_rows.add_binding(None, node, destination, Table::default());
        Some(())
    }

    /// `{chx_hash_ring, Source, #{BucketNumber => Destination}, _}`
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
            // Keys hash only to the numbers below the count of buckets. So a bucket with a higher
            // number is never used, and one of the lower numbers must lack its bucket: a hole.
            match number.as_integer::<usize>() {
                Some(number) if number < buckets.len() => {
                    ring.destinations.push(self.destination(destination)?);
                }
                _ => ring.holes += 1,
            }
        }
        ring.destinations.sort();
        ring.destinations.dedup();
        let exchange = self.source(source)?;
        self.rows.tables[exchange].ring = Some(ring);
        Some(())
    }

    /// Adds an edge. `child_count` is the broker's count of what is below `child`, if the row has
    /// one.
    fn add_edge(
        &mut self,
        exchange: ExchangeId,
        parent: TrieNodeId,
        word: &Term,
        child: &Term,
        child_count: Option<&Term>,
    ) -> Option<()> {
        let child = self.trie_node_below_root(child)?;
        let word = self.interner.name(&word.as_bytes()?);
        self.rows.trie_rows.add_edge(exchange, parent, word, child);
        if let Some(count) = child_count {
            let counts = TrieCounts {
                children: count.as_integer()?,
                bindings: 0,
            };
            self.rows.trie_rows.set_counts(child, counts);
        }
        Some(())
    }

    fn add_trie_binding(
        &mut self,
        exchange: ExchangeId,
        node: TrieNodeId,
        destination: &Term,
        arguments: &Term,
    ) -> Option<()> {
        let destination = self.destination(destination)?;
        let trie_rows = &mut self.rows.trie_rows;
        trie_rows.add_binding(Some(exchange), node, destination, arguments.as_table()?);
        Some(())
    }

    /// `root`, `{root, Source}`, or the id of a node below the root.
    fn trie_node(&mut self, exchange: ExchangeId, id: &Term) -> Option<TrieNodeId> {
        if id.is_atom("root") || id.as_record::<1>("root").is_some() {
            return Some(self.rows.trie_rows.root(exchange));
        }
        self.trie_node_below_root(id)
    }

    fn trie_node_below_root(&mut self, id: &Term) -> Option<TrieNodeId> {
        let (Term::Binary(id) | Term::Handle(id)) = id else {
            return None;
        };
        Some(self.rows.trie_rows.node(id))
    }

    /// `{resource, VHost, Kind, Name}`
    fn destination(&mut self, resource: &Term) -> Option<Destination> {
        let (_, kind, name) = resource.as_resource()?;
        Some(Destination {
            kind,
            name: self.interner.name(name),
        })
    }

    /// `{resource, VHost, exchange, Name}`
    fn source(&mut self, resource: &Term) -> Option<ExchangeId> {
        let (vhost, DestinationKind::Exchange, exchange) = resource.as_resource()? else {
            return None;
        };
        Some(self.exchange_id(vhost, exchange))
    }

    /// `{VHost, Exchange}`, in v4 and v5.
    fn v4_source(&mut self, source: &Term) -> Option<ExchangeId> {
        let [vhost, exchange] = source.as_tuple()?;
        Some(self.exchange_id(&vhost.as_bytes()?, &exchange.as_bytes()?))
    }

    /// The exchange's id. An exchange that is seen for the first time gets empty tables.
    fn exchange_id(&mut self, vhost: &[u8], exchange: &[u8]) -> ExchangeId {
        let rows = &mut *self.rows;
        if let Some(last) = rows.exchanges.get(rows.last_exchange)
            && *last.exchange == *exchange
            && *last.vhost == *vhost
        {
            return rows.last_exchange;
        }
        let key = VhostAndExchange {
            vhost: self.interner.name(vhost),
            exchange: self.interner.name(exchange),
        };
        rows.last_exchange = *rows.exchange_ids.entry(key).or_insert_with_key(|key| {
            rows.exchanges.push(key.clone());
            rows.tables.push(Tables::default());
            rows.exchanges.len() - 1
        });
        rows.last_exchange
    }
}

/// The members of a `sets:set()`. It is a map, or the older `{set, ..}` record, whose last field
/// is a tuple of segments. Each segment is a tuple of lists of members.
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
