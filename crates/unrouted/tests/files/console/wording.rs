//! The text of each page of the demo, as a snapshot, so that a change of wording gets reviewed.

use super::{SERVE_DEMO, start};
use crate::support::unrouted;

/// The name of each snapshot, and the page that it holds.
const PAGES: [(&str, &str); 22] = [
    ("overview", "/"),
    ("exchanges", "/exchanges"),
    ("exchange", "/bindings?exchange=provisioning&q=shipping"),
    ("default-exchange", "/bindings?exchange="),
    ("queues", "/queues?q=shipping"),
    ("queue", "/queue?name=shipping-02"),
    (
        "key-tester",
        "/routing?through=provisioning&key=m.event.shipping.02&test=1",
    ),
    (
        "publish",
        "/publish?exchange=provisioning&key=m.event.shiping.01",
    ),
    ("bind", "/bind?exchange=provisioning"),
    (
        "unbind",
        r#"/unbind?exchange=provisioning&binding=["m.event.shipping.03","queue","shipping-03",[]]"#,
    ),
    ("delete-exchange", "/delete-exchange?exchange=provisioning"),
    ("findings", "/findings"),
    ("repair", "/repair"),
    ("timeline", "/timeline"),
    ("journal", "/journal"),
    ("freeze", "/freeze"),
    ("not-found", "/nowhere"),
    ("connections", "/connections"),
    ("shop-overview", "/?connection=shop"),
    ("shop-catch", "/catch?connection=shop&exchange=devices"),
    (
        "shop-caught-messages",
        "/queue?connection=shop&name=unrouted.catch.orders",
    ),
    ("shop-timeline", "/timeline?connection=shop"),
];

/// The HTML elements that start and end a line.
const BLOCKS: [&str; 21] = [
    "article", "aside", "details", "div", "dt", "fieldset", "form", "h1", "h2", "h3", "header",
    "label", "legend", "li", "nav", "p", "section", "small", "summary", "tr", "ul",
];
/// The HTML elements that the style sheet sets apart from their neighbours.
const SPACED: [&str; 7] = ["a", "button", "dd", "option", "span", "td", "th"];

#[tokio::test]
async fn the_text_of_every_page() {
    let console = start(unrouted(SERVE_DEMO)).await;
    for (name, path) in PAGES {
        let (status, page) = console.get(path).await;
        // The sidebar and the top bar are the same everywhere, so only one snapshot has them.
        let first_tag = if path == "/" { "<body" } else { "<main" };
        let html = &page[page.find(first_tag).unwrap()..];
        let html = remove_between(html, "<div id=\"offline\"", "hidden></div>");
        let html = remove_between(&html, "<svg", "</svg>");
        let text = format!("GET {path}\n{status}\n\n{}", visible_text(&html));
        insta::assert_snapshot!(name, text);
    }
}

/// Removes each stretch from `start` to the next `end`, including both.
fn remove_between(html: &str, start: &str, end: &str) -> String {
    let mut kept = String::new();
    let mut rest = html;
    while let Some((before, inside)) = rest.split_once(start) {
        kept.push_str(before);
        rest = inside.split_once(end).unwrap().1;
    }
    kept + rest
}

/// Roughly what a browser shows. The console escapes every `<` and `>` that is not part of a tag.
fn visible_text(html: &str) -> String {
    let mut text = String::new();
    for piece in html.split('<').skip(1) {
        let (tag, text_after) = piece.split_once('>').unwrap();
        let element = tag.trim_start_matches('/').split(' ').next().unwrap();
        if BLOCKS.contains(&element) {
            text.push('\n');
        } else if SPACED.contains(&element) {
            text.push(' ');
        }
        text.push_str(text_after);
    }
    let lines: Vec<String> = text
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .filter(|line| !line.is_empty())
        .collect();
    unescape(&lines.join("\n"))
}

fn unescape(text: &str) -> String {
    text.replace("&quot;", "\"")
        .replace("&lt;", "<")
        .replace("&gt;", ">")
        .replace("&amp;", "&")
}
