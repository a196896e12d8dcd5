//! A miss in the present is explained by what has gone, and that is offered back if it is safe.

use unrouted_core::Value as Amqp;
use unrouted_core::changes::Reason;
use unrouted_core::explain::{Explainer, Hint, HintCause};

use super::*;
use crate::watch::events::about_topology;

/// The hints from the history for a message with the key `payment.made`.
fn hints(recording: &Recording, present: &Snapshot, queue: Option<&str>) -> Vec<Hint> {
    let headers = Table::default();
    let question = question("orders", "payment.made", &headers, queue);
    let explainer = Explainer::new(present);
    let mut explanation = explainer.explain(&question);
    if let Some(miss) = explainer.miss(&question, &Details::default(), &explanation) {
        recording
            .past()
            .add_removals(&miss, &mut explanation)
            .unwrap();
    }
    explanation.hints.retain(|hint| hint.is(HintCause::Removed));
    explanation.hints
}

/// The hints after these changes were made to `before`.
fn hints_after(before: &Snapshot, changes: &[Change], queue: Option<&str>) -> Vec<Hint> {
    let mut present = before.clone();
    for change in changes {
        present.apply(change);
    }
    let recording = Recording::new()
        .check(0, before)
        .follow(-1000, 20_000, changes);
    hints(&recording, &present, queue)
}

fn because(mut change: Change, reason: Reason) -> Change {
    change.reasons = vec![reason];
    if !matches!(reason, Reason::Deleted | Reason::QueueDeleted) {
        change.user = None;
    }
    change
}

fn queue_goes(queue: &str, reason: Reason) -> [Change; 2] {
    [
        because(unbind(5000, "payment.#", queue), Reason::QueueDeleted),
        because(delete_queue(5002, queue), reason),
    ]
}

#[test]
fn only_what_would_have_routed_the_message_is_mentioned() {
    let before = shop(&[("refund.#", "billing"), ("payment.#", "audit")]);
    let changes = [
        unbind(5000, "refund.#", "billing"),
        unbind(6000, "payment.#", "audit"),
    ];
    assert!(hints_after(&before, &changes, Some("billing")).is_empty());
    assert_eq!(hints_after(&before, &changes, Some("audit")).len(), 1);

    let back_again = [
        unbind(5000, "payment.#", "audit"),
        bind(6000, "payment.#", "audit"),
    ];
    assert!(hints_after(&before, &back_again, None).is_empty());
}

#[test]
fn the_queue_of_a_departed_client_is_never_offered_and_is_mentioned_only_if_it_is_named() {
    let queue = "amq.gen-abc";
    let before = shop(&[("payment.#", queue)]);
    let changes = queue_goes(queue, Reason::OwnerLeft);
    assert!(hints_after(&before, &changes, None).is_empty());
    let named = hints_after(&before, &changes, Some(queue));
    assert!(
        named[0].message.contains("its connection closed"),
        "{named:?}"
    );
    assert!(named[0].fixes.is_empty());
}

#[test]
fn what_a_repair_has_removed_is_not_offered_back() {
    let stale_route = [
        bind(5001, "payment.#", "billing"),
        unbind(5002, "payment.#", "billing"),
    ];
    assert_eq!(hints_after(&shop(&[]), &stale_route, None).len(), 1);

    let bridge = |time, action| change(time, action, exchange("unrouted.bridge.1.0"));
    let mut repair = vec![bridge(5000, Action::Declared)];
    repair.extend(stale_route);
    repair.push(bridge(5003, Action::Deleted));
    assert!(hints_after(&shop(&[]), &repair, None).is_empty());
}

#[test]
fn the_command_of_a_fix_gives_back_every_name_and_the_type_of_every_argument() {
    let command_for = |queue: &str, arguments: Table| {
        let binding = Binding::new("payment.#", Destination::queue(queue), arguments);
        let source = "orders".into();
        let removal = change(5000, Action::Deleted, Object::Binding { source, binding });
        let hints = hints_after(&shop(&[("other", queue)]), &[removal], None);
        hints[0].fixes[0].command.clone()
    };
    let values = [
        Amqp::Short(3),
        Amqp::text("3"),
        Amqp::Double(2.0.into()),
        Amqp::Void,
        Amqp::Bool(true),
        Amqp::Array(vec![Amqp::Long(1), Amqp::text("it's")]),
    ];
    let fields = (0..)
        .zip(values)
        .map(|(n, value)| (format!("a:{n}").into(), value));
    let arguments: Table = fields.collect();
    let queue = "it's $(a) \"queue\" {b,c}";
    let words = shell_words::split(&command_for(queue, arguments.clone()).unwrap()).unwrap();
    let values_of = |option: &'static str| {
        let pairs = words.windows(2).filter(move |pair| pair[0] == option);
        pairs.map(|pair| pair[1].as_str())
    };
    assert_eq!(Vec::from_iter(values_of("--destination")), [queue]);
    let parsed = values_of("--argument").map(|text| crate::header::parse(text).unwrap());
    assert_eq!(Table::from_iter(parsed), arguments);

    assert!(
        command_for("-q", Table::default())
            .unwrap()
            .contains(" --destination=-q ")
    );
    assert_eq!(command_for("a\x1b[2J", Table::default()), None);
    let decimal = Table::default().with("n", Amqp::Decimal(1, 15));
    assert_eq!(command_for("q", decimal), None);
}

#[test]
fn the_wording_of_each_kind_of_removal() {
    let bound = shop(&[("payment.#", "billing")]);
    let billing = Some("billing");

    let mut with_policy = definitions(&[]);
    with_policy["bindings"] = json!([{
        "vhost": "/", "source": "amq.fanout", "routing_key": "", "arguments": {},
        "destination": "billing", "destination_type": "queue",
    }]);
    with_policy["policies"] = json!([{
        "vhost": "/", "name": "catch", "pattern": "^orders$", "apply-to": "exchanges",
        "priority": 0, "definition": {"alternate-exchange": "amq.fanout"},
    }]);
    let policy = Object::Policy {
        name: "catch".into(),
        definition: None,
    };
    let policy_goes = [change(5000, Action::Deleted, policy)];

    let mut with_shovel = definitions(&[("payment.#", "outbox")]);
    let without_shovel = import(with_shovel.clone());
    with_shovel["parameters"] = json!([{
        "vhost": "/", "component": "shovel", "name": "mover",
        "value": {
            "src-uri": "amqp://", "src-queue": "outbox",
            "dest-uri": "amqp://", "dest-queue": "billing",
        },
    }]);
    let noticed_by_checks = |before: &Snapshot, after: &Snapshot| {
        let recording = Recording::new().check(0, before).check(30_000, after);
        let time = START_MS / 1000 + 30;
        let events = about_topology(time, before, after);
        recording
            .history
            .add_events(time, &[json!(events[0])])
            .unwrap();
        hints(&recording, after, billing)
    };

    let exchange_goes = [change(5000, Action::Deleted, exchange("orders"))];
    let mut text = String::new();
    for (case, hints) in [
        (
            "binding",
            hints_after(&bound, &[unbind(5000, "payment.#", "billing")], billing),
        ),
        (
            "queue",
            hints_after(&bound, &queue_goes("billing", Reason::Deleted), None),
        ),
        (
            "expired queue",
            hints_after(&bound, &queue_goes("billing", Reason::Expired), billing),
        ),
        ("exchange", hints_after(&bound, &exchange_goes, billing)),
        (
            "policy",
            hints_after(&import(with_policy), &policy_goes, None),
        ),
        (
            "shovel",
            noticed_by_checks(&import(with_shovel), &without_shovel),
        ),
        ("between checks", noticed_by_checks(&bound, &shop(&[]))),
        (
            "since the last check",
            hints(&Recording::new().check(0, &bound), &shop(&[]), billing),
        ),
    ] {
        assert_eq!(hints.len(), 1, "{case}");
        text += &format!("{case}: {}\n", hints[0].message);
        if let Some(command) = &hints[0].fixes[0].command {
            text += &format!("  {command}\n");
        }
    }
    insta::assert_snapshot!("removals", text);
}

#[test]
fn a_check_may_notice_a_change_that_was_undone_during_its_read_and_no_other() {
    let recording = Recording::new().check(30_000, &shop(&[]));
    let explains_a_bind = |undone| {
        let mut known = KnownChanges::new(recording.past().all_checks().unwrap());
        known.add(&bind(1000, "k", "billing"));
        known.add(&unbind(undone, "k", "billing"));
        let is_explained = known.explains(&bind(30_999, "k", "billing"));
        assert!(known.explains(&unbind(60_999, "k", "billing")));
        is_explained
    };
    assert!(explains_a_bind(30_100));
    assert!(!explains_a_bind(20_000), "a second bind was missed");
}
