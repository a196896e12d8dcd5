//! What a repair takes and what it leaves when no person attends it.

use super::{BRIDGE, SNAPSHOT, lab, load, plan, with_linked_bridge};
use crate::analysis::bridge;
use crate::model::gap::{Gap, GapKind};
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Destination, Outage};
use crate::plan::repair::{Filter, Repair};
use crate::plan::steps::Step;

fn plan_with(snapshot: &Snapshot, mut filter: Filter) -> Repair {
    let mut snapshot = snapshot.clone();
    snapshot.cluster_state.add_alarms([]);
    filter.exchange = Some("events".into());
    Repair::plan(&snapshot, &filter, "ID")
}

fn plan_unattended(snapshot: &Snapshot) -> Repair {
    plan_with(snapshot, Filter::unattended())
}

#[track_caller]
fn assert_refused(repair: &Repair, phrase: &str) {
    let [refusal] = &repair.refused[..] else {
        panic!("{:?}", repair.refused)
    };
    assert!(refusal.message.contains(phrase), "{}", refusal.message);
}

#[test]
fn it_takes_the_dead_bindings_that_a_person_would_and_leaves_the_stale_route() {
    let snapshot = load(SNAPSHOT, "4.3.5");
    let by_hand = &plan(&snapshot).jobs[0];
    let unattended = &plan_unattended(&snapshot).jobs[0];
    assert_eq!(by_hand.remove.len(), 1);
    assert_eq!(unattended.remove, []);
    assert_eq!(unattended.rebind, by_hand.rebind);
    assert_eq!(unattended.links, by_hand.links);
}

#[test]
fn a_stale_route_that_an_unbind_could_take_with_it_needs_a_person() {
    // Declare a dead binding with the key of the stale route.
    let last = r#"["n.*.done","queue","other",[]],["t.caf"#;
    let json = SNAPSHOT.replace(
        last,
        &last.replace("],[\"t", r#"],["old.key","queue","audit",[]],["t"#),
    );
    assert_eq!(
        plan_unattended(&load(&json, "4.3.5")).jobs[0].rebind.len(),
        4
    );

    // If the branch above both counts no child, the unbind can prune it.
    let json = json.replace(r#"["old",1,0]"#, r#"["old",0,0]"#);
    let repair = plan_unattended(&load(&json, "4.3.5"));
    assert_eq!(repair.jobs, []);
    assert_refused(&repair, "stale route");
}

#[test]
fn a_binding_that_is_postponed_or_whose_queue_is_down_does_not_hold_up_the_others() {
    let mut snapshot = load(SNAPSHOT, "4.3.5");
    let mut filter = Filter::unattended();
    let audit = Destination::queue("audit");
    filter.postpone("lab".into(), "events".into(), "m.event.#".into(), audit);
    let repair = plan_with(&snapshot, filter);
    assert_eq!(repair.refused, []);
    assert!(
        repair.jobs[0]
            .rebind
            .iter()
            .any(|change| change.destination == *"prov")
    );
    assert!(
        repair.jobs[0]
            .rebind
            .iter()
            .all(|change| change.is_neighbour() || change.destination != *"audit")
    );

    // This dead binding is on a branch of its own.
    let json = SNAPSHOT.replace(
        r#"["old.key","queue","other",[]],["t.café","queue","temp",[]]"#,
        r#"["old.key","queue","other",[]]"#,
    );
    snapshot = load(&json, "4.3.5");
    assert_eq!(plan_unattended(&snapshot).jobs[0].rebind.len(), 4);
    let queue = lab(&mut snapshot).queues.get_mut(&b"temp"[..]).unwrap();
    queue.outage = Some(Outage::Stopped);
    let repair = plan_unattended(&snapshot);
    assert_eq!(repair.jobs[0].rebind.len(), 3);
    assert_refused(&repair, "queue \"temp\" is down");
}

#[test]
fn a_member_that_is_stopped_is_done_without_unless_it_hides_bindings() {
    let member = Name::from("rabbit@b");
    let mut filter = Filter::unattended();
    filter.set_stopped_members(vec![member.clone()]);
    for (version, is_repaired) in [("3.13.7", true), ("3.12.0", false)] {
        let mut snapshot = load(SNAPSHOT, version);
        snapshot
            .gaps
            .push(Gap::new(GapKind::UnreadNode, "").on_node(&member));
        let queue = lab(&mut snapshot).queues.get_mut(&b"temp"[..]).unwrap();
        queue.outage = Some(Outage::NodesDown(vec![member.clone()]));

        assert_refused(&plan_unattended(&snapshot), "partition");
        let repair = plan_with(&snapshot, filter.clone());
        assert_eq!(repair.jobs.len(), usize::from(is_repaired));
        assert_eq!(repair.refused.is_empty(), is_repaired);
    }
}

#[test]
fn it_finishes_only_the_repairs_that_no_person_began() {
    let mut snapshot = with_linked_bridge();
    let repair = plan_unattended(&snapshot);
    assert_eq!(repair.jobs, []);
    assert_refused(&repair, "a person has started a repair");

    let exchange = lab(&mut snapshot)
        .exchanges
        .get_mut(BRIDGE.as_bytes())
        .unwrap();
    exchange.arguments = exchange.arguments.take().map(bridge::as_unattended);
    assert!(plan_unattended(&snapshot).jobs[0].resumed);

    // A person who takes this bridge over marks it before any unbind.
    let mark = bridge::unbinding_mark(&BRIDGE.into(), "ID");
    let first_step = &plan(&snapshot).jobs[0].fix_phase.steps[0];
    assert_eq!(*first_step, Step::Bind(BRIDGE.into(), mark));
}
