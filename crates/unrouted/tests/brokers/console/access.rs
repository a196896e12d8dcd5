//! The console's sign-in, its permissions, and its defences against other sites.
//!
//! The secret vhost is `hush`, in which only `guest` has a permission. The users `reader` and
//! `monitor` may see the vhost `/`, but write nothing. The one test runs each function below as a
//! step, in order.

use reqwest::Method;
use unrouted_lab::{Node, teaching};

use super::browser::Browser;
use super::client::{ConsoleClient, FetchedPage, try_sign_in};
use super::{WRITES, add_user, journal_lines, serve};
use crate::harness::{
    RabbitVersion, TestBroker, TestClient, TestJournal, admin, api, kill_topic_binding,
};
use crate::support::{Service, unrouted, until};

/// Each page's address ends in `?` or `&`, so that `vhost=` can follow.
const OVERVIEW: &str = "/?";
const EXCHANGES: &str = "/exchanges?";
const KEY_TESTER: &str = "/routing?through=orders&test=1&key=salary&meant=payslips&";
const PAGES: [&str; 16] = [
    OVERVIEW,
    EXCHANGES,
    KEY_TESTER,
    "/bindings?exchange=orders&",
    "/publish?exchange=orders&key=salary&",
    "/routing?through=orders&test=1&key=salary&meant=payslips&at=0s&",
    "/catch?exchange=metrics&",
    "/get?name=billing&",
    "/replay?name=billing&",
    "/queues?",
    "/queue?name=billing&",
    "/findings?",
    "/repair?",
    "/timeline?",
    "/journal?",
    "/journal.csv?",
];
const PUBLISH_TO_SECRET_VHOST: &str = "/publish?vhost=hush&exchange=orders";

#[tokio::test(flavor = "multi_thread")]
async fn people_see_and_do_only_what_their_accounts_may() {
    let broker = TestBroker::private(RabbitVersion::any()).await;
    let node = broker.node();
    teaching::declare(node).await.unwrap();
    // A look at an empty queue needs no permission to read it.
    broker.client().await.publish("", "billing").await;
    let mut secret_vhost_client = declare_secret_vhost(node).await;
    // The pattern `^$` matches no name, so these users may not change or read any object.
    add_user(node, "reader", "management", "^$").await;
    add_user(node, "monitor", "monitoring", "^$").await;
    let journal = TestJournal::new();
    let console = Service::start(serve(node).args(["--journal", &journal.path()]));

    let guest = ConsoleClient::sign_in(&console, "guest").await;
    a_permitted_user_sees_the_secret_vhost(&guest).await;
    for user in ["reader", "monitor"] {
        let client = ConsoleClient::sign_in(&console, user).await;
        no_page_reveals_the_secret_vhost(&client).await;
        every_write_is_refused(node, &client).await;
        the_refused_writes_are_recorded(&journal, user);
    }
    let is_repaired = secret_vhost_client
        .reaches("orders", "hush.bonus", "payslips")
        .await;
    assert!(!is_repaired);
    a_snapshot_needs_the_monitoring_tag(&console).await;
    a_reader_signs_in_and_out_in_a_browser(&console).await;
    losses_show_without_node_access(node).await;
    requests_from_other_sites_are_refused(&guest, &journal).await;
    failed_sign_ins_are_limited(&console).await;
    a_public_console_refuses_guest_and_ends_sessions(node).await;
}

/// The vhost `hush`, in which only `guest` has a permission. It has one dead binding.
async fn declare_secret_vhost(node: &Node) -> TestClient {
    let mut client = TestClient::in_new_vhost(node, "hush").await;
    client.exchange("orders", "topic").await;
    client.queue("payslips").await;
    client.bind("orders", "payslips", "salary").await;
    client.bind("orders", "payslips", "hush.bonus").await;
    kill_topic_binding(node, "hush", "orders", "payslips", "hush.bonus").await;
    client
}

/// A control for the next step: the pages do show the vhost to a user who may see it.
async fn a_permitted_user_sees_the_secret_vhost(guest: &ConsoleClient) {
    for page in [OVERVIEW, EXCHANGES, KEY_TESTER] {
        guest.get(&format!("{page}vhost=%2F")).await.shows("hush");
    }
    guest.get(KEY_TESTER).await.shows("connect to vhost");
    let published = guest.post(PUBLISH_TO_SECRET_VHOST, "key=salary").await;
    published.has_status(200);
}

async fn no_page_reveals_the_secret_vhost(client: &ConsoleClient) {
    for page in PAGES {
        let permitted = client.get(&format!("{page}vhost=%2F")).await;
        permitted.has_status(200).never_shows("hush");
        permitted.never_shows("1 dead binding");
        let forbidden = client.get(&format!("{page}vhost=hush")).await;
        forbidden.has_status(403).never_shows("bonus");
    }
}

async fn every_write_is_refused(node: &Node, client: &ConsoleClient) {
    let definitions = admin::get(node, "definitions").await;
    let publish = client.post(PUBLISH_TO_SECRET_VHOST, "key=salary").await;
    publish.has_status(403);
    let repair = client.post("/repair?vhost=hush", "reason=why").await;
    repair.has_status(403);

    let [checked_by_broker @ .., _repair] = WRITES;
    for (path, fields) in checked_by_broker {
        let form = format!("{fields}&reason=why");
        let mut page = client.post(path, &form).await.text;
        if path.starts_with("/replay") {
            page = client.get_after_look(path).await.text;
        }
        let is_refused_by_broker = page.contains("ACCESS_REFUSED") || page.contains("401");
        assert!(is_refused_by_broker, "{path}: {page}");
    }
    for path in ["/repair", "/freeze", "/thaw"] {
        let page = client.post(path, "reason=why").await;
        page.has_status(403).shows("administrator tag");
    }
    assert_eq!(admin::get(node, "definitions").await, definitions);
}

fn the_refused_writes_are_recorded(journal: &TestJournal, user: &str) {
    let expected = [
        "publish refused",
        "repair refused",
        "publish channel-error",
        "bind failed",
        "unbind failed",
        "delete-exchange failed",
        "get failed",
    ]
    .map(|entry| format!("{user} {entry}"));
    let mut recorded = journal_lines(journal);
    recorded.retain(|line| line.starts_with(user));
    assert_eq!(recorded[..expected.len()], expected);
}

async fn a_snapshot_needs_the_monitoring_tag(console: &Service) {
    let reader = ConsoleClient::sign_in(console, "reader").await;
    reader.get("/snapshot.json.gz").await.has_status(403);

    let monitor = ConsoleClient::sign_in(console, "monitor").await;
    let request = monitor.request(Method::GET, "/snapshot.json.gz");
    let download = request.send().await.unwrap();
    assert_eq!(download.status(), 200);
    let snapshot = download.bytes().await.unwrap();
    let report = unrouted("check --from -").stdin(snapshot).json().exits(0);
    assert_eq!(report.value()["counts"]["vhosts"], 1);
}

async fn a_reader_signs_in_and_out_in_a_browser(console: &Service) {
    let browser = Browser::start(console).await;
    browser.sign_in(console, "reader").await;
    browser.open("/queues?vhost=hush").await;
    browser
        .sees("main", &["Not allowed", "no permission"])
        .await;
    browser.screenshot("no-permission").await;

    browser.open("/journal").await;
    let actors = browser.text("tbody bdi").await;
    assert!(actors.lines().all(|actor| actor == "reader"), "{actors}");
    assert_eq!(browser.run_script("return document.cookie").await, "");

    browser.click_through(".account form button").await;
    browser.open("/queues").await;
    browser.sees("h1", &["Sign in"]).await;
}

/// With only the API, no check explains why messages are lost. So the overview's headline must come
/// from the broker's counters.
async fn losses_show_without_node_access(node: &Node) {
    let serve = unrouted("serve --listen 127.0.0.1:0 --interval 1s --declared-only --vhost /");
    let console = Service::start(serve.args(api(node)));
    let reader = ConsoleClient::sign_in(&console, "reader").await;
    let shows_loss = async || reader.get("/").await.text.contains("<h1>Losing messages");
    tokio::select! {
        () = until("the verdict tells of the loss", shows_loss) => {}
        never = teaching::keep_publishing(node) => match never {},
    }
    let overview = reader.get("/").await;
    overview.shows("watches only vhost");
    // What stands before the zero tells it from a rate such as 10.0.
    overview.never_shows(">0.0/s").never_shows(" 0.0/s");

    let guest = ConsoleClient::sign_in(&console, "guest").await;
    // This console reads only `/`, so even `guest` finds no other vhost.
    guest.get("/?vhost=hush").await.has_status(404);
}

async fn requests_from_other_sites_are_refused(client: &ConsoleClient, journal: &TestJournal) {
    const PUBLISH: &str = "/publish?exchange=orders";
    let entries_before = journal_lines(journal);
    let publish = |form: &str| client.request(Method::POST, PUBLISH).body(form.to_owned());
    let without_token = "key=order.created.eu";
    let wrong_token = format!("token={}&{without_token}", "0".repeat(64));
    let valid = format!("token={}&{without_token}", client.token);
    // The console accepts a request body of at most 1 MiB.
    let too_large = format!("{valid}&body={}", "x".repeat(1 << 20));
    for (request, status) in [
        (publish(without_token), 403),
        (publish(&wrong_token), 403),
        // Another origin, a site that is related but not the same, and another host name.
        (publish(&valid).header("origin", "http://127.0.0.1:1"), 403),
        (publish(&valid).header("sec-fetch-site", "same-site"), 403),
        (publish(&valid).header("host", "rebound.example"), 421),
        (publish(&too_large), 413),
    ] {
        FetchedPage::fetch(request).await.has_status(status);
    }
    // A GET only fills in the form, and a page without a form accepts no POST.
    let filled_in = client.get(&format!("{PUBLISH}&{valid}")).await;
    filled_in.has_status(200);
    client.post("/queues", "").await.has_status(404);
    assert_eq!(journal_lines(journal), entries_before);

    let from_this_site = publish(&valid).header("origin", &client.site);
    FetchedPage::fetch(from_this_site).await.shows("Confirmed");
}

async fn failed_sign_ins_are_limited(console: &Service) {
    // After five failures from one address for one user, even the right password gets 429.
    for _ in 0..5 {
        assert_eq!(try_sign_in(console, "monitor", "wrong").await.status(), 401);
    }
    let with_right_password = try_sign_in(console, "monitor", "monitor").await;
    assert_eq!(with_right_password.status(), 429);
}

async fn a_public_console_refuses_guest_and_ends_sessions(node: &Node) {
    let serve = serve(node)
        .args(["--behind-proxy", "--public-url", "https://console.example"])
        .args(["--session-lifetime", "1s"]);
    let console = Service::start(serve);
    // The broker allows `guest` only locally, but would see the console's address for everybody.
    assert_eq!(try_sign_in(&console, "guest", "guest").await.status(), 403);

    let signed_in = try_sign_in(&console, "reader", "reader").await;
    let cookie = signed_in.headers()["set-cookie"].to_str().unwrap();
    let (_, attributes) = cookie.split_once("; ").unwrap();
    assert_eq!(
        attributes,
        "Path=/; Max-Age=1; HttpOnly; SameSite=Lax; Secure"
    );
    // A browser would drop the cookie. This client keeps it, so the server must end the session.
    let client = ConsoleClient::with_cookie_of(&console, &signed_in);
    let is_redirected = async || client.get("/journal").await.status == 303;
    until("the session has expired", is_redirected).await;
}
