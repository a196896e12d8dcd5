//! What the watcher runs on a node is bounded, and ends without the watcher's help.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use unrouted_lab::Node;

use super::{Watcher, handlers};
use crate::harness::admin::eval;
use crate::harness::{RabbitVersion, TestBroker, dist};
use crate::support::{Scratch, until};

/// Events of 100 kB each, far more than a node gathers in one round.
const FLOOD: &str = r#"
    Props = [{name, rabbit_misc:r(<<"/">>, exchange, <<"flood">>)},
             {padding, binary:copy(<<"x">>, 100000)}],
    [rabbit_event:notify(exchange_deleted, Props) || _ <- lists:seq(1, 1000)], ok."#;

/// How many processes run one of our scripts. The one that counts is left out.
async fn scripts(node: &Node) -> usize {
    let count = "length([P || P <- processes(), P =/= self(), \
                 {current_stacktrace, Stack} <- [process_info(P, current_stacktrace)], \
                 lists:keymember(erl_eval, 1, Stack) orelse lists:keymember(prim_eval, 1, Stack)]).";
    eval(node, count).await.trim().parse().unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flood_is_counted_and_a_watcher_that_has_gone_leaves_nothing() {
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    let node = broker.node();
    until("no handler is left", async || handlers(node).await == 0).await;
    let scripts_before = scripts(node).await;
    let short_timeout = vec!["--timeout".to_owned(), "5s".to_owned()];

    // As with `kubectl exec`, rabbitmqctl outlives the watcher, and its output is still read.
    let files = Scratch::new();
    let wrapper = format!(
        "{} \"$@\" 2>&1 | (trap '' PIPE; cat; cat >/dev/null)\n",
        node.ctl_path().display()
    );
    let command = format!("sh {}", files.write("exec", wrapper));
    let orphaning = Watcher::start([vec!["--ctl".into(), command], short_timeout.clone()].concat());
    let watcher = Watcher::start([dist(node), short_timeout].concat());
    orphaning.wait_until_followed(1).await;
    watcher.wait_until_followed(1).await;
    assert!(scripts(node).await > scripts_before);
    drop(orphaning);

    eval(node, FLOOD).await;
    until("every event is told or counted", async || {
        let gaps = watcher.service.events("changes-followed");
        let dropped: u64 = gaps
            .iter()
            .map(|gap| gap["dropped"].as_u64().unwrap())
            .sum();
        dropped > 0 && dropped + watcher.sentences().len() as u64 == 1000
    })
    .await;

    let pid = Pid::from_raw(watcher.service.child.id() as i32);
    kill(pid, Signal::SIGSTOP).unwrap();
    until("no handler is left", async || handlers(node).await == 0).await;
    let spans = watcher.service.events("changes-followed").len();
    kill(pid, Signal::SIGCONT).unwrap();
    watcher.wait_until_followed(spans + 1).await;

    drop(watcher);
    until("nothing is left on the node", async || {
        handlers(node).await == 0 && scripts(node).await <= scripts_before
    })
    .await;
}
