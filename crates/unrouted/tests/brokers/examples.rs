//! The publishers in `examples/` give each message its true outcome, with the real Java client and
//! the real pika.

use std::process::Command;

use serde_json::json;

use crate::harness::{RabbitVersion, TestBroker, on_versions};
use crate::support::Scratch;

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples");
const JAVA_LIBRARIES: &str = "/usr/share/java/amqp-client.jar:/usr/share/java/slf4j-api.jar:\
                              /usr/share/java/slf4j-nop.jar";
/// More than two batches or windows.
const MESSAGES: usize = 250;

fn stdout_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// An asynchronous example prints each answer when it comes.
fn sorted_answers(command: &mut Command) -> Vec<String> {
    let mut lines: Vec<String> = stdout_of(command).lines().map(str::to_lowercase).collect();
    lines.sort();
    lines
}

/// The command of each example, without its arguments.
fn commands(classes: &str) -> Vec<Command> {
    let mut commands = Vec::new();
    for name in ["Singly", "Batches", "Asynchronously"] {
        let mut java = Command::new("java");
        let class_path = format!("{classes}:{JAVA_LIBRARIES}");
        java.args(["-XX:TieredStopAtLevel=1", "-cp", &class_path, name]);
        let mut python = Command::new("/usr/bin/python3");
        python.args(["-B", &format!("{EXAMPLES}/pika/{}.py", name.to_lowercase())]);
        commands.extend([java, python]);
    }
    commands
}

on_versions!(each_example_tells_confirmed_returned_and_nacked_apart: on_4_2_5);
async fn each_example_tells_confirmed_returned_and_nacked_apart(version: RabbitVersion) {
    let scratch = Scratch::new();
    let classes = scratch.path("classes");
    let sources = std::fs::read_dir(format!("{EXAMPLES}/java")).unwrap();
    stdout_of(
        Command::new("javac")
            .args([
                "-Xlint:all,-path",
                "-Werror",
                "-cp",
                JAVA_LIBRARIES,
                "-d",
                &classes,
            ])
            .args(sources.map(|source| source.unwrap().path())),
    );
    let broker = TestBroker::shared(version).await;
    let uri = broker.node().amqp_uri();
    let mut client = broker.client().await;
    client
        .bound_queue("amq.topic", "takes", "confirmed.*")
        .await;
    let always_full = json!({"x-max-length": 0, "x-overflow": "reject-publish"});
    client.queue_with("full", &always_full).await;
    client.bind("amq.topic", "full", "nacked.*").await;

    // Each key starts with the outcome that it must get.
    let mut random = fastrand::Rng::with_seed(1);
    let mut key = |number| {
        let outcome = random.choice(["confirmed", "returned", "nacked"]).unwrap();
        format!("{outcome}.{number}")
    };
    let keys: Vec<String> = (0..MESSAGES).map(&mut key).collect();
    let line_for = |key: &String| format!("{key} {}", key.split('.').next().unwrap());
    let mut expected: Vec<String> = keys.iter().map(line_for).collect();
    expected.sort();
    let confirmed = keys.iter().filter(|key| key.starts_with("confirmed"));

    for mut command in commands(&classes) {
        let lines = sorted_answers(command.args([&uri, "amq.topic"]).args(&keys));
        assert_eq!(lines, expected, "{:?}", command.get_args().take(4));
        assert_eq!(client.purge("takes").await, confirmed.clone().count());
    }
    for mut command in commands(&classes) {
        let lines = sorted_answers(command.args([&uri, "no-such-exchange", "a", "b"]));
        assert_eq!(lines, ["a unknown", "b unknown"], "{command:?}");
    }
}
