//! Puts what several inputs say about the same vhosts together.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;

use super::ImportError;
use super::context::Kind;
use super::record::{Format, Object, Record};
use crate::model::name::{Interner, Name};
use crate::model::snapshot::Snapshot;
use crate::model::topology::{
    Applied, Binding, DestinationKind, ExchangeType, Extent, Queue, Vhost,
};
use crate::model::value::Value;
use crate::read::runtime::Node;

/// One list of objects from one input.
pub(super) struct Section {
    pub(super) kind: Kind,
    pub(super) format: Format,
    /// The vhost of objects that do not name theirs, if the input says.
    pub(super) vhost: Option<Name>,
    /// Vhosts that the list is also the whole truth about, though it may have no object in them.
    pub(super) also_covers: Vec<Name>,
    pub(super) extent: Extent,
    /// For one page of a reply: the input, and how many objects all pages have.
    pub(super) page_of: Option<(String, usize)>,
    pub(super) lacks_arguments: bool,
    pub(super) note: Option<String>,
    pub(super) objects: BTreeMap<Option<Name>, Vec<Object>>,
    pub(super) names: Interner,
}

impl Section {
    pub(super) fn new(kind: Kind, format: Format, vhost: Option<Name>) -> Self {
        let extent = if format == Format::Definitions {
            Extent::Exported
        } else {
            Extent::Whole
        };
        let (objects, names) = Default::default();
        Self {
            kind,
            format,
            vhost,
            also_covers: Vec::new(),
            extent,
            page_of: None,
            lacks_arguments: false,
            note: None,
            objects,
            names,
        }
    }

    pub(super) fn add(&mut self, record: &Record) -> Result<(), String> {
        let mut object = record.object(self.kind, self.format)?;
        if let Object::Binding(source, binding, _) = &mut object {
            (*source, binding.destination.name) = (
                self.names.name(source),
                self.names.name(&binding.destination.name),
            );
        }
        self.objects
            .entry(record.text("vhost").or_else(|| self.vhost.clone()))
            .or_default()
            .push(object);
        Ok(())
    }

    pub(super) fn has_default_bindings(&self) -> bool {
        self.objects
            .values()
            .flatten()
            .any(|object| matches!(object, Object::Binding(source, ..) if source.is_empty()))
    }

    fn named_vhosts(&self) -> impl Iterator<Item = &Name> {
        self.objects
            .keys()
            .flatten()
            .chain(&self.vhost)
            .chain(&self.also_covers)
    }
}

pub(super) fn merge(
    mut sections: Vec<Section>,
    nodes: Vec<Node>,
    vhost: Option<&Name>,
    snapshot: &mut Snapshot,
) -> Result<(), ImportError> {
    require_all_pages(&sections)?;
    let unnamed = unnamed_vhost(&sections, &nodes, vhost, &mut snapshot.notes);
    add_listings_of_nodes(&nodes, snapshot);
    // Bindings come after the exchanges and queues that tell how to read them, and the best account of each first.
    sections.sort_by_key(|section| (section.kind, section.lacks_arguments, section.format));
    let exported: BTreeSet<Name> = sections
        .iter()
        .filter(|s| s.format == Format::Definitions)
        .flat_map(Section::named_vhosts)
        .cloned()
        .collect();
    let has_unnamed_export = sections
        .iter()
        .any(|s| s.format == Format::Definitions && s.objects.contains_key(&None));
    for mut section in sections {
        let mut by_vhost: BTreeMap<Name, Vec<Object>> = section
            .named_vhosts()
            .map(|name| (name.clone(), Vec::new()))
            .collect();
        if section.format == Format::Definitions {
            let covered = exported
                .iter()
                .chain((has_unnamed_export || exported.is_empty()).then_some(&unnamed));
            by_vhost.extend(covered.map(|name| (name.clone(), Vec::new())));
        }
        for (name, objects) in std::mem::take(&mut section.objects) {
            by_vhost
                .entry(name.unwrap_or_else(|| unnamed.clone()))
                .or_default()
                .extend(objects);
        }
        for (name, objects) in by_vhost {
            add_objects(
                snapshot.vhosts.entry(name).or_default(),
                objects,
                &section,
                &mut snapshot.notes,
            );
        }
    }
    let has_listing = nodes.iter().any(|node| node.layout.listing);
    for node in nodes {
        let has_routes = |tables: &crate::model::node::Tables| {
            [&tables.trie, &tables.index, &tables.by_source]
                .iter()
                .any(|rows| !rows.resolve(&[]).is_empty())
        };
        for (name, _) in node
            .vhosts
            .iter()
            .filter(|(_, vhost)| vhost.exchanges.values().any(has_routes))
        {
            snapshot.vhosts.entry(name.clone()).or_default();
        }
        snapshot.add_node(node);
    }
    if has_listing {
        snapshot
            .vhosts
            .values_mut()
            .for_each(|vhost| vhost.known.bindings = Extent::Whole);
    }
    Ok(())
}

fn require_all_pages(sections: &[Section]) -> Result<(), ImportError> {
    for section in sections {
        let Some((input, total)) = &section.page_of else {
            continue;
        };
        let pages = sections
            .iter()
            .filter(|other| other.kind == section.kind && other.page_of.is_some());
        let found: usize = pages
            .flat_map(|page| page.objects.values())
            .map(Vec::len)
            .sum();
        if found < *total {
            return Err(ImportError::in_input(
                input,
                format!(
                    "the reply is paged or filtered, and only {found} of its {total} objects were given"
                ),
            ));
        }
    }
    Ok(())
}

/// The vhost of inputs that name none: as asked, or the only one that other inputs name, or `/`.
fn unnamed_vhost(
    sections: &[Section],
    nodes: &[Node],
    asked: Option<&Name>,
    notes: &mut Vec<String>,
) -> Name {
    let named: BTreeSet<&Name> = sections
        .iter()
        .flat_map(Section::named_vhosts)
        .chain(nodes.iter().flat_map(|node| node.vhosts.keys()))
        .collect();
    if let Some(vhost) = asked.or(named.first().copied().filter(|_| named.len() == 1)) {
        return vhost.clone();
    }
    if sections
        .iter()
        .any(|section| section.objects.contains_key(&None))
    {
        notes.push(
            "an input does not name its vhost, and was taken for \"/\"; --vhost names another"
                .into(),
        );
    }
    "/".into()
}

fn add_listings_of_nodes(nodes: &[Node], snapshot: &mut Snapshot) {
    for (name, tables) in nodes
        .iter()
        .filter(|node| node.layout.listing)
        .flat_map(|node| &node.vhosts)
    {
        for (exchange, tables) in tables
            .exchanges
            .iter()
            .filter(|(_, tables)| !tables.listing.resolve(&[]).is_empty())
        {
            let vhost = snapshot.vhosts.entry(name.clone()).or_default();
            vhost.known.argument_types = true;
            let bindings = vhost.bindings.entry(exchange.clone()).or_default();
            bindings.extend_from_slice(tables.listing.resolve(&[]));
            bindings.sort();
            bindings.dedup();
        }
    }
}

fn add_objects(
    vhost: &mut Vhost,
    objects: Vec<Object>,
    section: &Section,
    notes: &mut Vec<String>,
) {
    let mut bindings = Vec::new();
    for object in objects {
        match object {
            Object::Exchange(name, new) => {
                let known = vhost.exchanges.entry(name).or_default();
                fill(&mut known.type_name, new.type_name);
                fill(&mut known.durable, new.durable);
                fill(&mut known.auto_delete, new.auto_delete);
                fill(&mut known.internal, new.internal);
                fill(&mut known.arguments, new.arguments);
                fill_policy(&mut known.policy, new.policy);
            }
            Object::Queue(name, new) => fill_queue(vhost.queues.entry(name).or_default(), new),
            Object::Binding(source, binding, kind_given) => {
                bindings.push((source, binding, kind_given))
            }
            Object::Policy(policy)
                if vhost.policies.iter().all(|known| known.name != policy.name) =>
            {
                vhost.policies.push(policy)
            }
            Object::OperatorPolicy(policy)
                if vhost
                    .operator_policies
                    .iter()
                    .all(|known| known.name != policy.name) =>
            {
                vhost.operator_policies.push(policy);
            }
            Object::Policy(_) | Object::OperatorPolicy(_) => {}
        }
    }
    add_bindings(vhost, bindings, section, notes);
    let extent = match section.kind {
        Kind::Exchanges => &mut vhost.known.exchanges,
        Kind::Queues => &mut vhost.known.queues,
        Kind::Bindings => &mut vhost.known.bindings,
        Kind::Policies => &mut vhost.known.policies,
        Kind::OperatorPolicies => return,
    };
    *extent = section.extent.max(*extent);
}

fn fill<T>(known: &mut Option<T>, new: Option<T>) {
    *known = known.take().or(new);
}

fn fill_policy(known: &mut Applied, new: Applied) {
    if *known == Applied::Unreported {
        *known = new;
    }
}

fn fill_queue(known: &mut Queue, new: Queue) {
    fill(&mut known.type_name, new.type_name);
    fill(&mut known.durable, new.durable);
    fill(&mut known.auto_delete, new.auto_delete);
    fill(&mut known.exclusive, new.exclusive);
    fill(&mut known.arguments, new.arguments);
    fill(&mut known.node, new.node);
    fill(&mut known.outage, new.outage);
    fill(&mut known.ready, new.ready);
    fill(&mut known.unacknowledged, new.unacknowledged);
    fill(&mut known.consumers, new.consumers);
    fill_policy(&mut known.policy, new.policy);
}

fn add_bindings(
    vhost: &mut Vhost,
    mut bindings: Vec<(Name, Binding, bool)>,
    section: &Section,
    notes: &mut Vec<String>,
) {
    // The default exchange has one binding for each queue.
    for (_, binding, _) in bindings.extract_if(.., |(source, ..)| source.is_empty()) {
        vhost.queues.entry(binding.destination.name).or_default();
        if section.extent == Extent::Whole {
            vhost.known.queues = Extent::Whole;
        }
    }
    let mut added = BTreeMap::<Name, Vec<Binding>>::new();
    for (source, mut binding, kind_given) in bindings {
        let name = &binding.destination.name;
        if !kind_given
            && !vhost.queues.contains_key(name)
            && (vhost.known.queues == Extent::Whole || vhost.exchange(name).is_some())
        {
            binding.destination.kind = DestinationKind::Exchange;
        }
        let matches_headers = vhost
            .exchange(&source)
            .and_then(|exchange| exchange.matching())
            == Some(ExchangeType::Headers);
        if matches_headers && matches!(section.format, Format::Api | Format::Definitions) {
            restore_void(&mut binding, notes);
        }
        // Exports are often split into files. Between other inputs, the same binding differs in its argument types.
        let twins = Binding::twins_in(vhost.bindings_from(&source), binding.link());
        let only_exports = section.format == Format::Definitions
            && vhost.known.bindings == Extent::Exported
            && !vhost.known.argument_types;
        if twins.is_empty() || only_exports {
            added.entry(source).or_default().push(binding);
        }
    }
    let mut without_arguments = HashSet::default();
    for (source, bindings) in added {
        vhost.known.argument_types = false;
        if section.lacks_arguments
            && vhost
                .exchange(&source)
                .and_then(|exchange| exchange.matching())
                == Some(ExchangeType::Headers)
        {
            without_arguments.insert(source.clone());
        }
        let known = vhost.bindings.entry(source).or_default();
        known.extend(bindings);
        known.sort();
        // In a reply, twins that differ only in the width of a number look alike. In an export, a repeat is a repeat.
        if section.format == Format::Definitions {
            known.dedup();
        }
    }
    // Without its bindings' arguments a headers exchange would seem to match everything.
    for source in without_arguments {
        notes.push(format!(
            "the listing has no arguments column, so headers exchange {source} cannot be worked out"
        ));
        vhost.exchanges.entry(source).or_default().type_name = None;
    }
}

fn restore_void(binding: &mut Binding, notes: &mut Vec<String>) {
    let undefined = Value::text("undefined");
    if binding
        .arguments
        .iter()
        .any(|(_, value)| *value == undefined)
    {
        let restore = |(name, value): &(Name, Value)| {
            (
                name.clone(),
                if *value == undefined {
                    Value::Void
                } else {
                    value.clone()
                },
            )
        };
        binding.arguments = binding.arguments.iter().map(restore).collect();
        notes.push(
            "a headers binding's argument \"undefined\" was read as void, which the broker's JSON writes the same way"
                .into(),
        );
    }
}
