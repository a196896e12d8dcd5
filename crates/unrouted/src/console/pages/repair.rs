//! The plan for a repair of the chosen vhost, and the result of applying it.
//!
//! A *job* is the repair of one exchange. Each `Mend` in it is one binding to make again or to
//! remove. A *neighbour* is a healthy binding that is made again because an unbind could break it.
//! The *bridge* is a temporary exchange that carries the messages meanwhile.

use maud::{Markup, html};
use serde_json::json;
use unrouted_broker::gate::{Action, JobReport, Repaired, StepOutcome, StepReport};
use unrouted_core::phrase::count;
use unrouted_core::plan::{Filter, Mend};
use unrouted_core::{Name, Snapshot};

use super::findings;
use crate::console::answer::{Answer, Detail};
use crate::console::fields::{self, ButtonStyle, ReasonNeed};
use crate::console::layout::NavSection;
use crate::console::notice::{Notice, Tone};
use crate::console::problem::Problem;
use crate::console::prose::sentence;
use crate::console::reply::{FormResult, HtmlPage, PageReply, PageResult};
use crate::console::request::PageRequest;
use crate::console::vhost_view::VhostView;
use crate::console::widgets::{self, badge};

pub(in crate::console) fn show(view: &VhostView) -> PageResult {
    if view.check.snapshot.nodes.is_empty() {
        let body = widgets::empty_card(
            "A repair needs node access",
            "The management API lists a dead binding like any other. With node access, the \
             console can read the nodes' routing tables. On a hosted broker, which gives none, \
             repair with the command line.",
        );
        return Ok(page(view, body));
    }
    let plan = plan_for_chosen_vhost(&view.check.snapshot, &view.vhost)?;
    let body = html! {
        @if let Some(Detail::Repaired(repaired)) = view.answer_detail() {
            #result .stack {
                (report(view, repaired))
            }
            h2 { "What the last check found" }
        }
        #plan .stack {
            @if !plan.has_faults() {
                (no_fault(view, &plan))
            }
            (report(view, &plan))
        }
        @if !plan.jobs.is_empty() {
            (fields::writes_off_notice(view))
            (form(view, &plan))
        }
    };
    Ok(page(view, body))
}

fn no_fault(view: &VhostView, plan: &Repaired) -> Markup {
    let is_partitioned = view.check.snapshot.partition().is_some();
    let title = if view.is_check_current() && plan.gaps.is_empty() && !is_partitioned {
        "Nothing to repair"
    } else {
        "It is not known whether a repair is needed"
    };
    widgets::empty_card(
        title,
        "The last check found no dead binding, stale route or fragile binding in what it read of \
         this vhost. A stale route still routes after its binding was removed. A fragile binding \
         works now, but can break.",
    )
}

/// The faults that a plan repairs. Their healthy neighbours may come and go.
fn faults(plan: &Repaired) -> String {
    let mut faults = Vec::new();
    for JobReport { job, .. } in &plan.jobs {
        let bindings = job.rebind.iter().chain(&job.remove);
        let faulty: Vec<&Mend> = bindings.filter(|it| !it.is_neighbour()).collect();
        faults.push((&job.exchange, faulty));
    }
    json!(faults).to_string()
}

fn plan_for_chosen_vhost(snapshot: &Snapshot, chosen: &Name) -> Result<Repaired, Problem> {
    let mut plan = Repaired::planned(snapshot, &Filter::default())?;
    plan.jobs.retain(|report| report.job.vhost == *chosen);
    plan.refused.retain(|refusal| refusal.vhost == *chosen);
    plan.gaps
        .retain(|gap| gap.vhost.as_ref().is_none_or(|vhost| vhost == chosen));
    Ok(plan)
}

fn form(view: &VhostView, plan: &Repaired) -> Markup {
    let label = format!("Repair {}", count(plan.jobs.len(), "exchange"));
    html! {
        form #repair .card.narrow method="post" action=(view.link("/repair")) {
            h2 { "Apply" }
            p {
                "The console reads the broker again first, and stops if it finds other faults than "
                "those above. The repair continues if you close this tab. Your account needs the "
                "administrator tag."
            }
            (fields::shown(faults(plan)))
            (fields::reason(view, ReasonNeed::Required))
            .actions { (fields::submit(view, &label, ButtonStyle::Primary)) }
        }
    }
}

pub(in crate::console) fn submit(request: &PageRequest) -> FormResult {
    let vhost = Some(&request.vhost);
    let mut gate = request.administrator_gate(Action::Repair, vhost)?;
    if request.params().has(fields::SHOWN_FIELD)
        && let Some(check) = request.last_check()
    {
        let plan = plan_for_chosen_vhost(&check.snapshot, &request.vhost)?;
        if !fields::was_shown(request.params(), faults(&plan)) {
            return Err(Problem::changed_since_shown());
        }
    }
    let everything = Filter::default();
    let repairing = gate.repair(vhost, &everything, &|_progress| {});
    let repaired = request.console.block_on(repairing)?;
    request.wait_for_new_check();
    let notice = result_notice(&repaired);
    Ok(Answer::new(notice, Detail::Repaired(Box::new(repaired))))
}

/// `verified` means that the last read was complete, and found nothing left to repair.
fn result_notice(repaired: &Repaired) -> Notice {
    if repaired.verified && repaired.jobs.is_empty() {
        let text = "The console read every node again, and found nothing to repair in this vhost.";
        Notice::new(Tone::Good, "Nothing to repair", text)
    } else if repaired.verified {
        let text = "Verified on every node: the routing tables were read again after the repair.";
        Notice::new(Tone::Good, "Repaired", text)
    } else if repaired.has_faults() {
        let text = "Some faults remain. They are listed below.";
        Notice::new(Tone::Bad, "Not repaired", text)
    } else {
        let text = "Some parts could not be checked, and may still need a repair. They are listed \
                    below. The other parts have no fault now.";
        Notice::new(Tone::Warning, "Incomplete", text)
    }
}

fn page(request: &PageRequest, content: Markup) -> PageReply {
    let subtitle = "A repair removes the bindings and creates them again. A temporary exchange, \
                    the bridge, routes the messages meanwhile, so none is lost.";
    let body = html! {
        (widgets::heading("Repair", subtitle))
        (findings::tabs(request))
        (content)
    };
    HtmlPage::new(NavSection::Findings, "Repair", body).into()
}

/// Shows a plan or a result. Both are a `Repaired`.
fn report(request: &PageRequest, repaired: &Repaired) -> Markup {
    html! {
        @for refusal in &repaired.refused {
            @let title = format!("Exchange {} cannot be repaired safely", refusal.exchange);
            (Notice::new(Tone::Bad, &title, &refusal.message))
        }
        @for job in &repaired.remaining {
            @let title = format!("Exchange {} is not repaired", job.exchange);
            // `resumed` means that an unfinished repair has left its bridge.
            @let next = if job.resumed { "Run the repair again to finish it." } else { "" };
            (Notice::new(Tone::Bad, &title, job.remedy()).and(next))
        }
        @for gap in &repaired.gaps {
            (Notice::new(Tone::Warning, "Not examined", &gap.message))
        }
        @for job in &repaired.jobs {
            (job_card(request, job))
        }
    }
}

fn job_card(request: &PageRequest, report: &JobReport) -> Markup {
    let job = &report.job;
    html! {
        section .card.job {
            h2 { "Exchange " (widgets::exchange(request, &job.exchange)) }
            .pair {
                div {
                    h3 { "Bindings" }
                    ul .plain-list {
                        @for binding in job.rebind.iter().chain(&job.remove) {
                            (binding_item(request, binding))
                        }
                    }
                    h3 { "Effect" }
                    (widgets::effects(&job.effects))
                }
                div {
                    h3 { "Steps" }
                    ol .steps {
                        @for step in &report.steps {
                            li { (sentence(&step.step)) " " (step_outcome(step)) }
                        }
                    }
                }
            }
            @for note in &job.notes {
                p .warning-text { (sentence(note)) }
            }
        }
    }
}

fn binding_item(request: &PageRequest, fix: &Mend) -> Markup {
    // A neighbour has no fault of its own. It is only created again together with a faulty binding.
    let tone = if fix.is_neighbour() {
        Tone::Neutral
    } else {
        Tone::Bad
    };
    html! {
        li {
            (badge(tone, fix.why)) " "
            (widgets::binding_pattern(None, &fix.binding)) " → "
            (widgets::object(request, &fix.binding.destination))
        }
    }
}

fn step_outcome(step: &StepReport) -> Markup {
    if let Some(error) = &step.error {
        return html! {
            (badge(Tone::Bad, "failed"))
            small { (sentence(error)) }
        };
    }
    match StepOutcome::from_id(step.outcome) {
        Some(StepOutcome::Planned) => html! {},
        Some(StepOutcome::Done) => badge(Tone::Good, step.outcome),
        // The step was skipped. A step that failed has an error, and was handled above.
        _ => badge(Tone::Neutral, step.outcome),
    }
}
