//! Plans on a snapshot of a real 4.3.5 node, in which one healthy key is replaced by one with three `#`.

use super::*;
use crate::analysis::bridge;
use crate::model::topology::Destination;
use crate::model::value::{Table, Value};
use crate::plan::steps::Step;

const SNAPSHOT: &str = include_str!("../../../tests/data/4.3.5-khepri-damaged.json");
const OLD_KEY: &str = "n.#.a.#.b.#";

/// Exchange "events" has three dead bindings under "m", the key under "n", and an alternate exchange.
fn with_key(key: &str, version: &str, edit: impl Fn(String) -> String) -> Snapshot {
    let branch = |path: &[u8]| {
        format!(
            "[{},{},0]",
            Name::from(path),
            u8::from(path != key.as_bytes())
        )
    };
    let branches: Vec<String> = crate::routing::route::topic::prefixes(key.as_bytes())
        .map(branch)
        .collect();
    let text = SNAPSHOT.replace(
        r#"["n",1,0],["n.*",1,0],["n.*.done",0,0]"#,
        &branches.join(","),
    );
    let text = text.replace("n.*.done", key).replace("4.3.5", version);
    let mut snapshot: Snapshot = serde_json::from_str(&edit(text)).unwrap();
    // As for a file, so that a fault needs no second look.
    snapshot.taken_at = None;
    let events = snapshot
        .vhosts
        .get_mut(&b"lab"[..])
        .unwrap()
        .exchanges
        .get_mut(&b"events"[..])
        .unwrap();
    events.arguments = Some(Table::default().with("alternate-exchange", Value::text("cast")));
    snapshot
}

fn plan(snapshot: &Snapshot) -> Repair {
    Repair::plan(
        snapshot,
        &Filter {
            exchange: Some("events".into()),
            ..Filter::default()
        },
        "ID",
    )
}

/// The key of every binding that the job makes or removes.
fn touched_keys(job: &Job) -> BTreeSet<String> {
    let key = |step: &Step| match step {
        Step::Bind(_, binding)
        | Step::BindIfThere(_, binding)
        | Step::Unbind(_, binding)
        | Step::Flush(_, binding) => Some(binding.key.bare()),
        _ => None,
    };
    job.building
        .iter()
        .chain(&job.mending)
        .filter_map(key)
        .collect()
}

#[test]
fn a_healthy_old_key_is_not_copied_and_does_not_block_the_repair() {
    let repair = plan(&with_key(OLD_KEY, "4.3.5", |text| text));
    let job = &repair.jobs[0];
    assert_eq!((repair.refused.len(), job.rebind.len()), (0, 3));
    assert!(
        touched_keys(job)
            .iter()
            .all(|key| key.matches('#').count() <= 2),
        "{:?}",
        touched_keys(job)
    );
    assert!(
        job.notes
            .iter()
            .any(|note| note.contains(OLD_KEY) && note.contains("alternate exchange"))
    );

    let job = &plan(&with_key(OLD_KEY, "4.3.4", |text| text)).jobs[0];
    assert!(touched_keys(job).contains(OLD_KEY));
    assert!(job.notes.iter().all(|note| !note.contains(OLD_KEY)));
}

#[test]
fn an_old_key_that_can_be_spelt_shorter_is_copied_so() {
    let job = &plan(&with_key("n.#.*.#.b.#", "4.3.5", |text| text)).jobs[0];
    assert!(
        touched_keys(job).contains("n.#.*.b.#"),
        "{:?}",
        touched_keys(job)
    );
    assert!(job.notes.iter().all(|note| !note.contains("two `#`")));
}

#[test]
fn a_dead_old_key_is_refused_and_the_other_faults_are_repaired() {
    let kill = |text: String| {
        let row = format!(r#"["{OLD_KEY}","queue","other",[]],"#);
        text.replace(&format!(r#"{row}["old.key""#), r#"["old.key""#)
    };
    let repair = plan(&with_key(OLD_KEY, "4.3.5", kill));
    let [refusal] = &repair.refused[..] else {
        panic!("{:?}", repair.refused)
    };
    assert!(refusal.message.contains(OLD_KEY) && refusal.message.contains("more than two `#`"));
    assert_eq!(repair.jobs[0].rebind.len(), 3);
    assert!(!touched_keys(&repair.jobs[0]).contains(OLD_KEY));

    let repair = plan(&with_key(OLD_KEY, "4.3.4", kill));
    assert_eq!((repair.refused.len(), repair.jobs[0].rebind.len()), (0, 4));
}

#[test]
fn a_fault_whose_unbind_could_take_an_old_key_along_is_refused() {
    let beside_a_dead_binding = |text: String| {
        let old = format!(r#"["{OLD_KEY}","queue","other",[]],["t.caf"#);
        text.replace(&old, &format!(r#"["n","queue","audit",[]],{old}"#))
            .replace(r#"["n",1,0]"#, r#"["n",0,0]"#)
    };
    let repair = plan(&with_key(OLD_KEY, "4.3.5", beside_a_dead_binding));
    let expected = r#""n" -> queue "audit" must stay as it is: the key "n.#.a.#.b.#""#;
    assert!(
        repair
            .refused
            .iter()
            .any(|refusal| refusal.message.starts_with(expected)),
        "{:?}",
        repair.refused
    );
    assert!(
        touched_keys(&repair.jobs[0])
            .iter()
            .all(|key| key != "n" && key != OLD_KEY)
    );
}

#[test]
fn a_bridge_that_was_never_linked_is_not_said_to_carry_messages() {
    let mut snapshot = with_key(OLD_KEY, "4.3.5", |text| text);
    let name = Name::from("unrouted.bridge.1.0");
    let vhost = snapshot.vhosts.get_mut(&b"lab"[..]).unwrap();
    let mut bridge = vhost.exchanges[&b"events"[..]].clone();
    bridge.internal = Some(true);
    bridge.arguments = Some(bridge::arguments(&"events".into(), &"cast".into(), &[]));
    vhost.exchanges.insert(name.clone(), bridge);
    vhost.bind(
        &name,
        Binding::new("m.event.#", Destination::queue("audit"), Table::default()),
    );
    let advice = |snapshot: &Snapshot| {
        let findings = crate::analysis::check::check(snapshot, &[]).findings;
        findings
            .into_iter()
            .find(|finding| finding.rule == "unfinished-repair")
            .unwrap()
            .advice
    };

    let repair = plan(&snapshot);
    assert_eq!(
        (
            &repair.jobs[0].bridge,
            repair.jobs[0].rebind.len(),
            repair.jobs[1].rebind.len()
        ),
        (&name, 0, 3)
    );
    assert!(repair.jobs[0].remedy().contains("carries no messages"));
    assert!(advice(&snapshot).contains("carries no messages"));

    let mut unread = snapshot.clone();
    unread.vhosts.get_mut(&b"lab"[..]).unwrap().known.bindings =
        crate::model::topology::Extent::Unread;
    assert!(advice(&unread).contains("may carry messages"));

    let link = Binding::new("#.m.event.#", Destination::exchange(name), Table::default());
    snapshot
        .vhosts
        .get_mut(&b"lab"[..])
        .unwrap()
        .bind(&"events".into(), link);
    assert!(
        plan(&snapshot).jobs[0]
            .remedy()
            .contains("carries messages")
    );
    assert!(advice(&snapshot).contains("carries messages"));
}
