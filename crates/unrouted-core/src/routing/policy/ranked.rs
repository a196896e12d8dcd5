//! The policies of one kind in order of priority, and which of them fit an exchange or a queue.
//!
//! An *object*, or *target*, is an exchange or a queue. A policy *fits* it if the pattern and
//! `apply-to` match, and the queue's type supports all of the policy's keys. Of those that fit, the
//! one with the highest priority *applies*. The *contenders* are the policies that may be that one:
//! there are several if priorities are equal, or if a pattern cannot be evaluated here.

use foldhash::HashMap;
use pcre2::bytes::Regex;

use super::prefilter::Prefilter;
use super::target::PolicyTarget;
use crate::model::name::Name;
use crate::model::topology::Policy;
use crate::model::version::Release;

/// The policies of which one applies to an object. A `None` says that perhaps no policy applies.
pub(super) type Contenders<'a> = Vec<Option<&'a Policy>>;

pub(super) struct RankedPolicies<'a> {
    /// The highest priority first.
    policies: Vec<CompiledPolicy<'a>>,
    prefilter: Prefilter,
    by_name: HashMap<&'a Name, &'a Policy>,
    release: Option<Release>,
}

struct CompiledPolicy<'a> {
    policy: &'a Policy,
    /// `None` for a pattern that is not UTF-8, or that PCRE2 rejects.
    pattern: Option<Regex>,
}

/// A policy whose pattern, `apply-to` and keys fit an object.
pub(super) struct FittingPolicy<'a> {
    pub(super) policy: &'a Policy,
    /// False if the pattern cannot be evaluated here, so that the policy only may fit.
    pub(super) is_certain: bool,
}

impl<'a> CompiledPolicy<'a> {
    fn new(policy: &'a Policy) -> Self {
        let text = str::from_utf8(&policy.pattern).ok();
        let pattern = text.and_then(|text| Regex::new(text).ok());
        Self { policy, pattern }
    }

    /// `None` if the pattern cannot be evaluated here.
    fn matches_name(&self, target: PolicyTarget<'_>) -> Option<bool> {
        self.pattern.as_ref()?.is_match(target.name).ok()
    }
}

impl<'a> RankedPolicies<'a> {
    pub(super) fn new(policies: &'a [Policy], release: Option<Release>) -> Self {
        let mut policies: Vec<_> = policies.iter().map(CompiledPolicy::new).collect();
        policies.sort_by(|left, right| {
            let highest_first = right.policy.priority.total_cmp(&left.policy.priority);
            highest_first.then(left.policy.name.cmp(&right.policy.name))
        });
        let patterns: Vec<_> = policies
            .iter()
            .map(|compiled| Some(compiled.pattern.as_ref()?.as_str().as_bytes()))
            .collect();
        let by_name = policies.iter().rev().map(|it| (&it.policy.name, it.policy));
        Self {
            prefilter: Prefilter::new(&patterns),
            by_name: by_name.collect(),
            policies,
            release,
        }
    }

    pub(super) fn named(&self, name: &Name) -> Option<&'a Policy> {
        self.by_name.get(name).copied()
    }

    /// The policies whose pattern may match, the highest priority first.
    fn candidates(&self, target: PolicyTarget<'_>) -> impl Iterator<Item = &CompiledPolicy<'a>> {
        let positions = self.prefilter.candidates(target.name).into_iter();
        positions.map(|position| &self.policies[position])
    }

    /// The policies that fit or may fit, the highest priority first.
    pub(super) fn fitting(
        &self,
        target: PolicyTarget<'_>,
    ) -> impl Iterator<Item = FittingPolicy<'a>> {
        self.candidates(target).filter_map(move |compiled| {
            let policy = compiled.policy;
            if !target.fits_apply_to(policy) {
                return None;
            }
            let matches_name = compiled.matches_name(target);
            if matches_name == Some(false) || !self.is_supported(policy, target) {
                return None;
            }
            let is_certain = matches_name.is_some();
            Some(FittingPolicy { policy, is_certain })
        })
    }

    /// The highest-ranked policy that would fit, if the queue's type supported all of its keys.
    pub(super) fn best_unsupported(&self, target: PolicyTarget<'_>) -> Option<&'a Policy> {
        let best = self.candidates(target).find(|compiled| {
            target.fits_apply_to(compiled.policy)
                && !self.is_supported(compiled.policy, target)
                && compiled.matches_name(target) == Some(true)
        })?;
        Some(best.policy)
    }

    /// The highest-ranked policy that certainly fits, and every policy with at least its priority
    /// that fits or may fit. If none certainly fits, all that may fit, and then a `None`.
    pub(super) fn contenders(&self, target: PolicyTarget<'_>) -> Contenders<'a> {
        let mut contenders = Vec::new();
        let mut priority_to_beat = None;
        for fitting in self.fitting(target) {
            if priority_to_beat.is_some_and(|priority| fitting.policy.priority < priority) {
                break;
            }
            if fitting.is_certain {
                priority_to_beat = Some(fitting.policy.priority);
            }
            contenders.push(Some(fitting.policy));
        }
        // No policy certainly fits, so perhaps none applies.
        if priority_to_beat.is_none() {
            contenders.push(None);
        }
        contenders
    }

    fn is_supported(&self, policy: &Policy, target: PolicyTarget<'_>) -> bool {
        let mut unsupported = target.unsupported_keys(policy, self.release);
        unsupported.next().is_none()
    }
}
