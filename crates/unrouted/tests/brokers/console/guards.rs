//! Guards, freezes and the other checks that come before a write from the console.
//!
//! A guard is a rule in the config file that refuses writes to a broker, or demands a reason for
//! them. A freeze stops all writes through unrouted to one broker, until a thaw. The exchanges and
//! queues come from the lab's example topology, `unrouted_lab::teaching`. The one test runs the
//! other scenarios in this file as steps, in order.

use serde_json::{Value, json};
use unrouted_lab::{Node, teaching};

use super::browser::Browser;
use super::client::ConsoleClient;
use super::{WRITES, journal_lines, serve};
use crate::harness::{RabbitVersion, TestBroker, TestClient, TestJournal, admin, api, dist};
use crate::support::{Service, unrouted};

const NEEDS_A_REASON: [&str; 3] = ["Refused", "needs a reason", "Fill in the Reason field"];

#[tokio::test(flavor = "multi_thread")]
async fn each_guard_refuses_an_administrator_and_records_it() {
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    let node = broker.node();
    teaching::declare(node).await.unwrap();
    let mut client = broker.client().await;
    enqueue(&mut client, "billing", b"the only one").await;
    let internal = json!({"type": "fanout", "internal": true});
    admin::put(node, "exchanges/%2F/inner", internal).await;
    let definitions = admin::get(node, "definitions").await;
    let journal = TestJournal::new();

    // A guarded environment allows a write that has a reason. The next two consoles allow none.
    let guarded = start_console(node, &journal, "guarded", "");
    let browser = Browser::start(&guarded).await;
    let read_only = start_console(node, &journal, "read-only", "");
    the_config_file_stops_writes(read_only, &browser, &journal, "read-only environment").await;
    let read_only_connection = start_console(node, &journal, "open", "read_only = true");
    the_config_file_stops_writes(read_only_connection, &browser, &journal, "read_only = true")
        .await;
    browser.sign_in(&guarded, "guest").await;
    a_freeze_in_the_console_also_stops_commands(node, &guarded, &browser, &journal).await;
    a_freeze_by_a_command_shows_in_the_console(node, &browser, &journal).await;

    browser
        .open("/publish?exchange=orders&key=order.created.eu")
        .await;
    browser.submit_without_validation().await;
    browser
        .sees("#answer", &["Refused", "guarded environment"])
        .await;
    assert_eq!(admin::get(node, "definitions").await, definitions);
    assert_eq!(client.depth("billing").await, 1);
    browser.fill("reason", "a test").await;
    browser.submit().await;
    browser.sees("#answer", &["Confirmed"]).await;

    browser.open("/publish?exchange=inner").await;
    let warning = ["This exchange is internal", "nothing will be sent"];
    browser.sees("main", &warning).await;
    drop(guarded);

    let open = start_console(node, &journal, "open", "");
    let browser = Browser::start(&open).await;
    browser.sign_in(&open, "guest").await;
    browser.sees("#verdict", &["OK"]).await;
    removing_messages_needs_a_reason(&browser, &mut client).await;
    an_unbind_shows_its_effect_and_needs_a_reason(&browser, &mut client).await;
    deleting_a_used_exchange_must_be_chosen(&browser).await;
    an_empty_headers_binding_gets_a_warning(&browser, &mut client).await;
    let guest = ConsoleClient::sign_in(&open, "guest").await;
    a_line_break_in_a_name_deletes_no_other_exchange(node, &guest).await;
    getting_unusual_messages_loses_nothing(&broker, &guest).await;
}

/// Starts a console whose connection is in an environment with this mode.
fn start_console(node: &Node, journal: &TestJournal, mode: &str, more_config: &str) -> Service {
    let api_url = node.api_url();
    let config = format!(
        "[environments.live]
        mode = '{mode}'
        [connections.eu]
        environment = 'live'
        api = '{api_url}'
        {more_config}"
    );
    let serve = serve(node).args(["--journal", &journal.path(), "--config"]);
    Service::start(serve.file("config.toml", config))
}

async fn enqueue(client: &mut TestClient, queue: &str, body: &[u8]) {
    client.publish_with("", queue, &Value::Null, body).await;
}

/// `why` is a phrase that each refusal must show.
async fn assert_every_write_is_refused(console: &Service, journal: &TestJournal, why: &str) {
    let guest = ConsoleClient::sign_in(console, "guest").await;
    let entries_before = journal_lines(journal).len();
    for (path, fields) in WRITES {
        let page = guest.post(path, &format!("{fields}&reason=urgent")).await;
        if path.starts_with("/replay") && page.text.contains("Looking: ") {
            guest.get_after_look(path).await.shows(why);
        } else {
            page.has_status(403).shows(why);
        }
    }
    let actions = [
        "publish",
        "bind",
        "unbind",
        "delete-exchange",
        "get",
        // A look counts as a get.
        "get",
        "catch",
        "repair",
    ];
    let expected = actions.map(|action| format!("guest {action} refused"));
    assert_eq!(journal_lines(journal)[entries_before..], expected);
}

async fn the_config_file_stops_writes(
    console: Service,
    browser: &Browser,
    journal: &TestJournal,
    why: &str,
) {
    assert_every_write_is_refused(&console, journal, why).await;
    browser.sign_in(&console, "guest").await;
    browser.follow("Queues").await;
    browser.follow("billing").await;
    browser.submit().await;
    browser.sees("main", &["Refused", why]).await;
}

const BIND_COMMAND: &str = "bind --source jobs --destination billing --reason test";

async fn a_freeze_in_the_console_also_stops_commands(
    node: &Node,
    console: &Service,
    browser: &Browser,
    journal: &TestJournal,
) {
    browser.follow("Freeze").await;
    browser.submit().await;
    browser.sees("#context", &["frozen"]).await;
    browser.screenshot("frozen").await;
    assert_every_write_is_refused(console, journal, "froze this broker").await;
    let bind = journal.command(BIND_COMMAND).args(dist(node));
    bind.run().exits(4).says(&["froze this broker"]);

    // The page now has the form to thaw.
    browser.submit_without_validation().await;
    browser.sees("main", &NEEDS_A_REASON).await;
    browser.follow("Thaw").await;
    browser.fill("reason", "the upgrade is done").await;
    browser.submit().await;
    browser.sees("main", &["Thawed"]).await;
}

async fn a_freeze_by_a_command_shows_in_the_console(
    node: &Node,
    browser: &Browser,
    journal: &TestJournal,
) {
    journal.command("freeze").args(dist(node)).run().exits(0);
    journal.command(BIND_COMMAND).args(api(node)).run().exits(4);
    browser.sees("#context", &["frozen"]).await;
    let thaw = journal.command("thaw --reason done").args(api(node));
    thaw.run().exits(0).says(&["allowed"]);
}

async fn removing_messages_needs_a_reason(browser: &Browser, client: &mut TestClient) {
    const REMOVE_MODE: &str = "[value=ack_requeue_false]";
    browser.open("/queue?name=billing").await;
    browser.click(REMOVE_MODE).await;
    browser.sees("#get", &["for good", "Remove messages"]).await;
    let is_valid = "return document.getElementById('get').checkValidity()";
    assert_eq!(browser.run_script(is_valid).await, false);
    browser.submit_without_validation().await;
    browser.sees("main", &NEEDS_A_REASON).await;

    // The refused form still has its mode.
    browser.fill("reason", "poison").await;
    browser.submit().await;
    browser
        .sees("main", &["1 message removed permanently", "the only one"])
        .await;
    // The message that the console published remains.
    assert_eq!(client.depth("billing").await, 1);
}

/// Whether the headers exchange `reports` routes these headers to the queue `printer`.
async fn reaches_printer(client: &mut TestClient, headers: Value) -> bool {
    client
        .reaches_with("reports", "", &headers, "printer")
        .await
}

async fn an_unbind_shows_its_effect_and_needs_a_reason(browser: &Browser, client: &mut TestClient) {
    browser.open("/bindings?exchange=reports").await;
    browser.follow("Remove").await;
    browser
        .sees(".effects", &["\"printer\" no longer gets"])
        .await;
    browser.screenshot("unbind").await;
    browser.submit_without_validation().await;
    browser.sees("main", &NEEDS_A_REASON).await;
    assert!(reaches_printer(client, json!({"format": "pdf"})).await);

    browser.fill("reason", "no more paper").await;
    browser.submit().await;
    browser.sees("main", &["Done", "No bindings"]).await;
    assert!(!reaches_printer(client, json!({"format": "pdf"})).await);
}

async fn deleting_a_used_exchange_must_be_chosen(browser: &Browser) {
    browser.open("/delete-exchange?exchange=jobs").await;
    browser
        .sees(".effects", &["\"thumbnails\" no longer gets"])
        .await;
    browser.screenshot("delete").await;
    browser.fill("reason", "replaced").await;
    browser.submit().await;
    let refusal = ["Refused", "is in use", "clear \"Delete only if unused\""];
    browser.sees("main", &refusal).await;

    browser.click("[name=only-if-unused]").await;
    browser.submit().await;
    browser.sees("main", &["Done"]).await;
    assert!(!browser.text("#list").await.contains("jobs"));
    browser.follow("Journal").await;
    let entry = ["deliberately, even if it is in use", "Reason: replaced"];
    browser.sees("tbody tr:first-child", &entry).await;
}

async fn an_empty_headers_binding_gets_a_warning(browser: &Browser, client: &mut TestClient) {
    browser.open("/bind?exchange=").await;
    browser.sees("main", &["Nothing can be bound"]).await;

    browser.open("/bind?exchange=reports").await;
    browser.fill("destination", "printer").await;
    browser.submit().await;
    let warning = ["Nothing has been created yet", "will match every message"];
    browser.sees("main", &warning).await;
    browser.screenshot("bind").await;
    assert!(!reaches_printer(client, Value::Null).await);

    browser.fill("name", "pages").await;
    browser.type_into("[name=type]", "int").await;
    browser.fill("value", "3").await;
    browser.submit().await;
    browser.sees("main", &["Done"]).await;
    assert!(reaches_printer(client, json!({"pages": 3})).await);
    assert!(!reaches_printer(client, json!({"pages": "3"})).await);
}

/// Over AMQP the broker strips line breaks from a name, so it would delete `xy` for `x\ny`.
async fn a_line_break_in_a_name_deletes_no_other_exchange(node: &Node, guest: &ConsoleClient) {
    let exchanges = ["x\ny", "xy"].map(|name| {
        json!({
            "vhost": "/",
            "name": name,
            "type": "fanout",
            "durable": true,
            "auto_delete": false,
            "arguments": {},
        })
    });
    admin::post(node, "definitions", json!({"exchanges": exchanges})).await;
    let page = guest
        .post("/delete-exchange?exchange=x%0Ay", "reason=odd")
        .await;
    // The console refuses the name, and the command succeeds. Neither may delete `xy`.
    page.has_status(403);
    unrouted("delete-exchange --reason odd --name")
        .args(["x\ny"])
        .args(api(node))
        .args(dist(node))
        .run()
        .exits(0);
    assert!(admin::exists(node, "exchanges/%2F/xy").await);
}

/// Our AMQP clients cannot send a correlation id that is not UTF-8, so the node itself does.
const PUBLISH_UNDECODABLE_MESSAGE: &str = r#"
    Params = {amqp_params_direct, none, none, <<"/">>, node(), none, []},
    {ok, Connection} = amqp_connection:start(Params),
    {ok, Channel} = amqp_connection:open_channel(Connection),
    Publish = {'basic.publish', 0, <<>>, <<"refunds">>, false, false},
    Message = {amqp_msg, rabbit_basic:properties([{correlation_id, <<255>>}]), <<>>},
    amqp_channel:call(Channel, Publish, Message),
    amqp_connection:close(Connection)."#;

async fn getting_unusual_messages_loses_nothing(broker: &TestBroker, guest: &ConsoleClient) {
    let remove_all = async || {
        let fields = "mode=ack_requeue_false&count=9&reason=odd";
        guest.post("/get?name=refunds", fields).await
    };
    let mut client = broker.client().await;
    enqueue(&mut client, "refunds", b"a\r\n\0").await;
    let body_as_base64 = "YQ0KAA==";
    remove_all().await.shows(body_as_base64);

    enqueue(&mut client, "refunds", b"good").await;
    admin::eval(broker.node(), PUBLISH_UNDECODABLE_MESSAGE).await;
    client.wait_for_depth("refunds", 2).await;
    let page = remove_all().await;
    page.shows("good");
    page.shows(r"correlation_id</dt><dd><code>\xff</code>");
    assert_eq!(client.depth("refunds").await, 0);
}
