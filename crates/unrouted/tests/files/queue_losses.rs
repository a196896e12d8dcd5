//! `check` on a snapshot whose counters show 35 expired messages in the queue `exports`.

use serde_json::json;

use crate::outputs::rules::with_lost_messages;
use crate::support::{Run, Scratch, unrouted};

/// The snapshot also has a dead binding, which `--declared-only` leaves out.
fn check(flags: &str) -> Run {
    let line = format!("check --from - --declared-only {flags}");
    unrouted(&line).stdin(with_lost_messages().to_string())
}

#[test]
fn a_loss_in_a_queue_is_a_warning_and_the_verdict_is_not_ok() {
    let ran = check("").run().exits(0).never_says("OK:");
    ran.says(&["LOSSES:", "Queues have lost 35 messages", "x-message-ttl"])
        .never_says("losses inside queues");
    let ran = check("--fail-on warning").json().exits(1);
    let findings = ran.findings("queue-loses-messages");
    let fields = ["destination", "cause", "count"].map(|field| &findings[0][field]);
    assert_eq!(json!(fields), json!(["exports", "expired", 35]));
}

#[test]
fn a_loss_that_is_meant_can_be_ignored_and_the_report_says_so() {
    let entry = "queue-loses-messages:queue=exp*";
    let config = format!("ignore = [{entry:?}]");
    let by_flag = check(&format!("--ignore hidden-policy,{entry}"));
    for run in [by_flag, check("--config").file("config.toml", config)] {
        let ran = run.run().never_says("warning[queue-loses-messages]");
        ran.says(&["OK:", "35 lost messages in queue \"exports\"", entry]);
    }
    for other in ["queue=export", "queue=exports:cause=rejected", "vhost=shop"] {
        let ran = check(&format!("--ignore queue-loses-messages:{other}")).json();
        assert_eq!(ran.findings("queue-loses-messages").len(), 1, "{other}");
    }
}

#[test]
fn a_mistake_in_an_ignore_stops_the_check() {
    let entry = "queue-loses-messages:qeue=exports";
    let config = format!("ignore = [{entry:?}]");
    let by_flag = check(&format!("--ignore {entry}"));
    for run in [by_flag, check("--config").file("config.toml", config)] {
        run.run().exits(2).says(&["is not a condition"]);
    }
}

#[test]
fn a_baseline_that_accepts_unmatched_drops_accepts_those_of_unknown_cause() {
    let mut snapshot = with_lost_messages();
    let counters = json!({"published": 5, "drops": {"dropped": 5, "returned": 0}, "routed": []});
    snapshot["traffic"] = json!([null, [[["/", "amq.match"], counters]]]);
    let accepted = json!({
        "rule": "losing-messages", "vhost": "/", "exchange": "amq.match",
        "detail": "no-matching-binding",
    });
    let baseline = json!({"format": "unrouted-baseline", "version": 1, "findings": [accepted]});
    let scratch = Scratch::new();
    let path = scratch.write("baseline.json", baseline.to_string());
    let check = |flags: &[&str]| {
        let run = unrouted("check --from -").args(flags.iter().copied());
        let ran = run.stdin(snapshot.to_string()).json();
        ran.findings("losing-messages").len()
    };
    assert_eq!(check(&[]), 1);
    assert_eq!(check(&["--baseline", &path]), 0);
}
