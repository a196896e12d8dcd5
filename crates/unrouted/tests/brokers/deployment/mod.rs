//! `deploy/kubernetes` is applied to a real API server, and its commands are run against a lab.

mod api_server;
mod pod;

use std::sync::atomic::Ordering;

use serde_json::{Value, json};
use unrouted_lab::{Node, Options};

use crate::harness::{RabbitVersion, TestBroker, admin, kill_topic_binding};
use crate::support::{Scratch, Service, http, items, until};
use crate::tls::write_certificates;
use api_server::ApiServer;
use pod::Machine;

const BASE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/kubernetes");
const WATCHER: &str = "deployment/unrouted";
const JOB: &str = "job/unrouted-check";

/// One test, because the manifests fix the watcher's port.
#[tokio::test(flavor = "multi_thread")]
async fn the_manifests_work_on_kubernetes() {
    let api = ApiServer::start();
    the_base_watches_and_checks(&api).await;
    every_option_works_with_the_others(&api).await;
}

/// Creates the namespace with the secrets that the cluster operator would make.
fn prepare(api: &ApiServer, namespace: &str, node: &Node) {
    api.add_restricted_namespace(namespace);
    let cookie = std::fs::read_to_string(node.cookie_file()).unwrap();
    for (name, data) in [
        ("rabbitmq-erlang-cookie", json!({".erlang.cookie": cookie})),
        (
            "rabbitmq-default-user",
            json!({"username": "guest", "password": "guest"}),
        ),
    ] {
        let metadata = json!({"name": name, "namespace": namespace});
        let secret =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data});
        api.create(&secret).unwrap();
    }
}

fn apply(api: &ApiServer, namespace: &str, folder: &str) -> Result<String, String> {
    api.kubectl(
        &format!("apply --namespace {namespace} --kustomize {folder}"),
        &Value::Null,
    )
}

/// The level is enforced only on pods, and no controller makes any here.
fn assert_pods_are_admitted(api: &ApiServer, namespace: &str) {
    for workload in [WATCHER, JOB] {
        let spec = &api.get(namespace, workload)["spec"]["template"]["spec"];
        let metadata = json!({"generateName": "pod-", "namespace": namespace});
        let mut pod =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
        api.create(&pod).unwrap();
        pod["spec"]["securityContext"] = Value::Null;
        assert!(
            api.create(&pod)
                .unwrap_err()
                .contains("violates PodSecurity")
        );
    }
}

async fn the_base_watches_and_checks(api: &ApiServer) {
    let broker = TestBroker::private_cluster(RabbitVersion::any(), 2).await;
    let [node, starting] = broker.nodes() else {
        panic!("the cluster has two nodes");
    };
    prepare(api, "base", node);
    apply(api, "base", BASE).unwrap();
    assert_pods_are_admitted(api, "base");

    // Before the running node, the headless service lists a pod that is gone and one that starts.
    let mut machine = Machine::new(api, "base");
    let to_gone = machine.add_address("rabbitmq-nodes", 25672, None).await;
    let to_starting = machine
        .add_address("rabbitmq-nodes", 25672, Some(starting.dist_port))
        .await;
    machine
        .add_address("rabbitmq-nodes", 25672, Some(node.dist_port))
        .await;
    machine
        .add_address("rabbitmq", 15672, Some(node.http_port))
        .await;
    let once = || {
        machine
            .with_environment_of(&machine.container(JOB, "unrouted"))
            .args(["check"])
    };
    let mut client = broker.client().await;
    client.bound_queue("amq.topic", "audit", "a.b").await;
    admin::stop_app(starting).await;
    let report = once().json().exits(3).value();
    assert_eq!(items(&report["nodes"])[0]["name"], node.name);
    assert!(to_gone.load(Ordering::Relaxed) > 0 && to_starting.load(Ordering::Relaxed) > 0);

    let job = crate::support::Background::start(machine.command(JOB, "unrouted"));
    admin::eval(starting, "rabbit:start().").await;
    job.finish().exits(0);

    kill_topic_binding(node, "/", "amq.topic", "audit", "a.b").await;
    once().run().exits(1);
    let watcher = Service::start(machine.command(WATCHER, "unrouted"));
    let sees_it = async || watcher.metric(&["\"dead-binding\""]).await == 1.0;
    until("the watcher reports the dead binding", sees_it).await;
    let probe = &machine.container(WATCHER, "unrouted")["livenessProbe"]["httpGet"]["path"];
    assert_eq!(watcher.status(probe.as_str().unwrap()).await, 200);
    assert!(!client.reaches("amq.topic", "a.b", "audit").await);
}

/// Writes an overlay that has the base and all its options.
fn write_overlay() -> Scratch {
    let overlay = Scratch::new();
    // Kustomize takes no absolute path.
    std::os::unix::fs::symlink(BASE, overlay.path("base")).unwrap();
    let options = ["console", "repair", "service-monitor", "tls"];
    let components = options.map(|option| format!("base/options/{option}"));
    let kustomization = json!({"resources": ["base"], "components": components});
    overlay.write("kustomization.yaml", kustomization.to_string());
    overlay
}

fn add_service_monitor_kind(api: &ApiServer) {
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "servicemonitors.monitoring.coreos.com"},
        "spec": {
            "group": "monitoring.coreos.com",
            "scope": "Namespaced",
            "names": {"kind": "ServiceMonitor", "plural": "servicemonitors"},
            "versions": [{
                "name": "v1", "served": true, "storage": true,
                "schema": {"openAPIV3Schema": schema},
            }],
        },
    });
    api.create(&definition).unwrap();
}

async fn every_option_works_with_the_others(api: &ApiServer) {
    let certificates = write_certificates();
    let mut options = Options::default();
    options.tls = Some(certificates.path("").into());
    let broker = TestBroker::private_with(RabbitVersion::any(), options).await;
    let node = broker.node();
    prepare(api, "options", node);
    let overlay = write_overlay();
    let refusal = apply(api, "options", &overlay.path("")).unwrap_err();
    assert!(refusal.contains("ServiceMonitor"), "{refusal}");
    add_service_monitor_kind(api);
    let applies = async || apply(api, "options", &overlay.path("")).is_ok();
    until("the new kind is served", applies).await;
    assert_pods_are_admitted(api, "options");

    // Only the ports with TLS can be reached.
    let mut machine = Machine::new(api, "options");
    let (_, https_port) = node.tls_ports.unwrap();
    machine
        .add_address("rabbitmq-nodes", 25672, Some(node.dist_port))
        .await;
    machine
        .add_address("rabbitmq", 15671, Some(https_port))
        .await;
    for (key, file) in [
        ("ca.crt", "ca.pem"),
        ("tls.crt", "client.pem"),
        ("tls.key", "client.key"),
    ] {
        machine.mount(
            &format!("/var/lib/unrouted-tls/{key}"),
            &certificates.path(file),
        );
    }
    let mut client = broker.client().await;
    client.bound_queue("amq.topic", "audit", "a.b").await;
    kill_topic_binding(node, "/", "amq.topic", "audit", "a.b").await;
    assert!(!client.reaches("amq.topic", "a.b", "audit").await);

    let watcher = Service::start(machine.command(WATCHER, "unrouted"));
    let _console = Service::start(machine.command(WATCHER, "console"));
    until("the watcher has repaired", async || {
        !watcher.events("repair-done").is_empty()
    })
    .await;
    assert!(client.reaches("amq.topic", "a.b", "audit").await);
    machine.command(JOB, "unrouted").run().exits(0);

    admin::set_user(node, "ops", "ops", "administrator").await;
    let browser = http().build().unwrap();
    let sign_in = browser
        .post("http://127.0.0.1:9420/sign-in")
        .header("host", "unrouted.example.com")
        .header("origin", "https://unrouted.example.com")
        .header("x-forwarded-for", "192.0.2.1")
        .header("content-type", "application/x-www-form-urlencoded")
        .body("username=ops&password=ops");
    let answer = sign_in.send().await.unwrap();
    assert!(answer.status().is_redirection(), "{answer:?}");
    assert!(answer.headers().contains_key("set-cookie"));
}
