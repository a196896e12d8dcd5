//! `unbind` removes only the binding that is named, even if it has a twin.
//!
//! Twins are bindings that differ only in their arguments, or only in the types of their arguments.

use amqprs::FieldValue;
use amqprs::channel::QueueBindArguments;
use serde_json::json;
use unrouted_lab::{Client, Node};

use crate::harness::{
    Flags, RabbitVersion, TestBroker, admin, api, dist, field_table, on_versions, repair_all,
};
use crate::support::{Ran, text, unrouted};

/// Binds the queue `q` to `amq.headers` once for each value of the argument `n`.
pub(crate) async fn bind_twins(client: &mut Client, values: impl IntoIterator<Item = FieldValue>) {
    for value in values {
        let mut bind = QueueBindArguments::new("q", "amq.headers", "");
        bind.arguments = field_table([("n", value)]);
        let channel = client.channel().await.unwrap();
        channel.queue_bind(bind).await.unwrap();
    }
}

/// The types of the twins' arguments, as a sorted Erlang list of the broker's names for them.
pub(crate) async fn twin_types(node: &Node) -> String {
    let script = r#"
        Source = rabbit_misc:r(<<"/">>, exchange, <<"amq.headers">>),
        Bindings = rabbit_binding:list_for_source(Source),
        lists:sort([Type || {binding, _, _, _, [{_, Type, _}]} <- Bindings])."#;
    admin::eval(node, script).await
}

fn unbind_twin(argument: &str, access: Flags) -> Ran {
    let unbind = unrouted("unbind --source amq.headers --destination q --reason r");
    unbind.args(["--argument", argument]).args(access).run()
}

on_versions!(twins_that_the_api_shows_as_equal_are_told_apart:
    on_3_8_19, on_3_10_8, on_3_13_7, on_4_1_3, on_4_2_5);
async fn twins_that_the_api_shows_as_equal_are_told_apart(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    client.queue("q").await;

    // The API shows both twins as "undefined". The void one matches every value of the header.
    for removed in ["n:void", "n=undefined"] {
        bind_twins(&mut client.inner, [FieldValue::V, "undefined".into()]).await;
        let ran = unbind_twin(removed, api(node)).exits(0);
        ran.says(&["2 bindings look alike", "DONE, but not verified"]);

        let mut routes =
            async |headers| client.reaches_with("amq.headers", "", &headers, "q").await;
        // Each round binds both twins again. Only the void one matches the number 1.
        let void_is_left = removed != "n:void";
        assert_eq!(routes(json!({"n": 1})).await, void_is_left);
        assert!(routes(json!({"n": "undefined"})).await);
    }
    let last = unbind_twin("n:void", api(node));
    last.exits(0).says(&["DONE:", "no longer routed"]);
}

on_versions!(twins_with_integers_of_different_widths_are_told_apart:
    on_3_8_19, on_3_10_8, on_3_13_7, on_4_1_3, on_4_2_5);
async fn twins_with_integers_of_different_widths_are_told_apart(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    client.queue("q").await;
    let signedint = FieldValue::I(3);
    let short = FieldValue::s(3);
    let long = FieldValue::l(3);
    bind_twins(&mut client.inner, [signedint, short]).await;

    // `int` names neither twin exactly.
    let through_api = unbind_twin("n:int=3", api(node)).exits(1);
    through_api.says(&["nothing was removed"]);
    let through_dist = unbind_twin("n:int=3", dist(node)).exits(2);
    through_dist.says(&["{\"n\": short 3}", "{\"n\": signedint 3}"]);

    let exact = unbind_twin("n:short=3", dist(node));
    exact.exits(0).says(&["still routed"]);
    // The same command must not take the remaining twin when it is run again.
    unbind_twin("n:short=3", dist(node)).exits(2);
    let again = unbind_twin("n:short=3", api(node));
    again.exits(1).says(&["nothing was removed"]);

    bind_twins(&mut client.inner, [long]).await;
    unbind_twin("n:int=3", api(node)).exits(0);
    assert_eq!(twin_types(node).await, "[signedint]");
}

on_versions!(a_twin_that_the_unbind_kills_is_not_said_to_route:
    on_3_8_19, on_3_10_8, on_3_13_7, on_4_1_3, on_4_2_5);
async fn a_twin_that_the_unbind_kills_is_not_said_to_route(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    client.queue("q").await;
    // Before 4.2, Khepri keeps one index row for both twins, and either unbind removes it.
    let twin_survives = !version.uses_khepri() || version.is_at_least(4, 2);

    for (key, access) in [("by-api", api(node)), ("by-node", dist(node))] {
        for number in [1, 2] {
            let arguments = json!({"n": number});
            client.bind_with("amq.direct", "q", key, &arguments).await;
        }
        let ran = unrouted("unbind --source amq.direct --destination q --argument n:int=1")
            .args(["--routing-key", key, "--reason", "r"])
            .args(access)
            .json();

        assert_eq!(client.reaches("amq.direct", key, "q").await, twin_survives);
        let changed = ran.value();
        let is_said_to_route = text(&changed["summary"]).contains("are still routed");
        assert_eq!(is_said_to_route, twin_survives, "{changed}");
        assert_eq!(changed["outcome"] == "applied", twin_survives, "{changed}");
        assert_eq!(ran.code == 0, twin_survives, "{changed}");
    }
    repair_all(node);
}
