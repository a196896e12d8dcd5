//! No password or Erlang cookie gets into any output, file or child process.

use std::fs;

use unrouted_lab::teaching;

use crate::harness::{RabbitVersion, TestBroker, admin};
use crate::support::{Scratch, Service, unrouted, until};

const PASSWORD: &str = "correct-horse";

#[tokio::test(flavor = "multi_thread")]
async fn no_secret_is_left_anywhere() {
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    let node = broker.node();
    teaching::declare(node).await.unwrap();
    admin::set_user(node, "keeper", PASSWORD, "administrator").await;
    admin::permit(node, "keeper", "/", ".*").await;
    let cookie = fs::read_to_string(node.cookie_file()).unwrap();

    // Everything that might hold a secret ends up as a file in this folder.
    let evidence = Scratch::new();
    let with_secrets = |line: &str, user: &str| {
        let login = format!("{user}:{PASSWORD}");
        unrouted(line)
            .env(
                "UNROUTED_API",
                node.api_url().replace("guest:guest", &login),
            )
            .env(
                "UNROUTED_AMQP",
                node.amqp_uri().replace("guest:guest", &login),
            )
            .env("UNROUTED_PASSWORD", PASSWORD)
            .env("UNROUTED_COOKIE", &cookie)
            .env("UNROUTED_JOURNAL", evidence.path("journal"))
            .env("UNROUTED_HISTORY", evidence.path("history"))
            .env("RUST_LOG", "trace")
    };
    let mut runs = vec![with_secrets("check --help", "keeper").run().exits(0)];
    for line in [
        "check --declared-only",
        "publish --exchange orders --routing-key order.created --body b",
        "probe",
    ] {
        runs.push(with_secrets(line, "keeper").run().exits(0));
        // This user does not exist, so the error of a refused login is searched too.
        runs.push(with_secrets(line, "nobody").run().exits(2));
    }

    // This rabbitmqctl first records its arguments and its environment.
    let recording_ctl = format!(
        r#"sh -c '(echo "$@"; env) >>{}; exec sh "$0" "$@"' {:?}"#,
        evidence.path("child"),
        node.ctl_path()
    );
    let through_ctl = |line| with_secrets(line, "keeper").args(["--ctl", &recording_ctl]);
    runs.push(through_ctl("snapshot --output -").run().exits(0));
    runs.push(through_ctl("freeze").run().exits(0));
    // The freeze refuses this repair, which puts a refusal into the output and the journal.
    runs.push(through_ctl("repair --apply").run().exits(4));
    evidence.write("output", format!("{runs:?}"));

    let watch = with_secrets("watch --listen 127.0.0.1:0", "keeper");
    let watcher = Service::start(watch.args(["--dist", &node.dist_address()]));
    until("it has checked", async || {
        watcher.status("/readyz").await == 200
    })
    .await;
    evidence.write("metrics", watcher.metrics().await);
    drop(watcher);

    for name in ["child", "history", "journal"] {
        assert!(fs::exists(evidence.path(name)).unwrap(), "{name}");
    }
    for entry in fs::read_dir(evidence.path("")).unwrap() {
        let path = entry.unwrap().path();
        let bytes = fs::read(&path).unwrap();
        let content = String::from_utf8_lossy(&bytes);
        assert!(!content.contains(PASSWORD), "{path:?} has the password");
        assert!(!content.contains(&cookie), "{path:?} has the cookie");
    }
}
