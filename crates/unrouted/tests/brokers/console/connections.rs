//! One console for several brokers, each with its own sign-in.

use serde_json::json;
use unrouted_lab::{Node, Options};

use super::add_user;
use super::browser::Browser;
use super::client::ConsoleClient;
use crate::harness::{RabbitVersion, TestBroker, admin, kill_topic_binding};
use crate::support::{Service, free_port, http, unrouted};

fn connection(name: &str, node: &Node) -> String {
    format!(
        "[connections.{name}]\napi = {:?}\ndist = {:?}\ncookie_file = {:?}\n",
        node.api_url(),
        node.dist_address(),
        node.cookie_file()
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn each_connection_needs_its_own_sign_in_and_the_worst_comes_first() {
    let mut with_shovel = Options::default();
    with_shovel.plugins.push("rabbitmq_shovel".into());
    let healthy = TestBroker::private_with(RabbitVersion::any(), with_shovel).await;
    let damaged = TestBroker::private(RabbitVersion::any()).await;
    let mut of_healthy = healthy.client().await;
    of_healthy.bound_queue("amq.topic", "inbox", "a.b").await;
    // Two lab brokers have the same names, and with the same exchanges they would pass for one.
    of_healthy.exchange("only-here", "fanout").await;
    let mut of_damaged = damaged.client().await;
    of_damaged.bound_queue("amq.topic", "payslips", "a.b").await;
    kill_topic_binding(damaged.node(), "/", "amq.topic", "payslips", "a.b").await;
    for broker in [&healthy, &damaged] {
        add_user(broker.node(), "on-call", "administrator", ".*").await;
    }
    let config = format!(
        "{}{}[connections.absent]\napi = 'http://127.0.0.1:{port}'\n\
         [connections.without-api]\ndist = '127.0.0.1:{port}'\n",
        connection("eu", healthy.node()),
        connection("us", damaged.node()),
        port = free_port()
    );
    let serve = unrouted("serve --listen 127.0.0.1:0 --interval 1s --all-connections --config");
    let console = Service::start(serve.file("config.toml", config));
    let browser = Browser::start(&console).await;

    browser.open("/").await;
    browser.sees("h1", &["All connections"]).await;
    browser.follow("eu").await;
    browser.screenshot("sign-in-to-one").await;
    browser.send_sign_in_form("on-call").await;
    browser.sees("#verdict", &["OK"]).await;
    one_session_gives_nothing_of_another(&console, &browser).await;
    assert_eq!(of_damaged.depth("payslips").await, 0);

    browser.open("/queues?connection=eu").await;
    browser.click("#switcher summary").await;
    browser.follow("us").await;
    browser.send_sign_in_form("on-call").await;
    browser.sees("#list", &["payslips"]).await;
    browser.follow("All connections").await;
    assert_eq!(
        browser.text("#connections td:nth-child(-n+2)").await,
        "us\nFault\nabsent\nUnknown\nwithout-api\nNot watched\neu\nOK"
    );
    browser.screenshot("connections").await;

    // A form goes to the broker of its own page.
    browser
        .open("/publish?connection=eu&exchange=amq.topic&key=a.b")
        .await;
    browser.submit().await;
    assert_eq!(of_healthy.depth("inbox").await, 1);

    let shovel = json!({"value": {
        "src-uri": "amqp://", "src-queue": "inbox",
        "dest-uri": damaged.node().amqp_uri(),
        "dest-exchange": "amq.direct", "dest-exchange-key": "salary",
    }});
    of_damaged.bind("amq.direct", "payslips", "salary").await;
    admin::put(healthy.node(), "parameters/shovel/%2F/across", shovel).await;
    of_damaged.wait_for_depth("payslips", 1).await;
    a_journey_goes_on_only_where_the_user_is_signed_in(&browser).await;
    browser.follow("All connections").await;
    admin::pause(healthy.node());
    browser.sees("[data-key=eu]", &["Unknown"]).await;
    browser.sees("[data-key=us]", &["Fault"]).await;
    admin::resume(healthy.node());
}

async fn one_session_gives_nothing_of_another(console: &Service, browser: &Browser) {
    let cookie = browser.cookie().await;
    let client = ConsoleClient::with_cookie(console, &cookie);
    client.get("/queues?connection=eu").await.shows("inbox");
    let all = client.get("/connections").await;
    all.shows("Not signed in").never_shows("dead binding");

    // Neither the cookie nor its value under the other connection's name is a session there.
    for cookie in [cookie.clone(), cookie.replace("_eu=", "_us=")] {
        let client = ConsoleClient::with_cookie(console, &cookie);
        for page in ["/", "/queues", "/journal", "/timeline", "/snapshot.json.gz"] {
            client
                .get(&format!("{page}?connection=us"))
                .await
                .has_status(303);
        }
        let publish = format!(
            "{}/publish?connection=us&exchange=&key=payslips",
            console.url
        );
        let request = http()
            .build()
            .unwrap()
            .post(publish)
            .header("cookie", cookie);
        assert_eq!(request.send().await.unwrap().status(), 303);
    }
}

async fn a_journey_goes_on_only_where_the_user_is_signed_in(browser: &Browser) {
    const TRACE: &str = "/routing?connection=eu&through=amq.topic&key=a.b&test=1";
    browser.forget_cookies().await;
    browser.open(TRACE).await;
    browser.send_sign_in_form("on-call").await;
    browser.sees("#trace-result", &["Journey", "across"]).await;
    assert!(!browser.text("main").await.contains("payslips"));

    // One form can sign in to both.
    browser.forget_cookies().await;
    browser.open(TRACE).await;
    browser.click("[name=also][value=us]").await;
    browser.send_sign_in_form("on-call").await;
    browser.sees("#trace-result", &["across", "payslips"]).await;
}
