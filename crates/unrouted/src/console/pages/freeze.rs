use maud::html;
use unrouted_broker::gate::Action;

use crate::console::fields;
use crate::console::layout::Section;
use crate::console::reply::{Page, Problem, Reply};
use crate::console::visit::Visit;
use crate::console::widgets::{self, Notice, Tone};
use crate::render::journal::freeze_in_doubt;

pub(in crate::console) fn form(visit: &Visit<'_>) -> Result<Reply, Problem> {
    let standing = visit
        .standing
        .clone()
        .ok_or_else(|| Problem::forbidden("This is a recording."))?
        .map_err(Problem::mistake)?;
    let (title, path) = if standing.freeze.is_some() {
        ("Thaw", "/thaw")
    } else {
        ("Freeze", "/freeze")
    };
    let body = html! {
        (widgets::heading(title, html! { "Connection " strong { (standing.connection) } ", in every vhost" }, html! {}))
        @if standing.frozen_by_config { (Notice::new(Tone::Doubtful, "The config file freezes this connection", "Only a change to that file, and a restart of the console, lifts that.")) }
        form .card.narrow method="post" action=(visit.link(path)) {
            @if let Some(freeze) = &standing.freeze {
                p { strong { bdi { (freeze.actor) } } " froze it at " (widgets::time(&freeze.time)) " UTC." @if let Some(reason) = &freeze.reason { " Reason: " (reason) } }
            }
            p { "While it is frozen, every write is refused and recorded: for administrators too, here and on every command line that shares the journal. Applications go on as before." }
            p .muted { "The switch needs the administrator tag." }
            (fields::reason(visit, standing.freeze.is_some()))
            .actions { (fields::submit(visit, title, standing.freeze.is_none())) }
        }
    };
    Ok(Page {
        section: None,
        ..Page::new(Section::Overview, title, body)
    }
    .into())
}

pub(in crate::console) fn submit(visit: &Visit<'_>) -> Result<Reply, Problem> {
    let notice = if visit.head.uri.path() == "/thaw" {
        let mut gate = visit.gate_for_administrators(Action::Thaw, None)?;
        let was_frozen = visit.console.wait(gate.thaw())?;
        match gate.standing()?.freeze {
            Some(freeze) => Notice::new(Tone::Doubtful, "Still frozen", freeze_in_doubt(&freeze)),
            None => {
                let title = if was_frozen {
                    "Thawed"
                } else {
                    "It was not frozen"
                };
                Notice::new(Tone::Good, title, "Writes are as the config file allows.")
            }
        }
    } else {
        visit.console.wait(
            visit
                .gate_for_administrators(Action::Freeze, None)?
                .freeze(),
        )?;
        Notice::new(Tone::Good, "Frozen", "Every write is now refused.")
    };
    Ok(Reply::Onwards(visit.link("/freeze"), notice))
}
