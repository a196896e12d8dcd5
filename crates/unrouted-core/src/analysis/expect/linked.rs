//! Decides the promises of a contract that depend on shovels and federation.
//!
//! A *region* is everything that the messages of the contract's exchange can get to.
//!
//! An *exit* is a link from the region to a broker or vhost that was not read. A contract's
//! *promises* are `reaches`, `never` and `only`. `judge.rs` decides those that the bindings alone
//! settle.

use super::contract::{Contract, ProbedContract};
use super::judge::{ContractResults, MAX_UNWANTED_QUEUES, undecided};
use crate::analysis::across_links::{Arrival, InVhost, IsWanted, Region, wanted_stays};
use crate::analysis::explain::{Explainer, JourneyEvent};
use crate::model::finding::Finding;
use crate::model::name::Name;
use crate::model::topology::Destination;
use crate::routing::keyset::KeySearch;

pub(super) struct LinkedJudge<'j, 'a> {
    contract: &'j Contract,
    vhost: &'j Name,
    /// The vhost of the queues that the contract names.
    queue_vhost: &'j Name,
    region: Region<'j, 'a>,
}

impl<'j, 'a> LinkedJudge<'j, 'a> {
    pub(super) fn new(
        explainer: &'j Explainer<'a>,
        vhost: &'j Name,
        contract: &'j Contract,
    ) -> Self {
        Self {
            contract,
            vhost,
            queue_vhost: contract.queue_vhost.as_ref().unwrap_or(vhost),
            region: Region::new(explainer, InVhost::new(vhost, &contract.exchange)),
        }
    }

    /// Judges a contract whose queues are in another vhost, where only links can bring a message.
    pub(super) fn judge_other_vhost(&self, results: &mut ContractResults) {
        let contract = self.contract;
        if let Some(why) = self.why_other_vhost_is_unknown() {
            results.gaps.push(undecided(contract, self.vhost, &why));
            return;
        }
        for queue in &contract.reaches {
            self.judge_reaches(queue, results);
        }
        for queue in &contract.never {
            self.judge_never(queue, results);
        }
        if let Some(only) = &contract.only {
            self.judge_only([&only[..], &contract.never[..]].concat(), results);
        }
    }

    /// Why a contract about another vhost cannot be decided, or `None` if it can. A misspelt
    /// exchange or vhost gets no message, and so would seem to keep `never` and `only` for ever.
    fn why_other_vhost_is_unknown(&self) -> Option<String> {
        for name in [self.vhost, self.queue_vhost] {
            let Some(prepared) = self.region.explainer.prepared(name) else {
                return Some(format!(
                    "what was read holds no vhost {name}. Check the name, and read all vhosts"
                ));
            };
            let links = &prepared.topology().links;
            if links.shovels.is_none() || links.upstreams.is_none() {
                return Some(format!(
                    "the shovels and federation upstreams of vhost {name} were not read. Use \
                     node access, an administrator's account or a definitions export"
                ));
            }
        }
        let router = &self.region.explainer.prepared(self.vhost)?.router;
        let exchange = &self.contract.exchange;
        let accepts_publishes = router.may_have_exchange(exchange) && !router.is_internal(exchange);
        // A contract with `reaches` needs no gap, because that promise then fails and is reported.
        (!accepts_publishes && self.contract.reaches.is_empty()).then(|| {
            format!(
                "there is no exchange {exchange} that clients can publish to. Check the exchange \
                 and the vhost in the contract"
            )
        })
    }

    /// Whether it can depend on a link that a message gets to this queue.
    pub(super) fn is_about(&self, queue: &Name) -> bool {
        self.may_bring_to(queue) || self.may_be_beyond_exit(queue)
    }

    /// Whether a link can bring some message of the exchange to this queue.
    fn may_bring_to(&self, queue: &Name) -> bool {
        let queue = InVhost::new(self.queue_vhost, queue);
        self.region.queues_behind_links.contains(&queue)
    }

    /// Whether the queue is not in what was read, and a link leads to where it may be.
    fn may_be_beyond_exit(&self, queue: &Name) -> bool {
        let prepared = self.region.explainer.prepared(self.queue_vhost);
        let exists = prepared.is_some_and(|it| it.topology().queues.contains_key(queue));
        self.region.has_exit && !exists && !self.may_bring_to(queue)
    }

    /// The queues that links have declared for themselves on the way. No contract is about those.
    pub(super) fn link_queues(&self) -> Vec<Name> {
        let explainer = self.region.explainer;
        let Some(prepared) = explainer.prepared(self.vhost) else {
            return Vec::new();
        };
        let mut link_queues = Vec::new();
        for InVhost { vhost, name } in &self.region.queues {
            let queue = Destination::queue(name.clone());
            let links = explainer.links();
            if vhost == self.vhost && links.is_own_object(vhost, prepared.topology(), &queue) {
                link_queues.push(queue.name);
            }
        }
        link_queues
    }

    /// The contract without the promises that a probe cannot test, because they depend on a link.
    /// The queues that links declare for themselves are added to `only`.
    pub(super) fn for_probe(&self) -> ProbedContract {
        let mut contract = self.contract.clone();
        if self.queue_vhost != self.vhost {
            contract.reaches.clear();
            contract.never.clear();
            contract.only = None;
            return ProbedContract {
                contract,
                depends_on_links: true,
            };
        }
        contract.reaches.retain(|queue| !self.is_about(queue));
        if let Some(only) = &mut contract.only {
            only.extend(self.link_queues());
        }
        let mut behind_links = self.region.queues_behind_links.iter();
        // Links matter if a `reaches` was taken out above, or if a link may fill a forbidden queue.
        let depends_on_links = contract.reaches != self.contract.reaches
            || behind_links
                .any(|queue| queue.vhost == *self.vhost && contract.forbids(&queue.name));
        ProbedContract {
            contract,
            depends_on_links,
        }
    }

    pub(super) fn judge_reaches(&self, queue: &Name, results: &mut ContractResults) {
        if self.may_be_beyond_exit(queue) {
            let why = format!(
                "there is no queue {queue} in vhost {} of what was read, and a link leads on to \
                 a broker or vhost that was not read. If the queue is on another broker, check a \
                 contract for it there. If not, check its name",
                self.queue_vhost
            );
            let gap = undecided(self.contract, self.vhost, &why);
            results.gaps.push(gap);
            return;
        }
        let is_wanted = |vhost: &Name, name: &Name| vhost == self.queue_vhost && name == queue;
        if let Some(key) = self.find_key(&is_wanted, &Arrival::No, results) {
            let finding = self.finding(&key, "does not reach", queue);
            results.findings.push(finding);
        }
    }

    pub(super) fn judge_never(&self, queue: &Name, results: &mut ContractResults) {
        if self.may_bring_to(queue) {
            self.report_arrival(&|name| name == queue, results);
        }
    }

    /// One search finds one queue that is not allowed. The next search then allows that queue.
    pub(super) fn judge_only(&self, mut allowed: Vec<Name>, results: &mut ContractResults) {
        for _ in 0..MAX_UNWANTED_QUEUES {
            let is_unwanted = |name: &Name| !allowed.contains(name) && self.may_bring_to(name);
            let mut behind_links = self.region.queues_behind_links.iter();
            if !behind_links.any(|queue| is_unwanted(&queue.name)) {
                return;
            }
            match self.report_arrival(&is_unwanted, results) {
                Some(queue) => allowed.push(queue),
                None => return,
            }
        }
    }

    /// Adds a finding if some key gets to a forbidden queue, and then returns that queue.
    fn report_arrival(
        &self,
        is_forbidden: &dyn Fn(&Name) -> bool,
        results: &mut ContractResults,
    ) -> Option<Name> {
        let is_wanted = |vhost: &Name, name: &Name| vhost == self.queue_vhost && is_forbidden(name);
        let key = self.find_key(&is_wanted, &Arrival::Yes, results)?;
        let itinerary = self.region.follow(&key, &self.contract.headers);
        let stay = wanted_stays(&itinerary, &is_wanted).find(|stay| stay.is_certain)?;
        let finding = self.finding(&key, "reaches", &stay.queue);
        results.findings.push(finding);
        Some(stay.queue.clone())
    }

    /// A key of the contract that certainly arrives in a wanted queue, or certainly does not, as
    /// `sought` says. `None` if there is none, or if the search is not decided, which adds a gap.
    fn find_key(
        &self,
        is_wanted: IsWanted<'_>,
        sought: &Arrival,
        results: &mut ContractResults,
    ) -> Option<Name> {
        let Contract { keys, headers, .. } = self.contract;
        let search = self.region.find_key(keys, headers, is_wanted, sought);
        if let KeySearch::Undecided(why) = &search {
            results.gaps.push(undecided(self.contract, self.vhost, why));
        }
        search.found()
    }

    /// The advice if the exchange refuses every publish, or if the queue does not exist.
    fn advice_for_missing_object(&self, queue: &Destination) -> Option<&'static str> {
        let explainer = self.region.explainer;
        let router = &explainer.prepared(self.vhost)?.router;
        if let Some(advice) = super::judge::advice_for_exchange(router, &self.contract.exchange) {
            return Some(advice);
        }
        let queue_router = &explainer.prepared(self.queue_vhost)?.router;
        // A shovel declares its destination queue, so a file may lack a queue that is reached.
        if queue_router.leads_somewhere(queue) || self.may_bring_to(&queue.name) {
            return None;
        }
        Some(super::judge::MISSING_QUEUE_ADVICE)
    }

    fn finding(&self, key: &Name, verb: &str, queue: &Name) -> Finding {
        let queue = Destination::queue(queue.clone());
        let mut what_happens = format!("{verb} {queue}");
        if self.queue_vhost != self.vhost {
            what_happens += &format!(" in vhost {}", self.queue_vhost);
        }
        let mut finding = self
            .contract
            .finding(self.vhost, &queue, key, &what_happens);
        finding.advice = "Fix the bindings or the link, or change the contract if it is out of \
                          date. To see the journey, run `unrouted explain` with this exchange \
                          and key."
            .into();
        if let Some(advice) = self.advice_for_missing_object(&queue) {
            finding.advice = advice.into();
        }
        let itinerary = self.region.follow(key, &self.contract.headers);
        for step in itinerary.steps {
            finding.trace.push(match step.event {
                JourneyEvent::Enters { .. } => format!("the message reaches {}", step.summary),
                JourneyEvent::Moves { .. } => step.summary,
            });
        }
        if finding.trace.is_empty() {
            finding.trace.push("the message reaches no queue".into());
        }
        finding
    }
}
