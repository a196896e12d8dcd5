//! Shows where a message goes on to from its first queues, and how it can still be lost.
//!
//! The steps of a journey form a tree, in which each step stands after its parent.

use maud::{Markup, html};
use unrouted_core::explain::{Ending, Explanation, JourneyEvent, JourneyStep};

use super::prose::prose;
use super::widgets::more_items;

const MAX_STEPS: usize = 100;
const MAX_RISKS: usize = 10;

pub(super) fn steps(explanation: &Explanation) -> Markup {
    let steps = &explanation.journey.steps;
    let shown = &steps[..steps.len().min(MAX_STEPS)];
    html! {
        @if !steps.is_empty() {
            h3 { "Journey" }
            ul .plain-list {
                (steps_after(shown, None))
                (more_items(steps.len(), MAX_STEPS))
            }
        }
    }
}

/// The list items for everything that follows the step at index `parent`, or for the whole journey
/// if that is `None`. An only child stays in its parent's list. If there are several children, each
/// gets a nested list for what follows it.
fn steps_after(steps: &[JourneyStep], parent: Option<usize>) -> Markup {
    let mut children: Vec<usize> = (0..steps.len()).collect();
    children.retain(|index| steps[*index].parent == parent);
    html! {
        @for &index in &children {
            @if children.len() == 1 {
                li { (step_text(&steps[index])) }
                (steps_after(steps, Some(index)))
            } @else {
                li {
                    (step_text(&steps[index]))
                    ul .plain-list.branch { (steps_after(steps, Some(index))) }
                }
            }
        }
    }
}

fn step_text(step: &JourneyStep) -> Markup {
    let is_queue = matches!(step.event, JourneyEvent::Enters { .. });
    let is_drop = step.ending.is_some_and(Ending::is_drop);
    // `Rests` means that the message stays in a queue. Any other ending is worth a warning.
    let is_doubtful = !is_drop && !matches!(step.ending, None | Some(Ending::Rests));
    html! {
        span .bad-text[is_drop].warning-text[is_doubtful] {
            @if !is_queue { "→ " }
            @if !step.is_certain { "perhaps: " }
            (prose(&step.summary))
        }
    }
}

pub(super) fn risks(explanation: &Explanation) -> Markup {
    let risks = &explanation.risks;
    html! {
        @if !risks.is_empty() {
            h3 { "Risks" }
            ul .hints {
                @for risk in risks.iter().take(MAX_RISKS) {
                    li { (prose(&risk.message)) }
                }
                (more_items(risks.len(), MAX_RISKS))
            }
        }
    }
}

/// What the journey assumes, and what could not be read on its way.
pub(super) fn caveats(explanation: &Explanation) -> Markup {
    html! {
        @for caveat in &explanation.journey.caveats {
            p .muted { (prose(caveat)) }
        }
        @for gap in &explanation.journey.not_examined {
            p .warning-text { "Not examined: " (prose(gap)) }
        }
    }
}
