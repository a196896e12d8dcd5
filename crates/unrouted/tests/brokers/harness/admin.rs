//! Administers a node through its management API and rabbitmqctl. Any failure fails the test.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use unrouted_lab::Node;

/// Encodes a name as one segment of an API path.
pub(crate) fn path_segment(name: &str) -> String {
    utf8_percent_encode(name, NON_ALPHANUMERIC).to_string()
}

pub(crate) async fn get(node: &Node, path: &str) -> Value {
    node.api("GET", path, None).await.unwrap()
}

/// Whether the API can show the object at this path.
pub(crate) async fn exists(node: &Node, path: &str) -> bool {
    node.api("GET", path, None).await.is_ok()
}

pub(crate) async fn put(node: &Node, path: &str, body: Value) {
    node.api("PUT", path, Some(body)).await.unwrap();
}

pub(crate) async fn post(node: &Node, path: &str, body: Value) -> Value {
    node.api("POST", path, Some(body)).await.unwrap()
}

pub(crate) async fn delete(node: &Node, path: &str) {
    node.api("DELETE", path, None).await.unwrap();
}

/// Creates a vhost in which `guest` may do anything.
pub(crate) async fn add_vhost(node: &Node, vhost: &str) {
    node.add_vhost(vhost).await.unwrap();
}

/// Creates a user, or changes its password and tags.
pub(crate) async fn set_user(node: &Node, user: &str, password: &str, tags: &str) {
    let settings = json!({"password": password, "tags": tags});
    put(node, &format!("users/{user}"), settings).await;
}

/// Lets a user configure, write and read the objects in a vhost that match the pattern.
pub(crate) async fn permit(node: &Node, user: &str, vhost: &str, pattern: &str) {
    let path = format!("permissions/{}/{user}", path_segment(vhost));
    let permissions = json!({"configure": pattern, "write": pattern, "read": pattern});
    put(node, &path, permissions).await;
}

pub(crate) async fn is_tracing(node: &Node, vhost: &str) -> bool {
    let settings = get(node, &format!("vhosts/{}", path_segment(vhost))).await;
    settings["tracing"].as_bool().unwrap()
}

/// Runs rabbitmqctl, and returns what it prints. That takes over a CPU second, so prefer [`eval`].
pub(crate) async fn rabbitmqctl(node: &Node, arguments: &[&str]) -> String {
    node.ctl(arguments).await.unwrap()
}

/// Evaluates Erlang on the node, and returns the printed result.
pub(crate) async fn eval(node: &Node, expression: &str) -> String {
    node.eval(expression).await.unwrap()
}

/// Stops RabbitMQ, as `rabbitmqctl stop_app` does. The node's Erlang VM keeps running.
pub(crate) async fn stop_app(node: &Node) {
    eval(node, "rabbit:stop().").await;
}

/// Stops RabbitMQ and starts it again. The node's Erlang VM keeps running.
pub(crate) async fn restart(node: &Node) {
    stop_app(node).await;
    eval(node, "rabbit:start().").await;
}

/// Pauses the node's process, so that it keeps its connections but answers nothing.
pub(crate) fn pause(node: &Node) {
    node.signal("SIGSTOP").unwrap();
}

pub(crate) fn resume(node: &Node) {
    node.signal("SIGCONT").unwrap();
}
