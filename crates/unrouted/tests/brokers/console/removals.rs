use amqprs::FieldValue;
use serde_json::{Value, json};
use unrouted_lab::Client;

use super::{Script, serve};
use crate::removals::{bind_twins, declare_chain, twin_types};
use crate::support::{Service, unrouted};
use crate::{ANY, api, start};

/// The address behind a binding's "Remove".
fn unbind(exchange: &str, key: &str, arguments: Value) -> String {
    let binding = json!([key, "queue", "q", arguments]).to_string();
    let mut query = url::form_urlencoded::Serializer::new(String::new());
    format!(
        "/unbind?{}",
        query
            .append_pair("exchange", exchange)
            .append_pair("binding", &binding)
            .finish()
    )
}

#[track_caller]
fn shows((status, page): (u16, String), expected: u16, phrase: &str) {
    assert!(
        status == expected && page.contains(phrase),
        "no {phrase:?} in {status}: {page}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_console_says_what_a_removal_leaves_and_removes_no_other_twin() {
    let cluster = start(ANY, None, 1).await;
    let node = &cluster.nodes()[0];
    let mut client = Client::connect(node, "/").await.unwrap();
    client.queue("q", &Value::Null).await.unwrap();
    for key in ["m.created", "m.#"] {
        client
            .bind("amq.topic", "q", key, &Value::Null)
            .await
            .unwrap();
    }
    declare_chain(&mut client).await;
    bind_twins(&mut client, [FieldValue::I(3), FieldValue::l(3)]).await;
    let twin = |type_name: &str| unbind("amq.headers", "", json!([["n", {type_name: 3}]]));

    let without_types =
        Service::start(unrouted("serve --listen 127.0.0.1:0 --interval 1s").args(api(node)));
    let script = Script::sign_in(&without_types, "guest").await;
    shows(
        script.get(&twin("long")).await,
        400,
        "bindings look like this one",
    );
    shows(
        script.post(&twin("long"), "reason=r").await,
        403,
        "bindings look like this one",
    );
    drop(without_types);

    let console = Service::start(serve(node));
    let script = Script::sign_in(&console, "guest").await;
    shows(script.get(&twin("signedint")).await, 200, "signedint 3");
    for (chosen, other) in [("signedint", "[long]"), ("long", "[signedint]")] {
        bind_twins(&mut client, [FieldValue::I(3), FieldValue::l(3)]).await;
        assert_eq!(script.post(&twin(chosen), "reason=r").await.0, 303);
        assert_eq!(twin_types(node).await, other);
        // The same form again, as after a reload.
        assert_ne!(script.post(&twin(chosen), "reason=r").await.0, 303);
        assert_eq!(twin_types(node).await, other);
    }

    for (path, phrase) in [
        (
            unbind("amq.topic", "m.created", json!([])),
            "are still routed to queue",
        ),
        (
            unbind("amq.topic", "m.#", json!([])),
            "are no longer routed to queue",
        ),
        (
            unbind("inner", "a.#", json!([])),
            "3 auto-delete exchanges go too",
        ),
    ] {
        shows(script.get(&path).await, 200, phrase);
        assert_eq!(script.post(&path, "reason=r").await.0, 303);
        shows(script.get("/exchanges").await, 200, phrase);
    }
    assert!(node.api("GET", "exchanges/%2F/outer", None).await.is_err());
}
