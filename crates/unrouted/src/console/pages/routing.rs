//! The graph, and the key tester.

use maud::{Markup, PreEscaped, html};
use unrouted_core::explain::Explanation;
use unrouted_core::{Destination, GraphOptions, Name};

use crate::console::layout::Section;
use crate::console::reply::{Page, Problem, Reply};
use crate::console::visit::View;
use crate::console::{fields, route, widgets};

/// Beyond so many edges or boxes nobody can read the picture.
const READABLE: usize = 250;
const MOST_SUGGESTIONS: usize = 1000;
/// No client may declare this name, so it can stand for the one that is empty.
const DEFAULT_EXCHANGE: &str = "amq.default";

pub(super) fn as_parameter(exchange: &Name) -> &[u8] {
    if exchange.is_empty() {
        DEFAULT_EXCHANGE.as_bytes()
    } else {
        exchange
    }
}

pub(in crate::console) fn show(view: &View<'_, '_>) -> Result<Reply, Problem> {
    let params = view.params;
    let through = params.get("through").filter(|name| !name.is_empty());
    let through = through.map(|name| {
        if name == *DEFAULT_EXCHANGE {
            Name::default()
        } else {
            name
        }
    });
    let tested = through
        .as_ref()
        .filter(|_| params.has("test"))
        .map(|exchange| route::explain(view, exchange));
    let body = html! {
        (widgets::heading("Routing", "How messages travel in this vhost, from left to right. Nothing is published here.", html! {}))
        form .routing {
            (view.link("/routing").hidden_fields())
            .controls {
                label .field.inline {
                    span { "Publish through" }
                    input .name name="through" value=(params.text("through")) list="exchanges" placeholder="any exchange" autocomplete="off";
                }
                datalist #exchanges { @for (name, _) in view.outline.exchanges().take(MOST_SUGGESTIONS) { option value=(String::from_utf8_lossy(as_parameter(name))) {} } }
                (fields::checkbox("default", "Include the default exchange", params.has("default")))
                (fields::checkbox("built-in", "Include built-in exchanges", params.has("built-in")))
                // Enter presses a form's first button, and in the tester that should trace.
                button .unseen name="test" value="1" tabindex="-1" aria-hidden="true" { "Trace" }
                button #draw { "Draw" }
            }
            section .card.flush.picture { (picture(view, through.as_ref(), tested.as_ref().and_then(|tested| tested.as_ref().ok()))) }
            section #tester .card {
                h2 { "Key tester" }
                @let hint = through.as_ref().map_or("First choose an exchange to publish through.", |name| fields::key_hint(name, view.outline.matching(name)));
                (fields::text(params, "key", "Routing key", hint))
                details open[params.all("name").chain(params.all("meant")).any(|name| !name.is_empty()) || through.as_ref().and_then(|name| view.outline.matching(name)) == Some(unrouted_core::ExchangeType::Headers)] {
                    summary { "Headers, and the queue that you mean" }
                    (fields::typed_rows(params, "Headers"))
                    (fields::text(params, "meant", "Meant for queue", "With it, a miss gets the smallest fix."))
                }
                .actions {
                    button #trace .primary name="test" value="1" { "Trace" }
                    @if let (Some(exchange), Some(Ok(_))) = (&through, &tested) {
                        a .button href=(view.here().to("/publish").without("through").without("test").with("exchange", &**exchange)) { "Publish it" }
                    }
                }
                #trace-result { @match &tested { Some(Ok(explanation)) => (route::show(view, explanation)), Some(Err(problem)) => (problem.notice), None => {} } }
            }
        }
    };
    Ok(Page::new(Section::Routing, "Routing", body).into())
}

fn picture(view: &View<'_, '_>, through: Option<&Name>, tested: Option<&Explanation>) -> Markup {
    let (mut options, path) = (
        GraphOptions::default(),
        tested.map(|explanation| &explanation.trace),
    );
    (options.through, options.default_exchange, options.built_ins) = (
        through.cloned(),
        view.params.has("default"),
        view.params.has("built-in"),
    );
    let mut drawn = view.outline.graph(&options, path, READABLE);
    if matches!(drawn, Ok(None)) && path.is_some() {
        options.only_the_path = true;
        drawn = view.outline.graph(&options, path, READABLE);
    }
    let graph = match drawn {
        Err(missing) => {
            return widgets::empty("Nothing to draw", widgets::sentence(&missing.to_string()));
        }
        Ok(None) => return too_large(view, through.is_some()),
        Ok(Some(graph)) if graph.is_empty() => {
            return widgets::empty(
                "Nothing to draw",
                "This vhost has no queue, and no exchange but the built-in ones.",
            );
        }
        Ok(Some(graph)) => graph,
    };
    html! {
        .tools {
            input #find type="search" placeholder="Find in the graph" aria-label="Find in the graph" data-slash;
            span #found .muted aria-live="polite" {}
            span .spacer {}
            @if options.only_the_path { span .muted { "Only the path is drawn: the whole is too large." } }
            @for (zoom, sign, label) in [("out", "−", "Zoom out"), ("in", "+", "Zoom in"), ("fit", "Fit", "Fit the graph")] {
                button type="button" data-zoom=(zoom) aria-label=(label) { (sign) }
            }
        }
        #graph .tracing[path.is_some()] tabindex="0" role="group" aria-label="Routing graph. Arrow keys pan, plus and minus zoom." {
            (PreEscaped(graph.svg_for_a_page(|object: &Destination| view.link_to(object).to_string())))
        }
        ul .legend {
            @for (class, word) in [("binding", "binding"), ("dead", "dead binding"), ("alternate", "alternate exchange"), ("dead-letter", "dead letters")] {
                li .(class) { (word) }
            }
        }
    }
}

fn too_large(view: &View<'_, '_>, has_start: bool) -> Markup {
    if has_start {
        return widgets::empty(
            "Too large to read",
            "Even this exchange reaches too much. Trace a key, and only its path is drawn.",
        );
    }
    let busy = view.outline.vhost().bindings.keys().take(12);
    let starts = html! {
        "Choose an exchange to start from, under Publish through, or take one of these: "
        @for exchange in busy { a .button.name href=(view.here().with("through", &**exchange)) { (widgets::plain(exchange)) } " " }
    };
    widgets::empty("Too large to read", starts)
}
