//! A read that does not reach its end gives no verdict.
//!
//! A read is one command's fetching of a node's tables, and a verdict is the report's statement
//! that the broker is healthy or not. A relay between the command and the node cuts the read short.

use std::io::{self, Read};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::time::Duration;

use nix::sys::signal::Signal;
use unrouted_lab::Node;

use crate::harness::{Flags, RabbitVersion, TestBroker, check, ctl};
use crate::support::{Background, Scratch, interruptible, unrouted, until};

/// Starts a relay to the node's distribution port, and returns the flags that lead through it.
///
/// The relay passes on at most `limit` bytes from the node. Then it calls `at_limit` with the
/// number of bytes that it passed on, and with its connection to the command.
fn relay(
    node: &Node,
    limit: u64,
    at_limit: impl FnOnce(u64, &TcpStream) + Send + 'static,
) -> Flags {
    slow_relay(node, Duration::ZERO, limit, at_limit)
}

/// As [`relay`], with a pause before each few kilobytes.
fn slow_relay(
    node: &Node,
    pause: Duration,
    limit: u64,
    at_limit: impl FnOnce(u64, &TcpStream) + Send + 'static,
) -> Flags {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let relay_address = listener.local_addr().unwrap().to_string();
    let node_address = node.dist_address();
    std::thread::spawn(move || {
        let (command, _) = listener.accept().unwrap();
        // A check connects again to count losses, and then finds the node gone.
        drop(listener);
        command.set_nodelay(true).unwrap();
        let node = TcpStream::connect(node_address).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let _ = io::copy(&mut &command, &mut &node);
                let _ = node.shutdown(Shutdown::Both);
            });
            let passed = io::copy(&mut Paused(&node, pause).take(limit), &mut &command);
            at_limit(passed.unwrap_or_default(), &command);
        });
    });
    let cookie_file = node.cookie_file().display().to_string();
    vec![
        "--dist".into(),
        relay_address,
        "--cookie-file".into(),
        cookie_file,
    ]
}

struct Paused<'s>(&'s TcpStream, Duration);

impl Read for Paused<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        std::thread::sleep(self.1);
        self.0.read(buffer)
    }
}

fn disconnect(command: &TcpStream) {
    let _ = command.shutdown(Shutdown::Both);
}

/// How many bytes the node sends for all its tables.
fn size_of_a_complete_read(node: &Node, pause: Duration) -> u64 {
    let (sender, receiver) = mpsc::channel();
    let measure = move |bytes, _: &TcpStream| sender.send(bytes).unwrap();
    let measuring = slow_relay(node, pause, u64::MAX, measure);
    let ran = unrouted("check").args(measuring).run();
    ran.exits(3)
        .says(&["3,000 bindings", "losses were not counted"]);
    receiver.recv().unwrap()
}

// The steps share one large topology, and the last one kills the node.
#[tokio::test(flavor = "multi_thread")]
async fn a_read_that_does_not_end_gives_no_verdict() {
    let broker = TestBroker::private(RabbitVersion::any()).await;
    let node = broker.node();
    unrouted_lab::load(node, "many", 3000).await.unwrap();
    // The node compresses for a slow network. A cut must fall inside even so small a read.
    let read_bytes = size_of_a_complete_read(node, Duration::from_millis(30));
    // A busy machine can make any one read look slow.
    let is_larger = async || size_of_a_complete_read(node, Duration::ZERO) > read_bytes * 3 / 2;
    until("a fast network gets uncompressed pages", is_larger).await;

    a_closed_connection_prints_no_report(node, read_bytes);
    a_stalled_connection_times_out(node, read_bytes);
    truncated_output_of_rabbitmqctl_is_noticed(node);
    losses_that_rabbitmqctl_fails_to_count_are_a_gap(node);
    an_interrupted_snapshot_keeps_the_earlier_file(node, read_bytes);
    check(node).exits(0);
    a_node_that_dies_is_named_as_a_lost_connection(node, read_bytes);
}

fn a_closed_connection_prints_no_report(node: &Node, read_bytes: u64) {
    for percent in [0, 10, 30, 50] {
        let closing = relay(node, read_bytes * percent / 100, |_, command| {
            disconnect(command);
        });
        assert_eq!(unrouted("check").args(closing).run().exits(2).stdout, "");
    }
}

fn a_stalled_connection_times_out(node: &Node, read_bytes: u64) {
    // The relay stops halfway, but leaves the connection open.
    let stalling = relay(node, read_bytes / 2, |_, _| {});
    let ran = unrouted("check --timeout 1s").args(stalling).run();
    ran.exits(2).says(&["timed out"]);
}

fn truncated_output_of_rabbitmqctl_is_noticed(node: &Node) {
    // This rabbitmqctl prints only the first 24 lines of its output.
    let truncating = format!(r#"sh -c 'sh "$0" "$@" | head -n 24' {:?}"#, node.ctl_path());
    let ran = unrouted("check --ctl").args([truncating]).run();
    ran.exits(2).says(&["stopped before the end"]);
}

fn losses_that_rabbitmqctl_fails_to_count_are_a_gap(node: &Node) {
    for later_exit_code in [0, 1] {
        let scratch = Scratch::new();
        // This rabbitmqctl answers only once, which is for the tables.
        let once = format!(
            r#"sh -c 'mkdir "$0" && exec sh "$@"; exit {later_exit_code}' {:?} {:?}"#,
            scratch.path("has-run"),
            node.ctl_path()
        );
        let ran = unrouted("check --ctl").args([once]).run();
        ran.exits(3)
            .says(&["3,000 bindings", "losses were not counted"]);
    }
    unrouted("check").args(ctl(node)).run().exits(0);
}

fn an_interrupted_snapshot_keeps_the_earlier_file(node: &Node, read_bytes: u64) {
    let scratch = Scratch::new();
    let file = scratch.write("snapshot.json", "the earlier one");
    let (sender, stall_signal) = mpsc::channel();
    let stalling = relay(node, read_bytes / 2, move |_, _| sender.send(()).unwrap());
    let command = interruptible("snapshot --output").args([&file]);
    let mut snapshot = Background::start(command.args(stalling));

    stall_signal.recv().unwrap();
    snapshot.signal(Signal::SIGINT);
    snapshot.dies_of(Signal::SIGINT);
    assert_eq!(snapshot.stdout, "");
    assert_eq!(std::fs::read_to_string(file).unwrap(), "the earlier one");
}

fn a_node_that_dies_is_named_as_a_lost_connection(node: &Node, read_bytes: u64) {
    let victim = node.clone();
    let killing = relay(node, read_bytes / 2, move |_, command| {
        victim.signal("SIGKILL").unwrap();
        disconnect(command);
    });
    let ran = unrouted("check").args(killing).run();
    ran.exits(2).says(&["lost the connection"]);
}
