//! Shovels, federation and permissions, by node access and through the API.

use serde_json::{Value, json};
use unrouted_lab::Node;

use super::{SECRET, VHOST, api_as, find, snapshot, vhost};
use crate::harness::{
    RabbitVersion, TestBroker, TestClient, admin, api, ctl, declared_only, dist, on_versions,
};
use crate::support::{eventually, free_port, items, unrouted, until};

on_versions!(links_and_permissions_are_read_without_secrets: on_3_8_19, on_3_13_7, on_4_2_5);
async fn links_and_permissions_are_read_without_secrets(version: RabbitVersion) {
    let broker = TestBroker::last_use_with_plugins(version).await;
    let node = broker.node();
    let mut client = TestClient::in_new_vhost(node, VHOST).await;
    client.exchange("fed", "topic").await;
    admin::add_vhost(node, "far").await;
    let monitor = api_as(node, "monitoring").await;
    let manager = api_as(node, "management").await;

    // Without links, no account makes a check incomplete.
    for source in [&monitor, &manager] {
        let check = unrouted("check --declared-only --vhost").args([VHOST]);
        check.args(source).run().exits(0);
    }

    declare_links(node).await;
    let by_node = snapshot(dist(node));
    shows_definitions_and_states(&by_node);
    assert_eq!(by_node["protocols"]["mqtt"]["exchange"], "amq.topic");
    assert_eq!(by_node["protocols"]["stomp"]["default_vhost"], "/");
    let backends = &by_node["accounts"]["authorisation_backends"];
    assert_eq!(*backends, json!(["rabbit_auth_backend_internal"]));
    shows_the_refused_shovel(&by_node);
    shows_the_refused_shovel(&snapshot(api(node)));
    // Before 4.0 it is always starting, which makes each read wait.
    admin::delete(node, "parameters/shovel/reading/refused").await;
    for source in [ctl(node), api(node)] {
        let other = snapshot(source);
        shows_definitions_and_states(&other);
        assert_eq!(vhost(&other)["permissions"], vhost(&by_node)["permissions"]);
        assert_eq!(other["accounts"]["users"], by_node["accounts"]["users"]);
        assert_eq!(other["links"]["listeners"], by_node["links"]["listeners"]);
    }

    let by_monitor = snapshot(monitor);
    let links = &vhost(&by_monitor)["links"];
    assert_eq!(links["shovels"], Value::Null);
    assert_eq!(links["upstreams"], Value::Null);
    let reported = find(&links["reported_shovels"], "name", "healthy");
    assert_eq!(reported["status"], "running");
    assert_eq!(reported["destination"]["place"]["queue"], "inbox");
    shows_federation_states(links);
    assert_eq!(vhost(&by_monitor)["permissions"], Value::Null);
    assert_eq!(vhost(&snapshot(manager))["links"], Value::Null);

    admin::delete(node, "policies/reading/federate").await;
    a_stopped_plugin_and_static_shovels_are_seen(node).await;
    // The links must be gone before their vhost is.
    admin::delete(node, "parameters/shovel/reading/healthy").await;
}

async fn declare_links(node: &Node) {
    let here = format!("127.0.0.1:{}/{VHOST}", node.amqp_port);
    let refused = format!("amqp://u:{SECRET}@127.0.0.1:{}", free_port());
    let healthy = format!("amqp://monitoring:{SECRET}@{here}?heartbeat=9");
    for (name, uri) in [("healthy", &healthy), ("refused", &refused)] {
        let shovel = json!({"value": {
            "src-uri": "amqp:///reading", "src-queue": name,
            "dest-uri": uri, "dest-queue": "inbox", "ack-mode": "on-publish",
        }});
        admin::put(node, &format!("parameters/shovel/{VHOST}/{name}"), shovel).await;
    }
    admin::put(node, "exchanges/far/fed", json!({"type": "topic"})).await;
    let wrong_password = format!("amqp://monitoring:{SECRET}x@{here}");
    for (name, uri) in [
        ("healthy", "amqp:///far"),
        ("refused", &refused),
        ("wrong-password", &wrong_password),
    ] {
        let path = format!("parameters/federation-upstream/{VHOST}/{name}");
        let upstream = json!({"uri": uri, "max-hops": 2, "reconnect-delay": 600});
        admin::put(node, &path, json!({"value": upstream})).await;
    }
    let set = json!({"value": [{"upstream": "healthy", "exchange": "other"}]});
    admin::put(node, "parameters/federation-upstream-set/reading/set", set).await;
    let policy = json!({"pattern": "^fed$", "definition": {"federation-upstream-set": "all"}});
    admin::put(node, "policies/reading/federate", policy).await;
    let topics = json!({"exchange": "fed", "write": "^a", "read": "^b"});
    admin::put(node, "topic-permissions/reading/monitoring", topics).await;

    until("the links have started or failed", async || {
        let shovels = admin::get(node, "shovels").await;
        let links = admin::get(node, "federation-links").await;
        let settled = items(&links)
            .iter()
            .filter(|link| link["status"] != "starting");
        settled.count() == 3 && items(&shovels).iter().any(|one| one["state"] == "running")
    })
    .await;
}

#[track_caller]
fn shows_definitions_and_states(snapshot: &Value) {
    let links = &vhost(snapshot)["links"];
    let healthy = find(&links["shovels"], "name", "healthy");
    assert_eq!(healthy["status"], "running");
    assert_eq!(healthy["ack_mode"], "on-publish");
    assert_eq!(healthy["destination"]["addresses"][0]["vhost"], VHOST);

    assert_eq!(find(&links["upstreams"], "name", "healthy")["max_hops"], 2);
    assert_eq!(links["upstream_sets"][0]["members"][0]["exchange"], "other");
    shows_federation_states(links);

    let topics = json!([{"user": "monitoring", "exchange": "fed", "write": "^a", "read": "^b"}]);
    assert_eq!(vhost(snapshot)["permissions"]["topics"], topics);
    let user = find(&snapshot["accounts"]["users"], "name", "monitoring");
    assert_eq!(user["tags"], json!(["monitoring"]));
}

#[track_caller]
fn shows_the_refused_shovel(snapshot: &Value) {
    let shovel = find(&vhost(snapshot)["links"]["shovels"], "name", "refused");
    let status = &shovel["status"];
    assert!(status["down"].is_object() || status == "absent", "{status}");
}

#[track_caller]
fn shows_federation_states(links: &Value) {
    let status = |upstream| &find(&links["federation"], "upstream", upstream)["status"];
    assert_eq!(status("healthy"), "running");
    let error = |upstream| &status(upstream)["down"]["error"];
    assert_eq!(error("refused"), "the connection was refused");
    assert_eq!(
        error("wrong-password"),
        "the broker refused its user name or password"
    );
}

/// One shovel in today's form of the config file, and one in the form from before 3.7. On 4.2.5,
/// a static shovel crashes unless its source has a declaration.
const STATIC_SHOVELS: &str = r#"[
    {current, [
        {source, [{protocol, amqp091}, {uris, ["amqp://monitoring:hunter2@/reading"]},
                  {declarations, ['queue.declare',
                                  {'queue.bind', [{exchange, <<"fed">>}, {routing_key, <<"b">>}]}]},
                  {queue, <<>>}]},
        {destination, [{protocol, amqp091}, {uris, ["amqp:///far"]},
                       {publish_properties, [{expiration, <<"250">>}]},
                       {publish_fields, [{exchange, <<"fed">>}]}]}]},
    {legacy, [
        {sources, [{broker, "amqp:///reading"},
                   {declarations, [{'queue.declare', [{queue, <<"old">>}, durable]}]}]},
        {destinations, [{brokers, ["amqp:///far"]}]},
        {queue, <<"old">>}, {publish_fields, [{routing_key, <<"moved">>}]}]}]"#;

async fn restart_shovel_plugin_with(node: &Node, static_shovels: &str) {
    let restart = format!(
        "application:stop(rabbitmq_shovel), \
         application:set_env(rabbitmq_shovel, shovels, {static_shovels}), \
         application:start(rabbitmq_shovel)."
    );
    assert_eq!(admin::eval(node, &restart).await, "ok");
}

async fn a_stopped_plugin_and_static_shovels_are_seen(node: &Node) {
    admin::eval(node, "application:stop(rabbitmq_shovel).").await;
    let stopped = snapshot(dist(node));
    let shovel = &vhost(&stopped)["links"]["shovels"][0];
    assert_eq!(shovel["status"], "plugin-off");
    let check = unrouted("check").args(declared_only(node)).run();
    assert_ne!(check.code, 0, "{}", check.stdout);

    restart_shovel_plugin_with(node, STATIC_SHOVELS).await;
    let static_shovels = || snapshot(dist(node))["links"]["static_shovels"].clone();
    eventually("both static shovels run", || {
        let shovels = static_shovels();
        shovels[0]["status"] == "running" && shovels[1]["status"] == "running"
    });
    let shovels = static_shovels();
    let current = find(&shovels, "name", "current");
    let source = json!({"exchange": {"name": "fed", "binding_key": "b"}});
    assert_eq!(current["source"]["place"], source);
    assert_eq!(current["source"]["addresses"][0]["vhost"], VHOST);
    assert_eq!(current["destination"]["place"]["exchange"]["name"], "fed");
    assert_eq!(current["ack_mode"], "no-ack");
    assert_eq!(current["expiration"], 250);
    let legacy = find(&shovels, "name", "legacy");
    assert_eq!(legacy["source"]["place"]["queue"], "old");
    assert_eq!(legacy["destination"]["place"]["exchange"]["key"], "moved");
    assert_eq!(legacy["ack_mode"], "on-confirm");
}
