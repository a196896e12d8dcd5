//! Checks a change against what the broker has: what to refuse, and what to warn of.
//!
//! *Twins* are bindings with the same key and destination, which differ only in their arguments.
//! Twins *look alike* if they differ only in the types of those arguments, which JSON loses.
//!
//! A *trie* is the routing table of a topic exchange, with a branch for each prefix of a key. A
//! *ring* is that of a consistent-hash exchange, and an *index* that of a direct or fanout
//! exchange.

use super::{Change, Objection, Plan, twins, wording};
use crate::analysis::audit::{Audit, Defect};
use crate::model::name::Name;
use crate::model::phrase::{agree, count, list, named};
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Binding, Destination, ExchangeType};
use crate::model::version::series;
use crate::routing::links::{LinkIndex, Outlet, Site};
use crate::routing::route::headers::{XMatch, conditions};
use crate::routing::route::{Router, topic};

impl Plan {
    /// Fails if an object does not exist, or if a deletion is not allowed. Otherwise it adds the
    /// warnings and sets the flags of the plan. For an unbind, it also replaces the binding in
    /// `change` with the one that the broker has.
    pub(super) fn check(
        &mut self,
        audit: &Audit<'_>,
        router: &Router<'_>,
    ) -> Result<(), Objection> {
        match self.change.clone() {
            Change::Bind { source, binding } => {
                self.check_ends(audit, &source, &binding.destination)?;
                self.warn_of_headers_without_conditions(router.kind(&source));
            }
            Change::Unbind { source, binding } => {
                self.check_ends(audit, &source, &binding.destination)?;
                let binding = twins::binding_to_remove(audit.vhost, &source, &binding)?;
                self.check_argument_types(audit, &source, &binding);
                self.warn_of_harm_to_others(audit, router, &source, &binding);
                self.change = Change::Unbind { source, binding };
            }
            Change::DeleteExchange {
                name,
                only_if_unused,
            } => {
                require_exists(audit, &Destination::exchange(name.clone()))?;
                require_all_bindings_listed(audit)?;
                self.exact_argument_types = audit.vhost.known.argument_types;
                if let Some(uses) = describe_uses(audit, router, &name) {
                    if only_if_unused {
                        return Err(Objection::Forbidden(uses));
                    }
                    self.warnings.push(uses);
                }
            }
        }
        Ok(())
    }

    /// Checks the source and the destination of a binding.
    fn check_ends(
        &mut self,
        audit: &Audit<'_>,
        source: &Name,
        destination: &Destination,
    ) -> Result<(), Objection> {
        require_exists(audit, &Destination::exchange(source.clone()))?;
        require_exists(audit, destination)?;
        if destination.is_queue() {
            let queue = audit.vhost.queues.get(&destination.name);
            self.needs_node_access = queue.is_some_and(|queue| queue.exclusive == Some(true));
        }
        Ok(())
    }

    /// Sets `is_ambiguous` and `exact_argument_types` for the binding to remove, and warns if
    /// several bindings look like it.
    fn check_argument_types(&mut self, audit: &Audit<'_>, source: &Name, binding: &Binding) {
        let types_were_read = audit.vhost.known.argument_types;
        let look_alike_count = twins::look_alikes(audit.vhost, source, binding).len();
        if look_alike_count > 1 {
            self.is_ambiguous = !types_were_read;
            let arguments = twins::describe_with_types(&binding.arguments);
            let warning = if types_were_read {
                format!(
                    "{look_alike_count} bindings look alike: they differ only in the types of \
                     their arguments. Only the one with the arguments {arguments} will be \
                     removed. Check that this is the one that you mean"
                )
            } else {
                format!(
                    "{look_alike_count} bindings look alike, and only node access (--dist or \
                     --ctl) shows the types of their arguments. If one has exactly the arguments \
                     {arguments}, the unbind removes it. If none has, it removes nothing"
                )
            };
            self.warnings.push(warning);
        }
        // The types also count as exact in three cases where they were not read. An ambiguous
        // unbind keeps the types that the operator gave. A binding without arguments has no types.
        // And a type that JSON lacks can only have come from the operator.
        self.exact_argument_types = types_were_read
            || self.is_ambiguous
            || binding.arguments.is_empty()
            || twins::has_a_type_that_json_lacks(&binding.arguments);
    }

    /// Sets `may_kill_others`, and warns, if the unbind can stop other bindings from routing.
    fn warn_of_harm_to_others(
        &mut self,
        audit: &Audit<'_>,
        router: &Router<'_>,
        source: &Name,
        binding: &Binding,
    ) {
        self.may_kill_others = shares_a_ring(router, source, binding)
            || passes_an_undercounted_branch(audit, source, binding)
            || shares_an_index_row(audit.snapshot, router, source, binding);
        if self.may_kill_others {
            self.warnings.push(
                "on this broker, the unbind can stop other bindings of the exchange from routing. \
                 To find and fix them, run `unrouted repair` afterwards, with --dist or --ctl"
                    .into(),
            );
        }
    }

    /// Warns if a new headers binding has no header to compare. `kind` is the type of the source
    /// exchange, if it is known.
    pub(super) fn warn_of_headers_without_conditions(&mut self, kind: Option<ExchangeType>) {
        let Change::Bind { source, binding } = &self.change else {
            return;
        };
        // If the type is not known, the built-in names and `x-match` show a headers exchange.
        let is_headers = match kind {
            Some(kind) => kind == ExchangeType::Headers,
            None => {
                source == "amq.headers"
                    || source == "amq.match"
                    || binding.arguments.get("x-match").is_some()
            }
        };
        if is_headers && conditions(&binding.arguments).next().is_none() {
            let matched = if XMatch::of(&binding.arguments).any {
                "no message"
            } else {
                "every message"
            };
            self.warnings.push(format!(
                "this headers binding has nothing to match on, so it will match {matched}. If \
                 you do not want that, use a binding with a header and its value as an argument. \
                 By default, RabbitMQ ignores headers that start with `x-`"
            ));
        }
    }

    /// Why a similar binding that stays listed after an unbind may not carry the same messages.
    /// `None` if there is no such reason.
    pub(super) fn doubt_about_twin(
        &self,
        before: &Snapshot,
        router: &Router<'_>,
    ) -> Option<&'static str> {
        let Change::Unbind { source, binding } = &self.change else {
            return None;
        };
        if shares_an_index_row(before, router, source, binding) {
            Some(
                "another binding has the same key and destination. With the Khepri metadata store \
                 before RabbitMQ 4.2, the unbind stops that binding from routing, although it \
                 stays listed. After the unbind, run `unrouted repair` with --dist or --ctl",
            )
        } else if shares_a_ring(router, source, binding) {
            Some(
                "the unbind takes the destination out of the hash ring, so the exchange stops \
                 routing to it, although another binding to it stays listed. After the unbind, \
                 run `unrouted repair` with --dist or --ctl",
            )
        } else if self.is_ambiguous && router.kind(source) == Some(ExchangeType::Headers) {
            Some(
                "a similar binding stays. Its argument types decide what it matches, and they \
                 were not read. To test a message after the unbind, run `unrouted explain` with \
                 its headers and with --dist or --ctl",
            )
        } else {
            None
        }
    }
}

fn require_exists(audit: &Audit<'_>, object: &Destination) -> Result<(), Objection> {
    if audit.vhost.has(object) == Some(false) {
        let why = format!(
            "there is no {object} in vhost {}. Check the name and the vhost",
            audit.name
        );
        return Err(Objection::Mistaken(why));
    }
    Ok(())
}

/// A deletion must not remove bindings that the plan, and so the journal, does not know.
fn require_all_bindings_listed(audit: &Audit<'_>) -> Result<(), Objection> {
    let coverage = audit.snapshot.coverage();
    let queues = coverage.queues_with_hidden_bindings(audit.name);
    if queues.is_empty() {
        return Ok(());
    }
    Err(Objection::Forbidden(format!(
        "the deletion could remove bindings that nobody can see now. This RabbitMQ version does \
         not list the bindings of {} while {} node is down, so start the node first",
        named("queue", &queues),
        agree(queues.len(), "its", "their")
    )))
}

/// How an exchange is in use, or `None` if it is unused. The broker's own "if unused" looks only at
/// the bindings from an exchange. Here, whatever leads into the exchange counts too.
fn describe_uses(audit: &Audit<'_>, router: &Router<'_>, exchange: &Name) -> Option<String> {
    let mut uses = Vec::new();
    let outbound = router.vhost.bindings_from(exchange);
    if !outbound.is_empty() {
        uses.push(format!("it has {}", count(outbound.len(), "binding")));
    }
    let inbound = router.bindings_to(&Destination::exchange(exchange.clone()));
    let mut sources: Vec<&Name> = inbound.iter().map(|(source, _)| *source).collect();
    sources.dedup();
    if !sources.is_empty() {
        let verb = agree(sources.len(), "routes", "route");
        uses.push(format!("{} {verb} into it", named("exchange", sources)));
    }
    uses.extend(wording::indirect_uses(router, exchange));
    uses.extend(uses_by_links(audit, exchange));

    if uses.is_empty() {
        return None;
    }
    Some(format!("exchange {exchange} is in use: {}", list(uses)))
}

/// A clause for each shovel and federation link that names the exchange.
fn uses_by_links(audit: &Audit<'_>, exchange: &Name) -> Vec<String> {
    let links = LinkIndex::new(audit.snapshot);
    let source = Destination::exchange(exchange.clone());
    let mut uses = Vec::new();
    for shovel in links.shovels_from(audit.name, &source) {
        uses.push(format!("shovel {} takes from it", shovel.name()));
    }
    for shovel in links.shovels() {
        if shovel.destination_site == Site::Here(audit.name)
            && matches!(&shovel.outlet, Outlet::Exchange { name: Some(name), .. } if name == exchange)
        {
            uses.push(format!("shovel {} publishes to it", shovel.name()));
        }
    }
    for feed in links.feeds_from(audit.name, &source) {
        uses.push(format!(
            "federation upstream {} receives from it",
            feed.upstream.name
        ));
    }
    uses
}

/// Whether the key passes a branch of the topic trie that counts less than it holds. An unbind can
/// prune such a branch, with the other bindings on it.
fn passes_an_undercounted_branch(audit: &Audit<'_>, source: &Name, binding: &Binding) -> bool {
    audit.faults.iter().any(|fault| {
        let Defect::Undercounted(path) = &fault.defect else {
            return false;
        };
        fault.exchange == *source && topic::prefixes(&binding.key).any(|prefix| *prefix == **path)
    })
}

/// Whether another binding has the same place in a consistent-hash ring. The ring holds a
/// destination once, however many bindings lead to it, and any unbind removes it.
fn shares_a_ring(router: &Router<'_>, source: &Name, binding: &Binding) -> bool {
    if router.kind(source) != Some(ExchangeType::ConsistentHash) {
        return false;
    }
    let bindings = router.vhost.bindings_from(source).iter();
    let to_destination = bindings.filter(|other| other.destination == binding.destination);
    to_destination.count() > 1
}

/// Whether a twin has the same row in the routing table. Khepri before 4.2 keeps one index row for
/// all twins of a direct or fanout exchange, and any unbind removes that row.
fn shares_an_index_row(
    snapshot: &Snapshot,
    router: &Router<'_>,
    source: &Name,
    binding: &Binding,
) -> bool {
    let is_indexed = matches!(
        router.kind(source),
        Some(ExchangeType::Direct | ExchangeType::Fanout)
    );
    let twins = Binding::twins_in(router.vhost.bindings_from(source), binding.link());
    is_indexed && twins.len() > 1 && index_may_drop_arguments(snapshot)
}

/// Whether the index may leave out the arguments of bindings, so that twins share one row. The
/// nodes' tables show that. Without them, it is judged by the version and the metadata store.
fn index_may_drop_arguments(snapshot: &Snapshot) -> bool {
    if !snapshot.nodes.is_empty() {
        let mut layouts = snapshot.nodes.iter().map(|node| &node.layout);
        return layouts.any(|layout| layout.index_drops_arguments);
    }
    // Without routing tables the store may not be known, and then it may be Khepri.
    let may_use_khepri = snapshot.uses_khepri != Some(false);
    let version = snapshot.rabbitmq_version.as_deref().and_then(series);
    may_use_khepri && version.is_some_and(|version| ((3, 13)..(4, 2)).contains(&version))
}
