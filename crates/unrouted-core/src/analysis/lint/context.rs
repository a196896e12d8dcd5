//! The vhost that is being linted, with what several lints need to know about it.
//!
//! A *lint* looks for one way in which a topology loses messages. A rule is *unfinished* if its
//! lint skipped something. An *extent* says how completely a list of objects was read.
//!
//! A link's *own objects* are the queues and exchanges that a shovel or a federation link declares
//! for itself. The lints leave them out.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use super::links::exchanges_before_unseen_queues;
use crate::analysis::audit::Audit;
use crate::model::digraph::reachable;
use crate::model::finding::{Finding, Severity};
use crate::model::name::Name;
use crate::model::node::MetadataStore;
use crate::model::queue_type::QueueType;
use crate::model::rule::Rule;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Binding, Destination, ExchangeType, Extent, Vhost};
use crate::model::version::series;
use crate::routing::dead_letter::DeadLetterTarget;
use crate::routing::links::LinkIndex;
use crate::routing::policy::{
    ALTERNATE, DEAD_LETTER_EXCHANGE, DEAD_LETTER_KEY, PolicyTarget, SetBy, Setting, SettingName,
};
use crate::routing::route::Router;

pub(super) struct LintContext<'c, 'a> {
    pub(super) audit: &'c Audit<'a>,
    pub(super) router: &'c Router<'a>,
    pub(super) links: &'c LinkIndex<'a>,
    pub(super) vhost: &'a Vhost,
    pub(super) snapshot: &'a Snapshot,
    pub(super) alternates: Vec<AlternateSetting<'a>>,
    pub(super) dead_letter_targets: Vec<DeadLetterTarget<'a>>,
    /// The exchanges that lead to a queue, or may do so through a plugin's exchange.
    leading_to_queues: BTreeSet<&'a Name>,
    /// The exchanges that lead to a link whose queue the snapshot does not show.
    pub(super) before_unseen_queues: BTreeSet<&'a Name>,
    skipped: &'c BTreeSet<Rule>,
    unfinished: RefCell<BTreeSet<Rule>>,
}

/// An exchange that has an alternate exchange.
pub(super) struct AlternateSetting<'a> {
    pub(super) exchange: &'a Name,
    pub(super) alternate: &'a Name,
    pub(super) origin: SetBy<'a>,
}

/// A setting of one exchange or queue by which a policy can change where messages go.
pub(super) struct RoutingSetting<'a> {
    /// The exchange or the queue that has the setting.
    pub(super) owner: Destination,
    /// The owner, in the form that policies are matched against.
    pub(super) object: PolicyTarget<'a>,
    pub(super) key: SettingName,
}

impl<'c, 'a> LintContext<'c, 'a> {
    pub(super) fn new(
        audit: &'c Audit<'a>,
        router: &'c Router<'a>,
        links: &'c LinkIndex<'a>,
        skipped: &'c BTreeSet<Rule>,
    ) -> Self {
        let vhost = audit.vhost;
        let is_own = |object| links.is_own_object(audit.name, vhost, &object);
        let mut alternates = alternates(vhost, router);
        alternates.retain(|setting| !is_own(Destination::exchange(setting.exchange.clone())));
        let dead_letter_targets = vhost
            .queues
            .keys()
            .filter_map(|queue| router.dead_letter_target(queue))
            .filter(|target| !is_own(Destination::queue(target.queue.clone())))
            .collect();
        let before_unseen_queues = exchanges_before_unseen_queues(audit, links, &alternates);
        Self {
            audit,
            router,
            links,
            vhost,
            snapshot: audit.snapshot,
            leading_to_queues: exchanges_leading_to_queues(vhost, &alternates),
            before_unseen_queues,
            alternates,
            dead_letter_targets,
            skipped,
            unfinished: RefCell::default(),
        }
    }

    pub(super) fn finding(
        &self,
        rule: Rule,
        severity: Severity,
        message: String,
        advice: impl Into<String>,
    ) -> Finding {
        Finding::new(rule, severity, self.audit.name, message, advice)
    }

    pub(super) fn warning(
        &self,
        rule: Rule,
        message: String,
        advice: impl Into<String>,
    ) -> Finding {
        self.finding(rule, Severity::Warning, message, advice)
    }

    pub(super) fn wants(&self, rule: Rule) -> bool {
        !self.skipped.contains(&rule)
    }

    /// Records that these rules have skipped something, so that the report can say so.
    pub(super) fn mark_unfinished(&self, rules: &[Rule]) {
        self.unfinished.borrow_mut().extend(rules);
    }

    pub(super) fn into_unfinished(self) -> BTreeSet<Rule> {
        self.unfinished.into_inner()
    }

    /// Whether an exchange exists and no path from it ends in a queue.
    pub(super) fn is_dead_end(&self, exchange: &Name) -> bool {
        self.vhost.known.bindings != Extent::Unread
            && self.vhost.exchange(exchange).is_some()
            && !self.leading_to_queues.contains(exchange)
            && !self.before_unseen_queues.contains(exchange)
    }

    /// The bindings of the exchanges that match by one of these types, each with its exchange.
    pub(super) fn bindings_of(
        &self,
        kinds: &'static [ExchangeType],
    ) -> impl Iterator<Item = (&'a Name, &'a Binding)> {
        let has_kind = |source: &Name| {
            self.router
                .kind(source)
                .is_some_and(|kind| kinds.contains(&kind))
        };
        self.vhost
            .bindings
            .iter()
            .filter(move |(source, _)| has_kind(source))
            .flat_map(|(source, bindings)| bindings.iter().map(move |binding| (source, binding)))
    }

    /// The settings over which policies can compete. With fewer than two policies there are none.
    pub(super) fn contested_settings(&self) -> Vec<RoutingSetting<'a>> {
        let vhost = self.vhost;
        let mut settings = Vec::new();
        if vhost.policies.len() < 2 {
            return settings;
        }
        for (name, exchange) in &vhost.exchanges {
            // The default exchange never uses an alternate exchange.
            if !name.is_empty() {
                settings.push(RoutingSetting {
                    owner: Destination::exchange(name.clone()),
                    object: PolicyTarget::exchange(name, exchange),
                    key: ALTERNATE,
                });
            }
        }
        for (name, queue) in &vhost.queues {
            let queue_type = vhost.queue_type(queue).value();
            let never_dead_letters =
                matches!(queue_type, Some(QueueType::Stream | QueueType::MqttQos0));
            if never_dead_letters {
                continue;
            }
            for key in [DEAD_LETTER_EXCHANGE, DEAD_LETTER_KEY] {
                settings.push(RoutingSetting {
                    owner: Destination::queue(name.clone()),
                    object: PolicyTarget::queue(name, queue, vhost),
                    key,
                });
            }
        }
        settings.retain(|setting| !self.is_own_object(&setting.owner));
        settings
    }

    /// Whether the queue gives its messages a time to live.
    pub(super) fn has_ttl(&self, queue: &Name) -> bool {
        self.ttl_origin(queue).is_some()
    }

    /// What gives the queue's messages a time to live, if they have one.
    pub(super) fn ttl_origin(&self, queue: &Name) -> Option<SetBy<'a>> {
        match self.router.queue_settings(queue)?.ttl {
            Setting::Set(_, origin) => Some(origin),
            _ => None,
        }
    }

    pub(super) fn store(&self) -> Option<MetadataStore> {
        self.snapshot.metadata_store()
    }

    /// The major and minor number of the RabbitMQ version.
    pub(super) fn series(&self) -> Option<(u32, u32)> {
        self.snapshot.rabbitmq_version.as_deref().and_then(series)
    }
}

/// Every exchange that has an alternate exchange. The default exchange is left out, because it
/// never uses one.
fn alternates<'a>(vhost: &'a Vhost, router: &Router<'a>) -> Vec<AlternateSetting<'a>> {
    let mut alternates = Vec::new();
    for (exchange, _) in vhost.all_exchanges() {
        if !exchange.is_empty()
            && let Some((alternate, origin)) = router.alternate(exchange).name()
        {
            alternates.push(AlternateSetting {
                exchange,
                alternate,
                origin,
            });
        }
    }
    alternates
}

/// The exchanges in `starts`, and those that lead to them by bindings or as their alternate.
pub(super) fn exchanges_leading_to<'a>(
    vhost: &'a Vhost,
    alternates: &[AlternateSetting<'a>],
    starts: Vec<&'a Name>,
) -> BTreeSet<&'a Name> {
    let mut sources_of = BTreeMap::<&Name, Vec<&Name>>::new();
    for (source, binding) in vhost.all_bindings() {
        if !binding.destination.is_queue() {
            sources_of
                .entry(&binding.destination.name)
                .or_default()
                .push(source);
        }
    }
    for setting in alternates {
        sources_of
            .entry(setting.alternate)
            .or_default()
            .push(setting.exchange);
    }
    reachable(starts, |exchange| {
        sources_of.get(exchange).cloned().unwrap_or_default()
    })
}

/// Walks backwards from the exchanges that have a queue, or whose routing is not known.
fn exchanges_leading_to_queues<'a>(
    vhost: &'a Vhost,
    alternates: &[AlternateSetting<'a>],
) -> BTreeSet<&'a Name> {
    let mut starts = Vec::new();
    for (source, bindings) in &vhost.bindings {
        if bindings
            .iter()
            .any(|binding| binding.destination.is_queue())
        {
            starts.push(source);
        }
    }
    for (name, exchange) in &vhost.exchanges {
        if exchange.kind() == Some(ExchangeType::Other) {
            starts.push(name);
        }
    }
    exchanges_leading_to(vhost, alternates, starts)
}

impl Finding {
    /// Names the queue, if the finding is about only one.
    pub(super) fn at_queues(self, queues: &[&Name]) -> Self {
        match queues {
            [queue] => self.at_destination(&Destination::queue((*queue).clone())),
            _ => self,
        }
    }

    /// For a finding about a missing object: adds a warning if the list came from an export, which
    /// may only have left the object out.
    pub(super) fn with_export_caveat(mut self, extent: Extent) -> Self {
        if extent == Extent::Exported {
            let caveat = "The missing exchange or queue may exist even so. An export can leave \
                          out internal exchanges and exclusive queues, and another file may \
                          declare what is missing. To be sure, check the running broker, or all \
                          files together.";
            self.details.push(caveat.into());
        }
        self
    }
}
