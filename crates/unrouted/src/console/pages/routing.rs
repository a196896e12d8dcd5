//! The routing graph, and the key tester that traces a message through it.
//!
//! `view.outline` is the chosen vhost's topology, with its policies applied and its dead bindings
//! known.

use maud::{Markup, PreEscaped, html};
use unrouted_core::explain::{Explanation, Trace};
use unrouted_core::{Destination, ExchangeType, Finding, Graph, GraphOptions, Name};

use crate::console::layout::NavSection;
use crate::console::link::PageLink;
use crate::console::notice::sentence;
use crate::console::params::Params;
use crate::console::problem::Problem;
use crate::console::reply::{HtmlPage, PageResult};
use crate::console::request::PageRequest;
use crate::console::vhost_view::VhostView;
use crate::console::{explanation, fields, widgets};

/// Nobody can read a graph with more arrows or boxes than this.
const MAX_GRAPH_SIZE: usize = 250;
const MAX_SUGGESTED_EXCHANGES: usize = 1000;
const MAX_START_BUTTONS: usize = 12;
/// An empty "Publish through" field means "any exchange", so the default exchange needs another
/// name there. No client may declare this one.
const DEFAULT_EXCHANGE_ALIAS: &str = "amq.default";

/// Opens the key tester at an exchange. If the finding has an example key, that is traced at once.
pub(super) fn key_tester_link(
    request: &PageRequest,
    exchange: &Name,
    finding: Option<&Finding>,
) -> PageLink {
    let link = request
        .link("/routing")
        .with("through", name_or_alias(exchange));
    // The link carries no headers, so it cannot trace an example that needs them.
    if let Some(finding) = finding
        && let Some(key) = &finding.witness_key
        && finding.witness_headers.is_none()
    {
        return link.with("key", key).with("test", b"1");
    }
    link
}

fn name_or_alias(exchange: &Name) -> &[u8] {
    if exchange.is_empty() {
        DEFAULT_EXCHANGE_ALIAS.as_bytes()
    } else {
        exchange
    }
}

/// The exchange under "Publish through". `None` if the field is empty, which means any exchange.
fn read_start(params: &Params) -> Option<Name> {
    let name = params.name("through");
    if name.is_empty() {
        None
    } else if name == *DEFAULT_EXCHANGE_ALIAS {
        Some(Name::default())
    } else {
        Some(name)
    }
}

pub(in crate::console) fn show(view: &VhostView) -> PageResult {
    let start = read_start(view.params());
    // The key tester's answer. `None` until the user has chosen an exchange and pressed Trace.
    let test = match &start {
        Some(exchange) if view.params().has("test") => Some(explanation::explain(view, exchange)),
        _ => None,
    };
    let trace = match &test {
        Some(Ok(explanation)) => Some(&explanation.trace),
        _ => None,
    };
    let body = html! {
        (widgets::heading(
            "Routing",
            "How messages travel in this vhost, from left to right. This page publishes nothing.",
        ))
        form .routing {
            (view.link("/routing").hidden_fields())
            (controls(view))
            section .card.flush.picture { (picture(view, start.as_ref(), trace)) }
            (key_tester(view, start.as_ref(), test.as_ref()))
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
                @for (name, _) in view.outline.exchanges().take(MAX_SUGGESTED_EXCHANGES) {
                    option value=(String::from_utf8_lossy(name_or_alias(name))) {}
                }
            }
            (fields::checkbox(params, "default", "Include the default exchange"))
            (fields::checkbox(params, "built-in", "Include built-in exchanges"))
            // Enter presses a form's first button. The key tester is in this form too, so a hidden
            // copy of its Trace button comes before Draw.
            button .visually-hidden name="test" value="1" tabindex="-1" aria-hidden="true" {
                "Trace"
            }
            button #draw { "Draw" }
        }
    }
}

fn key_tester(
    view: &VhostView,
    start: Option<&Name>,
    test: Option<&Result<Explanation, Problem>>,
) -> Markup {
    let params = view.params();
    let exchange_type = start.and_then(|exchange| view.outline.matching(exchange));
    let key_hint = match start {
        Some(exchange) => fields::routing_key_hint(exchange, exchange_type),
        None => "First choose an exchange under \"Publish through\".",
    };
    // `name` is the field of a header's name, and `meant` is "Meant for queue".
    let are_details_open = exchange_type == Some(ExchangeType::Headers)
        || params.has_non_empty("name")
        || params.has_non_empty("meant");
    html! {
        section #tester .card {
            h2 { "Key tester" }
            (fields::text(params, "key", "Routing key", key_hint))
            details open[are_details_open] {
                summary { "Headers, and the queue that should get the message" }
                (fields::typed_rows(params, "Headers"))
                (fields::text(
                    params,
                    "meant",
                    "Meant for queue",
                    "If the message misses this queue, the tester suggests the smallest fix.",
                ))
            }
            .actions {
                button #trace .primary name="test" value="1" { "Trace" }
                @if let (Some(exchange), Some(Ok(_))) = (start, test) {
                    a .button href=(publish_link(view, exchange)) { "Publish it" }
                }
            }
            #trace-result {
                @if let Some(result) = test {
                    (explanation::show(view, result))
                }
            }
        }
    }
}

/// Opens the publish form with the tester's key and headers.
fn publish_link(view: &VhostView, exchange: &Name) -> PageLink {
    view.self_link()
        .with_path("/publish")
        .without("through")
        .without("test")
        .with("exchange", exchange)
}

/// The graph. If that is too large, only the traced path, or else advice on how to see less.
fn picture(view: &VhostView, start: Option<&Name>, trace: Option<&Trace>) -> Markup {
    let mut options = GraphOptions::default();
    options.through = start.cloned();
    options.default_exchange = view.params().has("default");
    options.built_ins = view.params().has("built-in");
    // `Ok(None)` means that the graph is larger than `MAX_GRAPH_SIZE`.
    let mut graph = view.outline.graph(&options, trace, MAX_GRAPH_SIZE);
    let is_too_large = matches!(graph, Ok(None));
    if is_too_large && trace.is_some() {
        options.only_the_path = true;
        graph = view.outline.graph(&options, trace, MAX_GRAPH_SIZE);
    }
    match graph {
        Err(missing) => widgets::empty("Nothing to draw", sentence(&missing.to_string())),
        Ok(None) if start.is_some() => widgets::empty(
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
            (canvas(view, &graph, trace))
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
        .tools {
            input #find type="search" placeholder="Find in the graph"
                aria-label="Find in the graph" data-search;
            span #found .muted aria-live="polite" {}
            span .spacer {}
            @if options.only_the_path {
                span .muted { "Only the path is drawn, because the complete graph is too large." }
            }
            button type="button" data-zoom="out" aria-label="Zoom out" { "−" }
            button type="button" data-zoom="in" aria-label="Zoom in" { "+" }
            button type="button" data-zoom="fit" aria-label="Fit the graph" { "Fit" }
        }
    }
}

fn canvas(view: &VhostView, graph: &Graph, trace: Option<&Trace>) -> Markup {
    // The SVG writer escapes every name itself.
    let svg = graph.svg_for_a_page(|object: &Destination| view.object_link(object).to_string());
    let description = "Routing graph. Use the arrow keys to move it, and plus and minus to zoom.";
    html! {
        #graph .tracing[trace.is_some()] tabindex="0" role="group" aria-label=(description) {
            (PreEscaped(svg))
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
