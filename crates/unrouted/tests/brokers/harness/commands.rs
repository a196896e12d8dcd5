//! Steps that many tests take: checking a broker, damaging one binding, and repairing it.
//!
//! Node access is `--dist` or `--ctl`, and only it shows the routing tables. A dead binding is
//! listed, but is missing from a node's routing table.

use unrouted_lab::{Damage, Fault, Node, Reach};

use super::flags::{Flags, ctl, dist, from_file};
use crate::support::{Ran, Scratch, unrouted};

/// Runs `check --format json` with node access.
pub(crate) fn check(node: &Node) -> Ran {
    unrouted("check").args(dist(node)).json()
}

#[track_caller]
pub(crate) fn save_snapshot(source: Flags, path: &str) {
    let snapshot = unrouted("snapshot --output").args([path]).args(source);
    snapshot.run().exits(0);
}

/// Checks through `--dist`, through `--ctl` and from a snapshot.
///
/// Asserts that all three give the same result, and returns the first.
#[track_caller]
pub(crate) fn check_every_way(node: &Node) -> Ran {
    let scratch = Scratch::new();
    let snapshot = scratch.path("snapshot.json.gz");
    let check_with = |source: Flags| unrouted("check").args(source).json();

    // Each command waits before it reads a damaged broker a second time, so the three run side by
    // side.
    let (through_dist, through_ctl) = std::thread::scope(|scope| {
        let through_ctl = scope.spawn(|| check_with(ctl(node)));
        scope.spawn(|| {
            unrouted("snapshot --output")
                .args([&snapshot])
                .args(dist(node))
                .run()
        });
        (check(node), through_ctl.join().unwrap())
    });
    for other in [through_ctl, check_with(from_file(&snapshot))] {
        let other = other.exits(through_dist.code);
        assert_eq!(other.lasting_findings(), through_dist.lasting_findings());
        assert_eq!(other.value()["gaps"], through_dist.value()["gaps"]);
    }
    through_dist
}

/// Makes a topic binding dead on all nodes, as a node restart can.
pub(crate) async fn kill_topic_binding(
    node: &Node,
    vhost: &str,
    exchange: &str,
    queue: &str,
    key: &str,
) {
    let damage = Damage {
        fault: Fault::named("trie-binding").unwrap(),
        reach: Reach::AllNodes,
        vhost,
        exchange,
        queue,
        key,
    };
    node.damage(&[damage]).await.unwrap();
}

/// Repairs all damage. A test that has damaged a shared broker must call this function last.
#[track_caller]
pub(crate) fn repair_all(node: &Node) -> Ran {
    let repair = unrouted("repair --apply --reason test").args(dist(node));
    repair.run().exits(0)
}
