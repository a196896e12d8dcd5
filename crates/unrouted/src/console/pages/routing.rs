//! The routing graph, with the key tester beside it.
//!
//! An *outline* is a vhost's topology, with its policies applied and its dead bindings known.

use maud::{Markup, PreEscaped, html};
use unrouted_core::explain::{Explanation, Outline};
use unrouted_core::{Destination, Graph, GraphOptions};

use super::key_tester;
use crate::console::layout::NavSection;
use crate::console::prose::{sentence, with_marks};
use crate::console::question::{self, Traced};
use crate::console::reply::{HtmlPage, PageResult};
use crate::console::vhost_view::VhostView;
use crate::console::{fields, widgets};

/// Nobody can read a graph with more arrows or boxes than this.
const MAX_GRAPH_SIZE: usize = 250;
const MAX_SUGGESTED_EXCHANGES: usize = 1000;
const MAX_START_BUTTONS: usize = 12;

pub(in crate::console) fn show(view: &VhostView) -> PageResult {
    let answer = key_tester::answer(view);
    let traced = answer.as_ref().and_then(|result| result.as_ref().ok());
    let body = html! {
        (widgets::heading(
            "Routing",
            "How messages travel in this vhost, from left to right. This page publishes nothing.",
        ))
        form #routing .routing {
            (view.link("/routing").hidden_fields())
            (controls(view))
            section #picture .card.flush.picture { (picture_of_its_time(view, traced)) }
            (key_tester::card(view, answer.as_ref()))
        }
    };
    Ok(HtmlPage::new(NavSection::Routing, "Routing", body).into())
}

fn controls(view: &VhostView) -> Markup {
    let params = view.params();
    html! {
        .controls {
            label .field.inline {
                span { "Publish through" }
                input .name name="through" value=(params.text("through"))
                    list="exchanges" placeholder="any exchange" autocomplete="off";
            }
            datalist #exchanges {
                option value=(widgets::DEFAULT_EXCHANGE) {}
                @for (name, _) in view.outline.exchanges().take(MAX_SUGGESTED_EXCHANGES) {
                    @if !name.is_empty() {
                        option value=(name.lossy()) {}
                    }
                }
            }
            (fields::checkbox(params, "default", "Include the default exchange"))
            (fields::checkbox(params, "built-in", "Include unused built-in exchanges"))
            // Enter presses a form's first button. The key tester is in this form too, so a hidden
            // button for both comes before Draw.
            button .visually-hidden name="test" value=(key_tester::IF_DESCRIBED) tabindex="-1"
                aria-hidden="true" { "Trace" }
            button #draw { "Draw" }
        }
    }
}

/// A trace of the past is drawn in the topology of its own time.
fn picture_of_its_time(view: &VhostView, traced: Option<&Traced>) -> Markup {
    let explanation = traced.map(|traced| &traced.explanation);
    let Some(time) = traced.and_then(|traced| traced.time) else {
        return picture(view, view.outline, explanation);
    };
    let drawn = question::open_past(view).and_then(|mut past| {
        Ok(past.with_explainer_at(time.from_ms, |explainer| {
            let explainer = explainer.restricted(|vhost| view.may_see(vhost));
            let outline = explainer.outline(&view.vhost)?;
            Some(picture(view, outline, explanation))
        })?)
    });
    match drawn {
        Ok(Some(picture)) => html! {
            p .summary { "This is what the history holds for " (time.describe()) "." }
            (picture)
        },
        Ok(None) => widgets::empty(
            "Nothing to draw",
            "The history lacks this vhost at that time.",
        ),
        Err(problem) => html! { (problem.notice) },
    }
}

fn graph_options(view: &VhostView, explanation: Option<&Explanation>) -> GraphOptions {
    let translated = explanation.and_then(|it| it.way_in.as_ref()?.address.as_ref());
    let mut options = GraphOptions::default();
    options.through = match translated {
        Some(address) => address.exchange.clone(),
        None => key_tester::start(view),
    };
    options.default_exchange = view.params().has("default");
    options.built_ins = view.params().has("built-in");
    options
}

/// The graph. If that is too large, only the traced path, or else advice on how to see less.
fn picture(view: &VhostView, outline: Outline, explanation: Option<&Explanation>) -> Markup {
    // `Ok(None)` means that the graph is larger than `MAX_GRAPH_SIZE`.
    let draw = |options: &GraphOptions| match explanation {
        Some(explanation) => outline.graph_of_journey(options, explanation, MAX_GRAPH_SIZE),
        None => outline.graph(options, None, MAX_GRAPH_SIZE),
    };
    let mut options = graph_options(view, explanation);
    let mut graph = draw(&options);
    if matches!(graph, Ok(None)) && explanation.is_some() {
        options.only_the_path = true;
        graph = draw(&options);
    }
    match graph {
        Err(missing) => widgets::empty("Nothing to draw", sentence(&missing.to_string())),
        Ok(None) if options.through.is_some() => widgets::empty(
            "The graph is too large",
            "This exchange leads to too many bindings or queues. Trace a key to draw only its \
             path. If that is too large too, read the key tester's answer.",
        ),
        Ok(None) => widgets::empty("The graph is too large", start_buttons(view)),
        Ok(Some(graph)) if graph.is_empty() => widgets::empty(
            "Nothing to draw",
            "This vhost has no queues, and only the built-in exchanges.",
        ),
        Ok(Some(graph)) => html! {
            (toolbar(&options))
            (canvas(view, &graph, explanation))
            (legend())
        },
    }
}

fn start_buttons(view: &VhostView) -> Markup {
    let exchanges_with_bindings = view.outline.vhost().bindings.keys();
    html! {
        "Choose an exchange to start from. Enter it under \"Publish through\", or pick one here: "
        @for exchange in exchanges_with_bindings.take(MAX_START_BUTTONS) {
            a .button.name href=(view.self_link().with("through", exchange)) {
                (widgets::name_text(exchange))
            }
            " "
        }
    }
}

fn toolbar(options: &GraphOptions) -> Markup {
    html! {
        #tools .tools {
            input #find type="search" placeholder="Find in the graph"
                aria-label="Find in the graph" data-search;
            span #found .muted aria-live="polite" data-kept {}
            span .spacer {}
            @if options.only_the_path {
                span .muted { "Only the path is drawn, because the complete graph is too large." }
            }
            button type="button" data-zoom="out" aria-label="Zoom out" { "−" }
            button type="button" data-zoom="in" aria-label="Zoom in" { "+" }
            button type="button" data-zoom="fit" aria-label="Fit the graph" { "Fit" }
            button type="button" data-zoom="window" {
                span .unless-full-window { "Full window" }
                span .if-full-window { "Leave full window" }
            }
        }
    }
}

fn canvas(view: &VhostView, graph: &Graph, explanation: Option<&Explanation>) -> Markup {
    // The SVG writer escapes every name itself.
    let svg = graph.svg_for_a_page(|object: &Destination| view.object_link(object).to_string());
    let description = "Routing graph. Use the arrow keys to move it, and plus and minus to zoom.";
    html! {
        // With its version, a refresh replaces the drawing only if that has changed.
        #graph .tracing[explanation.is_some()] tabindex="0" role="group" aria-label=(description)
            data-version=(fields::hash_of(&svg)) {
            (PreEscaped(with_marks(&svg)))
        }
    }
}

fn legend() -> Markup {
    html! {
        ul .legend {
            li .binding { "binding" }
            li .dead { "dead binding" }
            li .alternate { "alternate exchange" }
            li .dead-letter { "dead letters" }
            li .shovel { "shovel" }
            li .federation { "federation" }
            li .down { "link that is down" }
        }
    }
}
