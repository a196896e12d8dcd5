//! A write guesses no address, records a refused login, and takes no other run's answers.
//!
//! A write is a command that changes the broker or publishes, and a run is one process of unrouted.

use unrouted_lab::Node;

use super::{BIND, PUBLISH, command, declare_queue, is_bound};
use crate::harness::{Flags, RabbitVersion, TestBroker, TestJournal, admin, amqp, api, dist};
use crate::support::{Background, text, unrouted, until};

#[tokio::test(flavor = "multi_thread")]
async fn an_amqp_port_that_the_api_does_not_show_is_not_guessed() {
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    let node = broker.node();
    let mut client = declare_queue(node).await;
    // The API shows no listeners to a user who has only the tag `management`.
    admin::set_user(node, "app", "app", "management").await;
    admin::permit(node, "app", "/", ".*").await;
    let journal = TestJournal::new();
    let run_as_app = |line: &str, addresses: &[Flags]| {
        command(&journal, line, addresses)
            .env("UNROUTED_USERNAME", "app")
            .env("UNROUTED_PASSWORD", "app")
            .run()
    };

    for write in [PUBLISH, BIND] {
        let ran = run_as_app(write, &[api(node)]);
        ran.exits(2).says(&["shows no listeners", "--amqp"]);
    }
    assert_eq!(client.depth("q").await, 0);
    assert!(!is_bound(&mut client).await);

    let binding = "--source amq.topic --destination q";
    run_as_app(&format!("bind {binding}"), &[api(node), amqp(node)]).exits(0);
    run_as_app(&format!("unbind {binding}"), &[api(node), dist(node)]).exits(0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refused_login_is_recorded_in_the_journal() {
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    let node = broker.node();
    let mut client = declare_queue(node).await;
    let journal = TestJournal::new();
    let dist_without_cookie_file = vec!["--dist".into(), node.dist_address()];
    let attempts = [
        (BIND, api(node)),
        (BIND, amqp(node)),
        (PUBLISH, api(node)),
        (PUBLISH, amqp(node)),
        ("probe", api(node)),
        ("sample", api(node)),
        ("repair --apply", dist_without_cookie_file),
    ];

    for (line, address) in &attempts {
        command(&journal, line, &[])
            .args(address)
            .env("UNROUTED_PASSWORD", "hunter2")
            .env("UNROUTED_COOKIE", "hunter2")
            .run()
            .exits(2);
        let entry = journal.last_entry("");
        assert_eq!(entry["action"], line.split(' ').next().unwrap());
        assert_eq!(entry["outcome"], "failed");
        let summary = text(&entry["summary"]).to_lowercase();
        assert!(summary.contains("refused"), "{entry}");
        assert!(!entry.to_string().contains("hunter2"));
    }
    assert_eq!(journal.entries("").len(), attempts.len());
    assert_eq!(client.depth("q").await, 0);
    assert!(!is_bound(&mut client).await);
}

/// Takes the lock that every write of ours needs, until `holder` is told to release it.
const HOLD_THE_WRITE_LOCK: &str = "
    register(holder, spawn(fun() ->
        global:set_lock({unrouted_write, self()}, [node()]),
        receive release -> ok end
    end)).";

/// Counts the processes that run a script and are inside `global`, which manages the locks.
const COUNT_WAITING_WRITES: &str = "
    length([P || P <- processes(),
                 {current_stacktrace, Stack} <- [process_info(P, current_stacktrace)],
                 lists:keymember(global, 1, Stack), lists:keymember(erl_eval, 1, Stack)]).";

async fn waiting_writes(node: &Node) -> usize {
    let count = admin::eval(node, COUNT_WAITING_WRITES).await;
    count.parse().unwrap()
}

/// A killed run leaves its script on the node. When that script times out, it reports to a node
/// name that the next run may have by then.
#[tokio::test(flavor = "multi_thread")]
async fn a_run_over_dist_does_not_get_the_messages_of_one_that_was_killed() {
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    let node = broker.node();
    let mut client = declare_queue(node).await;
    admin::eval(node, HOLD_THE_WRITE_LOCK).await;
    let bind = || unrouted(BIND).args(dist(node));

    // Within this timeout, the test must see first one and then both runs waiting.
    let first = Background::start(bind().args(["--timeout", "20s"]));
    until("one run waits", async || waiting_writes(node).await == 1).await;
    // This kills the first run, but its script goes on waiting for the lock on the node.
    drop(first);
    let second = Background::start(bind().args(["--timeout", "2m"]));
    until("both runs wait", async || waiting_writes(node).await == 2).await;
    until("one has given up", async || waiting_writes(node).await < 2).await;
    admin::eval(node, "holder ! release.").await;

    second.finish().exits(0);
    assert!(is_bound(&mut client).await);
}
