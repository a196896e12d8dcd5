//! What is concluded from observations that only a live broker could give.
//!
//! A *probe* is a test message. An *observation* says what the broker did with one probe.

use serde_json::json;

use super::{Observation, Observations, ProbePlan};
use crate::analysis::check::check;
use crate::analysis::expect::Expected;
use crate::model::finding::{Finding, Severity};
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::read::import::{Chosen, Importer};

/// `amq.direct` routes the key "paid" to the queues "audit" and "billing".
fn snapshot() -> Snapshot {
    let queues = ["audit", "billing"];
    let binding = |queue| {
        json!({
            "vhost": "/",
            "source": "amq.direct",
            "destination": queue,
            "destination_type": "queue",
            "routing_key": "paid",
        })
    };
    let definitions = json!({
        "queues": queues.map(|name| json!({"vhost": "/", "name": name, "durable": true})),
        "bindings": queues.map(binding),
    });
    let mut importer = Importer::default();
    let bytes = definitions.to_string().into_bytes();
    importer.add("definitions", bytes, Chosen::ByName).unwrap();
    importer.finish(None).unwrap()
}

/// The errors that are reported if the broker does this with every probe.
fn errors(observation: &Observation) -> Vec<Finding> {
    let snapshot = snapshot();
    let expected = Expected::default();
    let plan = ProbePlan::new(&snapshot, &"/".into(), &expected, None).unwrap();
    let observed: Observations = plan
        .probes()
        .map(|probe| (probe.clone(), observation.clone()))
        .collect();
    // Both bindings have the key "paid", so one probe tests both.
    assert_eq!(observed.len(), 1);

    let mut report = check(&snapshot, &[]);
    let node = Name::from("rabbit@a");
    plan.judge(&snapshot, &expected, &node, &observed, &mut report);
    let mut findings = report.findings;
    findings.retain(|finding| finding.severity == Severity::Error);
    findings
}

#[test]
fn a_nacked_probe_is_a_rejected_probe_that_names_its_queues() {
    let errors = errors(&Observation {
        queues: ["audit".into(), "billing".into()].into(),
        nacked: true,
    });
    let [finding] = &errors[..] else {
        panic!("{errors:?}")
    };
    assert_eq!(finding.rule, "rejected-probe");
    assert_eq!(
        finding.message,
        "the broker rejected (nacked) a probe with key \"paid\", because a queue did not take it. \
         The probe was routed to queues \"audit\" and \"billing\""
    );
    assert_eq!(
        finding.advice,
        "Check whether a queue is full and rejects new messages, or whether its node is down."
    );
    assert_eq!(finding.exchange, Some("amq.direct".into()));
    assert_eq!(finding.witness_key, Some("paid".into()));
    assert_eq!(finding.nodes, [Name::from("rabbit@a")]);
}

#[test]
fn a_probe_that_reaches_its_queues_gives_no_finding() {
    let errors = errors(&Observation {
        queues: ["audit".into(), "billing".into()].into(),
        nacked: false,
    });
    assert_eq!(errors, []);
}

#[test]
fn a_probe_that_misses_a_queue_names_the_dead_binding() {
    let errors = errors(&Observation {
        queues: ["audit".into()].into(),
        nacked: false,
    });
    let [finding] = &errors[..] else {
        panic!("{errors:?}")
    };
    assert_eq!(finding.rule, "dead-binding");
    assert_eq!(finding.destination, Some("billing".into()));
}
