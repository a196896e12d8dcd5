//! Any old message is read back to exactly what it involves, and no other text is.
//!
//! An old message is the sentence that old releases stored to identify a finding. An `Involved`
//! holds the policies or the node that the sentence names.

use proptest::prelude::*;

use super::*;

/// Any bytes, or a name that looks like a part of the messages.
fn any_name() -> impl Strategy<Value = Name> {
    let confusing = vec![r#"a" and "b"#, " and 7 more", ", queue ", r"\", r"\x41", ""];
    prop_oneof![
        any::<Vec<u8>>().prop_map(Name::from),
        any::<String>().prop_map(Name::from),
        prop::sample::select(confusing).prop_map(Name::from),
    ]
}

/// One finding for each form of old message, made of these names. `names` must not be empty.
fn findings_with(name: &Name, names: &[Name]) -> Vec<(Rule, Involved)> {
    let mut objects = vec![Destination::exchange(name.clone())];
    objects.extend(names.iter().cloned().map(Destination::queue));
    let tied = Involved::TiedPolicies {
        policies: ShortList::of(names),
        setting: "alternate-exchange".into(),
        objects: ShortList::of(&objects),
    };
    let hidden = Involved::HiddenPolicy {
        hidden: name.clone(),
        winner: names[0].clone(),
        setting: "dead-letter-exchange".into(),
        objects: ShortList::of(&objects),
    };
    let mut findings = vec![
        (Rule::MissingPolicy, Involved::Policy(name.clone())),
        (Rule::DifferentPolicy, Involved::Policy(name.clone())),
        (Rule::ExtraPolicy, Involved::OperatorPolicy(name.clone())),
        (Rule::TracingLeftOn, Involved::Node(name.clone())),
        (Rule::PolicyTie, tied),
        (Rule::HiddenPolicy, hidden),
    ];
    // `mqtt_qos0` is the one type that the messages spell differently from its name.
    for (queue_type, is_operator_policy) in [("classic", false), ("mqtt_qos0", true)] {
        let ineffective = Involved::IneffectivePolicy {
            policy: name.clone(),
            is_operator_policy,
            queues: ShortList::of(names),
            queue_type: queue_type.into(),
            unsupported: ShortList::of(names),
            lost: ShortList::of(&names[1..]),
        };
        findings.push((Rule::IneffectivePolicy, ineffective));
    }
    findings
}

proptest! {
    #[test]
    fn an_old_message_is_read_back_whatever_its_names(
        name in any_name(),
        // Up to 8 names, because a list keeps 5 and writes the rest as "N more".
        names in prop::collection::vec(any_name(), 1..9),
    ) {
        for (rule, involved) in findings_with(&name, &names) {
            let message = write(rule, &involved).unwrap();
            // The JSON that this release stores must not be mistaken for an old message.
            prop_assert_eq!(parse(rule, &involved.to_json()), None);
            prop_assert_eq!(parse(rule, &message), Some(involved));
        }
    }
}

#[test]
fn text_that_no_release_wrote_for_the_rule_is_not_migrated() {
    let missing = r#"policy "a" is expected, and is not there"#;
    assert!(parse(Rule::MissingPolicy, missing).is_some());
    // `ExtraPolicy` had a different sentence, and `DeadBinding` had none.
    assert_eq!(parse(Rule::ExtraPolicy, missing), None);
    assert_eq!(parse(Rule::DeadBinding, missing), None);
    for edited in [
        // The sentence is cut short, and then the name is.
        r#"policy "a" is expected"#,
        r#"policy "a"#,
        // `\x61` means `a`, but no release escaped a plain letter.
        r#"policy "\x61" is expected, and is not there"#,
        // A backslash before a character of several bytes must not cause a panic.
        r#"policy "\é" is expected, and is not there"#,
    ] {
        assert_eq!(parse(Rule::MissingPolicy, edited), None, "{edited}");
    }
}
