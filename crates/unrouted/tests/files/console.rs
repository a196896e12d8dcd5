//! The console over files, and where it agrees to listen.

use serde_json::json;

use crate::support::{Scratch, Service, http, unrouted, until};

async fn ready(console: &Service) {
    until("the pages are indexed", async || {
        console.get("/").await.0 == 200
    })
    .await;
}

#[tokio::test]
async fn the_demo_shows_the_incident_and_writes_nothing() {
    let console = Service::start(unrouted("serve --demo --listen 127.0.0.1:0"));
    ready(&console).await;
    for (path, shows) in [
        ("/", "Messages do not go where they should"),
        ("/exchanges", "1 fault"),
        ("/routing", "edge dead"),
        ("/queues?q=shipping", "dead binding"),
        ("/findings", "does not route"),
        ("/repair", "There is no broker to write to"),
        ("/timeline", "A recording is one moment"),
        ("/journal", "A recording has no journal"),
    ] {
        let (status, page) = console.get(path).await;
        assert!(
            status == 200 && page.contains(shows) && page.contains("Demo incident"),
            "{path}: {page}"
        );
        assert!(
            !page.contains("//") && !page.contains("style="),
            "{path} needs what the policy forbids"
        );
    }
    let answer = http()
        .build()
        .unwrap()
        .post(format!("{}/repair", console.url))
        .send()
        .await
        .unwrap();
    assert_eq!(answer.status(), 403);
    assert!(
        answer.headers()["content-security-policy"]
            .to_str()
            .unwrap()
            .starts_with("default-src 'none';")
    );
    assert_eq!(console.get("/queue?name=%ff").await.0, 404);
}

#[tokio::test]
async fn a_large_vhost_is_paged_and_its_graph_asks_for_a_start() {
    let names = || (0..300).map(|number| format!("q{number:03}"));
    let bind = |queue| json!({"source": "big", "vhost": "/", "destination": queue, "destination_type": "queue", "routing_key": queue, "arguments": {}});
    let definitions = json!({
        "exchanges": [{"name": "big", "vhost": "/", "type": "direct", "arguments": {}}],
        "queues": Vec::from_iter(names().map(|name| json!({"name": name, "vhost": "/", "arguments": {}}))),
        "bindings": Vec::from_iter(names().map(bind)),
    });
    let console = Service::start(
        unrouted("serve --listen 127.0.0.1:0 --from").file("big.json", definitions.to_string()),
    );
    ready(&console).await;
    for (path, shows, lacks) in [
        ("/routing", "Choose an exchange to start from", "q007"),
        (
            "/routing?through=big",
            "Trace a key, and only its path is drawn",
            "q007",
        ),
        (
            "/routing?through=big&key=q007&test=1",
            "edge binding lit",
            "q008",
        ),
        (
            "/routing?through=amq.default&key=q007&test=1",
            "queue lit",
            "q008",
        ),
        ("/queues?page=2", "q050", "q049"),
        ("/queues?reverse=1", "q299", "q000"),
        ("/bindings?exchange=big&q=Q12&page=99", "q120", "q130"),
    ] {
        let (_, page) = console.get(path).await;
        assert!(
            page.contains(shows) && !page.contains(lacks),
            "{path}: {page}"
        );
    }
}

#[tokio::test]
async fn beyond_loopback_it_needs_tls_or_a_proxy() {
    unrouted("serve --demo --listen 0.0.0.0:0")
        .run()
        .exits(2)
        .says(&["--listen-cert-file", "--behind-proxy"]);
    unrouted("serve --demo --listen 127.0.0.1:0 --behind-proxy")
        .run()
        .exits(2)
        .says(&["--public-url"]);
    let public =
        unrouted("serve --listen 127.0.0.1:0 --public-url https://console.example --from -");
    public.run().exits(2).says(&["no accounts to sign in with"]);

    let (own, scratch) = (
        rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap(),
        Scratch::new(),
    );
    let files = [
        "--listen-cert-file".into(),
        scratch.write("cert", own.cert.pem()),
        "--listen-key-file".into(),
        scratch.write("key", own.signing_key.serialize_pem()),
    ];
    let console = Service::start(unrouted("serve --demo --listen 127.0.0.1:0").args(files));
    let client = http()
        .tls_certs_only([reqwest::Certificate::from_der(own.cert.der()).unwrap()])
        .build()
        .unwrap();
    assert!(console.url.starts_with("https:"));
    assert_eq!(
        client
            .get(format!("{}/journal", console.url))
            .send()
            .await
            .unwrap()
            .status(),
        200
    );
}
