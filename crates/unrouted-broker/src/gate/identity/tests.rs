//! Which descriptions count as the same broker. No address here is contacted.
//!
//! `matches` and `may_match` decide whether a guard or a freeze applies. `is_proven_same` is
//! stricter, and decides whether a freeze may be lifted. In these tests, `frozen` is the broker
//! that a freeze was recorded for.

use serde_json::json;

use super::*;
use crate::login::Login;
use crate::node::Ctl;
use crate::tls::Tls;

/// A broker that is known only by the address of its API.
fn by_api(address: &str) -> Identity {
    let url = format!("http://{address}");
    let api = Api::new(&url, Tls::default(), |_, _| {
        Login::Token(String::new().into())
    })
    .unwrap();
    Identity::new(&[], Some(&api), None, None)
}

/// A broker that is known only by the command that runs its rabbitmqctl.
fn by_command(command: &str) -> Identity {
    let node = NodeAccess::Ctl(Ctl::parse(command).unwrap());
    Identity::new(&[node], None, None, None)
}

/// A broker whose API has answered, and has told of one node that listens on 5672.
fn after_contact(
    address: &str,
    cluster_name: &str,
    node: &str,
    cluster_id: Option<&str>,
) -> Identity {
    let overview = json!({
        "cluster_name": cluster_name,
        "listeners": [{"node": node, "protocol": "amqp", "port": 5672}],
    });
    let mut identity = by_api(address);
    identity.learn_listeners(&serde_json::from_value(overview).unwrap());
    identity.learn_cluster_id(cluster_id.map(String::from));
    identity
}

#[test]
fn an_address_is_the_same_however_it_is_spelt() {
    let loopback = by_api("127.0.0.1:1");
    for spelling in [
        "localhost:1",
        "LOCALHOST.:1",
        "127.0.0.2:1",
        "[::1]:1",
        "0.0.0.0:1",
    ] {
        assert!(by_api(spelling).matches(&loopback), "{spelling}");
    }
    assert!(!by_api("localhost:2").matches(&loopback));
}

#[test]
fn a_command_is_the_same_unless_it_chooses_another_node() {
    let command = by_command("ssh mq rabbitmqctl");
    assert!(by_command("ssh mq rabbitmqctl -q").matches(&command));
    assert!(!by_command("ssh mq rabbitmqctl -n b@mq").matches(&command));
}

#[test]
fn a_command_is_never_stored() {
    let stored = json!(by_command("rabbitmqctl --erlang-cookie hunter2"));
    assert!(!stored.to_string().contains("hunter2"));
}

#[test]
fn the_stored_form_stays_that_of_format_1() {
    let stored = json!({
        // The node `rabbit@a` adds its name and its listener. The listener's port is also added to
        // the given host, `mq`.
        "addresses": [["a", "5672"], ["a", "rabbit"], ["mq", "1"], ["mq", "5672"]],
        "given": [["mq", "1"]],
        "protocols": ["api"],
        "cluster_names": ["eu"],
        "cluster_ids": ["id"],
        "knows_every_port": true,
    });
    assert_eq!(
        json!(after_contact("mq:1", "eu", "rabbit@a", Some("id"))),
        stored
    );
}

#[test]
fn another_port_on_another_machine_leaves_a_doubt_until_the_cluster_names_differ() {
    // Two ports of one remote host may be one broker. Two hosts, or two local ports, are not.
    assert!(by_api("mq:1").may_match(&by_api("mq:2")));
    assert!(!by_api("mq:1").may_match(&by_api("other:1")));
    assert!(!by_api("localhost:1").may_match(&by_api("localhost:2")));

    let eu = after_contact("mq:1", "eu", "a@mq", None);
    let us = after_contact("mq:2", "us", "b@mq", None);
    assert!(!eu.may_match(&us));
}

#[test]
fn what_two_brokers_can_share_proves_nothing() {
    let frozen = after_contact("localhost:1", "eu", "rabbit@a", Some("id"));
    // Each label says what the second broker shares with `frozen`. That is enough for the freeze to
    // apply to it, but not for it to lift the freeze. Imported definitions copy the cluster's name
    // and id.
    let cases = [
        (
            "the forwarded port",
            after_contact("localhost:1", "us", "rabbit@b", None),
        ),
        (
            "the listener and the node's name",
            after_contact("localhost:2", "us", "rabbit@a", None),
        ),
        (
            "the name",
            after_contact("localhost:2", "eu", "rabbit@b", None),
        ),
        (
            "all but the id",
            after_contact("localhost:1", "eu", "rabbit@a", Some("other")),
        ),
        (
            "imported definitions",
            after_contact("localhost:2", "eu", "rabbit@b", Some("id")),
        ),
        ("a port that was only learnt", by_api("localhost:5672")),
    ];
    for (shared, other) in cases {
        assert!(other.matches(&frozen), "{shared}");
        assert!(!other.is_proven_same(&frozen), "{shared}");
    }
}

#[test]
fn a_broker_is_recognised_through_another_address_and_while_it_is_down() {
    let frozen = after_contact("localhost:1", "eu", "rabbit@a", Some("id"));
    // Through a second address: first by name and member, then by id and member.
    assert!(after_contact("mq:2", "eu", "rabbit@a", None).is_proven_same(&frozen));
    assert!(after_contact("mq:2", "renamed", "rabbit@a", Some("id")).is_proven_same(&frozen));
    // The broker is down at the thaw, or was down at the freeze. The given address decides.
    assert!(by_api("localhost:1").is_proven_same(&frozen));
    assert!(frozen.is_proven_same(&by_api("localhost:1")));

    // The first release stored no `given`, so any of its addresses counts.
    let from_first_release = json!({
        "addresses": [["localhost", "1"]],
        "protocols": ["api"],
        "cluster_names": [],
    });
    assert!(frozen.is_proven_same(&serde_json::from_value(from_first_release).unwrap()));
}

#[test]
fn a_different_broker_needs_another_name_another_address_and_one_more_difference() {
    let frozen = after_contact("localhost:1", "eu", "rabbit@a", Some("id"));
    let different = after_contact("localhost:2", "us", "rabbit@b", None);
    assert!(different.is_proven_different(&frozen));

    let same_member = after_contact("localhost:2", "renamed", "rabbit@a", None);
    let same_name = after_contact("localhost:2", "eu", "rabbit@b", Some("rebuilt"));
    let same_address = after_contact("localhost:1", "us", "rabbit@b", Some("rebuilt"));
    for other in [same_member, same_name, same_address] {
        assert!(!other.is_proven_different(&frozen), "{other:?}");
    }
}

#[test]
fn a_connection_stays_the_same_when_its_cluster_is_rebuilt() {
    let frozen = after_contact("mq:1", "eu", "rabbit@blue", Some("id"));
    assert!(after_contact("mq:1", "eu", "rabbit@green", Some("new")).is_same_connection(&frozen));
    assert!(!by_api("staging:1").is_same_connection(&frozen));
    assert!(by_command("rabbitmqctl").is_same_connection(&by_command("rabbitmqctl")));
}
