//! Judges a change that the broker has accepted, by the reads from before and after it.
//!
//! A *gap* is something that a read could not cover, such as a node that is down.

use unrouted_core::diff::Effects;
use unrouted_core::phrase::list;
use unrouted_core::plan::{Change, Plan};
use unrouted_core::{Gap, GapKind, Name, Scope, Snapshot};

use crate::error::Error;
use crate::journal::outcome::WriteOutcome;

/// A change that the broker has accepted.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Changed {
    /// The id of a [`WriteOutcome`]. It is `applied` if a second read showed the planned result,
    /// `failed` if it showed another, and `unverified` if the result could not be checked.
    pub outcome: &'static str,
    /// What was done, and then its consequence.
    pub summary: String,
    pub warnings: Vec<String>,
    /// The auto-delete exchanges that the broker deleted as a result.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub also_deleted: Vec<Name>,
    /// What could not be checked. The change may have done harm there, or may not have arrived.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<Gap>,
    /// Which queues gain or lose keys. `None` if the topology could not be read.
    #[serde(flatten)]
    pub effects: Option<Effects>,
}

/// A [`Changed`] with its outcome in the form that the journal takes.
pub(super) struct JudgedChange {
    pub(super) outcome: WriteOutcome,
    pub(super) changed: Changed,
}

impl JudgedChange {
    fn new(outcome: WriteOutcome, plan: Plan) -> Self {
        let changed = Changed {
            outcome: outcome.id(),
            summary: plan.summary,
            warnings: plan.warnings,
            also_deleted: plan.also_deleted,
            gaps: Vec::new(),
            effects: plan.effects,
        };
        Self { outcome, changed }
    }
}

pub(super) fn unverified(plan: Plan) -> JudgedChange {
    JudgedChange::new(WriteOutcome::Unverified, plan)
}

pub(super) fn unreadable_afterwards(plan: Plan, error: &Error) -> JudgedChange {
    let mut judged = unverified(plan);
    judged.changed.summary += &format!(
        ". The broker accepted the change, but this result was not verified, because the broker \
         could not be read afterwards ({error}). When the broker answers again, run `unrouted \
         check`"
    );
    judged
}

/// Compares the broker's state with the plan. `carried_out` is the plan with the deletions that
/// really happened.
///
/// The outcome is `Failed` if the state differs from the plan. It is `Unverified` if the state
/// agrees, but a gap or the lack of routing tables leaves a doubt. Otherwise it is `Applied`.
pub(super) fn verify(
    plan: &Plan,
    carried_out: Plan,
    before: &Snapshot,
    after: &Snapshot,
) -> JudgedChange {
    let description = plan.change.act();
    if let Err(difference) = plan.verify(before, after) {
        let mut judged = JudgedChange::new(WriteOutcome::Failed, carried_out);
        judged.changed.summary = format!("{description}: {difference}");
        judged.changed.effects = Some(unknown_effects());
        return judged;
    }

    let has_routing_tables = !after.nodes.is_empty();
    // The plan binds what was listed already. That binding may be *dead* (listed, but not routing),
    // and binding it again does not fix that. Only the routing tables could tell.
    if !has_routing_tables && plan.repeats(before) {
        let result = if count_similar_bindings(plan, after) > count_similar_bindings(plan, before) {
            "a binding that looks the same but has other argument types was listed already, so \
             there are now both"
        } else {
            "the binding was listed already, so nothing changed"
        };
        let mut judged = unverified(carried_out);
        judged.changed.summary = format!(
            "{description}: {result}. To see whether the binding routes, run `unrouted check` with \
             --dist or --ctl"
        );
        return judged;
    }

    let gaps = gaps_that_matter(plan, after);
    if !gaps.is_empty() {
        let mut judged = unverified(carried_out);
        let messages = list(gaps.iter().map(|gap| &gap.message));
        judged.changed.summary += &format!(". Not everything could be checked: {messages}");
        judged.changed.gaps = gaps;
        return judged;
    }
    if plan.needs_routing_tables && !has_routing_tables {
        return unverified(carried_out);
    }
    JudgedChange::new(WriteOutcome::Applied, carried_out)
}

fn unknown_effects() -> Effects {
    let mut effects = Effects::default();
    let why = "the change did not go as planned, so do not rely on what the plan predicted. \
               Before you try again, run `unrouted check` to see the state of the broker";
    effects.undecided.insert(why.into());
    effects
}

/// The gaps that could hide a node without the change, or harm that the change has done.
fn gaps_that_matter(plan: &Plan, after: &Snapshot) -> Vec<Gap> {
    let is_partitioned = after.partition().is_some();
    let scope = Scope::everything().in_vhost(&plan.vhost);
    let mut gaps: Vec<Gap> = after.coverage().gaps(scope).cloned().collect();
    // A gap about one node always counts. During a partition, every gap does.
    gaps.retain(|gap| gap.node.is_some() || is_partitioned);
    // On some brokers an unbind can stop other bindings from routing. `nodes` is empty if no
    // routing tables were read.
    if plan.may_kill_others && after.nodes.is_empty() {
        let message = "the routing tables were not read, and only they show whether this unbind \
                       broke another binding. Run `unrouted check` with --dist or --ctl, or \
                       `unrouted probe`";
        gaps.push(Gap::new(GapKind::UnreadTables, message));
    }
    gaps
}

/// How many bindings have the same key and destination as the one that the plan adds.
fn count_similar_bindings(plan: &Plan, snapshot: &Snapshot) -> usize {
    let Change::Bind { source, binding } = &plan.change else {
        return 0;
    };
    let Ok(vhost) = snapshot.vhost(&plan.vhost) else {
        return 0;
    };
    vhost
        .bindings_from(source)
        .iter()
        .filter(|other| other.link() == binding.link())
        .count()
}
