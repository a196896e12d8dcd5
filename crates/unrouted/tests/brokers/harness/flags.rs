//! The flags that point a command at a node or at a file.

use unrouted_lab::Node;

pub(crate) type Flags = Vec<String>;

/// Reads the node over Erlang distribution.
pub(crate) fn dist(node: &Node) -> Flags {
    vec![
        "--dist".into(),
        node.dist_address(),
        "--cookie-file".into(),
        node.cookie_file().display().to_string(),
    ]
}

/// Reads the node through rabbitmqctl.
pub(crate) fn ctl(node: &Node) -> Flags {
    vec!["--ctl".into(), format!("sh {:?}", node.ctl_path())]
}

pub(crate) fn api(node: &Node) -> Flags {
    vec!["--api".into(), node.api_url()]
}

/// The API of the first node, and each other node for a probe.
pub(crate) fn every_api(nodes: &[Node]) -> Flags {
    let mut flags = api(&nodes[0]);
    for node in &nodes[1..] {
        flags.extend([
            "--other-node".into(),
            format!("http://127.0.0.1:{}", node.http_port),
        ]);
    }
    flags
}

/// The API, with `--declared-only`. The API cannot show routing tables, so a check through it
/// passes only with that flag.
pub(crate) fn declared_only(node: &Node) -> Flags {
    vec!["--api".into(), node.api_url(), "--declared-only".into()]
}

pub(crate) fn amqp(node: &Node) -> Flags {
    vec!["--amqp".into(), node.amqp_uri()]
}

pub(crate) fn prometheus_plugin(node: &Node) -> Flags {
    let url = format!("http://127.0.0.1:{}", node.prometheus_port);
    vec!["--prometheus".into(), url]
}

pub(crate) fn from_file(path: &str) -> Flags {
    vec!["--from".into(), path.into()]
}
