//! Every screen of the demo can be read and used, on a desktop and on a phone.

use serde_json::json;

use super::browser::{Browser, DESKTOP, PHONE};
use crate::support::{Run, Service, unrouted, until};

/// The name of each screen's picture, and its address.
const SCREENS: [(&str, &str); 16] = [
    ("demo-connections", "/connections"),
    ("demo-incident", "/"),
    ("demo-findings", "/findings"),
    ("demo-repair", "/repair"),
    ("demo-overview", "/?connection=shop"),
    ("demo-exchanges", "/exchanges?connection=shop"),
    ("demo-exchange", "/bindings?connection=shop&exchange=orders"),
    ("demo-bind", "/bind?connection=shop&exchange=orders"),
    ("demo-catch", "/catch?connection=shop&exchange=devices"),
    (
        "demo-delete",
        "/delete-exchange?connection=shop&exchange=orders",
    ),
    (
        "demo-publish",
        "/publish?connection=shop&exchange=orders&key=x",
    ),
    (
        "demo-routing",
        "/routing?connection=shop&through=orders&key=order.created&test=1",
    ),
    ("demo-queues", "/queues?connection=shop"),
    ("demo-queue", "/queue?connection=shop&name=shipping"),
    (
        "demo-dead-letters",
        "/queue?connection=shop&name=dead-letters",
    ),
    ("demo-timeline", "/timeline?connection=shop"),
];

async fn start(command: Run) -> (Service, Browser) {
    let console = Service::start(command);
    let browser = Browser::start(&console).await;
    browser.open("/").await;
    browser.sees("#verdict", &["vhost"]).await;
    (console, browser)
}

/// The text of each visible element that the selector finds and that is not wholly on the screen.
async fn cut_off(browser: &Browser, selector: &str, is_height_tested: bool) -> serde_json::Value {
    let script = format!(
        "const {{ clientWidth, clientHeight }} = document.documentElement;
        return [...document.querySelectorAll({})].filter((element) => {{
            const box = element.getBoundingClientRect();
            const isTooLow = {is_height_tested} && (box.top < 0 || box.bottom > clientHeight);
            return element.checkVisibility() && (box.left < 0 || box.right > clientWidth || isTooLow);
        }}).map((element) => element.innerText)",
        json!(selector)
    );
    browser.run_script(&script).await
}

#[tokio::test(flavor = "multi_thread")]
async fn every_screen_fits_a_phone_and_speaks_of_no_command_line() {
    let (_console, browser) = start(unrouted("serve --demo --listen 127.0.0.1:0")).await;
    // The demo's second connection has its own first check.
    browser.open("/?connection=shop").await;
    browser.sees("#verdict", &["vhost"]).await;
    for (name, path) in SCREENS {
        browser.resize(PHONE.0, PHONE.1).await;
        browser.open(path).await;
        let text = browser.text("main").await;
        assert!(!text.contains("Nothing to show"), "{path}: {text}");
        assert!(
            !text.contains('`') && !text.contains(" --"),
            "{path}: {text}"
        );
        let parts = "td, .card, .notice, .button, button, input, p";
        assert_eq!(cut_off(&browser, parts, false).await, json!([]), "{path}");
        if std::env::var_os("UNROUTED_SCREENSHOTS").is_some() {
            browser.resize(DESKTOP.0, DESKTOP.1).await;
            browser.open(path).await;
            browser.screenshot(name).await;
        }
    }

    for (width, height) in [PHONE, (DESKTOP.0, 600)] {
        browser.resize(width, height).await;
        browser
            .open("/exchanges?connection=shop&sort=name&reverse=1")
            .await;
        browser.click("tr:last-child .menu summary").await;
        browser.sees(".menu[open]", &["New binding", "Catch"]).await;
        // The browser tells the page's script of the open menu a moment later.
        let fits = async || cut_off(&browser, ".items", true).await == json!([]);
        until("the whole menu is on the screen", fits).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_graph_opens_readable_and_the_default_exchange_has_a_name() {
    let numbered = |number| format!("a-queue-with-a-name-of-the-usual-length-{number}");
    let queue = |number| json!({"vhost": "/", "name": numbered(number), "arguments": {}});
    let binding = |number| {
        json!({
            "vhost": "/", "source": "amq.topic", "routing_key": numbered(number),
            "destination": numbered(number), "destination_type": "queue", "arguments": {},
        })
    };
    let definitions = json!({
        "exchanges": [],
        "queues": Vec::from_iter((0..33).map(queue)),
        "bindings": Vec::from_iter((0..33).map(binding)),
    });
    let serve = unrouted("serve --listen 127.0.0.1:0 --from");
    let (_console, browser) = start(serve.file("definitions.json", definitions.to_string())).await;

    browser.follow("Routing").await;
    let label_pixels = "return 12 * document.querySelector('#graph .name').getScreenCTM().a";
    assert!(browser.run_script(label_pixels).await.as_f64().unwrap() >= 11.0);
    browser.screenshot("large-graph").await;
    let fills_window = "return document.getElementById('graph').clientWidth > innerWidth - 20";
    assert_eq!(browser.run_script(fills_window).await, false);
    browser.click("[data-zoom=window]").await;
    assert_eq!(browser.run_script(fills_window).await, true);
    browser.screenshot("full-window").await;
    browser.click("[data-zoom=window]").await;

    // Enter here only chooses the exchange, until there is a key to trace.
    browser.fill("through", "(default)\n").await;
    browser.sees("#graph", &["(default)"]).await;
    assert_eq!(browser.text("#trace-result").await, "");
    browser.fill("key", &format!("{}\n", numbered(7))).await;
    browser.sees("#trace-result", &["Routed"]).await;

    browser.open("/exchanges?q=(default)").await;
    assert_eq!(browser.text("tbody .name").await, "(default)");
}
