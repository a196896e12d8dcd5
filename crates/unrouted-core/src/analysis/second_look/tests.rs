use super::suspect::{Attempt, Question, Suspect};
use super::{ENOUGH_CONFIRMED, SecondLook};
use crate::analysis::check::{Report, check};
use crate::model::snapshot::Snapshot;
use crate::read::live::fake_cluster::{FakeNode, Row, page, read};

const OWN: &str = "[]";
const TWIN: &str = r#"[{<<"twin">>,bool,true}]"#;
const BINDING: Row<'_> = ("k", "q", OWN);
const ENDS: &str = r#"type => <<"direct">>,source_durable => true,destination_durable => true"#;

/// A sample of a Mnesia node's tables, each given as the arguments of its rows.
fn mnesia(listed: &[&str], routed: &[&str]) -> String {
    let (listed, routed) = (listed.join(","), routed.join(","));
    format!("{{link,#{{listing => [{listed}],stored => [{listed}],index => [{routed}],{ENDS}}}}}")
}

fn khepri(listed: &[&str], routed: &[&str]) -> String {
    format!(
        "{{link,#{{listing => [{}],index => [{}],{ENDS}}}}}",
        listed.join(","),
        routed.join(",")
    )
}

/// What a node sends for one suspect.
struct Seen {
    is_complete: bool,
    samples: Vec<(String, usize)>,
    router_reaches: bool,
}

fn throughout(samples: impl Into<Vec<(String, usize)>>) -> Seen {
    Seen {
        is_complete: true,
        samples: samples.into(),
        router_reaches: false,
    }
}

fn stopped_at(sample: String) -> Seen {
    Seen {
        is_complete: false,
        samples: vec![(sample, 1)],
        router_reaches: false,
    }
}

fn look_again(snapshot: &mut Snapshot, answer: impl Fn(&Suspect, &str) -> Seen) -> Report {
    let nodes: Vec<String> = snapshot.nodes.iter().map(|node| node.name.bare()).collect();
    let mut second_look = SecondLook::new(snapshot);
    while let Some((mut batch, _)) = second_look.next_batch(snapshot, usize::MAX) {
        for node in &nodes {
            let printed = |(number, suspect)| {
                let seen = answer(suspect, node);
                let samples: Vec<_> = seen
                    .samples
                    .iter()
                    .map(|(sample, times)| format!("{{{sample},{times}}}"))
                    .collect();
                format!(
                    "{{{number},{},[{}],{},[]}}",
                    seen.is_complete,
                    samples.join(","),
                    seen.router_reaches
                )
            };
            let answers: Vec<String> = batch.suspects.iter().enumerate().map(printed).collect();
            batch
                .accept(&page(node, "answers", &format!("[{}]", answers.join(","))))
                .unwrap();
            batch.accept(&page(node, "done", "ok")).unwrap();
        }
        batch.accept(&page("a", "finished", "ok")).unwrap();
        second_look.record(batch, snapshot).unwrap();
    }
    second_look.finish(snapshot);
    check(snapshot, &["dead-end-exchange".into()])
}

/// The rules that are reported, and whether the check is complete.
fn outcome(report: &Report) -> (Vec<&str>, bool) {
    (
        report.findings.iter().map(|finding| finding.rule).collect(),
        report.complete,
    )
}

fn with_dead_binding() -> Snapshot {
    read(&[FakeNode::mnesia(&[BINDING], &[])], &[])
}

#[test]
fn a_binding_that_stays_dead_is_confirmed() {
    let report = look_again(&mut with_dead_binding(), |_, _| {
        throughout([(mnesia(&[OWN], &[]), 17)])
    });
    assert_eq!(outcome(&report), (vec!["dead-binding"], true));
    assert_eq!(report.findings[0].confirmed, Some(true));
}

#[test]
fn a_binding_that_was_only_being_made_or_removed_is_dismissed() {
    for later in [mnesia(&[OWN], &[OWN]), mnesia(&[], &[])] {
        let report = look_again(&mut with_dead_binding(), |_, _| stopped_at(later.clone()));
        assert_eq!(outcome(&report), (vec![], true));
    }
}

#[test]
fn a_twin_that_comes_and_goes_does_not_hide_a_dead_binding_even_if_the_router_follows_it() {
    let samples = [(mnesia(&[OWN], &[]), 9), (mnesia(&[OWN, TWIN], &[TWIN]), 8)];
    let report = look_again(&mut with_dead_binding(), |_, _| Seen {
        router_reaches: true,
        ..throughout(samples.clone())
    });
    assert_eq!(outcome(&report), (vec!["dead-binding"], true));
}

#[test]
fn of_two_suspected_twins_only_the_dead_one_is_reported_also_from_a_saved_copy() {
    let mut snapshot = read(&[FakeNode::mnesia(&[BINDING, ("k", "q", TWIN)], &[])], &[]);
    look_again(&mut snapshot, |_, _| {
        throughout([(mnesia(&[OWN, TWIN], &[TWIN]), 17)])
    });
    let saved: Snapshot = serde_json::from_str(&serde_json::to_string(&snapshot).unwrap()).unwrap();
    let report = check(&saved, &[]);
    let dead: Vec<_> = report
        .findings
        .iter()
        .filter(|finding| finding.rule == "dead-binding")
        .collect();
    assert_eq!(dead.len(), 1);
    assert!(dead[0].arguments.as_ref().unwrap().is_empty());
}

#[test]
fn a_binding_whose_tables_change_and_never_agree_is_a_gap() {
    let samples = [(mnesia(&[OWN], &[]), 9), (mnesia(&[], &[OWN]), 8)];
    let report = look_again(&mut with_dead_binding(), |_, _| throughout(samples.clone()));
    assert_eq!(outcome(&report), (vec![], false));
    assert!(
        report.gaps[0]
            .message
            .contains(r#"binding "k" -> queue "q""#),
        "{:?}",
        report.gaps
    );
}

#[test]
fn a_row_that_twins_share_is_watched_for_the_whole_time() {
    let judge = |misses| {
        let mut snapshot = read(&[FakeNode::khepri(&[BINDING], &[])], &[]);
        let revived = khepri(&[OWN, TWIN], &[OWN]);
        look_again(&mut snapshot, |suspect, _| match suspect.attempt {
            Attempt::Quick => stopped_at(revived.clone()),
            Attempt::Patient if misses == 0 => throughout([(revived.clone(), 17)]),
            Attempt::Patient => throughout([
                (revived.clone(), 17 - misses),
                (khepri(&[OWN], &[]), misses),
            ]),
        })
    };
    assert_eq!(outcome(&judge(8)), (vec!["dead-binding"], true));
    assert_eq!(outcome(&judge(1)), (vec![], false));
    assert_eq!(outcome(&judge(0)), (vec![], true));
}

#[test]
fn a_healthy_node_that_stopped_early_does_not_clear_a_damaged_one() {
    let damaged = FakeNode {
        name: "b",
        ..FakeNode::mnesia(&[BINDING], &[])
    };
    let mut snapshot = read(&[FakeNode::mnesia(&[BINDING], &[BINDING]), damaged], &[]);
    let report = look_again(&mut snapshot, |suspect, node| {
        match (node, suspect.attempt) {
            ("a", Attempt::Quick) => stopped_at(mnesia(&[OWN, TWIN], &[OWN, TWIN])),
            ("a", Attempt::Patient) => throughout([(mnesia(&[OWN, TWIN], &[OWN, TWIN]), 17)]),
            _ => throughout([(mnesia(&[OWN, TWIN], &[TWIN]), 17)]),
        }
    });
    assert_eq!(outcome(&report), (vec!["dead-binding"], true));
    assert_eq!(
        report.findings[0].nodes,
        ["b".into()] as [crate::model::name::Name; 1]
    );
}

#[test]
fn any_number_of_harmless_leftovers_leaves_room_for_a_dead_binding() {
    let keys: Vec<String> = (0..2 * ENOUGH_CONFIRMED)
        .map(|number| format!("a{number}"))
        .collect();
    let leftovers: Vec<Row<'_>> = keys.iter().map(|key| (key.as_str(), "gone", OWN)).collect();
    let mut snapshot = read(&[FakeNode::mnesia(&[BINDING], &leftovers)], &[]);
    let report = look_again(&mut snapshot, |suspect, _| match &suspect.question {
        Question::Link(link) if &link.key == "k" => throughout([(mnesia(&[OWN], &[]), 17)]),
        _ => {
            let sample = mnesia(&[], &[OWN])
                .replace("destination_durable => true", "destination_durable => none");
            Seen {
                router_reaches: true,
                ..throughout([(sample, 17)])
            }
        }
    });
    let dead = report
        .findings
        .iter()
        .find(|finding| finding.rule == "dead-binding")
        .unwrap();
    assert_eq!((dead.confirmed, &report.gaps), (Some(true), &vec![]));
}

#[test]
fn dead_bindings_beyond_the_budget_are_a_gap() {
    let keys: Vec<String> = (0..ENOUGH_CONFIRMED + 7)
        .map(|number| format!("k{number}"))
        .collect();
    let listed: Vec<Row<'_>> = keys.iter().map(|key| (key.as_str(), "q", OWN)).collect();
    let mut snapshot = read(&[FakeNode::mnesia(&listed, &[])], &[]);
    let report = look_again(&mut snapshot, |_, _| {
        throughout([(mnesia(&[OWN], &[]), 17)])
    });
    assert_eq!(
        report.gaps[0].message,
        "7 more suspects were read only once"
    );
}

#[test]
fn a_queue_that_one_node_lacks_is_a_partition_only_if_it_goes_on_lacking_it() {
    let judge = |on_b: &str| {
        let first = FakeNode {
            queues: vec!["q", "late"],
            ..FakeNode::mnesia(&[], &[])
        };
        let mut snapshot = read(
            &[
                first,
                FakeNode {
                    name: "b",
                    ..FakeNode::mnesia(&[], &[])
                },
            ],
            &[],
        );
        look_again(&mut snapshot, |suspect, node| {
            let sample = format!("{{object,{}}}", if node == "a" { "7" } else { on_b });
            if suspect.attempt == Attempt::Quick {
                stopped_at(sample)
            } else {
                throughout([(sample, 17)])
            }
        })
    };
    assert_eq!(outcome(&judge("7")), (vec![], true));
    assert_eq!(outcome(&judge("absent")), (vec!["partition"], false));
    assert_eq!(
        judge("absent").findings[0].details,
        [r#"Queue "late" in vhost "/" is missing on b."#]
    );
    assert_eq!(
        judge("8").findings[0].details,
        [r#"Queue "late" in vhost "/" has different settings on different nodes."#]
    );
}

#[test]
fn a_node_that_was_only_joining_is_no_partition() {
    let judge = |peers_of_a: &str| {
        let first = FakeNode {
            peers: "[a]",
            ..FakeNode::mnesia(&[], &[])
        };
        let mut snapshot = read(
            &[
                first,
                FakeNode {
                    name: "b",
                    ..FakeNode::mnesia(&[], &[])
                },
            ],
            &[],
        );
        look_again(&mut snapshot, |_, node| {
            throughout([(
                format!(
                    "{{peers,{}}}",
                    if node == "a" {
                        peers_of_a
                    } else {
                        "[a,b,tool]"
                    }
                ),
                17,
            )])
        })
    };
    assert_eq!(outcome(&judge("[a,b]")), (vec![], true));
    assert_eq!(
        judge("[a]").findings[0].message,
        "the cluster is partitioned: a does not share its state with b"
    );
}
