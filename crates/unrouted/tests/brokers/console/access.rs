use serde_json::Value;
use unrouted_lab::{Client, Damage, Fault, Node, Reach, teaching};

use super::browser::Browser;
use super::{Script, add_user, answer, journal, serve};
use crate::support::{Scratch, Service, unrouted, until};
use crate::{ANY, start};

const PAGES: [&str; 12] = [
    "/?",
    "/exchanges?",
    "/routing?through=orders&test=1&key=salary&meant=payslips&",
    "/bindings?exchange=orders&",
    "/publish?exchange=orders&key=salary&",
    "/queues?",
    "/queue?name=billing&",
    "/findings?",
    "/repair?",
    "/timeline?",
    "/journal?",
    "/journal.csv?",
];

#[tokio::test(flavor = "multi_thread")]
async fn people_see_and_do_only_what_their_accounts_may() {
    let (cluster, scratch) = (start(ANY, None, 1).await, Scratch::new());
    let (node, path) = (&cluster.nodes()[0], scratch.path("journal.sqlite"));
    teaching::declare(node).await.unwrap();
    node.add_vhost("hush").await.unwrap();
    let mut hidden = Client::connect(node, "hush").await.unwrap();
    hidden
        .exchange("orders", "topic", &Value::Null)
        .await
        .unwrap();
    hidden.queue("payslips", &Value::Null).await.unwrap();
    for key in ["salary", "hush.bonus"] {
        hidden
            .bind("orders", "payslips", key, &Value::Null)
            .await
            .unwrap();
    }
    let (fault, reach) = (Fault::named("trie-binding").unwrap(), Reach::AllNodes);
    node.damage(&[Damage {
        fault,
        reach,
        vhost: "hush",
        exchange: "orders",
        queue: "payslips",
        key: "hush.bonus",
    }])
    .await
    .unwrap();
    for (user, tags) in [("reader", "management"), ("monitor", "monitoring")] {
        add_user(node, user, tags, "^$").await;
    }
    let console = Service::start(serve(node).args(["--journal", &path]));

    // The twin: with a permission, all of it shows.
    let guest = Script::sign_in(&console, "guest").await;
    for page in &PAGES[..3] {
        assert!(
            guest
                .get(&format!("{page}vhost=%2F"))
                .await
                .1
                .contains("hush")
        );
    }
    assert!(guest.get(PAGES[2]).await.1.contains("connect to vhost"));
    assert_eq!(
        guest
            .post("/publish?vhost=hush&exchange=orders", "key=salary")
            .await
            .0,
        200
    );

    for user in ["reader", "monitor"] {
        let script = Script::sign_in(&console, user).await;
        for page in PAGES {
            let (status, text) = script.get(&format!("{page}vhost=%2F")).await;
            assert!(
                status == 200 && !text.contains("hush") && !text.contains("dead binding."),
                "{user} {page} {status} {text}"
            );
            let (status, text) = script.get(&format!("{page}vhost=hush")).await;
            assert!(
                status == 403 && !text.contains("bonus"),
                "{user} {page} {status}"
            );
        }
        let download = script
            .request("GET", "/snapshot.json.gz")
            .send()
            .await
            .unwrap();
        assert_eq!(download.status(), if user == "reader" { 403 } else { 200 });
        if user != "reader" {
            let report = unrouted("check --from -")
                .stdin(download.bytes().await.unwrap())
                .json()
                .exits(0)
                .value();
            assert_eq!(report["counts"]["vhosts"], 1);
        }
        writes_are_the_brokers_to_refuse(node, &script).await;
        let recorded = [
            "publish refused",
            "repair refused",
            "publish channel-error",
            "bind failed",
            "unbind failed",
            "delete-exchange failed",
            "get failed",
        ];
        let own: Vec<String> = journal(&path)
            .iter()
            .filter_map(|entry| Some(entry.strip_prefix(user)?.trim().into()))
            .collect();
        assert_eq!(own[..7], recorded);
    }
    assert!(
        !hidden
            .reaches("orders", "hush.bonus", &Value::Null, "payslips")
            .await
            .unwrap()
    );

    let browser = Browser::start(&console).await;
    browser.sign_in(&console, "reader").await;
    browser.open("/queues?vhost=hush").await;
    browser
        .sees("main", &["Not allowed", "no permission"])
        .await;
    browser.photograph("no-permission").await;
    browser.open("/journal").await;
    assert!(
        browser
            .text("tbody bdi")
            .await
            .lines()
            .all(|actor| actor == "reader")
    );
    assert_eq!(browser.run("return document.cookie").await, "");
    browser.press(".account form button").await;
    browser.open("/queues").await;
    browser.sees("h1", &["Sign in"]).await;

    the_api_alone_shows_no_false_calm(node).await;
    requests_from_elsewhere_are_turned_away(&guest, &path).await;
    sign_ins_are_limited_and_expire(node, &console).await;
}

async fn writes_are_the_brokers_to_refuse(node: &Node, script: &Script) {
    let before = node.api("GET", "definitions", None).await.unwrap();
    assert_eq!(
        script
            .post("/publish?vhost=hush&exchange=orders", "key=salary")
            .await
            .0,
        403
    );
    assert_eq!(script.post("/repair?vhost=hush", "reason=why").await.0, 403);
    for (path, fields) in super::guards::WRITES.into_iter().take(5) {
        let (_, page) = script.post(path, &format!("{fields}&reason=why")).await;
        assert!(
            page.contains("ACCESS_REFUSED") || page.contains("401"),
            "{path}: {:?}",
            page.split_once("<main").map(|(_, main)| main)
        );
    }

    for path in ["/repair", "/freeze", "/thaw"] {
        let (status, page) = script.post(path, "reason=why").await;
        assert!(
            status == 403 && page.contains("administrator tag"),
            "{path}"
        );
    }
    assert_eq!(node.api("GET", "definitions", None).await.unwrap(), before);
}

async fn requests_from_elsewhere_are_turned_away(script: &Script, path: &str) {
    let (before, form) = (
        journal(path),
        format!("token={}&key=order.created.eu", script.token),
    );
    let publish = || script.request("POST", "/publish?exchange=orders");
    for (request, status) in [
        (publish().body("key=order.created.eu"), 403),
        (
            publish().body(form.replace(&script.token, &"0".repeat(64))),
            403,
        ),
        (
            publish()
                .body(form.clone())
                .header("origin", "http://127.0.0.1:1"),
            403,
        ),
        (
            publish()
                .body(form.clone())
                .header("sec-fetch-site", "same-site"),
            403,
        ),
        (
            publish()
                .body(form.clone())
                .header("host", "rebound.example"),
            421,
        ),
        (
            publish().body(format!("{form}&body={}", "x".repeat(1 << 20))),
            413,
        ),
        (
            script.request("GET", &format!("/publish?exchange=orders&{form}")),
            200,
        ),
    ] {
        assert_eq!(answer(request).await.0, status);
    }
    assert_eq!(journal(path), before);
    assert!(
        answer(publish().body(form).header("origin", &script.site))
            .await
            .1
            .contains("Confirmed")
    );
}

async fn sign_ins_are_limited_and_expire(node: &Node, console: &Service) {
    let attempt = async |console: &Service, user: &str, password: &str| {
        let request = crate::support::http()
            .build()
            .unwrap()
            .post(format!("{}/sign-in", console.url));
        request
            .body(format!("username={user}&password={password}"))
            .send()
            .await
            .unwrap()
    };
    for _ in 0..5 {
        assert_eq!(attempt(console, "monitor", "wrong").await.status(), 401);
    }
    assert_eq!(attempt(console, "monitor", "monitor").await.status(), 429);

    let public = Service::start(serve(node).args([
        "--behind-proxy",
        "--public-url",
        "https://console.example",
        "--session-lifetime",
        "1s",
    ]));
    assert_eq!(attempt(&public, "guest", "guest").await.status(), 403);
    let signed_in = attempt(&public, "reader", "reader").await;
    let (cookie, attributes) = signed_in.headers()["set-cookie"]
        .to_str()
        .unwrap()
        .split_once("; ")
        .unwrap();
    assert_eq!(
        attributes,
        "Path=/; Max-Age=1; HttpOnly; SameSite=Lax; Secure"
    );
    let kept = Script {
        site: public.url.clone(),
        cookie: cookie.into(),
        token: String::new(),
    };
    until("the session has expired", async || {
        kept.get("/journal").await.0 == 303
    })
    .await;
}

async fn the_api_alone_shows_no_false_calm(node: &Node) {
    let console = Service::start(
        unrouted("serve --listen 127.0.0.1:0 --interval 1s --declared-only --vhost /")
            .args(crate::api(node)),
    );
    let reader = Script::sign_in(&console, "reader").await;
    let loss_shows = until("the verdict tells of the loss", async || {
        reader.get("/").await.1.contains("<h1>Losing messages")
    });
    tokio::select! { () = loss_shows => {} never = teaching::keep_publishing(node) => match never {} }
    let (_, page) = reader.get("/").await;
    assert!(
        page.contains("watches only vhost") && !page.contains("0.0/s"),
        "{page}"
    );
    assert_eq!(
        Script::sign_in(&console, "guest")
            .await
            .get("/?vhost=hush")
            .await
            .0,
        404
    );
}
