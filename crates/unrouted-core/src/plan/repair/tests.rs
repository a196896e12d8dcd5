//! Plans on variants of a snapshot of a real, damaged RabbitMQ 4.3.5 node.
//!
//! In vhost "lab", the topic exchange "events" has three dead bindings whose keys start with "m",
//! a stale route "old.key", and a healthy binding "n.*.done".
//!
//! A *bridge* is a temporary exchange that carries the messages during a repair. A *link* is a
//! binding from the exchange under repair to the bridge. A *hash* is the word `#` in a key.

mod unattended;

use std::collections::BTreeSet;

use super::{Filter, Job, Repair};
use crate::analysis::bridge;
use crate::analysis::check::check;
use crate::model::name::Name;
use crate::model::rule::Rule;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Binding, Destination, Extent, Vhost};
use crate::model::value::{Table, Value};
use crate::plan::steps::Step;
use crate::routing::route::topic::prefixes;

const SNAPSHOT: &str = include_str!("../../../tests/data/4.3.5-khepri-damaged.json");
/// A key that 4.3.4 binds and 4.3.5 does not.
const THREE_HASHES: &str = "n.#.a.#.b.#";
const BRIDGE: &str = "unrouted.bridge.1.0";

/// The snapshot's JSON, with `key` in place of "n.*.done" in the bindings and in the trie.
fn json_with_key(key: &str) -> String {
    // A branch is stored as `[path, count of children, count of bindings]`. Each branch of the key
    // has one child, except the last.
    let branches: Vec<String> = prefixes(key.as_bytes())
        .map(|path| {
            let children = u8::from(path != key.as_bytes());
            format!("[{},{children},0]", Name::from(path))
        })
        .collect();
    let old_branches = r#"["n",1,0],["n.*",1,0],["n.*.done",0,0]"#;
    SNAPSHOT
        .replace(old_branches, &branches.join(","))
        .replace("n.*.done", key)
}

/// The snapshot of a node of this version, in which "events" has an alternate exchange.
fn load(json: &str, version: &str) -> Snapshot {
    let mut snapshot: Snapshot = serde_json::from_str(&json.replace("4.3.5", version)).unwrap();
    // Without a time it counts as pasted tables, so a fault needs no second read.
    snapshot.taken_at = None;
    let events = lab(&mut snapshot)
        .exchanges
        .get_mut(&b"events"[..])
        .unwrap();
    events.arguments = Some(Table::default().with("alternate-exchange", Value::text("cast")));
    snapshot
}

fn lab(snapshot: &mut Snapshot) -> &mut Vhost {
    snapshot.vhosts.get_mut(&b"lab"[..]).unwrap()
}

fn plan(snapshot: &Snapshot) -> Repair {
    let filter = Filter {
        exchange: Some("events".into()),
        ..Filter::default()
    };
    Repair::plan(snapshot, &filter, "ID")
}

/// The key of every binding that the job makes or removes.
fn touched_keys(job: &Job) -> BTreeSet<String> {
    let mut keys = BTreeSet::new();
    for step in job.build_phase.steps.iter().chain(&job.fix_phase.steps) {
        if let Step::Bind(_, binding)
        | Step::BindIfDestinationExists(_, binding)
        | Step::Unbind(_, binding)
        | Step::RemoveStaleRoute(_, binding) = step
        {
            keys.insert(binding.key.bare());
        }
    }
    keys
}

#[test]
fn a_healthy_key_with_three_hashes_is_not_copied_and_does_not_block_the_repair() {
    let json = json_with_key(THREE_HASHES);

    let repair = plan(&load(&json, "4.3.5"));
    let job = &repair.jobs[0];
    assert_eq!(repair.refused, []);
    // The three dead bindings.
    assert_eq!(job.rebind.len(), 3);
    for key in touched_keys(job) {
        assert!(key.matches('#').count() <= 2, "{key}");
    }
    // The bridge cannot copy the key, so the alternate exchange may get its messages too.
    let warns = |note: &String| note.contains(THREE_HASHES) && note.contains("alternate exchange");
    assert!(job.notes.iter().any(warns));

    // 4.3.4 has no limit, so the key is copied to the bridge.
    let job = &plan(&load(&json, "4.3.4")).jobs[0];
    assert!(touched_keys(job).contains(THREE_HASHES));
    assert!(job.notes.iter().all(|note| !note.contains(THREE_HASHES)));
}

#[test]
fn a_key_with_three_hashes_is_copied_with_two_if_that_matches_the_same() {
    // `#.*.#` and `#.*` both match one word or more.
    let job = &plan(&load(&json_with_key("n.#.*.#.b.#"), "4.3.5")).jobs[0];
    let keys = touched_keys(job);
    assert!(keys.contains("n.#.*.b.#"), "{keys:?}");
    assert!(job.notes.iter().all(|note| !note.contains("two `#`")));
}

#[test]
fn a_dead_key_with_three_hashes_is_refused_and_the_other_faults_are_repaired() {
    // Make the binding dead by removing its row from the trie. There, and only there, the key comes
    // just before "old.key".
    let in_trie = format!(r#"["{THREE_HASHES}","queue","other",[]],["old.key""#);
    let json = json_with_key(THREE_HASHES).replace(&in_trie, r#"["old.key""#);

    let repair = plan(&load(&json, "4.3.5"));
    let [refusal] = &repair.refused[..] else {
        panic!("{:?}", repair.refused)
    };
    assert!(refusal.message.contains(THREE_HASHES));
    assert!(refusal.message.contains("more than two `#`"));
    assert_eq!(repair.jobs[0].rebind.len(), 3);
    assert!(!touched_keys(&repair.jobs[0]).contains(THREE_HASHES));

    let repair = plan(&load(&json, "4.3.4"));
    assert_eq!(repair.refused, []);
    // The snapshot's three dead bindings, and this one.
    assert_eq!(repair.jobs[0].rebind.len(), 4);
}

#[test]
fn a_fault_whose_unbind_could_break_a_key_with_three_hashes_is_refused() {
    // Declare a dead binding "n", and make its branch count 0 children instead of 1. An unbind of
    // "n" would then prune the branch, with the key with three hashes below it. `t.caf` begins the
    // next declared key, and so picks the list of bindings and not the trie.
    let declared = format!(r#"["{THREE_HASHES}","queue","other",[]],["t.caf"#);
    let json = json_with_key(THREE_HASHES)
        .replace(
            &declared,
            &format!(r#"["n","queue","audit",[]],{declared}"#),
        )
        .replace(r#"["n",1,0]"#, r#"["n",0,0]"#);

    let repair = plan(&load(&json, "4.3.5"));
    let expected = "binding \"n\" -> queue \"audit\" cannot be repaired, because the repair would \
                    have to bind the key \"n.#.a.#.b.#\" again, and RabbitMQ 4.3.5 and later \
                    reject a key with more than two `#`. Restart each node on which \
                    `unrouted check` finds the fault, so that it rebuilds its routing tables";
    let messages: Vec<&str> = repair
        .refused
        .iter()
        .map(|refusal| &*refusal.message)
        .collect();
    assert!(messages.contains(&expected), "{messages:?}");
    let keys = touched_keys(&repair.jobs[0]);
    assert!(!keys.contains("n") && !keys.contains(THREE_HASHES));
}

#[test]
fn a_stale_route_that_was_read_only_once_is_a_gap_unless_it_is_harmless() {
    // The snapshot has a second read only of the stale route to queue "other". With any other
    // queue, the route counts as read once.
    let read_once = |queue: &str| {
        let stale_route = format!(r#"["old.key","queue","{queue}",[]]"#);
        let json = SNAPSHOT.replace(r#"["old.key","queue","other",[]]"#, &stale_route);
        plan(&serde_json::from_str(&json).unwrap())
    };

    let to_an_existing_queue = read_once("audit");
    assert_eq!(to_an_existing_queue.gaps.len(), 1);
    assert_eq!(to_an_existing_queue.jobs[0].remove, []);

    let to_a_deleted_queue = read_once("gone");
    assert_eq!(to_a_deleted_queue.gaps, []);
    // The job is that of the three dead bindings.
    assert_eq!(to_a_deleted_queue.jobs.len(), 1);
}

/// A snapshot in which an interrupted run has built a bridge for "events", but not its link.
fn with_unlinked_bridge() -> Snapshot {
    let mut snapshot = load(&json_with_key(THREE_HASHES), "4.3.5");
    let vhost = lab(&mut snapshot);
    let mut exchange = vhost.exchanges[&b"events"[..]].clone();
    exchange.internal = Some(true);
    exchange.arguments = Some(bridge::arguments(&"events".into(), &"cast".into(), &[]));
    vhost.exchanges.insert(BRIDGE.into(), exchange);
    let covered = Binding::new("m.event.#", Destination::queue("audit"), Table::default());
    vhost.bind(&BRIDGE.into(), covered);
    snapshot
}

fn with_linked_bridge() -> Snapshot {
    let mut snapshot = with_unlinked_bridge();
    // A link's key is `#.` and the key that the bridge covers.
    let link = Binding::new(
        "#.m.event.#",
        Destination::exchange(BRIDGE),
        Table::default(),
    );
    lab(&mut snapshot).bind(&"events".into(), link);
    snapshot
}

/// What `check` advises about the bridge.
fn advice(snapshot: &Snapshot) -> String {
    let mut findings = check(snapshot, &[]).findings.into_iter();
    let finding = findings.find(|finding| finding.has_rule(Rule::UnfinishedRepair));
    finding.unwrap().advice
}

#[test]
fn a_bridge_that_was_never_linked_is_not_said_to_carry_messages() {
    let snapshot = with_unlinked_bridge();
    let jobs = plan(&snapshot).jobs;
    // The first job only removes the old bridge. The second repairs the three dead bindings.
    assert_eq!(jobs[0].bridge, Name::from(BRIDGE));
    assert_eq!(jobs[0].rebind.len(), 0);
    assert_eq!(jobs[1].rebind.len(), 3);
    assert!(jobs[0].remedy().contains("carries no messages"));
    assert!(advice(&snapshot).contains("carries no messages"));
}

#[test]
fn a_bridge_whose_bindings_were_not_read_may_carry_messages() {
    let mut snapshot = with_unlinked_bridge();
    lab(&mut snapshot).known.bindings = Extent::Unread;
    assert!(advice(&snapshot).contains("may carry messages"));
}

#[test]
fn a_linked_bridge_is_said_to_carry_messages() {
    let snapshot = with_linked_bridge();
    assert!(
        plan(&snapshot).jobs[0]
            .remedy()
            .contains("carries messages")
    );
    assert!(advice(&snapshot).contains("carries messages"));
}

#[test]
fn without_routing_tables_a_bridge_is_refused_whether_it_is_linked_or_not() {
    for mut snapshot in [with_linked_bridge(), with_unlinked_bridge()] {
        snapshot.nodes.clear();
        let repair = plan(&snapshot);
        assert_eq!(repair.jobs, []);
        let [refusal] = &repair.refused[..] else {
            panic!("{:?}", repair.refused)
        };
        assert!(refusal.message.contains(BRIDGE));
        assert!(refusal.message.contains("node access"));
    }
}
