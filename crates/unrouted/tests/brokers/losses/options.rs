//! What `--connection`, `--vhost` and `--ignore` do to the table of a live broker.

use unrouted_lab::Node;

use super::mix::{Case, DeadLetters, Death, Story};
use crate::support::{items, unrouted};

pub(super) fn narrow_the_table(node: &Node, cases: &[Case]) {
    let case_of = |death| {
        let story = Story::Dies(death, DeadLetters::NoExchange);
        cases.iter().find(|case| case.story == story).unwrap()
    };
    let losses = |options: &str| {
        let address = node.dist_address();
        let cookie_file = node.cookie_file();
        let config = format!("[connections.eu]\ndist = {address:?}\ncookie_file = {cookie_file:?}");
        let command = unrouted(&format!("losses --connection eu {options} --config"));
        command.file("config.toml", config)
    };

    let cache = case_of(Death::QueueTtl);
    let ignore = format!("queue-loses-messages:queue={}", cache.name);
    let options = format!("--vhost {} --ignore {ignore}", cache.vhost);
    let answer = losses(&options).json().value();
    for row in items(&answer["losses"]) {
        assert_eq!(row["vhost"], cache.vhost);
        assert_ne!(row["queue"], cache.name);
    }
    let ignored = &answer["ignored"][0];
    assert_eq!(ignored["queue"], cache.name, "{answer}");
    assert!(ignored["setting"].to_string().contains("message-ttl"));

    let full = format!("queue {:?}", case_of(Death::MaxLength).name);
    let text = losses("").run().exits(1);
    text.says(&[
        "LOST: ",
        "Cluster: \"unrouted-lab\"",
        &full,
        "max-length = 5",
    ]);

    losses("--vhost no-such").run().exits(2).says(&["no-such"]);
}
