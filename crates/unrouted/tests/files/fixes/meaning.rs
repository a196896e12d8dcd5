//! A near key that says something else is named, and is not offered as a fix.

use serde_json::json;

use super::Hints;

fn miss(binding: &str, key: &str, options: &str) -> Hints {
    let topology = json!([["b", "amq.topic", "q", binding]]);
    Hints::for_miss(
        &topology,
        &format!("amq.topic --routing-key {key} {options}"),
    )
}

#[test]
fn no_fix_drops_or_invents_a_word() {
    for (binding, key, cause) in [
        ("payment.approved", "payment.not.approved", "too-many-words"),
        ("payment.charge", "test.payment.charge", "too-many-words"),
        ("order.delete", "order.delete.dryrun", "too-many-words"),
        ("dev.*.cmd", "dev.7.1.cmd", "too-many-words"),
        ("dev.7.cmd", "dev.7.7.cmd", "too-many-words"),
        ("order.delete.all", "order.delete", "too-few-words"),
        ("order.*.all", "order", "too-few-words"),
    ] {
        miss(binding, key, "")
            .start_with(cause, &[binding, "only if it then means the same"])
            .have_no_fix();
    }
}

#[test]
fn an_empty_or_doubled_word_is_dropped() {
    for key in ["order..delete", "order.delete.", "order.order.delete"] {
        let hints = miss("order.delete", key, "");
        assert_eq!(hints.fixes()[0], "publish with key \"order.delete\"");
    }
}

#[test]
fn a_binding_is_widened_only_in_the_place_of_a_star_and_for_a_named_queue() {
    let bind = |key| format!("bind queue \"q\" to exchange \"amq.topic\" with key \"{key}\"");
    let longer = miss("order.delete", "order.delete.dryrun", "--queue q");
    assert_eq!(longer.fixes(), [bind("order.delete.dryrun")]);
    let dotted = miss("dev.*.cmd", "dev.7.1.cmd", "--queue q");
    assert_eq!(dotted.fixes()[0], bind("dev.#.cmd"));
    let condition = "can contain dots, bind with key \"dev.#.cmd\"";
    miss("dev.*.cmd", "dev.7.1.cmd", "").start_with("too-many-words", &[condition]);
}

/// Pairs of a name that exists and one that means something else.
const OTHER_THINGS: [(&str, &str); 7] = [
    ("acme-b", "acme-a"),
    ("acme", "acme_a"),
    ("us-west", "eu-west"),
    ("worker", "worker2"),
    ("fired", "hired"),
    ("block", "lock"),
    ("user_fired", "user_hired"),
];

const TYPOS: [(&str, &str); 4] = [
    ("acme-b", "acne-b"),
    ("fired", "ifred"),
    ("block", "blok"),
    ("user_fired", "userfierd"),
];

#[test]
fn a_letter_that_names_something_else_is_no_typing_mistake_in_a_key() {
    for (bound, given) in OTHER_THINGS {
        miss(&format!("a.{bound}"), &format!("a.{given}"), "")
            .start_with("one-word-off", &[bound])
            .have_no_fix();
    }
    miss("fired.created", "hired.craeted", "")
        .start_with("similar-key", &["fired.created"])
        .have_no_fix();
    for (bound, given) in TYPOS {
        let hints = miss(&format!("a.{bound}"), &format!("a.{given}"), "");
        assert_eq!(hints.fixes()[0], format!("publish with key \"a.{bound}\""));
    }
}

#[test]
fn nor_is_it_one_in_the_name_of_a_queue_or_an_exchange() {
    let topology = json!([["x", "acme-b", "fanout"], ["b", "acme-b", "fired", ""]]);
    let ask = |question| Hints::for_miss(&topology, question);
    let other_queue = ask(" --routing-key hired");
    assert!(other_queue.causes().contains(&"like-named-queue"));
    other_queue.have_no_fix();
    ask("acme-a")
        .start_with("like-named-exchange", &["\"acme-b\""])
        .have_no_fix();
    assert_eq!(
        ask(" --routing-key fierd").fixes(),
        ["publish with key \"fired\""]
    );
    assert_eq!(ask("acne-b").fixes(), ["publish to exchange \"acme-b\""]);
}

#[test]
fn a_hint_whose_fix_was_already_given_still_has_advice() {
    let hints = miss("order.created", "order.deleted", "--queue q");
    assert_eq!(hints.fixes().len(), 1);
    let last = hints.0[1]["message"].as_str().unwrap();
    assert!(last.contains("Check that the publisher uses"), "{last}");
}
