//! What the repair tests share: damaging a binding, killing a repair, and checking the result.
//!
//! A bridge is a temporary exchange that carries a binding's messages while a repair removes and
//! adds that binding.

use std::collections::BTreeSet;

use nix::sys::signal::Signal;
use unrouted_lab::{Damage, Fault, Node, Reach};

use crate::harness::{Flags, admin, check};
use crate::support::{Background, Run, Scratch, items, set, unrouted};

/// A repair runs rabbitmqctl once for each of these steps. The number counts the runs so far.
#[derive(Clone, Copy)]
pub(super) enum RepairStep {
    Read = 1,
    ReadAgain = 2,
    BuildBridge = 3,
    CheckBridge = 4,
    Rebind = 5,
    CheckBindings = 6,
    RemoveBridge = 7,
}

pub(super) fn repair(source: Flags) -> Run {
    unrouted("repair --apply --reason test").args(source)
}

/// Repairs one exchange through rabbitmqctl, and kills the repair with `kill -9` after a step.
pub(super) fn kill_repair_after(step: RepairStep, node: &Node, exchange: &str) {
    kill_after(
        step,
        node,
        unrouted("repair --apply --reason test").args(["--exchange", exchange]),
    );
}

/// The same as [`kill_repair_after`], for a repair that the caller has prepared.
pub(super) fn kill_after(step: RepairStep, node: &Node, repair: Run) {
    let scratch = Scratch::new();
    let runs = scratch.path("runs");
    let rabbitmqctl = node.ctl_path();
    let last_run = step as usize;
    // The script runs rabbitmqctl and counts its runs. After the chosen step, it kills its parent,
    // which is the repair.
    let script = format!(
        "sh {rabbitmqctl:?} \"$@\"
         echo >>{runs}
         [ $(wc -l <{runs}) -lt {last_run} ] || kill -9 $PPID"
    );
    let killing_ctl = format!("sh {}", scratch.write("killing-ctl", script));
    Background::start(repair.args(["--ctl", &killing_ctl])).dies_of(Signal::SIGKILL);
}

/// Applies one of the lab's faults to a binding in the vhost `/`, on all nodes.
pub(super) async fn damage(node: &Node, fault: &str, exchange: &str, queue: &str, key: &str) {
    let damage = Damage {
        fault: Fault::named(fault).unwrap(),
        reach: Reach::AllNodes,
        vhost: "/",
        exchange,
        queue,
        key,
    };
    node.damage(&[damage]).await.unwrap();
}

/// The exchanges and bindings that the API lists, each as JSON text.
///
/// A binding's `properties_key` depends on the types of its arguments, so a changed type shows.
pub(super) async fn listed_objects(node: &Node) -> BTreeSet<String> {
    let exchanges = admin::get(node, "exchanges?columns=name,type,arguments").await;
    let bindings = admin::get(node, "bindings").await;
    set(items(&exchanges).iter().chain(items(&bindings)))
}

/// Asserts that no damage and no bridge is left.
#[track_caller]
pub(super) fn assert_is_repaired(node: &Node) {
    let ran = check(node).exits(0).finds_no_damage();
    assert!(ran.findings("unfinished-repair").is_empty(), "{ran:?}");
}
