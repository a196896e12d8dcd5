//! The console when it shows files: its pages, its routes, and where it agrees to listen.
//!
//! A recording is a file that the console shows in place of a live broker. `--demo` shows a
//! built-in one.

mod journeys;
mod wording;

use reqwest::{Method, RequestBuilder};
use serde_json::json;

use crate::support::{Run, Scratch, Service, http, unrouted, until};

const SERVE_DEMO: &str = "serve --demo --listen 127.0.0.1:0";

/// Starts a console, and waits until it has indexed its data.
async fn start(command: Run) -> Service {
    let console = Service::start(command);
    let is_ready = async || console.get("/").await.0 == 200;
    until("the overview is ready", is_ready).await;
    console
}

fn request(console: &Service, method: Method, path: &str) -> RequestBuilder {
    let client = http().build().unwrap();
    client.request(method, format!("{}{path}", console.url))
}

async fn status(request: RequestBuilder) -> u16 {
    request.send().await.unwrap().status().as_u16()
}

#[tokio::test]
async fn the_demo_shows_the_incident_on_every_page() {
    let console = start(unrouted(SERVE_DEMO)).await;
    for (path, phrase) in [
        ("/", "dead binding"),
        ("/exchanges", "1 fault"),
        ("/routing", "edge dead"),
        ("/queues?q=shipping", "dead binding"),
        ("/findings", "does not route"),
        ("/repair", "There is no broker to write to"),
        ("/timeline", "A recording has no timeline"),
        ("/journal", "A recording has no journal"),
    ] {
        let (status, page) = console.get(path).await;
        assert_eq!(status, 200, "{path}");
        assert!(page.contains(phrase), "{path}: {page}");
        assert!(page.contains("Demo incident"), "{path}: {page}");
        // The content security policy would block both another host's files and inline styles.
        assert!(!page.contains("//"), "{path} refers to another host");
        assert!(!page.contains("style="), "{path} has an inline style");
    }
}

#[tokio::test]
async fn each_method_and_path_gets_its_status_and_the_security_headers() {
    let console = start(unrouted(SERVE_DEMO)).await;
    for (method, path, expected) in [
        (Method::HEAD, "/queues", 200),
        (Method::GET, "/console.css", 200),
        (Method::GET, "/nowhere", 404),
        (Method::GET, "/queues/", 404),
        (Method::GET, "/thaw", 404),
        // A recording has no accounts, and refuses every form.
        (Method::GET, "/sign-in", 404),
        (Method::POST, "/repair", 403),
        (Method::POST, "/queues", 403),
        (Method::POST, "/nowhere", 403),
        (Method::PUT, "/bind", 405),
        (Method::DELETE, "/nowhere", 405),
        (Method::PUT, "/healthz", 200),
    ] {
        let case = format!("{method} {path}");
        let response = request(&console, method, path).send().await.unwrap();
        assert_eq!(response.status(), expected, "{case}");
        let policy = &response.headers()["content-security-policy"];
        assert!(
            policy.as_bytes().starts_with(b"default-src 'none';"),
            "{case}"
        );
    }
}

#[tokio::test]
async fn only_the_health_check_answers_to_another_host_name() {
    let console = start(unrouted(SERVE_DEMO)).await;
    // 421 is Misdirected Request.
    for (path, expected) in [
        ("/", 421),
        ("/nowhere", 421),
        ("/console.js", 421),
        ("/healthz", 200),
    ] {
        let request = request(&console, Method::GET, path).header("host", "other.example");
        assert_eq!(status(request).await, expected, "{path}");
    }
}

#[tokio::test]
async fn a_name_that_is_not_utf8_reaches_the_page_unchanged() {
    let console = start(unrouted(SERVE_DEMO)).await;
    let (status, page) = console.get("/queue?name=%ff").await;
    assert_eq!(status, 404);
    assert!(page.contains(r"\xff"), "{page}");
}

/// A direct exchange `big`, with the queues `q000` to `q299` each bound by its own name.
fn large_definitions() -> String {
    let mut queues = Vec::new();
    let mut bindings = Vec::new();
    for number in 0..300 {
        let name = format!("q{number:03}");
        queues.push(json!({"name": name, "vhost": "/", "arguments": {}}));
        bindings.push(json!({
            "source": "big",
            "vhost": "/",
            "destination": name,
            "destination_type": "queue",
            "routing_key": name,
            "arguments": {},
        }));
    }
    let exchange = json!({"name": "big", "vhost": "/", "type": "direct", "arguments": {}});
    json!({"exchanges": [exchange], "queues": queues, "bindings": bindings}).to_string()
}

#[tokio::test]
async fn a_large_vhost_is_paged_and_its_graph_asks_for_a_start() {
    let serve = unrouted("serve --listen 127.0.0.1:0 --from").file("big.json", large_definitions());
    let console = start(serve).await;
    let shows_only = async |path: &str, present: &str, absent: &str| {
        let (_, page) = console.get(path).await;
        assert!(page.contains(present), "{path}: {page}");
        assert!(!page.contains(absent), "{path}: {page}");
    };
    shows_only("/routing", "Choose an exchange to start from", "q007").await;
    shows_only("/routing?through=big", "draw only its path", "q007").await;
    let traced = "/routing?key=q007&test=1";
    shows_only(&format!("{traced}&through=big"), "edge binding lit", "q008").await;
    shows_only(
        &format!("{traced}&through=amq.default"),
        "queue lit",
        "q008",
    )
    .await;
    // A page has 50 rows.
    shows_only("/queues?page=2", "q050", "q049").await;
    shows_only("/queues?reverse=1", "q299", "q000").await;
    // The search ignores case, and a page number beyond the end still shows its results.
    shows_only("/bindings?exchange=big&q=Q12&page=99", "q120", "q130").await;
}

#[test]
fn beyond_loopback_it_needs_tls_or_a_proxy_and_a_live_broker() {
    unrouted("serve --demo --listen 0.0.0.0:0")
        .run()
        .exits(2)
        .says(&["--listen-cert-file", "--behind-proxy"]);
    unrouted("serve --demo --listen 127.0.0.1:0 --behind-proxy")
        .run()
        .exits(2)
        .says(&["--public-url"]);
    unrouted("serve --listen 127.0.0.1:0 --public-url https://console.example --from -")
        .run()
        .exits(2)
        .says(&["no accounts to sign in with"]);
}

#[tokio::test]
async fn with_a_certificate_it_serves_https() {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let scratch = Scratch::new();
    let certificate_file = scratch.write("cert", identity.cert.pem());
    let key_file = scratch.write("key", identity.signing_key.serialize_pem());
    let serve = unrouted(SERVE_DEMO)
        .args(["--listen-cert-file", &certificate_file])
        .args(["--listen-key-file", &key_file]);
    let console = Service::start(serve);
    assert!(console.url.starts_with("https:"));

    let certificate = reqwest::Certificate::from_der(identity.cert.der()).unwrap();
    let client = http().tls_certs_only([certificate]).build().unwrap();
    let journal = client.get(format!("{}/journal", console.url));
    assert_eq!(status(journal).await, 200);
}
