//! A form acts once, and only on what its page showed. What was typed into it is never lost.
//!
//! The console here makes no check by itself, so its pages know only what they ask for.

use serde_json::json;
use unrouted_lab::Node;

use super::browser::Browser;
use super::client::ConsoleClient;
use super::serve_without_regular_checks;
use crate::harness::{RabbitVersion, TestBroker, TestClient, TestJournal, admin, dist};
use crate::support::Service;

#[tokio::test(flavor = "multi_thread")]
async fn a_form_acts_once_and_on_what_was_shown() {
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    let node = broker.node();
    let mut client = broker.client().await;
    client.exchange("orders", "direct").await;
    client.exchange("reports", "headers").await;
    client.bound_queue("orders", "billing", "paid").await;
    let journal = TestJournal::new();
    let serve = serve_without_regular_checks(node).args(["--journal", &journal.path()]);
    let console = Service::start(serve);
    let guest = ConsoleClient::sign_in(&console, "guest").await;
    let browser = Browser::start(&console).await;
    browser.sign_in(&console, "guest").await;

    a_reload_does_not_write_again(&browser, &mut client).await;
    a_form_that_arrives_twice_acts_once(&guest, &mut client).await;
    a_deletion_removes_only_what_it_showed(node, &browser, &mut client).await;
    a_confirmation_holds_only_for_its_own_binding(&browser, &mut client).await;
    a_thaw_lifts_only_the_freeze_that_it_showed(node, &browser, &journal).await;
    a_form_outlives_its_session(&browser, &mut client).await;

    let earlier = ConsoleClient::with_cookie(&console, &browser.cookie().await);
    earlier.get("/journal").await.has_status(200);
    browser.sign_in(&console, "guest").await;
    earlier.get("/journal").await.has_status(303);
    // Another browser's session goes on.
    guest.get("/journal").await.has_status(200);
}

async fn a_reload_does_not_write_again(browser: &Browser, client: &mut TestClient) {
    for body in ["first", "second"] {
        browser.open("/publish?exchange=orders&key=paid").await;
        browser.fill("body", body).await;
        browser.submit().await;
        browser.reload().await;
        browser.sees("#answer", &["Confirmed"]).await;
    }
    assert_eq!(client.depth("billing").await, 2);
    // To send the same message again, the user presses the button again.
    browser.submit().await;
    assert_eq!(client.depth("billing").await, 3);

    browser.open("/queue?name=billing").await;
    browser.click("[value=ack_requeue_false]").await;
    browser.fill("reason", "poison").await;
    browser.submit().await;
    browser.reload().await;
    browser.wait_for_refresh().await;
    assert_eq!(browser.text("#messages pre").await, "first");
    assert_eq!(client.purge("billing").await, 2);
}

/// A browser without our script sends the form again at a reload.
async fn a_form_that_arrives_twice_acts_once(guest: &ConsoleClient, client: &mut TestClient) {
    let publish = async || {
        guest
            .post("/publish?exchange=orders", "key=paid&form=1")
            .await
    };
    let answers = tokio::join!(publish(), publish());
    for answer in [answers.0, answers.1, publish().await] {
        answer.has_status(200).shows("Confirmed");
    }
    assert_eq!(client.purge("billing").await, 1);
}

async fn a_deletion_removes_only_what_it_showed(
    node: &Node,
    browser: &Browser,
    client: &mut TestClient,
) {
    client.exchange("old", "direct").await;
    client.bound_queue("old", "just-before", "a").await;
    browser.open("/delete-exchange?exchange=old").await;
    assert!(browser.text(".effects").await.contains("just-before"));

    client.bound_queue("old", "meanwhile", "b").await;
    browser.click("[name=only-if-unused]").await;
    browser.fill("reason", "replaced").await;
    browser.submit().await;
    browser.sees("#answer", &["The broker has changed"]).await;
    browser
        .sees(".effects", &["just-before", "meanwhile"])
        .await;
    assert!(client.reaches("old", "b", "meanwhile").await);

    browser.submit().await;
    browser.sees("#answer", &["Done"]).await;
    assert!(!admin::exists(node, "exchanges/%2F/old").await);
}

async fn a_confirmation_holds_only_for_its_own_binding(browser: &Browser, client: &mut TestClient) {
    let mut takes_everything = async |queue| client.reaches("reports", "", queue).await;
    browser.open("/bind?exchange=reports").await;
    browser.fill("destination", "just-before").await;
    browser.submit().await;
    browser.click("[name=warned]").await;
    browser.fill("destination", "billing").await;
    browser.submit().await;
    browser
        .sees("#bind", &["Nothing has been created yet"])
        .await;
    assert!(!takes_everything("billing").await);

    browser.click("[name=warned]").await;
    browser.submit().await;
    browser.sees("#answer", &["Done"]).await;
    assert!(takes_everything("billing").await);

    browser
        .open("/bind?exchange=reports&destination=meanwhile")
        .await;
    browser.fill("name", "x-match").await;
    browser.fill("value", "any").await;
    browser.submit().await;
    browser
        .sees("#answer", &["A row sets x-match to \"any\""])
        .await;
    assert_eq!(browser.value("value").await, "any");
    let headers = json!({"x-match": "any"});
    assert!(
        !client
            .reaches_with("reports", "", &headers, "meanwhile")
            .await
    );
}

async fn a_thaw_lifts_only_the_freeze_that_it_showed(
    node: &Node,
    browser: &Browser,
    journal: &TestJournal,
) {
    let run = |line: &str| journal.command(line).args(dist(node)).run();
    run("freeze --actor deployer --reason upgrade").exits(0);
    browser.open("/freeze").await;
    browser.fill("reason", "the upgrade is done").await;
    // If a refresh saw the broker unfrozen, the form would go. So the new freeze comes first.
    run("freeze --actor on-call --reason incident").exits(0);
    let freezes = journal.entries("--action freeze");
    let thaw_first = format!("thaw --reason done --entry {}", freezes[0]["id"]);
    run(&thaw_first).says(&["still frozen"]);
    browser.sees("#thaw", &["on-call", "incident"]).await;

    browser.submit().await;
    browser
        .sees("#answer", &["Still frozen", "\"on-call\""])
        .await;
    browser.sees("#context", &["frozen"]).await;
    browser.fill("reason", "the incident is over").await;
    browser.submit().await;
    browser.sees("#answer", &["Thawed"]).await;
}

async fn a_form_outlives_its_session(browser: &Browser, client: &mut TestClient) {
    client.purge("billing").await;
    browser.open("/publish?exchange=orders&key=paid").await;
    browser.fill("body", "typed with care").await;
    browser.forget_cookies().await;
    browser.sees("#alerts", &["Your session has ended"]).await;
    browser.screenshot("session-ended").await;
    browser.submit().await;
    browser
        .sees("main", &["Sign in", "Your form was not sent"])
        .await;
    browser.send_sign_in_form("guest").await;
    browser.sees("#answer", &["This form was not sent"]).await;
    assert_eq!(browser.value("body").await, "typed with care");
    assert_eq!(client.depth("billing").await, 0);

    // A sign-in in another tab lets this one go on.
    let first_tab = browser.current_tab().await;
    browser.forget_cookies().await;
    browser.new_tab().await;
    browser.open("/sign-in").await;
    browser.send_sign_in_form("guest").await;
    browser.go_to_tab(&first_tab).await;
    browser.wait_for_refresh().await;
    browser.submit().await;
    browser.sees("#answer", &["Confirmed"]).await;
    assert_eq!(client.take_bodies("billing").await, [b"typed with care"]);
}
