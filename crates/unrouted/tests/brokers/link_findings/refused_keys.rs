//! `probe` goes on past a key that a topic permission refuses, and says why it has nothing to probe.

use serde_json::json;

use crate::harness::{
    RabbitVersion, TestBroker, TestClient, admin, api, kill_topic_binding, on_versions, repair_all,
};
use crate::support::unrouted;

on_versions!(the_other_keys_are_probed_after_a_refusal: on_3_13_7, on_4_2_5);
async fn the_other_keys_are_probed_after_a_refusal(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let probe = |flags: &str| unrouted(&format!("probe --vhost shop {flags}")).args(api(node));
    let mut client = TestClient::in_new_vhost(node, "shop").await;
    let empty = probe("").run().exits(3);
    empty.says(&["nothing was probed", "it has no bindings"]);

    // Probes are sent in the order of their keys, so allowed and refused ones take turns.
    let keys = ["a.open", "b.secret", "c.open", "d.secret", "e.open"];
    for key in keys {
        client.bound_queue("amq.topic", key, key).await;
    }
    let unbound = probe("--exchange amq.direct").run().exits(3);
    unbound.says(&["exchange \"amq.direct\" has no bindings"]);
    probe("").run().exits(0);

    let permission = json!({"exchange": "amq.topic", "write": "open$", "read": ".*"});
    admin::put(node, "topic-permissions/shop/guest", permission).await;
    for flags in ["", "--deliver"] {
        probe(flags).run().exits(3).says(&[
            "keys \"b.secret\" and \"d.secret\" of exchange \"amq.topic\"",
            "ACCESS_REFUSED",
            "by 3 probes",
        ]);
    }
    for key in keys {
        assert_eq!(client.depth(key).await, usize::from(key.ends_with("open")));
    }

    kill_topic_binding(node, "shop", "amq.topic", "e.open", "e.open").await;
    let dead = probe("").json().exits(1).findings("dead-binding");
    assert_eq!(dead.len(), 1);
    assert_eq!(dead[0]["destination"], "e.open");
    repair_all(node);
}
