//! Holds the lock for which every write through node access waits. That pauses a write at a known
//! point. The request goes on when the lock is released, even if its sender has been killed.

use unrouted_lab::Node;

use crate::harness::admin;
use crate::support::until;

pub(super) async fn hold(node: &Node) {
    let script = "Caller = self(), \
        register(lock_holder, spawn(fun() -> \
            true = global:set_lock({unrouted_write, self()}), \
            Caller ! held, \
            receive release -> ok end \
        end)), \
        receive held -> ok end.";
    admin::eval(node, script).await;
}

pub(super) async fn wait_for_a_request(node: &Node) {
    until("a write waits for the lock", async || {
        admin::eval(node, "ets:member(global_locks, unrouted_waiting).").await == "true"
    })
    .await;
}

/// Releases the lock, and waits until no request waits for it or runs.
pub(super) async fn release(node: &Node) {
    admin::eval(node, "lock_holder ! release.").await;
    until("no write waits for the lock", async || {
        admin::eval(node, "ets:member(global_locks, unrouted_waiting).").await == "false"
    })
    .await;
}
