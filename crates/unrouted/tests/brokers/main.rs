//! The binary against real RabbitMQ. Truth is what a real publish reaches.
//!
//! A test that needs one version has it in its name, so that a machine without that version can leave it out.

mod access;
mod batches;
mod console;
mod coverage;
mod faults;
mod healthy;
mod identity;
mod lab;
mod mishaps;
mod outages;
mod outputs;
mod partition;
mod prometheus;
mod proofs;
mod queues;
mod removals;
mod repair;
mod replies;
mod restart;
mod routing;
#[path = "../support/mod.rs"]
mod support;
mod tls;
mod watch;
mod writes;

use unrouted_lab::{Cluster, Node, Options, Server, Store};

/// Stands for whichever version is at hand.
const ANY: &str = "";

async fn start(version: &str, store: Option<Store>, nodes: usize) -> Cluster {
    let mut options = Options::default();
    options.store = store;
    start_with(version, nodes, &options).await
}

async fn start_with(version: &str, nodes: usize, options: &Options) -> Cluster {
    let server = Server::obtain(Some(version).filter(|version| *version != ANY)).unwrap();
    Cluster::start(&server, nodes, options).await.unwrap()
}

fn dist(node: &Node) -> Vec<String> {
    vec![
        "--dist".into(),
        node.dist_address(),
        "--cookie-file".into(),
        node.cookie_file().display().to_string(),
    ]
}

fn ctl(node: &Node) -> Vec<String> {
    vec!["--ctl".into(), format!("sh {:?}", node.ctl_path())]
}

fn api(node: &Node) -> Vec<String> {
    vec!["--api".into(), node.api_url()]
}

/// Checks through `--dist`, through `--ctl` and from a snapshot, requires the same findings of all, and returns one.
fn check_every_way(node: &Node) -> support::Ran {
    let scratch = support::Scratch::new();
    let file = scratch.path("snapshot.json.gz");
    let [direct, relayed, _] = std::thread::scope(|scope| {
        let runs = [
            support::unrouted("check").args(dist(node)),
            support::unrouted("check").args(ctl(node)),
            support::unrouted("snapshot --output")
                .args([&file])
                .args(dist(node)),
        ];
        runs.map(|run| scope.spawn(|| run.json()))
            .map(|thread| thread.join().unwrap())
    });
    for other in [relayed, support::unrouted("check").from([&file]).json()] {
        let other = other.exits(direct.code);
        assert_eq!(other.lasting_findings(), direct.lasting_findings());
        assert_eq!(other.value()["gaps"], direct.value()["gaps"]);
    }
    direct
}

/// Declares one test for each version.
macro_rules! on_versions {
    ($test:ident: $($(#[$mark:meta])? $name:ident = $version:literal $store:ident),+ $(,)?) => {
        mod $test {
            $(#[tokio::test(flavor = "multi_thread")]
            $(#[$mark])?
            async fn $name() {
                super::$test($version, unrouted_lab::Store::$store).await;
            })+
        }
    };
}
use on_versions;
