//! No fix sends a healthy message straight to a dead-letter queue.

use serde_json::{Value, json};

use super::Hints;

/// Queue "main" gets key "m". Queue "main.dlq" is bound to exchange "dlx" with `bound_key`.
fn with_dead_letter_queue(arguments: &Value, bound_key: &str) -> Value {
    json!([
        ["x", "in", "direct"],
        ["x", "dlx", "direct"],
        ["q", "main", arguments],
        ["b", "in", "main", "m"],
        ["b", "dlx", "main.dlq", bound_key],
        ["b", "in", "other", "resize"],
    ])
}

#[test]
fn a_dead_letter_queue_is_fixed_only_behind_the_dead_letter_exchange() {
    let arguments = json!({"x-dead-letter-exchange": "dlx"});
    let topology = with_dead_letter_queue(&arguments, "dead");
    let hints = Hints::for_miss(&topology, "in --routing-key m --queue main.dlq");
    assert_eq!(
        hints.fixes(),
        ["bind queue \"main.dlq\" to exchange \"dlx\" with key \"m\""]
    );
}

#[test]
fn no_fix_passes_by_a_dead_letter_exchange_that_works_or_is_misspelt() {
    for arguments in [
        json!({"x-dead-letter-exchange": "dlx", "x-dead-letter-routing-key": "m"}),
        json!({"dead-letter-exchange": "dlx"}),
    ] {
        let topology = with_dead_letter_queue(&arguments, "m");
        let hints = Hints::for_miss(&topology, "in --routing-key m --queue main.dlq");
        let fixes = hints.fixes();
        assert!(fixes.iter().all(|fix| fix.contains("policy")), "{fixes:?}");
    }
    let topology = with_dead_letter_queue(&json!({"x-dead-letter-exchange": "dlx"}), "main");
    Hints::for_miss(&topology, " --routing-key main --queue main.dlq").have_no_fix();
}

#[test]
fn an_ordinary_queue_still_gets_its_binding() {
    for exchange in ["dlx", "in"] {
        let topology = with_dead_letter_queue(&json!({"x-dead-letter-exchange": exchange}), "m");
        let hints = Hints::for_miss(&topology, "in --routing-key m --queue other");
        let fix = "bind queue \"other\" to exchange \"in\" with key \"m\"";
        assert!(hints.fixes().contains(&fix), "{:#?}", hints.0);
    }
}
