//! The second look, on the answers of made-up nodes.
//!
//! A *suspect* is something that seemed wrong in the first read. A *sample* is one of the repeated
//! reads that a node makes of a suspect. A *link* is one key and one destination of an exchange.
//! Its bindings are *twins*: they differ only in their arguments.

use super::suspect::{Sampling, Suspect, SuspectKind};
use super::{ENOUGH_CONFIRMED, SecondLook};
use crate::analysis::check::{Report, check};
use crate::model::finding::Finding;
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::read::live::fake_cluster::{FakeBinding, FakeNode, page, printed_list, read};

/// The arguments of the binding that is judged, and of its twin.
const PLAIN: &str = "[]";
const TWIN: &str = r#"[{<<"twin">>,bool,true}]"#;
/// The key, the queue and the arguments of a binding of the fake direct exchange "jobs".
const BINDING: FakeBinding<'_> = ("k", "q", PLAIN);
/// The part of a sample that says: the exchange and the queue are as in the first read.
const ENDS: &str = r#"type => <<"direct">>,source_durable => true,destination_durable => true"#;
/// How many samples a node takes if it does not stop early.
const ALL_SAMPLES: usize = 17;

/// The state of a link on a Mnesia node. Each table is given as the arguments of its rows.
fn mnesia(listed: &[&str], routed: &[&str]) -> String {
    let listed = printed_list(listed);
    let routed = printed_list(routed);
    format!("{{link,#{{listing => {listed},stored => {listed},index => {routed},{ENDS}}}}}")
}

/// As `mnesia`, but on Khepri in 4.1. Its index keeps no arguments, so all twins share one row,
/// which looks like that of `PLAIN`.
fn khepri(listed: &[&str], routed: &[&str]) -> String {
    let listed = printed_list(listed);
    let routed = printed_list(routed);
    format!("{{link,#{{listing => {listed},index => {routed},{ENDS}}}}}")
}

/// What a node sends for one suspect.
struct FakeAnswer {
    is_complete: bool,
    /// Each state, with the number of samples that showed it.
    samples: Vec<(String, usize)>,
    router_reaches: bool,
}

impl FakeAnswer {
    fn with_router_reaching(self) -> Self {
        Self {
            router_reaches: true,
            ..self
        }
    }

    fn printed(&self, suspect: usize) -> String {
        let samples = self
            .samples
            .iter()
            .map(|(state, times)| format!("{{{state},{times}}}"));
        let samples = printed_list(samples);
        format!(
            "{{{suspect},{},{samples},{},[]}}",
            self.is_complete, self.router_reaches
        )
    }
}

/// A node that took every sample, and saw this state in each.
fn always(state: String) -> FakeAnswer {
    FakeAnswer {
        is_complete: true,
        samples: vec![(state, ALL_SAMPLES)],
        router_reaches: false,
    }
}

/// A node that saw `sometimes` in so many samples, and `mostly` in the others.
fn alternating(mostly: String, sometimes: String, times: usize) -> FakeAnswer {
    let samples = vec![(mostly, ALL_SAMPLES - times), (sometimes, times)];
    FakeAnswer {
        is_complete: true,
        samples,
        router_reaches: false,
    }
}

/// A node that stopped early, after one sample.
fn stopped_at(state: String) -> FakeAnswer {
    FakeAnswer {
        is_complete: false,
        samples: vec![(state, 1)],
        router_reaches: false,
    }
}

/// Runs a second look and then a check. `answer` gets a suspect and the name of a node.
fn look_again(snapshot: &mut Snapshot, answer: impl Fn(&Suspect, &str) -> FakeAnswer) -> Report {
    let nodes: Vec<String> = snapshot.nodes.iter().map(|node| node.name.bare()).collect();
    let mut second_look = SecondLook::new(snapshot);
    while let Some((mut batch, _)) = second_look.next_batch(snapshot, usize::MAX) {
        for node in &nodes {
            let mut answers = Vec::new();
            for (position, suspect) in batch.suspects.iter().enumerate() {
                answers.push(answer(suspect, node).printed(position));
            }
            batch
                .accept(&page(node, "answers", &printed_list(answers)))
                .unwrap();
            batch.accept(&page(node, "done", "ok")).unwrap();
        }
        batch.accept(&page("a", "finished", "ok")).unwrap();
        second_look.record(batch, snapshot).unwrap();
    }
    second_look.finish(snapshot);
    // The second argument lists the rules to ignore. Some tests give the exchange no binding, which
    // this rule would report.
    check(snapshot, &["dead-end-exchange".into()])
}

fn rules(report: &Report) -> Vec<&str> {
    report.findings.iter().map(|finding| finding.rule).collect()
}

fn dead_bindings(report: &Report) -> Vec<&Finding> {
    report
        .findings
        .iter()
        .filter(|finding| finding.rule == "dead-binding")
        .collect()
}

#[track_caller]
fn assert_one_dead_binding(report: &Report) {
    assert_eq!(rules(report), ["dead-binding"]);
    assert_eq!(report.gaps, []);
}

#[track_caller]
fn assert_healthy(report: &Report) {
    assert_eq!(report.findings, []);
    assert_eq!(report.gaps, []);
}

#[track_caller]
fn assert_only_a_gap(report: &Report) {
    assert_eq!(report.findings, []);
    assert!(!report.complete);
}

/// A first read in which `BINDING` is listed, and missing from the routing table.
fn with_dead_binding() -> Snapshot {
    read(&[FakeNode::mnesia(&[BINDING], &[])], &[])
}

fn empty_node(name: &'static str) -> FakeNode {
    FakeNode {
        name,
        ..FakeNode::mnesia(&[], &[])
    }
}

fn numbered_keys(prefix: &str, how_many: usize) -> Vec<String> {
    (0..how_many)
        .map(|number| format!("{prefix}{number}"))
        .collect()
}

fn bindings_to<'b>(queue: &'b str, keys: &'b [String]) -> Vec<FakeBinding<'b>> {
    keys.iter()
        .map(|key| (key.as_str(), queue, PLAIN))
        .collect()
}

#[test]
fn a_binding_that_stays_dead_is_confirmed() {
    let report = look_again(&mut with_dead_binding(), |_, _| {
        always(mnesia(&[PLAIN], &[]))
    });
    assert_one_dead_binding(&report);
    assert_eq!(report.findings[0].confirmed, Some(true));
}

#[test]
fn a_binding_that_was_only_being_made_or_removed_is_dismissed() {
    // The next sample shows the binding in every table, or in none.
    for later in [mnesia(&[PLAIN], &[PLAIN]), mnesia(&[], &[])] {
        let report = look_again(&mut with_dead_binding(), |_, _| stopped_at(later.clone()));
        assert_healthy(&report);
    }
}

#[test]
fn a_twin_that_comes_and_goes_does_not_hide_a_dead_binding_even_if_the_router_follows_it() {
    let report = look_again(&mut with_dead_binding(), |_, _| {
        // The twin is there in 8 samples, which is about half. `PLAIN` is routed in none.
        alternating(mnesia(&[PLAIN], &[]), mnesia(&[PLAIN, TWIN], &[TWIN]), 8)
            .with_router_reaching()
    });
    assert_one_dead_binding(&report);
}

#[test]
fn of_two_suspected_twins_only_the_dead_one_is_reported_also_from_a_saved_copy() {
    // Neither twin is routed in the first read. In the samples `TWIN` is, so `PLAIN`, which has no
    // arguments, is the dead one.
    let mut snapshot = read(&[FakeNode::mnesia(&[BINDING, ("k", "q", TWIN)], &[])], &[]);
    look_again(&mut snapshot, |_, _| {
        always(mnesia(&[PLAIN, TWIN], &[TWIN]))
    });

    let saved = serde_json::to_string(&snapshot).unwrap();
    let report = check(&serde_json::from_str(&saved).unwrap(), &[]);
    let dead = dead_bindings(&report);
    assert_eq!(dead.len(), 1);
    assert!(dead[0].arguments.as_ref().unwrap().is_empty());
}

#[test]
fn a_binding_whose_tables_change_and_never_agree_is_a_gap() {
    let report = look_again(&mut with_dead_binding(), |_, _| {
        // The binding is only listed, or (in about half of the samples) only routed.
        alternating(mnesia(&[PLAIN], &[]), mnesia(&[], &[PLAIN]), 8)
    });
    assert_only_a_gap(&report);
    let message = &report.gaps[0].message;
    assert!(message.contains(r#"binding "k" -> queue "q""#), "{message}");
}

#[test]
fn a_row_that_twins_share_is_watched_for_the_whole_time() {
    let report_after = |times_unrouted| {
        let mut snapshot = read(&[FakeNode::khepri(&[BINDING], &[])], &[]);
        look_again(&mut snapshot, |suspect, _| {
            // Two bindings and one row is healthy here, because twins share that row. But the row
            // may be there only while the twin is, so one such sample settles nothing.
            let with_twin = khepri(&[PLAIN, TWIN], &[PLAIN]);
            match suspect.sampling {
                Sampling::Quick => stopped_at(with_twin),
                Sampling::Full if times_unrouted == 0 => always(with_twin),
                Sampling::Full => alternating(with_twin, khepri(&[PLAIN], &[]), times_unrouted),
            }
        })
    };
    // The number is how many samples lack the row. Two or more confirm a dead binding, one is too
    // few to decide, and none is healthy (`LinkEvidence::judge_shared_row`).
    assert_one_dead_binding(&report_after(8));
    assert_only_a_gap(&report_after(1));
    assert_healthy(&report_after(0));
}

#[test]
fn a_healthy_node_that_stopped_early_does_not_clear_a_damaged_one() {
    // A fake node is called "a" unless it is given a name.
    let healthy = FakeNode::mnesia(&[BINDING], &[BINDING]);
    let damaged = FakeNode {
        name: "b",
        ..FakeNode::mnesia(&[BINDING], &[])
    };
    let mut snapshot = read(&[healthy, damaged], &[]);
    let report = look_again(&mut snapshot, |suspect, node| {
        // A client has added the twin. Node "b" routes the twin, and still not `PLAIN`.
        let both_route = mnesia(&[PLAIN, TWIN], &[PLAIN, TWIN]);
        match (node, suspect.sampling) {
            ("a", Sampling::Quick) => stopped_at(both_route),
            ("a", Sampling::Full) => always(both_route),
            _ => always(mnesia(&[PLAIN, TWIN], &[TWIN])),
        }
    });
    assert_one_dead_binding(&report);
    assert_eq!(report.findings[0].nodes, [Name::from("b")]);
}

#[test]
fn any_number_of_harmless_leftovers_leaves_room_for_a_dead_binding() {
    // Routes to the deleted queue "gone" are harmless. There are twice as many as the second look
    // confirms of one urgency.
    let keys = numbered_keys("a", 2 * ENOUGH_CONFIRMED);
    let mut snapshot = read(
        &[FakeNode::mnesia(&[BINDING], &bindings_to("gone", &keys))],
        &[],
    );
    // A durability of `none` means that the queue does not exist.
    let left_over =
        mnesia(&[], &[PLAIN]).replace("destination_durable => true", "destination_durable => none");
    let report = look_again(&mut snapshot, |suspect, _| match &suspect.kind {
        SuspectKind::Link(link) if &link.key == "k" => always(mnesia(&[PLAIN], &[])),
        _ => always(left_over.clone()).with_router_reaching(),
    });
    assert_eq!(dead_bindings(&report)[0].confirmed, Some(true));
    assert_eq!(report.gaps, []);
}

#[test]
fn dead_bindings_beyond_the_limit_are_a_gap() {
    for (beyond_limit, gap) in [
        (
            1,
            "1 more possible fault was read only once, and not confirmed",
        ),
        (
            7,
            "7 more possible faults were read only once, and not confirmed",
        ),
    ] {
        let keys = numbered_keys("k", ENOUGH_CONFIRMED + beyond_limit);
        let mut snapshot = read(&[FakeNode::mnesia(&bindings_to("q", &keys), &[])], &[]);
        let report = look_again(&mut snapshot, |_, _| always(mnesia(&[PLAIN], &[])));
        let advice = "One read can mistake a client's change for a fault. Fix any faults that are \
                      shown, and check again";
        assert_eq!(report.gaps[0].message, format!("{gap}. {advice}"));
    }
}

#[test]
fn a_queue_that_one_node_lacks_is_a_partition_only_if_it_goes_on_lacking_it() {
    // A node answers with a hash of the queue's settings, or with `absent`. On node `a` the hash is
    // 7, so any other number on `b` means different settings.
    let report_with = |hash_on_b: &str| {
        let with_extra_queue = FakeNode {
            queues: vec!["q", "late"],
            ..empty_node("a")
        };
        let mut snapshot = read(&[with_extra_queue, empty_node("b")], &[]);
        look_again(&mut snapshot, |suspect, node| {
            let hash = if node == "a" { "7" } else { hash_on_b };
            let state = format!("{{object,{hash}}}");
            match suspect.sampling {
                Sampling::Quick => stopped_at(state),
                Sampling::Full => always(state),
            }
        })
    };
    assert_healthy(&report_with("7"));

    let still_missing = report_with("absent");
    assert_eq!(rules(&still_missing), ["partition"]);
    assert!(!still_missing.complete);
    assert_eq!(
        still_missing.findings[0].details,
        [r#"Queue "late" in vhost "/" is missing on b."#]
    );
    assert_eq!(
        report_with("8").findings[0].details,
        [r#"Queue "late" in vhost "/" has different settings on different nodes."#]
    );
}

#[test]
fn a_node_that_was_only_joining_is_no_partition() {
    let report_with = |peers_of_a: &str| {
        // In the first read `a` works only with itself, and `b` with both nodes.
        let alone = FakeNode {
            peers: "[a]",
            ..empty_node("a")
        };
        let mut snapshot = read(&[alone, empty_node("b")], &[]);
        look_again(&mut snapshot, |_, node| {
            // `tool` is connected to `b` but is no member of the cluster, so it does not count.
            let peers = if node == "a" {
                peers_of_a
            } else {
                "[a,b,tool]"
            };
            always(format!("{{peers,{peers}}}"))
        })
    };
    assert_healthy(&report_with("[a,b]"));
    assert_eq!(
        report_with("[a]").findings[0].message,
        "the cluster is partitioned: a does not share its state with b"
    );
}
