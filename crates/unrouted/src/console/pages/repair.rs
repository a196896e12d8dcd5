//! A repair's plan, and what came of applying it.

use maud::{Markup, html};
use unrouted_broker::gate::{Action, JobReport, Repaired};
use unrouted_core::phrase::count;
use unrouted_core::plan::Filter;

use super::findings;
use crate::console::fields;
use crate::console::layout::Section;
use crate::console::reply::{Page, Problem, Reply};
use crate::console::visit::{View, Visit};
use crate::console::widgets::{self, Notice, Tone, badge, sentence};

pub(in crate::console) fn plan(view: &View<'_, '_>) -> Result<Reply, Problem> {
    if view.examined.snapshot.nodes.is_empty() {
        let why = "The management API lists a dead binding like any other. Start the console with --dist or --ctl.";
        return Ok(page(
            view,
            html! { section .card { (widgets::empty("A repair needs node access", why)) } },
        ));
    }
    let mut plan = Repaired::planned(&view.examined.snapshot, &Filter::default())?;
    plan.jobs.retain(|report| report.job.vhost == view.vhost);
    plan.refused.retain(|refusal| refusal.vhost == view.vhost);
    plan.gaps
        .retain(|gap| gap.vhost.as_ref().is_none_or(|vhost| *vhost == view.vhost));
    let body = html! {
        @if !plan.has_faults() { section .card { (widgets::empty("Nothing to repair", "The last check found no dead, stale or fragile binding in this vhost.")) } }
        (report(view, &plan))
        @if !plan.jobs.is_empty() {
            (fields::forewarning(view))
            form .card.narrow method="post" action=(view.link("/repair")) {
                h2 { "Apply" }
                p { "It is planned again from a fresh read, and goes on if you close this tab. It needs the administrator tag." }
                (fields::reason(view, true))
                .actions { (fields::submit(view, &format!("Repair {}", count(plan.jobs.len(), "exchange")), false)) }
            }
        }
    };
    Ok(page(view, body))
}

pub(in crate::console) fn apply(visit: &Visit<'_>) -> Result<Reply, Problem> {
    let mut gate = visit.gate_for_administrators(Action::Repair, Some(&visit.vhost))?;
    let repaired =
        visit
            .console
            .wait(gate.repair(Some(&visit.vhost), &Filter::default(), &|_| {}))?;
    visit.settle();
    let verdict = match (repaired.verified, repaired.has_faults()) {
        (true, _) if repaired.jobs.is_empty() => Notice::new(
            Tone::Good,
            "Nothing to repair",
            "A fresh read of every node found no fault.",
        ),
        (true, _) => Notice::new(
            Tone::Good,
            "Repaired",
            "Verified on every node, by a fresh read of its routing tables.",
        ),
        (false, true) => Notice::new(Tone::Bad, "Not repaired", "Faults remain."),
        (false, false) => Notice::new(
            Tone::Doubtful,
            "Incomplete",
            "Nothing is left to repair in what was read, but not everything could be.",
        ),
    };
    Ok(page(visit, html! { (verdict) (report(visit, &repaired)) }))
}

fn page(visit: &Visit<'_>, body: Markup) -> Reply {
    let about = "A temporary exchange carries the messages while the bindings are made anew, so none is lost.";
    Page::new(
        Section::Findings,
        "Repair",
        html! { (widgets::heading("Repair", about, html! {})) (findings::tabs(visit)) (body) },
    )
    .into()
}

fn report(visit: &Visit<'_>, repaired: &Repaired) -> Markup {
    html! {
        @for refusal in &repaired.refused { (Notice::new(Tone::Bad, &format!("Exchange {} cannot be repaired safely", refusal.exchange), &refusal.message)) }
        @for job in &repaired.remaining {
            (Notice::new(Tone::Bad, &format!("Exchange {} is not mended", job.exchange), format!("{}.", job.remedy())))
        }
        @for gap in &repaired.gaps { (Notice::new(Tone::Doubtful, "Not examined", &gap.message)) }
        @for own in &repaired.jobs { (job(visit, own)) }
    }
}

fn job(visit: &Visit<'_>, JobReport { job, steps, .. }: &JobReport) -> Markup {
    html! {
        section .card.job {
            h2 { "Exchange " (widgets::exchange(visit, &job.exchange)) }
            .pair {
                div {
                    h3 { "Bindings" }
                    ul .plain-list {
                        @for mend in job.rebind.iter().chain(&job.remove) {
                            li {
                                (badge(if mend.why == "neighbour" { Tone::Plain } else { Tone::Bad }, mend.why)) " "
                                (widgets::criterion(None, &mend.binding)) " → " (widgets::object(visit, &mend.binding.destination))
                            }
                        }
                    }
                    h3 { "Effect" }
                    (widgets::effects(&job.effects))
                }
                div {
                    h3 { "Steps" }
                    ol .steps {
                        @for step in steps {
                            li {
                                (sentence(&step.step)) " "
                                @match (step.outcome, &step.error) {
                                    (_, Some(error)) => { (badge(Tone::Bad, "failed")) small { (sentence(error)) } }
                                    ("planned", _) => {}
                                    (outcome, _) => (badge(if outcome == "done" { Tone::Good } else { Tone::Plain }, outcome)),
                                }
                            }
                        }
                    }
                }
            }
            @for note in &job.notes { p .doubtful-text { (sentence(note)) } }
        }
    }
}
