//! The form that removes a binding or deletes an exchange. It shows the effect first, and then asks
//! for a reason.

use maud::{Markup, html};
use serde_json::json;
use unrouted_core::plan::{Change, Plan};
use unrouted_core::{Binding, Name};

use super::change;
use crate::console::advice;
use crate::console::fields::{self, ButtonStyle, ReasonNeed};
use crate::console::layout::NavSection;
use crate::console::link::PageLink;
use crate::console::notice::{Notice, Tone};
use crate::console::params::Params;
use crate::console::problem::Problem;
use crate::console::prose::sentence;
use crate::console::reply::{FormResult, HtmlPage, PageResult};
use crate::console::vhost_view::VhostView;
use crate::console::widgets;

/// The link holds the binding as JSON, which keeps the exact types of its arguments.
pub(super) fn unbind_link(view: &VhostView, exchange: &Name, binding: &Binding) -> PageLink {
    let json = json!(binding).to_string();
    view.exchange_link("/unbind", exchange)
        .with("binding", json.as_bytes())
}

pub(in crate::console) fn show_unbind(view: &VhostView) -> PageResult {
    page(view, read_unbind(view.params())?)
}

pub(in crate::console) fn submit_unbind(view: &VhostView) -> FormResult {
    let unbind = read_unbind(view.params())?;
    remove(view, unbind.clone(), unbind)
}

fn read_unbind(params: &Params) -> Result<Change, Problem> {
    let Ok(binding) = serde_json::from_str(&params.text("binding")) else {
        return Err(Problem::bad_request(
            "This address does not name a binding. Use a Remove link on the exchange's page.",
        ));
    };
    Ok(Change::Unbind {
        source: params.name("exchange"),
        binding,
    })
}

pub(in crate::console) fn show_delete(view: &VhostView) -> PageResult {
    page(view, unconditional_deletion(view.params()))
}

pub(in crate::console) fn submit_delete(view: &VhostView) -> FormResult {
    let deletion = Change::DeleteExchange {
        name: view.params().name("exchange"),
        only_if_unused: wants_only_if_unused(view.params()),
    };
    remove(view, unconditional_deletion(view.params()), deletion)
}

/// True unless the user has cleared the checkbox. A browser sends nothing for a cleared checkbox,
/// so the form also sends `tick-offered`. That tells a cleared box from a request that has lost its
/// fields.
fn wants_only_if_unused(params: &Params) -> bool {
    params.has("only-if-unused") || !params.has("tick-offered")
}

/// Without `only_if_unused`, the page can also show the effect on an exchange that is in use.
fn unconditional_deletion(params: &Params) -> Change {
    Change::DeleteExchange {
        name: params.name("exchange"),
        only_if_unused: false,
    }
}

/// Makes the `removal`, if the page's preview of `previewed` still holds.
fn remove(view: &VhostView, previewed: Change, removal: Change) -> FormResult {
    if !view.params().has(fields::SHOWN_FIELD) {
        return change::apply(view, removal);
    }
    let mut plan = plan_removal(view, previewed)?;
    if !fields::was_shown(view.params(), preview(&plan)) {
        return Err(Problem::changed_since_shown());
    }
    plan.change = removal;
    change::apply_as_shown(view, &plan)
}

fn preview(plan: &Plan) -> String {
    json!(plan).to_string()
}

/// Plans a removal against the last check.
fn plan_removal(view: &VhostView, removal: Change) -> Result<Plan, Problem> {
    let plan = Plan::new(Some(&view.check.snapshot), &view.vhost, removal.clone())
        .map_err(Problem::bad_request)?;
    // The plan may have found a similar binding, which the user did not choose.
    if plan.change != removal {
        return Err(Problem::bad_request(
            "That binding is no longer there. Open the exchange's page again.",
        ));
    }
    if plan.is_ambiguous {
        let why = "Several bindings look like this one, and the management API does not show the \
                   types of their arguments.";
        return Err(Problem::bad_request(why).and(advice::AMBIGUOUS_BINDING));
    }
    Ok(plan)
}

fn page(view: &VhostView, removal: Change) -> PageResult {
    let plan = plan_removal(view, removal)?;
    let exchange = view.params().name("exchange");
    let labels = RemovalLabels::new(view, &exchange, &plan.change);
    let body = html! {
        (widgets::back_to_exchange(view, &exchange))
        (widgets::heading(labels.title, &labels.subtitle))
        (fields::writes_off_notice(view))
        form #remove .card.narrow method="post" action=(labels.form_action) {
            (consequences(&plan))
            (fields::shown(preview(&plan)))
            @if matches!(plan.change, Change::DeleteExchange { .. }) {
                (only_if_unused_checkbox(view))
            }
            (fields::reason(view, ReasonNeed::Required))
            .actions {
                (fields::submit(view, labels.title, ButtonStyle::Danger))
                a .button href=(view.exchange_link("/bindings", &exchange)) { "Cancel" }
            }
        }
    };
    Ok(HtmlPage::new(NavSection::Exchanges, labels.title, body).into())
}

/// What differs between the page for a binding and the page for an exchange.
struct RemovalLabels {
    title: &'static str,
    subtitle: Markup,
    form_action: PageLink,
}

impl RemovalLabels {
    fn new(view: &VhostView, exchange: &Name, removal: &Change) -> Self {
        match removal {
            Change::Unbind { binding, .. } => Self {
                title: "Remove binding",
                subtitle: html! {
                    (widgets::exchange(view, exchange)) " → "
                    (widgets::object(view, &binding.destination)) ", "
                    (widgets::binding_pattern(view.outline.matching(exchange), binding))
                },
                form_action: unbind_link(view, exchange, binding),
            },
            // `DeleteExchange`, the only other change that this form makes.
            _ => Self {
                title: "Delete exchange",
                subtitle: widgets::exchange(view, exchange),
                form_action: view.exchange_link("/delete-exchange", exchange),
            },
        }
    }
}

fn consequences(plan: &Plan) -> Markup {
    html! {
        h2 { "What will change" }
        p { (sentence(plan.consequence())) }
        @if let Some(effects) = &plan.effects {
            (widgets::effects(effects))
        }
        @for warning in &plan.warnings {
            (Notice::new(Tone::Warning, "Warning", warning))
        }
    }
}

fn only_if_unused_checkbox(view: &VhostView) -> Markup {
    // A link must not be able to clear the box. Only a form that is shown again keeps the choice.
    let is_ticked = view.sent.is_none() || wants_only_if_unused(view.params());
    html! {
        input type="hidden" name="tick-offered" value="1";
        div {
            label .check {
                input type="checkbox" name="only-if-unused" value="1" checked[is_ticked];
                "Delete only if unused"
            }
            small { "If you clear this box, the exchange is deleted even if it is in use. The \
                journal records your choice." }
        }
    }
}
