//! The cases in `tests/data/journeys`: each gets its cause, and its control gets a healthy answer.
//!
//! What only live clients and counters can show is in the broker tests of risks.

mod case;

use serde_json::{Value, json};

use crate::support::{data, items, set, text, texts, unrouted};
use case::ReportedCase;

/// Where in the answer a case's cause must stand.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// The message is certainly lost, so the exit code is 1.
    FirstHint,
    FirstRisk,
    /// Nothing in a file shows the cause, so it is something to look at.
    NextStep(usize),
}

/// Each case, with the substance of its `should_say`.
const CASES: [(&str, Place, &[&str]); 13] = [
    (
        "delay-queue-expires-first",
        Place::FirstHint,
        &[
            r#""mail.wait""#,
            "deleted after 15 s without a consumer",
            "20 s",
            "go with it",
        ],
    ),
    (
        "federation-flows-one-way",
        Place::FirstHint,
        &[
            r#""federate""#,
            "downstream",
            r#""from-office""#,
            "sends none",
        ],
    ),
    (
        "full-queue-drops-the-oldest",
        Place::FirstRisk,
        &[r#"policy "cap-all""#, "oldest", "no dead-letter exchange"],
    ),
    (
        "no-subscriber-yet",
        Place::FirstHint,
        &["no bindings", "not have started", "bound later"],
    ),
    (
        "operator-queue-recreated",
        Place::FirstHint,
        &[r#""fleet.alerts""#, "declared again", "lost its bindings"],
    ),
    (
        "publisher-exits-without-confirms",
        Place::NextStep(0),
        &["waits for confirms"],
    ),
    (
        "quorum-default-delivery-limit",
        Place::FirstRisk,
        &["default delivery limit of 20", "no dead-letter exchange"],
    ),
    (
        "shovel-keeps-the-key",
        Place::FirstHint,
        &[
            r#""outbox-to-hq""#,
            r#"queue "outbox""#,
            r#"exchange "hq" with key "receipt.paid""#,
            "dropped",
        ],
    ),
    (
        "single-active-consumer-is-stuck",
        Place::FirstRisk,
        &["single active consumer", "get nothing"],
    ),
    (
        "spring-key-is-the-destination",
        Place::FirstHint,
        &["the exchange's name", "default", r#""review.posted""#],
    ),
    (
        "stomp-sends-to-another-topic",
        Place::FirstHint,
        &[r#""lobby-out""#, r#""lobby-in""#],
    ),
    (
        "topic-permission-with-slash",
        Place::FirstHint,
        &[
            r#"User "sensor" may write only "^site7/.*""#,
            r#""site7.humidity" does not match"#,
        ],
    ),
    (
        "two-services-share-a-queue",
        Place::NextStep(2),
        &["several services", "only one of them"],
    ),
];

fn sentences_at(answer: &Value, place: Place) -> &str {
    let sentences = match place {
        Place::FirstHint => &answer["hints"][0]["message"],
        Place::FirstRisk => &answer["risks"][0]["message"],
        Place::NextStep(index) => &answer["next_steps"][index],
    };
    sentences.as_str().unwrap_or_default()
}

#[test]
fn every_case_is_listed() {
    let folders = std::fs::read_dir(data("journeys")).unwrap();
    let names = folders.map(|folder| folder.unwrap().file_name().into_string().unwrap());
    assert_eq!(set(names), set(CASES.map(|(name, ..)| name)));
}

#[test]
fn each_case_gets_its_queues_and_its_cause() {
    for (name, place, phrases) in CASES {
        let case = ReportedCase::load(name);
        let exit = i32::from(place == Place::FirstHint);
        let answer = case.explain().json().exits(exit).value();
        assert_eq!(answer["queues"], case.facts["queues"], "{name}");
        let cause = sentences_at(&answer, place);
        for phrase in phrases {
            assert!(cause.contains(phrase), "{name}: no {phrase:?} in {cause:?}");
        }
        let names = texts(&case.facts["hint_names_one_of"]);
        assert!(names.iter().any(|it| cause.contains(it)), "{name}: {cause}");
        case.explain().run().exits(exit).says(phrases);
    }
}

#[test]
fn each_control_arrives_and_its_cause_is_gone() {
    for (name, place, _) in CASES {
        let case = ReportedCase::load(name).with_control();
        let answer = case.explain().json().exits(0).value();
        assert_eq!(answer["hints"], json!([]), "{name}");
        assert_ne!(answer["reaches_intended"], false, "{name}");
        if place == Place::FirstRisk {
            assert_eq!(answer["risks"], json!([]), "{name}");
        }
    }
}

#[test]
fn a_control_that_needs_a_further_step_arrives_by_that_step() {
    let cases = [
        ("delay-queue-expires-first", "dead-letter"),
        ("federation-flows-one-way", "federation"),
        ("shovel-keeps-the-key", "shovel"),
    ];
    for (name, via) in cases {
        let case = ReportedCase::load(name);
        assert_eq!(case.explain().json().value()["onward"], json!([]), "{name}");

        let case = case.with_control();
        let answer = case.explain().json().value();
        let last = items(&answer["onward"]).last().unwrap();
        assert_eq!(last["queue"], case.facts["intended_queue"], "{name}");
        assert_eq!(text(&last["via"]), via, "{name}");
    }
}

#[test]
fn the_stomp_case_shows_what_its_destination_means() {
    let ran = ReportedCase::load("stomp-sends-to-another-topic")
        .explain()
        .run();
    ran.says(&[r#""/topic/lobby-out" means exchange "amq.topic" with key "lobby-out""#]);
}

#[test]
fn the_operators_manifests_show_the_binding_that_was_lost() {
    let file = |name| data(&format!("journeys/operator-queue-recreated/{name}"));
    let check = unrouted("check --expect").args([file("expected.yaml")]);
    let ran = check.from([file("definitions.json")]).json().exits(1);
    assert_eq!(
        ran.findings("missing-binding")[0]["destination"],
        "fleet.alerts"
    );
}
