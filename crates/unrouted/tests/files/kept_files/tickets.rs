//! What people paste: tickets, whole reports, and listings that a terminal has wrapped.

use serde_json::json;

use super::{assert_is_the_clean_topology, on_inputs};
use crate::support::{Run, read, set, text, unrouted};

const HEADER: &str = "source_name\tsource_kind\tdestination_name\tdestination_kind\trouting_key";

fn check(paste: &str) -> Run {
    unrouted("check --from -").stdin(paste)
}

#[test]
fn a_ticket_gives_the_findings_of_the_outputs_in_it() {
    let ran = on_inputs("check --from ticket.md").json().exits(1);
    let dead = ran.findings("dead-binding");
    let queues = set(dead.iter().map(|finding| text(&finding["destination"])));
    assert_eq!(queues, set(["audit", "exact", "prov"]));
    ran.says(&["their ids fit each other"]);
}

#[test]
fn a_sentence_that_mentions_a_command_is_not_a_command() {
    let listing = format!("{HEADER}\nx\texchange\tq\tqueue\tk\n");
    for sentence in [
        "We also tried rabbitmqctl eval 'ets:tab2list(rabbit_route).' without luck",
        "See `rabbitmqctl eval 'ets:tab2list(rabbit_route).'`",
        "rabbitmqctl status looks fine.",
    ] {
        let report = check(&format!("{sentence}\n\n{listing}")).json().value();
        assert_eq!(report["counts"]["bindings"], 1, "{sentence}");
    }
    for command in ["docker exec mq rabbitmqctl", "Admins Mac $ rabbitmqctl"] {
        let without_dump = format!("{listing}{command} eval 'ets:tab2list(rabbit_route).'\n");
        check(&without_dump)
            .run()
            .exits(2)
            .says(&["its output is missing"]);
    }
}

#[test]
fn a_whole_report_gives_its_listings() {
    assert_is_the_clean_topology("rabbitmqctl-report.txt");
    let report = read("inputs/rabbitmqctl-report.txt");
    let with_command = check(&format!("$ rabbitmqctl report\n{report}$ exit\n")).json();
    assert_eq!(with_command.exits(0).value()["cluster"], "r71@vm");

    let cut = &report[..report.find("Listing policies").unwrap()];
    check(cut).run().exits(2).says(&["the report is cut short"]);
}

#[test]
fn a_wrapped_listing_is_refused_at_every_width() {
    let key = "orders.created.europe.west.premium.customers.with.a.very.long.key";
    let listing = format!("{HEADER}\nevents\texchange\tbilling\tqueue\t{key}\n");
    check(&listing).run().exits(0);
    for width in (40..90).step_by(3) {
        let mut wrapped = String::new();
        for line in listing.lines() {
            for part in line.as_bytes().chunks(width) {
                wrapped += &format!("{}\n", str::from_utf8(part).unwrap());
            }
        }
        check(&wrapped).run().exits(2).says(&["wrapped"]);
    }
}

#[test]
fn listings_of_two_nodes_that_differ_do_not_merge_silently() {
    let on_node = |node: &str, keys: &[&str]| {
        let rows = keys
            .iter()
            .map(|key| format!("x\texchange\tq\tqueue\t{key}\n"));
        let rows: String = rows.collect();
        format!("$ rabbitmqctl -n {node} list_bindings\n{HEADER}\n{rows}")
    };
    let first = on_node("mq1", &["a", "b"]);
    check(&(first.clone() + &on_node("mq2", &["b", "a"])))
        .run()
        .exits(0);
    let differing = check(&(first + &on_node("mq2", &["a"]))).run();
    differing
        .exits(3)
        .says(&["Only one of them has binding \"b\""]);
}

#[test]
fn listings_that_give_one_object_different_settings_are_named() {
    let on_node = |node: &str, kind: &str| {
        format!("$ rabbitmqctl -n {node} list_exchanges\nname\ttype\nx\t{kind}\n")
    };
    check(&(on_node("mq1", "topic") + &on_node("mq2", "topic")))
        .run()
        .exits(0);
    let differing = check(&(on_node("mq1", "topic") + &on_node("mq2", "direct"))).run();
    differing.exits(3).says(&["the settings of exchange \"x\""]);
}

#[test]
fn text_after_a_listing_of_one_column_is_not_a_queue() {
    for after in ["\nThanks,\nthe team\n", "```\n"] {
        let paste = format!("$ rabbitmqctl list_queues name\nname\na\nb\n{after}");
        assert_eq!(
            check(&paste).json().value()["counts"]["queues"],
            2,
            "{after}"
        );
    }
    let reflowed =
        "$ rabbitmqctl list_exchanges\nname\ttype\tdurable arguments\n\tdirect\ttrue\t[]\n";
    check(reflowed).run().exits(2).says(&["wrapped or edited"]);
}

#[test]
fn a_report_says_nothing_about_operator_policies() {
    let value = json!({"pattern": ".", "definition": {"max-length": 5}});
    let policy =
        json!({"component": "operator_policy", "vhost": "/", "name": "op", "value": value});
    let queue = json!({"vhost": "/", "name": "audit", "durable": true});
    let expected = json!({"queues": [queue], "parameters": [policy]});
    let check = on_inputs("check --from rabbitmqctl-report.txt --expect");
    let ran = check.file("expected.json", expected.to_string()).run();
    ran.exits(3).says(&["operator policies"]);
}
