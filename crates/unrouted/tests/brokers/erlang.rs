//! The Erlang scripts pass Erlang's own linter, in the form in which they are sent to a node.
//!
//! The relay is the script that starts a job on each node and passes its output on. Each job is
//! sent with the prelude, which holds shared definitions, in front of it.

use std::fs;

use unrouted_lab::Node;

use crate::harness::{RabbitVersion, TestBroker, admin};
use crate::support::Scratch;

const CRATES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// Each job uses only a part of the prelude. This line keeps the rest from being called unused.
const USE_THE_PRELUDE: &str = "_ = [IsEntry, Request, TableExists, BindingTables, TrieTables, \
    BindingsInKhepri, HashRing, ExchangeTable, QueueTable, Peers, ExchangePositions, \
    QueuePositions, SendList, ScanTable, IsPluginOn, Clean]";

/// The scripts that are not sent after the prelude.
const OTHER_SCRIPTS: [&str; 5] = [
    "relay.erl",
    "prelude.erl",
    "secrets.erl",
    "follow_relay.erl",
    "follow.erl",
];

/// Lints `body` as a function whose parameters are the variables that the script is given.
async fn assert_passes_lint(node: &Node, name: &str, given: &str, body: &str) {
    let scratch = Scratch::new();
    let module = format!("-module(script).\n-export([run/1]).\nrun({{{given}}}) ->\n{body}\n");
    let path = scratch.write("script.erl", module);
    let lint = format!("{{ok, Forms}} = epp:parse_file({path:?}, []), erl_lint:module(Forms).");
    assert_eq!(admin::eval(node, &lint).await, "{ok,[]}", "{name}");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_products_scripts_pass_erl_lint() {
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    let node = broker.node();
    let folder = format!("{CRATES}/unrouted-broker/src/node/scripts");
    let read = |name: &str| fs::read_to_string(format!("{folder}/{name}")).unwrap();

    let relay = read("relay.erl") + ".";
    assert_passes_lint(node, "relay.erl", "Emit, MustPack, Payload", &relay).await;

    let relay = read("follow_relay.erl") + ".";
    assert_passes_lint(node, "follow_relay.erl", "Emit, Payload", &relay).await;
    let secrets = read("secrets.erl");
    let job = format!("{secrets},\n{}.", read("follow.erl"));
    assert_passes_lint(node, "follow.erl", "Relay, Request, Timeout", &job).await;

    let prelude = format!("{},\n{secrets}", read("prelude.erl"));
    for entry in fs::read_dir(&folder).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        if !OTHER_SCRIPTS.contains(&name.as_str()) {
            let job = format!("{prelude},\n{USE_THE_PRELUDE},\n{}.", read(&name));
            assert_passes_lint(node, &name, "IsEntry, MustPack, Relay, Request", &job).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_labs_script_passes_erl_lint() {
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    let script = fs::read_to_string(format!("{CRATES}/unrouted-lab/src/damage.erl")).unwrap();
    assert_passes_lint(broker.node(), "damage.erl", "Faults", &script).await;
}
